"""Lets a caller end a capture that waits for a stream, through any number of `Camera` wrappers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_stop_condition: ContextVar[Callable[[], bool]] = ContextVar("stop_condition", default=lambda: False)


class CaptureInterruptedError(Exception):
    """The caller ended the capture. It is not a `CameraError`, because the camera has not failed."""


@contextmanager
def allow_capture_interruption(should_stop: Callable[[], bool]) -> Iterator[None]:
    """Makes this thread's RTSP captures raise `CaptureInterruptedError` as soon as `should_stop` returns True.

    `should_stop` is called from another thread.
    """
    token = _stop_condition.set(should_stop)
    try:
        yield
    finally:
        _stop_condition.reset(token)


def get_stop_condition() -> Callable[[], bool]:
    """Returns the `should_stop` of the enclosing `allow_capture_interruption`, or a function that returns False."""
    return _stop_condition.get()
