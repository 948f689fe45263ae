"""Finds image patches that move at a constant velocity through a burst.

Two trackers propose paths. Lucas-Kanade follows corners to a fraction of a pixel, and needs no background, so it covers
slow subjects and crowds. Template matching on the foreground covers subjects that move by more than their width between
frames, and blurred ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.scene.subjects.frames import Burst, Plane, measure_difference

Points = NDArray[np.float64]
"""The last axis is x and y, in pixels of the reduced frame."""

MAX_CORNER_COUNT = 150
"""The maximum number of tracked corners. It allows several for each person of a crowd."""
CORNER_WINDOW_PX = 9
"""The width of the Lucas-Kanade window. It is narrower than a person, so that it contains little background."""
MAX_ROUND_TRIP_ERROR_PX = 1.0
MAX_TEMPLATE_COUNT = 16
MIN_TEMPLATE_HEIGHT_PX = 6
"""The minimum height of a template, at the half resolution that all templates have."""
MAX_HEIGHTS_PER_S = 12.0
"""The maximum speed that template matching searches for: that of a car at 65 km/h."""
MAX_TEMPLATE_MISMATCH = 0.6
"""The maximum squared error of a match, divided by the template's own energy. An empty background scores 1."""
SILHOUETTE_LEVEL = 60.0
"""The weight of a template's silhouette channel, relative to its grey levels."""
MIN_POINT_COUNT = 4
"""The minimum number of frames in a trajectory. A cyclist near the camera may be in view for no more."""
MIN_TRAVEL_PX = 0.7
"""The minimum distance that a trajectory covers in a burst. Noise moves a tracked corner by up to half of this."""
POSITION_ERROR_PX = 0.1
UNEVEN_MOTION_FRACTION = 0.045
"""The tolerated deviation from a straight line, as a fraction of the distance: for gait, curves and perspective."""
MIN_TIME_ERROR_S = 0.02
"""The minimum error of a frame's timestamp, since a sensor delivers frames at discrete times."""
MAX_INDEX_RESIDUAL_RATIO = 1.1
"""The maximum ratio of a path's residual when fitted against time to that against the frame index.

The two are equal for evenly spaced frames.
"""
MIN_REVERSAL_PX = 0.5


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The path of one image patch that moves at a constant velocity through a burst."""

    origin: Points
    """The position in the reference frame."""
    offsets: Points
    """The offset from `origin` in each frame. It is NaN where the patch was lost."""
    velocity: Points
    """The velocity, in pixels per second."""

    @property
    def speed_px_per_s(self) -> float:
        """The magnitude of the trajectory's velocity, in pixels per second."""
        return float(np.hypot(*self.velocity))


def find_trajectories(burst: Burst) -> tuple[list[Trajectory], Points]:
    """Returns the trajectories, and the positions of corners that reversed their direction, as foliage does."""
    corner_paths = _track_corners(burst)
    paths = [*corner_paths, *_track_templates(burst)]
    trajectories = [trajectory for path in paths if (trajectory := _fit_trajectory(path, burst))]
    reversal_points = [path[burst.reference_index] for path in corner_paths if _has_reversal(path)]
    return trajectories, np.reshape(reversal_points, (-1, 2))


def _iter_steps(burst: Burst) -> Iterator[tuple[int, int]]:
    """Yields pairs of adjacent frame indexes, outwards from the reference, alternating between the two directions."""
    reference_index = burst.reference_index
    for distance in range(reference_index + 1):
        for direction in (1, -1):
            source_index = reference_index + direction * distance
            if 0 <= source_index + direction < len(burst.planes):
                yield source_index, source_index + direction


def _predict_shifts(paths: Points, times_s: NDArray[np.float64], source_index: int, target_index: int) -> Points:
    """Returns the predicted shift of each path from frame `source_index` to `target_index`, at constant velocity.

    `paths` has the shape (..., frame, 2), with NaN for the frames that are not tracked yet.
    """
    relative_s = times_s[:, None] - times_s[source_index]
    offsets = paths - paths[..., source_index, None, :]
    variances = (np.isfinite(offsets) * relative_s**2).sum(-2)
    velocities = np.nansum(offsets * relative_s, -2) / np.maximum(variances, 1e-9)
    return np.asarray(velocities * relative_s[target_index])


