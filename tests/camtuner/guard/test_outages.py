"""The guard pauses tuning for a camera that restarts after each write."""

import pytest

from camtuner.cameras.base import CameraError, DeviceBusyError
from camtuner.core.events import EventKind, ReasonCode
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import Simulation


def create_restarting_camera(clock, delay_s, duration_s, error_type=CameraError):
    """Returns a toy camera that raises `error_type` for `duration_s`, starting `delay_s` after each write."""
    camera = ToyCamera()
    write_times_s = []

    def fail_during_restart():
        """Raises `error_type` for `duration_s`, starting `delay_s` after the last write."""
        if write_times_s and delay_s <= clock.now() - write_times_s[-1] < delay_s + duration_s:
            raise error_type("No answer.")

    camera.after_write = lambda: write_times_s.append(clock.now())
    camera.before_call = fail_during_restart
    return camera


@pytest.mark.parametrize(("delay_s", "duration_s"), [(0, 20), (0.5, 20), (0.5, 120), (4, 10)])
def test_repeated_outage_after_write_pauses_tuning_until_resume(store, clock, delay_s, duration_s):
    camera = create_restarting_camera(clock, delay_s, duration_s)
    simulation = Simulation(camera, store, clock, estimate_toy_quality)
    simulation.run_for(900)
    simulation.restart()
    event = simulation.run_for(300)
    assert event.kind == EventKind.FAILING
    assert event.code == ReasonCode.OUTAGE_AFTER_WRITE
    assert camera.values == BASELINE_VALUES
    assert len(camera.writes) <= 4

    camera.before_call = lambda: None
    simulation.send_command("resume")
    simulation.run_for(120)
    assert camera.values != BASELINE_VALUES


@pytest.mark.parametrize(("duration_s", "is_paused"), [(10, False), (60, True)])
def test_busy_responses_count_as_outage_only_if_prolonged(store, clock, duration_s, is_paused):
    camera = create_restarting_camera(clock, 0, duration_s, DeviceBusyError)
    Simulation(camera, store, clock, estimate_toy_quality).run_for(300)
    assert bool(store.list_records()[0].pause.current) == is_paused


def test_lost_read_back_does_not_pause_tuning(store, clock):
    camera = create_restarting_camera(clock, delay_s=0, duration_s=1)
    simulation = Simulation(camera, store, clock, estimate_toy_quality)
    simulation.run_for(300)
    assert len(camera.writes) > 2
    assert store.list_records()[0].pause.current is None
