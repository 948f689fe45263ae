"""Finds cameras by WS-Discovery, which most cameras support as a part of ONVIF. No credentials are sent."""

import re
import socket
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from onveef import wsdiscovery

from camtuner.cameras.base import sanitize_text
from camtuner.core.errors import InvalidInputError

MAX_TEXT_LENGTH = 60
"""The number of characters to which a device's name and model are truncated."""


class DiscoveredCamera(NamedTuple):
    """A camera that replied to a discovery probe."""

    address: str
    """The host and optional port, in the form that `camtuner init` accepts."""
    name: str
    model: str


def discover_cameras(address: str | None, timeout_s: float) -> list[DiscoveredCamera]:
    """Sends a WS-Discovery probe, and returns the cameras that reply within `timeout_s`, sorted by address.

    It probes every local network or, if given, only `address`. Raises `InvalidInputError` if that is malformed or
    cannot be sent to.
    """
    if address is None:
        devices = wsdiscovery.discover(timeout_s=timeout_s)
    elif address_match := re.fullmatch(r"([\w.-]+)(?::(\d{1,5}))?", address.strip(), re.A):
        host, port_text = address_match.groups()
        try:
            port = int(port_text or wsdiscovery.WS_DISCOVERY_PORT)
            devices = wsdiscovery.probe_device(socket.gethostbyname(host), timeout_s=timeout_s, port=port)
        except (OSError, UnicodeError, OverflowError):
            raise InvalidInputError(f"Cannot send to {address}. Check the address, and the network.") from None
    else:
        raise InvalidInputError("The address should look like 192.0.2.10.")
    cameras_by_address = {}
    for device in devices:
        if camera_address := _select_address(device.xaddrs):
            name = sanitize_text(unquote(device.name))[:MAX_TEXT_LENGTH]
            model = sanitize_text(unquote(device.hardware))[:MAX_TEXT_LENGTH]
            cameras_by_address[camera_address] = DiscoveredCamera(camera_address, name, model)
    return sorted(cameras_by_address.values())


def _select_address(service_urls: Iterable[str]) -> str | None:
    """Returns `host[:port]` from a device's service URLs, preferring IPv4 to IPv6, or None if none is well formed.

    Any host on the network can reply, so only a plain host name or IP address is accepted.
    """
    matches = (re.match(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(?=/|$)", url, re.A) for url in service_urls)
    # An IPv6 host is in brackets, so it sorts last.
    best_match = min(filter(None, matches), key=lambda match: "[" in match[1], default=None)
    if not best_match:
        return None
    host = best_match[1]
    port_suffix = best_match[2] or ""
    return host + port_suffix.removesuffix(":80")
