"""Fits the signal models to the labels of `label_signal.py`, writes them into the package, and tests them."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from camtuner.core.archives import Arrays
from estimators.quality.signal_models import (
    MODEL_DIRECTORY,
    SHUTTER_FRACTIONS,
    DetectionCurve,
    run_model,
)
from estimators.training.labelling.cache import LabelCache
from estimators.training.signal import fitting, tables
from estimators.training.signal.tables import DetectionRows, TargetRows

TRAINING_DETECTORS = slice(0, 2)
HELD_OUT_DETECTOR = slice(2, 3)
SUBJECTS = ("person", "car")
BIN_EDGES = (-1, -0.3, -0.15, -0.05, 0.05, 0.15, 0.3, 1)
"""The bin edges for the predicted change in the retained fraction of detections."""


def load_scenes(directory: Path, prefix: str) -> tuple[list[Arrays], list[Arrays]]:
    """Returns the training scenes and the held-out scenes, of the label entries whose names start with `prefix`."""
    cache = LabelCache(directory)
    scenes = [scene for scene in map(cache.read_entry, cache.list_entry_names(prefix)) if scene]
    training_scenes = [scene for scene in scenes if not scene["is_held_out"]]
    held_out_scenes = [scene for scene in scenes if scene["is_held_out"]]
    return training_scenes, held_out_scenes


def create_detection_table(scenes: Sequence[Arrays], detectors: slice) -> DetectionRows:
    """Returns the detection model's inputs and targets for all `scenes`, with the labels of the given `detectors`."""
    rows = [tables.create_detection_rows(scene, detectors) for scene in scenes]
    return DetectionRows(*tables.concatenate_columns(rows))


def create_target_table(scenes: Sequence[Arrays], create_rows: Callable[[Arrays], TargetRows]) -> TargetRows:
    """Concatenates the inputs and targets that `create_rows` returns for each of `scenes`."""
    rows = [create_rows(scene) for scene in scenes]
    return TargetRows(*tables.concatenate_columns(rows))


def write_blur_curves(rows: DetectionRows) -> None:
    """Writes each subject category's median blur curve, as the detection model predicts it, into the package."""
    curve = DetectionCurve.from_outputs(run_model("detection", rows.inputs))
    for subject_index, subject in enumerate(SUBJECTS):
        is_subject = rows.inputs[:, -1] == subject_index  # The last input is 0 for a person and 1 for a car.
        fitting.write_blur_curve(subject, curve, is_subject)


def evaluate_detection_model(scenes: Sequence[Arrays]) -> None:
    """Prints the predicted and the true change in detections, from the baseline's shutter limit to each shorter limit.

    The changes are fractions of the held-out detector's detections in the clear image.
    """
    pairs = []
    for scene in scenes:
        rows = tables.create_detection_rows(scene, HELD_OUT_DETECTOR)
        clear_precision_sum = scene["clear_precisions"][HELD_OUT_DETECTOR].sum()
        if clear_precision_sum > 0:
            curve = DetectionCurve.from_outputs(run_model("detection", rows.inputs))
            predicted_precisions = curve.compute_retained_fractions(rows.blurs_heights) * rows.clear_precisions[:, 0]
            variant_count = len(scene["limits_s"])
            predicted_fractions = predicted_precisions.reshape(variant_count, -1).sum(1) / clear_precision_sum
            true_fractions = rows.precisions.reshape(variant_count, -1).sum(1) / clear_precision_sum
            predicted_changes = predicted_fractions[1:] - predicted_fractions[0]
            true_changes = true_fractions[1:] - true_fractions[0]
            weights = np.full(variant_count - 1, np.sqrt(clear_precision_sum))
            pairs.append(np.column_stack([predicted_changes, true_changes, weights]))
    predicted_changes, true_changes, weights = np.vstack(pairs).T
    slope = np.sum(weights * predicted_changes * true_changes) / np.sum(weights * predicted_changes**2)
    print(f"Detection: {len(predicted_changes)} pairs. True change over predicted change: {slope:.2f}.")
    bin_indices = np.digitize(predicted_changes, BIN_EDGES)
    for index in np.unique(bin_indices):
        is_in_bin = bin_indices == index
        predicted_mean = np.average(predicted_changes[is_in_bin], weights=weights[is_in_bin])
        true_mean = np.average(true_changes[is_in_bin], weights=weights[is_in_bin])
        print(f"  {is_in_bin.sum():4} pairs: predicted {predicted_mean:+.0%}, true {true_mean:+.0%}")


def evaluate_shutter_model(rows: TargetRows) -> None:
    """Prints the mean error in stops of the shutter model, and of assuming that the shutter time follows its limit."""
    class_weights = np.exp(run_model("shutter", rows.inputs))
    predicted_fractions = class_weights @ SHUTTER_FRACTIONS / class_weights.sum(1)
    stops = (rows.inputs[:, -2] - rows.inputs[:, -1]) / np.log(2)
    error_stops = np.mean(np.abs(predicted_fractions - rows.targets) * stops)
    limit_error_stops = np.mean((1 - rows.targets) * stops)
    print(f"Shutter: {len(stops)} pairs. Mean error {error_stops:.2f} stops; by the limits, {limit_error_stops:.2f}.")


def evaluate_video_model(rows: TargetRows) -> None:
    """Prints the error factor of the predicted size ratio of each pair of clips, and that of predicting no change."""
    true_log_ratios = np.diff(rows.targets)[::2]
    predicted_log_ratios = np.diff(run_model("video-size", rows.inputs)[:, 0])[::2]
    for name, errors in (("the model", predicted_log_ratios - true_log_ratios), ("no change", true_log_ratios)):
        median, percentile_95 = np.exp(np.quantile(np.abs(errors), [0.5, 0.95]))
        print(
            f"Video size: {len(errors)} pairs, by {name}: median factor {median:.2f}, 95% within {percentile_95:.2f}."
        )


def main() -> None:
    """Fits the detection, shutter and video size models to a label directory, writes them and the blur curves into the
    package, and prints their errors on held-out scenes.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    directory = parser.parse_args().labels
    training_scenes, held_out_scenes = load_scenes(directory, "detection")
    training_clips, held_out_clips = load_scenes(directory, "video")
    print(f"Training on {len(training_scenes)} scenes and {len(training_clips)} pairs of clips.")
    MODEL_DIRECTORY.mkdir(exist_ok=True)

    detection_rows = create_detection_table(training_scenes, TRAINING_DETECTORS)
    fitting.write_model(fitting.fit_detection_model(detection_rows), MODEL_DIRECTORY / "detection.onnx")
    write_blur_curves(detection_rows)
    evaluate_detection_model(held_out_scenes)

    training_rows = create_target_table(training_scenes, tables.create_shutter_rows)
    held_out_rows = create_target_table(held_out_scenes, tables.create_shutter_rows)
    fitting.write_model(fitting.fit_shutter_model(training_rows), MODEL_DIRECTORY / "shutter.onnx")
    evaluate_shutter_model(held_out_rows)

    training_rows = create_target_table(training_clips, tables.create_video_rows)
    held_out_rows = create_target_table(held_out_clips, tables.create_video_rows)
    fitting.write_model(fitting.fit_video_model(training_rows), MODEL_DIRECTORY / "video-size.onnx")
    evaluate_video_model(held_out_rows)


if __name__ == "__main__":
    main()
