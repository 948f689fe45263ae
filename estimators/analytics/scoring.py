"""Scores an analytic's detections against the ground truth, with the COCO evaluator."""

import contextlib
import io
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from estimators.analytics.base import MAX_DETECTION_COUNT, Detections
from estimators.labels.ground_truth import Boxes, GroundTruth


class DetectionMetrics(NamedTuple):
    """Detection accuracy metrics, all in percent."""

    ap50: float
    """Average precision at an IoU threshold of 0.5."""
    mean_ap: float
    """Average precision, averaged over IoU thresholds from 0.5 to 0.95."""
    mean_iou: float
    """Mean IoU of the true positives at an IoU threshold of 0.5."""
    soft_f1: float
    """F1 score with each detection weighted by its confidence, averaged over the thresholds of `mean_ap`.

    It changes smoothly where the AP of a single image jumps, and a false positive costs as much as a true positive
    gains.
    """


def score_detections(
    detections_by_image: Sequence[Detections], ground_truths: Sequence[GroundTruth]
) -> DetectionMetrics:
    """Returns the AP50, mean AP, mean IoU and soft F1 of the detections in several images together, in percent.

    All are 0 if there are no detections. Names are not compared: every detection is assumed to have the category of the
    ground truth.
    """
    if not any(len(detections.boxes) for detections in detections_by_image):
        return DetectionMetrics(0.0, 0.0, 0.0, 0.0)
    evaluation = _run_coco_evaluation(detections_by_image, ground_truths)
    precision = evaluation.eval["precision"].clip(0)
    image_results = list(filter(None, evaluation.evalImgs))
    ious = [iou for image_result in image_results for iou in _iter_true_positive_ious(evaluation, image_result)]
    weights = np.hstack([image_result["dtScores"] * ~image_result["dtIgnore"] for image_result in image_results])
    is_true_positive = np.hstack([image_result["dtMatches"] > 0 for image_result in image_results])
    subject_count = sum(ground_truth.subject_count for ground_truth in ground_truths)
    soft_f1 = 2 * (weights * is_true_positive).sum(1) / (weights.sum(1) + subject_count).clip(1e-9)
    metric_values = (precision[0], precision, ious or 0, soft_f1)
    return DetectionMetrics(*(100 * float(np.mean(values)) for values in metric_values))


def count_true_and_false_positives(
    detections_by_image: Sequence[Detections], ground_truths: Sequence[GroundTruth], min_confidence: float
) -> tuple[int, int]:
    """Returns the numbers of true and false positives, at IoU 0.5, among detections of at least `min_confidence`."""
    confident_detections = [detections.filter_by_confidence(min_confidence) for detections in detections_by_image]
    evaluation = _run_coco_evaluation(confident_detections, ground_truths)
    is_true_positive = [
        bool(label_id)
        for image_result in filter(None, evaluation.evalImgs)
        for label_id in image_result["dtMatches"][0][~image_result["dtIgnore"][0]]
    ]
    true_positive_count = sum(is_true_positive)
    return true_positive_count, len(is_true_positive) - true_positive_count


def _run_coco_evaluation(detections_by_image: Sequence[Detections], ground_truths: Sequence[GroundTruth]) -> COCOeval:
    """Returns a COCO evaluator that has matched the detections to the ground truth, for boxes of all sizes."""
    # pycocotools prints its progress to stdout.
    with contextlib.redirect_stdout(io.StringIO()):
        label_dataset = _create_coco_dataset(
            "iscrowd", [(ground_truth.boxes, ground_truth.is_ignored.astype(int)) for ground_truth in ground_truths]
        )
        detection_dataset = _create_coco_dataset(
            "score", [(detections.boxes, detections.confidences) for detections in detections_by_image]
        )
        evaluation = COCOeval(label_dataset, detection_dataset, "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.params.maxDets = [MAX_DETECTION_COUNT]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def _iter_true_positive_ious(evaluation: COCOeval, image_result: dict[str, Any]) -> Iterable[float]:
    """Yields the IoU of each detection in one image that matches a label at the IoU threshold of 0.5."""
    for detection_index, label_id in enumerate(image_result["dtMatches"][0]):
        if label_id and not image_result["dtIgnore"][0, detection_index]:
            label_index = int(label_id) - min(image_result["gtIds"])
            yield evaluation.ious[image_result["image_id"], 1][detection_index, label_index]


def _create_coco_dataset(field_name: str, images: Sequence[tuple[Boxes, NDArray[Any]]]) -> COCO:
    """Returns an in-memory COCO dataset with a single category.

    Each element of `images` holds one image's boxes, and for each box the value of the annotation field `field_name`.
    """
    annotations = [
        {"image_id": image_id, "category_id": 1, "bbox": box, "area": box[2] * box[3], field_name: value}
        for image_id, (boxes, values) in enumerate(images)
        for box, value in zip(boxes.tolist(), values.tolist(), strict=True)
    ]
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": image_id} for image_id in range(len(images))],
        "categories": [{"id": 1}],
        "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, start=1)],
    }
    dataset.createIndex()
    return dataset
