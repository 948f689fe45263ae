"""Tests that the shutter limit depends on the subjects' speed, the loss of detail and the video size."""

from dataclasses import replace

import pytest

from camtuner.agent.exposure_values import ExposureValues
from camtuner.config.tuning import TUNING
from camtuner.control.claim import Claim
from camtuner.control.shutter_comparison import ShutterComparison
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.events import ReasonCode
from estimators.training.signal.video_labels import FRAME_COUNT
from tests.sensors import create_night_weather, list_controls_except
from virtual_camera.footage.clip_size import CLIP_FRAME_RATE_HZ, measure_h264_bytes
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS

SHUTTER_ONLY_OPTIONS = {"locked": list_controls_except("shutter")}
BASELINE_LIMIT_S = 1 / 6
DENOISING_SENSOR = Sensor(full_well_e=10_000, max_gain_stops=8, smoothing=0, gain_smoothing_px=1.5)


def load_assessment(simulation):
    """Returns the `Assessment`, with the gain and the video size ratio, from the camera's stored status."""
    return simulation.store.load_status("gate").assessment


def measure_video_bytes(camera):
    """Captures `FRAME_COUNT` frames from `camera`, advancing its clock, and returns their H.264 size in bytes."""
    frames = []
    for _ in range(FRAME_COUNT):
        camera.clock.sleep(1 / CLIP_FRAME_RATE_HZ)
        frames.append(camera.capture_frame())
    return measure_h264_bytes(frames)


@pytest.mark.parametrize(
    ("heights_per_s", "min_limit_s", "max_limit_s"),
    [(0.05, BASELINE_LIMIT_S, BASELINE_LIMIT_S), (0.6, 1 / 60, 1 / 15), (3, 1 / 120, 1 / 60)],
    ids=["loitering", "walking", "cycling"],
)
def test_limit_follows_speed_measured_from_frames(start_sensor, heights_per_s, min_limit_s, max_limit_s):
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=WEATHERS["clear"], subject_speed=heights_per_s)
    simulation.run(25)
    camera.weather = create_night_weather(0.3)
    simulation.run(25)
    assert min_limit_s <= camera.exposure.shutter_s <= max_limit_s


def test_slow_subjects_keep_baseline_on_denoising_sensor(start_sensor, set_speed):
    set_speed(0.07)
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=create_night_weather(8), sensor=DENOISING_SENSOR)
    simulation.run(12)
    assert camera.read_settings() == camera.baseline_values
    assert load_assessment(simulation).gain_points == 0


def test_uncertain_speed_keeps_longer_limit_until_evidence_arrives(start_sensor, set_speed):
    set_speed(0.8, error_stops=2.5)
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=create_night_weather(4), sensor=DENOISING_SENSOR)
    simulation.run(12)
    uncertain_limit_s = camera.exposure.shutter_s
    (record,) = simulation.session.learning.memory.records
    assert record.kept_results[-1].claim.slow_subject_points >= -TUNING.max_slow_loss_points
    set_speed(0.8, error_stops=0.2)
    simulation.clock.sleep(86400)
    simulation.run(12)
    assert camera.exposure.shutter_s < uncertain_limit_s


def test_promising_limit_is_tried_at_night_despite_negative_value(start_sensor, set_speed, monkeypatch):
    """For fast subjects, the shutter is shortened at night but not by day, even if the policy values every action at
    -1.
    """
    monkeypatch.setattr(ExposureValues, "get_values", lambda _, state, actions: [-1.0] * len(actions))
    set_speed(1.5)
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=WEATHERS["clear"])
    simulation.run(12)
    assert not camera.writes
    camera.weather = replace(create_night_weather(1), is_infrared=True)
    simulation.run(12)
    assert camera.exposure.shutter_s < BASELINE_LIMIT_S


def test_baseline_shutter_is_restored_when_speed_estimate_drops(start_sensor, set_speed):
    set_speed(1.5)
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=create_night_weather(4), sensor=DENOISING_SENSOR)
    simulation.run(12)
    assert camera.exposure.shutter_s < BASELINE_LIMIT_S
    camera.writes.clear()
    set_speed(0.05)
    simulation.run(6)
    assert camera.writes == [{"shutter": camera.baseline_values["shutter"]}]


