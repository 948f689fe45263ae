"""Random distributions that NumPy's generator lacks."""

import numpy as np


def sample_log_uniform(minimum: float, maximum: float, rng: np.random.Generator) -> float:
    """Returns a value from `minimum` to `maximum` whose logarithm is uniformly distributed."""
    return float(minimum * (maximum / minimum) ** rng.random())
