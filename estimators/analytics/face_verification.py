"""Decides whether a face is recognised: YuNet detects and aligns it, and dlib's network embeds it.

Neither model is shipped. Both files are read from a directory that the user chooses: see `MODEL_SOURCES`.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage, resize_image
from estimators.analytics.boxes import compute_iou_matrix
from estimators.analytics.dlib_embedding import EMBEDDING_LENGTH, INPUT_SIDE_PX, DlibEmbedder

MODEL_DIRECTORY_VARIABLE = "FACE_MODELS"
DETECTOR_FILE_NAME = "yunet_n_dynamic.onnx"
EMBEDDER_FILE_NAME = "dlib_face_recognition_resnet_model_v1.dat"
MODEL_SOURCES = {
    DETECTOR_FILE_NAME: "the directory onnx of github.com/ShiqiYu/libfacedetection.train",
    EMBEDDER_FILE_NAME: "the Python package face-recognition-models",
}
SEARCH_SIDE_PX = 128
SEARCH_SIDE_HEIGHTS = 1.6
"""A face is searched for in a square of this many face heights, which is resized to `SEARCH_SIDE_PX`."""
MIN_CONFIDENCE = 0.5
MIN_IOU = 0.3
"""Minimum overlap of a detection with the expected box. Data sets differ in how much of the head a box covers."""
ALIGNED_LANDMARKS_PX = np.array([[46.2, 46.6], [100.6, 46.6], [73.9, 78.0], [49.8, 99.8], [97.1, 99.8]])
"""The mean position of YuNet's landmarks (eyes, nose tip, mouth corners) in faces that dlib itself has aligned."""
MAX_MATCH_DISTANCE = 0.6
"""dlib's published threshold for clear photographs."""


class DetectedFace(NamedTuple):
    """A face's geometry, in pixels of the image in which it was detected."""

    box: np.ndarray
    """Left, top, width and height."""
    landmarks: np.ndarray
    """The x and y of each eye, the nose tip and each corner of the mouth."""


class FaceEmbedder:
    """Detects, aligns and embeds a face whose approximate position is known. It is not thread-safe."""

    def __init__(self, model_directory: Path | None = None) -> None:
        """Loads both models from `model_directory`, or by default from the directory that `FACE_MODELS` names.

        Raises `InvalidInputError` if a file is missing or is not the expected model.
        """
        directory = model_directory or Path(os.environ.get(MODEL_DIRECTORY_VARIABLE, "."))
        for file_name, source in MODEL_SOURCES.items():
            if not (directory / file_name).is_file():
                raise InvalidInputError(
                    f"{directory / file_name} does not exist. Copy it from {source}, "
                    f"or set {MODEL_DIRECTORY_VARIABLE} to the directory that contains it."
                )
        self._embedder = DlibEmbedder(directory / EMBEDDER_FILE_NAME)
        self._detector = _load_detector(directory / DETECTOR_FILE_NAME)

    def detect_face(self, image: BgrImage, expected_box: np.ndarray) -> DetectedFace | None:
        """Returns the face that best overlaps `expected_box` (left, top, width, height), or None if none does."""
        side_px = max(round(SEARCH_SIDE_HEIGHTS * expected_box[3]), 1)
        origin = np.rint(expected_box[:2] + (expected_box[2:] - side_px) / 2)
        translation = np.column_stack([np.eye(2), -origin])
        square = cv2.warpAffine(image, translation, (side_px, side_px), borderMode=cv2.BORDER_REPLICATE)
        _, rows = self._detector.detect(resize_image(np.asarray(square, np.uint8), SEARCH_SIDE_PX, SEARCH_SIDE_PX))
        if rows is None:
            return None
        coordinates = rows[:, :14] * side_px / SEARCH_SIDE_PX
        boxes = coordinates[:, :4] + [*origin, 0, 0]
        ious = compute_iou_matrix(boxes, expected_box[None])[:, 0]
        index = int(ious.argmax())
        if ious[index] < MIN_IOU:
            return None
        return DetectedFace(boxes[index], coordinates[index, 4:].reshape(-1, 2) + origin)

    def compute_embeddings(self, images: Sequence[BgrImage], expected_boxes: Sequence[np.ndarray]) -> np.ndarray:
        """Returns a row for the face at each image's box. The row is NaN if no face is detected there."""
        faces = [self.detect_face(image, box) for image, box in zip(images, expected_boxes, strict=True)]
        aligned_faces = [align_face(image, face) for image, face in zip(images, faces, strict=True) if face]
        is_detected = np.array([face is not None for face in faces], bool)
        embeddings = np.full((len(images), EMBEDDING_LENGTH), np.nan, np.float32)
        embeddings[is_detected] = self._embedder.compute_embeddings(aligned_faces)
        return embeddings