def _track_corners(burst: Burst) -> Points:
    """Tracks corners by Lucas-Kanade flow. Returns positions of shape (corner, frame, 2), with NaN where lost."""
    images = [cv2.convertScaleAbs(plane) for plane in burst.planes]
    reference = images[burst.reference_index]
    corners = cv2.goodFeaturesToTrack(reference, MAX_CORNER_COUNT, 0.005, 6, mask=burst.changed.astype(np.uint8))
    if corners is None:
        return np.zeros((0, len(images), 2))
    paths = np.full((len(corners), len(images), 2), np.nan)
    paths[:, burst.reference_index] = corners.reshape(-1, 2)
    for source_index, target_index in _iter_steps(burst):
        alive = np.flatnonzero(np.isfinite(paths[:, source_index, 0]))
        if not alive.size:
            continue
        starts = paths[alive, source_index]
        shifts = _predict_shifts(paths[alive], burst.times_s, source_index, target_index)
        # Coarse pyramid levels mix in the background, so they are used only while there is no prediction.
        level_count = 4 if source_index == burst.reference_index else 1
        ends = _compute_flow(images[source_index], images[target_index], starts, starts + shifts, level_count)
        returns = _compute_flow(images[target_index], images[source_index], np.nan_to_num(ends), starts, 0)
        is_tracked = np.linalg.norm(returns - starts, axis=1) < MAX_ROUND_TRIP_ERROR_PX
        paths[alive[is_tracked], target_index] = ends[is_tracked]
    return paths


def _compute_flow(source: np.ndarray, target: np.ndarray, starts: Points, guesses: Points, max_level: int) -> Points:
    """Returns the position in `target` of each of the points `starts` in `source`, or NaN where it is lost.

    `guesses` are the initial estimates, and `max_level` is the coarsest pyramid level.
    """
    ends, statuses, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        starts.astype(np.float32),
        guesses.astype(np.float32),
        winSize=(CORNER_WINDOW_PX, CORNER_WINDOW_PX + 4),
        maxLevel=max_level,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.where(statuses.reshape(-1, 1) > 0, ends, np.nan).astype(np.float64)


def _track_templates(burst: Burst) -> list[Points]:
    """Tracks foreground regions by template matching. Returns the centre of each in every frame, NaN where lost."""
    background = _reduce_plane(burst.compute_background())
    features = [_extract_foreground(_reduce_plane(plane), background, burst.threshold_level) for plane in burst.planes]
    paths = []
    for left, top, width, height in _list_template_boxes(burst):
        template = features[burst.reference_index][top : top + height, left : left + width]
        path = np.full((len(features), 2), np.nan)
        path[burst.reference_index] = (left, top)
        for source_index, target_index in _iter_steps(burst):
            if np.isnan(path[source_index, 0]):
                continue
            shift = _predict_shifts(path, burst.times_s, source_index, target_index)
            step_s = abs(burst.times_s[target_index] - burst.times_s[source_index])
            has_prediction = np.isfinite(path[:, 0]).sum() > 1
            radius_px = 3 + 0.7 * np.hypot(*shift) if has_prediction else MAX_HEIGHTS_PER_S * height * step_s
            path[target_index] = _match_template(
                features[target_index], template, path[source_index] + shift, radius_px
            )
        paths.append(2 * path + (width, height))
    return paths


def _reduce_plane(plane: Plane) -> Plane:
    """Returns `plane` at half its width and height."""
    return np.asarray(cv2.pyrDown(plane), np.float32)


def _extract_foreground(plane: Plane, background: Plane, threshold_level: float) -> Plane:
    """Returns two channels that are 0 on the background: the silhouette, and the levels within it."""
    opacity = np.clip(measure_difference(plane, background) / threshold_level - 0.7, 0, 2) / 2
    return np.dstack([opacity * SILHOUETTE_LEVEL, opacity * (plane - float(background.mean()))])


