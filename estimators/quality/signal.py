"""Separates two frames of a fixed camera into signal and noise, in each tile and each octave of detail.

The component common to both frames is signal, and their difference is noise. A camera that suppresses noise by
smoothing loses signal in the fine octaves instead, so together they give the cost of a shorter shutter on any camera.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.images import BgrImage, Mask

# These define the inputs of the shipped models: a change needs new labels.
TILE_SIZE_PX = 32
OCTAVE_COUNT = 5
CHROMA_OCTAVE_COUNT = 2
MOTION_OCTAVES = slice(2, 4)
"""The octaves that are used to detect motion. In them noise is weak, and a moving subject is strong."""
MOTION_POWER_RATIO = 5.0
"""A tile has motion if the power of its frame difference exceeds this multiple of that of the static tiles."""
MIN_MOTION_POWER = 1.0
"""Minimum difference power of motion, in squared grey levels. Compression alone changes a static tile by less."""
STATIC_TILE_QUANTILE = 0.25
"""The quantile of the tiles' difference power that represents a static tile."""
NEIGHBOUR_MOTION_FRACTION = 0.1
"""Fraction of a tile's motion score that its neighbours get, since coarse octaves spread a subject into them."""
MIN_STATIC_FRACTION = 0.12
"""Minimum fraction of the tiles that is treated as static, even in a crowded scene."""
CONTENT_OCTAVE = 3
"""The octave whose signal power is compared to detect a change in a tile's content."""
CONTENT_POWER_FLOOR = 4.0
MIN_CONTENT_CHANGE = 0.1
"""Minimum change in the logarithm of a tile's power that counts as a change of content."""
CONTENT_DEVIATION_MULTIPLE = 4.0
"""The threshold for a change of content rises by this multiple of the tiles' median absolute deviation."""
CLIPPING_MARGIN_LEVELS = 4
"""A pixel counts as clipped if it is fewer than this many grey levels from black or white."""

Tiles = NDArray[np.float32]


