"""The Dahua driver's selection of the profile and the snapshot index, and its shutter limits."""

import time

import cv2
import flask
import numpy as np
import pytest

from camtuner.cameras.base import CameraError
from camtuner.core.imaging.jpeg import encode_jpeg

REJECTION = ("Error\r\nBad Request!\r\n", 400)
SERVER_ERROR = ("Error\r\n", 500)
TIMEOUT = "timeout"
TIMEOUT_S = 1.0
EXPOSURE_PREFIX = "VideoInExposure[0][0]."


def create_view(seed, size=(160, 120)):
    """Returns a random image that represents one channel's view. `size` is (width, height) in pixels."""
    blocks = np.random.default_rng(seed).integers(30, 220, (6, 8, 3), np.uint8)
    return cv2.resize(blocks, size)


FIRST_VIEW = create_view(0)
SECOND_VIEW = create_view(1)
THIRD_VIEW = create_view(2)
MOSAIC_VIEW = create_view(3)
BLACK_VIEW = np.full_like(FIRST_VIEW, 5)


class DahuaStub:
    """`snapshots` maps an index to an image, a response or `TIMEOUT`. Any other index is rejected."""

    protocol = "dahua"

    def __init__(self, config=None, snapshots=None, channel_count=1):
        """Creates a Dahua stub whose `config` overrides a brightness of 50 in each channel's four profiles."""
        default_config = {
            f"VideoColor[{channel}][{profile}].Brightness": "50"
            for channel in range(channel_count)
            for profile in range(4)
        }
        self.config = default_config | (config or {})
        self.snapshots = snapshots or {}
        self.requested_indexes = []
        self.rng = np.random.default_rng(0)

    def handle_request(self):
        """Returns the response to the current Dahua CGI request: a snapshot, a configuration read or write, or the
        identity.
        """
        query = flask.request.args.to_dict()
        action = query.pop("action", None)
        if action is None:
            return self.get_snapshot(int(query["channel"]))
        if action == "setConfig":
            self.config |= query
            return "OK"
        if action == "getConfig":
            lines = [f"table.{key}={text}" for key, text in self.config.items() if key.startswith(f"{query['name']}[")]
            return "\r\n".join(lines) or REJECTION
        return "type=Recorder\r\nsn=D71\r\n"

    def get_snapshot(self, index):
        """Records `index` and returns its configured response, after a delay if that is `TIMEOUT`.

        An image is returned as a JPEG with new noise each time, as from a real sensor.
        """
        self.requested_indexes.append(index)
        snapshot = self.snapshots.get(index, REJECTION)
        if snapshot is TIMEOUT:
            time.sleep(2 * TIMEOUT_S)
            return REJECTION
        if isinstance(snapshot, np.ndarray):
            return encode_jpeg(snapshot + self.rng.integers(0, 8, snapshot.shape, np.uint8))
        return snapshot


def assert_shows_view(frame, view):
    """Asserts that `frame` equals the image `view`, apart from noise and JPEG artefacts."""
    assert frame.shape == view.shape
    assert cv2.absdiff(frame, view).mean() < 10


@pytest.mark.parametrize(
    ("fields", "expected_profile"),
    [
        ({"Mode": "0", "Config[0]": "2", "ConfigEx": "Day"}, "normal"),
        ({"Mode": "4", "Config[0]": "2", "ConfigEx": "Night"}, "normal"),
        ({"Mode": "4", "Config[0]": "0", "Config[1]": "1", "ConfigEx": "Night"}, "night"),
        ({"Mode": "4", "Config[0]": "0", "Config[1]": "1", "ConfigEx": "Day"}, "day"),
        ({"Mode": "2", "Config[0]": "0", "Config[1]": "1", "ConfigEx": "Day"}, "night+day"),
        ({"Mode": "0", "Config[0]": "1", "ConfigEx": "Day"}, "night"),
        ({"Mode": "1", "Config[0]": "1"}, "night"),
        ({"Mode": "0", "Config[0]": "3"}, "profile3"),
    ],
)
def test_read_reports_selected_profile(connect_driver, fields, expected_profile):
    camera = DahuaStub({"VideoInMode[0].Mode": "0", "VideoInMode[0].Config[0]": "0"})
    driver = connect_driver(camera)
    camera.config |= {f"VideoInMode[0].{name}": text for name, text in fields.items()}
    assert driver.read_settings()["profile"] == expected_profile


@pytest.mark.parametrize("channel", [1, 2])
@pytest.mark.parametrize(
    "snapshots",
    [
        pytest.param({1: FIRST_VIEW, 2: SECOND_VIEW, 3: THIRD_VIEW}, id="one-based"),
        pytest.param({0: FIRST_VIEW, 1: SECOND_VIEW, 2: THIRD_VIEW}, id="zero-based"),
        pytest.param({0: FIRST_VIEW, 1: FIRST_VIEW, 2: SECOND_VIEW, 3: THIRD_VIEW}, id="alias"),
        pytest.param({0: FIRST_VIEW, 1: FIRST_VIEW, 2: SECOND_VIEW, 3: SERVER_ERROR}, id="alias, last fails"),
        pytest.param({0: TIMEOUT, 1: FIRST_VIEW, 2: SECOND_VIEW, 3: THIRD_VIEW}, id="one-based, 0 times out"),
        pytest.param({1: FIRST_VIEW, 2: SECOND_VIEW, 3: SERVER_ERROR}, id="one-based, last fails"),
        pytest.param({0: FIRST_VIEW, 1: SECOND_VIEW, 2: THIRD_VIEW, 3: SERVER_ERROR}, id="zero-based, 3 fails"),
    ],
)
def test_snapshot_shows_configured_channel(connect_driver, snapshots, channel):
    """The driver finds its channel's snapshot index in each numbering scheme, and later captures send one request."""
    camera = DahuaStub(snapshots=snapshots, channel_count=3)
    driver = connect_driver(camera, channel=channel, timeout_s=TIMEOUT_S)
    assert_shows_view(driver.capture_frame(), (FIRST_VIEW, SECOND_VIEW)[channel - 1])
    camera.requested_indexes.clear()
    driver.capture_frame()
    assert len(camera.requested_indexes) == 1


