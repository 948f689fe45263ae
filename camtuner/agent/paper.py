"""`policy: paper`: the agent of Paul et al. 2022, as published.

    Q(s, a) += step_size * (r + discount * Q(s', a') - Q(s, a))

The state is the four settings and the four measurements of the real frame, Q is a table, and the reward is the
estimator's quality for the next frame. The paper's epsilon is the probability of exploiting; `exploration_rate` is its
complement. The paper leaves open how measurements are binned. Its reward is divided by 200, which changes no choice.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from camtuner.agent.experience import Experience, ExperienceLog
from camtuner.agent.image_actions import NO_CHANGE, ActionSpace, round_to_grid
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.measurements import Measurements
from camtuner.scene.lighting import get_lighting_cell

State = tuple[int, ...]
STATE_LENGTH = 8
ACTION_COUNT = NO_CHANGE + 1
MAX_QUALITY = 200
DISCOUNT = 0.9
EXPLORATION_PHASE_S = 3600


class Phase(NamedTuple):
    """The hyperparameters of one phase of learning."""

    exploration_rate: float
    step_size: float


EXPLORING = Phase(exploration_rate=0.9, step_size=0.85)
EXPLOITING = Phase(exploration_rate=0.1, step_size=0.15)


class PaperAgent(ExperienceLog):
    """The published tabular SARSA agent, which takes one real step of the image controls for each frame."""

    def __init__(
        self,
        table: Iterable[tuple[State, Iterable[float]]] = (),
        experiences: Iterable[Experience] = (),
        age_s: float = 0,
    ) -> None:
        super().__init__(experiences)
        # Single precision, as in the file, so that a saved agent continues exactly as it would have.
        rows = {state: array("f", values) for state, values in table}
        self.table: dict[State, array[float]] = defaultdict(lambda: array("f", [0] * ACTION_COUNT), rows)
        self.age_s = age_s
        """The time that the agent has run on a camera, which selects the phase."""
        self._previous_step: tuple[State, int] | None = None

    def step(
        self,
        adjustment: ImageAdjustment,
        measurements: Measurements,
        quality: float,
        actions: ActionSpace,
        rng: np.random.Generator,
    ) -> ImageAdjustment:
        """Runs one SARSA step with `choose_adjustment`, and returns the next adjustment.

        It also updates this lighting's decision count, write count and preferred adjustment, which `qtable show`
        displays.
        """
        result = self.choose_adjustment(adjustment, measurements, quality, actions, rng)
        experience = self.get_experience(measurements, adjustment)
        experience.decisions += 1
        if result != adjustment:
            experience.writes += 1
        value = max(self.table.get(create_state(adjustment, measurements), [0.0]))
        preferred_value = max(self.table.get(create_state(experience.preferred, measurements), [0.0]))
        if value >= preferred_value:
            experience.preferred = adjustment
        return result

    def choose_adjustment(
        self,
        adjustment: ImageAdjustment,
        measurements: Measurements,
        quality: float,
        actions: ActionSpace,
        rng: np.random.Generator,
    ) -> ImageAdjustment:
        """Returns the next adjustment, chosen epsilon-greedily, and updates the previous action's value.

        `measurements` and `quality` describe the frame that the previous action led to, captured under `adjustment`.
        """
        phase = self._phase
        state = create_state(adjustment, measurements)
        results = {NO_CHANGE: adjustment, **actions.list_actions(adjustment)}
        values = self.table[state]
        if rng.random() < phase.exploration_rate:
            action = list(results)[rng.integers(len(results))]
        else:
            action = max(results, key=values.__getitem__)
        if self._previous_step:
            previous_state, previous_action = self._previous_step
            previous_values = self.table[previous_state]
            target = quality / MAX_QUALITY + DISCOUNT * self._get_next_value(values, action, results)
            previous_values[previous_action] += phase.step_size * (target - previous_values[previous_action])
        self._previous_step = (state, action)
        self.has_unsaved_changes = True
        return results[action]

    def initialize_state(self, adjustment: ImageAdjustment, measurements: Measurements, quality: float) -> None:
        """Initializes a new state's action values to the discounted return of staying in it, for pre-training.

        If values started at 0, the most visited state would get the highest value regardless of its quality.
        """
        state = create_state(adjustment, measurements)
        if state not in self.table:
            self.table[state] = array("f", [quality / MAX_QUALITY / (1 - DISCOUNT)] * ACTION_COUNT)

    def discard_previous_step(self) -> None:
        """Discards the previous action without an update, because the next frame will not show its result."""
        self._previous_step = None

    @property
    def _phase(self) -> Phase:
        """The exploration rate and step size for the agent's current age."""
        return EXPLORING if self.age_s < EXPLORATION_PHASE_S else EXPLOITING

    def _get_next_value(self, values: Sequence[float], action: int, possible_actions: Iterable[int]) -> float:
        """Returns `values[action]`, the Q(s', a') of the SARSA target. A subclass can override it to use another update
        rule.
        """
        return values[action]


def create_state(adjustment: ImageAdjustment, measurements: Measurements) -> State:
    """Returns the Q-table key: a tuple of the four values of `adjustment`, rounded to the grid, and the lighting cell
    (quantized lighting) of `measurements`.
    """
    return (*map(round_to_grid, adjustment), *get_lighting_cell(measurements))
