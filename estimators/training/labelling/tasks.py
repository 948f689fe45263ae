"""The worker tasks of a labelling job. Each task processes one image."""

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.imaging.images import BgrImage
from estimators.analytics.base import Analytic, Detections
from estimators.analytics.scoring import score_detections
from estimators.labels.ground_truth import GroundTruth
from estimators.quality.runtime import extract_features
from estimators.quality.views import create_views
from estimators.training.baseline import score_by_exposure_rule
from estimators.training.labelling.framing import create_random_view
from estimators.training.labelling.scenes import CaptureConditions, LabelledScene

STRIDE_PX = 32
"""Image sides are rounded to a multiple of this, which many detectors require."""
IGNORE_REGION_CONFIDENCE_FRACTION = 0.4
"""A detection below the confidence threshold becomes an ignore region if it reaches this fraction of the threshold."""


@dataclass(frozen=True)
class LabellingTask:
    """Renders one image of a scene at each of the scene's settings, and scores the analytic on each variant."""

    image: BgrImage
    ground_truth: GroundTruth | None
    """The labels of `image`. It is None for the empty background, on which the analytic is not run."""
    names: tuple[str, ...]
    conditions: CaptureConditions
    should_reframe: bool
    size_px: int | None
    """The long side of the analytic's input, or None to pass the image at its own size."""
    seed: tuple[int, ...]

    @classmethod
    def from_scene(cls, scene: LabelledScene, image_index: int, sizes_px: tuple[int, ...]) -> "LabellingTask":
        """Creates the task for image `image_index` of `scene`. The index after the last image is the empty background.

        Consecutive images cycle through the detector's input sizes, `sizes_px`.
        """
        seed = (3 if scene.is_test else 2, scene.number, image_index)
        if image_index == len(scene.images):
            images = [source_image.read() for source_image in scene.images]
            same_size_images = [image for image in images if image.shape == images[0].shape]
            # The median removes moving subjects, since they cover any one pixel in few frames.
            background = np.median(same_size_images, axis=0).astype(np.uint8)
            return cls(background, None, (), scene.conditions, False, None, seed)
        source_image = scene.images[image_index]
        size_px = sizes_px[(scene.number + image_index) % len(sizes_px)] if sizes_px else None
        image = source_image.read()
        return cls(
            image, source_image.ground_truth, source_image.names, scene.conditions, scene.should_reframe, size_px, seed
        )

    def render_variants(self) -> tuple[list[BgrImage], GroundTruth | None]:
        """Returns the image rendered at each setting, after any reframing, and the ground truth that matches it."""
        rng = np.random.default_rng(self.seed)
        image = self.image
        ground_truth = self.ground_truth
        if ground_truth and self.should_reframe:
            image, ground_truth = create_random_view(image, ground_truth, rng)
        return self.conditions.render_variants(image, rng), ground_truth

    def run(self, analytic: Analytic) -> Arrays:
        """Returns the arrays of the image's cache entry.

        `features` and `exposure` (the exposure rule's score) have a row for each variant. With ground truth, there are
        also `findings` (rows of variant index, box and confidence), `truth` (box and ignore flag) and `scores`.
        """
        variants, ground_truth = self.render_variants()
        batch = np.stack([create_views(variant) for variant in variants])
        arrays: dict[str, np.ndarray] = {
            "features": np.stack([extract_features(views) for views in batch]),
            "exposure": score_by_exposure_rule(batch),
        }
        if ground_truth is None:
            return arrays
        detections_by_variant = [detect_at_size(analytic, variant, self.size_px, self.names) for variant in variants]
        detection_tables = [
            np.column_stack([np.full(len(detections.boxes), variant_index), detections.boxes, detections.confidences])
            for variant_index, detections in enumerate(detections_by_variant)
        ]
        variant_metrics = [score_detections([detections], [ground_truth]) for detections in detections_by_variant]
        return arrays | {
            "findings": np.vstack(detection_tables).astype(np.float32),
            "truth": np.column_stack([ground_truth.boxes, ground_truth.is_ignored]),
            "scores": np.array(variant_metrics, np.float32),
        }


@dataclass(frozen=True)
class PseudoLabelTask:
    """Labels an undegraded image with the analytic's own confident detections."""

    image: BgrImage
    names: tuple[str, ...]
    size_px: int | None
    """The long side of the analytic's input, or None to pass the image at its own size."""
    confidence_threshold: float

    def run(self, analytic: Analytic) -> Arrays:
        """Runs `analytic` on the image, and returns the rows of `create_pseudo_labels` under the key `truth`."""
        detections = detect_at_size(analytic, self.image, self.size_px, self.names)
        return {"truth": create_pseudo_labels(detections, self.confidence_threshold)}


def create_pseudo_labels(detections: Detections, confidence_threshold: float) -> np.ndarray:
    """Converts `detections` to label rows of left, top, width, height and an ignore flag.

    The flag is set below `confidence_threshold`. Detections far below it, and boxes under one pixel, are dropped.
    """
    rows = np.column_stack([detections.boxes, detections.confidences < confidence_threshold])
    is_plausible = detections.confidences >= IGNORE_REGION_CONFIDENCE_FRACTION * confidence_threshold
    has_valid_size = (detections.boxes[:, 2:] >= 1).all(1)
    return np.asarray(rows[is_plausible & has_valid_size])


def detect_at_size(analytic: Analytic, image: BgrImage, size_px: int | None, names: Collection[str]) -> Detections:
    """Runs `analytic` on `image` resized to a long side of `size_px`, and returns the detections with one of `names`.

    The boxes are in pixels of the original `image`.
    """
    resized_image = resize_for_detector(image, size_px)
    detections = analytic.find(resized_image).select_by_name(names)
    scales = np.divide(image.shape[1::-1], resized_image.shape[1::-1])
    return detections._replace(boxes=detections.boxes * np.tile(scales, 2))


def resize_for_detector(image: BgrImage, size_px: int | None) -> BgrImage:
    """Resizes `image` to a long side of `size_px`, rounding both sides to `STRIDE_PX`. None leaves it unchanged."""
    if size_px is None:
        return image
    sides_px = np.array(image.shape[1::-1])
    resized_sides_px = np.rint(sides_px * size_px / sides_px.max() / STRIDE_PX).clip(1).astype(int) * STRIDE_PX
    # Bilinear interpolation matches detectors' own pipelines. It keeps noise that an anti-aliasing filter would remove.
    return np.asarray(cv2.resize(image, resized_sides_px.tolist()), np.uint8)
