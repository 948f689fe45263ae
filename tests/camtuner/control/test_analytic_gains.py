"""Tests the limit on one analytic's loss over a chain of exposure trials, and the bound on a reported gain."""

from camtuner.config.caps import Caps
from camtuner.control.analytic_gains import sum_analytic_gains
from camtuner.control.claim import Claim
from camtuner.control.constraints import find_analytic_violation
from camtuner.control.memory import TrialResult
from camtuner.core.controls.settings import Settings
from camtuner.scene.reward import SubjectReward
from camtuner.scene.statistics import FrameStatistics


def find_chain_violation(*plate_gains_points):
    """Returns the violation of a chain of trials, each of which gains for person and has the given gain for plate."""
    statistics = FrameStatistics(*[0] * len(FrameStatistics._fields))
    results = [
        TrialResult("wdr on", Settings({}), statistics, analytic_gains_points={"person": 9, "plate": points})
        for points in plate_gains_points
    ]
    return find_analytic_violation(sum_analytic_gains(results, SubjectReward({"person": 1, "plate": 1})), Caps())


def test_small_losses_add_up_to_violation():
    assert find_chain_violation(-0.4) is None
    assert find_chain_violation(-0.4, -0.4) == "costs plate 0.8 points"


def test_earlier_gain_covers_later_loss():
    assert find_chain_violation(20, -3) is None


def test_reported_gain_stays_within_scale():
    claim = Claim(points=106, blur_points=106)
    assert claim.reported_points == 100
    assert claim.interval_points[1] == 100
