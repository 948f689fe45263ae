"""Trains each kind of policy on the image controls of pre-training scenes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from camtuner.agent.image_actions import GRID_PERCENTS, IMAGE_ACTIONS, NO_CHANGE, UNRESTRICTED_ACTION_SPACE, ActionSpace
from camtuner.agent.image_search import PreviewEnvironment, find_greedy_path
from camtuner.agent.image_values import HASH_BIT_COUNT, Prior, PriorRow, find_lighting_tiles, get_prior_indices
from camtuner.agent.paper import MAX_QUALITY, PaperAgent, create_state
from camtuner.agent.policy_file import Agent
from camtuner.agent.sarsa import Sarsa
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.agent.tile_coding import Keys, WeightTable
from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.tools.pretraining.reward_table import RewardTable
from estimators.training.workers import WorkerPool

TONE_ACTIONS = ActionSpace.create_unrestricted("brightness", "contrast")
DETAIL_ACTIONS = ActionSpace.create_unrestricted("colour", "sharpness")
MAX_EPISODE_LENGTH = 4
MAX_LOSS_POINTS = 2.5
"""The limit to which a step's loss is clipped.

On a camera a loss costs only a preview, and a few large losses would outweigh every gain.
"""
PAPER_EPISODE_COUNT = 40
PAPER_EPISODE_LENGTH = 40


class SearchResult(NamedTuple):
    """The gain that an agent's search of the image controls found, and the number of previews that it needed."""

    gain_points: float
    """The estimated gain of the proposed adjustment over neutral settings."""
    preview_count: int


class TrainingResult(NamedTuple):
    """The outcome of training on one scene."""

    search: SearchResult
    """The search result of the policy before it learnt from the scene."""
    empty_search: SearchResult
    """The search result of an empty policy, for comparison."""
    step_count: int


class TrainingScene(NamedTuple):
    """A scene's reward table, with the random generator for training on it."""

    rewards: RewardTable
    rng: np.random.Generator


class Trainer(Protocol):
    """Trains an agent on scenes, and yields one result for each scene."""

    def train(self, scenes: Iterable[TrainingScene], workers: WorkerPool) -> Iterator[TrainingResult]: ...


class SarsaTrainer:
    """Trains the prior of a `SarsaAgent`: runs SARSA on a scene with exploring starts, and averages the values in."""

    def __init__(self, agent: SarsaAgent) -> None:
        self._agent = agent

    def train(self, scenes: Iterable[TrainingScene], workers: WorkerPool) -> Iterator[TrainingResult]:
        """Trains the agent on each of `scenes`, and yields its result.

        All scenes start from the current prior, so that `workers` can process them in parallel.
        """
        pending_tasks = []
        for scene in scenes:
            prior = self._agent.prior.select_tiles(find_lighting_tiles(scene.rewards.lighting))
            pending_tasks.append((scene.rewards, workers.start(_SarsaTask(prior, scene))))
        for rewards, wait_for_result in pending_tasks:
            result, row = wait_for_result()
            self.add_scene(rewards, row)
            yield result

    def evaluate_search(self, rewards: RewardTable) -> SearchResult:
        """Returns the gain and the preview count of a new camera's first search on the scene `rewards`.

        The search runs on a copy of the agent, so that the agent does not learn from it.
        """
        environment = PreviewEnvironment(
            rewards.lighting, NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE, rewards.get_score
        )
        agent = SarsaAgent(_DenseWeightTable(), self._agent.prior)
        adjustment = agent.search_adjustment(environment, np.random.default_rng(0))
        return SearchResult(rewards.get_gain(adjustment), len(environment.scores))

    def find_greedy_adjustment(self, rewards: RewardTable) -> ImageAdjustment:
        """Returns the adjustment that the agent's best actions reach from neutral, in the scene's lighting."""
        return find_greedy_path(
            self._agent.get_image_values(rewards.lighting), NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE
        )[-1]

    def train_row(self, rewards: RewardTable, rng: np.random.Generator) -> tuple[PriorRow, int]:
        """Runs SARSA on one scene, starting from the prior's action values for its lighting.

        Returns the trained action values as a `PriorRow`, and the number of SARSA steps. The prior is not modified.
        """
        values = _RowValues(self._agent.prior.get_row(find_lighting_tiles(rewards.lighting)).tolist())
        sarsa = Sarsa(values, epsilon=TUNING.epsilon)
        greedy_adjustment = self.find_greedy_adjustment(rewards)
        tone_starts = [
            greedy_adjustment._replace(brightness=brightness, contrast=contrast)
            for brightness, contrast in product(GRID_PERCENTS, GRID_PERCENTS)
        ]
        detail_starts = [
            greedy_adjustment._replace(**{control: percent})
            for control, percent in product(DETAIL_ACTIONS.allowed_percents, GRID_PERCENTS)
        ]
        step_count = 0
        for actions, starts in ((TONE_ACTIONS, tone_starts), (DETAIL_ACTIONS, detail_starts)):
            # Starts are in descending order of score, so that one sweep propagates a gain back to every state.
            for start in sorted(starts, key=rewards.get_score, reverse=True):
                for action in _list_row_actions(actions, start):
                    step_count += _run_episode(sarsa, rewards, actions, start, action, rng)
        return np.array(values.row, np.float32), step_count

    def add_scene(self, rewards: RewardTable, row: PriorRow) -> None:
        """Averages a scene's trained action values, `row`, into the agent's prior, and updates its experience."""
        self._agent.prior.add_scene(find_lighting_tiles(rewards.lighting), row)
        experience = self._agent.get_experience(rewards.lighting, NEUTRAL_ADJUSTMENT)
        experience.scenes += 1
        experience.preferred = self.find_greedy_adjustment(rewards)


