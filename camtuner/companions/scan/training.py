"""Trains a scene classifier, for the number of steps that scores best on held-out images."""

from pathlib import Path

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import InvalidInputError
from camtuner.core.progress import ProgressFactory
from estimators.companions.scan import training
from estimators.companions.scan.image_dataset import ImageDataset


def train_classifier(
    image_directory: Path, max_step_count: int, output_path: Path, start_progress: ProgressFactory
) -> tuple[list[dict[str, object]], float]:
    """Trains a classifier on the per-class subdirectories of `image_directory`, and writes it to `output_path`.

    A trial run with held-out images chooses the step count, and the final run trains on all the images. Returns a row
    for each class with its numbers of training and held-out images, and the trial's held-out F0.5.
    """
    with start_progress("Reading") as report_progress:
        dataset = ImageDataset.from_directory(image_directory, report_progress)
    held_out_mask = dataset.choose_held_out_mask()
    untrained_labels = set(dataset.labels) - set(dataset.labels[~held_out_mask])
    if untrained_labels:
        raise InvalidInputError(
            f"'{dataset.classes[untrained_labels.pop()]}' has too few images to train and test on. Add more."
        )
    recipe = [image_directory.resolve(), dataset.classes, dataset.labels.tolist(), max_step_count]
    trial_checkpoint = Checkpoint(Path(f"{output_path}.trial"), recipe)
    checkpoint = Checkpoint(output_path, recipe)
    with start_progress("Choosing how long to train") as report_progress:
        best_step_count, f_score = training.choose_step_count(
            dataset[~held_out_mask], dataset[held_out_mask], max_step_count, trial_checkpoint, report_progress
        )
    with start_progress("Training on all the images") as report_progress:
        # The step count grows with the dataset, which keeps the number of epochs the same.
        final_step_count = round(best_step_count / (~held_out_mask).mean())
        checkpoint.finish(training.train_scene_network(dataset, final_step_count, checkpoint, report_progress))
    trial_checkpoint.path.unlink(missing_ok=True)
    rows: list[dict[str, object]] = []
    for label, class_name in enumerate(dataset.classes):
        class_mask = dataset.labels == label
        training_count = int(class_mask[~held_out_mask].sum())
        held_out_count = int(class_mask[held_out_mask].sum())
        rows.append({"class": class_name, "trained_on": training_count, "held_out": held_out_count})
    return rows, f_score
