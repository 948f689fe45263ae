"""Reads the frames of a video, an image or a directory of images, one at a time."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import apply_exif_orientation, to_bgr_image
from camtuner.core.progress import ProgressCallback

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}
IMAGES_PER_S = 2.0
"""The frame rate that is assumed for a directory of images."""
MAX_MEGAPIXELS = 64
SEEK_COST_FRAMES = 300
"""A seek decodes from the key frame before its target, so a shorter distance is faster to decode in sequence."""
SEEK_TOLERANCE_S = 2.0


class LazyFrame(NamedTuple):
    """A frame whose pixels are read only on request."""

    at_s: float
    """The time since the start of the footage."""
    read: Callable[[], BgrImage]
    """Returns the image. It is valid only until the iterator advances."""


class Footage:
    """A video, an image or a directory of images. If `span` is given, it has only the frames with those indices."""

    def __init__(self, path: Path, span: range | None = None) -> None:
        """Reads the footage's frame rate, duration and size. Raises `InvalidInputError` if no frame is readable."""
        self.path = path
        self._span = span
        self.files = _list_image_files(path)
        """The image files, in order. It is empty for a video."""
        self.truncated_at_s: float | None = None
        """The time at which a video ended, once it is found to be much shorter than its header states."""
        if self.files:
            self.frames_per_s = IMAGES_PER_S
            self.duration_s = len(self.files) / IMAGES_PER_S
            frames = self._iter_image_files(0.0)
        else:
            video = self._open_video()
            self.frames_per_s = max(video.get(cv2.CAP_PROP_FPS), 1e-3)
            self.duration_s = max(video.get(cv2.CAP_PROP_FRAME_COUNT), 0) / self.frames_per_s
            frames = self._iter_video_frames(video, 0.0)
        first_frame = next(self._select_span(frames), None)
        if first_frame is None:
            raise InvalidInputError(
                f"No frame of {path} can be read: it is damaged, cut short or no video. Export it again."
            )
        self.height, self.width = first_frame.read().shape[:2]

    def iter_frames(self) -> Iterator[BgrImage]:
        """Returns an iterator that decodes every frame of the footage, in order, to a BGR image."""
        return (frame.read() for frame in self.iter_lazy_frames())

    def iter_lazy_frames(self, interval_s: float = 0.0) -> Iterator[LazyFrame]:
        """Yields at most one frame in each `interval_s`. Each image is rotated upright and has three channels."""
        if self.files:
            return self._select_span(self._iter_image_files(interval_s))
        return self._select_span(self._iter_video_frames(None, interval_s))

    def record_end(self, at_s: float) -> None:
        """Marks the video as truncated if its last frame, at `at_s`, is much earlier than its stated duration."""
        if at_s < 0.9 * self.duration_s - SEEK_TOLERANCE_S:
            self.truncated_at_s = max(at_s, 0)

    def check_complete(self) -> None:
        """Raises `InvalidInputError` if the video was truncated. Call it after reading to the end."""
        if self.truncated_at_s is not None:
            raise InvalidInputError(
                f"{self.path} is damaged: it ends after {self.truncated_at_s:.0f} s of {self.duration_s:.0f} s. "
                "Export it again."
            )

    def get_fingerprint(self) -> list[tuple[str, int]]:
        """Returns the name and size of each file, which identify the footage in a checkpoint."""
        return [(file.name, file.stat().st_size) for file in self.files or [self.path]]

    def _select_span(self, frames: Iterator[LazyFrame]) -> Iterator[LazyFrame]:
        """Returns those of `frames` whose indices are in the footage's span, or all if it has none."""
        return itertools.islice(frames, self._span.start, self._span.stop) if self._span else frames

    def _iter_image_files(self, interval_s: float) -> Iterator[LazyFrame]:
        """Yields a `LazyFrame` for at most one image file in each `interval_s`, timed at `IMAGES_PER_S`."""
        stride = max(math.ceil(interval_s * IMAGES_PER_S), 1)
        for index in range(0, len(self.files), stride):
            yield LazyFrame(index / IMAGES_PER_S, partial(read_image, self.files[index]))

    def _open_video(self) -> cv2.VideoCapture:
        """Returns a new OpenCV capture of the video, which rotates frames upright.

        Raises `InvalidInputError` if the frames exceed `MAX_MEGAPIXELS`.
        """
        video = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        _check_size(self.path, video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT))
        return video

    def _iter_video_frames(self, unread_video: cv2.VideoCapture | None, interval_s: float) -> Iterator[LazyFrame]:
        """Yields the first frame of each `interval_s`. It seeks over long intervals, until a seek is inaccurate.

        It reads `unread_video` if that is given, because opening a capture costs as much as decoding several frames.
        """
        video = unread_video or self._open_video()
        frame_duration_s = 1 / self.frames_per_s
        at_s = -frame_duration_s
        next_due_s = 0.0
        should_seek = interval_s * self.frames_per_s > SEEK_COST_FRAMES
        while video.grab():
            # A timestamp is correct at a variable frame rate too, but a raw stream or an AVI's last frame may lack it.
            timestamp_s = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
            at_s = timestamp_s if timestamp_s > 0 else at_s + frame_duration_s
            if at_s < next_due_s:
                continue
            yield LazyFrame(at_s, partial(self._read_current_frame, video))
            next_due_s = (at_s // interval_s + 1) * interval_s if interval_s else 0.0
            if should_seek and next_due_s < self.duration_s and not _seek_video(video, next_due_s):
                should_seek = False
                video = self._open_video()
                at_s = -frame_duration_s
        self.record_end(at_s)

    def _read_current_frame(self, video: cv2.VideoCapture) -> BgrImage:
        """Returns the frame that `video` last grabbed, as a BGR image. Raises `InvalidInputError` if that fails."""
        is_retrieved, frame = video.retrieve()
        if not is_retrieved:
            raise InvalidInputError(f"A frame of {self.path} cannot be read. Export the video again.")
        return np.asarray(frame, np.uint8)


def iter_frames_with_progress(
    footage: Footage, report_progress: ProgressCallback, start_index: int = 0
) -> Iterator[tuple[float, BgrImage]]:
    """Yields the time and the image of each frame from `start_index` on, and reports the progress in seconds."""
    for frame in itertools.islice(footage.iter_lazy_frames(), start_index, None):
        yield frame.at_s, frame.read()
        report_progress(frame.at_s, max(footage.duration_s, frame.at_s, 1e-3))


def _seek_video(video: cv2.VideoCapture, at_s: float) -> bool:
    """Seeks to `at_s`, and returns whether it arrived. OpenCV counts frames, so a variable rate can mislead it."""
    video.set(cv2.CAP_PROP_POS_MSEC, 1000 * at_s)
    return video.grab() and abs(video.get(cv2.CAP_PROP_POS_MSEC) / 1000 - at_s) < SEEK_TOLERANCE_S


def read_image(path: Path) -> BgrImage:
    """Returns the upright image in a file. Raises `InvalidInputError` if it is unreadable or too large."""
    error_message = f"{path} cannot be read as an image. Replace or remove it."
    try:
        with Image.open(path) as pillow_image:
            _check_size(path, *pillow_image.size)
            if isinstance(pillow_image, JpegImageFile):
                return to_bgr_image(apply_exif_orientation(pillow_image))
        # OpenCV scales 16-bit formats to 8 bits, where Pillow would clip them.
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, ValueError, Image.DecompressionBombError):
        raise InvalidInputError(error_message) from None
    if image is None:
        raise InvalidInputError(error_message)
    return np.asarray(image, np.uint8)


