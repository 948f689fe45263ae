"""Tests of the shipped face recognition model, on frames of the simulated sensor."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from estimators.quality.signal import TileSignal, select_static_tiles
from estimators.quality.signal_features import summarize_quality
from estimators.quality.signal_models import load_blur_curves, predict_recognitions
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import sample_weather

SKIN_LEVEL_STOPS = -2.0


@cache
def measure_features(gain):
    """Returns the features of a correctly exposed scene whose light requires `gain`. More gain means more noise."""
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.integers(40, 180, (18, 32, 3), np.uint8), (512, 288), interpolation=cv2.INTER_NEAREST)
    weather = replace(sample_weather("clear", rng), required_exposure_s=gain / 30)
    sensor = Sensor(full_well_e=4096, max_gain_stops=8, smoothing=0)
    exposure = Exposure(1 / 30)
    metering = sensor.compute_metering(scene, weather, exposure)
    frames = [decode_jpeg(encode_jpeg(sensor.capture(scene, weather, exposure, metering, rng), 90)) for _ in range(2)]
    signal = TileSignal.measure(frames)
    return summarize_quality(signal, select_static_tiles([signal]), np.ones(signal.shape, np.float32))


def predict_probabilities(gain=2, heights_px=80, level_stops=SKIN_LEVEL_STOPS, lost_stops=0, blurs_heights=0):
    curve = predict_recognitions("face", measure_features(gain), *map(np.array, (heights_px, level_stops, lost_stops)))
    return curve.compute_retained_fractions(np.array(blurs_heights))


def test_probability_falls_with_blur():
    probabilities = predict_probabilities(blurs_heights=[0, 0.05, 0.1, 0.2, 0.4])
    assert (np.diff(probabilities) < 0).all()
    assert probabilities[0] > 0.9
    assert probabilities[-1] < 0.1


def test_probability_falls_with_noise():
    probabilities = np.array([predict_probabilities(gain, heights_px=45) for gain in (2, 16, 64, 256)])
    assert (np.diff(probabilities) < 0).all()
    assert probabilities[-1] < probabilities[0] / 2


@pytest.mark.parametrize("gain", [2, 64])
def test_probability_rises_with_height(gain):
    probabilities = predict_probabilities(gain, heights_px=[20, 28, 40, 60, 100])
    assert (np.diff(probabilities) > 0).all()
    assert probabilities[0] < 0.35


@pytest.mark.parametrize("level_stops", [-9, 3])
def test_underexposed_or_clipped_face_is_not_recognised(level_stops):
    assert predict_probabilities(gain=16, level_stops=level_stops) < 0.15


def test_forecast_falls_with_lost_light():
    probabilities = predict_probabilities(gain=16, lost_stops=[0, 2, 4, 6])
    assert (np.diff(probabilities) < 0).all()


def test_typical_blur_curve_halves_near_one_eye_width():
    curve = load_blur_curves()["face"]
    assert 0.08 < curve.half_heights < 0.2
    assert 2 < curve.steepness < 8
