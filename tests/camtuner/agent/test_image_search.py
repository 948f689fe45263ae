"""Tests the search for the best image adjustment on previews, and what the agent learns from it."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.agent.image_actions import (
    IMAGE_ACTIONS,
    STEP_PERCENT,
    UNRESTRICTED_ACTION_SPACE,
    ActionSpace,
    get_max_difference,
)
from camtuner.agent.image_search import ALL_JUMPS, PreviewEnvironment, find_greedy_path, run_episode
from camtuner.agent.policy_file import Policy, decode_policy, encode_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.measurements import Measurements

FOG = Measurements(0.9, 0.05, 8, 0.01)
NIGHT = Measurements(0.12, 0.04, 6, 0.1)
FOG_OPTIMUM = ImageAdjustment(30, 100)
NIGHT_OPTIMUM = ImageAdjustment(90, 60, 30)
PERCENTS = st.integers(0, 100)
ADJUSTMENTS = st.builds(ImageAdjustment, PERCENTS, PERCENTS, PERCENTS, PERCENTS)


class TabularValues(defaultdict):
    """Action values by (contrast, action), without generalization, so that each update can be calculated exactly."""

    def get_values(self, state, actions):
        """Returns the stored value of each of `actions` at the contrast of `state`."""
        return [self[state.contrast, action] for action in actions]

    def add_to_value(self, state, action, delta):
        """Adds `delta` to the stored value of `action` at the contrast of `state`."""
        self[state.contrast, action] += delta


def create_environment(optimum, lighting=FOG):
    """Returns a search environment whose score falls with the squared distance from the adjustment `optimum`."""

    def get_score(adjustment):
        """Returns -0.01 times the squared distance of `adjustment` from `optimum`, in percentage points."""
        percent_pairs = zip(adjustment, optimum, strict=True)
        return -0.01 * sum((percent - optimal_percent) ** 2 for percent, optimal_percent in percent_pairs)

    return PreviewEnvironment(lighting, NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE, get_score)


def run_search(agent, environment, seed=0):
    """Returns the best adjustment that `agent` finds in `environment`. The search also trains `agent`."""
    return agent.search_adjustment(environment, np.random.default_rng(seed))


@pytest.fixture
def fog_agent():
    """Returns an agent that has been trained by one search in fog."""
    agent = SarsaAgent()
    run_search(agent, create_environment(FOG_OPTIMUM))
    return agent


@given(st.builds(ImageAdjustment, *[st.sampled_from(range(10, 91, 10))] * 4))
def test_search_finds_any_optimum(optimum):
    """An untrained agent's search ends within 10 percentage points of a random optimum on every control."""
    adjustment = run_search(SarsaAgent(), create_environment(optimum))
    assert get_max_difference(adjustment, optimum) <= 10


def test_search_follows_diagonal_ridge():
    """If the score rises only when brightness and contrast rise together, the search takes both to 90 or more."""

    def get_score(adjustment):
        """Returns a score that rises only if brightness and contrast rise together."""
        brightness, contrast, *_ = adjustment
        return 0.1 * min(contrast, brightness + 5) - 0.3 * max(contrast - brightness, 0)

    environment = PreviewEnvironment(NIGHT, NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE, get_score)
    adjustment = run_search(SarsaAgent(), environment)
    assert adjustment.brightness >= 90
    assert adjustment.contrast >= 90


def get_verification_adjustments(optimum):
    """Returns the adjustments that confirm `optimum`: itself, the baseline, its neighbours and its jump targets."""
    adjustments = {NEUTRAL_ADJUSTMENT, optimum, *UNRESTRICTED_ACTION_SPACE.list_actions(optimum).values()}
    for jump in ALL_JUMPS:
        offsets = zip(IMAGE_CONTROLS, optimum, jump, strict=False)
        targets = {control: percent + STEP_PERCENT * step_count for control, percent, step_count in offsets}
        adjustments.add(UNRESTRICTED_ACTION_SPACE.snap(optimum, **targets))
    return adjustments


