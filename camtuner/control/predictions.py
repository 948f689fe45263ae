"""Predicts the best settings in observe mode, which allows no trial. No tuning decision depends on the result."""

import math
from collections.abc import Sequence

import numpy as np

from camtuner.agent.exposure_actions import get_action_control, get_shutter_limit_s
from camtuner.config.tuning import TUNING
from camtuner.control.acceptance import WriteCosts
from camtuner.control.claim import Claim
from camtuner.control.context import Candidate, PlanningContext
from camtuner.control.forecast import calculate_forecast_points
from camtuner.control.memory import Prediction
from camtuner.control.planners.exposure_rules import is_auto_exposure_saturated, list_safe_actions
from camtuner.control.shutter_comparison import ShutterComparison, ShutterSide
from camtuner.scene.signal_comparison import scale_noise_features
from estimators.quality.signal_models import SHUTTER_FRACTIONS

NOISE_EXPONENTS = (0.5, 1.0)
"""Powers of the shutter reduction with which noise grows: if it is all shot noise, and if it is all read noise."""


def store_predictions(candidates: Sequence[Candidate] | None, context: PlanningContext) -> None:
    """Stores the predictions for observe mode's `candidates` in the lighting record. None removes the predictions."""
    predictions = None if candidates is None else _list_predictions(candidates, context)
    if predictions != context.record.predictions:
        context.record.predictions = predictions
        context.camera.model.has_unsaved_changes = True


def _list_predictions(candidates: Sequence[Candidate], context: PlanningContext) -> tuple[Prediction, ...]:
    """Returns the goal of each trial in `candidates`. At night, the best shutter limit replaces the first step."""
    shutter_prediction = _predict_best_shutter(context) if context.record.condition == "night" else None
    predictions = [shutter_prediction] if shutter_prediction else []
    for candidate in candidates:
        if candidate.prediction:
            predictions.append(candidate.prediction)
        elif candidate.action:
            is_superseded = shutter_prediction and get_action_control(candidate.action) == "shutter"
            if not is_superseded:
                predictions.append(Prediction(candidate.settings))
    return tuple(predictions)


def _predict_best_shutter(context: PlanningContext) -> Prediction | None:
    """Returns the safe shutter limit with the highest gain net of its video size, or None if none justifies a write."""
    limit_s = get_shutter_limit_s(context.observation.settings)
    size_budget = context.size_budget
    best_prediction = None
    best_net_points = WriteCosts.create(context.camera.config.least_gain_points).first_write
    for action, settings in list_safe_actions(context).items():
        time_s = get_shutter_limit_s(settings)
        if get_action_control(action) != "shutter" or time_s >= limit_s:
            continue
        size_ratio = (limit_s / time_s) ** TUNING.assumed_size_exponent
        if size_budget.find_violation(size_ratio):
            continue
        claim = _predict_shutter_gain(context, limit_s, time_s)
        net_points = claim.points - size_budget.get_cost(1, size_ratio)
        if net_points > best_net_points and claim.slow_subject_points >= -TUNING.max_slow_loss_points:
            best_prediction = Prediction(settings, claim)
            best_net_points = net_points
    return best_prediction


def _predict_shutter_gain(context: PlanningContext, limit_s: float, time_s: float) -> Claim:
    """Returns the predicted gain of shortening the shutter limit from `limit_s` to `time_s`.

    It is the mean over `NOISE_EXPONENTS`, and their disagreement adds to its error.
    """
    reward = context.reward
    if not reward.has_detection:
        gains_points = {
            analytic: calculate_forecast_points(context, analytic_reward, time_s)
            - calculate_forecast_points(context, analytic_reward, limit_s)
            for analytic, analytic_reward in reward.split_by_analytic().items()
        }
        points = reward.blend_points(gains_points)
        return Claim().add_gain(points, TUNING.detector_error_fraction * points)

    # Unless auto-exposure is visibly at its limits, the actual shutter time may be anywhere between the two.
    weights = SHUTTER_FRACTIONS == 1 if is_auto_exposure_saturated(context) else np.ones(len(SHUTTER_FRACTIONS))
    probabilities = weights / weights.sum()
    old_side = ShutterSide(limit_s, context.quality_features)
    long_side_px = max(context.frames[-1].shape)
    claims = []
    for exponent in NOISE_EXPONENTS:
        noise_factor = math.pow(limit_s / time_s, exponent * float(probabilities @ SHUTTER_FRACTIONS))
        new_side = ShutterSide(time_s, tuple(scale_noise_features(old_side.features, noise_factor).tolist()))
        comparison = ShutterComparison(old_side, new_side, long_side_px, tuple(probabilities.tolist()))
        claims.append(comparison.estimate_gain(reward))
    mean_claim = Claim(*np.mean(claims, axis=0).tolist())
    return mean_claim.add_gain(0, float(np.std([claim.points for claim in claims])))
