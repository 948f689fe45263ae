"""The image type, and the basic operations on it."""

import cv2
import numpy as np
from numpy.typing import NDArray

BgrImage = NDArray[np.uint8]
"""Height x width x 3, in OpenCV's blue, green, red order, 0..255."""

Mask = NDArray[np.bool_]
"""Height x width; true for each pixel that is included."""

DISPLAY_GAMMA = 2.2
LUMA_WEIGHTS = np.array([0.114, 0.587, 0.299])

WORKING_PIXELS = 960 * 540
"""Detectors shrink frames to about this size, so finer detail says nothing about what they will find."""


def to_grey(image: BgrImage) -> NDArray[np.uint8]:
    """Converts the BGR `image` to a single-channel 8-bit greyscale array. A greyscale one is returned as is."""
    if image.ndim == 2:
        return image
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)


def scale_saturation(image: BgrImage, factor: float) -> BgrImage:
    """Returns `image` with the distance of each pixel from its grey level multiplied by `factor`."""
    if factor == 1:
        return image
    colour_matrix = factor * np.eye(3) + (1 - factor) * LUMA_WEIGHTS
    return np.asarray(cv2.transform(image, colour_matrix), np.uint8)


def resize_image(image: BgrImage, width: int, height: int) -> BgrImage:
    """Returns `image` at `width` x `height` pixels, without aliasing."""
    # Area averaging is fast only for whole factors, and linear interpolation aliases only past a factor of two.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        even_sized_image = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
        image = np.asarray(cv2.resize(even_sized_image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)


def shrink_image(image: BgrImage, max_pixel_count: int = WORKING_PIXELS) -> BgrImage:
    """Returns `image` downscaled to at most `max_pixel_count` pixels, or unchanged if it has no more than that."""
    height, width = image.shape[:2]
    scale = (max_pixel_count / (height * width)) ** 0.5
    if scale >= 1:
        return image
    scaled_width = max(int(width * scale + 1e-6), 1)
    scaled_height = max(int(height * scale + 1e-6), 1)
    return resize_image(image, scaled_width, scaled_height)
