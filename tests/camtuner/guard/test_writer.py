"""The guard's writes, undos and restores under faults, manual changes, limits and the write budget."""

import itertools
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.cameras.base import CameraError
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.events import ReasonCode
from camtuner.guard.budget import MAX_BURST_WRITE_COUNT, WriteBudget
from camtuner.guard.commands import Guard
from camtuner.guard.recovery import create_restore_command
from camtuner.guard.writer import WriteIgnoredError
from camtuner.store import Store, StoreError
from camtuner.store.commands import Command
from camtuner.store.past_settings import find_baseline_at
from camtuner.store.records import BudgetRecord
from tests.support import WRITE_REASON, create_camera_config

BASELINE_ADJUSTMENT = ImageAdjustment(39, 62, 0, 63)
TUNED_ADJUSTMENT = ImageAdjustment(80, 90, 0, 63)


@pytest.fixture
def create_guard(camera, store, clock):
    """Sets the camera to its baseline, and returns a function that creates a new `Guard`, as a new process would.

    The function's keyword arguments are camera options.
    """
    camera.virtual.settings = BASELINE_ADJUSTMENT
    return lambda **options: Guard(create_camera_config(**options), camera, store, clock)


def clamp_writes(camera, max_value):
    """Makes `camera` silently reduce every written value above `max_value` to `max_value`."""
    original_write = camera.write_settings

    def write_clamped_values(values):
        """Writes `values` to the camera, with each one limited to `max_value`."""
        original_write({control: min(value, max_value) for control, value in values.items()})

    camera.write_settings = write_clamped_values


def test_baseline_and_journal_entry_are_saved_before_write_is_sent(create_guard, camera, store):
    writer = create_guard().get_writer()
    camera.failing.add("write")
    with pytest.raises(CameraError):
        writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    assert store.list_records()[0].ownership.baseline == BASELINE_ADJUSTMENT._asdict()
    assert store.journal.list_latest_entries("gate", 1)[0].event.new == TUNED_ADJUSTMENT._asdict()


@pytest.mark.parametrize("failing_call", ["write", "reply to write", None])
def test_new_process_restores_baseline_after_interrupted_write(create_guard, camera, failing_call):
    writer = create_guard().get_writer()
    camera.failing.add(failing_call)
    with suppress(CameraError):
        writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.failing.clear()
    create_guard().restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


def test_restore_reverts_delayed_write(create_guard, camera):
    """A failed write that takes effect later is not taken for a manual change: a new guard reverts it."""
    writer = create_guard().get_writer()
    camera.failing.add("write")
    with pytest.raises(CameraError):
        writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    with pytest.raises(CameraError):
        writer.restore_baseline(*WRITE_REASON)
    camera.failing.clear()
    writer.poll_camera()
    camera.virtual.settings = TUNED_ADJUSTMENT
    create_guard().restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


@pytest.mark.parametrize("should_restart", [False, True])
def test_restore_reverts_write_delayed_past_undo(create_guard, camera, should_restart):
    guard = create_guard()
    camera.failing.add("write")
    with pytest.raises(CameraError):
        guard.get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.failing.clear()
    guard.get_writer().undo_change(*WRITE_REASON)
    camera.virtual.settings = TUNED_ADJUSTMENT
    if should_restart:
        guard = create_guard()
    guard.get_writer().poll_camera()
    guard.restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


def test_restore_is_not_resent_after_lost_response(create_guard, camera):
    guard = create_guard()
    guard.get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.failing.add("reply to write")
    with pytest.raises(CameraError):
        guard.restore_baseline(*WRITE_REASON)
    guard.restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT
    assert len(camera.writes) == 2


def test_expired_pause_stays_expired_after_reboot(create_guard, camera, clock):
    writer = create_guard().get_writer()
    camera.virtual.settings = TUNED_ADJUSTMENT
    for _ in range(2):
        writer.poll_camera()
        clock.sleep(3600)
    clock.boot_time_s = clock.now_s
    assert create_guard().get_writer().find_pause() is None


