"""Tests the synthesis, the loss and the export of the plate locator's training."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from camtuner.core.checkpoints import Checkpoint  # noqa: E402
from estimators.quality.plate_locator import locate_plates  # noqa: E402
from estimators.training.plate_locator.network import compute_loss, create_targets  # noqa: E402
from estimators.training.plate_locator.synthesis import Background, Example, ExampleGenerator  # noqa: E402
from estimators.training.plate_locator.training import LocatorRecipe, train_locator  # noqa: E402

BACKGROUND = Background(
    np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8), np.array([[50.0, 50, 120, 90]])
)


def test_generator_is_deterministic():
    generator = ExampleGenerator([BACKGROUND], 2, (144, 96), np.random.default_rng(0))
    first, second = (generator.generate_example(np.random.default_rng(3)) for _ in range(2))
    assert np.array_equal(first.levels, second.levels)


def test_loss_exempts_one_peak_in_photographed_car():
    example = Example(np.zeros((96, 288), np.uint8), np.zeros((0, 4)), np.array([[0.0, 0, 144, 96]]))
    targets = torch.from_numpy(create_targets(example))[None]
    outputs = torch.full((1, 5, 12, 36), -10.0)
    outputs[0, 0, 8, 4] = 5
    assert compute_loss(outputs, targets) < 0.01
    outputs[0, 0, 8, 14] = 4
    assert compute_loss(outputs, targets) > 1


def test_training_exports_runnable_model(tmp_path):
    model_path = tmp_path / "locator.onnx"
    recipe = LocatorRecipe(step_count=2, batch_size=16, replay_capacity=32, plate_count=2)
    checkpoint = Checkpoint(model_path, recipe)
    checkpoint.finish(train_locator([BACKGROUND], recipe, 0, checkpoint, lambda *_: None))
    assert locate_plates(np.zeros((100, 150, 3), np.uint8), model_path) == []
