"""Captures a burst: a few timestamped frames in quick succession, for measuring motion."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from camtuner.cameras.base import Camera
from camtuner.core.clock import Clock
from camtuner.core.imaging.images import BgrImage

TYPICAL_LATENCY_S = 0.03
"""The snapshot latency of a fast camera, in seconds. It is subtracted from each interval."""
MAX_LATENCY_S = 1.0
"""The maximum snapshot latency in a burst, in seconds.

A slower snapshot has too uncertain a timestamp, and would delay a user's command.
"""
MAX_FRAME_PERIOD_S = 0.26
"""The maximum time for which a source may repeat one frame, in seconds. Frigate's period is 0.2 s.

A slower source is indistinguishable from a sequence of unrelated images, so its burst is discarded.
"""
REPEAT_RETRY_S = 0.06
"""Seconds to wait before the next request after a repeated frame."""
MAX_REQUEST_COUNT = 24
MAX_REPEAT_CHANGE_FRACTION = 0.02
"""The maximum fraction of changed pixels in a repeated frame. A clock overlay changes fewer."""
UNIFORM_DEVIATION = 1 / math.sqrt(12)
"""The standard deviation of a uniform distribution, divided by its width."""
INTERVAL_TOLERANCE_S = 0.015


@dataclass(frozen=True, eq=False)
class BurstFrame:
    image: BgrImage
    time_s: float
    """The capture time in seconds, from any origin that is constant within the burst."""
    time_error_s: float = 0.0
    """Standard deviation of `time_s`."""


BurstReader = Callable[[Sequence[float], Callable[[], bool]], Iterator[BurstFrame]]
"""A function that yields the frames of one burst, and raises `CameraError` on failure.

It takes the minimum intervals between the frames, in seconds, and a function that returns True to end the burst early.
It may yield fewer frames than requested.
"""


@runtime_checkable
class BurstSource(Protocol):
    """A camera that may have a faster way to capture a burst than repeated snapshots."""

    def get_burst_reader(self, clock: Clock) -> BurstReader | None:
        """Returns the source's burst reader, or None if `capture_frame` is the fastest way to get frames."""


class FrameSelector:
    """Selects the frames of a burst from a stream."""

    def __init__(self, intervals_s: Sequence[float]) -> None:
        self._remaining_intervals_s = [*intervals_s, math.inf]
        self._due_at_s = -math.inf

    @property
    def is_complete(self) -> bool:
        """Whether all frames of the burst have been selected, which is one more than the number of intervals."""
        return not self._remaining_intervals_s

    def select_frame(self, time_s: float) -> bool:
        """Returns whether the frame at `time_s` is due for the burst, and if so starts the next interval."""
        if time_s < self._due_at_s:
            return False
        self._due_at_s = time_s + self._remaining_intervals_s.pop(0) - INTERVAL_TOLERANCE_S
        return True


def read_camera_burst(
    camera: Camera, clock: Clock, intervals_s: Sequence[float], should_stop: Callable[[], bool]
) -> Iterator[BurstFrame]:
    """Returns the frames of one burst from `camera`, at least `intervals_s` apart.

    It uses the camera's own burst reader if there is one, and otherwise snapshots. An ONVIF camera knows whether it has
    one only after `identify_device`.
    """
    if isinstance(camera, BurstSource) and (read_burst := camera.get_burst_reader(clock)):
        return read_burst(intervals_s, should_stop)
    return read_snapshot_burst(camera.capture_frame, clock, intervals_s, should_stop)


def read_snapshot_burst(
    capture_frame: Callable[[], BgrImage], clock: Clock, intervals_s: Sequence[float], should_stop: Callable[[], bool]
) -> Iterator[BurstFrame]:
    """Yields the frames of one burst, which it captures with repeated calls of `capture_frame`.

    Each frame is timestamped at the midpoint of its request. A repeated frame is skipped and requested again. Nothing
    is yielded if the source repeats frames for longer than `MAX_FRAME_PERIOD_S`.
    """
    frames: list[BurstFrame] = []
    received_at_s = 0.0
    max_age_s = 0.0
    max_latency_s = 0.0
    for _ in range(MAX_REQUEST_COUNT):
        if should_stop():
            break
        requested_at_s = clock.monotonic()
        image = capture_frame()
        latency_s = clock.monotonic() - requested_at_s
        max_latency_s = max(max_latency_s, latency_s)
        if latency_s > MAX_LATENCY_S:
            break
        if frames and _is_repeated_frame(frames[-1].image, image):
            if requested_at_s - received_at_s > MAX_FRAME_PERIOD_S:
                return
            max_age_s = MAX_FRAME_PERIOD_S
            delay_s = REPEAT_RETRY_S
        else:
            received_at_s = requested_at_s + latency_s
            frames.append(BurstFrame(image, requested_at_s + latency_s / 2, UNIFORM_DEVIATION * latency_s))
            if len(frames) > len(intervals_s):
                break
            delay_s = max(intervals_s[len(frames) - 1] - TYPICAL_LATENCY_S, 0)
        if not should_stop():
            clock.sleep(delay_s)
    frame_intervals_s = np.diff([frame.time_s for frame in frames])
    # After slow requests, long intervals are no evidence of a slow source.
    is_limited_by_source = max_age_s > 0 and max_latency_s < MAX_FRAME_PERIOD_S - REPEAT_RETRY_S
    if is_limited_by_source and (frame_intervals_s > MAX_FRAME_PERIOD_S + REPEAT_RETRY_S).all():
        return
    for frame in frames:
        yield replace(frame, time_error_s=math.hypot(frame.time_error_s, UNIFORM_DEVIATION * max_age_s))


def _is_repeated_frame(earlier: BgrImage, later: BgrImage) -> bool:
    """Returns whether `later` is the same frame as `earlier`, apart from a clock overlay.

    A noise-free camera also changes few pixels, but not only at the top and the bottom, where such overlays are.
    """
    if earlier.shape != later.shape:
        return False
    change_mask = earlier[::2, ::2, 1] != later[::2, ::2, 1]
    margin_row_count = len(change_mask) // 8
    return bool(
        np.mean(change_mask) < MAX_REPEAT_CHANGE_FRACTION
        and not change_mask[margin_row_count : len(change_mask) - margin_row_count].any()
    )
