"""A model of how a camera's four image controls transform its frames.

Vendors do not document this, and it differs between cameras, so the model has parameters that cover the usual designs:
brightness as an offset, a gain or a gamma, before or after a contrast that pivots on a fixed level or on the mean.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage, scale_saturation

LEVELS = np.linspace(0, 1, 256)
Levels = NDArray[np.float64]


class RenderTransform(NamedTuple):
    """The pixel operations that convert a frame from one `ImageAdjustment` to another."""

    table: NDArray[np.uint8]
    """The lookup table from input level to output level."""
    colour: float
    """The saturation factor."""
    sharpness: float
    """The weight of the image in an unsharp mask. Below 1 it blurs."""
    radius_px: float

    def apply(self, image: BgrImage) -> BgrImage:
        """Returns a copy of `image` after the lookup table, the saturation factor and the unsharp mask."""
        toned_image = np.asarray(cv2.LUT(image, self.table), np.uint8)
        return self.sharpen(scale_saturation(toned_image, self.colour))

    def measure_stretch(self, histogram: NDArray[np.intp]) -> float:
        """Returns the factor by which the table scales the standard deviation of an image with `histogram`."""
        return _measure_spread(self.table.astype(float), histogram) / _measure_spread(255 * LEVELS, histogram)

    def sharpen(self, image: BgrImage) -> BgrImage:
        """Applies the unsharp mask to `image` in place, and returns it."""
        if self.sharpness != 1:
            blurred_image = cv2.GaussianBlur(image, (5, 5), self.radius_px)
            cv2.addWeighted(image, self.sharpness, blurred_image, 1 - self.sharpness, 0, dst=image)
        return image


def count_levels(image: BgrImage, stride: int = 8) -> NDArray[np.intp]:
    """Returns the 256-bin histogram of all channels, from every `stride`-th row and column."""
    return np.bincount(image[::stride, ::stride].ravel(), minlength=256)


class ResponseModel(NamedTuple):
    """The effect of each image control at 100%, on levels in 0..1. At 50% it has none, and at 0% the opposite effect.

    A `_bend`, in stops, is added at both ends of the range, which makes the two halves unequal.
    """

    gamma_stops: float = 0.15
    gain_stops: float = 0.3
    offset_before_contrast: float = 0.08
    offset_after_contrast: float = 0.08
    contrast_stops: float = 1.1
    contrast_bend: float = 0.0
    pivot: float = 0.5
    pivot_follows_mean: float = 0.2
    colour_stops: float = 1.3
    colour_bend: float = -0.2
    sharpness_stops: float = 1.4
    sharpness_bend: float = 0.0
    sharpness_radius_px: float = 1.0
    colour_follows_tone: float = 1.0
    """1 if brightness and contrast act on each of red, green and blue; 0 if on luma alone."""
    clips_after_contrast: float = 0.0
    """1 if what contrast clips stays flat, though brightness then brings it back into range."""
    curve_after_contrast: float = 0.0
    """The fraction of the gamma and the gain that comes after contrast."""

    def render(
        self, image: BgrImage, settings: ImageAdjustment, capture_settings: ImageAdjustment = NEUTRAL_ADJUSTMENT
    ) -> BgrImage:
        """Predicts how `image`, taken under `capture_settings`, would appear under `settings`.

        Detail that `capture_settings` clipped is not recovered.
        """
        if settings == capture_settings:
            return image
        return self.create_transform(count_levels(image), settings, capture_settings).apply(image)

    def create_transform(
        self,
        histogram: NDArray[np.intp],
        settings: ImageAdjustment,
        capture_settings: ImageAdjustment = NEUTRAL_ADJUSTMENT,
    ) -> RenderTransform:
        """Returns the transform from `capture_settings` to `settings` for a frame with `histogram`, or a crop of it."""
        table = np.rint(255 * self.map_levels(LEVELS, histogram / histogram.sum(), settings, capture_settings))
        colour = self._get_colour_factor(settings) / self._get_colour_factor(capture_settings)
        sharpness = self._get_sharpness_factor(settings) / self._get_sharpness_factor(capture_settings)
        transform = RenderTransform(table.astype(np.uint8), colour, sharpness, max(self.sharpness_radius_px, 0.4))
        if self.colour_follows_tone == 1:
            return transform
        colour_correction = transform.measure_stretch(histogram) ** (self.colour_follows_tone - 1)
        return transform._replace(colour=colour * colour_correction)

    def map_levels(
        self, levels: Levels, weights: Levels, settings: ImageAdjustment, capture_settings: ImageAdjustment
    ) -> Levels:
        """Converts `levels` from `capture_settings` to `settings`. `weights` is each level's fraction of the image."""
        neutral_levels = self._invert_tone(levels, weights, capture_settings)
        return self._apply_tone(neutral_levels, weights, settings).clip(0, 1)

    def _apply_tone(self, levels: Levels, weights: Levels, settings: ImageAdjustment) -> Levels:
        """Applies the brightness and contrast of `settings` to `levels` that were taken under neutral settings."""
        brightness = to_signed_fraction(settings.brightness)
        late_fraction = _clamp_fraction(self.curve_after_contrast)
        curved = self._apply_curve(levels, (1 - late_fraction) * brightness)
        brightened = curved + self.offset_before_contrast * brightness
        pivot = self.pivot + self.pivot_follows_mean * (weights @ brightened - self.pivot)
        stretched = pivot + self._get_contrast_factor(settings) * (brightened - pivot)
        stretched += _clamp_fraction(self.clips_after_contrast) * (stretched.clip(0, 1) - stretched)
        return self._apply_curve(stretched, late_fraction * brightness) + self.offset_after_contrast * brightness

    def _invert_tone(self, levels: Levels, weights: Levels, settings: ImageAdjustment) -> Levels:
        """Returns the neutral levels that `_apply_tone` maps to `levels`, ignoring clipping."""
        brightness = to_signed_fraction(settings.brightness)
        contrast = self._get_contrast_factor(settings)
        late_fraction = _clamp_fraction(self.curve_after_contrast)
        stretched = self._invert_curve(levels - self.offset_after_contrast * brightness, late_fraction * brightness)
        # The pivot depends on the mean before contrast, which is solved for from the mean after it.
        mean_gain = max(contrast + self.pivot_follows_mean * (1 - contrast), 0.05)
        mean_offset = (weights @ stretched - self.pivot) / mean_gain
        pivot = self.pivot + self.pivot_follows_mean * mean_offset
        curved = pivot + (stretched - pivot) / contrast - self.offset_before_contrast * brightness
        return self._invert_curve(curved, (1 - late_fraction) * brightness)

    def _apply_curve(self, levels: Levels, brightness: float) -> Levels:
        """Applies the gamma and then the gain for `brightness`, which is in -1..1."""
        exponent = 2 ** (-self.gamma_stops * brightness)
        gain = 2 ** (self.gain_stops * brightness)
        return np.asarray(_apply_signed_power(levels, exponent) * gain)

    def _invert_curve(self, levels: Levels, brightness: float) -> Levels:
        """Returns the levels that `_apply_curve` maps to `levels`."""
        gain = 2 ** (self.gain_stops * brightness)
        return _apply_signed_power(levels / gain, 2 ** (self.gamma_stops * brightness))

    def _get_contrast_factor(self, settings: ImageAdjustment) -> float:
        """Returns the contrast multiplier that this response model applies under `settings`, which is 1 at 50%."""
        return _calculate_factor(settings.contrast, self.contrast_stops, self.contrast_bend)

    def _get_colour_factor(self, settings: ImageAdjustment) -> float:
        """Returns the saturation multiplier that this response model applies under `settings`, which is 1 at 50%."""
        return _calculate_factor(settings.colour, self.colour_stops, self.colour_bend)

    def _get_sharpness_factor(self, settings: ImageAdjustment) -> float:
        """Returns the unsharp mask weight that this response model applies under `settings`, which is 1 at 50%."""
        return _calculate_factor(settings.sharpness, self.sharpness_stops, self.sharpness_bend)


