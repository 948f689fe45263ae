"""Builds training examples from the user's footage, with its own labels or with a large teacher model's detections."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import InvalidInputError
from camtuner.core.progress import ProgressFactory
from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD, Analytic
from estimators.companions.detector.examples import Example
from estimators.companions.networks.training_images import open_training_images
from estimators.labels.ground_truth import GroundTruth
from estimators.training.labelling.sources import ImageSource, SourceImage

SIZE_MULTIPLE_PX = 32
"""The detector's input height and width are rounded up to a multiple of this."""
SPLIT_GAP_FRACTION = 0.1
"""Fraction of a sequence that is dropped between its training part and its held-out part."""
MIN_TEACHER_CONFIDENCE = 0.3
"""A teacher's detections below this are dropped. Those between this and a confident one become ignored regions."""


def gather_examples(
    footage_paths: Sequence[Path],
    labels_path: Path | None,
    category_names: tuple[str, ...],
    teacher: tuple[str, Callable[[], Analytic]] | None,
    long_side_px: int,
    examples_path: Path,
    start_progress: ProgressFactory,
) -> tuple[list[Example], tuple[int, int]]:
    """Returns labelled examples, and the detector's input (height, width), which has the first footage's aspect ratio.

    `teacher` is a large model's name and a function that loads it. If it is given, its detections replace any labels,
    and are checkpointed next to `examples_path` until that file is written. Raises `InvalidInputError` if there are
    neither labels nor a teacher.
    """
    with open_training_images(
        footage_paths, category_names, start_progress, labels_path, ignore_labels=bool(teacher)
    ) as images_by_footage:
        for path, footage_images in zip(footage_paths, images_by_footage, strict=True):
            if not (teacher or all(image.ground_truth for image in footage_images)):
                raise InvalidInputError(
                    f"{path} has no labels. Give --labels, or a --teacher such as facebook/detr-resnet-50."
                )
        images = [image for footage_images in images_by_footage for image in _drop_images_near_split(footage_images)]
        if not images:
            raise InvalidInputError(f"No {category_names[0]} is labelled in that footage. Check --category.")
        shape = images[0].read().shape[:2]
        height, width = (
            SIZE_MULTIPLE_PX * math.ceil(long_side_px * side / max(shape) / SIZE_MULTIPLE_PX) for side in shape
        )
        if teacher:
            ground_truths = _label_with_teacher(images, category_names, *teacher, examples_path, start_progress)
        else:
            ground_truths = [image.ground_truth for image in images if image.ground_truth]
        examples = [
            Example.from_image(image.read(), ground_truth, (height, width), image.is_held_out)
            for image, ground_truth in zip(images, ground_truths, strict=True)
        ]
        return examples, (height, width)


def _label_with_teacher(
    images: list[SourceImage],
    category_names: tuple[str, ...],
    teacher_name: str,
    load_teacher: Callable[[], Analytic],
    examples_path: Path,
    start_progress: ProgressFactory,
) -> list[GroundTruth]:
    """Returns the teacher model's detections in each of `images` as labels, saving and resuming from a checkpoint.

    A detection below `DEFAULT_CONFIDENCE_THRESHOLD` becomes an ignored region, and one below `MIN_TEACHER_CONFIDENCE`
    is dropped.
    """
    checkpoint = Checkpoint(
        examples_path, [ImageSource("", "", images).compute_fingerprint(), teacher_name], is_disposable=True
    )
    detections_by_index = dict(checkpoint.load())
    teacher = load_teacher() if len(detections_by_index) < len(images) else None
    with start_progress("Labelling") as report_progress:
        for index in range(len(detections_by_index), len(images)):
            assert teacher
            detections = teacher.find(images[index].read()).select_by_name(category_names)
            detections_by_index[str(index)] = np.column_stack(detections[:2])  # each row is a box and its confidence
            checkpoint.save_if_due(lambda: detections_by_index)
            report_progress(index + 1, len(images))
    checkpoint.save(detections_by_index)
    labels = []
    for index in range(len(images)):
        rows = detections_by_index[str(index)]
        likely_rows = rows[rows[:, 4] >= MIN_TEACHER_CONFIDENCE]
        labels.append(GroundTruth(likely_rows[:, :4], likely_rows[:, 4] < DEFAULT_CONFIDENCE_THRESHOLD))
    return labels


def _drop_images_near_split(images: list[SourceImage]) -> list[SourceImage]:
    """Drops the last training images of a sequence whose end is held out. Any other split is returned unchanged.

    Without the gap, the same people would appear in both the training set and the held-out set.
    """
    held_out_flags = [image.is_held_out for image in images]
    if held_out_flags != sorted(held_out_flags):
        return images
    first_held_out_index = held_out_flags.count(False)
    gap_length = int(SPLIT_GAP_FRACTION * len(images))
    return images[: max(first_held_out_index - gap_length, 0)] + images[first_held_out_index:]
