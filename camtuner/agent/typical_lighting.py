"""The first trial that exposure weights choose in a few typical lighting conditions, for `qtable show`."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from camtuner.agent.exposure_actions import SHUTTER_TIMES_S, get_action_control
from camtuner.agent.exposure_values import ExposureState, ExposureValues, calculate_blur_gains
from camtuner.agent.sarsa import Sarsa
from camtuner.config.tuning import TUNING
from camtuner.scene.reward import SubjectReward
from camtuner.scene.statistics import FrameStatistics

FACTORY_ACTIONS = ("defog on", "denoise down", "denoise up", "exposure down", "exposure up", "wdr on")
"""The non-shutter actions that are possible with WDR and defog off, and the gain limit at its maximum."""


class TypicalLighting(NamedTuple):
    """The exposure score and frame statistics of an example lighting condition, under `shutter_limit_s`."""

    description: str
    shutter_limit_s: float
    score_percent: float
    statistics: FrameStatistics

    def create_state(self, reward: SubjectReward) -> ExposureState:
        """Returns the exposure state of this lighting before any trial, for the subjects in `reward`."""
        blur_gains_points = calculate_blur_gains(reward, self.score_percent, self.shutter_limit_s)
        return ExposureState(self.statistics, self.score_percent, self.shutter_limit_s, None, 0, blur_gains_points)


# Each is the median over nine COCO images on the default simulated `Sensor`.
TYPICAL_LIGHTING = (
    TypicalLighting("daylight", 1 / 30, 92.8, FrameStatistics(0.001, 0, 113, 57, 35, 1.9, 12, 4.3, 0)),
    TypicalLighting("fog", 1 / 30, 25.6, FrameStatistics(0, 0, 130, 6.1, 3.5, 0.4, 122, 0.4, 0)),
    TypicalLighting("backlight", 1 / 30, 78.2, FrameStatistics(0.016, 0.108, 89, 82, 21, 1.2, 4, 1.7, 0)),
    TypicalLighting("lit night", 1 / 6, 91.3, FrameStatistics(0.003, 0, 112, 57, 33, 1.9, 11, 4.9, 0)),
    TypicalLighting("lit night", 1 / 30, 90.7, FrameStatistics(0.008, 0, 112, 57, 33, 2.1, 9, 8.6, 0)),
    TypicalLighting("very dark night", 1 / 6, 81.6, FrameStatistics(0.024, 0, 71, 37, 21, 2.2, 3, 17.2, 0)),
    TypicalLighting("infrared", 1 / 6, 88.1, FrameStatistics(0.005, 0.009, 112, 58, 0, 1.8, 10, 5.1, 0)),
)


class FirstTrial(NamedTuple):
    """The exposure action that the agent would try first in `lighting`."""

    lighting: TypicalLighting
    action: str | None
    """The chosen action, or None if no action's value justifies a write."""
    action_values: dict[str, float]
    """The value of each possible action, in descending order."""


def list_first_trials(values: ExposureValues, reward: SubjectReward, controls: Collection[str]) -> list[FirstTrial]:
    """Returns the first trial that `values` would choose in each of `TYPICAL_LIGHTING`.

    It considers only the actions of `controls`, and omits a lighting condition that has none. The list is empty
    for plates and faces alone, whose first trial depends on a forecast from real frames.
    """
    if not reward.has_detection:
        return []
    first_trials = []
    for lighting in TYPICAL_LIGHTING:
        shutter_actions = [
            action
            for action, time_s in SHUTTER_TIMES_S.items()
            if TUNING.min_anticipatory_shutter_s <= time_s < lighting.shutter_limit_s
        ]
        actions = [action for action in (*FACTORY_ACTIONS, *shutter_actions) if get_action_control(action) in controls]
        if not actions:
            continue
        state = lighting.create_state(reward)
        action = Sarsa(values).choose_action(state, actions, np.random.default_rng(0), TUNING.min_action_value_points)
        pairs = sorted(zip(actions, values.get_values(state, actions), strict=True), key=lambda pair: -pair[1])
        first_trials.append(FirstTrial(lighting, action, dict(pairs)))
    return first_trials
