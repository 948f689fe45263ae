"""The parts of a view where subjects count, from Frigate's zones and masks, and the grid of where they pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from camtuner.config.camera import Region
from camtuner.core.imaging.images import Mask
from camtuner.scene.subjects.estimate import Subject
from camtuner.scene.subjects.tracks import Box

Polygon = tuple[tuple[float, float], ...]
"""Vertices as x and y, in fractions of the image's width and height."""

GRID_SHAPE = (12, 16)
"""The rows and columns of the position grid. A cell is about as wide as a person."""
SUBCELL_COUNT = 6
"""Shapes are drawn at this multiple of the grid's resolution."""
PRIOR_SUBJECT_COUNT = 3.0
"""The weight of the prior (the zones, or else the whole view), as an equivalent number of measured subjects."""
PRIOR_BOX_HEIGHT = 0.25
"""The assumed height of a subject before any is measured, as a fraction of the image's height."""
OUTSIDE_ZONE_WEIGHT = 0.25
"""The weight of a subject outside all zones. Frigate detects there too, but the zones mark what matters to the user."""


@dataclass(frozen=True)
class DetectionArea:
    """Frigate's zones and masks for one kind of subject.

    As in Frigate, the bottom centre of a box decides whether it is in a polygon.
    """

    zones: tuple[Polygon, ...] = ()
    object_masks: tuple[Polygon, ...] = ()
    """The polygons in which Frigate discards detections."""
    motion_masks: tuple[Polygon, ...] = ()
    """The polygons in which motion is no evidence of a subject."""

    def get_weight(self, box: Box) -> float:
        """Returns 0 if `box` is in an object mask, `OUTSIDE_ZONE_WEIGHT` if it is outside the zones, else 1."""
        point = (box.centre[0], min(box.bottom, 0.999))
        if _contains_point(self.object_masks, point):
            return 0.0
        return 1.0 if not self.zones or _contains_point(self.zones, point) else OUTSIDE_ZONE_WEIGHT


DetectionAreas = Mapping[Subject, DetectionArea]
WHOLE_VIEW = DetectionArea()


def create_analysis_mask(
    shape: tuple[int, ...], ignored_regions: Sequence[Region], masks: Sequence[Polygon] = ()
) -> Mask:
    """Returns a mask of `shape` that is false in `ignored_regions` and in the polygons `masks`, and true elsewhere."""
    height, width = shape
    analysis_mask = ~_fill_polygons(shape, masks)
    for region in ignored_regions:
        rows = slice(region.top * height // 100, region.bottom * height // 100)
        analysis_mask[rows, region.left * width // 100 : region.right * width // 100] = False
    return analysis_mask


def is_ignored(box: Box, ignored_regions: Sequence[Region]) -> bool:
    """Returns whether the centre of `box` is in any of `ignored_regions`."""
    x, y = (100 * fraction for fraction in box.centre)
    return any(region.left <= x <= region.right and region.top <= y <= region.bottom for region in ignored_regions)


def compute_position_weights(
    paths: Sequence[Sequence[Box]], weights: NDArray[np.float64], area: DetectionArea, ignored_regions: Sequence[Region]
) -> NDArray[np.float32] | None:
    """Returns a grid of how often a subject covers each cell, which sums to 1.

    `weights` has one entry for each of `paths`. Returns None if there is no path, zone or mask.
    """
    if not paths and area == WHOLE_VIEW:
        return None
    shape = (GRID_SHAPE[0] * SUBCELL_COUNT, GRID_SHAPE[1] * SUBCELL_COUNT)
    heights = [box.bottom - box.top for boxes in paths for box in boxes]
    prior = _create_prior(shape, area, float(np.median(heights or [PRIOR_BOX_HEIGHT])))
    density = PRIOR_SUBJECT_COUNT * prior / max(prior.sum(), 1)
    for boxes, weight in zip(paths, weights, strict=True):
        for box in boxes:
            left, top, right, bottom = np.clip(box, 0, 1) * np.tile(shape[::-1], 2)
            cells = density[int(top) : int(bottom) + 1, int(left) : int(right) + 1]
            cells += weight * area.get_weight(box) / (len(boxes) * max(cells.size, 1))
    density *= create_analysis_mask(shape, ignored_regions)
    grid = cv2.resize(density, GRID_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    return np.asarray(grid / grid.sum(), np.float32) if grid.any() else None


def _create_prior(shape: tuple[int, int], area: DetectionArea, box_height: float) -> NDArray[np.float64]:
    """Returns an array that is 1 where a subject can appear, and 0 elsewhere.

    A subject that stands in a zone extends `box_height` above the polygon.
    """
    unmasked = ~_fill_polygons(shape, (*area.object_masks, *area.motion_masks))
    if not area.zones:
        return unmasked.astype(np.float64)
    ground = _fill_polygons(shape, area.zones) & ~_fill_polygons(shape, area.object_masks)
    kernel = np.ones((max(round(box_height * shape[0]), 1), 1), np.uint8)
    return np.asarray(cv2.dilate(ground.astype(np.uint8), kernel, anchor=(0, 0)), np.float64)


def _fill_polygons(shape: tuple[int, ...], polygons: Sequence[Polygon]) -> Mask:
    """Returns a boolean mask of `shape` that is true inside any of `polygons`, whose vertices are fractions of the
    width and height.
    """
    canvas = np.zeros(shape, np.uint8)
    for polygon in polygons:
        cv2.fillPoly(canvas, [np.round(np.array(polygon) * shape[::-1]).astype(np.int32)], (1,))
    return canvas.astype(bool)


def _contains_point(polygons: Sequence[Polygon], point: tuple[float, float]) -> bool:
    """Returns whether `point` is inside, or on the edge of, any of `polygons`."""
    return any(cv2.pointPolygonTest(np.array(polygon, np.float32), point, False) >= 0 for polygon in polygons)
