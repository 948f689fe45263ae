"""Photographs of faces and the face matcher, as the subject of the recognition pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import LUMA_WEIGHTS, BgrImage, resize_image
from estimators.analytics.face_verification import FaceEmbedder, FaceGallery
from estimators.labels.face_photographs import (
    FacePhotograph,
    read_orl_photographs,
    read_pointing04_photographs,
    read_wider_photographs,
)
from estimators.training.signal.recognition import CROP_MARGIN, SubjectSample
from virtual_camera.imaging.weather import TO_LINEAR

TRAINING_PERSON_NUMBERS = {"orl": range(1, 23), "pointing04": range(1, 9)}
TEST_PERSON_NUMBERS = {"orl": range(23, 31), "pointing04": range(9, 12)}
BENCH_PERSON_NUMBERS = {"orl": range(31, 41), "pointing04": range(12, 16)}
"""These people are left to the bench: they are neither sampled nor enrolled."""
HEAD_SIZE_HEIGHTS = np.array([1.0, 1.25])
"""The width and height of a sample, in face heights. An ORL photograph shows no more."""
FACE_SIZE_HEIGHTS = np.array([0.8, 1.0])
"""The width and height of a typical face's box, which is centred in the sample."""


@dataclass(frozen=True)
class FaceSubject:
    """The `RecognitionSubject` for faces. A face is recognised if it matches another photograph of the same person.

    A person with only a reference photograph is enrolled as an impostor, and is never sampled.
    """

    photographs: Sequence[FacePhotograph]
    name: str = "face"
    height_range_px: tuple[float, float] = (20.0, 200.0)
    max_blur_heights: float = 0.25
    speed_range: tuple[float, float] = (0.7, 12.0)

    @classmethod
    def from_directories(cls, orl_directory: Path, pointing04_directory: Path, wider_directory: Path) -> "FaceSubject":
        """Lists the photographs of the three data sets, except those of `BENCH_PERSON_NUMBERS`."""
        photographs = [
            *read_orl_photographs(orl_directory),
            *read_pointing04_photographs(pointing04_directory),
            *read_wider_photographs(wider_directory),
        ]
        return cls([photograph for photograph in photographs if not _is_listed(photograph, BENCH_PERSON_NUMBERS)])

    def sample_level_stops(self, rng: np.random.Generator, *, is_infrared: bool, is_test: bool) -> float:
        """Returns log2 of the skin's level in a correctly exposed scene. Near an infrared lamp, skin is bright."""
        if not is_test:
            return rng.uniform(-4.5, 0) if rng.random() < 0.7 else rng.uniform(-7, 4)
        return rng.uniform(-3, 0.5) if is_infrared else rng.uniform(-4.5, -1)

    def list_probes(self, *, is_test: bool) -> list[FacePhotograph]:
        """Returns the photographs, other than references, of the held-out people or of the training people."""
        person_numbers = TEST_PERSON_NUMBERS if is_test else TRAINING_PERSON_NUMBERS
        return [
            photograph
            for photograph in self.photographs
            if _is_listed(photograph, person_numbers) and not photograph.is_reference
        ]

    def draw_sample(self, rng: np.random.Generator, height_px: float, *, is_test: bool) -> SubjectSample:
        """Returns a random photograph of a head, scaled so that the detector's box is `height_px` high."""
        probes = self.list_probes(is_test=is_test)
        photograph = probes[rng.integers(len(probes))]
        head = self.crop_head(photograph, height_px)
        radiance = TO_LINEAR[head[:, ::-1] if rng.random() < 0.5 else head]
        return SubjectSample(radiance / np.float32(measure_skin_level(radiance)), photograph.identity)

    def crop_head(self, photograph: FacePhotograph, height_px: float) -> BgrImage:
        """Returns `HEAD_SIZE_HEIGHTS` of `photograph` around the face, scaled to a face height of `height_px`."""
        image = read_image(photograph.path)
        face = self._embedder.detect_face(image, photograph.box)
        box = face.box if face else photograph.box
        source_size = np.rint(HEAD_SIZE_HEIGHTS * box[3]).astype(int)
        origin = np.rint(box[:2] + (box[2:] - source_size) / 2)
        head = cv2.getRectSubPix(image, source_size.tolist(), (origin + (source_size - 1) / 2).tolist())
        width, height = np.rint(HEAD_SIZE_HEIGHTS * height_px).astype(int).tolist()
        return resize_image(np.asarray(head, np.uint8), width, height)

    def recognise_crops(self, crops: Sequence[BgrImage], identities: Sequence[str]) -> list[bool]:
        """Returns whether the face in each of `crops` is detected, and matches its identity in the gallery."""
        matches = self.gallery.identify_faces(self.embed_crops(crops))
        return [match == identity for match, identity in zip(matches, identities, strict=True)]

    def embed_crops(self, crops: Sequence[BgrImage]) -> np.ndarray:
        """Returns the embedding of each of `crops`, a sample with `CROP_MARGIN` around it, or NaN if undetected."""
        boxes = []
        for crop in crops:
            crop_size = np.array(crop.shape[1::-1])
            face_size = FACE_SIZE_HEIGHTS * crop_size[1] / (HEAD_SIZE_HEIGHTS[1] + 2 * CROP_MARGIN)
            boxes.append(np.concatenate([(crop_size - face_size) / 2, face_size]))
        return self._embedder.compute_embeddings(crops, boxes)

    @cached_property
    def gallery(self) -> FaceGallery:
        """The embedding of every reference photograph in which a face is detected."""
        references = [photograph for photograph in self.photographs if photograph.is_reference]
        embeddings = np.concatenate(
            [
                self._embedder.compute_embeddings([read_image(reference.path)], [reference.box])
                for reference in references
            ]
        )
        detected_indices = np.flatnonzero(np.isfinite(embeddings[:, 0]))
        return FaceGallery([references[index].identity for index in detected_indices], embeddings[detected_indices])

    @cached_property
    def _embedder(self) -> FaceEmbedder:
        """The models in the directory `FACE_MODELS`, which each worker process loads on first use."""
        return FaceEmbedder()


def measure_skin_level(radiance: np.ndarray) -> float:
    """Returns the median luminance of the central half of a head's linear `radiance`, in each dimension."""
    height, width = radiance.shape[:2]
    return float(np.median(radiance[height // 4 : -height // 4, width // 4 : -width // 4] @ LUMA_WEIGHTS))


def _is_listed(photograph: FacePhotograph, person_numbers: dict[str, range]) -> bool:
    return photograph.person_number in person_numbers.get(photograph.data_set, ())
