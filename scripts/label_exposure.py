"""Labels images from simulated sensors for `build_exposure_estimator.py`. Repeat the command to resume."""

import argparse
import os
from pathlib import Path

from camtuner.cli.common import show_progress_bar
from estimators.analytics.spec import AnalyticSpec
from estimators.training.exposure.labelling import iter_exposure_tasks
from estimators.training.labelling.cache import LabelCache
from estimators.training.labelling.job import LabellingRequest, load_detection_sources
from estimators.training.workers import start_local_workers

DETECTORS_PATH = Path(__file__).absolute().with_name("detectors.py")
SCENE_GROUPS = (
    ("nanodet", "person", "any", 2450),
    ("picodet", "person", "any", 2450),
    ("nanodet", "car", "any", 1050),
    ("picodet", "car", "any", 1050),
    ("nanodet", "person", "doorway", 400),
    ("picodet", "person", "doorway", 400),
)
"""The detector, subject category, lighting and scene count of each group. A group's index is its random seed."""


def main() -> None:
    """Labels the simulated exposure scenes of each of `SCENE_GROUPS` in worker processes, and writes them to the label
    directory. Scenes that are already there are skipped.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("footage", type=Path, nargs="+", help="directories with boxes of people and cars")
    arguments = parser.parse_args()
    cache = LabelCache(arguments.labels)
    arguments.labels.mkdir(parents=True, exist_ok=True)
    for seed, (detector_name, category, lighting, scene_count) in enumerate(SCENE_GROUPS):
        detector_spec = AnalyticSpec(f"{DETECTORS_PATH}:{detector_name}")
        request = LabellingRequest(tuple(arguments.footage), detector_spec, (category,))
        _, _, sources = load_detection_sources(request, arguments.labels, show_progress_bar)
        images = [image for source in sources for image in source.images]
        tasks = iter_exposure_tasks(images, scene_count, seed, is_doorway=lighting == "doorway")
        named_tasks = [(f"scene-{seed}-{index:06}", task) for index, task in enumerate(tasks)]
        pending_tasks = [(name, task) for name, task in named_tasks if not cache.has_entry(name)]
        with (
            start_local_workers(detector_spec, os.cpu_count() or 1) as workers,
            show_progress_bar(f"{detector_name}, {category}") as report_progress,
        ):
            for completed_count, (name, arrays) in enumerate(workers.iter_results(pending_tasks), start=1):
                cache.write_entry(name, arrays)
                report_progress(completed_count, len(pending_tasks))


if __name__ == "__main__":
    main()
