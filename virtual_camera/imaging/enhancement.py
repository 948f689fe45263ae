"""The transformation of Paul et al. 2022: a fast implementation of the four factors of Pillow's `ImageEnhance`."""

from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.images import LUMA_WEIGHTS, BgrImage, scale_saturation

LEVELS = np.arange(256)
BOX_BLUR_WEIGHT = 9 / 13
"""The weight of a 3 x 3 box blur that reproduces Pillow's smoothing, whose kernel has 5 at the centre and 1 elsewhere.
"""
SAMPLE_PIXEL_COUNT = 10_000
"""The approximate number of pixels from which an image's mean level is estimated."""


class EnhancementFactors(NamedTuple):
    """Four enhancement factors. At 1, each changes nothing. At 0, the image is black, flat, grey or smoothed."""

    brightness: float = 1.0
    contrast: float = 1.0
    colour: float = 1.0
    sharpness: float = 1.0

    def with_settings(self, settings: ImageAdjustment) -> "EnhancementFactors":
        """Returns each factor X scaled by its control's value V in 0..1, as published: `X * 10^(V - 0.5)`."""
        return EnhancementFactors(
            *(factor * convert_percent_to_factor(percent) for factor, percent in zip(self, settings, strict=True))
        )

    def apply(self, image: BgrImage) -> BgrImage:
        """Returns `image` with brightness, contrast, colour and sharpness applied, in that order."""
        toned_image = adjust_tone(image, self.brightness, self.contrast)
        return adjust_sharpness(scale_saturation(toned_image, self.colour), self.sharpness)


def convert_percent_to_factor(percent: int) -> float:
    """Returns the enhancement factor for a control's value: 1 at 50%, and from 0.32 to 3.2 over the range."""
    return float(10 ** (percent / 100 - 0.5))


def adjust_tone(image: BgrImage, brightness: float, contrast: float) -> BgrImage:
    """Multiplies the levels of `image` by `brightness`, and then their distance from the mean by `contrast`."""
    brightness_table = np.rint(LEVELS * brightness).clip(0, 255).astype(np.uint8)
    stride = int((image[..., 0].size / SAMPLE_PIXEL_COUNT) ** 0.5) | 1
    brightened_sample = cv2.LUT(image[::stride, ::stride], brightness_table)
    mean_level = round(LUMA_WEIGHTS @ cv2.mean(brightened_sample)[:3])
    table = np.rint(mean_level + contrast * (brightness_table - float(mean_level))).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.LUT(image, table), np.uint8)


def adjust_sharpness(image: BgrImage, factor: float) -> BgrImage:
    """Returns `image` sharpened if `factor` is above 1, and smoothed if it is below."""
    if factor == 1:
        return image
    blur_weight = (1 - factor) * BOX_BLUR_WEIGHT
    return np.asarray(cv2.addWeighted(image, 1 - blur_weight, cv2.blur(image, (3, 3)), blur_weight, 0), np.uint8)
