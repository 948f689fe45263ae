"""Orders the threads that wait for a login slot of one device, so that no channel starves."""

import threading
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

HEAD_POLL_S = 0.01
"""Seconds between checks, by the head of a queue, for a slot that has expired or that another process released."""
QUEUE_POLL_S = 0.25


@dataclass(eq=False)
class Waiter:
    """One thread's entry in a login queue."""

    is_head: bool = True
    thread_id: int = field(default_factory=threading.get_ident)
    event: threading.Event = field(default_factory=threading.Event)

    def wait_for_change(self) -> None:
        """Blocks until this waiter is notified, or its polling interval has elapsed."""
        self.event.wait(HEAD_POLL_S if self.is_head else QUEUE_POLL_S)
        self.event.clear()


class LoginQueues:
    """The first-in, first-out queues of the threads that wait for a login slot of one host."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[Hashable, deque[Waiter]] = {}

    @contextmanager
    def join_queue(self, key: Hashable) -> Iterator[Waiter]:
        """Adds this thread to the queue for `key` for the duration of the block, and yields its entry.

        A thread that is already the head of a queue is sending a probe, so it gets a private queue and does not wait
        again.
        """
        waiter = Waiter()
        with self._lock:
            if any(queue[0].thread_id == waiter.thread_id for queue in self._queues.values()):
                key = waiter
            queue = self._queues.setdefault(key, deque())
            waiter.is_head = not queue
            queue.append(waiter)
        try:
            yield waiter
        finally:
            with self._lock:
                queue.remove(waiter)
                if queue:
                    queue[0].is_head = True
                    queue[0].event.set()
                else:
                    del self._queues[key]

    def notify_queue_heads(self) -> None:
        """Wakes the first thread of each queue, so that it checks for a free login slot."""
        with self._lock:
            for queue in self._queues.values():
                queue[0].event.set()
