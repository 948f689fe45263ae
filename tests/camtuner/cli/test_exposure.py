"""Tests of how the commands show and restore exposure settings that a real daemon has tuned at night."""

import csv

import pytest

from tests.daemons import kill_after_first_kept_change, run_json
from tests.support import run_camtuner
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import WEATHERS


@pytest.fixture
def foggy_camera(static_footage):
    """Returns a virtual camera with exposure controls and a night scene, which replaces the one that `write_config`
    serves.
    """
    return VirtualCamera(static_footage, WEATHERS["night"], sensor=Sensor(delay_s=0, settle_s=0))


def test_tuned_shutter_is_reported_and_restored_after_kill(foggy_camera, write_config, tmp_path):
    """`check` warns about the slow shutter beforehand, and `settings import` can restore it afterwards too."""
    config_options = write_config()
    check_output = run_camtuner("check", *config_options).stdout
    assert "gate: The shutter may reach 1/6 s, which smears a walker at night." in check_output
    assert foggy_camera.exposure == Exposure()

    kill_after_first_kept_change(foggy_camera, tmp_path / "state", *config_options)
    (camera_status,) = run_json("status", *config_options)["cameras"]
    assert camera_status["owner"]["shutter"] == "1/6 s"
    assert foggy_camera.exposure.shutter_s < 0.06
    assert "shutter 1/6 to 1/" in run_camtuner("history", *config_options).stdout
    history_rows = csv.DictReader(run_camtuner("history", "--csv", *config_options).stdout.splitlines())
    assert "1/6 s" in [row["old_shutter"] for row in history_rows]
    assert "shutter 1/" in run_camtuner("qtable", "show", *config_options).stdout

    exported_path = tmp_path / "exported.json"
    assert run_camtuner("settings", "export", exported_path, *config_options).returncode == 0
    assert "shutter 1/6 s" in run_camtuner("restore", *config_options).stdout
    assert foggy_camera.exposure._replace(shutter_s=1 / 6) == Exposure()

    foggy_camera.set_exposure(Exposure(0.01))
    assert run_camtuner("settings", "import", exported_path, *config_options).returncode == 0
    assert foggy_camera.exposure.shutter_s == pytest.approx(1 / 6, abs=1e-6)

    edited_path = tmp_path / "edited.json"
    edited_path.write_text(exported_path.read_text().replace("1/6 s", "0.04").replace("off", "OFF"))
    assert "shutter 1/25 s" in run_camtuner("settings", "import", edited_path, *config_options).stdout


@pytest.mark.parametrize(
    ("ranges", "expected_message"),
    [
        ({"shutter": ["fast", "1/30"]}, "like 1/30"),
        ({"shutter": [30, 120]}, "in seconds"),
        ({"wdr": [0, 1]}, "off and on"),
    ],
)
def test_check_rejects_invalid_exposure_range(write_config, ranges, expected_message):
    result = run_camtuner("check", *write_config(ranges=ranges))
    assert result.returncode == 2
    assert expected_message in result.stderr
