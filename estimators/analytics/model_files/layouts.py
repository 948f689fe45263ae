"""Recognizes and decodes the output layout of each detector family, and records the input format that it expects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from estimators.analytics.base import MIN_CONFIDENCE
from estimators.analytics.model_files.keys import InputRange, ModelType

STRIDES_PX = (8, 16, 32)
"""The cell sizes of a YOLO model's three output grids."""
NMS_IOU_THRESHOLD = 0.6
"""Non-maximum suppression treats two boxes of one class as the same object above this IoU."""
MAX_FINAL_BOX_COUNT = 1000
"""An output with more rows than this holds raw candidate boxes, and not final detections."""
V7_ANCHORS_PX = (((12, 16), (19, 36), (40, 28)), ((36, 75), (76, 55), (72, 146)), ((142, 110), (192, 243), (459, 401)))
"""The width and height of YOLOv7's three anchor boxes, for each of `STRIDES_PX`."""

FloatArray = NDArray[np.float64]
Size = tuple[int, int]
"""Height and width, in pixels."""


@dataclass(frozen=True)
class Layout:
    """The output format of a detector family, and the preprocessing that the family expects."""

    model_type: ModelType
    decode: Callable[[Sequence[FloatArray], Size], FloatArray]
    """Converts the raw outputs and the input size to detection rows: left, top, right, bottom, confidence, class index.

    Coordinates are in pixels of the input, or in fractions of its size.
    """
    class_count: int = 0
    """The number of classes, or 0 if the output shape does not determine it."""
    input_range: InputRange | None = "float"
    """The range of float inputs in the family's official export, or None if exports differ."""
    pixel_format: Literal["rgb", "bgr"] = "rgb"
    resize_mode: Literal["centred", "top left", "stretched"] = "centred"
    """How an image is fitted to the input size: letterboxed at the centre or the top left, or stretched."""


YOLO_V7 = Layout("yolo-generic", lambda outputs, _: outputs[0][:, [1, 2, 3, 4, 6, 5]])
YOLO_NAS = Layout("yolonas", lambda outputs, _: outputs[0][:, 1:], input_range="float_denorm", pixel_format="bgr")


