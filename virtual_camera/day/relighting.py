"""Finds the enhancement factors that give a frame the lighting of another time of day."""

import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.images import BgrImage, shrink_image
from camtuner.core.imaging.measurements import measure_image
from virtual_camera.day.profile import LightingProfile
from virtual_camera.day.tables import TRANSFORMATIONS, Stops, measure_regions, to_stops
from virtual_camera.imaging.enhancement import EnhancementFactors

MAX_FACTOR_STOPS = np.log2(EnhancementFactors(brightness=16, contrast=8, colour=8, sharpness=8))
"""The maximum magnitude of each factor's base-2 logarithm."""
RESIDUAL_WEIGHTS = np.array([8.0, 1.5, 1.0, 1.2])
"""The weight of each measurement's error. If no factors match all four, brightness best conveys the time of day."""
PROBE_STOPS = 0.15
"""The step size of the finite differences that estimate the Jacobian."""
TOLERANCE_STOPS = 0.04
"""The weighted error below which the fit stops."""
MAX_ITERATION_COUNT = 12


def lookup_factors(image: BgrImage, profile: LightingProfile, time_s: float) -> EnhancementFactors:
    """Returns the factors that relight `image` to `time_s`, by the table lookup of Paul et al. 2022.

    For each tile, it selects the transformation whose change is nearest to the required one, and averages these.
    """
    required_changes = (profile.get_lighting(time_s) - measure_regions(image))[:-1]
    nearest_indexes = [np.abs(profile.changes - change).sum(1).argmin() for change in required_changes]
    return EnhancementFactors(*TRANSFORMATIONS[nearest_indexes].mean(0).tolist())


def fit_factors(image: BgrImage, profile: LightingProfile, time_s: float) -> EnhancementFactors:
    """Returns the factors that give `image` the profile's whole-frame measurements at `time_s`.

    It refines `lookup_factors` by Levenberg-Marquardt steps. The table holds medians over a day, in coarse steps, so
    the lookup alone is inaccurate for any one frame.
    """
    image = shrink_image(image)
    target_stops = profile.get_lighting(time_s)[-1]

    def compute_residuals(factor_stops: NDArray[np.float64]) -> Stops:
        """Applies log2 enhancement factors to the image, and returns its measurements' weighted errors in stops."""
        measured_stops = to_stops(measure_image(EnhancementFactors(*2**factor_stops).apply(image)))
        return np.asarray(RESIDUAL_WEIGHTS * (measured_stops - target_stops))

    factor_stops = np.log2(lookup_factors(image, profile, time_s))
    damping = 0.02
    residuals = compute_residuals(factor_stops)
    jacobian = None
    for _ in range(MAX_ITERATION_COUNT):
        if np.abs(residuals).max() < TOLERANCE_STOPS:
            break
        if jacobian is None:  # It remains valid after a rejected step.
            probe_residuals = [compute_residuals(factor_stops + PROBE_STOPS * axis) for axis in np.eye(4)]
            jacobian = np.array([(probe - residuals) / PROBE_STOPS for probe in probe_residuals])
        step = np.linalg.solve(jacobian @ jacobian.T + damping * np.eye(4), jacobian @ residuals)
        candidate_stops = (factor_stops - step).clip(-MAX_FACTOR_STOPS, MAX_FACTOR_STOPS)
        candidate_residuals = compute_residuals(candidate_stops)
        if candidate_residuals @ candidate_residuals < residuals @ residuals:
            factor_stops = candidate_stops
            residuals = candidate_residuals
            damping /= 2
            jacobian = None
        else:
            damping *= 10
    return EnhancementFactors(*(2**factor_stops).tolist())


class Relighter:
    """Caches the relighting factors for a stream of frames, and refits them only when the time or lighting changes."""

    LIGHTING_TOLERANCE_STOPS = 0.06
    """The change in the footage's own brightness or contrast above which the factors are refitted."""

    def __init__(self, profile: LightingProfile) -> None:
        """Stores the lighting `profile`, and starts with neutral enhancement factors in the cache."""
        self._profile = profile
        self._time_s: float | None = None
        self._lighting_stops = np.zeros(2, np.float32)
        self._factors = EnhancementFactors()

    def get_brightness_drop_stops(self, time_s: float) -> float:
        """Returns how many stops darker the whole frame is at `time_s` than in the day's brightest quarter-hour."""
        max_brightness_stops = self._profile.light[:, -1, 0].max()
        brightness_stops = self._profile.get_lighting(time_s)[-1, 0]
        return float(max_brightness_stops - brightness_stops)

    def get_factors(self, image: BgrImage, time_s: float) -> EnhancementFactors:
        """Returns the enhancement factors that give `image` the lighting of the time of day `time_s`.

        They are cached, and refitted only when `time_s` or the image's own brightness or contrast changes.
        """
        lighting_stops = to_stops(measure_image(image))[:2]
        if (
            time_s != self._time_s
            or np.abs(lighting_stops - self._lighting_stops).max() > self.LIGHTING_TOLERANCE_STOPS
        ):
            self._factors = fit_factors(image, self._profile, time_s)
            self._time_s = time_s
            self._lighting_stops = lighting_stops
        return self._factors
