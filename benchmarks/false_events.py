"""Counts the false positives of `camtuner scan` on footage without work zones, by day, at night and in simulated fog.

Usage: python -m benchmarks.false_events FOOTAGE... [--model FILE]... Each FOOTAGE is a dashcam video or a directory of
images.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from camtuner.cli.common import print_table
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import BgrImage, resize_image
from estimators.companions.scan.events import WORK_ZONE_CLASSES, find_class_runs, find_work_zones
from estimators.companions.scan.runtime import INPUT_SIZE, SHIPPED_MODEL_PATH, SceneClassifier
from virtual_camera.imaging.weather import NIGHT_LEVEL, WEATHERS


def summarize_false_positives(classifier: SceneClassifier, frames: Sequence[BgrImage], *, is_video: bool) -> str:
    """Returns a table cell with the percentage of `frames` classified as a work zone, and a video's event count."""
    probabilities = np.vstack([classifier.predict_probabilities(frame[None]) for frame in frames])
    predicted_classes = np.array(classifier.classes)[probabilities.argmax(1)]
    false_positive_rate = np.isin(predicted_classes, list(WORK_ZONE_CLASSES)).mean()
    summary = f"{false_positive_rate:.0%} of frames"
    if is_video:
        events = find_work_zones(find_class_runs(probabilities, classifier.classes))
        summary += f", {len(events)} events"
    return summary


def main(
    footage: list[Path],
    model_paths: Annotated[
        list[Path] | None, typer.Option("--model", help="A model to compare with the shipped one; repeatable.")
    ] = None,
) -> None:
    """Prints each model's rate of false work zones in the footage, as filmed and in simulated fog and night."""
    classifiers = {path.name: SceneClassifier(path) for path in (SHIPPED_MODEL_PATH, *(model_paths or ()))}
    rows = []
    for source in map(Footage, footage):
        frames = [resize_image(frame, *INPUT_SIZE) for frame in source.iter_frames()]
        rng = np.random.default_rng(0)
        is_daytime = np.mean(frames[0]) > NIGHT_LEVEL
        lighting_conditions = ("clear", "fog", "night") if is_daytime else ("clear",)
        for lighting in lighting_conditions:
            degraded_frames = [WEATHERS[lighting].apply(frame, rng) for frame in frames]
            cells = [
                summarize_false_positives(classifier, degraded_frames, is_video=not source.files)
                for classifier in classifiers.values()
            ]
            lighting_label = "as filmed" if lighting == "clear" else f"simulated {lighting}"
            rows.append((source.path, lighting_label, len(frames), *cells))
    print_table(("Footage", "Light", "Frames", *classifiers), rows)


if __name__ == "__main__":
    typer.run(main)
