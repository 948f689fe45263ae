"""Leases cameras for an audit from the running daemon or, if there is none, from a temporary in-process daemon."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from camtuner.cameras.connect import open_controls
from camtuner.config.camera import CameraConfig
from camtuner.config.schema import Config
from camtuner.core.clock import SystemClock
from camtuner.core.errors import CamtunerError
from camtuner.core.events import ReasonCode
from camtuner.daemon import process
from camtuner.daemon.audit_lease import AuditState, AuditStep, AuditStepName
from camtuner.daemon.audit_steps import RESTORED_MESSAGE
from camtuner.daemon.fleet import Fleet
from camtuner.daemon.wiring import WorkerPlanner
from camtuner.daemon.worker import SharedServices
from camtuner.guard.commands import Guard
from camtuner.store import Store
from camtuner.store.commands import ANSWER_POLL_INTERVAL_S, Command, CommandHandler, execute_commands

StepRequester = Callable[[AuditStepName], AuditState]
"""A function that has the daemon execute one audit step, and returns the resulting state."""


class LeaseClient:
    """The audit's side of a lease on one camera. The audit requests each step, and the daemon makes the writes."""

    def __init__(self, camera: CameraConfig, config_path: Path, store: Store) -> None:
        self._camera = camera
        self._config_path = config_path
        self._store = store
        self._audit_id = uuid.uuid4().hex

    def request_step(self, step: AuditStepName) -> AuditState:
        """Has the daemon execute `step`, and returns the resulting state. Raises the daemon's error if it fails."""
        return AuditState.model_validate_json(self._send_step(step, self._restore_and_abort))

    def release(self, *, keep_tuned: bool) -> str:
        """Ends the audit's lease, and returns a message that says which settings the camera has, and whether they stay.

        With `keep_tuned`, a daemon that tunes the camera keeps the tuned settings. Otherwise the baseline is restored.
        """
        with suppress(CamtunerError):  # The lease may have ended already. The query reports a failed restore.
            self.request_step("return" if keep_tuned else "end")
        try:
            return self._send_step("query", self._restore_baseline)
        except CamtunerError as error:
            return f"Your settings may not be back. {error} Then run `camtuner restore`."

    def _send_step(self, step: AuditStepName, local_handler: CommandHandler) -> str:
        """Returns the daemon's answer to `step`, or that of `local_handler` if no daemon runs. Raises their error."""
        payload = AuditStep(audit=self._audit_id, name=step).model_dump_json().encode()
        command = Command(self._camera.name, "audit", payload)
        (reply,) = execute_commands(self._store, [command], local_handler)
        if isinstance(reply, CamtunerError):
            raise reply
        return reply

    def _restore_baseline(self, _: Command) -> str:
        """Restores the baseline settings, which a daemon that was killed has not done, and returns a confirmation."""
        with open_controls(self._camera, self._config_path) as controls:
            guard = Guard(self._camera, controls, self._store, SystemClock())
            guard.release_camera(ReasonCode.AUDIT, "The audit lost its daemon.")
        return RESTORED_MESSAGE

    def _restore_and_abort(self, command: Command) -> str:
        """Handles a step when the daemon is gone: restores the baseline settings, and raises `CamtunerError`."""
        self._restore_baseline(command)
        raise CamtunerError("The daemon was stopped, which ends the audit. Run it again.")


@contextmanager
def ensure_daemon_running(config: Config, config_path: Path, print_message: process.MessageCallback) -> Iterator[None]:
    """Runs a temporary daemon for the duration of the `with` block, unless a daemon is running already.

    The temporary daemon changes a camera only when an audit requests it. It serves every configured camera, because
    it holds the state directory's lock and so receives the commands for all of them.
    """

    def supervise_workers() -> None:
        """Periodically starts missing camera workers and dispatches pending commands, until `stop_event` is set."""
        while not stop_event.wait(ANSWER_POLL_INTERVAL_S):
            fleet.reconcile_workers()

    with closing(Store(config.state_dir)) as unlocked_store:
        if unlocked_store.directory.is_in_use():
            yield
            return
    with (
        closing(WorkerPlanner(config_path)) as planner,
        process.open_locked_store(config.state_dir, print_message) as store,
    ):
        fleet = Fleet(SharedServices(store, lambda _: None, is_audit_only=True), print_message)
        plans = planner.create_plans(config)
        stop_event = threading.Event()
        fleet.apply_plans(plans, config.interval_s)
        supervisor_thread = threading.Thread(target=supervise_workers)
        supervisor_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            supervisor_thread.join()
            for error_message in fleet.stop_workers():
                print_message(error_message)
