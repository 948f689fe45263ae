"""Scores the plate locator on labelled frames, and degrades real photographs of plates for that."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage
from estimators.analytics.boxes import compute_iou_matrix
from estimators.labels.ground_truth import Boxes
from estimators.quality.plate_locator import PlateDetection
from estimators.training.plate_locator.degradation import Levels, apply_motion_blur, capture_levels
from virtual_camera.imaging.weather import TO_LINEAR

MIN_MATCH_IOU = 0.4


class Condition(NamedTuple):
    """A simulated degradation of a photograph. Levels are linear, and 1 is the clipping point."""

    scene_level: float = 1.0
    plate_level: float | None = None
    """The level of a retroreflective plate's ground, or None if the plate has the scene's light."""
    relative_noise: float = 0.02
    blur_widths: float = 0.0
    scale: float = 1.0

    def degrade_photograph(self, levels: Levels, box: np.ndarray, rng: np.random.Generator) -> tuple[Levels, Boxes]:
        """Returns the grey photograph `levels` in this condition, and the new position of its plate's `box`."""
        radiance = np.asarray(cv2.LUT(levels, TO_LINEAR), np.float32) * np.float32(self.scene_level)
        left, top, width, height = box.astype(int).tolist()
        plate = radiance[top : top + height, left : left + width]
        if self.plate_level is not None:
            plate *= self.plate_level / np.percentile(plate, 80)
        white_level = min(float(np.percentile(plate, 80)), 1)
        radiance = apply_motion_blur(radiance, self.blur_widths * width, 0)
        scaled_radiance = cv2.resize(radiance, None, fx=self.scale, fy=self.scale, interpolation=cv2.INTER_AREA)
        frame = capture_levels(np.asarray(scaled_radiance, np.float32), white_level, self.relative_noise, rng)
        return frame, box[None] * self.scale


CONDITIONS = {
    "A third of the size": Condition(scale=1 / 3),
    "Night: 4 stops darker, 25% noise": Condition(1 / 16, relative_noise=0.25),
    "Blur of 0.2 widths": Condition(blur_widths=0.2),
    "Blur of 0.5 widths": Condition(blur_widths=0.5),
    "Night, and blur of 0.2 widths": Condition(1 / 16, relative_noise=0.25, blur_widths=0.2),
    "Infrared, clipped plate": Condition(0.3, 20),
    "Infrared, clipped plate, blur of 0.2 widths": Condition(0.3, 20, blur_widths=0.2),
    "Infrared, black scene": Condition(0.004, 0.4, 0.08),
}


class LocatorScore(NamedTuple):
    """The accuracy of a locator on a set of frames."""

    recall: float
    width_bias: float
    """The median of the located width over the labelled width, less 1."""
    width_error: float
    """The median absolute value of that relative error."""
    false_boxes_per_frame: float


def read_openalpr_box(image_path: Path) -> np.ndarray:
    """Returns the box (left, top, width, height) in the OpenALPR benchmark's text file beside `image_path`."""
    return np.array(image_path.with_suffix(".txt").read_text().split()[1:5], float)


def score_locator(
    locate: Callable[[BgrImage], list[PlateDetection]], frames: Iterable[tuple[Levels, Boxes]]
) -> LocatorScore:
    """Scores `locate` on grey `frames` with their plates' boxes. A box matches at an IoU of `MIN_MATCH_IOU`."""
    plate_count = 0
    width_errors: list[float] = []
    false_box_counts = []
    for levels, true_boxes in frames:
        detections = locate(np.asarray(cv2.cvtColor(levels, cv2.COLOR_GRAY2BGR), np.uint8))
        boxes = np.reshape([detection.box_px for detection in detections], (-1, 4))
        is_match = compute_iou_matrix(true_boxes, boxes) >= MIN_MATCH_IOU
        plate_count += len(true_boxes)
        false_box_counts.append((~is_match.any(0)).sum())
        width_errors += [
            boxes[is_match[true_index].argmax(), 2] / true_boxes[true_index, 2] - 1
            for true_index in np.flatnonzero(is_match.any(1))
        ]
    recall = len(width_errors) / max(plate_count, 1)
    errors = np.array(width_errors or [np.nan])
    return LocatorScore(
        recall, float(np.median(errors)), float(np.median(np.abs(errors))), float(np.mean(false_box_counts))
    )