@dataclass(frozen=True)
class FaceGallery:
    """The embedding of one clear photograph of each enrolled person.

    A face matches only the nearest of them, and only within `MAX_MATCH_DISTANCE`. Degradation moves the embeddings of
    different people together, so that a fixed threshold alone admits more false matches in a worse image. With this
    rule, the false match rate is at most 1 / (gallery size - 1) at any image quality.
    """

    identities: Sequence[str]
    embeddings: np.ndarray
    """A row for each of `identities`. A row of NaN matches no face."""

    def compute_distances(self, embeddings: np.ndarray) -> np.ndarray:
        """Returns the Euclidean distances, as face x identity. That of an undetected face is infinite."""
        distances = np.linalg.norm(embeddings[:, None] - self.embeddings, axis=2)
        return np.where(np.isnan(distances), np.inf, distances)

    def identify_faces(self, embeddings: np.ndarray) -> list[str | None]:
        """Returns the identity that each row of `embeddings` matches, or None."""
        return [
            self.identities[int(distances.argmin())] if distances.min() <= MAX_MATCH_DISTANCE else None
            for distances in self.compute_distances(embeddings)
        ]


def align_face(image: BgrImage, face: DetectedFace) -> BgrImage:
    """Returns the square of `INPUT_SIDE_PX` in which the landmarks of `face` best fit `ALIGNED_LANDMARKS_PX`."""
    # With points as complex numbers, a similarity transform is a linear polynomial.
    factor, shift = np.polyfit(face.landmarks @ [1, 1j], ALIGNED_LANDMARKS_PX @ [1, 1j], 1)
    # Warping does not filter, so it would alias the noise of a large face. This warps at a multiple of the size.
    oversampling = max(round(1 / abs(factor)), 1)
    matrix = oversampling * np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
    matrix[:, 2] += (oversampling - 1) / 2
    side_px = oversampling * INPUT_SIDE_PX
    warped = cv2.warpAffine(image, matrix, (side_px, side_px), borderMode=cv2.BORDER_REPLICATE)
    return resize_image(np.asarray(warped, np.uint8), INPUT_SIDE_PX, INPUT_SIDE_PX)


def _load_detector(path: Path) -> cv2.FaceDetectorYN:
    """Loads YuNet from `path`. Raises `InvalidInputError` if the file is not that model."""
    # OpenCV 5 logs a warning about its computation target whenever it loads this model.
    log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    try:
        detector = cv2.FaceDetectorYN.create(str(path), "", (SEARCH_SIDE_PX, SEARCH_SIDE_PX), MIN_CONFIDENCE)
        detector.detect(np.zeros((SEARCH_SIDE_PX, SEARCH_SIDE_PX, 3), np.uint8))
    except cv2.error:
        raise InvalidInputError(
            f"{path} is truncated or is not a YuNet model. Copy it again from {MODEL_SOURCES[DETECTOR_FILE_NAME]}."
        ) from None
    finally:
        cv2.utils.logging.setLogLevel(log_level)
    return detector
