"""Determines which URLs belong to one device, so that they share one count of rejected logins."""

import ipaddress
import re
import socket

from camtuner.cameras.serials import is_placeholder_serial

SERIAL_PATTERNS = {
    "hikvision": re.compile(rb"<DeviceInfo\b.{0,4096}?<serialNumber>([^<]{1,200})<", re.DOTALL),
    "dahua": re.compile(rb"\Asn=([^\r\n]{1,200})"),
    "reolink": re.compile(rb'"serial"\s*:\s*"([^"]{1,200})"'),
    "onvif": re.compile(rb"[<:]SerialNumber>([^<]{1,200})</"),
}
"""For each protocol, a pattern that finds the serial number in the driver's identification response."""


def resolve_host(host: str) -> str | None:
    """Returns one canonical IP address for all aliases of `host`, or None if the name does not resolve."""
    try:
        results = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return None
    addresses = [_normalize_address(str(result[4][0])) for result in results]
    return str(min(addresses, key=lambda address: (address.version, int(address))))


def find_serial_number(protocol: str, response_body: bytes) -> str | None:
    """Returns the device's serial number, which all its channels share, or None if `response_body` has none."""
    pattern = SERIAL_PATTERNS.get(protocol)
    match = pattern.search(response_body) if pattern else None
    serial_number = match[1].decode(errors="replace").strip() if match else ""
    return None if is_placeholder_serial(serial_number) else serial_number


def _normalize_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Parses an IP address, and converts an IPv4-mapped or loopback IPv6 address to IPv4."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv4Address):
        return address
    return address.ipv4_mapped or (ipaddress.IPv4Address("127.0.0.1") if address.is_loopback else address)
