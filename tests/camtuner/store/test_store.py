"""How the store handles corrupt files, newer formats, file ownership and cached records."""

import os
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.events import EventKind
from camtuner.guard.commands import Guard
from camtuner.store import Store, StoreError
from camtuner.store.database import DATABASE_FILE_NAME
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import WRITE_REASON, Simulation, create_camera_config

TUNED_ADJUSTMENT = ImageAdjustment(40, 90, 0, 63)


@pytest.fixture
def tuned_camera(store, clock):
    """A camera that a daemon tuned before it terminated without a restore."""
    camera = ToyCamera()
    writer = Guard(create_camera_config(), camera, store, clock).get_writer()
    writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    store.close()
    return camera


def test_store_rejects_newer_database_version(store):
    store.database.query("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer camtuner"):
        Store(store.directory.path).database.check_connection()


def test_corrupt_database_is_backed_up_and_tuning_continues(tuned_camera, store, clock):
    (store.directory.path / DATABASE_FILE_NAME).write_bytes(b"rubbish" * 1000)
    with store.directory.try_lock():
        simulation = Simulation(tuned_camera, store, clock, estimate_toy_quality)
        simulation.run(1)
        assert tuned_camera.values == BASELINE_VALUES
        simulation.run(5)
    assert EventKind.KEPT in simulation.list_event_kinds()
    assert "was damaged" in store.journal.list_latest_entries(None)[0].event.reason
    assert [path.read_bytes() for path in store.directory.path.glob("*.damaged-*")] == [b"rubbish" * 1000]


def test_unreadable_policy_is_backed_up(store, clock):
    store.save_learnt_state("gate", "dyna policy for exposure", b"rubbish")
    simulation = Simulation(ToyCamera(), store, clock, estimate_toy_quality)
    simulation.run(3)
    assert EventKind.KEPT in simulation.list_event_kinds()
    assert store.load_learnt_state("gate", "unreadable dyna policy for exposure") == b"rubbish"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_baseline_survives_corruption_of_any_single_file(tuned_camera, store, clock, tmp_path_factory, data):
    copy_directory = tmp_path_factory.mktemp("copy")
    state_paths = sorted(store.directory.path.iterdir())
    for path in state_paths:
        (copy_directory / path.name).write_bytes(path.read_bytes())

    corrupt_path = copy_directory / data.draw(st.sampled_from(state_paths)).name
    original_bytes = corrupt_path.read_bytes()
    offset = data.draw(st.integers(0, len(original_bytes) - 1))
    truncated_bytes = original_bytes[:offset]
    bit_flipped_bytes = truncated_bytes + bytes([original_bytes[offset] ^ 1]) + original_bytes[offset + 1 :]
    edited_bytes = original_bytes.replace(b"52", b"12")  # The baseline contrast is 52.
    corrupt_path.write_bytes(data.draw(st.sampled_from([bit_flipped_bytes, truncated_bytes, edited_bytes])))

    camera = ToyCamera(values=tuned_camera.values)
    with closing(Store(copy_directory)) as corrupt_store, suppress(StoreError):
        Guard(create_camera_config(), camera, corrupt_store, clock).restore_baseline(*WRITE_REASON)
    assert camera.values == BASELINE_VALUES


def test_tuned_values_do_not_become_baseline_when_both_record_copies_are_corrupt(tuned_camera, store, clock):
    for path in store.directory.path.glob("camera-*"):
        path.write_text("{}")
    event = Simulation(tuned_camera, store, clock, estimate_toy_quality).run(5)
    assert "settings import" in event.reason
    assert len(tuned_camera.writes) == 1
    assert store.list_records() == []


def test_file_written_by_root_inherits_directory_owner(store):
    if os.geteuid():
        pytest.skip("Changing the owner of a directory requires root.")
    os.chown(store.directory.path, 1234, 1234)
    store.directory.write_file("file", b"")
    assert (store.directory.path / "file").stat().st_uid == 1234


def test_directory_creation_error_names_state_dir_option(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="state_dir"):
        Store(tmp_path / "file" / "state")


def test_record_is_parsed_again_only_after_file_change(tuned_camera, store):
    (record,) = store.list_records()
    assert store.list_records()[0] is record
    renamed_record = replace(record, identity=replace(record.identity, name="renamed"))
    with closing(Store(store.directory.path)) as other_store:
        other_store.record_files.save(renamed_record)
    assert store.list_records() == [renamed_record]
