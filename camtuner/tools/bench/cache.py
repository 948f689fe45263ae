"""Caches the results of slow computations under a hash of all their inputs, so that a run can be resumed."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from camtuner.core.errors import CamtunerError

CACHE_FILE_NAME = "cache-1.db"


def create_cache_key(*parts: object) -> str:
    """Returns the SHA-256 hex digest of the `repr` of `parts`."""
    return hash_bytes(repr(parts).encode())


def hash_bytes(data: bytes) -> str:
    """Returns the SHA-256 hex digest of `data`."""
    return hashlib.sha256(data).hexdigest()


class ResultCache:
    """A store of JSON values by key, in an SQLite file in `directory`. Several processes may share the file."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / CACHE_FILE_NAME
        with self._translate_errors():
            self._connection = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value TEXT NOT NULL);"
            )

    def close(self) -> None:
        """Closes the connection to the cache's SQLite file."""
        self._connection.close()

    def get(self, key: str) -> Any:
        """Returns the value stored under `key`, or None if there is none."""
        with self._translate_errors():
            row = self._connection.execute("SELECT value FROM kept WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, key: str, value: Any) -> None:
        """Stores the JSON-serializable `value` under `key`, replacing any previous value."""
        with self._translate_errors():
            self._connection.execute("REPLACE INTO kept VALUES (?, ?)", (key, json.dumps(value)))

    def get_or_compute(self, key: str, compute: Callable[[], Any]) -> Any:
        """Returns the value stored under `key`. If there is none, calls `compute` and stores its result."""
        value = self.get(key)
        if value is None:
            value = compute()
            self.put(key, value)
        return value

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Converts an `sqlite3.Error` into a `CamtunerError` that names the file and the remedy."""
        try:
            yield
        except sqlite3.Error as error:
            raise CamtunerError(
                f"Cannot use {self._path} ({error}). Free some disk space, or delete the file to start again."
            ) from error
