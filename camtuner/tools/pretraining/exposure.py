"""Pre-trains the exposure weights with SARSA episodes on the trials that were recorded on simulated sensors."""

from collections.abc import Sequence

import numpy as np

from camtuner.agent.exposure_values import ExposureState, ExposureValues, ExposureWeights
from camtuner.agent.sarsa import Sarsa
from camtuner.config.tuning import TUNING
from camtuner.tools.pretraining.exposure_scene import Transition, list_transitions

STEP_SIZES = (0.2, 0.1, 0.05, 0.02, 0.01, 0.005)
"""The learning rates for training from empty weights, which makes one pass over all scenes at each rate."""
CONTINUATION_STEP_SIZE = STEP_SIZES[-1]
"""The learning rate for further scenes. It is the final rate, so they add no more noise than the weights have."""


def train_exposure_weights(recordings: Sequence[Sequence[Transition]], rng: np.random.Generator) -> ExposureWeights:
    """Returns exposure weights that are trained from empty ones on the trials in `recordings`.

    `recordings` has the result of `TrialRecorder.record_trials` for each scene.
    """
    weights = ExposureWeights(scene_count=len(recordings))
    transitions = [transition for recording in recordings for transition in list_transitions(recording)]
    for step_size in STEP_SIZES:
        sarsa = Sarsa(ExposureValues(weights), step_size, TUNING.epsilon)
        for index in rng.permutation(len(transitions)):
            replay_episode(sarsa, transitions[index], rng)
    return weights


def update_exposure_weights(weights: ExposureWeights, recording: Sequence[Transition], rng: np.random.Generator) -> int:
    """Trains the already trained `weights` in place on one more scene's trials. Returns the number of SARSA steps."""
    weights.scene_count += 1
    sarsa = Sarsa(ExposureValues(weights), CONTINUATION_STEP_SIZE, TUNING.epsilon)
    return sum(replay_episode(sarsa, transition, rng) for transition in list_transitions(recording))


def replay_episode(sarsa: Sarsa[ExposureState, str], start: Transition, rng: np.random.Generator) -> int:
    """Runs one SARSA episode on recorded trials, and returns its number of steps.

    It takes the action of `start` (an exploring start), and then follows the policy. The episode ends when the policy
    stops. It is truncated when the policy chooses a trial that was not recorded.
    """
    step_count = 0
    transition: Transition | None = start
    while transition:
        next_state = transition.next_state
        next_action = sarsa.choose_action(next_state, transition.next_actions, rng, TUNING.min_action_value_points)
        sarsa.update(transition.state, transition.action, transition.reward, next_state, next_action)
        successors = transition.next_transitions
        transition = next((successor for successor in successors if successor.action == next_action), None)
        step_count += 1
    return step_count
