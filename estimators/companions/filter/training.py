"""Fine-tunes MobileNet with the triplet loss."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.imaging.images import shrink_image
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.progress import ProgressCallback
from estimators.companions.filter.gate import NOISE_FLOOR_LEVELS
from estimators.companions.filter.runtime import MODEL_KIND
from estimators.companions.filter.triplets import SIDE_PX, ImagePool, generate_triplet
from estimators.companions.networks.exporting import load_weights, serialize_network
from estimators.companions.networks.files import OnnxModel
from estimators.companions.networks.fitting import DEVICE, TrainingLoop, fit_network, to_device
from estimators.companions.networks.mobilenet import build_mobilenet, to_rgb_planes
from estimators.training.labelling.sources import SourceImage

TRIPLET_MARGIN = 0.2
TRIPLETS_PER_BATCH = 12
LEARNING_RATE = 2e-4
MAX_SCENE_PIXELS = 400 * 300
MIN_SUBJECT_SIDE_PX = 24
MAX_SUBJECTS_PER_IMAGE = 4


class Embedder(nn.Module):
    """The trainable filter network, which maps BGR images to a unit-length feature vector for each cell."""

    def __init__(self, initial_model_path: Path | None) -> None:
        """Loads the weights of the filter model at `initial_model_path`, or ImageNet's if that is None."""
        super().__init__()
        self.layers = build_mobilenet(pretrained=initial_model_path is None)
        if initial_model_path:
            OnnxModel(initial_model_path, MODEL_KIND)  # raises unless the file is a filter model
            load_weights(initial_model_path, self)

    def forward(self, images: Tensor) -> Tensor:
        """Standardises each of the BGR `images`, and returns a unit-length feature vector for each grid cell."""
        planes = to_rgb_planes(images)
        centred = planes - planes.mean((2, 3), keepdim=True)
        std = (centred**2).mean((1, 2, 3), keepdim=True).sqrt()
        standardised = (centred / (std + NOISE_FLOOR_LEVELS)).contiguous(memory_format=torch.channels_last)
        return functional.normalize(self.layers(standardised).float(), dim=1)

    def compute_distances(self, triplets: np.ndarray) -> tuple[Tensor, Tensor]:
        """Embeds image `triplets`, and returns their anchor-positive and their anchor-negative distances.

        A distance is the maximum cosine distance between corresponding cells, as in `runtime.compute_distance`.
        """
        features = self(to_device(triplets).flatten(0, 1)).unflatten(0, (-1, 3))
        distances = 1 - (features[:, :1] * features[:, 1:]).sum(2).amin((2, 3))
        return distances[:, 0], distances[:, 1]

    def to_onnx(self, threshold: float) -> bytes:
        """Returns the network as the bytes of an ONNX file, with the distance `threshold` in its metadata."""
        example_input = torch.zeros(1, SIDE_PX, SIDE_PX, 3, dtype=torch.uint8)
        return serialize_network(
            self, example_input, MODEL_KIND, {"threshold": f"{threshold:.4f}"}, dynamic_axes=(1, 2)
        )


class FilterScores(NamedTuple):
    """A filter's accuracy on triplets of held-out images. The field names are `--json` keys."""

    threshold: float
    """The distance above which a frame is kept."""
    light_ignored: float
    """Percentage of the lighting-only changes that were correctly dropped."""
    change_noticed: float
    """Percentage of the content changes that were correctly kept."""


def build_image_pool(source_images: Sequence[SourceImage]) -> ImagePool:
    """Returns downscaled copies of `source_images` and crops of their labelled subjects, to generate triplets from."""
    scenes = []
    subjects = []
    for source_image in source_images:
        image = source_image.read()
        scenes.append(encode_jpeg(shrink_image(image, MAX_SCENE_PIXELS), 95))
        ground_truth = source_image.ground_truth
        boxes = ground_truth.boxes[~ground_truth.is_ignored] if ground_truth else np.zeros((0, 4))
        large_boxes = boxes[boxes[:, 2:].min(1) >= MIN_SUBJECT_SIDE_PX]
        for left, top, width, height in large_boxes[:MAX_SUBJECTS_PER_IMAGE].astype(int):
            crop = image[top : top + height, left : left + width]
            subjects.append(encode_jpeg(shrink_image(crop, SIDE_PX**2), 95))
    return ImagePool(scenes, subjects)


def train_embedder(
    embedder: Embedder, pool: ImagePool, step_count: int, checkpoint: Checkpoint, report_progress: ProgressCallback
) -> None:
    """Trains `embedder` in place with the triplet loss, on triplets generated from `pool`."""

    def compute_loss(_step: int, rng: np.random.Generator) -> Tensor:
        """Returns the triplet margin loss of a random batch, over every pair of a positive and a negative."""
        embedder.eval()  # batches are too small and too correlated to supply batch-normalisation statistics
        positive_distances, negative_distances = embedder.compute_distances(_generate_batch(pool, rng))
        # Each positive is also compared with the other triplets' negatives, since one threshold must serve every scene.
        return functional.relu(positive_distances[:, None] - negative_distances + TRIPLET_MARGIN).mean()

    fit_network(embedder, TrainingLoop(step_count, LEARNING_RATE, compute_loss), checkpoint, report_progress)


@torch.no_grad()
def evaluate_embedder(embedder: Embedder, pool: ImagePool, batch_count: int, threshold: float | None) -> FilterScores:
    """Returns the distance threshold, and the percentages of lighting changes dropped and of content changes kept.

    They are measured on `batch_count` batches of triplets from `pool`. If `threshold` is None, it is chosen to minimise
    the error rate on a separate sample of triplets.
    """

    def sample_distances(seed: int) -> list[np.ndarray]:
        """Returns the anchor-positive and the anchor-negative distances of the triplets that `seed` generates."""
        rng = np.random.default_rng(seed)
        batch_distances = [embedder.compute_distances(_generate_batch(pool, rng)) for _ in range(batch_count)]
        return [torch.cat(distances).cpu().numpy() for distances in zip(*batch_distances, strict=True)]

    embedder.to(DEVICE).eval()
    if threshold is None:
        positive_distances, negative_distances = sample_distances(2**32)
        candidates = np.concatenate([positive_distances, negative_distances])
        false_keep_rates = (positive_distances > candidates[:, None]).mean(1)
        false_drop_rates = (negative_distances <= candidates[:, None]).mean(1)
        error_rates = false_keep_rates + false_drop_rates
        threshold = float(np.median(candidates[error_rates <= error_rates.min() + 0.01]))
    positive_distances, negative_distances = sample_distances(2**32 + 1)
    return FilterScores(
        threshold,
        light_ignored=100 * float((positive_distances <= threshold).mean()),
        change_noticed=100 * float((negative_distances > threshold).mean()),
    )


def _generate_batch(pool: ImagePool, rng: np.random.Generator) -> np.ndarray:
    """Returns `TRIPLETS_PER_BATCH` random triplets, stacked along the first axis."""
    return np.stack([generate_triplet(pool, rng) for _ in range(TRIPLETS_PER_BATCH)])
