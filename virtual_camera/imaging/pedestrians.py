"""Synthetic person-shaped sprites, which add motion of a known speed to any footage."""

import cv2
import numpy as np

from virtual_camera.imaging.sprites import Sprite

PEDESTRIAN_COUNT = 3
HEIGHT_FRACTION_RANGE = (0.22, 0.36)
"""The heights of the farthest and the nearest pedestrian, as fractions of the frame's height."""
FOOT_ROW_FRACTION_RANGE = (0.45, 0.97)
"""The vertical positions of their feet, as fractions of the frame's height."""
CANVAS_WIDTH_PX = 80
CANVAS_HEIGHT_PX = 200
TEXTURE_CELL_PX = 10
TEXTURE_DEVIATION_LEVELS = 22
SKIN_COLOUR = (120, 150, 200)
LEG_LINES = (((33, 105), (17, 191)), ((47, 105), (62, 191)))
ARM_LINES = (((22, 42), (8, 102)), ((58, 42), (72, 102)))


def create_pedestrians(frame_width_px: int, frame_height_px: int, heights_per_s: float, seed: int = 0) -> list[Sprite]:
    """Returns pedestrian sprites, farthest first, that move in alternating directions at `heights_per_s`."""
    rng = np.random.default_rng(seed)
    height_fractions = np.linspace(*HEIGHT_FRACTION_RANGE, PEDESTRIAN_COUNT)
    foot_row_fractions = np.linspace(*FOOT_ROW_FRACTION_RANGE, PEDESTRIAN_COUNT)
    sprites = []
    for index in range(PEDESTRIAN_COUNT):
        height_px = max(round(height_fractions[index] * frame_height_px), 1)
        width_px = max(round(height_px * CANVAS_WIDTH_PX / CANVAS_HEIGHT_PX), 1)
        pixels = cv2.resize(draw_pedestrian(rng), (width_px, height_px), interpolation=cv2.INTER_AREA)
        left_px = int(frame_width_px * (index + rng.uniform(0.2, 0.6)) / PEDESTRIAN_COUNT)
        top_px = max(round(foot_row_fractions[index] * frame_height_px) - height_px, 0)
        velocity_px_per_s = (-1) ** index * heights_per_s * height_px
        sprites.append(Sprite(np.asarray(pixels, np.uint8), left_px, top_px, velocity_px_per_s))
    return sprites


def draw_pedestrian(rng: np.random.Generator) -> np.ndarray:
    """Draws a pedestrian in random clothes, and returns the canvas as premultiplied blue, green, red and alpha."""
    canvas = np.zeros((CANVAS_HEIGHT_PX, CANVAS_WIDTH_PX, 4), np.uint8)
    trouser_colour = (*rng.integers(20, 80, 3).tolist(), 255)
    jacket_colour = (*rng.permutation([40, 110, 210]).tolist(), 255)
    for start, end in LEG_LINES:
        cv2.line(canvas, start, end, trouser_colour, 17)
    for start, end in ARM_LINES:
        cv2.line(canvas, start, end, jacket_colour, 12)
    cv2.rectangle(canvas, (21, 33), (59, 110), jacket_colour, cv2.FILLED)
    cv2.ellipse(canvas, (40, 16), (13, 17), 0, 0, 360, (*SKIN_COLOUR, 255), cv2.FILLED)
    cell_counts = (CANVAS_HEIGHT_PX // TEXTURE_CELL_PX, CANVAS_WIDTH_PX // TEXTURE_CELL_PX)
    texture = np.kron(rng.normal(0, TEXTURE_DEVIATION_LEVELS, cell_counts), np.ones((TEXTURE_CELL_PX, TEXTURE_CELL_PX)))
    canvas[..., :3] = (canvas[..., :3] + texture[..., None]).clip(0, canvas[..., 3:])
    return canvas
