"""The daemon's source of time, as an interface that a simulation can replace."""

import threading
import time
from typing import Protocol


class StopRequested(Exception):
    """Raised from `Clock.sleep` to abort the current poll when the daemon is asked to stop."""


class Clock(Protocol):
    def now(self) -> float:
        """Returns the Unix time in seconds. It can jump in either direction, so it must not measure durations."""

    def monotonic(self) -> float:
        """Returns the seconds since the PC booted. Every timeout and budget uses it."""

    def sleep(self, seconds: float, *, interruptible: bool = True) -> None:
        """Waits for `seconds`. If `interruptible`, a stop request ends the wait and raises `StopRequested`."""


class SystemClock:
    def __init__(self) -> None:
        self.stop_event = threading.Event()
        self.heartbeat_s = time.monotonic()
        """When `monotonic` was last called. It shows that the thread that uses this clock is not stuck."""

    def now(self) -> float:
        """Returns the system's Unix time in seconds."""
        return time.time()

    def monotonic(self) -> float:
        """Returns `time.monotonic()`, and stores it in `heartbeat_s` to show that the thread is not hung."""
        self.heartbeat_s = time.monotonic()
        return self.heartbeat_s

    def sleep(self, seconds: float, *, interruptible: bool = True) -> None:
        """Updates `heartbeat_s`, and blocks for `seconds`. If `interruptible`, `stop_event` raises `StopRequested`."""
        self.monotonic()
        if not interruptible:
            time.sleep(seconds)
        elif self.stop_event.wait(seconds):
            raise StopRequested


class SimulatedClock:
    """A clock that advances only in `sleep`, and without waiting."""

    def __init__(self, now_s: float) -> None:
        self.now_s = now_s
        self.wall_offset_s = 0.0
        """The error of the wall clock, which simulates a jump of the system time."""
        self.boot_time_s = 0.0

    def now(self) -> float:
        """Returns the simulated Unix time in seconds, including the wall clock error `wall_offset_s`."""
        return self.now_s + self.wall_offset_s

    def monotonic(self) -> float:
        """Returns the simulated seconds since `boot_time_s`."""
        return self.now_s - self.boot_time_s

    def sleep(self, seconds: float, *, interruptible: bool = True) -> None:
        """Advances the simulated time by `seconds`, and returns immediately."""
        self.now_s += seconds
