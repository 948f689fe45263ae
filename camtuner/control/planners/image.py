"""Plans trials of the image controls, by a search on previews."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from camtuner.agent.image_actions import STEP_PERCENT, ActionSpace, get_max_difference
from camtuner.agent.image_search import PreviewEnvironment
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.config.camera import DEFAULT_MIN_GAIN_POINTS
from camtuner.config.tuning import TUNING
from camtuner.control.acceptance import Gain, estimate_previewed_gain
from camtuner.control.brightening import find_brightening, find_reduced_brightening
from camtuner.control.context import Candidate, PlanningContext, Trial
from camtuner.control.memory import (
    ADJUSTMENT_ACTION,
    BRIGHTENING_ACTION,
    RECOVERY_ACTION,
    Prediction,
    TrialResult,
    WriteGroup,
)
from camtuner.control.planners.recovery import find_recovery, get_neutral_tone_adjustment
from camtuner.control.rating import AdjustmentRating, create_rating
from camtuner.control.size_preview import preview_size_cost
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.measurements import Measurements
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.calibration import Calibration
from camtuner.scene.device_model import DAYLIGHT_LEVEL
from camtuner.scene.lighting import NEW_LIGHTING_STOPS, get_lighting_distance
from camtuner.scene.previews import Estimator

HALF_STEP = STEP_PERCENT // 2
SIZE_BACKOFF_FRACTIONS = (1.0, 0.85, 0.7, 0.55, 0.4, 0.25)
"""Fractions of the change to the best adjustment. A smaller change may gain more, net of the video size cost."""
BRIGHTENING_PURPOSE = "to brighten what the exposure has darkened"
REDUCTION_PURPOSE = "since less brightening is enough"
REVEAL_PURPOSE = "to see what your settings hide"


class Proposal(NamedTuple):
    """An adjustment that a search recommends, with its estimated gain."""

    adjustment: ImageAdjustment
    gain: Gain


@dataclass(frozen=True)
class AdjustmentSearch:
    """Searches previews for the best adjustment, and limits it to a step that is safe to write."""

    rating: AdjustmentRating
    actions: ActionSpace
    rejected_adjustments: Sequence[ImageAdjustment] = ()
    """The adjustments whose trials have failed in this lighting condition."""
    get_size_cost: Callable[[ImageAdjustment], float] = lambda _: 0.0
    """Returns the video size cost, in points, of changing to an adjustment, or infinity if it exceeds the cap."""

    def find_proposal(self, agent: SarsaAgent, rng: np.random.Generator, min_cost: float = 0) -> Proposal | None:
        """Returns the best adjustment that `agent` finds, or a part of the change to it if that has a higher net gain.

        Returns None unless the gain exceeds the write cost, the video size cost and `min_cost` points.
        """
        rating = self.rating
        is_tuned = rating.current_adjustment != rating.anchor_adjustment
        environment = PreviewEnvironment(
            rating.previews.lighting,
            rating.anchor_adjustment,
            self.actions,
            self._get_score,
            self._iter_start_adjustments(),
            is_tuned,
        )
        best = agent.search_adjustment(environment, rng)
        if best in (rating.current_adjustment, rating.anchor_adjustment) or not self.is_allowed(best):
            return None
        is_violating = bool(rating.find_violation(rating.current_adjustment))
        is_further_write = is_tuned and not is_violating
        best_proposal = None
        best_net_points = 0.0
        write_cost = rating.costs.further_write if is_further_write else rating.costs.first_write
        # A partial correction of a violation would end exactly at the cap.
        adjustments = [best] if is_violating else self._list_partial_adjustments(best)
        for adjustment in adjustments:
            if adjustment in (rating.current_adjustment, rating.anchor_adjustment) or not self.is_allowed(adjustment):
                continue
            gain = rating.estimate_gain(adjustment)
            if is_further_write:
                gain = estimate_previewed_gain(rating.previews, adjustment, rating.current_adjustment)
            if not gain.exceeds(max(write_cost, min_cost, best_net_points)):
                # The remaining adjustments are smaller changes, which gain even less.
                break
            size_cost = max(self.get_size_cost(adjustment), 0)
            if gain.exceeds(best_net_points + size_cost):
                best_proposal = Proposal(adjustment, gain)
                best_net_points = gain.points - gain.standard_error - size_cost
        return best_proposal

    def _list_partial_adjustments(self, target: ImageAdjustment) -> list[ImageAdjustment]:
        """Returns `target`, followed by distinct adjustments that are ever closer to the current one."""
        start = np.array(self.rating.current_adjustment)
        adjustments = []
        for fraction in SIZE_BACKOFF_FRACTIONS:
            percents = start + fraction * (np.array(target) - start)
            percents_by_control = dict(zip(target._fields, percents, strict=True))
            adjustments.append(self.actions.snap(target, **percents_by_control))
        return list(dict.fromkeys(adjustments))

    def find_trusted_step(self, target: ImageAdjustment, calibration: Calibration) -> ImageAdjustment | None:
        """Returns the adjustment nearest to `target` within the trust region, or None if there is none.

        The trust region holds the adjustments that are safe under the response models that `calibration` still
        considers plausible.
        """
        current = self.rating.current_adjustment
        response_sets = calibration.sample_plausible_responses()
        brightnesses = _interpolate_percents(current.brightness, target.brightness)
        contrasts = _interpolate_percents(current.contrast, target.contrast)
        steps = {target}
        for brightness, contrast in product(brightnesses, contrasts):
            step = self.actions.snap(target, brightness=brightness, contrast=contrast)
            tone_change = max(abs(step.brightness - current.brightness), abs(step.contrast - current.contrast))
            if tone_change >= HALF_STEP:
                # A smaller step would give no information about the camera's response.
                # The target's colour and sharpness may violate a cap at a lower contrast.
                steps |= {step, step._replace(colour=current.colour, sharpness=current.sharpness)}
        new_steps = steps - {current, self.rating.anchor_adjustment}
        for step in sorted(new_steps, key=lambda step: (math.dist(step, target), step)):
            if all(self._is_safe_under_responses(step, responses) for responses in response_sets) and self.is_allowed(
                step
            ):
                return step
        return None

    def is_allowed(self, adjustment: ImageAdjustment) -> bool:
        """Returns whether `adjustment` satisfies the caps, and is not near one whose trial has failed."""
        return not (self._is_rejected(adjustment) or self.rating.find_violation(adjustment))

    def _is_rejected(self, adjustment: ImageAdjustment) -> bool:
        """Returns whether `adjustment` is within half a step of one whose trial has failed."""
        return any(get_max_difference(adjustment, rejected) < HALF_STEP for rejected in self.rejected_adjustments)

    def _is_safe_under_responses(self, adjustment: ImageAdjustment, responses: Sequence[ResponseModel]) -> bool:
        """Returns whether `adjustment` satisfies the clipping limits under `TUNING.trust_fraction` of `responses`."""
        limits = self.rating.clipping_limits
        margin_percent = TUNING.trust_margin_percent
        violations = filter(
            None, (limits.find_violation(adjustment, response, margin_percent) for response in responses)
        )
        tolerated_count = int((1 - TUNING.trust_fraction) * len(responses))
        first_excess_violation = next(islice(violations, tolerated_count, None), None)
        return first_excess_violation is None

    def _get_score(self, adjustment: ImageAdjustment) -> float:
        """Returns the score by which the search ranks `adjustment`, or a penalty score if it is near an adjustment
        whose trial failed. The current and the starting adjustment never get that penalty.
        """
        if adjustment not in (self.rating.anchor_adjustment, self.rating.current_adjustment) and self._is_rejected(
            adjustment
        ):
            return self.rating.get_rejection_score()
        return self.rating.get_search_score(adjustment)

    def _iter_start_adjustments(self) -> Iterator[ImageAdjustment]:
        """Yields the search's starting points: the current adjustment, and well exposed ones at several contrasts.

        Contrast alone clips a dark or a pale image, so single steps would have to cross a loss to reach the gain.
        """
        coarse_contrasts = range(100, NEUTRAL_ADJUSTMENT.contrast - 1, -HALF_STEP)
        coarse_brightnesses = range(0, 101, HALF_STEP)
        starts = list(self._iter_well_exposed_adjustments(coarse_contrasts, coarse_brightnesses))
        yield self.rating.current_adjustment
        yield from starts[::2]
        if starts:
            # The best adjustment is often at the limit of the caps, so the highest safe contrast is refined.
            brightness, contrast, *_ = starts[0]
            contrasts = range(contrast + HALF_STEP - 1, contrast, -1)
            brightnesses = range(brightness - HALF_STEP, brightness + HALF_STEP + 1)
            yield from islice(self._iter_well_exposed_adjustments(contrasts, brightnesses), 1)

    def _iter_well_exposed_adjustments(self, contrasts: range, brightnesses: range) -> Iterator[ImageAdjustment]:
        """Yields, for each of `contrasts`, the safe adjustment whose mean level is nearest to `DAYLIGHT_LEVEL`."""
        rating = self.rating
        histogram = rating.previews.frames[-1].histogram

        def get_level_error(adjustment: ImageAdjustment) -> float:
            """Returns how far the predicted mean grey level under `adjustment` is from `DAYLIGHT_LEVEL`."""
            return abs(histogram.predict_tones(rating.response, adjustment).level - DAYLIGHT_LEVEL)

        for contrast in contrasts:
            row = [
                self.actions.snap(rating.anchor_adjustment, brightness=value, contrast=contrast)
                for value in brightnesses
            ]
            for adjustment in sorted(row, key=get_level_error):
                if not rating.clipping_limits.find_violation(adjustment, rating.response):
                    yield adjustment
                    break


class ImagePlanner:
    """The `Planner` of the image controls: brightness, contrast, colour and sharpness."""

    group = WriteGroup.IMAGE

    def __init__(self, agent: SarsaAgent, estimate: Estimator, rng: np.random.Generator) -> None:
        self._agent = agent
        self._estimate = estimate
        self._rng = rng

    def propose_candidate(self, context: PlanningContext) -> Candidate | None:
        """Returns the next trial of the image controls, or None if none applies or the write limit is reached.

        In order of priority, it is: neutral values for a heavily clipped image, a brightening of a darkened image, the
        best result of a search on previews, or an exploratory write.
        """
        if not context.has_write_capacity(self.group):
            return None
        if recovery := find_recovery(context):
            return Candidate(context.apply_adjustment(recovery), ReasonCode.PROBE, REVEAL_PURPOSE, RECOVERY_ACTION)
        rating = create_rating(context, self._estimate)
        if rating.previews.is_blank:
            return None
        search = AdjustmentSearch(
            rating, context.actions, _list_rejected_adjustments(context), partial(preview_size_cost, context)
        )
        if brightening := _propose_brightening(search, context):
            return brightening
        # Under a shorter shutter, the image controls mostly amplify noise, whose cost the image estimator underrates.
        is_noisy = context.record.has_shutter_gain and not context.needs_brightening
        min_cost = TUNING.noisy_cost_multiple * rating.min_gain_points if is_noisy else 0
        proposal = search.find_proposal(self._agent, self._rng, min_cost)
        baseline = context.camera.device.get_adjustment(context.observation.baseline)
        self._agent.get_experience(rating.previews.lighting, baseline).home = baseline
        calibration = context.camera.model.calibration
        step = search.find_trusted_step(proposal.adjustment, calibration) if proposal else None
        if proposal and step:
            purpose = f"for an estimated {proposal.gain.points:+.1f} points"
            action = ADJUSTMENT_ACTION
            if context.needs_brightening:
                purpose = BRIGHTENING_PURPOSE
                action = BRIGHTENING_ACTION
            elif rating.find_violation(rating.current_adjustment):
                purpose = "to come back within the caps"
            settings = context.apply_adjustment(step)
            error_points = math.hypot(
                TUNING.adjustment_error_points, TUNING.detector_error_fraction * proposal.gain.points
            )
            claim = context.current_result.claim.add_gain(proposal.gain.points, error_points)
            prediction = Prediction(context.apply_adjustment(proposal.adjustment), claim)
            return Candidate(
                settings, ReasonCode.EXPECTED_GAIN, purpose, action, is_previewable=True, prediction=prediction
            )
        if rating.current_adjustment == baseline and rating.min_gain_points <= DEFAULT_MIN_GAIN_POINTS:
            return _propose_probe(search, context)
        return None

    def record_result(self, trial: Trial, result: TrialResult) -> None:
        """Counts the trial, and whether it was undone, in the agent's statistics for this lighting."""
        context = trial.context
        baseline = context.camera.device.get_adjustment(context.observation.baseline)
        self._agent.record_write(context.lighting, baseline, is_kept=result.failure is None)


