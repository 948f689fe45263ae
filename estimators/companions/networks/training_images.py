"""Reads the images, and any labels, on which a companion network trains."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from camtuner.core.progress import ProgressFactory
from estimators.labels.discovery import load_label_set
from estimators.training.labelling.sources import SourceImage, load_footage_source


@contextmanager
def open_training_images(
    footage_paths: Sequence[Path],
    category_names: tuple[str, ...],
    start_progress: ProgressFactory,
    labels_path: Path | None = None,
    *,
    ignore_labels: bool = False,
) -> Iterator[list[list[SourceImage]]]:
    """Yields one list of images for each of `footage_paths`. The images are readable only inside the `with` block.

    Labels are loaded too, if any are found, unless `ignore_labels` is set.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        images_by_footage = []
        for index, path in enumerate(footage_paths):
            labels = (
                None if ignore_labels or not path.exists() else load_label_set(path, labels_path, category_names[0])
            )
            with start_progress(f"Reading {path.name}") as report_progress:
                frame_directory = Path(temporary_directory, str(index))
                source = load_footage_source(path, labels, category_names, frame_directory, report_progress)
                images_by_footage.append(source.images)
        yield images_by_footage
