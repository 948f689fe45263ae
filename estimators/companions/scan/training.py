"""Fine-tunes MobileNetV2 in two phases: first its new output layer alone, then all but its earliest layers."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.progress import ProgressCallback
from estimators.companions.networks.fitting import TrainingLoop, Validation, fit_network, to_device
from estimators.companions.scan.events import WORK_ZONE_CLASSES
from estimators.companions.scan.image_dataset import ImageDataset
from estimators.companions.scan.network import SceneNetwork
from estimators.companions.scan.runtime import INPUT_SIZE
from virtual_camera.imaging.weather import sample_weather_for_scene

BATCH_SIZE = 16
LEARNING_RATE = 4e-4
VALIDATION_COUNT = 2
FIRST_PHASE_FRACTION = 0.05
"""Fraction of the steps in which only the output layer is trained."""
FROZEN_LAYER_COUNT = 8
WEATHER_PROBABILITY = 0.2
MAX_ZOOM = 1.15


def choose_step_count(
    training_set: ImageDataset,
    validation_set: ImageDataset,
    max_step_count: int,
    checkpoint: Checkpoint,
    report_progress: ProgressCallback,
) -> tuple[int, float]:
    """Trains on `training_set`, and returns the step count with the best F0.5 on `validation_set`, and that score."""

    @torch.no_grad()
    def compute_validation_score() -> float:
        """Classifies the validation images in batches, and returns the F0.5 score of the predictions."""
        image_count = len(validation_set.labels)
        batches = np.array_split(np.arange(image_count), 1 + image_count // BATCH_SIZE)
        predictions = [
            network(to_device(validation_set[batch].decode_batch())).argmax(1).cpu().numpy() for batch in batches
        ]
        return validation_set.compute_f_score(np.concatenate(predictions))

    network = SceneNetwork(training_set.classes)
    validation = Validation(compute_validation_score, math.ceil(max_step_count / VALIDATION_COUNT))
    loop = _build_training_loop(network, training_set, max_step_count, validation)
    best_step_count = fit_network(network, loop, checkpoint, report_progress)
    return best_step_count, compute_validation_score()


def train_scene_network(
    dataset: ImageDataset, step_count: int, checkpoint: Checkpoint, report_progress: ProgressCallback
) -> bytes:
    """Trains a scene classifier on `dataset`, and returns it as the bytes of an ONNX file."""
    network = SceneNetwork(dataset.classes)
    fit_network(network, _build_training_loop(network, dataset, step_count), checkpoint, report_progress)
    return network.serialize()


def compute_sampling_probabilities(labels: np.ndarray) -> np.ndarray:
    """Returns the probability with which each image is drawn into a training batch, given all the images' `labels`.

    A rare class is sampled more often than in the dataset, but less often than with balanced classes.
    """
    weights = np.bincount(labels)[labels] ** -0.5
    return np.asarray(weights / weights.sum())


def _build_training_loop(
    network: SceneNetwork, dataset: ImageDataset, step_count: int, validation: Validation | None = None
) -> TrainingLoop:
    """Returns a two-phase loop that minimises cross-entropy on augmented, rebalanced batches of `dataset`."""

    def compute_loss(step: int, rng: np.random.Generator) -> Tensor:
        """Sets which layers are frozen at `step`, and returns the cross-entropy of a random augmented batch."""
        network.eval()  # a few videos would give worse batch-normalisation statistics than ImageNet's
        for depth, layer in enumerate(network.features.layers):
            layer.requires_grad_(step >= FIRST_PHASE_FRACTION * step_count and depth >= FROZEN_LAYER_COUNT)
        batch = dataset[rng.choice(len(dataset.labels), BATCH_SIZE, p=sampling_probabilities)]
        images = np.stack(
            [augment_image(image, rng, can_add_weather=can_add_weather) for image in batch.decode_batch()]
        )
        logits = network.head(network.features(to_device(images)))
        return functional.cross_entropy(logits, to_device(batch.labels))

    # Only a work-zone model gets simulated weather, because another model's classes may be the weather itself.
    can_add_weather = bool(WORK_ZONE_CLASSES & set(dataset.classes))
    sampling_probabilities = compute_sampling_probabilities(dataset.labels)
    return TrainingLoop(step_count, LEARNING_RATE, compute_loss, validation=validation)


def augment_image(image: BgrImage, rng: np.random.Generator, *, can_add_weather: bool) -> BgrImage:
    """Returns `image` randomly zoomed and mirrored and, if `can_add_weather`, sometimes in simulated weather.

    Every class gets fog and night equally often, so that the network takes neither for evidence of a class.
    """
    zoom = rng.uniform(1, MAX_ZOOM)
    width, height = (int(side / zoom) for side in INPUT_SIZE)
    left = rng.integers(INPUT_SIZE[0] - width + 1)
    top = rng.integers(INPUT_SIZE[1] - height + 1)
    mirror_sign = rng.choice([1, -1])
    crop = image[top : top + height, left : left + width][:, ::mirror_sign]
    image = resize_image(np.ascontiguousarray(crop), *INPUT_SIZE)
    if can_add_weather and rng.random() < WEATHER_PROBABILITY:
        weather = sample_weather_for_scene(image, rng)[1]
        if not weather.is_infrared:
            return weather.apply(image, rng)
    return image
