"""On-policy SARSA (Sutton and Barto 2018, sections 6.4 and 10.1), for both groups of controls.

    Q(s, a) += step_size * (r + discount * Q(s', a') - Q(s, a))

a' is the action that the policy takes in s'. Besides its actions, the policy can always stop, which ends the episode
and has the value 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from camtuner.config.tuning import TUNING

State_contra = TypeVar("State_contra", contravariant=True)
Action_contra = TypeVar("Action_contra", contravariant=True)
State = TypeVar("State")
Action = TypeVar("Action")


class ActionValues(Protocol[State_contra, Action_contra]):
    """The action-value function Q, in points."""

    def get_values(self, state: State_contra, actions: Sequence[Action_contra]) -> list[float]:
        """Returns Q(state, action) for each of `actions`."""

    def add_to_value(self, state: State_contra, action: Action_contra, delta: float) -> None:
        """Changes Q(state, action) by `delta`. Similar states may change by a part of it."""


@dataclass(frozen=True)
class Sarsa(Generic[State, Action]):
    """An epsilon-greedy policy over `values`, with the SARSA update rule."""

    values: ActionValues[State, Action]
    step_size: float = 1.0
    epsilon: float = 0.0
    """Probability of a random action."""

    def choose_action(
        self,
        state: State,
        actions: Sequence[Action],
        rng: np.random.Generator,
        min_value: float = 0.0,
        bonuses: Mapping[Action, float] | None = None,
    ) -> Action | None:
        """Returns the epsilon-greedy choice among `actions`, or None (stop) if no value exceeds `min_value`.

        `bonuses` are added to the values for this choice alone, to direct the exploration. They are not learnt.
        """
        if not actions:
            return None
        if self.epsilon and rng.random() < self.epsilon:
            return actions[int(rng.integers(len(actions)))]
        values = self.values.get_values(state, actions)
        if bonuses:
            values = [value + bonuses.get(action, 0) for action, value in zip(actions, values, strict=True)]
        best_value = max(values)
        return actions[values.index(best_value)] if best_value > min_value else None

    def update(
        self, state: State, action: Action, reward: float, next_state: State, next_action: Action | None
    ) -> None:
        """Applies the SARSA update for one step. `next_action` is the choice in `next_state`, or None to stop."""
        target = reward
        if next_action is not None:
            (next_value,) = self.values.get_values(next_state, [next_action])
            target += TUNING.discount * next_value
        (value,) = self.values.get_values(state, [action])
        self.values.add_to_value(state, action, self.step_size * (target - value))
