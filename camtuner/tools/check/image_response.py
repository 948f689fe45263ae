"""Decides whether a whole image has changed and returned, as it does under a control, and not under passing subjects.

A subject changes the tiles that it covers. A control changes most tiles, and each returns when the control does.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, to_grey
from estimators.quality.signal import resize_to_tiles

GRID_SHAPE = (6, 8)
MIN_TILE_FRACTION = 0.5
"""The fraction of the usable tiles in which one statistic must change."""
MIN_TILE_COUNT = 16
"""The minimum number of those tiles, which is a third of the image."""
MAX_THRESHOLD_FRACTION = 0.15
"""A tile is usable for a statistic if a change by this fraction is significant. A flat or grey tile may not be."""
MIN_CHANGE_DEVIATIONS = 4
MIN_CHANGE_FRACTION = 0.01
MIN_CHANGE_LEVELS = 0.02
"""A statistic has changed if it moved by this, plus the above multiple of its deviation and fraction of its value."""
MAX_RESIDUAL_FRACTION = 0.5
"""A statistic has returned if at most this fraction of its change remains."""
NORMAL_DEVIATION_PER_MAD = 1.4826

TileStatistics = np.ndarray
"""One frame's grey level, colourfulness and fine detail (rows) in each tile (columns), in grey levels."""


def measure_tiles(image: BgrImage) -> TileStatistics:
    """Returns the `TileStatistics` of `image`."""
    grey = to_grey(image)
    blue, green, red = cv2.split(image)
    colourfulness = cv2.add(cv2.absdiff(blue, green), cv2.absdiff(red, green))
    detail = np.abs(cv2.Laplacian(grey, cv2.CV_32F))
    planes = (grey, colourfulness, detail)
    return np.array([resize_to_tiles(plane.astype(np.float32), GRID_SHAPE).ravel() for plane in planes])


class ReferenceImage:
    """The statistics of a view before a write, and their variation. Medians exclude the subjects that pass."""

    def __init__(self, frames: Sequence[TileStatistics]) -> None:
        self._medians = np.median(frames, axis=0)
        deviations = NORMAL_DEVIATION_PER_MAD * np.median(np.abs(np.array(frames) - self._medians), axis=0)
        self._thresholds = MIN_CHANGE_DEVIATIONS * deviations + MIN_CHANGE_FRACTION * self._medians + MIN_CHANGE_LEVELS
        self._is_usable = self._thresholds < MAX_THRESHOLD_FRACTION * self._medians

    def differs_from(self, frame: TileStatistics) -> bool:
        """Returns whether most of `frame` differs from the reference."""
        return self._covers_image(np.abs(frame - self._medians) > self._thresholds)

    def confirms_response(
        self, changed_frames: Sequence[TileStatistics], restored_frames: Sequence[TileStatistics]
    ) -> bool:
        """Returns whether most tiles differ in each of `changed_frames`, and have returned in `restored_frames`."""
        changes = np.abs(np.median(changed_frames, axis=0) - self._medians)
        residuals = np.abs(np.median(restored_frames, axis=0) - self._medians)
        has_responded = (changes > self._thresholds) & (residuals < MAX_RESIDUAL_FRACTION * changes)
        return all(map(self.differs_from, changed_frames)) and self._covers_image(has_responded)

    def _covers_image(self, is_selected: np.ndarray) -> bool:
        """Returns whether any statistic (row) is selected in enough of its usable tiles."""
        min_counts = np.maximum(MIN_TILE_FRACTION * self._is_usable.sum(axis=1), MIN_TILE_COUNT)
        return bool(((is_selected & self._is_usable).sum(axis=1) >= min_counts).any())
