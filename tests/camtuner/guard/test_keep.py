"""`keep` and its undo, on a model camera with day and night profiles."""

import re
import shlex

import pytest

from camtuner.cli.common import parse_past_timestamp_s
from camtuner.core.clock import SimulatedClock
from camtuner.core.errors import CamtunerError
from camtuner.core.events import ReasonCode
from camtuner.guard.commands import Guard
from camtuner.guard.keep import KeepRefusedError, keep_tuned_values
from camtuner.guard.recovery import create_restore_command
from camtuner.store import StoreError
from camtuner.store.commands import Command
from tests.camtuner.guard.model_camera import DAY_VALUES, NIGHT_VALUES, ModelCamera
from tests.support import WRITE_REASON, create_camera_config

CONFIG = create_camera_config()
TUNED_VALUES = {"brightness": 80, "contrast": 70, "shutter": "1/50 s"}
NIGHT_PROFILES = pytest.mark.parametrize(
    "night_values", [NIGHT_VALUES, DAY_VALUES | {"shutter": "1/6 s"}, DAY_VALUES], ids=["distinct", "similar", "equal"]
)


@pytest.fixture
def clock():
    """A simulated clock in the past, because `restore --at` rejects a future time."""
    return SimulatedClock(1_700_000_000.0)


class Installation:
    """A guard on a `ModelCamera` that was installed by day, and has been tuned at night."""

    def __init__(self, store, clock, night_values=NIGHT_VALUES, **options):
        """`options` are fields of the `ModelCamera`."""
        self.store = store
        self.clock = clock
        self.camera = ModelCamera({"day": DAY_VALUES, "night": night_values}, has_infrared=True, **options)
        self.restart_process()
        self.poll_camera()
        self.switch_profile()
        clock.sleep(600)
        self.guard.get_writer().apply_change(TUNED_VALUES, *WRITE_REASON)
        clock.sleep(0.2)

    def restart_process(self):
        """Replaces the guard without closing it."""
        self.guard = Guard(CONFIG, self.camera, self.store, self.clock)

    def poll_camera(self):
        """Reads a frame and the settings."""
        writer = self.guard.get_writer()
        writer.monitor.observe_frame(self.camera.capture_frame())
        writer.poll_camera()

    def switch_profile(self):
        """Toggles day and night after an hour of polls, and polls again."""
        self.clock.sleep(3600)
        self.poll_camera()
        self.camera.toggle_lighting()
        self.poll_camera()

    def keep_settings(self):
        """Runs `keep`, and returns its message."""
        self.poll_camera()
        return keep_tuned_values(self.guard.get_writer(), self.clock.now())

    def run_undo_command(self, message):
        """Executes the `restore --at` command that is printed in `message`."""
        arguments = shlex.split(re.search("`(camtuner restore .*?)`", message)[1])
        at_s = parse_past_timestamp_s(arguments[arguments.index("--at") + 1])
        self.guard.execute_command(create_restore_command(self.store, CONFIG, False, at_s))


@NIGHT_PROFILES
@pytest.mark.parametrize("has_addressed_profiles", [False, True])
def test_kept_values_survive_switches_restarts_and_restores(store, clock, night_values, has_addressed_profiles):
    installation = Installation(store, clock, night_values, has_addressed_profiles=has_addressed_profiles)
    installation.keep_settings()

    for _ in range(3):
        installation.restart_process()
        installation.guard.execute_command(Command("gate", "restore"))
        installation.switch_profile()

    assert installation.camera.values == {"day": DAY_VALUES, "night": night_values | TUNED_VALUES}


@NIGHT_PROFILES
@pytest.mark.parametrize("has_addressed_profiles", [False, True])
@pytest.mark.parametrize("switch_count", [0, 2])
def test_printed_command_undoes_keep(store, clock, night_values, has_addressed_profiles, switch_count):
    installation = Installation(store, clock, night_values, has_addressed_profiles=has_addressed_profiles)
    message = installation.keep_settings()
    for _ in range(switch_count):
        installation.switch_profile()
        installation.restart_process()

    installation.run_undo_command(message)

    assert installation.camera.values == {"day": DAY_VALUES, "night": night_values}


@NIGHT_PROFILES
def test_undo_is_refused_in_other_profile(store, clock, night_values):
    installation = Installation(store, clock, night_values)
    message = installation.keep_settings()
    installation.switch_profile()

    with pytest.raises(CamtunerError, match="while that profile is active"):
        installation.run_undo_command(message)

    assert installation.camera.values["day"] == DAY_VALUES


@NIGHT_PROFILES
def test_restore_first_after_keep_writes_first_values(store, clock, night_values):
    installation = Installation(store, clock, night_values)
    installation.keep_settings()

    installation.guard.execute_command(Command("gate", "restore first"))

    assert installation.camera.values["night"] == night_values


def test_keep_journals_new_baseline_and_undo_command(store, clock):
    message = Installation(store, clock).keep_settings()

    event = store.journal.find_last_change("gate").event
    assert event.code == ReasonCode.KEEP_REQUESTED
    assert event.baseline == NIGHT_VALUES | TUNED_VALUES
    assert event.reason == message


def test_keep_refuses_ambiguous_baseline(store, clock):
    camera = ModelCamera({"day": DAY_VALUES})
    writer = Guard(CONFIG, camera, store, clock).get_writer()
    writer.apply_change({"shutter": "1/50 s"}, *WRITE_REASON)
    for value in ("1/6 s", "1/50 s"):
        clock.sleep(60)
        camera.edit_value("shutter", value)
        writer.poll_camera()

    with pytest.raises(KeepRefusedError, match="camtuner resolve"):
        keep_tuned_values(writer, clock.now())


def test_keep_refuses_unanswered_write(store, clock):
    installation = Installation(store, clock)
    installation.camera.write_fault = "late"
    with pytest.raises(CamtunerError):
        installation.guard.get_writer().apply_change({"brightness": 20}, *WRITE_REASON)

    with pytest.raises(KeepRefusedError, match="not confirmed"):
        installation.keep_settings()


def test_keep_is_rolled_back_if_journal_fails(store, clock, monkeypatch):
    installation = Installation(store, clock)

    def raise_store_error(_entry):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(store.journal, "append", raise_store_error)
    with pytest.raises(KeepRefusedError, match="cannot be saved"):
        installation.keep_settings()

    assert store.find_record("gate", "").ownership.baseline == NIGHT_VALUES


def test_keep_without_daemon_refuses_values_left_by_crash(store, clock):
    installation = Installation(store, clock)
    installation.restart_process()

    with pytest.raises(KeepRefusedError, match="unfinished trial"):
        installation.guard.execute_command(Command("gate", "keep"))


def test_second_keep_reports_first_with_and_without_daemon(store, clock):
    installation = Installation(store, clock)
    installation.keep_settings()

    with pytest.raises(KeepRefusedError, match="has already run"):
        installation.keep_settings()
    installation.restart_process()
    with pytest.raises(KeepRefusedError, match="has already run"):
        installation.guard.execute_command(Command("gate", "keep"))


def test_undo_without_daemon_replaces_pause_reason(store, clock):
    installation = Installation(store, clock)
    message = installation.keep_settings()
    installation.restart_process()

    installation.run_undo_command(message)

    assert store.find_record("gate", "").pause.current.code == ReasonCode.RESTORE_REQUESTED
