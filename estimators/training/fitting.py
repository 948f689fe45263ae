"""Trains an estimator's dense layers. It takes about a minute, since the backbone's features are precomputed."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from estimators.quality.runtime import QualityModel
from estimators.training.dense_layers import POINTS_PER_UNIT, DenseLayers
from estimators.training.labelling.results import TrainingExample

CANDIDATE_EPOCH_COUNTS = (4, 8, 16, 32, 64)
"""Epoch counts that are tried in turn until the validation loss stops falling, since noisy labels overfit quickly."""
VALIDATION_FRACTION = 0.2
"""Fraction of the source images that are held out to select the epoch count."""
BATCH_SCENE_COUNT = 16
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 3.0
NEAR_BEST_SCALE_POINTS = 8.0
"""A variant's extra loss weight falls by a factor of e for each such distance below the scene's top score."""
CLASS_LOSS_WEIGHT = 0.05
CLASS_TARGET_DEVIATION = 4.0
"""Standard deviation, in classes, of the soft target around the true quality class."""
CLASS_FINE_TUNING_STEP_COUNT = 1000
CLASS_LEARNING_RATE = 3e-3
MAX_WEIGHTED_SUBJECT_COUNT = 12
"""A scene's loss weight grows with its number of subjects, up to this number."""
TEACHER_WEIGHT = 0.3
"""Weight of the teacher model's score in the target score."""


class TrainingTensors(NamedTuple):
    """The training set. `scene_weights` has one value for each scene; the other tensors' axes start scene x variant."""

    features: torch.Tensor
    target_scores: torch.Tensor
    quality: torch.Tensor
    scene_weights: torch.Tensor

    def select_scenes(self, selection: torch.Tensor) -> "TrainingTensors":
        """Returns the scenes in `selection`, which is a boolean mask or a tensor of indices."""
        return TrainingTensors(*(tensor[selection] for tensor in self))


def train_dense_layers(
    examples: Sequence[TrainingExample],
    class_count: int,
    teacher: QualityModel | None,
    seed: int,
    device: str,
    report_progress: Callable[[float, float], None],
    false_gain_weight: float = 0.0,
) -> DenseLayers:
    """Selects the epoch count on a validation split, then trains on all `examples` and returns the layers on the CPU.

    If there is a `teacher`, its ranking score is blended into the target with `TEACHER_WEIGHT`.
    `false_gain_weight` is the loss weight of a predicted gain over a scene's first variant that exceeds the true gain.
    """
    columns = zip(*(_create_training_row(example, teacher) for example in examples), strict=True)
    tensors = TrainingTensors(
        *(torch.tensor(np.array(column), dtype=torch.float32, device=device) for column in columns)
    )
    image_names = sorted({example.image_name for example in examples}, key=lambda name: zlib.crc32(name.encode()))
    validation_names = set(image_names[: int(VALIDATION_FRACTION * len(image_names))])
    is_validation = torch.tensor([example.image_name in validation_names for example in examples])

    best_epoch_count = CANDIDATE_EPOCH_COUNTS[0]
    min_loss = math.inf
    if validation_names:
        for index, epoch_count in enumerate(CANDIDATE_EPOCH_COUNTS):
            report_progress(index, len(CANDIDATE_EPOCH_COUNTS) + 1)
            layers = _fit_layers(
                tensors.select_scenes(~is_validation), class_count, epoch_count, seed, false_gain_weight
            )
            with torch.no_grad():
                loss = float(_compute_loss(layers, tensors.select_scenes(is_validation), false_gain_weight))
            if loss >= min_loss:
                break
            best_epoch_count = epoch_count
            min_loss = loss
    layers = _fit_layers(tensors, class_count, best_epoch_count, seed, false_gain_weight)
    _train_class_outputs(layers, tensors)
    report_progress(1, 1)
    return layers.cpu().eval()


def compute_difference_losses(scores: torch.Tensor, target_scores: torch.Tensor) -> torch.Tensor:
    """Returns, for each scene, the weighted squared error of the score differences between its variants.

    Both tensors are scene x variant. Using differences cancels the scene's overall difficulty. Variants that score near
    the top have the largest weights, since the tuner chooses among those.
    """
    relative_scores = (scores - scores.amax(1, keepdim=True)) / NEAR_BEST_SCALE_POINTS
    weights = 0.15 + relative_scores.detach().exp()
    weights = weights / weights.sum(1, keepdim=True)
    errors = (scores - target_scores) / POINTS_PER_UNIT
    centred_errors = errors - (weights * errors).sum(1, keepdim=True)
    return (weights * centred_errors.square()).sum(1)


