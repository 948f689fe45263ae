"""The SQLite database of a state directory. It is opened on first use, so that a restore works without it."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from camtuner.store import migrations
from camtuner.store.directory import StateDirectory, StoreError

DATABASE_FILE_NAME = "camtuner.db"
TRANSIENT_ERROR_CODES = {
    getattr(sqlite3, f"SQLITE_{name}")
    for name in ("FULL", "IOERR", "CANTOPEN", "READONLY", "PERM", "BUSY", "LOCKED", "NOMEM", "PROTOCOL")
}
"""The SQLite result codes that indicate a fault of the environment, such as a full disk, and not a damaged file."""


class Database:
    """A connection to the SQLite file that threads may share. A transaction is on disk when it ends."""

    def __init__(self, directory: StateDirectory, on_reset: Callable[[str], None]) -> None:
        """Calls `on_reset` with a message whenever a damaged database file is replaced by an empty one."""
        self._on_reset = on_reset
        self._directory = directory
        self._path = directory.path / DATABASE_FILE_NAME
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def check_connection(self) -> None:
        """Opens the database, and raises `StoreError` if it is unusable."""
        self.query("SELECT 1")

    def query(self, sql: str, *arguments: object) -> Sequence[Any]:
        """Executes the statement `sql` in its own transaction, and returns all result rows."""
        with self.open_transaction() as connection:
            return connection.execute(sql, arguments).fetchall()

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yields the connection inside a transaction, and converts database errors to `StoreError`.

        Parse rows inside the `with` block, so that a `ValueError` from invalid data is treated as a damaged database.
        """
        with self._lock, self._directory.translate_os_errors():
            try:
                self._connection = self._connection or self._open_connection()
                with self._connection:
                    yield self._connection
            except (sqlite3.DatabaseError, ValueError) as error:
                primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if primary_code in TRANSIENT_ERROR_CODES:
                    raise self._directory.create_access_error(error) from error
                raise self._handle_damage() from error

    def close(self) -> None:
        """Closes the SQLite connection, if one is open. The next transaction reopens it."""
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _open_connection(self) -> sqlite3.Connection:
        """Returns a new SQLite connection, after creating or upgrading the tables.

        Raises `StoreError` if the file is from a newer or an unreleased version.
        """
        with ExitStack() as on_failure:
            connection = sqlite3.connect(self._path, timeout=5, check_same_thread=False)
            on_failure.callback(connection.close)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > migrations.DATABASE_VERSION:
                raise StoreError(f"{self._path} was written by a newer camtuner. Upgrade this one.")
            if 0 < version < migrations.FIRST_RELEASED_DATABASE_VERSION:
                raise StoreError(f"{self._path} is from an unreleased build. Run the first release once on it.")
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;")
            if version < migrations.DATABASE_VERSION:
                migrations.upgrade_database(connection)
            on_failure.pop_all()
            return connection

    def _handle_damage(self) -> StoreError:
        """Returns the error to raise for a damaged database.

        If this process holds the lock on the state directory, it first renames the damaged file and creates an empty
        one.
        """
        if not self._directory.has_lock:
            return StoreError(f"{self._path} is damaged. Your settings are safe. Start the daemon to replace the file.")
        self.close()
        backup_path = f"{self._path}.damaged-{time.time_ns()}"
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                self._path.with_name(DATABASE_FILE_NAME + suffix).rename(backup_path + suffix)
        self._directory.write_file(DATABASE_FILE_NAME, b"")
        self._on_reset(
            f"{self._path} was damaged, and is now {backup_path}. Your settings are safe; "
            "the journal and the learnt state have been reset. Check the disk."
        )
        return StoreError(f"{self._path} has been recreated. Try again.")
