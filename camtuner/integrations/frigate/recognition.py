"""Derives from Frigate's configuration whether it recognises plates and faces on a camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from camtuner.integrations.frigate.labels import LABELS_BY_SUBJECT, AttributeMap, is_lpr_camera
from camtuner.scene.subjects.estimate import CARRIERS, Subject

RECOGNITION_SECTIONS: dict[Subject, str] = {"plate": "lpr", "face": "face_recognition"}
"""The name of the section that enables each recogniser, both globally and in a camera. Frigate 0.16 added them."""


@dataclass(frozen=True)
class RecognitionSetup:
    """How Frigate processes either plates or faces on one camera."""

    is_enabled: bool
    """Whether the recogniser is enabled both globally and for the camera."""
    is_label_tracked: bool
    """Whether Frigate's object detector finds the boxes, as a Frigate+ model does."""
    is_dedicated: bool
    """Whether this is the plate setup of a `type: lpr` camera, which needs no carrier."""
    carrier_labels: tuple[str, ...]
    """The tracked labels of the objects in which Frigate searches for the subject."""
    logo_labels: tuple[str, ...]
    """The other attributes of the carriers. Frigate reports them in `sub_label`, as it does a recognised name."""

    @property
    def event_labels(self) -> tuple[str, ...]:
        """The labels of the events that can contain the subject."""
        return (LABELS_BY_SUBJECT["plate"],) if self.is_dedicated else self.carrier_labels

    @property
    def is_active(self) -> bool:
        """Whether Frigate recognises or at least detects the subject on this camera."""
        return self.is_dedicated or (bool(self.carrier_labels) and (self.is_enabled or self.is_label_tracked))


def parse_recognition_setups(
    config: dict[str, Any], camera_config: dict[str, Any], tracked_labels: Sequence[str], attribute_map: AttributeMap
) -> dict[Subject, RecognitionSetup]:
    """Returns the setup for plates and for faces, from Frigate's whole `config` and one camera's section of it."""
    setups = {}
    for subject, section_name in RECOGNITION_SECTIONS.items():
        subject_label = LABELS_BY_SUBJECT[subject]
        is_globally_enabled = (config.get(section_name) or {}).get("enabled", False)
        # A camera inherits the global value, and can only override it with false.
        is_enabled_for_camera = (camera_config.get(section_name) or {}).get("enabled", True)
        carrier_labels = [label for label in tracked_labels if subject_label in attribute_map.get(label, ())]
        setups[subject] = RecognitionSetup(
            is_enabled=bool(is_globally_enabled and is_enabled_for_camera),
            is_label_tracked=subject_label in tracked_labels,
            is_dedicated=subject == "plate" and is_lpr_camera(camera_config),
            carrier_labels=tuple(carrier_labels),
            logo_labels=tuple(label for label in attribute_map.get(CARRIERS[subject], ()) if label != subject_label),
        )
    return setups
