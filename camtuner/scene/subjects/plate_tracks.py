"""Measures the speed, size, position and brightness of the plates that move in a burst of frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median

import numpy as np
from numpy.typing import NDArray

from camtuner.core.imaging.images import BgrImage, Mask, to_grey
from camtuner.core.plates import PLATE_ASPECT_RATIO
from camtuner.scene.subjects.frames import TimedFrame
from camtuner.scene.subjects.plate_candidates import PlateCandidate, is_inside_image
from camtuner.scene.subjects.tracks import Box, Track
from camtuner.scene.subjects.trajectories import MIN_TIME_ERROR_S
from estimators.quality.plate_locator import locate_plates

STATIC_INTERVAL_S = 0.24
"""A plate is static if it is unmoved after this interval. Over a shorter one, a slow plate is unmoved too."""
MIN_TRAVEL_WIDTHS = 0.05
MAX_SPEED_WIDTHS_PER_S = 40.0
POSITION_TOLERANCE_WIDTHS = 0.15
CURVE_TOLERANCE_FRACTION = 0.06
"""The tolerated deviation from uniform motion, as a fraction of the distance travelled."""
WIDTH_TOLERANCE_RATIO = 1.3
MIN_BASELINE_ERRORS = 3.0
"""A speed is measured only over an interval of at least this many standard deviations of a timestamp."""
MIN_PATH_CONFIDENCE = 0.8
"""The minimum mean confidence of a plate that is in several frames."""
MIN_SINGLE_CONFIDENCE = 0.9
"""The minimum confidence of a plate in one frame only, which no consistent motion confirms."""
DUPLICATE_DISTANCE_WIDTHS = 2.0

CandidatePath = tuple[PlateCandidate, ...]
"""The candidates of one plate, in chronological order."""


@dataclass(frozen=True)
class PlateMeasurement:
    """The position, size and brightness of one plate that is not static."""

    box: Box
    height: float
    """The width divided by `PLATE_ASPECT_RATIO`, as a fraction of the image's long side."""
    white_level: float
    """The grey level of the plate's ground, from 0 to 255. At 250 or more, the plate is clipped."""


