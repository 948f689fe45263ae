"""Tests what `camtuner status` and `camtuner estimator score` print for plates and faces, without a daemon."""

import json

import cv2
import pytest
import yaml

from camtuner.cli.estimator import score_images
from camtuner.cli.status import show_status
from camtuner.daemon.subject_state import save_subject_history
from camtuner.integrations.status_notes import NO_PLATE_NOTE
from camtuner.scene.subjects.model import SubjectModel
from camtuner.scene.subjects.tracks import Box, Track
from tests.sensors import SensorCamera
from tests.support import Simulation, create_camera_config


@pytest.fixture
def create_config(tmp_path, store, clock):
    """Returns a function that records a camera in `store`, and returns the path of its configuration file."""

    def create_config_file(camera, **options):
        simulation = Simulation(camera, store, clock, mode="observe")
        simulation.run(1)
        simulation.stop()
        config = create_camera_config()
        entry = {"name": config.name, "url": config.url, **options}
        config_path = tmp_path / "camtuner.yaml"
        config_path.write_text(yaml.safe_dump({"state_dir": "state", "cameras": [entry]}))
        return config_path

    return create_config_file


@pytest.fixture
def sensor_camera(street_image, clock):
    return SensorCamera(street_image, clock)


def get_notes(config_path, capsys):
    """Returns the notes that `status --json` prints for the only camera."""
    capsys.readouterr()
    show_status(config_path, as_json=True)
    return json.loads(capsys.readouterr().out)["cameras"][0]["notes"]


@pytest.mark.parametrize(("analytics", "subjects"), [(["face"], "faces"), (["person", "plate"], "plates")])
def test_status_names_locked_shutter(create_config, sensor_camera, capsys, analytics, subjects):
    config_path = create_config(sensor_camera, analytics=analytics, locked=["shutter"])
    (note,) = get_notes(config_path, capsys)
    show_status(config_path)
    assert note.startswith(f"The shutter is locked, so camtuner cannot reduce the motion blur of {subjects}.")
    assert note in capsys.readouterr().out


def test_status_names_paper_policy_before_lock(create_config, sensor_camera, capsys):
    config_path = create_config(sensor_camera, analytics=["face"], locked=["shutter"], policy="paper", writes_per_day=9)
    (note,) = get_notes(config_path, capsys)
    assert note.startswith("`policy: paper` leaves the shutter alone")


def test_status_omits_notes_for_people(create_config, sensor_camera, capsys):
    assert get_notes(create_config(sensor_camera, locked=["shutter"]), capsys) == []


def test_status_names_missing_shutter_control(create_config, camera, capsys):
    (note,) = get_notes(create_config(camera, analytics=["plate"]), capsys)
    assert "no shutter control" in note


@pytest.mark.parametrize(("subject", "expected_notes"), [("car", [NO_PLATE_NOTE]), ("plate", [])])
def test_status_reports_missing_plate(create_config, sensor_camera, store, capsys, subject, expected_notes):
    config_path = create_config(sensor_camera, analytics=["plate"])
    assert get_notes(config_path, capsys) == [NO_PLATE_NOTE]
    model = SubjectModel()
    model.add_tracks([Track(subject, 10, 0.02, (Box(0.4, 0.4, 0.5, 0.45),), (0.2, 0))], 0)
    (record,) = store.list_records()
    save_subject_history(store, record, model.history)
    assert get_notes(config_path, capsys) == expected_notes


def test_score_names_read_rate_for_plates(tmp_path, street_image, capsys):
    image_path = str(tmp_path / "street.png")
    cv2.imwrite(image_path, street_image)
    score_images([image_path], "plate")
    assert "in points of read rate" in capsys.readouterr().out
