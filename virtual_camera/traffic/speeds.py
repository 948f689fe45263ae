"""The distribution of the subjects' speeds at one site."""

from dataclasses import dataclass

import numpy as np

SPREAD_RANGE_STOPS = (0.3, 0.9)
MAX_DEVIATION_COUNT = 2.5
"""The maximum distance of a subject's log speed from its site's median, in standard deviations."""


@dataclass(frozen=True)
class SpeedDistribution:
    """The log-normal distribution of the subjects' speeds at one site, in subject heights per second."""

    median: float
    spread_stops: float
    """The standard deviation of the base-2 logarithm of the speed."""

    @classmethod
    def create(cls, median: float, seed: int) -> "SpeedDistribution":
        """Returns a distribution with the speed `median`, and a random spread that is drawn from `seed`."""
        return cls(median, np.random.default_rng([11, seed]).uniform(*SPREAD_RANGE_STOPS))

    def sample_velocities(self, subject_count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns `subject_count` random horizontal velocities, in heights per second. Positive is to the right."""
        deviations = rng.standard_normal(subject_count).clip(-MAX_DEVIATION_COUNT, MAX_DEVIATION_COUNT)
        directions = rng.choice([-1, 1], subject_count)
        return np.asarray(directions * self.median * 2 ** (self.spread_stops * deviations))
