"""The guard of one configured camera: it tracks which device answers, and executes the user's commands."""

import math
from contextlib import suppress
from dataclasses import replace

from camtuner.cameras.base import Camera, CameraError, UnreadableSettingsError
from camtuner.cameras.lockout import use_restore_reserve
from camtuner.config.camera import CameraConfig, Mode
from camtuner.core.clock import Clock
from camtuner.core.controls.formatting import format_values
from camtuner.core.controls.values import Values
from camtuner.core.errors import CamtunerError
from camtuner.core.events import EventListener, ReasonCode
from camtuner.core.times import format_timestamp
from camtuner.guard import decisions, locks, pause
from camtuner.guard.budget import WriteBudget
from camtuner.guard.identity import check_other_state_directories, identify_bound_device, update_identity
from camtuner.guard.keep import KeepRefusedError, describe_stopped_daemon
from camtuner.guard.ownership.updates import INTERRUPTED_WRITE_LATENCY_S, MAX_WRITE_LATENCY_S
from camtuner.guard.write_failures import enable_controls
from camtuner.guard.writer import SettingsWriter
from camtuner.store import Store, StoreError
from camtuner.store.commands import Command, LockArguments, PauseArguments
from camtuner.store.ownership_report import describe_ambiguities, describe_unresolved
from camtuner.store.records import CameraRecord, create_indefinite_pause, get_mode

NOTHING_TO_RESTORE = "Nothing to restore: the camera holds no setting of camtuner's."


class WrongDeviceError(CameraError):
    """The device that answers is not the one that this configuration entry must restore."""


class IncompleteRestoreError(CamtunerError):
    """A restore wrote all that it could, but a baseline is ambiguous or a value is unreachable."""


def describe_duplicate_device(other_name: str) -> str:
    """Returns the error message for a camera that has the same serial number as the camera `other_name`."""
    return (
        f"It has the same serial number as '{other_name}'. Keep one entry for each camera, or give each its `channel`."
    )


