"""Types for labels as they are read from a file, and for the ground truth that detections are scored against."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtuner.core.errors import InvalidInputError

Boxes = NDArray[np.float64]
"""Bounding boxes, with one row for each: left, top, width and height, in pixels."""


@dataclass(frozen=True)
class GroundTruth:
    """The boxes that an analytic should detect in one image."""

    boxes: Boxes
    is_ignored: NDArray[np.bool_]
    """For each box, whether it is an ignore region, in which a detection is neither a true nor a false positive."""

    @property
    def subject_count(self) -> int:
        """The number of boxes that are not ignore regions."""
        return int((~self.is_ignored).sum())


class Label(NamedTuple):
    """One labelled box, as it was read from a label file."""

    box: tuple[float, ...]
    """Left, top, width and height."""
    name: str
    """The category's name."""
    is_ignored: bool
    """Whether the box is an ignore region."""
    location: str
    """The file and the line or element that define the label, for error messages."""


@dataclass(frozen=True)
class ImageLabels:
    """The labels of one image, as they were read from a label file."""

    labels: list[Label] = field(default_factory=list)
    size: tuple[int, int] | None = None
    """The image's width and height according to the label file, if it records them."""
    is_normalized: bool = False
    """Whether the boxes are in fractions of the image size, and not in pixels."""
    is_tracked: bool = False
    """Whether the boxes come from tracking, in which a box follows its subject beyond the edge of the frame."""

    def to_ground_truth(self, names: Collection[str], image_path: Path, width: int, height: int) -> GroundTruth:
        """Returns the boxes of the categories `names` in pixels, clipped to an image of `width` x `height`.

        Raises `InvalidInputError` if the labels are for another image size, or if a box lies outside the image.
        """
        image_size = (width, height)
        if self.size not in (None, image_size):
            labelled_size = "x".join(map(str, self.size or ()))
            raise InvalidInputError(
                f"{image_path} is {width}x{height}, but its labels are for {labelled_size}. "
                "Use the images that were labelled."
            )
        labels = [label for label in self.labels if label.name in names]
        scale = np.tile(image_size, 2) if self.is_normalized else 1
        boxes = np.array([label.box for label in labels]).reshape(-1, 4) * scale
        is_ignored = np.array([label.is_ignored for label in labels], bool)
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        clipped_top_lefts = boxes[:, :2].clip(0, image_size)
        clipped_sizes = (boxes[:, :2] + boxes[:, 2:]).clip(0, image_size) - clipped_top_lefts

        is_visible = (clipped_sizes > 0).all(1)
        has_zero_area = (boxes[:, 2:] == 0).any(1)
        is_centre_inside = ((centres >= 0) & (centres <= image_size)).all(1)
        is_quarter_inside = clipped_sizes.prod(1) >= boxes[:, 2:].prod(1) / 4
        is_valid = (is_visible | has_zero_area) & (self.is_tracked | (is_centre_inside & is_quarter_inside))
        invalid_indices = np.flatnonzero(~is_valid & ~is_ignored)
        if len(invalid_indices):
            index = invalid_indices[0]
            box_text = ", ".join(f"{value:g}" for value in boxes[index])
            raise InvalidInputError(
                f"The box at {labels[index].location} lies outside {image_path.name}, which is {width}x{height}: "
                f"left, top, width and height are {box_text}. Correct or remove it."
            )
        return GroundTruth(np.hstack([clipped_top_lefts, clipped_sizes])[is_visible], is_ignored[is_visible])


@dataclass(frozen=True)
class LabelSet:
    """All labels of one video or image directory."""

    format_name: str
    """The name of the label format, such as "COCO"."""
    path: Path
    """The file or directory that the labels were read from."""
    names: frozenset[str]
    """The category names, in lower case."""
    labels_by_image: dict[Path, ImageLabels] | dict[int, ImageLabels]
    """The labels of each image, by image path or by zero-based frame index."""


def format_name_list(names: Iterable[str], max_count: int = 12) -> str:
    """Returns the distinct `names`, sorted and comma-separated. Those beyond `max_count` become "and N more"."""
    sorted_names = sorted(set(names))
    text = ", ".join(sorted_names[:max_count])
    if len(sorted_names) > max_count:
        text += f" and {len(sorted_names) - max_count} more"
    return text
