"""Fits a recognition model to labelled sites."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from camtuner.core.archives import Arrays
from estimators.quality.signal_features import create_recognition_inputs
from estimators.training.signal import fitting
from estimators.training.signal.tables import concatenate_columns

LOST_STOPS_RANGE = (-2.5, 8.5)
MAX_LEVEL_STOPS = 9.0
"""The maximum magnitude of a row's `level_stops`."""
CONTENT_NOISE_SCALES = (2.0,) * 5 + (0.35,) * 3
"""The deviation of the training noise on the first features, which depend on the background's content.

It hides the five powers of coarse texture. The three ratios of fine detail get less, since they also show smoothing.
"""
FEATURE_NOISE_SCALE = 0.03
"""The deviation of the training noise on the other features, which prevents the memorization of sites."""
MEASUREMENT_FRACTION = 0.5
"""The fraction of the training batches' rows that have `lost_stops` 0. Those decide between tried shutter times."""
HIDDEN_SIZE = 64


class RecognitionRows(NamedTuple):
    """Training data, with a row for each subject and each ordered pair of a site's shutter limits."""

    inputs: np.ndarray
    blurs_heights: np.ndarray
    is_recognised: np.ndarray
    is_measurement: np.ndarray
    """Whether the features and the label are from the same limit."""


def create_recognition_rows(sites: Sequence[Arrays]) -> RecognitionRows:
    """Returns the rows of `sites`. The features at each limit are paired with the labels at every limit."""
    tables = []
    for site in sites:
        for index, features in enumerate(site["features"]):
            lost_stops = np.log2(site["shutter_times_s"][index] / site["shutter_times_s"])[:, None]
            level_stops = site["level_stops"] + site["exposure_stops"][index]
            inputs = create_recognition_inputs(features, site["heights_px"], level_stops, lost_stops)
            is_in_range = (lost_stops == lost_stops.clip(*LOST_STOPS_RANGE)) & (np.abs(level_stops) <= MAX_LEVEL_STOPS)
            is_measurement = np.broadcast_to(lost_stops == 0, is_in_range.shape)
            columns = (inputs.astype(np.float32), site["blurs_heights"], site["is_recognised"], is_measurement)
            tables.append(tuple(column[is_in_range] for column in columns))
    return RecognitionRows(*concatenate_columns(tables))


def fit_recognition_model(rows: RecognitionRows, max_blur_heights: float, step_count: int) -> fitting.Ensemble:
    """Trains the model that predicts the probability of recognition as a `DetectionCurve`."""
    inputs, blurs_heights, labels, _ = map(fitting.to_tensor, rows)
    measurement_indices = torch.from_numpy(np.flatnonzero(rows.is_measurement))
    subject_column_count = create_recognition_inputs(np.zeros(0), 1, 0, 0).size
    noise_scales = torch.zeros(inputs.shape[1])
    noise_scales[:-subject_column_count] = FEATURE_NOISE_SCALE
    noise_scales[: len(CONTENT_NOISE_SCALES)] = torch.tensor(CONTENT_NOISE_SCALES)
    offsets = torch.tensor([0, np.log(max_blur_heights / 2), 1.3], dtype=torch.float32)
    model = fitting.create_model(inputs, offsets, torch.tensor([2, 0.4, 0.2]), HIDDEN_SIZE)

    def calculate_loss(indices: torch.Tensor) -> torch.Tensor:
        """Returns the binary cross-entropy on the rows at `indices`, of which some are replaced by measurements."""
        measurement_count = int(MEASUREMENT_FRACTION * len(indices))
        indices[:measurement_count] = measurement_indices[torch.randint(len(measurement_indices), (measurement_count,))]
        noisy_inputs = inputs[indices] + noise_scales * torch.randn(len(indices), inputs.shape[1])
        probabilities = fitting.evaluate_curve(model.run_members(noisy_inputs), blurs_heights[indices])
        return torch.nn.functional.binary_cross_entropy(probabilities, labels[indices].expand_as(probabilities))

    return fitting.train_model(model, calculate_loss, len(inputs), step_count, weight_decay=0.02, batch_size=1024)
