"""Reads a camera's zones and masks from Frigate's configuration."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from camtuner.integrations.frigate.labels import LABELS_BY_SUBJECT, is_lpr_camera
from camtuner.scene.subjects.estimate import CARRIERS
from camtuner.scene.subjects.regions import DetectionArea, DetectionAreas, Polygon

FrameSize = tuple[int, int]
"""Width and height of Frigate's detect stream, in pixels."""


def parse_frame_size(camera_config: dict[str, Any]) -> FrameSize | None:
    """Returns the size of the detect stream from one camera's Frigate configuration, or None if missing or invalid."""
    match camera_config.get("detect"):
        case {"width": int(width), "height": int(height)} if width > 0 and height > 0:
            return width, height
    return None


def parse_areas(camera_config: dict[str, Any]) -> DetectionAreas:
    """Returns the zones and masks for each kind of subject from one camera's Frigate configuration.

    A plate or a face has its carrier's, and also the masks of its own label. On a `type: lpr` camera a plate has only
    its own. Malformed polygons are omitted.
    """
    size = parse_frame_size(camera_config)
    zones = _get_nested(camera_config, "zones")
    zone_entries = [zone for zone in zones.values() if isinstance(zone, dict)] if isinstance(zones, dict) else []
    common_masks = tuple(_iter_polygons(_get_nested(camera_config, "objects", "mask"), size))
    motion_masks = tuple(_iter_polygons(_get_nested(camera_config, "motion", "mask"), size))
    areas = {}
    for subject, own_label in LABELS_BY_SUBJECT.items():
        has_carrier = subject in CARRIERS and not (subject == "plate" and is_lpr_camera(camera_config))
        object_label = LABELS_BY_SUBJECT[CARRIERS[subject]] if has_carrier else own_label
        subject_zones = [zone for zone in zone_entries if object_label in (zone.get("objects") or [object_label])]
        mask_labels = dict.fromkeys((object_label, own_label))
        mask_settings = [_get_nested(camera_config, "objects", "filters", label, "mask") for label in mask_labels]
        subject_masks = [polygon for setting in mask_settings for polygon in _iter_polygons(setting, size)]
        object_masks = (*common_masks, *subject_masks)
        areas[subject] = DetectionArea(tuple(_iter_polygons(subject_zones, size)), object_masks, motion_masks)
    return areas


def _get_nested(value: Any, *keys: str) -> Any:
    """Returns the value at the path `keys` in nested dictionaries, or None if that path does not exist."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _iter_polygons(value: Any, size: FrameSize | None) -> Iterator[Polygon]:
    """Yields each valid, enabled polygon in a zone or mask setting.

    `value` may have the format of any Frigate version: a string, a list of vertices, an entry with `coordinates`, or a
    list or mapping of those.
    """
    match value:
        case str():
            with suppress(ValueError):
                yield _parse_polygon(value, size)
        case {"coordinates": coordinates}:
            if value.get("enabled", True):
                yield from _iter_polygons(coordinates, size)
        case dict():
            yield from _iter_polygons(list(value.values()), size)
        case [str(first), *_] if first.count(",") == 1:
            yield from _iter_polygons(",".join(map(str, value)), size)
        case list():
            for entry in value:
                yield from _iter_polygons(entry, size)


def _parse_polygon(text: str, size: FrameSize | None) -> Polygon:
    """Parses "x1,y1,x2,y2,..." into vertices on 0..1. Raises `ValueError` if the polygon is invalid.

    If any number exceeds 1, the coordinates are in pixels, and are divided by `size`.
    """
    numbers = [float(number) for number in text.split(",")]
    is_in_pixels = max(numbers) > 1
    if len(numbers) < 6 or not all(map(math.isfinite, numbers)) or (is_in_pixels and size is None):
        raise ValueError("A polygon needs three finite vertices, and the frame size if they are in pixels.")
    width, height = size if size and is_in_pixels else (1, 1)
    vertices = zip(numbers[::2], numbers[1::2], strict=True)
    return tuple((min(max(x / width, 0), 1), min(max(y / height, 0), 1)) for x, y in vertices)
