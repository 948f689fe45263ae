"""A user command or a stop request ends a poll that waits for a key frame."""

import numpy as np
import pytest

from camtuner.cameras.frames.interruption import CaptureInterruptedError
from camtuner.cameras.frames.rtsp import RtspStream
from camtuner.daemon.context import CameraContext
from camtuner.daemon.session import CameraSession
from tests.camtuner.cameras.frames.rtsp_server import StreamScript, serve_stream
from tests.endurance.toy import ToyCamera, estimate_toy_quality
from tests.support import create_camera_config


def test_interrupted_capture_ends_poll_without_failure(store, clock):
    script = StreamScript(key_frame_delay_s=60)
    camera = ToyCamera()
    context = CameraContext(
        create_camera_config(analytics=["exposure.onnx"]),
        camera,
        estimate_toy_quality,
        store,
        clock,
        np.random.default_rng(0),
        lambda _entry: None,
        is_interrupted=lambda: "PLAY" in script.methods,
    )
    with serve_stream(script) as url:
        camera.capture_frame = RtspStream(url, 5).capture_frame
        session = CameraSession(context)
        with pytest.raises(CaptureInterruptedError):
            session.run_poll(5)
    assert session.failure_count == 0
