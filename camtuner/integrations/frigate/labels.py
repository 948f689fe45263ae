"""Frigate's object labels, and which of them carry a plate or a face."""

from collections.abc import Mapping, Sequence
from typing import Any

from camtuner.scene.subjects.estimate import Subject

LABELS_BY_SUBJECT: dict[Subject, str] = {"person": "person", "car": "car", "plate": "license_plate", "face": "face"}
SUBJECTS_BY_LABEL = {label: subject for subject, label in LABELS_BY_SUBJECT.items()}
PLATE_LABEL = LABELS_BY_SUBJECT["plate"]

AttributeMap = Mapping[str, Sequence[str]]
"""Frigate's `attributes_map`: for each object label, the labels that Frigate attaches to it as attributes."""
DEFAULT_ATTRIBUTE_MAP: AttributeMap = {
    "person": ("amazon", "face"),
    "car": (PLATE_LABEL,),
    "motorcycle": (PLATE_LABEL,),
}
"""Applies if the configuration has no `attributes_map`. Frigate 0.18 adds trucks and buses to its own."""


def is_lpr_camera(camera_config: dict[str, Any]) -> bool:
    """Returns whether Frigate's `camera_config` has `type: lpr`. There a plate is an object, and not an attribute."""
    return camera_config.get("type") == "lpr"
