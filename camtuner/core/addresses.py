"""Validates network addresses without importing the client libraries, which most commands never need."""

import ipaddress
import re
from urllib.parse import urlsplit

from camtuner.core.errors import InvalidInputError

DEFAULT_NATS_PORT = 4222
DEFAULT_RTSP_PORT = 554
MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
VALID_PORTS = range(1, 65536)
MAX_NATS_SUBJECT_LENGTH = 255
MAX_MQTT_PREFIX_LENGTH = 100

_HOST_PATTERN = r"(?P<host>[\w.-]+|\[[\da-f:]+\])"
_PORT_PATTERN = r"(?P<port>\d{1,5})"


def normalize_nats_url(text: str) -> str:
    """Returns `text` as `nats://host:port`. Raises `InvalidInputError` if it is malformed or contains a login."""
    _reject_login(text, "A NATS address")
    match = _match_address(rf"(?:nats://)?{_HOST_PATTERN}(?::{_PORT_PATTERN})?/?", text)
    if match is None:
        raise InvalidInputError("A NATS address should look like nats://127.0.0.1:4222.")
    port = int(match["port"] or DEFAULT_NATS_PORT)
    return f"nats://{match['host'].lower()}:{port}"


def validate_nats_subject(text: str) -> str:
    """Returns `text` if it is a literal NATS subject, and otherwise raises `InvalidInputError`.

    A wildcard is rejected, as it could match several cameras.
    """
    is_printable = len(text) <= MAX_NATS_SUBJECT_LENGTH and text.isprintable()
    if not is_printable or not re.fullmatch(r"[^\s.*>]+(\.[^\s.*>]+)*", text):
        raise InvalidInputError(
            "A NATS subject should be words joined by dots, such as frames.gate, with no space, * or >."
        )
    return text


def normalize_mqtt_url(text: str) -> str:
    """Returns `text` as `mqtt://host:port` or `mqtts://host:port`. Raises `InvalidInputError` if it is invalid."""
    _reject_login(text, "An MQTT address")
    match = _match_address(rf"(?:(?P<scheme>mqtts?)://)?{_HOST_PATTERN}(?::{_PORT_PATTERN})?/?", text)
    if match is None:
        raise InvalidInputError("An MQTT address should look like mqtt://192.0.2.5:1883, or mqtts:// for TLS.")
    # Without this default, the password would be sent unencrypted to the port that is registered for TLS.
    default_scheme = "mqtts" if int(match["port"] or 0) == MQTT_PORTS["mqtts"] else "mqtt"
    scheme = (match["scheme"] or default_scheme).lower()
    port = int(match["port"] or MQTT_PORTS[scheme])
    return f"{scheme}://{match['host'].lower()}:{port}"


def normalize_mqtt_prefix(text: str) -> str:
    """Returns the topic prefix without outer slashes. Raises `InvalidInputError` for wildcards or other symbols."""
    prefix = text.strip("/")
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", prefix, re.ASCII) or len(prefix) > MAX_MQTT_PREFIX_LENGTH:
        raise InvalidInputError("A prefix should be letters and digits, such as camtuner or home/camtuner.")
    return prefix


def normalize_rtsp_url(text: str) -> str:
    """Returns `text` as `rtsp://host:port/path`. Raises `InvalidInputError` if it is malformed or contains a login."""
    _reject_login(text, "An RTSP address")
    if re.match(r"\s*rtsp[sx]://", text, re.IGNORECASE):
        raise InvalidInputError(
            "RTSP over TLS (rtsps:// or rtspx://) is not supported. Give the rtsp:// address of the camera, "
            "or of a restream such as go2rtc's."
        )
    match = _match_address(rf"rtsp://{_HOST_PATTERN}(?::{_PORT_PATTERN})?(?P<path>/[!-~]*)?", text)
    if match is None:
        raise InvalidInputError("An RTSP address should look like rtsp://192.0.2.10:554/stream.")
    port = int(match["port"] or DEFAULT_RTSP_PORT)
    return f"rtsp://{match['host'].lower()}:{port}{match['path'] or '/'}"


def parse_listen_address(text: str) -> tuple[str, int]:
    """Returns the host and port for a server to bind. If `text` is only a port, the host is loopback.

    Raises `InvalidInputError` if `text` is malformed.
    """
    match = _match_address(rf"(?:http://)?(?:{_HOST_PATTERN}:)?{_PORT_PATTERN}/?", text)
    if match is None:
        raise InvalidInputError("An address to listen on should look like 127.0.0.1:8750.")
    host = match["host"] or "127.0.0.1"
    return host.lower().strip("[]"), int(match["port"])


def normalize_listen_address(text: str) -> str:
    """Returns a server's bind address as `host:port`."""
    host, port = parse_listen_address(text)
    return f"{format_host(host)}:{port}"


def get_url_host(url: str) -> str:
    """Returns the host of `url`, with brackets around an IPv6 address."""
    return format_host(urlsplit(url).hostname or "")


def format_host(host: str) -> str:
    """Returns `host` as a URL contains it: an IPv6 address is put in brackets."""
    return f"[{host}]" if ":" in host else host


def is_loopback(host: str) -> bool:
    """Returns whether `host` is a loopback IP address or "localhost". It does no DNS lookup."""
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def _match_address(pattern: str, text: str) -> re.Match[str] | None:
    """Matches all of `text`, ignoring case. Returns None also if the pattern's `port` group is out of range."""
    match = re.fullmatch(pattern, text.strip(), re.ASCII | re.IGNORECASE)
    if match and match["port"] and int(match["port"]) not in VALID_PORTS:
        return None
    return match


def _reject_login(text: str, description: str) -> None:
    """Raises `InvalidInputError` if the address `text` contains a login. `description` starts the message."""
    if "@" in text:
        raise InvalidInputError(
            f"{description} must not hold a login, which others could read. Give the user name separately."
        )
