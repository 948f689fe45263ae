"""Writes the copy of the shipped backbone that accepts views of any size, which pre-training uses.

The weights are unchanged. The base install has no `onnx` package, so it cannot change the input shape at run time.
"""

import onnx

from estimators.quality.catalogue import BACKBONE_PATH
from estimators.training.devices import RESIZABLE_BACKBONE_PATH


def main() -> None:
    """Makes the height and width of the backbone's input symbolic, and saves it at `RESIZABLE_BACKBONE_PATH`."""
    model = onnx.load(BACKBONE_PATH)
    graph = model.graph
    (views_input,) = graph.input
    dimensions = views_input.type.tensor_type.shape.dim
    dimensions[2].dim_param = "height"
    dimensions[3].dim_param = "width"
    del graph.value_info[:]

    # The first node merges the batch axis and the view axis, with a constant shape. It is removed, and the input has
    # the merged axes instead.
    (reshape_node,) = (node for node in graph.node if views_input.name in node.input)
    (shape_initializer,) = (tensor for tensor in graph.initializer if tensor.name == reshape_node.input[1])
    (cast_node,) = (node for node in graph.node if reshape_node.output[0] in node.input)
    cast_node.input[0] = views_input.name
    graph.node.remove(reshape_node)
    graph.initializer.remove(shape_initializer)
    del dimensions[0]
    onnx.save(model, RESIZABLE_BACKBONE_PATH)


if __name__ == "__main__":
    main()
