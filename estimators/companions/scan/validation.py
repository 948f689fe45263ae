"""Nested cross-validation, which scores a choice of recipe and threshold on folds that had no part in the choice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from estimators.companions.scan.image_dataset import F_SCORE_BETA

DECISION_ODDS_CANDIDATES = tuple(2 ** (exponent / 2) for exponent in range(-12, 9))
MIN_INNER_RECALL = 0.85
"""The recall that a candidate must reach. It exceeds the target of 0.80, because recall varies between drives."""

OddsPredictor = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
"""Given a recipe index, a held-out mask and a test mask within it, trains on the images that are not held out, and
returns the work-zone odds of the test images.
"""


class Accuracy(NamedTuple):
    """The scores of a binary prediction."""

    f_score: float
    precision: float
    recall: float


class Selection(NamedTuple):
    """A recipe, and the odds above which its model predicts a work zone."""

    recipe_index: int
    decision_odds: float


def compute_accuracy(is_positive: np.ndarray, is_predicted: np.ndarray) -> Accuracy:
    """Returns the F0.5 score, precision and recall of the mask `is_predicted` against the mask `is_positive`."""
    true_positive_count = int((is_positive & is_predicted).sum())
    if not true_positive_count:
        return Accuracy(0.0, 0.0, 0.0)
    precision = true_positive_count / int(is_predicted.sum())
    recall = true_positive_count / int(is_positive.sum())
    f_score = (1 + F_SCORE_BETA**2) * precision * recall / (F_SCORE_BETA**2 * precision + recall)
    return Accuracy(f_score, precision, recall)


def select_recipe(
    predict_odds: OddsPredictor,
    recipe_count: int,
    is_positive: np.ndarray,
    fold_masks: Sequence[np.ndarray],
    excluded_mask: np.ndarray,
) -> Selection:
    """Returns the recipe and threshold with the best cross-validated F0.5 among those that reach `MIN_INNER_RECALL`.

    If none reaches it, the highest recall decides. The images in `excluded_mask` are neither trained on nor scored.
    """
    inner_masks = [mask for mask in fold_masks if not (mask & excluded_mask).any()]
    inner_labels = np.concatenate([is_positive[mask] for mask in inner_masks])
    ranks = {}
    for recipe_index in range(recipe_count):
        odds = np.concatenate([predict_odds(recipe_index, mask | excluded_mask, mask) for mask in inner_masks])
        for decision_odds in DECISION_ODDS_CANDIDATES:
            accuracy = compute_accuracy(inner_labels, odds > decision_odds)
            ranks[Selection(recipe_index, decision_odds)] = (min(accuracy.recall, MIN_INNER_RECALL), accuracy.f_score)
    return max(ranks, key=ranks.__getitem__)


def run_nested_validation(
    predict_odds: OddsPredictor, recipe_count: int, is_positive: np.ndarray, fold_masks: Sequence[np.ndarray]
) -> tuple[list[Selection], np.ndarray]:
    """Returns each fold's selection, made on the other folds alone, and the mask of the predicted work zones."""
    selections = []
    is_predicted = np.zeros_like(is_positive)
    for fold_mask in fold_masks:
        selection = select_recipe(predict_odds, recipe_count, is_positive, fold_masks, fold_mask)
        is_predicted[fold_mask] = predict_odds(selection.recipe_index, fold_mask, fold_mask) > selection.decision_odds
        selections.append(selection)
    return selections, is_predicted
