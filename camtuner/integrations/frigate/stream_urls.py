"""Parses the stream URLs in Frigate's configuration.

Frigate masks only some credentials, and a password may be in the path or the query. No error quotes any part of a URL.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from camtuner.core.addresses import VALID_PORTS

PLACEHOLDER_PATTERN = re.compile(r"\{(FRIGATE_\w+)\}", re.ASCII)
HOST_PORT_PATTERN = re.compile(r"(?P<host>[\w.-]+|\[[\da-f:]+\])(?::(?P<port>\d{1,5}|\{frigate_\w+\})?)?", re.ASCII)
CREDENTIAL_KEY_PATTERN = re.compile(r"(user(name)?|usr|pass(word|wd)?|pwd|pas)=", re.IGNORECASE)
IPV4_AUTHORITY_PATTERN = re.compile(r"\d+(\.\d+){3}(:\d+)?([/?#]|$)")
FIRST_LEGACY_HIKVISION_IP_CHANNEL = 33
"""In `/h264/chN/`, old Hikvision recorders number their IP cameras from 33. ISAPI numbers them differently."""


class UnusableSourceError(Exception):
    """A stream source does not identify a camera. The message is a clause that gives the reason, without secrets."""


@dataclass(frozen=True, repr=False)
class StreamUrl:
    """The parts of a stream URL, without the login and go2rtc's `#` options. `path` and `query` may hold secrets."""

    scheme: str
    host: str
    """Lower case, and without the brackets of an IPv6 address."""
    port: int | None
    port_variable: str | None
    """The name of the variable that stands for the port, if its value is unknown."""
    has_login: bool
    """Whether Frigate sends credentials to `host`, in the authority, the path or the query."""
    path: str
    query: Mapping[str, str]


class StreamFormat(NamedTuple):
    """The vendor whose format a stream URL has, and the input of the device that the URL selects."""

    protocol: str
    channel: int | None = None
    """The 1-based channel. None if the URL has none, or if its numbering differs from that of the vendor's API."""
    view_number: int | None = None
    """The `camera=` number of an Axis URL. Only the camera knows which sensor that view shows."""


def substitute_placeholders(text: str, variables: Mapping[str, str]) -> str:
    """Returns `text` with each `{FRIGATE_*}` placeholder replaced by its value in `variables`, if it has one."""
    return PLACEHOLDER_PATTERN.sub(lambda match: str(variables.get(match[1], match[0])), text)


def reject_placeholder(text: str) -> None:
    """Raises `UnusableSourceError`, naming the variable, if `text` contains a `{FRIGATE_*}` placeholder."""
    if match := PLACEHOLDER_PATTERN.search(text):
        raise UnusableSourceError(f"it depends on the variable {match[1]}, whose value Frigate does not show")


def parse_stream_url(text: str, variables: Mapping[str, str]) -> StreamUrl:
    """Parses `scheme://...`, with `variables` as the values of its placeholders.

    Raises `UnusableSourceError` if the host is malformed, ambiguous or an unresolved placeholder.
    """
    scheme, _, remainder = text.partition("://")
    # The login is discarded first, because a password in `variables` may contain any delimiter.
    remainder_without_login = "".join(_split_authority(remainder))
    host_port, resource = _split_authority(substitute_placeholders(remainder_without_login, variables))
    match = HOST_PORT_PATTERN.fullmatch(host_port.lower())
    if not match:
        reject_placeholder(host_port)
    port_text = (match and match["port"]) or ""
    port = int(port_text) if port_text.isdecimal() else None
    if not match or (port is not None and port not in VALID_PORTS):
        raise UnusableSourceError("its URL has no valid host and port")
    port_placeholder = PLACEHOLDER_PATTERN.search(host_port)
    has_userinfo = host_port + resource != substitute_placeholders(remainder, variables)
    path, _, query = resource.partition("#")[0].partition("?")
    return StreamUrl(
        scheme=scheme.lower(),
        host=match["host"].strip("[]"),
        port=port,
        port_variable=port_placeholder[1] if port_placeholder else None,
        has_login=has_userinfo or bool(CREDENTIAL_KEY_PATTERN.search(resource)),
        path=unquote(path),
        query={key.lower(): value for key, value in reversed(parse_qsl(query))},
    )


def detect_stream_format(url: StreamUrl) -> StreamFormat | None:
    """Returns the vendor format of `url`, or None if it has no known one."""
    path = url.path.lower()
    if re.match(r"/(axis-media|axis-cgi|onvif-media)/", path):
        return StreamFormat("vapix", view_number=_parse_number(url.query.get("camera")))
    if match := re.match(r"/mjpg/(?:(\d+)/)?video\.mjpg", path):
        return StreamFormat("vapix", view_number=_parse_number(match[1] or url.query.get("camera")))
    if match := re.search(r"/streaming/(?:unicast/)?channels/(?:(\d+)0\d\b)?", path):
        return StreamFormat("hikvision", _parse_number(match[1]))
    if match := re.match(r"/h26[45]/ch(\d+)/", path):
        channel = _parse_number(match[1])
        return StreamFormat("hikvision", channel if channel and channel < FIRST_LEGACY_HIKVISION_IP_CHANNEL else None)
    if url.scheme == "isapi":
        return StreamFormat("hikvision")
    if path.startswith("/cam/realmonitor"):
        return StreamFormat("dahua", _parse_number(url.query.get("channel")))
    if path in ("/cgi-bin/snapshot.cgi", "/cgi-bin/mjpg/video.cgi"):
        return StreamFormat("dahua")  # The first channel of these paths is 0 or 1, depending on the firmware.
    if match := re.match(r"/(?:h26[45])?preview_(?:(\d+)_)?", path):
        return StreamFormat("reolink", _parse_number(match[1]))
    stream_name = path.removeprefix("/bcs/") if path.startswith("/bcs/") else url.query.get("stream", "").lower()
    if match := re.match(r"channel(?:(\d+)_|\{)", stream_name):
        return StreamFormat("reolink", _parse_number(match[1], first_number=0))
    return None


def _parse_number(text: str | None, first_number: int = 1) -> int | None:
    """Returns the 1-based number for `text`, which counts from `first_number`, or None if `text` is no such number."""
    if not (text and re.fullmatch(r"[0-9]{1,3}", text)) or int(text) < first_number:
        return None
    return int(text) - first_number + 1


def _split_authority(text: str) -> tuple[str, str]:
    """Splits the part of a URL after `://` into `host:port` and the rest, and discards the login.

    An `@` after the first `/`, `?` or `#` belongs either to the resource, or ends a login whose password is not
    percent-encoded. The wrong choice would make part of a password the host, so `UnusableSourceError` is raised if the
    URL does not show which applies.
    """
    authority = re.split(r"[/?#]", text)[0]
    resource = text.removeprefix(authority)
    before_at_sign, at_sign, after_at_sign = resource.rpartition("@")
    may_have_raw_password = ":" in authority and not authority.startswith("*:*@")
    if not (at_sign and may_have_raw_password) or CREDENTIAL_KEY_PATTERN.search(before_at_sign):
        return authority.rpartition("@")[2], resource
    if IPV4_AUTHORITY_PATTERN.match(after_at_sign):
        return _split_authority(after_at_sign)
    raise UnusableSourceError("its URL has an `@` that makes the host ambiguous")
