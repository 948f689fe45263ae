"""Tests the metering of plates: their luminance from clipped and unclipped samples, and the scene level."""

import numpy as np
import pytest

from camtuner.scene.signal_comparison import get_scene_level, measure_quality_features
from camtuner.scene.subjects.frames import TimedFrame, reduce_image
from camtuner.scene.subjects.luminance import MAX_SAMPLE_COUNT, LuminanceSample, estimate_luminance
from camtuner.scene.subjects.metering import measure_scene_level
from camtuner.scene.subjects.model import SubjectHistory, SubjectModel
from camtuner.scene.subjects.tracks import Box, Track
from estimators.quality.signal import TileSignal


def estimate_median(stops_values, *, is_clipped=False):
    """Returns the median luminance that infrared samples with `stops_values` give."""
    samples = [LuminanceSample(stops=stops, is_clipped=is_clipped, is_infrared=True) for stops in stops_values]
    return np.median(estimate_luminance(samples, is_infrared=True))


@pytest.mark.parametrize("seed", range(5))
def test_luminance_converges_to_samples(seed):
    rng = np.random.default_rng(seed)
    true_stops = rng.uniform(3, 10)
    assert estimate_median(rng.normal(true_stops, 0.4, 12)) == pytest.approx(true_stops, abs=0.6)


def test_low_clipped_samples_keep_prior():
    assert estimate_median([2.5] * 5, is_clipped=True) == pytest.approx(estimate_median([]), abs=0.2)


def test_high_clipped_samples_raise_estimate_above_bound():
    assert estimate_median([8] * 5, is_clipped=True) > 8.3


def test_luminance_ignores_one_outlier():
    assert estimate_median([5, 5, 5, 5, 11]) == pytest.approx(5, abs=0.4)


def test_recent_samples_outweigh_old_ones():
    assert estimate_median([7] * 8 + [4] * 8) == pytest.approx(4, abs=0.5)


def test_infrared_samples_survive_daylight_and_reload():
    model = SubjectModel()
    for is_infrared, scene_level in ((True, 10), (False, 100)):
        model.set_infrared(is_infrared=is_infrared)
        for _ in range(3 * MAX_SAMPLE_COUNT):
            model.add_plate_level(160, scene_level)
    assert len(model.history.plate_luminances) == 2 * MAX_SAMPLE_COUNT

    reloaded_model = SubjectModel(SubjectHistory.model_validate_json(model.history.model_dump_json()))
    assert np.median(reloaded_model.get_estimates(0)["plate"].luminance_stops) == pytest.approx(1.5, abs=0.3)
    reloaded_model.set_infrared(is_infrared=True)
    assert np.median(reloaded_model.get_estimates(0)["plate"].luminance_stops) == pytest.approx(8.8, abs=0.3)


@pytest.mark.parametrize("position_weights", [None, np.float32([[0, 0], [0, 1]])])
def test_scene_level_matches_quality_features(street_image, position_weights):
    (features,) = measure_quality_features([TileSignal.measure([street_image] * 2)], None, position_weights)
    frame = TimedFrame(reduce_image(street_image), 0)
    level = measure_scene_level([frame], street_image.shape, np.ones(frame.levels.shape, bool), position_weights)
    assert level == pytest.approx(get_scene_level(features), rel=0.05)


@pytest.mark.parametrize(("carrier", "subject", "ratio"), [("car", "plate", 14), ("person", "face", 8)])
def test_carrier_tracks_give_prior_until_subject_is_measured(carrier, subject, ratio):
    model = SubjectModel()
    boxes = (Box(0.4, 0.3, 0.5, 0.7),)
    model.add_tracks([Track(carrier, 1.0, 0.4, boxes, object_id=f"a{index}") for index in range(20)], 0)
    assert model.get_estimates(0)[subject].median_speed == pytest.approx(ratio, rel=0.05)
    assert np.median(model.get_estimates(0)[subject].heights) == pytest.approx(0.4 / ratio, rel=0.05)

    model.add_tracks([Track(subject, 4.0, 0.1, boxes, object_id=f"b{index}") for index in range(40)], 0)
    assert model.get_estimates(0)[subject].median_speed == pytest.approx(4, rel=0.1)
