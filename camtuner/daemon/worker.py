"""One camera's thread: it polls on schedule, answers commands, and restores the camera when it is asked to stop."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from camtuner.cameras.frames.interruption import CaptureInterruptedError, allow_capture_interruption
from camtuner.control.interface import CameraController
from camtuner.core.clock import StopRequested, SystemClock
from camtuner.core.errors import CamtunerError, as_camtuner_error
from camtuner.core.events import EventListener, ReasonCode
from camtuner.daemon.context import CameraContext
from camtuner.daemon.observed_controller import ObservedController
from camtuner.daemon.scheduler import Scheduler
from camtuner.daemon.scoped_controller import ScopedController
from camtuner.daemon.search_semaphore import PreemptedError, SearchPermit
from camtuner.daemon.session import LOGIN_RETRY_S, CameraSession
from camtuner.daemon.wiring import WorkerPlan, open_context
from camtuner.guard.commands import Guard, WrongDeviceError
from camtuner.guard.writer import SettingsWriter
from camtuner.integrations.frigate.movement import FrigateMotionTracker
from camtuner.integrations.live_status import LiveStatus
from camtuner.store import Store, StoreError
from camtuner.store.commands import Command, process_pending_commands
from camtuner.store.records import CameraRecord

MAX_WAIT_S = 10.0
"""The longest time for which an idle worker blocks before it reads its clock again, which is its heartbeat."""
POLL_DELAY_AFTER_COMMAND_S = 1.0


@dataclass(frozen=True)
class SharedServices:
    """The services and options that all workers of one daemon share."""

    store: Store
    listener: EventListener
    has_live_view: bool = False
    """Whether the web page or MQTT is enabled, so that each worker must keep a `LiveStatus`."""
    is_audit_only: bool = False
    """Whether the daemon was started for an audit, and so tunes only when that audit requests it."""
    movement: FrigateMotionTracker = field(default_factory=FrigateMotionTracker)
    scheduler: Scheduler = field(default_factory=Scheduler)


class Worker:
    """Runs the session of one camera in its own thread."""

    def __init__(self, plan: WorkerPlan, shared: SharedServices, interval_s: float, delay_s: float) -> None:
        """Starts the thread, which polls the camera every `interval_s`, beginning after `delay_s`."""
        self.plan = plan
        self.interval_s = interval_s
        self.clock = SystemClock()
        self.restore_error: CamtunerError | None = None
        """The error of the latest attempt to restore the camera while stopping, or None."""
        self.live_status: LiveStatus | None = None
        if shared.has_live_view:
            self.live_status = LiveStatus(plan.camera, interval_s, _find_stored_record(shared.store, plan))
        self._shared = shared
        self._poll_due_s = time.monotonic() + delay_s
        self._stop_reason = ""
        self._backoff_until_s = 0.0
        """The end of the backoff after a failure. A user command does not move the next poll before it."""
        self._wake_event = threading.Event()
        self._cancel_retries_event = threading.Event()
        self.thread = threading.Thread(target=self._run_thread, name=f"camera {plan.camera.name}")
        self.thread.start()

    def interrupt_wait(self) -> None:
        """Wakes the worker from its wait for the next poll, so that it checks for commands and a stop."""
        self._wake_event.set()

    def request_stop(self, reason: str, *, is_urgent: bool) -> None:
        """Asks the worker to restore its camera and exit, with `reason` for the journal.

        Unless `is_urgent` is set, the worker keeps retrying a restore that fails. It does not wait for the worker.
        """
        self._stop_reason = reason
        if is_urgent:
            self._cancel_retries_event.set()
        self.clock.stop_event.set()
        self.interrupt_wait()

    def _run_thread(self) -> None:
        """Runs the camera's session until a stop is requested, and then restores the camera."""
        shared = self._shared
        with open_context(self.plan, shared.store, self.clock, shared.listener) as context:
            camera = context.camera
            listener = context.listener
            if self.live_status:
                camera, listener = self.live_status.wrap_camera(camera, listener)
            frigate_name = self.plan.camera.frigate_camera_name
            context = replace(
                context,
                has_movement=partial(shared.movement.has_motion, frigate_name),
                is_audit_only=shared.is_audit_only,
                pop_frigate_tracks=partial(shared.movement.tracks.pop_tracks, frigate_name),
                get_frigate_areas=partial(shared.movement.tracks.get_areas, frigate_name),
                is_interrupted=self._is_interrupted,
                live_status=self.live_status,
            )
            permit = SearchPermit(shared.scheduler, replace(context, camera=camera, listener=listener))
            session = create_session(permit)
            try:
                with suppress(StopRequested):
                    while True:
                        self._run_iteration(session)
                        permit.finish_poll(keep_priority=session.is_decision_in_progress)
            finally:
                permit.finish_poll()
                shared.scheduler.pending_commands.remove_camera(self.plan.camera.name)
                self._restore_camera(session, context)

    def _is_interrupted(self) -> bool:
        """Returns whether a user command or a stop request is waiting."""
        return self._wake_event.is_set() or self._has_command or self.clock.stop_event.is_set()

    def _run_iteration(self, session: CameraSession) -> None:
        """Waits for the next poll or a wake-up, answers any user commands, and polls the camera if that is due.

        It then schedules the next poll. Errors are passed to the session's failure handling, except `StopRequested`.
        """
        was_woken = self._wake_event.wait(min(self._poll_due_s - time.monotonic(), MAX_WAIT_S))
        self._wake_event.clear()
        self.clock.sleep(0)
        started_s = time.monotonic()
        try:
            if was_woken or self._has_command:
                self._process_commands(session)
                # An early poll updates the status with the command's effect, and spares an audit a long interval.
                early_poll_s = max(started_s, self._backoff_until_s) + POLL_DELAY_AFTER_COMMAND_S
                self._poll_due_s = min(self._poll_due_s, early_poll_s)
            if started_s < self._poll_due_s or self._wait_for_pending_commands(session):
                return
            started_s = time.monotonic()
            wait_s = session.run_poll(self.interval_s)
        except (PreemptedError, CaptureInterruptedError):
            return  # The poll stays due, and the next iteration answers the command first.
        except StopRequested:
            raise
        except Exception as error:  # noqa: BLE001 (an error with one camera must not stop the others)
            wait_s = session.handle_failure(as_camtuner_error(error), self.interval_s)
        if self.live_status:
            self.live_status.interval_s = self.interval_s
            self.live_status.update_record(session.record)
        if self.live_status and not session.failure_count:
            self.live_status.update_recommendations(session.learning.memory)
            with suppress(CaptureInterruptedError), allow_capture_interruption(self._is_interrupted):
                self.live_status.finish_poll(
                    started_s, session.learning.policy, session.learning.model.calibration.response
                )
        if session.is_decision_in_progress or wait_s > self.interval_s:
            self._poll_due_s = time.monotonic() + wait_s
        else:  # Without jitter, the polls could always miss a light that flashes with the same period.
            self._poll_due_s = started_s + wait_s * random.uniform(0.8, 1)
        self._backoff_until_s = self._poll_due_s if session.failure_count and wait_s > self.interval_s else 0.0

    @property
    def _has_command(self) -> bool:
        """Whether a user command for this worker's camera is waiting for its answer."""
        return self.plan.camera.name in self._shared.scheduler.pending_commands

    def _wait_for_pending_commands(self, session: CameraSession) -> bool:
        """Blocks while any camera has a user command. Returns True if this camera has one, and must answer it first.

        It does not block the evaluation of a write or a retry after a failure, because those are urgent.
        """
        if session.is_decision_in_progress or session.failure_count:
            return False
        self._shared.scheduler.pending_commands.wait_until_idle(self.plan.camera.name, self.clock)
        return self._has_command

    def _process_commands(self, session: CameraSession) -> None:
        """Executes and answers the pending user commands for this camera."""
        try:
            with suppress(StoreError):  # The next poll reports a failing store.
                process_pending_commands(
                    self._shared.store, self.plan.camera.name, partial(self._execute_command, session)
                )
        finally:
            self._shared.scheduler.pending_commands.remove_camera(self.plan.camera.name)

    def _execute_command(self, session: CameraSession, command: Command) -> str:
        """Executes `command`, updates the live status, and returns the message for the user."""
        try:
            return session.execute_command(command)
        finally:  # The status is updated before the answer is sent, so that the sender sees the command's effect.
            if self.live_status:
                self.live_status.update_record(session.record or _find_stored_record(self._shared.store, self.plan))
                self.live_status.update_recommendations(session.learning.memory)

    def _restore_camera(self, session: CameraSession, context: CameraContext) -> None:
        """Closes `session`, which restores the baseline, and retries a failed restore every `LOGIN_RETRY_S`.

        It gives up if another device answers, or after one last attempt once the stop has become urgent.
        """
        is_last_attempt = self._cancel_retries_event.is_set()
        self._try_restore(partial(session.close, self._stop_reason))
        while self.restore_error and not (is_last_attempt or isinstance(self.restore_error, WrongDeviceError)):
            is_last_attempt = self._cancel_retries_event.wait(LOGIN_RETRY_S)
            # Each attempt uses a new guard, because another entry may have found the camera at another address.
            guard = Guard(context.config, context.camera, context.store, context.clock, context.listener)
            self._try_restore(
                partial(guard.release_camera, ReasonCode.STOPPING, self._stop_reason, force=is_last_attempt)
            )

    def _try_restore(self, restore: Callable[[], object]) -> None:
        """Calls `restore`, stores any error in `restore_error`, and releases this camera's device reservation."""
        try:
            restore()
            self.restore_error = None
        except Exception as error:  # noqa: BLE001 (otherwise the daemon would exit as if the restore had succeeded)
            self.restore_error = as_camtuner_error(error)
        self._shared.store.reserve_device("", self.plan.camera.name)


def create_session(permit: SearchPermit) -> CameraSession:
    """Returns a session whose controller is scheduled by `permit`, and observed for the page if there is one."""
    context = permit.context

    def create_controller(writer: SettingsWriter) -> CameraController:
        """Returns the controller for the device of `writer`."""
        controller = session.learning.create_controller(writer)
        if context.live_status:
            controller = ObservedController(controller, context.live_status.comparison_recorder, context, writer)
        return ScopedController(controller, permit.open_step)

    session: CameraSession = CameraSession(context, create_controller)
    return session


def _find_stored_record(store: Store, plan: WorkerPlan) -> CameraRecord | None:
    """Returns the saved record of the camera of `plan`, or None if there is none or the store is unreadable."""
    with suppress(StoreError):  # The first poll reports a failing store.
        return store.find_record(plan.camera.name, plan.camera.address)
    return None
