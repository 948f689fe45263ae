"""Tests of the nested cross-validation that selects the work-zone model's recipe and threshold."""

import numpy as np
import pytest

from estimators.companions.scan.validation import compute_accuracy, run_nested_validation, select_recipe

FOLD_MASKS = [np.arange(400) // 100 == fold_index for fold_index in range(4)]
IS_POSITIVE = np.arange(400) % 2 == 0


def test_accuracy_weights_precision():
    accuracy = compute_accuracy(np.array([True, True, False]), np.array([True, False, False]))
    assert accuracy == pytest.approx((1.25 * 0.5 / (0.25 + 0.5), 1, 0.5))


def test_outer_fold_labels_do_not_affect_its_predictions():
    recipe_odds = np.random.default_rng(0).lognormal(size=(20, 400))

    def predict_odds(recipe_index, held_out_mask, test_mask):
        assert held_out_mask[test_mask].all()
        return recipe_odds[recipe_index, test_mask]

    selections, _ = run_nested_validation(predict_odds, 20, IS_POSITIVE, FOLD_MASKS)
    changed_selections, _ = run_nested_validation(predict_odds, 20, IS_POSITIVE ^ FOLD_MASKS[0], FOLD_MASKS)
    assert changed_selections[0] == selections[0]
    assert changed_selections[1:] != selections[1:]


def test_inner_models_do_not_train_on_outer_fold():
    held_out_masks = []

    def predict_odds(_recipe_index, held_out_mask, test_mask):
        held_out_masks.append(held_out_mask)
        return np.ones(test_mask.sum())

    select_recipe(predict_odds, 1, IS_POSITIVE, FOLD_MASKS, FOLD_MASKS[2])
    assert [mask[FOLD_MASKS[2]].all() for mask in held_out_masks] == [True] * 3


def test_selection_prefers_minimum_recall_to_f_score():
    odds = np.where(IS_POSITIVE, 10.0, 0.1)
    odds[np.arange(400) % 10 < 2] = 1.1  # A fifth of each class is ambiguous, so F0.5 is best at a recall of 0.8.
    selection = select_recipe(lambda *masks: odds[masks[2]], 1, IS_POSITIVE, FOLD_MASKS, np.zeros(400, bool))
    assert 0.1 < selection.decision_odds < 1.1
