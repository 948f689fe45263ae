"""Renders frames in which plates move on simple vehicles, for the tests of the plate locator and plate tracks."""

from dataclasses import dataclass

import cv2
import numpy as np

from camtuner.core.imaging.images import DISPLAY_GAMMA
from virtual_camera.imaging.compositing import composite_subject
from virtual_camera.imaging.plates import composite_plate, render_plate

WIDTH_PX = 640
HEIGHT_PX = 360


@dataclass(frozen=True)
class MovingPlate:
    """A plate that moves uniformly in space. Its centre, width and velocity in the image are those at time 0."""

    centre_px: tuple[float, float]
    velocity_px_per_s: tuple[float, float] = (0.0, 0.0)
    width_px: int = 80
    level: float = 0.6
    """The linear level of its ground, where 1 is the clipping point."""
    approach_rate_per_s: float = 0.0
    """The fraction of its distance from the camera that it covers in a second."""
    seed: int = 0
    region: str = "eu"


def render_frame(
    plates, time_s=0.0, *, scene_level=0.15, noise_level=2.0, shutter_s=0.0, size_px=(WIDTH_PX, HEIGHT_PX)
):
    """Returns a BGR frame of `plates` at `time_s`, on a textured background whose linear level is `scene_level`."""
    texture = np.random.default_rng(0).uniform(0.4, 1.6, (18, 32, 3)).astype(np.float32)
    radiance = scene_level * cv2.resize(texture, size_px)
    for plate in plates:
        scale = 1 / (1 - plate.approach_rate_per_s * time_s)
        centre_px = np.add(plate.centre_px, np.multiply(plate.velocity_px_per_s, time_s * scale))
        blur_px = np.multiply(plate.velocity_px_per_s, shutter_s)
        width_px = round(plate.width_px * scale)
        bumper = np.full((round(0.8 * width_px), 2 * width_px, 3), 0.3 * scene_level, np.float32)
        composite_subject(radiance, bumper, centre_px, blur_px)
        rendered_plate = render_plate(np.random.default_rng(plate.seed), width_px, plate.region)
        composite_plate(radiance, rendered_plate, centre_px, plate.level, blur_px)
    noise = np.random.default_rng(round(1000 * time_s)).standard_normal((*radiance.shape[:2], 1), np.float32)
    return (255 * radiance ** (1 / DISPLAY_GAMMA) + noise_level * noise).clip(0, 255).astype(np.uint8)
