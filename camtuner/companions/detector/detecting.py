"""Runs a detector over footage, writing its boxes as CSV."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import cv2

from camtuner.core.errors import InvalidInputError, require_extra
from camtuner.core.files import check_creatable
from camtuner.core.imaging.drawing import BOX_COLOUR
from camtuner.core.imaging.footage import Footage, iter_frames_with_progress
from camtuner.core.progress import ProgressFactory
from estimators.analytics.model_files.detector import FileDetector


def write_detections(
    model_path: Path,
    footage_path: Path,
    min_confidence: float,
    first_frame_index: int,
    annotated_video_path: Path | None,
    csv_output: TextIO,
    start_progress: ProgressFactory,
    print_message: Callable[[str], None],
) -> None:
    """Writes a row to `csv_output` for each box detected in the footage, starting at `first_frame_index`.

    If `annotated_video_path` is given, a video with the boxes drawn on it is written there too.
    """

    def print_resume_hint(exception_type: type[BaseException] | None, *_: object) -> None:
        """Prints the `--first` option that resumes the run, if the `with` block is exiting on Ctrl-C."""
        if exception_type is KeyboardInterrupt:
            print_message(f"To go on, add --first {next_frame_index}.")

    if not model_path.is_file():
        raise InvalidInputError(f"There is no model at {model_path}. Make one with `camtuner detector train`.")
    footage = Footage(footage_path)
    detector = FileDetector(model_path)
    next_frame_index = first_frame_index
    with ExitStack() as stack:
        if annotated_video_path:
            check_creatable(annotated_video_path, "--draw")
            with require_extra("video"):
                from virtual_camera.footage.encoding import open_video_writer

            write_frame = stack.enter_context(open_video_writer(annotated_video_path, footage.frames_per_s))
        report_progress = stack.enter_context(start_progress("Detecting"))
        stack.push(print_resume_hint)
        if first_frame_index == 0:
            print("frame,left,top,width,height,confidence", file=csv_output)
        frames = iter_frames_with_progress(footage, report_progress, first_frame_index)
        for frame_index, (time_s, frame) in enumerate(frames, first_frame_index):
            boxes, confidences, _ = detector.find(frame).filter_by_confidence(min_confidence)
            for box, confidence in zip(boxes, confidences, strict=True):
                coordinates = [f"{coordinate:.1f}" for coordinate in box]
                print(frame_index, *coordinates, f"{confidence:.3f}", sep=",", file=csv_output, flush=True)
                cv2.rectangle(frame, box.round().astype(int).tolist(), BOX_COLOUR, 2)
            if annotated_video_path:
                write_frame(frame, time_s)
            next_frame_index = frame_index + 1
    if next_frame_index == first_frame_index:
        raise InvalidInputError(f"{footage_path} ends before frame {first_frame_index}. Give a lower --first.")
    footage.check_complete()
