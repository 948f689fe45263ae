"""Schedules bursts of frames, less often as the subject estimates converge or as bursts stop finding subjects."""

import math
from collections.abc import Iterable

from camtuner.scene.subjects.estimate import SubjectEstimate

BURST_INTERVALS_S = (0.43, 0.25, 0.07, 0.07, 0.25, 0.43)
"""The intervals between the frames of a burst. A cyclist needs the short ones, and a loiterer their total.

They are unequal, so that real motion can be distinguished from a source that serves a sequence of images.
"""
SHORT_BURST_INTERVALS_S = (0.05, 0.15, 0.05, 0.05, 0.15, 0.05)
"""The intervals of every second burst.

A fast subject turns or leaves the view within a long burst, which would bias the speed.
"""
USEFUL_ERROR_STOPS = 0.5
"""The maximum speed error at which an estimate can select a shutter time.

The shutter times that a camera offers are about a stop apart.
"""
DELAY_SCALE_S = 0.15
"""The delay between bursts is this times the square of the subject count.

One more subject reduces the variance in inverse proportion to that square.
"""
MAX_DELAY_S = 300.0
MAX_EMPTY_BURST_COUNT = 2
"""The number of consecutive bursts without a track that starts the backoff: the motion is not trackable."""
MAX_STALE_BURST_COUNT = 3
"""The number of consecutive bursts without a new subject that starts the backoff: all in view are measured."""
MIN_BACKOFF_S = 5.0
MAX_BACKOFF_S = 120.0
MAX_WAITING_POLL_COUNT = 4
"""The number of polls with motion but no burst after which `BurstSchedule.is_productive` becomes false."""


def has_precise_speed(estimate: SubjectEstimate) -> bool:
    """Returns whether the speed error of `estimate` is small enough to select a shutter time."""
    return estimate.speed_error_stops <= USEFUL_ERROR_STOPS


class BurstSchedule:
    """Decides when the next burst of frames is due. Every `time_s` is on the monotonic clock."""

    def __init__(self) -> None:
        self._due_at_s = -math.inf
        self._empty_burst_count = 0
        self._stale_burst_count = 0
        self._waiting_poll_count = 0
        self._backoff_s = 0.0
        self._burst_count = 0

    @property
    def intervals_s(self) -> tuple[float, ...]:
        """The intervals between the frames of the next burst."""
        return SHORT_BURST_INTERVALS_S if self._burst_count % 2 else BURST_INTERVALS_S

    @property
    def is_productive(self) -> bool:
        """Whether the next burst is near, and is likely to find a new subject."""
        return not self._backoff_s and self._waiting_poll_count <= MAX_WAITING_POLL_COUNT

    def is_due(self, time_s: float) -> bool:
        """Returns whether the scheduled time of the next burst of frames has been reached at `time_s`."""
        return time_s >= self._due_at_s

    def reset_delay(self) -> None:
        """Makes a burst due at once, and ends the backoff. Call it when earlier bursts no longer say what one finds."""
        self._due_at_s = -math.inf
        self._backoff_s = 0.0
        self._empty_burst_count = 0
        self._stale_burst_count = 0
        self._waiting_poll_count = 0

    def add_motion_poll(self) -> None:
        """Records a poll that detected motion, towards `MAX_WAITING_POLL_COUNT`. A burst resets the count."""
        self._waiting_poll_count += 1

    def add_burst(
        self, time_s: float, estimates: Iterable[SubjectEstimate], *, has_track: bool, has_new_subject: bool
    ) -> None:
        """Records the result of a burst at `time_s`, and schedules the next one.

        `estimates` are those of the subjects that the camera is tuned for, after the burst. Without any, only the
        backoff delays the next burst.
        """
        self._burst_count += 1
        self._waiting_poll_count = 0
        self._empty_burst_count = 0 if has_track else self._empty_burst_count + 1
        self._stale_burst_count = 0 if has_new_subject else self._stale_burst_count + 1
        if self._empty_burst_count >= MAX_EMPTY_BURST_COUNT or self._stale_burst_count >= MAX_STALE_BURST_COUNT:
            self._backoff_s = min(max(2 * self._backoff_s, MIN_BACKOFF_S), MAX_BACKOFF_S)
        else:
            self._backoff_s = 0.0
        # A kind of subject that never passes must not keep the bursts frequent for the other.
        delay_s = max(map(_compute_delay_s, estimates), default=0.0)
        self._due_at_s = time_s + max(delay_s, self._backoff_s)


def _compute_delay_s(estimate: SubjectEstimate) -> float:
    """Returns the delay before the next burst: 0 while `estimate` is imprecise, then growing with its subject count."""
    if not has_precise_speed(estimate):
        return 0.0
    return min(DELAY_SCALE_S * estimate.track_count**2, MAX_DELAY_S)
