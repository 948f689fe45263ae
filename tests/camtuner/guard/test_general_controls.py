"""The guard, the store and the journal support any control that a driver publishes."""

import csv

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from camtuner.core.controls.device import Control, Device, ShutterControl
from camtuner.guard.commands import Guard
from camtuner.store.commands import Command
from camtuner.store.export import SettingsFile
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import WRITE_REASON, Simulation, create_camera_config, run_camtuner

EXPOSURE_CONTROLS = {
    "shutter": ShutterControl.from_times(["1/25 s", "1/50 s", "1/100 s"]),
    "wdr": Control(("off", "on")),
}
FULL_BASELINE_VALUES = BASELINE_VALUES | {"shutter": "1/25 s", "wdr": "off"}


class ExposureControlCamera(ToyCamera):
    """A toy camera that publishes shutter and WDR controls in addition to the image controls."""

    def identify_device(self):
        """Returns a `Device` with the image controls, and the shutter and WDR controls."""
        image_controls = {name: Control.from_range(0, 100) for name in BASELINE_VALUES}
        return Device("Exposure model", self.serial, "1", image_controls | EXPOSURE_CONTROLS)


@pytest.fixture
def tuned_camera(store, clock):
    """A camera whose shutter and WDR were changed by a process that then crashed."""
    camera = ExposureControlCamera(values=FULL_BASELINE_VALUES)
    writer = Guard(create_camera_config(), camera, store, clock).get_writer()
    writer.apply_change({"shutter": "1/100 s", "wdr": "on"}, *WRITE_REASON)
    return camera


def test_restore_after_crash_preserves_manual_shutter_change(tuned_camera, store, clock):
    assert tuned_camera.writes == [{"shutter": "1/100 s", "wdr": "on"}]
    tuned_camera.values["shutter"] = "1/50 s"
    message = Guard(create_camera_config(), tuned_camera, store, clock).restore_baseline(*WRITE_REASON)
    assert "shutter 1/50 s, WDR off" in message
    assert tuned_camera.values == FULL_BASELINE_VALUES | {"shutter": "1/50 s"}


def test_writer_rejects_unsupported_value(tuned_camera, store, clock):
    writer = Guard(create_camera_config(), tuned_camera, store, clock).get_writer()
    with pytest.raises(ValueError, match="shutter 1/60 s"):
        writer.apply_change({"shutter": "1/60 s"}, *WRITE_REASON)


def test_export_and_import_include_exposure_controls(tuned_camera, store, clock):
    exported_data = SettingsFile.from_records(store.list_records()).model_dump_json().encode()
    guard = Guard(create_camera_config(), tuned_camera, store, clock)
    guard.execute_command(Command("gate", "import settings", exported_data))
    assert tuned_camera.values == FULL_BASELINE_VALUES


def test_status_and_history_show_exposure_controls_with_units(tuned_camera, tmp_path):
    camera_entry = {"name": "gate", "url": "http://127.0.0.1:9"}
    config_path = tmp_path / "c.yaml"
    config_path.write_text(yaml.safe_dump({"state_dir": "state", "cameras": [camera_entry]}))
    for command in ("status", "history"):
        assert "shutter 1/25 to 1/100 s, WDR off to on" in run_camtuner(command, "--config", config_path).stdout

    csv_lines = run_camtuner("history", "--csv", "--config", config_path).stdout.splitlines()
    *_, last_row = csv.DictReader(csv_lines)
    assert last_row["old_shutter"] == "1/25 s"
    assert last_row["new_wdr"] == "on"
    assert last_row["code"] == "expected_gain"


def test_tuning_without_exposure_estimator_writes_only_image_controls(store, clock):
    camera = ExposureControlCamera(values=FULL_BASELINE_VALUES)
    Simulation(camera, store, clock, estimate_toy_quality).run(8)
    assert camera.writes
    assert all(written_values.keys() <= BASELINE_VALUES.keys() for written_values in camera.writes)


@given(st.lists(st.integers(-300, 300), min_size=2, unique=True).map(sorted), st.integers(0, 100))
def test_control_maps_percentage_to_nearest_supported_value(values, percent):
    target_value = values[0] + percent * (values[-1] - values[0]) / 100
    min_distance = min(abs(value - target_value) for value in values)
    assert abs(Control(values).find_nearest_value(percent) - target_value) == min_distance
