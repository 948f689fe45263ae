"""Builds the detector's training images and per-anchor targets.

Training uses small crops, which concentrate CPU time on the subjects. They are tiled into mosaics, so that most crops
have neighbours.
"""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, scale_saturation
from camtuner.core.imaging.jpeg import decode_jpeg
from estimators.analytics.boxes import compute_iou_matrix
from estimators.analytics.model_files.detector import BORDER_LEVEL
from estimators.companions.detector.examples import Example
from estimators.companions.detector.network import CENTRE_OFFSET_SCALE, SIZE_OFFSET_SCALE
from estimators.labels.ground_truth import GroundTruth

CROPS_PER_BATCH = 64
TILES_PER_SIDE = 4
"""Number of crops along each side of a mosaic."""
MIN_CROP_SIDE_PX = 96
MAX_CROP_SIDE_PX = 256
SUBJECT_CROP_PROBABILITY = 0.65
"""Probability that a crop is positioned on a labelled subject rather than uniformly at random."""
ZOOM_RANGE_STOPS = (-0.4, 1.7)
"""Range of a crop's log2 zoom. Most draws are near 0, but the range covers another camera's nearer subjects."""
MIN_VISIBLE_FRACTION = 0.6
"""A box with less than this fraction of its area inside the crop becomes an ignored region."""
TOP_ANCHOR_COUNT = 3
"""Number of best-overlapping anchors that each box may be matched to."""
MIN_MATCH_IOU = 0.33
"""Minimum IoU of a match. A box's best anchor is matched even below it."""
IGNORE_IOU = 0.4
"""An unmatched anchor whose IoU with a subject exceeds this is ignored by the loss."""
IGNORE_COVERAGE_FRACTION = 0.4
"""An anchor is ignored if its intersection with an ignored region exceeds this fraction of the smaller of the two."""

# The labels of anchors.
OBJECT = 1
BACKGROUND = 0
IGNORED = -1

_decode_jpeg_cached = lru_cache(maxsize=600)(decode_jpeg)


def choose_crop_side_px(anchor_sizes: np.ndarray) -> int:
    """Returns the side of a training crop: about 1.6 times the median anchor's longer side, as a multiple of 32."""
    median_long_side_px = np.median(anchor_sizes.max(1))
    return int(np.clip(32 * round(1.6 * median_long_side_px / 32), MIN_CROP_SIDE_PX, MAX_CROP_SIDE_PX))


def build_mosaic(
    examples: Sequence[Example], crop_side_px: int, rng: np.random.Generator
) -> tuple[BgrImage, GroundTruth]:
    """Returns a square image tiled from random crops of `examples`, and its ground truth."""
    mosaic = np.empty((TILES_PER_SIDE * crop_side_px, TILES_PER_SIDE * crop_side_px, 3), np.uint8)
    boxes = []
    ignored_masks = []
    for top, left in crop_side_px * np.indices((TILES_PER_SIDE, TILES_PER_SIDE)).reshape(2, -1).T:
        example = examples[int(rng.integers(len(examples)))]
        crop, ground_truth = _sample_crop(example, crop_side_px, rng)
        mosaic[top : top + crop_side_px, left : left + crop_side_px] = crop
        boxes.append(ground_truth.boxes + np.array([left, top, 0, 0]))
        ignored_masks.append(ground_truth.is_ignored)
    return mosaic, GroundTruth(np.vstack(boxes), np.concatenate(ignored_masks))


def letterbox_example(
    example: Example, size: tuple[int, int], rng: np.random.Generator
) -> tuple[BgrImage, GroundTruth]:
    """Returns the whole image of `example` padded to `size` (height, width), as at inference, and its ground truth.

    It is not cropped or zoomed, because a false positive may depend on the exact position and scale. Its colours are
    jittered half of the time.
    """
    image = _decode_jpeg_cached(example.jpeg)
    padded = np.full((*size, 3), BORDER_LEVEL, np.uint8)
    height, width = image.shape[:2]
    top, left = np.subtract(size, image.shape[:2]) // 2
    padded[top : top + height, left : left + width] = _apply_colour_jitter(image, rng) if rng.random() < 0.5 else image
    return padded, GroundTruth(
        example.ground_truth.boxes + np.array([left, top, 0, 0]), example.ground_truth.is_ignored
    )


