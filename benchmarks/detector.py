"""Measures the small detector's accuracy, its adaptation to a new camera, and its speed.

Usage: python -m benchmarks.detector DATA FOLDER [accuracy] [adaptation] [speed]. Models that are missing from the
directory FOLDER are trained into it. DATA contains the data sets `pets09-s2l1` and `cdnet-pedestrians`.
"""

import itertools
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from camtuner.cli.common import print_table
from camtuner.cli.detection import DETR_MODEL_NAME
from camtuner.core.imaging.footage import Footage, read_image
from camtuner.core.imaging.images import BgrImage
from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD
from estimators.analytics.scoring import count_true_and_false_positives, score_detections
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.ground_truth import GroundTruth
from estimators.labels.mot import read_mot

FIRST_TEST_FRAME_INDEX = 636
"""The start of the last fifth of the video, which `detector train` holds out."""
ADAPTATION_FRAME_COUNT = 560
GAP_FRAME_COUNT = 40
"""The number of unused frames between the adaptation frames and the test frames."""
FOREGROUND_LEVEL = 255
"""The value of a moving pixel in a CDnet mask."""
MIN_BOX_HEIGHT_PX = 20
TIMED_FRAME_COUNT = 10


def build_model_if_missing(model_path: Path, *arguments: object) -> str:
    """Runs `camtuner detector` with `arguments` to write `model_path`, unless that file exists. Returns the path."""
    if not model_path.exists():
        command = [sys.executable, "-m", "camtuner", "detector", *map(str, arguments), "-o", str(model_path)]
        subprocess.run(command, check=True)
    return str(model_path)


def print_accuracy_table(
    models: Mapping[str, str], frames: Sequence[BgrImage], ground_truths: Sequence[GroundTruth]
) -> None:
    """Prints each model's AP50, recall and false positive count on `frames`. `models` maps row labels to files."""
    rows = []
    for name, model in models.items():
        detector = AnalyticSpec(model).load()
        detections = [detector.find(frame).select_by_name(["person"]) for frame in frames]
        true_positive_count, false_positive_count = count_true_and_false_positives(
            detections, ground_truths, DEFAULT_CONFIDENCE_THRESHOLD
        )
        subject_count = sum(ground_truth.subject_count for ground_truth in ground_truths)
        ap50 = score_detections(detections, ground_truths).ap50
        recall = true_positive_count / subject_count
        rows.append((name, f"{ap50:.1f}", f"{recall:.1%} of {subject_count}", false_positive_count))
    print_table(("", "AP50", "Recall", "False"), rows)


def measure_inference_time_ms(model: str, frames: Sequence[BgrImage]) -> float:
    """Returns the mean detection time per frame on the first `TIMED_FRAME_COUNT` frames, after one warm-up call."""
    detector = AnalyticSpec(model).load()
    detector.find(frames[0])
    start_time_s = time.perf_counter()
    for frame in frames[:TIMED_FRAME_COUNT]:
        detector.find(frame)
    return 1000 * (time.perf_counter() - start_time_s) / TIMED_FRAME_COUNT


def convert_mask_to_ground_truth(mask: BgrImage) -> GroundTruth:
    """Returns a box for each connected foreground region of `mask`, which the data set's authors labelled.

    A box is ignored if it touches the left or right edge, or is lower than `MIN_BOX_HEIGHT_PX`. People who touch each
    other share one box, which penalises every model equally.
    """
    foreground = (mask[..., 0] == FOREGROUND_LEVEL).astype(np.uint8)
    closed_foreground = cv2.morphologyEx(foreground, cv2.MORPH_CLOSE, np.ones((5, 5)))
    component_stats = cv2.connectedComponentsWithStats(closed_foreground)[2]
    boxes = component_stats[1:, :4].astype(float)  # Component 0 is the background.
    is_truncated = (boxes[:, 0] == 0) | (boxes[:, 0] + boxes[:, 2] == mask.shape[1])
    is_too_small = boxes[:, 3] < MIN_BOX_HEIGHT_PX
    return GroundTruth(boxes, is_truncated | is_too_small)


def benchmark_adaptation(model: str, sequence_directory: Path, output_directory: Path) -> None:
    """Adapts `model` to the start of a CDnet sequence, and prints its accuracy on the end, before and after."""
    frame_paths = Footage(sequence_directory / "input").files
    adaptation_directory = output_directory / "first-part"
    adaptation_directory.mkdir(exist_ok=True)
    for path in frame_paths[:ADAPTATION_FRAME_COUNT]:
        (adaptation_directory / path.name).write_bytes(path.read_bytes())

    test_slice = slice(ADAPTATION_FRAME_COUNT + GAP_FRAME_COUNT, None)
    frames = [read_image(path) for path in frame_paths[test_slice]]
    mask_paths = Footage(sequence_directory / "groundtruth").files[test_slice]
    ground_truths = [convert_mask_to_ground_truth(read_image(path)) for path in mask_paths]
    adapted_model = build_model_if_missing(output_directory / "adapted.onnx", "adapt", model, adaptation_directory)
    print_accuracy_table({"Before": model, "Adapted": adapted_model}, frames, ground_truths)


def read_test_ground_truths(video: Footage) -> list[GroundTruth]:
    """Returns the ground truth of each held-out frame of `video`, from the MOT file gt.txt in the same directory."""
    label_set = read_mot(video.path.with_name("gt.txt"), "person")
    frame_labels = [labels for _, labels in sorted(label_set.labels_by_image.items())]
    return [
        labels.to_ground_truth(["person"], video.path, video.width, video.height)
        for labels in frame_labels[FIRST_TEST_FRAME_INDEX:]
    ]


def main() -> None:
    """Trains any missing detector models, and prints the accuracy, adaptation and speed tables that the command line
    selects (by default, all three).
    """
    data_directory = Path(sys.argv[1])
    output_directory = Path(sys.argv[2])
    benchmark_names = sys.argv[3:] or ["accuracy", "adaptation", "speed"]
    video = Footage(data_directory / "pets09-s2l1" / "full" / "vtest.avi")
    output_directory.mkdir(exist_ok=True)
    models = {"MSRB-PeleeNet": build_model_if_missing(output_directory / "msrb.onnx", "train", video.path)}
    frames = list(itertools.islice(video.iter_frames(), FIRST_TEST_FRAME_INDEX, None))
    if "adaptation" in benchmark_names:
        benchmark_adaptation(models["MSRB-PeleeNet"], data_directory / "cdnet-pedestrians", output_directory)
    if "accuracy" in benchmark_names or "speed" in benchmark_names:
        plain_model = build_model_if_missing(output_directory / "plain.onnx", "train", video.path, "--plain")
        models["Plain PeleeNet"] = plain_model
    if "accuracy" in benchmark_names:
        print_accuracy_table(models, frames, read_test_ground_truths(video))
    if "speed" in benchmark_names:
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        timed_models = models | {"DETR": DETR_MODEL_NAME}
        rows = [(name, f"{measure_inference_time_ms(model, frames):.0f}") for name, model in timed_models.items()]
        print_table(("", "ms a frame, on one core"), rows)


if __name__ == "__main__":
    main()
