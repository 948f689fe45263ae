"""The valid values of a camera's `protocol` key. To support a new vendor, write a driver and add an entry here."""

from typing import NamedTuple


class Vendor(NamedTuple):
    """A camera vendor's protocol, and the driver that implements it."""

    title: str
    """The protocol's name in messages."""
    driver: str
    """The driver class as `module:Class`, relative to `cameras/drivers/`."""
    max_password_length: int | None = None
    """The most characters that the vendor's devices store, if a limit is documented."""


VENDORS = {
    "hikvision": Vendor("Hikvision's ISAPI", "hikvision:HikvisionCamera", max_password_length=16),
    "dahua": Vendor("Dahua's CGI", "dahua:DahuaCamera", max_password_length=32),
    "reolink": Vendor("Reolink's API", "reolink:ReolinkCamera", max_password_length=31),
    "vapix": Vendor("VAPIX", "vapix:VapixCamera"),
    "onvif": Vendor("ONVIF", "onvif:OnvifCamera"),
}
"""The vendors by `protocol` value, in the order that `init` tries them. ONVIF is last: it has the fewest controls."""