def sample_response(rng: np.random.Generator) -> ResponseModel:
    """Returns a `ResponseModel` with random parameters: how a plausible camera's image controls transform frames."""
    gamma, gain, before, after = rng.dirichlet([0.4] * 4) * rng.uniform(0.7, 1.4)
    return ResponseModel(
        gamma_stops=1.0 * gamma,
        gain_stops=1.3 * gain,
        offset_before_contrast=0.33 * before,
        offset_after_contrast=0.33 * after,
        contrast_stops=rng.uniform(0.7, 1.8),
        contrast_bend=rng.uniform(-0.3, 0.2),
        pivot=rng.uniform(0.42, 0.55),
        pivot_follows_mean=float(rng.random() < 0.35),
        colour_stops=rng.uniform(0.8, 2.0),
        colour_bend=rng.uniform(-0.7, 0.0),
        sharpness_stops=rng.uniform(0.8, 2.2),
        sharpness_bend=rng.uniform(-0.4, 0.2),
        sharpness_radius_px=rng.uniform(0.6, 1.8),
    )


def to_signed_fraction(percent: int) -> float:
    """Maps a control's value from 0..100 percent to -1..1."""
    return (percent - 50) / 50


def _calculate_factor(percent: int, stops: float, bend: float) -> float:
    """Returns the multiplier of a control at `percent`, whose logarithm has the slope `stops` and curvature `bend`."""
    position = to_signed_fraction(percent)
    return float(2 ** (stops * position + bend * position**2))


def _clamp_fraction(value: float) -> float:
    """Limits a fitted parameter to 0..1."""
    return min(max(value, 0), 1)


def _measure_spread(levels: Levels, histogram: NDArray[np.int64]) -> float:
    """Returns the standard deviation of `levels`, weighted by `histogram`, plus 1 so that it is never zero."""
    return float(np.sqrt(np.cov(levels, fweights=histogram, ddof=0)) + 1)


def _apply_signed_power(levels: Levels, exponent: float) -> Levels:
    """Raises the magnitude of `levels` to `exponent`, and keeps the sign.

    The inverse of an imperfect model maps some levels below zero. With the sign, the forward model restores them.
    """
    if exponent == 1:
        return levels
    return np.asarray(np.sign(levels) * np.abs(levels) ** exponent)
