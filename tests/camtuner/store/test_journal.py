"""The journal's retention and batched reads, and the reconstruction of past settings from it."""

from contextlib import suppress

import pytest

from camtuner.cameras.base import CameraError
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.events import Event, EventKind, JournalEntry
from camtuner.guard.commands import Guard
from camtuner.store import journal
from camtuner.store.past_settings import find_settings_at
from tests.endurance.toy import BASELINE_VALUES, ToyCamera
from tests.support import WRITE_REASON, create_camera_config

TUNED_ADJUSTMENT = ImageAdjustment(40, 90, 0, 63)
DAY_S = 86400


@pytest.fixture
def small_retention_limits(monkeypatch):
    """Lowers the journal's retention limits to 6 entries and a minimum of 4 settings changes."""
    monkeypatch.setattr(journal, "RETAINED_ENTRY_COUNT", 6)
    monkeypatch.setattr(journal, "MIN_RETAINED_CHANGE_COUNT", 4)


def append_write_and_holding_entries(store, times_s):
    """Appends to the journal, at each of `times_s`, one entry that changes the settings and one that does not."""
    write_event = Event(EventKind.WRITE, *WRITE_REASON, BASELINE_VALUES, BASELINE_VALUES)
    holding_event = Event(EventKind.HOLDING, *WRITE_REASON)
    for time_s in times_s:
        store.journal.append(JournalEntry(time_s, "gate", write_event))
        store.journal.append(JournalEntry(time_s, "gate", holding_event))


def list_entry_times(store, kind):
    """Returns the times of the retained journal entries whose event has the given `kind`, in insertion order."""
    return [entry.at_s for entry in store.journal.list_latest_entries(None) if entry.event.kind == kind]


@pytest.mark.usefixtures("small_retention_limits")
def test_journal_retains_changes_for_one_year_and_limits_other_entries(store):
    times_s = [30 * DAY_S * month for month in range(40)]
    append_write_and_holding_entries(store, times_s)
    assert list_entry_times(store, EventKind.WRITE) == times_s[-13:]
    assert list_entry_times(store, EventKind.HOLDING) == times_s[-3:]


@pytest.mark.usefixtures("small_retention_limits")
def test_journal_retains_recent_changes_after_forward_clock_jump(store):
    times_s = [1, 2, 3, 9000 * DAY_S]
    append_write_and_holding_entries(store, times_s)
    assert list_entry_times(store, EventKind.WRITE) == times_s


@pytest.mark.parametrize("fault", [None, "ignores writes", "clamps values", "drops writes"])
def test_past_settings_match_actual_camera_values(store, clock, fault):
    camera = ToyCamera()
    guard = Guard(create_camera_config(), camera, store, clock)

    def write_with_fault(values):
        """Applies, clamps or ignores `values`, or raises `CameraError`, according to `fault`."""
        if fault == "drops writes":
            raise CameraError
        if fault == "clamps values":
            values = {name: min(value, 85) for name, value in values.items()}
        if fault != "ignores writes":
            camera.values |= values

    def apply_tuned_values():
        """Writes `TUNED_ADJUSTMENT` through the guard with `fault` injected, and ignores any `CameraError`."""
        camera.write_settings = write_with_fault
        with suppress(CameraError):
            guard.get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
        del camera.write_settings

    before_first_entry_s = clock.now() - 1
    actual_values_by_time = {}
    for run_step in (
        guard.get_writer,
        apply_tuned_values,
        lambda: camera.values.update(sharpness=7),
        lambda: guard.restore_baseline(*WRITE_REASON),
    ):
        run_step()
        guard.get_writer().poll_camera()
        actual_values_by_time[clock.now() + 30] = dict(camera.values)
        clock.sleep(60)

    for time_s, actual_values in actual_values_by_time.items():
        assert find_settings_at(store, "gate", time_s, clock.now()).settings == actual_values
    assert find_settings_at(store, "gate", before_first_entry_s, clock.now()).settings is None


@pytest.fixture
def tuned_camera_and_guard(store, clock):
    """A camera that was tuned one hour ago, and the guard that tuned it."""
    camera = ToyCamera()
    guard = Guard(create_camera_config(), camera, store, clock)
    guard.get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    clock.sleep(3600)
    return camera, guard


def test_past_settings_report_tuned_values_until_camera_reboot_is_detected(store, clock, tuned_camera_and_guard):
    camera, guard = tuned_camera_and_guard
    guard.mark_contact_lost()
    camera.values = dict(BASELINE_VALUES)
    guard.get_writer().poll_camera()
    past_settings = find_settings_at(store, "gate", clock.now() - 60, clock.now())
    assert past_settings.settings == TUNED_ADJUSTMENT._asdict()
    assert "may have come sooner" in past_settings.why


@pytest.mark.parametrize("wall_offset_s", [-1e9, 1e9])
def test_past_settings_ignore_entry_with_wrong_time_and_warn(store, clock, tuned_camera_and_guard, wall_offset_s):
    _, guard = tuned_camera_and_guard
    guard.get_writer().apply_change(TUNED_ADJUSTMENT._replace(contrast=80)._asdict(), *WRITE_REASON)
    clock.wall_offset_s = wall_offset_s
    guard.restore_baseline(*WRITE_REASON)
    past_settings = find_settings_at(store, "gate", clock.now_s - 60, clock.now_s)
    assert past_settings.settings == TUNED_ADJUSTMENT._asdict()
    assert "clock has jumped" in past_settings.why


def test_past_settings_find_renamed_camera_by_old_and_new_name(store, clock, tuned_camera_and_guard):
    """The old name refers to the camera that had it at the queried time, even if another camera has it now."""
    camera, _ = tuned_camera_and_guard
    store.reserve_device("", "gate")  # An empty serial releases the reservation.
    Guard(create_camera_config(name="renamed"), camera, store, clock).get_writer().poll_camera()
    Guard(create_camera_config(), ToyCamera("B2"), store, clock).get_writer().poll_camera()
    for name in ("gate", "renamed"):
        assert find_settings_at(store, name, clock.now() - 60, clock.now()).serial == "A1"


def test_iter_entries_reads_whole_journal_in_batches(store, monkeypatch):
    monkeypatch.setattr(journal, "READ_BATCH_SIZE", 3)
    for index in range(20):
        camera_name = "ab"[index % 2]
        event = Event(EventKind.WRITE, None, "", new={f"control {index % 2}": index})
        store.journal.append(JournalEntry(index, camera_name, event))
    store.database.query("DELETE FROM journal WHERE id BETWEEN 5 AND 12")
    for camera_name in (None, "a"):
        assert list(store.journal.iter_entries(camera_name)) == store.journal.list_latest_entries(camera_name)
    assert store.journal.get_control_ids("b") == {"control 1"}
