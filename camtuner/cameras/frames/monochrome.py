"""Detects infrared frames, which are evidence of the active profile."""

import numpy as np

from camtuner.core.imaging.images import BgrImage

SAMPLE_STRIDE_PX = 8
CHROMA_PERCENTILE = 75
"""The percentile of the pixels' chroma that is tested.

A coloured overlay or privacy mask covers less than the remaining quarter of a frame.
"""
MAX_MONOCHROME_CHROMA = 1
MIN_COLOUR_CHROMA = 4
"""The minimum chroma of a colour frame, in 8-bit levels.

The gap to `MAX_MONOCHROME_CHROMA` keeps a pale scene from alternating between the two results.
"""


def detect_monochrome(image: BgrImage) -> bool | None:
    """Returns whether the BGR `image` is monochrome, or None if it is too pale, dark or bright to tell."""
    pixels = image[::SAMPLE_STRIDE_PX, ::SAMPLE_STRIDE_PX].reshape(-1, 3)
    maximum = pixels.max(axis=1)
    minimum = pixels.min(axis=1)
    is_unclipped = (maximum > MIN_COLOUR_CHROMA) & (minimum < 255 - MIN_COLOUR_CHROMA)
    if 100 * is_unclipped.mean() < 100 - CHROMA_PERCENTILE:
        return None
    chroma = np.percentile((maximum - minimum)[is_unclipped], CHROMA_PERCENTILE)
    if MAX_MONOCHROME_CHROMA < chroma < MIN_COLOUR_CHROMA:
        return None
    return bool(chroma <= MAX_MONOCHROME_CHROMA)
