"""Reduces frames to small grey images, and finds the pixels that differ between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.images import BgrImage, Mask, shrink_image, to_grey

Levels = NDArray[np.uint8]
Plane = NDArray[np.float32]

WORKING_PIXEL_COUNT = 480 * 270
"""The size to which frames are reduced.

A distant person is still 20 pixels tall, and the downscaling averages out much of the sensor's noise.
"""
MAX_STREAK_WIDTH_PX = 2
"""The maximum width of the bright streaks of rain that are removed from a frame."""
SMOOTHING_SIGMA_PX = 0.8
"""The Gaussian blur applied to each frame. It suppresses JPEG artefacts, and makes sub-pixel interpolation accurate."""
DIFFERENCE_SIGMA_PX = 1.2
"""The Gaussian blur applied to a difference of frames.

It joins the leading and the trailing difference of an edge that moves by about a pixel.
"""
MIN_CHANGE_LEVEL = 2.5
"""The minimum difference, in grey levels, that counts as a change. Compression alone changes a static image by less."""
NOISE_FACTOR = 2.6
"""A smoothed absolute difference exceeds this multiple of its median in under 0.1% of the pixels of pure noise."""
GAIN_OFFSET_LEVEL = 16.0
"""Added before a ratio of levels is taken, so that noise in black areas does not dominate it."""
MIN_INNER_DIFFERENCE_FRACTION = 0.12
"""The minimum difference from the second or the second-last frame, as a fraction of that from the first and last.

It rejects background that one subject covers in the first frame and another in the last, since that is constant in
between.
"""
FREEZE_DIFFERENCE_FRACTION = 0.1
"""The fraction of the expected difference between two frames below which the video counts as frozen."""
MIN_MOTION_PIXEL_COUNT = 30
"""The minimum number of changed pixels that counts as motion: the two vertical edges of the smallest subject."""


@dataclass(frozen=True, eq=False)
class TimedFrame:
    """A grey frame and the time of its capture."""

    levels: Levels
    """The result of `reduce_image`, unless the frame is for locating plates."""
    time_s: float
    time_error_s: float = 0.0
    """Standard deviation of `time_s`."""


@dataclass(frozen=True, eq=False)
class Burst:
    """Smoothed frames of one size, matched in brightness to the middle one, which is the reference."""

    planes: Sequence[Plane]
    times_s: NDArray[np.float64]
    """The capture time of each frame, relative to the reference frame."""
    time_error_s: float
    threshold_level: float
    """The smallest smoothed difference that is not noise."""
    changed: Mask
    """True where the reference frame differs from both the first and the last frame."""

    @property
    def reference_index(self) -> int:
        """The index of the middle frame, in which subjects are segmented."""
        return len(self.planes) // 2

    @property
    def reference(self) -> Plane:
        """The grey plane of the middle frame."""
        return self.planes[self.reference_index]

    @classmethod
    def create(cls, frames: Sequence[TimedFrame], mask: Mask | None) -> "Burst":
        """Returns a `Burst` of `frames`, smoothed and matched in brightness to the middle one, with their relative
        times, a noise threshold, and the mask of changed pixels within `mask`.
        """
        middle_frame = frames[len(frames) // 2]
        reference = _smooth_levels(middle_frame.levels)
        planes = [
            reference if frame is middle_frame else _match_brightness(_smooth_levels(frame.levels), reference)
            for frame in frames
        ]
        earlier_difference = measure_difference(planes[0], reference)
        later_difference = measure_difference(planes[-1], reference)
        difference = np.minimum(earlier_difference, later_difference)
        threshold_level = _estimate_threshold(difference, reference)
        inner_difference = np.maximum(*(measure_difference(planes[index], reference) for index in (1, -2)))
        changed = (difference > threshold_level) & (inner_difference > MIN_INNER_DIFFERENCE_FRACTION * difference)
        if mask is not None:
            changed &= mask
        times_s = np.array([frame.time_s - middle_frame.time_s for frame in frames])
        time_error_s = float(np.mean([frame.time_error_s for frame in frames]))
        return cls(planes, times_s, time_error_s, threshold_level, changed)

    def measure_longest_freeze_s(self) -> float:
        """Returns the longest time for which the frames differ only by noise, as when a source repeats an image."""
        differences = np.array([measure_difference(*pair)[::2, ::2] for pair in pairwise(self.planes)])
        moving = differences.max(0) > self.threshold_level
        if moving.all() or not moving.any():
            return 0.0
        excesses = differences[:, moving].mean(1) - differences[:, ~moving].mean(1)
        intervals_s = np.diff(self.times_s)
        # A slow subject's difference is proportional to the interval, and a fast one's saturates.
        limits = FREEZE_DIFFERENCE_FRACTION * excesses.max() * intervals_s / intervals_s.max()
        longest_s = 0.0
        freeze_s = 0.0
        for interval_s, is_frozen in zip(intervals_s, excesses < limits, strict=True):
            freeze_s = freeze_s + interval_s if is_frozen else 0.0
            longest_s = max(longest_s, freeze_s)
        return longest_s

    def compute_background(self) -> Plane:
        """Returns the median of the first, middle and last frames. It still contains subjects that move slowly."""
        low = np.minimum(self.planes[0], self.planes[-1])
        high = np.maximum(self.planes[0], self.planes[-1])
        return np.minimum(np.maximum(self.reference, low), high)


def reduce_image(image: BgrImage) -> Levels:
    """Converts `image` to grey, and downscales it to at most `WORKING_PIXEL_COUNT` pixels."""
    return shrink_image(to_grey(image), WORKING_PIXEL_COUNT)


def has_local_change(earlier: Levels, later: Levels, mask: Mask | None) -> bool:
    """Returns whether anything moved between two reduced frames, where `mask` is true.

    Unlike `texture.detect_motion`, it responds to a shift of one pixel. A change of exposure does not count.
    """
    if earlier.shape != later.shape:
        return False
    changed = find_changed_pixels(earlier, later)
    if mask is not None:
        changed &= mask
    without_specks = cv2.erode(changed.astype(np.uint8), np.ones((3, 1), np.uint8))
    return cv2.countNonZero(without_specks) >= MIN_MOTION_PIXEL_COUNT


def find_changed_pixels(earlier: Levels, later: Levels) -> Mask:
    """Returns a mask that is true where two reduced frames of one size differ by more than noise and exposure."""
    reference = _smooth_levels(later)
    difference = measure_difference(_match_brightness(_smooth_levels(earlier), reference), reference)
    return difference > _estimate_threshold(difference, reference)


def measure_difference(first: Plane, second: Plane) -> Plane:
    """Returns the smoothed absolute difference of two frames at each pixel."""
    return np.asarray(cv2.GaussianBlur(cv2.absdiff(first, second), (5, 5), DIFFERENCE_SIGMA_PX), np.float32)


def _smooth_levels(levels: Levels) -> Plane:
    """Returns `levels` blurred, without bright streaks of rain, which would add to a subject's height."""
    opened = cv2.morphologyEx(levels, cv2.MORPH_OPEN, np.ones((1, MAX_STREAK_WIDTH_PX + 1), np.uint8))
    return np.asarray(cv2.GaussianBlur(opened.astype(np.float32), (5, 5), SMOOTHING_SIGMA_PX), np.float32)


