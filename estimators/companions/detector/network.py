"""An SSD on PeleeNet (Wang, Li and Ling 2018), with multi-scale residual blocks and only two feature maps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

STAGES = ((3, 16), (4, 32), (8, 64), (6, 64))
"""For each backbone stage, the number of dense layers and the channel count of their bottlenecks."""
STEM_CHANNELS = 32
GROWTH_CHANNELS = 32
"""Number of channels that each dense layer adds."""
BLOCK_CHANNELS = 256
STRIDES_PX = (16, 32)
"""The strides of the feature maps on which boxes are predicted: only the two finest of the original SSD's."""
ANCHORS_PER_CELL = (4, 2)
"""The number of anchor sizes on each of those feature maps."""
MULTI_SCALE_KERNEL_SIZES = (3, 5, 7)
PLAIN_KERNEL_SIZES = (3,)
BRANCH_CHANNELS = {MULTI_SCALE_KERNEL_SIZES: 48, PLAIN_KERNEL_SIZES: 128}
CENTRE_OFFSET_SCALE = 0.1
"""SSD's scale for the offset of a box's centre from its anchor's."""
SIZE_OFFSET_SCALE = 0.2
"""SSD's scale for the logarithm of a box's size relative to its anchor's."""
INITIAL_OBJECT_LOGIT = -4.0
"""The initial bias of the confidence output. It is low because objects are rare among anchors."""


