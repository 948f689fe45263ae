"""Validation and reporting of configured ranges that contain no reachable value."""

import pytest

from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.settings import Settings
from camtuner.daemon.ranges import describe_unreachable_ranges
from camtuner.tools.sensor_controls import SENSOR_CONTROLS, to_control_values
from tests.sensors import SensorCamera, create_night_weather, start_tuning
from tests.support import create_camera_config
from virtual_camera.imaging.sensor import Exposure

DEVICE = Device("Camera", "A1", "1", SENSOR_CONTROLS | {"brightness": Control.from_range(0, 4)})
BASELINE = Settings(to_control_values(Exposure(shutter_s=1 / 30)) | {"brightness": 2})


def test_config_rejects_shutter_range_without_supported_time():
    with pytest.raises(ValueError, match=r"holds none of the times that camtuner can set \(1/10, .* 1/120 s\)"):
        create_camera_config(ranges={"shutter": ["1/1000", "1/500"]})


@pytest.mark.parametrize(
    ("ranges", "expected_cause"),
    [
        ({"shutter": ["1/20", "1/10"]}, "shorter than yours"),
        ({"gain": [0, 40]}, "only raises the gain"),
        ({"brightness": [55, 70]}, "no value in it"),
    ],
)
def test_unreachable_range_message_includes_cause(ranges, expected_cause):
    (message,) = describe_unreachable_ranges(create_camera_config(ranges=ranges), DEVICE, BASELINE)
    assert expected_cause in message


@pytest.mark.parametrize(
    "ranges",
    [{"shutter": ["1/120", "1/60"]}, {"exposure": [90, 100]}, {"wdr": ["off", "off"]}, {"brightness": [70, 80]}],
    ids=str,
)
def test_reachable_range_has_no_message(ranges):
    assert describe_unreachable_ranges(create_camera_config(ranges=ranges), DEVICE, BASELINE) == []


def test_status_reports_unreachable_range(street_image, clock, store):
    camera = SensorCamera(street_image, clock, create_night_weather(0.5), shutter_s=1 / 60)
    event = start_tuning(camera, store, ranges={"shutter": ["1/30", "1/10"]}).run(6)
    assert "The range of shutter cannot be reached from your 1/60 s" in event.reason
