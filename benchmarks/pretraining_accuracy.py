"""Checks pre-training against the daemon's own previews and estimator, on scenes from held-out footage.

It measures how well the batched scores rank adjustments, and compares the first search of two groups of policies.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import spearmanr

from camtuner.agent.image_actions import UNRESTRICTED_ACTION_SPACE
from camtuner.agent.image_search import PreviewEnvironment, find_greedy_path
from camtuner.agent.image_values import Prior, find_lighting_tiles
from camtuner.agent.policy_file import read_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.config.caps import Caps
from camtuner.control.constraints import get_constrained_score
from camtuner.core.archives import Arrays
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.footage import Footage
from camtuner.scene.previews import Frame, PreviewMetrics, Previews, QuickFrame
from camtuner.tools.pretraining.batch_scoring import BatchScorer
from camtuner.tools.pretraining.scene_sampler import Scene, SceneSampler
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.training.devices import OnnxModels
from estimators.training.workers import start_local_workers

SCENE_SEED = 1_000_000
RANKING_NAMES = ("Batched, reduced views", "QuickFrame, full-size views")
RANKING_COLUMNS = ("Spearman correlation", "best gain", "gain of its choice")
SEARCH_COLUMNS = ("search gain", "previews", "greedy gain")


@dataclass(frozen=True)
class _ScorerLoader:
    """Loads the shipped person estimator and the prior of each of `policy_paths` in a worker process."""

    policy_paths: tuple[Path, ...]

    def compute_fingerprint(self) -> str:
        """Returns the key under which a worker caches the result of `load`."""
        return repr(self)

    def load(self) -> tuple[BatchScorer, list[Prior]]:
        """Returns the scorer, and the priors in the order of `policy_paths`."""
        agents = [read_policy(path).agent for path in self.policy_paths]
        scorer = BatchScorer(OnnxModels([SHIPPED_MODEL_PATHS["person"]]), ["person"])
        return scorer, [agent.prior for agent in agents if isinstance(agent, SarsaAgent)]


@dataclass(frozen=True)
class _ComparisonTask:
    """A worker task that measures the rankings and the policies on one scene."""

    scene: Scene

    def run(self, model: tuple[BatchScorer, list[Prior]]) -> Arrays:
        """Returns `RANKING_COLUMNS` for each of `RANKING_NAMES`, and `SEARCH_COLUMNS` for each prior."""
        scorer, priors = model
        frame = self.scene.render_frame()
        scorer.evaluate_frames([frame])
        adjustments = list(frame.cached_metrics)
        full_previews = Previews([Frame(frame.image, frame.adjustment, frame.response)], scorer.estimate)
        quick_previews = Previews([QuickFrame(frame.image, frame.adjustment, frame.response)], scorer.estimate)
        full_metrics = {adjustment: full_previews.get_mean_metrics(adjustment) for adjustment in adjustments}
        quick_metrics = {adjustment: quick_previews.get_mean_metrics(adjustment) for adjustment in adjustments}
        return {
            "ranking": np.array(
                [compare_rankings(item, full_metrics) for item in (frame.cached_metrics, quick_metrics)]
            ),
            "search": np.array([measure_search(prior, full_previews) for prior in priors]),
        }


def compare_rankings(
    metrics: dict[ImageAdjustment, PreviewMetrics], full_metrics: dict[ImageAdjustment, PreviewMetrics]
) -> tuple[float, float, float]:
    """Returns `RANKING_COLUMNS` for `metrics`. The gains are those of `full_metrics`, under the default caps."""

    def list_gains(metrics_by_adjustment: dict[ImageAdjustment, PreviewMetrics]) -> np.ndarray:
        """Returns the constrained score of each adjustment, minus the score of the neutral one."""
        neutral = metrics_by_adjustment[NEUTRAL_ADJUSTMENT]
        scores = [get_constrained_score(item, neutral, Caps()) for item in metrics_by_adjustment.values()]
        return np.asarray(np.array(scores) - neutral.score)

    correlation = spearmanr([item.score for item in metrics.values()], [item.score for item in full_metrics.values()])
    full_gains = list_gains(full_metrics)
    return correlation.statistic, full_gains.max(), full_gains[list_gains(metrics).argmax()]


def measure_search(prior: Prior, previews: Previews) -> tuple[float, int, float]:
    """Returns `SEARCH_COLUMNS` for a new camera's first search with `prior`. The greedy gain uses no preview."""
    neutral = previews.get_mean_metrics(NEUTRAL_ADJUSTMENT)

    def get_gain(adjustment: ImageAdjustment) -> float:
        """Returns the constrained score of `adjustment`, minus the score of the neutral one."""
        return get_constrained_score(previews.get_mean_metrics(adjustment), neutral, Caps()) - neutral.score

    agent = SarsaAgent(prior=prior.select_tiles(find_lighting_tiles(previews.lighting)))
    values = agent.get_image_values(previews.lighting)
    greedy_adjustment = find_greedy_path(values, NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE)[-1]
    environment = PreviewEnvironment(previews.lighting, NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE, get_gain)
    adjustment = agent.search_adjustment(environment, np.random.default_rng(0))
    return get_gain(adjustment), len(environment.scores), get_gain(greedy_adjustment)


def print_means(name: str, columns: tuple[str, ...], rows: np.ndarray) -> None:
    """Prints the mean and standard error of each of `columns`, over `rows`."""
    standard_errors = rows.std(0, ddof=1) / len(rows) ** 0.5
    cells = zip(columns, rows.mean(0), standard_errors, strict=True)
    print(f"{name}: " + ", ".join(f"{column} {mean:.3f} ± {error:.3f}" for column, mean, error in cells))


def main(
    footage_paths: Annotated[list[Path], typer.Argument(help="Footage on which no policy was trained.")],
    baseline_paths: Annotated[list[Path], typer.Option("--baseline", help="A baseline policy. May be repeated.")],
    policy_paths: Annotated[list[Path], typer.Option("--policy", help="A policy to compare. May be repeated.")],
    scene_count: Annotated[int, typer.Option("--scenes", min=2)] = 600,
) -> None:
    """Prints means and standard errors over the scenes, for the rankings, each policy and the paired difference."""
    sampler = SceneSampler([Footage(path) for path in footage_paths], None, lambda *_: None)
    scenes = (sampler.sample_scene(np.random.default_rng([SCENE_SEED, index])) for index in range(scene_count))
    all_paths = (*baseline_paths, *policy_paths)
    with start_local_workers(_ScorerLoader(all_paths), len(os.sched_getaffinity(0))) as workers:
        results = [result for _, result in workers.iter_results(enumerate(map(_ComparisonTask, scenes)))]
    rankings = np.array([result["ranking"] for result in results])
    searches = np.array([result["search"] for result in results])
    for index, name in enumerate(RANKING_NAMES):
        print_means(name, RANKING_COLUMNS, rankings[:, index])
    for index, path in enumerate(all_paths):
        print_means(path.name, SEARCH_COLUMNS, searches[:, index])
    baseline_means = searches[:, : len(baseline_paths)].mean(1)
    policy_means = searches[:, len(baseline_paths) :].mean(1)
    print_means("Baselines", SEARCH_COLUMNS, baseline_means)
    print_means("Policies", SEARCH_COLUMNS, policy_means)
    print_means("Policies minus baselines", SEARCH_COLUMNS, policy_means - baseline_means)


if __name__ == "__main__":
    typer.run(main)
