"""Runs pre-training in batches of scenes that workers process in parallel. Any worker count gives the same result."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from typing import NamedTuple

import numpy as np

from camtuner.agent.policy_file import Policy, decode_policy, encode_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.core.archives import Arrays
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.scene.previews import Estimator
from camtuner.scene.subjects.estimate import Subject
from camtuner.tools.pretraining.batch_scoring import BatchScorer
from camtuner.tools.pretraining.exposure import update_exposure_weights
from camtuner.tools.pretraining.exposure_scene import (
    ExposureScene,
    Transition,
    TrialRecorder,
    list_transitions,
    sample_reward,
)
from camtuner.tools.pretraining.reward_table import RewardTable
from camtuner.tools.pretraining.scene_sampler import Scene, SceneSampler
from camtuner.tools.pretraining.trainers import TrainingScene, create_trainer
from estimators.training.workers import WorkerPool

MAX_BATCH_SIZE = 128
PENDING_SCENES_PER_WORKER = 16
"""The limit on the scenes that are started early, so that no worker idles while one records an exposure scene."""
EXPOSURE_SCENE_INTERVAL = 8
"""One scene in this many also trains the exposure weights, which costs at least as much as its image controls."""
RESULTS_KEY = "lessons"
"""The key of the scene results in a checkpoint. Its value is part of the checkpoint format."""


class Estimators(NamedTuple):
    """The quality estimators that each worker loads, for the image controls and for the exposure controls."""

    image_scorer: BatchScorer
    estimate_exposure: Estimator


class SceneResult(NamedTuple):
    """The statistics of training on one scene.

    The first four fields are the gain and the preview count of the policy and of an empty policy. They were measured
    before the policy learnt from the scene, and their names are keys of `pretrain --json`. The order of all fields is
    part of the checkpoint format.
    """

    gain_points: float
    previews: int
    empty_gain_points: float
    empty_previews: int
    step_count: int
    evaluation_count: int
    duration_s: float
    exposure_scene_count: int = 0
    exposure_trial_count: int = 0


class _ExposureRecording(NamedTuple):
    """The exposure trials that a worker recorded on one scene, with its estimator call count and random generator."""

    transitions: tuple[Transition, ...]
    evaluation_count: int
    rng: np.random.Generator


class _PreparedScene(NamedTuple):
    """A scene whose reward table is ready. `wait_for_recording` returns its exposure trials, if it has any."""

    image_scene: TrainingScene
    wait_for_recording: Callable[[], _ExposureRecording] | None


@dataclass(frozen=True)
class TrainingRun:
    """Trains a policy on `scene_count` scenes from `sampler`, which are determined by `seed`."""

    sampler: SceneSampler
    workers: WorkerPool
    """The worker pool. Each worker must have loaded `Estimators`."""
    scene_count: int
    seed: int
    subject: Subject
    scenes_per_task: int = 1
    """The number of scenes whose previews a worker renders and scores together."""

    def train(
        self, policy: Policy, checkpoint: Checkpoint, report_progress: Callable[[float, float], None]
    ) -> tuple[Policy, list[SceneResult]]:
        """Returns the trained policy and each scene's result, and saves `checkpoint` periodically.

        It resumes from `checkpoint` if that exists, and otherwise starts from `policy`.
        """
        results: list[SceneResult] = []
        if saved_state := checkpoint.load():
            policy = decode_policy(saved_state["policy"].tobytes(), str(checkpoint.path), self.subject)
            results = [SceneResult(*row) for row in saved_state[RESULTS_KEY].tolist()]
        if len(results) > self.scene_count:
            raise InvalidInputError(
                f"{checkpoint.path} holds {len(results)} scenes already. Raise --scenes, or delete it."
            )

        def get_state() -> Arrays:
            """Returns the current policy and scene results, as the arrays to save in the checkpoint."""
            return {"policy": np.frombuffer(encode_policy(policy), np.uint8), RESULTS_KEY: np.array(results)}

        scenes = self._prepare_scenes(len(results), policy)
        previous_time_s = time.monotonic()
        while len(results) < self.scene_count:
            # Batches are small at first, while each scene changes the policy substantially.
            batch_size = min(max(len(results) // 8, 1), MAX_BATCH_SIZE)
            for result in self._train_batch(policy, islice(scenes, batch_size)):
                time_s = time.monotonic()
                results.append(result._replace(duration_s=time_s - previous_time_s))
                previous_time_s = time_s
            checkpoint.save_if_due(get_state)
            report_progress(len(results), self.scene_count)
        return policy, results

    def _train_batch(self, policy: Policy, batch: Iterator[_PreparedScene]) -> Iterator[SceneResult]:
        """Trains the image and exposure parts of `policy` on each scene of `batch`, and yields the scene's result."""
        agent = policy.agent
        trainer_batch, batch = tee(batch)
        image_results = create_trainer(agent).train((scene.image_scene for scene in trainer_batch), self.workers)
        for (search, empty_search, step_count), scene in zip(image_results, batch, strict=True):
            result = SceneResult(*search, *empty_search, step_count, scene.image_scene.rewards.evaluation_count, 0.0)
            if scene.wait_for_recording and isinstance(agent, SarsaAgent):
                transitions, evaluation_count, rng = scene.wait_for_recording()
                exposure_step_count = update_exposure_weights(agent.exposure_weights, transitions, rng)
                result = result._replace(
                    step_count=step_count + exposure_step_count,
                    evaluation_count=result.evaluation_count + evaluation_count,
                    exposure_scene_count=1,
                    exposure_trial_count=len(list_transitions(transitions)),
                )
            yield result

    def _prepare_scenes(self, first_index: int, policy: Policy) -> Iterator[_PreparedScene]:
        """Samples the scenes from `first_index` onwards, starts their worker tasks, and yields each in order once its
        reward table is ready.

        For a `dyna` policy, one scene in `EXPOSURE_SCENE_INTERVAL` also gets a task that records exposure trials. Tasks
        start only a few scenes ahead, so that memory use is bounded.
        """
        pending_tasks = deque[Iterator[_PreparedScene]]()
        max_pending_count = PENDING_SCENES_PER_WORKER * self.workers.worker_count // self.scenes_per_task
        # A GPU's rounding depends on the batch, so a resumed run repeats the whole task that contains `first_index`.
        skipped_count = first_index % self.scenes_per_task

        def iter_scenes() -> Iterator[_PreparedScene]:
            """Yields every scene of each task, and keeps up to `max_pending_count` later tasks running."""
            for start in range(first_index - skipped_count, self.scene_count, self.scenes_per_task):
                indices = range(start, min(start + self.scenes_per_task, self.scene_count))
                pending_tasks.append(self._start_scenes(indices, policy))
                if len(pending_tasks) > max_pending_count:
                    yield from pending_tasks.popleft()
            while pending_tasks:
                yield from pending_tasks.popleft()

        return islice(iter_scenes(), skipped_count, None)

    def _start_scenes(self, indices: range, policy: Policy) -> Iterator[_PreparedScene]:
        """Starts the worker tasks of the scenes at `indices`. The returned iterator waits for their reward tables."""
        scenes = [self.sampler.sample_scene(np.random.default_rng([self.seed, index])) for index in indices]
        recordings: list[Callable[[], _ExposureRecording] | None] = []
        for index, scene in zip(indices, scenes, strict=True):
            wait_for_recording = None
            if policy.name == "dyna" and index % EXPOSURE_SCENE_INTERVAL == 0:
                exposure_rng = np.random.default_rng([self.seed, index, 1])
                wait_for_recording = self.workers.start(_RecordingTask(scene.jpeg, self.subject, exposure_rng))
            recordings.append(wait_for_recording)
        wait_for_image_scenes = self.workers.start(_RewardTask(scenes, needs_measurements=policy.name == "paper"))

        def wait_for_scenes() -> Iterator[_PreparedScene]:
            """Blocks until the reward tables are ready, and yields each with its entry of `recordings`."""
            yield from map(_PreparedScene, wait_for_image_scenes(), recordings)

        return wait_for_scenes()


