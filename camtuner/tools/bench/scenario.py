"""Selects one camera's frames from the footage. The same footage and camera index always give the same frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, resize_image, shrink_image
from camtuner.core.imaging.response import LEVELS
from camtuner.tools.bench.schedule import EMPTY_PHASES
from estimators.labels.ground_truth import GroundTruth
from estimators.training.labelling.framing import create_random_view
from estimators.training.labelling.sources import ImageSource, SourceImage
from virtual_camera.imaging.cutouts import estimate_background

MAX_PIXEL_COUNT = 640 * 480
COLLAGE_COUNT = 5
COLLAGE_ROW_COUNT = 2
COLLAGE_COLUMN_COUNT = 3
TILE_PX = 216
TILE_LEFT_PX = 212
TILE_TOP_PX = 120
MIN_VISIBLE_FRACTION = 0.5
"""The fraction of a subject's box that must be inside a collage tile. With less, it is unlabelled and does not move."""
EMPTY_FRAME_COUNT = 4
MOTION_THRESHOLD_LEVELS = 12
SKIPPED_DRAW_COUNT = 29
"""The number of random draws to discard, so that the selected frames are those of the published results."""
NO_SUBJECTS = GroundTruth(np.zeros((0, 4)), np.zeros(0, bool))


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """An image from the footage, with its subjects' boxes and its sensor noise seed. It is compared by identity."""

    image: BgrImage
    ground_truth: GroundTruth
    noise_seed: int
    is_segmented: bool = False
    """Whether silhouettes move instead of whole boxes. It is false if scored, so mask errors cannot affect a score."""


class BaseScenario:
    """One camera's frames, which are split into those that the methods may observe and those that are scored.

    The camera shows `busy_frames`, which have subjects, or `empty_frames`. Methods that need labels get
    `selection_frames`. No method observes `scored_frames`.
    """

    camera_index: int
    selection_frames: list[LabelledFrame]
    scored_frames: list[LabelledFrame]
    busy_frames: list[LabelledFrame]
    empty_frames: list[LabelledFrame]
    empty_phases: tuple[str, ...] = EMPTY_PHASES
    """The lighting phases in which the camera shows no subject."""
    extra_shutter_limits_s: tuple[float, ...] = ()
    """The shutter limits that the label-based searches try besides the flicker-free ones, longest first."""
    has_continuous_motion = False
    """Whether a whole burst continues one frame's motion, however long its intervals are."""

    def get_background(self, frame: LabelledFrame) -> BgrImage | None:
        """Returns the view behind the subjects of `frame`, or None if it is unknown."""
        return None


