"""Makes every write to a camera: it journals the write, sends it, reads it back, and charges the budget."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from camtuner.cameras.base import Camera, CameraError, RequestRefusedError, SettingRefusedError, StaleReadingError
from camtuner.config.camera import CameraConfig
from camtuner.core.clock import Clock
from camtuner.core.controls.device import Device, get_exposure_values
from camtuner.core.controls.values import PROFILE_KEY, Value, Values, get_control_id
from camtuner.core.events import Event, EventKind, EventListener, ReasonCode
from camtuner.guard import budget, write_failures
from camtuner.guard.identity import load_record
from camtuner.guard.limits import WriteLimits
from camtuner.guard.monitor import CameraMonitor
from camtuner.guard.ownership import updates
from camtuner.guard.pause import clear_stale_mode_override, find_pause, record_restore
from camtuner.store import Store, StoreError
from camtuner.store.ownership_state import OwnershipState, WriteStatus
from camtuner.store.record_saver import RecordSaver
from camtuner.store.records import CameraRecord, Pause, apply_command_locks

FRAME_GAP_S = 15.0
"""The time for which a camera may deliver no frames after a change of an exposure control, especially WDR."""
MAX_RESTORE_ATTEMPT_COUNT = 3
"""The maximum number of attempts of one restore.

A restore is planned again if the profile switches, or somebody edits a control, while it is being sent.
"""


class WriteIgnoredError(CameraError):
    """The camera acknowledged a write, but the next reading did not show the written values."""


class RestoreIgnoredError(WriteIgnoredError):
    """The camera did not apply the baseline values of a restore."""

    def __init__(self) -> None:
        """Sets a fixed message that says that the camera does not accept the user's settings back."""
        super().__init__("The camera does not take your settings back. Check its account's rights, or restart it.")


class ControlUnusableError(CameraError):
    """The camera refused or ignored a change of an exposure control, which is now disabled for some time."""


