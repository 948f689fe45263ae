"""Stored values go to the device fields that they were read from, after a control id or a serial number has changed."""

from dataclasses import replace

import pytest

from camtuner.cameras.drivers.hikvision_exposure import LEVEL_PATHS
from camtuner.control.memory import STORE_KEY, LightingMemory
from camtuner.control.memory_migration import VERSION_1_STORE_KEY
from camtuner.daemon.device_state import load_memory
from camtuner.guard.commands import Guard, IncompleteRestoreError
from camtuner.guard.recovery import create_restore_command
from camtuner.store.commands import Command
from camtuner.store.export import SettingsFile
from camtuner.store.records import BudgetRecord
from tests.camtuner.cameras.drivers.test_exposure_restore import RecorderStub, connect_camera_to_recorder
from tests.camtuner.cameras.drivers.test_hikvision_exposure import LEVEL_SECTIONS, LIMIT_SECTIONS, ExposureModeStub
from tests.camtuner.control.test_memory_migration import RELEASED_MEMORY
from tests.support import WRITE_REASON, create_camera_config

RELEASED_EXPORT = """{"version": 1, "cameras": [{"name": "gate", "model": "Hikvision ", "serial": "H71",
"owner": {"brightness": 50, "shutter": "1/1000 s", "gain": 7}, "first": {"shutter": "1/25 s", "gain": 0}}]}"""
"""An export in the format of release 0.1.0. Its shutter level is shorter than the camera's lower limit."""


@pytest.fixture
def camera():
    return ExposureModeStub("auto", LIMIT_SECTIONS)


@pytest.fixture
def create_guard(connect_driver, store, clock):
    """Returns a function that creates a guard for a stub. Each call simulates a new process."""
    return lambda stub: Guard(create_camera_config(), connect_driver(stub), store, clock)


@pytest.fixture
def level_record(camera, create_guard, monkeypatch):
    """A record and its journal entry with the level elements as `shutter` and `gain`, as release 0.1.0 had."""
    with monkeypatch.context() as patch:
        patch.setattr("camtuner.cameras.drivers.hikvision_values.select_exposure_paths", lambda *_: LEVEL_PATHS)
        return create_guard(camera).get_writer().record


def create_import_command(store):
    """Returns the command that imports an export of the current records in `store`."""
    return Command(
        "gate", "import settings", SettingsFile.from_records(store.list_records()).model_dump_json().encode()
    )


def create_restore_at_command(store, clock):
    """Returns the command that restores the baseline of the current time."""
    return create_restore_command(store, create_camera_config(), False, clock.now())


def test_released_export_is_imported_into_levels(camera, create_guard):
    create_guard(camera).execute_command(Command("gate", "import settings", RELEASED_EXPORT.encode()))
    assert camera.sections["Gain"] == "<GainLevel>7</GainLevel><GainLimit>94</GainLimit>"
    assert camera.sections["Shutter"] == LIMIT_SECTIONS["Shutter"].replace("1/25", "1/1000")


@pytest.mark.usefixtures("level_record")
@pytest.mark.parametrize("is_import", [True, False], ids=["import", "restore at"])
@pytest.mark.parametrize(("is_identified", "expected_limit"), [(False, 80), (True, 94)])
def test_earlier_baseline_goes_to_original_fields(
    camera, create_guard, store, clock, is_import, is_identified, expected_limit
):
    """The limit is part of the baseline only once the camera has been identified with its limit elements."""
    if is_identified:
        create_guard(camera).get_writer()
    command = create_import_command(store) if is_import else create_restore_at_command(store, clock)
    camera.sections["Gain"] = "<GainLevel>30</GainLevel><GainLimit>80</GainLimit>"
    create_guard(camera).execute_command(command)
    assert camera.sections["Gain"] == f"<GainLevel>0</GainLevel><GainLimit>{expected_limit}</GainLimit>"
    assert camera.sections["Shutter"] == LIMIT_SECTIONS["Shutter"]


@pytest.mark.usefixtures("level_record")
def test_older_journal_entry_restores_levels_after_record_migration(camera, create_guard, store, clock):
    entry_time_s = clock.now()
    clock.sleep(60)
    camera.sections["Gain"] = "<GainLevel>30</GainLevel><GainLimit>94</GainLimit>"
    guard = create_guard(camera)
    guard.get_writer()
    guard.execute_command(create_restore_command(store, create_camera_config(), False, entry_time_s))
    assert camera.sections["Gain"] == LIMIT_SECTIONS["Gain"]


def test_export_with_equal_shutter_limits_is_imported(camera, create_guard, store):
    camera.sections["Shutter"] = LIMIT_SECTIONS["Shutter"].replace("1/6", "1/500")
    guard = create_guard(camera)
    guard.get_writer()
    assert "imported settings" in guard.execute_command(create_import_command(store))


