"""Builds and tests the plate estimator, which scores the image controls in points of plates read exactly."""

from collections.abc import Sequence

import numpy as np
import torch

from camtuner.core.archives import Arrays
from estimators.analytics.scoring import DetectionMetrics
from estimators.quality.catalogue import BACKBONE_PATH
from estimators.quality.runtime import QualityModel
from estimators.training.dense_layers import write_layers
from estimators.training.devices import resolve_device
from estimators.training.evaluation import ScorerResults, compute_evaluation_metrics
from estimators.training.fitting import train_dense_layers
from estimators.training.labelling.results import RECOGNITION_CLASS_COUNT, TrainingExample
from estimators.training.plates.estimator_labels import EstimatorSceneTask
from estimators.training.signal.recognition_job import LabellingJob

ESTIMATOR_PATH = BACKBONE_PATH.with_name("models") / "plate.onnx"
TRAINING_SCENE_SIZE = (8, 20)
"""The numbers of variants and of plates in a training scene."""
TEST_SCENE_SIZE = (16, 64)
FALSE_GAIN_WEIGHT = 10.0
"""Few settings improve plate reads, so without this penalty most predicted gains are errors.

In cross-validation on the training scenes, predicted gains above 2 points were about three times too large at 0.
"""
LARGE_CHANGE_PERCENT = 20
"""The change of a control beyond which the report counts a variant as brightened or softened."""


def label_scenes(job: LabellingJob, scene_count: int, *, is_test: bool) -> list[Arrays]:
    """Returns the labels of `scene_count` training or test scenes."""
    paths = job.list_backgrounds(is_test=is_test)
    scene_size = TEST_SCENE_SIZE if is_test else TRAINING_SCENE_SIZE
    tasks = [
        EstimatorSceneTask(paths[index % len(paths)], (29, int(is_test), index), *scene_size)
        for index in range(scene_count)
    ]
    return job.run_tasks("estimator-test" if is_test else "estimator-train", tasks)


def build_estimator(job: LabellingJob, scenes: Sequence[Arrays]) -> None:
    """Trains the estimator's dense layers on `scenes`, and writes them to `ESTIMATOR_PATH`."""
    examples = [_create_example(scene) for scene in scenes]
    with job.start_progress("Training") as report_progress:
        layers = train_dense_layers(
            examples, RECOGNITION_CLASS_COUNT, None, 0, resolve_device("auto"), report_progress, FALSE_GAIN_WEIGHT
        )
    write_layers(layers, torch.from_numpy(examples[0].features), {"analytic": "plate reader"}, ESTIMATOR_PATH)


def format_estimator_evaluation(scenes: Sequence[Arrays]) -> str:
    """Returns Markdown tables of the shipped estimator's and the exposure rule's results on the test `scenes`."""
    model = QualityModel(ESTIMATOR_PATH)
    estimates = np.array([[model.run(row) for row in scene["features"]] for scene in scenes])
    read_percents, rule_scores, lightings, settings = (
        np.array([scene[key] for scene in scenes])
        for key in ("read_percents", "exposure_rule_scores", "lighting", "settings")
    )
    model_results = ScorerResults(estimates[..., 0], estimates[..., 1], read_percents, read_percents)
    rule_results = ScorerResults(rule_scores, rule_scores, read_percents, read_percents)
    predicted_changes = model_results.score - model_results.score[:, :1]
    true_changes = read_percents - read_percents[:, :1]
    lines = ["| Lighting | Scenes | Pairs right | Predicted gain | Gain | The exposure rule's |", "|---" * 6 + "|"]
    masks = {"all": np.ones(len(scenes), bool)} | {name: lightings == name for name in np.unique(lightings)}
    for name, mask in masks.items():
        metrics = compute_evaluation_metrics(model_results.select_scenes(mask.tolist()))
        lines.append(
            f"| {name} | {mask.sum()} | {metrics.pairs_right_percent or 0:.0f}% "
            f"| {predicted_changes[mask].max(axis=1).mean():+.1f} "
            f"| {metrics.gain_points:+.1f} ± {metrics.gain_error_points or 0:.1f} "
            f"| {rule_results.gains[mask].mean():+.1f} |"
        )
    is_brightened = settings[..., 0] > 50 + LARGE_CHANGE_PERCENT
    changes = {
        "Brightened, under infrared light": is_brightened & (lightings == "infrared")[:, None],
        "Brightened, at night in colour": is_brightened & (lightings == "night")[:, None],
        "Softened": settings[..., 3] < 50 - LARGE_CHANGE_PERCENT,
        "Sharpened": settings[..., 3] > 50 + LARGE_CHANGE_PERCENT,
    }
    lines += ["", "| Variants | Count | Predicted change | True change |", "|---" * 4 + "|"]
    lines += [
        f"| {name} | {mask.sum()} | {predicted_changes[mask].mean():+.1f} | {true_changes[mask].mean():+.1f} |"
        for name, mask in changes.items()
        if mask.any()
    ]
    return "\n".join(lines)


def _create_example(scene: Arrays) -> TrainingExample:
    """Returns `scene` as a training example, with the rate of exact reads in place of every detection metric."""
    read_percents = scene["read_percents"]
    scores = DetectionMetrics._make([read_percents] * len(DetectionMetrics._fields))
    background_name = str(scene["background_name"])
    return TrainingExample(scene["features"], scores, read_percents, scene["exposure_rule_scores"], 1, background_name)
