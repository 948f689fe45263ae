"""Describes the clock times to which the sunrises and sunsets in a camera's `hours` resolve."""

import time

from camtuner.config.schedule import Schedule
from camtuner.core.sun import CrossingState, SunEvent
from camtuner.core.times import DAY_S, format_timestamp

PLAUSIBLE_SOLAR_NOON = ("10:30", "15:15")
"""The range of clock times of solar noon within a location's own time zone, from eastern India to western China."""


def describe_sun_hours(schedule: Schedule, now_s: float) -> list[str]:
    """Returns messages with today's sun times, the periods of the 24 hours after `now_s`, and a warning if the location
    does not match this machine's time zone. Returns no message if `schedule` has no sun times.
    """
    if not schedule.has_sun_times:
        return []
    sunrise = schedule.get_crossing(SunEvent.SUNRISE, now_s)
    sunset = schedule.get_crossing(SunEvent.SUNSET, now_s)
    crossing_texts = [
        f"{name} is at {_format_clock_time(crossing.at_s)}"
        for name, crossing in (("sunrise", sunrise), ("sunset", sunset))
        if crossing.state == CrossingState.OCCURS
    ]
    polar_text = "the sun does not rise" if sunrise.state == CrossingState.NOT_REACHED else "the sun does not set"
    time_zone = time.strftime("%Z", time.localtime(now_s))
    messages = [
        f"Today {' and '.join(crossing_texts) or polar_text} (this PC's time zone is {time_zone}).",
        _describe_periods(schedule, now_s),
    ]
    solar_noon_text = _format_clock_time(sunset.half_day_start_s)
    earliest_noon, latest_noon = PLAUSIBLE_SOLAR_NOON
    if not earliest_noon <= solar_noon_text <= latest_noon:
        messages.append(
            f"The sun is highest at {solar_noon_text} on this PC's clock. Unless the PC is set to another time zone "
            "than the camera's, check `location`: west is negative, and `latitude` and `longitude` may be swapped."
        )
    return messages


def _describe_periods(schedule: Schedule, now_s: float) -> str:
    """Returns a sentence with the periods of the 24 hours after `now_s` or, if there is none, the next start."""
    period_texts = []
    for start_s, end_s in schedule.list_periods(now_s, now_s + DAY_S):
        if start_s <= now_s and end_s > now_s + DAY_S:
            return "`hours` allows tuning for all of the next 24 hours."
        start_text = "now" if start_s <= now_s else format_timestamp(start_s, with_date=True)
        period_texts.append(f"from {start_text} to {format_timestamp(end_s, with_date=True)}")
    if period_texts:
        return f"`hours` allows tuning {' and '.join(period_texts)}."
    return f"`hours` allows no tuning in the next 24 hours. {schedule.describe_next_start(now_s)}"


def _format_clock_time(at_s: float) -> str:
    """Returns the Unix time `at_s` as a local `HH:MM`."""
    return time.strftime("%R", time.localtime(at_s))
