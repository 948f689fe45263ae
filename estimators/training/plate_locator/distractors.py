"""Draws what surrounds or resembles a plate: vehicle fronts, lamps, grilles, text and panels."""

import string

import cv2
import numpy as np

from camtuner.core.sampling import sample_log_uniform
from estimators.training.plate_locator.degradation import Radiance, apply_gaussian_blur

Sprite = tuple[Radiance, Radiance]
"""A reflectance and its opacity, both from 0 to 1."""

VEHICLE_SIZE_PX = (200, 140)


def draw_vehicle(rng: np.random.Generator) -> Sprite:
    """Returns the front or rear of a vehicle, with a window, trim, a grille and lamps, but no plate."""
    width, height = VEHICLE_SIZE_PX
    paint = sample_log_uniform(0.01, 1, rng)
    shading = cv2.resize(rng.random((6, 3), np.float32), VEHICLE_SIZE_PX, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    body = np.asarray(paint * (1 - rng.random() * shading), np.float32)
    cv2.rectangle(body, (25, 5), (width - 25, int(rng.integers(20, 45))), (sample_log_uniform(0.005, 0.3, rng),), -1)
    for _ in range(rng.integers(6)):
        left, top, thickness = rng.integers((0, 45, 1), (50, height, 18)).tolist()
        cv2.rectangle(body, (left, top), (width - left, top + thickness), (sample_log_uniform(0.005, 0.8, rng),), -1)
    if rng.random() < 0.6:
        left, top, grille_height = rng.integers((40, 45, 12), (70, 100, 35)).tolist()
        grille = cv2.resize(draw_grille(rng)[0], (width - 2 * left, grille_height), interpolation=cv2.INTER_AREA)
        body[top : top + grille_height, left : width - left] = grille * rng.uniform(0.1, 0.7)
    if rng.random() < 0.8:
        lamp_x, lamp_y, radius_x, radius_y = rng.integers((18, 45, 8, 5), (35, 85, 20, 13)).tolist()
        lamp_level = sample_log_uniform(0.05, 1, rng)
        for x in (lamp_x, width - lamp_x):
            cv2.ellipse(body, (x, lamp_y), (radius_x, radius_y), 0, 0, 360, (lamp_level,), cv2.FILLED)
    return body, np.ones_like(body)


def draw_grille(rng: np.random.Generator) -> Sprite:
    """Returns a rectangle of regular vertical bars, horizontal bars, or both."""
    height = int(rng.integers(20, 60))
    pattern = np.ones((height, 128), np.float32)
    orientation = rng.integers(3)
    period_px = rng.uniform(4, 18)
    duty_cycle = rng.uniform(0.2, 0.7)
    gap_level = sample_log_uniform(0.01, 0.4, rng)
    if orientation != 0:
        pattern[:, np.arange(128) / period_px % 1 > duty_cycle] = gap_level
    if orientation != 1:
        pattern[np.arange(height) / period_px % 1 > duty_cycle] = gap_level
    return pattern, np.ones_like(pattern)


def draw_lamp(rng: np.random.Generator) -> Sprite:
    """Returns an ellipse, a polygon, or a rectangle that is too tall or too thin for a plate."""
    opacity = np.zeros((96, 96), np.float32)
    shape_index = rng.integers(6)
    if shape_index < 3:
        radius_y = 30 if shape_index == 0 else int(rng.integers(12, 36))
        cv2.ellipse(opacity, (48, 48), (30, radius_y), rng.normal(0, 15), 0, 360, (1,), cv2.FILLED)
    elif shape_index == 3:
        cv2.fillPoly(opacity, [rng.integers(10, 86, (5, 2)).astype(np.int32)], (1,))
    else:
        half_width, half_height = (rng.integers(6, 34), rng.integers(30, 44)) if shape_index == 4 else (44, 3)
        opacity[48 - half_height : 48 + half_height, 48 - half_width : 48 + half_width] = 1
    return np.ones_like(opacity), apply_gaussian_blur(opacity, sample_log_uniform(0.5, 4, rng)) ** 2


def draw_text(rng: np.random.Generator) -> Sprite:
    """Returns a timestamp or a word, as an overlay or a vehicle's livery has it: without a plate's light ground."""
    if is_timestamp := rng.random() < 0.4:
        text = "20{:02}-{:02}-{:02} {:02}:{:02}:{:02}".format(*rng.integers((40, 13, 31, 24, 60, 60)))
    else:
        alphabet = string.ascii_letters if rng.random() < 0.6 else string.ascii_uppercase + string.digits
        text = "".join(rng.choice(list(alphabet + "   "), rng.integers(3, 14))) + "e"
    font = int(rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX]))
    thickness = int(rng.integers(1, 4))
    (width, height), baseline = cv2.getTextSize(text, font, 0.9, thickness)
    mask = np.zeros((height + baseline + 8, width + 8), np.uint8)
    cv2.putText(mask, text, (4, height + 4), font, 0.9, (255,), thickness, cv2.LINE_AA)
    coverage = np.asarray(mask / 255, np.float32)
    style = rng.random()
    if style < 0.25:
        return coverage, np.asarray(cv2.dilate(coverage, np.ones((5, 5), np.uint8)), np.float32)
    if style < 0.5 and is_timestamp:
        return coverage, np.ones_like(coverage)
    return np.full_like(coverage, 1.0 if rng.random() < 0.7 else 0.02), coverage
