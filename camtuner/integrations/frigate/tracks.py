"""Converts the objects and plates in Frigate's MQTT messages to tracks. It reads no plate text and no name."""

import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from statistics import median
from typing import Any, TypeVar

from camtuner.core.plates import PLATE_ASPECT_RATIO
from camtuner.integrations.frigate.areas import FrameSize
from camtuner.integrations.frigate.labels import PLATE_LABEL, SUBJECTS_BY_LABEL
from camtuner.integrations.frigate.setup import FrigateCamera
from camtuner.scene.subjects.estimate import CARRIERS, Subject
from camtuner.scene.subjects.regions import DetectionAreas
from camtuner.scene.subjects.tracks import MAX_TRACK_SPEED, Box, Track

MAX_PENDING_TRACK_COUNT = 256
"""The maximum number of queued tracks for each camera.

Nothing consumes those of a camera that camtuner does not tune.
"""
MAX_CACHED_OBJECT_COUNT = 256
"""The maximum number of objects whose latest speed or plate position is kept for their next plate message."""
MIN_STEP_FRACTION = 0.03
"""The minimum length of a usable path step, as a fraction of the frame.

Frigate adds a path point every 0.06, but its first two are from adjacent frames, and show jitter.
"""
RECENT_STEP_COUNT = 3
"""The number of latest steps that give the speed, since a message has only the current height.

The median of three steps also discards one that includes a stop.
"""
MAX_PATH_AGE_S = 5.0
"""An object whose path has not grown for longer is loitering or parked."""
MIN_SPEED = 0.02
"""The floor of a track's speed, in heights per second. A person who stands still sways by about this much."""
MAX_SPEED = 25.0
"""The maximum speed of a step, in heights per second. A faster one is a switch of identity between two objects."""
MAX_PLATE_SPEED = 300.0
"""`MAX_SPEED` for a plate that is tracked without its vehicle, which is about twelve times as high."""
MIN_HEIGHT_PX = 8
MIN_ATTRIBUTE_HEIGHT_PX = 2
"""The minimum height of a plate or a face. It is low because `check` must learn of those that are too small."""
PLATE_BOX_MARGIN_FRACTION = 0.05
"""The margin that Frigate's own plate detector adds on each side of `plate_box`, as a fraction of the plate's size."""
MALFORMED_MESSAGE_ERRORS = (ValueError, LookupError, TypeError, ArithmeticError)

PathPoint = tuple[tuple[float, float], float]
"""A position in fractions of the frame's width and height, and its time in seconds."""
ValueT = TypeVar("ValueT")


