"""The user's commands in a running session: `keep`, `pause`, `lock`, and the status that each of them saves."""

from dataclasses import replace

import pytest

from camtuner.control.memory import LightingRecord
from camtuner.control.recommendations import Basis, list_recommendations
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.events import EventKind, ReasonCode
from camtuner.core.times import HOUR_S, format_timestamp
from camtuner.daemon.audit_lease import AuditStep
from camtuner.guard.keep import KeepRefusedError
from camtuner.store.commands import Command, KeepArguments, LockArguments, PauseArguments
from tests.sensors import SensorCamera, list_controls_except, start_tuning
from tests.support import DirectCamera, Simulation

TWO_HOURS = PauseArguments(duration_s=2 * HOUR_S)
CONTRAST = LockArguments(control="contrast")


@pytest.fixture
def camera(foggy_camera):
    """An in-process camera in fog, which tuning improves."""
    return DirectCamera(foggy_camera)


@pytest.fixture
def simulation(camera, store, clock):
    """A simulation that has not polled its camera yet."""
    return Simulation(camera, store, clock)


@pytest.fixture
def tuned_simulation(simulation):
    """A simulation that has finished tuning its camera."""
    simulation.run(8)
    assert simulation.session.record.ownership.is_tuned
    return simulation


def load_status(simulation):
    """Returns the saved status of the simulated camera."""
    return simulation.store.load_status("gate")


def test_keep_at_night_survives_further_tuning_and_stop(street_image, store, clock, fast_subjects):
    camera = SensorCamera(street_image, clock, shutter_s=1 / 6)
    simulation = start_tuning(camera, store, locked=list_controls_except("shutter", "gain"))
    simulation.run(14)
    tuned_values = camera.read_settings()
    tuned_gain_points = load_status(simulation).assessment.gain_points
    assert tuned_gain_points > 0

    answer = simulation.send_command("keep")

    assert "seen no daylight" in answer
    assert load_status(simulation).event.code == ReasonCode.KEEP_REQUESTED
    assert not load_status(simulation).assessment.gain_points
    write_count = len(camera.writes)
    simulation.run(5)
    assert len(camera.writes) == write_count

    simulation.send_command("resume")
    simulation.send_command("lock", LockArguments(control="gain"))
    simulation.run(10)
    later_shutters = [values["shutter"] for values in camera.writes[write_count:] if "shutter" in values]
    assert max(map(parse_shutter_s, later_shutters), default=0) <= parse_shutter_s(tuned_values["shutter"])
    assert load_status(simulation).assessment.gain_points == 0
    (recommendation,) = list_recommendations(simulation.session.learning.memory, Settings(tuned_values))
    assert recommendation.basis == Basis.KEPT
    assert recommendation.former_estimate.gain_points == pytest.approx(tuned_gain_points, abs=0.1)

    simulation.stop()
    assert camera.read_settings() == tuned_values


def test_keep_needs_force_for_settings_that_failed_at_night(tuned_simulation):
    tuned_values = tuned_simulation.camera.read_settings()
    memory = tuned_simulation.session.learning.memory
    baseline_result = memory.records[0].results[0]
    failed_result = replace(memory.records[0].kept_results[-1], failure=ReasonCode.CONSTRAINT_VIOLATION)
    memory.records.append(LightingRecord([baseline_result, failed_result], "night"))

    with pytest.raises(KeepRefusedError, match=r"^Not kept: .*\n  - At night, .*\n.*--force"):
        tuned_simulation.send_command("keep")
    assert tuned_simulation.session.record.ownership.baseline != tuned_values

    assert "At night, " in tuned_simulation.send_command("keep", KeepArguments(force=True))
    assert tuned_simulation.session.record.ownership.baseline == tuned_values


def test_keep_in_observe_mode_names_remedy(camera, store, clock):
    simulation = Simulation(camera, store, clock, mode="observe")

    with pytest.raises(KeepRefusedError, match="mode: tune"):
        simulation.send_command("keep")


def test_keep_after_only_fog_reports_daylight_as_unchecked(tuned_simulation):
    assert "seen no daylight or night" in tuned_simulation.send_command("keep")


def test_lock_preserves_night_that_only_trial_revealed(street_image, store, clock, fast_subjects):
    camera = SensorCamera(street_image, clock, shutter_s=1 / 6)
    simulation = start_tuning(camera, store, locked=list_controls_except("shutter"))
    simulation.run(12)
    (record,) = simulation.session.learning.memory.records
    assert record.classified_condition == "normal"

    simulation.send_command("lock", LockArguments(control="shutter"))
    simulation.run(3)

    assert [record.condition for record in simulation.session.learning.memory.records] == ["night"]


def test_lock_during_pause_reports_deferred_search(simulation):
    simulation.send_command("pause")

    assert "starts again after the pause" in simulation.send_command("lock", CONTRAST)


def test_keep_refuses_running_trial(simulation):
    for _ in range(20):
        simulation.clock.sleep(simulation.session.run_poll(5))
        if simulation.camera.writes:
            break

    with pytest.raises(KeepRefusedError, match="being tried"):
        simulation.send_command("keep")


def test_keep_refuses_audit_without_ending_it(tuned_simulation):
    session = tuned_simulation.session
    session.execute_command(Command("gate", "audit", AuditStep(audit="1", name="begin").model_dump_json().encode()))

    with pytest.raises(KeepRefusedError, match="an audit"):
        tuned_simulation.send_command("keep")

    assert tuned_simulation.run(1).code == ReasonCode.AUDIT


