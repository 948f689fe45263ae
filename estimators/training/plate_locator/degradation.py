"""Converts linear grey radiance to a camera's frame, with randomised blur, noise, tone curve and compression.

`Sensor` models one camera with auto-exposure. The locator needs the opposite: a different camera for every
training image, in under a millisecond, with the noise chosen relative to the plate's level.
"""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.sampling import sample_log_uniform

Radiance = NDArray[np.float32]
"""A grey image in linear light, where 1 is the clipping point."""
Levels = NDArray[np.uint8]

NOISE_BANK_SIZE = 1 << 22


def apply_motion_blur(radiance: Radiance, length_px: float, angle_rad: float) -> Radiance:
    """Returns `radiance` averaged along a line of `length_px` at `angle_rad` to the horizontal."""
    if length_px < 1:
        return radiance
    offsets = np.linspace(-0.5, 0.5, int(4 * length_px))[:, None] * length_px
    points = np.rint(offsets * (math.sin(angle_rad), math.cos(angle_rad))).astype(int)
    radii = np.abs(points).max(0)
    kernel = np.zeros(2 * radii + 1, np.float32)
    np.add.at(kernel, tuple((points + radii).T), 1 / len(points))
    return np.asarray(cv2.filter2D(radiance, -1, kernel), np.float32)


def apply_gaussian_blur(radiance: Radiance, sigma_px: float) -> Radiance:
    """Returns `radiance` blurred by a Gaussian of `sigma_px`."""
    return np.asarray(cv2.GaussianBlur(radiance, (2 * math.ceil(2.5 * sigma_px) + 1,) * 2, sigma_px), np.float32)


def capture_levels(radiance: Radiance, white_level: float, relative_noise: float, rng: np.random.Generator) -> Levels:
    """Returns the grey frame that a random camera delivers for `radiance`.

    The noise has a standard deviation of `relative_noise` times `white_level` at a radiance of `white_level`.
    """
    radiance = apply_gaussian_blur(radiance, sample_log_uniform(0.3, 1.3, rng))
    if rng.random() < 0.5:
        height, width = radiance.shape
        small_radiance = cv2.resize(radiance, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
        glare = apply_gaussian_blur(np.asarray(small_radiance, np.float32), rng.uniform(0.7, 4))
        radiance = radiance + cv2.resize(glare, (width, height)) * np.float32(sample_log_uniform(0.003, 0.08, rng))
    read_fraction = sample_log_uniform(0.003, 0.7, rng)
    variances = radiance.clip(0) * ((1 - read_fraction) * white_level) + read_fraction * white_level**2
    start_index = rng.integers(NOISE_BANK_SIZE - radiance.size)
    noise = _get_noise_bank()[start_index : start_index + radiance.size].reshape(radiance.shape)
    if rng.random() < 0.5:
        noise = 1.6 * apply_gaussian_blur(noise, rng.uniform(0.5, 1.2))
    signal = (radiance + relative_noise * np.sqrt(variances) * noise).clip(1e-7, 1)
    tones = np.asarray(signal ** (1 / rng.uniform(1.7, 2.6)), np.float32)
    if rng.random() < 0.35:
        tones = apply_gaussian_blur(tones, rng.uniform(0.5, 1.0 + 3 * relative_noise))
    if rng.random() < 0.35:
        tones = tones + rng.uniform(0.3, 1.5) * (tones - apply_gaussian_blur(tones, rng.uniform(0.8, 2)))
    black_level = rng.uniform(-8, 50) * rng.random() ** 3
    clipping_level = 255.0 if rng.random() < 0.7 else rng.uniform(215, 290)
    levels = (black_level + 0.5 + (clipping_level - black_level) * tones).clip(0, 255).astype(np.uint8)
    jpeg = encode_jpeg(levels, int(rng.integers(30, 98)))
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8)


@cache
def _get_noise_bank() -> Radiance:
    """Returns standard normal samples, since slicing them is much faster than generating new ones."""
    return np.random.default_rng(0).standard_normal(NOISE_BANK_SIZE, np.float32)
