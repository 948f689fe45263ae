"""Locates the labels of a video or an image directory, and detects their format."""

from pathlib import Path

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import is_image_file
from estimators.labels.coco import is_coco_file, read_coco
from estimators.labels.ground_truth import LabelSet
from estimators.labels.image_paths import IMAGE_DIRECTORY_NAMES, find_image_directory
from estimators.labels.mot import read_mot
from estimators.labels.voc import list_voc_files, read_voc
from estimators.labels.yolo import read_yolo

COCO_FILE_NAMES = ("annotations.json", "_annotations.coco.json")
MOT_FILE_NAMES = ("gt/gt.txt", "gt.txt")


def load_label_set(footage_path: Path, labels_path: Path | None, category: str) -> LabelSet | None:
    """Returns the `LabelSet` of a video or an image directory, read in COCO, MOT, YOLO or Pascal VOC format.

    If `labels_path` is None, it searches the conventional locations, and returns None if they have no labels.
    `category` is assigned to MOT boxes that have no class name. Raises `InvalidInputError` if the labels are invalid or
    do not suit the footage.
    """
    path = labels_path or next(filter(_contains_labels, _list_candidate_paths(footage_path)), None)
    if path is None:
        return None
    if path.suffix.lower() in (".yaml", ".yml", ".xml"):
        raise InvalidInputError(
            f"Cannot read {path} as labels. Give COCO's JSON, MOT's gt.txt, or the directory of YOLO or VOC labels."
        )
    if not path.is_dir() and path.suffix.lower() != ".json":
        return read_mot(path, category)
    if not footage_path.is_dir():
        raise InvalidInputError(
            f"{path} labels images, but {footage_path} is not a directory. Give their directory, or MOT labels."
        )
    if _is_voc_directory(path):
        return read_voc(path, footage_path)
    if path.is_dir():
        return read_yolo(path, find_image_directory(footage_path))
    return read_coco(path, footage_path)


def _list_candidate_paths(footage_path: Path) -> list[Path]:
    """Returns the paths at which the footage's labels are conventionally stored, in order of preference.

    If none has labels, it looks for a COCO JSON file of any name, and raises `InvalidInputError` if there are several.
    """
    if not footage_path.is_dir():
        # If a directory has two videos, there is no way to determine which one its labels belong to.
        is_only_video = len(list(footage_path.parent.glob(f"*{footage_path.suffix}"))) == 1
        return [footage_path.parent / name for name in MOT_FILE_NAMES] if is_only_video else []

    candidate_paths = [footage_path / name for name in (*COCO_FILE_NAMES, *MOT_FILE_NAMES, "labels")]
    absolute_path = footage_path.absolute()
    is_image_subdirectory = absolute_path.name in IMAGE_DIRECTORY_NAMES
    if is_image_subdirectory:
        candidate_paths += [absolute_path.with_name(name) for name in (*COCO_FILE_NAMES, "labels")]
    if absolute_path.parent.name == "images":
        candidate_paths.append(absolute_path.parent.with_name("labels") / absolute_path.name)
    image_directory = find_image_directory(footage_path)
    if any(is_image_file(path) and path.with_suffix(".txt").is_file() for path in image_directory.iterdir()):
        candidate_paths.append(image_directory)
    roots = [footage_path, absolute_path.parent] if is_image_subdirectory else [footage_path]
    directories = [root / name for root in roots for name in ("", "annotations", "Annotations")]
    candidate_paths += [directory for directory in (*directories, image_directory) if _is_voc_directory(directory)]
    if any(map(_contains_labels, candidate_paths)):
        return candidate_paths

    coco_paths = list(footage_path.glob("annotations/instances*.json"))
    if not coco_paths:
        coco_paths = [
            path for directory in directories for path in directory.glob("*.[jJ][sS][oO][nN]") if is_coco_file(path)
        ]
    if len(coco_paths) > 1:
        raise InvalidInputError(f"{coco_paths[0].parent} holds several files of labels. Choose one with --labels.")
    return coco_paths


def _is_voc_directory(directory: Path) -> bool:
    """Returns whether `directory` has an XML file with a Pascal VOC bounding box."""
    return any(b"<bndbox" in path.read_bytes().lower() for path in list_voc_files(directory))


def _contains_labels(path: Path) -> bool:
    """Returns whether `path` is a file, or a directory with text or Pascal VOC files.

    A directory's name is not sufficient, since camtuner's own output directory may also be named `labels`.
    """
    return path.is_file() or any(path.rglob("*.[tT][xX][tT]")) or _is_voc_directory(path)
