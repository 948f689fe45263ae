"""Exclusive advisory locks on files and directories, shared between processes."""

import fcntl
import time

POLL_INTERVAL_S = 0.005


def acquire_file_lock(descriptor: int, timeout_s: float = 0.0) -> bool:
    """Waits up to `timeout_s` for an exclusive lock on the open file or directory, and returns whether it got it.

    The kernel releases the lock when `descriptor` is closed or the process exits. A file system that does not support
    locks raises `OSError`. The `filelock` package is not used, because it cannot lock a directory or an open file.
    """
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline_s:
                return False
            time.sleep(POLL_INTERVAL_S)
        else:
            return True
