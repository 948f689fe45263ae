"""Runs the estimators' shared backbone once for each distinct image. A method's call count includes cache hits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from camtuner.scene.previews import Estimator
from camtuner.tools.bench.cache import hash_bytes
from estimators.quality.blend import BlendedEstimate
from estimators.quality.runtime import QualityModel, extract_features
from estimators.quality.views import Views


class EstimatorCache:
    """Loads quality estimators that share one in-memory cache of backbone features."""

    def __init__(self) -> None:
        self._features: dict[str, NDArray[np.float32]] = {}

    def load_estimator(self, path: Path) -> Estimator:
        """Returns an estimator that runs the model at `path` on cached backbone features."""
        model = QualityModel(path)

        def estimate_batch(batch: Sequence[Views]) -> list[BlendedEstimate]:
            """Returns the quality estimate of each image in `batch`."""
            return [BlendedEstimate(*model.run(self._get_features(views))) for views in batch]

        return estimate_batch

    def _get_features(self, views: Views) -> NDArray[np.float32]:
        """Returns the backbone's features for the image `views`, and computes them only on a cache miss."""
        key = hash_bytes(views.tobytes())
        if key not in self._features:
            self._features[key] = extract_features(views)
        return self._features[key]
