"""Starts the PTZ controller's subprocess, monitors its heartbeat, and stops the camera if that process fails."""

import json
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from camtuner.companions.steer import controller_process
from camtuner.companions.steer.controller_process import (
    WatchdogSettings,
    WatchdogStatus,
    create_status,
    open_mount,
    stop_camera,
)
from camtuner.companions.steer.intent import Direction
from camtuner.companions.steer.ptz_controller import HEARTBEAT_TIMEOUT_S, PtzController
from camtuner.core.clock import SystemClock
from camtuner.core.errors import CamtunerError, as_camtuner_error

STOP_WARNING_DELAY_S = 3.0
"""On closing, the user is warned if the camera's stop has not been confirmed within this time."""
KILL_TIMEOUT_S = 2.0
"""Time for which an overdue heartbeat is awaited, with the camera stopped, before the subprocess is killed."""
MAX_POSITION_AGE_S = 1.5
"""An older position is not live, and does not confirm that the camera is stationary."""
PIPE_READ_BYTES = 65536
CONTROLLER_FAILED_MESSAGE = "The process that moves the camera froze or died. Stopping the camera without it."
RECOVERY_MESSAGE = "The camera's stop is confirmed."


class _ControllerProcess:
    """One run of the controller's subprocess, and its two pipes."""

    def __init__(self, settings: WatchdogSettings) -> None:
        """Starts the subprocess, and sends it `settings`."""
        command = [sys.executable, "-P", "-m", controller_process.__name__]
        # It runs in a new session, so that neither Ctrl-C nor a closed terminal signals it.
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        assert self.process.stdin
        assert self.process.stdout
        self._command_pipe = self.process.stdin
        self._status_pipe = self.process.stdout
        self._partial_line = b""
        self.send_line(settings.model_dump_json(exclude_none=True))
        os.set_blocking(self._command_pipe.fileno(), False)

    def send_line(self, line: str) -> None:
        """Sends `line`. It is dropped if the subprocess has failed, which `read_status` detects."""
        with suppress(BrokenPipeError, ValueError):  # a closed pipe raises ValueError
            self._command_pipe.write(f"{line}\n".encode())

    def request_exit(self) -> None:
        """Closes the command pipe, which makes the subprocess stop the camera and exit."""
        self._command_pipe.close()

    def read_status(self, timeout_s: float | None) -> WatchdogStatus | None:
        """Returns the newest status, or None if the subprocess has exited or has sent nothing for `timeout_s`."""
        lines: list[bytes] = []
        while not lines:
            readable_pipes, _, _ = select.select([self._status_pipe], [], [], timeout_s)
            data = self._status_pipe.read(PIPE_READ_BYTES) if readable_pipes else b""
            if not data:
                return None
            *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        return WatchdogStatus.model_validate_json(lines[-1])

    def kill(self) -> None:
        """Kills the subprocess, so that it cannot resume and send an outdated move, and closes its pipes."""
        self.process.kill()
        self._command_pipe.close()
        self._status_pipe.close()


