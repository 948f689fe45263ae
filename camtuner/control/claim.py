"""Claims: the gain over the baseline that is reported for a set of settings, with its uncertainty."""

import math
import operator
from statistics import NormalDist
from typing import NamedTuple

from camtuner.config.tuning import TUNING
from camtuner.scene.reward import SPEED_DEVIATIONS

MAX_POINTS = 100.0
INTERVAL_DEVIATIONS = NormalDist().inv_cdf(0.9)
"""The half width of an 80% interval, in standard errors."""


class Claim(NamedTuple):
    """The reported gain of some settings over the baseline: the sum of the gains of the trials that led to them.

    All shutter trials share the errors of the speed estimate and of the detector, so a step back cancels the error of a
    step forward. Their components are therefore summed first, and the errors are derived from the sums. The field names
    are stored keys.
    """

    points: float = 0.0
    variance: float = 0.0
    """Variance of the errors that are independent between trials."""
    blur_points: float = 0.0
    """The component of `points` that shutter trials gained by reducing motion blur."""
    detail_points: float = 0.0
    """The component of `points` that shutter trials gained on a stationary subject. It is usually negative."""
    speed_shortfall_points: float = 0.0
    """The amount by which `blur_points` falls if the subjects move at the slowest plausible speed."""

    @property
    def interval_points(self) -> tuple[float, float]:
        """The lower and upper bounds of the gain's 80% interval."""
        half_width = INTERVAL_DEVIATIONS * self.error_points
        return self.reported_points - half_width, min(self.reported_points + half_width, MAX_POINTS)

    @property
    def reported_points(self) -> float:
        """`points`, limited to the whole scale. Each trial is scored on its own frames, so their sum can exceed it."""
        return min(self.points, MAX_POINTS)

    @property
    def error_points(self) -> float:
        """The standard error of the gain, which combines the trial, detector and speed errors."""
        detector_error = TUNING.detector_error_fraction * math.hypot(self.blur_points, self.detail_points)
        speed_error = self.speed_shortfall_points / float(SPEED_DEVIATIONS[0])
        return math.sqrt(self.variance + detector_error**2 + speed_error**2)

    @property
    def slow_subject_points(self) -> float:
        """The shutter trials' gain at the slowest plausible subject speed, minus an error margin for lost detail."""
        detail_margin = float(SPEED_DEVIATIONS[0]) * TUNING.detector_error_fraction * self.detail_points
        # The two errors are independent, so they add in quadrature.
        margin = math.hypot(max(self.speed_shortfall_points, 0), detail_margin)
        return self.blur_points + self.detail_points - margin

    def add_claim(self, other: "Claim") -> "Claim":
        """Returns the field-by-field sum of this claim and `other`."""
        return Claim(*map(operator.add, self, other))

    def add_gain(self, points: float, error_points: float) -> "Claim":
        """Returns this claim plus a gain of `points` with the independent standard error `error_points`."""
        return self.add_claim(Claim(points, error_points**2))

    def replace_part(self, old_part: "Claim", new_part: "Claim") -> "Claim":
        """Returns this claim minus `old_part` plus `new_part`, for when its earlier trials have been rescored."""
        remainder = Claim(*map(operator.sub, self, old_part))
        return remainder._replace(variance=max(remainder.variance, 0)).add_claim(new_part)
