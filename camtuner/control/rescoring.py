"""Rescores a lighting condition's shutter trials when the subjects' speeds or luminance change. It needs no write."""

from dataclasses import replace

from camtuner.agent.exposure_actions import get_shutter_limit_s
from camtuner.agent.exposure_values import calculate_blur_gains
from camtuner.config.tuning import TUNING
from camtuner.control.acceptance import WriteCosts
from camtuner.control.analytic_gains import sum_analytic_gains
from camtuner.control.constraints import find_analytic_violation, relax_caps
from camtuner.control.context import PlanningContext
from camtuner.control.forecast import calculate_forecast_gains
from camtuner.control.memory import LightingRecord, TrialResult
from camtuner.core.events import ReasonCode
from camtuner.scene.reward import SubjectReward


def needs_rescoring(record: LightingRecord, reward: SubjectReward) -> bool:
    """Returns whether `record` was never scored, or the subjects in `reward` have changed much since."""
    if record.speed_ranges is None or _has_luminance_changed(record, reward):
        return True
    return max(map(abs, reward.list_speed_changes(record.speed_ranges))) >= TUNING.speed_change_stops


def rescore_record(context: PlanningContext) -> None:
    """Recalculates the gains of the shutter trials in `context.record` for the current subject speeds.

    Kept limits that now lose are discarded. Failed trials that would now gain are discarded too, so that the planner
    can repeat them.
    """
    record = context.record
    reward = context.reward
    earlier_ranges = record.speed_ranges
    has_luminance_changed = _has_luminance_changed(record, reward)
    record.speed_ranges = reward.speed_ranges
    record.plate_luminance_stops = reward.plate_luminance_stops
    context.camera.model.has_unsaved_changes = True
    has_legacy_limit = any(
        result.control == "shutter" and result.has_effect and not result.comparison for result in record.kept_results
    )
    if has_legacy_limit:
        # An earlier release kept the limit for an assumed speed, and stored no measurements to rescore.
        record.discard_results(record.results[1:])
        return
    if earlier_ranges is None or "shutter" not in record.baseline:
        return

    record.completed_at_s = None
    if has_luminance_changed or max(reward.list_speed_changes(earlier_ranges)) > 0:
        losses = [result for result in record.results if result.comparison and result.failure == ReasonCode.LOSS]
        record.discard_results([result for result in losses if _should_repeat_trial(result, context)])
        if _can_exposure_gain_justify_search(context):
            record.discard_adjustments()
    limit_indices = [
        index for index, result in enumerate(record.kept_results) if result.comparison and result.has_effect
    ]
    for index in limit_indices:
        _rescore_result(record.kept_results[index], record.kept_results[index - 1], context)
    # A later limit may still gain although an intermediate one no longer does.
    for index in reversed(limit_indices):
        if _should_keep_result(record.kept_results[index], context):
            return
        record.discard_results(record.kept_results[index:])


def _has_luminance_changed(record: LightingRecord, reward: SubjectReward) -> bool:
    """Returns whether the plates' luminance in `reward` differs much from the one that `record` was scored for."""
    change_stops = (reward.plate_luminance_stops or 0) - (record.plate_luminance_stops or 0)
    return abs(change_stops) >= TUNING.luminance_change_stops


def _can_exposure_gain_justify_search(context: PlanningContext) -> bool:
    """Returns whether another shutter limit could gain more than a new search of the image controls costs."""
    limit_s = get_shutter_limit_s(context.record.kept_results[-1].settings)
    gains_points = calculate_blur_gains(context.reward, 100, limit_s) | (calculate_forecast_gains(context) or {})
    search_cost_points = TUNING.max_group_write_count * TUNING.write_cost_points
    is_tunable = bool(context.observation.allowed_values.get("shutter"))
    return is_tunable and max(gains_points.values()) > search_cost_points


def _rescore_result(result: TrialResult, previous_result: TrialResult, context: PlanningContext) -> None:
    """Recalculates the claim (reported gain) of the shutter trial `result`, and updates all later kept results."""
    assert result.comparison
    record = context.record
    gain = result.comparison.estimate_gain(context.reward)
    old_claim = result.claim
    new_claim = previous_result.claim.add_claim(gain)
    for other in record.kept_results[record.kept_results.index(result) :]:
        record.replace_result(other, replace(other, claim=other.claim.replace_part(old_claim, new_claim)))


def _should_keep_result(result: TrialResult, context: PlanningContext) -> bool:
    """Returns whether a rescored shutter limit still gains after its size cost, and is safe for slow subjects."""
    if find_analytic_violation(
        sum_analytic_gains(context.record.list_chain(result.settings), context.reward),
        relax_caps(context.camera.config.caps),
    ):
        return False
    net_points = result.claim.points - context.size_budget.get_cost(1, result.video_size_ratio)
    costs = WriteCosts.create(context.camera.config.least_gain_points)
    return net_points > costs.restore and result.claim.slow_subject_points >= -TUNING.max_slow_loss_points


def _should_repeat_trial(result: TrialResult, context: PlanningContext) -> bool:
    """Returns whether a failed shutter trial would now outweigh two write costs, and is safe for slow subjects."""
    assert result.comparison
    gain = result.comparison.estimate_gain(context.reward)
    net_points = gain.points - context.size_budget.get_cost(1, result.video_size_ratio)
    return net_points > TUNING.failed_trial_cost_points and gain.slow_subject_points >= -TUNING.max_slow_loss_points
