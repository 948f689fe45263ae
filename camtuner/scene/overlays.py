"""Finds the parts of an image that the camera's controls do not affect: privacy masks and text overlays."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.config.camera import Region
from camtuner.core.imaging.images import BgrImage, Mask, to_grey

SAMPLE_STRIDE_PX = 4
LEVEL_TOLERANCE = 2
"""The maximum difference in grey level at which a pixel counts as unchanged."""
MAX_OVERLAY_FRACTION = 0.7
"""The maximum fraction of the image that overlays may cover. A write must change the rest to reveal them."""


class OverlayDetector:
    """Locates one camera's overlays. Its state includes part of an image, so it is never written to disk."""

    def __init__(self) -> None:
        self._constant_mask: Mask = np.zeros((0, 0), bool)
        self._reference_levels: NDArray[np.int16] = np.zeros((0, 0), np.int16)

    def fit_mask(self, before: Sequence[BgrImage], after: Sequence[BgrImage]) -> None:
        """Records as overlays the pixels that are constant in all images `before` and `after` a write.

        Does nothing if the write changed too little of the image.
        """
        samples = np.stack([_sample_levels(image) for image in (*before, *after)])
        level_change = np.abs(samples[: len(before)].mean(0) - samples[len(before) :].mean(0))
        if (level_change > 3 * LEVEL_TOLERANCE).mean() > 1 - MAX_OVERLAY_FRACTION:
            # Opening removes isolated pixels whose level the write left unchanged by coincidence.
            self._constant_mask = _apply_morphology(np.ptp(samples, axis=0) <= LEVEL_TOLERANCE, cv2.MORPH_OPEN)
            self._reference_levels = samples[-1]

    def find_mask(self, image: BgrImage) -> Mask | None:
        """Returns a mask that is true on the overlays in `image`, or None if they cover none or nearly all of it."""
        levels = _sample_levels(image)
        height, width = image.shape[:2]
        if levels.shape != self._constant_mask.shape:
            return None
        # The controls do not affect a clipped sky either, but it stops counting as an overlay once its level changes.
        unchanged_mask = self._constant_mask & (np.abs(levels - self._reference_levels) <= LEVEL_TOLERANCE)
        # Closing includes the digits of a clock, which change inside a constant background.
        overlay_mask = _apply_morphology(unchanged_mask, cv2.MORPH_CLOSE, kernel_size=7)
        if not 0 < overlay_mask.mean() < 0.98:
            return None
        return overlay_mask.repeat(SAMPLE_STRIDE_PX, 0).repeat(SAMPLE_STRIDE_PX, 1)[:height, :width]


def create_interest_mask(ignored_regions: Sequence[Region], image: BgrImage) -> Mask | None:
    """Returns a mask of `image` that is false in `ignored_regions`.

    Returns None, which stands for the whole image, if there are no such regions or they leave at most 2% of it.
    """
    if not ignored_regions:
        return None
    height, width = image.shape[:2]
    mask = np.ones((height, width), bool)
    for region in ignored_regions:
        rows = slice(region.top * height // 100, region.bottom * height // 100)
        columns = slice(region.left * width // 100, region.right * width // 100)
        mask[rows, columns] = False
    return mask if mask.mean() > 0.02 else None


def _sample_levels(image: BgrImage) -> NDArray[np.int16]:
    """Returns the grey level of every `SAMPLE_STRIDE_PX`-th row and column of `image`."""
    return to_grey(image)[::SAMPLE_STRIDE_PX, ::SAMPLE_STRIDE_PX].astype(np.int16)


def _apply_morphology(mask: Mask, operation: int, kernel_size: int = 3) -> Mask:
    """Applies an OpenCV `operation`, such as `cv2.MORPH_OPEN`, to `mask` with a square kernel."""
    kernel = np.ones((kernel_size, kernel_size), np.uint8)
    return np.asarray(cv2.morphologyEx(mask.astype(np.uint8), operation, kernel), bool)
