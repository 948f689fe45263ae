"""Fits the exposure estimator and the blur curves jointly.

The model is: AP50 = AP50 of the clean image x fraction that the frame retains x fraction that the blur retains.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from camtuner.core.archives import Arrays
from estimators.quality.signal_models import BlurCurve
from estimators.training.dense_layers import DenseLayers

EPOCH_COUNT = 12
BATCH_SCENE_COUNT = 16
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 3.0
MEAN_ERROR_WEIGHT = 0.3
"""Loss weight of a scene's mean error. Differences within a scene matter more, since the tuner acts only on those."""
SUBJECT_CATEGORIES = ("person", "car")
"""The categories that each have a blur curve."""
MAX_WEIGHTED_SUBJECT_COUNT = 12
"""A scene's loss weight grows with its number of subjects, up to this number."""
TYPICAL_SCORE_PERCENT = 65.0
"""The typical percentage of the clean AP50 that a frame retains. The network learns the offset from it."""


class ExposureTensors(NamedTuple):
    """The training set. The first axis of each tensor is the scene. The field names are keys of the cached arrays."""

    features: torch.Tensor
    blur_heights: torch.Tensor
    """The motion blur of each variant, in subject heights."""
    merit: torch.Tensor
    """The detector's AP50 on each variant, in percent."""
    clean_merit: torch.Tensor
    """The detector's AP50 on the undegraded image, in percent."""
    subjects: torch.Tensor
    """The number of subjects."""
    category: torch.Tensor
    """The index of the subjects' category in `SUBJECT_CATEGORIES`."""

    @classmethod
    def from_scenes(cls, scenes: Sequence[Arrays]) -> "ExposureTensors":
        """Stacks the arrays that `ExposureTask` returned for each of `scenes` into tensors."""
        numeric_columns = (np.array([scene[name] for scene in scenes], np.float32) for name in cls._fields[:-1])
        category_indices = [SUBJECT_CATEGORIES.index(str(scene["category"])) for scene in scenes]
        return cls._make([*map(torch.tensor, numeric_columns), torch.tensor(category_indices)])


def fit_exposure_model(table: ExposureTensors, seed: int = 0) -> tuple[DenseLayers, dict[str, BlurCurve]]:
    """Trains on `table`, and returns the exposure estimator's layers and the blur curve of each subject category."""
    torch.manual_seed(seed)
    layers = DenseLayers(table.features.flatten(0, 1), 1)
    scene_count = len(table.merit)
    steps_per_epoch = max(scene_count // BATCH_SCENE_COUNT, 1)
    log_curve_parameters = torch.tensor([[0.2, 1.5]] * len(SUBJECT_CATEGORIES)).log().requires_grad_()
    parameter_groups: list[dict[str, Any]] = [
        {"params": layers.parameters()},
        {"params": [log_curve_parameters], "lr": 5 * LEARNING_RATE, "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCH_COUNT * steps_per_epoch)
    for _ in range(EPOCH_COUNT):
        for batch_indices in torch.tensor_split(torch.randperm(scene_count), steps_per_epoch):
            batch = ExposureTensors(*(column[batch_indices] for column in table))
            half_heights, steepness = log_curve_parameters[batch.category].exp().T[..., None]
            sharp_fractions = (TYPICAL_SCORE_PERCENT + layers(batch.features)[0]) / 100
            retained_fractions = sharp_fractions / (1 + (batch.blur_heights.clamp(1e-6) / half_heights) ** steepness)
            errors = (batch.clean_merit[:, None] * retained_fractions - batch.merit) / 10
            losses = errors.var(1) + MEAN_ERROR_WEIGHT * errors.mean(1).square()
            scene_weights = batch.subjects.clamp(max=MAX_WEIGHTED_SUBJECT_COUNT).sqrt()
            optimizer.zero_grad()
            torch.autograd.backward((losses * scene_weights).sum() / scene_weights.sum())
            optimizer.step()
            schedule.step()
    # The offset is added only after training, since weight decay would pull it towards zero.
    layers.add_score_offset(TYPICAL_SCORE_PERCENT)
    curves = (BlurCurve(*(round(value, 3) for value in row)) for row in log_curve_parameters.exp().tolist())
    return layers.eval(), dict(zip(SUBJECT_CATEGORIES, curves, strict=True))
