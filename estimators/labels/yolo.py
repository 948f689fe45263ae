"""Reads labels in the YOLO format, which has a text file for each image."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import is_image_file
from estimators.labels.ground_truth import ImageLabels, Label, LabelSet, format_name_list
from estimators.labels.text import iter_numeric_rows, read_class_names, read_text_file

ROW_FORMAT = "class, centre x, centre y, width, height, as fractions of the image size"
CLASS_LIST_FILE_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
NON_LABEL_FILE_NAMES = {*CLASS_LIST_FILE_NAMES, "readme.txt", "license.txt", "train.txt", "val.txt", "test.txt"}


def read_yolo(label_directory: Path, image_directory: Path) -> LabelSet:
    """Returns the labels in `label_directory`, whose tree mirrors that of `image_directory`, by image path.

    An image without a label file has no subjects.
    """
    class_names, has_keypoints = _read_dataset_description(label_directory)
    image_paths_by_stem = {
        path.with_suffix(""): image_directory / path
        for path in _list_relative_paths(image_directory)
        if is_image_file(path)
    }
    labels_by_path = {path: ImageLabels(is_normalized=True) for path in image_paths_by_stem.values()}
    for path in _list_relative_paths(label_directory):
        if path.suffix.lower() == ".txt" and path.name.lower() not in NON_LABEL_FILE_NAMES:
            image_path = image_paths_by_stem.get(path.with_suffix(""), image_directory / path.with_suffix(".jpg"))
            labels = list(_iter_labels(label_directory / path, class_names, has_keypoints))
            labels_by_path[image_path] = ImageLabels(labels, is_normalized=True)
    used_names = {label.name for image_labels in labels_by_path.values() for label in image_labels.labels}
    return LabelSet("YOLO", label_directory, frozenset(class_names.values() or used_names), labels_by_path)


def _list_relative_paths(directory: Path) -> list[Path]:
    """Returns the sorted paths under `directory`, relative to it, excluding hidden files and directories."""
    paths = (path.relative_to(directory) for path in directory.rglob("*"))
    return sorted(path for path in paths if not any(part.startswith(".") for part in path.parts))


def _iter_labels(path: Path, class_names: dict[int, str], has_keypoints: bool) -> Iterator[Label]:
    """Yields the label in each row of one YOLO text file. A polygon is converted to its bounding box.

    Raises `InvalidInputError` for a row with a wrong number of values or an unknown class.
    """
    for location, (class_id, *numbers) in iter_numeric_rows(path, ROW_FORMAT):
        if len(numbers) in (4, 5) or (has_keypoints and len(numbers) > 4):  # A confidence or keypoints may follow.
            centre_x, centre_y, width, height = numbers[:4]
            box = (centre_x - width / 2, centre_y - height / 2, width, height)
        elif len(numbers) >= 6 and len(numbers) % 2 == 0:  # The row is a polygon.
            x_values = numbers[::2]
            y_values = numbers[1::2]
            box = (min(x_values), min(y_values), max(x_values) - min(x_values), max(y_values) - min(y_values))
        else:
            raise InvalidInputError(f"{location} has {len(numbers) + 1} numbers. Each row is: {ROW_FORMAT}.")
        if class_id % 1 or class_id < 0 or (class_names and class_id not in class_names):
            message = f"{location} has the unknown class {class_id:g}."
            if class_names:
                message += (
                    f" The classes are {format_name_list(f'{index} {name}' for index, name in class_names.items())}."
                )
            raise InvalidInputError(f"{message} Correct the row, or the list of names.")
        yield Label(box, class_names.get(int(class_id), f"{class_id:.0f}"), False, location)


def _read_dataset_description(label_directory: Path) -> tuple[dict[int, str], bool]:
    """Returns a YOLO dataset's class names by index, and whether its label rows have keypoints.

    Both come from a class list file in `label_directory` or up to two levels above it. Without one, there are no names.
    Raises `InvalidInputError` if a YAML file has no readable list of names.
    """
    directories = [label_directory, *label_directory.absolute().parents[:2]]
    candidate_paths = (directory / name for directory in directories for name in CLASS_LIST_FILE_NAMES)
    path = next(filter(Path.is_file, candidate_paths), None)
    if path is None:
        return {}, False
    if path.suffix not in (".yaml", ".yml"):
        return dict(enumerate(read_class_names(path))), False
    try:
        document = {key.lower(): value for key, value in yaml.load(read_text_file(path), yaml.BaseLoader).items()}
        names = document["names"]
        indexed_names = enumerate(names) if isinstance(names, list) else names.items()
        return {int(index): name.strip().lower() for index, name in indexed_names}, "kpt_shape" in document
    except (yaml.YAMLError, AttributeError, KeyError, ValueError):
        raise InvalidInputError(
            f"{path} has no readable list of classes. Write it as `names: [person, car]`."
        ) from None
