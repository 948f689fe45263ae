"""The subprocess that runs the PTZ controller. It survives a crash of the main process long enough to stop the camera.

The processes exchange lines of JSON, which are also their heartbeats. The main process sends the `WatchdogSettings`,
and then each frame's direction and turn classes. The subprocess sends a `WatchdogStatus` every `HEARTBEAT_INTERVAL_S`.
"""

import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from pydantic import BaseModel

from camtuner.cameras.http import CameraHttp
from camtuner.cameras.ptz.base import PanTilt, PanTiltPair
from camtuner.cameras.ptz.vapix import VapixPanTilt
from camtuner.companions.steer.intent import STOPPED, Direction
from camtuner.companions.steer.ptz_controller import MotionLimits, PtzController
from camtuner.config.camera import CameraConfig
from camtuner.core.clock import SystemClock
from camtuner.core.errors import as_camtuner_error, require_extra

HEARTBEAT_INTERVAL_S = 0.05


class WatchdogSettings(BaseModel):
    """The configuration that the main process sends to the subprocess at start-up."""

    camera: CameraConfig
    password: str | None = None
    limits: MotionLimits
    onvif_degrees: PanTiltPair
    """How far an ONVIF camera pans and tilts on either side of its centre."""
    is_restart: bool = False
    """Whether the subprocess replaces a failed one. Only a new hard turn then starts a move."""


class WatchdogStatus(BaseModel):
    """The state of the PTZ controller. The field names are keys of the page's API."""

    position: PanTiltPair = (0, 0)
    """Pan and tilt, in degrees."""
    position_time_s: float = 0.0
    """When `position` was read, on the monotonic clock, which both processes share."""
    position_live: bool = False
    """Whether `position` is recent, and no call to the camera has failed since it was read."""
    moving: Direction = STOPPED
    """The commanded direction. `STOPPED` does not prove that the camera is stationary."""
    stopped: bool = False
    """Whether position readings confirm that the camera is stationary."""
    moved_externally: bool = False
    at_limit: bool = False
    held: bool = False
    """Whether a safety stop is blocking a move that the operator requests."""
    problem: str = ""
    """The current error message, or an empty string."""
    final: bool = False
    """Whether the subprocess has completed its last stop, and is exiting."""


def create_status(controller: PtzController) -> WatchdogStatus:
    """Returns the status of `controller`."""
    return WatchdogStatus(
        position=controller.position,
        position_time_s=controller.position_time_s,
        position_live=controller.is_position_valid,
        moving=controller.current_direction,
        stopped=controller.is_at_rest and not controller.has_unconfirmed_move and not controller.is_moved_externally,
        moved_externally=controller.is_moved_externally,
        at_limit=controller.is_at_limit,
        held=controller.is_move_blocked,
        problem=controller.error_message,
    )


@contextmanager
def open_mount(settings: WatchdogSettings) -> Iterator[PanTilt]:
    """Yields the VAPIX or ONVIF pan/tilt driver of the camera in `settings`."""
    config = settings.camera
    with closing(CameraHttp(config, settings.password)) as http:
        if config.protocol == "vapix":
            yield VapixPanTilt(http)
            return
        with require_extra("onvif"):
            from camtuner.cameras.drivers.onvif_session import OnvifSession
            from camtuner.cameras.ptz.onvif import OnvifPanTilt

        yield OnvifPanTilt(OnvifSession(http), settings.onvif_degrees)


def stop_camera(controller: PtzController, on_step: Callable[[], None] = lambda: None) -> None:
    """Stops the camera, and blocks until its position confirms the stop. It calls `on_step` after each control cycle.

    If every move has already been confirmed to have ended, it returns at the first error instead of retrying.
    """
    controller.request_stop()
    while True:
        wait_s = controller.step()
        on_step()
        if controller.is_at_rest or not (controller.is_position_valid or controller.has_unconfirmed_move):
            return
        time.sleep(wait_s)


def _write_heartbeats(controller: PtzController, has_stopped: threading.Event) -> None:
    """Writes the status of `controller` every `HEARTBEAT_INTERVAL_S`, and a final one once `has_stopped` is set.

    It runs in its own thread, so that a slow camera does not delay the heartbeat.
    """
    while not has_stopped.is_set():
        _write_status(create_status(controller))
        has_stopped.wait(HEARTBEAT_INTERVAL_S)
    _write_status(create_status(controller).model_copy(update={"final": True}))


def _write_status(status: WatchdogStatus) -> None:
    """Writes `status` to stdout as one line of JSON, unless the main process has exited."""
    with suppress(OSError):
        os.write(1, f"{status.model_dump_json()}\n".encode())


def _run_control_loop(controller: PtzController) -> None:
    """Steps `controller` with commands from stdin, until stdin closes or a signal arrives."""

    def read_commands() -> None:
        """Passes each JSON line of stdin to `controller` as a direction request, and wakes the control loop.

        At the end of the input or on a malformed line, it tells the loop to exit.
        """
        with suppress(ValueError):
            for line in sys.stdin:
                direction, turn_classes = json.loads(line)
                if not has_ended.is_set():
                    controller.request_direction(tuple(direction), turn_classes and tuple(turn_classes))
                    wakeups.put(True)
        wakeups.put(False)

    wakeups = queue.SimpleQueue[bool]()  # True for a new command, and False for a request to exit
    has_ended = threading.Event()
    wait_s = 0.0
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: wakeups.put(False))
    threading.Thread(target=read_commands, daemon=True).start()
    try:
        while True:
            # After an error, new commands must not shorten the retry interval.
            time.sleep(wait_s if controller.error_message else 0)
            with suppress(queue.Empty):
                pending_wakeups = [wakeups.get(timeout=wait_s)]
                pending_wakeups += [wakeups.get() for _ in range(wakeups.qsize())]
                if not all(pending_wakeups):
                    return
            wait_s = controller.step()
    finally:
        has_ended.set()


def _main() -> None:
    """Runs the subprocess: reads its settings from stdin, steers until told to exit, and then stops the camera."""
    settings = WatchdogSettings.model_validate_json(sys.stdin.readline())
    with open_mount(settings) as mount:
        controller = PtzController(mount, settings.limits, SystemClock())
        if settings.is_restart:
            controller.request_stop()
        has_stopped = threading.Event()
        heartbeat_thread = threading.Thread(target=_write_heartbeats, args=(controller, has_stopped), daemon=True)
        heartbeat_thread.start()
        try:
            _run_control_loop(controller)
        finally:
            stop_camera(controller)
        has_stopped.set()
        heartbeat_thread.join()


if __name__ == "__main__":
    try:
        _main()
    except Exception as error:  # noqa: BLE001 (the main process reports it)
        _write_status(WatchdogStatus(problem=str(as_camtuner_error(error))))
        os._exit(1)
    os._exit(0)  # the reader thread still holds stdin, on which a normal exit would block
