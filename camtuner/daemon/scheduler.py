"""The semaphores with which a daemon's workers share the CPU between routine polls, searches and user commands."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from camtuner.daemon.pending_commands import STOP_CHECK_S, PendingCommands

PERMIT_COUNT = 2
"""The number of permits of each semaphore.

More would be no faster on two cores, and each holder keeps its images decoded in memory.
"""


class OrderedSemaphore:
    """A semaphore that grants permits in the order in which the waiting decisions started.

    One camera's write is therefore evaluated before another camera's search begins.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._free_count = PERMIT_COUNT
        self._start_times_s: list[float] = []
        """The start time of each waiting decision."""

    @property
    def waiter_count(self) -> int:
        """The number of threads that are blocked in `acquire`."""
        with self._changed:
            return len(self._start_times_s)

    def acquire(self, start_s: float, check_cancelled: Callable[[], None]) -> None:
        """Blocks until a permit is free and no waiting decision started before `start_s`, and takes that permit.

        `check_cancelled` may end the wait by raising. It is called periodically, and after `notify_waiters`.
        """
        with self._changed:
            self._start_times_s.append(start_s)
            try:
                while not (self._free_count and start_s == min(self._start_times_s)):
                    check_cancelled()
                    self._changed.wait(STOP_CHECK_S)
                self._free_count -= 1
            finally:
                self._start_times_s.remove(start_s)
                self._changed.notify_all()

    def release(self) -> None:
        """Returns one permit to the semaphore, and wakes the waiting threads."""
        with self._changed:
            self._free_count += 1
            self._changed.notify_all()

    def notify_waiters(self) -> None:
        """Wakes all threads that are blocked in `acquire`, so that they check for cancellation."""
        with self._changed:
            self._changed.notify_all()


@dataclass(frozen=True)
class Scheduler:
    """The synchronisation objects that limit and prioritise the CPU use of all workers."""

    step_semaphore: OrderedSemaphore = field(default_factory=OrderedSemaphore)
    """Limits controller work outside a search, and so bounds the work in progress that a command must wait for."""
    search_semaphore: OrderedSemaphore = field(default_factory=OrderedSemaphore)
    """Limits searches. It is a separate semaphore, so that a constraint check does not queue behind searches."""
    pending_commands: PendingCommands = field(default_factory=PendingCommands)

    def preempt_cameras(self, camera_names: Collection[str]) -> None:
        """Cancels the current decisions of `camera_names`, so that their user commands run first.

        The other cameras are suspended until those are removed from `pending_commands`.
        """
        for camera_name in camera_names:
            self.pending_commands.add_camera(camera_name)
        if camera_names:
            self.step_semaphore.notify_waiters()
            self.search_semaphore.notify_waiters()
