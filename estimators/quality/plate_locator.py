"""Locates licence plates in a frame with a small fully convolutional network. It does not read them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from camtuner.core.imaging.images import BgrImage, resize_image, shrink_image, to_grey
from estimators.onnx_sessions import open_session

MODEL_PATH = Path(__file__).with_name("plate_model") / "locator.onnx"
MAX_PIXEL_COUNT = 768 * 576
"""Larger frames are downscaled to this size, which bounds the inference time and memory."""
PYRAMID_WIDTH_RANGES_PX = ((18, 90), (32, 90), (32, 130))
"""The accepted plate widths in each level of the image pyramid, in that level's pixels. Each level halves the sides."""
CELL_SIZE_PX = 8
"""The stride of the network's output."""
SIZE_MULTIPLE_PX = 16
"""The stride of the network's coarsest layer. The input is padded to a multiple of it."""
REFERENCE_SIZE_PX = (50.0, 16.0)
"""The width and height to which the network's logarithmic size outputs are relative."""
INPUT_VALUES = (np.log1p(np.arange(256) / 16) - 1.5).astype(np.float32)
"""The network's input for each grey level. The logarithm gives a dark plate almost the contrast of a bright one."""
MIN_CONFIDENCE = 0.7
MIN_CELL_CONFIDENCE = 0.25
"""Cells with at least this confidence contribute to the weighted mean of a plate's box."""
MAX_PLATE_COUNT = 8
MIN_DUPLICATE_OVERLAP = 0.4
"""Two boxes are of one plate if their intersection is at least this fraction of the smaller one."""
VEHICLE_RADIUS_WIDTHS = 2.5
"""The distance from a plate, in its widths, within which a weaker box is probably its vehicle's grille or lamp."""
VEHICLE_CONFIDENCE_MARGIN = 0.06
"""A box within that distance is suppressed if its confidence is lower by more than this."""


class PlateDetection(NamedTuple):
    """One plate in one frame."""

    box_px: tuple[float, float, float, float]
    """Left, top, width and height, without motion blur. It extends beyond the image if the edge truncates the plate."""
    confidence: float


def locate_plates(image: BgrImage, model_path: Path = MODEL_PATH) -> list[PlateDetection]:
    """Returns up to `MAX_PLATE_COUNT` plates, in pixels of `image` and in descending order of confidence."""
    levels = shrink_image(to_grey(image), MAX_PIXEL_COUNT)
    level_boxes = []
    level_confidences = []
    for min_width_px, max_width_px in PYRAMID_WIDTH_RANGES_PX:
        height, width = levels.shape
        boxes, confidences = _decode_cells(_run_network(levels, model_path))
        is_in_range = (boxes[:, 2] >= min_width_px) & (boxes[:, 2] <= max_width_px)
        level_boxes.append(boxes[is_in_range] * np.tile((image.shape[1] / width, image.shape[0] / height), 2))
        level_confidences.append(confidences[is_in_range])
        levels = resize_image(levels, max(width // 2, 1), max(height // 2, 1))
    return _merge_duplicates(np.concatenate(level_boxes), np.concatenate(level_confidences))


def _run_network(levels: NDArray[np.uint8], model_path: Path) -> NDArray[np.float32]:
    """Returns the network's output channels for the grey image `levels`."""
    bottom_padding, right_padding = (-side % SIZE_MULTIPLE_PX for side in levels.shape)
    padded_levels = cv2.copyMakeBorder(levels, 0, bottom_padding, 0, right_padding, cv2.BORDER_REPLICATE)
    session = _load_session(model_path)
    inputs = cv2.LUT(padded_levels, INPUT_VALUES)[None, None]
    (outputs,) = session.run(None, {session.get_inputs()[0].name: inputs})
    return np.asarray(outputs[0], np.float32)


def _decode_cells(outputs: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the box (left, top, width, height) and the confidence of each cell that reaches `MIN_CELL_CONFIDENCE`.

    The channels of `outputs` are the logit, the x and y offsets from the cell to the plate's centre in plate widths,
    and the natural logarithms of the width and height over `REFERENCE_SIZE_PX`.
    """
    confidences = 0.5 + 0.5 * np.tanh(outputs[0].astype(np.float64) / 2)
    rows, columns = np.nonzero(confidences >= MIN_CELL_CONFIDENCE)
    cell_outputs = outputs[:, rows, columns].T
    sizes = np.exp(cell_outputs[:, 3:]) * REFERENCE_SIZE_PX
    centres = (np.column_stack([columns, rows]) + 0.5) * CELL_SIZE_PX + cell_outputs[:, 1:3] * sizes[:, :1]
    return np.hstack([centres - sizes / 2, sizes]), confidences[rows, columns]


def _merge_duplicates(boxes: NDArray[np.float64], confidences: NDArray[np.float64]) -> list[PlateDetection]:
    """Applies non-maximum suppression, and replaces each maximum's box with the weighted mean of its duplicates."""
    detections: list[PlateDetection] = []
    while len(detections) < MAX_PLATE_COUNT and confidences.max(initial=0) >= MIN_CONFIDENCE:
        best_index = confidences.argmax()
        ends = boxes[:, :2] + boxes[:, 2:]
        overlap_sizes = np.minimum(ends, ends[best_index]) - np.maximum(boxes[:, :2], boxes[best_index, :2])
        overlap_areas = overlap_sizes.clip(0).prod(1)
        areas = boxes[:, 2:].prod(1)
        is_duplicate = overlap_areas >= MIN_DUPLICATE_OVERLAP * np.minimum(areas, areas[best_index])
        ious = overlap_areas / (areas + areas[best_index] - overlap_areas)
        left, top, width, height = np.average(boxes, axis=0, weights=is_duplicate * (confidences * ious) ** 2).tolist()
        detections.append(PlateDetection((left, top, width, height), float(confidences[best_index])))
        centres = (boxes[:, :2] + ends) / 2
        is_near = np.linalg.norm(centres - centres[best_index], axis=1) <= VEHICLE_RADIUS_WIDTHS * width
        is_weaker = confidences < confidences[best_index] - VEHICLE_CONFIDENCE_MARGIN
        is_suppressed = is_duplicate | (is_near & is_weaker)
        boxes = boxes[~is_suppressed]
        confidences = confidences[~is_suppressed]
    return detections


@cache
def _load_session(model_path: Path) -> onnxruntime.InferenceSession:
    """Returns the cached session of `model_path`, which frees its working memory after each inference."""
    return open_session(model_path, release_memory=True)
