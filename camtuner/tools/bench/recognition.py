"""Scores whether a plate is read exactly, or a face is matched to its identity, given the true box."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Protocol, runtime_checkable

import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import BgrImage
from camtuner.tools.bench.cache import ResultCache, create_cache_key, hash_bytes
from camtuner.tools.bench.ctc_reader import load_reader
from camtuner.tools.bench.scenario import LabelledFrame
from camtuner.tools.bench.traffic import TrafficFrame
from estimators.analytics.base import Detections
from estimators.analytics.face_verification import MODEL_DIRECTORY_VARIABLE, MODEL_SOURCES, FaceEmbedder, FaceGallery
from estimators.analytics.scoring import DetectionMetrics
from estimators.labels.ground_truth import GroundTruth
from virtual_camera.traffic.people import HeadPhotograph, get_face_box


@runtime_checkable
class Recognizer(Protocol):
    """A plate reader or a face matcher."""

    def identify_subject(self, image: BgrImage, box: np.ndarray) -> str | None:
        """Returns the text or the identity in `box` (left, top, width, height), or None if there is no match."""


class PlateRecognizer:
    """The `Recognizer` that reads a plate's box with the ONNX reader at `path`."""

    def __init__(self, path: Path) -> None:
        self._reader = load_reader(path)

    def identify_subject(self, image: BgrImage, box: np.ndarray) -> str:
        """Returns the text in `box`, which must be inside `image`."""
        left, top, width, height = box.round().astype(int).tolist()
        (text,) = self._reader.read_texts([image[top : top + height, left : left + width]])
        return text


class FaceRecognizer:
    """The `Recognizer` that matches a face to the nearest of the enrolled photographs."""

    def __init__(self, references: Sequence[HeadPhotograph]) -> None:
        """Enrols `references`. Raises `InvalidInputError` if no face is detected in one of them."""
        self._embedder = FaceEmbedder()
        images = [read_image(reference.path) for reference in references]
        boxes = [np.array(get_face_box(image.shape[1], image.shape[0])) for image in images]
        embeddings = self._embedder.compute_embeddings(images, boxes)
        for reference, embedding in zip(references, embeddings, strict=True):
            if np.isnan(embedding).any():
                raise InvalidInputError(
                    f"No face was detected in {reference.path}, the first image of its identity. "
                    "Replace it with a frontal photograph that is cropped to the head."
                )
        self._gallery = FaceGallery([reference.identity for reference in references], embeddings)

    def identify_subject(self, image: BgrImage, box: np.ndarray) -> str | None:
        """Returns the identity of the face at `box`, or None if it is not detected or matches no reference."""
        (identity,) = self._gallery.identify_faces(self._embedder.compute_embeddings([image], [box]))
        return identity


@dataclass(frozen=True)
class PlateRecognizerSpec:
    """A picklable description of a `PlateRecognizer`, from which each worker loads it."""

    path: Path

    @property
    def name(self) -> str:
        """The reader's file name, without the user's directories."""
        return self.path.name

    def compute_fingerprint(self) -> str:
        """Returns a hash of the reader's file."""
        return hash_bytes(self.path.read_bytes())

    def load(self) -> Recognizer:
        """Loads the reader. Raises `InvalidInputError` if the file is not one."""
        return PlateRecognizer(self.path)


@dataclass(frozen=True)
class FaceRecognizerSpec:
    """A picklable description of a `FaceRecognizer`, from which each worker loads it."""

    references: tuple[HeadPhotograph, ...]
    name = "YuNet with dlib's embedding"

    def compute_fingerprint(self) -> str:
        """Returns a hash of the identities, their photographs and the models."""
        model_directory = Path(os.environ.get(MODEL_DIRECTORY_VARIABLE, "."))
        paths = [reference.path for reference in self.references] + [model_directory / name for name in MODEL_SOURCES]
        return create_cache_key(self.references, [hash_bytes(path.read_bytes()) for path in paths])

    def load(self) -> Recognizer:
        """Loads the models and enrols the references. Raises `InvalidInputError` if either fails."""
        return FaceRecognizer(self.references)


class CachedRecognizer:
    """Presents a recognizer as a detector that finds exactly the subjects that it recognizes correctly.

    `cache` stores only whether each result was correct, and so holds no text, identity or embedding.
    """

    def __init__(self, recognizer: Recognizer, fingerprint: str, cache: ResultCache) -> None:
        self._recognizer = recognizer
        self._fingerprint = fingerprint
        self._cache = cache

    def find_subjects(self, image: BgrImage, frame: LabelledFrame) -> Detections:
        """Returns the true box of `frame` with a confidence of 1 if its subject is recognized in `image`, or no box."""
        assert isinstance(frame, TrafficFrame)
        boxes = frame.ground_truth.boxes
        key = create_cache_key(self._fingerprint, frame.label, boxes.tolist(), hash_bytes(image.tobytes()))
        is_correct = self._cache.get_or_compute(
            key, lambda: self._recognizer.identify_subject(image, boxes[0]) == frame.label
        )
        count = int(is_correct)
        return Detections(boxes[:count], np.ones(count), np.full(count, ""))

    def score_findings(self, findings: Sequence[Detections], labels: Sequence[GroundTruth]) -> DetectionMetrics:
        """Returns the percentage of the subjects that were recognized, as the value of every metric."""
        percent = 100 * fmean(len(detections.boxes) for detections in findings)
        return DetectionMetrics(percent, percent, percent, percent)