@dataclass(frozen=True)
class _RewardTask:
    """A worker task that computes the reward tables of a batch of scenes."""

    scenes: Sequence[Scene]
    needs_measurements: bool
    """Whether the policy is `paper`, whose states need whole previews. It gets neither batches nor reduced views."""

    def run(self, estimators: Estimators) -> list[TrainingScene]:
        """Renders the scenes, and returns the reward table of each with its random generator."""
        scorer = estimators.image_scorer
        frames = [scene.render_frame() for scene in self.scenes]
        if not self.needs_measurements:
            scorer.evaluate_frames(frames)
        return [
            TrainingScene(RewardTable(frame, scorer.estimate, with_measurements=self.needs_measurements), scene.rng)
            for frame, scene in zip(frames, self.scenes, strict=True)
        ]


@dataclass(frozen=True)
class _RecordingTask:
    """A worker task that records exposure trials on one frame, with a random sensor, lighting and reward."""

    jpeg: bytes
    subject: Subject
    rng: np.random.Generator

    def run(self, estimators: Estimators) -> _ExposureRecording:
        """Simulates exposure trials on the frame `jpeg`, with a random sensor, lighting and reward.

        Returns their transitions, the number of estimator evaluations and the random generator.
        """
        scene = ExposureScene.create_random(decode_jpeg(self.jpeg), self.rng)
        recorder = TrialRecorder(scene, estimators.estimate_exposure, self.rng)
        reward = sample_reward(self.subject, self.rng, is_infrared=scene.weather.is_infrared)
        transitions = recorder.record_trials(reward)
        return _ExposureRecording(transitions, recorder.evaluation_count, self.rng)
