"""Tests of the detection accuracy metrics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators.analytics.base import Detections
from estimators.analytics.scoring import score_detections
from estimators.labels.ground_truth import GroundTruth

GROUND_TRUTH = GroundTruth(
    np.array([[0, 0, 10, 10], [50, 0, 10, 10], [100, 0, 50, 50]], float), np.array([False, False, True])
)
"""Two subjects, followed by one ignored region."""
SUBJECT_BOXES = GROUND_TRUTH.boxes[:2]
FALSE_POSITIVE_BOX = [200, 0, 9, 9]
BOX_IN_IGNORED_REGION = [110, 10, 9, 9]


def create_detections(*boxes, max_confidence=0.9):
    """Returns unnamed detections of `boxes`, whose confidences fall linearly from `max_confidence` to half of it."""
    confidences = np.linspace(max_confidence, max_confidence / 2, len(boxes))
    return Detections(np.array(boxes, float).reshape(-1, 4), confidences, np.array([]))


def score_single_image(*boxes):
    """Returns the metrics of detections of `boxes`, in descending order of confidence, against `GROUND_TRUTH`."""
    return score_detections([create_detections(*boxes)], [GROUND_TRUTH])


def compute_soft_f1(*rows):
    """Returns the soft F1 score against `GROUND_TRUTH`. Each row is left, top, width, height and confidence."""
    table = np.array(rows, float)
    detections = Detections(table[:, :4], table[:, 4], np.array([]))
    return score_detections([detections], [GROUND_TRUTH]).soft_f1


def assert_perfect_metrics(metrics):
    """Asserts that AP50, mAP and mean IoU are all 100%. Soft F1 is excluded, since it depends on the confidences."""
    assert metrics.ap50 == pytest.approx(100)
    assert metrics.mean_ap == pytest.approx(100)
    assert metrics.mean_iou == pytest.approx(100)


def test_score_is_100_for_perfect_detections_and_0_for_none():
    assert_perfect_metrics(score_single_image(*SUBJECT_BOXES))
    assert score_single_image() == (0, 0, 0, 0)


def test_score_reflects_missed_subject_and_inexact_box():
    metrics = score_single_image([50, 0, 10, 8])
    assert metrics.ap50 == pytest.approx(50, abs=0.5)
    assert metrics.mean_iou == pytest.approx(80, abs=0.5)


def test_confident_false_positive_lowers_score_only_outside_ignored_region():
    assert score_single_image(FALSE_POSITIVE_BOX, *SUBJECT_BOXES).ap50 == pytest.approx(200 / 3)
    assert_perfect_metrics(score_single_image(BOX_IN_IGNORED_REGION, *SUBJECT_BOXES))


def test_score_ranks_detections_across_images():
    """AP50 and mean IoU are computed over the detections of all images together, in order of confidence."""
    detections_by_image = [
        create_detections(*SUBJECT_BOXES, max_confidence=0.5),
        create_detections(),
        create_detections(FALSE_POSITIVE_BOX, [50, 0, 10, 8], max_confidence=0.2),
    ]
    metrics = score_detections(detections_by_image, [GROUND_TRUTH] * 3)
    assert metrics.ap50 == pytest.approx(100 * (1 / 3 + 3 / 4 / 6), abs=0.6)
    assert metrics.mean_iou == pytest.approx(280 / 3, abs=0.6)


@given(st.floats(0.05, 1), st.floats(0.05, 1))
def test_soft_f1_never_rewards_false_positive(true_positive_confidence, false_positive_confidence):
    """Soft F1 weights a true positive by its confidence, falls with any false positive, and is unchanged by a detection
    in an ignored region.
    """
    true_positive = [*SUBJECT_BOXES[0], true_positive_confidence]
    false_positive = [*FALSE_POSITIVE_BOX, false_positive_confidence]
    ignored_detection = [*BOX_IN_IGNORED_REGION, false_positive_confidence]
    baseline_score = compute_soft_f1(true_positive)
    assert baseline_score == pytest.approx(200 * true_positive_confidence / (2 + true_positive_confidence))
    assert compute_soft_f1(true_positive, false_positive) < baseline_score
    assert baseline_score == pytest.approx(compute_soft_f1(true_positive, ignored_detection))
