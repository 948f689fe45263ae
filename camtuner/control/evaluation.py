"""Decides whether to keep a trial, and whether settings that are already applied are still acceptable."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from camtuner.config.tuning import TUNING
from camtuner.control.acceptance import estimate_measured_gain, estimate_previewed_gain
from camtuner.control.constraints import get_min_level, relax_caps
from camtuner.control.context import PlanningContext, Trial
from camtuner.control.exposure_evaluation import ExposureEvaluator, TrialEvaluation
from camtuner.control.interface import Observation
from camtuner.control.memory import (
    ADJUSTMENT_ACTION,
    BRIGHTENING_ACTION,
    RECOVERY_ACTION,
    TrialResult,
    WriteGroup,
    get_action_group,
)
from camtuner.control.rating import create_rating
from camtuner.control.size_preview import preview_size_ratio
from camtuner.core.events import ReasonCode
from camtuner.scene.previews import Estimator, Frame, Previews
from camtuner.scene.signal_comparison import measure_signal, predict_size_ratio
from camtuner.scene.statistics import FrameStatistics


class Failure(NamedTuple):
    """The reason for which settings are undone or reverted, as a code and as a sentence."""

    code: ReasonCode
    message: str


class TrialEvaluator:
    """Evaluates image trials with the estimator `estimate`, and delegates exposure trials to `exposure_evaluator`."""

    def __init__(self, estimate: Estimator, exposure_evaluator: ExposureEvaluator | None) -> None:
        self.quality: float | None = None
        """The estimator's quality of a recent frame."""
        self._estimate = estimate
        self._exposure_evaluator = exposure_evaluator
        self._poll_count = 0

    def sample_quality(self, frame: Frame) -> None:
        """Updates `quality` at every `TUNING.frame_count`-th call, which also detects an unresponsive estimator."""
        if self._poll_count % TUNING.frame_count == 0:
            self.quality = Previews([frame], self._estimate).get_mean_metrics(frame.adjustment).quality
        self._poll_count += 1

    def evaluate_trial(self, trial: Trial, frames: Sequence[Frame], observation: Observation) -> TrialEvaluation:
        """Returns the `TrialEvaluation` (result and message) that says whether to keep `trial`, from the `frames`
        captured after its write. Exposure trials are delegated to the exposure evaluator.

        No state changes before the last call of the estimator, so an interrupted evaluation can be repeated.
        """
        if get_action_group(trial.action) == WriteGroup.IMAGE:
            return self._evaluate_adjustment(trial, frames, observation)
        assert self._exposure_evaluator
        return self._exposure_evaluator.evaluate_trial(trial, frames, observation.settings, observation.time_s)

    def check_current_settings(self, context: PlanningContext) -> Failure | None:
        """Returns a failure if the current tuned settings violate a cap or no longer have a gain, or else None.

        Call it once no planner has a better candidate.
        """
        if context.current_result is context.reference:
            return None
        code = ReasonCode.RECENT_LIGHTING if context.recent_histograms else ReasonCode.CONSTRAINT_VIOLATION
        caps = relax_caps(context.camera.config.caps)
        if context.statistics.level < get_min_level(context.reference.statistics.level, caps):
            return Failure(code, "The tuning darkens the image too far.")
        if context.current_result is context.anchor:
            return None
        rating = create_rating(context, self._estimate)
        if violation := rating.find_violation(rating.current_adjustment):
            return Failure(code, f"The tuning {violation}.")
        gain = rating.estimate_gain(rating.current_adjustment)
        if not context.record.is_complete(context.observation.time_s):
            # At the end of a search no error margin applies, or a later visit would recall the settings only to revert
            # them.
            gain = gain._replace(standard_error=0)
        if gain.invert().exceeds(rating.costs.restore):
            return Failure(ReasonCode.NO_GAIN, "The tuning has no gain under the current lighting.")
        return None

    def _evaluate_adjustment(self, trial: Trial, frames: Sequence[Frame], observation: Observation) -> TrialEvaluation:
        """Returns the result and message of a trial of the image controls, marked as failed if its video size exceeds
        the cap or its measured gain is too low.

        For a kept trial, it adds the reported gain to the result and updates `quality`.
        """
        context = trial.context
        rating = create_rating(context, self._estimate)
        before = rating.previews
        after = before.with_frames([frame.with_response(context.camera.response) for frame in frames])
        gain = estimate_measured_gain(before, after, is_previewable=trial.candidate.is_previewable)
        message = f"On fresh frames the estimate is {gain.points:+.1f} points."
        result = TrialResult(trial.action, observation.settings, FrameStatistics.measure(frames), observation.time_s)
        previous_result = context.current_result
        size_ratio = previous_result.video_size_ratio * _estimate_size_ratio(trial, before, after)
        result = replace(result, video_size_ratio=size_ratio)
        violation = context.size_budget.find_violation(size_ratio)
        if violation and trial.action != RECOVERY_ACTION:
            return TrialEvaluation(
                replace(result, failure=ReasonCode.CONSTRAINT_VIOLATION), f"On fresh frames it {violation}."
            )

        # A previewed write has already passed the acceptance rule, so now its undo must pass it.
        if trial.action == RECOVERY_ACTION:
            # A recovery also ends heavy clipping, so it needs no error margin.
            is_kept = gain.points > rating.costs.further_write
        else:
            is_undo_justified = gain.invert().exceeds(rating.costs.further_write)
            # An undo must not return to an adjustment that violates a cap.
            is_kept = not is_undo_justified or bool(rating.find_violation(rating.current_adjustment))
        if not is_kept:
            return TrialEvaluation(replace(result, failure=ReasonCode.LOSS), message)

        anchor = context.anchor
        claim = previous_result.claim
        if trial.action == BRIGHTENING_ACTION:
            # Brightening adds no information to the image, so no gain is claimed.
            message = f"On fresh frames the mean grey is {result.statistics.level:.0f}."
        else:
            # All steps of a search share the scene's error, so only the first one adds it.
            scene_error_points = 0 if previous_result.action == ADJUSTMENT_ACTION else TUNING.adjustment_error_points
            error_points = math.hypot(scene_error_points, TUNING.detector_error_fraction * gain.points)
            claim = claim.add_gain(gain.points, error_points)
        result = replace(result, claim=claim)
        if trial.action != RECOVERY_ACTION:
            if anchor.statistics.level < context.brightening_level:
                # The rating includes a penalty for darkness, which `gain_points` leaves out.
                measured_points = gain.points + rating.estimate_gain(rating.current_adjustment).points
            else:
                measured_points = result.gain_points - anchor.gain_points
            bias_points = (
                measured_points - estimate_previewed_gain(after, after.adjustment, rating.anchor_adjustment).points
            )
            anchor_scores = previous_result.anchor_scores or dict(
                before.get_mean_metrics(rating.anchor_adjustment).scores
            )
            result = replace(result, bias_points=bias_points, anchor_scores=anchor_scores)
        self.quality = after.get_mean_metrics(after.adjustment).quality
        return TrialEvaluation(result, message)


def _estimate_size_ratio(trial: Trial, before: Previews, after: Previews) -> float:
    """Returns the ratio of the video size after an image trial to that before it.

    Real frames include the noise that previews lack, but in a view with no static region they also differ for other
    reasons. The measured ratio is therefore clamped to a range around the previewed one, if there is one.
    """
    measured_ratio = predict_size_ratio(trial.context.signal, measure_signal(after.frames))
    if not trial.candidate.is_previewable:
        return measured_ratio
    previewed_ratio = preview_size_ratio(before.frames, after.adjustment)
    tolerance = TUNING.preview_size_tolerance
    return min(max(measured_ratio, previewed_ratio / tolerance), previewed_ratio * tolerance)
