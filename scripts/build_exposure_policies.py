"""Trains the shipped exposure weights from scratch, and writes them into the package. Repeat the command to resume."""

import argparse
import os
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from camtuner.agent.policy_file import SHIPPED_DIRECTORY, Policy, encode_policy, read_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.cli.common import show_progress_bar
from camtuner.core.archives import Arrays
from camtuner.core.files import write_output_file
from camtuner.core.imaging.footage import read_image
from camtuner.scene.previews import Estimator
from camtuner.scene.subjects.estimate import SUBJECTS, Subject
from camtuner.tools.pretraining.exposure import train_exposure_weights
from camtuner.tools.pretraining.exposure_scene import (
    ExposureScene,
    Transition,
    TrialRecorder,
    list_transitions,
    load_exposure_estimator,
    sample_reward,
)
from estimators.quality.exposure import MODEL_PATH
from estimators.training.labelling.cache import LabelCache
from estimators.training.workers import start_local_workers

RECORDING_ADAPTER = TypeAdapter(tuple[Transition, ...])


@dataclass(frozen=True)
class EstimatorLoader:
    """Loads the shipped exposure estimator in each worker process."""

    def compute_fingerprint(self) -> str:
        """Returns the file name of the estimator, which identifies it."""
        return MODEL_PATH.name

    def load(self) -> Estimator:
        """Returns the shipped exposure estimator."""
        return load_exposure_estimator()


@dataclass(frozen=True)
class RecordingTask:
    """A worker task that records exposure trials in one random scene, which is simulated from one image."""

    image_path: Path
    scene_index: int
    subjects: tuple[Subject, ...]

    def run(self, estimate: Estimator) -> Arrays:
        """Returns the transitions of the simulated exposure trials for each subject category, serialized as JSON."""
        rng = np.random.default_rng([9, self.scene_index])
        scene = ExposureScene.create_random(read_image(self.image_path), rng)
        recorder = TrialRecorder(scene, estimate, rng)
        recordings: dict[str, np.ndarray] = {}
        for subject in self.subjects:
            transitions = recorder.record_trials(sample_reward(subject, rng, is_infrared=scene.weather.is_infrared))
            recordings[subject] = np.array(RECORDING_ADAPTER.dump_json(transitions))
        return recordings


def main() -> None:
    """Records the simulated exposure trials that are not cached yet, trains each subject category's exposure weights on
    them, and writes the shipped policy with those weights to the output directory.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=Path, help="a directory for the recorded trials")
    parser.add_argument("footage", type=Path, nargs="+", help="directories of JPEG images, sampled equally often")
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=["person", "car"])
    parser.add_argument("--scenes", type=int, default=1200)
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--output", type=Path, default=SHIPPED_DIRECTORY, help="the directory for the policy files")
    arguments = parser.parse_args()
    image_sets = [sorted(directory.rglob("*.jpg")) for directory in arguments.footage]
    for directory, image_paths in zip(arguments.footage, image_sets, strict=True):
        if not image_paths:
            parser.error(f"{directory} contains no .jpg file")
    arguments.trials.mkdir(parents=True, exist_ok=True)
    arguments.output.mkdir(parents=True, exist_ok=True)

    rng = np.random.default_rng(0)
    subjects = tuple(arguments.subjects)
    tasks = {
        f"{'-'.join(subjects)}-{index:06}": RecordingTask(image_paths[rng.integers(len(image_paths))], index, subjects)
        for index, image_paths in enumerate(islice(cycle(image_sets), arguments.scenes))
    }
    cache = LabelCache(arguments.trials)
    pending_tasks = [(name, task) for name, task in tasks.items() if not cache.has_entry(name)]
    with (
        start_local_workers(EstimatorLoader(), arguments.workers) as workers,
        show_progress_bar("Recording") as report_progress,
    ):
        for completed_count, (name, arrays) in enumerate(workers.iter_results(pending_tasks), start=1):
            cache.write_entry(name, arrays)
            report_progress(completed_count, len(pending_tasks))

    for subject in subjects:
        recordings = [RECORDING_ADAPTER.validate_json(cache.read_entry(name)[subject].item()) for name in tasks]
        # Only the exposure weights are replaced; the policy's prior for the image controls is unchanged.
        shipped_path = SHIPPED_DIRECTORY / f"{subject}.policy"
        policy = read_policy(shipped_path) if shipped_path.exists() else Policy.create_empty(subject, "dyna")
        assert isinstance(policy.agent, SarsaAgent)
        policy.agent.exposure_weights = train_exposure_weights(recordings, np.random.default_rng(0))
        write_output_file(arguments.output / f"{subject}.policy", encode_policy(policy))
        trial_count = sum(len(list_transitions(recording)) for recording in recordings)
        print(f"{subject}: {trial_count} trials in {len(recordings)} scenes.")


if __name__ == "__main__":
    main()
