"""Forecasts the gain of untried shutter and gain limits on a camera that recognises plates or faces.

Their score is not monotonic in the light: a plate may be clipped at one time, sharp at the next, and noise at a third.
It therefore cannot be extrapolated from trials, and a model forecasts it from the current frames. Each forecast assumes
that auto-exposure is at the current shutter limit, and is discounted if a trial has suggested that it is not.
"""

import math
from functools import partial

from camtuner.agent.exposure_actions import PLATE_LEVEL_ACTIONS, get_shutter_limit_s, get_shutter_times_s
from camtuner.config.tuning import TUNING
from camtuner.control.analytic_gains import sum_analytic_gains
from camtuner.control.constraints import find_analytic_violation, find_plate_violation
from camtuner.control.context import PlanningContext
from camtuner.control.shutter_prediction import ShutterResponse
from camtuner.core.controls.settings import Settings
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.images import DISPLAY_GAMMA
from camtuner.scene.reward import SubjectReward, predict_recognised_percent
from camtuner.scene.signal_comparison import amplify_features, get_scene_level
from camtuner.scene.subjects.luminance import to_linear_stops

GAIN_STEPS_PERCENT = {"gain up": 30, "gain down": PLATE_LEVEL_ACTIONS["gain down"]}
"""The change of the gain limit that each forecast assumes. How much of a rise auto-exposure uses is unknown."""


def calculate_forecast_gains(context: PlanningContext) -> dict[str, float] | None:
    """Maps each shutter action, and each gain action of a camera that only reads plates, to its net gain in points.

    Returns None if no analytic recognises anything. With a detecting analytic too, the moderate times are omitted until
    a trial has measured what less light costs that analytic: the learnt values choose among them.
    """
    reward = context.reward
    camera = context.camera
    limit_s = get_shutter_limit_s(context.observation.settings)
    if not (reward.has_recognition and limit_s):
        return None
    response = ShutterResponse.measure(context, reward)
    times_s = get_shutter_times_s(camera.mains_hz, reads_plates=camera.config.reads_plates)
    if reward.has_detection and response is None:
        times_s = {action: time_s for action, time_s in times_s.items() if time_s < TUNING.min_anticipatory_shutter_s}
    gains_by_analytic = {
        analytic: _calculate_shutter_gains(context, analytic_reward, times_s)
        for analytic, analytic_reward in reward.split_by_analytic().items()
    }
    kept_gains = sum_analytic_gains(context.record.list_chain(context.observation.settings), reward)
    net_gains = {}
    for action, time_s in times_s.items():
        action_gains = {analytic: gains[action] for analytic, gains in gains_by_analytic.items()}
        total_gains = {analytic: kept_gains[analytic] + points for analytic, points in action_gains.items()}
        is_violating = find_analytic_violation(total_gains, camera.config.caps) or _would_darken_plates(context, time_s)
        cost_points = math.inf if is_violating else _predict_size_cost(context, response, time_s)
        net_gains[action] = reward.blend_points(action_gains) - cost_points

    if camera.config.is_plate_only:
        current_points = calculate_forecast_points(context, reward, limit_s)
        for action, step_percent in GAIN_STEPS_PERCENT.items():
            gain_stops = TUNING.gain_range_stops * step_percent / 100
            net_gains[action] = calculate_forecast_points(context, reward, limit_s, gain_stops) - current_points
    current_result = context.current_result
    is_idle = current_result.control == "shutter" and not current_result.has_effect
    probability = TUNING.missed_effect_probability if is_idle else 1
    # A trial that would lose is undone, so it costs no more than its writes.
    return {action: max(probability * points, -TUNING.write_cost_points) for action, points in net_gains.items()}


def calculate_forecast_points(
    context: PlanningContext, reward: SubjectReward, time_s: float, gain_stops: float = 0.0
) -> float:
    """Returns the forecast score of the one recognising analytic in `reward` under the shutter limit `time_s`.

    `gain_stops` is a change of the gain.
    """
    subject = reward.subject
    lost_stops = math.log2(get_shutter_limit_s(context.observation.settings) / time_s)
    long_side_px = max(context.frames[-1].shape)
    features = amplify_features(context.quality_features, gain_stops)
    estimate = reward.estimates[subject]
    percents = predict_recognised_percent(subject, estimate, features, long_side_px, [time_s], lost_stops)
    return float(percents.mean())


def is_gain_change_useful(context: PlanningContext, settings: Settings, *, is_reduction: bool) -> bool:
    """Returns whether the change of the gain limit in `settings` suits the plates' level, if the camera reads any.

    More gain is for plates that are far from clipping, and less gain for those that are near or beyond it.
    """
    luminance_stops = context.reward.plate_luminance_stops
    if luminance_stops is None:
        return True
    current_limit_s = get_shutter_limit_s(context.observation.settings)
    light_stops = math.log2(get_shutter_limit_s(settings) / current_limit_s) if current_limit_s else 0
    plate_stops = to_linear_stops(get_scene_level(context.quality_features)) + luminance_stops + light_stops
    if is_reduction:
        return plate_stops > TUNING.min_attenuated_plate_stops
    return plate_stops < TUNING.max_amplified_plate_stops


def _would_darken_plates(context: PlanningContext, time_s: float) -> bool:
    """Returns whether the limit `time_s` would leave the plates too dark in an image that has no gain left."""
    level = context.statistics.level
    light_ratio = time_s / get_shutter_limit_s(context.observation.settings)
    if not (context.camera.config.may_go_dark and level < TUNING.dark_level and light_ratio < 1):
        return False
    return find_plate_violation(level * light_ratio ** (1 / DISPLAY_GAMMA), context.observation.subjects) is not None


def _predict_size_cost(context: PlanningContext, response: ShutterResponse | None, time_s: float) -> float:
    """Returns the cost, in points, of the video size that the shutter limit `time_s` adds to the current one's."""
    limit_s = get_shutter_limit_s(context.observation.settings)
    has_hit_cap = any(result.failure == ReasonCode.CONSTRAINT_VIOLATION for result in context.record.results)
    # Once an image goes dark its video stops growing, so an extrapolation would forbid times that the cap allows.
    if response and (has_hit_cap or not context.camera.config.may_go_dark):
        return response.predict_size_cost(context, limit_s, time_s)
    return TUNING.size_cost_points * TUNING.assumed_size_exponent * math.log2(limit_s / time_s)


def _calculate_shutter_gains(
    context: PlanningContext, reward: SubjectReward, times_s: dict[str, float]
) -> dict[str, float]:
    """Maps each shutter action in `times_s` to its gain, in points, for the one analytic in `reward`."""
    limit_s = get_shutter_limit_s(context.observation.settings)
    response = ShutterResponse.measure(context, reward) if reward.has_detection else None
    if reward.has_detection and response is None:
        return dict.fromkeys(times_s, 0.0)  # At these times its blur is gone, and its loss is not measured yet.
    predict_points = response.predict_points if response else partial(calculate_forecast_points, context, reward)
    current_points = predict_points(limit_s)
    return {action: predict_points(time_s) - current_points for action, time_s in times_s.items()}
