"""Measures one located plate in one frame, and compares its appearance with other frames and other plates."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.scene.subjects.frames import Levels, Plane
from camtuner.scene.subjects.tracks import Box
from estimators.quality.plate_locator import PlateDetection

EDGE_MARGIN_WIDTHS = 0.04
"""A plate nearer than this to the image's edge counts as truncated, since its box has an error of that order."""
INTERIOR_FRACTIONS = (0.8, 0.6)
"""The fractions of a box's width and height that contain only the plate, even if it is rotated or the box is offset."""
WHITE_PERCENTILE = 80
"""Characters cover under half of the interior, so this percentile is the level of the plate's ground."""
SMOOTHING_WIDTHS = 1 / 40
"""The size of the box filter that suppresses noise before the percentile. It is below the gap between characters."""
SIGNATURE_SIZE = (32, 4)
"""The columns and rows to which the interior is reduced. That distinguishes plates, and is too coarse to read."""
MIN_SIGNATURE_CONTRAST = 0.05
"""The standard deviation of a signature, over the white level, below which blur or clipping has erased characters."""
MIN_SIGNATURE_CORRELATION = 0.58
MAX_WIDTH_RATIO = 2.5
"""The maximum growth of a plate within a burst."""
MAX_SHAPE_RATIO = 1.5
"""The maximum ratio between the aspect ratios of one plate's boxes."""
MAX_LEVEL_RATIO = 2.0
"""The maximum ratio between one plate's white levels, as it passes through the beam of a lamp."""
PATCH_PLATE_WIDTH_PX = 48
"""The width of a plate in the patches that test for motion."""
SEARCH_RADIUS_PX = 6
MAX_STATIC_SHIFT_PX = 1.5
MIN_STATIC_CORRELATION = 0.65


@dataclass(frozen=True, eq=False)
class PlateCandidate:
    """One detection in one frame of a burst. Lengths are in pixels of the full-size frame."""

    frame_index: int
    centre_px: NDArray[np.float64]
    width_px: float
    height_px: float
    box: Box
    confidence: float
    white_level: float
    signature: Plane | None
    """The horizontal pattern of the characters, or None if they are not visible."""

    @classmethod
    def measure(cls, levels: Levels, detection: PlateDetection, frame_index: int) -> "PlateCandidate | None":
        """Measures `detection` in the full-size grey frame `levels`. Returns None if the image's edge truncates it."""
        left, top, width, height = detection.box_px
        centre_px = np.array([left + width / 2, top + height / 2])
        if not is_inside_image(centre_px, (width, height), levels.shape, EDGE_MARGIN_WIDTHS * width):
            return None
        interior = _crop_patch(levels, centre_px, np.multiply((width, height), INTERIOR_FRACTIONS))
        kernel_size = max(round(SMOOTHING_WIDTHS * width), 1)
        white_level = float(np.percentile(cv2.blur(interior, (kernel_size, kernel_size)), WHITE_PERCENTILE))
        signature = np.asarray(cv2.resize(interior, SIGNATURE_SIZE, interpolation=cv2.INTER_AREA), np.float32)
        signature -= cv2.blur(signature, (9, 1))
        # Characters span all rows, so the mean of the rows retains them and attenuates the noise.
        has_characters = signature.mean(0).std() > MIN_SIGNATURE_CONTRAST * white_level
        image_height, image_width = levels.shape
        box = Box(left / image_width, top / image_height, (left + width) / image_width, (top + height) / image_height)
        return cls(
            frame_index=frame_index,
            centre_px=centre_px,
            width_px=width,
            height_px=height,
            box=box,
            confidence=detection.confidence,
            white_level=white_level,
            signature=signature if has_characters else None,
        )

    def matches_appearance(self, other: "PlateCandidate") -> bool:
        """Returns whether the size, shape, brightness and character pattern allow `other` to be the same plate."""
        width_ratio = self.width_px / other.width_px
        shape_ratio = width_ratio * other.height_px / self.height_px
        level_ratio = (self.white_level + 1) / (other.white_level + 1)
        limits = ((width_ratio, MAX_WIDTH_RATIO), (shape_ratio, MAX_SHAPE_RATIO), (level_ratio, MAX_LEVEL_RATIO))
        if any(max(ratio, 1 / ratio) > limit for ratio, limit in limits):
            return False
        if self.signature is None or other.signature is None:
            return True
        return measure_correlation(self.signature, other.signature) >= MIN_SIGNATURE_CORRELATION

    def is_unmoved(self, own_levels: Levels, other_levels: Levels) -> bool:
        """Returns whether this candidate's pixels in the reduced frame `own_levels` recur in place in `other_levels`.

        Pixels are compared, and not boxes, because the locator finds a static sign in some frames only.
        """
        image_size = np.array(own_levels.shape[::-1])
        box_size = np.array([self.box.right - self.box.left, self.box.bottom - self.box.top]) * image_size
        scale = PATCH_PLATE_WIDTH_PX / box_size[0]
        # The template includes the plate's outline, which is the only feature of a clipped plate.
        patch_size = np.round(box_size * scale).astype(int) + 4 * SEARCH_RADIUS_PX
        own_patch, other_patch = (
            cv2.resize(
                _crop_patch(levels, image_size * self.box.centre, patch_size / scale),
                patch_size.tolist(),
                interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR,
            )
            for levels in (own_levels, other_levels)
        )
        template = own_patch[SEARCH_RADIUS_PX:-SEARCH_RADIUS_PX, SEARCH_RADIUS_PX:-SEARCH_RADIUS_PX]
        _, correlation, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(other_patch, template, cv2.TM_CCOEFF_NORMED))
        shift_px = math.hypot(x - SEARCH_RADIUS_PX, y - SEARCH_RADIUS_PX)
        return correlation >= MIN_STATIC_CORRELATION and shift_px <= MAX_STATIC_SHIFT_PX


def is_inside_image(
    centre_px: NDArray[np.float64], size_px: tuple[float, float], image_shape: tuple[int, ...], margin_px: float
) -> bool:
    """Returns whether a box of `size_px` (width, height) at `centre_px` is at least `margin_px` from every edge."""
    edge_distances = np.minimum(centre_px, image_shape[::-1] - centre_px) - np.divide(size_px, 2)
    return bool(edge_distances.min() >= margin_px)


def measure_correlation(first: Plane, second: Plane) -> float:
    """Returns the highest normalised correlation over the shifts and scales that the error of a box can cause."""
    column_count, row_count = SIGNATURE_SIZE
    # Twice the columns give shifts of half a column.
    template = cv2.resize(first, (2 * column_count, row_count))[:, 7:-7]
    scaled_signatures = (cv2.resize(second, (2 * column_count + change, row_count)) for change in range(-6, 7, 2))
    return max(float(cv2.matchTemplate(scaled, template, cv2.TM_CCOEFF_NORMED).max()) for scaled in scaled_signatures)


def _crop_patch(levels: Levels, centre_px: NDArray[np.float64], size_px: NDArray[np.float64]) -> Plane:
    """Returns the patch of `size_px` (width, height) around `centre_px`, with the image's border replicated."""
    patch_size = np.maximum(np.round(size_px), 1).astype(int).tolist()
    return np.asarray(cv2.getRectSubPix(levels, patch_size, (centre_px - 0.5).tolist()), np.float32)
