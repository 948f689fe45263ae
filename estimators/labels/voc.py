"""Reads labels in the Pascal VOC format, which has an XML file for each image."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from camtuner.core.errors import InvalidInputError
from estimators.labels.ground_truth import ImageLabels, Label, LabelSet
from estimators.labels.image_paths import ImageFinder
from estimators.labels.text import read_text_file


def list_voc_files(directory: Path) -> list[Path]:
    """Returns the sorted paths of the XML files in `directory`, excluding hidden files."""
    return sorted(directory.glob("[!.]*.[xX][mM][lL]"))


def read_voc(label_directory: Path, footage_directory: Path) -> LabelSet:
    """Returns the labels in the XML files of `label_directory`, by the path of each image in `footage_directory`.

    An XML file belongs to the image with the same file stem, or else to the image that its <filename> names. Raises
    `InvalidInputError` if a file is not valid Pascal VOC, or if two files label one image.
    """
    labels_by_path = {}
    finder = ImageFinder(footage_directory)
    for path in list_voc_files(label_directory):
        try:
            root = fromstring(read_text_file(path).strip())
        except ParseError as error:
            raise InvalidInputError(f"{path} is not well-formed XML ({error}). Export it again.") from None
        for element in root.iter():
            element.tag = element.tag.lower()
        if root.tag != "annotation":
            raise InvalidInputError(f"{path} is not in Pascal VOC format. Export that format, or remove the file.")
        width = round(_parse_number(root, "size/width", str(path), "0"))
        height = round(_parse_number(root, "size/height", str(path), "0"))
        labels = [
            _parse_label(element, f"{path}, object {number}")
            for number, element in enumerate(root.iterfind("object"), start=1)
        ]
        image_name = root.findtext("filename") or f"{path.stem}.jpg"
        image_path = finder.find_by_stem(path.stem) or finder.find_by_name(image_name)
        if image_path in labels_by_path:
            raise InvalidInputError(
                f"{path} and another XML file both label {image_path.name}. Remove one, or add the missing image."
            )
        labels_by_path[image_path] = ImageLabels(labels, (width, height) if width and height else None)
    names = frozenset(label.name for image_labels in labels_by_path.values() for label in image_labels.labels)
    return LabelSet("Pascal VOC", label_directory, names, labels_by_path)


def _parse_label(element: Element, location: str) -> Label:
    """Returns the box and class name in a Pascal VOC <object> element, as an ignore region if it is <difficult>.

    Raises `InvalidInputError` if the name or a coordinate is missing.
    """
    left, top, right, bottom = (
        _parse_number(element, f"bndbox/{tag}", location) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    name = element.findtext("name", "").strip().lower()
    if not name:
        raise InvalidInputError(f"{location} has no <name>. Add it, or remove the object.")
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Label((left, top, right - left, bottom - top), name, is_difficult, location)


def _parse_number(parent: Element, element_path: str, location: str, default: str = "") -> float:
    """Returns the float in the XML element at `element_path` under `parent`, or `default` if it is absent or empty.

    Raises `InvalidInputError`, naming `location`, if the result is not a finite number.
    """
    try:
        number = float(parent.findtext(element_path, "").strip() or default)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        tag = element_path.partition("/")[2]
        raise InvalidInputError(f"{location} has no number in <{tag}>. Write one, with a decimal point if any.")
    return number
