"""RTSP streams that are slow, silent, busy or malformed: the time limits, and the cause that each error names."""

import time

import pytest

from camtuner.cameras.base import CameraError, DeviceBusyError, UnusableFrameError
from camtuner.cameras.frames.interruption import CaptureInterruptedError, allow_capture_interruption
from camtuner.cameras.frames.rtsp import RtspStream
from camtuner.cli.streams import create_rtsp_stream
from camtuner.core.addresses import normalize_rtsp_url
from camtuner.core.errors import InvalidInputError
from tests.camtuner.cameras.frames.rtsp_server import (
    DISCONNECT,
    GREY_LEVEL,
    NO_RESPONSE,
    RTCP_REPORT,
    StreamScript,
    serve_stream,
)
from tests.support import wait_until

SHORT_TIMEOUT_S = 0.5
LONG_TIMEOUT_S = 20
NEVER_S = 60


def capture_frame(script, timeout_s=LONG_TIMEOUT_S, **options):
    """Captures one frame from a server for `script`. `options` are additional `RtspStream` fields."""
    with serve_stream(script) as url:
        return RtspStream(url, timeout_s, **options).capture_frame()


def test_capture_waits_beyond_timeout_for_key_frame():
    image = capture_frame(StreamScript(key_frame_delay_s=2.5 * SHORT_TIMEOUT_S), SHORT_TIMEOUT_S)
    assert image.mean() == pytest.approx(GREY_LEVEL, abs=3)


def test_burst_waits_beyond_timeout_for_key_frame():
    with serve_stream(StreamScript(key_frame_delay_s=2.5 * SHORT_TIMEOUT_S)) as url:
        frames = list(RtspStream(url, SHORT_TIMEOUT_S).read_burst([0.05], lambda: False))
    assert len(frames) == 2


def test_video_without_key_frame_names_key_frame_interval():
    with pytest.raises(CameraError, match=r"in 0\.2 s of video.*key-frame interval"):
        capture_frame(StreamScript(key_frame_delay_s=NEVER_S), key_frame_timeout_s=0.2)


@pytest.mark.parametrize(
    ("script", "expected_cause"),
    [
        (StreamScript(statuses={"DESCRIBE": NO_RESPONSE}), "did not answer DESCRIBE"),
        (StreamScript(video_duration_s=0), "sent no video"),
        (StreamScript(video_duration_s=0, filler=RTCP_REPORT), "sent no video"),
        (StreamScript(video_duration_s=0.1, key_frame_delay_s=NEVER_S), "stopped for 0.5 s"),
    ],
    ids=["no response", "no packets", "only RTCP", "stalled video"],
)
def test_silent_server_is_reported_as_timeout(script, expected_cause):
    with pytest.raises(UnusableFrameError, match=rf"{expected_cause}.*raise `timeout_s`"):
        capture_frame(script, SHORT_TIMEOUT_S)


def test_command_line_stream_does_not_advise_raising_timeout(monkeypatch):
    monkeypatch.setattr("camtuner.cli.streams.RTSP_TIMEOUT_S", 0.1)
    with serve_stream(StreamScript(video_duration_s=0)) as url, pytest.raises(CameraError, match=r"network\.$"):
        next(create_rtsp_stream(url, None, None, allow_basic_auth=False).iter_frames(pytest.fail))


@pytest.mark.parametrize("options", [{"key_frame_delay_s": NEVER_S}, {"video_duration_s": 0}])
def test_interruption_ends_capture_and_its_session(options):
    script = StreamScript(**options)
    started_at_s = time.monotonic()
    with allow_capture_interruption(lambda: "PLAY" in script.methods), pytest.raises(CaptureInterruptedError):
        capture_frame(script)
    assert time.monotonic() - started_at_s < LONG_TIMEOUT_S / 4
    assert wait_until(lambda: "TEARDOWN" in script.methods, timeout_s=5)


def test_stop_request_ends_burst_of_silent_stream():
    script = StreamScript(video_duration_s=0)
    with serve_stream(script) as url:
        assert list(RtspStream(url, LONG_TIMEOUT_S).read_burst([0.05], lambda: "PLAY" in script.methods)) == []


@pytest.mark.parametrize(("method", "status"), [("DESCRIBE", 453), ("SETUP", 500), ("PLAY", 503)])
def test_session_limit_is_reported_as_busy(method, status):
    with pytest.raises(DeviceBusyError, match=rf"{method} with RTSP {status}.*sessions"):
        capture_frame(StreamScript(statuses={method: status}))


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        (StreamScript(statuses={"SETUP": 451}), "SETUP with RTSP 451"),
        (StreamScript(statuses={"DESCRIBE": DISCONNECT}), "closed the connection without answering DESCRIBE"),
        (StreamScript(key_frame_delay_s=NEVER_S, video_duration_s=0.1, closes_after_video=True), "has ended"),
        (StreamScript(codec="SVAC"), "H.264, H.265 or MJPEG"),
        (StreamScript(filler=bytes(1 << 17)), "not RTSP"),
    ],
    ids=["other status", "closed before PLAY", "closed after PLAY", "unknown codec", "too many stray bytes"],
)
def test_failed_capture_names_cause(script, expected_message):
    with pytest.raises(CameraError, match=expected_message):
        capture_frame(script)


def test_capture_skips_stray_bytes_between_packets():
    assert capture_frame(StreamScript(filler=b"\0\0RTSP\xff")).mean() == pytest.approx(GREY_LEVEL, abs=3)


@pytest.mark.parametrize("scheme", ["rtsps", "rtspx"])
def test_encrypted_stream_address_names_restream(scheme):
    with pytest.raises(InvalidInputError, match=r"not supported.*restream"):
        normalize_rtsp_url(f"{scheme}://127.0.0.1/stream")