def test_loss_against_abandoned_limit_blocks_no_trial(start_sensor, set_speed):
    """After slower subjects have returned the shutter to its baseline, fast subjects get a short limit again the next
    day.
    """
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=create_night_weather(4), sensor=DENOISING_SENSOR)
    for heights_per_s in (1.2, 0.5, 0.2):
        set_speed(heights_per_s)
        simulation.run(12)
    assert camera.exposure.shutter_s == BASELINE_LIMIT_S
    set_speed(3)
    simulation.clock.sleep(86400)
    simulation.run(12)
    assert camera.exposure.shutter_s < 1 / 15


def test_claim_follows_speed_without_write(start_sensor, set_speed):
    """The reported gain falls when the subjects slow down, and no further write is made."""
    set_speed(0.9)
    camera, simulation = start_sensor(
        SHUTTER_ONLY_OPTIONS | {"ranges": {"shutter": ["1/30", "1/30"]}}, weather=create_night_weather(0.5)
    )
    simulation.run(12)
    earlier_points = load_assessment(simulation).gain_points
    set_speed(0.5)
    simulation.run(4)
    assert 0 < load_assessment(simulation).gain_points < earlier_points
    assert len(camera.writes) == 1


@pytest.mark.parametrize("is_night_visible", [True, False])
def test_shutter_claim_expires_if_daylight_is_undetectable(start_sensor, set_speed, is_night_visible):
    """After `review_interval_s`, the shutter is excluded from the reported gain only if night and day look the same."""
    set_speed(1.5)
    sensor = Sensor() if is_night_visible else Sensor(full_well_e=200_000)
    _, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=create_night_weather(1), sensor=sensor)
    simulation.run(16)
    assert load_assessment(simulation).gain_points > 5
    simulation.clock.sleep(TUNING.review_interval_s)
    simulation.run(4)
    has_uncounted_controls = bool(load_assessment(simulation).uncounted)
    assert has_uncounted_controls != is_night_visible


def test_reported_gain_is_within_reported_interval(start_sensor):
    _, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=create_night_weather(0.5))
    simulation.run(12)
    assessment = load_assessment(simulation)
    lower_points, upper_points = assessment.gain_interval_points
    assert lower_points < assessment.gain_points < upper_points


def test_daytime_limit_stays_when_scene_drifts_during_trial(start_sensor, set_speed, monkeypatch):
    estimate_gain = ShutterComparison.estimate_gain
    drift_claim = Claim(points=-4, detail_points=-4)

    def estimate_gain_with_drift(*arguments):
        """Returns the real shutter gain estimate, with a loss of 4 detail points added."""
        return estimate_gain(*arguments).add_claim(drift_claim)

    monkeypatch.setattr(ShutterComparison, "estimate_gain", estimate_gain_with_drift)
    set_speed(1.2)
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=WEATHERS["clear"])
    simulation.run(12)
    assert camera.exposure.shutter_s < BASELINE_LIMIT_S
    assert load_assessment(simulation).gain_points == 0


def test_night_detected_only_by_darkening_gets_shutter_trial(start_sensor, set_speed, monkeypatch):
    # A strong noise filter hides the sensor's gain in the same way.
    monkeypatch.setattr("camtuner.scene.conditions.has_high_gain", lambda *_: False)
    set_speed(3)
    options = {"locked": list_controls_except("shutter", "brightness")}
    sensor = Sensor(full_well_e=200_000, max_gain_stops=5)
    camera, simulation = start_sensor(options, weather=WEATHERS["clear"], sensor=sensor)
    simulation.run(12)
    camera.weather = create_night_weather(5)
    simulation.run(24)
    record = simulation.session.learning.memory.records[0]
    assert record.classified_condition == "normal"
    assert camera.exposure.shutter_s < BASELINE_LIMIT_S


