"""Tests the audit's statistics on generated detections."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.tools.audit.verdict import PairedDifference, compute_confidence_interval, split_boxes_by_motion

STATIONARY_BOX = [5.0, 5, 20, 60]
ARM_NAMES = ("owner", "tuned")


def generate_box_pairs(rng, mean_moving_counts, stationary_counts):
    """Returns the detected boxes of 12 pairs of blocks, with three frames for each arm of a pair.

    Both count arguments give the boxes per frame, first for the baseline arm and then for the tuned arm.
    """

    def generate_frame_boxes(arm_index):
        """Returns a Poisson-distributed number of boxes at random positions, and then the stationary boxes."""
        moving_count = rng.poisson(mean_moving_counts[arm_index])
        moving_boxes = [[*rng.uniform(50, 900, 2), 20, 60] for _ in range(moving_count)]
        jittered_box = STATIONARY_BOX + rng.normal(0, 0.4, 4)
        stationary_boxes = [jittered_box] * stationary_counts[arm_index]
        return np.array(moving_boxes + stationary_boxes).reshape(-1, 4)

    return [
        {name: [generate_frame_boxes(arm_index) for _ in range(3)] for arm_index, name in enumerate(ARM_NAMES)}
        for _ in range(12)
    ]


@pytest.mark.parametrize(
    ("mean_moving_counts", "stationary_counts", "expected_moving_verdict", "expected_stationary_verdict"),
    [
        ((2, 6), (0, 0), "gain", "no evidence yet"),
        ((6, 2), (1, 1), "loss", "no evidence yet"),
        ((3, 3), (0, 1), "no evidence yet", "gain"),
        ((0, 0), (0, 0), "no evidence yet", "no evidence yet"),
    ],
)
def test_verdict_separates_moving_and_stationary_boxes(
    mean_moving_counts, stationary_counts, expected_moving_verdict, expected_stationary_verdict
):
    box_pairs = generate_box_pairs(np.random.default_rng(0), mean_moving_counts, stationary_counts)
    detections = split_boxes_by_motion(box_pairs)
    assert PairedDifference.from_detections(detections, "moving").verdict == expected_moving_verdict
    assert PairedDifference.from_detections(detections, "still").verdict == expected_stationary_verdict


@pytest.mark.parametrize("pair_count", [8, 12, 20])
def test_confidence_interval_rarely_reports_gain_for_increasing_traffic(pair_count):
    """The traffic grows from block to block, and the order of the arms within each pair is random."""
    rng = np.random.default_rng(pair_count)
    false_gain_count = 0
    for _ in range(400):
        block_counts = rng.poisson(np.arange(2 * pair_count) * 3)
        first_block_counts, second_block_counts = block_counts.reshape(-1, 2).T
        order_signs = rng.choice([-1, 1], pair_count)
        lower_bound, _ = compute_confidence_interval((second_block_counts - first_block_counts) * order_signs)
        false_gain_count += lower_bound > 0
    assert false_gain_count <= 6


@given(st.lists(st.integers(-20, 20), min_size=1, max_size=13), st.integers(-5, 5))
def test_confidence_interval_contains_mean_and_shifts_with_data(differences, shift):
    """Also checks that there is no interval for fewer than 8 differences."""
    differences = np.array(differences, float)
    if len(differences) < 8:
        assert compute_confidence_interval(differences) is None
        return
    lower_bound, upper_bound = compute_confidence_interval(differences)
    assert lower_bound - 1e-6 <= differences.mean() <= upper_bound + 1e-6
    expected_interval = (lower_bound + shift, upper_bound + shift)
    assert compute_confidence_interval(differences + shift) == pytest.approx(expected_interval, abs=1e-6)
