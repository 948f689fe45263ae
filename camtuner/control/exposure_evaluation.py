"""Evaluates a trial of the exposure controls on real frames. Motion blur is modelled, so no subject need be in view."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from camtuner.agent.exposure_actions import get_action_control, get_shutter_limit_s
from camtuner.config.camera import DEFAULT_MIN_GAIN_POINTS
from camtuner.config.tuning import TUNING
from camtuner.control.acceptance import Gain, WriteCosts
from camtuner.control.analytic_gains import sum_analytic_gains
from camtuner.control.brightening import find_brightening
from camtuner.control.claim import Claim
from camtuner.control.constraints import find_analytic_violation, find_image_violation, find_plate_violation, is_banded
from camtuner.control.context import PlanningContext, Trial
from camtuner.control.fixed_exposure import OVEREXPOSURE_PHRASE, would_overexpose_daylight
from camtuner.control.memory import TrialResult
from camtuner.control.planners.exposure_rules import get_shutter_effect, is_auto_exposure_saturated
from camtuner.control.shutter_comparison import ShutterComparison, ShutterSide
from camtuner.control.size_preview import preview_size_ratio
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.settings import Settings
from camtuner.core.events import ReasonCode
from camtuner.scene.previews import Estimator, Frame, Previews
from camtuner.scene.reward import GOOD_LIGHTING_POINTS, SubjectReward
from camtuner.scene.signal_comparison import (
    measure_consistent_changes,
    measure_pair_signals,
    measure_quality_features,
    measure_signal,
    predict_size_ratio,
)
from camtuner.scene.statistics import FrameStatistics
from camtuner.scene.texture import measure_banding
from estimators.quality.signal import TileSignal

STATIC_BANDING_DIVISOR = 3
"""Divisor of the amplitude of stationary bands.

