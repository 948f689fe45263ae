"""Determines whether the process that recorded a login attempt is still running.

Each process locks one byte of a shared file, at the offset of its ID. The kernel releases that lock when the process
exits, also after SIGKILL. Unlike a PID, the lock is valid across containers and reboots.
"""

import fcntl
import os
import secrets
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PROCESS_ID = secrets.token_hex(4)
"""The ID of this process. It is random, because a restarted container has the same PID."""
LOCK_FILE_NAME = "processes.lock"


class ProcessRegistry:
    """Tracks which processes are running, by their locks on a shared file.

    A process must have exactly one instance, because closing any descriptor of a file releases its POSIX locks.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._descriptor: int | None = None

    def register_process(self, directory: Path) -> None:
        """Marks this process as running in the lock file in `directory`. It reopens a deleted or replaced file."""
        path = directory / LOCK_FILE_NAME
        with self._lock:
            if self._descriptor is not None:
                with suppress(OSError):
                    if os.path.samestat(os.fstat(self._descriptor), path.stat()):
                        return
                os.close(self._descriptor)
                self._descriptor = None
            with suppress(OSError):
                self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(PROCESS_ID, 16))
                if os.geteuid() == 0:  # A file that sudo creates must stay usable by the service's user.
                    directory_status = directory.stat()
                    os.fchown(self._descriptor, directory_status.st_uid, directory_status.st_gid)

    def find_exited_processes(self, process_ids: Iterable[str]) -> frozenset[str]:
        """Returns the `process_ids` whose processes have exited.

        A process whose lock cannot be tested is omitted, because it may be running.
        """
        exited_ids = set()
        with self._lock:
            if self._descriptor is None:
                return frozenset()
            for process_id in set(process_ids) - {PROCESS_ID}:
                with suppress(OSError, ValueError, OverflowError):
                    offset = int(process_id, 16)
                    fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, offset)
                    fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, offset)
                    exited_ids.add(process_id)
        return frozenset(exited_ids)


process_registry = ProcessRegistry()
