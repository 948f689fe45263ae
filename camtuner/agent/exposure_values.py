"""The action values of the exposure group: a linear function of tile codes of the frame statistics.

An episode is the sequence of trials in one lighting condition. The subjects' speeds determine how much blur a shutter
action removes, and its time determines how much light it loses. The weights learn the actual gain per unit of each, so
all shutter actions share one set of weights. Once a trial has measured the cost of the lost light, the weights learn
only the error of the prediction from that measurement. For plates and faces a model forecasts the gain before any
trial, and the weights learn the error of that forecast.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtuner.agent.exposure_actions import ALL_SHUTTER_TIMES_S, LEVEL_ACTIONS, SHUTTER_TIMES_S, SWITCH_ACTIONS
from camtuner.agent.tile_coding import Keys, TileCoder, WeightTable, create_key
from camtuner.config.tuning import TUNING
from camtuner.scene.reward import GOOD_LIGHTING_POINTS, SubjectReward
from camtuner.scene.statistics import FrameStatistics

# These and the tile widths in `_get_coordinates` define the policy format: a change needs a new version.
STATISTICS_CODER = TileCoder(tiling_count=2)
SHUTTER_AXIS_GROUPS = (("level",), ("noise",), ("score",), ("black",), ("white",), ("score", "noise"))
OTHER_AXIS_GROUPS = (
    ("level", "noise"),
    ("score", "level"),
    ("score", "spread"),
    ("white", "spread"),
    ("score", "black"),
)
AXIS_GROUPS = SHUTTER_AXIS_GROUPS + OTHER_AXIS_GROUPS
BIAS_KEY = create_key(0, [len(AXIS_GROUPS)])
PREDICTION_KEY = create_key(0, [len(AXIS_GROUPS) + 2])
FORECAST_KEY = create_key(0, [len(AXIS_GROUPS) + 3])
MAX_COUNTED_FAILURES = 2
FORECAST_SCALE_POINTS = 3.0
"""The forecast gain at which an error is attributed equally to the forecast's offset and to its scale."""
FORECAST_WEIGHT_BOUNDS = ((TUNING.min_forecast_scale - 1) * FORECAST_SCALE_POINTS, 0.0)
"""The weights can only discount a forecast. Otherwise one good surprise would start trials that promise nothing."""
SHUTTER_TERMS = ("", " blur", " stops", " stops squared")
EXPOSURE_COLUMNS = (
    *LEVEL_ACTIONS,
    *SWITCH_ACTIONS,
    *(direction + term for direction in ("shorter", "longer") for term in SHUTTER_TERMS),
)


class ExposureState(NamedTuple):
    """The state from which the agent chooses an exposure action."""

    statistics: FrameStatistics
    score_percent: float
    """The exposure estimator's score, which ignores motion blur."""
    shutter_limit_s: float
    has_shutter_effect: bool | None
    """Whether the latest change of the shutter limit had a visible effect, or None before the first change."""
    shutter_failure_count: int
    blur_gains_points: dict[str, float]
    """The gain of each shutter action from reduced motion blur alone (`calculate_blur_gains`)."""
    predicted_gains_points: dict[str, float] | None = None
    """The predicted net gain of each shutter action, or None until a trial in this lighting has changed the time."""
    forecast_gains_points: dict[str, float] | None = None
    """The forecast net gain of each shutter or gain action, or None if no analytic recognises plates or faces."""

    def has_forecast(self, action: str) -> bool:
        """Returns whether the value of `action` is based on `forecast_gains_points`."""
        return action in (self.forecast_gains_points or {})


def calculate_blur_gains(reward: SubjectReward, score_percent: float, shutter_limit_s: float) -> dict[str, float]:
    """Maps each shutter action to its detection score gain, in points, from its change in motion blur alone.

    It assumes that the shutter time is at `shutter_limit_s`, and that less light costs nothing. `score_percent` is the
    image's score without blur.
    """
    still_points = GOOD_LIGHTING_POINTS * max(score_percent, 0) / 100
    old_fraction = reward.get_fraction_after_blur(shutter_limit_s)
    return {
        action: still_points * (reward.get_fraction_after_blur(time_s) - old_fraction)
        for action, time_s in SHUTTER_TIMES_S.items()
    }


@dataclass
class ExposureWeights:
    """The learnt weights of the exposure actions, with counts of their training data."""

    table: WeightTable = field(default_factory=lambda: WeightTable.create_empty(len(EXPOSURE_COLUMNS)))
    scene_count: int = 0
    """The number of pre-training scenes. If it is 0, every action starts from an optimistic value."""
    trial_count: int = 0
    """The number of real trials that have updated the weights."""


