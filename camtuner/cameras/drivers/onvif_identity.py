"""Reads the identity of an ONVIF device, for the imaging driver and the pan/tilt driver."""

import re
from contextlib import suppress

from onveef import envelopes, parsers

from camtuner.cameras.base import sanitize_text
from camtuner.cameras.drivers.onvif_faults import OnvifFaultError
from camtuner.cameras.drivers.onvif_session import OnvifSession
from camtuner.cameras.serials import is_placeholder_serial


def fetch_device_info(session: OnvifSession) -> dict[str, str]:
    """Sends GetDeviceInformation, and returns its fields, such as `Model` and `SerialNumber`, by name."""
    response = session.call_service("device", envelopes.device_get_information())
    return dict(parsers.parse_device_information(response))


def parse_serial(device_info: dict[str, str]) -> str:
    """Returns the serial number in `device_info`, or "" if it is a placeholder."""
    serial = sanitize_text(device_info.get("SerialNumber", ""))
    return "" if is_placeholder_serial(serial) else serial


def resolve_hardware_id(session: OnvifSession, device_info: dict[str, str]) -> str:
    """Returns the serial number in `device_info`, or else the device's lowest MAC address, or else "".

    Every SOAP fault gives "", because a device that lacks GetNetworkInterfaces may answer it with any fault code.
    """
    if serial := parse_serial(device_info):
        return serial
    with suppress(OnvifFaultError):
        response = session.call_service("device", "<tds:GetNetworkInterfaces/>")
        mac_addresses: list[str] = re.findall(r"HwAddress>([\w:-]{12,17})<", response)
        return min((address for address in mac_addresses if not is_placeholder_serial(address)), default="")
    return ""
