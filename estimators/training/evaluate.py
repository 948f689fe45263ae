"""Evaluates an estimator on the held-out scenes of label caches, and plots the result."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from camtuner.core.errors import InvalidInputError
from estimators.quality.catalogue import resolve_model_path
from estimators.quality.runtime import QualityModel
from estimators.training.evaluation import EvaluationMetrics, compute_evaluation_metrics, evaluate_by_group
from estimators.training.labelling.cache import LabelCache
from estimators.training.labelling.results import iter_held_out_scenes, read_class_count
from estimators.training.plot import plot_evaluation


class EvaluationReport(NamedTuple):
    """The result of `evaluate_estimator`."""

    analytic_names: str
    """The comma-separated names of the analytics that scored the scenes."""
    label_formats: Mapping[str, str]
    """How each footage source was labelled, by the source's name."""
    metric_rows: list[tuple[str, str, EvaluationMetrics]]
    """The group's name, the scorer's name and the metrics, for each group of scenes and each scorer."""


def evaluate_estimator(cache_directories: Sequence[Path], estimator_name: str, plot_path: Path) -> EvaluationReport:
    """Compares an estimator with the exposure rule, a heuristic baseline, on the caches' held-out scenes.

    It saves a plot to `plot_path`, and returns a report with each group's metrics. `estimator_name` is a shipped
    estimator's name or the path of an .onnx file. Raises `InvalidInputError` if the estimator does not suit the labels,
    no test scene is finished, or the plot cannot be written.
    """
    model_path = resolve_model_path(estimator_name)
    caches = [LabelCache(directory) for directory in cache_directories]
    model = QualityModel(model_path)
    if model.class_count != read_class_count(caches):
        raise InvalidInputError(
            f"Of {model_path} and these labels, only one is for face recognition. Give a matching pair."
        )
    scenes = [scene for cache in caches for scene in iter_held_out_scenes(cache)]
    if not scenes:
        raise InvalidInputError(
            "No test scene is finished. Repeat `camtuner estimator label`, with --test-scenes of 1 or more."
        )
    results_by_group = evaluate_by_group(model, scenes)
    metric_rows = [
        (group_name, scorer_name, compute_evaluation_metrics(results))
        for group_name, result_pair in results_by_group.items()
        for scorer_name, results in zip(("estimator", "exposure rule"), result_pair, strict=True)
    ]
    descriptions = [cache.read_description() for cache in caches]
    analytic_names = ", ".join(dict.fromkeys(description.analytic for description in descriptions))
    label_formats = {
        source_name: label_format
        for description in descriptions
        for source_name, label_format in description.labelled_by.items()
    }
    title = f"{model_path.stem} against {analytic_names}"
    figure = plot_evaluation(title, *results_by_group["all scenes"], [scene.lighting for scene in scenes])
    try:
        figure.savefig(plot_path, dpi=100)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {plot_path} ({error.strerror}). Choose another --plot.") from error
    return EvaluationReport(analytic_names, label_formats, metric_rows)
