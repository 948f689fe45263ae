"""The five invariants of ownership, for random sequences of events on a model camera.

1. After a restore in each profile, every profile holds the latest values that the user set in it.
2. A value that camtuner wrote, or a side effect of it, never becomes the baseline, except by `keep`.
3. A restore never overwrites a value that the user set.
4. A write or an undo goes only to the profile that it was planned for.
5. A restore that leaves any value ambiguous or unrestored fails.

Events that no sequence of readings can detect are excluded: see `ModelCamera.switch_if_observable` and
`_edit_if_observable`. A camera that resets omitted controls first receives one fault-free write, which reveals that.

For a long run, set OWNERSHIP_EXAMPLES to the number of sequences.
"""

import json
import os
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from camtuner.core.clock import SimulatedClock
from camtuner.core.errors import CamtunerError
from camtuner.core.times import DAY_S
from camtuner.guard.commands import Guard
from camtuner.guard.keep import KeepRefusedError, keep_tuned_values
from camtuner.guard.ownership.causes import UNANSWERED_TOLERANCE_PERCENT
from camtuner.guard.ownership.updates import MAX_WRITE_LATENCY_S
from camtuner.store import Store
from camtuner.store.commands import Command
from tests.camtuner.guard.model_camera import CONTROLS, DAY_VALUES, NIGHT_VALUES, ModelCamera
from tests.endurance.toy import SimulatedCrash
from tests.support import WRITE_REASON, create_camera_config

CONFIG = create_camera_config(writes_per_day=500, pause_s=10)
TUNED_VALUES = {"brightness": [20, 80], "contrast": [70, 90], "shutter": ["1/25 s", "1/50 s"]}
USER_VALUES = {"brightness": [33, 50], "contrast": [12, 50], "colour": [25, 75], "shutter": ["1/3 s", "1/100 s"]}
PROPOSALS = st.fixed_dictionaries({}, optional={name: st.sampled_from(TUNED_VALUES[name]) for name in TUNED_VALUES})
USER_EDITS = [(name, value) for name in USER_VALUES for value in USER_VALUES[name]]
COINCIDING_EDITS = [(name, value) for name in TUNED_VALUES for value in TUNED_VALUES[name]]
NIGHT_PROFILES = [None, NIGHT_VALUES, DAY_VALUES, DAY_VALUES | {"shutter": "1/6 s"}]
INTERFERENCES = st.none() | st.tuples(
    st.integers(0, 3), st.sampled_from(["switch", "kill"]) | st.sampled_from(USER_EDITS)
)
"""Either None, or the index of a camera call and the event (a switch, a crash or an edit) that precedes that call."""
WRITE_FAULTS = st.sampled_from([None, None, None, "lost", "late", "lost response"])