class PaperTrainer:
    """Trains a `PaperAgent` as published: mostly random steps, each rewarded with the quality of the next frame."""

    def __init__(self, agent: PaperAgent) -> None:
        self._agent = agent

    def train(self, scenes: Iterable[TrainingScene], workers: WorkerPool) -> Iterator[TrainingResult]:
        """Trains the agent on each of `scenes`, and yields its result.

        `workers` is unused, since each step depends on the table after the previous step.
        """
        empty_search = SearchResult(0, 0)  # An empty table changes no setting.
        for rewards, rng in scenes:
            search = SearchResult(rewards.get_gain(self.find_greedy_adjustment(rewards)), 0)
            yield TrainingResult(search, empty_search, self.train_on_scene(rewards, rng))

    def find_greedy_adjustment(self, rewards: RewardTable) -> ImageAdjustment:
        """Returns the adjustment that the agent's highest-valued actions reach from neutral, on the scene `rewards`.

        The path ends at a state that is not in the table, or before it would revisit an adjustment.
        """
        path = [NEUTRAL_ADJUSTMENT]
        while True:
            adjustment = path[-1]
            state = create_state(adjustment, rewards.get_measurements(adjustment))
            action_values = self._agent.table.get(state)
            if not action_values:
                return adjustment
            adjustments_by_action = {NO_CHANGE: adjustment, **UNRESTRICTED_ACTION_SPACE.list_actions(adjustment)}
            best_action = max(adjustments_by_action, key=action_values.__getitem__)
            next_adjustment = adjustments_by_action[best_action]
            if next_adjustment in path:
                return adjustment
            path.append(next_adjustment)

    def train_on_scene(self, rewards: RewardTable, rng: np.random.Generator) -> int:
        """Trains the agent for `PAPER_EPISODE_COUNT` episodes on the scene `rewards`. Returns the SARSA step count."""
        # Quality varies far more between scenes than between settings. Without this offset, the action values would
        # mostly reflect the latest scene.
        quality_offset = MAX_QUALITY / 2 - rewards.get_metrics(NEUTRAL_ADJUSTMENT).quality
        for _ in range(PAPER_EPISODE_COUNT):
            adjustment = NEUTRAL_ADJUSTMENT
            for _ in range(PAPER_EPISODE_LENGTH + 1):
                measurements = rewards.get_measurements(adjustment)
                quality = rewards.get_metrics(adjustment).quality + quality_offset
                self._agent.initialize_state(adjustment, measurements, quality)
                adjustment = self._agent.choose_adjustment(
                    adjustment, measurements, quality, UNRESTRICTED_ACTION_SPACE, rng
                )
            self._agent.discard_previous_step()
        experience = self._agent.get_experience(rewards.get_measurements(NEUTRAL_ADJUSTMENT), NEUTRAL_ADJUSTMENT)
        experience.scenes += 1
        experience.preferred = self.find_greedy_adjustment(rewards)
        return PAPER_EPISODE_COUNT * PAPER_EPISODE_LENGTH


