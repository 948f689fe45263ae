"""Executes the requests of an audit in a camera's session, and starts and ends the audit's lease."""

from collections.abc import Callable
from dataclasses import dataclass

from camtuner.cameras.base import CameraError
from camtuner.core.errors import CamtunerError
from camtuner.core.events import Event, ReasonCode
from camtuner.core.times import format_duration
from camtuner.daemon.audit_lease import LEASE_TIMEOUT_S, AuditLease, AuditStep
from camtuner.daemon.audit_rejections import describe_retry, format_wait
from camtuner.daemon.context import CameraContext
from camtuner.daemon.learning import LearningState
from camtuner.guard.writer import SettingsWriter
from camtuner.store.records import get_mode

RESTORED_MESSAGE = "Your settings are back."


@dataclass(frozen=True)
class SessionCallbacks:
    """The operations of a camera's session that an audit needs."""

    read_camera: Callable[[], SettingsWriter]
    abort_trial: Callable[[str], None]
    reset_controller: Callable[[], None]
    find_schedule_block: Callable[[], Event | None]


class AuditStepExecutor:
    """Owns the lease of the audit that uses one camera, if there is one."""

    def __init__(self, context: CameraContext, learning: LearningState, callbacks: SessionCallbacks) -> None:
        self.lease: AuditLease | None = None
        self._context = context
        self._learning = learning
        self._callbacks = callbacks
        self._ended_lease: AuditLease | None = None
        self._end_cause = ""
        """The phrase that says what ended `_ended_lease`."""

    def execute_step(self, step: AuditStep) -> str:
        """Executes one request of an audit, starting or ending its lease, and returns the `AuditState` as JSON.

        The answer to "query" is a message instead. Raises `CamtunerError` if the lease has ended, or belongs to another
        audit.
        """
        if step.name == "query":
            return self._describe_camera_state()
        if step.name == "begin" and self.lease is None:
            writer = self._callbacks.read_camera()
            self._callbacks.abort_trial("An audit begins.")
            self.lease = AuditLease(
                step.audit, writer, self._learning, self._context.clock, is_daemon_tuning=self._is_tuning_mode(writer)
            )
        lease = self.lease
        if lease is None:
            raise CamtunerError(self._describe_lease_end(step.audit))
        if lease.audit_id != step.audit:
            raise CamtunerError(
                "Another audit is using this camera. Wait for it to end; "
                f"one that was killed releases the camera within {format_duration(LEASE_TIMEOUT_S)}."
            )
        if step.name == "return" and self._is_tuning_mode(lease.writer):
            try:
                state = lease.execute_step("return")
                # The controller has not seen the audit's writes, so it is not reset unless this one failed.
                self.lease = None
            finally:
                self.release_lease()
            return state.model_dump_json()
        if step.name in ("end", "return"):
            self.release_lease()
            step = step.model_copy(update={"name": "end"})
        elif step.name != "tune":
            self._callbacks.abort_trial("An audit begins its comparison.")
        return lease.execute_step(step.name).model_dump_json()

    def release_lease(self, action: str | None = None) -> bool:
        """Ends the audit's lease, if there is one, and resets the controller. Returns whether there was a lease.

        `action` is that of the user's command which ends it.
        """
        if self.lease is None:
            return False
        self._close_lease(f"the command `{action}`" if action else "a fault")
        self._callbacks.reset_controller()
        return True

    def release_expired_lease(self) -> None:
        """Ends the lease if its audit has stopped sending requests."""
        if self.lease and self.lease.has_expired:
            self._close_lease(f"a gap of over {format_duration(LEASE_TIMEOUT_S)} between its requests to the daemon")
            self._callbacks.reset_controller()

    def discard_lease(self) -> None:
        """Ends the lease without a restore. Call it when the device is identified anew and gets a new writer."""
        if self.lease:
            self._close_lease("a change of the device or of its controls")

    def _close_lease(self, cause: str) -> None:
        """Ends the lease, and stores `cause` for the next request of its audit."""
        self._ended_lease = self.lease
        self._end_cause = cause
        self.lease = None

    def _describe_lease_end(self, audit_id: str) -> str:
        """Returns the error message for a request of the audit `audit_id`, which has no lease."""
        lease = self._ended_lease
        if lease and lease.audit_id == audit_id:
            return f"The audit was cut short by {self._end_cause}. {describe_retry(lease.writer)}"
        return "The audit was cut short by a reload or a restart of the daemon. Run the audit again."

    def _is_tuning_mode(self, writer: SettingsWriter) -> bool:
        """Returns whether this daemon tunes the camera of `writer` outside an audit."""
        return not self._context.is_audit_only and get_mode(self._context.config, writer.record) == "tune"

    def _describe_camera_state(self) -> str:
        """Reads the camera, which makes any restore that is due, and returns a message that says which settings it has
        and what the daemon does next.
        """
        try:
            writer = self._callbacks.read_camera()
        except CameraError as error:
            return self._describe_camera_failure(error)
        if self.lease:
            return "Another audit is using the camera now."
        if writer.ownership.is_tuned:
            return "The daemon goes on with its tuned settings."
        pause = writer.find_pause()
        if pause and pause.code == ReasonCode.AMBIGUOUS_BASELINE:
            return f"It is not certain that your settings are back. {pause.reason}"
        if writer.ownership.is_restore_pending:
            return "The camera shows your settings, but a write that it never answered may still take effect."
        if self._context.is_audit_only:
            return RESTORED_MESSAGE
        if not self._is_tuning_mode(writer):
            return f"{RESTORED_MESSAGE} The daemon only observes this camera, so they stay."
        if pause and pause.code != ReasonCode.BUDGET:
            end_text = "until `camtuner resume`"
            if pause.until_s is not None:
                end_text = f"for another {format_wait(pause.until_s - writer.saver.time_s)}"
            return f"{RESTORED_MESSAGE} The daemon is paused {end_text}."
        start_text = "at once"
        if self._callbacks.find_schedule_block():
            start_text = "when its `hours` or `conditions` allow"
        elif pause:
            start_text = "when the write budget allows"
        return (
            f"The camera has your settings for now, but the running daemon resumes tuning {start_text}. "
            "To keep yours, run `camtuner restore`."
        )

    def _describe_camera_failure(self, error: CameraError) -> str:
        """Returns the message for a camera whose reading or restore failed with `error`, from its stored record."""
        context = self._context
        record = context.store.find_record(context.config.name, context.config.address)
        if not (record and record.ownership.is_restore_pending):
            return f"The camera had your settings when it last answered. {error}"
        remedy = "The daemon restores them as soon as it can."
        if context.is_audit_only:
            remedy = "Run `camtuner restore` when the camera works again."
        return f"Your settings are not back yet. {error} {remedy}"
