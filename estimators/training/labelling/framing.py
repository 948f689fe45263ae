"""Augments a labelled image by random zooming, mirroring and cropping."""

import numpy as np

from camtuner.core.imaging.images import BgrImage, resize_image
from estimators.labels.ground_truth import GroundTruth

FRAME_SIZES_PX = ((640, 480), (800, 448))
"""The output widths and heights. There are few, because a detector rebuilds its execution plan for each input size."""
MIN_DETECTABLE_SIZE_PX = 40
"""Length of a subject's longer side below which detectors rarely find it."""


def create_random_view(
    original: BgrImage, ground_truth: GroundTruth, rng: np.random.Generator, max_subject_size_px: float = np.inf
) -> tuple[BgrImage, GroundTruth]:
    """Returns a randomly zoomed, mirrored and cropped view around one subject of `original`, and its ground truth.

    It zooms out until the median subject is no larger than `max_subject_size_px`. An image that becomes smaller than
    the view is tiled, since security cameras see many small subjects.
    """
    frame_size = FRAME_SIZES_PX[rng.integers(len(FRAME_SIZES_PX))]
    width, height = frame_size
    random_scale = max(frame_size) / max(original.shape) * rng.uniform(0.6, 1.25)
    median_subject_size_px = np.median(ground_truth.boxes[~ground_truth.is_ignored, 2:].max(1))
    max_scale = max_subject_size_px / median_subject_size_px
    min_scale = min(MIN_DETECTABLE_SIZE_PX / median_subject_size_px, 1.5)
    scale = max(min(random_scale, max_scale), min_scale)
    scaled_size = np.rint(np.array(original.shape[1::-1]) * scale).astype(int).clip(1)
    image = resize_image(original, *scaled_size)
    boxes = ground_truth.boxes * scale
    if rng.random() < 0.5:
        image = image[:, ::-1]
        boxes[:, 0] = scaled_size[0] - boxes[:, 0] - boxes[:, 2]

    tile_counts = np.ceil(frame_size / scaled_size).astype(int)
    column_count, row_count = tile_counts
    tile_offsets = [
        np.array([column * scaled_size[0], row * scaled_size[1], 0, 0])
        for row in range(row_count)
        for column in range(column_count)
    ]
    boxes = np.vstack([boxes + offset for offset in tile_offsets])
    is_ignored = np.tile(ground_truth.is_ignored, column_count * row_count)
    subject_box = boxes[rng.choice(np.flatnonzero(~is_ignored))]
    subject_centre = subject_box[:2] + subject_box[2:] / 2
    crop_origin = subject_centre - rng.uniform(0.2, 0.8, 2) * frame_size
    crop_origin = crop_origin.clip(0, tile_counts * scaled_size - frame_size).astype(int)
    left, top = crop_origin
    cropped_image = np.tile(image, (row_count, column_count, 1))[top : top + height, left : left + width]

    top_lefts = (boxes[:, :2] - crop_origin).clip(0, frame_size)
    sizes = (boxes[:, :2] + boxes[:, 2:] - crop_origin).clip(0, frame_size) - top_lefts
    visible_fractions = sizes.prod(1) / boxes[:, 2:].prod(1).clip(1e-6)
    # A subject that is less than half visible is ignored, unless it is the most visible one.
    is_ignored |= visible_fractions < min(0.5, visible_fractions[~is_ignored].max())
    is_visible = visible_fractions > 0
    cropped_boxes = np.hstack([top_lefts, sizes])
    return np.ascontiguousarray(cropped_image), GroundTruth(cropped_boxes[is_visible], is_ignored[is_visible])
