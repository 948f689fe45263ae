"""Parses `param.cgi` responses. It strips the `root.` prefix, which cameras add or omit even within one response."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from camtuner.cameras.base import CameraError, DeviceBusyError, SettingRefusedError, sanitize_text
from camtuner.core.imaging.images import WORKING_PIXELS

PARAMETERS_PATH = "/axis-cgi/param.cgi"
COMPANION_QUERY = {"Axis-Orig-Sw": "true"}
"""The query parameter without which Axis Companion cameras answer every request with a 403."""
MAINS_PARAMETERS = ("Sensor.Exposure", "CaptureFrequency")
"""The sensor parameters that may contain the mains frequency, in order of preference."""


def parse_listing(response: bytes) -> dict[str, str]:
    """Returns the `name=value` lines of `response` as a dictionary, without comment lines."""
    # Latin-1 cannot fail, and every value that is used is ASCII.
    pairs = (line.strip().partition("=") for line in response.decode("latin-1").split("\n") if not line.startswith("#"))
    return {name.removeprefix("root."): sanitize_text(value) for name, separator, value in pairs if separator}


def parse_definitions(response: bytes) -> dict[str, ElementTree.Element]:
    """Returns the `type` element of each writable parameter in a `listdefinitions` response, by name.

    Raises `CameraError` if the response is malformed.
    """
    try:
        return dict(_iter_writable_parameters(ElementTree.fromstring(response), ""))
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
        raise CameraError(
            "The camera did not describe its parameters. Check that `url` is an Axis camera with firmware 5 or later, "
            "and that the account has operator rights."
        ) from error


def check_response_is_not_html(response: bytes) -> None:
    """Raises `CameraError` if `response` is an HTML page, as from a server that answers every path with one."""
    if re.search(rb"(?i)<(!doctype html|html)\b", response):
        raise CameraError(
            "The server answered with a web page, not with Axis's API (VAPIX). Check `url` and `protocol`."
        )


def check_update_response(response: bytes) -> None:
    """Raises an error unless the response to an update, which always has HTTP status 200, is `OK`.

    Only the documented error line is a `SettingRefusedError`. After any other text, the outcome is unknown.
    """
    text = response.decode("latin-1").strip()
    if error_line := re.search(r"Error setting .*", text):
        raise SettingRefusedError(
            f"The camera refused a setting: {sanitize_text(error_line[0])[:120]} "
            "Check that its current mode allows the value, and that the account has operator rights."
        )
    if text != "OK":
        raise DeviceBusyError(f"The camera answered an update with {text[:120]!r}. If this lasts, restart it.")


def parse_mains_hz(listing: dict[str, str], sensor: str) -> int | None:
    """Returns the mains frequency, 50 or 60 Hz, from the parameters of `sensor`, or None if they do not contain it.

    The anti-flicker mode takes precedence over the capture frequency that was chosen at installation.
    """
    match = re.search("50|60", " ".join(listing.get(f"{sensor}.{name}", "") for name in MAINS_PARAMETERS))
    return int(match[0]) if match else None


def select_snapshot_resolution(listing: dict[str, str]) -> str | None:
    """Returns the resolution to request snapshots at, such as `1280x720`, or None to use the camera's default.

    It is the smallest offered resolution below the stream's that has the stream's aspect ratio and at least
    `WORKING_PIXELS`.
    """
    stream_resolutions = _parse_resolutions(listing.get("Image.I0.Appearance.Resolution", ""))
    if not stream_resolutions:
        return None
    stream_width, stream_height = stream_resolutions[0]
    suitable_resolutions = []
    for width, height in _parse_resolutions(listing.get("Properties.Image.Resolution", "")):
        has_same_aspect_ratio = abs(width / height * stream_height / stream_width - 1) < 0.01
        if width * height >= WORKING_PIXELS and width < stream_width and has_same_aspect_ratio:
            suitable_resolutions.append((width, height))
    return "{}x{}".format(*min(suitable_resolutions)) if suitable_resolutions else None


def _parse_resolutions(text: str) -> list[tuple[int, int]]:
    """Returns each `WIDTHxHEIGHT` in `text` as a pair of integers."""
    return [(int(width), int(height)) for width, height in re.findall(r"([1-9]\d{0,4})x([1-9]\d{0,4})", text)]


def _iter_writable_parameters(group: ElementTree.Element, prefix: str) -> Iterator[tuple[str, ElementTree.Element]]:
    """Yields the full name and the `type` element of each writable parameter in `group` and its subgroups."""
    for child in group.findall("{*}group"):
        yield from _iter_writable_parameters(child, f"{prefix}{child.get('name')}.".removeprefix("root."))
    for parameter in group.findall("{*}parameter"):
        for type_element in parameter.findall("{*}type"):
            if "true" not in (type_element.get("readonly"), type_element.get("const")):
                yield f"{prefix}{parameter.get('name')}", type_element
