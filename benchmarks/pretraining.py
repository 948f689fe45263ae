"""Compares the first search of a pre-trained and an untrained agent in a scene: estimator calls, and DETR's gain."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.held_out import load_labelled_source
from camtuner.agent.image_actions import UNRESTRICTED_ACTION_SPACE
from camtuner.agent.image_search import PreviewEnvironment
from camtuner.agent.image_values import Prior
from camtuner.agent.policy_file import SHIPPED_DIRECTORY, read_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.cli.common import print_table, show_progress_bar
from camtuner.config.caps import Caps
from camtuner.config.tuning import TUNING
from camtuner.control.constraints import get_constrained_score
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import sample_response
from camtuner.daemon.wiring import BUILT_IN_ESTIMATOR_ADDRESS
from camtuner.scene.previews import Estimator, Frame, Previews
from estimators.analytics.base import Analytic
from estimators.analytics.function import FunctionDetector
from estimators.analytics.scoring import score_detections
from estimators.service.client import EstimatorClient
from estimators.service.server import load_models, serve_in_background
from estimators.training.labelling.sources import SourceImage
from virtual_camera.imaging.weather import sample_weather_for_scene

AGENT_NAMES = ("empty", "pre-trained", "empty, stopped at as many calls")
MIN_GAIN_POINTS = 2.25
"""An adjustment is applied only if its estimated gain exceeds this."""
SCORED_FRAME_COUNT = 6
DETR_REFERENCE = f"{Path(__file__).parents[1] / 'scripts/detectors.py'}:detr"


def create_scene(
    source_images: Sequence[SourceImage], estimate: Estimator, detector: Analytic, rng: np.random.Generator
) -> tuple[Previews, Callable[[ImageAdjustment], float]]:
    """Simulates a random camera and lighting condition on a random sample of `source_images`.

    Returns the previews to search on, and a function that measures an adjustment's mean AP50 on other frames.
    """
    search_count = TUNING.search_frame_count
    sampled_indices = rng.choice(len(source_images), search_count + SCORED_FRAME_COUNT, replace=False)
    sampled_sources: list[SourceImage] = [source_images[index] for index in sampled_indices]
    clean_images = [source.read() for source in sampled_sources]
    _, weather = sample_weather_for_scene(clean_images[0], rng)
    response = sample_response(rng)
    jpeg_quality = int(rng.integers(45, 93))
    images = [weather.apply(image, rng) for image in clean_images]

    def render_image(image: BgrImage, adjustment: ImageAdjustment) -> BgrImage:
        """Returns `image` as the simulated camera outputs it with `adjustment`, after JPEG compression."""
        return decode_jpeg(encode_jpeg(response.render(image, adjustment), jpeg_quality))

    @cache
    def measure_ap50(adjustment: ImageAdjustment) -> float:
        """Returns the detector's mean AP50 with `adjustment`, on the frames that the search does not use."""
        detections = [
            detector.find(render_image(image, adjustment)).select_by_name(["person"]) for image in images[search_count:]
        ]
        ap50_values = [
            score_detections([frame_detections], [source.ground_truth]).ap50
            for frame_detections, source in zip(detections, sampled_sources[search_count:], strict=True)
            if source.ground_truth
        ]
        return float(np.mean(ap50_values))

    frames = [
        Frame(render_image(image, NEUTRAL_ADJUSTMENT), NEUTRAL_ADJUSTMENT, response) for image in images[:search_count]
    ]
    return Previews(frames, estimate), measure_ap50