def infer_layout(
    outputs: Sequence[FloatArray], input_size: Size, named_class_count: int, configured_type: ModelType | None
) -> Layout | None:
    """Returns the layout that matches a model's `outputs` for an arbitrary image, or None if no known layout does.

    `named_class_count` is the number of class names in the model's metadata, and `configured_type` is the user's
    `model_type`.
    """
    shapes = [output.shape for output in outputs]
    match shapes:
        case [(_, 7), *_]:
            return YOLO_NAS if configured_type == "yolonas" else YOLO_V7
        case [(1, 1, _, 7)]:
            return Layout(
                "ssd", _decode_openvino_ssd, input_range="float_denorm", pixel_format="bgr", resize_mode="stretched"
            )
        case [(1, _), (1, _, 4), (1, _)]:
            return Layout("dfine", _decode_dfine, resize_mode="stretched")
        case [(1, _, 4), (1, _), (1, _), (1,)]:
            return Layout("ssd", _decode_tflite_ssd, input_range=None, resize_mode="stretched")
        case [(1, _), (1, _, 4), (1,), (1, _)]:
            return Layout("ssd", _decode_tensorflow2_ssd, input_range=None, resize_mode="stretched")
        case [(1, box_count, 4), (1, logit_row_count, logit_count)] if box_count == logit_row_count:
            return Layout("rfdetr", _decode_rf_detr, logit_count - 1, resize_mode="stretched")
        case [(1, channel_count, _, _), (1, _, _, _), (1, _, _, _)] if configured_type and channel_count % 3 == 0:
            # The file does not store its anchors. Frigate assumes YOLOv7's, and so does this once `model_type` is set.
            return Layout("yolo-generic", _decode_anchor_grids, channel_count // 3 - 5)
        case [(1, _, _), *_]:
            return _infer_single_table_layout(outputs[0][0], input_size, named_class_count, configured_type)
    return None


def _infer_single_table_layout(
    table: FloatArray, input_size: Size, named_class_count: int, configured_type: ModelType | None
) -> Layout | None:
    """Returns the layout of a YOLO-style model whose output is one 2-D `table`, or None if it cannot be determined."""
    row_count, column_count = table.shape
    cell_count = len(_list_grid_cells(input_size))
    # A single-class YOLOv5 model has six columns too, but its last column holds scores, and not class indices.
    if column_count == 6 and (table[:, 5] % 1 == 0).all() and row_count <= MAX_FINAL_BOX_COUNT:
        return Layout("yolo-generic", lambda outputs, _: outputs[0][0])
    if 4 < row_count < column_count:
        transposed_layout = Layout("yolo-generic", _decode_transposed_table, row_count - 4)
        return transposed_layout if named_class_count in (0, row_count - 4) else None
    if column_count <= 4:
        return None

    objectness_layout = Layout(
        "yolo-generic", lambda outputs, _: _decode_rows_with_objectness(outputs[0][0]), column_count - 5
    )
    yolox_layout = replace(
        objectness_layout, model_type="yolox", input_range="float_denorm", pixel_format="bgr", resize_mode="top left"
    )
    # In raw YOLOX output, the centres are offsets within a grid cell, and the sizes are logarithms.
    is_raw_yolox = (
        row_count == cell_count
        and np.quantile(table[:, :2], 0.9) < 4
        and table[:, :4].min() < 0
        and table[:, 2:4].max() > 1.5
    )
    if is_raw_yolox:
        return replace(yolox_layout, decode=_decode_raw_yolox)
    if configured_type == "yolox":
        return yolox_layout

    class_score_layout = Layout("yolo-generic", _decode_class_score_table, column_count - 4)
    has_grid_rows = row_count in (cell_count, 3 * cell_count)
    if row_count <= MAX_FINAL_BOX_COUNT and not has_grid_rows and named_class_count in (0, column_count - 4):
        return replace(class_score_layout, resize_mode="stretched")  # This is RT-DETR, as Ultralytics exports it.
    if named_class_count:
        return {column_count - 4: class_score_layout, column_count - 5: objectness_layout}.get(named_class_count)
    # YOLOv5 has three boxes for each cell, and an objectness column.
    if row_count != cell_count:
        return objectness_layout
    # With one box for each cell, the fifth column may be objectness or a class score. Frigate reads it as a class.
    return class_score_layout if configured_type else None


def _list_grid_cells(input_size: Size) -> FloatArray:
    """Returns the column index, row index and stride of each cell of the YOLO output grids, as one row for each."""
    grids = []
    for stride_px in STRIDES_PX:
        grid_shape = (input_size[0] // stride_px, input_size[1] // stride_px)
        row_indices, column_indices = np.indices(grid_shape).reshape(2, -1)
        strides_px = np.full(len(column_indices), stride_px, float)
        grids.append(np.column_stack([column_indices, row_indices, strides_px]))
    return np.vstack(grids)


def _decode_transposed_table(outputs: Sequence[FloatArray], _: Size) -> FloatArray:
    """Applies non-maximum suppression to a YOLO output with a column for each candidate: its box, then class scores.

    Returns a row for each detection: left, top, right, bottom, confidence and class index.
    """
    table = outputs[0][0]
    return _apply_non_maximum_suppression(table[:4].T, table[4:].T)


def _decode_class_score_table(outputs: Sequence[FloatArray], _: Size) -> FloatArray:
    """Applies non-maximum suppression to a YOLO output with a row for each candidate: its box, then class scores.

    Returns a row for each detection: left, top, right, bottom, confidence and class index.
    """
    table = outputs[0][0]
    return _apply_non_maximum_suppression(table[:, :4], table[:, 4:])


def _decode_raw_yolox(outputs: Sequence[FloatArray], input_size: Size) -> FloatArray:
    """Converts the grid-relative boxes of a raw YOLOX output to pixels, and applies non-maximum suppression.

    Returns a row for each detection: left, top, right, bottom, confidence and class index.
    """
    table = outputs[0][0]
    cells = _list_grid_cells(input_size)
    centres = table[:, :2] + cells[:, :2]
    sizes = np.exp(table[:, 2:4].clip(max=10))
    boxes = np.hstack([centres, sizes]) * cells[:, 2:]
    return _apply_non_maximum_suppression(boxes, table[:, 4:5] * table[:, 5:])


def _decode_anchor_grids(outputs: Sequence[FloatArray], _: Size) -> FloatArray:
    """Decodes an anchor-based YOLO model's three grids with YOLOv7's anchors, and applies non-maximum suppression.

    Returns a row for each detection: left, top, right, bottom, confidence and class index.
    """
    tables = []
    grids = sorted(outputs, key=np.size, reverse=True)
    for grid, stride_px, anchors_px in zip(grids, STRIDES_PX, V7_ANCHORS_PX, strict=True):
        boxes = grid.reshape(3, -1, *grid.shape[2:]).transpose(0, 2, 3, 1).copy()
        cell_positions = np.indices(grid.shape[2:])[::-1].transpose(1, 2, 0)
        boxes[..., :2] = (2 * boxes[..., :2] - 0.5 + cell_positions) * stride_px
        boxes[..., 2:4] = (2 * boxes[..., 2:4]) ** 2 * np.array(anchors_px)[:, None, None]
        tables.append(boxes.reshape(-1, boxes.shape[-1]))
    return _decode_rows_with_objectness(np.vstack(tables))


def _decode_rf_detr(outputs: Sequence[FloatArray], _: Size) -> FloatArray:
    """Converts the RF-DETR detector's raw boxes and class logits to an array with a row for each detection.

    It applies a softmax to the logits, drops the first column, which is not a class, and applies non-maximum
    suppression. A row is left, top, right, bottom, confidence and class index.
    """
    (boxes,), (logits,) = outputs
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    probabilities = exponentials / exponentials.sum(1, keepdims=True)
    return _apply_non_maximum_suppression(boxes, probabilities[:, 1:])


def _decode_dfine(outputs: Sequence[FloatArray], _: Size) -> FloatArray:
    """Joins the D-FINE detector's three outputs into rows of left, top, right, bottom, confidence and class index."""
    class_indices, corners, confidences = outputs
    return _stack_output_columns(corners, confidences, class_indices)


def _decode_tflite_ssd(outputs: Sequence[FloatArray], _: Size) -> FloatArray:
    """Converts a TFLite SSD's four outputs to rows of left, top, right, bottom, confidence and class index.

    The model's boxes are top, left, bottom, right. Rows beyond the detection count that it reports are dropped.
    """
    boxes, class_indices, confidences, detection_count = outputs
    rows = _stack_output_columns(boxes[..., [1, 0, 3, 2]], confidences, class_indices)
    return rows[: int(detection_count[0])]


def _decode_tensorflow2_ssd(outputs: Sequence[FloatArray], input_size: Size) -> FloatArray:
    """Converts a TFLite SSD's four outputs, in the order that TensorFlow 2 exports, to a row for each detection.

    A row is left, top, right, bottom, confidence and class index.
    """
    confidences, boxes, detection_count, class_indices = outputs
    return _decode_tflite_ssd([boxes, class_indices, confidences, detection_count], input_size)


def _decode_openvino_ssd(outputs: Sequence[FloatArray], _: Size) -> FloatArray:
    """Converts an OpenVINO SSD's output to rows of left, top, right, bottom, confidence and class index.

    The output ends at the first row with a negative image index.
    """
    rows = outputs[0][0, 0]
    is_valid = np.logical_and.accumulate(rows[:, 0] >= 0)
    return np.asarray(rows[is_valid][:, [3, 4, 5, 6, 2, 1]])


def _stack_output_columns(*outputs: FloatArray) -> FloatArray:
    """Removes the batch axis of each of `outputs`, and stacks them as the columns of one table."""
    return np.column_stack([output[0] for output in outputs])


def _decode_rows_with_objectness(table: FloatArray) -> FloatArray:
    """Applies non-maximum suppression to rows of centre x, centre y, width, height, objectness and class scores.

    Returns a row for each detection: left, top, right, bottom, confidence (objectness times class score) and class
    index.
    """
    return _apply_non_maximum_suppression(table[:, :4], table[:, 4:5] * table[:, 5:])


def _apply_non_maximum_suppression(centre_boxes: FloatArray, class_scores: FloatArray) -> FloatArray:
    """Drops candidates below `MIN_CONFIDENCE`, and those that overlap a more confident one of the same class.

    `centre_boxes` are centre x, centre y, width and height. Returns a row for each remaining box: left, top, right,
    bottom, confidence and class index.
    """
    is_candidate = class_scores.max(1) >= MIN_CONFIDENCE
    sizes = centre_boxes[is_candidate, 2:]
    confidences = class_scores[is_candidate].max(1)
    class_indices = class_scores[is_candidate].argmax(1)
    top_lefts = centre_boxes[is_candidate, :2] - sizes / 2
    boxes = np.hstack([top_lefts, sizes]).tolist()
    kept_indices = cv2.dnn.NMSBoxesBatched(boxes, confidences.tolist(), class_indices.tolist(), 0, NMS_IOU_THRESHOLD)
    rows = np.column_stack([top_lefts, top_lefts + sizes, confidences, class_indices])
    return rows.take(np.array(kept_indices, int), 0)
