"""The `camtuner estimator train` and `camtuner estimator evaluate` commands."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from camtuner.cli.common import JsonOption, print_json, print_table, show_progress_bar
from camtuner.core.errors import InvalidInputError, require_extra
from camtuner.core.files import check_creatable

if TYPE_CHECKING:
    from estimators.training.evaluation import EvaluationMetrics

LabelDirectoriesArgument = Annotated[
    list[Path], typer.Argument(metavar="DIR", help="Directories from `camtuner estimator label`.")
]
METRIC_HEADINGS = ("Scenes", "Pearson", "Spearman", "Pairs right", "Short of best", "Gain")
METRICS_LEGEND = """\
Pairs: of settings whose true AP50 differs by 4 points or more. Short of best and gain: the true AP50 of the top choice,
against the best of 16 settings and against neutral ones. Light and controls are simulated."""


def train_quality_estimator(
    label_directories: LabelDirectoriesArgument,
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The estimator to create.")],
    teacher_name: Annotated[
        str | None,
        typer.Option(
            "--lean-on",
            metavar="NAME",
            help="Blend this estimator's ranking score into the training target, with a weight of 0.3.",
        ),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"],
        typer.Option(case_sensitive=False, help="The device to train on. `auto` uses a CUDA GPU if there is one."),
    ] = "auto",
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="The random seed.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Train an estimator on the image variants that `estimator label` scored."""
    if output_path.suffix.lower() != ".onnx":
        raise InvalidInputError(
            f"The configuration recognises an estimator by its suffix. Give --output {output_path.stem}.onnx."
        )
    check_creatable(output_path)
    with require_extra():
        from estimators.training.train import train_estimator

        start_progress = partial(show_progress_bar, is_resumable=False)
        used_device, scene_count, export_error_points = train_estimator(
            label_directories, teacher_name, device, seed, output_path, start_progress
        )
    if as_json:
        print_json({"device": used_device, "scenes": scene_count, "export_difference_points": export_error_points})
    else:
        print(
            f"Wrote {output_path} from {scene_count} scenes. "
            f"It agrees with PyTorch to {export_error_points:.0e} points."
        )
        print("Test it with `camtuner estimator evaluate`, then name it under `analytics` in the configuration.")


def evaluate_quality_estimator(
    label_directories: LabelDirectoriesArgument,
    analytics: Annotated[str, typer.Option(metavar="NAME", help="The name of a shipped estimator, or an .onnx file.")],
    plot_path: Annotated[Path, typer.Option("--plot", metavar="FILE.png", help="The file to save the plot in.")] = Path(
        "evaluation.png"
    ),
    as_json: JsonOption = False,
) -> None:
    """Test an estimator on the held-out scenes, and compare it with a simple exposure rule. The command prints a table
    of metrics and saves a plot.
    """
    if plot_path.suffix.lower() != ".png" or not plot_path.parent.is_dir():
        raise InvalidInputError("Give --plot a name that ends in .png, in a directory that exists.")
    with require_extra():
        from estimators.training.evaluate import evaluate_estimator

    detector_names, label_kinds, results = evaluate_estimator(label_directories, analytics, plot_path)
    if as_json:
        json_rows = [{"group": group, "scorer": scorer, **asdict(metrics)} for group, scorer, metrics in results]
        print_json({"analytic": detector_names, "labels": label_kinds, "figures": json_rows})
    else:
        table_rows = [(group, scorer, *format_metric_cells(metrics)) for group, scorer, metrics in results]
        print_table(("Group", "Scorer", *METRIC_HEADINGS), table_rows)
        print(METRICS_LEGEND)
        footage_text = ", ".join(f"{name} ({kind})" for name, kind in label_kinds.items())
        print(f"The ground truth is {detector_names} on {footage_text}.")
        print(f"Drew {plot_path}.")


def format_metric_cells(metrics: "EvaluationMetrics") -> list[str]:
    """Formats an estimator's evaluation metrics as the table cells for `METRIC_HEADINGS`; a missing one is blank."""

    def format_cell(value: float | None, template: str) -> str:
        """Returns `value` formatted by the `str.format` pattern `template`, or an empty string if it is None."""
        return "" if value is None else template.format(value)

    return [
        str(metrics.scenes),
        format_cell(metrics.pearson, "{:.2f}"),
        format_cell(metrics.spearman, "{:.2f}"),
        format_cell(metrics.pairs_right_percent, "{:.1f}%"),
        format_cell(metrics.short_of_best_points, "{:.1f}"),
        format_cell(metrics.gain_points, "{:+.1f}") + format_cell(metrics.gain_error_points, " ± {:.1f}"),
    ]