def test_new_limits_in_running_process_do_not_receive_levels(create_guard):
    camera = ExposureModeStub("manual", LEVEL_SECTIONS)
    guard = create_guard(camera)
    assert guard.get_writer().apply_change({"gain": 94}, *WRITE_REASON)
    camera.select_mode("auto")
    camera.sections["Gain"] += "<GainLimit>94</GainLimit>"
    guard.restore_baseline(*WRITE_REASON)
    assert camera.sections["Gain"] == LIMIT_SECTIONS["Gain"]


def test_tuned_limit_is_restored_after_mode_without_limit_elements(camera, create_guard):
    guard = create_guard(camera)
    assert guard.get_writer().apply_change({"gain": 70}, *WRITE_REASON)
    tuned_sections = dict(camera.sections)
    camera.sections |= LEVEL_SECTIONS
    camera.select_mode("manual")
    assert "only partly restored" in guard.restore_baseline(*WRITE_REASON)
    assert camera.sections["Gain"] == LEVEL_SECTIONS["Gain"]
    camera.sections = tuned_sections
    guard.restore_baseline(*WRITE_REASON)
    assert camera.sections["Gain"] == LIMIT_SECTIONS["Gain"]


@pytest.mark.parametrize("is_migrated", [False, True])
def test_restore_writes_level_when_mode_omits_limit(camera, create_guard, monkeypatch, is_migrated):
    camera.capabilities = camera.capabilities.replace("</Gain>", '<GainLimit min="0" max="100"/></Gain>')
    with monkeypatch.context() as patch:
        patch.setattr("camtuner.cameras.drivers.hikvision_values.select_exposure_paths", lambda *_: LEVEL_PATHS)
        assert create_guard(camera).get_writer().apply_change({"gain": 70}, *WRITE_REASON)
    if is_migrated:
        create_guard(camera).get_writer()
    camera.select_mode("manual")
    camera.sections["Gain"] = "<GainLevel>70</GainLevel>"
    guard = create_guard(camera)
    assert "Manual" in guard.get_writer().device.untunable_reasons["gain"]
    guard.restore_baseline(*WRITE_REASON)
    assert camera.sections["Gain"] == LEVEL_SECTIONS["Gain"]


def test_restore_at_names_hidden_controls(camera, create_guard, store, clock):
    create_guard(camera).get_writer()
    command = create_restore_at_command(store, clock)
    camera.sections |= LEVEL_SECTIONS | {"Gain": "<GainLevel>30</GainLevel>"}
    camera.select_mode("manual")
    with pytest.raises(IncompleteRestoreError, match=r"Only partly restored: .*gain 94.* could not be written"):
        create_guard(camera).execute_command(command)
    assert camera.sections["Gain"] == "<GainLevel>0</GainLevel>"
    camera.sections |= LIMIT_SECTIONS | {"Gain": "<GainLevel>0</GainLevel><GainLimit>80</GainLimit>"}
    camera.select_mode("auto")
    create_guard(camera).execute_command(command)
    assert camera.sections["Gain"] == LIMIT_SECTIONS["Gain"]


def test_trials_of_levels_are_not_loaded_for_limits(camera, create_guard, level_record, store):
    store.save_learnt_state(level_record.identity.key, VERSION_1_STORE_KEY, RELEASED_MEMORY)
    assert load_memory(store, level_record).records
    assert load_memory(store, create_guard(camera).get_writer().record).records == []


def test_ineffective_level_does_not_exclude_limit(camera, create_guard, level_record, store):
    memory = LightingMemory(ineffective_trial_counts={"gain": 9, "wdr": 9})
    store.save_learnt_state(level_record.identity.key, STORE_KEY, memory.model_dump_json().encode())
    assert load_memory(store, create_guard(camera).get_writer().record).ineffective_trial_counts == {"wdr": 9}


def test_refused_level_does_not_disable_limit(camera, create_guard, level_record, store):
    store.record_files.save(replace(level_record, budget=BudgetRecord(refused_until_s={"gain": 1e12})))
    assert create_guard(camera).get_writer().is_allowed("gain", 70)


def test_trials_of_limits_survive_restart(camera, create_guard, store):
    record = create_guard(camera).get_writer().record
    memory = load_memory(store, record)
    memory.record_effect("gain", has_effect=False)
    store.save_learnt_state(record.identity.key, STORE_KEY, memory.model_dump_json().encode())
    assert load_memory(store, create_guard(camera).get_writer().record).ineffective_trial_counts == {"gain": 1}


def test_journal_under_former_serial_is_restored(create_guard, store, clock):
    recorder = RecorderStub(channel_count=4)
    create_guard(recorder).get_writer()
    entry_time_s = clock.now()
    clock.sleep(60)
    connect_camera_to_recorder(recorder, "UID7")
    recorder.objects["Image"]["bright"] = 90
    guard = create_guard(recorder)
    guard.get_writer()
    guard.execute_command(create_restore_command(store, create_camera_config(), False, entry_time_s))
    assert recorder.objects["Image"]["bright"] == 128
