"""The exception class of each HTTP failure that may be transient."""

import threading

import flask
import pytest

from camtuner.cameras.base import CameraError, DeviceBusyError, UnusableFrameError
from camtuner.cameras.http import Call, CameraHttp
from tests.support import create_camera_config


def create_client(url, **options):
    """Returns a client without a login. `options` are additional `CameraConfig` fields."""
    return CameraHttp(create_camera_config(url=url, **options), None)


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_overload_status_raises_busy_error(serve_view, status):
    with pytest.raises(DeviceBusyError, match=f"HTTP {status}"):
        create_client(serve_view(lambda: ("", status))).get("/image", {})


def test_status_500_is_busy_error_only_after_success(serve_view):
    statuses = iter([500, 200, 500])
    client = create_client(serve_view(lambda: ("", next(statuses))))
    with pytest.raises(CameraError, match="HTTP 500") as first_error:
        client.get("/image", {})
    assert not isinstance(first_error.value, DeviceBusyError)
    client.get("/image", {})
    with pytest.raises(DeviceBusyError, match="HTTP 500"):
        client.get("/image", {})


def test_incomplete_snapshot_is_unusable_frame(serve_view):
    def generate_partial_body():
        """Yields fewer bytes than the declared length, and then drops the connection."""
        yield b"\xff\xd8"
        raise ConnectionAbortedError

    url = serve_view(lambda: flask.Response(generate_partial_body(), headers={"Content-Length": "5000"}))
    with pytest.raises(UnusableFrameError, match="closed the connection"):
        create_client(url).send(Call("/snapshot", is_frame=True))


def test_snapshot_timeout_is_unusable_frame(serve_view):
    finished_event = threading.Event()
    client = create_client(serve_view(lambda: str(finished_event.wait(10))), timeout_s=0.1)
    with pytest.raises(UnusableFrameError, match="did not answer"):
        client.send(Call("/snapshot", is_frame=True))
    finished_event.set()
