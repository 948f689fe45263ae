"""Shares the login history of a host between the threads of a process, and through a file between processes."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from camtuner.cameras.login_history import AttemptRecord, LoginHistory
from camtuner.cameras.login_queue import LoginQueues
from camtuner.config.schema import DEFAULT_STATE_DIR
from camtuner.core.locks import acquire_file_lock

SYNC_INTERVAL_S = 0.05
"""The maximum delay, in seconds, before a routine change is saved.

Batching keeps a busy recorder's logins from waiting for the disk.
"""
FILE_LOCK_TIMEOUT_S = 1.0


class LegacyRejections(BaseModel):
    """The version 1 file format, which lists the rejected logins for one URL."""

    version: Literal[1] = 1
    refusals: list[tuple[float, str, str]] = []
    """For each rejection: its Unix time, the hash of the URL and the credentials, and the service."""


class LoginStore:
    """Holds the login history of one host in memory, and synchronizes it with the file at `path`.

    The copy in memory is complete, so the limits still apply within this process when the file is unusable.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.confirmed_keys: set[str] = set()
        """Each `AttemptRecord.login_key` that a device has accepted from this process."""
        self.queues = LoginQueues()
        self._lock = threading.RLock()
        self._history = LoginHistory()
        self._stored_history = LoginHistory()
        self._synced_at_s = -SYNC_INTERVAL_S
        self._is_sync_scheduled = False
        self._is_file_locked = True

    @contextmanager
    def edit_history(self, *, is_urgent: bool = False) -> Iterator[LoginHistory]:
        """Yields the history for modification, while it holds a lock against other threads.

        If `is_urgent`, it also locks out other processes, reloads the file first, and saves it on exit.
        """
        with self._lock, ExitStack() as stack:
            if is_urgent or time.monotonic() - self._synced_at_s >= SYNC_INTERVAL_S:
                stack.enter_context(self._sync_file())
            elif not self._is_sync_scheduled:
                self._schedule_sync()
            yield self._history

    def import_legacy_file(self, path: Path, legacy_credential: str, template: AttemptRecord) -> None:
        """Moves the rejections in the version 1 file at `path` into the history, as copies of `template`.

        The file is deleted once the history is saved. A missing or invalid file is ignored.
        """
        try:
            rejections = LegacyRejections.model_validate_json(path.read_bytes()).refusals
        except (OSError, ValidationError):
            return
        with self._lock:
            with self.edit_history(is_urgent=True) as history:
                for index, (time_s, credential, service) in enumerate(rejections):
                    attempt = replace(
                        template,
                        id=f"{path.stem} {index} {time_s}",
                        credential=template.credential if credential == legacy_credential else credential,
                        service=service,
                        started_at_s=time_s,
                        updated_at_s=time_s,
                    )
                    history.attempts[attempt.id] = attempt
                history.remove_expired(time.time())
            if self._history == self._stored_history:
                with suppress(OSError):
                    path.unlink()

    def _schedule_sync(self) -> None:
        """Starts a timer that synchronizes the history with its file after `SYNC_INTERVAL_S`."""

        def sync_history() -> None:
            """Writes the unsaved changes of the login history to its file."""
            with self.edit_history(is_urgent=True):
                self._is_sync_scheduled = False

        timer = threading.Timer(SYNC_INTERVAL_S, sync_history)
        timer.daemon = False  # The last change must be saved before the process exits.
        with suppress(RuntimeError):  # No thread can start during interpreter shutdown.
            timer.start()
            self._is_sync_scheduled = True

    @contextmanager
    def _sync_file(self) -> Iterator[None]:
        """Locks the history file and merges it into memory on entry, and saves any changes on exit."""
        with ExitStack() as stack:
            descriptor = self._open_locked_file(stack)
            stored_history = self._read_file()  # It resets `_stored_history` if the file is corrupt.
            self._history = self._history.merge_changes(self._stored_history, stored_history)
            self._stored_history = stored_history
            self._history.remove_expired(time.time())
            yield
            if descriptor is not None and self._history != stored_history:
                self._write_file(descriptor)
        self._synced_at_s = time.monotonic()

    def _open_locked_file(self, stack: ExitStack) -> int | None:
        """Opens and locks the history file, and returns its descriptor.

        Returns None if the file is not writable, or if another process keeps it locked.
        """
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError:
            return None
        stack.callback(os.close, descriptor)
        if os.geteuid() == 0:
            with suppress(OSError):  # A file that sudo creates must stay usable by the service's user.
                directory_status = self.path.parent.stat()
                os.fchown(descriptor, directory_status.st_uid, directory_status.st_gid)
        self._is_file_locked = lock_if_supported(descriptor, FILE_LOCK_TIMEOUT_S if self._is_file_locked else 0.0)
        return descriptor if self._is_file_locked else None

    def _read_file(self) -> LoginHistory:
        """Returns the history in the file, or the last stored history if the file cannot be read."""
        try:
            content = self.path.read_bytes()
        except OSError:
            return self._stored_history
        if not content:  # The user deleted the file to reset the count, or it is new.
            return LoginHistory()
        try:
            return LoginHistory.model_validate_json(content)
        except ValidationError:
            self._stored_history = LoginHistory()  # The whole history in memory replaces a corrupt file.
            return self._stored_history

    def _write_file(self, descriptor: int) -> None:
        """Saves the history in place and without fsync, which works on a full disk and reduces flash wear."""
        content = self._history.model_dump_json().encode()
        with suppress(OSError):
            # With the padding, the file is valid JSON also before it is truncated.
            padded_content = content.ljust(os.fstat(descriptor).st_size)
            if os.pwrite(descriptor, padded_content, 0) == len(padded_content):
                self._stored_history = self._history.merge_changes(LoginHistory(), LoginHistory())
                os.ftruncate(descriptor, len(content))


_stores: dict[Path, LoginStore] = {}


def get_login_store(path: Path) -> LoginStore:
    """Returns the only store that this process has for `path`."""
    return _stores.get(path) or _stores.setdefault(path, LoginStore(path))


def get_shared_state_directory() -> Path:
    """Returns the directory of the login histories and session files that all camtuner processes share.

    It ignores the configured `state_dir`, because a device counts logins by client address, and `init` has no
    configuration yet.
    """
    state_home = os.environ.get("XDG_STATE_HOME")
    if not state_home and os.access(DEFAULT_STATE_DIR, os.W_OK):
        return DEFAULT_STATE_DIR
    return Path(state_home or os.path.expanduser("~/.local/state"), "camtuner")  # noqa: PTH111 (never raises)


def lock_if_supported(descriptor: int, timeout_s: float) -> bool:
    """Waits up to `timeout_s` for an exclusive lock on the open file, and returns whether it got it.

    Returns True on a file system that does not support locks.
    """
    try:
        return acquire_file_lock(descriptor, timeout_s)
    except OSError:
        return True