def _create_training_row(
    example: TrainingExample, teacher: QualityModel | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Returns the features, target scores, quality classes and loss weight of one scene."""
    # The AP50 of a single image changes in large steps, which the other two metrics smooth.
    target_scores = np.mean([example.scores.ap50, example.scores.mean_ap, example.scores.soft_f1], 0)
    if teacher:
        teacher_scores = [teacher.run(row).score for row in example.features]
        target_scores += TEACHER_WEIGHT * (teacher_scores - target_scores)
    # Average precision over many subjects is less noisy than over one.
    scene_weight = min(example.subject_count, MAX_WEIGHTED_SUBJECT_COUNT) ** 0.5
    return example.features, target_scores, example.quality, scene_weight


def _fit_layers(
    tensors: TrainingTensors, class_count: int, epoch_count: int, seed: int, false_gain_weight: float
) -> DenseLayers:
    """Returns new dense layers, trained on `tensors` for `epoch_count` epochs."""
    torch.manual_seed(seed)
    scene_count = len(tensors.features)
    layers = DenseLayers(tensors.features.flatten(0, 1), class_count).to(tensors.features.device)
    steps_per_epoch = max(scene_count // BATCH_SCENE_COUNT, 1)
    optimizer = torch.optim.AdamW(layers.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epoch_count * steps_per_epoch)
    for _ in range(epoch_count):
        for batch_indices in torch.tensor_split(torch.randperm(scene_count), steps_per_epoch):
            optimizer.zero_grad()
            torch.autograd.backward(_compute_loss(layers, tensors.select_scenes(batch_indices), false_gain_weight))
            optimizer.step()
            schedule.step()
    return layers


def _compute_loss(layers: DenseLayers, tensors: TrainingTensors, false_gain_weight: float) -> torch.Tensor:
    """Returns the training loss: the weighted mean ranking loss plus `CLASS_LOSS_WEIGHT` times the class loss."""
    scores, logits = layers(tensors.features)
    scene_losses = compute_difference_losses(scores, tensors.target_scores)
    if false_gain_weight:
        predicted_gains, true_gains = ((table - table[:, :1]).relu() for table in (scores, tensors.target_scores))
        false_gains = (predicted_gains - true_gains).relu() / POINTS_PER_UNIT
        scene_losses = scene_losses + false_gain_weight * false_gains.square().mean(1)
    ranking_loss = (scene_losses * tensors.scene_weights).sum() / tensors.scene_weights.sum()
    return ranking_loss + CLASS_LOSS_WEIGHT * _compute_class_loss(logits, tensors.quality)


def _train_class_outputs(layers: DenseLayers, tensors: TrainingTensors) -> None:
    """Fine-tunes only the output weights of the quality classes, leaving the ranking score unchanged.

    The classes need more training steps than the ranking score can take without overfitting.
    """
    with torch.no_grad():
        hidden_activations = layers.compute_hidden_activations(tensors.features)
    output_layer = layers.dense[-1]
    optimizer = torch.optim.Adam(output_layer.parameters(), CLASS_LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, CLASS_FINE_TUNING_STEP_COUNT)
    for batch_indices in torch.randint(len(hidden_activations), (CLASS_FINE_TUNING_STEP_COUNT, BATCH_SCENE_COUNT)):
        optimizer.zero_grad()
        logits = output_layer(hidden_activations[batch_indices])[..., 1:]
        torch.autograd.backward(_compute_class_loss(logits, tensors.quality[batch_indices]))
        optimizer.step()
        schedule.step()


def _compute_class_loss(logits: torch.Tensor, quality: torch.Tensor) -> torch.Tensor:
    """Returns the cross-entropy between `logits` and a Gaussian soft target around the true `quality` class."""
    # Adjacent classes represent nearly the same quality, so the target is spread over them.
    class_indices = torch.arange(logits.shape[-1], device=logits.device)
    distances = (class_indices - quality.reshape(-1, 1)) / CLASS_TARGET_DEVIATION
    return functional.cross_entropy(logits.flatten(0, 1), (-distances.square() / 2).softmax(1))