@dataclass(frozen=True)
class ExposureValues:
    """The Q function (`ActionValues`) of the exposure actions."""

    weights: ExposureWeights

    def get_values(self, state: ExposureState, actions: Sequence[str]) -> list[float]:
        """Returns Q(state, action), in points, for each of `actions`."""
        values = []
        for action in actions:
            column_sums = self.weights.table.sum_rows(_get_keys(state, action))
            learnt_value = float(column_sums @ self._get_column_factors(state, action))
            values.append(self._get_initial_value(state, action) + learnt_value)
        return values

    def add_to_value(self, state: ExposureState, action: str, delta: float) -> None:
        """Changes Q(state, action) by `delta`, spread evenly over the active tiles."""
        keys = _get_keys(state, action)
        factors = self._get_column_factors(state, action)
        row_delta = delta * factors / (len(keys) * (factors @ factors))
        if state.has_forecast(action):
            row = self.weights.table.sum_rows(keys)
            row_delta = (row + row_delta).clip(*FORECAST_WEIGHT_BOUNDS) - row
        self.weights.table.add_to_rows(keys, np.tile(row_delta, (len(keys), 1)))

    def _get_initial_value(self, state: ExposureState, action: str) -> float:
        """Returns the part of Q(state, action) that the learnt weights are added to.

        For an action with a forecast or predicted gain, it is that gain minus the write cost. Otherwise it is 0 if the
        weights are pre-trained, and an optimistic constant if not.
        """
        if state.forecast_gains_points and state.has_forecast(action):
            return state.forecast_gains_points[action] - TUNING.write_cost_points
        if state.predicted_gains_points and action in SHUTTER_TIMES_S:
            return state.predicted_gains_points[action] - TUNING.write_cost_points
        return 0.0 if self.weights.scene_count else TUNING.optimistic_value_points

    def _get_column_factors(self, state: ExposureState, action: str) -> NDArray[np.float64]:
        """Returns the feature vector of `action`, with an element for each of `EXPOSURE_COLUMNS`."""
        factors = np.zeros(len(EXPOSURE_COLUMNS))
        if state.forecast_gains_points and state.has_forecast(action):
            # An offset and a scale. A large error changes mostly the scale, which leaves the actions in order.
            is_longer = ALL_SHUTTER_TIMES_S.get(action, 0) > state.shutter_limit_s
            first_column = EXPOSURE_COLUMNS.index("longer" if is_longer else "shorter")
            factors[first_column] = 1
            factors[first_column + 1] = state.forecast_gains_points[action] / FORECAST_SCALE_POINTS
            return factors
        if action not in SHUTTER_TIMES_S:
            factors[EXPOSURE_COLUMNS.index(action)] = 1
            return factors
        lost_stops = math.log2(state.shutter_limit_s / SHUTTER_TIMES_S[action])
        first_column = EXPOSURE_COLUMNS.index("shorter" if lost_stops > 0 else "longer")
        # Each term is scaled to about 1 for a typical action.
        terms = [1, state.blur_gains_points[action] / 10, lost_stops / 2, lost_stops**2 / 6]
        if state.predicted_gains_points:
            terms = [1, 0, lost_stops / 2, 0]
        factors[first_column : first_column + len(SHUTTER_TERMS)] = terms
        return factors


def create_history_key(has_shutter_effect: bool | None, failure_count: int) -> int:
    """Returns the integer weight table key that encodes `has_shutter_effect` and the capped `failure_count` of the
    episode's earlier shutter trials.
    """
    effect_index = (None, False, True).index(has_shutter_effect)
    return create_key(0, [len(AXIS_GROUPS) + 1, effect_index, min(failure_count, MAX_COUNTED_FAILURES)])


def _get_keys(state: ExposureState, action: str) -> Keys:
    """Returns the keys of the weight table rows that are active for `state` and `action`."""
    if state.has_forecast(action):
        return np.array([FORECAST_KEY], np.int64)
    if action in SHUTTER_TIMES_S:
        groups: Sequence[tuple[str, ...]] = SHUTTER_AXIS_GROUPS
        keys = [create_history_key(state.has_shutter_effect, state.shutter_failure_count)]
        if state.predicted_gains_points:
            return np.array([PREDICTION_KEY], np.int64)
    else:
        groups = OTHER_AXIS_GROUPS
        keys = [BIAS_KEY]
    coordinates = _get_coordinates(state)
    for group in groups:
        tiles = STATISTICS_CODER.find_tiles([coordinates[axis] for axis in group])
        keys += [create_key(tile, [AXIS_GROUPS.index(group)]) for tile in tiles]
    return np.array(keys, np.int64)


def _get_coordinates(state: ExposureState) -> dict[str, float]:
    """Returns the tile coding coordinates of an exposure `state`, in tile widths, as a dict by axis name ("level",
    "noise", "score" and so on).
    """
    statistics = state.statistics
    return {
        "level": math.log2(statistics.level + 10) / 0.5,
        "noise": math.log2(statistics.noise + 1) / 0.8,
        "score": state.score_percent / 15,
        "spread": math.log2(statistics.spread / (statistics.level + 10) + 0.05) / 0.4,
        "black": statistics.black / 35,
        "white": math.log2(statistics.highlights + 0.01) / 1.5,
    }
