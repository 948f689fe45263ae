"""Separates a detector's detections on a camera into static background and possible subjects, without labels."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, to_grey
from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD, Analytic
from estimators.companions.detector.backgrounds import CameraSamples, FrameSample
from estimators.companions.detector.examples import Example
from estimators.labels.ground_truth import Boxes, GroundTruth

PATCH_SIZE = (12, 24)
"""Width and height at which the contents of a box are compared between frames."""
MIN_MATCH_CORRELATION = 0.7
NOISE_FLOOR_LEVELS = 4.0
"""Regularises the correlation, so that two featureless patches match."""
MAX_CHANGED_FRACTION = 0.03
"""Maximum fraction of the frames in which a background region is static but looks different.

Above it, whatever is in the region has arrived or left, and may be a subject.
"""
MAX_TRANSIENT_MATCH_FRACTION = 0.25
"""A detection whose region matches in less than this fraction of the sampled frames is a passing subject."""

Teacher = Callable[[BgrImage], Boxes]
"""Returns the boxes that a large detector finds in an image."""


def build_negative_examples(
    samples: CameraSamples, analytic: Analytic, size: tuple[int, int], teacher: Teacher
) -> list[Example]:
    """Returns the sampled backgrounds as negative examples, with an ignored region wherever a subject may be.

    A subject that arrives or leaves is recognised by comparison with `samples.periodic_frames`. Only `teacher` can
    recognise one that stands still throughout the footage.
    """
    examples = []
    for background in samples.backgrounds:
        boxes = analytic.find(background.image).boxes
        possible_subject_mask = np.zeros(len(boxes), bool)
        for index, box in enumerate(boxes):
            match_mask, static_mask = _compare_region(background, box, samples.periodic_frames)
            has_changed = (~match_mask & static_mask).sum() > MAX_CHANGED_FRACTION * static_mask.sum()
            possible_subject_mask[index] = _has_motion(background, box) or has_changed
        ignored_regions = np.vstack([boxes[possible_subject_mask], teacher(background.image)])
        labels = GroundTruth(ignored_regions, np.ones(len(ignored_regions), bool))
        examples.append(Example.from_image(background.image, labels, size))
    return examples


def build_positive_examples(samples: CameraSamples, analytic: Analytic, size: tuple[int, int]) -> list[Example]:
    """Returns examples that are model-labelled with the confident detections of moving subjects by `analytic` itself.

    Trained only on negatives from a new camera, the detector would learn that nothing there is ever a subject.
    """
    examples = []
    for frame in samples.periodic_frames:
        boxes, confidences, _ = analytic.find(frame.image)
        subject_boxes = [
            box
            for box in boxes[confidences >= DEFAULT_CONFIDENCE_THRESHOLD]
            if _has_motion(frame, box) and _is_transient(frame, box, samples.periodic_frames)
        ]
        if subject_boxes:
            whole_frame_box = [0, 0, *frame.image.shape[1::-1]]  # ignored, because the rest is unlabelled
            ignored_mask = np.array([False] * len(subject_boxes) + [True])
            labels = GroundTruth(np.array([*subject_boxes, whole_frame_box], float), ignored_mask)
            examples.append(Example.from_image(frame.image, labels, size))
    return examples


def _is_transient(frame: FrameSample, box: np.ndarray, other_frames: Sequence[FrameSample]) -> bool:
    """Returns whether the contents of `box` in `frame` appear in few enough `other_frames` to be a passing subject."""
    match_mask, _ = _compare_region(frame, box, other_frames)
    return bool(match_mask.mean() < MAX_TRANSIENT_MATCH_FRACTION)


def _compare_region(
    reference: FrameSample, box: np.ndarray, frames: Sequence[FrameSample]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns two masks over `frames`: where `box` matches `reference` in any lighting, and where it is static."""
    reference_patch = _extract_patch(reference, box)
    patches = np.array([_extract_patch(frame, box) for frame in frames])
    noise_variance = NOISE_FLOOR_LEVELS**2
    covariances = (patches * reference_patch).mean(1) + noise_variance
    variance_products = (patches.var(1) + noise_variance) * (reference_patch.var() + noise_variance)
    correlations = covariances / np.sqrt(variance_products)
    return correlations > MIN_MATCH_CORRELATION, np.array([not _has_motion(frame, box) for frame in frames])


def _extract_patch(frame: FrameSample, box: np.ndarray) -> np.ndarray:
    """Returns the grey levels inside `box`, resized to `PATCH_SIZE`, flattened and with their mean subtracted."""
    patch = to_grey(_crop_to_box(frame.image, box, frame))
    levels = cv2.resize(patch, PATCH_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    return np.asarray(levels - levels.mean())


def _has_motion(frame: FrameSample, box: np.ndarray) -> bool:
    """Returns whether any cell of the motion mask of `frame` that `box` overlaps is set."""
    return bool(_crop_to_box(frame.motion_mask, box, frame).any())


def _crop_to_box(array: np.ndarray, box: np.ndarray, frame: FrameSample) -> np.ndarray:
    """Returns the non-empty part of `array` under `box`, which is in pixels of `frame`. `array` may have any scale."""
    array_size = np.array(array.shape[1::-1])
    scale = array_size / frame.image.shape[1::-1]
    starts = (box[:2] * scale).astype(int).clip(0, array_size - 1)
    ends = np.maximum(np.ceil((box[:2] + box[2:]) * scale).astype(int), starts + 1)
    return array[starts[1] : ends[1], starts[0] : ends[0]]
