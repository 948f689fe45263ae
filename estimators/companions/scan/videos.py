"""Finds the videos to scan, and scans them in this process or in workers."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from camtuner.core.archives import Arrays
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import get_natural_sort_key
from estimators.companions.scan.runtime import SceneClassifier, SerialisedModel
from estimators.companions.scan.scanning import ScanTask
from estimators.training.workers import start_local_workers, start_ray_workers

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".ts", ".mts", ".mpg", ".mpeg", ".wmv", ".asf", ".flv"}


def find_videos(paths: Sequence[Path]) -> list[Path]:
    """Returns the distinct absolute paths of the videos in `paths`, expanding each directory to the videos in it.

    Raises `InvalidInputError` if a path is unreadable, a directory has no video, or two videos have the same name.
    """
    video_paths = []
    for path in paths:
        try:
            entries = sorted(path.iterdir(), key=get_natural_sort_key) if path.is_dir() else None
            path.stat()
        except OSError as error:
            raise InvalidInputError(
                f"Cannot read {path} ({error.strerror}). Give videos, or directories of them."
            ) from error
        if entries is None:
            video_paths.append(path)
            continue
        videos = [entry for entry in entries if entry.suffix.lower() in SUFFIXES and not entry.name.startswith(".")]
        if not videos:
            raise InvalidInputError(f"{path} holds no video. Give the directory that has the files.")
        video_paths += videos
    absolute_paths = (Path(os.path.abspath(path)) for path in video_paths)  # noqa: PTH100 (keeps a symlink's name)
    unique_paths = list(dict.fromkeys(absolute_paths))
    duplicate_names = [name for name, count in Counter(path.stem for path in unique_paths).items() if count > 1]
    if duplicate_names:
        raise InvalidInputError(
            f"Two videos are named '{duplicate_names[0]}', so their reports would be too. Rename one."
        )
    return unique_paths


def run_scans(
    scans: Sequence[ScanTask],
    model: SerialisedModel,
    process_count: int,
    ray_address: str | None,
    report_progress: Callable[[float, float], None],
) -> Iterator[tuple[Path, Arrays]]:
    """Runs `scans`, and yields each video's path and scan result in order of completion.

    They run on the Ray cluster at `ray_address` if it is given, and otherwise in up to `process_count` local processes.
    """

    def report_video_progress(completed_count: int, time_s: float, duration_s: float) -> None:
        """Reports progress as the number of completed videos plus the scanned fraction of the current one."""
        report_progress(completed_count + time_s / duration_s, len(scans))

    worker_count = min(process_count, len(scans))
    if ray_address or worker_count > 1:
        with (
            start_ray_workers(model, ray_address)
            if ray_address
            else start_local_workers(model, worker_count) as workers
        ):
            report_progress(0, len(scans))
            results = workers.iter_results((scan.video_path, scan) for scan in scans)
            for completed_count, result in enumerate(results, start=1):
                yield result
                report_progress(completed_count, len(scans))
        return
    # With subsampling, decoding needs a core of its own, on which an idle inference thread would busy-wait.
    is_subsampled = all(scan.should_subsample for scan in scans)
    thread_count = max(process_count - 1, 1) if is_subsampled else process_count
    classifier = SceneClassifier(Path("the model"), model.data, thread_count=thread_count)
    for completed_count, scan in enumerate(scans):
        yield scan.video_path, scan.run(classifier, partial(report_video_progress, completed_count))
