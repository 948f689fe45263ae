"""Trains the exposure estimator on the labels of `label_exposure.py`, writes it into the package, and tests it."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from camtuner.core.archives import Arrays
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.quality.exposure import MODEL_PATH
from estimators.quality.runtime import QualityModel
from estimators.quality.signal_models import BlurCurve
from estimators.training.dense_layers import write_layers
from estimators.training.exposure.fitting import SUBJECT_CATEGORIES, ExposureTensors, fit_exposure_model
from estimators.training.exposure.labelling import SHARP_VARIANT_COUNT
from estimators.training.labelling.cache import LabelCache

MIN_PAIR_DIFFERENCE_POINTS = 10
"""A pair of variants counts towards the ranking accuracy only if their true AP50 ("merit") differs by this much."""

Scorer = Callable[[Arrays], np.ndarray]
"""A function that returns a score for each exposure variant of a labelled scene."""


def compute_ranking_accuracy(scenes: Sequence[Arrays], score_variants: Scorer) -> float:
    """Returns the fraction of the pairs of one scene's variants that `score_variants` ranks in the correct order.

    A pair counts only if its true AP50 differs by at least `MIN_PAIR_DIFFERENCE_POINTS`. A tie counts as half correct.
    """
    agreement_signs = []
    for scene in scenes:
        scores = score_variants(scene)
        for first_index, second_index in combinations(range(len(scores)), 2):
            true_difference = scene["merit"][first_index] - scene["merit"][second_index]
            if abs(true_difference) >= MIN_PAIR_DIFFERENCE_POINTS:
                predicted_difference = scores[first_index] - scores[second_index]
                agreement_signs.append(np.sign(predicted_difference * true_difference))
    return float(np.mean(agreement_signs) + 1) / 2


def create_scorer(model_path: Path, blur_curves: Mapping[str, BlurCurve], *, with_blur: bool) -> Scorer:
    """Returns a scorer that runs the estimator at `model_path`. It penalises motion blur only if `with_blur`."""
    model = QualityModel(model_path)

    def score_variants(scene: Arrays) -> np.ndarray:
        """Returns each variant's estimated score, multiplied by the fraction of detections that its blur retains."""
        blurs_heights = scene["blur_heights"] if with_blur else np.zeros_like(scene["blur_heights"])
        retained_fractions = blur_curves[str(scene["category"])].compute_retained_fractions(blurs_heights)
        return np.array(
            [
                model.run(features).score * retained_fraction
                for features, retained_fraction in zip(scene["features"], retained_fractions, strict=True)
            ]
        )

    return score_variants


def select_sharp_variants(scene: Arrays) -> Arrays:
    """Returns a copy of `scene` without the variants that have motion blur."""
    return {**scene, **{key: scene[key][:SHARP_VARIANT_COUNT] for key in ("features", "blur_heights", "merit")}}


def main() -> None:
    """Trains the exposure estimator on a label directory, writes it to `MODEL_PATH`, and prints its ranking accuracy on
    the held-out scenes.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    cache = LabelCache(parser.parse_args().labels)
    scenes = [scene for scene in map(cache.read_entry, cache.list_entry_names("scene")) if scene]
    training_tensors = ExposureTensors.from_scenes([scene for scene in scenes if not scene["held_out"]])
    layers, blur_curves = fit_exposure_model(training_tensors)
    write_layers(layers, training_tensors.features[:20, 0], {}, MODEL_PATH)
    print(f"Trained on {len(training_tensors.merit)} scenes. {blur_curves}")

    for category in SUBJECT_CATEGORIES:
        test_scenes = [scene for scene in scenes if scene["held_out"] and scene["category"] == category]
        sharp_scenes = [select_sharp_variants(scene) for scene in test_scenes]
        scorers = {
            "with blur": create_scorer(MODEL_PATH, blur_curves, with_blur=True),
            "without": create_scorer(MODEL_PATH, blur_curves, with_blur=False),
            "the picture estimator": create_scorer(SHIPPED_MODEL_PATHS[category], blur_curves, with_blur=False),
        }
        for subset_name, subset in (("all", test_scenes), ("sharp", sharp_scenes)):
            accuracies = ", ".join(
                f"{name} {compute_ranking_accuracy(subset, scorer):.1%}" for name, scorer in scorers.items()
            )
            print(f"{category}, {len(test_scenes)} held-out scenes, {subset_name} variants, pairs right: {accuracies}")


if __name__ == "__main__":
    main()
