"""Measures how much AP50 gain the image constraints (`caps`) cost, on the test scenes of `camtuner estimator label`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.held_out import iter_rendered_scenes
from camtuner.config.caps import Caps
from camtuner.control.constraints import find_image_violation
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.response import ResponseModel
from camtuner.daemon.wiring import BUILT_IN_ESTIMATOR_ADDRESS
from camtuner.scene.previews import Estimator, Frame, PreviewMetrics, Previews
from estimators.service.client import EstimatorClient
from estimators.service.server import load_models, serve_in_background
from estimators.training.labelling.cache import LabelCache
from estimators.training.labelling.results import HeldOutScene

NO_CAPS = Caps(darkest_level=0, added_clipping_percent=100, least_colour_percent=0, size_growth_percent=1e6)
CAP_OVERRIDES = {
    "added_clipping_percent": (1, 10),
    "darkest_level": (0,),
    "least_colour_percent": (85, 50),
    "clear_bits_per_pixel": (0, 3),
}
"""The values to test for each key of `caps`, while the other keys keep their defaults."""

MeasuredScene = tuple[HeldOutScene, list[PreviewMetrics]]
"""A test scene, and the metrics of each of its variants. The first variant has the neutral settings."""


def measure_variant(images: Sequence[BgrImage], estimate: Estimator) -> PreviewMetrics:
    """Returns the mean score and image metrics of `images`, which were all rendered with the same settings."""
    frames = [Frame(image, NEUTRAL_ADJUSTMENT, ResponseModel()) for image in images]
    return Previews(frames, estimate).get_mean_metrics(NEUTRAL_ADJUSTMENT)


def format_mean_gain(scenes: Sequence[MeasuredScene], caps: Caps) -> str:
    """Formats the mean and standard error of the true AP50 gain of each scene's top-scored variant within `caps`."""
    gains = []
    for scene, variant_metrics in scenes:
        neutral_metrics = variant_metrics[0]
        allowed_scores = {
            index: metrics.score
            for index, metrics in enumerate(variant_metrics)
            if not find_image_violation(metrics, neutral_metrics, caps)
        }
        best_index = max(allowed_scores, key=allowed_scores.__getitem__)
        gains.append(scene.ap50[best_index] - scene.ap50[0])
    standard_error = np.std(gains) / np.sqrt(len(gains))
    return f"{np.mean(gains):+.1f} +- {standard_error:.1f}"


def main(
    label_directories: Annotated[list[Path], typer.Argument(metavar="folders", help="Label directories for people.")],
) -> None:
    """Prints the estimator's mean AP50 gain on the test scenes with no image constraints, with the default ones, and
    with each override.
    """
    scenes: list[MeasuredScene] = []
    with serve_in_background(load_models(["person"]), BUILT_IN_ESTIMATOR_ADDRESS) as address:
        estimate = EstimatorClient(address, {"person": 1}).estimate
        for directory in label_directories:
            for scene, variants_by_image in iter_rendered_scenes(LabelCache(directory)):
                images_by_variant = zip(*variants_by_image, strict=True)
                scenes.append((scene, [measure_variant(images, estimate) for images in images_by_variant]))

    clear_bits_per_pixel = [metrics[0].bits_per_pixel for scene, metrics in scenes if scene.lighting == "clear"]
    percentiles = np.percentile(clear_bits_per_pixel, [50, 90]).round(2)
    print(f"{len(scenes)} scenes. Bits a pixel of clear frames, 50% and 90%: {percentiles}")
    unconstrained_gain = format_mean_gain(scenes, NO_CAPS)
    default_gain = format_mean_gain(scenes, Caps())
    print(f"AP50 gain of the estimator's choice. No caps: {unconstrained_gain}. The defaults: {default_gain}")
    for key, values in CAP_OVERRIDES.items():
        for value in values:
            caps = Caps.model_validate({key: value})
            print(f"The defaults, but {key} {value}: {format_mean_gain(scenes, caps)}")


if __name__ == "__main__":
    typer.run(main)
