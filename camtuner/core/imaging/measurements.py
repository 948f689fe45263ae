"""Measures brightness, contrast, colourfulness and sharpness, at a fixed size so that all resolutions compare."""

from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.images import LUMA_WEIGHTS, BgrImage, Mask, resize_image

WIDTH_PX = 256
HEIGHT_PX = 192
BGR_TO_XYZ = np.array([[0.1805, 0.3576, 0.4124], [0.0722, 0.7152, 0.2126], [0.9505, 0.1192, 0.0193]])
XYZ_TO_DEF = np.array([[0.2053, 0.7125, 0.4670], [1.8537, -1.2797, -0.4429], [-0.3655, 1.0120, -0.6104]])
BGR_TO_DEF = (XYZ_TO_DEF @ BGR_TO_XYZ).astype(np.float32)
LUMA = LUMA_WEIGHTS.astype(np.float32)
BGR_TO_OPPONENTS = np.array([[0, -1, 1], [-1, 0.5, 0.5]], np.float32)


class Measurements(NamedTuple):
    """The four image statistics that form the agent's state in the published method."""

    brightness: float
    """Bezryadin et al. 2007, on the levels as encoded. Black is 0 and white 1.416."""
    contrast: float
    """RMS contrast (Peli 1990): the standard deviation of grey, in 0..1."""
    colour: float
    """Hasler and Suesstrunk 2003, on 0..255. A grey image gives 0."""
    sharpness: float
    """De and Masilamani 2013: the fraction of Fourier coefficients above a thousandth of the largest."""


def measure_image(image: BgrImage, mask: Mask | None = None) -> Measurements:
    """Measures `image` at the fixed size. Pixels outside `mask` are excluded, unless that would leave none."""
    thumbnail = resize_image(image, WIDTH_PX, HEIGHT_PX).astype(np.float32) / 255
    pixels = thumbnail.reshape(-1, 3)
    if mask is not None:
        excluded_fraction = cv2.resize((~mask).astype(np.float32), (WIDTH_PX, HEIGHT_PX), interpolation=cv2.INTER_AREA)
        is_excluded = excluded_fraction > 0
        if not is_excluded.all():
            pixels = thumbnail[~is_excluded]
            thumbnail[is_excluded] = pixels.mean(0)
    values = _calculate_measurements(np.ascontiguousarray(pixels.T), thumbnail @ LUMA)
    return Measurements(*values.tolist())


def measure_unscaled(images: BgrImage) -> np.ndarray:
    """Measures a batch of images without resizing them. The result has the batch axes, then the four measurements."""
    channels = np.ascontiguousarray(np.moveaxis(images, -1, -3)).reshape(*images.shape[:-3], 3, -1)
    levels = channels / np.float32(255)
    grey_images = (LUMA @ levels).reshape(images.shape[:-1])
    return _calculate_measurements(levels, grey_images)


def measure_colourfulness(pixels: np.ndarray) -> float:
    """Returns the colourfulness of BGR triples in 0..255, in an array of any shape."""
    return float(_calculate_colourfulness(pixels.reshape(-1, 3).T))


def _calculate_measurements(channels: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Returns the fields of `Measurements` along the last axis.

    The last axes of `channels` are colour x pixel, and those of `grey` are row x column. Both are in 0..1.
    """
    spectrum = np.abs(np.fft.fft2(grey))
    brightness = np.linalg.norm(BGR_TO_DEF @ channels, axis=-2).mean(-1)
    contrast = (LUMA @ channels).std(-1)
    colourfulness = 255 * _calculate_colourfulness(channels)
    sharpness = (spectrum > spectrum.max((-2, -1), keepdims=True) / 1000).mean((-2, -1))
    return np.stack([brightness, contrast, colourfulness, sharpness], axis=-1)


def _calculate_colourfulness(channels: np.ndarray) -> np.ndarray:
    """Returns Hasler and Suesstrunk's metric, on the scale of `channels`, whose last axes are colour x pixel."""
    opponents = BGR_TO_OPPONENTS @ channels
    return np.asarray(np.linalg.norm(opponents.std(-1), axis=-1) + 0.3 * np.linalg.norm(opponents.mean(-1), axis=-1))
