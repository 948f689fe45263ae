"""Resolves the spans of `hours` to periods of Unix time, for a location and this machine's time zone."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

from camtuner.config.hours import Boundary, Span, SunTime, has_sun_time
from camtuner.config.location import Location
from camtuner.core.sun import Crossing, CrossingState, SunEvent, compute_crossing, get_half_day_index
from camtuner.core.times import DAY_S, HOUR_S, MINUTE_S, format_time_of_day, format_timestamp

SEARCH_DURATION_S = 366 * DAY_S
LOOKBACK_S = 2 * DAY_S
"""How long before a time the search starts, to find a period that is in progress at that time."""
PAIRING_MARGIN_S = 2 * HOUR_S
"""Decides on which date a time of day pairs with a sun time, such that the date does not change with the seasons.

`sunset-23:00` ends at the first 23:00 after solar noon plus this margin, so it is empty if the sun sets later, instead
of lasting almost a day. The margin keeps noon and midnight, as in `sunrise-24:00`, clear of that limit.
"""

Period = tuple[float, float]
"""A start and an exclusive end, as Unix times."""


@dataclass(frozen=True)
class Schedule:
    """A camera's `hours`. `location` may be None only if no span has a sun time."""

    spans: tuple[Span, ...]
    location: Location | None

    @property
    def has_sun_times(self) -> bool:
        """Whether any span starts or ends at a sunrise or sunset."""
        return any(map(has_sun_time, self.spans))

    def includes_time(self, at_s: float) -> bool:
        """Returns whether the Unix time `at_s` is within any span."""
        local_time = time.localtime(at_s)
        time_of_day_s = HOUR_S * local_time.tm_hour + MINUTE_S * local_time.tm_min + local_time.tm_sec
        for start, end in self.spans:
            if isinstance(start, int) and isinstance(end, int):
                # The wall clock decides, also in the hour that a daylight saving change repeats.
                if (time_of_day_s - start) % DAY_S < (end - start) % DAY_S:
                    return True
            elif any(self._generate_periods((start, end), at_s, at_s)):
                return True
        return False

    def find_next_start(self, now_s: float) -> float | None:
        """Returns the first start of a period after `now_s`, or None if there is none within `SEARCH_DURATION_S`."""
        start_times_s = []
        for span in self.spans:
            periods = self._generate_periods(span, now_s, now_s + SEARCH_DURATION_S)
            first_start_s = next((start_s for start_s, _ in periods if start_s > now_s), None)
            if first_start_s is not None:
                start_times_s.append(first_start_s)
        return min(start_times_s, default=None)

    def describe_next_start(self, now_s: float) -> str:
        """Returns a sentence with the date and local time of the first start after `now_s`."""
        start_s = self.find_next_start(now_s)
        if start_s is None:
            return "These hours do not start within a year: check `hours` and `location`."
        return f"These hours next start on {format_timestamp(start_s, with_date=True)}."

    def list_periods(self, from_s: float, until_s: float) -> list[Period]:
        """Returns the periods that overlap `from_s` to `until_s`, sorted, with those that touch each other merged."""
        periods = sorted(period for span in self.spans for period in self._generate_periods(span, from_s, until_s))
        merged_periods: list[Period] = []
        for start_s, end_s in periods:
            if merged_periods and start_s <= merged_periods[-1][1]:
                previous_start_s, previous_end_s = merged_periods[-1]
                merged_periods[-1] = (previous_start_s, max(previous_end_s, end_s))
            else:
                merged_periods.append((start_s, end_s))
        return merged_periods

    def get_crossing(self, event: SunEvent, at_s: float) -> Crossing:
        """Returns the sunrise or sunset of the solar day that contains the Unix time `at_s`."""
        assert self.location
        half_day_index = get_half_day_index(self.location.longitude, at_s, event)
        return compute_crossing(self.location.latitude, self.location.longitude, half_day_index)

    def _generate_periods(self, span: Span, from_s: float, until_s: float) -> Iterator[Period]:
        """Yields, in order, the non-empty periods of `span` that end after `from_s` and start by `until_s`."""
        for day_s in count(from_s - LOOKBACK_S, DAY_S):
            if day_s > until_s + LOOKBACK_S:
                return
            if period := self._resolve_span(span, day_s):
                start_s, end_s = period
                if max(start_s, from_s) < end_s and start_s <= until_s:
                    yield period

    def _resolve_span(self, span: Span, day_s: float) -> Period | None:
        """Returns the period of `span` for the day that contains `day_s`. Its end may precede its start.

        Returns None if the span needs a night under the midnight sun, or a day in the polar night.
        """
        start, end = span
        if isinstance(start, int):
            if isinstance(end, int):
                # UTC supplies the calendar date, since a step of DAY_S can skip a local date that has 23 hours.
                start_s = _to_unix_time(time.gmtime(day_s), start)
                return start_s, _find_time_of_day(end, start_s)
            end_crossing = self.get_crossing(end.event, day_s)
            if end_crossing.state == CrossingState.ALREADY_PASSED:
                return None
            start_s = _find_time_of_day(start, end_crossing.half_day_end_s - PAIRING_MARGIN_S, is_backward=True)
            return start_s, _apply_offset(end_crossing, end)

        start_crossing = self.get_crossing(start.event, day_s)
        if start_crossing.state == CrossingState.NOT_REACHED:
            return None
        start_s = _apply_offset(start_crossing, start)
        if isinstance(end, int):
            return start_s, _find_time_of_day(end, start_crossing.half_day_start_s + PAIRING_MARGIN_S)
        end_day_s = day_s + DAY_S if end.event < start.event else day_s
        return start_s, _apply_offset(self.get_crossing(end.event, end_day_s), end)