class FrigateTracks:
    """Queues the tracks from Frigate's messages for each camera, and holds its zones and masks.

    One thread adds messages, and any thread may call the other methods.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cameras: dict[str, FrigateCamera] = {}
        self._pending_tracks: dict[str, deque[Track]] = {}
        self._object_speeds_px_s: dict[str, float | None] = {}
        """The speed in each object's latest event, by object ID. None if it had no measurable speed."""
        self._plate_points: dict[str, PathPoint] = {}
        """The last point on the path of each plate that has no tracked object, by event ID."""

    def set_cameras(self, cameras: Iterable[FrigateCamera]) -> None:
        """Replaces the known Frigate cameras with `cameras`, indexed by name. Queued tracks are kept."""
        self._cameras = {camera.name: camera for camera in cameras}

    def get_areas(self, camera_name: str) -> DetectionAreas:
        """Returns Frigate's zones and masks for each kind of subject on `camera_name`, or an empty dict for an unknown
        camera.
        """
        camera = self._cameras.get(camera_name)
        return camera.areas if camera else {}

    def add_object(self, fields: Any) -> None:
        """Queues tracks for the object in `fields`, the `after` part of a Frigate event, and for its plate or face.

        The object is discarded if it is malformed, its camera is unknown, or it has no measurable speed.
        """
        with suppress(*MALFORMED_MESSAGE_ERRORS):
            camera = self._cameras[fields["camera"]]
            if not camera.frame_size or fields.get("false_positive"):
                return
            object_id = str(fields["id"])
            speed_px_s = _measure_object_speed_px_s(fields, camera.frame_size)
            _cache_value(self._object_speeds_px_s, object_id, speed_px_s)
            if speed_px_s is not None:
                for subject, box_px in _iter_subject_boxes(fields):
                    self._queue_track(camera, subject, box_px, speed_px_s, object_id)

    def add_plate_read(self, fields: Any) -> None:
        """Queues a track for the `plate_box` in `fields`, a `tracked_object_update` of type `lpr` (from Frigate 0.18).

        It is the only source of the boxes that Frigate's own plate detector finds. The speed is the vehicle's or, on a
        camera that tracks no vehicle, that of successive boxes. A malformed message is discarded.
        """
        with suppress(*MALFORMED_MESSAGE_ERRORS):
            camera = self._cameras[fields["camera"]]
            setup = camera.recognition["plate"]
            if not camera.frame_size or setup.is_label_tracked:  # The events already have these boxes.
                return
            object_id = str(fields["id"])
            box_px = _remove_plate_margin(Box(*map(float, fields["plate_box"])))
            if setup.is_dedicated and object_id not in self._object_speeds_px_s:
                speed_px_s = self._advance_plate_path(object_id, box_px, float(fields["timestamp"]), camera.frame_size)
            else:
                speed_px_s = self._object_speeds_px_s.get(object_id)
            if speed_px_s is not None:
                self._queue_track(camera, "plate", box_px, speed_px_s, object_id)

    def pop_tracks(self, camera_name: str) -> list[Track]:
        """Removes and returns the queued tracks of the camera that Frigate calls `camera_name`."""
        with self._lock:
            return list(self._pending_tracks.pop(camera_name, ()))

    def _advance_plate_path(self, event_id: str, box_px: Box, time_s: float, size: FrameSize) -> float | None:
        """Adds `box_px` to the path of a plate, and returns its speed. Returns None until it has moved a full step."""
        point = (_normalize_box(box_px, size).centre, time_s)
        previous_point = self._plate_points.get(event_id)
        if previous_point and math.dist(previous_point[0], point[0]) < MIN_STEP_FRACTION:
            return None
        _cache_value(self._plate_points, event_id, point)
        if not previous_point or time_s - previous_point[1] > MAX_PATH_AGE_S:
            return None
        max_speed_px_s = MAX_PLATE_SPEED * _measure_height_px("plate", box_px)
        return _compute_median_speed_px_s([(previous_point, point)], size, max_speed_px_s)

    def _queue_track(
        self, camera: FrigateCamera, subject: Subject, box_px: Box, speed_px_s: float, object_id: str
    ) -> None:
        """Queues the track of `subject`, which is the object `object_id` or a part of it, if `box_px` is valid."""
        size = camera.frame_size
        min_height_px = MIN_ATTRIBUTE_HEIGHT_PX if subject in CARRIERS else MIN_HEIGHT_PX
        if not size or not _is_valid_box(box_px, size, min_height_px):
            return
        height_px = _measure_height_px(subject, box_px)
        speed = min(max(speed_px_s / height_px, MIN_SPEED), MAX_TRACK_SPEED)
        track_id = f"{object_id}/{subject}" if subject in CARRIERS else object_id
        track = Track(subject, speed, height_px / max(size), (_normalize_box(box_px, size),), object_id=track_id)
        with self._lock:
            self._pending_tracks.setdefault(camera.name, deque(maxlen=MAX_PENDING_TRACK_COUNT)).append(track)


def _cache_value(cache: dict[str, ValueT], key: str, value: ValueT) -> None:
    """Stores `value` in `cache`, and evicts the least recently stored entry beyond `MAX_CACHED_OBJECT_COUNT`."""
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > MAX_CACHED_OBJECT_COUNT:
        del cache[next(iter(cache))]


