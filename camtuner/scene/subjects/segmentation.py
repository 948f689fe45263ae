"""Finds the extent of the subject that each trajectory belongs to, by motion segmentation.

Shifting the other frames along a trajectory aligns them with the reference on that subject alone. A subject is the
connected area of changed pixels that its trajectory aligns, and those that no other aligns, such as swinging legs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from camtuner.core.imaging.images import Mask
from camtuner.scene.subjects.frames import Burst, Plane
from camtuner.scene.subjects.trajectories import Points, Trajectory

MAX_LAYER_COUNT = 24
LAYER_RADIUS_PX = 80
"""A layer is evaluated this far to each side of its trajectory, and over the whole height."""
SAME_VELOCITY_FRACTION = 0.2
"""The relative difference in velocity within which trajectories are grouped.

The head and the torso of one person differ by less.
"""
SAME_SUBJECT_DISTANCE_PX = (20, 60)
"""The horizontal and vertical distance within which trajectories are grouped."""
ALIGNED_ERROR_FRACTION = 0.55
"""A pixel is aligned if the shift reduces its error to this fraction."""
MIN_ALIGNED_FRACTION = 0.2
"""The minimum fraction of a subject's changed pixels that must align.

Limbs, and the outline against a changing background, do not align.
"""
MIN_GAP_PX = 7
GAP_FRACTION = 0.2
"""The size of the gaps that are closed in a subject, as a fraction of its height.

Clothing of the background's grey level leaves gaps in the changed pixels.
"""
MAX_UNALIGNED_FRACTIONS = (0.5, 1.2)
"""How far a subject may extend above and below its aligned part, in that part's height. Legs are half of a person."""
OUTLINE_PX = 4
"""The height that smoothing adds to a region."""
MIN_HEIGHT_PX = 14
"""The minimum height of a subject.

Detectors miss smaller ones, and most smaller regions are insects, raindrops or fragments.
"""
RIGID_VELOCITY_FRACTION = 0.1
"""The relative difference in velocity within which neighbouring segments are merged."""
MAX_FRAGMENT_GAPS = (2.0, 0.25)
"""The maximum horizontal and vertical gap between merged segments, in subject heights.

The plain side of a car does not change, and separates its two ends.
"""
MAX_LIMB_FRACTION = 0.55
"""A segment that touches another, and has less than this fraction of its height, is a limb or a partly hidden subject.
"""


@dataclass(frozen=True, eq=False)
class Segment:
    """The region of the reference frame that one moving subject, or one group, covers."""

    rows: slice
    columns: slice
    mask: Mask
    """The segment's pixels within the bounding box of `rows` and `columns`."""
    height_px: float
    """The height of one subject, even if the segment is a group."""
    velocity: Points


@dataclass(frozen=True, eq=False)
class _Layer:
    """The result of aligning a burst's frames along one group of trajectories, within `columns`."""

    members: Sequence[Trajectory]
    columns: slice
    errors: Plane
    """The mean difference from the reference frame at each pixel, after the alignment."""
    aligned: Mask
    """True on the changed pixels whose difference the alignment reduces below `ALIGNED_ERROR_FRACTION`."""


def find_segments(burst: Burst, trajectories: Sequence[Trajectory]) -> list[Segment]:
    """Returns the region and velocity of each moving subject in `burst`, given its `trajectories`."""
    groups = _group_trajectories(trajectories)[:MAX_LAYER_COUNT]
    layers = [_create_layer(burst, members) for members in groups]
    layers.sort(key=lambda layer: -layer.aligned.sum() * len(layer.members))
    min_errors = np.full(burst.changed.shape, np.inf, np.float32)
    for layer in layers:
        view = min_errors[:, layer.columns]
        np.minimum(view, layer.errors, out=view, where=layer.aligned)

    unclaimed = burst.changed.copy()
    segments: list[Segment] = []
    for layer in layers:
        margin_level = burst.threshold_level / 4
        is_other_subject = min_errors[:, layer.columns] + margin_level < ALIGNED_ERROR_FRACTION * layer.errors
        available = unclaimed[:, layer.columns] & ~is_other_subject
        if segment := _build_segment(layer, available, segments):
            segments.append(segment)
            unclaimed[segment.rows, segment.columns] &= ~segment.mask
    return _merge_fragments(segments)