class Scenario(BaseScenario):
    """One camera's frames from labelled footage."""

    def __init__(self, source: ImageSource, camera_index: int, selection_count: int, scored_count: int) -> None:
        """Splits the images of `source` at random, seeded by `camera_index`, into selection frames and scored frames.

        From the selection frames it builds the frames that the camera shows, with and without subjects.
        """
        self.camera_index = camera_index
        self._is_single_view = source.is_fixed_view
        self._mean_level = float(np.median([source_image.thumbnail.mean() for source_image in source.images]))
        self._rng = np.random.default_rng([5, camera_index])
        self._rng.random(SKIPPED_DRAW_COUNT)
        source_images = [source.images[index] for index in self._rng.permutation(len(source.images))]
        split_index = max(len(source_images) * selection_count // (selection_count + scored_count), 1)
        self.selection_frames = self._load_frames(source_images[:split_index], selection_count)
        self.scored_frames = self._load_frames(source_images[split_index:], scored_count)

        self._has_fixed_view = source.is_fixed_view and len({frame.image.shape for frame in self.selection_frames}) == 1
        if self._has_fixed_view:
            self.busy_frames = [replace(frame, is_segmented=True) for frame in self.selection_frames]
            self.empty_frames = _remove_subjects(self.busy_frames)
        else:
            self.busy_frames = (
                _resize_frames(self.selection_frames) if source.is_fixed_view else self._create_collages()
            )
            image = self.busy_frames[0].image
            self.empty_frames = [LabelledFrame(image, NO_SUBJECTS, seed) for seed in range(EMPTY_FRAME_COUNT)]

    def get_background(self, frame: LabelledFrame) -> BgrImage | None:
        """Returns the view behind the subjects of `frame`, or None if the footage has no fixed view of that size."""
        is_known = self._has_fixed_view and frame.image.shape == self.selection_frames[0].image.shape
        return self._background if is_known else None

    @cached_property
    def _background(self) -> BgrImage:
        """The image of the fixed view without its subjects, estimated from the selection frames."""
        frames = self.selection_frames
        return estimate_background([frame.image for frame in frames], [frame.ground_truth.boxes for frame in frames])

    def _load_frames(self, source_images: Sequence[SourceImage], frame_count: int) -> list[LabelledFrame]:
        """Returns `frame_count` frames from `source_images`, which are repeated if there are too few."""
        return [self._load_frame(source_image) for source_image in islice(cycle(source_images), frame_count)]

    def _load_frame(self, source_image: SourceImage) -> LabelledFrame:
        """Reads `source_image`, and returns it as a frame with adjusted labels and a random noise seed.

        An image of a single view is only downscaled. Any other is reframed and normalized to the footage's mean level.
        """
        original_image = source_image.read()
        labels = source_image.ground_truth or NO_SUBJECTS
        if self._is_single_view:
            image = shrink_image(original_image, MAX_PIXEL_COUNT)
            labels = GroundTruth(labels.boxes * image.shape[1] / original_image.shape[1], labels.is_ignored)
        else:
            image, labels = create_random_view(original_image, labels, self._rng)
            image = _normalize_level(image, self._mean_level)
        noise_seed = int(self._rng.integers(2**32))
        return LabelledFrame(image, labels, noise_seed)

    def _create_collages(self) -> list[LabelledFrame]:
        """Returns frames that each show the same crops of the selection frames, in a different grid order.

        They are for footage of unrelated images, which would look like constantly changing lighting if shown in turn.
        """
        frames = list(islice(cycle(self.selection_frames), COLLAGE_ROW_COUNT * COLLAGE_COLUMN_COUNT))
        tiles = np.array([frame.image[TILE_TOP_PX:, TILE_LEFT_PX:][:TILE_PX, :TILE_PX] for frame in frames])
        collages = []
        for seed in range(COLLAGE_COUNT):
            order = self._rng.permutation(len(tiles))
            grid = tiles[order].reshape(COLLAGE_ROW_COUNT, -1, *tiles.shape[1:])
            image = np.vstack([np.hstack(row) for row in grid])
            boxes = np.vstack([_get_tile_boxes(frames[index].ground_truth, cell) for cell, index in enumerate(order)])
            labels = GroundTruth(boxes, np.zeros(len(boxes), bool))
            collages.append(LabelledFrame(_normalize_level(image, self._mean_level), labels, seed))
        return collages


def _get_tile_boxes(labels: GroundTruth, cell_index: int) -> np.ndarray:
    """Returns the boxes of `labels` in the coordinates of a collage that has their frame's crop at `cell_index`.

    They are clipped to the crop. Ignored boxes, and those mostly outside the crop, are omitted.
    """
    boxes = labels.boxes[~labels.is_ignored]
    corners = boxes[:, :2] - (TILE_LEFT_PX, TILE_TOP_PX)
    starts = corners.clip(0, TILE_PX)
    sizes = (corners + boxes[:, 2:]).clip(0, TILE_PX) - starts
    is_visible = sizes.prod(1) > MIN_VISIBLE_FRACTION * boxes[:, 2:].prod(1)
    row_index, column_index = divmod(cell_index, COLLAGE_COLUMN_COUNT)
    cell_corner = TILE_PX * np.array([column_index, row_index])
    return np.asarray(np.hstack([starts + cell_corner, sizes])[is_visible])


def _resize_frames(frames: Sequence[LabelledFrame]) -> list[LabelledFrame]:
    """Returns `frames` with their images and boxes scaled to the size of the first frame."""
    height, width = frames[0].image.shape[:2]
    resized_frames = []
    for frame in frames:
        scales = np.array([width, height]) / frame.image.shape[1::-1]
        labels = GroundTruth(frame.ground_truth.boxes * np.tile(scales, 2), frame.ground_truth.is_ignored)
        resized_frames.append(LabelledFrame(resize_image(frame.image, width, height), labels, frame.noise_seed))
    return resized_frames


def _remove_subjects(frames: Sequence[LabelledFrame]) -> list[LabelledFrame]:
    """Returns `EMPTY_FRAME_COUNT` frames without subjects, whose moving regions are replaced by the median of `frames`.

    The other pixels are unchanged, so that each frame keeps the footage's own noise.
    """
    background = np.median([frame.image for frame in frames], 0).astype(np.uint8)
    empty_frames = []
    for seed, frame in zip(range(EMPTY_FRAME_COUNT), cycle(frames)):
        difference_mask = (cv2.absdiff(frame.image, background).max(2) > MOTION_THRESHOLD_LEVELS).astype(np.uint8)
        motion_mask = cv2.dilate(difference_mask, np.ones((9, 9), np.uint8))[..., None] > 0
        empty_frames.append(LabelledFrame(np.where(motion_mask, background, frame.image), NO_SUBJECTS, seed))
    return empty_frames


def _normalize_level(image: BgrImage, mean_level: float) -> BgrImage:
    """Returns `image` with the gamma that brings its mean nearest to `mean_level`, as auto-exposure would."""
    sample = image[::4, ::4]
    histogram = np.bincount(sample.ravel(), minlength=256) / sample.size
    lookup_tables = 255 * LEVELS ** np.geomspace(0.5, 2, 31)[:, None]
    mean_level_errors = np.abs(lookup_tables @ histogram - mean_level)
    best_table = lookup_tables[mean_level_errors.argmin()]
    return np.asarray(cv2.LUT(image, np.rint(best_table).astype(np.uint8)))
