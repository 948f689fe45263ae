"""Estimates how much brighter than the scene a camera's plates are, from the plates that were seen.

The ratio does not depend on the exposure, so it predicts the plates' level in frames that show none. A clipped plate
gives only a lower bound, so the posterior is computed on a grid.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from camtuner.core.imaging.images import DISPLAY_GAMMA

GRID_STOPS = np.arange(-4, 14, 0.1)
PRIOR_MEDIAN_STOPS = {False: 2.0, True: 6.5}
"""The prior's median ratio, by whether the light is infrared. A plate reflects that straight back to the camera."""
PRIOR_ERROR_STOPS = 1.5
SPREAD_STOPS = {False: 1.0, True: 0.7}
"""Standard deviation among the plates of one camera, from dirt, angle, distance and visible lamps."""
OUTLIER_LIKELIHOOD = 0.02
"""Added to each likelihood, so that one headlight that was taken for a plate does not decide the result."""
HALF_LIFE_SAMPLE_COUNT = 4
"""The number of later samples that halves a sample's weight, so that the night's plates soon replace the day's."""
MAX_SAMPLE_COUNT = 4 * HALF_LIFE_SAMPLE_COUNT
CLIPPED_LEVEL = 250
MIN_LEVEL = 2.0
"""Grey levels are raised to this, since black has no logarithm."""
LUMINANCE_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


class LuminanceSample(BaseModel):
    """The ratio of one plate's linear level to the scene's. The field names are stored keys."""

    model_config = ConfigDict(allow_inf_nan=False)

    stops: float = Field(ge=-20, le=20)
    is_clipped: bool
    """Whether the plate was clipped to white, so that `stops` is a lower bound."""
    is_infrared: bool

    @classmethod
    def create(cls, plate_level: float, scene_level: float, *, is_infrared: bool) -> "LuminanceSample":
        """Returns the sample of a plate's ground and the scene around it, from their grey levels on 0..255."""
        stops = to_linear_stops(plate_level) - to_linear_stops(scene_level)
        return cls(stops=round(stops, 2), is_clipped=plate_level >= CLIPPED_LEVEL, is_infrared=is_infrared)


def to_linear_stops(level: float) -> float:
    """Converts a grey `level` on 0..255 to linear light, in stops from the clipping point."""
    return DISPLAY_GAMMA * math.log2(max(level, MIN_LEVEL) / 255)


def estimate_luminance(samples: Sequence[LuminanceSample], *, is_infrared: bool) -> NDArray[np.float64]:
    """Returns equally likely ratios of the next plate's linear level to the scene's, in stops, in ascending order.

    `samples` are in chronological order. Only those from the same kind of light count.
    """
    log_posterior = -0.5 * np.square((GRID_STOPS - PRIOR_MEDIAN_STOPS[is_infrared]) / PRIOR_ERROR_STOPS)
    latest_samples = [sample for sample in reversed(samples) if sample.is_infrared == is_infrared]
    for index, sample in enumerate(latest_samples):
        deviations = (GRID_STOPS - sample.stops) / SPREAD_STOPS[is_infrared]
        if sample.is_clipped:
            likelihoods = np.array(list(map(NormalDist().cdf, deviations)))
        else:
            likelihoods = np.exp(-0.5 * np.square(deviations))
        log_posterior += 0.5 ** (index / HALF_LIFE_SAMPLE_COUNT) * np.log(likelihoods + OUTLIER_LIKELIHOOD)

    spread_kernel = np.exp(-0.5 * np.square(np.subtract.outer(GRID_STOPS, GRID_STOPS) / SPREAD_STOPS[is_infrared]))
    densities = spread_kernel @ np.exp(log_posterior - log_posterior.max())
    cumulative_fractions = (np.cumsum(densities) - densities / 2) / densities.sum()
    return np.asarray(np.interp(LUMINANCE_QUANTILES, cumulative_fractions, GRID_STOPS))
