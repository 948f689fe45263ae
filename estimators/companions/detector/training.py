"""Trains a detector, and serialises it as ONNX."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from torch.nn import functional

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from camtuner.core.progress import ProgressCallback
from estimators.companions.detector.batches import (
    BACKGROUND,
    CROPS_PER_BATCH,
    OBJECT,
    TILES_PER_SIDE,
    ZOOM_RANGE_STOPS,
    assign_anchor_targets,
    build_mosaic,
    choose_crop_side_px,
)
from estimators.companions.detector.examples import Example
from estimators.companions.detector.network import ANCHORS_PER_CELL, PeleeNetSsd
from estimators.companions.networks.exporting import load_weights, serialize_network
from estimators.companions.networks.files import ModelKind, OnnxModel
from estimators.companions.networks.fitting import TrainingLoop, fit_network, to_device
from estimators.companions.networks.mobilenet import to_rgb_planes
from estimators.labels.ground_truth import GroundTruth

MODEL_KIND = ModelKind("detector", 1, "detector train")
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 5e-4
NEGATIVES_PER_OBJECT = 3
MIN_SUBJECT_COUNT = 20
"""Minimum number of labelled boxes to train on. It is also the minimum divisor of the SSD loss."""

Batch = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
"""The images as RGB planes in the range 0..1, each anchor's label, and each anchor's box offsets."""


@dataclass(frozen=True)
class Detector:
    """A trainable detector network, with its input size and the category that it detects."""

    network: PeleeNetSsd
    input_size: tuple[int, int]
    """The input height and width, in pixels."""
    category: str

    @classmethod
    def create_untrained(
        cls, examples: Sequence[Example], size: tuple[int, int], category: str, kernel_sizes: tuple[int, ...]
    ) -> "Detector":
        """Returns a detector with seeded random weights, and anchors fitted to the training split of `examples`."""
        torch.manual_seed(0)
        anchor_sizes = fit_anchor_sizes([example for example in examples if not example.is_held_out], category)
        return cls(PeleeNetSsd(anchor_sizes.tolist(), kernel_sizes), size, category)

    @classmethod
    def from_file(cls, path: Path) -> "Detector":
        """Loads a trainable detector from the ONNX file at `path`."""
        metadata = {name: json.loads(text) for name, text in OnnxModel(path, MODEL_KIND).metadata.items()}
        network = PeleeNetSsd(metadata["anchors"], tuple(metadata["kernels"]))
        load_weights(path, network)
        return cls(network, tuple(metadata["imgsz"]), metadata["names"][0])

    def to_onnx(self) -> bytes:
        """Returns the detector as the bytes of an ONNX file, with the metadata that `from_file` needs."""
        metadata = {
            "names": [self.category],
            "imgsz": self.input_size,
            "anchors": self.network.anchor_sizes.tolist(),
            "kernels": self.network.kernel_sizes,
        }
        encoded_metadata = {name: json.dumps(value) for name, value in metadata.items()}
        return serialize_network(self.network, torch.zeros(1, 3, *self.input_size), MODEL_KIND, encoded_metadata)

    def build_mosaic_batch(self, example_sets: Sequence[Sequence[Example]], rng: np.random.Generator) -> Batch:
        """Returns a batch with one mosaic of random crops from each of `example_sets`."""
        crop_side_px = choose_crop_side_px(self.network.anchor_sizes)
        return self.build_batch([build_mosaic(examples, crop_side_px, rng) for examples in example_sets])

    def build_batch(self, labelled_images: Sequence[tuple[BgrImage, GroundTruth]]) -> Batch:
        """Converts equally sized `labelled_images` to input planes and per-anchor targets on the training device."""
        images, ground_truths = zip(*labelled_images, strict=True)
        anchors = self.network.generate_anchors(*images[0].shape[:2])
        targets = [assign_anchor_targets(ground_truth, anchors) for ground_truth in ground_truths]
        anchor_labels, offsets = zip(*targets, strict=True)
        planes = to_rgb_planes(to_device(np.stack(images))).contiguous(memory_format=torch.channels_last)
        return planes / 255, to_device(np.stack(anchor_labels)), to_device(np.stack(offsets))


def fit_detector(
    detector: Detector,
    examples: Sequence[Example],
    step_count: int,
    checkpoint: Checkpoint,
    report_progress: ProgressCallback,
) -> None:
    """Trains `detector` in place on mosaics of those of `examples` that are not held out."""

    def compute_loss(_step: int, rng: np.random.Generator) -> torch.Tensor:
        """Puts the network in train mode, and returns its SSD loss on a batch of random mosaics."""
        detector.network.train()
        mosaic_count = CROPS_PER_BATCH // TILES_PER_SIDE**2
        planes, anchor_labels, offsets = detector.build_mosaic_batch([training_set] * mosaic_count, rng)
        return compute_ssd_loss(detector.network.predict_raw(planes), anchor_labels, offsets)

    training_set = [example for example in examples if not example.is_held_out]
    loop = TrainingLoop(step_count, LEARNING_RATE, compute_loss, WEIGHT_DECAY)
    fit_network(detector.network, loop, checkpoint, report_progress)


def compute_ssd_loss(outputs: torch.Tensor, anchor_labels: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    """Returns the SSD loss (Liu et al. 2016), with hard negative mining.

    It covers the object anchors, and three times as many of the most confident background anchors.
    """
    object_outputs = outputs[anchor_labels == OBJECT]
    background_logits = outputs[anchor_labels == BACKGROUND][:, 4]
    object_count = max(len(object_outputs), MIN_SUBJECT_COUNT)
    negative_count = min(NEGATIVES_PER_OBJECT * object_count, len(background_logits))
    hard_negative_logits = background_logits.topk(negative_count).values
    box_loss = functional.smooth_l1_loss(object_outputs[:, :4], offsets[anchor_labels == OBJECT], reduction="sum")
    positive_loss = functional.softplus(-object_outputs[:, 4]).sum()
    negative_loss = functional.softplus(hard_negative_logits).sum()
    return (positive_loss + negative_loss + box_loss / 2) / object_count


def fit_anchor_sizes(examples: Sequence[Example], category: str) -> np.ndarray:
    """Returns anchor (width, height) pairs in pixels, smallest first, that suit the boxes of `examples`.

    It runs k-means on the logarithms of the box sides, after applying the random zoom that training will apply. Raises
    `InvalidInputError` if there are fewer than `MIN_SUBJECT_COUNT` boxes.
    """
    example_sizes = [example.ground_truth.boxes[~example.ground_truth.is_ignored, 2:] for example in examples]
    box_sizes = np.vstack([np.zeros((0, 2)), *example_sizes])
    if len(box_sizes) < MIN_SUBJECT_COUNT:
        raise InvalidInputError(
            f"There are {len(box_sizes)} boxes of {category} to train on, and it needs {MIN_SUBJECT_COUNT} or more. "
            "Give longer or busier footage."
        )
    rng = np.random.default_rng(0)
    log_sizes = np.log2(rng.choice(box_sizes, 2000))
    zoom_stops = rng.triangular(ZOOM_RANGE_STOPS[0], 0, ZOOM_RANGE_STOPS[1], (2000, 1))
    anchor_count = sum(ANCHORS_PER_CELL)
    centroids = np.resize(kmeans(log_sizes + zoom_stops, anchor_count, seed=0)[0], (anchor_count, 2))
    return np.asarray(2 ** centroids[centroids.sum(1).argsort()]).round(1)
