"""Runs the weights of exported estimators in PyTorch, so that they can use a GPU."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import torch

from estimators.quality.catalogue import Estimate
from estimators.training.backbone import load_shipped_backbone
from estimators.training.dense_layers import read_layers


class TorchModels:
    """The `BatchNetwork` for a GPU: the shared backbone and several estimators, loaded on one PyTorch device."""

    xp: ModuleType = torch
    batch_size = 168

    def __init__(self, paths: Sequence[Path], device: str) -> None:
        """Loads the shipped backbone and each estimator file in `paths` onto the PyTorch `device`."""
        self._backbone = load_shipped_backbone().to(device)
        self._model_layers = [read_layers(path).to(device) for path in paths]
        self.device = device

    def extract_features(self, views: torch.Tensor) -> torch.Tensor:
        """Returns the backbone's features for each image in the batch of 8-bit `views`."""
        # A GPU's default TF32 precision would hide the small differences that the agent learns from.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return self._backbone.forward(views)

    def estimate_features(self, features: torch.Tensor) -> list[Sequence[Estimate]]:
        """Returns, for each row of `features`, the estimate of each model."""
        estimates_by_model = [layers.estimate(features) for layers in self._model_layers]
        return list(zip(*estimates_by_model, strict=True))