def create_trainer(agent: Agent) -> Trainer:
    """Returns the trainer for the type of `agent`."""
    return SarsaTrainer(agent) if isinstance(agent, SarsaAgent) else PaperTrainer(agent)


@dataclass(frozen=True)
class _SarsaTask:
    """A worker task that evaluates the prior on one scene, and then trains that scene's action values."""

    prior: Prior
    """The agent's prior, reduced to the tiles of the scene's lighting."""
    scene: TrainingScene

    def run(self, _: object) -> tuple[TrainingResult, PriorRow]:
        """Returns the scene's training result and its trained action values."""
        rewards, rng = self.scene
        trainer = SarsaTrainer(SarsaAgent(prior=self.prior))
        search = trainer.evaluate_search(rewards)
        empty_search = SarsaTrainer(SarsaAgent()).evaluate_search(rewards)
        row, step_count = trainer.train_row(rewards, rng)
        return TrainingResult(search, empty_search, step_count), row


class _DenseWeightTable(WeightTable):
    """An empty table of image weights with a row for every key, so that a single search spends no time on inserts."""

    def __init__(self) -> None:
        key_count = 1 << HASH_BIT_COUNT
        super().__init__(np.arange(key_count), np.zeros((key_count, len(IMAGE_ACTIONS)), np.float32))

    def sum_rows(self, keys: Keys) -> NDArray[np.float32]:
        """Returns the column sums of the rows for `keys`."""
        return np.asarray(self.rows[keys].sum(0))

    def add_to_rows(self, keys: Keys, deltas: NDArray[np.floating]) -> None:
        """Adds each row of `deltas` to the row of the corresponding key."""
        np.add.at(self.rows, keys, deltas.astype(np.float32))


@dataclass(frozen=True)
class _RowValues:
    """The `ActionValues` of one `PriorRow`. An action is its index in the row, which also determines the state."""

    row: list[float]

    def get_values(self, state: ImageAdjustment, actions: Sequence[int]) -> list[float]:
        """Returns the value of each of `actions`. `state` is unused, since each action's index determines it."""
        return [self.row[action] for action in actions]

    def add_to_value(self, state: ImageAdjustment, action: int, delta: float) -> None:
        """Adds `delta` to the value of `action`."""
        self.row[action] += delta


def _run_episode(
    sarsa: Sarsa[ImageAdjustment, int],
    rewards: RewardTable,
    actions: ActionSpace,
    state: ImageAdjustment,
    action: int | None,
    rng: np.random.Generator,
) -> int:
    """Runs one SARSA episode that takes `action` in `state` and then follows the policy. Returns the step count."""
    step_count = 0
    while action is not None and step_count < MAX_EPISODE_LENGTH:
        next_state = _list_row_actions(actions, state)[action]
        gain_points = max(rewards.get_score(next_state) - rewards.get_score(state), -MAX_LOSS_POINTS)
        next_action = sarsa.choose_action(next_state, list(_list_row_actions(actions, next_state)), rng)
        sarsa.update(state, action, gain_points - TUNING.step_cost_points, next_state, next_action)
        state = next_state
        action = next_action
        step_count += 1
    return step_count


@cache
def _list_row_actions(actions: ActionSpace, adjustment: ImageAdjustment) -> dict[int, ImageAdjustment]:
    """Returns the adjustment that each action leads to from `adjustment`, by the action's index in a `PriorRow`."""
    indices = get_prior_indices(adjustment)
    return {indices[action]: result for action, result in actions.list_actions(adjustment).items()}
