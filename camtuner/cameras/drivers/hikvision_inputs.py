"""Reads the serial numbers of the cameras on a Hikvision recorder.

The recorder's input list also has each camera's login. `read_input_list` discards that while the response is read, so
it reaches neither a `ResponseListener` nor a message.
"""

import re
from collections.abc import Iterable

from camtuner.cameras.base import sanitize_text

INPUT_LIST_PATH = "/ISAPI/ContentMgmt/InputProxy/channels"
INPUT_TAG_PATTERN = re.compile(rb"<InputProxyChannel[\s>]")
INPUT_TEMPLATE = (
    b"<InputProxyChannel><id>%b</id>"
    b"<sourceInputPortDescriptor><serialNumber>%b</serialNumber></sourceInputPortDescriptor></InputProxyChannel>"
)


def read_input_list(_content_type: str, chunks: Iterable[bytes]) -> bytes:
    """Returns the input list in `chunks` with only each channel's ID and serial number, or else the error response."""
    response = b"".join(chunks)
    if b"InputProxyChannel" not in response:
        return response
    elements = b"".join(INPUT_TEMPLATE % pair for pair in _parse_serials(response).items())
    return b"<InputProxyChannelList>%b</InputProxyChannelList>" % elements


def find_camera_serial(input_list: bytes, channel: int) -> str:
    """Returns the serial number of the camera on the one-based `channel`, or "" if `input_list` has none."""
    return sanitize_text(_parse_serials(input_list).get(b"%d" % channel, b"").decode(errors="replace"))


def _parse_serials(input_list: bytes) -> dict[bytes, bytes]:
    """Returns the serial numbers by channel ID. It uses no XML parser, because a camera's name may be unescaped."""
    serials = {}
    for element in INPUT_TAG_PATTERN.split(input_list):
        id_match = re.search(rb"<id>(\d+)</id>", element)
        serial_match = re.search(rb"<serialNumber>([^<]*)</serialNumber>", element)
        if id_match and serial_match:
            serials[id_match[1]] = serial_match[1].strip()
    return serials
