"""Runs a model file on one CPU thread, with the inference library for its format."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from camtuner.core.errors import CamtunerError, InvalidInputError, require_extra, summarize_error
from estimators.onnx_sessions import open_session

NUMPY_TYPES_BY_ONNX_TYPE = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}


@dataclass(frozen=True)
class Network:
    """A loaded model, with the same interface for every inference library."""

    shape: Sequence[int | None]
    """The shape of the image input, with None for each dynamic dimension."""
    dtype: np.dtype[Any]
    """The element type of the image input."""
    input_count: int
    """The number of inputs. A second input receives the image's size."""
    run: Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
    """Returns the outputs for the given inputs. Inputs beyond `input_count` are ignored."""
    metadata: Mapping[str, str] = field(default_factory=dict)


def open_network(path: Path) -> Network:
    """Returns the model at `path` as a `Network`, loaded by ONNX Runtime, TFLite or OpenVINO according to its suffix.

    Raises `InvalidInputError` if the file is missing or cannot be loaded.
    """
    format_name, load_network = LOADERS_BY_SUFFIX[path.suffix.lower()]
    if not path.is_file():
        raise InvalidInputError(f"There is no model at {path}. Correct the path.")
    try:
        return load_network(path)
    except CamtunerError:
        raise
    except Exception as error:  # The libraries' exceptions have no common base class.
        hint = "Use the file for a CPU, and not the Coral's" if "edgetpu" in str(error) else "Copy or export it again"
        raise InvalidInputError(
            f"Cannot load {path} as {format_name} model ({summarize_error(error)}). {hint}."
        ) from error


def _load_onnx_network(path: Path) -> Network:
    """Opens an ONNX Runtime session for the model at `path`, and returns it as a `Network` with its metadata."""
    session = open_session(path)
    # The image is the input with the most dimensions.
    input_nodes = sorted(session.get_inputs(), key=lambda node: -len(node.shape))

    def run_inference(inputs: Sequence[np.ndarray]) -> Any:
        """Runs the ONNX session on as many of `inputs` as the model takes, image first, and returns all outputs."""
        return session.run(None, {node.name: value for node, value in zip(input_nodes, inputs, strict=False)})

    return Network(
        shape=[length if isinstance(length, int) else None for length in input_nodes[0].shape],
        dtype=np.dtype(NUMPY_TYPES_BY_ONNX_TYPE[input_nodes[0].type]),
        input_count=len(input_nodes),
        run=run_inference,
        metadata=session.get_modelmeta().custom_metadata_map,
    )


def _load_tflite_network(path: Path) -> Network:
    """Loads the TFLite model at `path` into a single-threaded interpreter, and returns it as a `Network`."""
    with require_extra("tflite"):
        from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    image_input, *other_inputs = interpreter.get_input_details()
    output_details = interpreter.get_output_details()
    is_signed = image_input["dtype"] == np.int8  # Such a quantized model takes each byte minus 128.

    def run_inference(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Runs the model on the image `inputs[0]`, and returns its outputs, dequantized where necessary."""
        image = (inputs[0] ^ 128).view(np.int8) if is_signed else inputs[0]
        interpreter.set_tensor(image_input["index"], image)
        interpreter.invoke()
        outputs = []
        for details in output_details:
            values = interpreter.get_tensor(details["index"])
            scale, zero_point = details["quantization"]
            outputs.append((values.astype(float) - zero_point) * scale if scale else values)
        return outputs

    return Network(
        shape=image_input["shape"].tolist(),
        dtype=np.dtype(np.uint8 if is_signed else image_input["dtype"]),
        input_count=1 + len(other_inputs),
        run=run_inference,
    )


def _load_openvino_network(path: Path) -> Network:
    """Compiles the OpenVINO model at `path` for one CPU thread, and returns it as a `Network`."""
    core = create_openvino_core()
    model = core.read_model(path)
    compiled_model = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False})
    # The image is the input with the most dimensions.
    input_nodes = sorted(compiled_model.inputs, key=lambda node: -len(node.partial_shape))
    return Network(
        shape=[dimension.get_length() if dimension.is_static else None for dimension in input_nodes[0].partial_shape],
        dtype=np.dtype(input_nodes[0].element_type.to_dtype()),
        input_count=len(input_nodes),
        run=lambda inputs: compiled_model(dict(zip(input_nodes, inputs, strict=False))).to_tuple(),
    )


def create_openvino_core() -> Any:
    """Imports OpenVINO with its telemetry disabled, and returns a new `openvino.Core`."""
    # Without this, importing OpenVINO sends a usage report to its vendor.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    with require_extra("openvino"):
        import openvino

    return openvino.Core()


LOADERS_BY_SUFFIX = {
    ".onnx": ("an ONNX", _load_onnx_network),
    ".tflite": ("a TFLite", _load_tflite_network),
    ".xml": ("an OpenVINO", _load_openvino_network),
}
"""For each file suffix, the format's name as error messages print it, and the function that loads the format."""
