"""The two dense layers that map the backbone's features to one analytic's estimate."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array
from torch import nn

from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.files import write_output_file
from estimators.companions.networks.exporting import export_onnx
from estimators.quality.catalogue import FEATURE_COUNT, Estimate
from estimators.quality.runtime import FORMAT_KEY, FORMAT_VERSION, QualityModel

HIDDEN_SIZE = 128
POINTS_PER_UNIT = 10.0
"""Scale from the network's raw output to the ranking score, in points."""
EXPORT_TOLERANCE_POINTS = 0.01
"""Maximum difference between the outputs of PyTorch and of the exported ONNX model."""


class DenseLayers(nn.Module):
    """The trainable part of an estimator. Estimator files store its attribute names, so those must not change."""

    def __init__(self, example_features: torch.Tensor, class_count: int) -> None:
        """Builds two dense layers that output a ranking score and `class_count` quality class logits.

        Inputs are standardized with the mean and standard deviation of the rows of `example_features`.
        """
        super().__init__()
        self.centre = nn.Buffer(example_features.mean(0))
        self.scale = nn.Buffer(example_features.std(0) + 1e-3)
        self.dense = nn.Sequential(
            nn.Linear(FEATURE_COUNT, HIDDEN_SIZE), nn.SiLU(), nn.Linear(HIDDEN_SIZE, 1 + class_count)
        )

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the ranking score in points, and the logits of the quality classes."""
        output = self.dense[-1](self.compute_hidden_activations(features))
        return POINTS_PER_UNIT * output[..., 0], output[..., 1:]

    @torch.no_grad()
    def add_score_offset(self, offset_points: float) -> None:
        """Adds `offset_points` to every ranking score, by changing the output layer's bias."""
        cast(nn.Linear, self.dense[-1]).bias[0] += offset_points / POINTS_PER_UNIT

    def compute_hidden_activations(self, features: torch.Tensor) -> torch.Tensor:
        """Standardizes `features`, and returns the output of the hidden layer."""
        standardized_features = (features - self.centre) / self.scale
        return cast(torch.Tensor, self.dense[1](self.dense[0](standardized_features)))

    @torch.inference_mode()
    def estimate(self, features: torch.Tensor) -> list[Estimate]:
        """Returns the predicted ranking score and expected quality class for each row of backbone `features`."""
        scores, logits = self(features)
        qualities = logits.softmax(1) @ torch.arange(logits.shape[1]).to(logits)
        return list(map(Estimate, scores.tolist(), qualities.tolist()))


def write_layers(layers: DenseLayers, features: torch.Tensor, metadata: Mapping[str, str], path: Path) -> float:
    """Exports `layers` to `path` as an ONNX estimator file with `metadata`.

    Returns the maximum difference between ONNX Runtime and PyTorch on `features`, in points. If that exceeds
    `EXPORT_TOLERANCE_POINTS`, it raises `CamtunerError` and writes nothing.
    """
    model = export_onnx(layers, features[:1], "features", ["rank", "classes"])
    onnx.helper.set_model_props(model, {FORMAT_KEY: FORMAT_VERSION, **metadata})
    data = model.SerializeToString()
    exported_model = QualityModel(path, data)
    exported_estimates = [exported_model.run(row) for row in features.numpy()]
    max_difference = np.abs(np.subtract(exported_estimates, layers.estimate(features))).max()
    if not max_difference <= EXPORT_TOLERANCE_POINTS:  # The negated comparison also rejects NaN.
        raise CamtunerError(
            f"The exported model differs from PyTorch's by {max_difference:.2g} points. Reinstall '.[train]'."
        )
    write_output_file(path, data)
    return float(max_difference)


def read_layers(path: Path) -> DenseLayers:
    """Returns PyTorch dense layers, in evaluation mode, with the weights of the ONNX estimator file `path`.

    Raises `InvalidInputError` if the weights do not fit.
    """
    initializers = onnx.load(path).graph.initializer
    tensors = {initializer.name: torch.tensor(to_array(initializer)) for initializer in initializers}
    try:
        class_count = len(tensors["dense.2.bias"]) - 1
        layers = DenseLayers(torch.zeros(2, FEATURE_COUNT), class_count)
        layers.load_state_dict({name: tensors[name] for name in layers.state_dict()})
    except (KeyError, RuntimeError):
        raise InvalidInputError(
            f"{path} cannot run in PyTorch. Train it again with this camtuner, or use the CPU."
        ) from None
    return layers.eval()
