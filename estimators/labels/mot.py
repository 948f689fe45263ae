"""Reads labels in the MOTChallenge format, which has one file for a whole sequence."""

from collections import defaultdict
from pathlib import Path

from camtuner.core.errors import InvalidInputError
from estimators.labels.ground_truth import ImageLabels, Label, LabelSet
from estimators.labels.text import iter_numeric_rows, read_class_names

ROW_FORMAT = "frame from 1, track, left, top, width, height, and 0 for a box to ignore"
COLUMN_COUNT_WITH_CLASS = 9
"""A row with this many columns ends with a class and a visibility."""
NON_PERSON_CLASSES = {3, 4, 5, 6, 9, 10, 11}
"""MOT16's vehicle and occluder classes. Their ignore flag is set, but a detection on one is a false positive."""


def read_mot(path: Path, category: str) -> LabelSet:
    """Returns the labels in the MOTChallenge file `path`, by zero-based frame index.

    Every box is assigned `category`, unless a labels.txt beside the file names the classes in the eighth column. Raises
    `InvalidInputError` for a malformed row, or for classes that need names and have none.
    """
    names_path = path.with_name("labels.txt")
    class_names = dict(enumerate(read_class_names(names_path), start=1)) if names_path.is_file() else {}
    labels_by_frame: dict[int, ImageLabels] = defaultdict(lambda: ImageLabels(is_tracked=True))
    used_class_ids = set()
    for location, row in iter_numeric_rows(path, ROW_FORMAT):
        if len(row) < 6 or row[0] < 1 or row[0] % 1:
            raise InvalidInputError(f"{location} is not in MOT format. Each row is: {ROW_FORMAT}.")
        frame_number, _, left, top, width, height = row[:6]
        class_id, visibility = row[7:] if len(row) == COLUMN_COUNT_WITH_CLASS else (1, 1)
        if class_names and class_id not in class_names:
            raise InvalidInputError(
                f"{location} has the class {class_id:g}, which {names_path} does not have. Add its name there."
            )
        has_ignore_flag = row[6:7] == [0]
        if has_ignore_flag and class_id in NON_PERSON_CLASSES and not class_names:
            continue
        is_ignored = has_ignore_flag or visibility == 0
        if not is_ignored:
            used_class_ids.add(class_id)
        box = (left - 1, top - 1, width, height)
        label = Label(box, class_names.get(int(class_id), category), is_ignored, location)
        labels_by_frame[int(frame_number) - 1].labels.append(label)
    if len(used_class_ids) > 1 and not class_names:
        raise InvalidInputError(f"{path} has boxes of several classes. Name them in {names_path}, one on each line.")
    return LabelSet("MOT", path, frozenset(class_names.values() or [category]), dict(labels_by_frame))
