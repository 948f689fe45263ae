"""Computes sunrises and sunsets as Unix times, so that no result depends on a time zone or a calendar date.

Time is divided into solar half-days. One with an even index runs from solar midnight to solar noon, and has the
sunrise. One with an odd index runs from solar noon to solar midnight, and has the sunset.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import Any

from camtuner.core.times import DAY_S

HALF_DAY_S = DAY_S // 2
SECONDS_PER_DEGREE = DAY_S / 360
HORIZON_ALTITUDE_RAD = math.radians(-50 / 60)
"""The altitude of the sun's centre at sunrise and sunset in almanacs: 34' of refraction plus a radius of 16'."""
UNIX_EPOCH_EPHEM_DAYS = 25567.5
"""The Unix epoch in PyEphem's time scale, which counts days from noon on 31 December 1899."""
CACHE_SIZE = 4096
"""The number of cached crossings. A search through one polar season needs up to 400."""


class SunEvent(IntEnum):
    """A crossing of the horizon. The value is the parity of the indexes of the half-days in which it occurs."""

    SUNRISE = 0
    SUNSET = 1


class CrossingState(Enum):
    """Whether the sun crosses the horizon in a half-day."""

    OCCURS = auto()
    ALREADY_PASSED = auto()
    """A sunrise under the midnight sun, or a sunset in the polar night."""
    NOT_REACHED = auto()
    """A sunrise in the polar night, or a sunset under the midnight sun."""


@dataclass(frozen=True)
class Crossing:
    """The sunrise or sunset of the half-day from `half_day_start_s` to `half_day_end_s`."""

    state: CrossingState
    at_s: int
    """The time of the crossing, clamped to the half-day if there is none."""
    half_day_start_s: int
    half_day_end_s: int


def get_half_day_index(longitude: float, at_s: float, event: SunEvent) -> int:
    """Returns the index of the half-day that has `event`, in the mean solar day that contains the Unix time `at_s`."""
    day_index = int((at_s + longitude * SECONDS_PER_DEGREE) // DAY_S)
    return 2 * day_index + event


@lru_cache(CACHE_SIZE)
def compute_crossing(latitude: float, longitude: float, half_day_index: int) -> Crossing:
    """Returns the sunrise or sunset of a half-day, at sea level. The coordinates are in degrees north and east.

    It bisects the altitude, because PyEphem's `next_rising` and `next_setting` raise an error for some crossings at
    the start and end of a polar season.
    """
    import ephem

    sun = ephem.Sun()
    observer = ephem.Observer()
    observer.lat = math.radians(latitude)
    observer.lon = math.radians(longitude)
    observer.pressure = 0  # Disables PyEphem's refraction, which HORIZON_ALTITUDE_RAD includes.
    is_sunrise = half_day_index % 2 == SunEvent.SUNRISE

    def has_crossed(at_s: int) -> bool:
        observer.date = UNIX_EPOCH_EPHEM_DAYS + at_s / DAY_S
        sun.compute(observer)
        return bool(sun.alt > HORIZON_ALTITUDE_RAD) == is_sunrise

    start_s = _compute_half_day_start(observer, sun, half_day_index)
    end_s = _compute_half_day_start(observer, sun, half_day_index + 1)
    if has_crossed(start_s):
        return Crossing(CrossingState.ALREADY_PASSED, start_s, start_s, end_s)
    if not has_crossed(end_s):
        return Crossing(CrossingState.NOT_REACHED, end_s, start_s, end_s)
    crossing_s = start_s + bisect_left(range(start_s, end_s), True, key=has_crossed)
    return Crossing(CrossingState.OCCURS, crossing_s, start_s, end_s)


def _compute_half_day_start(observer: Any, sun: Any, half_day_index: int) -> int:
    """Returns the Unix time of the solar midnight or noon at which a half-day starts for a PyEphem `observer`."""
    mean_start_s = half_day_index * HALF_DAY_S - math.degrees(observer.lon) * SECONDS_PER_DEGREE
    search_start_days = UNIX_EPOCH_EPHEM_DAYS + (mean_start_s - HALF_DAY_S / 2) / DAY_S
    find_transit = observer.next_transit if half_day_index % 2 else observer.next_antitransit
    transit_days = float(find_transit(sun, start=search_start_days))
    return round((transit_days - UNIX_EPOCH_EPHEM_DAYS) * DAY_S)
