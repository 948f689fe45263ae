"""The `hours` and `conditions` options, which restrict when a camera is tuned."""

import time

import pytest

from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.images import to_grey
from camtuner.core.imaging.response import ResponseModel
from camtuner.daemon.limits import find_schedule_block
from camtuner.scene.conditions import measure_frame_noise
from camtuner.scene.previews import Frame
from tests.sensors import SensorCamera, create_night_weather, start_tuning
from tests.support import Simulation, create_camera_config
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS


def to_unix_time(hour):
    """Returns the Unix time at which `hour` starts on a fixed date, in the local time zone."""
    return time.mktime((2027, 1, 15, hour, 0, 0, 0, 0, -1))


def test_schedule_allows_matching_hours_or_matching_condition():
    """A range of hours may cross midnight, and an invalid `hours` value raises `ValueError`."""
    config = create_camera_config(hours="8pm to 6am, 12:00-13:00", conditions="Fog")
    allowed_hours = [hour for hour in range(24) if not find_schedule_block(config, to_unix_time(hour), "normal")]
    assert allowed_hours == [*range(6), 12, *range(20, 24)]
    assert find_schedule_block(config, to_unix_time(9), "fog") is None
    with pytest.raises(ValueError, match="such as 20:00-06:00"):
        create_camera_config(hours="night")


def test_session_tunes_within_hours_and_restores_afterwards(camera, store, clock):
    camera.virtual.weather = WEATHERS["fog"]
    clock.now_s = to_unix_time(20) - 60
    simulation = Simulation(camera, store, clock, hours="20:00-20:03")
    assert simulation.run_for(50).code == ReasonCode.OUTSIDE_LIMITS
    assert camera.writes == []
    simulation.run_for(150)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
    assert simulation.run_for(70).code == ReasonCode.OUTSIDE_LIMITS
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_session_tunes_only_in_configured_conditions(camera, store, clock):
    camera.virtual.weather = WEATHERS["fog"]
    simulation = Simulation(camera, store, clock, conditions="night")
    assert simulation.run(12).reason == "It is set to tune only for night."
    assert camera.writes == []
    camera.virtual.weather = WEATHERS["night"]
    simulation.run(20)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT


@pytest.mark.usefixtures("fast_subjects")
@pytest.mark.parametrize(("required_exposure_s", "should_tune"), [(0.001, False), (8, True)], ids=["day", "night"])
def test_auto_exposed_night_matches_night_condition(street_image, store, clock, required_exposure_s, should_tune):
    """With `conditions: night`, the shutter is shortened at night but not by day, although both images are well
    exposed.
    """
    sensor = Sensor(full_well_e=8000, max_gain_stops=7)
    camera = SensorCamera(street_image, clock, create_night_weather(required_exposure_s), sensor)
    assert to_grey(camera.capture_frame()).mean() > TUNING.well_exposed_level
    start_tuning(camera, store, conditions="night").run(12)
    assert (camera.exposure.shutter_s < 1 / 6) == should_tune


def test_night_is_detected_from_noise_increase_over_daylight(street_image, store, clock):
    camera = SensorCamera(street_image, clock, create_night_weather(0.001))
    simulation = start_tuning(camera, store, conditions="night")
    simulation.run(12)
    assert store.load_status("gate").assessment.condition == "normal"
    camera.weather = create_night_weather(1.8)
    frames = [Frame(camera.capture_frame(), NEUTRAL_ADJUSTMENT, ResponseModel()) for _ in range(3)]
    assert measure_frame_noise(frames) < TUNING.night_noise_level
    simulation.run(24)
    assert camera.exposure.shutter_s < 1 / 6


def test_session_tunes_after_sunset_and_restores_afterwards(camera, store, clock):
    camera.virtual.weather = WEATHERS["fog"]
    options = {"hours": "sunset-sunset+3m", "location": {"latitude": 48, "longitude": 11}}
    clock.now_s = create_camera_config(**options).schedule.find_next_start(to_unix_time(12)) - 60
    simulation = Simulation(camera, store, clock, **options)
    assert simulation.run_for(50).code == ReasonCode.OUTSIDE_LIMITS
    assert camera.writes == []
    simulation.run_for(150)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
    simulation.run_for(70)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT
