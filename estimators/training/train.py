"""Trains an estimator on label caches, and writes it as an ONNX file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from camtuner.core.errors import InvalidInputError
from camtuner.core.progress import ProgressFactory
from estimators.quality.catalogue import resolve_model_path
from estimators.quality.runtime import QualityModel
from estimators.training import fitting
from estimators.training.dense_layers import write_layers
from estimators.training.devices import resolve_device
from estimators.training.labelling.cache import LabelCache
from estimators.training.labelling.results import read_class_count, read_training_examples

MIN_SCENE_COUNT = 20
EXPORT_CHECK_SCENE_COUNT = 50
"""Number of scenes on which the exported model is compared with PyTorch."""


def train_estimator(
    cache_directories: Sequence[Path],
    teacher_name: str | None,
    device: Literal["auto", "cpu", "cuda"],
    seed: int,
    output_path: Path,
    start_progress: ProgressFactory,
) -> tuple[str, int, float]:
    """Trains a quality estimator on the training scenes in `cache_directories`, and writes it to `output_path` as ONNX.

    `teacher_name` optionally names an estimator whose scores are blended into the targets. Returns the device that was
    used, the number of scenes, and the maximum difference between the exported model and PyTorch, in points. Raises
    `InvalidInputError` if there are too few scenes, or if their quality never varies.
    """
    caches = [LabelCache(directory) for directory in cache_directories]
    resolved_device = resolve_device(device)
    class_count = read_class_count(caches)
    teacher = QualityModel(resolve_model_path(teacher_name)) if teacher_name else None
    examples = [example for cache in caches for example in read_training_examples(cache)]
    if len(examples) < MIN_SCENE_COUNT:
        raise InvalidInputError(
            f"There are {len(examples)} scenes to train on. The minimum is {MIN_SCENE_COUNT}, and 1000 are "
            "recommended. Repeat `camtuner estimator label` with more --scenes."
        )
    if not any(np.ptp(example.quality) for example in examples):
        raise InvalidInputError(
            "The analytic scored the same at every setting, so there is nothing to learn. Check its boxes."
        )
    with start_progress(f"Training on the {'GPU' if resolved_device == 'cuda' else 'CPU'}") as report_progress:
        layers = fitting.train_dense_layers(examples, class_count, teacher, seed, resolved_device, report_progress)
    features = torch.cat([torch.from_numpy(example.features) for example in examples[:EXPORT_CHECK_SCENE_COUNT]])
    metadata = {"analytic": ", ".join(dict.fromkeys(cache.read_description().analytic for cache in caches))}
    export_difference_points = write_layers(layers, features, metadata, output_path)
    return resolved_device, len(examples), export_difference_points