def test_keep_after_crash_does_not_adopt_leftover_values(tuned_simulation):
    baseline = tuned_simulation.session.record.ownership.baseline
    tuned_simulation.restart()

    with pytest.raises(KeepRefusedError, match="nothing to keep"):
        tuned_simulation.send_command("keep")

    assert tuned_simulation.camera.read_settings() == baseline


def test_timed_pause_outlasts_edit_and_restart(camera, store, clock):
    simulation = Simulation(camera, store, clock, pause_s=60)
    simulation.run(1)
    end_text = format_timestamp(clock.now() + 2 * HOUR_S, with_date=True)
    assert end_text in simulation.send_command("pause", TWO_HOURS)
    camera.virtual.settings = camera.virtual.settings._replace(colour=40)
    simulation.run(1)
    simulation.stop()
    simulation.restart()

    clock.sleep(2 * HOUR_S - 60)
    assert end_text in simulation.run(1).reason
    clock.sleep(60)
    assert simulation.run(1).kind != EventKind.PAUSED


def test_timed_pause_counts_time_that_pc_is_off(simulation, clock):
    simulation.run(1)
    simulation.send_command("pause", TWO_HOURS)
    clock.sleep(3 * HOUR_S)
    clock.boot_time_s = clock.now_s
    simulation.restart()

    assert simulation.run(1).kind != EventKind.PAUSED


@pytest.mark.parametrize(("earlier_action", "is_indefinite"), [("pause", False), ("restore", True)])
def test_timed_pause_replaces_only_requested_pause(simulation, earlier_action, is_indefinite):
    simulation.run(1)
    simulation.send_command(earlier_action)

    answer = simulation.send_command("pause", TWO_HOURS)

    assert ("no end time" in answer) == is_indefinite
    assert (simulation.session.record.pause.current.until_s is None) == is_indefinite


@pytest.mark.parametrize(("is_clean_stop", "expected_cause"), [(True, "was stopped"), (False, "crash")])
def test_pause_reason_explains_restore_after_restart(tuned_simulation, clock, is_clean_stop, expected_cause):
    assert "`camtuner keep`" in tuned_simulation.send_command("pause")
    time_text = format_timestamp(clock.now(), with_date=True)
    if is_clean_stop:
        tuned_simulation.stop()
    tuned_simulation.restart()

    reason = tuned_simulation.run(2).reason

    assert f"went back to yours on {time_text}" in reason
    assert expected_cause in reason
    assert "`camtuner keep`" not in reason


def test_commands_save_status_before_answering(tuned_simulation):
    tuned_simulation.send_command("pause")
    assert load_status(tuned_simulation).event.code == ReasonCode.PAUSE_REQUESTED
    assert load_status(tuned_simulation).assessment.gain_points > 0

    tuned_simulation.send_command("resume")
    assert load_status(tuned_simulation).event.kind == EventKind.WAITING

    tuned_simulation.send_command("restore")
    assert load_status(tuned_simulation).event.code == ReasonCode.RESTORE_REQUESTED
    assert not load_status(tuned_simulation).assessment.gain_points


def test_commands_do_not_hide_failing_camera(simulation):
    simulation.run(1)
    simulation.camera.failing = {"read", "identify"}
    failure_event = simulation.run(3)

    for action in ("pause", "resume", "observe"):
        simulation.send_command(action)
        assert load_status(simulation).event == failure_event
    with pytest.raises(KeepRefusedError, match="must be working"):
        simulation.send_command("keep")


def test_failed_restore_saves_failing_status(tuned_simulation):
    tuned_simulation.camera.failing = {"read", "identify"}

    with pytest.raises(CamtunerError, match="Not restored yet"):
        tuned_simulation.send_command("restore")

    assert load_status(tuned_simulation).event.kind == EventKind.FAILING


def test_lock_restores_control_until_unlock(tuned_simulation):
    camera = tuned_simulation.camera
    baseline = tuned_simulation.session.record.ownership.baseline
    assert camera.read_settings()["contrast"] != baseline["contrast"]

    tuned_simulation.send_command("lock", CONTRAST)
    assert camera.read_settings()["contrast"] == baseline["contrast"]

    write_count = len(camera.writes)
    tuned_simulation.restart()
    tuned_simulation.run(8)
    assert camera.read_settings() != baseline
    assert not any("contrast" in values for values in camera.writes[write_count:])

    tuned_simulation.send_command("unlock", CONTRAST)
    tuned_simulation.clock.sleep(12 * HOUR_S)  # The write budget refills.
    tuned_simulation.run(8)
    assert camera.read_settings()["contrast"] != baseline["contrast"]


def test_unlock_refuses_configured_lock(camera, store, clock):
    with pytest.raises(InvalidInputError, match="Remove it from this camera's `locked`"):
        Simulation(camera, store, clock, locked=["contrast"]).send_command("unlock", CONTRAST)


def test_lock_refuses_control_that_camera_lacks(simulation):
    with pytest.raises(InvalidInputError, match="Choose from: brightness, contrast, colour, sharpness"):
        simulation.send_command("lock", LockArguments(control="wdr"))


@pytest.mark.parametrize(
    ("action", "data"),
    [("pause", b'{"duration_s": -1}'), ("pause", b"["), ("lock", b""), ("keep", b'{"force": "no"}')],
)
def test_invalid_arguments_are_rejected(simulation, action, data):
    with pytest.raises(InvalidInputError, match="Invalid"):
        simulation.session.execute_command(Command("gate", action, data))
