"""Decides when the plates' brightness must be measured again, and measures the scene level that it refers to."""

from collections.abc import Sequence

import numpy as np

from camtuner.core.imaging.images import Mask
from camtuner.scene.signal_comparison import create_tile_weights
from camtuner.scene.subjects.frames import TimedFrame
from estimators.quality.signal import TILE_SIZE_PX, resize_to_tiles
from estimators.quality.signal_features import LEVEL_FEATURE_OFFSET

MIN_PLATE_COUNT = 3
"""The number of plates to meter under each exposure. A clipped one gives only a bound, and gamma is only assumed."""


class MeteringProgress:
    """Counts the plates that were metered since the camera's settings or its kind of light last changed."""

    def __init__(self) -> None:
        self.plate_count = 0
        self._changed_at_s: float | None = None

    @property
    def is_complete(self) -> bool:
        """Whether enough plates have been metered under the current settings and light."""
        return self.plate_count >= MIN_PLATE_COUNT

    def restart_on_change(self, changed_at_s: float, *, has_light_changed: bool) -> bool:
        """Resets the count if `changed_at_s`, the time of the latest change of settings, is new or `has_light_changed`.

        Returns whether it did.
        """
        has_changed = changed_at_s != self._changed_at_s or has_light_changed
        if has_changed:
            self.plate_count = 0
            self._changed_at_s = changed_at_s
        return has_changed


def measure_scene_level(
    frames: Sequence[TimedFrame], image_shape: Sequence[int], mask: Mask, position_weights: np.ndarray | None
) -> float:
    """Returns the grey level of a burst's background, defined as in `get_scene_level`.

    `image_shape` is that of the frames before they were reduced. `mask` is false in the regions to ignore.
    """
    shape = tuple(max(side // TILE_SIZE_PX, 1) for side in image_shape[:2])
    tile_levels = np.median([resize_to_tiles(frame.levels, shape) for frame in frames], axis=0)
    weights = create_tile_weights(position_weights, shape) * (resize_to_tiles(mask, shape) + 1e-6)
    mean_log_level = np.average(np.log(tile_levels + LEVEL_FEATURE_OFFSET), weights=weights)
    return float(np.exp(mean_log_level)) - LEVEL_FEATURE_OFFSET
