"""Converts a frame to the estimator's input, which is two small images called views."""

import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.images import BgrImage, resize_image, shrink_image

TILE_SIZE_PX = 48
TILE_ROW_COUNT = 3
TILE_COLUMN_COUNT = 4
VIEW_HEIGHT_PX = TILE_ROW_COUNT * TILE_SIZE_PX
VIEW_WIDTH_PX = TILE_COLUMN_COUNT * TILE_SIZE_PX
VIEWS_SHAPE = (2, VIEW_HEIGHT_PX, VIEW_WIDTH_PX, 3)
JPEG_BLOCK_SIZE_PX = 8

Views = NDArray[np.uint8]
"""The two BGR views of one image, in an array of `VIEWS_SHAPE`, or a batch of such arrays."""


def create_views(image: BgrImage) -> Views:
    """Returns the estimator's two input views of `image`.

    The first is a thumbnail of the whole image, which shows the lighting. The second is a mosaic of unscaled crops,
    which shows the noise and sharpness that downscaling hides.
    """
    image = shrink_image(image)
    if image.shape[0] < VIEW_HEIGHT_PX or image.shape[1] < VIEW_WIDTH_PX:
        image = resize_image(image, max(image.shape[1], VIEW_WIDTH_PX), max(image.shape[0], VIEW_HEIGHT_PX))
    tops = _compute_tile_offsets(image.shape[0], TILE_ROW_COUNT)
    lefts = _compute_tile_offsets(image.shape[1], TILE_COLUMN_COUNT)
    mosaic_rows = [
        np.hstack([image[top : top + TILE_SIZE_PX, left : left + TILE_SIZE_PX] for left in lefts]) for top in tops
    ]
    thumbnail = resize_image(image, VIEW_WIDTH_PX, VIEW_HEIGHT_PX)
    return np.stack([thumbnail, np.vstack(mosaic_rows)])


def _compute_tile_offsets(length_px: int, tile_count: int) -> list[int]:
    """Returns the start of each of `tile_count` evenly spaced tiles along one axis, aligned to the JPEG block grid."""
    centres = [length_px * (2 * index + 1) // (2 * tile_count) for index in range(tile_count)]
    return [(centre - TILE_SIZE_PX // 2) // JPEG_BLOCK_SIZE_PX * JPEG_BLOCK_SIZE_PX for centre in centres]
