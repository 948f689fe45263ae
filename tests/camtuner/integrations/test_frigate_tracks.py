"""Tests the extraction of tracks, masks and zones from Frigate's events and configuration."""

import json
import math
import time
from types import SimpleNamespace

import pytest

from camtuner.integrations.frigate.areas import parse_areas
from camtuner.integrations.frigate.movement import PLATE_READ_TIMEOUT_S, FrigateMotionTracker
from camtuner.scene.subjects.model import SubjectModel
from tests.frigate import PERSON_NAME, PLATE_TEXT, parse_frigate_config

DETECT_SECTION = {"width": 1000, "height": 500}
TRIANGLE_TEXT = "0,0,0.5,0,0.5,1"
TRIANGLE = ((0, 0), (0.5, 0), (0.5, 1))
PLATE_BOX = [200, 370, 294, 410]
"""A plate that is 94 pixels wide, so its height is 20 pixels whatever that of the box."""
PLATE_ATTRIBUTE = {"label": "license_plate", "score": 0.8, "box": PLATE_BOX}


def create_tracker(**camera_options):
    """Returns a `FrigateMotionTracker` that knows the camera "gate", with `camera_options` in its configuration."""
    tracker = FrigateMotionTracker()
    tracker.topic_prefix = "frigate"
    config = {"lpr": {"enabled": True}, "cameras": {"gate": {"detect": DETECT_SECTION, **camera_options}}}
    tracker.tracks.set_cameras(parse_frigate_config(config).cameras)
    return tracker


def extract_plate_read_tracks(tracker, left_px=200, **field_overrides):
    """Passes one `lpr` update to `tracker`, and returns its tracks. The plate is 100 px wide, plus the margin."""
    update = {"type": "lpr", "id": "1", "camera": "gate", "name": PERSON_NAME, "plate": PLATE_TEXT, "timestamp": 10.0}
    update["plate_box"] = [left_px, 370, left_px + 110, 392]
    tracker.handle_message("frigate/tracked_object_update", json.dumps(update | field_overrides).encode())
    return tracker.tracks.pop_tracks("gate")


def extract_tracks(tracker=None, **field_overrides):
    """Passes one MQTT event to `tracker` or a new one, and returns the tracks that it extracts.

    Without `field_overrides`, the event describes a person who is 100 pixels tall and moves at 60 pixels per second.
    """
    tracker = tracker or create_tracker()
    default_fields = {
        "id": "1",
        "camera": "gate",
        "label": "person",
        "stationary": False,
        "frame_time": 2.2,
        "box": [201, 300, 241, 400],
        "path_data": [[[0.1, 0.8], 0.0], [[0.101, 0.8], 0.2], [[0.161, 0.8], 1.2], [[0.221, 0.8], 2.2]],
    }
    event = {"type": "update", "after": default_fields | field_overrides}
    tracker.handle_message("frigate/events", json.dumps(event).encode())
    return tracker.tracks.pop_tracks("gate")


def test_track_speed_uses_path_and_box_height():
    """A Frigate event yields one track with its object ID, its height as a fraction of the frame width, and its speed
    along the path in box heights per second.
    """
    (track,) = extract_tracks()
    assert track.speed == pytest.approx(0.6)
    assert track.height == pytest.approx(0.1)
    assert track.object_id == "1"


def test_track_speed_excludes_stop_within_path():
    path_data = [[[0.04, 0.8], 0], [[0.1, 0.8], 1], [[0.16, 0.8], 40], [[0.22, 0.8], 41]]
    (track,) = extract_tracks(path_data=path_data, frame_time=41)
    assert track.speed == pytest.approx(0.6)


def test_track_speed_uses_box_position_for_slow_object():
    (track,) = extract_tracks(frame_time=12.2, box=[241, 300, 281, 400])
    assert track.speed == pytest.approx(0.04)


@pytest.mark.parametrize(
    "field_overrides",
    [
        {"label": "car", "frame_time": 60},
        {"label": "dog"},
        {"false_positive": True},
        {"camera": "yard"},
        {"path_data": None},
        {"path_data": []},
        {"path_data": [[[0.1, 0.8], 2.0], [[0.3, 0.8], 2.0]]},
        {"path_data": [[[math.nan, 0.8], 1.0], [[0.3, 0.8], 2.0]]},
        {"box": [0, 0, 0, 0]},
        {"box": [0, 0, math.inf, 100]},
        {"box": "wide"},
    ],
    ids=str,
)
def test_unusable_event_yields_no_track(field_overrides):
    assert extract_tracks(**field_overrides) == []


def test_plate_attribute_has_own_size_and_carrier_speed():
    """Of two plates the higher-scoring one is used, and the subject model keeps it apart from its car."""
    attributes = [PLATE_ATTRIBUTE | {"score": 0.7, "box": [0, 0, 47, 10]}, PLATE_ATTRIBUTE]
    tracks = extract_tracks(label="car", current_attributes=attributes, recognized_license_plate=[PLATE_TEXT, 0.9])
    _, plate_track = tracks
    assert plate_track.height == pytest.approx(0.02)
    assert plate_track.speed == pytest.approx(3.0)
    assert plate_track.boxes == ((0.2, 0.74, 0.294, 0.82),)
    assert SubjectModel().add_tracks(tracks, 0.0) == ["car", "plate"]
    assert PLATE_TEXT not in repr(tracks)


