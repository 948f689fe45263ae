"""Tests that activity in the scene delays a write only until a timeout, and never delays an undo or a restore."""

from dataclasses import replace

import pytest

from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT
from camtuner.core.events import EventKind, ReasonCode
from tests.endurance.timed import TimedCamera
from tests.endurance.toy import estimate_toy_quality
from tests.sensors import BACKLIGHT, create_night_weather, list_controls_except
from tests.support import Simulation
from virtual_camera.imaging.weather import WEATHERS

MAX_WAIT_POLLS = 60


@pytest.mark.parametrize("options", [{}, {"policy": "paper", "writes_per_day": 20_000}], ids=["dyna", "paper"])
def test_tracked_subject_delays_write_until_timeout(camera, store, clock, options):
    camera.virtual.weather = WEATHERS["fog"]
    simulation = Simulation(camera, store, clock, **options)
    simulation.is_subject_active = True
    assert simulation.run(TUNING.activity_timeout_polls // 2).code == ReasonCode.MOVING_OBJECT
    assert camera.writes == []
    simulation.run(MAX_WAIT_POLLS - TUNING.activity_timeout_polls // 2)
    assert camera.writes


def test_write_follows_end_of_tracking(camera, store, clock):
    """A write that a tracked subject delayed is made in the first decision after the subject leaves."""
    camera.virtual.weather = WEATHERS["fog"]
    simulation = Simulation(camera, store, clock)
    simulation.is_subject_active = True
    simulation.run(8)
    simulation.is_subject_active = False
    simulation.run(1)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT


def test_restore_ignores_tracked_subject(camera, store, clock):
    """A lighting change restores the baseline within two decisions, even while a subject is tracked."""
    camera.virtual.weather = WEATHERS["fog"]
    simulation = Simulation(camera, store, clock)
    simulation.run(8)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
    simulation.is_subject_active = True
    camera.virtual.weather = WEATHERS["night"]
    simulation.run(2)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_tracked_subject_delays_exposure_trial(start_sensor):
    camera, simulation = start_sensor(weather=create_night_weather(0.3))
    simulation.is_subject_active = True
    assert simulation.run(8).code == ReasonCode.MOVING_OBJECT
    assert camera.writes == []


def test_wdr_switches_on_and_off_despite_continuous_motion(start_sensor):
    camera, simulation = start_sensor({"locked": list_controls_except("wdr")}, weather=BACKLIGHT)
    camera.has_motion = True
    simulation.run(TUNING.motion_timeout_polls + 5)
    assert camera.writes == [{"wdr": "on"}]
    simulation.is_subject_active = True
    camera.weather = create_night_weather(2)
    simulation.run(TUNING.gradual_change_polls)
    assert camera.writes == [{"wdr": "on"}, {"wdr": "off"}]


@pytest.mark.usefixtures("fast_subjects")
def test_night_shutter_persists_through_infrared_switch_while_tracking(start_sensor):
    camera, simulation = start_sensor(
        {"locked": IMAGE_CONTROLS, "caps": {"video_size_ratio": 20}}, weather=create_night_weather(0.5)
    )
    simulation.run(8)
    night_shutter_s = camera.exposure.shutter_s
    assert night_shutter_s < 1 / 15
    simulation.is_subject_active = True
    camera.weather = replace(WEATHERS["infrared"], required_exposure_s=1)
    simulation.run(12)
    assert camera.exposure.shutter_s == night_shutter_s
    simulation.run(MAX_WAIT_POLLS - 12)
    assert camera.exposure.shutter_s < 1 / 15
    assert simulation.store.load_status("gate").assessment.gain_points > 0


def test_alternating_lighting_reaches_holding_within_timeout(store, clock):
    """If day and night alternate every 5 s, the controller reports `HOLDING` after 60 decisions, without any write."""
    camera = TimedCamera(clock, lambda time_s: "day" if time_s % 10 < 5 else "night")
    simulation = Simulation(camera, store, clock, estimate_toy_quality)
    event = simulation.run(MAX_WAIT_POLLS)
    assert event.kind == EventKind.HOLDING
    assert camera.writes == []
