"""Options and detector loading for the commands that run a detector on footage."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtuner.core.errors import InvalidInputError, require_extra
from camtuner.core.imaging.images import BgrImage
from estimators.labels.ground_truth import Boxes, format_name_list

if TYPE_CHECKING:
    from estimators.analytics.base import Analytic
    from estimators.training.labelling.job import LabellingRequest

DEFAULT_WORKER_COUNT = min(os.cpu_count() or 1, 8)
MIN_SIZE_PX = 64
MAX_SIZE_PX = 2048
DETR_MODEL_NAME = "facebook/detr-resnet-50"
"""The Hugging Face name of the default detector."""
DETECTOR_HELP = "An .onnx, .tflite or OpenVINO .xml file, a Hugging Face name or directory, mtcnn, or FILE.py:FUNCTION."

FootageArgument = Annotated[list[Path], typer.Argument(metavar="FOOTAGE", help="Videos, or directories of images.")]
CategoryOption = Annotated[
    list[str] | None,
    typer.Option(
        "--category",
        metavar="NAME",
        help="The category to detect. Repeat the option for synonyms. [default: person, or face for mtcnn]",
    ),
]
LabelsOption = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        metavar="PATH",
        help="The path of the COCO, YOLO, VOC or MOT labels, if they are not in their usual location.",
    ),
]
MinConfidenceOption = Annotated[
    float, typer.Option("--confident", help="The minimum confidence for a detection to count.")
]
RayOption = Annotated[str | None, typer.Option("--ray", metavar="ADDRESS", help="Do the work on this Ray cluster.")]
WorkerCountOption = Annotated[
    int,
    typer.Option(
        "--workers",
        min=1,
        max=256,
        show_default="the number of CPUs, at most 8",
        help="The number of processes, each with a copy of the detector.",
    ),
]


def create_labelling_request(
    footage_paths: Sequence[Path],
    model: str,
    requested_categories: Sequence[str] | None,
    labels_path: Path | None,
    sizes_px: Sequence[int],
    min_confidence: float,
) -> "LabellingRequest":
    """Returns the `LabellingRequest` to run the detector `model` on the footage, from a command's options.

    Raises `InvalidInputError` for a size or confidence out of range, or for `labels_path` with several footage paths.
    """
    if labels_path and len(footage_paths) > 1:
        raise InvalidInputError("--labels belongs to one footage. Give each footage in a command of its own.")
    if not all(MIN_SIZE_PX <= size_px <= MAX_SIZE_PX for size_px in sizes_px):
        raise InvalidInputError(f"Give a --size from {MIN_SIZE_PX} to {MAX_SIZE_PX} pixels.")
    validate_min_confidence(min_confidence)

    from estimators.analytics.spec import AnalyticSpec
    from estimators.training.labelling.job import LabellingRequest

    choice = AnalyticSpec(model, tuple(sorted(set(sizes_px)))).with_absolute_path()
    categories = resolve_categories(model, requested_categories)
    return LabellingRequest(tuple(footage_paths), choice, categories, labels_path, min_confidence)


def create_box_detector(
    model: str, requested_categories: Sequence[str] | None, min_confidence: float
) -> Callable[[BgrImage], Boxes]:
    """Loads `model`, and returns a function that gives an image's boxes of those categories and that confidence."""

    def detect_boxes(image: BgrImage) -> Boxes:
        """Runs the detector on `image`, and returns the boxes of `categories` that reach `min_confidence`."""
        return analytic.find(image).select_by_name(categories).filter_by_confidence(min_confidence).boxes

    validate_min_confidence(min_confidence)
    categories = resolve_categories(model, requested_categories)
    analytic = load_detector_model(model, categories)
    return detect_boxes


def load_detector_model(model: str, categories: Sequence[str]) -> "Analytic":
    """Loads and returns the detector `model`. Raises `InvalidInputError` if it lists its classes and none is in
    `categories`.
    """
    from estimators.analytics.base import check_class_names
    from estimators.analytics.spec import AnalyticSpec

    with require_extra():
        analytic = AnalyticSpec(model).load()
    check_class_names(analytic, model, categories)
    if analytic.names and not {name.lower() for name in analytic.names} & set(categories):
        raise InvalidInputError(
            f"{model} finds no {categories[0]}. Choose a --category from: {format_name_list(analytic.names)}."
        )
    return analytic


def resolve_categories(model: str, requested_categories: Sequence[str] | None) -> tuple[str, ...]:
    """Returns the `--category` values in lower case without duplicates. The default is person, or face for MTCNN."""
    default_category = "face" if model.lower() == "mtcnn" else "person"
    names = requested_categories or [default_category]
    return tuple(dict.fromkeys(name.strip().lower() for name in names))


def validate_min_confidence(min_confidence: float) -> None:
    """Raises `InvalidInputError` unless the value of `--confident` is above 0 and at most 1."""
    if not 0 < min_confidence <= 1:
        raise InvalidInputError("Give --confident as a fraction above 0 and up to 1, such as 0.6.")