class OwnershipMachine(RuleBasedStateMachine):
    """Runs a `Guard` on a `ModelCamera`, and checks the invariants that the module docstring lists."""

    def __init__(self):
        """Creates a store in a temporary directory and a simulated clock. `initialize_camera` creates the camera."""
        super().__init__()
        self.directory = TemporaryDirectory()
        self.store = Store(Path(self.directory.name))
        self.clock = SimulatedClock(1000.0)
        self.camera = None
        self.unanswered_write_times_s = {}
        """The time at which each (control ID, value) pair was last sent without a response."""

    @initialize(
        night_values=st.sampled_from(NIGHT_PROFILES),
        quirk=st.sampled_from([None, "has_addressed_profiles", "resets_omitted_controls", "shared_controls"]),
        has_infrared=st.booleans(),
        has_signature=st.booleans(),
    )
    def initialize_camera(self, night_values, quirk, has_infrared, has_signature):
        """Creates and polls the camera. `quirk` names a `ModelCamera` option to enable, or is None."""
        profiles = {"day": DAY_VALUES} | ({"night": night_values} if night_values else {})
        options = {}
        if quirk == "shared_controls":
            options[quirk] = ("brightness", "contrast")
        elif quirk:
            options[quirk] = True
        self.camera = ModelCamera(profiles, has_infrared=has_infrared, has_signature=has_signature, **options)
        self.restart_process()
        self.poll_camera()
        if self.camera.resets_omitted_controls:
            self.run_trial({"contrast": 70}, should_undo=True, fault=None, interference=None)

    @rule()
    def restart_process(self):
        """Replaces the guard without closing it, as a crash and a restart would."""
        self.guard = Guard(CONFIG, self.camera, self.store, self.clock)

    @rule()
    def poll_camera(self):
        """Reads the settings and a frame as the daemon does, and asserts that each known baseline includes the user's
        value.
        """
        writer = self.guard.get_writer()
        writer.poll_camera()
        writer.monitor.observe_frame(self.camera.capture_frame())
        writer.poll_camera()
        for control_id, candidates in writer.ownership.baseline_candidates.items():
            assert None in candidates or self._get_user_value(control_id) in candidates

    @rule(proposal=PROPOSALS, should_undo=st.booleans(), fault=WRITE_FAULTS, interference=INTERFERENCES)
    def run_trial(self, proposal, should_undo, fault, interference):
        """Writes the allowed values of `proposal` under `fault` and `interference`, optionally undoes them, and asserts
        that they change only the profile that they were planned for.
        """

        def apply_and_undo():
            """Writes the allowed values of `proposal`, and undoes an applied change if `should_undo` is true."""
            writer = self.guard.get_writer()
            allowed_values = {name: value for name, value in proposal.items() if writer.is_allowed(name, value)}
            if writer.apply_change(allowed_values, *WRITE_REASON) and should_undo:
                writer.undo_change(*WRITE_REASON)

        self.poll_camera()
        planned_profile = self.camera.active_profile
        are_profiles_equal = all(values == self.camera.active_values for values in self.camera.values.values())
        for profile, name, old_value, value in self._run_with_faults(apply_and_undo, fault, interference):
            is_current_or_user_value = value in (old_value, self.camera.user_values[profile][name])
            is_shared = name in self.camera.shared_controls
            assert profile == planned_profile or is_current_or_user_value or are_profiles_equal or is_shared

    @rule(fault=WRITE_FAULTS, interference=INTERFERENCES)
    def restore_baseline(self, fault, interference):
        """Runs a restore under `fault` and `interference`.

        Asserts that it overwrites no value of the user's, and that it succeeds only if all of those values are
        restored.
        """
        user_values = deepcopy(self.camera.user_values)
        for profile, name, old_value, value in self._run_with_faults(self._execute_restore, fault, interference):
            was_user_value = old_value == user_values[profile][name] == self.camera.user_values[profile][name]
            assert value == old_value or not was_user_value

    @rule()
    def keep_settings(self):
        """Polls the camera and runs `keep`. Unless that is refused, the values that it read become the user's."""
        self.poll_camera()
        try:
            keep_tuned_values(self.guard.get_writer(), self.clock.now())
        except KeepRefusedError:
            return
        for profile in self.camera.values if self.camera.has_addressed_profiles else [self.camera.active_profile]:
            for name, value in list(self.camera.values[profile].items()):
                self.camera.edit_value(name, value, profile)
        self.guard.resume_tuning()

    @rule(should_poll=st.booleans())
    def switch_profile(self, should_poll):
        """Advances the clock by 60 s, toggles day and night if that is detectable, and polls if `should_poll`."""
        self.clock.sleep(60)
        self.camera.switch_if_observable()
        if should_poll:
            self.poll_camera()

    @rule(edit=st.sampled_from(USER_EDITS + COINCIDING_EDITS))
    def edit_value(self, edit):
        """Applies `edit`, a (control name, value) pair, as a manual change between two polls."""
        self.poll_camera()
        self.clock.sleep(60)
        self._edit_if_observable(*edit)
        self.poll_camera()

    @precondition(lambda self: self.camera.late_write)
    @rule()
    def apply_late_write(self):
        """Polls the camera, and then makes its pending delayed write take effect."""
        self.poll_camera()
        self.camera.apply_write(self.camera.late_write)
        self.camera.late_write = None

    @rule(duration_s=st.sampled_from([20, 3600, 3 * DAY_S, 90 * DAY_S]), should_reboot=st.booleans())
    def advance_time(self, duration_s, should_reboot):
        """Applies any delayed write, optionally reboots the host, and advances the clock by `duration_s`."""
        if self.camera.late_write:
            self.apply_late_write()
        if should_reboot:
            self.clock.boot_time_s = self.clock.now_s
            self.restart_process()
            # The guard cannot know for how long the host was off, so it counts that time as zero.
            self.unanswered_write_times_s = dict.fromkeys(self.unanswered_write_times_s, self.clock.now_s + duration_s)
        self.clock.sleep(duration_s)

    def teardown(self):
        """Checks that a final restore recovers the user's values, and then closes and deletes the store."""
        try:
            if self.camera:
                self._check_final_restore()
        finally:
            self.store.close()
            self.directory.cleanup()

    def _check_final_restore(self):
        """Restores each profile in turn, resolving any ambiguity, and asserts that all then hold the user's values."""
        self.advance_time(3600, should_reboot=False)
        for _ in range(3):
            self.restart_process()
            self.restore_baseline(None, None)
            self._resolve_ambiguous_controls()
            self.clock.sleep(60)
            self.camera.toggle_lighting()
        assert self.camera.values == self.camera.user_values

    def _resolve_ambiguous_controls(self):
        """Sends a `resolve` command with the user's value for each ambiguous control.

        It runs twice, because the command causes a write, whose side effect can make another control ambiguous.
        """
        for _ in range(2):
            ambiguous_controls = self.guard.get_writer().ownership.ambiguous_controls
            resolved_values = {control_id: str(self._get_user_value(control_id)) for control_id in ambiguous_controls}
            if resolved_values:
                data = json.dumps({"values": resolved_values, "forget_inactive": False}).encode()
                with suppress(CamtunerError):
                    self.guard.execute_command(Command("gate", "resolve", data))

    def _execute_restore(self):
        """Runs the `restore` command, and asserts that all profiles hold the user's values if it succeeds."""
        self.guard.execute_command(Command("gate", "restore"))
        assert self.camera.values == self.camera.user_values

    def _run_with_faults(self, action, fault, interference):
        """Calls `action` with the write `fault` and the `interference` injected, and returns the applied writes.

        It ignores a `CamtunerError`, and restarts the guard after a simulated crash. The result is empty if the profile
        switched between a write and the reading that the write was based on.
        """
        camera = self.camera
        camera.applied_writes = []
        # An edit within seconds of a change of infrared mode is indistinguishable from a profile switch.
        self.clock.sleep(60)
        interference_index, interference_event = interference or (None, None)
        calls = []

        def inject_interference(call):
            """Records the camera `call`, and at the chosen index raises `SimulatedCrash`, switches profile or edits a
            value.
            """
            calls.append(call)
            if len(calls) - 1 == interference_index:
                if interference_event == "kill":
                    raise SimulatedCrash
                if interference_event == "switch":
                    camera.switch_if_observable(next_call=call)
                elif call != "write":  # The write would replace the edit before any reading.
                    self._edit_if_observable(*interference_event)

        camera.write_fault = None if camera.late_write else fault
        camera.before_call = inject_interference
        try:
            with suppress(CamtunerError):
                action()
        except SimulatedCrash:
            self.restart_process()
        camera.write_fault = None
        camera.before_call = lambda call: None
        self.unanswered_write_times_s |= dict.fromkeys(camera.unanswered_values, self.clock.now_s)
        camera.unanswered_values = []
        calls_after_switch = calls[interference_index:] if interference_event == "switch" else []
        return [] if calls_after_switch[:1] == ["write"] else camera.applied_writes

    def _edit_if_observable(self, name, value):
        """Simulates a manual edit that sets the control `name` to `value`, unless the guard could not detect it.

        An edit is skipped if it is indistinguishable from a value that was just read or sent, or from a delayed write
        of all controls.
        """
        get_percent = CONTROLS[name].to_percent
        is_in_flight = any(
            abs(get_percent(sent_value) - get_percent(value)) <= UNANSWERED_TOLERANCE_PERCENT
            for (sent_id, sent_value), time_s in self.unanswered_write_times_s.items()
            if sent_id.endswith(name) and self.clock.now_s - time_s <= MAX_WRITE_LATENCY_S
        )
        is_unchanged = value in (self.camera.active_values[name], self.camera.read_values[name])
        is_resent = self.camera.late_write and self.camera.resets_omitted_controls
        if not (is_in_flight or is_unchanged or is_resent):
            self.camera.edit_value(name, value)

    def _get_user_value(self, control_id):
        """Returns the user's value of `control_id`. An ID without a profile prefix refers to the active profile."""
        profile, _, name = control_id.rpartition(".")
        return self.camera.user_values[profile or self.camera.active_profile][name]


TestOwnership = OwnershipMachine.TestCase
TestOwnership.settings = settings(
    max_examples=int(os.environ.get("OWNERSHIP_EXAMPLES", 50)),
    stateful_step_count=40,
    phases=[Phase.generate],  # Shrinking a failure takes longer than the test timeout.
    suppress_health_check=list(HealthCheck),
)
