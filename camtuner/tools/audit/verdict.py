"""The statistics that compare an audit's detections under the baseline and the tuned settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from camtuner.tools.audit.blocks import ARMS, Arm
from estimators.analytics.boxes import compute_iou_matrix
from estimators.labels.ground_truth import Boxes

CONFIDENCE_LEVEL = 0.99
MIN_PAIR_COUNT = 8
"""The minimum number of pairs for a verdict. With fewer, even one arm winning every pair could be chance."""
MAX_SUBSET_COUNT = 20_000
"""The maximum number of subsets of the pairs for a confidence interval. If there are more, they are sampled."""
SAME_POSITION_MIN_IOU = 0.7
"""The minimum intersection over union at which two boxes count as being at the same position."""
STATIONARY_MIN_BLOCK_FRACTION = 0.25
"""A box is stationary if it recurs in at least this fraction of the blocks, under either setting."""

PairBoxes = Mapping[Arm, Sequence[Boxes]]
"""The boxes in each frame of a pair, by arm."""
MotionKind = Literal["moving", "still"]


class FrameDetections(NamedTuple):
    """The boxes in one frame, split into moving and stationary ones."""

    moving: Boxes
    stationary: Boxes


PairDetections = dict[Arm, list[FrameDetections]]
"""The detections in each frame of a pair, by arm."""


@dataclass(frozen=True)
class PairedDifference:
    """The paired comparison of the two arms, in boxes per frame, or in a rate or percentage from Frigate.

    The field names are keys in the output of `camtuner audit --json`.
    """

    owner: float
    """The mean count under the baseline settings."""
    tuned: float
    """The mean count under the tuned settings."""
    difference: float
    """The mean over the pairs of the tuned count minus the baseline count."""
    interval: tuple[float, float] | None
    """The confidence interval of `difference`, or None if there are too few pairs."""

    @classmethod
    def from_detections(cls, pairs: Sequence[PairDetections], kind: MotionKind) -> "PairedDifference":
        """Returns the `PairedDifference` between the baseline and tuned settings in mean boxes per frame, counting only
        the boxes of `kind`: moving or still.
        """
        baseline_counts = [compute_mean_box_count(pair["owner"], kind) for pair in pairs]
        tuned_counts = [compute_mean_box_count(pair["tuned"], kind) for pair in pairs]
        return cls.from_counts(baseline_counts, tuned_counts)

    @classmethod
    def from_counts(cls, baseline_counts: Sequence[float], tuned_counts: Sequence[float]) -> "PairedDifference":
        """Returns a `PairedDifference` of the baseline mean, the tuned mean, and their paired difference with its
        confidence interval.
        """
        baseline = np.array(baseline_counts)
        tuned = np.array(tuned_counts)
        differences = tuned - baseline
        return cls(
            float(baseline.mean()),
            float(tuned.mean()),
            float(differences.mean()),
            compute_confidence_interval(differences),
        )

    @property
    def verdict(self) -> Literal["gain", "loss", "no evidence yet"]:
        """A gain if the whole confidence interval is above 0, a loss if it is below 0, and otherwise no evidence."""
        lower_bound, upper_bound = self.interval or (0, 0)
        if lower_bound > 0:
            return "gain"
        if upper_bound < 0:
            return "loss"
        return "no evidence yet"


def compute_mean_box_count(block: Sequence[FrameDetections], kind: MotionKind) -> float:
    """Returns the mean number of moving or stationary boxes per frame in `block`."""
    box_counts = [len(frame.moving if kind == "moving" else frame.stationary) for frame in block]
    return float(np.mean(box_counts))


def split_boxes_by_motion(pairs: Sequence[PairBoxes]) -> list[PairDetections]:
    """Splits each frame's boxes into moving ones and stationary ones, which recur at one position in many blocks.

    A stationary box is most often a post or a shadow, so detecting it more often is no gain.
    """
    boxes_by_block = [np.concatenate(pair[arm]) for pair in pairs for arm in ARMS]
    min_block_count = max(STATIONARY_MIN_BLOCK_FRACTION * len(boxes_by_block), 2)

    def split_frame_boxes(boxes: Boxes) -> FrameDetections:
        """Returns one frame's `boxes` as moving and stationary ones. A stationary box recurs in `min_block_count`
        blocks or more.
        """
        is_in_block = [
            (compute_iou_matrix(boxes, block_boxes) >= SAME_POSITION_MIN_IOU).any(axis=1)
            for block_boxes in boxes_by_block
        ]
        is_stationary = np.sum(is_in_block, axis=0) >= min_block_count
        return FrameDetections(boxes[~is_stationary], boxes[is_stationary])

    return [{arm: [split_frame_boxes(boxes) for boxes in block] for arm, block in pair.items()} for pair in pairs]


def compute_confidence_interval(differences: np.ndarray) -> tuple[float, float] | None:
    """Returns the confidence interval of the pairs' mean difference, or None with fewer than `MIN_PAIR_COUNT` pairs.

    The bounds are quantiles of the means of subsets of `differences` (Hartigan's typical values, 1969). The method
    relies only on the random order within each pair, and assumes nothing about the counts' distribution or drift.
    """
    pair_count = len(differences)
    if pair_count < MIN_PAIR_COUNT:
        return None
    # Each row is one subset, with a 1 for every pair that it contains.
    if 2**pair_count <= MAX_SUBSET_COUNT:
        subset_masks = (np.arange(2**pair_count)[:, None] >> np.arange(pair_count)) & 1
    else:
        subset_masks = np.random.default_rng(0).integers(0, 2, (MAX_SUBSET_COUNT, pair_count))
    subset_masks = subset_masks[subset_masks.any(axis=1)]
    subset_means = subset_masks @ differences / subset_masks.sum(axis=1)
    sorted_means = np.sort(subset_means).round(9)
    tail_count = int((1 - CONFIDENCE_LEVEL) / 2 * (len(sorted_means) + 1))
    return float(sorted_means[tail_count - 1]), float(sorted_means[-tail_count])
