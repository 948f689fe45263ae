"""The state directory: its inter-process lock, and atomic writes of its files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from camtuner.core.errors import CamtunerError
from camtuner.core.files import replace_state_file
from camtuner.core.locks import acquire_file_lock

IN_USE_TIMEOUT_S = 0.2
"""How long `StateDirectory.is_in_use` waits for the lock before it reports the directory as in use."""


class StoreError(CamtunerError):
    """The state directory, or a file in it, cannot be read or written."""


class StateDirectory:
    """A state directory. The constructor creates it if necessary, accessible only to the current user."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_lock = False
        """Whether this object currently holds the lock on the directory."""
        with self.translate_os_errors():
            path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def try_lock(self, timeout_s: float = 0.0) -> Iterator[bool]:
        """Tries for up to `timeout_s` to lock the directory, and yields whether that succeeded.

        The lock is on the directory itself, and the operating system releases it when the process ends. Calls may nest.
        """
        if self.has_lock:
            yield True
            return
        with self._open_descriptor() as descriptor:
            has_lock = acquire_file_lock(descriptor, timeout_s)
            self.has_lock = has_lock
            try:
                yield has_lock
            finally:
                self.has_lock = False

    def is_in_use(self) -> bool:
        """Returns whether another process or `StateDirectory` object holds the lock."""
        with self.try_lock(IN_USE_TIMEOUT_S) as has_lock:
            return not has_lock

    def write_file(self, name: str, data: bytes) -> None:
        """Atomically replaces the file `name` with `data`. The file is on disk when the call returns."""
        with self.translate_os_errors():
            replace_state_file(self.path / name, data)

    @contextmanager
    def translate_os_errors(self) -> Iterator[None]:
        """Converts an `OSError` in the `with` block to a `StoreError` that names the directory and a remedy."""
        try:
            yield
        except OSError as error:
            raise self.create_access_error(error.strerror) from error

    def create_access_error(self, cause: object) -> StoreError:
        """Returns a `StoreError` that says that the directory cannot be used because of `cause`."""
        return StoreError(
            f"Cannot use the state in {self.path} ({cause}). "
            "Check its permissions and free space, or set `state_dir` to another directory."
        )

    @contextmanager
    def _open_descriptor(self) -> Iterator[int]:
        """Yields a read-only file descriptor of the directory."""
        with self.translate_os_errors():
            descriptor = os.open(self.path, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
