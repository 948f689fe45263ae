"""The feature extractor that every estimator shares: Inception-v3's early layers and first Inception module."""

import tempfile
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from onnx.numpy_helper import from_array, to_array
from onnxruntime import quantization
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from estimators.companions.networks.exporting import export_onnx
from estimators.quality.catalogue import BACKBONE_PATH, FEATURE_COUNT
from estimators.quality.views import VIEWS_SHAPE, Views

TIMM_MODEL_NAME = "inception_v3.tv_in1k"
LAYER_NAMES = (
    "Conv2d_1a_3x3",
    "Conv2d_2a_3x3",
    "Conv2d_2b_3x3",
    "Pool1",
    "Conv2d_3b_1x1",
    "Conv2d_4a_3x3",
    "Pool2",
    "Mixed_5b",
)
POOL_NODE_NAME = "pool"
"""Name of the ONNX convolution node that replaces the average pooling."""
POOL_CHANNEL_COUNT = 192


class Backbone(nn.Module):
    """The feature extractor. Its ImageNet weights are never trained: a few hundred labelled images are too few."""

    def __init__(self, pretrained: bool = False) -> None:
        """Builds Inception-v3's early layers for BGR input, in eval mode, with batch normalization fused into them."""
        super().__init__()
        inception = timm.create_model(TIMM_MODEL_NAME, pretrained=pretrained).eval()
        self.layers = nn.Sequential(OrderedDict((name, getattr(inception, name)) for name in LAYER_NAMES))
        for block in list(self.layers.modules()):
            convolution = getattr(block, "conv", None)
            if isinstance(convolution, nn.Conv2d):
                block.conv = fuse_conv_bn_eval(convolution, block.bn)  # type: ignore[arg-type]
                block.bn = nn.ReLU()
        first_weights = next(self.parameters())
        first_weights.data = first_weights.data.flip(1)  # The network was trained on RGB, and the views are BGR.
        self.eval()

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """Returns a feature vector for each image: the mean and standard deviation of each feature map of each view.

        A final square root compresses their long-tailed distributions.
        """
        # The offset is an integer level, so that 8-bit quantization keeps all input levels distinct.
        normalized_views = (views.flatten(0, 1).float() - 128) / 127.5
        feature_maps = self.layers(normalized_views.permute(0, 3, 1, 2))
        mean = feature_maps.mean((2, 3), keepdim=True)
        deviation = ((feature_maps - mean).square().mean((2, 3), keepdim=True) + 1e-5).sqrt()
        return torch.cat([mean, deviation], 1).reshape(-1, FEATURE_COUNT).sqrt()


def load_shipped_backbone() -> Backbone:
    """Returns a floating-point PyTorch backbone with the weights of the shipped 8-bit ONNX file.

    It also simulates that file's quantization of activations, since the estimators were trained on its output.
    """
    backbone = Backbone()
    graph = onnx.load(BACKBONE_PATH).graph
    initializers = {initializer.name: to_array(initializer) for initializer in graph.initializer}
    for name, weights in backbone.state_dict().items():
        scale = initializers[f"{name}_scale" if name.endswith("weight") else f"{name}_quantized_scale"]
        weights.copy_(torch.tensor((initializers[f"{name}_quantized"].T * scale).T))

    # The suffix matches both QuantizeLinear and DequantizeLinear.
    quantization_nodes = [node for node in graph.node if node.op_type.endswith("uantizeLinear")]
    steps_by_tensor = {
        tensor_name: initializers[node.input[1]]
        for node in quantization_nodes
        for tensor_name in (node.input[0], node.output[0])
    }
    convolution_nodes = [node for node in graph.node if node.op_type == "Conv" and node.name != POOL_NODE_NAME]
    for node in convolution_nodes:
        block = backbone.get_submodule(node.input[1].partition(".conv.")[0])
        input_step = float(steps_by_tensor[node.input[0]])
        output_step = float(steps_by_tensor[node.output[0]])
        block.register_forward_pre_hook(lambda _, inputs, step=input_step: (inputs[0] / step).round() * step)
        block.register_forward_hook(
            lambda _, __, output, step=output_step: (output / step).round().clamp(max=255) * step
        )
    return backbone


def build_backbone(calibration_views: Iterable[Views], output_path: Path) -> None:
    """Exports the pretrained backbone to `output_path` as ONNX, quantized to 8 bits, which runs over twice as fast.

    `calibration_views` determine the activation range of each layer.
    """

    class CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds = ({"views": views[None]} for views in calibration_views)

        def get_next(self) -> dict[str, Views] | None:
            """Returns the quantizer's input dict for the next calibration image, or None when there are no more."""
            return next(self.feeds, None)

    model = export_onnx(
        Backbone(pretrained=True), torch.zeros((1, *VIEWS_SHAPE), dtype=torch.uint8), "views", ["features"]
    )
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory) / "exact.onnx"
        quantized_path = Path(directory) / "rounded.onnx"
        onnx.save(model, float_path)
        quantization.quantize_static(
            float_path,
            quantized_path,
            CalibrationReader(),
            op_types_to_quantize=["Conv", "Relu", "MaxPool", "AveragePool"],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # Otherwise the sums overflow on processors without VNNI.
        )
        onnx.save(_replace_pooling_with_convolution(onnx.load(quantized_path)), output_path)


def _replace_pooling_with_convolution(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replaces the average pooling node of `model`, in place, with an equivalent depthwise convolution.

    ONNX Runtime's 8-bit average pooling would take a sixth of the inference time.
    """
    graph = model.graph
    kernel_tensors = {
        "ones": np.ones((POOL_CHANNEL_COUNT, 1, 3, 3), np.int8),
        "ninth": np.float32(1 / 9),
        "zero": np.int8(0),
    }
    graph.initializer.extend(from_array(np.asarray(array), name) for name, array in kernel_tensors.items())
    (pool_node,) = (node for node in graph.node if node.op_type == "AveragePool")
    convolution_node = onnx.helper.make_node(
        "Conv", [pool_node.input[0], "ninths"], pool_node.output, POOL_NODE_NAME, group=POOL_CHANNEL_COUNT, pads=[1] * 4
    )
    pool_node.CopyFrom(convolution_node)
    graph.node.insert(0, onnx.helper.make_node("DequantizeLinear", list(kernel_tensors), ["ninths"]))
    return model
