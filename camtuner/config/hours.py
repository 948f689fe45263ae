"""Parses the entries of `hours`: spans between times of day, sunrises and sunsets."""

import re
from contextlib import suppress
from dataclasses import dataclass

from camtuner.config.parsers import parse_time_span
from camtuner.core.errors import InvalidInputError
from camtuner.core.sun import SunEvent
from camtuner.core.times import HOUR_S, parse_duration_s, parse_time

MAX_OFFSET_HOURS = 6
MAX_SUN_SPAN_LENGTH = 100
SUN_KEYWORD_PATTERN = re.compile("sun|dusk|dawn|twilight")
SEPARATOR_PATTERN = re.compile(r"-|\b(?:to|until|till)\b")
SIGNED_OFFSET_PATTERN = re.compile(r"(?P<event>sunrise|sunset)(?: ?(?P<direction>[+-]) ?(?P<duration>.+))?")
WORDED_OFFSET_PATTERN = re.compile(r"(?P<duration>.+) (?P<direction>before|after) (?P<event>sunrise|sunset)")
CLOCK_OFFSET_PATTERN = re.compile(r"(\d\d?)(?::|h ?)([0-5]?\d)(?::00)?")
"""Matches an offset of hours and minutes that has no unit on the minutes, such as `01:30` or `1h30`."""
TIME_ALIASES = {"midnight": "00:00", "24:00": "00:00", "noon": "12:00"}


@dataclass(frozen=True)
class SunTime:
    """The time `offset_s` seconds after a sunrise or sunset."""

    event: SunEvent
    offset_s: int = 0


Boundary = int | SunTime
"""The start or end of a span. An integer is a local time of day, in seconds since midnight."""
Span = tuple[Boundary, Boundary]


def has_sun_time(span: Span) -> bool:
    """Returns whether `span` starts or ends at a sunrise or sunset."""
    return any(isinstance(boundary, SunTime) for boundary in span)


def parse_span(value: object) -> Span:
    """Parses a span such as `20:00-06:00`, `sunset-23:00` or `sunset+30m-sunrise-1h`, or raises `ValueError`."""
    text = " ".join(str(value).lower().split())
    if not SUN_KEYWORD_PATTERN.search(text):
        return parse_time_span(value)
    text = re.sub("[\u2013\u2014\u2212]", "-", text).removeprefix("from ")
    # A hyphen is either the separator or the sign of an offset, so each one is tried as the separator.
    separators = SEPARATOR_PATTERN.finditer(text) if len(text) <= MAX_SUN_SPAN_LENGTH else ()
    for separator in separators:
        start = _parse_boundary(text[: separator.start()])
        end = _parse_boundary(text[separator.end() :])
        if start is not None and end is not None:
            _check_offsets(start, end)
            return start, end
    raise ValueError(
        "it should be a start and an end, each `sunset`, `sunrise` or a time of day, with a unit on any offset, such "
        "as sunset-sunrise, sunset-23:00 or sunset+30m-sunrise-1.5h"
    )


def _parse_boundary(text: str) -> Boundary | None:
    """Returns the time of day or sun time in the lower-case `text`, or None if it is neither."""
    text = text.strip(" ()")
    match = SIGNED_OFFSET_PATTERN.fullmatch(text) or WORDED_OFFSET_PATTERN.fullmatch(text)
    if not match:
        with suppress(InvalidInputError):
            return parse_time(TIME_ALIASES.get(text, text))
        return None
    duration_s = _parse_duration(match["duration"]) if match["duration"] else 0
    if duration_s is None:
        return None
    offset_s = -duration_s if match["direction"] in ("-", "before") else duration_s
    return SunTime(SunEvent[match["event"].upper()], offset_s)


def _parse_duration(text: str) -> int | None:
    """Returns the seconds in text such as `30m`, `1.5 hours`, `1h30` or `01:30`, or None for any other text."""
    if match := CLOCK_OFFSET_PATTERN.fullmatch(text):
        text = f"{match[1]}h{match[2]}m"
    with suppress(InvalidInputError):
        return round(parse_duration_s(text))
    return None


def _check_offsets(start: Boundary, end: Boundary) -> None:
    """Raises `ValueError` if an offset exceeds `MAX_OFFSET_HOURS`, or the offsets make the span empty on every day."""
    sun_times = [boundary for boundary in (start, end) if isinstance(boundary, SunTime)]
    if any(abs(sun_time.offset_s) > MAX_OFFSET_HOURS * HOUR_S for sun_time in sun_times):
        raise ValueError(f"an offset from sunset or sunrise should be at most {MAX_OFFSET_HOURS} h")
    if not (isinstance(start, SunTime) and isinstance(end, SunTime)):
        return
    if start.event == end.event and start.offset_s >= end.offset_s:
        event_name = start.event.name.lower()
        raise ValueError(f"its end should be later than its start, as in {event_name}-1h to {event_name}+1h")