def test_face_attribute_has_own_size_and_carrier_speed():
    attributes = [{"label": "amazon", "score": 0.9, "box": [210, 340, 230, 350]}]
    attributes.append({"label": "face", "score": 0.8, "box": [215, 300, 227, 315]})
    _, face_track = extract_tracks(current_attributes=attributes, sub_label=[PERSON_NAME, 0.9])
    assert face_track.subject == "face"
    assert face_track.height == pytest.approx(0.015)
    assert face_track.speed == pytest.approx(4.0)


def test_motorcycle_yields_only_plate_track():
    (track,) = extract_tracks(label="motorcycle", current_attributes=[PLATE_ATTRIBUTE])
    assert track.subject == "plate"


def test_parked_car_yields_no_plate_track():
    tracker = create_tracker(objects={"track": ["car"]})
    extract_tracks(tracker, label="car")
    assert extract_tracks(tracker, label="car", frame_time=60, current_attributes=[PLATE_ATTRIBUTE]) == []
    assert extract_plate_read_tracks(tracker) == []


@pytest.mark.parametrize(("duration_s", "expected_speed"), [(0.2, 50), (0.05, 200)])
def test_lpr_camera_object_yields_plate_track(duration_s, expected_speed):
    """A plate may be faster than any car in heights per second, up to the limit of the subject model."""
    tracker = create_tracker(type="lpr", objects={"track": ["license_plate"]})
    path_data = [[[0.047, 0.82], 2.2 - duration_s], [[0.247, 0.82], 2.2]]
    (track,) = extract_tracks(tracker, label="license_plate", box=PLATE_BOX, path_data=path_data)
    assert track.speed == pytest.approx(expected_speed)
    assert SubjectModel().add_tracks([track], 0.0) == ["plate"]
    assert tracker.has_motion("gate")
    assert extract_plate_read_tracks(tracker) == []  # The update repeats the event's box.


def test_plate_read_uses_speed_of_vehicle_with_same_id():
    tracker = create_tracker(objects={"track": ["car"]})
    (car_track,) = extract_tracks(tracker, label="car")
    assert extract_plate_read_tracks(tracker, id="2") == []
    (plate_track,) = extract_plate_read_tracks(tracker)
    assert plate_track.height == pytest.approx(0.1 / 4.7)
    assert plate_track.speed == pytest.approx(0.6 * 4.7)
    assert plate_track.object_id != car_track.object_id


def test_lpr_camera_without_objects_uses_successive_plate_reads(monkeypatch):
    """The reads give both the speed and the motion state, which expires without an end message."""
    tracker = create_tracker(type="lpr", objects={"track": []})
    assert extract_plate_read_tracks(tracker) == []
    assert tracker.has_motion("gate")
    assert extract_plate_read_tracks(tracker, left_px=202, timestamp=10.2) == []
    (track,) = extract_plate_read_tracks(tracker, left_px=400, timestamp=10.4)
    assert track.speed == pytest.approx(5 * 4.7)

    after_timeout_s = time.monotonic() + PLATE_READ_TIMEOUT_S + 1
    fake_time_module = SimpleNamespace(monotonic=lambda: after_timeout_s)
    monkeypatch.setattr("camtuner.integrations.frigate.movement.time", fake_time_module)
    assert not tracker.has_motion("gate")


@pytest.mark.parametrize(
    "field_overrides",
    [{"type": "face"}, {"plate_box": None}, {"plate_box": [0, 0, math.nan, 9]}, {"camera": 1}],
    ids=str,
)
def test_unusable_update_yields_no_track_and_keeps_motion(field_overrides):
    tracker = create_tracker(objects={"track": ["car"]})
    extract_tracks(tracker, label="car")
    assert extract_plate_read_tracks(tracker, **field_overrides) == []
    assert tracker.has_motion("gate")


@pytest.mark.parametrize(
    "mask",
    [
        TRIANGLE_TEXT,
        [TRIANGLE_TEXT, "", "1,2,x"],
        ["0,0", "0.5,0", "0.5,1"],
        "0,0,500,0,500,500",
        {"a": {"coordinates": TRIANGLE_TEXT}, "b": None, "c": {"coordinates": "0,0,1,0,1,1", "enabled": False}},
    ],
    ids=["string", "list", "vertices", "pixels", "mapping"],
)
def test_parse_areas_accepts_each_mask_format(mask):
    areas = parse_areas({"detect": DETECT_SECTION, "motion": {"mask": mask}})
    assert areas["person"].motion_masks == (TRIANGLE,)


def test_zones_and_masks_apply_by_label():
    zones = {"drive": {"coordinates": TRIANGLE_TEXT, "objects": ["car"]}}
    areas = parse_areas({"zones": zones, "objects": {"filters": {"person": {"mask": TRIANGLE_TEXT}}}})
    assert areas["car"].zones == (TRIANGLE,)
    assert areas["car"].object_masks == ()
    assert areas["person"].zones == ()
    assert areas["person"].object_masks == (TRIANGLE,)
    assert areas["plate"] == areas["car"]
    assert areas["face"] == areas["person"]


def test_lpr_camera_uses_zones_and_masks_of_plate_label():
    zones = {"lane": {"coordinates": TRIANGLE_TEXT, "objects": ["license_plate"]}}
    filters = {"license_plate": {"mask": TRIANGLE_TEXT}, "car": {"mask": "0,0,1,0,1,1"}}
    areas = parse_areas({"type": "lpr", "zones": zones, "objects": {"filters": filters}})
    assert areas["plate"].zones == (TRIANGLE,)
    assert areas["plate"].object_masks == (TRIANGLE,)
