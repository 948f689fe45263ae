"""Tests the part of `camtuner check` that compares the size of plates and faces with the minimum."""

import json

import pytest

from camtuner.config.loading import load_config
from camtuner.daemon.subject_state import load_subject_history
from camtuner.scene.subjects.model import SubjectRecord
from camtuner.tools.check import subject_sizes
from camtuner.tools.check.subject_sizes import MIN_SIZES_PX, check_subject_sizes
from tests.frigate import PERSON_NAME, PLATE_TEXT, FakeFrigate
from tests.mosquitto import Mosquitto
from tests.support import run_camtuner, start_camtuner, wait_until

DETECT_SECTION = {"width": 1000, "height": 500}
FRAME_SIZE = (500, 250)


@pytest.fixture
def frigate():
    """Yields a fake Frigate that recognises plates and faces on the camera "gate"."""
    with FakeFrigate() as server:
        server.config |= {"lpr": {"enabled": True}, "face_recognition": {"enabled": True}}
        server.add("gate", detect=DETECT_SECTION, objects={"track": ["person", "car"]})
        yield server


@pytest.fixture
def check_size(frigate, write_config):
    """A function that returns the `SubjectSize` of one analytic on the camera "gate"."""

    def check_analytic(analytic):
        """Writes a configuration with `analytic` and Frigate, and checks it."""
        _, config_path = write_config({"frigate": {"url": frigate.url}}, analytics=analytic)
        config = load_config(config_path)
        (size,) = check_subject_sizes(config, config_path, config.cameras[0], FRAME_SIZE)
        return size

    return check_analytic


def create_event(label, width, attributes=None):
    """Returns a stored event whose box has `width`. `attributes` maps a label to the width and height of its box."""
    attribute_entries = [{"label": name, "box": [0.4, 0.4, *size]} for name, size in (attributes or {}).items()]
    return {"id": "1", "label": label, "data": {"box": [0.3, 0.3, width, 0.4], "attributes": attribute_entries}}


def test_plate_width_is_median_of_events_in_detect_stream(frigate, check_size):
    frigate.events = [create_event("car", 0.5, {"license_plate": (width, 0.03)}) for width in (0.02, 0.03, 0.2)]
    size = check_size("plate")
    assert size.measured_px == 30
    assert size.source == "frigate_events"
    assert size.is_too_small is True
    assert f"needs {MIN_SIZES_PX['plate']}." in size.message
    assert f"`detect.width` of at least {1000 * MIN_SIZES_PX['plate'] // 30}" in size.message


def test_face_height_above_minimum_needs_no_remedy(frigate, check_size):
    frigate.events = [create_event("person", 0.2, {"face": (0.01, 0.16)})]
    size = check_size("face")
    assert size.measured_px == 80
    assert size.is_too_small is False
    assert "Zoom" not in size.message


def test_carrier_box_proves_only_that_plates_are_too_small(frigate, check_size):
    frigate.events = [create_event("car", 0.09)]
    assert "at most about 30 px wide" in check_size("plate").message

    frigate.events = [create_event("car", 0.5)]
    size = check_size("plate")
    assert size.measured_px is None
    assert f"not measured yet. They must be at least {MIN_SIZES_PX['plate']} px wide" in size.message


def test_face_height_is_inferred_from_measured_people(write_config, monkeypatch):
    record = SubjectRecord(subject="person", source="bursts", time_s=0, speed=1, height=0.1, boxes=[(0, 0, 1, 1)])
    monkeypatch.setattr(subject_sizes, "_load_subject_records", lambda *_: [record])
    _, config_path = write_config(analytics="face")
    config = load_config(config_path)
    (size,) = check_subject_sizes(config, config_path, config.cameras[0], (960, 540))
    assert size.source == "history_carriers"
    assert "Faces are about 12 px high" in size.message
    assert "too few pixels" in size.message


def test_verdict_is_conditional_if_frigate_is_not_recogniser(frigate, check_size):
    """The recogniser may get more pixels than camtuner's frames have."""
    frigate.config["lpr"] = {"enabled": False}
    frigate.events = [create_event("car", 0.5, {"license_plate": (0.05, 0.03)})]
    size = check_size("plate")
    assert size.measured_px == 25
    assert size.is_too_small is None
    assert f"full-size stream, at least {20 * MIN_SIZES_PX['plate']} px wide" in size.message


def test_malformed_events_leave_size_unmeasured(frigate, check_size):
    frigate.events = [{"id": "1", "data": {"box": "wide"}}]
    assert check_size("face").measured_px is None


def test_check_reports_plates_that_daemon_received_over_mqtt(frigate, write_config, store, tmp_path):
    """The stored history takes precedence over Frigate's events. No plate text or name is printed or stored."""
    frigate.events = [create_event("car", 0.5, {"license_plate": (0.2, 0.03)}) | {"camera": "yard"}]
    car = {"id": "1", "camera": "gate", "label": "car", "stationary": False, "frame_time": 2, "box": [9, 9, 209, 109]}
    car["path_data"] = [[[0.3, 0.2], 1], [[0.1, 0.2], 2]]
    car["recognized_license_plate"] = [PLATE_TEXT, 0.9]
    plate_read = {"type": "lpr", "id": "1", "camera": "gate", "plate": PLATE_TEXT, "name": PERSON_NAME}
    plate_read["plate_box"] = [50, 80, 83, 91]

    def publish_until_stored():
        """Publishes the car and its plate, and returns whether the daemon has stored a plate."""
        listener.publish("frigate/events", json.dumps({"type": "update", "after": car}))
        listener.publish("frigate/tracked_object_update", json.dumps(plate_read))
        histories = [load_subject_history(store, record) for record in store.list_records()]
        return any(record.subject == "plate" for history in histories for record in history.records)

    with Mosquitto(tmp_path) as broker, broker.connect_listener() as listener:
        sections = {"mqtt": broker.section, "frigate": {"url": frigate.url}}
        config_options = write_config(sections, analytics="plate", mode="observe")
        with start_camtuner("run", *config_options) as daemon:
            wait_until(publish_until_stored)
            daemon.terminate()
            daemon_output, _ = daemon.communicate()
        text_result = run_camtuner("check", *config_options)
        json_result = run_camtuner("check", *config_options, "--json")
    (size,) = json.loads(json_result.stdout)[0]["subject_sizes"]
    assert size["source"] == "history"
    assert "gate: Plates are 30 px wide in Frigate's 1000x500 detect stream" in text_result.stdout
    assert text_result.returncode == 0

    stored_bytes = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir() if path.is_file())
    for private_text in (PLATE_TEXT, PERSON_NAME):
        assert private_text.encode() not in stored_bytes
        assert private_text not in daemon_output + json_result.stdout
