"""The journal of every change to a camera's settings and, with a shorter retention, the daemon's other decisions."""

from collections.abc import Iterator
from typing import Literal

from pydantic import TypeAdapter

from camtuner.core.events import Event, JournalEntry
from camtuner.core.times import DAY_S
from camtuner.store.database import Database

RETAINED_ENTRY_COUNT = 200_000
"""An entry that changes no setting is deleted once this many newer entries have been appended."""
CHANGE_RETENTION_S = 366 * DAY_S
"""The minimum time for which a change of settings is retained."""
MIN_RETAINED_CHANGE_COUNT = 40_000
"""The minimum number of changes that are retained for each camera.

A change is deleted only if it is outside both this count and `CHANGE_RETENTION_S`, so that a forward jump of the system
clock deletes nothing.
"""
READ_BATCH_SIZE = 1000
"""The range of entry IDs that `Journal.iter_entries` reads in one query."""
EVENT_ADAPTER = TypeAdapter(Event)
SELECT_ENTRIES_SQL = "SELECT at_s, camera, decision, serial FROM journal"


class Journal:
    """Reads and appends to the `journal` table. A "change" is an entry whose event has new settings."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, entry: JournalEntry) -> None:
        """Appends `entry`, and deletes entries that are past their retention."""
        is_change = entry.event.new is not None
        row = (entry.at_s, entry.camera, EVENT_ADAPTER.dump_json(entry.event).decode(), entry.serial, is_change)
        with self._database.open_transaction() as connection:
            newest_id = connection.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0
            connection.execute(
                "DELETE FROM journal INDEXED BY remarks WHERE NOT is_change AND id <= ?",
                (newest_id - RETAINED_ENTRY_COUNT,),
            )
            if is_change:
                changes_sql = "FROM journal WHERE is_change AND camera = :camera"
                connection.execute(
                    f"DELETE FROM journal WHERE id IN (SELECT id {changes_sql} ORDER BY id LIMIT 10)"
                    " AND at_s < :before_s"
                    f" AND id <= (SELECT id {changes_sql} ORDER BY id DESC LIMIT 1 OFFSET :kept)",
                    {
                        "camera": entry.camera,
                        "before_s": entry.at_s - CHANGE_RETENTION_S,
                        "kept": MIN_RETAINED_CHANGE_COUNT,
                    },
                )

    def list_latest_entries(self, camera: str | None, limit: int | None = None) -> list[JournalEntry]:
        """Returns the latest `limit` entries of `camera`, oldest first. None selects all cameras, or no limit."""
        return self._select_entries("camera = coalesce(?, camera) ORDER BY id DESC LIMIT ?", camera, limit or -1)[::-1]

    def iter_entries(self, camera: str | None) -> Iterator[JournalEntry]:
        """Yields the entries of `camera`, or of all cameras if it is None, oldest first.

        It reads them in batches, and omits entries that are appended after the iteration starts.
        """
        id_range_sql = "SELECT coalesce(min(id), 0), coalesce(max(id), 0) FROM journal"
        ((batch_start_id, newest_id),) = self._database.query(id_range_sql)
        while batch_start_id is not None and batch_start_id <= newest_id:
            batch_end_id = min(batch_start_id + READ_BATCH_SIZE, newest_id)
            yield from self._select_entries(
                "id BETWEEN ? AND ? AND camera = coalesce(?, camera) ORDER BY id", batch_start_id, batch_end_id, camera
            )
            ((batch_start_id,),) = self._database.query("SELECT min(id) FROM journal WHERE id > ?", batch_end_id)

    def get_control_ids(self, camera: str | None) -> set[str]:
        """Returns the id of every control in the journalled changes of `camera`, or of all cameras if it is None."""
        condition = "is_change AND camera = coalesce(?, camera)"
        sql = f"SELECT DISTINCT key FROM journal, json_each(decision, '$.new') WHERE {condition}"
        return {name for (name,) in self._database.query(sql, camera)}

    def find_last_change(self, camera: str) -> JournalEntry | None:
        """Returns the most recent change of the settings of `camera`, or None."""
        entries = self._select_entries("is_change AND camera = ? ORDER BY id DESC LIMIT 1", camera)
        return entries[0] if entries else None

    def list_changes(self, column: Literal["camera", "serial"], value: str, since_s: float = 0) -> list[JournalEntry]:
        """Returns the changes from the Unix time `since_s` on whose `column` equals `value`, in insertion order."""
        return self._select_entries(f"is_change AND {column} = ? AND at_s >= ? ORDER BY id", value, since_s)

    def list_change_times(self, column: Literal["camera", "serial"], value: str) -> list[tuple[int, float]]:
        """Returns the entry ID and Unix time of each change whose `column` equals `value`, in insertion order."""
        sql = f"SELECT id, at_s FROM journal WHERE is_change AND {column} = ? ORDER BY id"
        return list(self._database.query(sql, value))

    def get_entry(self, entry_id: int) -> JournalEntry:
        """Returns the journal entry with `entry_id`. Raises `IndexError` if there is none."""
        return self._select_entries("id = ?", entry_id)[0]

    def list_camera_names(self) -> list[str]:
        """Returns the names of the cameras that have at least one journalled change."""
        return [name for (name,) in self._database.query("SELECT DISTINCT camera FROM journal WHERE is_change")]

    def _select_entries(self, condition: str, *arguments: object) -> list[JournalEntry]:
        """Returns the entries that match `condition`, an SQL `WHERE` clause whose parameters are `arguments`."""
        with self._database.open_transaction() as connection:
            rows = connection.execute(f"{SELECT_ENTRIES_SQL} WHERE {condition}", arguments)
            return [
                JournalEntry(at_s, camera_name, EVENT_ADAPTER.validate_json(event_json), serial)
                for at_s, camera_name, event_json, serial in rows
            ]
