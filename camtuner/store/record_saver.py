"""Saves one camera's record, and appends its events to the journal."""

from contextlib import suppress
from dataclasses import replace

from camtuner.core.clock import Clock
from camtuner.core.controls.values import Values
from camtuner.core.events import WRITE_KINDS, Event, EventKind, EventListener, JournalEntry, ReasonCode
from camtuner.store import Store
from camtuner.store.records import CameraRecord


class RecordSaver:
    """Holds a camera's current `record` and saves it. If a save fails, a later `flush` retries it."""

    def __init__(self, record: CameraRecord, store: Store, clock: Clock, listener: EventListener) -> None:
        """Adopts `record` without saving it, and adjusts its clock offset if the PC has restarted since its save."""
        monotonic_s = clock.monotonic()
        has_pc_restarted = monotonic_s < record.saved_at_s
        clock_offset_s = record.get_time_s(monotonic_s) - monotonic_s if has_pc_restarted else record.clock_offset_s
        self.record = replace(record, saved_at_s=monotonic_s, clock_offset_s=clock_offset_s)
        self._store = store
        self._clock = clock
        self._listener = listener
        self._saved_record: CameraRecord | None = None
        self._journalled_values: Values | None = None
        self._is_read_back_pending = record.ownership.is_unread
        self._marker_path = store.directory.path / f"restoring-{record.identity.key}"
        self.has_unsaved_restore = self._marker_path.exists()
        """Whether a restore was sent that the saved record does not include. See `report_unsaved_restore`."""

    @property
    def time_s(self) -> float:
        """The current record time: monotonic seconds that continue across restarts of the PC."""
        return self.record.get_time_s(self._clock.monotonic())

    def save(self, event: Event | None = None) -> None:
        """Writes the camera's `record` to disk if it has changed, and then journals `event`, if one is given.

        A successful write deletes the marker file of an unsaved restore.
        """
        if self.record != self._saved_record:
            self._saved_record = None
            self.record = replace(self.record, saved_at_s=self._clock.monotonic())
            self._store.record_files.save(self.record)
            self._saved_record = self.record
            if self.has_unsaved_restore:
                self.has_unsaved_restore = False
                with suppress(OSError):
                    self._marker_path.unlink()
        if event:
            self._append_event(event)

    def flush(self) -> None:
        """Saves `record`, and journals the latest reading if the journal does not already end with its values.

        Call it after each reading of the camera.
        """
        self.save()
        if self._journalled_values is None:
            last_entry = self._store.journal.find_last_change(self.record.identity.name)
            self._journalled_values = (last_entry and last_entry.event.new) or {}
        values = self.record.ownership.values
        if self._journalled_values != values:
            kind = EventKind.READ_BACK if self._is_read_back_pending else EventKind.FOUND
            old_values = self._journalled_values or None
            self._append_event(Event(kind, ReasonCode.CAMERA_READ, "The camera holds these.", old_values, values))
        self._is_read_back_pending = False

    def report_unsaved_restore(self, event: Event) -> None:
        """Logs `event`, a restore that is sent although saving it failed, and creates a marker file.

        The marker is empty, so it can be created on a full disk. Without it, the next process could not distinguish the
        restore from a switch to an untuned profile.
        """
        if self._saved_record is None:
            self.has_unsaved_restore = True
            with suppress(OSError):
                self._marker_path.touch()
        self._is_read_back_pending = False
        self._listener(self._create_entry(event))

    def _append_event(self, event: Event) -> None:
        """Appends `event` to the journal and passes it to the listener."""
        self._journalled_values = None
        entry = self._create_entry(event)
        self._store.journal.append(entry)
        self._journalled_values = event.new
        self._is_read_back_pending = event.kind in WRITE_KINDS
        self._listener(entry)

    def _create_entry(self, event: Event) -> JournalEntry:
        """Returns a journal entry for `event`, with the current time, the camera's identity and its baseline."""
        identity = self.record.identity
        stamped_event = replace(
            event, baseline=self.record.ownership.likeliest_baseline, renamed_controls=identity.renamed_controls or None
        )
        return JournalEntry(self._clock.now(), identity.name, stamped_event, identity.serial)
