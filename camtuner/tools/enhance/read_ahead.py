"""Decodes footage in a background thread, so that decoding overlaps start-up and the search for an adjustment."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile

from camtuner.core.imaging.footage import Footage
from virtual_camera.footage.planes import YuvPlanes, iter_planes

MAX_READ_AHEAD_FRAMES = 50
MAX_READ_AHEAD_PIXELS = MAX_READ_AHEAD_FRAMES * 1920 * 1080

TimedPlanes = tuple[YuvPlanes, float]
"""A video frame, and its time in seconds."""


def limit_duration(frames: Iterator[TimedPlanes], end_s: float) -> Iterator[TimedPlanes]:
    """Returns an iterator over `frames` that ends at the first frame whose time is `end_s` or later."""
    return takewhile(lambda timed_planes: timed_planes[1] < end_s, frames)


@contextmanager
def start_decoding(footage: Footage, end_s: float) -> Iterator[Iterator[TimedPlanes]]:
    """Starts to decode the first `end_s` seconds of `footage` immediately, and yields an iterator over the frames.

    A decoding error is raised by the iterator, after the frames that precede it.
    """
    frames = limit_duration(iter_planes(footage), end_s)
    read_ahead_count = min(max(MAX_READ_AHEAD_PIXELS // (footage.width * footage.height), 1), MAX_READ_AHEAD_FRAMES)
    executor = ThreadPoolExecutor(1)

    def read_frame() -> TimedPlanes | None:
        """Returns the next frame, or None after the last."""
        return next(frames, None)

    def iter_decoded_frames() -> Iterator[TimedPlanes]:
        """Yields the frames in order, and requests another one for each frame that it yields."""
        while frame := pending_frames.popleft().result():
            pending_frames.append(executor.submit(read_frame))
            yield frame

    try:
        pending_frames = deque(executor.submit(read_frame) for _ in range(read_ahead_count))
        yield iter_decoded_frames()
    finally:
        executor.shutdown(cancel_futures=True)
