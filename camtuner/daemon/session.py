"""Tunes one camera, one poll at a time: passes the controller's decisions to the guard, and handles failures."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from camtuner.cameras.base import (
    CameraError,
    DeviceBusyError,
    LoginRefusedError,
    RequestRefusedError,
    UnusableFrameError,
)
from camtuner.cameras.frames.interruption import allow_capture_interruption
from camtuner.cameras.frames.liveness import FreezeDetectingCamera
from camtuner.control.interface import CameraController, Decision, Observation, create_wait
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import get_active_values
from camtuner.core.errors import CamtunerError
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.core.imaging.images import BgrImage
from camtuner.daemon.audit_lease import AuditStep
from camtuner.daemon.audit_steps import AuditStepExecutor, SessionCallbacks
from camtuner.daemon.commands import CommandCallbacks, CommandExecutor
from camtuner.daemon.context import CameraContext
from camtuner.daemon.device_changes import DeviceChangeDetector
from camtuner.daemon.learning import LearningState
from camtuner.daemon.limits import find_schedule_block
from camtuner.daemon.ranges import describe_unreachable_ranges
from camtuner.daemon.reporter import DecisionReporter
from camtuner.daemon.subject_sampler import SubjectSampler
from camtuner.guard.commands import Guard
from camtuner.guard.outages import OUTAGE_POLL_INTERVAL_S
from camtuner.guard.pause import FAULT_CODES, acknowledge_resume, find_pause
from camtuner.guard.write_failures import is_retry_pending
from camtuner.guard.writer import ControlUnusableError, SettingsWriter
from camtuner.store import StoreError
from camtuner.store.commands import Command
from camtuner.store.ownership_report import describe_unresolved
from camtuner.store.records import CameraRecord, Pause, get_mode
from camtuner.store.status import UNASSESSED, Assessment

MAX_RETRY_DELAY_S = 20.0
LOGIN_RETRY_S = 60.0
"""The delay before a retry after a refused login, or after a failed restore while stopping."""
EVALUATION_TIMEOUT_S = 120.0
"""The maximum time for which tuned settings stay on a camera whose images cannot be evaluated."""
MAX_SKIPPED_FRAME_COUNT = 2
"""The number of consecutive polls without a usable frame that are skipped before the camera is reported as failing."""


class CameraSession:
    """Connects one camera's controller, guard, learnt state and reporting. It executes the polls."""

    def __init__(
        self, context: CameraContext, create_controller: Callable[[SettingsWriter], CameraController] | None = None
    ) -> None:
        self._sampler_context = context
        context = replace(context, camera=FreezeDetectingCamera(context.camera, context.clock))
        self._context = context
        self.learning = LearningState(context)
        self._reporter = DecisionReporter(context)
        self.guard = Guard(context.config, context.camera, context.store, context.clock, context.listener)
        self._create_controller = create_controller or self.learning.create_controller
        self._writer: SettingsWriter | None = None
        self._controller: CameraController | None = None
        callbacks = SessionCallbacks(
            self._read_camera, self._abort_trial, self._reset_controller, self._find_schedule_block
        )
        self._audit = AuditStepExecutor(context, self.learning, callbacks)
        command_callbacks = CommandCallbacks(
            read_camera=self._read_camera,
            get_assessment=self._get_assessment,
            get_failure=lambda: self._failure[1] if self._failure else None,
            is_trial_running=lambda: self.is_decision_in_progress or self._get_assessment().is_trial_running,
            discard_controller=self._discard_controller,
            reset_controller=self._reset_controller,
            close_sampler=self._close_sampler,
        )
        self._commands = CommandExecutor(context, self.guard, self.learning, self._audit, command_callbacks)
        self._sampler: SubjectSampler | None = None
        self._change_detector = DeviceChangeDetector(self.guard, context.clock)
        self._transient_error: CameraError | None = None
        """The latest error that only cost a poll its frame, and left no write in an unknown state."""
        self.failure_count = 0
        """The number of consecutive polls that have failed."""
        self._failing_since_s = 0.0
        self._failure: tuple[Event, CamtunerError] | None = None
        """The event and the error of the latest failure, until a poll succeeds."""
        self.is_decision_in_progress = False
        """Whether the next poll continues the decision of the last one, and so may come before the interval ends."""

    @property
    def record(self) -> CameraRecord | None:
        """The camera's record, or None if the camera has not been reached yet."""
        return self.guard.record

    @property
    def _is_observe_only(self) -> bool:
        """Whether the controller may only report what it would do: in observe mode, or in an audit-only daemon."""
        return self._context.is_audit_only or get_mode(self._context.config, self.record) == "observe"

    def run_poll(self, interval_s: float) -> float:
        """Reads the camera, makes and executes one tuning decision, and returns the seconds until the next poll.

        The delay is normally at least `interval_s`, unless `is_decision_in_progress` is set. A `CamtunerError` is
        passed to `handle_failure`, and not raised.
        """
        try:
            decision = self._make_decision()
            self.learning.save_changes()
            self._report_event(decision.event, self._controller.quality if self._controller else None)
        except CamtunerError as error:
            return self.handle_failure(error, interval_s)
        self.failure_count = 0
        self._failure = None
        self.is_decision_in_progress = decision.next_poll_s is not None
        try:
            self._sample_subjects()
        except CamtunerError as error:
            return self.handle_failure(error, interval_s)
        return interval_s if decision.next_poll_s is None else decision.next_poll_s

    def handle_failure(self, error: CamtunerError, interval_s: float) -> float:
        """Counts and reports the `error` of a failed poll, and returns the seconds until the next poll, with backoff.

        Unless it only skips a missing frame, it also undoes a change that is on trial. After a `StoreError` it
        restores the baseline, and after a `CameraError` the device is identified again.
        """
        now_s = self._context.clock.monotonic()
        if not self.failure_count:
            self._failing_since_s = now_s
        self.failure_count += 1
        is_transient = isinstance(error, UnusableFrameError) or error is self._transient_error
        self._transient_error = None
        if self._audit.lease:
            self._audit.lease.record_failure(error)
        is_frame_skipped = is_transient and self.failure_count <= MAX_SKIPPED_FRAME_COUNT
        self.is_decision_in_progress &= is_frame_skipped
        event = Event(EventKind.WAITING if is_frame_skipped else EventKind.FAILING, ReasonCode.FAULT, str(error))
        self._failure = event, error
        with suppress(StoreError):
            self._report_event(event, None, error)
        # However long the poll interval is, tuned settings must be restored after `EVALUATION_TIMEOUT_S`.
        if self._writer and self._writer.ownership.is_restore_pending:
            interval_s = min(interval_s, MAX_RETRY_DELAY_S)
        if is_frame_skipped:
            return min(interval_s, 1) if self.is_decision_in_progress else interval_s

        with suppress(CamtunerError):  # The failure is already reported, and the next poll tries again.
            self._abort_trial(f"The change could not be checked. {error}")
        if isinstance(error, StoreError):
            with suppress(CamtunerError):
                reason = "The state cannot be saved, so your settings are the safest."
                self.guard.restore_baseline(ReasonCode.FAULT, reason, force=False)
        if isinstance(error, CameraError):
            self.guard.mark_contact_lost()
        if isinstance(error, LoginRefusedError):
            return LOGIN_RETRY_S
        if self._writer and self._writer.monitor.outages.is_measuring:
            interval_s = min(interval_s, OUTAGE_POLL_INTERVAL_S)
        backoff_s = min((now_s - self._failing_since_s) / 2, MAX_RETRY_DELAY_S)
        return max(interval_s, backoff_s)

    def execute_command(self, command: Command) -> str:
        """Executes a user's `command`, saves the resulting status, and returns the answer."""
        if command.action == "audit":
            return self._audit.execute_step(AuditStep.model_validate_json(command.data))
        old_inputs = self._get_status_inputs()
        old_failure = self._failure
        try:
            return self._commands.execute_command(command)
        except CameraError as error:
            self._failure = Event(EventKind.FAILING, ReasonCode.FAULT, str(error)), error
            raise
        finally:
            with suppress(StoreError):  # The next poll reports a failing store.
                if self._failure is not old_failure or self._get_status_inputs() != old_inputs:
                    self._report_command_effect()

    def close(self, reason: str = "The daemon is stopping.") -> None:
        """Restores the camera's baseline, saves the learnt state, and reports anything that remains unrestored."""
        try:
            self.guard.release_camera(ReasonCode.STOPPING, reason)
        finally:
            with suppress(StoreError):
                self.learning.save_changes(is_forced=True)
                self._close_sampler()
                self._reporter.close()
                messages = describe_unresolved(self.record) if self.record else []
                if messages:
                    self._report_event(
                        Event(EventKind.FOUND, ReasonCode.TUNED_VALUES_DISPLACED, " ".join(messages)), None
                    )

    def _get_status_inputs(self) -> object:
        """Returns the state that a command can change, and that the saved status depends on."""
        record = None
        with suppress(StoreError):  # A restore must run even if the store fails.
            record = self.guard.find_record()
        record_inputs = record and (record.pause, record.ownership.values, record.ownership.baseline)
        return record_inputs, self._controller, self._audit.lease

    def _report_command_effect(self) -> None:
        """Reports the state after a command: a failure that still lasts, a pause, or a wait for the next poll."""
        record = self.guard.find_record()
        context = self._context
        event = Event(EventKind.WAITING, ReasonCode.COLLECTING_FRAMES, "Checks the image again after your command.")
        error = None
        assessment = self._get_assessment()
        if self._failure:
            event, error = self._failure
        elif assessment.is_trial_running:  # A pause begins only after the trial, whose status is still true.
            return
        elif record and (pause := find_pause(context.config, record, record.get_time_s(context.clock.monotonic()))):
            event = _create_pause_event(pause)
        quality = self._controller.quality if self._controller and not error else None
        self._reporter.report_decision(event, record, quality, assessment, error)

    def _sample_subjects(self) -> None:
        """Captures a burst of frames to measure subjects, if one is due and nothing more urgent needs the camera.

        It then saves the subject model, if that is due.
        """
        if not (self._sampler and self._writer) or self.is_decision_in_progress or self._audit.lease:
            return
        if self._sampler.is_burst_due and not self._writer.find_pause():
            self._sampler.run_burst()
        with suppress(StoreError):  # Tuning does not depend on this save, and the next poll retries it.
            self._sampler.save_model()

    def _make_decision(self) -> Decision:
        """Reads the camera's settings and a frame, steps the controller, and executes and returns its decision."""
        context = self._context
        self._audit.release_expired_lease()
        writer = self._read_camera()
        if self._audit.lease and not self._audit.lease.is_tuning:
            return Decision(Event(EventKind.PAUSED, ReasonCode.AUDIT, "An audit is taking frames to compare."))
        self._controller = self._controller or self._create_controller(writer)
        controller = self._controller
        if writer.record.pause.is_resume_pending:
            controller.resume()
            pause_record = acknowledge_resume(writer.record.pause)
            writer.saver.record = replace(writer.record, pause=pause_record, rejections=())
            writer.saver.save()
        try:
            with allow_capture_interruption(context.is_interrupted):
                image = context.camera.capture_frame()
        except CameraError as error:
            if context.clock.monotonic() >= writer.frames_due_at_s:
                # The settings were just read, so anything but a definite refusal may concern only this frame.
                if not isinstance(error, RequestRefusedError | UnusableFrameError):
                    self._transient_error = error
                    writer.monitor.is_continuous = False
                raise
            return create_wait(ReasonCode.SETTLING, "Waits for frames to come back after the change of exposure.", 1)
        writer.monitor.observe_frame(image)
        self._sampler = self._sampler or SubjectSampler(replace(self._sampler_context, config=writer.config), writer)
        self._sampler.add_poll(image)
        observation = self._create_observation(image, writer, self._sampler)
        decision = self._apply_schedule(controller.step(observation), writer)
        try:
            decision = self._execute_decision(decision, writer, controller)
        except ControlUnusableError as error:
            controller.abort_write(was_refused=True)
            writer.undo_change(ReasonCode.NO_EFFECT, str(error))
            decision = Decision(Event(EventKind.HOLDING, ReasonCode.NO_EFFECT, str(error)), 0)
        decision = self._add_range_messages(decision, writer)
        if self._audit.lease:
            self._audit.lease.record_decision(decision.event, self._get_assessment())
        return decision

    def _add_range_messages(self, decision: Decision, writer: SettingsWriter) -> Decision:
        """Returns `decision`, with a warning added to its reason for each configured range that cannot be reached.

        The status thus names each affected control until the configuration is corrected. Only a decision to hold, or a
        proposal in observe mode, is changed.
        """
        event = decision.event
        if event.kind not in (EventKind.HOLDING, EventKind.WOULD_WRITE):
            return decision
        messages = describe_unreachable_ranges(writer.config, writer.device, _get_baseline(writer))
        return replace(decision, event=replace(event, reason=" ".join([event.reason, *messages])))

    def _apply_schedule(self, decision: Decision, writer: SettingsWriter) -> Decision:
        """Returns `decision` or, outside the configured `hours` and `conditions`, a decision to hold or restore.

        Only an idle decision is replaced, because any other one is more urgent.
        """
        schedule_block = self._find_schedule_block()
        if not schedule_block or schedule_block.kind != EventKind.HOLDING:
            return decision
        if decision.event.kind not in (EventKind.HOLDING, EventKind.WOULD_WRITE):
            return decision
        if not writer.ownership.is_tuned:
            return Decision(schedule_block)
        return Decision(replace(schedule_block, kind=EventKind.RESTORE), settings=_get_baseline(writer))

    def _find_schedule_block(self) -> Event | None:
        """Returns an event that explains why the configured `hours` and `conditions` forbid tuning now, or None."""
        config = self._context.config
        condition = self._get_assessment().condition if config.conditions else None
        return find_schedule_block(config, self._context.clock.now(), condition)

    def _get_assessment(self) -> Assessment:
        """Returns the controller's estimate of the lighting and the gain, or `UNASSESSED` if there is no controller."""
        if not (self._writer and self._controller):
            return UNASSESSED
        return self._controller.get_assessment(_get_settings(self._writer), _get_baseline(self._writer))

    def _execute_decision(self, decision: Decision, writer: SettingsWriter, controller: CameraController) -> Decision:
        """Makes the write, undo or restore that `decision` requests, and returns the decision to report."""
        code = decision.event.code or ReasonCode.FAULT
        reason = decision.event.reason
        if decision.event.kind == EventKind.UNDO:
            writer.undo_change(code, reason)
        elif decision.settings is None:
            pass
        elif decision.event.kind == EventKind.RESTORE:
            is_complete = decision.settings == _get_baseline(writer)
            restored_controls = () if is_complete else tuple(decision.settings.get_changes(_get_settings(writer)))
            writer.restore_baseline(code, reason, only=restored_controls)
        else:
            self.learning.save_changes()  # The search result must survive even if the process ends during the write.
            if not writer.apply_change(dict(decision.settings), code, reason):
                controller.abort_write()
                message = "The settings changed while it was deciding."
                return Decision(Event(EventKind.WAITING, ReasonCode.BASELINE_CHANGED, message))
        return decision

    def _read_camera(self) -> SettingsWriter:
        """Reads the camera's settings, and returns the writer for the device that answered.

        It restores any tuned values that the current controller did not choose or can no longer evaluate.
        """
        is_idle = not (self.is_decision_in_progress or self._audit.lease)
        try:
            writer = self._change_detector.get_writer(may_identify=is_idle)
            self._set_writer(writer)
            is_unchanged = writer.poll_camera()
        except DeviceBusyError as error:
            self._transient_error = error
            raise
        if not is_unchanged:
            self._abort_trial("Somebody else changed the settings meanwhile.")
        if self.failure_count and self._context.clock.monotonic() - self._failing_since_s >= EVALUATION_TIMEOUT_S:
            if writer.ownership.is_tuned or writer.ownership.unconfirmed_values:
                writer.restore_baseline(
                    ReasonCode.FAULT, "The image cannot be evaluated, so your settings are the safest."
                )
        elif writer.monitor.is_restore_due and writer.ownership.is_restore_pending:
            writer.restore_baseline(ReasonCode.LEFT_OVER, "Tuning starts again from your settings.")
        writer.monitor.is_restore_due = False
        if event := self._change_detector.create_mode_event(writer):
            self._report_event(event, None)
        return writer

    def _set_writer(self, writer: SettingsWriter) -> None:
        """Makes `writer` the current writer. If it is a new one, it discards the state that depends on the device."""
        if writer is not self._writer:
            self._writer = writer
            self._controller = None
            self._audit.discard_lease()
            self._close_sampler()

    def _close_sampler(self) -> None:
        """Saves the subject model, and discards the subject sampler."""
        if self._sampler:
            with suppress(StoreError):
                self._sampler.save_model(is_forced=True)
        self._sampler = None

    def _create_observation(self, image: BgrImage, writer: SettingsWriter, sampler: SubjectSampler) -> Observation:
        """Returns the controller's input for this poll: `image`, the camera's settings, and the limits on writes."""
        context = self._context
        pause = writer.find_pause()
        # The user has agreed to an audit's writes, even on a camera that is only observed.
        is_observe_mode = self._is_observe_only and not self._audit.lease
        return Observation(
            image=image,
            time_s=writer.saver.time_s,
            settings=_get_settings(writer),
            baseline=_get_baseline(writer),
            settings_age_s=context.clock.monotonic() - writer.monitor.changed_at_s,
            allowed_values=writer.get_allowed_values(),
            remaining_wdr_switch_count=writer.remaining_wdr_switch_count,
            pause=_create_pause_event(pause) if pause else None,
            schedule_block=self._find_schedule_block(),
            is_observe_mode=is_observe_mode,
            is_subject_active=not is_observe_mode and context.has_movement(),
            subjects=sampler.estimates,
            is_measuring_subjects=sampler.is_measuring,
            is_metering_plates=sampler.is_metering,
            is_retry_pending=is_retry_pending(writer.record.budget, writer.saver.time_s),
        )

    def _abort_trial(self, reason: str) -> None:
        """Undoes the change that the controller has on trial, if there is one, and journals `reason`."""
        if self._writer and self._controller and self._controller.abort_write():
            self._writer.undo_change(ReasonCode.UNCHECKED, reason)

    def _discard_controller(self) -> None:
        """Makes the next poll create a new controller."""
        self._controller = None

    def _reset_controller(self) -> None:
        """Discards the controller, so that the next poll restores the baseline and creates a new controller."""
        self._discard_controller()
        if self._writer:
            self._writer.monitor.is_restore_due = True

    def _report_event(self, event: Event, quality: float | None, error: Exception | None = None) -> None:
        """Journals the decision `event`, and updates the camera's saved status and timeline.

        A repetition, a wait or a write is not journalled here.
        """
        self._reporter.report_decision(event, self.record, quality, self._get_assessment(), error)


def _create_pause_event(pause: Pause) -> Event:
    """Returns the event that reports `pause`. A pause that needs the user's attention is a failure."""
    kind = EventKind.FAILING if pause.code in FAULT_CODES else EventKind.PAUSED
    return Event(kind, pause.code, pause.reason)


def _get_settings(writer: SettingsWriter) -> Settings:
    """Returns the current values of the camera's active profile."""
    return Settings(get_active_values(writer.ownership.values))


def _get_baseline(writer: SettingsWriter) -> Settings:
    """Returns the baseline values (the user's own settings) of the camera's active profile."""
    return Settings(get_active_values(writer.ownership.baseline))
