"""Fine-tunes a detector on a camera's backgrounds, while preserving its outputs on its original training set."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.progress import ProgressCallback
from estimators.companions.detector.batches import BACKGROUND, letterbox_example
from estimators.companions.detector.examples import Example
from estimators.companions.detector.training import Detector, compute_ssd_loss
from estimators.companions.networks.fitting import DEVICE, TrainingLoop, fit_network

LEARNING_RATE = 1e-4
BACKGROUND_LOSS_WEIGHT = 0.1
POSITIVE_LOSS_WEIGHT = 0.1
MAX_RECALL_LOSS_POINTS = 2.0
"""An adapted detector is rejected if its held-out recall falls by more than this many percentage points."""


@dataclass(frozen=True)
class AdaptationSet:
    """The examples on which a detector is adapted to a new camera."""

    original: Sequence[Example]
    """The examples that the detector was trained on before."""
    negatives: Sequence[Example]
    """Backgrounds from the new camera."""
    positives: Sequence[Example]
    """Model-labelled moving subjects from the new camera. May be empty."""


def fine_tune_detector(
    detector: Detector,
    adaptation_set: AdaptationSet,
    step_count: int,
    checkpoint: Checkpoint,
    report_progress: ProgressCallback,
) -> None:
    """Trains the output layers of `detector`, in place, to suppress detections on `adaptation_set.negatives`.

    It also learns any `positives`, and a distillation loss preserves its outputs on the `original` examples. Training
    resumes from `checkpoint`.
    """

    def compute_loss(_step: int, rng: np.random.Generator) -> torch.Tensor:
        """Returns the weighted sum of one random batch's background, positive-example and distillation losses."""
        detector.network.eval()  # keeps the batch-normalisation statistics of the original training
        background = adaptation_set.negatives[int(rng.integers(len(adaptation_set.negatives)))]
        planes, anchor_labels, _ = detector.build_batch([letterbox_example(background, detector.input_size, rng)])
        # Each box predicted on a background is penalised in proportion to its confidence.
        logits = detector.network.predict_raw(planes)[anchor_labels == BACKGROUND][:, 4]
        background_loss = (torch.sigmoid(logits).detach() * functional.softplus(logits)).sum()

        original = adaptation_set.original
        example_sets = [adaptation_set.positives or original, original, original]
        planes, anchor_labels, offsets = detector.build_mosaic_batch(example_sets, rng)
        outputs = detector.network.predict_raw(planes)
        positive_loss = compute_ssd_loss(outputs[0], anchor_labels[0], offsets[0]) if adaptation_set.positives else 0
        camera_loss = BACKGROUND_LOSS_WEIGHT * background_loss + POSITIVE_LOSS_WEIGHT * positive_loss
        return camera_loss + _compute_distillation_loss(outputs[1:], original_network.predict_raw(planes[1:]))

    original_network = copy.deepcopy(detector.network).requires_grad_(False).eval().to(DEVICE)
    # The backbone is frozen, because it holds the features that must not be forgotten.
    detector.network.requires_grad_(False)
    detector.network.heads.requires_grad_(True)
    fit_network(detector.network, TrainingLoop(step_count, LEARNING_RATE, compute_loss), checkpoint, report_progress)


def _compute_distillation_loss(outputs: torch.Tensor, original_outputs: torch.Tensor) -> torch.Tensor:
    """Returns the confidence-weighted squared difference between the adapted and the original network's outputs.

    Training on the labels again would preserve recall equally well, but would shift all the confidences.
    """
    weights = torch.sigmoid(torch.maximum(outputs[..., 4], original_outputs[..., 4])).detach()
    return (weights * (outputs - original_outputs).square().sum(2)).sum() / weights.sum()
