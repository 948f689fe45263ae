"""The `camtuner detector` commands, which train and run a small detector for one site."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import JsonOption, print_json, print_table, show_progress_bar
from camtuner.cli.detection import (
    DETECTOR_HELP,
    DETR_MODEL_NAME,
    CategoryOption,
    FootageArgument,
    LabelsOption,
    MinConfidenceOption,
    create_box_detector,
    load_detector_model,
    resolve_categories,
    validate_min_confidence,
)
from camtuner.core.errors import InvalidInputError, require_extra
from camtuner.core.files import check_creatable
from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD

app = typer.Typer(
    help="Train a small detector for one site, and adapt it to a camera's background.", no_args_is_help=True
)

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `detector train` or `adapt`.")]
OutputOption = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .onnx file to create.")]
StepCountOption = Annotated[int, typer.Option("--steps", min=1, max=10**6, help="The number of training steps.")]
SCORE_HEADINGS = ("Held-out images", "Subjects", "AP50", "Recall", "False")


@app.command("train")
def train_site_detector(
    footage: FootageArgument,
    output_path: OutputOption,
    teacher: Annotated[
        str | None, typer.Option(metavar="MODEL", help=f"The detector that labels the footage. {DETECTOR_HELP}")
    ] = None,
    labels_path: LabelsOption = None,
    requested_categories: CategoryOption = None,
    size_px: Annotated[
        int, typer.Option("--size", min=128, max=960, metavar="PX", help="The long side of the detector's input.")
    ] = 512,
    step_count: StepCountOption = 1500,
    use_plain_blocks: Annotated[
        bool, typer.Option("--plain", help="Use plain PeleeNet's 3x3 blocks, for comparison.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Train a detector on labels, or on a large detector's detections in your footage. The command writes an .onnx file
    and prints its scores on held-out frames. If it is interrupted, run it again to continue.
    """
    _validate_output_path(output_path)
    if labels_path and (teacher or len(footage) > 1):
        raise InvalidInputError("--labels belongs to one footage, and takes the place of --teacher. Leave one out.")
    with require_extra():
        from camtuner.companions.detector.training import train_detector

    categories = resolve_categories(teacher or "", requested_categories)
    teacher_name_and_loader = (teacher, lambda: load_detector_model(teacher, categories)) if teacher else None
    scores, examples_path = train_detector(
        footage,
        labels_path,
        categories,
        teacher_name_and_loader,
        size_px,
        step_count,
        output_path,
        show_progress_bar,
        use_plain_blocks=use_plain_blocks,
    )
    if as_json:
        print_json(scores._asdict() | {"model_labelled": bool(teacher)})
        return
    print_table(SCORE_HEADINGS, [_format_scores(scores)])
    labels_note = " The labels are model-labelled." if teacher else ""
    print(f"Wrote {output_path}, and its images to {examples_path}.{labels_note}")


@app.command("adapt")
def adapt_site_detector(
    model: ModelArgument,
    footage: Annotated[Path, typer.Argument(metavar="FOOTAGE", help="A video from one fixed camera.")],
    output_path: OutputOption,
    teacher: Annotated[
        str, typer.Option(metavar="MODEL", help="The detector that finds stationary subjects in a background.")
    ] = DETR_MODEL_NAME,
    requested_categories: Annotated[
        list[str] | None,
        typer.Option("--category", metavar="NAME", help="The teacher's name for the category. [default: the model's]"),
    ] = None,
    step_count: StepCountOption = 150,
    as_json: JsonOption = False,
) -> None:
    """Adapt a detector to a camera's background, without labels. The command prints the scores before and after, and
    writes a new .onnx file unless recall fell too far. If it is interrupted, run it again to continue.
    """
    _validate_output_path(output_path)
    with require_extra():
        from camtuner.companions.detector.adapting import AdaptationResult, adapt_detector

    def print_scores(result: AdaptationResult) -> None:
        """Prints the detector's held-out scores before and after the adaptation."""
        if as_json:
            print_json(result._asdict() | {"before": result.before._asdict(), "after": result.after._asdict()})
        else:
            print(f"Backgrounds: {result.backgrounds}. On the images that were held out of its first training:")
            rows = [["before", *_format_scores(result.before)], ["after", *_format_scores(result.after)]]
            print_table(("", *SCORE_HEADINGS), rows)

    adapt_detector(
        model,
        footage,
        teacher,
        create_box_detector,
        requested_categories,
        step_count,
        output_path,
        show_progress_bar,
        print_scores,
    )
    print(f"Wrote {output_path}.", file=sys.stderr)


@app.command("run")
def run_site_detector(
    model: ModelArgument,
    footage: Annotated[Path, typer.Argument(metavar="FOOTAGE", help="A video, an image or a directory.")],
    min_confidence: MinConfidenceOption = DEFAULT_CONFIDENCE_THRESHOLD,
    annotated_video_path: Annotated[
        Path | None, typer.Option("--draw", metavar="FILE", help="Also draw the boxes in a new video.")
    ] = None,
    first_frame_index: Annotated[
        int, typer.Option("--first", min=0, metavar="FRAME", help="Start at the frame with this index.")
    ] = 0,
) -> None:
    """Run a detector on footage, and print a CSV row for each box. The columns are the frame index (from 0), left, top,
    width, height and confidence.
    """
    from camtuner.companions.detector.detecting import write_detections

    validate_min_confidence(min_confidence)
    start_progress = partial(show_progress_bar, is_resumable=False)
    print_message = partial(print, file=sys.stderr)
    write_detections(
        model,
        footage,
        min_confidence,
        first_frame_index,
        annotated_video_path,
        sys.stdout,
        start_progress,
        print_message,
    )


def _format_scores(scores: Sequence[float]) -> list[object]:
    """Returns the table cells for `SCORE_HEADINGS`: floats with one decimal, and counts unchanged."""
    return [f"{score:.1f}" if isinstance(score, float) else score for score in scores]


def _validate_output_path(output_path: Path) -> None:
    """Raises `InvalidInputError` unless `output_path` ends in `.onnx` and can be created."""
    if output_path.suffix.lower() != ".onnx":
        raise InvalidInputError("End --output with .onnx: the other commands recognise a detector by that suffix.")
    check_creatable(output_path)
