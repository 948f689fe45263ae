"""A pixel comparison that spares the filter's network the frames in which almost nothing has changed."""

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage

BLOCK_SIDE_PX = 8
"""The side of a thumbnail block. Averaging over a block suppresses sensor noise."""
TARGET_BLOCK_COUNT = 192
"""Approximate number of square blocks in a frame: four for each cell of the network."""
NOISE_FLOOR_LEVELS = 6.0
"""Added to an image's standard deviation before dividing by it, which limits the amplification of noise."""
TOLERANCE_PER_THRESHOLD = 0.5
"""The gate's tolerance, in standard deviations, as a multiple of the filter's distance threshold.

It was chosen on PETS 2009 and CDnet's `highway`, neither of which is in `benchmarks.filter`.
"""


def create_thumbnail(image: BgrImage) -> BgrImage:
    """Returns a subsample of `image` that consists of about `TARGET_BLOCK_COUNT` whole blocks."""
    height, width = image.shape[:2]
    row_count = min(max(round((TARGET_BLOCK_COUNT * height / width) ** 0.5), 1), TARGET_BLOCK_COUNT)
    column_count = round(TARGET_BLOCK_COUNT / row_count)
    # Aliasing is harmless, because every frame is sampled at the same positions.
    size_px = (BLOCK_SIDE_PX * column_count, BLOCK_SIDE_PX * row_count)
    return np.asarray(cv2.resize(image, size_px, interpolation=cv2.INTER_LINEAR), np.uint8)


class ChangeGate:
    """Passes a frame if any block differs from the last frame passed, so that slow changes accumulate."""

    def __init__(self, threshold: float) -> None:
        """Derives the tolerance from the filter's distance `threshold`. The first frame always passes."""
        self._tolerance = TOLERANCE_PER_THRESHOLD * threshold
        self.reference_thumbnail: BgrImage = np.zeros(0, np.uint8)
        """The thumbnail of the last frame passed."""

    def should_pass(self, thumbnail: BgrImage) -> bool:
        """Returns whether `thumbnail` differs from the reference. If it does, it becomes the reference."""
        if thumbnail.shape == self.reference_thumbnail.shape:
            differences = cv2.absdiff(thumbnail, self.reference_thumbnail)
            scale = 1 / BLOCK_SIDE_PX
            block_differences = cv2.resize(differences, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            # The network standardises its input, so a difference counts for more in a low-contrast image.
            _, channel_deviations = cv2.meanStdDev(self.reference_thumbnail)
            if block_differences.max() <= self._tolerance * (channel_deviations.mean() + NOISE_FLOOR_LEVELS):
                return False
        self.reference_thumbnail = thumbnail
        return True