def format_span(span: Span) -> str:
    """Returns `span` as text such as `from 20:00 to 06:00` or `from 30 min after sunset to sunrise`."""
    start, end = span
    return f"from {_format_boundary(start)} to {_format_boundary(end)}"


def _format_boundary(boundary: Boundary) -> str:
    """Returns `boundary` as text such as `20:00`, `sunset` or `1 h 30 min before sunrise`."""
    if isinstance(boundary, int):
        return format_time_of_day(boundary)
    event_name = boundary.event.name.lower()
    hours, minutes = divmod(round(abs(boundary.offset_s) / MINUTE_S), 60)
    duration_text = " ".join(f"{value} {unit}" for value, unit in ((hours, "h"), (minutes, "min")) if value)
    direction = "after" if boundary.offset_s > 0 else "before"
    return f"{duration_text} {direction} {event_name}" if duration_text else event_name


def _apply_offset(crossing: Crossing, sun_time: SunTime) -> float:
    """Returns the Unix time of `sun_time`. Without a crossing it has no offset, so that polar days join seamlessly."""
    return crossing.at_s + sun_time.offset_s if crossing.state == CrossingState.OCCURS else crossing.at_s


def _find_time_of_day(time_of_day_s: int, reference_s: float, *, is_backward: bool = False) -> float:
    """Returns the first Unix time from `reference_s` on at which the local clock shows `time_of_day_s`, or with
    `is_backward` the last one before it.
    """
    local_date = time.localtime(reference_s)
    times_s = [_to_unix_time(local_date, time_of_day_s + day_offset * DAY_S) for day_offset in range(-2, 3)]
    if is_backward:
        return max(time_s for time_s in times_s if time_s < reference_s)
    return min(time_s for time_s in times_s if time_s >= reference_s)


def _to_unix_time(date: time.struct_time, wall_clock_s: int) -> float:
    """Returns the Unix time at which the local clock is `wall_clock_s` past 00:00 on the calendar day of `date`."""
    midnight = datetime(*date[:3])  # noqa: DTZ001 (naive arithmetic follows the wall clock)
    return (midnight + timedelta(seconds=wall_clock_s)).timestamp()
