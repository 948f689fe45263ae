"""Labels frames from simulated cameras for `build_signal_models.py`. Repeat the command to resume."""

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from camtuner.cli.common import show_progress_bar
from camtuner.core.archives import Arrays
from estimators.analytics.spec import AnalyticSpec
from estimators.training.labelling.cache import LabelCache
from estimators.training.labelling.job import LabellingRequest, load_detection_sources
from estimators.training.labelling.sources import SourceImage
from estimators.training.signal.detection_labels import MIN_PERSON_ASPECT, DetectionTask, DetectorSet
from estimators.training.signal.video_labels import VideoTask
from estimators.training.workers import Task, start_local_workers

DETECTORS_PATH = Path(__file__).absolute().with_name("detectors.py")
DETECTORS = DetectorSet(
    tuple(AnalyticSpec(f"{DETECTORS_PATH}:{name}") for name in ("nanodet", "picodet", "fastestdet"))
)
TRAINING_DETECTOR_COUNT = 2
"""The number of `DETECTORS` that label training images. The last detector runs only on held-out images."""
TASK_KINDS = ("person", "person", "video", "person", "car", "person", "video")
"""The cycle of task kinds, which sets their proportions."""
MAX_COUNTED_SUBJECTS = 6
"""Maximum subject count in an image's sampling weight."""


def load_source_images(footage_paths: Sequence[Path], subject: str, directory: Path) -> list[SourceImage]:
    """Loads the images in `footage_paths` with their labels for `subject`, extracting video frames to `directory`."""
    request = LabellingRequest(tuple(footage_paths), DETECTORS.specs[0], (subject,))
    _, _, sources = load_detection_sources(request, directory, show_progress_bar)
    return [image for source in sources for image in source.images]


def count_subjects(image: SourceImage) -> int:
    """Returns the number of labelled subjects in `image`, up to `MAX_COUNTED_SUBJECTS`. People must be upright."""
    if image.ground_truth is None:
        return 0
    boxes = image.ground_truth.boxes[~image.ground_truth.is_ignored]
    min_aspect = MIN_PERSON_ASPECT if image.names[0] == "person" else 0
    has_min_aspect = boxes[:, 3] >= min_aspect * boxes[:, 2]
    return min(int(has_min_aspect.sum()), MAX_COUNTED_SUBJECTS)


def iter_labelling_tasks(
    images_by_subject: dict[str, list[SourceImage]], task_count: int
) -> Iterator[tuple[str, Task[Arrays]]]:
    """Yields `task_count` labelling tasks with their entry names. Detection tasks favour images with more subjects."""
    weights = {subject: np.sqrt(list(map(count_subjects, images))) for subject, images in images_by_subject.items()}
    for index in range(task_count):
        kind = TASK_KINDS[index % len(TASK_KINDS)]
        rng = np.random.default_rng([11, index])
        if kind == "video":
            images = images_by_subject["person"]
            image = images[rng.integers(len(images))]
            yield f"video-{index:06}", VideoTask(image, (12, index))
            continue
        images = images_by_subject[kind]
        probabilities = weights[kind] / weights[kind].sum()
        image = images[rng.choice(len(images), p=probabilities)]
        detector_count = len(DETECTORS.specs) if image.is_held_out else TRAINING_DETECTOR_COUNT
        yield f"detection-{index:06}", DetectionTask(image, (12, index), detector_count)


def main() -> None:
    """Runs the detection and video labelling tasks in worker processes, and writes each result to the label directory.
    Tasks whose entries are already there are skipped.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--people", type=Path, nargs="+", required=True, help="directories with boxes of people")
    parser.add_argument("--cars", type=Path, nargs="+", required=True, help="directories with boxes of cars")
    parser.add_argument("--scenes", type=int, default=4200)
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1)
    arguments = parser.parse_args()
    arguments.labels.mkdir(parents=True, exist_ok=True)
    cache = LabelCache(arguments.labels)
    images_by_subject = {
        "person": load_source_images(arguments.people, "person", arguments.labels),
        "car": load_source_images(arguments.cars, "car", arguments.labels),
    }
    tasks = iter_labelling_tasks(images_by_subject, arguments.scenes)
    pending_tasks = [(name, task) for name, task in tasks if not cache.has_entry(name)]
    with (
        start_local_workers(DETECTORS, arguments.workers) as workers,
        show_progress_bar("Labelling") as report_progress,
    ):
        for completed_count, (name, arrays) in enumerate(workers.iter_results(pending_tasks), start=1):
            cache.write_entry(name, arrays)
            report_progress(completed_count, len(pending_tasks))


if __name__ == "__main__":
    main()
