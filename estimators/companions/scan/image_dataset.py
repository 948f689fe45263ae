"""A classification dataset, read from a directory that has one subdirectory of images for each class."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import is_image_file, read_image
from camtuner.core.imaging.images import resize_image, shrink_image
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from estimators.companions.scan.events import WORK_ZONE_CLASSES
from estimators.companions.scan.runtime import INPUT_SIZE
from estimators.companions.scan.sampling import BIN_NAMES

HELD_OUT_FRACTION = 0.2
MIN_VIDEO_COUNT = 3
"""Minimum number of source videos that a class needs for whole videos to be held out."""
F_SCORE_BETA = 0.5


@dataclass(frozen=True)
class ImageDataset:
    """JPEG images, each with a class label and the name of its source video."""

    classes: Sequence[str]
    jpegs: np.ndarray
    labels: np.ndarray
    """Each image's index into `classes`."""
    video_names: np.ndarray
    """The name of each image's source video. Files whose names differ only in a trailing number come from one video."""

    @classmethod
    def from_directory(cls, directory: Path, report_progress: Callable[[float, float], None]) -> Self:
        """Returns a dataset of the images under `directory`, taking each image's class from its subdirectory's name.

        Raises `InvalidInputError` if the directory is unreadable, is sorted by certainty, or has fewer than two
        classes.
        """
        try:
            subdirectories = [
                path for path in sorted(directory.iterdir()) if path.is_dir() and not path.name.startswith((".", "__"))
            ]
            files_by_subdirectory = {path: sorted(filter(is_image_file, path.rglob("*"))) for path in subdirectories}
        except OSError as error:
            raise InvalidInputError(
                f"Cannot read {directory} ({error.strerror}). Give a directory with a subdirectory for each class."
            ) from error
        if any(path.name in BIN_NAMES for path in subdirectories):
            raise InvalidInputError(
                f"{directory} is sorted by certainty. Move each image to a directory named for its true class."
            )
        class_by_subdirectory = {
            path: re.sub(r"[\s-]+", "_", path.name.strip().lower())
            for path in subdirectories
            if files_by_subdirectory[path]
        }
        classes = sorted(set(class_by_subdirectory.values()))
        if len(classes) < 2:
            raise InvalidInputError(f"{directory} should hold a directory of images for each class, and at least two.")
        files = []
        labels = []
        for subdirectory, class_name in class_by_subdirectory.items():
            for file in files_by_subdirectory[subdirectory]:
                files.append(file)
                labels.append(classes.index(class_name))
        jpegs = np.empty(len(files), object)
        for index, file in enumerate(files):
            jpegs[index] = encode_jpeg(shrink_image(read_image(file)), 97)
            report_progress(index + 1, len(files))
        video_names = [re.sub(r"\d+$", "", file.stem) for file in files]
        return cls(classes, jpegs, np.array(labels), np.array(video_names))

    def __getitem__(self, selection: np.ndarray) -> Self:
        """Returns a new dataset with the images that `selection`, a mask or an index array, selects."""
        return type(self)(self.classes, self.jpegs[selection], self.labels[selection], self.video_names[selection])

    def decode_batch(self) -> np.ndarray:
        """Returns all the images as one batch, decoded and resized to the classifier's input size."""
        return np.stack([resize_image(decode_jpeg(jpeg), *INPUT_SIZE) for jpeg in self.jpegs])

    def choose_held_out_mask(self) -> np.ndarray:
        """Returns a mask of the images to hold out for validation: about `HELD_OUT_FRACTION` of each class.

        Whole videos are held out. For a class with fewer than `MIN_VIDEO_COUNT` videos, its last images are instead.
        """
        held_out_mask = np.zeros(len(self.labels), bool)
        for label in np.bincount(self.labels).argsort():
            class_mask = self.labels == label
            video_names = sorted(
                set(self.video_names[class_mask]), key=lambda name: zlib.crc32(name.encode(errors="replace"))
            )
            if len(video_names) < MIN_VIDEO_COUNT:
                if not held_out_mask[class_mask].any():
                    training_count = int((1 - HELD_OUT_FRACTION) * class_mask.sum())
                    held_out_mask[np.flatnonzero(class_mask)[training_count:]] = True
                continue
            for video_name in video_names:
                extended_mask = held_out_mask | (self.video_names == video_name)
                needs_more = held_out_mask[class_mask].mean() < HELD_OUT_FRACTION * 0.75
                # Every class must keep some training images.
                if needs_more and set(self.labels[~extended_mask]) == set(self.labels):
                    held_out_mask = extended_mask
        return held_out_mask

    def compute_f_score(self, predicted_labels: np.ndarray) -> float:
        """Returns the F0.5 score of `predicted_labels`, which weights precision above recall.

        If only some of the classes are work-zone classes, those are scored together as the positive class. Otherwise
        the result is the mean of the per-class scores.
        """
        work_zone_labels = [label for label, name in enumerate(self.classes) if name in WORK_ZONE_CLASSES]
        if 0 < len(work_zone_labels) < len(self.classes):
            label_groups = [work_zone_labels]
        else:
            label_groups = [[label] for label in set(self.labels)]
        scores = []
        for positive_labels in label_groups:
            actual_mask = np.isin(self.labels, positive_labels)
            predicted_mask = np.isin(predicted_labels, positive_labels)
            true_positive_count = (actual_mask & predicted_mask).sum()
            denominator = max(F_SCORE_BETA**2 * actual_mask.sum() + predicted_mask.sum(), 1e-9)
            scores.append((1 + F_SCORE_BETA**2) * true_positive_count / denominator)
        return float(np.mean(scores))
