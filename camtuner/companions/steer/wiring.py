"""Connects a steering session to its camera, its watchdog and its web page."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from camtuner.cameras.connect import open_camera
from camtuner.companions.steer.controller_process import WatchdogSettings
from camtuner.companions.steer.page import PAGE_PATH, SteeringApi
from camtuner.companions.steer.ptz_controller import MotionLimits
from camtuner.companions.steer.session import SteeringSession
from camtuner.companions.steer.watchdog import Watchdog
from camtuner.config.camera import CameraConfig
from camtuner.config.loading import load_config
from camtuner.config.secrets import Passwords
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.footage import Footage
from camtuner.integrations.web.site import WebApplication

DEFAULT_PTZ_TIMEOUT_S = 1.0
"""Timeout of a PTZ request, unless `timeout_s` is configured. It is short: the camera moves while a call hangs."""
FINAL_STATE_DELAY_S = 0.3
"""Time for which the page is served after the final stop, so that its next poll shows the confirmation."""


@contextmanager
def connect_session(
    session: SteeringSession,
    config_path: Path,
    camera_name: str | None,
    virtual_footage_path: Path | None,
    limits: MotionLimits,
    onvif_degrees: tuple[float, float],
    port: int,
    print_message: Callable[[str], None],
) -> Iterator[tuple[str, str, Watchdog]]:
    """Starts the watchdog and web page for `session`, and yields the camera's name, the page's URL and the watchdog.

    If `virtual_footage_path` is given, a virtual camera that plays it replaces the camera in `config_path`.
    """
    with ExitStack() as stack:
        if virtual_footage_path:
            camera_config = _start_virtual_camera(virtual_footage_path, stack)
        else:
            camera_config = load_config(config_path).select_single_camera(camera_name)
        passwords = Passwords.load(camera_config, config_path)
        token = secrets.token_urlsafe(24)
        ptz_config = camera_config
        if "timeout_s" not in camera_config.model_fields_set:
            ptz_config = camera_config.model_copy(update={"timeout_s": DEFAULT_PTZ_TIMEOUT_S})
        settings = WatchdogSettings(
            camera=ptz_config, password=passwords.camera, limits=limits, onvif_degrees=onvif_degrees
        )
        watchdog = stack.enter_context(closing(Watchdog(settings, print_message)))
        api = SteeringApi(session, watchdog, stack.enter_context(open_camera(camera_config, passwords)))
        bound_port = stack.enter_context(serve_wsgi(WebApplication(PAGE_PATH, api.get_routes(), token), port=port))
        try:
            yield camera_config.name, f"http://127.0.0.1:{bound_port}/#{token}", watchdog
        finally:
            watchdog.close()  # before the web server shuts down, so that the page shows whether the camera stops
            with suppress(KeyboardInterrupt):
                time.sleep(FINAL_STATE_DELAY_S)


def _start_virtual_camera(footage_path: Path, stack: ExitStack) -> CameraConfig:
    """Serves a virtual pan/tilt camera on loopback until `stack` closes, and returns its configuration."""
    from virtual_camera.camera import VirtualCamera
    from virtual_camera.mount import Mount
    from virtual_camera.server.apps import create_vapix_app

    port = stack.enter_context(serve_wsgi(create_vapix_app(VirtualCamera(Footage(footage_path), mount=Mount()))))
    return CameraConfig(name="a virtual camera", url=f"http://127.0.0.1:{port}")
