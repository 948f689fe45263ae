"""Implements `camtuner pretrain`, which trains a policy on footage and writes the policy file."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

from camtuner.agent.policy_file import Policy, PolicyName, encode_policy, load_shipped_exposure_weights
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage
from camtuner.core.progress import ProgressFactory
from camtuner.scene.reward import SubjectReward
from camtuner.tools.pretraining.batch_scoring import BatchScorer
from camtuner.tools.pretraining.exposure_scene import load_exposure_estimator
from camtuner.tools.pretraining.scene_sampler import SceneSampler
from camtuner.tools.pretraining.training_run import Estimators, SceneResult, TrainingRun
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS, join_analytic_names, resolve_model_paths
from estimators.quality.runtime import QualityModel
from estimators.training.devices import load_network, resolve_device
from estimators.training.workers import start_local_workers, start_ray_workers
from virtual_camera.day.profile import read_profile

MAX_SCENE_COUNTS = {"dyna": 100_000, "paper": 2000}
"""The maximum scenes for each policy. The published agent's table grows with each, and must fit the daemon's memory."""
DEVICE_NAMES = {"cpu": "CPU", "cuda": "GPU"}
SCENES_PER_TASK = {"cpu": 1, "cuda": 8}
"""The number of scenes that a worker renders and scores together, for each device."""


@dataclass(frozen=True)
class _EstimatorLoader:
    """Loads the estimators in a worker process. `checksum` is the CRC-32 of the model files."""

    analytics: tuple[str, ...]
    device: str
    checksum: int

    def compute_fingerprint(self) -> str:
        """Returns this loader's `repr` (analytics, device and checksum), under which a worker caches the estimators."""
        return repr(self)

    def load(self) -> Estimators:
        """Loads the models of `analytics` on `device` for the image controls, and the shipped exposure model."""
        model_paths = resolve_model_paths(self.analytics)
        network = load_network(self.device, list(model_paths.values()))
        return Estimators(BatchScorer(network, list(model_paths)), load_exposure_estimator())


def pretrain_policy(
    footage_paths: Sequence[Path],
    profile_path: Path | None,
    policy_name: PolicyName,
    analytics: Sequence[str],
    scene_count: int,
    seed: int,
    device: Literal["auto", "cpu", "cuda"],
    worker_count: int,
    ray_address: str | None,
    output_path: Path,
    start_progress: ProgressFactory,
) -> tuple[str, list[SceneResult]]:
    """Trains a policy on `scene_count` random scenes from the footage, and writes it to `output_path`.

    An interrupted run resumes from its checkpoint. Returns the compute device that was used, and each scene's result.
    """
    max_scene_count = MAX_SCENE_COUNTS[policy_name]
    if scene_count > max_scene_count:
        raise InvalidInputError(f"A {policy_name} policy takes at most {max_scene_count} scenes. Lower --scenes.")
    footages = [Footage(path) for path in footage_paths]
    profile = read_profile(profile_path) if profile_path else None
    model_paths = resolve_model_paths(analytics)
    for path in model_paths.values():
        QualityModel(path)  # Reports an invalid model before training starts.
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in model_paths.values()))
    footage_fingerprints = [footage.get_fingerprint() for footage in footages]
    profile_bytes = profile.light.tobytes() if profile else None
    input_fingerprint = (footage_fingerprints, profile_bytes, checksum)
    checkpoint = Checkpoint(output_path, ("policy", input_fingerprint, policy_name, seed))

    subject = SubjectReward(dict.fromkeys(model_paths, 1.0)).subject
    policy = Policy.create_empty(join_analytic_names(model_paths), policy_name)
    if isinstance(policy.agent, SarsaAgent):
        # A run has too few exposure scenes to match the shipped weights from empty ones.
        policy.agent.exposure_weights = load_shipped_exposure_weights(subject)

    absolute_analytics = tuple(
        name if name.lower() in SHIPPED_MODEL_PATHS else str(Path(name).absolute()) for name in analytics
    )
    used_device = "cpu" if ray_address else resolve_device(device)  # Ray's tasks reserve no GPU.
    loader = _EstimatorLoader(absolute_analytics, used_device, checksum)
    with start_progress("Reading the footage") as report_progress:
        sampler = SceneSampler(footages, profile, report_progress)
    pool = (
        start_ray_workers(loader, ray_address)
        if ray_address
        else start_local_workers(loader, min(worker_count, scene_count))
    )
    device_name = "cluster" if ray_address else DEVICE_NAMES[used_device]
    with pool as workers, start_progress(f"Pre-training on the {device_name}") as report_progress:
        training_run = TrainingRun(sampler, workers, scene_count, seed, subject, SCENES_PER_TASK[used_device])
        policy, results = training_run.train(policy, checkpoint, report_progress)
    checkpoint.finish(encode_policy(policy))
    return used_device, results


def summarize_results(results: Sequence[SceneResult]) -> dict[str, float]:
    """Returns the throughput of the whole run, and the mean gains on the last fifth of its scenes.

    The keys are those of `pretrain --json`.
    """
    duration_s = sum(result.duration_s for result in results)
    last_results = results[4 * len(results) // 5 :]
    return {
        "scenes": len(results),
        "seconds": round(duration_s, 1),
        "scenes_per_s": round(len(results) / duration_s, 1),
        "sarsa_steps_per_s": round(sum(result.step_count for result in results) / duration_s),
        "fresh_evaluations_per_s": round(sum(result.evaluation_count for result in results) / duration_s),
        **{name: round(fmean(getattr(result, name) for result in last_results), 2) for name in SceneResult._fields[:4]},
        "exposure_scenes": round(sum(result.exposure_scene_count for result in results)),
        "exposure_trials": round(sum(result.exposure_trial_count for result in results)),
    }
