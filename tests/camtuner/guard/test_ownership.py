"""How the guard attributes a value to the user or to camtuner when schedules, profiles or firmware also set values."""

import pytest

from camtuner.core.events import EventKind
from camtuner.guard.commands import Guard
from camtuner.store.camera_state import CameraState
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import WRITE_REASON, Simulation, create_camera_config

NEUTRAL_VALUES = dict.fromkeys(BASELINE_VALUES, 50)
DAY_PROFILE_VALUES = {"brightness": 44, "contrast": 57, "colour": 61, "sharpness": 39}


@pytest.fixture
def toy_camera():
    """Returns a new `ToyCamera`, an in-memory fake camera, with its default settings."""
    return ToyCamera()


@pytest.fixture
def start_simulation(toy_camera, store, clock):
    """A function that starts a `Simulation` of `toy_camera`. Its keyword arguments are camera options."""
    return lambda **options: Simulation(
        toy_camera, store, clock, estimate_toy_quality, caps={"clear_bits_per_pixel": 8}, **options
    )


@pytest.mark.parametrize("min_gain_points", [50, 1.5])
def test_scheduled_changes_are_not_treated_as_reset_or_conflict(start_simulation, toy_camera, clock, min_gain_points):
    """Each change by a camera's own schedule pauses tuning without a failure, and the last one stays after shutdown."""
    toy_camera.values = dict(NEUTRAL_VALUES)
    simulation = start_simulation(least_gain_points=min_gain_points)
    for scheduled_values in [NEUTRAL_VALUES | {"brightness": 73, "contrast": 63}, NEUTRAL_VALUES] * 4:
        simulation.run(10)
        clock.sleep(3600)
        toy_camera.values = dict(scheduled_values)
        assert simulation.run(2).kind == EventKind.PAUSED
        clock.sleep(3600)
    simulation.stop()
    assert toy_camera.values == NEUTRAL_VALUES
    assert EventKind.FAILING not in simulation.list_event_kinds()
    assert bool(toy_camera.writes) == (min_gain_points < 50)


@pytest.mark.parametrize(
    "day_values", [DAY_PROFILE_VALUES, BASELINE_VALUES], ids=["different day values", "equal day values"]
)
@pytest.mark.parametrize("should_restart", [False, True])
def test_tuned_values_are_restored_when_night_profile_returns(
    start_simulation, toy_camera, clock, day_values, should_restart
):
    simulation = start_simulation()
    simulation.run(12)
    tuned_night_values = toy_camera.values
    toy_camera.values = dict(day_values)
    toy_camera.light = "day"
    assert tuned_night_values != BASELINE_VALUES
    simulation.run(3)
    if should_restart:
        simulation.stop()
        assert toy_camera.values == day_values
        simulation.restart()

    clock.sleep(12 * 3600)
    toy_camera.values = tuned_night_values
    toy_camera.light = "fog"
    simulation.run(1)
    simulation.stop()
    assert toy_camera.values == BASELINE_VALUES


def test_controls_reset_by_partial_write_are_repaired_immediately(start_simulation, toy_camera, store):
    original_write = toy_camera.write_settings

    def write_and_reset_omitted_controls(values):
        """Writes `values`, and sets every omitted control to its neutral value."""
        original_write(NEUTRAL_VALUES | values)

    toy_camera.write_settings = write_and_reset_omitted_controls
    simulation = start_simulation(locked=["colour", "sharpness"])
    simulation.run(12)
    assert toy_camera.values["contrast"] > BASELINE_VALUES["contrast"]
    reset_count = sum(values["sharpness"] != BASELINE_VALUES["sharpness"] for values in toy_camera.writes)
    assert reset_count == 1
    simulation.stop()
    assert toy_camera.values == BASELINE_VALUES
    assert store.list_records()[0].ownership.baseline == BASELINE_VALUES


def test_restore_command_pauses_tuning_across_restart(start_simulation, toy_camera):
    simulation = start_simulation()
    simulation.run(12)
    simulation.send_command("restore")
    simulation.stop()
    simulation.restart()
    assert simulation.run(20).kind == EventKind.PAUSED
    assert toy_camera.values == BASELINE_VALUES

    simulation.send_command("resume")
    simulation.run(12)
    assert toy_camera.values != BASELINE_VALUES


@pytest.fixture
def restart_guard(toy_camera, store, clock):
    """Tunes `toy_camera` with one write, and returns a function that creates a new `Guard`, as a new process would."""
    toy_camera.values = NEUTRAL_VALUES | {"colour": 30, "sharpness": 70}
    writer = Guard(create_camera_config(), toy_camera, store, clock).get_writer()
    writer.apply_change({"brightness": 40, "contrast": 60}, *WRITE_REASON)
    return lambda: Guard(create_camera_config(), toy_camera, store, clock)


def test_profile_switch_during_outage_is_not_treated_as_lost_write(restart_guard, toy_camera, store):
    """If the tuned values disappear between runs, the restore and the status mention profiles, and the values are
    restored when they reappear.
    """
    tuned_values = toy_camera.values
    toy_camera.values = tuned_values | {"brightness": 50, "contrast": 50}
    assert "profiles" in restart_guard().restore_baseline(*WRITE_REASON)
    camera_state = CameraState.from_store(create_camera_config(), store.list_records()[0], store, None)
    assert "profiles" in camera_state.reason

    toy_camera.values = tuned_values
    restart_guard().restore_baseline(*WRITE_REASON)
    assert toy_camera.values == NEUTRAL_VALUES | {"colour": 30, "sharpness": 70}


def test_reset_during_outage_is_not_treated_as_write_side_effect(restart_guard, toy_camera):
    """If the camera is reset to neutral values between runs, a restore keeps them and writes nothing."""
    toy_camera.values = dict(NEUTRAL_VALUES)
    restart_guard().restore_baseline(*WRITE_REASON)
    assert toy_camera.values == NEUTRAL_VALUES
    assert len(toy_camera.writes) == 1


def test_profile_switch_between_write_and_read_back_is_preserved(restart_guard, toy_camera):
    night_values = {"brightness": 65, "contrast": 35, "colour": 0, "sharpness": 30}
    toy_camera.after_write = lambda: setattr(toy_camera, "values", dict(night_values))
    guard = restart_guard()
    guard.restore_baseline(*WRITE_REASON)
    assert toy_camera.values == night_values
    assert guard.get_writer().record.ownership.baseline == night_values
    assert len(toy_camera.writes) == 2


def test_tuned_value_is_restored_in_profile_edited_while_inactive(restart_guard, toy_camera):
    tuned_values = toy_camera.values
    toy_camera.values = dict(DAY_PROFILE_VALUES)
    guard = restart_guard()
    guard.get_writer().poll_camera()
    toy_camera.values = tuned_values | {"brightness": 48}
    guard.restore_baseline(*WRITE_REASON)
    assert toy_camera.values == tuned_values | {"brightness": 48, "contrast": 50}


def test_tuning_avoids_neutral_values(start_simulation, toy_camera):
    """Another profile may hold the neutral values, and a switch to it must be distinguishable from tuned values."""
    toy_camera.values = NEUTRAL_VALUES | {"brightness": 85, "contrast": 75}
    toy_camera.light = "day"
    simulation = start_simulation()
    simulation.run(12)
    assert toy_camera.writes
    toy_camera.values = dict(NEUTRAL_VALUES)
    simulation.run(3)
    simulation.stop()
    assert toy_camera.values == NEUTRAL_VALUES
