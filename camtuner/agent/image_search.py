"""Dyna-style search of the image group (Sutton and Barto 2018, section 8.2): SARSA episodes on previews.

An episode starts at the best adjustment so far, and takes single steps. The reward is the change of the preview's
score, less a step cost. The action values decide which previews are made, and the result is the best of those.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from camtuner.agent.image_actions import STEP_PERCENT, ActionSpace, count_steps
from camtuner.agent.sarsa import ActionValues, Sarsa
from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import IMAGE_CONTROLS, ImageAdjustment
from camtuner.core.imaging.measurements import Measurements

TONE_JUMPS = ((1, 1), (-1, 1))
"""Offsets of (brightness, contrast), in steps.

More contrast clips a dark or pale image unless brightness changes too.
"""
ALL_JUMPS = (*TONE_JUMPS, (2, 1), (-2, 1), (0, 0, 3), (0, 0, 0, 3), (0, 0, -2, -3))
"""`TONE_JUMPS`, and larger offsets of all four controls. Compression hides a single step of colour or sharpness."""

ImageActionValues = ActionValues[ImageAdjustment, int]


@dataclass
class PreviewEnvironment:
    """The environment of one search, in which a state is an adjustment and its score comes from a preview.

    `score_function` is slow, so its results are cached in `scores`.
    """

    lighting: Measurements
    baseline: ImageAdjustment
    actions: ActionSpace
    score_function: Callable[[ImageAdjustment], float]
    starts: Iterable[ImageAdjustment] = ()
    """Additional adjustments to start the search from."""
    is_tuned: bool = False
    """Whether the camera's current adjustment differs from `baseline`."""
    scores: dict[ImageAdjustment, float] = field(default_factory=dict)

    def get_score(self, adjustment: ImageAdjustment) -> float:
        """Returns the preview score of `adjustment`. The first call computes it and caches it in `scores`, which makes
        the adjustment a candidate for `find_best_adjustment`.
        """
        if adjustment not in self.scores:
            self.scores[adjustment] = self.score_function(adjustment)
        return self.scores[adjustment]

    def get_reward(self, adjustment: ImageAdjustment, next_adjustment: ImageAdjustment) -> float:
        """Returns the score change from `adjustment` to `next_adjustment`, minus the cost of one step."""
        return self.get_score(next_adjustment) - self.get_score(adjustment) - TUNING.step_cost_points

    def find_best_adjustment(self) -> ImageAdjustment:
        """Returns the previewed adjustment with the highest score, net of the cost of its steps from the baseline.

        It scores the baseline first, so that is always a candidate.
        """

        def get_net_score(adjustment: ImageAdjustment) -> float:
            """Returns the score of `adjustment`, minus the cost of its distance from the baseline."""
            return self.scores[adjustment] - TUNING.step_cost_points * count_steps(self.baseline, adjustment)

        self.get_score(self.baseline)
        return max(self.scores, key=get_net_score)


def search_previews(
    values: ImageActionValues, environment: PreviewEnvironment, rng: np.random.Generator, *, is_exhaustive: bool
) -> None:
    """Previews adjustments until no neighbour of the best one is better, or the preview limit is reached.

    It updates `values`, and leaves the scores in `environment`. Unless `is_exhaustive`, it skips actions whose value is
    not positive.
    """
    min_value = -math.inf if is_exhaustive else 0.0
    checked_adjustment = None
    while (
        len(environment.scores) < TUNING.max_preview_count and checked_adjustment != environment.find_best_adjustment()
    ):
        while run_episode(values, environment, environment.find_best_adjustment(), min_value, rng):
            pass
        checked_adjustment = environment.find_best_adjustment()
        for jump in ALL_JUMPS if is_exhaustive else TONE_JUMPS:
            offsets = zip(IMAGE_CONTROLS, checked_adjustment, jump, strict=False)
            targets = {control: percent + STEP_PERCENT * step_count for control, percent, step_count in offsets}
            environment.get_score(environment.actions.snap(checked_adjustment, **targets))
    _replay_steps(values, environment, rng)


def run_episode(
    values: ImageActionValues,
    environment: PreviewEnvironment,
    start: ImageAdjustment,
    min_value: float,
    rng: np.random.Generator,
) -> bool:
    """Runs one SARSA episode from `start`, which steps to unpreviewed adjustments while the reward is positive.

    Greedy actions must have a value above `min_value`. Returns whether the episode took at least one step.
    """
    sarsa = Sarsa(values, epsilon=TUNING.epsilon)

    def choose_untried_action(adjustment: ImageAdjustment) -> int | None:
        """Returns the epsilon-greedy choice among the actions from `adjustment` whose result has no preview yet.

        Returns None if the preview limit is reached, no such action exists, or no value exceeds `min_value`.
        """
        if len(environment.scores) >= TUNING.max_preview_count:
            return None
        results = environment.actions.list_actions(adjustment)
        untried_actions = [action for action, result in results.items() if result not in environment.scores]
        return sarsa.choose_action(adjustment, untried_actions, rng, min_value)

    state = start
    action = choose_untried_action(state)
    has_stepped = action is not None
    while action is not None:
        next_state = environment.actions.list_actions(state)[action]
        reward = environment.get_reward(state, next_state)
        next_action = choose_untried_action(next_state) if reward > 0 else None
        sarsa.update(state, action, reward, next_state, next_action)
        state = next_state
        action = next_action
    return has_stepped


def find_greedy_path(values: ImageActionValues, start: ImageAdjustment, actions: ActionSpace) -> list[ImageAdjustment]:
    """Returns the list of adjustments that the greedy policy visits, beginning with `start`, without any preview.

    It ends when no step to an unvisited adjustment has a positive value, or after `TUNING.max_preview_count` steps.
    """
    sarsa = Sarsa(values)
    rng = np.random.default_rng(0)
    path = [start]
    while len(path) <= TUNING.max_preview_count:
        results = {action: result for action, result in actions.list_actions(path[-1]).items() if result not in path}
        action = sarsa.choose_action(path[-1], list(results), rng)
        if action is None:
            break
        path.append(results[action])
    return path


def _replay_steps(values: ImageActionValues, environment: PreviewEnvironment, rng: np.random.Generator) -> None:
    """Runs Dyna's planning phase: applies the SARSA update to `values` for every step between two already previewed
    adjustments, with rewards from their cached scores.
    """
    sarsa = Sarsa(values, epsilon=TUNING.epsilon)
    scores = environment.scores
    chosen_actions: dict[ImageAdjustment, int | None] = {}
    # The order is descending by score, so that one sweep propagates a gain back to the start.
    for state in sorted(scores, key=scores.__getitem__, reverse=True):
        results = environment.actions.list_actions(state)
        previewed_actions = [action for action, result in results.items() if result in scores]
        for action in previewed_actions:
            next_state = results[action]
            reward = environment.get_reward(state, next_state)
            sarsa.update(state, action, reward, next_state, chosen_actions.get(next_state))
        chosen_actions[state] = sarsa.choose_action(state, previewed_actions, rng)