class TileSignal(NamedTuple):
    """The signal power, noise power, level and clipping of each tile of a frame.

    The last two axes of each array are the tiles' rows and columns. Powers are in squared 8-bit levels.
    """

    signal: Tiles
    """The signal power in each luma octave, starting with the finest, and then in each chroma octave."""
    noise: Tiles
    """The noise power, in the same octaves as `signal`."""
    level: Tiles
    """The mean luma, from 0 to 255."""
    clipping: Tiles
    """The fractions of black and of white pixels."""

    @classmethod
    def measure(cls, images: Sequence[BgrImage]) -> "TileSignal":
        """Returns the signal and noise of each tile, averaged over the consecutive pairs of two or more `images`."""
        return cls.average(cls.measure_pairs(images))

    @staticmethod
    def measure_pairs(images: Sequence[BgrImage]) -> "list[TileSignal]":
        """Returns the per-tile signal and noise of each consecutive pair of two or more `images`.

        Pairs of identical frames are skipped. If all are identical, only the first pair is measured.
        """
        pairs = list(pairwise(images))
        distinct_pairs = [pair for pair in pairs if not np.array_equal(*pair)] or pairs[:1]
        return [_measure_pair(*pair) for pair in distinct_pairs]

    @classmethod
    def average(cls, signals: "Sequence[TileSignal]") -> "TileSignal":
        """Returns the element-wise mean of `signals`."""
        return cls(*(np.mean(arrays, axis=0) for arrays in zip(*signals, strict=True)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of tile rows and tile columns."""
        return tuple(self.level.shape)

    def measure_motion(self) -> Tiles:
        """Returns a motion score for each tile, which exceeds 1 where the tile has motion."""
        power = self.noise[MOTION_OCTAVES].sum(axis=0)
        threshold = MOTION_POWER_RATIO * np.quantile(power, STATIC_TILE_QUANTILE) + MIN_MOTION_POWER
        return np.asarray(power / threshold)

    def measure_content_change(self, other: "TileSignal") -> Tiles:
        """Returns a score for each tile, which exceeds 1 where an object has appeared or disappeared in `other`.

        The median change is subtracted, since a change of camera settings affects all tiles equally.
        """
        powers = [np.maximum(signal.signal[CONTENT_OCTAVE], 0) + CONTENT_POWER_FLOOR for signal in (self, other)]
        log_ratios = np.log(powers[1] / powers[0])
        deviations = np.abs(log_ratios - np.median(log_ratios))
        return np.asarray(deviations / (MIN_CONTENT_CHANGE + CONTENT_DEVIATION_MULTIPLE * np.median(deviations)))


def select_static_tiles(signals: Sequence[TileSignal], excluded_tiles: Mask | None = None) -> Mask:
    """Returns a mask of the tiles that have no motion in any of `signals`, and the same content in all of them.

    `excluded_tiles` are never selected, unless that mask covers every tile. At least `MIN_STATIC_FRACTION` of the other
    tiles are selected.
    """
    motion = np.max([signal.measure_motion() for signal in signals], axis=0)
    scores = np.maximum(motion, NEIGHBOUR_MOTION_FRACTION * cv2.dilate(motion, np.ones((3, 3), np.uint8)))
    for earlier_signal, later_signal in pairwise(signals):
        scores = np.maximum(scores, earlier_signal.measure_content_change(later_signal))
    if excluded_tiles is not None and not excluded_tiles.all():
        scores[excluded_tiles] = np.inf
    threshold = max(np.quantile(scores[np.isfinite(scores)], MIN_STATIC_FRACTION), 1)
    return np.asarray(scores <= threshold)


def measure_moving_fraction(signals: Sequence[TileSignal]) -> float:
    """Returns the fraction of the tiles that have motion, as the maximum over `signals`."""
    return max(float((signal.measure_motion() > 1).mean()) for signal in signals)


def resize_to_tiles(plane: np.ndarray, shape: tuple[int, ...]) -> Tiles:
    """Returns the mean of `plane` in each tile of a grid with `shape`."""
    resized_plane = cv2.resize(plane.astype(np.float32, copy=False), shape[::-1], interpolation=cv2.INTER_AREA)
    return np.asarray(resized_plane, np.float32)


def _measure_pair(first_image: BgrImage, second_image: BgrImage) -> TileSignal:
    """Returns the signal, noise, level and clipping of each tile, from two frames of the same view."""
    shape = tuple(max(side // TILE_SIZE_PX, 1) for side in first_image.shape[:2])
    region = np.s_[: shape[0] * TILE_SIZE_PX, : shape[1] * TILE_SIZE_PX]
    first_planes = cv2.split(cv2.cvtColor(first_image[region], cv2.COLOR_BGR2YCrCb))
    second_planes = cv2.split(cv2.cvtColor(second_image[region], cv2.COLOR_BGR2YCrCb))
    signal, noise = _measure_octaves(first_planes[0], second_planes[0], OCTAVE_COUNT, shape)
    chroma_powers = [
        _measure_octaves(cv2.pyrDown(first_plane), cv2.pyrDown(second_plane), CHROMA_OCTAVE_COUNT, shape)
        for first_plane, second_plane in zip(first_planes[1:], second_planes[1:], strict=True)
    ]
    chroma_signal, chroma_noise = np.mean(chroma_powers, axis=0)
    luma = second_planes[0]
    black_fractions = resize_to_tiles(luma < CLIPPING_MARGIN_LEVELS, shape)
    white_fractions = resize_to_tiles(luma > 255 - CLIPPING_MARGIN_LEVELS, shape)
    return TileSignal(
        np.concatenate([signal, chroma_signal]),
        np.concatenate([noise, chroma_noise]),
        resize_to_tiles(luma, shape),
        np.stack([black_fractions, white_fractions]),
    )


def _measure_octaves(
    first_plane: np.ndarray, second_plane: np.ndarray, octave_count: int, shape: tuple[int, ...]
) -> tuple[Tiles, Tiles]:
    """Returns the signal power and the noise power in each octave and tile, from one colour plane of two frames.

    The mean of two frames has the same noise power as half of their difference, so subtracting leaves the signal.
    """
    mean_plane = cv2.addWeighted(first_plane, 0.5, second_plane, 0.5, 0, dtype=cv2.CV_32F)
    half_difference = cv2.addWeighted(first_plane, 0.5, second_plane, -0.5, 0, dtype=cv2.CV_32F)
    mean_powers = _measure_powers(mean_plane, octave_count, shape)
    difference_powers = _measure_powers(half_difference, octave_count, shape)
    return mean_powers - difference_powers, 2 * difference_powers


def _measure_powers(plane: np.ndarray, octave_count: int, shape: tuple[int, ...]) -> Tiles:
    """Returns the mean power in each tile, for each of `octave_count` levels of the Laplacian pyramid of `plane`."""
    powers = []
    for _ in range(octave_count):
        smaller_plane = cv2.pyrDown(plane)
        detail = cv2.subtract(plane, cv2.pyrUp(smaller_plane, dstsize=plane.shape[::-1]))
        powers.append(resize_to_tiles(cv2.multiply(detail, detail), shape))
        plane = smaller_plane
    return np.stack(powers)
