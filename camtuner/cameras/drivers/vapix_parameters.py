"""Conversion between Axis VAPIX parameters and control values."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

from camtuner.core.controls.device import Control, ShutterControl, ShutterMode
from camtuner.core.controls.shutter import format_shutter, parse_shutter_s
from camtuner.core.controls.values import Value


class VapixShutter(ShutterControl):
    """The control for `MaxExposureTime`, which is either a time or, if negative, a number of frames."""

    def get_mode(self, value: Value) -> ShutterMode:
        """Returns `FRAME_LIMIT` if the shutter `value` is a number of frames, and otherwise `TIME_LIMIT`."""
        is_in_frames = int(_encode_exposure_time(value)) < 0
        return ShutterMode.FRAME_LIMIT if is_in_frames else ShutterMode.TIME_LIMIT


class VapixParameter(NamedTuple):
    """One VAPIX parameter: its full name, its control, and the conversions between its text and control values."""

    name: str
    control: Control
    decode: Callable[[str], Value] = int
    encode: Callable[[Value], str] = str


def create_parameter(control: str, name: str, type_element: Element, frames_per_s: int) -> VapixParameter | None:
    """Builds the VAPIX parameter `name` for `control`, from its `type` element in a `listdefinitions` response.

    Returns None if the type is unsupported or offers no choice of values.
    """
    enum_entries = type_element.findall("{*}enum/{*}entry")
    enum_labels = {entry.get("value", ""): entry.get("niceValue", "") for entry in enum_entries}
    if control in ("wdr", "defog"):
        modes: list[str] = []
        for bool_element in type_element.findall("{*}bool"):
            modes += [bool_element.get("false", ""), bool_element.get("true", "")]
        modes += enum_labels.keys()
        return VapixParameter(name, Control(tuple(modes)), str) if {"off", "on"} <= set(modes) else None
    with suppress(ValueError):
        limits = type_element.find("{*}int")
        if limits is not None:
            numbers = range(int(limits.get("min", 0)), int(limits.get("max", 100)) + 1)
            if control == "shutter":
                span_shutter = VapixShutter.from_span(max(numbers.start, 0) / 1e6, (numbers.stop - 1) / 1e6)
                if not span_shutter.values:
                    return None
                return VapixParameter(
                    name, span_shutter, partial(_decode_exposure_time, frames_per_s), _encode_exposure_time
                )
            has_several_values = bool(numbers[1:2])
            return VapixParameter(name, Control(numbers)) if has_several_values else None
        if len(enum_labels) > 1 and control == "shutter":
            # Old firmware counts in video fields, so the label of each value is more reliable than its number.
            time_by_number = {number: format_shutter(parse_shutter_s(label)) for number, label in enum_labels.items()}
            number_by_time: dict[Value, str] = {time: number for number, time in time_by_number.items()}
            shutter = ShutterControl.from_times(time_by_number.values())
            return VapixParameter(name, shutter, time_by_number.__getitem__, number_by_time.__getitem__)
        if len(enum_labels) > 1:
            return VapixParameter(name, Control(tuple(sorted(map(int, enum_labels)))))
    return None


def _decode_exposure_time(frames_per_s: int, text: str) -> str:
    """Converts `MaxExposureTime` to a shutter value. A positive `text` is in microseconds, a negative one in frames."""
    frame_count = -int(text)
    if frame_count <= 0:
        return format_shutter(int(text) / 1e6)
    unit = "frames" if frame_count > 1 else "frame"
    return f"{format_shutter(frame_count / frames_per_s)} ({frame_count} {unit})"


def _encode_exposure_time(value: Value) -> str:
    """Converts a shutter `value` to `MaxExposureTime`: a negative frame count if it has one, or else microseconds."""
    frame_count_match = re.search(r"\((\d+) frame", str(value))
    if frame_count_match:
        return f"-{frame_count_match[1]}"
    return str(round(1e6 * parse_shutter_s(value)))
