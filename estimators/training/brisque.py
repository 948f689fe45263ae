"""BRISQUE, the no-reference quality score of Mittal et al. (2012), which the published method is compared with."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from brisque import BRISQUE

from camtuner.core.imaging.images import BgrImage

WORST_SCORE = 200.0
"""The BRISQUE score that is assigned to an image for which it cannot be computed."""


class Brisque(BRISQUE):  # type: ignore[misc]
    """The brisque library's scorer, adapted to NumPy 2.4 and to BGR images."""

    def scale_features(self, features: Iterable[Any]) -> Any:
        """Flattens `features` before scaling them, since the library's ragged list fails in NumPy 2.4."""
        return super().scale_features(np.hstack(list(features)))

    def measure_quality(self, image: BgrImage) -> float:
        """Returns the negated BRISQUE score of `image` (higher is better), or `-WORST_SCORE` if it is undefined."""
        try:
            with np.errstate(all="ignore"):
                return -float(np.nan_to_num(self.score(image[..., ::-1]), nan=WORST_SCORE))
        except (ValueError, IndexError):  # The statistics of a uniform image are undefined.
            return -WORST_SCORE