def _propose_brightening(search: AdjustmentSearch, context: PlanningContext) -> Candidate | None:
    """Returns a trial that brightens an image darkened by an exposure trial, or reduces excess brightening, or None."""
    frame = search.rating.previews.frames[-1]
    if context.needs_brightening:
        target = find_brightening(frame, context, include_recent=True)
        purpose = BRIGHTENING_PURPOSE
    else:
        target = find_reduced_brightening(frame, context)
        purpose = REDUCTION_PURPOSE
    step = None if target == frame.adjustment else search.find_trusted_step(target, context.camera.model.calibration)
    if step is None or math.isinf(search.get_size_cost(step)):
        return None
    settings = context.apply_adjustment(step)
    return Candidate(settings, ReasonCode.EXPECTED_GAIN, purpose, BRIGHTENING_ACTION, is_previewable=True)


def _propose_probe(search: AdjustmentSearch, context: PlanningContext) -> Candidate | None:
    """Returns a trial without a predicted gain, for a poor image whose previews are unreliable, or None.

    Under extreme baseline brightness or contrast, it tries neutral values. On an uncalibrated camera, it takes a small
    step to measure the response.
    """
    statistics = context.statistics
    if statistics.is_well_exposed and statistics.shadows + statistics.highlights < TUNING.heavy_clipping_fraction:
        return None
    baseline = search.rating.current_adjustment
    if context.frames[-1].histogram.has_strong_adjustment:
        neutral = get_neutral_tone_adjustment(baseline, search.actions)
        if neutral == baseline or not search.is_allowed(neutral):
            return None
        return Candidate(context.apply_adjustment(neutral), ReasonCode.PROBE, REVEAL_PURPOSE, ADJUSTMENT_ACTION)

    calibration = context.camera.model.calibration
    if search.rejected_adjustments or not calibration.is_uncalibrated:
        return None
    brightness = baseline.brightness + math.copysign(2 * STEP_PERCENT, DAYLIGHT_LEVEL - statistics.level)
    target = search.actions.snap(baseline, brightness=brightness, contrast=baseline.contrast + 2 * STEP_PERCENT)
    step = search.find_trusted_step(target, calibration)
    if step is None:
        return None
    purpose = "to learn how the controls act"
    return Candidate(context.apply_adjustment(step), ReasonCode.PROBE, purpose, ADJUSTMENT_ACTION, is_previewable=True)


def _list_rejected_adjustments(context: PlanningContext) -> list[ImageAdjustment]:
    """Returns the adjustments whose trials have failed in this lighting, including unexpired imported rejections."""
    camera = context.camera
    failures = context.record.list_failures(WriteGroup.IMAGE)
    adjustments = [camera.device.get_adjustment(result.settings) for result in failures]
    statistics = context.record.results[0].statistics
    lighting = Measurements(statistics.level / 255, statistics.spread / 255, statistics.colour, 0)
    for rejection in camera.memory.imported_rejections:
        is_same_lighting = get_lighting_distance(rejection.light, lighting) < NEW_LIGHTING_STOPS
        if is_same_lighting and context.observation.time_s < rejection.until_s:
            adjustments.append(rejection.settings)
    return adjustments


def _interpolate_percents(start: int, end: int) -> np.ndarray:
    """Returns evenly spaced values from `start` to `end` inclusive, at most `HALF_STEP` apart."""
    return np.linspace(start, end, 1 + math.ceil(abs(end - start) / HALF_STEP))
