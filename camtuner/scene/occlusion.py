"""Detects frames whose statistics a passing subject has distorted.

A camera for plates or faces is zoomed in, so one vehicle and its headlights can fill the view. In a dark image even one
bright plate changes the statistics. Such a frame says nothing about the lighting or the noise.
"""

from collections import deque
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.core.imaging.images import BgrImage, to_grey
from estimators.quality.signal import Tiles, resize_to_tiles

GRID_SHAPE = (12, 16)
LEVEL_OFFSET = 10
"""Added to a grey level before its logarithm, so that noise in a black cell is not a change."""
MIN_LOG_CHANGE = 0.12
"""The change in the logarithm of a cell's level, beyond that of the whole frame, at which it has other content."""
REFERENCE_COUNT = 12
MIN_REFERENCE_AGE_S = 2.0
"""A slow vehicle matches a frame that is younger than this."""


class _Reference(NamedTuple):
    time_s: float
    log_levels: Tiles


class Occlusion(Enum):
    """How a subject affects one frame."""

    NONE = auto()
    LOCAL = auto()
    """A part of the frame has changed since the last usable one, and the exposure has not."""
    WIDE = auto()
    """Much of the frame differs from every recent one, whatever their exposure."""


class OcclusionDetector:
    """Compares each frame with the latest usable ones, and with those skipped since.

    An empty view matches one of them, and a moving subject does not. A new view must therefore occur twice, without the
    old one in between.
    """

    def __init__(self) -> None:
        self._usable_frames = deque[_Reference](maxlen=REFERENCE_COUNT)
        self._later_frames = deque[_Reference](maxlen=TUNING.occlusion_timeout_polls)

    def add_image(self, image: BgrImage, time_s: float) -> Occlusion:
        """Returns how a subject affects `image`, which was captured at `time_s`."""
        log_levels = np.log(resize_to_tiles(to_grey(image), GRID_SHAPE) + LEVEL_OFFSET)
        changed_fractions = [
            _measure_changed_fraction(log_levels - reference.log_levels)
            for reference in (*self._usable_frames, *self._later_frames)
            if time_s - reference.time_s >= MIN_REFERENCE_AGE_S
        ]
        self._later_frames.append(_Reference(time_s, log_levels))
        if min(changed_fractions, default=1) > TUNING.max_occluded_fraction:
            return Occlusion.WIDE
        is_local = bool(self._usable_frames) and _is_local_change(log_levels - self._usable_frames[-1].log_levels)
        return Occlusion.LOCAL if is_local else Occlusion.NONE

    def mark_usable(self) -> None:
        """Records that the latest image was used, and discards those that were skipped before it."""
        self._usable_frames.append(self._later_frames[-1])
        self._later_frames.clear()


def _is_local_change(log_ratios: Tiles) -> bool:
    """Returns whether some cells have changed by `log_ratios`, while the typical cell has kept its level."""
    has_same_exposure = abs(np.median(log_ratios)) < MIN_LOG_CHANGE / 2
    return bool(has_same_exposure and _measure_changed_fraction(log_ratios))


def _measure_changed_fraction(log_ratios: Tiles) -> float:
    """Returns the fraction of the cells whose `log_ratios` differ from the median one."""
    return float(np.mean(np.abs(log_ratios - np.median(log_ratios)) > MIN_LOG_CHANGE))
