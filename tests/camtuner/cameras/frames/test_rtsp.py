"""Authentication with a real RTSP server. `test_contract.py` covers the frames."""

import pytest

from camtuner.cameras.base import CameraError, LoginRefusedError
from camtuner.cameras.frames.rtsp import create_rtsp_stream
from camtuner.cameras.http import CameraHttp
from tests.relay import RELAY_PASSWORD, RtspServer
from tests.support import create_camera_config


def capture_rtsp_frame(url, password=RELAY_PASSWORD, **options):
    """Captures one frame from `url` for a camera on 127.0.0.1. `options` are additional `CameraConfig` fields."""
    config = create_camera_config(username="operator", password_env="X", **options)
    return create_rtsp_stream(CameraHttp(config, password), url).capture_frame()


def test_digest_login_is_sent_only_to_camera_host(street_image):
    """An RTSP capture succeeds on the camera's host, and raises `LoginRefusedError` on another host name.

    The errors for a wrong password and for a wrong path must not contain either of them.
    """
    with RtspServer("digest") as relay, relay.publish_stream("gate", lambda: street_image) as url:
        frame = capture_rtsp_frame(url)
        assert abs(frame.astype(int) - street_image).mean() < 4
        with pytest.raises(LoginRefusedError, match="goes only to the host"):
            capture_rtsp_frame(url.replace("127.0.0.1", "localhost"))
        with pytest.raises(LoginRefusedError, match="refused the password") as password_error:
            capture_rtsp_frame(url, "hunter2: 100%")
        assert "hunter2" not in str(password_error.value)
        with pytest.raises(CameraError, match="no such stream") as path_error:
            capture_rtsp_frame(f"{relay.url}/hunter2")
        assert "hunter2" not in str(path_error.value)


def test_rtsp_basic_login_requires_opt_in(street_image):
    with RtspServer("basic") as relay, relay.publish_stream("gate", lambda: street_image) as url:
        with pytest.raises(LoginRefusedError, match="allow_basic_over_http"):
            capture_rtsp_frame(url)
        assert capture_rtsp_frame(url, allow_basic_over_http=True).shape == street_image.shape