def _iter_subject_boxes(fields: dict[str, Any]) -> Iterator[tuple[Subject, Box]]:
    """Yields the subject and the box, in pixels, of a Frigate object and of its highest-scoring plate or face.

    A vehicle other than a car yields only its plate.
    """
    if subject := SUBJECTS_BY_LABEL.get(fields["label"]):
        yield subject, Box(*map(float, fields["box"]))
    attributes = fields.get("current_attributes") or ()
    for subject in CARRIERS:
        candidates = [attribute for attribute in attributes if SUBJECTS_BY_LABEL.get(attribute["label"]) == subject]
        if candidates:
            best_attribute = max(candidates, key=lambda attribute: attribute["score"])
            yield subject, Box(*map(float, best_attribute["box"]))


def _measure_object_speed_px_s(fields: dict[str, Any], size: FrameSize) -> float | None:
    """Returns the speed of a Frigate object along its path, or None if it has no measurable speed."""
    box_px = Box(*map(float, fields["box"]))
    is_plate = fields["label"] == PLATE_LABEL
    if not _is_valid_box(box_px, size, MIN_ATTRIBUTE_HEIGHT_PX if is_plate else MIN_HEIGHT_PX):
        return None
    path = [((float(x), float(y)), float(time_s)) for (x, y), time_s in fields["path_data"]]
    box = _normalize_box(box_px, size)
    current_point = ((box.centre[0], box.bottom), float(fields["frame_time"]))
    if current_point[1] - path[-1][1] <= MAX_PATH_AGE_S:
        steps = [(start, end) for start, end in pairwise(path) if math.dist(start[0], end[0]) >= MIN_STEP_FRACTION]
    else:
        # A parked car says nothing of those that pass, but a person who waits is a subject.
        steps = [(path[-1], current_point)] if fields["label"] == "person" else []
    if is_plate:
        max_speed_px_s = MAX_PLATE_SPEED * _measure_height_px("plate", box_px)
    else:
        max_speed_px_s = MAX_SPEED * (box_px.bottom - box_px.top)
    return _compute_median_speed_px_s(steps[-RECENT_STEP_COUNT:], size, max_speed_px_s)


def _compute_median_speed_px_s(
    steps: Sequence[tuple[PathPoint, PathPoint]], size: FrameSize, max_speed_px_s: float
) -> float | None:
    """Returns the median speed of those `steps` that are no faster than `max_speed_px_s`, or None if there is none."""
    width, height = size
    speeds_px_s = [
        math.hypot((x - start_x) * width, (y - start_y) * height) / (time_s - start_s)
        for ((start_x, start_y), start_s), ((x, y), time_s) in steps
        if time_s > start_s
    ]
    plausible_speeds_px_s = [speed_px_s for speed_px_s in speeds_px_s if speed_px_s <= max_speed_px_s]
    return median(plausible_speeds_px_s) if plausible_speeds_px_s else None


def _measure_height_px(subject: Subject, box_px: Box) -> float:
    """Returns the height of `subject`, which for a plate is derived from the width of `box_px`."""
    if subject == "plate":
        return (box_px.right - box_px.left) / PLATE_ASPECT_RATIO
    return box_px.bottom - box_px.top


def _is_valid_box(box_px: Box, size: FrameSize, min_height_px: float) -> bool:
    """Returns whether `box_px` is at least `min_height_px` high, not empty, and no larger than the frame."""
    width, height = size
    return min_height_px <= box_px.bottom - box_px.top <= height and 0 < box_px.right - box_px.left <= width


def _normalize_box(box_px: Box, size: FrameSize) -> Box:
    """Converts `box_px` from pixels to fractions of the frame."""
    width, height = size
    return Box(box_px.left / width, box_px.top / height, box_px.right / width, box_px.bottom / height)


def _remove_plate_margin(box_px: Box) -> Box:
    """Returns `box_px` without the `PLATE_BOX_MARGIN_FRACTION` that Frigate added."""
    inset_fraction = PLATE_BOX_MARGIN_FRACTION / (1 + 2 * PLATE_BOX_MARGIN_FRACTION)
    inset_x = inset_fraction * (box_px.right - box_px.left)
    inset_y = inset_fraction * (box_px.bottom - box_px.top)
    return Box(box_px.left + inset_x, box_px.top + inset_y, box_px.right - inset_x, box_px.bottom - inset_y)