class Watchdog:
    """The main process's handle on the PTZ controller. It replaces a controller that freezes or dies."""

    def __init__(self, settings: WatchdogSettings, print_message: Callable[[str], None]) -> None:
        """Starts the subprocess and waits for its first status. Raises `CamtunerError` if the camera is unusable."""
        self._settings = settings
        self._print_message = print_message
        self._status = WatchdogStatus()
        self._fatal_error: CamtunerError | None = None
        self._is_controller_failed = False
        self._has_finished = threading.Event()
        self.is_closing = False
        self._start_controller()
        with ExitStack() as stack:
            stack.callback(lambda: self._controller.request_exit())  # the controller may have been replaced
            # It connects now, because a login and ONVIF discovery would delay an emergency stop.
            mount = stack.enter_context(open_mount(settings))
            self._standby_controller = PtzController(mount, settings.limits, SystemClock())
            self._resources = stack.pop_all()
        threading.Thread(target=self._supervise_controller, daemon=True).start()

    @property
    def status(self) -> WatchdogStatus:
        """The latest status. If its position is older than `MAX_POSITION_AGE_S`, it is neither live nor stopped."""
        status = self._status
        if time.monotonic() - status.position_time_s <= MAX_POSITION_AGE_S:
            return status
        return status.model_copy(update={"position_live": False, "stopped": False, "moved_externally": False})

    @property
    def controller_pid(self) -> int:
        """The process ID of the current PTZ controller."""
        return self._controller.process.pid

    def send_direction(self, direction: Direction, turn_classes: tuple[int, int] | None = None) -> None:
        """Sends one frame's camera `direction` and the head's `turn_classes` to the subprocess, without blocking.

        Raises `CamtunerError` if the subprocess has failed and could not be replaced.
        """
        if self._fatal_error:
            raise self._fatal_error
        if not self._is_controller_failed:
            self._controller.send_line(json.dumps([direction, turn_classes]))

    def close(self) -> None:
        """Ends the subprocess, and blocks until the camera's stop is confirmed. A second call does nothing.

        Raises `CamtunerError` if the wait is interrupted, or if a camera that was at rest does not answer.
        """
        if self.is_closing:
            return
        self.is_closing = True
        try:
            self._controller.request_exit()
            if not self._has_finished.wait(STOP_WARNING_DELAY_S):
                self._print_message(
                    "The camera's stop is not confirmed, so it may still be moving. Retrying. Ctrl-C ends the wait."
                )
                self._has_finished.wait()
        except KeyboardInterrupt:
            if not self._has_finished.is_set():
                retry_note = "" if self._is_controller_failed else f" Process {self.controller_pid} goes on sending it."
                raise CamtunerError(
                    f"The camera's stop is not confirmed, so it may still be moving.{retry_note} Check the camera."
                ) from None
        if not self._status.stopped:
            raise CamtunerError(f"The camera's stop is not confirmed. {self._fatal_error or self._status.problem}")

    def _start_controller(self) -> None:
        """Starts a subprocess and waits for its first status. Raises `CamtunerError` if it could not start."""
        self._controller = _ControllerProcess(self._settings)
        status = self._controller.read_status(None) or WatchdogStatus(problem="The PTZ controller did not start.")
        if not status.position_time_s:
            self._controller.kill()
            self._controller.process.wait()
            raise CamtunerError(status.problem)
        self._is_controller_failed = False
        self._set_status(status)

    def _supervise_controller(self) -> None:
        """Relays the controller's status until `close`. After a failure, it stops the camera and starts another."""
        try:
            while not self._relay_statuses():
                self._stop_with_standby_controller()
                if self.is_closing:
                    return
                self._settings = self._settings.model_copy(update={"is_restart": True})
                self._start_controller()
                if self.is_closing:
                    self._controller.request_exit()
        except Exception as error:  # noqa: BLE001 (the frame loop reports it)
            self._fatal_error = as_camtuner_error(error)
        finally:
            self._resources.close()
            self._has_finished.set()

    def _relay_statuses(self) -> bool:
        """Stores each status until the heartbeat ends. Returns whether the subprocess exited normally, on `close`."""
        while status := self._controller.read_status(HEARTBEAT_TIMEOUT_S) or self._wait_for_late_status():
            self._set_status(status)
            if status.final and self.is_closing:
                self._controller.kill()
                self._controller.process.wait()
                return True
        return False

    def _wait_for_late_status(self) -> WatchdogStatus | None:
        """Stops the camera, and returns the subprocess's next status, or None after its exit or `KILL_TIMEOUT_S`.

        On a busy PC, a working subprocess can miss `HEARTBEAT_TIMEOUT_S`. It then only has to renew its move.
        """
        self._status = WatchdogStatus(position=self._status.position, problem=self._status.problem)
        self._standby_controller.request_stop(is_move_in_flight=True)
        deadline_s = time.monotonic() + KILL_TIMEOUT_S
        while time.monotonic() < deadline_s and self._controller.process.poll() is None:
            wait_s = self._standby_controller.step()
            if status := self._controller.read_status(wait_s):
                return status
        return self._controller.read_status(0)

    def _stop_with_standby_controller(self) -> None:
        """Kills the failed subprocess, and blocks until this process has stopped the camera and confirmed it."""

        def publish_status() -> None:
            """Stores the standby controller's status. Its error is the subprocess's failure, until the stop."""
            status = create_status(self._standby_controller)
            if not status.stopped and not status.problem:
                status = status.model_copy(update={"problem": CONTROLLER_FAILED_MESSAGE})
            self._set_status(status)

        self._is_controller_failed = True
        self._controller.kill()
        self._standby_controller.request_stop(is_move_in_flight=True)
        self._status = WatchdogStatus(position=self._status.position)
        stop_camera(self._standby_controller, publish_status)
        self._controller.process.wait()

    def _set_status(self, status: WatchdogStatus) -> None:
        """Stores `status`, and prints the first error of each outage and the end of the outage."""
        previous_error = self._status.problem
        self._status = status
        if bool(status.problem) != bool(previous_error):
            self._print_message(status.problem or RECOVERY_MESSAGE)
