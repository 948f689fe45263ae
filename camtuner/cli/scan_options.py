"""The options that the `scan` commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtuner.core.errors import InvalidInputError

if TYPE_CHECKING:
    from estimators.companions.scan.digits import Strip
    from estimators.companions.scan.runtime import SerialisedModel

VideosArgument = Annotated[list[Path] | None, typer.Argument(metavar="VIDEO", help="Videos, or directories of them.")]
ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A file from `scan train`. [default: work zones]")
]
BatchSizeOption = Annotated[
    int, typer.Option("--batchsize", min=1, max=256, help="Frames in a batch. Small ones are fastest on a CPU.")
]
ProcessCountOption = Annotated[
    int,
    typer.Option(
        "--numprocesses",
        min=1,
        max=256,
        show_default="the number of CPUs, at most 8",
        help="The number of cores to use.",
    ),
]
CropOption = Annotated[bool, typer.Option("--crop", help="Classify only the region that the next four options give.")]
CropXOption = Annotated[int, typer.Option("--cropx", min=0, help="The left edge of the region, in pixels.")]
CropYOption = Annotated[int, typer.Option("--cropy", min=0, help="The top edge of the region, in pixels.")]
CropWidthOption = Annotated[int, typer.Option("--cropwidth", min=2, help="The width of the region, in pixels.")]
CropHeightOption = Annotated[int, typer.Option("--cropheight", min=2, help="The height of the region, in pixels.")]
DeinterlaceOption = Annotated[bool, typer.Option("--deinterlace", help="Classify one field of each frame.")]
TimestampXOption = Annotated[int, typer.Option("--timestampx", min=0, help="The left edge of the timestamp's strip.")]
TimestampYOption = Annotated[int, typer.Option("--timestampy", min=0, help="The top edge of the timestamp's strip.")]
TimestampWidthOption = Annotated[
    int, typer.Option("--timestampmaxwidth", min=4, help="The width of the timestamp's strip.")
]
TimestampHeightOption = Annotated[
    int, typer.Option("--timestampheight", min=4, max=128, help="The strip's height, and each digit cell's width.")
]


def load_classifier_model(model_path: Path | None) -> tuple["SerialisedModel", tuple[str, ...]]:
    """Returns the serialized scene classifier at `model_path`, by default the shipped one, and its class names."""
    from estimators.companions.scan.runtime import SHIPPED_MODEL_PATH, SceneClassifier, SerialisedModel

    model_path = model_path or SHIPPED_MODEL_PATH
    class_names = tuple(SceneClassifier(model_path).classes)
    return SerialisedModel(model_path.read_bytes()), class_names


def create_timestamp_strip(left_px: int, top_px: int, width_px: int, height_px: int) -> "Strip":
    """Returns the `Strip`, the frame region of a burnt-in timestamp, at the given position and size.

    Raises `InvalidInputError` unless it fits 1 to `MAX_CELL_COUNT` square digit cells.
    """
    from estimators.companions.scan.digits import MAX_CELL_COUNT, Strip

    cell_count = width_px // height_px
    if not 1 <= cell_count <= MAX_CELL_COUNT:
        raise InvalidInputError(f"The strip must hold 1 to {MAX_CELL_COUNT} square cells. Correct --timestampmaxwidth.")
    return Strip(left_px, top_px, width_px, height_px)
