"""Checks settings against the caps. The recording is evidence, and no restore can recover its clipped pixels.

Each `find_..._violation` returns a phrase that completes "The tuning ...", or None if no cap is violated.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from camtuner.config.caps import Caps
from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.images import DISPLAY_GAMMA
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.device_model import DeviceModel
from camtuner.scene.lighting import NEW_LIGHTING_STOPS
from camtuner.scene.previews import Histogram, PreviewMetrics, ToneMetrics
from camtuner.scene.statistics import FrameStatistics
from camtuner.scene.subjects.estimate import SubjectEstimates
from camtuner.scene.subjects.luminance import to_linear_stops


class ClippingLimit(NamedTuple):
    """The maximum added clipping in one lighting condition, which `histogram` represents."""

    lighting_name: str
    """The lighting condition's name in messages."""
    histogram: Histogram
    max_added_percent: float


@dataclass(frozen=True)
class ClippingLimits:
    """The clipping limits for the current lighting and for the lighting that may follow.

    They are checked on histograms, so no estimator is needed.
    """

    limits: Sequence[ClippingLimit]
    reference: ImageAdjustment
    """The adjustment that added clipping is measured from."""

    def find_violation(
        self, adjustment: ImageAdjustment, response: ResponseModel, margin_percent: float = 0
    ) -> str | None:
        """Returns a phrase that describes the first clipping limit that `adjustment` is predicted to exceed by more
        than `margin_percent`, or None if it exceeds none.
        """
        for lighting_name, histogram, max_added_percent in self.limits:
            reference_tones = histogram.predict_tones(response, self.reference)
            added_fraction = histogram.predict_tones(response, adjustment).get_added_clipping(reference_tones)
            if 100 * added_fraction > max_added_percent + margin_percent:
                return f"clips {added_fraction:.0%} more of the image in {lighting_name}"
        return None


def list_current_limits(histogram: Histogram, response: ResponseModel, caps: Caps) -> list[ClippingLimit]:
    """Returns the clipping limits for the lighting in `histogram`, and for slightly darker and brighter lighting."""
    limits = [ClippingLimit("the current lighting", histogram, caps.added_clipping_percent)]
    # Settings exactly at the cap would be undone as soon as the lighting drifts.
    for stops in (-NEW_LIGHTING_STOPS / 3, NEW_LIGHTING_STOPS / 3):
        drifted_histogram = histogram.scale_lighting(response, stops)
        limits.append(
            ClippingLimit("slightly different lighting", drifted_histogram, relax_caps(caps).added_clipping_percent)
        )
    return limits


def list_future_limits(recent_histograms: Sequence[Histogram], model: DeviceModel, caps: Caps) -> list[ClippingLimit]:
    """Returns the clipping limits for recent lighting, for daylight and for the darkest lighting seen so far.

    Settings stay on the camera if the host fails, so they must be safe in all of these.
    """
    extremes = model.extremes
    limits = [
        ClippingLimit("recent lighting", histogram, caps.added_clipping_percent) for histogram in recent_histograms
    ]
    limits.append(ClippingLimit("daylight", extremes.get_daylight_histogram(), caps.daylight_clipping_percent))
    if extremes.darkest:
        limits.append(
            ClippingLimit("the darkest lighting seen", extremes.darkest.to_histogram(), caps.dark_clipping_percent)
        )
    return limits


def predict_added_shadows(histogram: Histogram, response: ResponseModel, light_ratio: float) -> float:
    """Returns the fraction of the image that newly clips to black if the exposure is multiplied by `light_ratio`."""
    unchanged_histogram = histogram.scale_lighting(response, 0)
    darkened_histogram = histogram.scale_lighting(response, math.log2(light_ratio) / DISPLAY_GAMMA)
    old_shadows = unchanged_histogram.predict_tones(response, unchanged_histogram.capture_settings).shadows
    new_shadows = darkened_histogram.predict_tones(response, darkened_histogram.capture_settings).shadows
    return new_shadows - old_shadows


def relax_caps(caps: Caps) -> Caps:
    """Returns a copy of `caps` with looser limits on clipping, darkness, colour, frame size and score loss.

    It is the hysteresis for settings that are already applied.
    """
    margin = TUNING.constraint_margin
    relaxed_fields = {
        "added_clipping_percent": min(2 * caps.added_clipping_percent, 100),
        "darkest_level": caps.darkest_level / margin,
        "least_colour_percent": caps.least_colour_percent / margin,
        "size_growth_percent": margin * (100 + caps.size_growth_percent) - 100,
        "clear_bits_per_pixel": margin * caps.clear_bits_per_pixel,
        "analytic_loss_points": caps.analytic_loss_points + TUNING.scene_drift_points,
    }
    return caps.model_copy(update=relaxed_fields)


