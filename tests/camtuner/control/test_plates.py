"""Tests the plate analytic end to end: from passing vehicles to the shutter time and the plates that are read."""

from dataclasses import replace

import pytest

from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.events import EventKind, ReasonCode
from tests.sensors import create_night_weather
from tests.traffic import TrafficCamera, start_analytics
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS

INFRARED = replace(WEATHERS["infrared"], required_exposure_s=1.5)
DECISION_COUNT = 24


def test_clipped_infrared_plates_become_readable(clock, store):
    """The vehicles are slow, so only their plates' brightness calls for a short shutter."""
    camera = TrafficCamera(clock, 1, retroreflection=100, weather=INFRARED, shutter_s=1 / 30)
    assert camera.measure_read_percent() < 20
    simulation = start_analytics(camera, store, ["plate"])
    simulation.run(DECISION_COUNT)
    read_percent = camera.measure_read_percent()
    assert read_percent >= 80
    assert camera.measure_scene_level() < 50
    assert len(camera.writes) <= 10
    assert store.load_status("gate").assessment.gain_points == pytest.approx(read_percent, abs=30)

    camera.weather = WEATHERS["clear"]  # The settings stay, as after a failure of the host.
    assert camera.measure_scene_level() > 85
    simulation.stop()
    assert camera.read_settings() == camera.baseline_values


@pytest.mark.parametrize(("widths_per_s", "min_s", "max_s"), [(0.5, 1 / 120, 1 / 30), (6, 1 / 1000, 1 / 250)])
def test_night_shutter_follows_plate_speed(clock, store, widths_per_s, min_s, max_s):
    camera = TrafficCamera(clock, widths_per_s, weather=create_night_weather(1.0), shutter_s=1 / 15)
    start_analytics(camera, store, ["plate"]).run(DECISION_COUNT)
    assert min_s <= camera.exposure.shutter_s <= max_s
    assert camera.measure_read_percent() >= 60


def test_gain_limit_drops_if_shutter_cannot_unclip_plates(clock, store):
    weather = replace(INFRARED, required_exposure_s=0.3)
    camera = TrafficCamera(clock, 1, retroreflection=40, weather=weather, shutter_s=1 / 500)
    start_analytics(camera, store, ["plate"], locked=["shutter"]).run(DECISION_COUNT)
    assert camera.exposure.gain < 100


def test_well_set_plate_camera_gets_no_write(clock, store):
    sensor = Sensor(max_gain_stops=7)
    camera = TrafficCamera(clock, 2, 40, weather=INFRARED, sensor=sensor, shutter_s=1 / 1000, gain=90)
    assert camera.measure_read_percent() >= 90
    event = start_analytics(camera, store, ["plate"]).run(DECISION_COUNT)
    assert event.code == ReasonCode.NO_GAIN
    assert camera.writes == []


@pytest.mark.parametrize(
    ("analytics", "options", "has_conflict"),
    [(["person", "plate"], {}, True), (["plate"], {"caps": {"darkest_level": 85}}, False)],
)
def test_darkness_cap_holds_if_shared_or_explicit(clock, store, analytics, options, has_conflict):
    camera = TrafficCamera(clock, 3, retroreflection=100, weather=INFRARED, shutter_s=1 / 30)
    baseline_level = camera.measure_scene_level()
    event = start_analytics(camera, store, analytics, locked=IMAGE_CONTROLS, **options).run(DECISION_COUNT)
    assert event.kind == EventKind.HOLDING
    assert camera.measure_scene_level() >= 0.7 * baseline_level
    assert (event.code == ReasonCode.ANALYTIC_CONFLICT) == has_conflict
    assert ("cannot serve both plate and person" in event.reason) == has_conflict


def test_limits_still_expose_dull_day(clock, store):
    """No allowed setting unclips these plates, so the limits go as low as they may."""
    weather = replace(INFRARED, required_exposure_s=0.02)
    camera = TrafficCamera(clock, 1, retroreflection=300, weather=weather, shutter_s=1 / 1000, gain=70)
    start_analytics(camera, store, ["plate"]).run(DECISION_COUNT)
    assert camera.exposure != TrafficCamera(clock, 1, shutter_s=1 / 1000, gain=70).exposure
    camera.weather = replace(WEATHERS["clear"], required_exposure_s=1 / 250)
    assert camera.measure_scene_level() > 85


def test_explicit_darkness_cap_discards_dark_result(clock, store):
    """The cap is set to its default value, so only the fact that it is set has changed."""
    camera = TrafficCamera(clock, 1, retroreflection=100, weather=INFRARED, shutter_s=1 / 30)
    simulation = start_analytics(camera, store, ["plate"])
    simulation.run(DECISION_COUNT)
    assert camera.measure_scene_level() < 50
    simulation.stop()
    start_analytics(camera, store, ["plate"], caps={"darkest_level": 85}, locked=IMAGE_CONTROLS).run(12)
    assert camera.measure_scene_level() > 80


def test_camera_without_shutter_control_holds(clock, store):
    camera = TrafficCamera(clock, 1, retroreflection=100, weather=INFRARED)
    device = camera.identify_device()
    controls = {name: control for name, control in device.controls.items() if name != "shutter"}
    settings = {name: value for name, value in camera.read_settings().items() if name != "shutter"}
    camera.identify_device = lambda: replace(device, controls=controls)
    camera.read_settings = lambda: settings
    assert start_analytics(camera, store, ["plate"]).run(DECISION_COUNT).code == ReasonCode.NO_GAIN


def test_shared_camera_shortens_short_baseline_in_good_light(clock, store):
    camera = TrafficCamera(clock, 7, weather=create_night_weather(0.3), shutter_s=1 / 120)
    caps = {"video_size_ratio": 20, "analytic_loss_points": 10, "size_growth_percent": 300}
    start_analytics(camera, store, ["person", "plate"], caps=caps, locked=IMAGE_CONTROLS).run(DECISION_COUNT)
    assert camera.exposure.shutter_s < 1 / 120
