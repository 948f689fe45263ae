"""Runs a scene classifier."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from estimators.companions.networks.files import ModelKind, OnnxModel

MODEL_KIND = ModelKind("scene", 1, "scan train")
SHIPPED_MODEL_PATH = Path(__file__).with_name("work-zone.onnx")
INPUT_SIZE = (448, 256)
"""The classifier's input width and height, in pixels. At SNVA's 224x224, a traffic cone covers only a few pixels."""


class SceneClassifier:
    """An ONNX scene classifier, loaded from `path` or, if it is given, from `data`."""

    def __init__(self, path: Path, data: bytes | None = None, thread_count: int = 1) -> None:
        """Loads the scene classifier's ONNX model from `data` or else `path`, and reads its class names."""
        self._model = OnnxModel(path, MODEL_KIND, data, thread_count)
        self.classes: list[str] = json.loads(self._model.metadata["classes"])

    def predict_probabilities(self, frames: np.ndarray) -> np.ndarray:
        """Returns the probability of each class, for a batch of BGR `frames` that were resized to `INPUT_SIZE`."""
        return self._model.run(frames)[0]


@dataclass(frozen=True)
class SerialisedModel:
    """The bytes of a classifier's ONNX file, which can be sent to a worker process and loaded there."""

    data: bytes

    def compute_fingerprint(self) -> str:
        """Returns the SHA-256 of the model, in hexadecimal."""
        return hashlib.sha256(self.data).hexdigest()

    def load(self) -> SceneClassifier:
        """Returns a `SceneClassifier` that runs these ONNX bytes."""
        return SceneClassifier(Path("the model"), self.data)