def _match_brightness(plane: Plane, reference: Plane) -> Plane:
    """Scales `plane` to the brightness of `reference`, which removes a change of exposure and flicker bands.

    A row gets its own gain only if 70% of its width agrees on it.
    """
    ratios = (reference[:, ::6] + GAIN_OFFSET_LEVEL) / (plane[:, ::6] + GAIN_OFFSET_LEVEL)
    ratios.sort(axis=1)
    low, middle, high = (ratios[:, int(fraction * ratios.shape[1])] for fraction in (0.15, 0.5, 0.85))
    frame_gain = np.median(middle)
    is_band = np.abs(middle - frame_gain) > (high - low) / 4
    row_gains = np.where(is_band & (high - low < 3 * np.median(high - low)), middle, frame_gain)
    return np.asarray((plane + GAIN_OFFSET_LEVEL) * row_gains[:, None] - GAIN_OFFSET_LEVEL, np.float32)


def _estimate_threshold(difference: Plane, reference: Plane) -> float:
    """Returns the level above which a value in `difference` is not noise.

    Clipped pixels have no noise, and a crowd may cover half of the others, so the noise is estimated from the lower
    quartile of the unclipped pixels.
    """
    levels = reference[::3, ::3]
    samples = difference[::3, ::3][(levels > 3) & (levels < 250)]
    if not samples.size:
        return MIN_CHANGE_LEVEL
    median_per_quartile = 1.3
    return MIN_CHANGE_LEVEL + NOISE_FACTOR * median_per_quartile * float(np.quantile(samples, 0.25))