Only the frames before the write reveal them, which is less reliable.
"""


class TrialEvaluation(NamedTuple):
    """The outcome of a trial, and the message that reports it. The trial is kept unless `result.failure` is set."""

    result: TrialResult
    message: str


@dataclass(frozen=True)
class ExposureEvaluator:
    """Decides whether to keep or undo trials of the exposure controls."""

    estimate: Estimator
    """The exposure estimator."""

    def evaluate_trial(
        self, trial: Trial, frames: Sequence[Frame], settings: Settings, time_s: float
    ) -> TrialEvaluation:
        """Returns the result and message of an exposure `trial`, marked as failed for flicker, a cap violation or an
        insufficient gain.

        `frames` were captured under `settings`, which are the trial's settings as the camera stored them.
        """
        context = trial.context
        camera = context.camera
        frames = [frame.with_response(camera.response) for frame in frames]
        statistics = FrameStatistics.measure(frames)
        pair_signals = measure_pair_signals(frames)
        signal = TileSignal.average(pair_signals)
        is_shutter_trial = get_action_control(trial.action) == "shutter"
        has_effect = statistics.get_distance(context.statistics) > 1
        comparison = None
        if is_shutter_trial:
            # The statistics alone are unreliable: a passing subject changes them, and higher gain on a low-noise sensor
            # may not.
            comparison = _compare_shutters(context, pair_signals, settings, has_changed=has_effect)
            has_effect = comparison.effect_probability > TUNING.min_effect_probability
        elif camera.config.is_plate_only:  # A gain trial, which is rescored like a shutter trial.
            comparison = _compare_shutters(context, pair_signals, settings, has_changed=has_effect)

        may_go_dark = camera.config.may_go_dark
        brightening = (
            frames[-1].adjustment if may_go_dark else find_brightening(frames[-1], context, include_recent=True)
        )
        current_result = context.current_result
        size_ratio = current_result.video_size_ratio * predict_size_ratio(context.signal, signal)
        result = TrialResult(
            trial.action,
            settings,
            statistics,
            time_s,
            current_result.claim,
            size_ratio,
            comparison,
            has_effect=has_effect,
            is_reference=may_go_dark and has_effect,
        )
        if (
            is_shutter_trial
            and not camera.should_tolerate_flicker(settings)
            and _has_flicker(context, frames, statistics)
        ):
            message = "Flickering lamps cause bands in the image at this shutter time."
            return TrialEvaluation(replace(result, failure=ReasonCode.FLICKER, comparison=None), message)

        after = Previews(frames, self.estimate)
        violation = _find_cap_violation(result, context, after, brightening)
        # The image planner will brighten the image afterwards, which adds to the size.
        final_size_ratio = size_ratio * preview_size_ratio(frames, brightening)
        if not violation and (has_effect or size_ratio > TUNING.constraint_margin):
            violation = context.size_budget.find_violation(final_size_ratio)
        if violation:
            is_temporary = not may_go_dark and brightening != find_brightening(
                frames[-1], context, include_recent=False
            )
            failure = ReasonCode.RECENT_LIGHTING if is_temporary else ReasonCode.CONSTRAINT_VIOLATION
            return TrialEvaluation(replace(result, failure=failure), f"On fresh frames it {violation}.")

        size_cost = context.size_budget.get_cost(current_result.video_size_ratio, final_size_ratio)
        return self._evaluate_gain(result, context, after, brightening, size_cost)

    def _evaluate_gain(
        self,
        result: TrialResult,
        context: PlanningContext,
        after: Previews,
        brightening: ImageAdjustment,
        size_cost: float,
    ) -> TrialEvaluation:
        """Returns the evaluation that keeps an exposure trial's `result` if its gain exceeds the write and size costs
        and is safe for slow subjects, or if it is a harmless shutter limit set ahead of dusk. Otherwise the result is
        marked as failed.

        `after` holds the trial's frames, and `brightening` is the adjustment that will compensate for their darkness.
        """
        current_result = context.current_result
        shutter_gain = result.comparison.estimate_gain(context.reward) if result.comparison else None
        if shutter_gain:
            gain = Gain(shutter_gain.points, TUNING.scene_drift_points)
            claim = current_result.claim.add_claim(shutter_gain)
            message = f"On fresh frames the estimate is {gain.points:+.1f} points, including motion blur."
        else:
            gain, analytic_gains = self._estimate_gain(context, after, brightening)
            result = replace(result, analytic_gains_points=analytic_gains)
            error_points = math.hypot(gain.standard_error, TUNING.detector_error_fraction * gain.points)
            claim = current_result.claim.add_gain(gain.points, error_points)
            message = f"On fresh frames the estimate is {gain.points:+.1f} points."

        chain = context.record.list_chain(context.observation.settings)
        total_gains = sum_analytic_gains([*chain, result], context.reward)
        if violation := find_analytic_violation(total_gains, context.camera.config.caps):
            failed_result = replace(result, failure=ReasonCode.CONSTRAINT_VIOLATION)
            return TrialEvaluation(failed_result, f"On fresh frames it {violation}.")

        costs = WriteCosts.create(context.camera.config.least_gain_points)
        is_refinement = result.comparison is not None and current_result is not context.size_reference
        write_cost = costs.further_write if is_refinement else costs.first_write
        cost_points = max(write_cost, size_cost)
        is_safe = claim.slow_subject_points >= -TUNING.max_slow_loss_points
        if result.has_effect and is_safe and gain.exceeds(cost_points):
            return TrialEvaluation(replace(result, claim=claim), message)

        # Without a limit, a night that looks like the day reads no plate, which outweighs any undetected effect.
        is_idle_plate_limit = context.camera.config.may_go_dark and not result.has_effect
        # Auto-exposure hides dusk until the shutter time reaches its maximum, so the limit must be set before it has
        # any effect.
        if (
            shutter_gain
            and _can_keep_anticipatory_limit(result, context)
            and (is_idle_plate_limit or _is_limit_cost_negligible(result, shutter_gain, size_cost, write_cost))
        ):
            size_ratio = result.video_size_ratio if result.has_effect else current_result.video_size_ratio
            # No gain is claimed, but the error allows for an effect that was not detected.
            error_points = math.hypot(shutter_gain.points, shutter_gain.error_points)
            idle_claim = current_result.claim.add_gain(0, error_points)
            idle_result = replace(
                result, claim=idle_claim, has_effect=False, is_reference=False, video_size_ratio=size_ratio
            )
            return TrialEvaluation(idle_result, "The image is unchanged, so the limit stays on, ready for dusk.")
        if not result.has_effect:
            return TrialEvaluation(
                replace(result, failure=ReasonCode.NO_EFFECT), "The write had no visible effect on the image."
            )
        if gain.exceeds(cost_points):
            message += f" If the subjects are slow, it may lose {-claim.slow_subject_points:.0f}."
        elif gain.exceeds(write_cost):
            message += f" The larger video costs {size_cost:.1f}."
        elif gain.points > 0:
            message += f" With its uncertainty, it needs {write_cost + gain.standard_error:.1f}."
        return TrialEvaluation(replace(result, claim=claim, failure=ReasonCode.LOSS), message)

    def _estimate_gain(
        self, context: PlanningContext, after: Previews, brightening: ImageAdjustment
    ) -> tuple[Gain, dict[str, float]]:
        """Returns the `Gain` of an exposure trial that leaves the shutter time unchanged, and each analytic's points.

        They are measured on the frames before and `after` it.
        """
        reward = context.reward
        is_night = context.statistics.level < TUNING.dark_level or get_shutter_effect(context)
        # Without evidence of night, assume daylight, in which the shutter time is too short to cause blur.
        shutter_s = get_shutter_limit_s(context.observation.settings) if is_night else 0
        before = Previews(context.frames, self.estimate).with_response(context.camera.response)
        old_scores = before.get_scores(find_brightening(context.frames[-1], context, include_recent=True))
        new_scores = after.get_scores(brightening)
        points = {}
        standard_errors = {}
        for analytic, analytic_reward in reward.split_by_analytic().items():
            # Only plates are metered. The recognition model would take a face's level from the scene's mean, which
            # moves the other way when WDR lifts the shadows.
            if analytic_reward.subject == "plate":
                gain = Gain(_estimate_recognition_gain(context, analytic_reward, after.frames, shutter_s), 0.0)
            else:
                gain = _estimate_retained_gain(analytic_reward, old_scores, new_scores, shutter_s)
            points[analytic] = gain.points
            standard_errors[analytic] = gain.standard_error
        standard_error = math.hypot(TUNING.scene_drift_points, reward.blend_points(standard_errors))
        return Gain(reward.blend_points(points), standard_error), points


def _estimate_retained_gain(
    reward: SubjectReward, old_scores: np.ndarray, new_scores: np.ndarray, shutter_s: float
) -> Gain:
    """Returns the gain of the one analytic in `reward`, with its sampling error, from the exposure estimator's scores.

    Each score is the percentage of its detections in good lighting that a person detector retains in one frame. About
    as many faces in 100 are recognised in good lighting as that detector has points, so both have the same maximum.
    """
    exponent = TUNING.face_retention_exponent if reward.subject == "face" else 1
    max_points = GOOD_LIGHTING_POINTS * reward.get_fraction_after_blur(shutter_s)
    old_points = max_points * (old_scores.clip(0) / 100) ** exponent
    new_points = max_points * (new_scores.clip(0) / 100) ** exponent
    sampling_variance = old_points.var() / len(old_points) + new_points.var() / len(new_points)
    return Gain(float(new_points.mean() - old_points.mean()), math.sqrt(sampling_variance))


def _estimate_recognition_gain(
    context: PlanningContext, reward: SubjectReward, frames: Sequence[Frame], shutter_s: float
) -> float:
    """Returns the change in the recognised percentage under `reward`, from the frames of `context` to `frames`."""
    frame = frames[-1]
    signals = [context.signal, measure_signal(frames)]
    features = measure_quality_features(signals, frame.mask, context.reward.get_position_weights())
    old_points, new_points = (reward.predict_points(side, max(frame.shape), [shutter_s]).mean() for side in features)
    return float(new_points - old_points)


def _find_cap_violation(
    result: TrialResult, context: PlanningContext, after: Previews, brightening: ImageAdjustment
) -> str | None:
    """Describes the first cap on the image that a trial violates after `brightening`, or returns None."""
    config = context.camera.config
    if would_overexpose_daylight(result, context):
        return OVEREXPOSURE_PHRASE
    if config.may_go_dark:
        is_darker = result.has_effect and result.statistics.level < context.statistics.level
        return find_plate_violation(result.statistics.level, context.observation.subjects) if is_darker else None
    return find_image_violation(after.get_mean_metrics(brightening), context.reference.statistics.metrics, config.caps)


def _compare_shutters(
    context: PlanningContext, pair_signals: Sequence[TileSignal], settings: Settings, *, has_changed: bool
) -> ShutterComparison:
    """Returns the `ShutterComparison` of the image quality before a shutter trial (`context`) and after it
    (`pair_signals`, under `settings`).

    `has_changed` is whether the frame statistics changed with the write.
    """
    frame = context.frames[-1]
    position_weights = context.reward.get_position_weights()
    signals = [context.signal, TileSignal.average(pair_signals)]
    old_features, new_features = measure_quality_features(signals, frame.mask, position_weights)
    return ShutterComparison.create(
        ShutterSide(get_shutter_limit_s(context.observation.settings), old_features),
        ShutterSide(get_shutter_limit_s(settings), new_features),
        max(frame.shape),
        measure_consistent_changes(context.pair_signals, pair_signals, frame.mask, position_weights),
        is_at_old_limit=has_changed and bool(get_shutter_effect(context)),
    )


def _has_flicker(context: PlanningContext, frames: Sequence[Frame], statistics: FrameStatistics) -> bool:
    """Returns whether the trial's `frames` have moving or stationary flicker bands that the earlier frames lacked."""
    static_banding = measure_banding(context.frames[-1].band_profile, frames[-1].band_profile, match_tones=True)
    return is_banded(max(statistics.banding, static_banding / STATIC_BANDING_DIVISOR), context.statistics)


