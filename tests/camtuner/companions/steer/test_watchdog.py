"""Tests the watchdog subprocess against virtual cameras on loopback."""

import itertools
import os
import signal
from contextlib import closing

import pytest

from camtuner.companions.steer.controller_process import WatchdogSettings
from camtuner.companions.steer.ptz_controller import MotionLimits
from camtuner.companions.steer.watchdog import Watchdog
from camtuner.core.errors import CamtunerError
from camtuner.core.http_server import serve_wsgi
from tests.support import PASSWORD, create_camera_config, wait_until
from virtual_camera.camera import VirtualCamera
from virtual_camera.mount import Mount
from virtual_camera.server.apps import create_onvif_app, create_vapix_app
from virtual_camera.server.login import DigestLogin
from virtual_camera.server.onvif import OnvifDevice


def open_watchdog(port, protocol="vapix"):
    """Starts a `Watchdog` for the camera at the loopback `port`, and returns a context manager that closes it."""
    config = create_camera_config(
        url=f"http://127.0.0.1:{port}", protocol=protocol, username="operator", password_env="X"
    )
    limits = MotionLimits((-90, 90), (-30, 60), 0.1)
    settings = WatchdogSettings(camera=config, password=PASSWORD, limits=limits, onvif_degrees=(180, 90))
    return closing(Watchdog(settings, print))


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [("vapix", None), ("onvif", None), ("onvif", "no Stop operation"), ("vapix", "subprocess killed")],
)
def test_watchdog_moves_camera_and_stops_on_close(small_footage, protocol, fault):
    """The watchdog pans and tilts the camera over VAPIX or ONVIF and reports its position. Closing it stops the camera,
    even if ONVIF's Stop is missing or the subprocess was killed.
    """
    camera = VirtualCamera(small_footage, mount=Mount())
    login = DigestLogin("operator", PASSWORD)
    onvif_device = OnvifDevice(camera, login)
    initial_image = camera.capture()
    # Each cycle is a new hard turn, in case a busy machine has caused a safety stop.
    turn_classes = itertools.cycle([(-1, 1), (-2, 2), (-2, 2)])
    if fault == "no Stop operation":
        del onvif_device.operations["tptz:Stop"]
    app = create_onvif_app(onvif_device) if protocol == "onvif" else create_vapix_app(camera, login)

    def request_move_and_check_tilt():
        """Sends one frame's direction, and returns whether the reported tilt exceeds 3 degrees."""
        watchdog.send_direction((-1, 1), next(turn_classes))
        return watchdog.status.position[1] > 3

    with serve_wsgi(app) as port:
        with open_watchdog(port, protocol) as watchdog:
            wait_until(request_move_and_check_tilt)
            if fault == "subprocess killed":
                os.kill(watchdog.controller_pid, signal.SIGKILL)
        assert camera.mount.velocity == (0, 0)
    assert camera.mount.position[0] < -3
    if fault != "subprocess killed":
        assert watchdog.status.position == pytest.approx(camera.mount.position, abs=0.01)
    assert abs(camera.capture().astype(int) - initial_image).mean() > 5


def test_late_heartbeat_stops_camera_without_replacing_controller(small_footage, monkeypatch):
    """A controller that a busy PC has not scheduled for `HEARTBEAT_TIMEOUT_S` resumes steering."""
    monkeypatch.setattr("camtuner.companions.steer.watchdog.KILL_TIMEOUT_S", 30)  # this test may be delayed too
    mount = Mount()
    turn_classes = itertools.cycle([(1, 0), (2, 0), (2, 0)])

    def request_move_and_check_velocity():
        """Sends one frame's direction, and returns whether the camera pans."""
        watchdog.send_direction((1, 0), next(turn_classes))
        return mount.velocity[0] > 0

    with (
        serve_wsgi(create_vapix_app(VirtualCamera(small_footage, mount=mount))) as port,
        open_watchdog(port) as watchdog,
    ):
        wait_until(request_move_and_check_velocity)
        controller_pid = watchdog.controller_pid
        os.kill(controller_pid, signal.SIGSTOP)
        wait_until(lambda: mount.velocity == (0, 0) and not watchdog.status.position_live)
        os.kill(controller_pid, signal.SIGCONT)
        wait_until(request_move_and_check_velocity)
        assert watchdog.controller_pid == controller_pid


def test_close_fails_if_camera_at_rest_is_offline(small_footage):
    with serve_wsgi(create_vapix_app(VirtualCamera(small_footage, mount=Mount()))) as port:
        watchdog = open_watchdog(port).thing
        wait_until(lambda: watchdog.status.stopped)
    with pytest.raises(CamtunerError, match="stop is not confirmed"):
        watchdog.close()


def test_watchdog_rejects_fixed_camera(camera_url):
    port = camera_url.rpartition(":")[2]
    with pytest.raises(CamtunerError, match="cannot pan and tilt"):
        open_watchdog(port)
