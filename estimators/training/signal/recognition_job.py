"""Labels sites in worker processes, and builds a subject's recognition model from them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from camtuner.core.archives import Arrays
from camtuner.core.errors import InvalidInputError
from camtuner.core.progress import ProgressFactory
from estimators.quality.signal_models import MODEL_DIRECTORY, DetectionCurve, run_model
from estimators.training.labelling.cache import LabelCache
from estimators.training.signal.recognition import RecognitionSubject, SiteTask
from estimators.training.workers import Task, start_local_workers

HELD_OUT_MODULUS = 5
"""One background in this many is used only for test sites."""


@dataclass(frozen=True)
class LabellingJob:
    """A resumable job that runs tasks with `subject`, and caches their results in `label_directory`."""

    subject: RecognitionSubject
    background_directories: Sequence[Path]
    label_directory: Path
    worker_count: int
    start_progress: ProgressFactory

    def label_sites(self, site_count: int, *, is_test: bool, subject_count: int = 24) -> list[Arrays]:
        """Returns the labels of `site_count` training or test sites, each with `subject_count` subjects."""
        paths = self.list_backgrounds(is_test=is_test)
        tasks = [
            SiteTask(paths[index % len(paths)], (28, int(is_test), index), is_test, subject_count)
            for index in range(site_count)
        ]
        return self.run_tasks("test" if is_test else "train", tasks)

    def list_backgrounds(self, *, is_test: bool) -> list[Path]:
        """Returns the held-out or the training JPEG files, shuffled. Raises `InvalidInputError` if there are none."""
        paths = [path for directory in self.background_directories for path in directory.rglob("*.jpg")]
        paths_by_hash = {zlib.crc32(path.name.encode()): path for path in paths}
        selected_paths = [
            path for key, path in sorted(paths_by_hash.items()) if (key % HELD_OUT_MODULUS == 0) == is_test
        ]
        if not selected_paths:
            raise InvalidInputError(f"The background directories hold {len(paths)} .jpg files. Give at least 50.")
        return selected_paths

    def run_tasks(self, prefix: str, tasks: Sequence[Task[Arrays]]) -> list[Arrays]:
        """Returns the result of each of `tasks`, running only those that are not yet cached under `prefix`."""
        self.label_directory.mkdir(parents=True, exist_ok=True)
        cache = LabelCache(self.label_directory)
        tasks_by_name = {f"{prefix}-{index:06}": task for index, task in enumerate(tasks)}
        pending_tasks = [(name, task) for name, task in tasks_by_name.items() if not cache.has_entry(name)]
        if pending_tasks:
            with (
                start_local_workers(_SubjectLoader(self.subject), self.worker_count) as workers,
                self.start_progress(f"Labelling {prefix} sites") as report_progress,
            ):
                for completed_count, (name, arrays) in enumerate(workers.iter_results(pending_tasks), start=1):
                    cache.write_entry(name, arrays)
                    report_progress(completed_count, len(pending_tasks))
        return [cache.read_entry(name) for name in tasks_by_name]


@dataclass(frozen=True)
class _SubjectLoader:
    """Passes a subject to the worker processes as their model."""

    subject: RecognitionSubject

    def compute_fingerprint(self) -> str:
        """Returns the subject's name, since a pool of workers has only one subject."""
        return self.subject.name

    def load(self) -> RecognitionSubject:
        """Returns the subject, which loads its recogniser on first use."""
        return self.subject


def build_recognition_model(subject: RecognitionSubject, sites: Sequence[Arrays], step_count: int) -> None:
    """Fits the model of `subject` to `sites` in `step_count` steps, and writes it and its blur curve to the package."""
    # Worker processes import this module, and do not need PyTorch.
    from estimators.training.signal import fitting, recognition_fitting

    rows = recognition_fitting.create_recognition_rows(sites)
    model = recognition_fitting.fit_recognition_model(rows, subject.max_blur_heights, step_count)
    fitting.write_model(model, MODEL_DIRECTORY / f"{subject.name}.onnx")
    outputs = run_model(subject.name, rows.inputs[rows.is_measurement])
    fitting.write_blur_curve(subject.name, DetectionCurve.from_outputs(outputs))
