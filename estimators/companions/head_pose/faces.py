"""Detects the operator's face with MTCNN's three networks (Zhang et al. 2016), without PyTorch."""

from pathlib import Path

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, resize_image
from estimators.companions.networks.files import ModelKind, OnnxModel

MODEL_KIND = ModelKind("face finder", 1, "steer")
MODEL_DIRECTORY = Path(__file__).with_name("models")
STAGE_NAMES = ("proposing", "refining", "placing")
"""The names that MTCNN's P-Net, R-Net and O-Net have in the model files."""
WINDOW_PX = 12
WINDOW_STRIDE_PX = 2
FACE_SIZE_FRACTIONS = 0.16 * 1.3 ** np.arange(7)
"""The face sizes searched, as fractions of the image's shorter side. A smaller face is a person in the background."""
STAGE_MIN_CONFIDENCES = (0.4, 0.4, 0.7)
STAGE_MAX_CANDIDATES = (32, 4, 4)
NMS_IOU = 0.6
"""Two boxes whose IoU exceeds this are the same face."""


class FaceDetector:
    """An MTCNN face detector: one network proposes boxes, and two more refine them."""

    def __init__(self, model_directory: Path = MODEL_DIRECTORY) -> None:
        """Loads MTCNN's proposal network and two refinement networks from the ONNX files in `model_directory`."""
        models = [OnnxModel(model_directory / f"face-{stage}.onnx", MODEL_KIND) for stage in STAGE_NAMES]
        self._proposal_model = models[0]
        self._refinement_models = models[1:]

    def detect_faces(self, image: BgrImage) -> np.ndarray:
        """Returns the left, top, width and height of each face in `image`, in pixels."""
        boxes = _suppress_duplicates(*self._propose_boxes(image), stage_index=0)
        for stage_index, (model, side_px) in enumerate(zip(self._refinement_models, (24, 48), strict=True), start=1):
            if not len(boxes):
                break
            squares = np.array([expand_to_square(box, 1) for box in boxes])
            crops = np.stack([crop_square(image, square, side_px) for square in squares])
            offsets, *_, probabilities = model.run(_to_input_planes(crops))
            boxes = _suppress_duplicates(_apply_offsets(squares, offsets), probabilities[:, 1], stage_index)
        return boxes

    def _propose_boxes(self, image: BgrImage) -> tuple[np.ndarray, np.ndarray]:
        """Runs the first network over an image pyramid, and returns candidate face boxes and their confidences."""
        boxes = []
        confidences = []
        for face_px in FACE_SIZE_FRACTIONS * min(image.shape[:2]):
            scale = WINDOW_PX / face_px
            resized = resize_image(image, *(max(round(scale * side), WINDOW_PX) for side in image.shape[1::-1]))
            (offsets,), (probabilities,) = self._proposal_model.run(_to_input_planes(resized[None]))
            rows, columns = np.nonzero(probabilities[1] >= STAGE_MIN_CONFIDENCES[0])
            corners = np.column_stack([columns, rows]) * WINDOW_STRIDE_PX / scale
            windows = np.hstack([corners, np.full(corners.shape, face_px)])
            boxes.append(_apply_offsets(windows, offsets[:, rows, columns].T))
            confidences.append(probabilities[1, rows, columns])
        return np.vstack(boxes), np.concatenate(confidences)


def expand_to_square(box: np.ndarray, scale: float) -> np.ndarray:
    """Returns a square box with the centre of `box`, whose side is `scale` times the longer side of `box`."""
    side = scale * box[2:].max()
    return np.array([*(box[:2] + box[2:] / 2 - side / 2), side, side])


def crop_square(image: BgrImage, square: np.ndarray, output_side_px: int) -> BgrImage:
    """Crops the box `square` from `image`, and resizes it. Pixels outside the image replicate its border."""
    side_px = max(round(square[2]), 1)
    centre = square[:2] + square[2:] / 2
    crop = np.asarray(cv2.getRectSubPix(image, (side_px, side_px), centre.tolist()), np.uint8)
    return resize_image(crop, output_side_px, output_side_px)


def _to_input_planes(images: np.ndarray) -> np.ndarray:
    """Converts a batch of BGR `images` (NHWC) to RGB planes (NCHW) in the range -1..1."""
    return np.asarray((images[..., ::-1].transpose(0, 3, 1, 2) - np.float32(127.5)) / 128)


def _apply_offsets(boxes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Moves the four edges of each of `boxes` by the predicted `offsets`, which are fractions of the box's size."""
    sizes = boxes[:, 2:]
    return np.hstack([boxes[:, :2] + offsets[:, :2] * sizes, sizes * (1 + offsets[:, 2:] - offsets[:, :2])])


def _suppress_duplicates(boxes: np.ndarray, confidences: np.ndarray, stage_index: int) -> np.ndarray:
    """Applies non-maximum suppression to `boxes`, with the confidence threshold and count limit of the given stage."""
    kept_indices = cv2.dnn.NMSBoxes(boxes.tolist(), confidences.tolist(), STAGE_MIN_CONFIDENCES[stage_index], NMS_IOU)
    return boxes.take(np.array(kept_indices, int)[: STAGE_MAX_CANDIDATES[stage_index]], 0)