def test_saved_agent_only_verifies_optimum_of_each_known_lighting():
    """Verification takes at most 16 previews, and the other previews are under half of the first search's others.

    The total is neither at most 16 nor under half of the first search: it is 14 of 22 in fog, and 17 of 27 at night.
    Every repeated search is exhaustive, so it pays the fixed cost of verification, which is 14 and 16 previews. At
    night, the greedy path also overshoots the optimum, and its end point costs the 17th preview.
    """
    cases = [(FOG_OPTIMUM, FOG, 14), (NIGHT_OPTIMUM, NIGHT, 17)]
    trained_agent = SarsaAgent()
    first_previews = {}
    for optimum, lighting, _ in cases:
        environment = create_environment(optimum, lighting)
        run_search(trained_agent, environment)
        first_previews[lighting] = set(environment.scores)

    agent = decode_policy(encode_policy(Policy("person", trained_agent)), "saved").agent
    first_preview_count = agent.experiences[0].previews
    for optimum, lighting, max_preview_count in cases:
        verification_previews = get_verification_adjustments(optimum)
        greedy_path = find_greedy_path(agent.get_image_values(lighting), NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE)
        environment = create_environment(optimum, lighting)
        assert run_search(agent, environment, seed=1) == optimum
        previews = set(environment.scores)
        assert previews == verification_previews | {greedy_path[-1]}
        assert len(verification_previews) <= 16
        assert len(previews - verification_previews) < len(first_previews[lighting] - verification_previews) / 2
        assert len(previews) <= max_preview_count
        assert max_preview_count < first_preview_count


def test_search_adapts_to_changed_scores(fog_agent):
    """After a write is undone, a trained agent finds a new optimum in the same lighting. Its experience counts the
    write and the undo.
    """
    new_optimum = ImageAdjustment(70, 60)
    fog_agent.record_write(FOG, NEUTRAL_ADJUSTMENT, is_kept=False)
    assert run_search(fog_agent, create_environment(new_optimum)) == new_optimum
    assert fog_agent.experiences[0].writes == 1
    assert fog_agent.experiences[0].undone == 1


def test_search_returns_best_preview_regardless_of_values(fog_agent):
    optimum = ImageAdjustment(90, 10)
    environment = PreviewEnvironment(
        FOG,
        NEUTRAL_ADJUSTMENT,
        UNRESTRICTED_ACTION_SPACE,
        lambda adjustment: 5.0 * (adjustment == optimum),
        starts=[optimum],
    )
    assert run_search(fog_agent, environment) == optimum
    greedy_path = find_greedy_path(fog_agent.get_image_values(FOG), NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE)
    assert greedy_path[-1] != optimum


@pytest.mark.parametrize(
    ("random_numbers", "next_direction", "next_value", "next_gain"),
    [((0.9, 0.9), 1, 4.0, -0.5), ((0.9, 0.0), -1, -2.0, -2.0)],
    ids=["greedy", "exploring"],
)
def test_image_update_is_on_policy(random_numbers, next_direction, next_value, next_gain):
    """An episode updates an image action's value with the value of the next action actually chosen, whether greedy or
    exploratory, as SARSA requires.
    """
    increase_action = IMAGE_ACTIONS.index(("contrast", 1))
    decrease_action = IMAGE_ACTIONS.index(("contrast", -1))
    values = TabularValues(float, {(55, increase_action): 1.0, (70, increase_action): 4.0, (70, decrease_action): -2.0})
    rng = SimpleNamespace(random=iter(random_numbers).__next__, integers=lambda count: count - 1)
    scores = {55: 0.0, 70: 3.0, 80: 2.5, 60: 1.0}
    actions = ActionSpace.create_unrestricted("contrast")
    environment = PreviewEnvironment(FOG, NEUTRAL_ADJUSTMENT, actions, lambda adjustment: scores[adjustment.contrast])
    run_episode(values, environment, ImageAdjustment(contrast=55), -np.inf, rng)
    assert values[55, increase_action] == pytest.approx(3 - 0.1 + 0.3 * next_value)
    next_action = IMAGE_ACTIONS.index(("contrast", next_direction))
    assert values[70, next_action] == pytest.approx(next_gain - 0.1)


def test_value_update_generalizes_partly_to_neighbours():
    values = SarsaAgent().get_image_values(FOG)
    values.add_to_value(NEUTRAL_ADJUSTMENT, 0, 2.0)
    assert values.get_values(NEUTRAL_ADJUSTMENT, [0]) == pytest.approx([2])
    assert values.get_values(ImageAdjustment(colour=70), [0]) == pytest.approx([0.5])


@given(ADJUSTMENTS, ADJUSTMENTS, st.dictionaries(st.sampled_from(IMAGE_CONTROLS), st.lists(PERCENTS)))
def test_actions_reach_only_legal_values(start, target, legal_percents):
    actions = ActionSpace(legal_percents)
    for result in [*actions.list_actions(start).values(), actions.snap(start, **target._asdict())]:
        for control, old_percent, new_percent in zip(IMAGE_CONTROLS, start, result, strict=True):
            if new_percent != old_percent:
                assert new_percent in legal_percents[control]
