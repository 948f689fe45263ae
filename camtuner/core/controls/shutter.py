"""Parses and formats shutter times, such as `1/30 s`."""

import math
import re

_SHUTTER_PATTERN = re.compile(r"(\d{1,7}|\d{0,7}\.\d{1,9})(?: ?/ ?([1-9]\d{0,6}))? ?s?(?: \(.*\))?")

FLICKER_FREE_S = {
    50: (1 / 10, 0.07, 1 / 20, 1 / 25, 1 / 50, 1 / 100),
    60: (1 / 10, 1 / 15, 1 / 20, 1 / 30, 1 / 60, 1 / 120),
}
"""For each mains frequency in Hz, the shutter times that span a whole number of a lamp's pulses."""
ALL_FLICKER_FREE_S = tuple(sorted({time_s for times_s in FLICKER_FREE_S.values() for time_s in times_s}))
PLATE_TIMES_S = (1 / 250, 1 / 500, 1 / 1000, 1 / 2000)
"""The further shutter times of a camera that reads plates. They are shorter than a lamp's pulse, so it may band."""
SETTABLE_TIMES_S = tuple(sorted((*PLATE_TIMES_S, *ALL_FLICKER_FREE_S)))


def is_plate_time(seconds: float) -> bool:
    """Returns whether the shutter time `seconds` is nearer to `PLATE_TIMES_S` than to any flicker-free time."""
    return 0 < seconds < math.sqrt(max(PLATE_TIMES_S) * min(ALL_FLICKER_FREE_S))


def format_shutter(seconds: float) -> str:
    """Returns a fraction such as `1/30 s` if one is exact to the microsecond, or else a decimal such as `0.07 s`."""
    microseconds = round(1e6 * seconds)
    if 0 < microseconds < 10**6:
        denominator = round(1e6 / microseconds)
        if round(1e6 / denominator) == microseconds:
            return f"1/{denominator} s"
    return f"{microseconds / 1e6:.6f}".rstrip("0").rstrip(".") + " s"


def parse_shutter_s(text: object) -> float:
    """Returns the seconds of `1/30`, `0.02 s` or `1/6 s (5 frames)`. Raises `ValueError` for any other form."""
    match = _SHUTTER_PATTERN.fullmatch(str(text).strip().lower())
    if match is None:
        raise ValueError("a shutter time should look like 1/30")
    return float(match[1]) / int(match[2] or 1)