def _can_keep_anticipatory_limit(result: TrialResult, context: PlanningContext) -> bool:
    """Returns whether `result` is a shorter shutter limit that may be kept for dusk without a measured gain."""
    camera = context.camera
    comparison = result.comparison
    if comparison is None or comparison.new.limit_s >= comparison.old.limit_s or get_shutter_effect(context):
        return False
    if camera.config.least_gain_points > DEFAULT_MIN_GAIN_POINTS:
        return False
    if camera.config.caps.video_size_ratio < TUNING.min_anticipatory_size_ratio or is_auto_exposure_saturated(context):
        return False
    return not camera.is_limit_unsafe(result.settings, context.record.baseline)


def _is_limit_cost_negligible(result: TrialResult, gain: Claim, size_cost: float, write_cost: float) -> bool:
    """Returns whether the expected loss of detail and added video size of a shutter limit are negligible now.

    The measured changes are weighted by the probability that the limit had an effect, since otherwise they come from
    scene drift.
    """
    assert result.comparison
    probability = max(result.comparison.effect_probability, TUNING.missed_effect_probability)
    detail_points = probability * gain.detail_points
    return (
        detail_points >= -TUNING.max_slow_loss_points
        and gain.blur_points + detail_points >= -TUNING.scene_drift_points
        and probability * size_cost < write_cost
    )