class SettingsWriter:
    """Writes, undoes and restores the settings of one device.

    Creating it saves the baseline of a new device, and writes nothing to the camera.
    """

    def __init__(
        self, config: CameraConfig, camera: Camera, device: Device, store: Store, clock: Clock, listener: EventListener
    ) -> None:
        """Loads the record of `device`, or reads the camera and saves a new record. It writes nothing to the camera."""
        record, event = load_record(config, camera, device, store, clock.monotonic())
        self.device = device
        self.saver = RecordSaver(record, store, clock, listener)
        self.monitor = CameraMonitor(config, camera, device, self.saver, clock)
        self.frames_due_at_s = -float("inf")
        """The monotonic time until which missing frames are expected, after a change of an exposure control."""
        self._config = config
        self._camera = camera
        self._clock = clock
        self._budget = budget.WriteBudget(config.writes_per_day)
        self._is_budget_suspended = False
        """Whether the exemptions of `suspend_budget` apply."""
        self._allowed_values_cache: tuple[object, dict[str, tuple[Value, ...]]] | None = None
        self._undo_values: Values = {}
        self._undo_change_count = 0
        """`_undo_values` are valid while the monitor's `external_change_count` equals this."""
        if self.saver.has_unsaved_restore:
            self._set_ownership(updates.record_unsaved_restore(self.ownership, self.saver.time_s))
        if event:
            self.saver.save(event)

    @property
    def config(self) -> CameraConfig:
        """The camera's effective configuration, whose `locked` includes the controls that are locked by command."""
        return apply_command_locks(self._config, self.record)

    @property
    def record(self) -> CameraRecord:
        """The camera's current `CameraRecord`, which may have unsaved changes."""
        return self.saver.record

    @property
    def ownership(self) -> OwnershipState:
        """The current `OwnershipState`, which says which of the camera's values are the user's and which are tuned."""
        return self.saver.record.ownership

    @property
    def remaining_wdr_switch_count(self) -> int:
        """The number of WDR switches that the 24-hour limit still allows. It does not limit an undo or a restore."""
        return budget.count_remaining_wdr_switches(self.record.budget, self.saver.time_s)

    def is_allowed(self, name: str, value: Value) -> bool:
        """Returns whether the controller may currently propose `value` for the control `name`."""
        return self._get_limits().is_allowed(name, value)

    def get_allowed_values(self) -> dict[str, tuple[Value, ...]]:
        """Returns the values that the controller may currently propose for each control.

        The result is cached until one of its inputs changes.
        """
        record = self.record
        time_s = self.saver.time_s
        disabled_controls = write_failures.list_disabled_controls(record.budget, time_s)
        limits = (record.locked_controls, disabled_controls, self.remaining_wdr_switch_count, self._is_budget_suspended)
        inputs = (record.ownership, limits)
        if self._allowed_values_cache is None or self._allowed_values_cache[0] != inputs:
            self._allowed_values_cache = (inputs, self._get_limits().list_allowed_values())
        return self._allowed_values_cache[1]

    def find_pause(self) -> Pause | None:
        """Returns the pause that currently blocks tuning, or None."""
        pause = find_pause(self.config, self.record, self.saver.time_s)
        is_exempt = self._is_budget_suspended and pause is not None and pause.code == ReasonCode.BUDGET
        return None if is_exempt else pause

    def read_startup_state(self) -> None:
        """Takes this process's first reading of the camera. Call it once per process.

        If the previous process left the camera restored, an edit since then does not pause tuning.
        """
        self.saver.record = replace(self.record, pause=clear_stale_mode_override(self.record.pause, self.config.mode))
        is_restored = not (self.ownership.is_restore_pending or self.ownership.pending_values)
        if is_restored:
            self._set_ownership(updates.clear_previous_values(self.ownership))
        with suppress(StoreError):
            self.monitor.poll_camera(may_pause=not is_restored)

    def poll_camera(self) -> bool:
        """Reads the camera's settings, and updates and saves its record.

        Returns whether the settings and their baseline are unchanged since the last reading.
        """
        old_ownership = self.ownership
        self.monitor.poll_camera()
        return (self.ownership.values, self.ownership.baseline) == (old_ownership.values, old_ownership.baseline)

    def apply_change(self, values: Values, code: ReasonCode, reason: str) -> bool:
        """Writes the tuned `values`, whose ids have no profile prefix, and journals `code` and `reason`.

        Returns False if tuning is paused, if the values would make two profiles identical, or if something else changed
        the settings before or during the write. Otherwise it returns True. A refused or ignored write raises
        `CameraError`, and temporarily disables the exposure control that caused it.
        """
        self._undo_values = {}
        if not self.poll_camera() or self.find_pause():
            return False
        changes = self._get_limits().plan_change(values)
        if changes is None:
            return False
        old_values = self.ownership.values
        self._undo_values = {name: value for name, value in old_values.items() if name != PROFILE_KEY}
        self._undo_change_count = self.monitor.external_change_count
        return self._write_change(changes, Event(EventKind.WRITE, code, reason))

    def undo_change(self, code: ReasonCode, reason: str) -> None:
        """Writes back the values that the camera had before the last `apply_change`, and journals `code` and `reason`.

        After an external edit or a profile switch, it writes the baseline instead.
        """
        was_restore_due = self.monitor.is_restore_due
        self.monitor.is_restore_due = True  # It stays set if the undo fails.
        self.monitor.poll_camera()
        is_current = self._undo_change_count == self.monitor.external_change_count
        target_values = self.ownership.values | self._undo_values if is_current else self.ownership.baseline
        if self._write_values(target_values, Event(EventKind.UNDO, code, reason)):
            self.monitor.is_restore_due = was_restore_due

    def restore_baseline(
        self, code: ReasonCode, reason: str, *, force: bool = False, only: Collection[str] = ()
    ) -> None:
        """Writes the baseline (the user's own settings) to all controls of the active profile, or to those in `only`.

        It writes even if the store fails. Unless `force` is set, attempts that keep failing are limited to the refill
        rate of the write budget. Raises `CameraError` if that limit applies, if the camera ignores the write, or if its
        settings keep changing during `MAX_RESTORE_ATTEMPT_COUNT` attempts.
        """
        self.monitor.is_restore_due = True
        with suppress(StoreError):
            self.monitor.poll_camera()
        is_retry = bool(self.ownership.unconfirmed_values)
        if is_retry and not force and not self._budget.can_retry_restore(self.record.budget, self.saver.time_s):
            raise RestoreIgnoredError
        self._write_baseline(code, reason, only)

    def apply_baseline_decision(self, ownership: OwnershipState, reason: str) -> None:
        """Adopts `ownership`, which contains a baseline that the user has chosen, and restores that baseline.

        The choice is valid only for the reading that it was made on, so the caller must poll immediately before, and
        the write is planned from that reading. Even an identical second reading could come from another profile, and
        would make the baseline ambiguous again.
        """
        self._set_ownership(ownership)
        self.monitor.is_restore_due = True
        self.monitor.external_change_count += 1
        if not ownership.is_tuned:  # No write will journal the new baseline.
            self.saver.save(
                Event(EventKind.SAVED, ReasonCode.RESTORE_REQUESTED, reason, ownership.values, ownership.values)
            )
        self._write_baseline(ReasonCode.RESTORE_REQUESTED, reason)

    def write_for_audit(self, values: Values, reason: str) -> None:
        """Writes `values` for an audit, without charging the write budget, because the user requested the audit.

        `values` are the baseline or values that a trial accepted.
        """
        kind = EventKind.RESTORE if values == self.ownership.baseline else EventKind.WRITE
        with self.suspend_budget():
            self._write_values(values, Event(kind, ReasonCode.AUDIT, reason))

    @contextmanager
    def suspend_budget(self) -> Iterator[None]:
        """Exempts the writes in the `with` block, which the user has requested, from three limits on tuning.

        The write budget and the daily limit on WDR switches neither block nor count them, and they may change a control
        that is disabled after a refusal.
        """
        self._is_budget_suspended = True
        try:
            yield
        finally:
            self._is_budget_suspended = False

    def _write_change(self, changes: Values, event: Event) -> bool:
        """Writes the tuned `changes` as `_write_values` does, and identifies the control that fails, if one does.

        Raises `ControlUnusableError` after disabling that control, if it is an exposure control. A write that was
        refused entirely is not charged to the budget.
        """
        old_record = self.record
        old_values = old_record.ownership.values
        changes = {name: value for name, value in changes.items() if value != old_values[name]}
        change_count = self.monitor.external_change_count
        try:
            return self._write_values(old_values | changes, event)
        except (SettingRefusedError, WriteIgnoredError) as error:
            if not get_exposure_values(changes):
                raise
            self.monitor.poll_camera(changes)
            missing_values = {
                name: value for name, value in changes.items() if self.ownership.values.get(name) == old_values[name]
            }
            if self.monitor.external_change_count != change_count or not get_exposure_values(missing_values):
                raise
            if isinstance(error, RequestRefusedError) and missing_values == changes:
                budget_record = self._budget.refund_write(self.record.budget, old_record.budget)
                self.saver.record = replace(self.record, budget=budget_record)
            controls = set(map(get_control_id, missing_values))
            if len(controls) == 1:
                message = self._disable_control(controls.pop(), old_record)
                raise ControlUnusableError(f"{message} {error}") from error
            return self._write_controls_separately(missing_values, event, error)

    def _write_controls_separately(self, changes: Values, event: Event, error: CameraError) -> bool:
        """Writes one control of `changes` at a time, after their joint write failed with `error`.

        A camera may refuse a whole write for one value, so only this shows which. It stops at the first failure, and
        raises `error` if the budget ends first. Returns False if something else changed the settings.
        """
        for control in dict.fromkeys(map(get_control_id, changes)):
            if self.find_pause():
                raise error
            control_changes = {name: value for name, value in changes.items() if get_control_id(name) == control}
            reason = f"The camera did not take the last write, so {control} is sent alone."
            if not self._write_change(control_changes, replace(event, reason=reason)):
                return False
        return True

    def _disable_control(self, control: str, old_record: CameraRecord) -> str:
        """Saves a refusal of `control`, and returns a message about it. `old_record` is from before the write."""
        time_s = self.saver.time_s
        budget_record = write_failures.record_failed_write(self.record.budget, old_record.budget, control, time_s)
        self.saver.record = replace(self.record, budget=budget_record)
        self.saver.save()
        return write_failures.describe_disabled_control(budget_record, control, time_s)

    def _write_baseline(self, code: ReasonCode, reason: str, only: Collection[str] = ()) -> None:
        """Writes the baseline of the latest reading to all controls, or to those in `only`, and saves the record.

        Raises `CameraError` if the settings keep changing during `MAX_RESTORE_ATTEMPT_COUNT` attempts.
        """
        was_tuned = self.ownership.is_tuned
        for _ in range(MAX_RESTORE_ATTEMPT_COUNT):
            baseline = self.ownership.baseline
            restored_values = {
                name: value for name, value in baseline.items() if get_control_id(name) in only or not only
            }
            if self._write_values(self.ownership.values | restored_values, Event(EventKind.RESTORE, code, reason)):
                self.monitor.is_restore_due = False
                if was_tuned and not self.ownership.is_tuned:
                    pause_record = record_restore(self.record.pause, code, reason, self._clock.now())
                    self.saver.record = replace(self.record, pause=pause_record)
                self.saver.save()
                return
            only = ()
        raise CameraError("The camera's settings kept changing during the restore. Run it again.")

    def _write_values(self, values: Values, event: Event) -> bool:
        """Sends those of `values` that the camera does not have yet, journals `event`, and reads them back.

        Returns False if something else changed the settings in the meantime. Raises `WriteIgnoredError` if the camera
        did not apply them. Otherwise it returns True, after rewriting any control that the camera reset as a side
        effect.
        """
        old_ownership = self.ownership
        # An undo or a restore repeats an unconfirmed control, so that it supersedes a write that is still queued.
        repeated_names = () if event.kind == EventKind.WRITE else old_ownership.unconfirmed_values
        changes = {
            name: value
            for name, value in values.items()
            if value != old_ownership.values[name] or name in repeated_names
        }
        if not changes:
            return True
        change_count = self.monitor.external_change_count
        resent_values = {name: values[name] for name in old_ownership.histories[0].reset_controls if name in values}
        sent_values = resent_values | changes
        is_sent = self._send_values(sent_values, replace(event, old=old_ownership.values, new=values))
        try:
            self.monitor.poll_camera(sent_values if is_sent else None)
        finally:  # A reset is repaired even if the disk is full.
            is_undisturbed = is_sent and self.monitor.external_change_count == change_count
            reset_controls = set(self.ownership.histories[0].reset_controls) - sent_values.keys()
            needs_repair = is_undisturbed and any(
                self.ownership.values[name] != values[name] for name in reset_controls & values.keys()
            )
            if needs_repair:
                reason = "The camera reset the controls that the last write left out."
                is_undisturbed = self._write_values(values, Event(event.kind, ReasonCode.SIDE_EFFECT, reason))
        if not is_undisturbed:
            if is_sent and event.kind == EventKind.WRITE:
                self._probe_side_effects(sent_values)
            return False

        new_ownership = self.ownership
        if event.kind == EventKind.RESTORE:
            restored_names = (name for name, value in values.items() if value == old_ownership.baseline[name])
            if any(new_ownership.values[name] != new_ownership.baseline[name] for name in restored_names):
                raise RestoreIgnoredError
        ignored_names = [
            name for name, value in changes.items() if value != new_ownership.values[name] == old_ownership.values[name]
        ]
        if ignored_names:
            name_text = ", ".join(ignored_names)
            raise WriteIgnoredError(
                f"The camera answered OK but did not apply {name_text}. If this lasts, lock that control."
            )
        return True

    def _probe_side_effects(self, sent_values: Values) -> None:
        """Finds out whether an unexpected change during the write of `sent_values` was its side effect or an edit.

        If a test write can distinguish the two, it sends that write and then restores the baseline.
        """
        if probe_values := updates.plan_probe(self.ownership, sent_values):
            reason = "Checks whether the camera or somebody else changed the settings during the last write."
            old_values = self.ownership.values
            event = Event(EventKind.WRITE, ReasonCode.SIDE_EFFECT, reason, old_values, old_values | probe_values)
            is_sent = self._send_values(probe_values, event)
            self.monitor.poll_camera(probe_values if is_sent else None)
            self._write_values(
                self.ownership.baseline, Event(EventKind.UNDO, ReasonCode.SIDE_EFFECT, "The check is over.")
            )

    def _send_values(self, values: Values, event: Event) -> bool:
        """Saves `values` as pending, journals `event`, sends them to the camera, and records its response.

        Returns True, or False if the driver sent nothing because its latest reading was stale. Any other `CameraError`
        is re-raised.
        """
        old_record = self.record
        self._save_write_intent(values, event)
        try:
            self._camera.write_settings(values)
        except CameraError as error:
            status = WriteStatus.REFUSED if isinstance(error, RequestRefusedError) else WriteStatus.UNANSWERED
            self._record_response(old_record, status)
            if isinstance(error, StaleReadingError):
                self.saver.record = replace(self.record, ownership=old_record.ownership, budget=old_record.budget)
                return False
            with suppress(StoreError):
                self.saver.save()
            raise
        self._record_response(old_record, WriteStatus.ACKNOWLEDGED)
        self.monitor.changed_at_s = self._clock.monotonic()
        # If the process ended before the read-back, an unsaved acknowledgement would leave the write in flight.
        with suppress(StoreError):
            self.saver.save()
        return True

    def _save_write_intent(self, values: Values, event: Event) -> None:
        """Saves `values` as pending, charges the budget, and journals `event`, before the write is sent.

        Raises `StoreError` if saving fails, unless the write is a restore.
        """
        old_record = self.record
        time_s = self.saver.time_s
        changes = {name: value for name, value in values.items() if value != old_record.ownership.values[name]}
        if get_exposure_values(changes):
            self.frames_due_at_s = self._clock.monotonic() + FRAME_GAP_S
        if self._is_budget_suspended:  # The time of the write is still needed to detect a revert.
            budget_record = self._budget.charge_writes(old_record.budget, time_s, write_count=0)
        else:
            budget_record = self._budget.charge_writes(old_record.budget, time_s)
            budget_record = budget.record_wdr_switch(budget_record, changes, time_s)
        self.saver.record = replace(
            old_record,
            ownership=updates.record_write(old_record.ownership, values, time_s),
            budget=budget_record,
        )
        try:
            self.saver.save(event)
        except StoreError:
            # After a crash, an unsaved write would be taken for an edit. Only the baseline is safe to send unsaved.
            if event.kind != EventKind.RESTORE:
                self.saver.record = old_record
                raise
            self.saver.report_unsaved_restore(event)

    def _record_response(self, old_record: CameraRecord, status: WriteStatus) -> None:
        """Records the camera's response `status` to a write. `old_record` is the record from before that write.

        Unless the write was refused, its time is stored for outage detection.
        """
        time_s = self.saver.time_s
        self._set_ownership(updates.record_response(self.ownership, old_record.ownership, status, time_s))
        if status != WriteStatus.REFUSED:
            self.monitor.outages.record_write(time_s)

    def _get_limits(self) -> WriteLimits:
        """Returns the `WriteLimits` that decide which values tuning may write, for the current record and time."""
        return WriteLimits(self.config, self.device, self.record, self.saver.time_s, self._is_budget_suspended)

    def _set_ownership(self, ownership: OwnershipState) -> None:
        """Replaces the ownership state in the camera's record in memory, without saving it."""
        self.saver.record = replace(self.record, ownership=ownership)
