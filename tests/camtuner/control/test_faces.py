"""Tests that the face analytic chooses the shutter time by recognition, from the speed of the people who pass."""

import numpy as np
import pytest

from camtuner.config.camera import CameraConfig
from camtuner.config.tuning import TUNING
from camtuner.guard.limits import is_permitted
from camtuner.scene.reward import SubjectReward
from camtuner.scene.subjects.estimate import SubjectEstimate
from camtuner.tools.pretraining.exposure_scene import DEVICE, ExposureScene, TrialRecorder
from tests.sensors import SensorCamera, create_night_weather, list_controls_except
from tests.support import load_shipped_estimator
from tests.traffic import start_analytics
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import Weather


@pytest.mark.parametrize(
    ("analytic", "min_shutter_s", "max_shutter_s"), [("person", 1 / 6, 1 / 6), ("face", 1 / 120, 1 / 20)]
)
def test_slow_walkers_blur_faces_but_not_people(street_image, clock, store, analytic, min_shutter_s, max_shutter_s):
    """At 0.25 heights per second, 1/6 s blurs a person by 4% of their height, and their face by a third of its own."""
    camera = SensorCamera(street_image, clock, weather=create_night_weather(0.3))
    simulation = start_analytics(camera, store, [analytic], locked=list_controls_except("shutter"))
    simulation.report_walkers(0.25)
    simulation.run(12)
    assert min_shutter_s <= camera.exposure.shutter_s <= max_shutter_s
    simulation.stop()
    assert camera.read_settings() == camera.baseline_values


def test_only_less_noise_filtering_is_kept(street_image):
    """A strong noise filter erases the detail of a small face, so only less of it is kept."""
    scene = ExposureScene(street_image, create_night_weather(4), Sensor(gain_smoothing_px=3), Exposure(denoise=40))
    recorder = TrialRecorder(scene, load_shipped_estimator("exposure"), np.random.default_rng(0))
    still_faces = SubjectEstimate.create_lognormal(0.05, 40 / max(street_image.shape), 0.3)
    transitions = recorder.record_trials(SubjectReward({"face": 1}, {"face": still_faces}))
    rewards = {transition.action: transition.reward for transition in transitions}
    assert rewards["denoise up"] == -TUNING.failed_trial_cost_points
    assert rewards["denoise down"] > 0


def test_backlight_trials_favour_wdr_over_exposure_level(street_image):
    weather = Weather(backlight_stops=5, has_doorway=True, glare=0.002, source_position=(0.5, 0.2))
    scene = ExposureScene(street_image, weather, Sensor(), Exposure(1 / 120))
    recorder = TrialRecorder(scene, load_shipped_estimator("exposure"), np.random.default_rng(0))
    faces = SubjectEstimate.create_lognormal(2, 40 / max(street_image.shape), 0.3)
    transitions = recorder.record_trials(SubjectReward({"face": 1}, {"face": faces}))
    rewards = {transition.action: transition.reward for transition in transitions}
    assert rewards["wdr on"] > 0
    assert rewards["exposure up"] < 0


@pytest.mark.parametrize(
    ("analytic", "baseline_sharpness", "min_sharpness"), [("face", 80, 50), ("face", 30, 30), ("person", 50, 0)]
)
def test_faces_limit_softening(analytic, baseline_sharpness, min_sharpness):
    config = CameraConfig(name="door", url="http://door.invalid", analytics=[analytic])
    baseline = {"sharpness": baseline_sharpness}
    permitted_values = [value for value in range(101) if is_permitted(config, DEVICE, baseline, "sharpness", value)]
    assert permitted_values == list(range(min_sharpness, 101))
