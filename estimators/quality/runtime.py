"""Runs exported estimators with ONNX Runtime, without PyTorch."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from camtuner.core.errors import InvalidInputError
from estimators.onnx_sessions import open_session
from estimators.quality.catalogue import BACKBONE_PATH, FEATURE_COUNT, Estimate
from estimators.quality.views import Views

FORMAT_KEY = "camtuner.quality.format"
"""The ONNX metadata key that holds an estimator file's format version."""
FORMAT_VERSION = "2"


def extract_features(views: Views) -> NDArray[np.float32]:
    """Runs the shared backbone network on one image's thumbnail and crop mosaic, and returns its feature vector."""
    return np.asarray(_load_backbone().run(None, {"views": views[None]})[0][0])


class QualityModel:
    """One estimator file: the dense layers that map the backbone's features to an `Estimate`."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """Opens the ONNX quality estimator at `path`. `data` is the file's content, if it is not written yet.

        Raises `InvalidInputError` if it cannot be loaded, is not an estimator, or has another format version.
        """
        try:
            self._session = open_session(data or path, release_memory=True, prepack=False)
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise InvalidInputError(
                f"Cannot load {path} as an ONNX model. Check the path, or train it again."
            ) from error
        version = self._session.get_modelmeta().custom_metadata_map.get(FORMAT_KEY)
        inputs = [(node.name, tuple(node.shape[1:])) for node in self._session.get_inputs()]
        if version not in (None, FORMAT_VERSION):
            hint = "Train it again." if version == "1" else "Upgrade camtuner to use it."
            raise InvalidInputError(f"{path} is an estimator of format {version[:20]}. {hint}")
        if version is None or inputs != [("features", (FEATURE_COUNT,))] or len(self._session.get_outputs()) != 2:
            raise InvalidInputError(f"{path} is not a quality estimator. Make one with `camtuner estimator train`.")
        self.class_count = self._session.get_outputs()[1].shape[-1]

    def estimate(self, batch: Iterable[Views]) -> list[Estimate]:
        """Returns the predicted ranking score and quality of each image in `batch`, from its two input views."""
        return [estimate_with_models([self], views)[0] for views in batch]

    def run(self, features: NDArray[np.float32]) -> Estimate:
        """Returns the predicted ranking score and expected quality class of one image, from its backbone `features`."""
        (score,), (logits,) = self._session.run(None, {"features": features[None]})
        class_weights = np.exp(logits - logits.max())
        expected_class = class_weights @ np.arange(len(class_weights)) / class_weights.sum()
        return Estimate(float(score), float(expected_class))


def estimate_with_models(models: Sequence[QualityModel], views: Views) -> list[Estimate]:
    """Returns each model's estimate for one image's `views`, running the shared backbone only once."""
    features = extract_features(views)
    return [model.run(features) for model in models]


@cache
def _load_backbone() -> onnxruntime.InferenceSession:
    """Returns the cached ONNX Runtime session of the feature extractor that all quality estimators share."""
    return open_session(BACKBONE_PATH, release_memory=True)
