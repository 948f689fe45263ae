"""Subjects in continuous horizontal motion. One velocity gives both a subject's position and its motion blur."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.images import BgrImage


@dataclass(frozen=True, eq=False)
class Sprite:
    """An image of one subject, with transparency, that moves horizontally at a constant velocity."""

    pixels: NDArray[np.uint8]
    """Height x width x 4: blue, green and red, each premultiplied by alpha, and then alpha."""
    left_px: int
    """The position of the left edge at time 0."""
    top_px: int
    velocity_px_per_s: float
    """The horizontal velocity, which is positive to the right."""

    @classmethod
    def create(
        cls, image: BgrImage, alpha: np.ndarray, left_px: int, top_px: int, velocity_px_per_s: float
    ) -> "Sprite":
        """Creates a sprite from a BGR `image` and its opacity `alpha`, which runs from 0 to 255."""
        pixels = cv2.cvtColor(np.dstack([image, alpha]), cv2.COLOR_RGBA2mRGBA)
        return cls(np.asarray(pixels, np.uint8), left_px, top_px, velocity_px_per_s)

    def get_left_px(self, time_s: float, frame_width_px: int) -> float:
        """Returns the position of the left edge at `time_s`.

        A sprite that exits the frame re-enters on the other side.
        """
        width_px: int = self.pixels.shape[1]
        right_px = self.left_px + width_px + self.velocity_px_per_s * time_s
        return right_px % (frame_width_px + width_px) - width_px


def draw_sprites(background: BgrImage, sprites: Iterable[Sprite], time_s: float, blur_time_s: float) -> BgrImage:
    """Returns a new image, in which each sprite is averaged over the `blur_time_s` that is centred on `time_s`.

    Later sprites occlude earlier ones. The rows of every sprite must lie inside `background`.
    """
    image = background.copy()
    for sprite in sprites:
        _draw_sprite(image, sprite, time_s, blur_time_s)
    return image


def blur_layer(
    pixels: np.ndarray, left_px: float, path_length_px: float, frame_width_px: int
) -> tuple[int, np.ndarray]:
    """Blurs the premultiplied four-channel `pixels` along a horizontal path whose middle puts them at `left_px`.

    Returns the first column of the frame that the result covers, and its part inside the frame, which may be empty.
    """
    rounded_left_px = round(left_px)
    kernel = _create_kernel(min(path_length_px, 2 * frame_width_px), left_px - rounded_left_px)
    margin_px = kernel.size // 2
    padded_left_px = rounded_left_px - margin_px
    start_px = max(padded_left_px, 0)
    stop_px = min(rounded_left_px + pixels.shape[1] + margin_px, frame_width_px)
    if start_px >= stop_px:
        return 0, pixels[:, :0]
    padded = cv2.copyMakeBorder(pixels, 0, 0, margin_px, margin_px, cv2.BORDER_CONSTANT, value=(0, 0, 0, 0))
    blurred = cv2.filter2D(padded, -1, kernel, borderType=cv2.BORDER_CONSTANT)
    return start_px, blurred[:, start_px - padded_left_px : stop_px - padded_left_px]


def _draw_sprite(image: BgrImage, sprite: Sprite, time_s: float, blur_time_s: float) -> None:
    """Composites `sprite` onto `image` in place, at its position at `time_s` and with `blur_time_s` of motion blur."""
    frame_width_px = image.shape[1]
    left_px = sprite.get_left_px(time_s, frame_width_px)
    path_length_px = abs(sprite.velocity_px_per_s) * blur_time_s
    start_px, visible = blur_layer(sprite.pixels, left_px, path_length_px, frame_width_px)
    if not visible.size:
        return
    region = image[sprite.top_px : sprite.top_px + len(visible), start_px : start_px + visible.shape[1]]
    transparency = cv2.cvtColor(255 - visible[..., 3], cv2.COLOR_GRAY2BGR)
    transmitted = cv2.multiply(region, transparency, scale=1 / 255)
    region[:] = cv2.add(transmitted, cv2.cvtColor(visible, cv2.COLOR_BGRA2BGR))


def _create_kernel(path_length_px: float, shift_px: float) -> np.ndarray:
    """Returns a one-row box filter that also shifts its input to the right by the sub-pixel `shift_px`."""
    half_width_px = max(path_length_px, 1) / 2
    radius_px = math.ceil(half_width_px)
    distances_px = np.abs(np.arange(-radius_px, radius_px + 1) + shift_px)
    weights = (half_width_px + 0.5 - distances_px).clip(0, 1)
    return np.asarray(weights / weights.sum(), np.float32)[None]
