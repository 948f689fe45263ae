"""Builds the work-zone model of `camtuner scan`, and scores it by nested cross-validation over drives.

Usage: build_scene_model.py [--frozen-only] ROADWORK OUTPUT OTHERS...
ROADWORK has a labels.csv with the columns `file` and `label`.
OTHERS are directories of ordinary roads and everyday images, which are trained on as background and never scored.
OUTPUT receives work-zone.onnx, a model for each fold, folds.json and 2 GB of cached features. Repeating the command
resumes it. --frozen-only omits the fine-tuned recipe, which takes up to 11 training runs of the whole network.
"""

import csv
import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from camtuner.cli.common import print_table, show_progress_bar
from camtuner.core.imaging.footage import Footage
from estimators.companions.scan.events import WORK_ZONE_CLASSES
from estimators.companions.scan.feature_cache import FeatureCache
from estimators.companions.scan.fine_tuning_cache import FineTuningCache
from estimators.companions.scan.image_dataset import ImageDataset
from estimators.companions.scan.network import DEFAULT_ARCHITECTURE, Architecture, SceneNetwork
from estimators.companions.scan.validation import Selection, compute_accuracy, run_nested_validation, select_recipe

FOLD_COUNT = 4
ARCHITECTURES = (
    Architecture(layer_count=7, channel_count=96, stride_px=16, hidden_channel_count=64),
    Architecture(layer_count=9, channel_count=320, stride_px=32, hidden_channel_count=64),
    DEFAULT_ARCHITECTURE,
)
"""The recipes with a frozen backbone. Remove none that was tried, so that the nested score covers the whole search."""
FINE_TUNED_RECIPE_INDEX = len(ARCHITECTURES)
FINE_TUNING_STEP_COUNT = 500
"""The training length. It is fixed, because there are too few drives to hold some out for `scan train` to choose it."""
MAX_BACKGROUND_IMAGE_COUNT = 240
"""Maximum number of images from each directory in OTHERS."""
BACKGROUND_PREFIX = "other-"
"""The file name prefix that marks an image from OTHERS."""


def copy_labelled_images(data_directory: Path, image_directory: Path) -> None:
    """Copies each image that labels.csv in `data_directory` lists to its class's subdirectory of `image_directory`."""
    for row in csv.DictReader((data_directory / "labels.csv").read_text().splitlines()):
        class_directory = image_directory / row["label"]
        class_directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data_directory / row["file"], class_directory / Path(row["file"]).name)


def copy_background_images(source_directories: Sequence[Path], image_directory: Path) -> None:
    """Copies the first images of each source directory to the class `not_work_zone`, with `BACKGROUND_PREFIX`."""
    for source_directory in source_directories:
        for path in Footage(source_directory).files[:MAX_BACKGROUND_IMAGE_COUNT]:
            shutil.copyfile(path, image_directory / "not_work_zone" / f"{BACKGROUND_PREFIX}{path.name}")


def format_accuracy(is_work_zone: np.ndarray, is_predicted: np.ndarray) -> list[str]:
    """Returns the F0.5 score, precision and recall of `is_predicted` as table cells."""
    return [f"{score:.3f}" for score in compute_accuracy(is_work_zone, is_predicted)]


def main() -> None:
    """Writes the work-zone classifier and a model for each fold, and prints their selections and nested scores."""
    cv2.setNumThreads(1)
    path_arguments = [argument for argument in sys.argv[1:] if argument != "--frozen-only"]
    recipe_count = len(ARCHITECTURES) if "--frozen-only" in sys.argv else len(ARCHITECTURES) + 1
    data_directory, output_directory, *background_directories = map(Path, path_arguments)
    image_directory = output_directory / "images"
    copy_labelled_images(data_directory, image_directory)
    copy_background_images(background_directories, image_directory)
    dataset = ImageDataset.from_directory(image_directory, lambda *_: None)
    cache = FeatureCache(dataset, ARCHITECTURES, output_directory)
    fine_tuning_cache = FineTuningCache(dataset, output_directory, FINE_TUNING_STEP_COUNT)
    with show_progress_bar("Extracting features") as report_progress:
        cache.extract_features(report_progress)

    scored_mask = ~np.strings.startswith(dataset.video_names, BACKGROUND_PREFIX)
    drive_names = sorted(set(dataset.video_names[scored_mask]))
    drives_by_fold = [drive_names[fold_index::FOLD_COUNT] for fold_index in range(FOLD_COUNT)]
    fold_masks = [np.isin(dataset.video_names, drives) for drives in drives_by_fold]
    work_zone_class_mask = np.isin(dataset.classes, list(WORK_ZONE_CLASSES))
    is_work_zone = work_zone_class_mask[dataset.labels]

    def predict_odds(recipe_index: int, held_out_mask: np.ndarray, test_mask: np.ndarray) -> np.ndarray:
        """Returns the odds of each test image's most probable work-zone class. The background's logit is 0."""
        if recipe_index == FINE_TUNED_RECIPE_INDEX:
            return fine_tuning_cache.predict_odds(~held_out_mask, test_mask)
        architecture = ARCHITECTURES[recipe_index]
        logits = cache.predict_logits(architecture, cache.train_head(architecture, ~held_out_mask), test_mask)
        return np.asarray(np.exp(logits[:, work_zone_class_mask].max(1)))

    def write_model(file_name: str, selection: Selection, held_out_mask: np.ndarray) -> list[str]:
        """Writes the model of `selection`, trained without the held-out images. Returns its description as cells."""
        if selection.recipe_index == FINE_TUNED_RECIPE_INDEX:
            recipe_name = "fine-tuned"
            network = fine_tuning_cache.load_network(~held_out_mask, selection.decision_odds)
        else:
            architecture = ARCHITECTURES[selection.recipe_index]
            recipe_name = f"{architecture.layer_count} frozen layers"
            network = SceneNetwork(dataset.classes, architecture, selection.decision_odds)
            network.head = cache.train_head(architecture, ~held_out_mask)
        (output_directory / file_name).write_bytes(network.serialize())
        return [file_name, recipe_name, f"{selection.decision_odds:.3g}"]

    selections, is_predicted = run_nested_validation(predict_odds, recipe_count, is_work_zone, fold_masks)
    model_rows = []
    drives_by_model = {}
    for fold_index, fold_mask in enumerate(fold_masks):
        file_name = f"fold-{fold_index}.onnx"
        description = write_model(file_name, selections[fold_index], fold_mask)
        model_rows.append([*description, *format_accuracy(is_work_zone[fold_mask], is_predicted[fold_mask])])
        drives_by_model[file_name] = [name.rstrip("_") for name in drives_by_fold[fold_index]]
    (output_directory / "folds.json").write_text(json.dumps(drives_by_model))
    empty_mask = np.zeros_like(scored_mask)
    final_selection = select_recipe(predict_odds, recipe_count, is_work_zone, fold_masks, empty_mask)
    model_rows.append([*write_model("work-zone.onnx", final_selection, empty_mask), "", "", ""])
    print_table(("Model", "Recipe", "Decision odds", "F0.5", "Precision", "Recall"), model_rows)

    scored_labels = is_work_zone[scored_mask]
    rows = [
        ["Nested cross-validation", *format_accuracy(scored_labels, is_predicted[scored_mask])],
        ["Always a work zone", *format_accuracy(scored_labels, np.ones_like(scored_labels))],
    ]
    print_table((f"{len(scored_labels)} images of {len(drive_names)} drives", "F0.5", "Precision", "Recall"), rows)


if __name__ == "__main__":
    main()
