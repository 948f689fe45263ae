"""Parses and formats times. A time of day is in seconds since local midnight."""

import re
import time
from datetime import datetime
from pathlib import Path

from camtuner.core.errors import InvalidInputError

MINUTE_S = 60
HOUR_S = 60 * MINUTE_S
DAY_S = 24 * HOUR_S
WEEK_S = 7 * DAY_S
DURATION_TERM_PATTERN = re.compile(r"(\d+(?:\.\d+)?) *([a-z]+)", re.ASCII)
DURATION_UNITS_S = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE_S),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR_S),
    **dict.fromkeys(("d", "day", "days"), DAY_S),
}
TIME_OF_DAY_PATTERN = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ])?(\d{1,2})(?:[:.](\d\d)(?::(\d\d))?)? ?([ap]m)?", re.ASCII | re.IGNORECASE
)
FILE_NAME_TIME_PATTERN = re.compile(
    r"(?<!\d)(?:19|20)\d\d([-_.]?)[01]\d\1[0-3]\d(?:[-_T ]| at )?"
    r"(\d\d?(?=\D)|\d\d)([-_.:h]?)(\d\d)(?:(?:\3|m)(\d\d))?(?:\d{3})?(?!\d)(?:[\s_-]?([ap]m)(?![a-z]))?",
    re.IGNORECASE,
)
UNIX_TIME_PATTERN = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")
EXIF_IFD_TAG = 0x8769
EXIF_DATE_TIME_ORIGINAL_TAG = 0x9003


def parse_time(text: str) -> int:
    """Returns the seconds since midnight for text such as `18:30` or `6 pm`. Raises `InvalidInputError` otherwise."""
    time_s = None
    if match := TIME_OF_DAY_PATTERN.fullmatch(text.strip()):
        hour, minute, second, meridiem = match.groups()
        if minute or meridiem:
            time_s = _to_seconds(hour, minute, second, meridiem)
    if time_s is None:
        raise InvalidInputError(f"'{text[:40]}' is not a time of day. Give one from 00:00 to 23:59, such as 18:30.")
    return time_s


def parse_duration_s(text: str) -> float:
    """Returns the seconds in text such as `2h`, `45 min` or `1h30m`. Raises `InvalidInputError` otherwise."""
    terms = DURATION_TERM_PATTERN.findall(text[:40].lower().strip())
    is_complete = "".join(map("".join, terms)) == "".join(text.lower().split())
    if not (terms and is_complete and all(unit in DURATION_UNITS_S for _, unit in terms)):
        raise InvalidInputError(f"'{text[:40]}' is not a duration. Give a number with a unit, such as 30m, 2h or 1d.")
    return sum(float(number) * DURATION_UNITS_S[unit] for number, unit in terms)


def format_time_of_day(time_s: float) -> str:
    """Returns seconds since midnight as `HH:MM`."""
    return f"{int(time_s // HOUR_S):02}:{int(time_s % HOUR_S // MINUTE_S):02}"


def format_duration(duration_s: float) -> str:
    """Formats `duration_s` in a unit that suits its size, such as `45 s`, `20 min`, `1.5 h` or `30 days`."""
    duration_s = round(duration_s)
    if duration_s > 2 * DAY_S:
        return f"{round(duration_s / DAY_S, 1):g} days"
    if duration_s >= HOUR_S:
        return f"{round(duration_s / HOUR_S, 1):g} h"
    if duration_s >= MINUTE_S:
        return f"{duration_s / MINUTE_S:.0f} min"
    return f"{duration_s} s"


def format_timestamp(
    at_s: float, *, with_date: bool = False, with_year: bool = False, with_seconds: bool = False
) -> str:
    """Returns the Unix time `at_s` as a local 24-hour time. The date is always included if it is over 12 hours away."""
    local_time = time.localtime(at_s)
    time_text = time.strftime("%T" if with_seconds else "%R", local_time)
    is_distant = abs(time.time() - at_s) > DAY_S / 2
    if not (with_date or is_distant):
        return time_text
    month_text = time.strftime("%b %Y" if with_year else "%b", local_time)
    return f"{local_time.tm_mday} {month_text} {time_text}"


def parse_file_name_time(path: Path) -> int | None:
    """Returns the time of day in the name of `path`, or None if it has none.

    The name may have a date and time, or a Unix time, which is converted to this machine's time zone.
    """
    if match := FILE_NAME_TIME_PATTERN.search(path.stem):
        return _to_seconds(match[2], match[4], match[5], match[6])
    if match := UNIX_TIME_PATTERN.search(path.stem):
        local_time = datetime.fromtimestamp(int(match[1])).astimezone()
        return parse_time(f"{local_time:%H:%M:%S}")
    return None


def read_exif_time(path: Path) -> int | None:
    """Returns the time of day at which the image was taken, or None if its EXIF data has no valid one."""
    from PIL import Image

    try:
        with Image.open(path) as image:
            date_time = str(image.getexif().get_ifd(EXIF_IFD_TAG).get(EXIF_DATE_TIME_ORIGINAL_TAG))
        return parse_time(date_time[11:19])  # The format is `YYYY:MM:DD HH:MM:SS`.
    except (OSError, ValueError, InvalidInputError, Image.DecompressionBombError):
        return None


def _to_seconds(hour: str, minute: str | None, second: str | None, meridiem: str | None) -> int | None:
    """Returns the seconds since midnight, or None if a field is out of range. `meridiem` is `am`, `pm` or None."""
    hours = int(hour)
    minutes = int(minute or 0)
    seconds = int(second or 0)
    max_hours = 12 if meridiem else 23
    if hours > max_hours or minutes > 59 or seconds > 59:
        return None
    if meridiem:
        hours %= 12
        if meridiem.lower() == "pm":
            hours += 12
    return HOUR_S * hours + MINUTE_S * minutes + seconds
