"""Turns a burst of frames into tracks of people and cars."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from camtuner.core.imaging.images import Mask
from camtuner.scene.subjects.estimate import Subject
from camtuner.scene.subjects.frames import GAIN_OFFSET_LEVEL, Burst, Plane, TimedFrame
from camtuner.scene.subjects.segmentation import OUTLINE_PX, Segment, find_segments
from camtuner.scene.subjects.tracks import Box, Track
from camtuner.scene.subjects.trajectories import MIN_POINT_COUNT, Points, find_trajectories

MAX_CHANGED_FRACTION = 0.7
"""The fraction of changed pixels at which a burst is rejected: the camera or the lighting is changing."""
MAX_FREEZE_S = 0.21
"""The maximum time without change in a usable burst. Video at five frames per second never freezes for longer."""
MAX_SPEEDS: dict[Subject, float] = {"person": 8.0, "car": 25.0}
"""The maximum speeds, in heights per second: a cyclist at 50 km/h, and a car at 135 km/h. Raindrops are faster."""
MIN_ASPECT_RATIO = 0.1
"""The minimum ratio of a subject's width to its height. A streak of rain or a pole is narrower."""
MAX_PERSON_ASPECT_RATIO = 0.75
MIN_SIDE_VIEW_CAR_ASPECT_RATIO = 1.5
"""The minimum aspect ratio of a car that moves horizontally. A cyclist, or a motion-blurred person, is narrower."""
MIN_UPRIGHTNESS = 1.1
"""The minimum ratio of horizontal to vertical gradient energy for an upright subject.

People have mostly vertical edges, cars horizontal, and foliage both.
"""
SLOW_SPEED = 0.25
"""The speed, in heights per second, below which swaying foliage can resemble a subject within one burst."""
REVERSAL_BURST_COUNT = 6
"""The number of recent bursts whose reversals of direction are kept."""
MAX_REVERSAL_DENSITY = 1 / 400
"""Reversed corners per pixel of a segment's box and per burst, above which it is foliage."""
MIN_EDGE_SHARPNESS = 0.16
"""The minimum ratio of a subject's steepest gradient, per pixel, to its amplitude.

A sharp edge has 0.35 after smoothing, and a beam of light far less.
"""
MIN_CONTRAST = 0.1
"""The minimum natural logarithm of a subject's level over the background's. The fringe of a light beam has less."""
MIN_ONE_SIGNED_FRACTION = 0.9
"""The minimum ratio of net to absolute change of level for a lighting change.

A slow subject has less, since its leading and trailing edges have opposite signs.
"""
MIN_STATIC_DETAIL_CORRELATION = 0.5
"""The correlation of fine detail between frames above which a segment has not moved.

A subject that has moved by its width has less, unless blur makes it transparent.
"""
MIN_RAIN_SPEED = 1.0
"""The speed, in heights per second, above which a segment may be a streak of rain."""
MIN_INTERIOR_FRACTION = 0.15
"""The minimum fraction of a fast silhouette that is not its outline. A streak of rain has no interior."""


class BurstAnalyzer:
    """Finds people and cars in the bursts of one view.

    To reject swaying foliage, it keeps the positions where motion recently reversed.
    """

    def __init__(self) -> None:
        self._reversal_points = deque[Points](maxlen=REVERSAL_BURST_COUNT)

    def find_tracks(self, frames: Sequence[TimedFrame], mask: Mask | None = None) -> list[Track]:
        """Returns a track for each moving person or car in `frames`, or none if the burst is unusable.

        `frames` must be distinct and in chronological order. `mask` is false in the regions to ignore.
        """
        if len(frames) < MIN_POINT_COUNT or len({frame.levels.shape for frame in frames}) > 1:
            return []
        burst = Burst.create(frames, mask)
        if not 0 < burst.changed.mean() < MAX_CHANGED_FRACTION or burst.measure_longest_freeze_s() > MAX_FREEZE_S:
            return []
        trajectories, reversal_points = find_trajectories(burst)
        self._reversal_points.append(reversal_points)
        background = burst.compute_background()
        return [
            _create_track(subject, segment, burst)
            for segment in find_segments(burst, trajectories)
            if min(segment.mask.shape) > 1  # A gradient needs two pixels.
            and not _is_lighting_change(segment, burst)
            and (subject := self._classify_segment(segment, burst.reference, background))
        ]

    def _classify_segment(self, segment: Segment, reference: Plane, background: Plane) -> Subject | None:
        """Returns "person" or "car" by the shape and speed of `segment`, or None if it is neither."""
        patch = reference[segment.rows, segment.columns]
        background_patch = background[segment.rows, segment.columns]
        aspect_ratio = (segment.mask.shape[1] - OUTLINE_PX) / segment.height_px
        is_upright = _measure_uprightness(patch, segment.mask) >= MIN_UPRIGHTNESS
        speed = _get_speed(segment)
        if aspect_ratio < MIN_ASPECT_RATIO or not _is_opaque_body(patch, background_patch, segment):
            return None
        if speed < SLOW_SPEED:
            return "person" if is_upright and not self._is_swaying(segment) else None
        horizontal_fraction = (segment.velocity[0] / np.hypot(*segment.velocity)) ** 4
        min_car_ratio = np.interp(
            horizontal_fraction, (0, 1), (MAX_PERSON_ASPECT_RATIO, MIN_SIDE_VIEW_CAR_ASPECT_RATIO)
        )
        subject: Subject = "car" if aspect_ratio >= min_car_ratio and not is_upright else "person"
        return subject if speed <= MAX_SPEEDS[subject] else None

    def _is_swaying(self, segment: Segment) -> bool:
        """Returns whether motion has recently reversed within the box of `segment` as often as it does in foliage."""
        x, y = np.concatenate(self._reversal_points).T
        is_in_rows = (segment.rows.start <= y) & (y < segment.rows.stop)
        is_in_columns = (segment.columns.start <= x) & (x < segment.columns.stop)
        count_per_burst = (is_in_rows & is_in_columns).sum() / len(self._reversal_points)
        return bool(count_per_burst > MAX_REVERSAL_DENSITY * segment.mask.size)


