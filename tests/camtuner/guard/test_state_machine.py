"""Checks random sequences of writes, faults, crashes, clock jumps and manual edits against a model of the baseline."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from camtuner.cameras.base import CameraError
from camtuner.core.clock import SimulatedClock
from camtuner.core.errors import CamtunerError
from camtuner.guard.commands import Guard
from tests.endurance import invariants
from tests.endurance.toy import BASELINE_VALUES, FaultyStore, SimulatedCrash, ToyCamera
from tests.support import WRITE_REASON, create_camera_config

WRITES_PER_DAY = 6
CONFIG = create_camera_config(writes_per_day=WRITES_PER_DAY, pause_s=10, **invariants.LIMITS)
FAULTS = st.none() | st.tuples(st.sampled_from(["camera", "disk", "crash"]), st.integers(0, 9))
"""Either no fault, or the kind of fault and the number of calls that succeed before it starts."""


class GuardMachine(RuleBasedStateMachine):
    """Runs a `Guard` on a toy camera, and tracks in `expected_baseline` the values that a restore must produce."""

    def __init__(self):
        """Creates a toy camera and a temporary store, both with fault injection, and the first `Guard`."""
        super().__init__()
        self.directory = TemporaryDirectory()
        self.camera = ToyCamera()
        self.expected_baseline = dict(BASELINE_VALUES)
        self.clock = SimulatedClock(1000.0)
        self.fault_kind = None
        self.calls_until_fault = 0
        self.change_times_s = []
        self.store = FaultyStore(Path(self.directory.name, "state"), lambda: not self._should_call_fail("disk"))
        self.camera.before_call = self._inject_camera_fault
        self.camera.after_write = self._inject_camera_fault
        self.restart_process()

    @rule()
    def restart_process(self):
        """Replaces the guard without closing it, as a crash and a restart would."""
        self.guard = Guard(CONFIG, self.camera, self.store, self.clock)

    @rule(
        brightness=st.sampled_from([20, 60, 90]),
        contrast=st.sampled_from([0, 70, 100]),
        fault=FAULTS,
        should_undo=st.booleans(),
    )
    def apply_change(self, brightness, contrast, fault, should_undo):
        """Writes the values under `fault`, optionally undoes them, and checks the daily write budget."""

        def apply_and_undo():
            """Writes `brightness` and `contrast`, and undoes an applied change if `should_undo` is true."""
            writer = self.guard.get_writer()
            was_applied = writer.apply_change({"brightness": brightness, "contrast": contrast}, *WRITE_REASON)
            if was_applied and should_undo:
                writer.undo_change(*WRITE_REASON)

        writes = self._run_with_fault(apply_and_undo, fault)
        if writes:
            self.change_times_s.append(self.clock.now_s)
            daily_change_count = sum(time_s > self.clock.now_s - 86400 for time_s in self.change_times_s)
            assert daily_change_count <= WRITES_PER_DAY

    @rule(fault=FAULTS)
    def restore_baseline(self, fault):
        """Runs a restore under `fault`. Without a fault, the camera must then hold the expected baseline."""
        self._run_with_fault(lambda: self.guard.restore_baseline(*WRITE_REASON), fault)
        if not fault:
            assert self.camera.values == self.expected_baseline

    @rule(control=st.sampled_from(list(BASELINE_VALUES)), value=st.sampled_from([33, 44]))
    def edit_value(self, control, value):
        """Simulates a manual edit between two polls, which becomes part of the expected baseline."""
        self.guard.get_writer().poll_camera()
        self.camera.values[control] = value
        self.expected_baseline[control] = value
        self.guard.get_writer().poll_camera()

    @rule(
        duration_s=st.sampled_from([20, 3600, 40_000]),
        wall_offset_s=st.sampled_from([0, -1e7, 1e7]),
        should_reboot=st.booleans(),
    )
    def advance_time(self, duration_s, wall_offset_s, should_reboot):
        """Optionally reboots the host, advances the clock by `duration_s`, and sets the wall clock's error."""
        if should_reboot:
            self.clock.boot_time_s = self.clock.now_s
            self.restart_process()
        self.clock.sleep(duration_s)
        self.clock.wall_offset_s = wall_offset_s

    @invariant()
    def check_baseline_is_recoverable(self):
        """Asserts that the stored state is sufficient to restore `expected_baseline`."""
        invariants.check_recoverable(self.store.directory.path, CONFIG, self.camera, self.expected_baseline)

    def teardown(self):
        """Closes the store and deletes its temporary directory."""
        self.store.close()
        self.directory.cleanup()

    def _run_with_fault(self, action, fault):
        """Calls `action` with `fault` injected, and returns and clears the camera's writes, after checking their
        limits.

        It ignores a `CamtunerError`, and restarts the guard after a simulated crash.
        """
        self.fault_kind, self.calls_until_fault = fault or (None, 0)
        try:
            with suppress(CamtunerError):
                action()
        except SimulatedCrash:
            self.restart_process()
        self.fault_kind = None
        writes = self.camera.writes
        self.camera.writes = []
        for written_values in writes:
            invariants.check_limits(written_values, self.expected_baseline)
        return writes

    def _should_call_fail(self, component):
        """Counts one call to `component` ("camera" or "disk"), and returns whether the injected fault makes it fail.

        For a "crash" fault, calls to both components count, and the failing call raises `SimulatedCrash`.
        """
        if self.fault_kind in (component, "crash"):
            self.calls_until_fault -= 1
        if self.calls_until_fault < 0 and self.fault_kind == "crash":
            raise SimulatedCrash
        return self.calls_until_fault < 0 and self.fault_kind == component

    def _inject_camera_fault(self):
        """Counts one camera call, and raises `CameraError` or `SimulatedCrash` if the injected fault is due."""
        if self._should_call_fail("camera"):
            raise CameraError("No answer.")


TestGuard = GuardMachine.TestCase
TestGuard.settings = settings(max_examples=25, stateful_step_count=20)
