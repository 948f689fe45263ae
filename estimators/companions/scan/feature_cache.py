"""Caches the frozen backbone's feature maps on disk, so that a head trains in seconds on a CPU."""

import hashlib
import io
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.files import write_output_file
from camtuner.core.progress import ProgressCallback
from estimators.companions.networks.exporting import serialize_network
from estimators.companions.networks.files import OnnxModel
from estimators.companions.networks.fitting import TrainingLoop, fit_network, to_device
from estimators.companions.networks.mobilenet import StandardisedMobileNet
from estimators.companions.scan.image_dataset import ImageDataset
from estimators.companions.scan.network import Architecture, SceneHead
from estimators.companions.scan.runtime import INPUT_SIZE, MODEL_KIND
from estimators.companions.scan.training import BATCH_SIZE, augment_image, compute_sampling_probabilities

VIEW_COUNT = 4
"""Number of cached versions of each image. View 0 is unchanged, and the others are augmented."""
STEP_COUNT = 500
LEARNING_RATE = 1e-3


class _FeatureExtractor(nn.Module):
    """A pretrained backbone that returns its feature maps at several depths."""

    def __init__(self, layer_counts: Sequence[int]) -> None:
        """Splits the backbone after each of the ascending `layer_counts`."""
        super().__init__()
        self.first_stage = StandardisedMobileNet(pretrained=True)
        layers = self.first_stage.layers
        self.first_stage.layers = layers[: layer_counts[0]]
        self.later_stages = nn.ModuleList(layers[start:end] for start, end in pairwise(layer_counts))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Returns a batch of feature maps (NHWC) for each depth."""
        feature_maps = [self.first_stage(images)]
        for stage in self.later_stages:
            feature_maps.append(stage(feature_maps[-1]))
        return [feature_map.permute(0, 2, 3, 1) for feature_map in feature_maps]


class FeatureCache:
    """The feature maps and trained heads of one dataset, as files in a directory. Existing files are reused."""

    def __init__(self, dataset: ImageDataset, architectures: Sequence[Architecture], parent_directory: Path) -> None:
        """Creates a subdirectory of `parent_directory`, named by a hash of the dataset so that it is never stale."""
        digest = hashlib.sha256(b"".join(dataset.jpegs) + dataset.labels.tobytes()).hexdigest()
        self._directory = parent_directory / f"cache-{digest[:16]}"
        self._directory.mkdir(exist_ok=True)
        self._dataset = dataset
        self._layer_counts = sorted({architecture.layer_count for architecture in architectures})

    def extract_features(self, report_progress: ProgressCallback) -> None:
        """Computes and saves the feature maps of each view that is not cached yet."""
        image_count = len(self._dataset.labels)
        for view_index in range(VIEW_COUNT):
            paths = [self._get_feature_path(layer_count, view_index) for layer_count in self._layer_counts]
            if all(path.exists() for path in paths):
                continue
            rng = np.random.default_rng(view_index)
            outputs = []
            for image_index in range(image_count):
                image = self._dataset[np.array([image_index])].decode_batch()[0]
                if view_index:
                    image = augment_image(image, rng, can_add_weather=True)
                outputs.append([features.astype(np.float16) for features in self._extractor.run(image[None])])
                report_progress(view_index * image_count + image_index + 1, VIEW_COUNT * image_count)
            for path, feature_maps in zip(paths, zip(*outputs, strict=True), strict=True):
                buffer = io.BytesIO()
                np.save(buffer, np.concatenate(feature_maps))
                write_output_file(path, buffer.getvalue())

    def train_head(self, architecture: Architecture, training_mask: np.ndarray) -> SceneHead:
        """Returns a head that is trained on the images in `training_mask`, or loads it if it was trained before."""
        recipe = (architecture, training_mask.tolist(), VIEW_COUNT, STEP_COUNT, LEARNING_RATE)
        weights_path = self._directory / f"head-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}.pt"
        torch.manual_seed(0)
        head = SceneHead(self._dataset.classes, architecture)
        if weights_path.exists():
            head.load_state_dict(torch.load(weights_path, "cpu", weights_only=True))
            return head.eval()
        views = [self._load_view(architecture, view_index) for view_index in range(VIEW_COUNT)]
        training_indices = np.flatnonzero(training_mask)
        sampling_probabilities = compute_sampling_probabilities(self._dataset.labels[training_mask])

        def compute_loss(_step: int, rng: np.random.Generator) -> Tensor:
            """Returns the cross-entropy of a random batch, in which each image appears in a random view."""
            indices = rng.choice(training_indices, BATCH_SIZE, p=sampling_probabilities)
            feature_maps = np.stack([views[rng.integers(VIEW_COUNT)][index] for index in indices])
            logits = head.train()(to_device(feature_maps).float().permute(0, 3, 1, 2))
            return functional.cross_entropy(logits, to_device(self._dataset.labels[indices]))

        checkpoint = Checkpoint(weights_path, recipe)
        fit_network(head, TrainingLoop(STEP_COUNT, LEARNING_RATE, compute_loss), checkpoint, lambda *_: None)
        buffer = io.BytesIO()
        torch.save(head.cpu().state_dict(), buffer)
        checkpoint.finish(buffer.getvalue())
        return head

    @torch.no_grad()
    def predict_logits(self, architecture: Architecture, head: SceneHead, image_mask: np.ndarray) -> np.ndarray:
        """Returns the class logits that `head` gives the unaugmented images in `image_mask`."""
        feature_maps = torch.from_numpy(self._load_view(architecture, 0)[image_mask])
        return np.asarray(head(feature_maps.float().permute(0, 3, 1, 2)).numpy())

    @cached_property
    def _extractor(self) -> OnnxModel:
        """The backbone in ONNX Runtime, which is several times faster than PyTorch on a CPU."""
        example_input = torch.zeros(1, *INPUT_SIZE[::-1], 3, dtype=torch.uint8)
        data = serialize_network(_FeatureExtractor(self._layer_counts), example_input, MODEL_KIND, {})
        return OnnxModel(Path("the backbone"), MODEL_KIND, data)

    def _load_view(self, architecture: Architecture, view_index: int) -> np.ndarray:
        """Returns the memory-mapped feature maps (NHWC) of every image in one view."""
        return np.asarray(np.load(self._get_feature_path(architecture.layer_count, view_index), mmap_mode="r"))

    def _get_feature_path(self, layer_count: int, view_index: int) -> Path:
        """Returns the path of the file with one view's feature maps after `layer_count` layers."""
        return self._directory / f"layers-{layer_count}-view-{view_index}.npy"
