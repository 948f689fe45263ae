"""Fits the three signal models, and writes them as ONNX."""

import io
import json
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from camtuner.core.files import write_output_file
from estimators.quality.signal_models import BLUR_CURVES_PATH, SHUTTER_FRACTIONS, DetectionCurve
from estimators.training.signal.tables import DetectionRows, TargetRows

MEMBER_COUNT = 4
"""Number of networks in an ensemble. Averaging them smooths the differences by which trials are evaluated."""
HIDDEN_SIZE = 32
BATCH_SIZE = 256
LEARNING_RATE = 0.01
DETECTION_OUTPUT_OFFSETS = (1.0, -1.6, 0.8)
"""The detection model's initial outputs: the logit, and the logarithms of `half_heights` and `steepness`."""
BLUR_OUTPUT_SCALE = 0.3
"""Scale of the two blur outputs. It is small, since the blur curve differs little between frames."""
CHANGE_NOISE_SCALE = 0.35
"""Scale of the training noise on the compressed feature changes. It simulates a real scene's drift during a trial."""
MIN_STATIONARY_FRACTION = 0.7
"""The typical blur curve uses only frames that retain more than this fraction of a stationary subject's detections."""
LEVEL_LOSS_WEIGHT = 0.2
"""Loss weight of the error in a clip's absolute size, relative to the error in the size ratio of two clips."""


class Ensemble(nn.Module):
    """`MEMBER_COUNT` small multilayer perceptrons whose outputs are averaged."""

    def __init__(
        self, examples: torch.Tensor, offsets: torch.Tensor, scales: torch.Tensor | float, hidden_size: int
    ) -> None:
        """Builds `MEMBER_COUNT` multilayer perceptrons with random weights.

        Inputs are clamped to the range of `examples`, to prevent extrapolation, and standardized by them. Each output
        is `offsets` plus `scales` times the network's raw output.
        """
        super().__init__()
        self.minimum = nn.Buffer(examples.amin(0))
        self.maximum = nn.Buffer(examples.amax(0))
        self.mean = nn.Buffer(examples.mean(0))
        self.deviation = nn.Buffer(examples.std(0) + 1e-3)
        self.offsets = nn.Buffer(offsets)
        self.scales = nn.Buffer(torch.ones_like(offsets) * scales)
        sizes = [(examples.shape[1], hidden_size), (hidden_size, hidden_size), (hidden_size, len(offsets))]
        self.weights = nn.ParameterList(torch.randn(MEMBER_COUNT, *size) / size[0] ** 0.5 for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(MEMBER_COUNT, 1, size[1]) for size in sizes)

    def run_members(self, features: torch.Tensor) -> torch.Tensor:
        """Clamps and standardizes `features`, and returns each ensemble network's output, on a new first axis."""
        clamped_features = torch.minimum(torch.maximum(features, self.minimum), self.maximum)
        values = (clamped_features - self.mean) / self.deviation
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if index > 0:
                values = nn.functional.silu(values)
            values = values @ weight + bias
        return self.offsets + self.scales * values

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Returns the mean of the members' outputs."""
        return self.run_members(features).mean(0)


def fit_detection_model(rows: DetectionRows) -> Ensemble:
    """Trains the model that predicts which fraction of a subject's detections in the clear image remains."""
    inputs, blurs_heights, precisions, clear_precisions, weights = map(to_tensor, rows)
    fractions = (precisions / clear_precisions.clamp(1e-6)).clamp(max=1)
    weights = weights[:, None] * clear_precisions
    scales = torch.tensor([1, BLUR_OUTPUT_SCALE, BLUR_OUTPUT_SCALE])
    model = create_model(inputs, torch.tensor(DETECTION_OUTPUT_OFFSETS), scales)

    def calculate_loss(indices: torch.Tensor) -> torch.Tensor:
        """Returns the weighted binary cross-entropy of the predicted fractions, on the rows at `indices`."""
        predicted_fractions = evaluate_curve(model.run_members(inputs[indices]), blurs_heights[indices])[..., None]
        true_fractions = fractions[indices]
        losses = -true_fractions * predicted_fractions.log() - (1 - true_fractions) * (1 - predicted_fractions).log()
        return (losses * weights[indices]).mean()

    return train_model(model, calculate_loss, len(inputs), step_count=2500, weight_decay=0.6)


def evaluate_curve(outputs: torch.Tensor, blurs_heights: torch.Tensor) -> torch.Tensor:
    """Returns the value at `blurs_heights` of the `DetectionCurve` with raw `outputs`, strictly within (0, 1)."""
    logits, log_half_heights, log_steepness = outputs.unbind(-1)
    blur_logits = log_steepness.exp() * (log_half_heights - blurs_heights.clamp(1e-4).log())
    return (logits.sigmoid() * blur_logits.sigmoid()).clamp(1e-5, 1 - 1e-5)


