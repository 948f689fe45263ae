"""Tests the gain estimates and the cost thresholds that decide whether to write, keep or restore settings."""

import numpy as np
import pytest

from camtuner.control.acceptance import Gain, WriteCosts, estimate_measured_gain, estimate_previewed_gain
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.previews import Frame, PreviewMetrics, Previews

TUNED_ADJUSTMENT = ImageAdjustment(80, 80)
EMPTY_IMAGE = np.empty((0, 0, 3), np.uint8)
"""The image of frames whose metrics are all preset, so that no preview is rendered."""
DEFAULT_METRICS = PreviewMetrics(
    score=0, quality=100, shadows=0, highlights=0, level=120, spread=50, colour=30, bits_per_pixel=1
)


def create_previews(adjustment, neutral_scores, tuned_scores):
    """Returns previews of frames captured under `adjustment`, with one preset neutral and tuned score per frame."""
    frames = []
    for neutral_score, tuned_score in zip(neutral_scores, tuned_scores, strict=True):
        metrics_by_adjustment = {
            NEUTRAL_ADJUSTMENT: DEFAULT_METRICS._replace(score=neutral_score),
            TUNED_ADJUSTMENT: DEFAULT_METRICS._replace(score=tuned_score),
        }
        frames.append(Frame(EMPTY_IMAGE, adjustment, ResponseModel(), cached_metrics=metrics_by_adjustment))
    return Previews(frames, estimator=None)


@pytest.mark.parametrize(
    ("gains_points", "is_well_exposed", "is_accepted"),
    [
        ((3, 3.5, 4), True, True),
        ((1, 1, 1), False, False),
        ((-2, 1, 12), False, False),
        ((2, 2, 2), False, True),
        ((2, 2, 2), True, False),
    ],
    ids=["clear", "small", "noisy", "sufficient in poor lighting", "insufficient in good lighting"],
)
def test_gain_minus_error_must_exceed_cost(gains_points, is_well_exposed, is_accepted):
    previews = create_previews(NEUTRAL_ADJUSTMENT, (0, 0, 0), gains_points)
    gain = estimate_previewed_gain(previews, TUNED_ADJUSTMENT, NEUTRAL_ADJUSTMENT)
    costs = WriteCosts.create(1.5, is_well_exposed=is_well_exposed)
    assert gain.exceeds(costs.first_write) == is_accepted


@pytest.mark.parametrize(
    ("gain_points", "is_written", "is_restored"), [(2, True, False), (1, False, False), (0.1, False, True)]
)
def test_write_and_restore_thresholds_have_hysteresis(gain_points, is_written, is_restored):
    """A large gain justifies a write, a tiny one justifies a restore, and an intermediate one justifies neither."""
    gain = Gain(gain_points, 0.1)
    costs = WriteCosts.create(1.5)
    assert gain.exceeds(costs.first_write) == is_written
    assert gain.invert().exceeds(costs.restore) == is_restored


def test_unpreviewable_write_is_measured_on_real_frames_only():
    """With `is_previewable=False`, `estimate_measured_gain` uses the captured frames' scores, and ignores the
    previews'.
    """
    old_previews = create_previews(NEUTRAL_ADJUSTMENT, (0, 0, 0), (5, 5, 5))
    new_previews = create_previews(TUNED_ADJUSTMENT, (-6, -6, -6), (-1, -1, -1))
    assert estimate_measured_gain(old_previews, new_previews, is_previewable=False) == Gain(-1, 1)