@pytest.mark.parametrize(
    "snapshots",
    [
        pytest.param({0: TIMEOUT, 1: SECOND_VIEW, 2: THIRD_VIEW}, id="zero-based, 0 times out"),
        pytest.param({0: SERVER_ERROR, 1: SECOND_VIEW, 2: THIRD_VIEW}, id="zero-based, 0 fails"),
        pytest.param({1: SECOND_VIEW, 2: THIRD_VIEW}, id="both ends rejected"),
        pytest.param({0: FIRST_VIEW, 1: FIRST_VIEW, 2: SECOND_VIEW}, id="alias, last rejected"),
        pytest.param({0: BLACK_VIEW, 1: BLACK_VIEW, 2: THIRD_VIEW, 3: FIRST_VIEW}, id="featureless"),
        pytest.param({0: MOSAIC_VIEW, 1: FIRST_VIEW, 2: SECOND_VIEW, 3: THIRD_VIEW}, id="extra view"),
        pytest.param(dict.fromkeys(range(5), FIRST_VIEW), id="index ignored"),
    ],
)
def test_ambiguous_index_blocks_only_snapshots(connect_driver, snapshots):
    """If the channel's snapshot index is ambiguous, a capture raises `CameraError`, but reads and writes work."""
    driver = connect_driver(DahuaStub(snapshots=snapshots, channel_count=3), channel=2, timeout_s=TIMEOUT_S)
    with pytest.raises(CameraError, match=r"channel 2 of 3.*Set `rtsp`"):
        driver.capture_frame()
    driver.write_settings({"day.brightness": 60})
    assert driver.read_settings()["day.brightness"] == 60


def test_index_is_resolved_after_transient_failure(connect_driver):
    camera = DahuaStub(snapshots={0: SERVER_ERROR, 1: SECOND_VIEW}, channel_count=2)
    driver = connect_driver(camera, channel=1)
    with pytest.raises(CameraError):
        driver.capture_frame()
    camera.snapshots[0] = FIRST_VIEW
    assert_shows_view(driver.capture_frame(), FIRST_VIEW)


@pytest.mark.parametrize("first_index", [0, 1])
def test_resolution_identifies_channel_if_both_ends_are_rejected(connect_driver, first_index):
    """If the first and last snapshot indices both fail, the driver finds its channel by the configured image size."""
    config = {}
    for channel_index, width in enumerate((160, 200, 240)):
        config[f"Encode[{channel_index}].SnapFormat[0].Video.Width"] = str(width)
        config[f"Encode[{channel_index}].SnapFormat[0].Video.Height"] = "120"
    view = create_view(1, (200, 120))
    camera = DahuaStub(config, {first_index + 1: view}, channel_count=3)
    assert_shows_view(connect_driver(camera, channel=2).capture_frame(), view)


@pytest.mark.parametrize(
    ("edit", "expected_fields"),
    [
        ({}, {"Mode": "0", "Value1": "5", "Value2": "40"}),
        ({"Value1": "2"}, {"Mode": "0", "Value1": "2", "Value2": "40"}),
        ({"Value2": "20"}, {"Mode": "0", "Value1": "5", "Value2": "20"}),
        ({"Value2": "3"}, {"Mode": "0", "Value1": "0.1", "Value2": "3"}),
        ({"Mode": "0"}, {"Mode": "0", "Value1": "5", "Value2": "40"}),
    ],
)
def test_restore_preserves_edited_shutter_field(connect_driver, edit, expected_fields):
    """Writing the baseline merged with a manual edit of one shutter field keeps that edit and restores the other
    fields.
    """
    config = {"Mode": "0", "Value1": "5", "Value2": "40"}
    camera = DahuaStub(
        {EXPOSURE_PREFIX + name: text for name, text in config.items()} | {"VideoInMode[0].Config[0]": "0"}
    )
    driver = connect_driver(camera)
    shutter = driver.device.controls["shutter"]
    baseline = driver.read_settings()["day.shutter"]
    driver.write_settings({"day.shutter": "1/30 s"})
    camera.config |= {EXPOSURE_PREFIX + name: text for name, text in edit.items()}
    observed_fields = shutter.split_fields(driver.read_settings()["day.shutter"])
    edited_fields = dict(observed_fields.items() - shutter.split_fields("1/30 s").items())
    new_baseline = shutter.join_fields(shutter.split_fields(baseline) | edited_fields)
    driver.write_settings({"day.shutter": new_baseline})
    assert {name: camera.config[EXPOSURE_PREFIX + name] for name in config} == expected_fields
    assert driver.read_settings()["day.shutter"] == new_baseline
