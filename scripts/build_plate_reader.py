"""Trains the plate reader on rendered plates, and writes it into the package. Repeat the command to resume."""

import argparse
import os
from pathlib import Path

import numpy as np

from camtuner.cli.common import show_progress_bar
from camtuner.core.files import write_output_file
from estimators.analytics.plate_reader import SHIPPED_READER_PATH
from estimators.companions.networks.files import ModelKind
from estimators.training.devices import resolve_device
from estimators.training.plates.reader_examples import ReaderExampleTask
from estimators.training.plates.subject import PlateSubject, list_fonts
from estimators.training.signal.recognition_job import LabellingJob

PLATES_PER_TASK = 500
READER_KIND = ModelKind("plate-reader", 1, command="")


def main() -> None:
    """Renders the training crops into a cache directory, trains the reader, and writes it."""
    # Worker processes import this module, and do not need PyTorch.
    import torch

    from estimators.companions.networks.exporting import serialize_network
    from estimators.training.plates.reader_training import train_reader

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--fonts", type=Path, help="a directory of further fonts")
    parser.add_argument("--plates", type=int, default=16_000)
    parser.add_argument("--steps", type=int, default=4500)
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1)
    arguments = parser.parse_args()
    subject = PlateSubject(list_fonts(arguments.fonts))
    job = LabellingJob(subject, (), arguments.cache, arguments.workers, show_progress_bar)
    tasks = [ReaderExampleTask((27, index), PLATES_PER_TASK) for index in range(arguments.plates // PLATES_PER_TASK)]
    results = job.run_tasks("reader", tasks)
    images, targets = (np.concatenate([result[key] for result in results]) for key in ("images", "targets"))
    with show_progress_bar("Training", is_resumable=False) as report_progress:
        network = train_reader(images, targets, arguments.steps, resolve_device("auto"), report_progress)
    data = serialize_network(network, torch.from_numpy(images[:1]).float(), READER_KIND, {})
    write_output_file(SHIPPED_READER_PATH, data)


if __name__ == "__main__":
    main()
