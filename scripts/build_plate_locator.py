"""Trains the plate locator on rendered plates and photographs of streets. Repeating the command resumes it."""

import argparse
import sys
from pathlib import Path

from camtuner.cli.common import show_progress_bar
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import CamtunerError
from estimators.training.plate_locator.synthesis import load_backgrounds
from estimators.training.plate_locator.training import LocatorRecipe, train_locator


def main() -> None:
    """Trains the locator on the given directories, and writes it to the output file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the ONNX file to create")
    parser.add_argument("directories", type=Path, nargs="+", help="photographs, with cars in annotations.json (COCO)")
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--batch-size", type=int, choices=(32, 64, 128, 256), default=32)
    parser.add_argument("--workers", type=int, default=0, help="extra processes that generate frames")
    arguments = parser.parse_args()
    recipe = LocatorRecipe(arguments.steps, arguments.batch_size, new_example_count=arguments.batch_size * 5 // 16)
    try:
        checkpoint = Checkpoint(arguments.output, (recipe, arguments.directories))
        backgrounds = load_backgrounds(arguments.directories, is_held_out=False)
        with show_progress_bar("Training") as report_progress:
            checkpoint.finish(train_locator(backgrounds, recipe, arguments.workers, checkpoint, report_progress))
    except CamtunerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
