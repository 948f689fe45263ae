"""Compares an estimator with the published recipe, BRISQUE and the exposure rule, on the same test scenes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from benchmarks.held_out import iter_rendered_scenes
from camtuner.cli.common import print_table
from camtuner.cli.training import METRIC_HEADINGS, format_metric_cells
from camtuner.config.tuning import TUNING
from estimators.quality.catalogue import resolve_model_path
from estimators.quality.runtime import QualityModel
from estimators.training.brisque import Brisque
from estimators.training.dense_layers import DenseLayers
from estimators.training.evaluation import (
    ScorerResults,
    aggregate_predictions,
    compute_evaluation_metrics,
    evaluate_by_group,
)
from estimators.training.labelling.cache import LabelCache
from estimators.training.labelling.results import (
    HeldOutScene,
    TrainingExample,
    read_class_count,
    read_training_examples,
)

PUBLISHED_LEARNING_RATE = 1e-5
STEP_COUNT = 20_000
BATCH_SIZE = 64


def train_published_layers(examples: Sequence[TrainingExample], class_count: int) -> DenseLayers:
    """Trains and returns a quality classifier's dense layers by the published recipe: cross-entropy loss, and Adam at
    the published learning rate.

    It uses the same features and variants as camtuner's estimator.
    """
    torch.manual_seed(0)
    features = torch.from_numpy(np.concatenate([example.features for example in examples]))
    target_classes = torch.from_numpy(np.concatenate([example.quality for example in examples])).round().long()
    layers = DenseLayers(features, class_count)
    optimiser = torch.optim.Adam(layers.parameters(), PUBLISHED_LEARNING_RATE, fused=True)
    for batch_indices in torch.randint(len(features), (STEP_COUNT, BATCH_SIZE)):
        optimiser.zero_grad()
        _, logits = layers(features[batch_indices])
        loss = torch.nn.functional.cross_entropy(logits, target_classes[batch_indices])
        torch.autograd.backward(loss)
        optimiser.step()
    return layers


@torch.inference_mode()
def compute_class_logits(layers: DenseLayers, scene: HeldOutScene) -> torch.Tensor:
    """Returns the logits of the quality classes for `scene`, with the shape image x variant x class."""
    features = torch.tensor(np.array([example.features for example in scene.examples]))
    logits: torch.Tensor = layers(features)[1]
    return logits


def aggregate_scores(scenes: Sequence[HeldOutScene], scene_scores: Sequence[np.ndarray]) -> ScorerResults:
    """Returns the results of a scorer whose single output serves as both its ranking score and its quality.

    `scene_scores` has an array for each of `scenes`, with the shape image x variant.
    """
    return aggregate_predictions(scenes, [np.dstack([scores, scores]) for scores in scene_scores])


def evaluate_scorers(
    model: QualityModel,
    published_layers: DenseLayers,
    scenes: Sequence[HeldOutScene],
    brisque_scores: Sequence[np.ndarray],
) -> dict[str, ScorerResults]:
    """Returns the results on `scenes` of the estimator `model` and of each baseline, by the label of the table row."""
    scene_logits = [compute_class_logits(published_layers, scene) for scene in scenes]
    top_classes = [logits.argmax(-1).numpy() for logits in scene_logits]
    expected_classes = [logits.softmax(-1).numpy() @ np.arange(logits.shape[-1]) for logits in scene_logits]

    results_by_group = evaluate_by_group(model, scenes)
    estimator_results, exposure_rule_results = results_by_group["all scenes"]
    image_count = TUNING.search_frame_count
    truncated_scenes = [replace(scene, examples=scene.examples[:image_count]) for scene in scenes]
    results_by_scorer = {
        "Estimator": estimator_results,
        "Published recipe": aggregate_scores(scenes, top_classes),
        "Published recipe, expected class": aggregate_scores(scenes, expected_classes),
        "Exposure rule": exposure_rule_results,
        f"BRISQUE, {image_count} pictures": aggregate_scores(scenes, brisque_scores),
        f"Estimator, {image_count} pictures": evaluate_by_group(model, truncated_scenes)["all scenes"][0],
    }
    for group_name, (group_results, _) in results_by_group.items():
        if group_name.startswith(("shown", "each")):  # The groups for the empty background and for single images.
            results_by_scorer[f"Estimator, {group_name}"] = group_results
    return results_by_scorer


def main(
    analytics: Annotated[str, typer.Option(help="The estimator's name or file.")],
    trained_on: Annotated[list[Path], typer.Option(help="A label directory that it was trained on; repeatable.")],
    tests: Annotated[list[Path], typer.Argument(help="Label directories with test scenes. Each gets its own rows.")],
) -> None:
    """Prints a table that compares the estimator with the published recipe, BRISQUE and the exposure rule."""
    model = QualityModel(resolve_model_path(analytics))
    training_caches = [LabelCache(directory) for directory in trained_on]
    training_examples = [example for cache in training_caches for example in read_training_examples(cache)]
    published_layers = train_published_layers(training_examples, read_class_count(training_caches))
    brisque = Brisque(url=False)
    # BRISQUE is slow, and two detectors' labels of the same footage have the same scenes, so its scores are cached.
    brisque_cache: dict[bytes, np.ndarray] = {}
    rows = []
    for directory in tests:
        scenes = []
        brisque_scores = []
        for scene, variants_by_image in iter_rendered_scenes(LabelCache(directory)):
            scene_key = scene.examples[0].exposure_rule_scores.tobytes()
            if scene_key not in brisque_cache:
                brisque_cache[scene_key] = np.array(
                    [[brisque.measure_quality(variant) for variant in variants] for variants in variants_by_image]
                )
            scenes.append(scene)
            brisque_scores.append(brisque_cache[scene_key])
        for scorer_name, results in evaluate_scorers(model, published_layers, scenes, brisque_scores).items():
            metrics = compute_evaluation_metrics(results)
            rows.append((directory.name, scorer_name, *format_metric_cells(metrics)))
    print_table(("Test", "Scorer", *METRIC_HEADINGS), rows)


if __name__ == "__main__":
    typer.run(main)
