"""Reads which camera is on each channel of a Dahua recorder.

The table also has each camera's password. `read_input_table` discards that while the response is read, so it reaches
neither a `ResponseListener` nor a message.
"""

import re
from collections.abc import Iterable, Mapping

INPUT_TABLE = "RemoteDevice"
INPUT_KEY_PATTERN = re.compile(
    rf"(?:table\.)?{INPUT_TABLE}(?:\[|\.(?:uuid:)?System_CONFIG_NETCAMERA_INFO_)(\d{{1,4}})]?\.(Enable|SerialNo)"
)
"""Matches the keys that are kept, in both of the table's formats. The groups are the row index and the field name."""
HYBRID_RECORDER_PATTERN = re.compile("[XCD]VR")
"""Matches the model or the class of a recorder with analogue inputs, whose rows may not be indexed by channel."""


def read_input_table(_content_type: str, chunks: Iterable[bytes]) -> bytes:
    """Returns the lines in `chunks` whose key matches `INPUT_KEY_PATTERN`, or else the error response."""
    response = b"".join(chunks)
    if f"{INPUT_TABLE}.".encode() not in response and f"{INPUT_TABLE}[".encode() not in response:
        return response
    lines = response.splitlines(keepends=True)
    return b"".join(line for line in lines if INPUT_KEY_PATTERN.fullmatch(line.partition(b"=")[0].decode("latin-1")))


def parse_camera_uids(input_table: Mapping[str, str]) -> dict[int, str]:
    """Returns the serial number, or else "", of each enabled input, by channel index.

    The MAC address is no fallback: a row can gain its serial number later, and its camera would then seem replaced.
    """
    rows: dict[int, dict[str, str]] = {}
    for key, text in input_table.items():
        if match := INPUT_KEY_PATTERN.fullmatch(key):
            rows.setdefault(int(match[1]), {})[match[2]] = text
    enabled_rows = {index: row for index, row in rows.items() if row.get("Enable", "true").lower() == "true"}
    return {index: row.get("SerialNo", "") for index, row in enabled_rows.items()}
