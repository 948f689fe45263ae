"""Attributes the gain of exposure trials to each of a camera's analytics, for `caps.analytic_loss_points`."""

from collections.abc import Sequence

from camtuner.control.memory import TrialResult
from camtuner.scene.reward import SubjectReward


def sum_analytic_gains(results: Sequence[TrialResult], reward: SubjectReward) -> dict[str, float]:
    """Maps each analytic to its total gain, in points, from the exposure trials in `results` that had an effect."""
    effective_results = [result for result in results if result.has_effect]
    totals = {}
    for analytic, analytic_reward in reward.split_by_analytic().items():
        comparisons = (result.comparison for result in effective_results if result.comparison)
        limit_points = sum(comparison.estimate_gain(analytic_reward).points for comparison in comparisons)
        other_points = sum(result.analytic_gains_points.get(analytic, 0) for result in effective_results)
        totals[analytic] = limit_points + other_points
    return totals
