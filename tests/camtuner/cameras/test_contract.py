"""The behaviour that the guard requires of every driver and frame source."""

import socket
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import bson
import flask
import pytest

from camtuner.cameras.base import CameraError
from camtuner.cameras.connect import open_camera
from camtuner.config.camera import CameraConfig
from camtuner.config.secrets import Passwords
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.controls.values import PROFILE_KEY, list_active_keys
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.broker import NatsServer
from tests.relay import RtspServer
from tests.support import PASSWORD, wait_until
from virtual_camera.camera import VirtualCamera
from virtual_camera.server import apps
from virtual_camera.server.login import DigestLogin

DRIVER_NAMES = ["snapshots", "mjpeg", "nats", "onvif", "rtsp", *apps.VENDOR_DEVICE_TYPES]
MJPEG_PATH = "/axis-cgi/mjpg/video.cgi"


def get_driver_options(driver_name, stream_server_url):
    """Returns the `CameraConfig` fields that select the protocol or frame source named `driver_name`."""
    if driver_name == "snapshots":
        return {}
    if driver_name == "mjpeg":
        return {"mjpeg": MJPEG_PATH}
    if driver_name == "nats":
        return {"nats": {"url": stream_server_url, "subject": "gate"}}
    if driver_name == "rtsp":
        address = stream_server_url.split("//")[-1]
        return {"rtsp": f"rtsp://{address}/gate"}
    return {"protocol": driver_name}


def open_driver(driver_name, url, stream_server_url, password=PASSWORD, **options):
    """Returns a context manager for the camera at `url`. Only "nats" and "rtsp" use `stream_server_url`."""
    driver_options = get_driver_options(driver_name, stream_server_url)
    config = CameraConfig(name="gate", url=url, username="operator", password_env="X", **driver_options, **options)
    return open_camera(config, Passwords(password, None))


@pytest.fixture(params=DRIVER_NAMES)
def environment(request, small_footage):
    """Yields an identified driver (`camera`) and its `virtual_camera`, which streams 25 frames per second.

    A test can replace `transform_jpeg` to corrupt each JPEG before it is sent.
    """
    virtual_camera = VirtualCamera(small_footage)
    stop_event = threading.Event()
    environment = SimpleNamespace(
        virtual_camera=virtual_camera,
        transform_jpeg=lambda jpeg: jpeg,
        driver_name=request.param,
        frame_count=0,
        stream_server_url=None,
    )
    login = DigestLogin("operator", PASSWORD)
    app = apps.create_vendor_app(environment.driver_name, virtual_camera, login)

    def capture_frame():
        """Returns the virtual camera's current image, and increments `environment.frame_count`."""
        environment.frame_count += 1
        return virtual_camera.capture()

    def capture_jpeg():
        """Captures a frame, and returns its JPEG bytes after `environment.transform_jpeg`."""
        return environment.transform_jpeg(encode_jpeg(capture_frame()))

    def generate_mjpeg_parts():
        """Yields a multipart section with a new JPEG every 40 ms, until `stop_event` is set."""
        while not stop_event.wait(0.04):
            yield b"--edge\r\nContent-Type: image/jpeg\r\n\r\n" + capture_jpeg() + b"\r\n"

    def serve_mjpeg_stream():
        """Returns a streaming Flask response with the virtual camera's MJPEG frames."""
        return flask.Response(generate_mjpeg_parts(), content_type="multipart/x-mixed-replace; boundary=edge")

    class FrameMessages:
        """Each iteration yields one NATS message with a newly captured frame."""

        def __iter__(self):
            """Yields one BSON message that holds a newly captured JPEG."""
            yield bson.encode({"frame": capture_jpeg()})

    app.view_functions["snapshot"] = capture_jpeg
    app.add_url_rule(MJPEG_PATH, view_func=serve_mjpeg_stream)
    with ExitStack() as stack:
        port = stack.enter_context(serve_wsgi(app))
        environment.url = f"http://127.0.0.1:{port}"
        if environment.driver_name == "nats":
            broker = stack.enter_context(NatsServer())
            stack.enter_context(broker.publish_repeatedly("gate", FrameMessages()))
            environment.stream_server_url = broker.url
        if environment.driver_name == "rtsp":
            relay = stack.enter_context(RtspServer())
            stack.enter_context(relay.publish_stream("gate", capture_frame))
            environment.stream_server_url = relay.url
        stack.callback(stop_event.set)
        environment.camera = stack.enter_context(
            open_driver(environment.driver_name, environment.url, environment.stream_server_url, timeout_s=3)
        )
        environment.device = environment.camera.identify_device()
        yield environment


