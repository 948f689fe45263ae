"""Repeats one scenario, with a failure or a crash injected at each successive call to the camera or the disk."""

from contextlib import closing, suppress
from itertools import count

import pytest

from camtuner.cameras.base import CameraError
from camtuner.core.clock import SimulatedClock
from camtuner.core.errors import CamtunerError
from camtuner.guard.commands import Guard
from camtuner.store.past_settings import find_settings_at
from tests.endurance import invariants
from tests.endurance.toy import BASELINE_VALUES, FaultyStore, SimulatedCrash, ToyCamera, estimate_toy_quality
from tests.support import Simulation, run_decision

# Narrow ranges keep each search short.
CAMERA_OPTIONS = {"locked": ["colour", "sharpness"], "ranges": {"brightness": [40, 50], "contrast": [50, 70]}}


def run_scenario_with_fault(state_dir, component, fault, fault_call_number):
    """Tunes a camera in fog, changes the lighting to night, stops the session, and checks the invariants.

    The call to `component` ("camera" or "disk") with the 1-based `fault_call_number` fails. A "transient" `fault`
    affects only that call, a "permanent" one also affects all later calls, and a "crash" raises `SimulatedCrash`.

    Returns whether the scenario reached that call, and the writes that the camera received.
    """
    camera = ToyCamera()
    clock = SimulatedClock(1000.0)
    call_count = 0

    def should_call_succeed():
        """Counts one call, and returns False if the fault affects it, or raises `SimulatedCrash` for a crash."""
        nonlocal call_count
        call_count += 1
        if call_count == fault_call_number and fault == "crash":
            raise SimulatedCrash
        return call_count < fault_call_number or (call_count > fault_call_number and fault != "permanent")

    def inject_camera_fault():
        """Counts one camera call, and raises `CameraError` or `SimulatedCrash` if the fault affects it."""
        if not should_call_succeed():
            raise CameraError("No answer.")

    if component == "camera":
        camera.before_call = inject_camera_fault
        camera.after_write = inject_camera_fault
    should_disk_write_succeed = should_call_succeed if component == "disk" else lambda: True
    with closing(FaultyStore(state_dir, should_disk_write_succeed)) as store:
        simulation = Simulation(camera, store, clock, estimate_toy_quality, **CAMERA_OPTIONS)
        with suppress(SimulatedCrash, CamtunerError):
            for lighting in ("fog", "fog", "fog", "fog", "night"):
                camera.light = lighting
                clock.sleep(run_decision(simulation.session, clock))
            simulation.session.close()
        if component == "disk" and fault != "crash":
            assert camera.values == BASELINE_VALUES
        was_fault_injected = call_count >= fault_call_number

        fault_call_number = float("inf")  # Disables the fault for the checks below.
        for written_values in camera.writes:
            invariants.check_limits(written_values, BASELINE_VALUES)
        invariants.check_recoverable(state_dir, simulation.config, camera, BASELINE_VALUES)
        guard = Guard(simulation.config, camera, store, clock)
        guard.get_writer().poll_camera()
        assert find_settings_at(store, "gate", clock.now(), clock.now()).settings == camera.values
    return was_fault_injected, camera.writes


@pytest.mark.parametrize("fault", ["transient", "permanent", "crash"])
@pytest.mark.parametrize("component", ["camera", "disk"])
def test_invariants_hold_for_fault_at_every_call(tmp_path, component, fault):
    """Whichever camera or disk call fails, the baseline stays recoverable, and at most four writes are made, all within
    limits.
    """
    for call_number in count(1):
        state_dir = tmp_path / str(call_number)
        was_fault_injected, writes = run_scenario_with_fault(state_dir, component, fault, call_number)
        assert len(writes) <= 4
        if not was_fault_injected:
            break
    assert call_number > 20
    assert len(writes) == 2  # The last run had no fault.