def _build_conv_block(
    input_channels: int, output_channels: int, kernel_size: int = 1, stride: int = 1, *, has_relu: bool = True
) -> nn.Sequential:
    """Returns a convolution followed by batch normalisation and, if `has_relu`, a ReLU."""
    layers: list[nn.Module] = [
        nn.Conv2d(input_channels, output_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(output_channels),
    ]
    if has_relu:
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class _ParallelBranches(nn.ModuleList):
    """Applies each branch to the same input, and concatenates the outputs along the channel axis."""

    def forward(self, features: Tensor) -> Tensor:
        """Applies each branch to `features`, and returns the outputs concatenated along the channel axis."""
        return torch.cat([branch(features) for branch in self], 1)


def _build_two_way_dense_layer(input_channels: int, bottleneck_channels: int) -> nn.Module:
    """Returns PeleeNet's dense layer, which appends to its input two branches, of one and two 3x3 convolutions."""
    branch_channels = GROWTH_CHANNELS // 2

    def build_branch(*extra_layers: nn.Module) -> nn.Module:
        """Returns a 1x1 bottleneck and a 3x3 convolution block in sequence, followed by `extra_layers`."""
        return nn.Sequential(
            _build_conv_block(input_channels, bottleneck_channels),
            _build_conv_block(bottleneck_channels, branch_channels, 3),
            *extra_layers,
        )

    shallow_branch = build_branch()
    deep_branch = build_branch(_build_conv_block(branch_channels, branch_channels, 3))
    return _ParallelBranches([nn.Identity(), shallow_branch, deep_branch])


class _ResidualBlock(nn.Module):
    """A bottleneck residual block with one parallel convolution for each of `kernel_sizes`."""

    def __init__(self, input_channels: int, kernel_sizes: tuple[int, ...]) -> None:
        """Builds a 1x1 shortcut, and a bottleneck body with a parallel convolution for each of `kernel_sizes`."""
        super().__init__()
        bottleneck_channels = BLOCK_CHANNELS // 2
        branch_channels = BRANCH_CHANNELS[kernel_sizes]
        self.shortcut = _build_conv_block(input_channels, BLOCK_CHANNELS, has_relu=False)
        self.body = nn.Sequential(
            _build_conv_block(input_channels, bottleneck_channels),
            _ParallelBranches(_build_conv_block(bottleneck_channels, branch_channels, size) for size in kernel_sizes),
            _build_conv_block(branch_channels * len(kernel_sizes), BLOCK_CHANNELS, has_relu=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Returns the ReLU of the sum of the residual block's shortcut and body, each applied to `features`."""
        return torch.relu(self.shortcut(features) + self.body(features))


class PeleeNetSsd(nn.Module):
    """A single-class SSD detector with a PeleeNet backbone. Its input is RGB planes in the range 0..1."""

    def __init__(self, anchor_sizes: Sequence[Sequence[float]], kernel_sizes: tuple[int, ...]) -> None:
        """Builds the SSD's stem, dense stages and output layers. `anchor_sizes` are (width, height), smallest first.

        The sizes are in pixels, and `kernel_sizes` are those of the residual block before each output layer.
        """
        super().__init__()
        self.anchor_sizes = np.array(anchor_sizes, np.float32)
        self.kernel_sizes = kernel_sizes
        channels = STEM_CHANNELS
        half_channels = STEM_CHANNELS // 2
        downsampling_branch = nn.Sequential(
            _build_conv_block(channels, half_channels), _build_conv_block(half_channels, channels, 3, 2)
        )
        self.stem = nn.Sequential(
            _build_conv_block(3, channels, 3, 2),
            _ParallelBranches([downsampling_branch, nn.MaxPool2d(2)]),
            _build_conv_block(2 * channels, channels),
        )
        self.stages = nn.ModuleList()
        stage_channels = []
        for stage_index, (layer_count, bottleneck_channels) in enumerate(STAGES):
            pooling_layers = [nn.AvgPool2d(2)] if stage_index else []
            dense_layers = [
                _build_two_way_dense_layer(channels + GROWTH_CHANNELS * layer_index, bottleneck_channels)
                for layer_index in range(layer_count)
            ]
            channels += GROWTH_CHANNELS * layer_count
            stage_channels.append(channels)
            self.stages.append(nn.Sequential(*pooling_layers, *dense_layers, _build_conv_block(channels, channels)))
        self.heads = nn.ModuleList()  # the output layers; saved weights are keyed by this name
        for input_channels, anchor_count in zip(stage_channels[-len(STRIDES_PX) :], ANCHORS_PER_CELL, strict=True):
            residual_block = _ResidualBlock(input_channels, kernel_sizes)
            output_layer = nn.Conv2d(BLOCK_CHANNELS, 5 * anchor_count, 1)
            output_layer.weight.data *= 0.1
            output_layer.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, INITIAL_OBJECT_LOGIT] * anchor_count))
            self.heads.append(nn.Sequential(residual_block, output_layer))

    def predict_raw(self, planes: Tensor) -> Tensor:
        """Returns four box offsets and a confidence logit for each anchor, with shape (images, anchors, 5)."""
        feature_maps = [self.stem((planes - 0.45) * 4)]
        for stage in self.stages:
            feature_maps.append(stage(feature_maps[-1]))
        outputs = (head(features) for head, features in zip(self.heads, feature_maps[-len(STRIDES_PX) :], strict=True))
        return torch.cat([output.permute(0, 2, 3, 1).reshape(len(planes), -1, 5) for output in outputs], 1).float()

    def forward(self, planes: Tensor) -> Tensor:
        """Returns each anchor's box centre, size and confidence in YOLOv8's layout, which camtuner's analytics read."""
        outputs = self.predict_raw(planes)
        anchors = torch.tensor(self.generate_anchors(int(planes.shape[2]), int(planes.shape[3])))
        centres = anchors[:, :2] + CENTRE_OFFSET_SCALE * outputs[..., :2] * anchors[:, 2:]
        sizes = anchors[:, 2:] * torch.exp(SIZE_OFFSET_SCALE * outputs[..., 2:4])
        return torch.cat([centres, sizes, torch.sigmoid(outputs[..., 4:])], 2).transpose(1, 2)

    def generate_anchors(self, height: int, width: int) -> np.ndarray:
        """Returns the centre x, centre y, width and height of each anchor, for a `height` x `width` pixel input."""
        rows = [
            (left + stride / 2, top + stride / 2, *size)
            for stride, sizes in zip(STRIDES_PX, np.split(self.anchor_sizes, ANCHORS_PER_CELL[:1]), strict=True)
            for top in range(0, height, stride)
            for left in range(0, width, stride)
            for size in sizes
        ]
        return np.array(rows, np.float32)
