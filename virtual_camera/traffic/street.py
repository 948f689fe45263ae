"""Draws an empty street, as the background of traffic when there is no footage."""

from pathlib import Path

import cv2
import numpy as np

from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import BgrImage

FOOTAGE_SIZE_PX = (960, 540)
KERB_ROW_FRACTION = 0.35
BUILDING_COUNT = 6
TEXTURE_DEVIATIONS_LEVELS = {2: 4.0, 8: 5.0, 40: 7.0}
"""The standard deviation of the surface texture, by the size of its cells in pixels."""


def create_street_footage(directory: Path) -> Footage:
    """Writes an image of an empty street to `directory`, and returns it as footage."""
    path = directory / "street.png"
    cv2.imwrite(str(path), draw_street(*FOOTAGE_SIZE_PX, np.random.default_rng(0)))
    return Footage(path)


def draw_street(width_px: int, height_px: int, rng: np.random.Generator) -> BgrImage:
    """Returns a textured road with lane markings, in front of a row of random buildings."""
    image = np.full((height_px, width_px, 3), rng.uniform(85, 120), np.float32)
    kerb_row = round(KERB_ROW_FRACTION * height_px)
    building_width = width_px // BUILDING_COUNT + 1
    for left in range(0, width_px, building_width):
        image[:kerb_row, left : left + building_width] = rng.uniform(80, 190) * rng.uniform(0.8, 1.1, 3)
        for window_index in range(2):
            window_left = left + (1 + 3 * window_index) * building_width // 7
            window_box = (window_left, kerb_row // 5, 2 * building_width // 7, kerb_row // 3)
            cv2.rectangle(image, window_box, (rng.uniform(30, 80),) * 3, cv2.FILLED)
    image[kerb_row : kerb_row + height_px // 20] = 160
    for left in range(0, width_px, building_width):
        marking_box = (left, height_px * 9 // 10, building_width // 2, height_px // 60 + 1)
        cv2.rectangle(image, marking_box, (205, 205, 205), cv2.FILLED)
    for cell_px, deviation_levels in TEXTURE_DEVIATIONS_LEVELS.items():
        cells = rng.normal(0, deviation_levels, (height_px // cell_px + 1, width_px // cell_px + 1))
        image += cv2.resize(cells, (width_px, height_px), interpolation=cv2.INTER_CUBIC)[..., None]
    return image.clip(0, 255).astype(np.uint8)
