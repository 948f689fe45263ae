"""Measures how well a scorer (an estimator, or the exposure rule) ranks the settings of held-out scenes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from estimators.quality.runtime import QualityModel
from estimators.training.labelling.results import HeldOutScene

MIN_PAIR_DIFFERENCE_POINTS = 4
"""A pair of variants counts towards the ranking accuracy only if their true AP50 differs by at least this much."""
VariantTable = NDArray[np.floating]
"""An array with a row for each scene and a column for each variant. The first column is the neutral settings."""


@dataclass(frozen=True)
class ScorerResults:
    """A scorer's predicted score and quality, and the true AP50 and quality, for each variant of each scene."""

    score: VariantTable
    quality: VariantTable
    true_ap50: VariantTable
    true_quality: VariantTable

    def select_scenes(self, mask: Sequence[bool]) -> "ScorerResults":
        """Returns the results of the scenes for which `mask` is true."""
        return ScorerResults(*(table[np.array(mask)] for table in vars(self).values()))

    @property
    def gains(self) -> NDArray[np.floating]:
        """For each scene, the true AP50 of the top-scored variant minus that of the neutral settings."""
        top_scored_ap50 = self.true_ap50[np.arange(len(self.score)), self.score.argmax(1)]
        return np.asarray(top_scored_ap50 - self.true_ap50[:, 0])


@dataclass(frozen=True)
class EvaluationMetrics:
    """Summary metrics of one scorer. A metric that is undefined for the scenes is None. Field names are JSON keys."""

    scenes: int
    """The number of scenes."""
    pearson: float | None
    """The Pearson correlation between the predicted and the true quality."""
    spearman: float | None
    """The Spearman correlation between the predicted and the true quality."""
    pairs: int
    """The number of pairs of one scene's variants whose true AP50 differs by `MIN_PAIR_DIFFERENCE_POINTS` or more."""
    pairs_right_percent: float | None
    """The percentage of those pairs that the scorer ranks correctly."""
    short_of_best_points: float
    """The mean amount by which the top-scored variant's true AP50 is below that of the best variant."""
    gain_points: float
    """The mean amount by which the top-scored variant's true AP50 exceeds that of the neutral settings."""
    gain_error_points: float | None
    """The standard error of `gain_points`, over scenes."""


def compute_evaluation_metrics(results: ScorerResults) -> EvaluationMetrics:
    """Returns the correlation, pairwise ranking accuracy and AP50 gain of one scorer's `results`."""
    scores = results.score
    ap50 = results.true_ap50
    gains = results.gains
    is_clearly_better = ap50[:, :, None] - ap50[:, None, :] >= MIN_PAIR_DIFFERENCE_POINTS
    pair_count = is_clearly_better.sum()
    score_signs = np.sign(scores[:, :, None] - scores[:, None, :])
    correct_pair_count = (is_clearly_better * (1 + score_signs) / 2).sum()  # A tie counts as half correct.
    qualities = (results.quality.ravel(), results.true_quality.ravel())
    has_variance = all(np.ptp(values) for values in qualities)
    return EvaluationMetrics(
        scenes=len(scores),
        pearson=float(stats.pearsonr(*qualities).statistic) if has_variance else None,
        spearman=float(stats.spearmanr(*qualities).statistic) if has_variance else None,
        pairs=int(pair_count),
        pairs_right_percent=float(100 * correct_pair_count / pair_count) if pair_count else None,
        short_of_best_points=float(np.mean(ap50.max(1) - ap50[:, 0] - gains)),
        gain_points=float(gains.mean()),
        gain_error_points=float(stats.sem(gains)) if len(gains) > 1 else None,
    )


def aggregate_predictions(scenes: Sequence[HeldOutScene], predictions: Sequence[NDArray[np.floating]]) -> ScorerResults:
    """Averages each scene's predictions over its images, as the daemon does, and pairs them with the true values.

    `predictions` has an array for each of `scenes`, with the shape image x variant x (score, quality).
    """
    mean_predictions = np.array([scene_predictions.mean(0) for scene_predictions in predictions])
    scores, qualities = mean_predictions.transpose(2, 0, 1)
    true_ap50 = np.array([scene.ap50 for scene in scenes])
    true_quality = np.array([scene.quality for scene in scenes])
    return ScorerResults(scores, qualities, true_ap50, true_quality)


def evaluate_by_group(
    model: QualityModel, scenes: Sequence[HeldOutScene]
) -> dict[str, tuple[ScorerResults, ScorerResults]]:
    """Returns the results of `model` and of the exposure rule, by the name of each evaluation group.

    The groups are: all scenes; each lighting condition and each footage source, if there are several; predictions from
    the empty background, for fixed cameras; and single images, without averaging.
    """

    def predict_variants(features: NDArray[np.float32], rule_scores: NDArray[np.float32]) -> NDArray[np.floating]:
        """Returns one image's predictions, with the shape (model, exposure rule) x variant x (score, quality)."""
        return np.array([[model.run(row) for row in features], np.column_stack([rule_scores, rule_scores])])

    def aggregate_both_scorers(
        group_scenes: Sequence[HeldOutScene], group_predictions: Sequence[NDArray[np.floating]]
    ) -> tuple[ScorerResults, ScorerResults]:
        """Returns the results of the model and of the exposure rule, from each scene's stacked image predictions."""
        return (
            aggregate_predictions(group_scenes, [array[:, 0] for array in group_predictions]),
            aggregate_predictions(group_scenes, [array[:, 1] for array in group_predictions]),
        )

    predictions = [
        np.array([predict_variants(example.features, example.exposure_rule_scores) for example in scene.examples])
        for scene in scenes
    ]
    model_results, rule_results = aggregate_both_scorers(scenes, predictions)
    results_by_group = {"all scenes": (model_results, rule_results)}

    for scene_groups in ([scene.lighting for scene in scenes], [scene.source_name for scene in scenes]):
        group_names = sorted(set(scene_groups))
        if len(group_names) > 1:
            for group_name in group_names:
                mask = [scene_group == group_name for scene_group in scene_groups]
                results_by_group[group_name] = (model_results.select_scenes(mask), rule_results.select_scenes(mask))

    backgrounds = [(scene, scene.background) for scene in scenes if scene.background]
    if backgrounds:
        background_scenes = [scene for scene, _ in backgrounds]
        background_predictions = [
            predict_variants(background["features"], background["exposure"])[None] for _, background in backgrounds
        ]
        results_by_group["shown the empty view"] = aggregate_both_scorers(background_scenes, background_predictions)

    examples = [example for scene in scenes for example in scene.examples]
    image_predictions = np.concatenate(predictions)
    true_ap50 = np.array([example.scores.ap50 for example in examples])
    true_quality = np.array([example.quality for example in examples])
    model_image_results, rule_image_results = (
        ScorerResults(image_predictions[:, scorer, :, 0], image_predictions[:, scorer, :, 1], true_ap50, true_quality)
        for scorer in (0, 1)
    )
    results_by_group["each picture alone"] = (model_image_results, rule_image_results)
    return results_by_group