def allow_darkness(caps: Caps) -> Caps:
    """Returns a copy of the image quality limits `caps` with the minimum grey level, `darkest_level`, set to 0."""
    return caps.model_copy(update={"darkest_level": 0})


def get_min_level(reference_level: float, caps: Caps) -> float:
    """Returns the minimum allowed mean grey level: `caps.darkest_level`, scaled down if `reference_level` is dark."""
    return caps.darkest_level * min(reference_level / TUNING.well_lit_level, 1)


def get_remaining_caps(statistics: FrameStatistics, reference: FrameStatistics, caps: Caps) -> Caps:
    """Returns `caps` minus the clipping and size growth already used between `reference` and `statistics`.

    A further change that satisfies the result, measured from `statistics`, keeps the total within `caps`.
    """
    used_clipping_percent = 100 * statistics.tones.get_added_clipping(reference.tones)
    size_ratio = min(reference.bits_per_pixel / statistics.bits_per_pixel, 1)
    remaining_fields = {
        "added_clipping_percent": max(caps.added_clipping_percent - used_clipping_percent, 0),
        "size_growth_percent": max((100 + caps.size_growth_percent) * size_ratio - 100, 0),
    }
    return caps.model_copy(update=remaining_fields)


def find_tone_violation(tones: ToneMetrics, reference: ToneMetrics, caps: Caps) -> str | None:
    """Describes how `tones` violates the cap on clipping or darkness relative to `reference`, or returns None."""
    added_fraction = tones.get_added_clipping(reference)
    if 100 * added_fraction > caps.added_clipping_percent:
        return f"clips {added_fraction:.0%} more of the image"
    # A detector may tolerate a dark image, but people view the recording too.
    if tones.level < get_min_level(reference.level, caps):
        return "darkens the image too far"
    return None


def find_image_violation(metrics: PreviewMetrics, reference: PreviewMetrics, caps: Caps) -> str | None:
    """Describes the first cap that `metrics` violates relative to `reference`, or returns None.

    It checks colour, frame size, each analytic's score, clipping and darkness, in that order.
    """
    # Lower contrast reduces colourfulness in proportion, but objects keep their relative colour. Compensate for it.
    colour = metrics.colour * max(reference.spread / max(metrics.spread, 1), 1)
    if reference.colour > TUNING.min_colourfulness and 100 * colour < reference.colour * caps.least_colour_percent:
        return "removes too much colour"
    # A flat, foggy frame may grow to the size of a clear one.
    max_bits_per_pixel = max(reference.bits_per_pixel * (1 + caps.size_growth_percent / 100), caps.clear_bits_per_pixel)
    if metrics.bits_per_pixel > max_bits_per_pixel:
        return f"makes frames {metrics.bits_per_pixel / reference.bits_per_pixel:.1f} times as large"
    gains_points = {analytic: metrics.scores[analytic] - score for analytic, score in reference.scores.items()}
    return find_analytic_violation(gains_points, caps) or find_tone_violation(metrics.tones, reference.tones, caps)


def find_analytic_violation(gains_points: Mapping[str, float], caps: Caps) -> str | None:
    """Describes the first analytic in `gains_points` that loses too much for the benefit of others, or returns None."""
    if len(gains_points) > 1:
        for analytic, points in gains_points.items():
            if -points > caps.analytic_loss_points:
                return f"costs {analytic} {-points:.1f} points"
    return None


def find_plate_violation(scene_level: float, subjects: SubjectEstimates, margin: float = 1.0) -> str | None:
    """Returns a phrase if typical plates are too dark in a scene with the mean grey level `scene_level`, or else None.

    It replaces the caps on darkness and clipping on a camera that may go dark. `margin` divides the minimum level.
    """
    plate_stops = to_linear_stops(scene_level) + float(np.median(subjects["plate"].luminance_stops))
    return "darkens the plates too far" if plate_stops < to_linear_stops(TUNING.min_plate_level / margin) else None


def is_banded(banding: float, reference: FrameStatistics) -> bool:
    """Returns whether the flicker amplitude `banding` is clearly above that of the `reference` frames."""
    return banding > TUNING.min_banding_fraction + 2 * reference.banding


def get_constrained_score(metrics: PreviewMetrics, reference: PreviewMetrics, caps: Caps) -> float:
    """Returns `metrics.score`. If `metrics` violates `caps`, it returns the lower of that and `reference.score`, minus
    a penalty, so that the agent avoids the adjustment.
    """
    if find_image_violation(metrics, reference, caps):
        return min(metrics.score, reference.score) - TUNING.violation_cost_points
    return metrics.score
