"""Draws the fronts of vehicles, with headlights and a rendered plate. It needs no data."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import cv2
import numpy as np

from camtuner.core.plates import PLATE_ASPECT_RATIO
from virtual_camera.imaging.plates import RETROREFLECTION_RANGE, compute_plate_radiance, render_plate
from virtual_camera.traffic.carriers import Carrier, to_linear_layer

CANVAS_PLATE_WIDTH_PX = 100
"""The scale of the drawing. The coordinates below are for a plate of this width."""
CANVAS_SIZE_PX = (480, 290)
PLATE_CENTRE_PX = (240, 215)
CABIN_CORNERS_PX = ((135, 5), (345, 5), (385, 95), (95, 95))
WINDSCREEN_CORNERS_PX = ((145, 15), (335, 15), (365, 90), (115, 90))
BODY_CORNERS_PX = ((95, 95), (385, 95), (410, 135), (410, 255), (70, 255), (70, 135))
TYRE_BOXES_PX = ((80, 240, 50, 45), (350, 240, 50, 45))
GRILLE_BOX_PX = (165, 135, 150, 40)
HEADLIGHT_CENTRES_PX = ((115, 152), (365, 152))
HEADLIGHT_AXES_PX = (28, 15)
HEADLIGHT_RADIANCE_RANGE = (20.0, 100.0)
"""The range of a headlight's radiance at night, where a white surface has 1."""
GLARE_FRACTION = 0.02
"""The peak of the glare around a headlight, as a fraction of the headlight's radiance."""
GLARE_DEVIATION_PX = 42
PLATE_REFLECTANCE = 0.75
RETROREFLECTION_SPREAD_STOPS = 0.4
"""The standard deviation of the plates' retroreflection at one site, from their age and angle."""


@dataclass(frozen=True)
class VehicleSource:
    """The `CarrierSource` of vehicles. Their plates are of `region`, or of random regions if that is None."""

    region: str | None = None
    retroreflection: float = 50.0
    """The median level of a plate under infrared light, as a multiple of the scene's mean level."""
    subject: ClassVar[Literal["plate"]] = "plate"
    typical_size_fraction = 0.24
    """A plate width at which most of the vehicle is in view, as a fraction of the height of the view."""
    row_fraction = 0.66
    carrier_width_ratio = CANVAS_SIZE_PX[0] / CANVAS_PLATE_WIDTH_PX
    size_per_height = PLATE_ASPECT_RATIO

    def create_carrier(self, size_px: int, rng: np.random.Generator) -> Carrier:
        """Returns a vehicle of a random colour, whose plate is `size_px` wide and has random text."""
        scale = size_px / CANVAS_PLATE_WIDTH_PX
        layer_size_px = [round(scale * side_px) for side_px in CANVAS_SIZE_PX]
        pixels = cv2.resize(to_linear_layer(_draw_body(rng)), layer_size_px, interpolation=cv2.INTER_AREA)
        lamp_radiance = cv2.resize(_draw_headlights(rng), layer_size_px, interpolation=cv2.INTER_AREA)
        plate = render_plate(rng, size_px, self.region)
        height, width = plate.image.shape[:2]
        left = round(scale * PLATE_CENTRE_PX[0] - width / 2)
        top = round(scale * PLATE_CENTRE_PX[1] - height / 2)
        pixels[top : top + height, left : left + width, :3] = compute_plate_radiance(plate, PLATE_REFLECTANCE)
        retroreflection = self.retroreflection * 2 ** rng.normal(0, RETROREFLECTION_SPREAD_STOPS)
        infrared_gain = float(np.clip(retroreflection, *RETROREFLECTION_RANGE)) / PLATE_REFLECTANCE
        return Carrier(pixels, (left, top, width, height), plate.text, lamp_radiance, infrared_gain)


def _draw_body(rng: np.random.Generator) -> np.ndarray:
    """Returns a vehicle without its plate, as 8-bit BGRA."""
    canvas = np.zeros((*CANVAS_SIZE_PX[::-1], 4), np.uint8)
    paint = (rng.uniform(40, 200) * rng.uniform(0.6, 1.15, 3)).tolist()
    for box in TYRE_BOXES_PX:
        cv2.rectangle(canvas, box, (22, 22, 22, 255), cv2.FILLED)
    for corners in (CABIN_CORNERS_PX, BODY_CORNERS_PX):
        cv2.fillConvexPoly(canvas, np.array(corners), (*paint, 255))
    cv2.fillConvexPoly(canvas, np.array(WINDSCREEN_CORNERS_PX), (60, 52, 45, 255))
    cv2.rectangle(canvas, GRILLE_BOX_PX, (25, 25, 25, 255), cv2.FILLED)
    left, top, width, height = GRILLE_BOX_PX
    for row in range(top + 6, top + height, int(rng.integers(8, 15))):
        cv2.line(canvas, (left + 4, row), (left + width - 4, row), (120, 120, 120, 255), 2)
    for centre in HEADLIGHT_CENTRES_PX:
        cv2.ellipse(canvas, centre, HEADLIGHT_AXES_PX, 0, 0, 360, (215, 215, 215, 255), cv2.FILLED)
    shading = np.linspace(1.1, 0.75, len(canvas), dtype=np.float32)[:, None, None]
    canvas[..., :3] = (canvas[..., :3] * shading).clip(0, 255)
    return canvas


def _draw_headlights(rng: np.random.Generator) -> np.ndarray:
    """Returns the linear radiance of both headlights at night, with the glare that the lens spreads around them."""
    columns, rows = (np.arange(side_px, dtype=np.float32) for side_px in CANVAS_SIZE_PX)
    radiance = np.zeros(CANVAS_SIZE_PX[::-1], np.float32)
    for x, y in HEADLIGHT_CENTRES_PX:
        row_profile = np.exp(-0.5 * ((rows - y) / GLARE_DEVIATION_PX) ** 2)
        column_profile = np.exp(-0.5 * ((columns - x) / GLARE_DEVIATION_PX) ** 2)
        radiance += GLARE_FRACTION * np.outer(row_profile, column_profile)
        cv2.ellipse(radiance, (x, y), HEADLIGHT_AXES_PX, 0, 0, 360, (1,), cv2.FILLED)
    # The glare must reach 0 at the canvas's border, or the border would be visible.
    border_level = radiance[:, 0].max()
    return np.asarray((radiance - border_level).clip(0) * rng.uniform(*HEADLIGHT_RADIANCE_RANGE), np.float32)
