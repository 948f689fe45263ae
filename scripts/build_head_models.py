"""Builds the models of `camtuner steer`, and cross-validates them by person.

Usage: build_head_models.py POINTING04 FOLDER. Each of five folds tests on three people and trains on twelve. The first
fold's model is the shipped one. `readings.csv` has each image's angles, as estimated by the fold that held it out.
Repeating the command resumes it.
"""

import csv
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from camtuner.cli.common import print_table, show_progress_bar
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.files import write_output_file
from camtuner.core.imaging.footage import read_image
from estimators.companions.head_pose import faces, training
from estimators.companions.head_pose.runtime import HARD_TURN_CLASS, PoseEstimator, classify_turn, crop_head
from estimators.companions.networks.exporting import serialize_network

FOLD_COUNT = 5
HEADINGS = ("People", "Axis", "Right, from own centre", "With no centre", "Commonest class", "Centre as hard")


def export_face_detector(output_directory: Path) -> None:
    """Writes the three pre-trained networks of the MTCNN face detector to `output_directory`, as ONNX files."""
    from facenet_pytorch import ONet, PNet, RNet

    for stage_name, network, side_px in zip(faces.STAGE_NAMES, (PNet(), RNet(), ONet()), (12, 24, 48), strict=True):
        # The first stage takes one image of any size; the others take a batch of fixed-size crops.
        dynamic_axes = (2, 3) if side_px == 12 else (0,)
        example_input = torch.zeros(1, 3, side_px, side_px)
        model_data = serialize_network(network, example_input, faces.MODEL_KIND, {}, dynamic_axes)
        write_output_file(output_directory / f"face-{stage_name}.onnx", model_data)


def create_dataset(
    data_directory: Path, label_rows: list[dict[str, str]], face_detector: faces.FaceDetector
) -> training.HeadPoseDataset:
    """Returns a dataset with a crop of the largest face in each image of `label_rows`, its pan and tilt, and its
    session ID. An image without a face is skipped.

    A session's ID is twice the person's ID, plus 0 for the first series or 1 for the second.
    """
    crops = []
    angles_degrees = []
    session_ids = []
    for row in label_rows:
        image = read_image(data_directory / row["file"])
        boxes = face_detector.detect_faces(image)
        if len(boxes):
            largest_box = boxes[boxes[:, 2:].prod(1).argmax()]
            crops.append(crop_head(image, largest_box, training.CROP_MARGIN_SCALE))
            angles_degrees.append((int(row["pan_deg"]), int(row["tilt_deg"])))
            session_ids.append(2 * int(row["subject"]) + int(row["series"]) - 1)
    return training.HeadPoseDataset(np.array(crops), np.array(angles_degrees), np.array(session_ids))


def assign_folds(dataset: training.HeadPoseDataset) -> np.ndarray:
    """Returns the index of the fold that holds out each crop. Both sessions of a person are in the same fold."""
    person_ids = dataset.session_ids // 2
    return np.asarray(person_ids % FOLD_COUNT)


def predict_held_out_poses(dataset: training.HeadPoseDataset, output_directory: Path, fold_index: int) -> np.ndarray:
    """Trains one fold's model, unless its file exists, and returns its pan and tilt for each crop that it holds out."""
    cv2.setNumThreads(1)
    is_held_out = assign_folds(dataset) == fold_index
    model_path = output_directory / f"pose-{fold_index}.onnx"
    if not model_path.exists():
        checkpoint = Checkpoint(model_path, len(dataset.crops))
        with show_progress_bar(f"Fold {fold_index}") as report_progress:
            checkpoint.finish(training.train_pose_network(dataset[~is_held_out], checkpoint, report_progress))
    estimator = PoseEstimator(model_path)
    return np.array([estimator.estimate_pose(crop) for crop in dataset[is_held_out].get_inference_crops()])


def compute_accuracy_rows(
    group_name: str, dataset: training.HeadPoseDataset, predicted_angles: np.ndarray
) -> list[list[str]]:
    """Returns a table row for each axis, with the accuracy of the turn classes that `predicted_angles` give.

    `steer` measures angles from the operator's own centre. Here, that is the prediction for a session's frontal image.
    """
    is_turned = dataset.angles_degrees.any(1)
    session_centres = {dataset.session_ids[index]: predicted_angles[index] for index in np.flatnonzero(~is_turned)}
    centres = [session_centres.get(session_id, (0, 0)) for session_id in dataset.session_ids]
    centred_classes = classify_turn(predicted_angles - centres)
    uncentred_classes = classify_turn(predicted_angles)
    true_classes = classify_turn(dataset.angles_degrees)
    rows = []
    for axis, axis_name in enumerate(("horizontal", "vertical")):
        expected = true_classes[is_turned, axis]
        predicted = centred_classes[is_turned, axis]
        centred_accuracy = (predicted == expected).mean()
        uncentred_accuracy = (uncentred_classes == true_classes)[:, axis].mean()
        majority_class_accuracy = np.bincount(expected + HARD_TURN_CLASS).max() / len(expected)
        false_hard_turn_rate = (abs(predicted[expected == 0]) == HARD_TURN_CLASS).mean()
        fractions = (centred_accuracy, uncentred_accuracy, majority_class_accuracy, false_hard_turn_rate)
        rows.append([group_name, axis_name, *(f"{fraction:.1%}" for fraction in fractions)])
    return rows


def main() -> None:
    """Exports the face detector and trains a head pose model for each fold, unless their files exist. Writes the
    held-out predictions to readings.csv, and prints their accuracy.
    """
    data_directory, output_directory = map(Path, sys.argv[1:])
    output_directory.mkdir(exist_ok=True)
    if not (output_directory / "face-placing.onnx").exists():
        export_face_detector(output_directory)
    label_rows = list(csv.DictReader((data_directory / "labels.csv").read_text().splitlines()))
    dataset = create_dataset(data_directory, label_rows, faces.FaceDetector(output_directory))

    predicted_angles = np.zeros(dataset.angles_degrees.shape)
    fold_indices = assign_folds(dataset)
    worker_count = min(os.cpu_count() or 1, FOLD_COUNT)
    with ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn")) as executor:
        fold_predictions = executor.map(partial(predict_held_out_poses, dataset, output_directory), range(FOLD_COUNT))
        for fold_index, fold_angles in enumerate(fold_predictions):
            predicted_angles[fold_indices == fold_index] = fold_angles

    readings = np.column_stack([dataset.session_ids, dataset.angles_degrees, predicted_angles])
    header = "sitting,pan,tilt,read_pan,read_tilt"
    np.savetxt(output_directory / "readings.csv", readings, "%d,%d,%d,%.1f,%.1f", header=header)
    print(f"A face was found in {len(predicted_angles)} of {len(label_rows)} images.")
    is_shipped_fold = fold_indices == 0
    rows = compute_accuracy_rows("All", dataset, predicted_angles)
    rows += compute_accuracy_rows("Shipped", dataset[is_shipped_fold], predicted_angles[is_shipped_fold])
    print_table(HEADINGS, rows)


if __name__ == "__main__":
    main()
