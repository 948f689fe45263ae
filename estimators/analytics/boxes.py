"""Geometry of bounding boxes. Each box is a row of left, top, width and height."""

import numpy as np


def compute_iou_matrix(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Returns the intersection over union, with a row for each of `boxes` and a column for each of `other_boxes`."""
    left, top, width, height = boxes.T[..., None]
    other_left, other_top, other_width, other_height = other_boxes.T
    overlap_width = np.minimum(left + width, other_left + other_width) - np.maximum(left, other_left)
    overlap_height = np.minimum(top + height, other_top + other_height) - np.maximum(top, other_top)
    intersection_area = overlap_width.clip(0) * overlap_height.clip(0)
    union_area = width * height + other_width * other_height - intersection_area
    return np.asarray(intersection_area / union_area.clip(1e-9))
