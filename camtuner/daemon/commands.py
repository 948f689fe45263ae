"""Executes the user's commands, such as `restore`, `keep` and `lock`, between two polls of a camera's session."""

from collections.abc import Callable
from dataclasses import dataclass

from camtuner.agent.policy_file import decode_policy
from camtuner.agent.policy_store import get_subject
from camtuner.cameras.base import CameraError
from camtuner.core.errors import CamtunerError
from camtuner.core.events import ReasonCode
from camtuner.daemon.audit_steps import AuditStepExecutor
from camtuner.daemon.context import CameraContext
from camtuner.daemon.keep import execute_keep
from camtuner.daemon.learning import LearningState
from camtuner.guard.commands import Guard
from camtuner.guard.keep import KeepRefusedError
from camtuner.guard.writer import SettingsWriter
from camtuner.store.commands import Command, KeepArguments
from camtuner.store.records import get_locked_controls
from camtuner.store.status import Assessment


@dataclass(frozen=True)
class CommandCallbacks:
    """The operations of a camera's session that a command needs."""

    read_camera: Callable[[], SettingsWriter]
    get_assessment: Callable[[], Assessment]
    get_failure: Callable[[], CamtunerError | None]
    is_trial_running: Callable[[], bool]
    discard_controller: Callable[[], None]
    reset_controller: Callable[[], None]
    """Discards the controller, and makes the next poll restore the baseline."""
    close_sampler: Callable[[], None]


class CommandExecutor:
    """Passes a command to the guard, and updates the audit, the controller and the learnt state accordingly."""

    def __init__(
        self,
        context: CameraContext,
        guard: Guard,
        learning: LearningState,
        audit: AuditStepExecutor,
        callbacks: CommandCallbacks,
    ) -> None:
        self._context = context
        self._guard = guard
        self._learning = learning
        self._audit = audit
        self._callbacks = callbacks

    def execute_command(self, command: Command) -> str:
        """Executes `command`, and returns its answer. It ends a running audit, unless it is refused."""
        if command.action == "keep":
            return self._execute_keep(KeepArguments.parse_json(command.data))
        if command.action in ("lock", "unlock"):
            return self._execute_lock(command)
        was_audit_running = self._audit.release_lease(command.action)
        if command.action == "import":
            policy = decode_policy(command.data, "The imported file", get_subject(self._context.config))
            self._learning.replace_policy(policy)
            self._callbacks.reset_controller()
            return "The running daemon now uses it."
        if command.action in ("pause", "resume", "tune"):
            answer = self._guard.execute_command(command)
            if self._callbacks.get_failure() and command.action != "pause":
                answer += " The camera must be working first."
            if was_audit_running and command.action == "pause":
                return "The audit is ended, and your settings stay on until `camtuner resume`."
            return answer
        self._callbacks.reset_controller()
        if command.action in ("import settings", "resolve"):
            return self._guard.execute_command(command)
        if command.action == "observe":
            return self._execute_restore_command(command)
        try:
            is_pause_saved = self._guard.pause_tuning(ReasonCode.RESTORE_REQUESTED)
        finally:  # The restore runs even if the pause cannot be saved, as on a full disk.
            answer = self._execute_restore_command(command)
        if is_pause_saved:
            answer += " The daemon leaves this camera alone until `camtuner resume`."
        return answer

    def _execute_keep(self, arguments: KeepArguments) -> str:
        """Makes the tuned settings the baseline, and returns the answer. Raises `KeepRefusedError` if it does not."""
        if self._audit.lease:
            raise KeepRefusedError("an audit is switching this camera's settings. Wait until it ends.")
        if failure := self._callbacks.get_failure():
            raise KeepRefusedError(f"the camera must be working first. {failure}")
        if self._callbacks.is_trial_running():
            raise KeepRefusedError("a change is being tried. Try again in a minute, or run `camtuner pause` first.")
        try:
            writer = self._callbacks.read_camera()  # This restores any values that the controller did not choose.
        except CameraError as error:
            raise KeepRefusedError(f"the camera must be working first. {error}") from None
        now_s = self._context.clock.now()
        assessment = self._callbacks.get_assessment()
        answer = execute_keep(writer, self._learning, assessment, now_s, force=arguments.force)
        self._callbacks.discard_controller()  # Its lighting record and its gain refer to the previous baseline.
        return answer

    def _execute_lock(self, command: Command) -> str:
        """Executes a `lock` or `unlock` command, and restarts the tuning if it changed a lock."""
        old_locks = get_locked_controls(self._context.config, self._guard.find_record())
        try:
            return self._execute_restore_command(command)
        finally:
            if get_locked_controls(self._context.config, self._guard.find_record()) != old_locks:
                self._audit.release_lease(command.action)
                self._callbacks.reset_controller()
                self._callbacks.close_sampler()

    def _execute_restore_command(self, command: Command) -> str:
        """Executes a `command` that restores the baseline. If the camera fails, the error says that it is retried."""
        try:
            return self._guard.execute_command(command)
        except CameraError as error:
            record = self._guard.record
            if not (record and record.ownership.is_restore_pending):
                raise
            retry_text = "camtuner keeps trying, and gives your settings back as soon as it can"
            raise CameraError(f"Not restored yet: {retry_text}. {error}") from None
