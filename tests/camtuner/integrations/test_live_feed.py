"""When a camera's feed counts as live, on a simulated clock."""

from contextlib import suppress

import pytest

from camtuner.cameras.base import CameraError
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.integrations.live_status import LiveStatus
from tests.overlays import draw_timestamp
from tests.sensors import SensorCamera
from tests.support import create_camera_config

INTERVAL_S = 5


class Feed:
    """A `LiveStatus` of a noisy camera, after one poll."""

    def __init__(self, camera):
        self.camera = camera
        self.status = LiveStatus(create_camera_config(), INTERVAL_S, None, camera.clock)
        self.status.wrap_camera(camera, print)
        self.status.identify_device()
        self.run_polls(1)

    def run_polls(self, poll_count, delay_s=0.8 * INTERVAL_S):
        """Reads the settings and a frame `poll_count` times. The default delay is a worker's shortest."""
        for _ in range(poll_count):
            self.camera.clock.sleep(delay_s)
            with suppress(CameraError):
                self.status.read_settings()
                self.status.capture_frame()

    def freeze_camera(self):
        """Makes the camera repeat its next frame, under a running clock overlay."""
        image = self.camera.capture_frame()
        self.camera.capture_frame = lambda: draw_timestamp(image, int(self.camera.clock.now()) % 10**6, top=180)


@pytest.fixture
def feed(street_image, clock):
    return Feed(SensorCamera(street_image, clock))


def raise_camera_error():
    raise CameraError("No reply.")


def test_frozen_feed_is_not_live_after_three_polls(feed, clock):
    feed.freeze_camera()
    feed.run_polls(1)
    last_new_at_s = clock.now()
    assert feed.status.is_live
    feed.run_polls(2)
    assert not feed.status.is_live
    assert feed.status.feed_state == "stalled"
    assert feed.status.latest_frame.at_s == last_new_at_s

    del feed.camera.capture_frame
    feed.run_polls(1)
    assert feed.status.is_live


@pytest.mark.parametrize("method_name", ["capture_frame", "read_settings"])
def test_failing_camera_is_not_live_after_two_polls(feed, method_name):
    setattr(feed.camera, method_name, raise_camera_error)
    feed.run_polls(1)
    assert feed.status.is_live
    feed.run_polls(1)
    assert not feed.status.is_live


def test_hanging_request_stalls_feed(feed, clock):
    image = feed.camera.capture_frame()
    states = []

    def capture_slowly():
        clock.sleep(2 * INTERVAL_S)
        states.append(feed.status.feed_state)
        return image

    feed.camera.capture_frame = capture_slowly
    feed.run_polls(1)
    assert states == ["stalled"]
    assert feed.status.is_live


def test_fast_polls_keep_feed_live(feed):
    feed.freeze_camera()
    feed.run_polls(8, delay_s=0.25)
    assert feed.status.is_live


def test_slow_search_does_not_stall_feed(feed, clock):
    clock.sleep(6 * INTERVAL_S)
    assert feed.status.is_live
    clock.sleep(60)
    assert feed.status.feed_state == "delayed"


def test_snapshot_is_kept_undecoded(feed, street_image):
    jpeg = encode_jpeg(street_image)
    feed.camera.capture_frame = lambda: decode_snapshot(jpeg)
    feed.run_polls(1)
    frame = feed.status.latest_frame
    assert callable(frame.source)
    assert frame.image.mean() == pytest.approx(street_image.mean(), abs=1)
