"""The daemon reports, and a restore follows, controls that the camera's mode removes or excludes."""

import json
from dataclasses import replace

import pytest
import yaml

from camtuner.cameras.base import UnreadableSettingsError
from camtuner.core.events import ReasonCode
from camtuner.daemon.device_changes import IDENTIFICATION_INTERVAL_S
from camtuner.guard.commands import Guard, IncompleteRestoreError
from camtuner.store.commands import Command
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import WRITE_REASON, Simulation, create_camera_config, run_camtuner

MODE_REASON = "The exposure mode is Manual. Select Auto."


class ModalCamera(ToyCamera):
    """A toy camera that, like a driver, reads only the controls that were present at its latest identification."""

    def __init__(self):
        super().__init__()
        self.hidden_controls = set()
        self.untunable_reasons = {}
        self._identified_controls = set()

    def identify_device(self):
        """Returns a `Device` with `untunable_reasons`, and without `hidden_controls`."""
        device = super().identify_device()
        self._identified_controls = device.controls.keys() - self.hidden_controls
        controls = {name: control for name, control in device.controls.items() if name in self._identified_controls}
        return replace(device, controls=controls, untunable_reasons=self.untunable_reasons)

    def get_signature(self):
        """Returns a digest of the mode, which is an image field that camtuner never writes."""
        return "manual" if self.hidden_controls else "auto"

    def read_settings(self):
        """Returns the identified controls' values. Raises `UnreadableSettingsError` if one is now hidden."""
        if self._identified_controls & self.hidden_controls:
            raise UnreadableSettingsError
        return {name: value for name, value in self.values.items() if name in self._identified_controls}


@pytest.fixture
def camera():
    return ModalCamera()


@pytest.fixture
def guard(camera, store, clock):
    """The guard of a camera whose sharpness was hidden after it and the contrast were tuned."""
    guard = Guard(create_camera_config(), camera, store, clock)
    guard.get_writer().apply_change({"contrast": 70, "sharpness": 80}, *WRITE_REASON)
    camera.hidden_controls = {"sharpness"}
    camera.untunable_reasons = {"sharpness": MODE_REASON}
    return guard


def list_mode_messages(simulation):
    """Returns the text of each journalled event about the exposure mode."""
    return [entry.event.reason for entry in simulation.entries if entry.event.code == ReasonCode.EXPOSURE_MODE]


def test_first_restore_writes_available_controls_and_reports_hidden_control(camera, guard):
    with pytest.raises(IncompleteRestoreError, match=f"only partly restored.*no longer shows sharpness.*{MODE_REASON}"):
        guard.execute_command(Command("gate", "restore"))
    assert camera.values["contrast"] == BASELINE_VALUES["contrast"]


def test_restore_finds_control_that_has_reappeared(camera, guard):
    guard.restore_baseline(*WRITE_REASON)
    camera.hidden_controls = set()
    guard.execute_command(Command("gate", "restore"))
    assert camera.values == BASELINE_VALUES


def test_restore_first_reports_hidden_control_until_written(camera, store, clock):
    guard = Guard(create_camera_config(), camera, store, clock)
    writer = guard.get_writer()
    camera.values.update(contrast=70, sharpness=80)
    writer.poll_camera()
    camera.hidden_controls = {"sharpness"}
    command = Command("gate", "restore first")
    with pytest.raises(IncompleteRestoreError, match=f"sharpness {BASELINE_VALUES['sharpness']} could not be written"):
        guard.execute_command(command)
    assert camera.values == BASELINE_VALUES | {"sharpness": 80}
    camera.hidden_controls = set()
    guard.execute_command(command)
    assert camera.values == BASELINE_VALUES


def test_daemon_restores_control_that_has_reappeared(camera, guard, store, clock):
    simulation = Simulation(camera, store, clock, estimate_toy_quality, mode="observe")
    simulation.run(2)
    camera.hidden_controls = set()
    clock.sleep(IDENTIFICATION_INTERVAL_S)
    simulation.run(2)
    assert camera.values == BASELINE_VALUES


def test_excluded_control_is_not_tuned(camera, store, clock):
    camera.untunable_reasons = {"contrast": MODE_REASON}
    Simulation(camera, store, clock, estimate_toy_quality).run(8)
    assert camera.writes
    assert all("contrast" not in values for values in camera.writes)


def test_each_mode_change_is_logged_once(camera, store, clock):
    simulation = Simulation(camera, store, clock, estimate_toy_quality, mode="observe")
    simulation.run(2)
    for reasons in ({"contrast": MODE_REASON, "colour": MODE_REASON}, {}):
        camera.untunable_reasons = reasons
        for _ in range(2):
            clock.sleep(IDENTIFICATION_INTERVAL_S)
            simulation.run(2)
    expected_messages = [MODE_REASON, "The camera's mode no longer prevents the tuning of contrast and colour."]
    assert list_mode_messages(simulation) == expected_messages


def test_status_json_has_mode_note(camera, store, clock, tmp_path):
    camera.untunable_reasons = {"shutter": MODE_REASON, "gain": MODE_REASON}
    Guard(create_camera_config(), camera, store, clock).get_writer()
    config_path = tmp_path / "camtuner.yaml"
    camera_entry = {"name": "gate", "url": "http://127.0.0.1:9"}
    config_path.write_text(yaml.safe_dump({"state_dir": "state", "cameras": [camera_entry]}))
    status = json.loads(run_camtuner("status", "--json", "--config", config_path).stdout)
    assert status["cameras"][0]["notes"] == [MODE_REASON]


def test_stop_does_not_report_reappeared_control(camera, guard, store, clock):
    simulation = Simulation(camera, store, clock, estimate_toy_quality, mode="observe")
    simulation.run(2)
    camera.hidden_controls = set()
    simulation.entries.clear()
    simulation.session.close()
    assert camera.values == BASELINE_VALUES
    assert ReasonCode.TUNED_VALUES_DISPLACED not in [entry.event.code for entry in simulation.entries]
