"""Derives a camera's unique ID from its serial number and its channel."""

import re

PLACEHOLDER_PATTERN = re.compile(
    r"(.)\1*|0?1234(5(6(7(8(90?)?)?)?)?)?(abc(def)?)?|abcd.{0,4}|unknown|none|null|na|default|serial(number)?"
)


def is_placeholder_serial(serial: str) -> bool:
    """Returns whether `serial` is empty or a dummy value, such as `123456`.

    Cheap cameras share such values, so several of them would be treated as one camera.
    """
    normalized_serial = "".join(filter(str.isalnum, serial.lower()))
    return not normalized_serial or bool(PLACEHOLDER_PATTERN.fullmatch(normalized_serial))


def format_device_id(serial: str, channel: int | None = None) -> str:
    """Returns the ID of one channel of the device with `serial`, or "" if `serial` is a placeholder.

    Each channel after the first is treated as a separate camera.
    """
    if is_placeholder_serial(serial):
        return ""
    return f"{serial} channel {channel}" if channel and channel > 1 else serial
