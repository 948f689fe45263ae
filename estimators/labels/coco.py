"""Reads labels in COCO's JSON format."""

from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError

from camtuner.core.errors import InvalidInputError
from estimators.labels.ground_truth import ImageLabels, Label, LabelSet
from estimators.labels.image_paths import ImageFinder
from estimators.labels.text import read_text_file


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = None
    ignore: bool | None = None


class _CocoFile(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(path: Path, footage_directory: Path) -> LabelSet:
    """Returns the labels in the COCO JSON file `path`, by the path of each image in `footage_directory`.

    Raises `InvalidInputError` for a malformed file, a duplicate image, an unknown ID, or boxes that are not in pixels.
    """
    try:
        coco = _CocoFile.model_validate_json(read_text_file(path))
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        raise InvalidInputError(
            f"{path} is not in COCO format ({field_path or 'JSON'}: {first_error['msg']}). Export it again."
        ) from None
    names_by_id = {str(category.id): category.name.strip().lower() for category in coco.categories}
    labels_by_id = {
        str(image.id): ImageLabels(size=(image.width, image.height) if image.width and image.height else None)
        for image in coco.images
    }
    if len(labels_by_id) < len(coco.images):
        raise InvalidInputError(f"Two images in {path} have the same id. Give each a unique id.")
    for index, annotation in enumerate(coco.annotations):
        location = f"{path}, annotations.{index}"
        image_labels = labels_by_id.get(str(annotation.image_id))
        if image_labels is None:
            raise InvalidInputError(
                f"{location} refers to the unknown image {annotation.image_id}. List that image, or remove the box."
            )
        name = names_by_id.get(str(annotation.category_id))
        if name is None:
            raise InvalidInputError(
                f"{location} refers to the unknown category {annotation.category_id}. List it, or remove the box."
            )
        is_ignored = bool(annotation.iscrowd or annotation.ignore)
        image_labels.labels.append(Label(annotation.bbox, name, is_ignored, location))
    if coco.annotations and all(max(annotation.bbox) <= 1 for annotation in coco.annotations):
        raise InvalidInputError(
            f"The boxes in {path} are fractions of the image size. Give them in pixels, as COCO does."
        )
    finder = ImageFinder(footage_directory, path.parent)
    labels_by_path = {finder.find_by_name(image.file_name): labels_by_id[str(image.id)] for image in coco.images}
    if len(labels_by_path) < len(labels_by_id):
        raise InvalidInputError(f"Two images in {path} resolve to the same file. Remove one, or add the missing files.")
    return LabelSet("COCO", path, frozenset(names_by_id.values()), labels_by_path)


def is_coco_file(path: Path) -> bool:
    """Returns whether the file contains COCO's three top-level keys, without parsing it."""
    content = path.read_bytes()
    return all(key in content for key in (b'"images"', b'"annotations"', b'"categories"'))
