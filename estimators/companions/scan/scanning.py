"""Classifies the frames of one video, decoding the next batch while the network runs."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.imaging.footage import Footage, iter_frames_with_progress
from camtuner.core.imaging.images import BgrImage, resize_image
from estimators.companions.scan.digits import DigitTemplates, Strip
from estimators.companions.scan.runtime import INPUT_SIZE, SceneClassifier
from estimators.companions.scan.subsampling import SubsamplingClassifier, compute_stride_frames

MAX_FRAME_GAP_S = 0.5
"""An interval between frames counts as missing video if it exceeds both this and three frame periods."""
SUFFIXES_WITH_FRAME_COUNT = (".mp4", ".mov", ".m4v")
"""The containers that state their number of frames. Others state only a duration."""


@dataclass(frozen=True)
class Framing:
    """The cropping and deinterlacing that are applied to each frame before classification.

    Its `repr` is hashed into checkpoints and completion markers, so renaming it or a field invalidates existing ones.
    """

    crop: tuple[int, int, int, int] | None = None
    """Left, top, width and height, in pixels."""
    deinterlace: bool = False

    def crop_frame(self, frame: BgrImage) -> BgrImage:
        """Returns the `crop` region of `frame`, or all of it if `crop` is None.

        Raises `InvalidInputError` if the region extends outside the frame.
        """
        if not self.crop:
            return frame
        left, top, width, height = self.crop
        if left + width > frame.shape[1] or top + height > frame.shape[0]:
            size = f"{frame.shape[1]}x{frame.shape[0]}"
            raise InvalidInputError(
                f"The frame is {size}, which does not hold the crop. Correct --cropwidth and --cropheight."
            )
        return frame[top : top + height, left : left + width]

    def preprocess_frame(self, frame: BgrImage) -> BgrImage:
        """Crops `frame` and resizes it to the classifier's input size. Deinterlacing keeps every second row."""
        row_step = 2 if self.deinterlace else 1
        return resize_image(self.crop_frame(frame)[::row_step], *INPUT_SIZE)


@dataclass(frozen=True)
class ScanTask:
    """The task of classifying one video, which can be sent to a worker process."""

    video_path: Path
    framing: Framing
    batch_size: int
    timestamp_format: tuple[Strip, DigitTemplates] | None = None
    """The position and font of the burnt-in timestamp, or None if it is not to be read."""
    should_subsample: bool = False
    """Whether the network runs on only some frames, as `SubsamplingClassifier` describes."""

    def run(
        self, classifier: SceneClassifier, report_progress: Callable[[float, float], None] = lambda *_: None
    ) -> Arrays:
        """Classifies the frames of the video, and reads its timestamps if `timestamp_format` is set.

        Returns the arrays `chances` (each frame's class probabilities), `readings` (each frame's timestamp in
        milliseconds), `frames_per_s` and `missing_s`. On a `CamtunerError` it returns only `problem`, the error
        message, so that the other videos are still scanned.
        """
        try:
            footage = Footage(self.video_path)
            batch_probabilities: list[np.ndarray] = []
            readings_ms: list[int] = []
            times_s: list[float] = []
            inputs = self._iter_inputs(footage, readings_ms, times_s, report_progress)
            stride_frames = compute_stride_frames(footage.frames_per_s) if self.should_subsample else 1
            subsampler = SubsamplingClassifier(classifier.predict_probabilities, stride_frames)
            with ThreadPoolExecutor(1) as executor:
                pending_batch: Future[np.ndarray] | None = None
                while chunk := list(itertools.islice(inputs, self.batch_size * stride_frames)):
                    if pending_batch:
                        batch_probabilities.append(pending_batch.result())
                    pending_batch = executor.submit(subsampler.classify_chunk, chunk)
                if pending_batch:
                    batch_probabilities.append(pending_batch.result())
            _check_frame_count(footage, sum(map(len, batch_probabilities)))
        except CamtunerError as error:
            return {"problem": np.array(str(error))}
        gaps_s = np.diff([*times_s, times_s[0] + footage.duration_s])
        max_gap_s = max(MAX_FRAME_GAP_S, 3 / footage.frames_per_s)
        return {
            "chances": np.vstack(batch_probabilities),
            "readings": np.array(readings_ms, np.int64),
            "frames_per_s": np.array(footage.frames_per_s),
            "missing_s": gaps_s[gaps_s > max_gap_s].sum(),
        }

    def _iter_inputs(
        self,
        footage: Footage,
        readings_ms: list[int],
        times_s: list[float],
        report_progress: Callable[[float, float], None],
    ) -> Iterator[BgrImage]:
        """Yields each preprocessed frame, and appends its time to `times_s` and its timestamp to `readings_ms`."""
        for time_s, frame in iter_frames_with_progress(footage, report_progress):
            times_s.append(time_s)
            if self.timestamp_format:
                strip, digits = self.timestamp_format
                readings_ms.append(digits.read_number(strip.extract_cells(frame)))
            yield self.framing.preprocess_frame(frame)


def _check_frame_count(footage: Footage, decoded_count: int) -> None:
    """Raises `InvalidInputError` if `footage` is truncated, or more than a second of its stated frames are missing.

    Lost frames would shift every later frame number in a report.
    """
    expected_count = round(footage.duration_s * footage.frames_per_s)
    has_frame_count = footage.path.suffix.lower() in SUFFIXES_WITH_FRAME_COUNT
    has_lost_frames = has_frame_count and decoded_count < expected_count - footage.frames_per_s
    if footage.truncated_at_s is not None or has_lost_frames:
        raise InvalidInputError(
            f"{footage.path} is damaged: only {decoded_count} of its {expected_count} frames can be read. "
            "Export it again."
        )
