"""Tracks the cameras that have an unanswered user command, so that tuning yields the CPU to those commands."""

import threading
import time

from camtuner.core.clock import Clock

MAX_SUSPENSION_S = 3.0
"""The maximum time for which one command suspends tuning.

A command that takes longer is waiting for its camera, and needs no CPU.
"""
STOP_CHECK_S = 0.25
"""The interval at which a blocked thread checks for a stop request."""


class PendingCommands:
    """The thread-safe set of cameras that have an unanswered user command."""

    def __init__(self, max_suspension_s: float = MAX_SUSPENSION_S) -> None:
        self._max_suspension_s = max_suspension_s
        self._changed = threading.Condition()
        self._deadlines_s: dict[str, float] = {}
        """The monotonic time at which each camera's command stops suspending the other cameras."""

    def __contains__(self, camera_name: str) -> bool:
        """Returns whether the camera `camera_name` has an unanswered user command."""
        return camera_name in self._deadlines_s

    def add_camera(self, camera_name: str) -> None:
        """Marks `camera_name` as having a command, which suspends the tuning of the other cameras.

        A repeated call does not extend the suspension.
        """
        with self._changed:
            self._deadlines_s.setdefault(camera_name, time.monotonic() + self._max_suspension_s)
            self._changed.notify_all()

    def remove_camera(self, camera_name: str) -> None:
        """Marks the commands of `camera_name` as answered, and resumes tuning if no other command suspends it."""
        with self._changed:
            self._deadlines_s.pop(camera_name, None)
            if not self._is_suspended():
                self._changed.notify_all()

    def wait_until_idle(self, camera_name: str, clock: Clock) -> None:
        """Blocks while another camera's command suspends tuning.

        Returns early if `camera_name` has a command itself, and raises `StopRequested` if the daemon is stopping.
        """
        with self._changed:
            while self._is_suspended() and camera_name not in self:
                self._changed.wait(STOP_CHECK_S)
                clock.sleep(0)

    def _is_suspended(self) -> bool:
        """Returns whether any pending command is still within its maximum suspension time."""
        return time.monotonic() < max(self._deadlines_s.values(), default=0.0)
