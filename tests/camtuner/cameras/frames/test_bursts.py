"""Burst capture from each frame source. Every test frame encodes its capture time as its grey level."""

import time
from types import SimpleNamespace

import flask
import numpy as np
import pytest

from camtuner.cameras.frames.bursts import read_camera_burst, read_snapshot_burst
from camtuner.cameras.frames.frigate import FrigateFrameSource
from camtuner.cameras.frames.mjpeg import read_mjpeg_burst
from camtuner.cameras.frames.rtsp import create_rtsp_stream
from camtuner.cameras.http import CameraHttp
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.scene.subjects.schedule import BURST_INTERVALS_S
from tests.relay import RELAY_PASSWORD, RtspServer
from tests.support import create_camera_config

LEVELS_PER_S = 50
FRAME_COUNT = len(BURST_INTERVALS_S) + 1


def render_timestamp(time_s):
    """Returns a uniform image whose grey level encodes `time_s`, at `LEVELS_PER_S` and modulo 250."""
    return np.full((96, 128, 3), int(LEVELS_PER_S * time_s) % 250, np.uint8)


def measure_time_errors_s(frames):
    """Returns the absolute error of each reported interval between `frames`, relative to their encoded times."""
    level_steps = np.diff([frame.image.mean() for frame in frames]) % 250
    return np.abs(level_steps / LEVELS_PER_S - np.diff([frame.time_s for frame in frames]))


def read_snapshots(clock, frame_period_s, latency_s=0.03):
    """Returns the frames of one burst from a simulated camera that updates its snapshot every `frame_period_s`."""

    def get_snapshot():
        """Advances the clock by `latency_s`, and returns an image that encodes the frame period's start time."""
        clock.sleep(latency_s)
        return render_timestamp(clock.now_s // frame_period_s * frame_period_s)

    return list(read_snapshot_burst(get_snapshot, clock, BURST_INTERVALS_S, lambda: False))


def test_snapshot_burst_skips_duplicate_frames(clock):
    """At five frames per second, a burst holds only distinct frames, and reports a timing error above 50 ms."""
    frames = read_snapshots(clock, frame_period_s=0.2)
    assert len({frame.image.mean() for frame in frames}) == FRAME_COUNT
    assert frames[0].time_error_s > 0.05


@pytest.mark.parametrize("latency_s", [0.03, 0.15])
def test_snapshot_burst_is_empty_at_low_frame_rate(clock, latency_s):
    assert read_snapshots(clock, 0.5, latency_s) == []


def test_snapshot_burst_tolerates_one_duplicate_at_high_latency(clock):
    capture_times_s = iter([0, 0.8, 1.4, 1.4, 1.8, 2.2, 2.8, 3.6])

    def get_snapshot():
        """Advances the clock by 0.35 s, and returns an image that encodes the next of `capture_times_s`."""
        clock.sleep(0.35)
        return render_timestamp(next(capture_times_s))

    frames = list(read_snapshot_burst(get_snapshot, clock, BURST_INTERVALS_S, lambda: False))
    assert len(frames) == FRAME_COUNT


def test_slow_snapshot_ends_burst(clock):
    """A snapshot that takes 1.5 s ends the burst at once, with no frames."""
    start_time_s = clock.now_s
    assert read_snapshots(clock, 0.04, latency_s=1.5) == []
    assert clock.now_s - start_time_s == 1.5


def test_frigate_burst_timestamps_are_within_one_frame_period(clock):
    api = SimpleNamespace(get=lambda *_: (encode_jpeg(render_timestamp(clock.now_s // 0.2 * 0.2)), {}))
    frames = list(read_camera_burst(FrigateFrameSource(api, "gate", 5), clock, BURST_INTERVALS_S, lambda: False))
    assert len(frames) == FRAME_COUNT
    assert measure_time_errors_s(frames).max() <= 0.2


@pytest.mark.parametrize(("should_stop", "expected_count"), [(False, FRAME_COUNT), (True, 0)])
def test_mjpeg_burst_uses_one_connection(serve_view, should_stop, expected_count):
    """One HTTP request gives a full burst with accurate timestamps, or no frames if a stop is requested."""
    request_times_s = []

    def generate_parts():
        """Records the request's time, and then yields an MJPEG part that encodes the current time every 40 ms."""
        request_times_s.append(time.monotonic())
        while True:
            yield b"\r\n\r\n" + encode_jpeg(render_timestamp(time.monotonic())) + b"\r\n--b"
            time.sleep(0.04)

    url = serve_view(lambda: flask.Response(generate_parts(), content_type="multipart/x-mixed-replace;boundary=b"))
    http = CameraHttp(create_camera_config(url=url, timeout_s=20), None)
    frames = list(read_mjpeg_burst(http, "/video", BURST_INTERVALS_S, lambda: should_stop))
    assert len(request_times_s) == 1
    assert len(frames) == expected_count
    if not should_stop:
        assert np.median(measure_time_errors_s(frames)) < 0.06


def test_rtsp_burst_uses_stream_timestamps():
    http = CameraHttp(create_camera_config(username="operator", password_env="X", timeout_s=20), RELAY_PASSWORD)
    with RtspServer("digest") as relay, relay.publish_stream("gate", lambda: render_timestamp(time.monotonic())) as url:
        frames = list(create_rtsp_stream(http, url).read_burst(BURST_INTERVALS_S, lambda: False))
    assert len(frames) == FRAME_COUNT
    assert np.median(measure_time_errors_s(frames)) < 0.06
