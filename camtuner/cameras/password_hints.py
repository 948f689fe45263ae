"""Describes properties of a rejected password that are likely causes of the rejection."""

from camtuner.config.vendors import VENDORS


def describe_length_limits(password: str | None, protocol: str | None) -> str:
    """Returns a sentence, with a leading space, on the vendors' length limits that `password` exceeds, or "".

    It considers every vendor unless `protocol` is one vendor's own API. The password is never truncated and retried,
    because each rejected login counts towards the device's lockout.
    """
    is_vendor_known = protocol in VENDORS and protocol != "onvif"
    vendors = [VENDORS[str(protocol)]] if is_vendor_known else VENDORS.values()
    limits = [
        f"{vendor.max_password_length} characters for {vendor.title}"
        for vendor in vendors
        if vendor.max_password_length and len(password or "") > vendor.max_password_length
    ]
    if not limits:
        return ""
    return (
        f" The password exceeds the limit of {', '.join(limits)}. Such a device may have stored only that many: "
        "shorten the password to that length."
    )
