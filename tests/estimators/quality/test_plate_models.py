"""Tests of the shipped plate recognition model, and of the pipeline that labels the plate models' data."""

import cv2
import numpy as np
import pytest

from estimators.quality.signal_models import load_blur_curves, predict_recognitions
from estimators.training.plates.estimator_labels import EstimatorSceneTask
from estimators.training.plates.subject import PlateSubject
from estimators.training.signal.recognition import SiteTask
from estimators.training.signal.recognition_evaluation import predict_site_rates


@pytest.fixture(scope="module")
def background_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("backgrounds") / "blocks.jpg"
    blocks = np.random.default_rng(0).integers(40, 180, (18, 32, 3), np.uint8)
    cv2.imwrite(str(path), cv2.resize(blocks, (640, 360), interpolation=cv2.INTER_NEAREST))
    return path


@pytest.fixture(scope="module")
def sites(background_path):
    subject = PlateSubject()
    return [SiteTask(background_path, (seed,), is_test=True, subject_count=12).run(subject) for seed in range(3)]


def test_predictions_match_simulated_reads(sites):
    true_rates = np.array([site["is_recognised"].mean(axis=1) for site in sites])
    predicted_rates = np.array([predict_site_rates("plate", site) for site in sites])
    assert np.abs(predicted_rates - true_rates).mean() < 0.5 * np.abs(true_rates.mean() - true_rates).mean()


def test_curve_has_broadcast_shape(sites):
    curve = predict_recognitions("plate", sites[0]["features"][0], np.full((2, 1, 1), 25), np.zeros((3, 1)), np.ones(4))
    assert curve.stationary_fractions.shape == (2, 3, 4)
    assert np.shape(curve.blur.half_heights) == (2, 3, 4)


def test_forecast_recovers_overexposed_plate_at_gain_limit(sites):
    site = min(sites, key=lambda site: site["exposure_stops"][0])
    assert site["exposure_stops"][3] < -1  # Auto-exposure has no gain left, so a shorter time darkens the plate.
    curve = predict_recognitions("plate", site["features"][3], np.array(28), np.array(5), np.array([0, 6]))
    current_probability, forecast_probability = curve.stationary_fractions
    assert current_probability < 0.1
    assert forecast_probability > 0.8


def test_typical_plate_is_lost_within_one_character_width():
    assert 0.15 < load_blur_curves()["plate"].half_heights < 0.47


def test_forecast_rows_pair_source_level_with_target_label():
    recognition_fitting = pytest.importorskip("estimators.training.signal.recognition_fitting")
    site = {
        "features": np.array([[10.0], [20.0]]),
        "shutter_times_s": np.array([1 / 30, 1 / 480]),
        "exposure_stops": np.array([0.0, -3.0]),
        "heights_px": np.array([25.0]),
        "level_stops": np.array([3.0]),
        "blurs_heights": np.zeros((2, 1)),
        "is_recognised": np.array([[False], [True]]),
    }
    rows = recognition_fitting.create_recognition_rows([site])
    assert rows.inputs[:, [0, 2, 3]].tolist() == [[10, 3, 0], [10, 3, 4], [20, 0, 0]]
    assert rows.is_recognised.tolist() == [False, True, True]


def test_estimator_scene_is_reproducible(background_path):
    task = EstimatorSceneTask(background_path, (0,), variant_count=2, plate_count=3)
    first_scene, second_scene = (task.run(PlateSubject()) for _ in range(2))
    assert first_scene["settings"][0].tolist() == [50, 50, 50, 50]
    np.testing.assert_array_equal(first_scene["features"], second_scene["features"])
