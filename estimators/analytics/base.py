"""The interface that every analytic (an object detector or a face matcher) implements, and its result type."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from estimators.labels.ground_truth import Boxes

MIN_CONFIDENCE = 0.05
"""Detections with a lower confidence are discarded."""
DEFAULT_CONFIDENCE_THRESHOLD = 0.6
"""Default confidence at or above which a detection is accepted."""
MAX_DETECTION_COUNT = 100
"""Maximum number of detections of one category in one image. The COCO evaluator has the same limit."""


class Detections(NamedTuple):
    """The detections in one image, as parallel arrays with one element for each detection."""

    boxes: Boxes
    confidences: NDArray[np.float64]
    """The confidence of each detection, from 0 to 1."""
    names: NDArray[np.str_]
    """The category of each detection, or the identity of a matched face."""

    @classmethod
    def from_corners(cls, corners: ArrayLike, confidences: ArrayLike, names: ArrayLike) -> "Detections":
        """Creates detections from `corners`, which has a row for each box: left, top, right, bottom."""
        boxes = np.array(corners, float).reshape(-1, 4)
        boxes[:, 2:] -= boxes[:, :2]
        return cls(boxes, np.array(confidences, float), np.array(names, str))

    def select_by_name(self, names: Collection[str]) -> "Detections":
        """Returns the detections whose name is in `names` (lower case), in descending order of confidence.

        The result has at most `MAX_DETECTION_COUNT` detections, and none below `MIN_CONFIDENCE`.
        """
        has_matching_name = np.isin(np.strings.lower(self.names), list(names))
        is_selected = has_matching_name & (self.confidences >= MIN_CONFIDENCE)
        confidence_order = np.argsort(-self.confidences[is_selected], kind="stable")
        indices = np.flatnonzero(is_selected)[confidence_order][:MAX_DETECTION_COUNT]
        return Detections(self.boxes[indices], self.confidences[indices], self.names[indices])

    def filter_by_confidence(self, min_confidence: float) -> "Detections":
        """Returns the detections whose confidence is at least `min_confidence`."""
        return Detections._make(array[self.confidences >= min_confidence] for array in self)


class Analytic(Protocol):
    """An object detector or a face matcher."""

    @property
    def names(self) -> Sequence[str] | None:
        """All categories or identities that the analytic can report, or None if they are unknown."""

    def find(self, image: BgrImage) -> Detections:
        """Returns the detections in `image`, with boxes in pixels of `image`."""


def check_class_names(analytic: Analytic, model: str, categories: Collection[str]) -> None:
    """Raises `InvalidInputError` if the classes of `analytic` have only indices, and none of those is in `categories`.

    `model` is the path or name that the user gave for it.
    """
    class_names = set(analytic.names or ())
    has_only_indices = bool(class_names) and all(name.isdecimal() for name in class_names)
    named_categories = [category for category in categories if not category.isdecimal()]
    if has_only_indices and named_categories and class_names.isdisjoint(categories):
        category = named_categories[0]
        raise InvalidInputError(
            f"{model} has no class names, so it is unknown which class is {category}. "
            f"Put `labelmap` or `labelmap_path` in {model}.yaml, such as `labelmap: {{0: {category}}}` if that is "
            "class 0, or give the class's index as --category."
        )
