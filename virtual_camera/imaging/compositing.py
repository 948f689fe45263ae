"""Composites a moving subject in linear light, so that its motion blur precedes the sensor's clipping."""

import math

import cv2
import numpy as np

LENS_BLUR_PX = 0.5
"""The standard deviation of a typical lens's point spread function."""


def composite_subject(
    radiance: np.ndarray,
    subject_radiance: np.ndarray,
    centre_px: tuple[float, float],
    blur_px: tuple[float, float] = (0.0, 0.0),
    lens_blur_px: float = LENS_BLUR_PX,
) -> None:
    """Draws the rectangle `subject_radiance` into `radiance` in place. Both are linear float32 BGR, and unclipped.

    `centre_px` is (x, y), and `blur_px` is the subject's displacement in x and y while the shutter is open. Any part
    outside `radiance` is omitted.
    """
    kernel = _create_blur_kernel(blur_px, lens_blur_px)
    margin_y, margin_x = (side // 2 for side in kernel.shape)
    height, width = subject_radiance.shape[:2]
    layer = np.zeros((height + 2 * margin_y, width + 2 * margin_x, 4), np.float32)
    subject_region = layer[margin_y : margin_y + height, margin_x : margin_x + width]
    subject_region[..., :3] = subject_radiance
    subject_region[..., 3] = 1
    left = round(centre_px[0] - width / 2) - margin_x
    top = round(centre_px[1] - height / 2) - margin_y
    target = radiance[max(top, 0) : max(top + layer.shape[0], 0), max(left, 0) : max(left + layer.shape[1], 0)]
    if not target.size:
        return
    # Large kernels are applied through a Fourier transform, whose rounding errors may be negative.
    blurred_layer = np.maximum(cv2.filter2D(layer, -1, kernel, borderType=cv2.BORDER_CONSTANT), 0)
    visible_layer = blurred_layer[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
    target *= np.maximum(1 - visible_layer[..., 3:], 0)
    target += visible_layer[..., :3]


def _create_blur_kernel(blur_px: tuple[float, float], lens_blur_px: float) -> np.ndarray:
    """Returns a normalized kernel with odd sides: the line segment `blur_px`, convolved with the lens's Gaussian."""
    sample_count = 2 * math.ceil(math.hypot(*blur_px)) + 1
    path_fractions = (np.arange(sample_count) + 0.5) / sample_count - 0.5
    deviation_px = max(lens_blur_px, 0.25)
    profiles = []
    for length_px in blur_px:
        radius_px = math.ceil(abs(length_px) / 2 + 3 * deviation_px)
        distances_px = np.arange(-radius_px, radius_px + 1) - length_px * path_fractions[:, None]
        profile = np.exp(-0.5 * (distances_px / deviation_px) ** 2)
        profiles.append(profile / profile.sum(axis=1, keepdims=True))
    column_profiles, row_profiles = profiles
    return np.asarray(row_profiles.T @ column_profiles / sample_count, np.float32)