def test_daytime_limit_is_evaluated_again_when_noise_filter_hides_night(start_sensor, set_speed):
    set_speed(0.45, error_stops=1.2)
    sensor = Sensor(full_well_e=200_000, max_gain_stops=9, smoothing=0, gain_smoothing_px=4)
    camera, simulation = start_sensor(SHUTTER_ONLY_OPTIONS, weather=WEATHERS["clear"], sensor=sensor)
    simulation.run(12)
    assert ReasonCode.READY_FOR_DUSK in [entry.event.code for entry in simulation.entries]
    camera.writes.clear()
    for stops in range(10):
        camera.weather = replace(WEATHERS["clear"], required_exposure_s=0.02 * 2**stops)
        simulation.run(16)
    assert {"shutter": camera.baseline_values["shutter"]} in camera.writes


@pytest.mark.parametrize("caps", [{}, {"video_size_ratio": 1.5}, {"size_growth_percent": 10}], ids=str)
def test_video_size_satisfies_cap_and_matches_claim(start_sensor, set_speed, caps):
    """The measured H.264 size ratio is within `caps.video_size_ratio`, and within a factor of 1.4 of the reported
    ratio.
    """
    set_speed(2)
    sensor = Sensor(full_well_e=5000, max_gain_stops=8, smoothing=0)
    camera, simulation = start_sensor(
        SHUTTER_ONLY_OPTIONS | {"caps": caps}, weather=create_night_weather(0.4), sensor=sensor
    )
    baseline_bytes = measure_video_bytes(camera)
    simulation.run(12)
    size_ratio = measure_video_bytes(camera) / baseline_bytes
    assert size_ratio <= simulation.config.caps.video_size_ratio
    assert 1 / 1.4 < load_assessment(simulation).video_size_ratio / size_ratio < 1.4
    if not caps:
        assert size_ratio > 1.1


def test_speed_of_second_analytic_changes_claim(start_sensor, set_speed):
    """With the person and car analytics, the reported gain falls by over 5 points when the cars slow down."""
    set_speed(5, subject="car")
    _, simulation = start_sensor(
        SHUTTER_ONLY_OPTIONS | {"analytics": ["person", "car"]}, weather=create_night_weather(0.5)
    )
    simulation.run(12)
    earlier_points = load_assessment(simulation).gain_points
    set_speed(0.05, subject="car")
    simulation.run(6)
    assert load_assessment(simulation).gain_points < earlier_points - 5


def test_faster_subjects_get_shutter_trial_under_kept_adjustment(start_sensor, set_speed):
    set_speed(0.05)
    options = {"locked": ["gain", "exposure", "wdr", "defog", "denoise"]}
    camera, simulation = start_sensor(options, weather=replace(WEATHERS["fog"], required_exposure_s=0.3))
    simulation.run(16)
    assert camera.settings != NEUTRAL_ADJUSTMENT
    assert camera.exposure.shutter_s == BASELINE_LIMIT_S
    set_speed(3)
    simulation.run(16)
    assert camera.exposure.shutter_s < BASELINE_LIMIT_S


def test_low_size_cap_disables_daytime_limit(start_sensor, set_speed):
    """With a `video_size_ratio` cap of 1.1, the camera keeps its baseline in daylight, without a shutter limit for
    dusk.
    """
    set_speed(2)
    camera, simulation = start_sensor(
        SHUTTER_ONLY_OPTIONS | {"caps": {"video_size_ratio": 1.1}}, weather=WEATHERS["clear"]
    )
    simulation.run(12)
    assert camera.read_settings() == camera.baseline_values


def test_inactive_limit_reports_unknown_size_after_noise_rises(start_sensor, set_speed):
    """The reported `video_size_ratio` is 1 while the shutter limit has no effect by day, and None once the scene
    darkens.
    """
    set_speed(2)
    camera, simulation = start_sensor(
        SHUTTER_ONLY_OPTIONS, weather=create_night_weather(0.001), sensor=Sensor(smoothing=0)
    )
    simulation.run(12)
    assert load_assessment(simulation).video_size_ratio == 1
    camera.weather = create_night_weather(0.2)
    simulation.run(3)
    assert load_assessment(simulation).video_size_ratio is None
