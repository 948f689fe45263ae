"""Filters frames: drops each one whose embedding is close to that of the last frame kept."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from camtuner.core.imaging.images import BgrImage, resize_image
from estimators.companions.filter.gate import ChangeGate, create_thumbnail
from estimators.companions.networks.files import ModelKind, OnnxModel

MODEL_KIND = ModelKind("filter", 1, "filter train")
SHIPPED_MODEL_PATH = Path(__file__).with_name("filter.onnx")
CELL_SIDE_PX = 32
TARGET_CELL_COUNT = 48
"""Approximate number of square cells in a frame. The network outputs one feature vector for each cell."""


def resize_to_cell_grid(image: BgrImage) -> BgrImage:
    """Resizes `image` to a grid of about `TARGET_CELL_COUNT` whole cells, roughly preserving its aspect ratio."""
    height, width = image.shape[:2]
    row_count = int(np.clip(round((TARGET_CELL_COUNT * height / width) ** 0.5), 2, TARGET_CELL_COUNT // 2))
    column_count = round(TARGET_CELL_COUNT / row_count)
    return resize_image(image, CELL_SIDE_PX * column_count, CELL_SIDE_PX * row_count)


def compute_distance(embedding: np.ndarray, other_embedding: np.ndarray) -> float:
    """Returns the maximum cosine distance between corresponding cells of two embeddings, or 2 if their shapes differ.

    The maximum is used because a mean over the frame would hide a distant person.
    """
    if embedding.shape != other_embedding.shape:
        return 2.0
    return float(1 - (embedding * other_embedding).sum(0).min())


class SiameseModel:
    """The filter's ONNX network, and the distance threshold that was calibrated for it."""

    def __init__(self, path: Path = SHIPPED_MODEL_PATH, data: bytes | None = None) -> None:
        """Loads the frame filter's ONNX model from `data` or else `path`, and reads its distance threshold."""
        self._model = OnnxModel(path, MODEL_KIND, data)
        self.threshold = float(self._model.metadata["threshold"])

    def embed_image(self, image: BgrImage) -> np.ndarray:
        """Returns a unit-length feature vector for each cell of `image`, with shape (features, rows, columns)."""
        return np.asarray(self._model.run(resize_to_cell_grid(image)[None])[0][0])


class FrameFilter:
    """Keeps a frame only if it passes the gate, and its distance from the last frame kept exceeds `threshold`."""

    def __init__(self, embed_image: Callable[[BgrImage], np.ndarray], threshold: float) -> None:
        """Stores the frame filter's embedding function and distance threshold. There is no reference frame yet."""
        self.embed_image = embed_image
        self.gate = ChangeGate(threshold)
        self._threshold = threshold
        self.reference_embedding = np.zeros(0)
        """The embedding of the last frame kept."""
        self.last_distance = 0.0
        """The distance of the last frame embedded from the reference embedding that it was compared with."""

    def should_keep(self, image: BgrImage) -> bool:
        """Returns whether `image` is kept. It is embedded only if it passes the gate."""
        return self.gate.should_pass(create_thumbnail(image)) and self.should_keep_embedding(self.embed_image(image))

    def should_keep_embedding(self, embedding: np.ndarray) -> bool:
        """Returns whether `embedding` is farther than the threshold from that of the last frame kept.

        It updates `last_distance`, and a kept embedding becomes the reference for the following ones.
        """
        self.last_distance = compute_distance(embedding, self.reference_embedding)
        is_kept = self.last_distance > self._threshold
        if is_kept:
            self.reference_embedding = embedding
        return is_kept
