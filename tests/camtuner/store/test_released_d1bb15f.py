"""Migration of the state in `released_d1bb15f/`.

Release d1bb15f wrote that state. Its daemon terminated without a restore, with five toy cameras in five states.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from camtuner.agent.policy_store import PolicyStore
from camtuner.core.events import EventKind, ReasonCode
from camtuner.scene.calibration import Calibration
from camtuner.store import Store
from camtuner.store.export import SettingsFile
from camtuner.store.past_settings import find_baseline_at
from tests.endurance.axis import AUTHENTICATION_OPTIONS, serve_axis_camera
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import PASSWORD, Simulation, create_camera_config, run_camtuner

RELEASED_DIRECTORY = Path(__file__).with_name("released_d1bb15f")
TUNED_VALUES = {"brightness": 30, "contrast": 100, "colour": 0, "sharpness": 100}


@pytest.fixture
def store(tmp_path):
    """A `Store` on a temporary copy of the released state."""
    with closing(Store(shutil.copytree(RELEASED_DIRECTORY / "state", tmp_path / "state"))) as opened_store:
        yield opened_store


def test_migration_preserves_camera_records(store):
    records = {record.identity.name: record for record in store.list_records()}
    pause_codes = {name: record.pause.current and record.pause.current.code for name, record in records.items()}
    assert pause_codes == {
        "gate": None,
        "barred": None,
        "held": ReasonCode.PAUSE_REQUESTED,
        "contested": ReasonCode.WRITE_CONFLICT,
        "changed": ReasonCode.BASELINE_CHANGED,
    }
    gate_record = records["gate"]
    assert gate_record.ownership.baseline == BASELINE_VALUES
    assert gate_record.ownership.values == TUNED_VALUES
    assert gate_record.ownership.is_restore_pending
    assert gate_record.budget.spent_writes > 0
    changed_record = records["changed"]
    assert changed_record.ownership.first_values == BASELINE_VALUES
    assert changed_record.ownership.baseline == BASELINE_VALUES | {"sharpness": 11}
    assert changed_record.pause.current.until_s == changed_record.saved_at_s + 1800
    assert len(records["barred"].rejections) == 1


def test_migration_preserves_journal_status_and_learnt_state(store):
    entries = store.journal.list_latest_entries(None)
    changed_record = store.find_record("changed", "")
    assert len(entries) == 39
    assert store.load_status("gate").event.kind == EventKind.HOLDING
    assert find_baseline_at(store, changed_record, entries[-1].at_s) == changed_record.ownership.baseline

    calibration_json = store.load_learnt_state(store.find_record("gate", "").identity.key, "response")
    assert Calibration.from_json(calibration_json).observations
    policy = PolicyStore(store, create_camera_config(analytics=["exposure.onnx"])).load_policy()
    assert policy.agent.experiences[0].writes > 0
    assert policy.agent.image_weights.rows.any()


def test_exported_settings_equal_migrated_records(store):
    exported_settings = SettingsFile.from_file(RELEASED_DIRECTORY / "settings.json")
    assert exported_settings == SettingsFile.from_records(store.list_records())


@pytest.mark.parametrize(("name", "camera_number", "should_tune"), [("gate", 1, True), ("held", 2, False)])
def test_daemon_completes_pending_restore_and_tunes_unless_paused(store, clock, name, camera_number, should_tune):
    camera = ToyCamera(f"A{camera_number}", values=TUNED_VALUES)
    url = f"http://127.0.0.{camera_number}:9"
    simulation = Simulation(camera, store, clock, estimate_toy_quality, name=name, url=url)
    simulation.run(1)
    assert camera.values == BASELINE_VALUES
    simulation.run(8)
    assert (EventKind.KEPT in simulation.list_event_kinds()) == should_tune


def test_restore_uses_login_from_invalid_config_when_record_has_none(store, tmp_path, monkeypatch):
    """The configured camera is restored, but the command exits with status 1 and names a camera that it could not
    restore.
    """
    monkeypatch.setenv("GATE_PASSWORD", PASSWORD)
    camera = ToyCamera("A1", values=TUNED_VALUES)
    config_path = tmp_path / "c.yaml"
    with serve_axis_camera(camera) as server:
        # The misspelt key makes the configuration invalid.
        camera_entry = {"name": "gate", "url": server.url, **AUTHENTICATION_OPTIONS, "writes_per_dya": 50}
        config_path.write_text(yaml.safe_dump({"state_dir": "state", "cameras": [camera_entry]}))
        result = run_camtuner("restore", "--config", config_path)
    assert camera.values == BASELINE_VALUES
    assert result.returncode == 1
    assert "'held'" in result.stderr
