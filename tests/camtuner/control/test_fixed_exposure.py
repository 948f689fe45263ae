"""A shutter or gain that may be fixed is tuned at night, and stays safe for daylight if the host fails."""

import math
from dataclasses import dataclass, replace

import pytest

from camtuner.core.imaging.images import to_grey
from tests.sensors import SensorCamera, create_night_weather, list_controls_except, start_tuning
from virtual_camera.imaging.sensor import Metering, Sensor

pytestmark = pytest.mark.usefixtures("fast_subjects")

BASELINE_SHUTTER_S = 1 / 6
BASELINE_GAIN = 20
LOCKED_CONTROLS = list_controls_except("shutter", "gain")


@dataclass(frozen=True)
class ManualSensor(Sensor):
    """A sensor without auto-exposure or an iris."""

    def compute_metering(self, scene, weather, exposure):
        """Returns the shutter time and the gain of `exposure` as they are."""
        return Metering(exposure.shutter_s, 2 ** (self.max_gain_stops * exposure.gain / 100), 1)


class FixedExposureCamera(SensorCamera):
    """A camera whose driver cannot tell whether its shutter and gain are limits."""

    def identify_device(self):
        """Returns a `Device` whose shutter and gain have `may_be_fixed` set."""
        device = super().identify_device()
        controls = {name: replace(device.controls[name], may_be_fixed=True) for name in ("shutter", "gain")}
        return replace(device, controls=device.controls | controls)


@pytest.mark.parametrize(("gain_range_stops", "max_shutter_s"), [(9, 1 / 10), (20, BASELINE_SHUTTER_S)])
def test_fixed_values_do_not_exceed_baseline_exposure(street_image, clock, store, gain_range_stops, max_shutter_s):
    """A range of 20 stops exceeds the planner's assumption, so only the frames reveal the overexposure."""
    weather = create_night_weather(BASELINE_SHUTTER_S * 2 ** (gain_range_stops * BASELINE_GAIN / 100) * 1.5)
    sensor = ManualSensor(full_well_e=200_000, max_gain_stops=gain_range_stops)
    camera = FixedExposureCamera(street_image, clock, weather, sensor, gain=BASELINE_GAIN)
    start_tuning(camera, store, locked=LOCKED_CONTROLS).run(12)
    shutter_stops = math.log2(camera.exposure.shutter_s / BASELINE_SHUTTER_S)
    gain_stops = gain_range_stops * (camera.exposure.gain - BASELINE_GAIN) / 100
    assert camera.writes
    assert shutter_stops + gain_stops <= 0.25
    assert camera.exposure.shutter_s <= max_shutter_s


@pytest.mark.parametrize("has_fixed_shutter", [False, True])
def test_night_shutter_is_shortened_with_automatic_gain(street_image, clock, store, has_fixed_shutter):
    sensor = Sensor(has_fixed_shutter=has_fixed_shutter)
    camera = FixedExposureCamera(street_image, clock, create_night_weather(0.5), sensor, gain=50)
    baseline_level = to_grey(camera.capture_frame()).mean()
    start_tuning(camera, store, locked=LOCKED_CONTROLS).run(12)
    assert camera.exposure.shutter_s <= 1 / 20
    assert to_grey(camera.capture_frame()).mean() > 0.85 * baseline_level
