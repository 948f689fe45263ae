"""Tests the recording of exposure trials, and the pre-training of the exposure weights on them."""

from types import SimpleNamespace

import numpy as np
import pytest

from camtuner.agent.exposure_actions import SHUTTER_TIMES_S
from camtuner.agent.exposure_values import ExposureValues, ExposureWeights
from camtuner.agent.policy_file import load_shipped_exposure_weights
from camtuner.agent.sarsa import Sarsa
from camtuner.agent.typical_lighting import TYPICAL_LIGHTING, list_first_trials
from camtuner.core.controls.ids import EXPOSURE_CONTROLS
from camtuner.core.imaging.images import resize_image
from camtuner.scene.reward import SubjectReward
from camtuner.scene.subjects.estimate import SubjectEstimate
from camtuner.tools.pretraining.exposure import replay_episode, train_exposure_weights, update_exposure_weights
from camtuner.tools.pretraining.exposure_scene import (
    ExposureScene,
    Transition,
    TrialRecorder,
    list_transitions,
    load_exposure_estimator,
)
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import WEATHERS

REWARD = SubjectReward({"person": 1}, {"person": SubjectEstimate.create_lognormal(0.8, 0.2, 0.3)})
"""The reward for people who walk across the view."""


@pytest.fixture(scope="module")
def recordings(street_image):
    """The recorded trials of a night scene and a clear scene, by weather name. Both start at a limit of 1/6 s."""
    estimate = load_exposure_estimator()
    recordings = {}
    for name in ("night", "clear"):
        scene = ExposureScene(resize_image(street_image, 352, 152), WEATHERS[name], Sensor(), Exposure(1 / 6))
        recordings[name] = TrialRecorder(scene, estimate, np.random.default_rng(0)).record_trials(REWARD)
    return recordings


def choose_first_action(weights, recording):
    """Returns the action that SARSA with `weights` chooses in the initial state of `recording`, or None."""
    actions = [transition.action for transition in recording]
    return Sarsa(ExposureValues(weights)).choose_action(recording[0].state, actions, None, min_value=1)


def test_training_from_empty_weights_shortens_slow_shutter_at_night(recordings):
    recording = recordings["night"]
    assert choose_first_action(ExposureWeights(scene_count=1), recording) is None
    weights = train_exposure_weights([recording] * 3, np.random.default_rng(0))
    assert SHUTTER_TIMES_S[choose_first_action(weights, recording)] <= 1 / 20
    (value,) = ExposureValues(weights).get_values(recording[0].state, ["shutter 1/30"])
    assert value > 15


def test_reward_uses_true_shutter_time(recordings):
    """In daylight the shutter time is far below any limit, so a limit removes no blur and only incurs a write cost."""
    night_rewards = {transition.action: transition.reward for transition in recordings["night"]}
    day_rewards = {transition.action: transition.reward for transition in recordings["clear"]}
    assert night_rewards["shutter 1/30"] > 15
    assert day_rewards["shutter 1/30"] < 0


def test_recording_continues_only_with_allowed_actions(recordings):
    """A recording has follow-up transitions. Each starts from its parent's next state with one of the allowed next
    actions, which exclude the action just taken.
    """
    transitions = list_transitions(recordings["night"])
    assert len(transitions) > len(recordings["night"])
    for transition in transitions:
        assert transition.action not in transition.next_actions
        for next_transition in transition.next_transitions:
            assert next_transition.action in transition.next_actions
            assert next_transition.state == transition.next_state


def test_brief_additional_training_stays_near_shipped_values(recordings):
    weights = load_shipped_exposure_weights("person")
    values = ExposureValues(weights)
    shipped_trials = list_first_trials(values, REWARD, EXPOSURE_CONTROLS)
    for recording in recordings.values():
        update_exposure_weights(weights, recording, np.random.default_rng(0))
    trials = list_first_trials(values, REWARD, EXPOSURE_CONTROLS)
    assert weights.scene_count == 1202
    assert trials != shipped_trials
    for trial, shipped_trial in zip(trials, shipped_trials, strict=True):
        assert trial.action_values == pytest.approx(shipped_trial.action_values, abs=1)


@pytest.mark.parametrize(
    ("random_number", "expected_values"),
    [(0.9, [10 + 0.3 * 4, 7, -6]), (0.0, [10 + 0.3 * -6, 4, -3])],
    ids=["greedy", "exploring"],
)
def test_replay_takes_and_learns_from_chosen_next_action(random_number, expected_values):
    state = TYPICAL_LIGHTING[0].create_state(REWARD)
    values = ExposureValues(ExposureWeights(scene_count=1))
    values.add_to_value(state, "wdr on", 4)
    values.add_to_value(state, "defog on", -6)
    next_transitions = (Transition(state, "wdr on", 7, state, ()), Transition(state, "defog on", -3, state, ()))
    first_transition = Transition(state, "exposure up", 10, state, ("wdr on", "defog on"), next_transitions)
    rng = SimpleNamespace(random=lambda: random_number, integers=lambda count: count - 1)
    assert replay_episode(Sarsa(values, epsilon=0.05), first_transition, rng) == 2
    assert values.get_values(state, ["exposure up", "wdr on", "defog on"]) == pytest.approx(expected_values)