def test_guard_sends_only_changed_controls_and_skips_redundant_restore(create_guard, camera):
    guard = create_guard()
    guard.get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    guard.restore_baseline(*WRITE_REASON)
    camera.failing.update({"identify", "read"})
    assert "Nothing to restore" in create_guard().restore_baseline(*WRITE_REASON)
    assert camera.writes == [{"brightness": 80, "contrast": 90}, {"brightness": 39, "contrast": 62}]


def test_manual_change_updates_only_edited_baseline_value_and_pauses_tuning(create_guard, camera, clock):
    guard = create_guard()
    writer = guard.get_writer()
    writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.virtual.settings = TUNED_ADJUSTMENT._replace(contrast=20)
    assert not writer.apply_change(TUNED_ADJUSTMENT._replace(brightness=70)._asdict(), *WRITE_REASON)
    assert writer.find_pause().code == ReasonCode.BASELINE_CHANGED
    clock.sleep(1801)
    assert writer.find_pause() is None
    guard.restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT._replace(contrast=20)
    guard.execute_command(Command("gate", "restore first"))
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


@pytest.mark.parametrize("should_poll_first", [False, True])
def test_undo_preserves_manual_change(create_guard, camera, should_poll_first):
    writer = create_guard().get_writer()
    writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.virtual.settings = TUNED_ADJUSTMENT._replace(contrast=20)
    if should_poll_first:
        writer.poll_camera()
    writer.undo_change(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT._replace(contrast=20)


def test_camera_reset_becomes_baseline_and_earlier_baseline_is_restorable(create_guard, camera, store, clock):
    guard = create_guard()
    before_reset_s = clock.now()
    guard.get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    clock.sleep(60)
    camera.virtual.settings = NEUTRAL_ADJUSTMENT
    guard.restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT
    assert guard.get_writer().find_pause().code == ReasonCode.BASELINE_CHANGED
    assert find_baseline_at(store, guard.get_writer().record, clock.now()) == NEUTRAL_ADJUSTMENT._asdict()
    guard.execute_command(create_restore_command(store, create_camera_config(), False, before_reset_s))
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


def test_manual_change_between_runs_becomes_baseline_without_pause(create_guard, camera):
    create_guard().get_writer()
    camera.virtual.settings = NEUTRAL_ADJUSTMENT
    writer = create_guard().get_writer()
    assert writer.ownership.baseline == NEUTRAL_ADJUSTMENT._asdict()
    assert writer.find_pause() is None
    assert writer.ownership.first_values == BASELINE_ADJUSTMENT._asdict()


def test_replacement_camera_does_not_receive_previous_baseline(create_guard, camera):
    """For a new serial number, a restore raises `CameraError` and tuning pauses. The original camera can still be
    restored.
    """
    create_guard().get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.serial = "B2"
    camera.virtual.settings = ImageAdjustment(1, 2, 3, 4)
    with pytest.raises(CameraError, match="taken the place"):
        create_guard().restore_baseline(*WRITE_REASON)
    assert "replaced" in create_guard().get_writer().find_pause().reason
    assert camera.virtual.settings == (1, 2, 3, 4)

    camera.serial = "A1"
    camera.virtual.settings = TUNED_ADJUSTMENT
    create_guard().get_writer().restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


@pytest.mark.parametrize(
    ("config_changes", "serial"),
    [
        *itertools.product([{"name": "renamed"}, {"url": "http://127.0.0.2:9"}], ["A1", ""]),
        ({"name": "renamed", "url": "http://127.0.0.2:9"}, "A1"),
    ],
)
def test_restore_finds_baseline_after_name_or_url_change(create_guard, camera, store, clock, config_changes, serial):
    camera.serial = serial
    create_guard().get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    with closing(Store(store.directory.path)) as reopened_store:
        Guard(create_camera_config(**config_changes), camera, reopened_store, clock).restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


def test_guard_rejects_second_entry_with_same_serial(create_guard):
    create_guard().get_writer()
    with pytest.raises(CameraError, match="same serial number as 'gate'"):
        create_guard(name="yard", url="http://127.0.0.2:9").get_writer()


def test_restore_reverts_clamped_write_after_lost_response(create_guard, camera):
    writer = create_guard().get_writer()
    clamp_writes(camera, max_value=85)
    camera.failing.add("reply to write")
    with pytest.raises(CameraError):
        writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.failing.clear()
    create_guard().restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


def test_value_near_lost_write_is_treated_as_manual_change(create_guard, camera):
    """After a write that never took effect, a brightness close to the written one survives the restore."""
    writer = create_guard().get_writer()
    camera.failing.add("write")
    with pytest.raises(CameraError):
        writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    camera.failing.clear()
    writer.poll_camera()
    camera.virtual.settings = BASELINE_ADJUSTMENT._replace(brightness=75)
    create_guard().restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT._replace(brightness=75)


def test_ignored_write_raises_error(create_guard, camera):
    """`WriteIgnoredError` names the ignored controls, and the recorded values stay at the baseline."""
    writer = create_guard().get_writer()
    camera.write_settings = lambda values: None
    with pytest.raises(WriteIgnoredError, match="brightness, contrast"):
        writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    assert writer.ownership.values == BASELINE_ADJUSTMENT._asdict()


def test_clamped_write_is_not_treated_as_manual_change(create_guard, camera):
    writer = create_guard().get_writer()
    clamp_writes(camera, max_value=75)
    writer.apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    assert camera.virtual.settings == (75, 75, 0, 63)
    assert writer.ownership.baseline == BASELINE_ADJUSTMENT._asdict()
    assert writer.find_pause() is None


def test_restore_is_exact_in_native_units(create_guard, camera):
    controls = dict.fromkeys(ImageAdjustment._fields, Control.from_range(0, 255))
    camera.identify_device = lambda: Device("Wide", "C3", "1", controls)
    guard = create_guard()
    writer = guard.get_writer()
    adjustment = writer.device.get_adjustment(BASELINE_ADJUSTMENT._asdict())._replace(contrast=100)
    native_values = writer.device.get_image_values(adjustment, BASELINE_ADJUSTMENT._asdict())
    writer.apply_change(native_values, *WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT._replace(contrast=255)
    guard.restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


@pytest.mark.parametrize("options", [{"locked": ["contrast"]}, {"ranges": {"contrast": [0, 80]}}])
def test_writer_rejects_change_violating_lock_or_range(create_guard, camera, options):
    with pytest.raises(ValueError, match="outside"):
        create_guard(**options).get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    assert camera.writes == []


def test_budget_survives_crash_and_does_not_block_restore(create_guard, camera):
    applied_flags = [
        create_guard().get_writer().apply_change(TUNED_ADJUSTMENT._replace(brightness=value)._asdict(), *WRITE_REASON)
        for value in range(20)
    ]
    assert applied_flags == [True] * MAX_BURST_WRITE_COUNT + [False] * (20 - MAX_BURST_WRITE_COUNT)
    create_guard().restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT


@given(st.integers(2, 500), st.lists(st.integers(0, 4000), max_size=300))
def test_budget_limits_writes_in_every_24_hour_window(writes_per_day, gaps_s):
    budget = WriteBudget(writes_per_day)
    record = BudgetRecord()
    now_s = 0
    write_times_s = []
    for gap_s in gaps_s:
        now_s += gap_s
        while budget.get_remaining_writes(record, now_s) >= 1:
            record = budget.charge_writes(record, now_s)
            write_times_s.append(now_s)
        daily_write_count = sum(time_s > now_s - 86400 for time_s in write_times_s)
        assert daily_write_count <= writes_per_day


def test_read_only_store_blocks_changes_but_not_restore(create_guard, camera, store):
    guard = create_guard()
    guard.get_writer().apply_change(TUNED_ADJUSTMENT._asdict(), *WRITE_REASON)
    store.database.query("PRAGMA query_only = ON")
    with pytest.raises(StoreError):
        guard.get_writer().apply_change(TUNED_ADJUSTMENT._replace(brightness=10)._asdict(), *WRITE_REASON)
    assert camera.virtual.settings == TUNED_ADJUSTMENT
    with pytest.raises(StoreError):
        guard.restore_baseline(*WRITE_REASON)
    assert camera.virtual.settings == BASELINE_ADJUSTMENT
