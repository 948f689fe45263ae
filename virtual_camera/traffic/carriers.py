"""Defines the image of a carrier: a vehicle or a person, with the plate or the face that is to be recognized."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from virtual_camera.imaging.compositing import LENS_BLUR_PX
from virtual_camera.imaging.weather import TO_LINEAR, Weather

FULL_LAMP_EXPOSURE_S = 1.0
"""The `required_exposure_s` at which `Carrier.lamp_radiance` applies unscaled, and above which it grows no further."""


@dataclass(frozen=True, eq=False)
class Carrier:
    """The layers of one vehicle or person, in linear light. All of them have the same height and width."""

    pixels: np.ndarray
    """Float32 blue, green and red, each premultiplied by alpha, and then alpha. White and opaque are 1."""
    subject_box: tuple[int, int, int, int]
    """The left, top, width and height of the plate or the face in `pixels`."""
    label: str
    """The plate's text, or the name of the face's identity."""
    lamp_radiance: np.ndarray | None = None
    """The light of the headlights and their glare at night, in one channel."""
    infrared_gain: float | None = None
    """The factor on a retroreflective subject's `pixels` under infrared light, per unit of the scene's mean level."""

    def compute_radiance(self, weather: Weather, scene_level: float) -> np.ndarray:
        """Returns `pixels` with the lamps and the retroreflection in `weather`, blurred by the lens and unclipped.

        `scene_level` is the mean linear level of the background.
        """
        radiance = self.pixels.copy()
        if weather.is_infrared and self.infrared_gain:
            left, top, width, height = self.subject_box
            radiance[top : top + height, left : left + width, :3] *= self.infrared_gain * scene_level
        if self.lamp_radiance is not None:
            # Radiance is relative to the ambient light, so a lamp of constant power is negligible by day.
            lamp_levels = self.lamp_radiance * min(weather.required_exposure_s / FULL_LAMP_EXPOSURE_S, 1)
            radiance += cv2.merge([lamp_levels] * 3 + [np.zeros_like(lamp_levels)])
        return np.asarray(cv2.GaussianBlur(radiance, (3, 3), LENS_BLUR_PX))


class CarrierSource(Protocol):
    """Draws random carriers of one kind. A size is a plate's width or a face's height."""

    @property
    def row_fraction(self) -> float:
        """The mean vertical position of the subject's centre, as a fraction of the view's height."""

    @property
    def carrier_width_ratio(self) -> float:
        """The width of a carrier's layers, as a multiple of the size."""

    @property
    def size_per_height(self) -> float:
        """The ratio of the size to the subject height in which speeds are measured."""

    def create_carrier(self, size_px: int, rng: np.random.Generator) -> Carrier:
        """Returns a random carrier whose subject has the size `size_px`, and is centred horizontally in it."""


def to_linear_layer(canvas: np.ndarray) -> np.ndarray:
    """Converts an 8-bit BGRA `canvas`, whose colours are not premultiplied, to the format of `Carrier.pixels`."""
    alpha = canvas[..., 3:] * np.float32(1 / 255)
    return np.dstack([TO_LINEAR[canvas[..., :3]] * alpha, alpha])
