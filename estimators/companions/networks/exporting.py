"""Exports PyTorch networks to ONNX, and loads their weights back for further training."""

import io
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from camtuner.core.errors import InvalidInputError
from estimators.companions.networks.files import ModelKind

FLOAT16_SUFFIX = ".half"
"""Suffix of the name of an initializer that is stored at half precision."""


def export_onnx(
    network: torch.nn.Module, example_input: torch.Tensor, input_name: str, output_names: list[str]
) -> onnx.ModelProto:
    """Exports `network` to an ONNX model whose input shape is fixed to that of `example_input`.

    The model takes one image at a time: on a CPU a larger batch is no faster, and its memory is never released.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the warnings concern PyTorch's internals
        program = torch.onnx.export(
            network.eval(), (example_input,), input_names=[input_name], output_names=output_names, verbose=False
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter records the source file and line of every node, which would leak paths of the build machine.
    for node in model.graph.node:
        del node.metadata_props[:]
    return model


def serialize_network(
    network: torch.nn.Module,
    example_input: torch.Tensor,
    kind: ModelKind,
    metadata: Mapping[str, str],
    dynamic_axes: tuple[int, ...] = (),
) -> bytes:
    """Returns `network` as the bytes of an ONNX file from which `load_weights` can resume training.

    Kernels are stored at half precision and cast to full precision for inference. `dynamic_axes` are the input axes
    whose size may differ from that of `example_input`.
    """
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Tracing keeps every weight under its own name, whereas the newer exporter would merge some.
        torch.onnx.export(
            network.cpu().eval(),
            (example_input,),
            buffer,  # type: ignore[arg-type]
            input_names=["pictures"],
            dynamic_axes={"pictures": {axis: f"side{axis}" for axis in dynamic_axes}},
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1 and tensor.name.endswith(".weight"):
            name = tensor.name
            values = numpy_helper.to_array(tensor)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + FLOAT16_SUFFIX))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.helper.set_model_props(model, {kind.metadata_key: str(kind.version), **metadata})
    return bytes(model.SerializeToString())


def load_weights(path: Path, network: torch.nn.Module) -> None:
    """Loads into `network` the weights of the ONNX file at `path`, which `serialize_network` produced.

    Raises `InvalidInputError` if a weight is missing or has the wrong shape.
    """
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name.removesuffix(FLOAT16_SUFFIX): numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # The exporter stores equal weights once, and refers to the duplicates through Identity nodes.
    weights |= {
        node.output[0]: weights[node.input[0]]
        for node in graph.node
        if node.op_type == "Identity" and node.input[0] in weights
    }
    try:
        state = network.state_dict()
        loaded_state = {name: torch.tensor(weights[name]) for name in state if state[name].is_floating_point()}
        network.load_state_dict(state | loaded_state)
    except (KeyError, RuntimeError) as error:
        raise InvalidInputError(
            f"{path} has been changed by another program, and cannot be trained on. Use the original."
        ) from error
