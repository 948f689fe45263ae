"""A control is disabled for long only if the camera keeps refusing or ignoring writes of that control."""

from contextlib import suppress

import pytest

from camtuner.cameras.base import CameraError, DeviceBusyError, SettingRefusedError
from camtuner.core.times import DAY_S
from camtuner.guard.commands import Guard
from camtuner.guard.write_failures import DISABLED_DURATIONS_S
from camtuner.guard.writer import ControlUnusableError
from camtuner.integrations.status_notes import list_control_notes
from tests.sensors import SensorCamera
from tests.support import WRITE_REASON, create_camera_config

SHUTTER_CHANGE = {"shutter": "1/30 s"}
JOINT_CHANGE = SHUTTER_CHANGE | {"gain": 70}


@pytest.fixture
def camera(street_image, clock):
    return SensorCamera(street_image, clock, gain=40)


@pytest.fixture
def writer(camera, store, clock):
    return Guard(create_camera_config(), camera, store, clock).get_writer()


def fail_next_write(camera, error):
    """Makes the next write to `camera` raise `error` without an effect."""

    def raise_once(_):
        """Raises `error`, and removes itself from `camera`."""
        del camera.write_settings
        raise error

    camera.write_settings = raise_once


def attempt_change(writer, values):
    """Writes `values` and undoes the write, ignoring a refusal."""
    with suppress(ControlUnusableError):
        writer.apply_change(values, *WRITE_REASON)
    writer.undo_change(*WRITE_REASON)


def test_busy_device_does_not_disable_control(camera, writer):
    fail_next_write(camera, DeviceBusyError("Busy (code 2)."))
    with pytest.raises(DeviceBusyError):
        writer.apply_change(SHUTTER_CHANGE, *WRITE_REASON)
    assert writer.is_allowed("shutter", "1/30 s")


def test_first_refusal_disables_briefly_and_reports_device_code(camera, writer, clock):
    fail_next_write(camera, SettingRefusedError("Refused (code -9)."))
    with pytest.raises(ControlUnusableError, match=r"shutter.* 1 min\. Refused \(code -9\)"):
        writer.apply_change(SHUTTER_CHANGE, *WRITE_REASON)
    assert not writer.is_allowed("shutter", "1/30 s")
    clock.sleep(61)
    assert writer.is_allowed("shutter", "1/30 s")


@pytest.mark.parametrize("is_ignored", [False, True])
def test_broken_control_has_bounded_attempts_across_restarts(camera, store, clock, is_ignored):
    camera.rejected_controls = set() if is_ignored else {"shutter"}
    camera.transform_write = lambda _: {}
    for _ in range(20):
        writer = Guard(create_camera_config(), camera, store, clock).get_writer()
        if writer.is_allowed("shutter", "1/30 s"):
            attempt_change(writer, SHUTTER_CHANGE)
        clock.sleep(DAY_S)
    assert camera.attempted_writes.count(SHUTTER_CHANGE) == 4


def test_accepted_write_resets_failure_count(camera, writer, clock):
    for _ in DISABLED_DURATIONS_S:
        fail_next_write(camera, SettingRefusedError("Refused."))
        attempt_change(writer, SHUTTER_CHANGE)
        clock.sleep(61)
        assert writer.is_allowed("shutter", "1/30 s")
        attempt_change(writer, SHUTTER_CHANGE)


def test_requested_writes_reach_disabled_control_without_extending_its_period(camera, writer, clock):
    camera.rejected_controls = {"shutter"}
    with writer.suspend_budget():
        for _ in range(5):
            attempt_change(writer, SHUTTER_CHANGE)
    clock.sleep(61)
    assert camera.attempted_writes.count(SHUTTER_CHANGE) == 5
    assert writer.is_allowed("shutter", "1/30 s")


@pytest.mark.parametrize("control", JOINT_CHANGE)
def test_joint_write_disables_only_refused_control(camera, writer, control):
    camera.rejected_controls = {control}
    attempt_change(writer, JOINT_CHANGE)
    assert list(writer.record.budget.refused_until_s) == [control]
    assert camera.read_settings() == camera.baseline_values


def test_refused_image_control_does_not_disable_exposure_control(camera, writer):
    camera.rejected_controls = {"contrast"}
    with pytest.raises(CameraError):
        writer.apply_change({"contrast": 70} | SHUTTER_CHANGE, *WRITE_REASON)
    assert writer.is_allowed("shutter", "1/30 s")


def test_joint_write_succeeds_after_one_refusal(camera, writer):
    fail_next_write(camera, SettingRefusedError("Refused."))
    assert writer.apply_change(JOINT_CHANGE, *WRITE_REASON)
    assert camera.read_settings() == camera.baseline_values | JOINT_CHANGE


def test_refused_wdr_write_does_not_count_as_switch(camera, writer):
    camera.rejected_controls = {"wdr"}
    attempt_change(writer, {"wdr": "on"})
    assert writer.remaining_wdr_switch_count == 2


def test_status_notes_name_disabled_control(camera, writer, clock, monkeypatch):
    monkeypatch.setattr("time.monotonic", clock.monotonic)
    camera.rejected_controls = {"shutter"}
    attempt_change(writer, SHUTTER_CHANGE)
    assert "shutter, so that is left alone for 1 min" in list_control_notes(writer.record)[0]
