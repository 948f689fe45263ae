"""Measures one frame's contribution to a profile's time table and difference table.

Both hold measurements in stops, so that a difference is a ratio, and transfers from a small crop to a whole frame.
"""

import itertools

import numpy as np
from numpy.typing import ArrayLike, NDArray

from camtuner.core.imaging.images import BgrImage, resize_image, scale_saturation, shrink_image
from camtuner.core.imaging.measurements import Measurements, measure_image, measure_unscaled
from virtual_camera.imaging.enhancement import adjust_sharpness, adjust_tone, convert_percent_to_factor

ROW_COUNT = 3
COLUMN_COUNT = 4
REGION_COUNT = ROW_COUNT * COLUMN_COUNT + 1
"""The regions are the tiles, row by row, and then the whole frame, whose contrast is not the mean of theirs."""
CROP_PX = 12
LOG_OFFSETS = np.array(Measurements(brightness=0.002, contrast=0.001, colour=0.2, sharpness=0.001))
"""Offsets that keep the logarithm of a black or grey image's measurements finite."""
FACTORS = [convert_percent_to_factor(percent) for percent in range(0, 101, 10)]
TRANSFORMATIONS = np.array(list(itertools.product(FACTORS, repeat=4)))
"""Every combination of brightness, contrast, colour and sharpness factors, one in each row."""

Stops = NDArray[np.float32]
"""Base-2 logarithms of measurements. The last axis is brightness, contrast, colour and sharpness."""


def to_stops(measurements: ArrayLike) -> Stops:
    """Converts measurements to their base-2 logarithms, after adding `LOG_OFFSETS`."""
    return np.asarray(np.log2(np.asarray(measurements) + LOG_OFFSETS), np.float32)


def from_stops(stops: Stops) -> NDArray[np.float64]:
    """Converts base-2 logarithms back to non-negative image measurements. It is the inverse of `to_stops`."""
    return np.asarray((2.0**stops - LOG_OFFSETS).clip(0))


def measure_regions(image: BgrImage) -> Stops:
    """Returns the log2 brightness, contrast, colour and sharpness of each tile of `image`, then of the whole image."""
    return to_stops([measure_image(region) for region in (*_split_tiles(image), image)])


def measure_transformation_changes(image: BgrImage) -> Stops:
    """Returns the change in the measurements of `image`, in stops, that each of `TRANSFORMATIONS` causes.

    The transformations are applied to a mosaic of one unscaled crop from each tile.
    """
    crops = [_crop_centre(tile) for tile in _split_tiles(image)]
    mosaic = np.vstack([np.hstack(crops[row * COLUMN_COUNT :][:COLUMN_COUNT]) for row in range(ROW_COUNT)])
    measurements = []
    for brightness, contrast in itertools.product(FACTORS, repeat=2):
        toned_image = adjust_tone(mosaic, brightness, contrast)
        coloured_images = [scale_saturation(toned_image, colour) for colour in FACTORS]
        variants = [adjust_sharpness(coloured, sharpness) for coloured in coloured_images for sharpness in FACTORS]
        measurements.append(measure_unscaled(np.stack(variants)))
    return np.asarray(to_stops(np.concatenate(measurements)) - to_stops(measure_unscaled(mosaic)))


def _split_tiles(image: BgrImage) -> list[BgrImage]:
    """Downscales `image` and splits it into tiles, row by row.

    A tiny image is enlarged so that each tile fits a crop.
    """
    image = shrink_image(image)
    height, width = image.shape[:2]
    if height < ROW_COUNT * CROP_PX or width < COLUMN_COUNT * CROP_PX:
        image = resize_image(image, max(width, COLUMN_COUNT * CROP_PX), max(height, ROW_COUNT * CROP_PX))
    return [tile for row in np.array_split(image, ROW_COUNT) for tile in np.array_split(row, COLUMN_COUNT, axis=1)]


def _crop_centre(tile: BgrImage) -> BgrImage:
    """Returns the central square of the image `tile`, with a side of `CROP_PX` pixels."""
    top, left = ((length - CROP_PX) // 2 for length in tile.shape[:2])
    return tile[top : top + CROP_PX, left : left + CROP_PX]
