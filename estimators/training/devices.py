"""Selects the compute device, CPU or GPU, for offline work, and loads the estimators' network on it."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from camtuner.core.errors import InvalidInputError
from estimators.onnx_sessions import open_session
from estimators.quality.catalogue import Estimate
from estimators.quality.runtime import QualityModel

Device = Literal["auto", "cpu", "cuda"]
Array: TypeAlias = Any
"""A NumPy array or a PyTorch tensor. The array API standard defines no static type for both."""
RESIZABLE_BACKBONE_PATH = Path(__file__).with_name("resizable-backbone.onnx")
"""The shipped backbone, for one image's two views at any size. `scripts/build_resizable_backbone.py` writes it."""


def resolve_device(device: Device) -> str:
    """Returns "cuda" or "cpu" for the requested `device`. Raises `InvalidInputError` if "cuda" is unavailable."""
    has_training_libraries = all(map(find_spec, ("torch", "timm", "onnx")))
    if device == "cuda" and not has_training_libraries:
        raise InvalidInputError("--device cuda needs PyTorch. In the checkout, run `pip install '.[train]'`.")
    if device != "cpu" and has_training_libraries:
        import torch

        if torch.cuda.is_available():
            return "cuda"
    if device == "cuda":
        raise InvalidInputError("PyTorch finds no CUDA GPU. Check the driver with `nvidia-smi`, or use --device cpu.")
    return "cpu"


class BatchNetwork(Protocol):
    """The shared backbone and several estimators, which take and return arrays on one device."""

    xp: ModuleType
    """The array namespace: `numpy` or `torch`."""
    device: str
    batch_size: int
    """The number of images to render and score together."""

    def extract_features(self, views: Array) -> Array:
        """Returns the backbone's features for each image in the batch of 8-bit `views`, which may have any size."""

    def estimate_features(self, features: Array) -> list[Sequence[Estimate]]:
        """Returns, for each row of `features`, the estimate of each model."""


class OnnxModels:
    """The `BatchNetwork` for a CPU. It uses ONNX Runtime and NumPy, so it needs no PyTorch."""

    xp: ModuleType = np
    device = "cpu"
    batch_size = 4  # The intermediate arrays of a larger batch do not fit a core's cache.

    def __init__(self, paths: Sequence[Path]) -> None:
        """Loads the backbone and each estimator file in `paths`."""
        self._backbone = open_session(RESIZABLE_BACKBONE_PATH)
        self._models = [QualityModel(path) for path in paths]

    def extract_features(self, views: Array) -> Array:
        """Returns the backbone's features for each image in the batch of 8-bit `views`."""
        return np.concatenate([self._backbone.run(None, {"views": image_views})[0] for image_views in views])

    def estimate_features(self, features: Array) -> list[Sequence[Estimate]]:
        """Returns, for each row of `features`, the estimate of each model."""
        return [[model.run(row) for model in self._models] for row in features]


def load_network(device: str, paths: Sequence[Path]) -> BatchNetwork:
    """Loads the backbone and the estimators at `paths` on `device`, which is "cpu" or "cuda"."""
    if device == "cuda":
        from estimators.training.accelerated import TorchModels

        return TorchModels(paths, device)
    return OnnxModels(paths)