def _list_template_boxes(burst: Burst) -> list[tuple[int, int, int, int]]:
    """Returns the boxes of the changed regions to track, as left, top, width and height at half resolution.

    A region wider than a car is split into columns.
    """
    changed = burst.changed[::2, ::2].astype(np.uint8)
    closed = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((5, 1), np.uint8))
    statistics = cv2.connectedComponentsWithStats(closed)[2][1:]
    boxes = []
    for left, top, width, height, _ in sorted(statistics.tolist(), key=lambda row: -row[cv2.CC_STAT_AREA]):
        if height < MIN_TEMPLATE_HEIGHT_PX:
            continue
        column_count = max(round(2 * width / height), 1) if width > 0.75 * height else 1
        if column_count > 1 and width < 3.5 * height:
            boxes.append((left, top, width, height))
        column_width = max(width // column_count, 1)
        for column_left in range(left, left + width - column_width + 1, column_width):
            padded_left = max(column_left - 1, 0)
            boxes.append((padded_left, top, column_width + 2, height))
    return boxes[:MAX_TEMPLATE_COUNT]


def _match_template(image: Plane, template: Plane, expected: Points, radius_px: float) -> Points:
    """Returns the top left corner of the best match within `radius_px` of `expected`, or NaN."""
    height, width = template.shape[:2]
    left, top = np.maximum(expected - radius_px, 0).astype(int)
    right, bottom = np.maximum(expected + radius_px + (width + 1, height + 1), 0).astype(int)
    window = image[top:bottom, left:right]
    if window.shape[0] < height or window.shape[1] < width:
        return np.full(2, np.nan)
    error, _, (x, y), _ = cv2.minMaxLoc(cv2.matchTemplate(window, template, cv2.TM_SQDIFF))
    if error >= MAX_TEMPLATE_MISMATCH * float(np.square(template).sum()):
        return np.full(2, np.nan)
    return np.array([left + x, top + y], np.float64)


def _fit_trajectory(path: Points, burst: Burst) -> Trajectory | None:
    """Fits a constant velocity to the tracked positions in `path`, and returns the `Trajectory`.

    Returns None if the path has too few points, barely moves, or is not linear in time, which rejects rain, insects and
    sequences of unrelated images.
    """
    indexes = np.flatnonzero(np.isfinite(path[:, 0]))
    if len(indexes) < MIN_POINT_COUNT:
        return None
    times_s = burst.times_s[indexes]
    velocity, residual_px = _fit_line(times_s, path[indexes])
    speed = float(np.hypot(*velocity))
    travel_px = speed * float(np.ptp(times_s))
    timing_error_px = speed * (MIN_TIME_ERROR_S + 1.5 * burst.time_error_s)
    if (
        travel_px < MIN_TRAVEL_PX
        or residual_px > POSITION_ERROR_PX + timing_error_px + UNEVEN_MOTION_FRACTION * travel_px
    ):
        return None
    # A source that serves the next image at each request moves subjects by the same distance in every interval.
    _, index_residual_px = _fit_line(indexes.astype(np.float64), path[indexes])
    if residual_px > max(MAX_INDEX_RESIDUAL_RATIO * index_residual_px, speed * burst.time_error_s, 1.0):
        return None
    # A source that repeats each image for a time leaves them stationary in most intervals.
    steps_px = np.linalg.norm(np.diff(path[indexes], axis=0), axis=1)
    expected_steps_px = speed * np.diff(times_s)
    if np.mean((steps_px < 0.2 * expected_steps_px) & (expected_steps_px > 0.5)) >= 0.5:
        return None
    origin = path[burst.reference_index]
    return Trajectory(origin, path - origin, velocity)


def _fit_line(abscissas: NDArray[np.float64], points: Points) -> tuple[Points, float]:
    """Returns the least-squares slope, and the root mean square of the residuals."""
    centred_abscissas = abscissas - abscissas.mean()
    centred_points = points - points.mean(0)
    slope = centred_abscissas @ centred_points / (centred_abscissas @ centred_abscissas)
    residuals = centred_points - np.outer(centred_abscissas, slope)
    return slope, float(np.sqrt(np.square(residuals).sum() / len(points)))


def _has_reversal(path: Points) -> bool:
    """Returns whether `path` reverses its direction during the burst. It is false if the patch was ever lost."""
    if np.isnan(path).any():
        return False
    outbound = path[1:-1] - path[0]
    inbound = path[-1] - path[1:-1]
    return bool((outbound * inbound).sum(1).min() < -(MIN_REVERSAL_PX**2))
