"""Simulates how different cameras respond to the image controls.

The responses differ from camtuner's prior, and most are outside the family that its `ResponseModel` can fit.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.images import BgrImage, scale_saturation, to_grey
from camtuner.core.imaging.response import LEVELS, Levels, to_signed_fraction

BRIGHTNESS_KINDS = ("offset", "shoulder", "lift")
"""How brightness acts: a constant offset, a gain that compresses highlights, or an offset that fades towards white."""


@dataclass(frozen=True)
class CameraModel:
    """The image processing of one simulated camera: its tone curve, saturation, sharpening and JPEG quality."""

    brightness_kind: str
    brightness_strength: float
    """A multiplier on the effect of the brightness control."""
    is_brightness_first: bool
    """Whether brightness is applied before contrast."""
    max_contrast_slope: float
    """The slope of the tone curve at maximum contrast, before any S-curve."""
    has_s_curve: bool
    """Whether raised contrast compresses shadows and highlights with an S-curve."""
    pivot: float | None
    """The level, from 0 to 1, that contrast leaves unchanged. If None, it is the image's median."""
    is_luma_only: bool
    """Whether brightness and contrast change only the luma, and preserve the colour differences."""
    max_sharpening_amount: float
    """The amount of the unsharp mask at maximum sharpness."""
    blur_sigma_px: float
    jpeg_quality: int

    @classmethod
    def from_index(cls, index: int) -> "CameraModel":
        """Returns the seeded random model of camera number `index`.

        Each group of six indices, counted from 0, combines every kind of brightness with both kinds of contrast.
        """
        rng = np.random.default_rng([4, index])
        return cls(
            brightness_kind=BRIGHTNESS_KINDS[(index + index // 3) % 3],
            brightness_strength=rng.uniform(0.8, 1.25),
            is_brightness_first=bool(rng.random() < 0.6),
            max_contrast_slope=rng.uniform(1.8, 3.0),
            has_s_curve=index // 3 % 2 == 1,
            pivot=None if rng.random() < 0.3 else rng.uniform(0.42, 0.52),
            is_luma_only=bool(rng.random() < 0.5),
            max_sharpening_amount=rng.uniform(1.0, 2.2),
            blur_sigma_px=rng.uniform(0.8, 1.6),
            jpeg_quality=int(rng.integers(50, 86)),
        )

    def apply_adjustment(self, image: BgrImage, adjustment: ImageAdjustment) -> BgrImage:
        """Returns the sensor's `image` with the image controls of `adjustment` applied, before compression."""
        luma = to_grey(image)
        median = float(np.median(luma[::8, ::8])) / 255
        lookup_table = np.rint(255 * self._calculate_tone_curve(adjustment, median)).astype(np.uint8)
        toned_image: np.ndarray
        if self.is_luma_only:
            toned_image = _replace_luma(image, cv2.LUT(luma, lookup_table))
        else:
            toned_image = cv2.LUT(image, lookup_table)
        coloured_image = scale_saturation(np.asarray(toned_image, np.uint8), adjustment.colour / 50)
        return self._apply_sharpness(coloured_image, to_signed_fraction(adjustment.sharpness))

    def _apply_sharpness(self, image: BgrImage, strength: float) -> BgrImage:
        """Returns `image` blurred if `strength` is negative, and sharpened if it is positive. Its range is -1 to 1."""
        if strength == 0:
            return image
        blurred_image = np.asarray(cv2.GaussianBlur(image, (0, 0), self.blur_sigma_px), np.uint8)
        if strength < 0:
            return np.asarray(cv2.addWeighted(image, 1 + strength, blurred_image, -strength, 0), np.uint8)
        amount = self.max_sharpening_amount * strength
        sharpened_luma = cv2.addWeighted(to_grey(image), 1 + amount, to_grey(blurred_image), -amount, 0)
        return _replace_luma(image, sharpened_luma)

    def _calculate_tone_curve(self, adjustment: ImageAdjustment, median: float) -> Levels:
        """Returns the output level, from 0 to 1, of each input level after brightness and contrast.

        `median` is the image's median level, which is the contrast's pivot if `pivot` is None.
        """
        levels = self._apply_brightness(LEVELS, adjustment) if self.is_brightness_first else LEVELS
        pivot = self.pivot or np.interp(median, LEVELS, levels)
        strength = to_signed_fraction(adjustment.contrast)
        slope_range = self.max_contrast_slope - 1 if strength > 0 else 0.7
        slope = 1 + strength * slope_range
        stretched_levels = pivot + slope * (levels - pivot)
        if self.has_s_curve and strength > 0:
            stretched_levels += strength * (0.5 + np.tanh(2 * stretched_levels - 1) / 2 - stretched_levels)
        stretched_levels = np.asarray(stretched_levels.clip(0, 1))
        return stretched_levels if self.is_brightness_first else self._apply_brightness(stretched_levels, adjustment)

    def _apply_brightness(self, levels: Levels, adjustment: ImageAdjustment) -> Levels:
        """Returns `levels`, which are from 0 to 1, after the brightness of `adjustment`."""
        strength = self.brightness_strength * to_signed_fraction(adjustment.brightness)
        if self.brightness_kind == "shoulder":
            gain = 2 ** (1.6 * strength)
            return np.asarray(gain * levels / (1 + (gain - 1) * levels))
        offset = 0.28 if self.brightness_kind == "offset" else 0.4 * (1 - levels)
        return np.asarray((levels + offset * strength).clip(0, 1))


def _replace_luma(image: BgrImage, luma: np.ndarray) -> BgrImage:
    """Returns `image` with the luma channel `luma`, by adding the same difference to each colour channel."""
    change = cv2.subtract(luma, to_grey(image), dtype=cv2.CV_16S)
    return np.asarray(cv2.add(image, cv2.merge([change] * 3), dtype=cv2.CV_8U), np.uint8)
