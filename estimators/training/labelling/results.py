"""Reads a cache of scored variants as training examples and held-out test scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from camtuner.core.archives import Arrays
from camtuner.core.errors import InvalidInputError
from estimators.analytics.base import Detections
from estimators.analytics.scoring import DetectionMetrics, score_detections
from estimators.labels.ground_truth import GroundTruth, format_name_list
from estimators.training.labelling.cache import LabelCache

DETECTION_CLASS_COUNT = 201
"""Number of quality classes for detection, whose quality ranges from 0 to 200."""
RECOGNITION_CLASS_COUNT = 101
"""Number of quality classes for face recognition, whose quality ranges from 0 to 100."""
RECOGNITION_CATEGORY = "Face recognition"
"""Placeholder category of a face recognition cache, which has no categories of its own."""
Float32Array = NDArray[np.float32]


@dataclass(frozen=True)
class TrainingExample:
    """One image, rendered at several settings. Each array has a row for each of these variants."""

    features: Float32Array
    scores: DetectionMetrics
    """The analytic's accuracy. Each field is an array with an element for each variant."""
    quality: Float32Array
    """The published method's class: mAP plus mean IoU, or for recognition the match score (0 for the wrong person)."""
    exposure_rule_scores: Float32Array
    """The scores of the exposure rule, which is the heuristic baseline."""
    subject_count: int
    """The number of labelled subjects in the image."""
    image_name: str
    """The source image's file name, or for recognition the person's identity."""


@dataclass(frozen=True)
class HeldOutScene:
    """A test scene: several held-out images, each rendered under the same conditions at the same settings."""

    number: int
    source_name: str
    lighting: str
    """The name of the lighting condition."""
    examples: list[TrainingExample]
    """The scored variants of each image."""
    background: Arrays | None
    """The `features` and `exposure` arrays of a fixed camera's view without subjects. It is None for other footage."""
    ap50: Float32Array
    """The AP50 of each variant, pooled over all images."""

    @property
    def quality(self) -> Float32Array:
        """The true quality of each variant, averaged over the images."""
        return np.asarray(np.mean([example.quality for example in self.examples], 0))


def read_class_count(caches: Sequence[LabelCache]) -> int:
    """Returns the number of quality classes of an estimator for `caches`.

    Raises `InvalidInputError` if a cache has no category in common with the first.
    """
    first_categories, *other_category_sets = (
        set(cache.read_description().categories) or {RECOGNITION_CATEGORY} for cache in caches
    )
    mismatched_sets = [categories for categories in other_category_sets if not categories & first_categories]
    if mismatched_sets:
        raise InvalidInputError(
            f"These directories are for {format_name_list(first_categories)} "
            f"and for {format_name_list(mismatched_sets[0])}. "
            "Give those of one kind."
        )
    return RECOGNITION_CLASS_COUNT if RECOGNITION_CATEGORY in first_categories else DETECTION_CLASS_COUNT


def read_training_examples(cache: LabelCache) -> list[TrainingExample]:
    """Returns an example for each training entry in `cache`."""
    class_count = read_class_count([cache])
    return [_create_example(cache.read_entry(name), class_count) for name in cache.list_entry_names("train")]


def iter_held_out_scenes(cache: LabelCache) -> Iterator[HeldOutScene]:
    """Yields each test scene in `cache` whose images have all been scored."""
    class_count = read_class_count([cache])
    for scene_number, names in groupby(cache.list_entry_names("test"), lambda name: int(name.split("-")[1])):
        entries = [cache.read_entry(name) for name in names]
        image_entries = [entry for entry in entries if "truth" in entry]
        expected_image_count = entries[0]["pictures"]
        if len(image_entries) == expected_image_count:
            examples = [_create_example(entry, class_count) for entry in image_entries]
            yield HeldOutScene(
                number=scene_number,
                source_name=str(image_entries[0]["footage"]),
                lighting=str(image_entries[0]["light"]),
                examples=examples,
                background=next((entry for entry in entries if "truth" not in entry), None),
                ap50=_compute_pooled_ap50(image_entries),
            )


def _create_example(entry: Arrays, class_count: int) -> TrainingExample:
    """Converts the arrays of one image's cache entry to a training example."""
    scores = DetectionMetrics(*entry["scores"].T)
    quality = np.asarray(scores.mean_ap + scores.mean_iou)
    if class_count == RECOGNITION_CLASS_COUNT:
        variant_indices, *_, confidences = entry["findings"].T
        quality = 100 * np.bincount(variant_indices.astype(int), confidences, len(quality))
    image_name = str(entry["picture"])
    subject_count = int((entry["truth"][:, 4] == 0).sum())
    return TrainingExample(entry["features"], scores, quality, entry["exposure"], subject_count, image_name)


def _compute_pooled_ap50(entries: Sequence[Arrays]) -> Float32Array:
    """Returns the AP50 of each variant, computed over the images of all cache `entries` together."""
    ground_truths = [GroundTruth(entry["truth"][:, :4], entry["truth"][:, 4] > 0) for entry in entries]
    ap50_values = []
    for variant_index in range(len(entries[0]["features"])):
        detections_by_image = [_get_variant_detections(entry, variant_index) for entry in entries]
        ap50_values.append(score_detections(detections_by_image, ground_truths).ap50)
    return np.array(ap50_values, np.float32)


def _get_variant_detections(entry: Arrays, variant_index: int) -> Detections:
    """Returns the detections that a cache entry stores for one variant. Their names are empty."""
    rows = entry["findings"][entry["findings"][:, 0] == variant_index].astype(float)
    return Detections(rows[:, 1:5], rows[:, 5], np.full(len(rows), ""))
