"""Locates a moving subject in the frame of one poll, by comparison with the two frames before it."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from camtuner.config.camera import Region
from camtuner.core.imaging.images import BgrImage, Mask, shrink_image, to_grey
from camtuner.scene.subjects.frames import GAIN_OFFSET_LEVEL, Levels, find_changed_pixels
from camtuner.scene.subjects.regions import create_analysis_mask
from camtuner.scene.subjects.tracks import Box

PIXEL_COUNT = 320 * 180
"""The size to which frames are reduced. A subject whose blur can be seen on the page is still 15 pixels tall."""
MIN_HEIGHT_FRACTION = 0.08
"""The minimum height of a subject, as a fraction of the image's. A digit of a clock overlay is smaller."""
MIN_WIDTH_PX = 8
"""The minimum width of a subject. Adjacent streaks of rain are narrower."""
MIN_FILL_FRACTION = 0.25
"""The minimum fraction of its bounding box that a subject covers. Connected specks of noise or rain cover less."""
MAX_CHANGED_FRACTION = 0.3
"""The fraction of changed pixels above which the lighting or the view has changed."""
SURROUND_PX = 12
"""The margin around a bounding box that represents its surroundings."""
MAX_EARLIER_CHANGED_FRACTION = 0.1
"""The fraction of a box and its surroundings that may have changed a poll earlier. In rain or foliage, more has."""
MIN_CONTRAST = 0.05
"""The minimum change of a subject's logarithmic level relative to its surroundings. A change of lighting has less."""
STREAK_KERNEL = np.ones((3, 5), np.uint8)
"""Removes the changes that single streaks of rain cause, before they can be joined."""
GAP_KERNEL = np.ones((5, 3), np.uint8)
"""Joins the parts of a subject that are separated where it has the level of the background."""


class PollMotionDetector:
    """Finds what has entered a region of the view that was static in the two previous frames.

    The difference of only two frames would also show where a subject no longer is, and foliage that sways in each.
    A beam of light or a large insect can be taken for a subject, which `BurstAnalyzer` rejects.
    """

    def __init__(self, ignored_regions: Sequence[Region]) -> None:
        self._ignored_regions = ignored_regions
        self._earlier_levels = deque[Levels](maxlen=2)

    def clear_frames(self) -> None:
        """Discards the earlier frames. Call it when the next one will not be comparable with them."""
        self._earlier_levels.clear()

    def locate_subject(self, image: BgrImage) -> Box | None:
        """Returns the box of the largest moving subject in `image`, or None, and keeps `image` for the next calls."""
        levels = shrink_image(to_grey(image), PIXEL_COUNT)
        earlier_levels = [earlier for earlier in self._earlier_levels if earlier.shape == levels.shape]
        self._earlier_levels.append(levels)
        if len(earlier_levels) < 2:
            return None
        first, second = earlier_levels
        changed = find_changed_pixels(second, levels)
        if not _list_large_components(changed):  # Most polls need only this one difference.
            return None
        changed &= find_changed_pixels(first, levels)
        if changed.mean() >= MAX_CHANGED_FRACTION:
            return None
        earlier_changed = find_changed_pixels(first, second)
        changed &= ~earlier_changed & create_analysis_mask(levels.shape, self._ignored_regions)
        image_height, image_width = levels.shape
        for rows, columns in _list_large_components(changed):
            surround = (_widen_slice(rows), _widen_slice(columns))
            was_static = earlier_changed[surround].mean() <= MAX_EARLIER_CHANGED_FRACTION
            if was_static and _measure_contrast(second, levels, rows, columns) >= MIN_CONTRAST:
                left, right = (x / image_width for x in (columns.start, columns.stop))
                top, bottom = (y / image_height for y in (rows.start, rows.stop))
                return Box(left, top, right, bottom)
        return None


def _list_large_components(changed: Mask) -> list[tuple[slice, slice]]:
    """Returns the rows and columns of each connected part of `changed` that has a subject's size, largest first."""
    without_streaks = cv2.morphologyEx(changed.astype(np.uint8), cv2.MORPH_OPEN, STREAK_KERNEL)
    joined = cv2.morphologyEx(without_streaks, cv2.MORPH_CLOSE, GAP_KERNEL)
    _, _, components, _ = cv2.connectedComponentsWithStats(joined)
    min_height = MIN_HEIGHT_FRACTION * len(changed)
    return [
        (slice(top, top + height), slice(left, left + width))
        for left, top, width, height, area in sorted(components[1:].tolist(), key=lambda row: -row[cv2.CC_STAT_AREA])
        if height >= min_height and width >= MIN_WIDTH_PX and area >= MIN_FILL_FRACTION * width * height
    ]


def _widen_slice(span: slice) -> slice:
    """Returns `span` extended by `SURROUND_PX` at each end."""
    return slice(max(span.start - SURROUND_PX, 0), span.stop + SURROUND_PX)


def _measure_contrast(earlier: Levels, later: Levels, rows: slice, columns: slice) -> float:
    """Returns the mean change of the logarithmic level in `rows` and `columns`, beyond that of their surroundings."""
    log_ratios = cv2.blur(np.log((later + GAIN_OFFSET_LEVEL) / (earlier + GAIN_OFFSET_LEVEL)), (5, 5))
    surround_ratio = np.median(log_ratios[_widen_slice(rows), _widen_slice(columns)])
    return float(np.abs(log_ratios[rows, columns] - surround_ratio).mean())
