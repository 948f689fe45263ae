"""The scene classifier's PyTorch network: a MobileNetV2 backbone, and a head that scores each cell of its output."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from estimators.companions.networks.exporting import serialize_network
from estimators.companions.networks.mobilenet import FEATURE_COUNT, StandardisedMobileNet
from estimators.companions.scan.events import WORK_ZONE_CLASSES
from estimators.companions.scan.runtime import INPUT_SIZE, MODEL_KIND

OUTPUT_LAYER_GAIN = 5.0
"""Multiplies the output layer's logits. That layer starts from zero, so it must learn faster than the others."""
DEFAULT_DECISION_ODDS = 2.5
"""The odds above which a model from `scan train` predicts a work zone. They favour precision over recall."""


class Architecture(NamedTuple):
    """The depth of the backbone, the shape of its feature map, and the width of the head."""

    layer_count: int
    """Number of MobileNetV2's layers in the backbone."""
    channel_count: int
    stride_px: int
    """The side of one cell of the feature map, in input pixels."""
    hidden_channel_count: int
    """Width of the head's hidden layer. With 0, the head is linear."""


DEFAULT_ARCHITECTURE = Architecture(layer_count=11, channel_count=FEATURE_COUNT, stride_px=32, hidden_channel_count=0)


class SceneHead(nn.Module):
    """Scores each cell of a feature map, and pools the scores with log-sum-exp.

    The highest-scoring cells therefore decide. With average pooling, a few traffic cones would be lost.
    """

    def __init__(self, classes: Sequence[str], architecture: Architecture) -> None:
        """Builds the optional hidden layer and a zero-initialised output layer."""
        super().__init__()
        hidden_channel_count = architecture.hidden_channel_count
        self.hidden = nn.Sequential()
        if hidden_channel_count:
            self.hidden.append(nn.Conv2d(architecture.channel_count, hidden_channel_count, 1, bias=False))
            self.hidden.append(nn.BatchNorm2d(hidden_channel_count))
            self.hidden.append(nn.ReLU())
        self.output = nn.Conv2d(hidden_channel_count or architecture.channel_count, len(classes), 1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)
        self._cell_count = math.prod(side // architecture.stride_px for side in INPUT_SIZE)
        background_flags = [name not in WORK_ZONE_CLASSES for name in classes]
        # A single background class is only the absence of evidence, so its logit is fixed at 0. With a learnt logit it
        # would memorise its few training streets.
        has_single_background = sum(background_flags) <= 1
        self._logit_mask = [
            0.0 if is_background and has_single_background else 1.0 for is_background in background_flags
        ]

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Returns the class logits of a batch of `feature_maps` (NCHW)."""
        cell_logits: Tensor = OUTPUT_LAYER_GAIN * self.output(self.hidden(feature_maps)).float().flatten(2)
        return (cell_logits.logsumexp(2) - math.log(self._cell_count)) * cell_logits.new_tensor(self._logit_mask)


class SceneNetwork(nn.Module):
    """A scene classifier that predicts a work-zone class only if its odds against the background exceed a threshold."""

    def __init__(
        self,
        classes: Sequence[str],
        architecture: Architecture = DEFAULT_ARCHITECTURE,
        decision_odds: float = DEFAULT_DECISION_ODDS,
    ) -> None:
        """Builds a pretrained backbone and an untrained head. `decision_odds` is the threshold."""
        super().__init__()
        self.features = StandardisedMobileNet(pretrained=True)
        del self.features.layers[architecture.layer_count :]
        self.head = SceneHead(classes, architecture)
        self._logit_bias = [0.0 if name in WORK_ZONE_CLASSES else math.log(decision_odds) for name in classes]
        self._metadata = {"classes": json.dumps(classes), "architecture": json.dumps(architecture._asdict())}

    def forward(self, images: Tensor) -> Tensor:
        """Returns the class probabilities of BGR `images`, with the work-zone odds divided by `decision_odds`."""
        logits: Tensor = self.head(self.features(images))
        return (logits + logits.new_tensor(self._logit_bias)).softmax(1)

    def serialize(self) -> bytes:
        """Returns the network as the bytes of an ONNX file, which `SceneClassifier` loads."""
        example_input = torch.zeros(1, *INPUT_SIZE[::-1], 3, dtype=torch.uint8)
        return serialize_network(self, example_input, MODEL_KIND, self._metadata, dynamic_axes=(0,))