def _get_speed(segment: Segment) -> float:
    """Returns the speed of `segment`, in its own heights per second."""
    return float(np.hypot(*segment.velocity)) / segment.height_px


def _measure_uprightness(patch: Plane, mask: Mask) -> float:
    """Returns the ratio of horizontal to vertical gradient energy within `mask`. Vertical edges raise it."""
    vertical_gradients, horizontal_gradients = np.asarray(np.gradient(patch))
    return float(np.square(horizontal_gradients[mask]).sum() / (np.square(vertical_gradients[mask]).sum() + 1e-6))


def _is_opaque_body(patch: Plane, background: Plane, segment: Segment) -> bool:
    """Returns whether `segment` is a solid object with sharp edges.

    It is false for rain, and for a beam of light or a cloud's shadow, which scale the background smoothly.
    """
    log_ratios = np.log((np.maximum(patch, 0) + GAIN_OFFSET_LEVEL) / (np.maximum(background, 0) + GAIN_OFFSET_LEVEL))
    amplitude = np.quantile(np.abs(log_ratios[segment.mask]), 0.95)
    steepest_gradient = np.quantile(np.hypot(*np.gradient(log_ratios))[segment.mask], 0.95)
    if steepest_gradient < MIN_EDGE_SHARPNESS * amplitude:
        return False
    speed = _get_speed(segment)
    if speed < SLOW_SPEED:  # the background contains the subject itself
        return True
    silhouette = ((np.abs(log_ratios) > amplitude / 2) & segment.mask).astype(np.uint8)
    interior = cv2.erode(silhouette, np.ones((3, 3), np.uint8))
    is_streak = speed > MIN_RAIN_SPEED and interior.sum() < MIN_INTERIOR_FRACTION * silhouette.sum()
    return bool(amplitude >= MIN_CONTRAST and not is_streak)


def _is_lighting_change(segment: Segment, burst: Burst) -> bool:
    """Returns whether the segment only became brighter or darker, while its fine detail stayed in position."""
    first, reference, last = (
        plane[segment.rows, segment.columns] for plane in (burst.planes[0], burst.reference, burst.planes[-1])
    )
    changes = (last - first)[segment.mask]
    if abs(changes.sum()) < MIN_ONE_SIGNED_FRACTION * np.abs(changes).sum():
        return False
    details = [cv2.Laplacian(patch, cv2.CV_32F, ksize=3)[segment.mask] for patch in (reference, first, last)]
    directions = [detail / (np.linalg.norm(detail) + 1e-6) for detail in details]
    return any(directions[0] @ other > MIN_STATIC_DETAIL_CORRELATION for other in directions[1:])


def _create_track(subject: Subject, segment: Segment, burst: Burst) -> Track:
    """Converts `segment` from pixels to a `Track`, with boxes at the first, middle and last frames of `burst`."""
    height, width = burst.changed.shape
    velocity_x = float(segment.velocity[0]) / width
    velocity_y = float(segment.velocity[1]) / height
    boxes = tuple(
        Box(
            segment.columns.start / width + velocity_x * time_s,
            segment.rows.start / height + velocity_y * time_s,
            segment.columns.stop / width + velocity_x * time_s,
            segment.rows.stop / height + velocity_y * time_s,
        )
        for time_s in (float(burst.times_s[0]), 0.0, float(burst.times_s[-1]))
    )
    relative_height = segment.height_px / max(height, width)
    return Track(subject, _get_speed(segment), relative_height, boxes, (velocity_x, velocity_y))
