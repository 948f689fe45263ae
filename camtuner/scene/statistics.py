"""The statistics that identify a lighting condition. Auto-exposure hides brightness, so noise and detail count too."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.scene.previews import BLACK_FRACTION, Frame, ImageMetrics, PreviewMetrics, ToneMetrics
from camtuner.scene.texture import detect_motion, measure_banding

DISTANCE_SCALES = {
    "level": (10, 0.07),
    "spread": (5, 0.15),
    "colour": (8, 0.15),
    "bits_per_pixel": (0.1, 0.09),
    "noise": (1, 0.13),
}
"""For each field: the offset added before the logarithm, and the step of the logarithm that is a distance of 1."""
TONE_FIELDS = ("level", "spread", "colour")
"""The fields of `FrameStatistics` that describe brightness, contrast and colour."""


class FrameStatistics(NamedTuple):
    """The statistics of one or more frames that identify their lighting condition.

    The stored lighting memory depends on the order of the fields.
    """

    shadows: float
    """The fraction of the image that is clipped to black."""
    highlights: float
    """The fraction of the image that is clipped to white."""
    level: float
    """The mean grey level, from 0 to 255."""
    spread: float
    """The standard deviation of the grey levels."""
    colour: float
    bits_per_pixel: float
    black: float
    """The black level: the grey level of the darkest pixels, which fog and glare raise."""
    noise: float
    """The spatial noise in grey levels, from `measure_spatial_noise`."""
    banding: float
    """The amplitude of flicker bands, from `measure_banding` of consecutive frames. It is 0 for a single frame."""

    @classmethod
    def measure(cls, frames: Sequence[Frame]) -> "FrameStatistics":
        """Returns the `FrameStatistics` (clipping, grey level, colour, compressed size, noise and flicker) of `frames`,
        which must have the same size.

        Each field is the median over the frames, except that `black` is from the last frame and `banding` is the
        maximum.
        """
        traits = [median(column) for column in zip(*(frame.image_metrics for frame in frames), strict=True)]
        cumulative_fractions = np.cumsum(frames[-1].histogram.fractions)
        black = float(np.searchsorted(cumulative_fractions, BLACK_FRACTION * cumulative_fractions[-1]))
        noise = median(frame.noise for frame in frames)
        profile_pairs = pairwise(frame.band_profile for frame in frames) if len(frames) > 1 else ()
        banding = max((measure_banding(*pair) for pair in profile_pairs), default=0.0)
        return cls._make([*traits, black, noise, banding])

    @property
    def tones(self) -> ToneMetrics:
        """The clipping at both ends, and the mean grey level."""
        return ToneMetrics(self.shadows, self.highlights, self.level)

    @property
    def metrics(self) -> PreviewMetrics:
        """These statistics as `PreviewMetrics`, for checking constraints. The estimator's scores are 0."""
        return PreviewMetrics.from_scalar_values((0, 0, *self[: len(ImageMetrics._fields)]))

    @property
    def is_well_exposed(self) -> bool:
        """Whether the image is bright enough, with blacks not lifted by fog or glare."""
        return self.level >= TUNING.well_exposed_level and self.black <= TUNING.well_exposed_black_level

    def get_distance(self, other: "FrameStatistics", fields: Iterable[str] = DISTANCE_SCALES) -> float:
        """Returns the maximum difference from `other` in any of `fields`, scaled by `DISTANCE_SCALES`.

        Below 1, the lighting and the settings may be the same.
        """
        distances = []
        for name in fields:
            offset, step = DISTANCE_SCALES[name]
            ratio = (getattr(self, name) + offset) / (getattr(other, name) + offset)
            distances.append(abs(math.log(ratio)) / step)
        return max(distances)


def measure_variation(frames: Sequence[Frame]) -> float:
    """Returns the maximum `FrameStatistics.get_distance` between any two of `frames`."""
    statistics = [FrameStatistics.measure([frame]) for frame in frames]
    return max((first.get_distance(second) for first, second in combinations(statistics, 2)), default=0.0)


def has_motion(frames: Sequence[Frame]) -> bool:
    """Returns whether anything moved between the last two of `frames`."""
    earlier, later = frames[-2:]
    return detect_motion(earlier.tile_levels, later.tile_levels, later.mask)
