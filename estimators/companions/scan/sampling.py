"""Selects the frames on which a classifier is least confident, and saves them for the user to label."""

import bisect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from camtuner.core.files import create_private_directory, write_output_file
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.jpeg import encode_jpeg
from estimators.companions.scan.scanning import Framing

BIN_UPPER_BOUNDS = (0.5, 0.6, 0.7, 0.8, 0.9)
BIN_NAMES = ("0.0-0.5", "0.5-0.6", "0.6-0.7", "0.7-0.8", "0.8-0.9", "0.9-1.0")


class SelectedFrame(NamedTuple):
    """A frame that was selected for labelling. Instances sort by ascending confidence."""

    confidence: float
    """The probability of `predicted_class`."""
    video_path: Path
    frame_number: int
    """Counted from 1."""
    predicted_class: str

    @property
    def bin_name(self) -> str:
        """The name of the range that contains `confidence`, such as `0.5-0.6`."""
        return BIN_NAMES[bisect.bisect_left(BIN_UPPER_BOUNDS, self.confidence)]


def select_uncertain_frames(
    video_path: Path, probabilities: np.ndarray, classes: Sequence[str], min_gap_frames: int, max_count: int
) -> list[SelectedFrame]:
    """Returns up to `max_count` frames of a video whose top class probability is lowest.

    They are at least `min_gap_frames` apart, because neighbouring frames are near duplicates.
    """
    selected_frames: list[SelectedFrame] = []
    available_mask = np.ones(len(probabilities), bool)
    for index in probabilities.max(1).argsort(kind="stable").tolist():
        if available_mask[index] and len(selected_frames) < max_count:
            confidence = float(probabilities[index].max())
            predicted_class = classes[probabilities[index].argmax()]
            selected_frames.append(SelectedFrame(confidence, video_path, index + 1, predicted_class))
            available_mask[max(index - min_gap_frames + 1, 0) : index + min_gap_frames] = False
    return selected_frames


def save_selected_frames(
    selected_frames: Iterable[SelectedFrame], video_path: Path, framing: Framing, output_directory: Path
) -> None:
    """Saves those of `selected_frames` that are from `video_path` as JPEG files, by confidence bin and predicted class.

    Each file name begins with the video's name, by which `scan train` groups images.
    """
    selected_by_number = {
        selected.frame_number: selected for selected in selected_frames if selected.video_path == video_path
    }
    frame_numbers = range(1, max(selected_by_number) + 1)
    for frame_number, lazy_frame in zip(frame_numbers, Footage(video_path).iter_lazy_frames(), strict=False):
        if selected := selected_by_number.get(frame_number):
            directory = output_directory / selected.bin_name / selected.predicted_class
            create_private_directory(directory)
            jpeg = encode_jpeg(framing.crop_frame(lazy_frame.read()), 95)
            write_output_file(directory / f"{video_path.stem}-{frame_number:07}.jpg", jpeg)
