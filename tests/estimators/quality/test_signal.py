"""Tests of the signal and noise measurements, and of the models that predict from them."""

import cv2
import numpy as np
import pytest

from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.scene.signal_comparison import measure_consistent_changes, measure_quality_features
from estimators.quality.signal import TileSignal, select_static_tiles
from estimators.quality.signal_features import summarize_quality
from estimators.quality.signal_models import SHUTTER_FRACTIONS, predict_detections, predict_shutter_fractions
from tests.sensors import create_night_weather
from virtual_camera.imaging.sensor import Exposure, Sensor


def add_noise(image, deviation, rng):
    """Returns `image` plus Gaussian noise with the standard deviation `deviation`, equal in all three channels."""
    noise = rng.normal(0, deviation, image.shape[:2])[..., None]
    return np.rint(image + noise).clip(0, 255).astype(np.uint8)


def measure_features(frames):
    """Returns the quality features of consecutive `frames` of one scene, with equal weight for all static tiles."""
    signal = TileSignal.measure(frames)
    static_tiles = select_static_tiles([signal])
    return summarize_quality(signal, static_tiles, np.ones(signal.shape, np.float32))


def capture_features(scene, sensor, weather, max_shutter_s):
    """Returns the quality features of two JPEG frames that `sensor` captures with the shutter limit `max_shutter_s`."""
    rng = np.random.default_rng(round(1 / max_shutter_s))
    exposure = Exposure(max_shutter_s)
    metering = sensor.compute_metering(scene, weather, exposure)
    frames = [sensor.capture(scene, weather, exposure, metering, rng) for _ in range(2)]
    return measure_features([decode_jpeg(encode_jpeg(frame)) for frame in frames])


def predict_stationary_fraction(features):
    """Returns the predicted fraction of detections retained for a stationary person who is 90 pixels tall."""
    return predict_detections(features, np.array([90]), 640, is_car=False).stationary_fractions[0]


@pytest.mark.parametrize("seed", range(3))
def test_noise_does_not_add_to_signal(street_image, seed):
    """Adding noise to frames leaves the measured signal within 10%, and the measured noise matches the added variance
    within 20%.
    """
    rng = np.random.default_rng(seed)
    scene = street_image // 2 + 64
    deviation = rng.uniform(3, 10)
    clean = TileSignal.measure([scene, scene])
    noisy = TileSignal.measure([add_noise(scene, deviation, rng) for _ in range(3)])
    assert noisy.signal[:3].mean(axis=(1, 2)) == pytest.approx(clean.signal[:3].mean(axis=(1, 2)), rel=0.1)
    assert noisy.noise[0].mean() == pytest.approx(deviation**2, rel=0.2)


def test_repeated_frame_does_not_lower_noise(street_image):
    rng = np.random.default_rng(0)
    first_frame = add_noise(street_image, 5, rng)
    second_frame = add_noise(street_image, 5, rng)
    expected_noise = TileSignal.measure([first_frame, second_frame]).noise
    assert TileSignal.measure([first_frame, first_frame, second_frame]).noise == pytest.approx(expected_noise)


@pytest.mark.parametrize(("new_deviations", "is_consistent"), [((3, 7), False), ((6, 7), True)])
def test_noise_change_counts_only_if_all_pairs_agree(street_image, new_deviations, is_consistent):
    rng = np.random.default_rng(0)

    def measure_noisy_pair(deviation):
        """Returns the `TileSignal` of two street images with independent Gaussian noise of `deviation`."""
        return TileSignal.measure([add_noise(street_image, deviation, rng) for _ in range(2)])

    old_signals = [measure_noisy_pair(deviation) for deviation in (3, 4)]
    new_signals = [measure_noisy_pair(deviation) for deviation in new_deviations]
    changes = measure_consistent_changes(old_signals, new_signals, None, None)
    assert (np.abs(changes).max() > 0.1) == is_consistent


def test_passing_subject_does_not_change_comparison(street_image):
    """A subject that appears in one frame changes the predicted fraction of retained detections by at most 0.02."""
    rng = np.random.default_rng(0)
    empty_frames = [add_noise(street_image, 4, rng) for _ in range(2)]
    subject_frames = [add_noise(street_image, 4, rng) for _ in range(2)]
    subject_frames[1][80:200, 300:350] = 20
    signals = [TileSignal.measure(empty_frames), TileSignal.measure(subject_frames)]
    empty_features, subject_features = map(np.array, measure_quality_features(signals, None, None))
    expected_fraction = predict_stationary_fraction(empty_features)
    assert predict_stationary_fraction(subject_features) == pytest.approx(expected_fraction, abs=0.02)


@pytest.mark.parametrize("shape", [(16, 16), (33, 700), (271, 639)], ids=str)
@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_frames_give_finite_features(shape, level):
    frame = np.full((*shape, 3), level, np.uint8)
    assert np.isfinite(measure_features([frame] * 2)).all()


def test_smoothing_lowers_score_despite_reducing_noise(street_image):
    rng = np.random.default_rng(0)
    frames = [add_noise(street_image, 4, rng) for _ in range(2)]
    smoothed_frames = [cv2.GaussianBlur(frame, (0, 0), 3) for frame in frames]
    original_fraction = predict_stationary_fraction(measure_features(frames))
    smoothed_fraction = predict_stationary_fraction(measure_features(smoothed_frames))
    assert smoothed_fraction < original_fraction - 0.1


@pytest.mark.parametrize("smoothing", [0, 1])
@pytest.mark.parametrize(("required_exposure_s", "expected_fraction"), [(0.002, 0), (3, 1)], ids=["day", "night"])
def test_shutter_time_is_inferred_from_response(street_image, smoothing, required_exposure_s, expected_fraction):
    """From frames at limits of 1/6 s and 1/30 s, the model infers that the real shutter time followed the limit at
    night, and did not by day.
    """
    sensor = Sensor(full_well_e=8000, max_gain_stops=7, smoothing=smoothing)
    weather = create_night_weather(required_exposure_s)
    long_shutter_features = capture_features(street_image, sensor, weather, 1 / 6)
    short_shutter_features = capture_features(street_image, sensor, weather, 1 / 30)
    probabilities = predict_shutter_fractions(long_shutter_features, short_shutter_features, 1 / 6, 1 / 30)
    assert probabilities @ SHUTTER_FRACTIONS == pytest.approx(expected_fraction, abs=0.25)
