"""Gives every frame of a video class probabilities, while running the network on only some of the frames."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from camtuner.core.imaging.images import BgrImage

SAMPLE_INTERVAL_S = 0.4
MAX_STRIDE_FRAMES = 12
"""Limits the stride when a container states an implausibly high frame rate."""


def compute_stride_frames(frames_per_s: float) -> int:
    """Returns the number of frames in `SAMPLE_INTERVAL_S`, between 1 and `MAX_STRIDE_FRAMES`."""
    return min(max(round(SAMPLE_INTERVAL_S * frames_per_s), 1), MAX_STRIDE_FRAMES)


class SubsamplingClassifier:
    """Classifies one frame in each stride of a video, and interpolates the probabilities of the other frames.

    Where two classified frames have different classes, bisection finds the frame at which the class changes. A run of
    one class that is shorter than the stride can be missed.
    """

    def __init__(self, predict_probabilities: Callable[[np.ndarray], np.ndarray], stride_frames: int) -> None:
        """Prepares to classify one video. `predict_probabilities` runs the network on a batch of frames."""
        self._predict_probabilities = predict_probabilities
        self._stride_frames = stride_frames
        self._previous_probabilities: np.ndarray | None = None

    def classify_chunk(self, frames: Sequence[BgrImage]) -> np.ndarray:
        """Returns a row of class probabilities for each of `frames`, which must directly follow the previous chunk."""
        last_index = len(frames) - 1
        sample_indices = {*range(self._stride_frames - 1, last_index, self._stride_frames), last_index}
        probabilities_by_index: dict[int, np.ndarray] = {}
        if self._previous_probabilities is None:
            sample_indices.add(0)
        else:
            probabilities_by_index[-1] = self._previous_probabilities
        pending_indices = sorted(sample_indices)
        while pending_indices:
            batch = np.stack([frames[index] for index in pending_indices])
            probabilities_by_index.update(zip(pending_indices, self._predict_probabilities(batch), strict=True))
            pending_indices = _find_bisection_indices(probabilities_by_index)
        self._previous_probabilities = probabilities_by_index[last_index]
        known_indices = sorted(probabilities_by_index)
        known_probabilities = np.array([probabilities_by_index[index] for index in known_indices])
        columns = [np.interp(np.arange(len(frames)), known_indices, column) for column in known_probabilities.T]
        return np.column_stack(columns).astype(known_probabilities.dtype)


def _find_bisection_indices(probabilities_by_index: dict[int, np.ndarray]) -> list[int]:
    """Returns the middle index of each unclassified range whose two neighbouring frames have different classes."""
    return [
        (start + end) // 2
        for start, end in pairwise(sorted(probabilities_by_index))
        if end - start > 1 and probabilities_by_index[start].argmax() != probabilities_by_index[end].argmax()
    ]
