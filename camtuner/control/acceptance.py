"""The acceptance rule for all writes: the gain, minus its standard error, must exceed the cost.

The cost is that of the write itself or, if higher, that of the added video size.
"""

from typing import NamedTuple

import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.scene.previews import Previews


class Gain(NamedTuple):
    """An estimated change of the detection score, and its standard error, in points."""

    points: float
    standard_error: float

    def exceeds(self, cost_points: float) -> bool:
        """Returns whether the gain, minus one standard error, is greater than `cost_points`."""
        return self.points - self.standard_error > cost_points

    def invert(self) -> "Gain":
        """Returns the gain of undoing the write: the negated points, with the same standard error."""
        return Gain(-self.points, self.standard_error)


class WriteCosts(NamedTuple):
    """The gain, in points, that each kind of write must exceed.

    The costs differ to provide hysteresis, so that settings near a threshold are not written and undone repeatedly.
    """

    first_write: float
    """Cost of changing from the baseline to tuned settings."""
    further_write: float
    """Cost of changing between tuned settings, or of undoing a trial."""
    restore: float
    """Cost of restoring the baseline. It is negative, because settings that alter the recording must keep a gain."""

    @classmethod
    def create(cls, min_gain_points: float, *, is_well_exposed: bool = False) -> "WriteCosts":
        """Returns the `WriteCosts`: the score gains, in points, that a first write, a further write and a restore must
        exceed.

        The first costs `min_gain_points`, multiplied by a constant if the image `is_well_exposed`. A further write
        costs a fraction of `min_gain_points`, and a restore costs minus half of that fraction.
        """
        multiple = TUNING.well_exposed_cost_multiple if is_well_exposed else 1
        further_write = TUNING.further_write_cost_fraction * min_gain_points
        return cls(multiple * min_gain_points, further_write, -further_write / 2)


def estimate_previewed_gain(previews: Previews, adjustment: ImageAdjustment, reference: ImageAdjustment) -> Gain:
    """Returns the mean previewed score gain of `adjustment` over `reference`, with its standard error."""
    gains = previews.get_scores(adjustment) - previews.get_scores(reference)
    return Gain(float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains))))


def estimate_measured_gain(before: Previews, after: Previews, *, is_previewable: bool) -> Gain:
    """Returns the score `Gain` (points and standard error) of a write of the image controls, from the frames `before`
    and `after` it.

    If `is_previewable`, the directly measured gain and the previewed gain are weighted by their inverse variances;
    otherwise only the measured one is used. The measurement is noisy, because different subjects pass in each set of
    frames. Previews compare identical content, but cannot recover clipped areas. `before` and `after` must both use the
    latest response model.
    """
    old_scores = before.get_scores(before.adjustment)
    new_scores = after.get_scores(after.adjustment)
    direct_points = float(new_scores.mean() - old_scores.mean())
    direct_variance = float(TUNING.scene_drift_points**2 + old_scores.var() + new_scores.var())
    if not is_previewable:
        return Gain(direct_points, direct_variance**0.5)
    previewed_gains = [
        estimate_previewed_gain(previews, after.adjustment, before.adjustment) for previews in (before, after)
    ]
    previewed_points = sum(gain.points for gain in previewed_gains) / len(previewed_gains)
    preview_variance = TUNING.preview_error_points**2
    direct_weight = preview_variance / (preview_variance + direct_variance)
    points = previewed_points + direct_weight * (direct_points - previewed_points)
    return Gain(points, (direct_weight * direct_variance) ** 0.5)