def assign_anchor_targets(ground_truth: GroundTruth, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each anchor's label (`OBJECT`, `BACKGROUND` or `IGNORED`) and its four box regression offsets.

    A thin subject overlaps no anchor well, so each subject is matched to its best few anchors.
    """
    anchor_labels = np.full(len(anchors), BACKGROUND)
    offsets = np.zeros((len(anchors), 4), np.float32)
    anchor_boxes = np.hstack([anchors[:, :2] - anchors[:, 2:] / 2, anchors[:, 2:]])
    if ground_truth.is_ignored.any():
        regions = ground_truth.boxes[ground_truth.is_ignored].astype(np.float32)
        iou = compute_iou_matrix(anchor_boxes, regions)
        anchor_areas = anchor_boxes[:, 2:].prod(1)[:, None]
        region_areas = regions[:, 2:].prod(1)
        intersection_areas = iou * (anchor_areas + region_areas) / (1 + iou)
        is_covered = intersection_areas > IGNORE_COVERAGE_FRACTION * np.minimum(anchor_areas, region_areas)
        anchor_labels[is_covered.any(1)] = IGNORED
    if ground_truth.subject_count:
        boxes = ground_truth.boxes[~ground_truth.is_ignored].astype(np.float32)
        iou = compute_iou_matrix(anchor_boxes, boxes)
        anchor_labels[iou.max(1) > IGNORE_IOU] = IGNORED
        iou_thresholds = np.partition(iou, -TOP_ANCHOR_COUNT, axis=0)[-TOP_ANCHOR_COUNT].clip(MIN_MATCH_IOU)
        is_match = iou >= np.minimum(iou_thresholds, iou.max(0))
        matched_iou = iou * is_match
        positive_mask = matched_iou.max(1) > 0
        matched_boxes = boxes[matched_iou[positive_mask].argmax(1)]
        matched_anchors = anchors[positive_mask]
        anchor_labels[positive_mask] = OBJECT
        centre_shifts = matched_boxes[:, :2] + matched_boxes[:, 2:] / 2 - matched_anchors[:, :2]
        offsets[positive_mask, :2] = centre_shifts / matched_anchors[:, 2:] / CENTRE_OFFSET_SCALE
        offsets[positive_mask, 2:] = np.log(matched_boxes[:, 2:] / matched_anchors[:, 2:]) / SIZE_OFFSET_SCALE
    return anchor_labels, offsets


def _sample_crop(example: Example, side_px: int, rng: np.random.Generator) -> tuple[BgrImage, GroundTruth]:
    """Returns a randomly zoomed, mirrored and colour-jittered square crop of `example`, and its ground truth."""
    image = _decode_jpeg_cached(example.jpeg)
    ground_truth = example.ground_truth
    zoom_stops = rng.triangular(ZOOM_RANGE_STOPS[0], 0, ZOOM_RANGE_STOPS[1]) + rng.uniform(-0.12, 0.12, 2)
    mirror_sign = rng.choice([-1, 1])
    zoom = 2**zoom_stops * (mirror_sign, 1)
    centre = rng.uniform(0, image.shape[1::-1])
    if ground_truth.subject_count and rng.random() < SUBJECT_CROP_PROBABILITY:
        box = rng.choice(ground_truth.boxes[~ground_truth.is_ignored])
        max_jitter_px = (side_px / abs(zoom) - box[2:]).clip(8) / 2
        centre = box[:2] + box[2:] / 2 + rng.uniform(-max_jitter_px, max_jitter_px)
    shift = side_px / 2 - zoom * centre
    matrix = np.column_stack([np.diag(zoom), shift + (zoom - 1) / 2])
    crop = cv2.warpAffine(image, matrix, (side_px, side_px), borderValue=(BORDER_LEVEL,) * 3)

    origins = ground_truth.boxes[:, :2]
    sizes = ground_truth.boxes[:, 2:]
    corners = np.stack([origins, origins + sizes]) * zoom + shift
    starts = corners.min(0).clip(0, side_px)
    ends = corners.max(0).clip(0, side_px)
    visible_fractions = (ends - starts).prod(1) / (sizes * abs(zoom)).prod(1).clip(1e-9)
    boxes = np.hstack([starts, ends - starts])
    visible_mask = visible_fractions > 0.15
    ignored_mask = ground_truth.is_ignored | (visible_fractions < MIN_VISIBLE_FRACTION)
    return _apply_colour_jitter(np.asarray(crop, np.uint8), rng), GroundTruth(
        boxes[visible_mask], ignored_mask[visible_mask]
    )


def _apply_colour_jitter(image: BgrImage, rng: np.random.Generator) -> BgrImage:
    """Returns `image` with a random gamma, exposure, white balance, contrast, channel order and saturation."""
    gamma = 2 ** rng.normal(0, 0.3)
    channel_gains = 2 ** (rng.normal(0, 0.25) + rng.normal(0, 0.07, 3))
    contrast = 2 ** rng.normal(0, 0.2)
    levels = np.linspace(0, 1, 256)[:, None] ** gamma * channel_gains
    levels = 0.5 + (levels - 0.5) * contrast
    lookup_table = (255 * levels.clip(0, 1)).astype(np.uint8)[:, None]
    image = np.asarray(cv2.LUT(image, lookup_table), np.uint8)
    if rng.random() < 0.3:
        # Permuting the channels simulates clothing of other colours.
        image = np.ascontiguousarray(image[..., rng.permutation(3)])
    saturation = 0 if rng.random() < 0.1 else 2 ** rng.normal(0, 0.4)
    return scale_saturation(image, saturation)