def _check_size(path: Path, width: float, height: float) -> None:
    """Raises `InvalidInputError` if the frames of `path` exceed `MAX_MEGAPIXELS`."""
    if width * height > MAX_MEGAPIXELS * 10**6:
        raise InvalidInputError(
            f"{path} is {width:.0f}x{height:.0f}. Shrink it to {MAX_MEGAPIXELS} megapixels or less."
        )


def _list_image_files(path: Path) -> list[Path]:
    """Returns the images at `path` in natural order: those of a directory, a single image, or none for a video.

    Raises `InvalidInputError` if `path` is missing, is not UTF-8, or is a directory without images.
    """
    try:
        path.stat()
        str(path.absolute()).encode()  # OpenCV crashes on a path that is not valid UTF-8.
        files = sorted(filter(is_image_file, path.iterdir() if path.is_dir() else [path]), key=get_natural_sort_key)
    except OSError as error:
        raise InvalidInputError(
            f"There is no footage at {path} ({error.strerror}). Give a video, or a directory of images."
        ) from error
    except UnicodeError:
        raise InvalidInputError(f"The path {str(path.absolute())!a} is not in UTF-8. Rename it.") from None
    if path.is_dir() and not files:
        raise InvalidInputError(
            f"{path} holds no images. Give a video, or the directory that has the JPEG or PNG files."
        )
    return files


def is_image_file(path: Path) -> bool:
    """Returns whether `path` has an image suffix and is not a hidden file. It does not access the file."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def get_natural_sort_key(path: Path) -> list[str]:
    """Returns a key that sorts the numbers in file names by value, so that `2.jpg` precedes `10.jpg`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name.lower())]
