"""Rates adjustments of the image controls on previews: their cap violations, gains and search scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from camtuner.config.caps import Caps
from camtuner.config.tuning import TUNING
from camtuner.control.acceptance import Gain, WriteCosts, estimate_previewed_gain
from camtuner.control.constraints import (
    ClippingLimits,
    find_image_violation,
    get_constrained_score,
    get_remaining_caps,
    relax_caps,
)
from camtuner.control.context import PlanningContext
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.images import to_grey
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.previews import Estimator, PreviewMetrics, Previews
from camtuner.scene.statistics import FrameStatistics
from estimators.quality.blend import BlendedEstimate
from estimators.quality.views import Views


@dataclass(frozen=True)
class AdjustmentRating:
    """Rates adjustments on previews of frames that share one lighting condition and one set of capture settings."""

    previews: Previews
    anchor_adjustment: ImageAdjustment
    """The adjustment that gains and caps are measured from."""
    anchor_statistics: FrameStatistics
    """The statistics of real frames under `anchor_adjustment`."""
    clipping_limits: ClippingLimits
    caps: Caps
    min_gain_points: float
    bias_points: float = 0.0
    """The part of the current adjustment's gain that its trials measured and previews do not predict."""
    anchor_scores: Mapping[str, float] = field(default_factory=dict)
    """Each analytic's score on real frames under `anchor_adjustment`. It is empty until another one is applied."""

    @property
    def current_adjustment(self) -> ImageAdjustment:
        """The adjustment that the frames were captured under."""
        return self.previews.adjustment

    @property
    def response(self) -> ResponseModel:
        """The response model that the previews are rendered with."""
        return self.previews.frames[-1].response

    @property
    def costs(self) -> WriteCosts:
        """The gains that writes must exceed, which depend on whether the anchor's image is well exposed."""
        return WriteCosts.create(self.min_gain_points, is_well_exposed=self.anchor_statistics.is_well_exposed)

    def find_violation(self, adjustment: ImageAdjustment) -> str | None:
        """Describes the first cap that `adjustment` violates, or returns None.

        The current adjustment gets a hysteresis margin in every lighting condition.
        """
        if adjustment == self.anchor_adjustment:
            return None
        is_applied = adjustment == self.current_adjustment
        margin_percent = self.caps.added_clipping_percent if is_applied else 0
        if violation := self.clipping_limits.find_violation(adjustment, self.response, margin_percent):
            return violation
        caps = relax_caps(self.caps) if is_applied else self.caps
        return find_image_violation(
            self.previews.get_mean_metrics(adjustment), self._get_anchor_metrics(self.previews), caps
        )

    def estimate_gain(self, adjustment: ImageAdjustment) -> Gain:
        """Returns the previewed gain of `adjustment` over `anchor_adjustment`, corrected by `bias_points`."""
        points, standard_error = estimate_previewed_gain(self.previews, adjustment, self.anchor_adjustment)
        return Gain(points + self.bias_points, standard_error)

    def get_search_score(self, adjustment: ImageAdjustment) -> float:
        """Returns the preview score by which the search ranks `adjustment`. One that violates a cap scores below
        `anchor_adjustment`, the search's starting point.
        """
        previews = self._search_previews
        if adjustment == self.anchor_adjustment:
            return previews.get_mean_metrics(adjustment).score - self.bias_points
        if adjustment == self.current_adjustment and not self.find_violation(adjustment):
            return previews.get_mean_metrics(adjustment).score
        if self.clipping_limits.find_violation(adjustment, self.response):
            return self.get_rejection_score()
        return get_constrained_score(
            previews.get_mean_metrics(adjustment), self._get_anchor_metrics(previews), self.caps
        )

    def get_rejection_score(self) -> float:
        """Returns the search score of a forbidden adjustment: that of the search's starting point, `anchor_adjustment`,
        minus a small penalty.
        """
        return self.get_search_score(self.anchor_adjustment) - TUNING.violation_cost_points

    @cached_property
    def _search_previews(self) -> Previews:
        """The previews of only the latest frames, which makes the search cheaper."""
        return self.previews.with_latest_frames(TUNING.search_frame_count)

    def _get_anchor_metrics(self, previews: Previews) -> PreviewMetrics:
        """Returns the metrics of a preview under `anchor_adjustment`, corrected with those of its real frames."""
        metrics = previews.get_mean_metrics(self.anchor_adjustment)
        if self.current_adjustment == self.anchor_adjustment:
            return metrics
        return metrics._replace(
            # A preview turns clipped pixels grey, so lamps and sky that were always clipped would count as added.
            shadows=max(metrics.shadows, self.anchor_statistics.shadows),
            highlights=max(metrics.highlights, self.anchor_statistics.highlights),
            # It also keeps detail that compression would have dropped, so each write would raise the size cap.
            bits_per_pixel=min(metrics.bits_per_pixel, self.anchor_statistics.bits_per_pixel),
            scores={name: min(score, self.anchor_scores.get(name, score)) for name, score in metrics.scores.items()},
        )


def create_rating(context: PlanningContext, estimate: Estimator) -> AdjustmentRating:
    """Returns an `AdjustmentRating`, which scores adjustments and checks them against the caps on previews of the
    frames of `context`.

    After a kept exposure trial, the rating uses only the remainder of the caps, and penalizes dark images.
    """
    config = context.camera.config
    anchor = context.anchor
    caps = config.caps
    if anchor is not context.reference:
        caps = get_remaining_caps(anchor.statistics, context.reference.statistics, caps)
        estimate = _add_darkness_penalty(estimate, context.brightening_level)
    # A frame caches its scores, so another estimator or response needs copies.
    previews = Previews(context.frames, estimate).with_response(context.camera.response)
    return AdjustmentRating(
        previews,
        context.camera.device.get_adjustment(anchor.settings),
        anchor.statistics,
        context.create_clipping_limits(context.frames[-1].histogram),
        caps,
        config.least_gain_points,
        context.current_result.bias_points,
        context.current_result.anchor_scores,
    )


def _add_darkness_penalty(estimate: Estimator, min_level: float) -> Estimator:
    """Wraps `estimate` so that it subtracts one point for each grey level below `min_level`.

    A search then first compensates for the darkness caused by a shorter shutter.
    """

    def estimate_with_penalty(batch: Sequence[Views]) -> list[BlendedEstimate]:
        """Returns the estimates of `batch`, reduced by each image's shortfall from `min_level`."""
        penalties = (max(min_level - float(to_grey(views[0]).mean()), 0) for views in batch)
        blends = zip(estimate(batch), penalties, strict=True)
        return [blend._replace(score=blend.score - penalty) for blend, penalty in blends]

    return estimate_with_penalty