def _group_trajectories(trajectories: Sequence[Trajectory]) -> list[list[Trajectory]]:
    """Groups nearby trajectories of similar velocity, the largest group first.

    Each group begins with its most typical member.
    """
    if not trajectories:
        return []
    origins = np.array([trajectory.origin for trajectory in trajectories])
    velocities = np.array([trajectory.velocity for trajectory in trajectories])
    tolerances = SAME_VELOCITY_FRACTION * np.linalg.norm(velocities, axis=1) + 0.3
    differences = np.linalg.norm(velocities[:, None] - velocities, axis=2) / tolerances[:, None]
    is_near = (np.abs(origins[:, None] - origins) < SAME_SUBJECT_DISTANCE_PX).all(2)
    affinities = np.maximum(1 - differences**2, 0) * is_near
    groups = []
    while affinities.any():
        leader_index = int(affinities.sum(1).argmax())
        member_indexes = np.flatnonzero(affinities[leader_index]).tolist()
        followers = [trajectories[index] for index in member_indexes if index != leader_index]
        groups.append([trajectories[leader_index], *followers])
        affinities[member_indexes] = 0
        affinities[:, member_indexes] = 0
    return groups


def _create_layer(burst: Burst, members: Sequence[Trajectory]) -> _Layer:
    """Shifts the frames of `burst` along the first trajectory in `members`, and returns a `_Layer` with the remaining
    per-pixel errors and the mask of the pixels that this aligns.
    """
    leader = members[0]
    height, width = burst.changed.shape
    left = max(int(leader.origin[0]) - LAYER_RADIUS_PX, 0)
    right = min(int(leader.origin[0]) + LAYER_RADIUS_PX, width)
    columns = slice(left, right)
    reference = burst.reference[:, columns]
    tracked_indexes = np.flatnonzero(np.isfinite(leader.offsets[:, 0]))
    frame_indexes = {*tracked_indexes[:2], *tracked_indexes[-2:]} - {burst.reference_index}
    errors = np.zeros_like(reference)
    static_errors = np.zeros_like(reference)
    for index in sorted(frame_indexes):
        shift_x, shift_y = leader.offsets[index]
        centre = ((left + right - 1) / 2 + shift_x, (height - 1) / 2 + shift_y)
        errors += cv2.absdiff(cv2.getRectSubPix(burst.planes[index], (right - left, height), centre), reference)
        static_errors += cv2.absdiff(burst.planes[index][:, columns], reference)
    mean_errors = np.asarray(cv2.blur(errors, (5, 5)) / len(frame_indexes), np.float32)
    mean_static_errors = cv2.blur(static_errors, (5, 5)) / len(frame_indexes)
    aligned = burst.changed[:, columns] & (mean_errors < ALIGNED_ERROR_FRACTION * mean_static_errors)
    return _Layer(members, columns, mean_errors, aligned)


def _build_segment(layer: _Layer, available: Mask, earlier_segments: Sequence[Segment]) -> Segment | None:
    """Returns the connected `available` pixels around the trajectories of `layer`, as a segment.

    Returns None if the region is too small or poorly aligned, or if `earlier_segments` contain at least half of the
    trajectories.
    """
    left = layer.columns.start
    origins = [member.origin for member in layer.members if not _is_inside(member.origin, earlier_segments)]
    if 2 * len(origins) <= len(layer.members):
        return None
    seeds = np.clip(np.round(origins).astype(int) - (left, 0), 0, np.array(available.shape[::-1]) - 1)
    region = _select_component(available, seeds, MIN_GAP_PX)
    gap_px = int(GAP_FRACTION * region.any(1).sum())
    if gap_px > MIN_GAP_PX:
        region = _select_component(available, seeds, gap_px)

    aligned = region & layer.aligned
    if not aligned.any():
        return None
    _, aligned_top, _, aligned_height = cv2.boundingRect(aligned.astype(np.uint8))
    fraction_above, fraction_below = MAX_UNALIGNED_FRACTIONS
    region[: max(int(aligned_top - fraction_above * aligned_height), 0)] = False
    region[int(aligned_top + (1 + fraction_below) * aligned_height) :] = False
    if aligned.sum() < MIN_ALIGNED_FRACTION * (region & available).sum():
        return None

    x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
    mask = region[y : y + height, x : x + width]
    height_px = _measure_height(mask) - OUTLINE_PX
    if height_px < MIN_HEIGHT_PX:
        return None
    velocity = np.median([member.velocity for member in layer.members], axis=0)
    return Segment(slice(y, y + height), slice(left + x, left + x + width), mask, height_px, velocity)


