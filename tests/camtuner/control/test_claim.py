"""Tests how the reported gains of successive trials, and their errors, are combined."""

import pytest

from camtuner.control.claim import Claim

SHORTER_STEP = Claim(points=15, blur_points=45, detail_points=-30, speed_shortfall_points=10)
LONGER_STEP = Claim(points=10, blur_points=-10, detail_points=20, speed_shortfall_points=-4)
DIRECT_STEP = Claim(points=25, blur_points=35, detail_points=-10, speed_shortfall_points=6)


def test_opposite_shutter_steps_cancel_shared_errors():
    """Adding the claims of a shorter and a longer shutter step gives the direct step's slow-subject gain, and a smaller
    error.
    """
    claim = SHORTER_STEP.add_claim(LONGER_STEP)
    assert claim.slow_subject_points == pytest.approx(DIRECT_STEP.slow_subject_points)
    assert claim.slow_subject_points > SHORTER_STEP.slow_subject_points + LONGER_STEP.slow_subject_points
    assert claim.error_points < SHORTER_STEP.error_points


def test_independent_errors_add_in_quadrature():
    claim = Claim().add_gain(10, error_points=3).add_gain(5, error_points=4)
    assert claim.error_points == pytest.approx(5)


def test_image_gain_does_not_offset_slow_subject_loss():
    """`Claim.add_gain` leaves `slow_subject_points` unchanged."""
    assert SHORTER_STEP.add_gain(20, error_points=1).slow_subject_points == SHORTER_STEP.slow_subject_points


def test_replace_part_preserves_later_trials():
    """`Claim.replace_part` replaces one trial's contribution, and keeps the gain that was added after it."""
    claim = SHORTER_STEP.add_gain(5, error_points=2)
    assert claim.replace_part(SHORTER_STEP, DIRECT_STEP) == DIRECT_STEP.add_gain(5, error_points=2)