def compare_agents(previews: Previews, prior: Prior) -> list[tuple[ImageAdjustment, int]]:
    """Searches `previews` with each agent in `AGENT_NAMES`, and returns its best adjustment and its preview count.

    The adjustment is neutral if the estimated gain does not exceed `MIN_GAIN_POINTS`.
    """

    def get_score(adjustment: ImageAdjustment) -> float:
        """Returns the estimator's score for `adjustment`, subject to the default image constraints."""
        metrics = previews.get_mean_metrics(adjustment)
        neutral_metrics = previews.get_mean_metrics(NEUTRAL_ADJUSTMENT)
        return get_constrained_score(metrics, neutral_metrics, Caps())

    def run_search(agent: SarsaAgent) -> PreviewEnvironment:
        """Runs one search of `agent` from the neutral settings, and returns the environment with its scores."""
        environment = PreviewEnvironment(previews.lighting, NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE, get_score)
        agent.search_adjustment(environment, np.random.default_rng(0))
        return environment

    untrained_search = run_search(SarsaAgent())
    pretrained_search = run_search(SarsaAgent(prior=prior))
    first_scores = dict(islice(untrained_search.scores.items(), len(pretrained_search.scores)))
    results = []
    for search in (untrained_search, pretrained_search, replace(untrained_search, scores=first_scores)):
        adjustment = search.find_best_adjustment()
        has_gain = get_score(adjustment) - get_score(NEUTRAL_ADJUSTMENT) > MIN_GAIN_POINTS
        results.append((adjustment if has_gain else NEUTRAL_ADJUSTMENT, len(search.scores)))
    return results


def format_mean_gain(gains: np.ndarray) -> str:
    """Formats the mean of `gains` and its standard error, such as "+1.2 ± 0.3"."""
    standard_error = gains.std(ddof=1) / len(gains) ** 0.5
    return f"{gains.mean():+.1f} ± {standard_error:.1f}"


def main(
    directories: Annotated[
        list[Path], typer.Argument(help="Footage from fixed cameras in COCO format, outside the policy's training set.")
    ],
    policy_path: Annotated[Path, typer.Option("--policy")] = SHIPPED_DIRECTORY / "person.policy",
    scene_count: Annotated[int, typer.Option("--scenes")] = 150,
) -> None:
    """Prints the estimator calls and the gains of an untrained and a pre-trained agent in simulated scenes."""
    agent = read_policy(policy_path).agent
    assert isinstance(agent, SarsaAgent)
    image_sets = [load_labelled_source(directory, ("person",)).images for directory in directories]
    detector = FunctionDetector(DETR_REFERENCE)
    results = []
    with (
        show_progress_bar("Scenes") as report_progress,
        serve_in_background(load_models(["person"]), BUILT_IN_ESTIMATOR_ADDRESS) as address,
    ):
        client = EstimatorClient(address, {"person": 1})
        for index in range(scene_count):
            source_images = image_sets[index % len(image_sets)]
            rng = np.random.default_rng(index)
            previews, measure_ap50 = create_scene(source_images, client.estimate, detector, rng)
            rows = []
            for adjustment, preview_count in compare_agents(previews, agent.prior):
                score = previews.get_mean_metrics(adjustment).score
                estimated_gain = score - previews.get_mean_metrics(NEUTRAL_ADJUSTMENT).score
                true_gain = 0.0
                if adjustment != NEUTRAL_ADJUSTMENT:
                    true_gain = measure_ap50(adjustment) - measure_ap50(NEUTRAL_ADJUSTMENT)
                rows.append((TUNING.search_frame_count * preview_count, estimated_gain, true_gain))
            results.append(rows)
            report_progress(index + 1, scene_count)

    call_counts, estimated_gains, true_gains = np.array(results).T
    print_table(
        ("Agent", "Estimator calls", "Estimated gain", "True gain, AP50", "Less the empty agent's"),
        (
            (
                name,
                f"{call_counts[index].mean():.1f}",
                format_mean_gain(estimated_gains[index]),
                format_mean_gain(true_gains[index]),
                format_mean_gain(true_gains[index] - true_gains[0]),
            )
            for index, name in enumerate(AGENT_NAMES)
        ),
    )


if __name__ == "__main__":
    typer.run(main)
