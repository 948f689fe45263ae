"""Serves the virtual camera on loopback with each vendor's API, and opens the matching driver."""

from contextlib import contextmanager
from types import SimpleNamespace

from camtuner.cameras.connect import open_camera
from camtuner.config.secrets import Passwords
from camtuner.core.http_server import serve_wsgi
from tests.support import PASSWORD, create_camera_config
from virtual_camera.server.apps import VENDOR_DEVICE_TYPES, create_app_and_device
from virtual_camera.server.login import DigestLogin
from virtual_camera.server.profiles_api import enable_day_night

PROTOCOLS = ("vapix", "onvif", *VENDOR_DEVICE_TYPES)


@contextmanager
def serve_vendor_camera(protocol, virtual_camera, before=lambda: None, *, day_night=False):
    """Serves `virtual_camera` with one of `PROTOCOLS`, and calls the hook `before` ahead of each request.

    Yields a namespace with the emulated `device`, the `port`, the camera's configuration `entry`, and the `virtual`
    camera. If `day_night` is true, its `profiles` attribute reads and writes the day and night profiles.
    """
    app, device = create_app_and_device(protocol, virtual_camera, DigestLogin("operator", PASSWORD))
    profiles = enable_day_night(app, device) if day_night else None
    app.before_request(before)
    with serve_wsgi(app) as port:
        entry = {
            "url": f"http://127.0.0.1:{port}",
            "protocol": protocol,
            "username": "operator",
            "password_env": "SECRET",
        }
        yield SimpleNamespace(device=device, port=port, entry=entry, virtual=virtual_camera, profiles=profiles)


def open_driver(entry, password=PASSWORD, **options):
    """Returns a context manager for the driver of the configuration `entry`. `options` override keys of `entry`."""
    return open_camera(create_camera_config(**entry | options), Passwords(password, None))


def count_login_failures(device):
    """Returns the number of failed logins that the emulated `device` currently counts towards a lockout."""
    return sum(len(times_s) for times_s in device.lockout.failure_times_s.values())
