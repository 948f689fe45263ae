"""Defines variants of the published SARSA agent, and pre-trains them on each camera's own frames."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from camtuner.agent.paper import PaperAgent, Phase
from camtuner.scene.previews import Estimator
from camtuner.tools.bench.scenario import BaseScenario
from camtuner.tools.pretraining.reward_table import RewardTable
from camtuner.tools.pretraining.scene_sampler import create_augmented_frame
from camtuner.tools.pretraining.trainers import PaperTrainer


class QLearningAgent(PaperAgent):
    """The published agent with Q-learning's update instead of SARSA's."""

    def _get_next_value(self, values: Sequence[float], action: int, options: Iterable[int]) -> float:
        """Returns the maximum value among the actions in `options`, regardless of the chosen `action`."""
        return max(values[option] for option in options)


class FrozenAgent(PaperAgent):
    """The published agent with exploration and learning disabled, so that it only follows its table."""

    @property
    def _phase(self) -> Phase:
        """A `Phase` whose exploration rate and step size are 0, so that the agent neither explores nor learns."""
        return Phase(exploration_rate=0, step_size=0)


class PaperPretrainer:
    """Pre-trains the published agents on `scene_count` augmented frames of `scenario`, and caches their tables."""

    def __init__(self, scenario: BaseScenario, estimate: Estimator, scene_count: int) -> None:
        self._scenario = scenario
        self._estimate = estimate
        self._scene_count = scene_count
        self._trained_agents: dict[type[PaperAgent], PaperAgent] = {}

    def create_agent(self, agent_type: type[PaperAgent]) -> PaperAgent:
        """Returns an agent of `agent_type` with its own copy of the pre-trained table. The first call trains it."""
        learner_type = QLearningAgent if agent_type is QLearningAgent else PaperAgent
        if learner_type not in self._trained_agents:
            agent = learner_type()
            trainer = PaperTrainer(agent)
            rng = np.random.default_rng(0)
            for reward_table in self._reward_tables:
                trainer.train_on_scene(reward_table, rng)
            self._trained_agents[learner_type] = agent
        return agent_type(self._trained_agents[learner_type].table.items())

    @cached_property
    def _reward_tables(self) -> list[RewardTable]:
        """The reward table of each pre-training scene, which is a frame with random weather and camera response."""
        rng = np.random.default_rng([7, self._scenario.camera_index])
        frames = islice(cycle(self._scenario.busy_frames), self._scene_count)
        return [
            RewardTable(create_augmented_frame(frame.image, rng), self._estimate, with_measurements=True)
            for frame in frames
        ]
