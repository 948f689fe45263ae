"""Trains the plate locator on synthetic frames that worker processes generate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.progress import ProgressCallback
from estimators.companions.networks.exporting import serialize_network
from estimators.companions.networks.files import ModelKind
from estimators.companions.networks.fitting import DEVICE, TrainingLoop, fit_network, to_device
from estimators.quality.plate_locator import CELL_SIZE_PX, INPUT_VALUES
from estimators.training.plate_locator.network import LocatorNetwork, compute_loss, create_targets
from estimators.training.plate_locator.synthesis import Background, ExampleGenerator

MODEL_KIND = ModelKind("plate-locator", 1, "scripts/build_plate_locator.py")
MOSAIC_SIDE = 4
"""Frames are tiled in mosaics with this many rows and columns, so that the network cannot rely on nearby padding."""


@dataclass(frozen=True)
class LocatorRecipe:
    """The hyperparameters of one training run."""

    step_count: int
    batch_size: int = 32
    """A multiple of the square of `MOSAIC_SIDE`."""
    new_example_count: int = 10
    """The number of frames generated for each step. The rest of the batch is replayed, since generation is slower."""
    replay_capacity: int = 16384
    size_px: tuple[int, int] = (144, 96)
    plate_count: int = 1500
    learning_rate: float = 6e-3
    weight_decay: float = 0.03


class _BatchDataset(Dataset[tuple[np.ndarray, np.ndarray]]):
    """The new frames and targets of each step, seeded by the step's index."""

    def __init__(self, generator: ExampleGenerator, example_count: int) -> None:
        self._generator = generator
        self._example_count = example_count

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng((1, step))
        examples = [self._generator.generate_example(rng) for _ in range(self._example_count)]
        return np.stack([example.levels for example in examples]), np.stack(list(map(create_targets, examples)))


def _iter_batches(
    generator: ExampleGenerator, recipe: LocatorRecipe, first_step: int, worker_count: int
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yields the frames and targets of each step from `first_step`, sampled from a ring buffer of recent frames."""
    dataset = _BatchDataset(generator, recipe.new_example_count)
    loader = DataLoader(dataset, None, sampler=range(first_step, recipe.step_count), num_workers=worker_count)
    buffers: list[torch.Tensor] = []
    example_count = 0
    for tensors in loader:
        if not buffers:
            buffers = [new.new_empty((recipe.replay_capacity, *new.shape[1:]), device=DEVICE) for new in tensors]
        indices = (example_count + torch.arange(recipe.new_example_count, device=DEVICE)) % recipe.replay_capacity
        for buffer, new in zip(buffers, tensors, strict=True):
            buffer[indices] = new.to(DEVICE)
        example_count += recipe.new_example_count
        replay_count = recipe.batch_size - recipe.new_example_count
        replay_indices = torch.randint(min(example_count, recipe.replay_capacity), (replay_count,), device=DEVICE)
        batch_indices = torch.cat([indices, replay_indices])
        yield buffers[0][batch_indices], buffers[1][batch_indices]


def _run_on_mosaics(network: LocatorNetwork, images: torch.Tensor) -> torch.Tensor:
    """Tiles `images` (count, height, width) into mosaics, runs `network`, and returns the outputs of each tile."""
    _, height, width = images.shape
    tiles = images.view(-1, MOSAIC_SIDE, MOSAIC_SIDE, height, width)
    mosaics = tiles.transpose(2, 3).reshape(-1, 1, MOSAIC_SIDE * height, MOSAIC_SIDE * width)
    outputs: torch.Tensor = network(mosaics.contiguous(memory_format=torch.channels_last))
    tile_outputs = outputs.reshape(*outputs.shape[:2], MOSAIC_SIDE, height // CELL_SIZE_PX, MOSAIC_SIDE, -1)
    return tile_outputs.permute(0, 2, 4, 1, 3, 5).flatten(0, 2)


def train_locator(
    backgrounds: Sequence[Background],
    recipe: LocatorRecipe,
    worker_count: int,
    checkpoint: Checkpoint,
    report_progress: ProgressCallback,
) -> bytes:
    """Trains a new network, or resumes the one in `checkpoint`, and returns it as an ONNX file's content."""
    cv2.setNumThreads(0)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    generator = ExampleGenerator(backgrounds, recipe.plate_count, recipe.size_px, np.random.default_rng(0))
    network = LocatorNetwork()
    input_values = to_device(INPUT_VALUES)
    batches: Iterator[tuple[torch.Tensor, torch.Tensor]] | None = None

    def compute_step_loss(step: int, rng: np.random.Generator) -> torch.Tensor:
        """Returns the loss of the next batch, which is mirrored in half of the steps to vary the replayed frames."""
        nonlocal batches
        batches = batches or _iter_batches(generator, recipe, step, worker_count)
        levels, targets = next(batches)
        if rng.random() < 0.5:
            levels = levels.flip(-1)
            targets = targets.flip(-1)
            targets[:, 1] *= -1
        return compute_loss(_run_on_mosaics(network, input_values[levels.int()]), targets)

    loop = TrainingLoop(recipe.step_count, recipe.learning_rate, compute_step_loss, recipe.weight_decay)
    fit_network(network, loop, checkpoint, report_progress)
    return serialize_network(network, torch.zeros(1, 1, 64, 64), MODEL_KIND, {}, dynamic_axes=(2, 3))
