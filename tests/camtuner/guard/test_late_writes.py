"""Writes that get no response, and take effect long after their deadline."""

import pytest

from camtuner.core.errors import CamtunerError
from camtuner.guard.commands import Guard, IncompleteRestoreError
from camtuner.guard.ownership.updates import MAX_WRITE_LATENCY_S
from camtuner.store.commands import Command
from tests.camtuner.guard.model_camera import DAY_VALUES, NIGHT_VALUES, ModelCamera
from tests.support import WRITE_REASON, create_camera_config

RESTORE_COMMAND = Command("gate", "restore")
EDITED_BRIGHTNESS = 33


def test_late_restore_over_user_edit_makes_baseline_ambiguous(store, clock):
    camera = ModelCamera({"day": DAY_VALUES})
    guard = Guard(create_camera_config(), camera, store, clock)
    guard.get_writer().apply_change({"brightness": 80}, *WRITE_REASON)
    camera.write_fault = "late"
    with pytest.raises(CamtunerError):
        guard.execute_command(RESTORE_COMMAND)
    clock.sleep(2 * MAX_WRITE_LATENCY_S)
    guard.execute_command(RESTORE_COMMAND)
    assert camera.active_values == DAY_VALUES

    camera.edit_value("brightness", EDITED_BRIGHTNESS)
    guard.get_writer().poll_camera()
    clock.sleep(60)
    camera.apply_write(camera.late_write)
    guard.get_writer().poll_camera()

    ambiguous_controls = guard.get_writer().ownership.ambiguous_controls
    assert set(ambiguous_controls["brightness"]) == {EDITED_BRIGHTNESS, DAY_VALUES["brightness"]}


def test_restore_reads_camera_after_deadline_of_unanswered_write(store, clock):
    camera = ModelCamera({"day": DAY_VALUES})
    guard = Guard(create_camera_config(), camera, store, clock)
    camera.write_fault = "late"
    with pytest.raises(CamtunerError):
        guard.get_writer().apply_change({"brightness": 80}, *WRITE_REASON)
    clock.sleep(2 * MAX_WRITE_LATENCY_S)
    guard.execute_command(RESTORE_COMMAND)
    camera.apply_write(camera.late_write)

    restarted_guard = Guard(create_camera_config(), camera, store, clock)
    with pytest.raises(IncompleteRestoreError):
        restarted_guard.execute_command(RESTORE_COMMAND)


def test_user_value_in_both_profiles_is_not_attributed_to_unanswered_write(store, clock):
    """The user sets both profiles to the value of a lost write, which could also have arrived before the switch."""
    camera = ModelCamera({"day": DAY_VALUES, "night": NIGHT_VALUES}, has_infrared=True, has_signature=True)
    guard = Guard(create_camera_config(), camera, store, clock)

    def poll_after(duration_s):
        """Advances the clock, and then reads a frame and the settings."""
        clock.sleep(duration_s)
        writer = guard.get_writer()
        writer.monitor.observe_frame(camera.capture_frame())
        writer.poll_camera()

    poll_after(0)
    camera.write_fault = "lost"
    with pytest.raises(CamtunerError):
        guard.get_writer().apply_change({"brightness": 80}, *WRITE_REASON)
    camera.toggle_lighting()
    poll_after(60)
    poll_after(2 * MAX_WRITE_LATENCY_S)
    for profile in ("day", "night"):
        camera.edit_value("brightness", 80, profile)
    poll_after(60)
    camera.toggle_lighting()
    poll_after(60)

    assert 80 in guard.get_writer().ownership.baseline_candidates["brightness"]
