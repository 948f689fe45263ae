"""The estimated speed, height and position of one kind of subject on one camera, as input to the reward."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from camtuner.scene.subjects.luminance import estimate_luminance

Subject = Literal["person", "car", "plate", "face"]
CARRIERS: dict[Subject, Subject] = {"plate": "car", "face": "person"}
"""For each kind of subject that is a part of another, the kind that carries it.

These parts are scored by whether they are recognised, and the other kinds by whether they are detected.
"""
QUANTILE_COUNT = 7
PRIOR_MEDIAN_SPEEDS: dict[Subject, float] = {"person": 0.45, "car": 2.0, "plate": 16.0, "face": 3.4}
"""The prior's median speeds, in heights per second.

A walker crosses a view at 0.8 and a slow car at 4, but few subjects move perpendicular to the line of sight.
"""
PRIOR_MEDIAN_HEIGHTS: dict[Subject, float] = {"person": 0.17, "car": 0.1, "plate": 0.02, "face": 0.05}
"""The prior's median heights, as fractions of the image's long side."""
PRIOR_SPEED_SPREAD_STOPS = 0.8
"""Standard deviation among the subjects of one camera."""
PRIOR_SPEED_ERRORS_STOPS: dict[Subject, float] = {"person": 1.2, "car": 1.2, "plate": 1.6, "face": 1.2}
"""Standard deviation of the median speed among cameras: from a doorway to a cycle path, or a gate to a main road."""


@dataclass(frozen=True, eq=False)
class SubjectEstimate:
    """The distribution of one kind of subject, as `QUANTILE_COUNT` equally likely representative subjects."""

    speeds: NDArray[np.float64]
    """The speeds in the image, in the subject's own heights per second, in ascending order."""
    heights: NDArray[np.float64]
    """The height of the subjects at each of `speeds`, as a fraction of the image's long side."""
    speed_error_stops: float
    """Standard error of the base-2 logarithm of all speeds together."""
    position_weights: NDArray[np.float32] | None = None
    """A coarse grid over the whole image, of how often a subject covers each cell. None if that is unknown."""
    track_count: float = 0.0
    """The number of measured subjects behind the estimate, discounted for their age. It is 0 for the prior."""
    luminance_stops: NDArray[np.float64] = field(default_factory=lambda: np.array([-0.5, 0.5, 1.5]))
    """Equally likely ratios of a subject's linear level to the scene's, in stops. Only plates' are measured."""

    @property
    def median_speed(self) -> float:
        """The median speed of this kind of subject in the image, in its own heights per second."""
        return float(np.median(self.speeds))

    @classmethod
    def create_lognormal(cls, median_speed: float, height: float, speed_error_stops: float) -> "SubjectEstimate":
        """Returns an estimate with lognormal speeds around `median_speed`, and one `height` for all subjects."""
        fractions = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
        deviations = np.array([NormalDist().inv_cdf(fraction) for fraction in fractions])
        speeds = median_speed * 2 ** (PRIOR_SPEED_SPREAD_STOPS * deviations)
        return cls(speeds, np.full(QUANTILE_COUNT, height), speed_error_stops)


SubjectEstimates = Mapping[Subject, SubjectEstimate]
SUBJECTS: tuple[Subject, ...] = get_args(Subject)
PRIOR_ESTIMATES: dict[Subject, SubjectEstimate] = {
    subject: SubjectEstimate.create_lognormal(speed, PRIOR_MEDIAN_HEIGHTS[subject], PRIOR_SPEED_ERRORS_STOPS[subject])
    for subject, speed in PRIOR_MEDIAN_SPEEDS.items()
}
PRIOR_ESTIMATES["plate"] = replace(PRIOR_ESTIMATES["plate"], luminance_stops=estimate_luminance([], is_infrared=False))


def get_analytic_subject(analytic: str) -> Subject:
    """Returns the kind of subject that `analytic` is named after, or "person" for any other name."""
    return next((subject for subject in SUBJECTS if subject == analytic.lower()), "person")
