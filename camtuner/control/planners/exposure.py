"""Plans trials of the exposure controls. They cannot be previewed, so each step of SARSA is a real write."""

from dataclasses import dataclass

import numpy as np

from camtuner.agent.exposure_actions import (
    SHUTTER_TIMES_S,
    get_shutter_limit_s,
)
from camtuner.agent.exposure_values import ExposureState, ExposureValues, calculate_blur_gains
from camtuner.agent.sarsa import Sarsa
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.config.camera import DEFAULT_MIN_GAIN_POINTS
from camtuner.config.tuning import TUNING
from camtuner.control.context import Candidate, PlanningContext, Trial
from camtuner.control.forecast import calculate_forecast_gains
from camtuner.control.memory import LIMIT_CONTROLS, LightingRecord, TrialResult, WriteGroup
from camtuner.control.planners.exposure_rules import (
    can_justify_write,
    get_shutter_effect,
    is_auto_exposure_saturated,
    list_safe_actions,
)
from camtuner.control.shutter_prediction import ShutterResponse
from camtuner.core.controls.shutter import FLICKER_FREE_S
from camtuner.core.events import ReasonCode
from camtuner.scene.previews import Estimator, Previews


@dataclass(frozen=True)
class _Step:
    """A finished trial whose SARSA update is pending until the next action has been chosen."""

    record: LightingRecord
    state: ExposureState
    action: str
    reward: float


class ExposurePlanner:
    """The `Planner` of the exposure controls, which chooses trials by SARSA and learns from their results."""

    group = WriteGroup.EXPOSURE

    def __init__(self, agent: SarsaAgent, estimate: Estimator, rng: np.random.Generator) -> None:
        """Creates a planner that updates the exposure weights of `agent`. `estimate` is the exposure estimator."""
        self._agent = agent
        self._sarsa = Sarsa(ExposureValues(agent.exposure_weights), TUNING.exposure_step_size)
        self._estimate = estimate
        self._rng = rng
        self._previous_step: _Step | None = None

    def propose_candidate(self, context: PlanningContext) -> Candidate | None:
        """Returns the safe exposure trial with the highest action value, or None if no value justifies a write.

        Also applies the previous trial's SARSA update.
        """
        actions = {
            action: settings
            for action, settings in list_safe_actions(context).items()
            if can_justify_write(action, settings, context)
        }
        state = measure_state(context, self._estimate) if actions else None
        action = self._choose_action(state, list(actions), context) if state else None
        self._apply_pending_update(context.record, state, action)
        if action is None:
            return None
        return Candidate(actions[action], ReasonCode.EXPOSURE_TRIAL, "since exposure cannot be previewed", action)

    def record_result(self, trial: Trial, result: TrialResult) -> None:
        """Records whether the exposure control had an effect, and stores the trial's reward for the next SARSA update.

        If the trial caused flicker, it toggles the assumed mains frequency.
        """
        context = trial.context
        memory = context.camera.memory
        if result.has_effect or result.control not in LIMIT_CONTROLS or is_auto_exposure_saturated(context):
            memory.record_effect(result.control, has_effect=result.has_effect)
        if result.failure == ReasonCode.FLICKER:
            context.camera.record_flicker(result.settings)
        state = measure_state(context, self._estimate)
        if is_informative(state, result):
            self._previous_step = _Step(context.record, state, trial.action, calculate_reward(context, result))

    def _choose_action(self, state: ExposureState, actions: list[str], context: PlanningContext) -> str | None:
        """Returns the best of `actions`, with exploration bonuses, or None if no value exceeds the minimum."""
        extra_gain_points = max(context.camera.config.least_gain_points - DEFAULT_MIN_GAIN_POINTS, 0)
        min_value = TUNING.min_action_value_points + extra_gain_points
        bonuses = _calculate_exploration_bonuses(state, context.record)
        return self._sarsa.choose_action(state, actions, self._rng, min_value, bonuses)

    def _apply_pending_update(self, record: LightingRecord, state: ExposureState | None, action: str | None) -> None:
        """Applies the SARSA update of the previous exposure trial, if one is pending, given the next `state` and
        `action` in `record`.

        It then clears the pending step, increments the trial count and marks the agent as unsaved.
        """
        step = self._previous_step
        if step is None:
            return
        next_action = action if record is step.record else None  # Another lighting condition is another episode.
        self._sarsa.update(step.state, step.action, step.reward, state or step.state, next_action)
        self._previous_step = None
        self._agent.exposure_weights.trial_count += 1
        self._agent.has_unsaved_changes = True


def is_informative(state: ExposureState, result: TrialResult) -> bool:
    """Returns whether SARSA can learn from the trial `result`, which started in `state`.

    A forecast assumes that the limit has an effect, so a trial without one says nothing about the forecast's error.
    """
    return result.has_effect or not state.has_forecast(result.action)


def calculate_reward(context: PlanningContext, result: TrialResult) -> float:
    """Returns the SARSA reward of an exposure trial, in points: its added gain, minus the costs of its write and video
    size. A failed trial gets minus the cost of a write and its undo.
    """
    if result.failure:
        return -TUNING.failed_trial_cost_points
    previous_result = context.current_result
    size_cost = context.size_budget.get_cost(previous_result.video_size_ratio, result.video_size_ratio)
    return result.gain_points - previous_result.gain_points - size_cost - TUNING.write_cost_points


def measure_state(context: PlanningContext, estimate: Estimator) -> ExposureState:
    """Returns the agent's exposure state for the frames of `context`, scored by the exposure estimator `estimate`."""
    previews = Previews(context.frames, estimate).with_response(context.camera.response)
    failures = context.record.list_failures(WriteGroup.EXPOSURE)
    score_percent = previews.get_mean_metrics(previews.adjustment).score
    limit_s = get_shutter_limit_s(context.observation.settings)
    return ExposureState(
        context.statistics,
        score_percent,
        limit_s,
        get_shutter_effect(context),
        sum(result.control == "shutter" for result in failures),
        calculate_blur_gains(context.reward, score_percent, limit_s),
        None if context.reward.has_recognition else _predict_shutter_gains(context, limit_s),
        calculate_forecast_gains(context),
    )


def _predict_shutter_gains(context: PlanningContext, limit_s: float) -> dict[str, float] | None:
    """Maps each shutter action to its predicted net gain from `limit_s`, in points, with minus one write cost as the
    minimum.

    Returns None until a trial in this lighting has changed the shutter time.
    """
    response = ShutterResponse.measure(context, context.reward)
    if response is None:
        return None
    gains_points = {}
    for action, time_s in zip(SHUTTER_TIMES_S, FLICKER_FREE_S[context.camera.mains_hz], strict=True):
        # A trial that would lose is undone, so it costs no more than its writes.
        gains_points[action] = max(response.predict_gain(context, limit_s, time_s), -TUNING.write_cost_points)
    return gains_points


def _calculate_exploration_bonuses(state: ExposureState, record: LightingRecord) -> dict[str, float]:
    """Maps each shutter action to its exploration bonus, in points. The dict is empty unless it is night and this
    lighting has had no shutter trial.

    The learnt values are means over many cameras, and only a trial at night measures what less light costs on this one.
    A bonus is at most the cost of a failed trial, so the learnt values still decide among large gains.
    """
    is_tried = any(result.control == "shutter" and result.is_measured for result in record.results)
    if is_tried or record.condition != "night":
        return {}
    return {
        action: min(TUNING.exploration_bonus_fraction * points, TUNING.failed_trial_cost_points)
        for action, points in state.blur_gains_points.items()
        if not state.has_forecast(action)
    }