class PlateFinder:
    """Collects the plate candidates of one burst, and associates them across its frames.

    Of each frame it keeps a reduced grey copy, which distinguishes static candidates from moving ones.
    """

    def __init__(self, create_mask: Callable[[tuple[int, ...]], Mask] | None = None) -> None:
        """`create_mask` returns a mask of the given (rows, columns). Plates centred where it is false are ignored."""
        self._create_mask = create_mask
        self._mask: Mask | None = None
        self._image_shape: tuple[int, ...] = ()
        self._frames: list[TimedFrame] = []
        self._candidates: list[PlateCandidate] = []

    def add_frame(self, image: BgrImage, reduced_frame: TimedFrame) -> None:
        """Locates the plates in `image`, the next frame at full size.

        `reduced_frame` has its time and the result of `reduce_image`. A change of resolution discards earlier frames.
        """
        detections = locate_plates(image)
        levels = to_grey(image)
        if levels.shape != self._image_shape:
            self._image_shape = levels.shape
            self._mask = self._create_mask(reduced_frame.levels.shape) if self._create_mask else None
            self._frames.clear()
            self._candidates.clear()
        for detection in detections:
            left, top, width, height = detection.box_px
            if self._is_masked(np.array([left + width / 2, top + height / 2])):
                continue
            if candidate := PlateCandidate.measure(levels, detection, len(self._frames)):
                self._candidates.append(candidate)
        self._frames.append(reduced_frame)

    def find_plates(self) -> tuple[list[Track], list[PlateMeasurement]]:
        """Returns a track for each plate that moves consistently, and a measurement for each plate that is not static.

        Both are empty for a single frame, in which static and moving plates are indistinguishable.
        """
        if len(self._frames) < 2:
            return [], []
        candidates = [candidate for candidate in self._candidates if not self._is_static(candidate)]
        paths = self._select_paths(candidates)
        tracks = [track for path in paths if (track := self._create_track(path))]
        for candidate in sorted(candidates, key=lambda candidate: -candidate.confidence):
            is_new_plate = not any(_is_duplicate(candidate, path) for path in paths)
            if candidate.confidence >= MIN_SINGLE_CONFIDENCE and is_new_plate:
                paths.append((candidate,))
        return tracks, [self._create_measurement(path) for path in paths]

    def _is_masked(self, centre_px: NDArray[np.float64]) -> bool:
        """Returns whether the mask is false at `centre_px`, which is in pixels of the full-size frame."""
        if self._mask is None:
            return False
        indices = (centre_px[::-1] / self._image_shape * self._mask.shape).astype(int)
        row, column = indices.clip(0, np.subtract(self._mask.shape, 1))
        return not self._mask[row, column]

    def _is_static(self, candidate: PlateCandidate) -> bool:
        """Returns whether `candidate` is unmoved in any frame `STATIC_INTERVAL_S` away, or else in the most distant."""
        own_frame = self._frames[candidate.frame_index]
        intervals_s = [abs(frame.time_s - own_frame.time_s) for frame in self._frames]
        min_interval_s = min(STATIC_INTERVAL_S, max(intervals_s))
        return any(
            candidate.is_unmoved(own_frame.levels, frame.levels)
            for frame, interval_s in zip(self._frames, intervals_s, strict=True)
            if interval_s >= min_interval_s
        )

    def _select_paths(self, candidates: Sequence[PlateCandidate]) -> list[CandidatePath]:
        """Fits a path between each pair of `candidates`, and greedily selects the best that share no candidate.

        A path scores its candidates, less the frames that lack its plate. Of equal scores, the slower path is first.
        """
        scored_paths = []
        for first, last in combinations(candidates, 2):
            if not self._is_plausible_pair(first, last):
                continue
            path = self._fit_path(first, last, candidates)
            score = len(path) - self._count_misses(path)
            if score > 0 and fmean(candidate.confidence for candidate in path) >= MIN_PATH_CONFIDENCE:
                scored_paths.append((-score, self._measure_speed_px_per_s(first, last), path))
        selected_paths: list[CandidatePath] = []
        used_candidates: set[PlateCandidate] = set()
        for _, _, path in sorted(scored_paths, key=lambda scored_path: scored_path[:2]):
            if used_candidates.isdisjoint(path):
                selected_paths.append(path)
                used_candidates.update(path)
        return selected_paths

    def _is_plausible_pair(self, first: PlateCandidate, last: PlateCandidate) -> bool:
        """Returns whether one moving plate can be `first`, and `last` in a later frame."""
        if self._get_time_s(last) <= self._get_time_s(first):
            return False
        width_px = (first.width_px + last.width_px) / 2
        travel_widths = _measure_distance_px(first, last) / width_px
        # A plate grows only as it approaches, which also moves it in the image.
        max_width_ratio = WIDTH_TOLERANCE_RATIO + travel_widths / 2
        return (
            travel_widths >= MIN_TRAVEL_WIDTHS
            and self._measure_speed_px_per_s(first, last) <= MAX_SPEED_WIDTHS_PER_S * width_px
            and 1 / max_width_ratio <= last.width_px / first.width_px <= max_width_ratio
            and first.matches_appearance(last)
        )

    def _fit_path(
        self, first: PlateCandidate, last: PlateCandidate, candidates: Sequence[PlateCandidate]
    ) -> CandidatePath:
        """Returns `first`, `last`, and for each frame between them the candidate that fits uniform motion, if any."""
        travel_px = _measure_distance_px(first, last)
        direction = (last.centre_px - first.centre_px) / travel_px
        time_error_s = max(frame.time_error_s for frame in self._frames)
        timing_error_px = self._measure_speed_px_per_s(first, last) * (MIN_TIME_ERROR_S + 2.5 * time_error_s)
        path = [first]
        for frame_index in range(first.frame_index + 1, last.frame_index):
            centre_px, width_px = self._predict_plate(first, last, frame_index)
            lateral_tolerance_px = POSITION_TOLERANCE_WIDTHS * width_px + CURVE_TOLERANCE_FRACTION * travel_px
            # An error of a timestamp displaces a plate along its path only.
            tolerances_px = (lateral_tolerance_px + timing_error_px, lateral_tolerance_px)
            rotation = np.array([direction, (-direction[1], direction[0])])
            errors = {
                candidate: float(np.linalg.norm(rotation @ (candidate.centre_px - centre_px) / tolerances_px))
                for candidate in candidates
                if candidate.frame_index == frame_index
                and 1 / WIDTH_TOLERANCE_RATIO <= candidate.width_px / width_px <= WIDTH_TOLERANCE_RATIO
            }
            inliers = [candidate for candidate in errors if errors[candidate] <= 1]
            matches = [candidate for candidate in inliers if path[-1].matches_appearance(candidate)]
            if matches:
                path.append(min(matches, key=errors.__getitem__))
        return (*path, last)

    def _count_misses(self, path: CandidatePath) -> int:
        """Returns the number of frames, within `path` or adjacent to it, that should show its plate and do not."""
        first = path[0]
        last = path[-1]
        frame_indices = range(max(first.frame_index - 1, 0), min(last.frame_index + 2, len(self._frames)))
        miss_count = 0
        for frame_index in set(frame_indices) - {candidate.frame_index for candidate in path}:
            centre_px, width_px = self._predict_plate(first, last, frame_index)
            is_in_view = is_inside_image(centre_px, (width_px, first.height_px), self._image_shape, width_px / 4)
            is_within_path = first.frame_index < frame_index < last.frame_index
            miss_count += (is_in_view or is_within_path) and not self._is_masked(centre_px)
        return miss_count

    def _predict_plate(
        self, first: PlateCandidate, last: PlateCandidate, frame_index: int
    ) -> tuple[NDArray[np.float64], float]:
        """Returns the centre and the width, in frame `frame_index`, of a plate that moves uniformly in space.

        Its depth is proportional to the reciprocal of its width, so this is perspective-correct interpolation.
        """
        start_s = self._get_time_s(first)
        time_fraction = (self._frames[frame_index].time_s - start_s) / (self._get_time_s(last) - start_s)
        depth = (1 - time_fraction) / first.width_px + time_fraction / last.width_px
        # Extrapolation can reach the camera's plane, where the depth is 0.
        width_px = 1 / max(depth, 1 / max(self._image_shape))
        path_fraction = time_fraction * width_px / last.width_px
        return first.centre_px + path_fraction * (last.centre_px - first.centre_px), width_px

    def _create_track(self, path: CandidatePath) -> Track | None:
        """Returns the track between the ends of `path`, or None if the timestamps are too uncertain for a speed."""
        first = path[0]
        last = path[-1]
        baseline_s = self._get_time_s(last) - self._get_time_s(first)
        time_error_s = max(self._frames[candidate.frame_index].time_error_s for candidate in (first, last))
        if baseline_s < MIN_BASELINE_ERRORS * time_error_s:
            return None
        height = self._measure_height(path)
        speed = self._measure_speed_px_per_s(first, last) / (height * max(self._image_shape))
        velocity_x, velocity_y = (np.subtract(last.box.centre, first.box.centre) / baseline_s).tolist()
        return Track("plate", speed, height, tuple(candidate.box for candidate in path), (velocity_x, velocity_y))

    def _create_measurement(self, path: CandidatePath) -> PlateMeasurement:
        """Returns the measurement with the middle box of `path`, and its median height and white level."""
        white_level = median(candidate.white_level for candidate in path)
        return PlateMeasurement(path[len(path) // 2].box, self._measure_height(path), white_level)

    def _measure_height(self, path: CandidatePath) -> float:
        """Returns the median width in `path` over `PLATE_ASPECT_RATIO`, as a fraction of the image's long side."""
        return median(candidate.width_px for candidate in path) / PLATE_ASPECT_RATIO / max(self._image_shape)

    def _measure_speed_px_per_s(self, first: PlateCandidate, last: PlateCandidate) -> float:
        return _measure_distance_px(first, last) / (self._get_time_s(last) - self._get_time_s(first))

    def _get_time_s(self, candidate: PlateCandidate) -> float:
        return self._frames[candidate.frame_index].time_s


def _measure_distance_px(first: PlateCandidate, second: PlateCandidate) -> float:
    return float(np.linalg.norm(second.centre_px - first.centre_px))


def _is_duplicate(candidate: PlateCandidate, path: CandidatePath) -> bool:
    """Returns whether `candidate` is in `path`, or is probably its plate in a frame that did not fit the motion."""
    if any(member.frame_index == candidate.frame_index for member in path):
        return candidate in path
    nearest = min(path, key=lambda member: _measure_distance_px(member, candidate))
    is_near = _measure_distance_px(nearest, candidate) <= DUPLICATE_DISTANCE_WIDTHS * nearest.width_px
    has_signatures = nearest.signature is not None and candidate.signature is not None
    return (is_near or has_signatures) and nearest.matches_appearance(candidate)
