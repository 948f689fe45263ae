"""Reads the events that Frigate has stored. Plate text and names do not leave this module."""

from dataclasses import dataclass
from typing import Any

from camtuner.cameras.base import LoginRefusedError, NotFoundError
from camtuner.cameras.frigate_api import FrigateApi
from camtuner.cameras.http import Query
from camtuner.integrations.frigate.labels import LABELS_BY_SUBJECT
from camtuner.integrations.frigate.setup import FrigateCamera
from camtuner.scene.subjects.estimate import Subject
from camtuner.scene.subjects.tracks import Box


@dataclass(frozen=True)
class FrigateEvent:
    """One object that Frigate has tracked. The boxes are those in its snapshot, which is Frigate's best frame."""

    event_id: str
    boxes_by_label: dict[str, Box]
    """The object's own box and those of its attributes. Empty if Frigate stored none."""
    recognized_subjects: frozenset[Subject]
    """Contains "plate" if Frigate read the object's plate, and "face" if it matched the face to a known person."""


def fetch_events(
    api: FrigateApi, camera: FrigateCamera, labels: tuple[str, ...], query: Query, *, uses_face_library: bool = False
) -> list[FrigateEvent]:
    """Returns the events with `labels` on `camera` that match `query`, the newest first.

    Classifiers, triggers and API clients also set a person's sub label. With `uses_face_library`, only a name in
    Frigate's face library counts as a recognised face, provided that Frigate shows the library to this user.

    Raises `CameraError` if the request fails or the reply is malformed.
    """
    full_query: Query = {"cameras": camera.name, "labels": ",".join(labels), "include_thumbnails": 0, **query}
    face_names = _fetch_face_names(api) if uses_face_library else None
    try:
        return [_parse_event(fields, camera, face_names) for fields in api.get_json("events", full_query)]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise api.create_invalid_response_error() from None


def _fetch_face_names(api: FrigateApi) -> frozenset[str] | None:
    """Returns the names in Frigate's face library, or None if this user cannot read it."""
    try:
        library = api.get_json("faces")
    except (LoginRefusedError, NotFoundError):
        return None
    return frozenset(library) if isinstance(library, dict) else None


def _parse_event(fields: dict[str, Any], camera: FrigateCamera, face_names: frozenset[str] | None) -> FrigateEvent:
    """Converts one entry of `/api/events`, and reduces its plate text and name to whether they are present."""
    data = fields.get("data") or {}
    own_box: dict[str, Any] = {"label": fields.get("label"), "box": data.get("box")}
    labelled_boxes = [own_box, *(data.get("attributes") or ())]
    boxes_by_label = {entry["label"]: _parse_box(entry["box"]) for entry in labelled_boxes if entry and entry["box"]}
    recognized_subjects = set[Subject]()
    if data.get("recognized_license_plate"):
        recognized_subjects.add("plate")
    sub_label = fields.get("sub_label")
    is_person = fields.get("label") == LABELS_BY_SUBJECT["person"]
    is_face_name = face_names is None or sub_label in face_names
    if is_person and is_face_name and sub_label and sub_label not in camera.recognition["face"].logo_labels:
        recognized_subjects.add("face")
    return FrigateEvent(str(fields["id"]), boxes_by_label, frozenset(recognized_subjects))


def _parse_box(values: list[float]) -> Box:
    """Converts a stored box, which is left, top, width and height in fractions of the frame."""
    left, top, width, height = map(float, values)
    return Box(left, top, left + width, top + height)
