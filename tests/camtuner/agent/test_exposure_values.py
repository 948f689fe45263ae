"""Tests the action values of the exposure controls, and their SARSA update."""

from types import SimpleNamespace

import pytest

from camtuner.agent.exposure_values import ExposureState, ExposureValues, ExposureWeights, calculate_blur_gains
from camtuner.agent.sarsa import Sarsa
from camtuner.scene.reward import SubjectReward
from camtuner.scene.statistics import FrameStatistics

BLUR_GAINS_POINTS = calculate_blur_gains(SubjectReward({"person": 1}), 91.0, 1 / 6)
NIGHT_STATE = ExposureState(
    FrameStatistics(0, 0, 112, 57, 33, 1.9, 11, 4.9, 0), 91.0, 1 / 6, None, 0, BLUR_GAINS_POINTS
)
SHORT_SHUTTER_STATE = NIGHT_STATE._replace(shutter_limit_s=1 / 30, has_shutter_effect=True)


def create_exposure_values(scene_count):
    """Returns action values with zero weights, which count as pre-trained on `scene_count` scenes."""
    return ExposureValues(ExposureWeights(scene_count=scene_count))


@pytest.mark.parametrize(
    ("random_number", "min_value", "expected_action", "expected_value"),
    [
        (0.9, 1, "wdr on", 2 + 0.5 * (10 + 0.3 * 4 - 2)),
        (0.0, 1, "defog on", 2 + 0.5 * (10 + 0.3 * -6 - 2)),
        (0.9, 5, None, 2 + 0.5 * (10 - 2)),
    ],
    ids=["greedy", "exploring", "stopping"],
)
def test_exposure_update_is_on_policy(random_number, min_value, expected_action, expected_value):
    """The SARSA update uses the value of the next action actually chosen: the greedy one, an exploratory one, or none.
    Q-learning would use the maximum, 4, in every case.
    """
    values = create_exposure_values(scene_count=1)
    values.add_to_value(NIGHT_STATE, "shutter 1/30", 2)
    values.add_to_value(SHORT_SHUTTER_STATE, "wdr on", 4)
    values.add_to_value(SHORT_SHUTTER_STATE, "defog on", -6)
    sarsa = Sarsa(values, step_size=0.5, epsilon=0.05)
    rng = SimpleNamespace(random=lambda: random_number, integers=lambda count: count - 1)
    next_action = sarsa.choose_action(SHORT_SHUTTER_STATE, ["wdr on", "defog on"], rng, min_value)
    sarsa.update(NIGHT_STATE, "shutter 1/30", 10, SHORT_SHUTTER_STATE, next_action)
    assert next_action == expected_action
    assert values.get_values(NIGHT_STATE, ["shutter 1/30"]) == pytest.approx([expected_value])


def test_shutter_actions_share_weights():
    """Raising one shutter action's value raises a similar shutter action's by over half as much, and leaves the WDR
    action's at 0.
    """
    values = create_exposure_values(scene_count=1)
    values.add_to_value(NIGHT_STATE, "shutter 1/30", 10)
    shutter_value, wdr_value = values.get_values(NIGHT_STATE, ["shutter 1/20", "wdr on"])
    assert 5 < shutter_value < 10
    assert wdr_value == 0


def test_values_are_optimistic_without_pretraining():
    assert create_exposure_values(scene_count=0).get_values(NIGHT_STATE, ["shutter 1/30", "wdr on"]) == [5, 5]
