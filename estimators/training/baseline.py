"""The exposure rule: a heuristic baseline that a trained estimator must outperform."""

import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.images import LUMA_WEIGHTS
from estimators.quality.views import Views


def score_by_exposure_rule(views: Views) -> NDArray[np.float64]:
    """Returns a heuristic score for each image in a batch of `views`, from its thumbnail's brightness and contrast.

    The score is highest, at 0, for a mean of 115 grey levels and a standard deviation of 55.
    """
    levels = views[:, 0] @ LUMA_WEIGHTS
    mean_error = levels.mean((1, 2)) - 115
    deviation_error = levels.std((1, 2)) - 55
    return np.asarray(-np.hypot(mean_error, 2.5 * deviation_error))
