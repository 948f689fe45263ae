"""Usage: python -m benchmarks.model_files LABELLED_FOOTAGE

Prints the AP50 for people of each real model in the directory `SMALL_DETECTORS`, both with camtuner's decoder and with
a reference decoder that follows the model's documentation. YOLOX and YOLOv8 are also converted to OpenVINO.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from camtuner.cli.common import print_table
from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import BgrImage
from estimators.analytics.base import Detections
from estimators.analytics.model_files.runtimes import create_openvino_core
from estimators.analytics.scoring import score_detections
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.discovery import load_label_set
from estimators.onnx_sessions import open_session

MODEL_DIRECTORY = Path(os.environ["SMALL_DETECTORS"])
get_session = cache(open_session)


def pad_to_square(image: BgrImage, side_px: int, *, is_centred: bool) -> tuple[Any, float, Any]:
    """Scales `image` to fit a square of `side_px`, and pads it with grey (letterboxing).

    Returns the square, the scale factor, and the image's (x, y) offset in it, which is zero unless `is_centred`.
    """
    scale = side_px / max(image.shape)
    resized_image = cv2.resize(image, None, fx=scale, fy=scale)
    total_padding = side_px - np.array(resized_image.shape[:2])
    leading_padding = total_padding // 2 if is_centred else np.zeros_like(total_padding)
    pad_widths = [*zip(leading_padding, total_padding - leading_padding, strict=True), (0, 0)]
    return np.pad(resized_image, pad_widths, constant_values=114), scale, leading_padding[::-1]


def suppress_duplicate_people(centres: Any, sizes: Any, confidences: Any, iou_threshold: float) -> Detections:
    """Applies non-maximum suppression to candidate boxes, in pixels, and returns the rest as detections of people."""
    boxes = np.hstack([centres - sizes / 2, sizes]).astype(float)
    kept_indices = list(cv2.dnn.NMSBoxes(boxes.tolist(), confidences.tolist(), 0.05, iou_threshold))
    names = np.full(len(kept_indices), "person")
    return Detections(boxes[kept_indices], confidences[kept_indices].astype(float), names)


def run_tflite_model(model_path: Path, pixels: Any) -> list[Any]:
    """Runs a TensorFlow Lite model on one preprocessed image, and returns its outputs without the batch axis."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model_path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels[None])
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"])[0] for output in interpreter.get_output_details()]


def detect_with_yolox(model_path: Path, image: BgrImage) -> Detections:
    """Returns the people that a YOLOX model in ONNX format detects in `image`."""
    square, scale, _ = pad_to_square(image, 416, is_centred=False)
    rows = get_session(model_path).run(None, {"images": cv2.dnn.blobFromImage(square)})[0][0]
    cells = np.array(
        [(x, y, stride) for stride in (8, 16, 32) for y in range(416 // stride) for x in range(416 // stride)]
    )
    strides_px = cells[:, 2:] / scale
    centres = (rows[:, :2] + cells[:, :2]) * strides_px
    sizes = np.exp(rows[:, 2:4]) * strides_px
    return suppress_duplicate_people(centres, sizes, rows[:, 4] * rows[:, 5], 0.45)


def detect_with_yolov8(model_path: Path, image: BgrImage) -> Detections:
    """Returns the people that a YOLOv8 model in ONNX format detects in `image`."""
    square, scale, offset = pad_to_square(image, 640, is_centred=True)
    batch = cv2.dnn.blobFromImage(square, 1 / 255, swapRB=True)
    rows = get_session(model_path).run(None, {"images": batch})[0][0].T
    centres = (rows[:, :2] - offset) / scale
    sizes = rows[:, 2:4] / scale
    return suppress_duplicate_people(centres, sizes, rows[:, 4], 0.7)


def detect_with_yolov5(model_path: Path, image: BgrImage) -> Detections:
    """Returns the people that a YOLOv5 model in TensorFlow Lite format detects in `image`."""
    square, scale, offset = pad_to_square(image, 640, is_centred=True)
    (rows,) = run_tflite_model(model_path, square[..., ::-1] / np.float32(255))
    centres = (640 * rows[:, :2] - offset) / scale
    sizes = 640 * rows[:, 2:4] / scale
    return suppress_duplicate_people(centres, sizes, rows[:, 4] * rows[:, 5], 0.45)


def detect_with_ssd(model_path: Path, image: BgrImage) -> Detections:
    """Returns the people (class 0) that an SSD model in TensorFlow Lite format detects in `image`."""
    pixels = cv2.cvtColor(cv2.resize(image, (300, 300)), cv2.COLOR_BGR2RGB)
    boxes, classes, confidences, _ = run_tflite_model(model_path, pixels)
    corners = boxes[:, [1, 0, 3, 2]] * np.tile(image.shape[1::-1], 2)
    return Detections.from_corners(corners, confidences, classes.astype(int)).select_by_name(["0"])


REFERENCE_DETECTORS: dict[str, Callable[[Path, BgrImage], Detections]] = {
    "yolox_nano.onnx": detect_with_yolox,
    "yolov8n_int8.onnx": detect_with_yolov8,
    "yolov5n-fp16.tflite": detect_with_yolov5,
    "detect.tflite": detect_with_ssd,
}
"""The reference implementation for each model file, by file name."""


def main() -> None:
    """Prints each model file's AP50 for people on labelled images, with camtuner's decoder and the reference one."""
    label_set = load_label_set(Path(sys.argv[1]), None, "person")
    assert label_set
    labels_by_path = {Path(str(path)): labels for path, labels in label_set.labels_by_image.items()}
    images = {path: read_image(path) for path in labels_by_path}
    ground_truths = [
        labels_by_path[path].to_ground_truth(["person"], path, *image.shape[1::-1]) for path, image in images.items()
    ]
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for file_name, detect_reference in REFERENCE_DETECTORS.items():
            original_path = MODEL_DIRECTORY / file_name
            reference_detections = [detect_reference(original_path, image) for image in images.values()]
            reference_ap50 = score_detections(reference_detections, ground_truths).ap50
            model_paths = [original_path]
            if file_name.endswith(".onnx"):
                openvino_path = Path(temporary_directory, file_name).with_suffix(".xml")
                openvino_model = create_openvino_core().read_model(original_path)
                sys.modules["openvino"].save_model(openvino_model, openvino_path)
                model_paths.append(openvino_path)
            for model_path in model_paths:
                detector = AnalyticSpec(str(model_path)).load()
                detections = [detector.find(image).select_by_name(["person", "0"]) for image in images.values()]
                ap50 = score_detections(detections, ground_truths).ap50
                rows.append((model_path.name, f"{ap50:.1f}", f"{reference_ap50:.1f}"))
    print_table(("Model", "camtuner", "Reference"), rows)


if __name__ == "__main__":
    main()
