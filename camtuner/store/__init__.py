"""The contents of the state directory: baseline settings, learnt state, each camera's status, and the journal."""

import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from camtuner.core.errors import InvalidInputError
from camtuner.core.events import Event, EventKind, JournalEntry, ReasonCode
from camtuner.store.database import DATABASE_FILE_NAME, Database
from camtuner.store.directory import StateDirectory, StoreError
from camtuner.store.journal import Journal
from camtuner.store.record_files import RECORD_FILE_PREFIX, RecordFiles
from camtuner.store.records import CameraRecord, find_record
from camtuner.store.status import Status
from camtuner.store.timeline import Timeline

__all__ = ["Store", "StoreError"]

STATUS_ADAPTER = TypeAdapter(Status)

StateT = TypeVar("StateT")


def _print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


class Store:
    """Provides access to everything that is saved in one state directory.

    Threads may share an instance. Whatever a method writes is on disk when the method returns.
    """

    def __init__(self, path: Path, announce: Callable[[str], None] = _print_to_stderr) -> None:
        """Creates the state directory `path` if necessary. `announce` receives the messages about damaged data."""
        self.directory = StateDirectory(path)
        self._announce = announce
        self.record_files = RecordFiles(self.directory)
        self.database = Database(self.directory, self._report_damage)
        self.journal = Journal(self.database)
        self.timeline = Timeline(self.database)
        self._names_by_serial: dict[str, str] = {}
        self._claims_lock = threading.Lock()

    @staticmethod
    def has_state_files(path: Path) -> bool:
        """Returns whether the directory `path` contains a database or a camera record.

        Raises `StoreError` if permission to read it is denied.
        """
        try:
            return (path / DATABASE_FILE_NAME).exists() or any(path.glob(f"{RECORD_FILE_PREFIX}*"))
        except PermissionError as error:
            raise StoreError(f"Cannot read the directory {path} ({error.strerror}). Run this with sudo.") from error

    def close(self) -> None:
        """Closes the database connection. A later query reopens it."""
        self.database.close()

    def list_records(self) -> list[CameraRecord]:
        """Returns all readable camera records, starting with the most recently identified camera."""
        return self.record_files.list_records()

    def find_record(self, name: str, url: str) -> CameraRecord | None:
        """Returns the camera record that best matches `name` and `url`, or None if none matches either."""
        return find_record(self.list_records(), name, url)

    def reserve_device(self, serial: str, name: str) -> str:
        """Reserves the device with `serial` for the configured camera `name`, and returns the name that holds it.

        Within this process, the first camera to reserve a device keeps it. Each call releases the previous reservation
        of `name`, and an empty `serial` reserves nothing.
        """
        with self._claims_lock:
            self._names_by_serial = {
                reserved_serial: holder_name
                for reserved_serial, holder_name in self._names_by_serial.items()
                if holder_name != name
            }
            return self._names_by_serial.setdefault(serial, name) if serial else name

    def save_status(self, camera: str, status: Status) -> None:
        """Stores `status` as JSON in the database, replacing the previous status of the camera named `camera`."""
        status_json = STATUS_ADAPTER.dump_json(status, by_alias=True).decode()
        self.database.query("REPLACE INTO status VALUES (?, ?)", camera, status_json)

    def load_status(self, camera: str) -> Status | None:
        """Returns the status that the daemon last saved for the camera named `camera`, or None."""
        with self.database.open_transaction() as connection:
            row = connection.execute("SELECT status FROM status WHERE camera = ?", (camera,)).fetchone()
            return STATUS_ADAPTER.validate_json(row[0]) if row else None

    def load_learnt_state(self, camera: str, subject: str) -> bytes | None:
        """Returns the serialised learnt state that is stored for `camera` under the key `subject`, or None."""
        sql = "SELECT CAST(data AS BLOB) FROM learnt WHERE camera = ? AND subject = ?"
        return next((data for (data,) in self.database.query(sql, camera, subject)), None)

    def parse_learnt_state(
        self, camera: str, subject: str, parse: Callable[[bytes], StateT], camera_name: str
    ) -> StateT | None:
        """Returns the result of `parse` for the state under `camera` and `subject`, or None if none is stored.

        Invalid state gives None too. It is copied to the key `unreadable SUBJECT`, and reported once for `camera_name`.
        The original stays until the daemon saves new state, so a read-only command hides nothing from a newer version.
        """
        data = self.load_learnt_state(camera, subject)
        if data is None:
            return None
        try:
            return parse(data)
        except (ValueError, InvalidInputError):
            backup_subject = f"unreadable {subject}"
        if self.load_learnt_state(camera, backup_subject) == data:
            return None
        self.save_learnt_state(camera, backup_subject, data)
        self._report_damage(
            f"The learnt state '{subject}' of '{camera_name}' is damaged, or from a newer camtuner. It is kept in "
            f"{DATABASE_FILE_NAME} as '{backup_subject}', and will be learnt again. Your settings are not affected.",
            camera_name,
        )
        return None

    def save_learnt_state(self, camera: str, subject: str, data: bytes) -> None:
        """Stores the serialised learnt state `data` for `camera` under the key `subject`."""
        self.database.query("REPLACE INTO learnt VALUES (?, ?, ?)", camera, subject, data)

    def _report_damage(self, message: str, camera_name: str = "") -> None:
        """Announces and journals `message`, which says that damaged data was set aside."""
        self._announce(message)
        event = Event(EventKind.FAILING, ReasonCode.FAULT, message)
        self.journal.append(JournalEntry(time.time(), camera_name, event))