def write_blur_curve(subject: str, curve: DetectionCurve, is_included: np.ndarray | bool = True) -> None:
    """Stores the median of the included blur curves in `curve` as the typical one of `subject`, and prints it."""
    is_typical = is_included & (curve.stationary_fractions > MIN_STATIONARY_FRACTION)
    curves = json.loads(BLUR_CURVES_PATH.read_bytes())
    fields = curve.blur._asdict().items()
    curves[subject] = {name: round(float(np.median(values[is_typical])), 3) for name, values in fields}
    BLUR_CURVES_PATH.write_text(json.dumps(curves, indent=2) + "\n")
    print(f"Typical blur curve of a {subject}: {curves[subject]}")


def fit_shutter_model(rows: TargetRows) -> Ensemble:
    """Trains the classifier that predicts how far the actual shutter time followed a change of its limit."""
    inputs, fractions = map(to_tensor, rows)
    classes = (fractions[:, None] - to_tensor(SHUTTER_FRACTIONS)).abs().argmin(1)
    feature_count = (inputs.shape[1] - 2) // 2
    noise_scales = torch.zeros(inputs.shape[1])
    noise_scales[feature_count : 2 * feature_count] = CHANGE_NOISE_SCALE
    model = create_model(inputs, torch.zeros(len(SHUTTER_FRACTIONS)))

    def calculate_loss(indices: torch.Tensor) -> torch.Tensor:
        """Returns the cross-entropy on the rows at `indices`, with random noise added to their feature changes."""
        noise = 2 * torch.rand(len(indices), 1) * noise_scales * torch.randn(len(indices), inputs.shape[1])
        logits = model.run_members(inputs[indices] + noise)
        return nn.functional.cross_entropy(logits.flatten(0, 1), classes[indices].repeat(MEMBER_COUNT))

    return train_model(model, calculate_loss, len(inputs), step_count=2500, weight_decay=0.3)


def fit_video_model(rows: TargetRows) -> Ensemble:
    """Trains the model that predicts the log of the bits per pixel. Each pair of `rows` is one scene's two clips."""
    inputs, log_sizes = map(to_tensor, rows)
    model = create_model(inputs, log_sizes.mean()[None])

    def calculate_loss(scene_indices: torch.Tensor) -> torch.Tensor:
        """Returns the absolute error in each scene's log size ratio, plus the weighted error in its mean log size."""
        first_errors, second_errors = (
            model.run_members(inputs[indices])[..., 0] - log_sizes[indices]
            for indices in (2 * scene_indices, 2 * scene_indices + 1)
        )
        level_loss = (first_errors + second_errors).abs().mean() / 2
        return (second_errors - first_errors).abs().mean() + LEVEL_LOSS_WEIGHT * level_loss

    return train_model(model, calculate_loss, len(inputs) // 2, step_count=2000, weight_decay=0.2)


def write_model(model: Ensemble, path: Path) -> None:
    """Exports `model` to `path` as ONNX, with a variable number of input rows."""
    file = io.BytesIO()
    # PyTorch warns that the tracing exporter is deprecated. It is used because it needs no additional package.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (model.mean[None],),
            file,  # type: ignore[arg-type]
            input_names=["features"],
            dynamic_axes={"features": {0: "row"}},
            dynamo=False,
        )
    write_output_file(path, file.getvalue())


def create_model(
    examples: torch.Tensor, offsets: torch.Tensor, scales: torch.Tensor | float = 1.0, hidden_size: int = HIDDEN_SIZE
) -> Ensemble:
    """Seeds PyTorch and returns an untrained ensemble, so that training is reproducible."""
    torch.manual_seed(0)
    return Ensemble(examples, offsets, scales, hidden_size)


def train_model(
    model: Ensemble,
    calculate_loss: Callable[[torch.Tensor], torch.Tensor],
    row_count: int,
    step_count: int,
    weight_decay: float,
    batch_size: int = BATCH_SIZE,
) -> Ensemble:
    """Trains `model` with AdamW for `step_count` steps, and returns it in eval mode.

    `calculate_loss` receives random batches of indices below `row_count`.
    """
    parameter_groups = [
        {"params": model.weights, "weight_decay": weight_decay},
        {"params": model.biases, "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    for _ in range(step_count):
        optimizer.zero_grad()
        torch.autograd.backward(calculate_loss(torch.randint(row_count, (batch_size,))))
        optimizer.step()
        schedule.step()
    return model.eval()


def to_tensor(array: np.ndarray) -> torch.Tensor:
    """Returns a copy of the NumPy `array` as a float32 PyTorch tensor."""
    return torch.tensor(array, dtype=torch.float32)