def wait_for_stream(environment):
    """Waits until a NATS or RTSP stream has sent 12 more frames, which fill a queue and flush its encoder and relay.

    For MJPEG it sleeps for 0.5 s, and for other drivers it returns at once.
    """
    if environment.driver_name in ("nats", "rtsp"):
        expected_count = environment.frame_count + 12
        wait_until(lambda: environment.frame_count >= expected_count)
    elif environment.driver_name == "mjpeg":
        # The server sends frames only to a driver that wrongly stays connected, so there is no count to wait for.
        time.sleep(0.5)


def write_brightness(camera, value):
    """Writes `value` as the brightness of every active profile."""
    keys = list_active_keys("brightness", camera.read_settings())
    camera.write_settings(dict.fromkeys(keys, value))


def test_capture_and_read_preserve_settings_and_identity(environment):
    camera = environment.camera
    image = camera.capture_frame()
    assert image.shape == (152, 352, 3)
    assert image.dtype == "uint8"
    assert environment.device.get_adjustment(camera.read_settings()) == NEUTRAL_ADJUSTMENT
    assert environment.virtual_camera.settings == NEUTRAL_ADJUSTMENT
    assert camera.identify_device() == environment.device


def test_write_round_trips_range_bounds_without_side_effects(environment):
    """Each control's minimum and maximum read back as written, no other control changes, and all can be restored."""
    camera = environment.camera
    initial_settings = camera.read_settings()
    for control_name, control in environment.device.controls.items():
        for value in (control.values[0], control.values[-1]):
            previous_settings = camera.read_settings()
            changes = dict.fromkeys(list_active_keys(control_name, previous_settings), value)
            camera.write_settings(changes)
            expected_settings = previous_settings | changes
            assert camera.read_settings() == expected_settings
            assert environment.device.get_adjustment(expected_settings) == environment.virtual_camera.settings
    camera.write_settings({name: value for name, value in initial_settings.items() if name != PROFILE_KEY})
    assert camera.read_settings() == initial_settings


def test_capture_skips_queued_frames(environment):
    """A frame that is captured after a brightness change shows that change, rather than an older buffered image."""
    initial_level = environment.camera.capture_frame().mean()
    wait_for_stream(environment)
    write_brightness(environment.camera, 0)
    wait_for_stream(environment)
    assert environment.camera.capture_frame().mean() < initial_level - 30


def test_rejected_write_raises_error(environment):
    """Writing an out-of-range brightness raises a `CameraError` that says that the camera refused it."""
    with pytest.raises(CameraError, match="refused"):
        write_brightness(environment.camera, 500)


@pytest.mark.parametrize("environment", [name for name in DRIVER_NAMES if name != "rtsp"], indirect=True)
def test_capture_accepts_trailing_bytes_and_rejects_truncated_jpeg(environment):
    camera = environment.camera
    environment.transform_jpeg = lambda jpeg: jpeg + b"\0\xff\r\n"
    assert camera.capture_frame().std() > 10
    environment.transform_jpeg = lambda jpeg: jpeg[:-200] + b"\xff\xd9"
    wait_for_stream(environment)
    with pytest.raises(CameraError, match="whole JPEG"):
        camera.capture_frame()
    environment.transform_jpeg = lambda jpeg: jpeg
    assert wait_until(lambda: camera.capture_frame().std() > 10)


def test_wrong_password_error_omits_password(environment):
    with (
        open_driver(environment.driver_name, environment.url, environment.stream_server_url, "hunter2") as camera,
        pytest.raises(CameraError) as error,
    ):
        camera.identify_device()
    assert "refused the password" in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("driver_name", DRIVER_NAMES)
@pytest.mark.parametrize("method_name", ["identify_device", "read_settings", "capture_frame", "write_settings"])
def test_call_to_unresponsive_camera_raises_error(driver_name, method_name):
    arguments = [{}] if method_name == "write_settings" else []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with (
            open_driver(driver_name, f"http://{address}", address, timeout_s=0.2) as camera,
            pytest.raises(CameraError),
        ):
            getattr(camera, method_name)(*arguments)