def _is_inside(point: Points, segments: Sequence[Segment]) -> bool:
    """Returns whether the mask of any of `segments` contains `point`."""
    x, y = np.round(point).astype(int)
    return any(
        segment.mask[y - segment.rows.start, x - segment.columns.start]
        for segment in segments
        if segment.rows.start <= y < segment.rows.stop and segment.columns.start <= x < segment.columns.stop
    )


def _select_component(mask: Mask, seeds: np.ndarray, gap_px: int) -> Mask:
    """Returns a mask of the connected component of `mask` that contains the most `seeds`, after vertical gaps of up to
    `gap_px` are closed. It is all false if no component contains a seed.
    """
    kernel = np.ones((gap_px | 1, gap_px // 2 | 1), np.uint8)
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, kernel)
    labels = cv2.connectedComponents(closed)[1]
    seed_counts = np.bincount(labels[seeds[:, 1], seeds[:, 0]], minlength=2)
    if not seed_counts[1:].any():
        return np.zeros_like(mask)
    return np.asarray(labels == 1 + seed_counts[1:].argmax())


def _merge_fragments(segments: Sequence[Segment]) -> list[Segment]:
    """Merges neighbouring segments that have the same velocity, and drops those that are limbs of a larger one."""
    merged: list[Segment] = []
    for segment in sorted(segments, key=lambda segment: -segment.height_px):
        for index, larger in enumerate(merged):
            column_gap_px = _measure_gap(larger.columns, segment.columns)
            row_gap_px = _measure_gap(larger.rows, segment.rows)
            is_near = all(np.array([column_gap_px, row_gap_px]) < np.multiply(MAX_FRAGMENT_GAPS, larger.height_px))
            tolerance = RIGID_VELOCITY_FRACTION * np.hypot(*larger.velocity)
            if is_near and np.hypot(*(segment.velocity - larger.velocity)) < tolerance:
                merged[index] = _join_segments(larger, segment)
                break
            if max(column_gap_px, row_gap_px) < MIN_GAP_PX and segment.height_px < MAX_LIMB_FRACTION * larger.height_px:
                break
        else:
            merged.append(segment)
    return merged


def _measure_gap(first: slice, second: slice) -> int:
    """Returns the distance in pixels between two ranges, which is negative if they overlap."""
    return int(max(first.start, second.start) - min(first.stop, second.stop))


def _join_segments(larger: Segment, smaller: Segment) -> Segment:
    """Returns one segment that covers both `larger` and `smaller`."""
    rows = slice(min(larger.rows.start, smaller.rows.start), max(larger.rows.stop, smaller.rows.stop))
    columns = slice(min(larger.columns.start, smaller.columns.start), max(larger.columns.stop, smaller.columns.stop))
    canvas = np.zeros((rows.stop, columns.stop), bool)
    for segment in (larger, smaller):
        canvas[segment.rows, segment.columns] |= segment.mask
    mask = canvas[rows, columns]
    return Segment(rows, columns, mask, max(_measure_height(mask) - OUTLINE_PX, larger.height_px), larger.velocity)


def _measure_height(mask: Mask) -> float:
    """Returns the height of one subject in `mask`, in pixels.

    It is the median vertical extent of strips as wide as a person, so that a staggered group is not measured as one
    tall subject.
    """
    strip_width_px = max(len(mask) // 3, 1)
    widened = cv2.dilate(mask.astype(np.uint8), np.ones((1, strip_width_px), np.uint8))
    extents = len(mask) - widened.argmax(0) - widened[::-1].argmax(0)
    return float(np.median(extents[widened.any(0)]))