class Guard:
    """Executes pause, resume, lock, restore and import commands for one camera, and provides its writer."""

    def __init__(
        self, config: CameraConfig, camera: Camera, store: Store, clock: Clock, listener: EventListener = lambda _: None
    ) -> None:
        self._config = config
        self._camera = camera
        self._store = store
        self._clock = clock
        self._listener = listener
        self._writer: SettingsWriter | None = None
        self._is_identified = False

    @property
    def record(self) -> CameraRecord | None:
        """The record of the device that was identified last, or None if none has been."""
        return self._writer.record if self._writer else None

    def find_record(self) -> CameraRecord | None:
        """Returns the camera's record from the writer or else from the store, without contacting the camera."""
        return self.record or self._store.find_record(self._config.name, self._config.address)

    def get_writer(self, *, is_import: bool = False) -> SettingsWriter:
        """Identifies the camera if necessary, and returns the `SettingsWriter` of the device that answers.

        The same writer is returned for as long as the same device answers. With `is_import`, other state directories
        are not checked for the device's baseline, because an import supplies its own. Raises `WrongDeviceError` if
        another configured camera has the same serial number.
        """
        if self._writer and self._is_identified:
            return self._writer
        try:
            device = identify_bound_device(self._camera, self._store)
        except CameraError as error:
            if self._writer:
                self._writer.monitor.record_failure(error)
            raise
        holder_name = self._store.reserve_device(device.serial, self._config.name)
        if holder_name != self._config.name:
            raise WrongDeviceError(describe_duplicate_device(holder_name))
        if self._writer is None or self._writer.device != device:
            if not is_import:
                check_other_state_directories(self._config, device, self._store)
            writer = SettingsWriter(self._config, self._camera, device, self._store, self._clock, self._listener)
            if self._writer is None:
                writer.read_startup_state()
            elif self._writer.record.identity.key == writer.record.identity.key:
                writer.saver.record = update_identity(self._writer.record, writer.record.identity)
                writer.monitor.outages = self._writer.monitor.outages
            self._writer = writer
        self._is_identified = True
        return self._writer

    def expire_identification(self) -> None:
        """Makes the next `get_writer` identify the device again, because its set of controls may have changed."""
        self._is_identified = False

    def mark_contact_lost(self) -> None:
        """Records that the camera is unreachable, so that the next `get_writer` identifies the device again."""
        self._is_identified = False
        if self._writer:
            self._writer.monitor.is_continuous = False

    def execute_command(self, command: Command, *, is_final: bool = False) -> str:
        """Executes a user's `command`, and returns a message for the user.

        Set `is_final` if no daemon will poll the camera afterwards, so that a restore waits for any write in flight.
        """
        match command.action:
            case "pause":
                return self._execute_pause(PauseArguments.parse_json(command.data).duration_s)
            case "lock" | "unlock":
                return self._execute_lock(command)
            case "keep":  # A running daemon executes it without calling this method.
                raise KeepRefusedError(describe_stopped_daemon(self.find_record()))
            case "resume":
                self.resume_tuning()
                return self._describe_tuning_state()
            case "tune" | "observe":
                return self._select_mode(command.action)
            case "import settings":
                self.get_writer(is_import=True)
                return decisions.import_baseline(self._get_polled_writer(), command)
        with use_restore_reserve():
            return self._execute_restore(command, is_final=is_final)

    def pause_tuning(self, code: ReasonCode) -> bool:
        """Pauses tuning until `camtuner resume`, for the reason `code`, without contacting the camera.

        Returns False, and does nothing, if the camera has never been reached and so has no record.
        """
        if record := self.find_record():
            self._save_record(replace(record, pause=pause.start_pause(record.pause, create_indefinite_pause(code))))
        return record is not None

    def resume_tuning(self) -> None:
        """Ends any pause, re-enables the controls that the camera refused, and saves its record, if it has one.

        The daemon discards the rejections from its trials when it sees `is_resume_pending`.
        """
        if record := self.find_record():
            pause_record = pause.resume_tuning(record.pause)
            budget_record = enable_controls(record.budget, record.budget.refused_until_s)
            self._save_record(replace(record, pause=pause_record, budget=budget_record))

    def restore_baseline(self, code: ReasonCode, reason: str, *, force: bool = True) -> str:
        """Writes the baseline to the camera, journals `code` and `reason`, and returns a message for the user.

        The camera is contacted only if it may hold a tuned value. Unless `force` is set, retries of a failing restore
        are limited by the write budget. An unreachable camera raises `CameraError` only if a restore is pending.
        """
        record = self.find_record()
        if record is None:
            self._store.record_files.check_integrity()
        if record is None or not record.ownership.may_hold_tuned_values:
            record = None if self._writer else self._find_unrestored_by_serial()
        if record is None:
            if self._writer and code == ReasonCode.RESTORE_REQUESTED:
                return _describe_restore_result(self._writer.record)
            return NOTHING_TO_RESTORE
        try:
            writer = self._restore_available_controls(record, code, reason, force=force)
        except StoreError as error:
            if self._writer and not self._writer.ownership.is_tuned:
                raise StoreError(f"The camera has your settings, but that could not be saved. {error}") from None
            raise
        except CameraError:
            self.mark_contact_lost()
            latest_record = self.find_record() or record
            if record.ownership.is_restore_pending or latest_record.ownership.is_restore_pending:
                raise
            is_partial = bool(latest_record.ownership.unrestored_hidden_values)
            state_text = "was only partly restored" if is_partial else "had your settings"
            message = f"It cannot be reached, and {state_text} when it was last seen."
            return " ".join([message, *describe_unresolved(latest_record)])
        return _describe_restore_result(writer.record)

    def release_camera(self, code: ReasonCode, reason: str, *, force: bool = True) -> str:
        """Restores the baseline for the last time before the process exits, and returns a message for the user.

        While an unanswered write may still take effect, it repeats the restore. Raises `CamtunerError` if that is still
        so after `INTERRUPTED_WRITE_LATENCY_S`.
        """
        with use_restore_reserve(is_enabled=force):
            message = self.restore_baseline(code, reason, force=force)
            deadline_s = self._clock.monotonic() + INTERRUPTED_WRITE_LATENCY_S
            while self._writer and self._writer.ownership.in_flight_until_s is not None:
                if self._clock.monotonic() >= deadline_s:
                    raise CamtunerError(
                        "The camera has your settings, but a write that it never answered may still land. "
                        f"Only a restore after {MAX_WRITE_LATENCY_S / 60:g} minutes is sure to be final."
                    )
                self._clock.sleep(1, interruptible=False)
                message = self.restore_baseline(code, reason, force=force)
        return message

    def _restore_available_controls(
        self, record: CameraRecord, code: ReasonCode, reason: str, *, force: bool
    ) -> SettingsWriter:
        """Restores every control that the device of `record` has now, and returns the writer that did so.

        The controls are those of the latest identification. If that precedes this call, and one of them has since
        disappeared or a tuned one is not among them, the device is identified and restored again.
        """
        if self._is_identified:
            writer = self._get_writer_for(record)
            with suppress(UnreadableSettingsError):
                writer.restore_baseline(code, reason, force=force)
                if not writer.ownership.unrestored_hidden_values:
                    return writer
            self.expire_identification()
        writer = self._get_writer_for(record)
        writer.restore_baseline(code, reason, force=force)
        return writer

    def _execute_restore(self, command: Command, *, is_final: bool) -> str:
        """Executes a `resolve` command or any form of `restore`, and returns a message for the user.

        Raises `IncompleteRestoreError` if a baseline remains ambiguous or, except for `resolve`, a value is
        unreachable.
        """
        skipped_values: Values = {}
        if command.action == "resolve":
            decisions.apply_resolution(self._get_polled_writer(), command)
        elif command.action != "restore" and (record := self.find_record()):
            self.expire_identification()  # A change of mode may have hidden or revealed controls since.
            self._get_writer_for(record)
            skipped_values = decisions.restore_earlier_baseline(self._get_polled_writer(), command)
        restore = self.release_camera if is_final else self.restore_baseline
        message = restore(ReasonCode.RESTORE_REQUESTED, "Restored on request.")
        if skipped_values:
            raise IncompleteRestoreError(f"{decisions.describe_skipped_values(skipped_values)} {message}")
        record = self.find_record()
        # `resolve` succeeds once nothing is ambiguous, even if a profile is still unreachable.
        describe_failures = describe_ambiguities if command.action == "resolve" else describe_unresolved
        if record and describe_failures(record):
            raise IncompleteRestoreError(message)
        return message

    def _execute_pause(self, duration_s: float | None) -> str:
        """Pauses tuning for `duration_s` or, for None, until `camtuner resume`, and returns a user message.

        Raises `CameraError` if the camera has no record and cannot be reached.
        """
        record = self._get_or_create_record("Not paused")
        requested_pause = pause.create_requested_pause(record, duration_s, self._clock)
        pause_record = pause.start_pause(record.pause, requested_pause)
        self._save_record(replace(record, pause=pause_record))
        if pause_record.current and pause_record.current != requested_pause:
            return f"It is already paused, with no end time. {pause_record.current.reason}"
        ends_at_s = requested_pause.ends_at_s
        end_text = "`camtuner resume`" if ends_at_s is None else format_timestamp(ends_at_s, with_date=True)
        message = f"It keeps its present settings, unless they come to do harm, until {end_text}."
        return f"{message} {pause.PAUSE_LIMIT_NOTE}" if record.ownership.is_tuned else message

    def _execute_lock(self, command: Command) -> str:
        """Executes a `lock` or `unlock` command, and returns a user message.

        A change restores all controls, because the tuned values were chosen together.
        """
        control = LockArguments.parse_json(command.data).control
        state_text = f"{command.action}ed"
        record = self._get_or_create_record(f"Not {state_text}")
        change_lock = locks.lock_control if command.action == "lock" else locks.unlock_control
        new_record = change_lock(self._config, record, control)
        if new_record == record:
            return f"The {control} control is already {state_text}."
        self._save_record(new_record)
        pause_text = " after the pause" if record.pause.current else ""
        message = f"The {control} control is {state_text}, and the search for better settings starts again{pause_text}."
        if not record.ownership.is_restore_pending:
            return message
        with use_restore_reserve():
            restore_message = self.restore_baseline(ReasonCode.LOCK_CHANGED, f"The {control} control was {state_text}.")
        return f"{message} {restore_message}"

    def _get_or_create_record(self, failure_text: str) -> CameraRecord:
        """Returns the camera's record, and contacts the camera only if there is none.

        Raises `CameraError`, whose message starts with `failure_text`, if that fails.
        """
        try:
            return self.find_record() or self.get_writer().record
        except CameraError as error:
            raise CameraError(f"{failure_text}, since it has never been reached. {error}") from None

    def _select_mode(self, mode: Mode) -> str:
        """Overrides the configured mode with `mode`, and returns a user message. "observe" restores the baseline."""
        record = self.find_record() or self.get_writer().record
        self._save_record(replace(record, pause=pause.select_mode(record.pause, mode, self._config.mode)))
        if mode == "tune":
            if record.pause.current:
                return "It may change the settings, once it is resumed."
            return self._describe_tuning_state()
        message = self.restore_baseline(ReasonCode.OBSERVE_REQUESTED, "Observe mode was selected.")
        return f"It only reports what it would do. {message}"

    def _get_polled_writer(self) -> SettingsWriter:
        """Reads the camera's settings, and returns its writer.

        A user's decision about the baseline applies to the currently active profile, so it needs a fresh reading.
        """
        writer = self.get_writer()
        with suppress(StoreError):
            writer.poll_camera()
        return writer

    def _describe_tuning_state(self) -> str:
        """Returns a user message that says whether, or when, tuning can continue."""
        record = self.find_record()
        if get_mode(self._config, record) == "observe":
            return "It goes on observing."
        if record is None:
            return "Tuning may go on."
        if ambiguities := describe_ambiguities(record):
            return " ".join(["Tuning waits for your answer.", *ambiguities])
        time_s = record.get_time_s(self._clock.monotonic())
        wait_s = WriteBudget(self._config.writes_per_day).get_wait_s(record.budget, time_s)
        if wait_s:
            return f"Tuning may go on in {math.ceil(wait_s / 60)} min, when the write budget allows."
        return "Tuning may go on."

    def _save_record(self, record: CameraRecord) -> None:
        """Saves the camera's `record` to disk, through the writer if there is one, so that the writer adopts it too."""
        if self._writer:
            self._writer.saver.record = record
            self._writer.saver.save()
        else:
            self._store.record_files.save(record)

    def _get_writer_for(self, record: CameraRecord) -> SettingsWriter:
        """Returns the writer of the device that answers, in order to restore the device of `record`.

        Raises `WrongDeviceError` if a different device answers, unless that device also needs a restore.
        """
        writer = self.get_writer()
        if writer.record.identity.key != record.identity.key and not writer.ownership.is_restore_pending:
            raise WrongDeviceError(
                f"Another camera has taken the place of the {record.identity.model}, so its settings were not applied. "
                f"They are {format_values(record.ownership.baseline)}; set them by hand if it is in use elsewhere."
            )
        return writer

    def _find_unrestored_by_serial(self) -> CameraRecord | None:
        """Returns the unrestored record that has the serial number of the device that answers, or None.

        The configuration may have been rewritten since a crash, in which case only the serial number matches.
        """
        records = {
            record.identity.serial: record
            for record in self._store.list_records()
            if record.identity.serial and not record.ownership.is_restored
        }
        if records:
            with suppress(CameraError):
                device = identify_bound_device(self._camera, self._store)
                return records.get(device.serial) or records.get(device.former_serial)
        return None


def _describe_restore_result(record: CameraRecord) -> str:
    """Returns a user message with the camera's settings after a restore, and anything that remains unresolved."""
    ownership = record.ownership
    if ownership.ambiguous_controls:
        summary = f"The camera has {format_values(ownership.values)}."
    elif ownership.unrestored_hidden_values:
        summary = f"The camera is only partly restored, to {format_values(ownership.baseline)}."
    else:
        summary = f"The camera has your settings, {format_values(ownership.baseline)}."
    return " ".join([summary, *describe_unresolved(record)])
