"""Evaluates a detector on held-out examples."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD
from estimators.analytics.model_files.detector import FileDetector
from estimators.analytics.scoring import count_true_and_false_positives, score_detections
from estimators.companions.detector.examples import Example


class DetectorScores(NamedTuple):
    """A detector's results on the held-out examples. The field names are `--json` keys."""

    pictures: int
    """Number of held-out images."""
    subjects: int
    """Number of labelled subjects in those images."""
    ap50: float
    recall: float
    """Percentage of the subjects that confident detections found."""
    false: int
    """Number of confident false positives."""


def load_onnx_detector(model_data: bytes) -> FileDetector:
    """Returns a `FileDetector` for ONNX bytes, loaded from a temporary file so that it runs as in a user's program."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(model_data)
        return FileDetector(Path(file.name))


def evaluate_detector(model_data: bytes, examples: Sequence[Example]) -> DetectorScores:
    """Returns the AP50, recall and false positive count of the ONNX bytes `model_data` on the held-out `examples`."""
    detector = load_onnx_detector(model_data)
    test_examples = [example for example in examples if example.is_held_out]
    category_names = [name.lower() for name in detector.names or ()]
    detections = [detector.find(example.decode_image()).select_by_name(category_names) for example in test_examples]
    ground_truths = [example.ground_truth for example in test_examples]
    subject_count = sum(ground_truth.subject_count for ground_truth in ground_truths)
    if not subject_count:
        confident_count = sum(
            int((image_detections.confidences >= DEFAULT_CONFIDENCE_THRESHOLD).sum()) for image_detections in detections
        )
        return DetectorScores(len(test_examples), 0, 0.0, 0.0, confident_count)
    true_positive_count, false_positive_count = count_true_and_false_positives(
        detections, ground_truths, DEFAULT_CONFIDENCE_THRESHOLD
    )
    ap50 = score_detections(detections, ground_truths).ap50
    recall_percent = 100 * true_positive_count / subject_count
    return DetectorScores(len(test_examples), subject_count, ap50, recall_percent, false_positive_count)
