"""Runs simulated days of random faults against the real controller, guard, store and VAPIX driver.

    python -m tests.endurance.soak [DAYS [SEEDS]]

Faults overlap. A manual change, a factory reset or a camera replacement occurs only while the daemon's record matches
the camera, or after a clean stop, because no client could determine which of two unobserved changes the user intended.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from camtuner.cameras.drivers.vapix import VapixCamera
from camtuner.cameras.http import CameraHttp
from camtuner.cli.common import format_journal_entry
from camtuner.core.clock import SimulatedClock
from camtuner.core.errors import CamtunerError
from camtuner.daemon.context import CameraContext
from camtuner.daemon.session import CameraSession
from camtuner.guard.budget import MAX_BURST_WRITE_COUNT
from camtuner.guard.commands import IncompleteRestoreError
from camtuner.store.commands import Command
from estimators.service.client import EstimatorError
from tests.endurance import invariants
from tests.endurance.axis import AUTHENTICATION_OPTIONS, BAD_FRAMES, serve_axis_camera
from tests.endurance.toy import (
    BASELINE_VALUES,
    LIGHTING_LEVELS,
    FaultyStore,
    SimulatedCrash,
    ToyCamera,
    create_scene,
    estimate_toy_quality,
)
from tests.support import PASSWORD, create_camera_config, run_decision

DAY_S = 86400
WRITES_PER_DAY = 30
"""The write budget. It is low enough to be exhausted often."""
FAST_INTERVAL_S = 5
FAST_DECISION_COUNT = 6
"""The number of decisions that run at `FAST_INTERVAL_S` after the start and after each lighting change."""
SLOW_INTERVAL_S = 300
DAY_PROFILE = {"brightness": 41, "contrast": 49, "colour": 61, "sharpness": 39}
FAULTS_PER_DAY = 16
LIGHTING_CHANGES_PER_DAY = 6
TIMED_FAULTS = (
    *BAD_FRAMES,
    *("offline", "new password", "ignores writes", "refuses writes", "loses replies", "late write"),
    *("covered", "frozen", "dazzled", "infrared", "overlaid", "floodlight", "late picture", "forbids frames"),
    *("estimator down", "disk full", "crash loop", "recorder"),
)
"""Faults that stay active for a random duration. "recorder" is a video recorder that keeps reverting the settings."""
INSTANT_FAULTS = ("crash", "power cut", "restart", "clock jump", "view change", "file corruption", "camera reboot")
EXTERNAL_CHANGES = (
    "manual change",
    "manual change while stopped",
    "reset",
    "replacement",
    "schedule",
    "profile switch",
    "restore on request",
)
"""Faults that are injected only while `FaultSoak.is_synchronized` is true."""
EVALUATION_FAULTS = {*BAD_FRAMES, "forbids frames", "estimator down"}
"""Faults that prevent the evaluation of the image, but not reads or writes of the settings."""


class FaultSoak:
    """Runs one seeded sequence of decisions and faults, and checks the invariants after each write and fault."""

    def __init__(self, seed, state_directory, server):
        """Initializes the seeded fault state, installs a `ToyCamera` on `server`, and opens the first session."""
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.state_directory = state_directory
        self.server = server
        self.clock = SimulatedClock(1_800_000_000.0)
        self.process_resources = ExitStack()
        """The store, lock and HTTP client of the simulated process."""
        options = {"analytics": ["toy.onnx"], "writes_per_day": WRITES_PER_DAY, "caps": {"clear_bits_per_pixel": 8}}
        self.config = create_camera_config(url=server.url, **AUTHENTICATION_OPTIONS, **invariants.LIMITS, **options)
        self.active_faults = {}
        """The end time of each active fault from `TIMED_FAULTS`, by name."""
        self.log_lines = []
        self.counts = Counter()
        self.operations_until_crash = None
        """The number of HTTP requests and store writes before a scheduled crash, or None if none is scheduled."""
        self.is_synchronized = False
        """Whether the last decision ended with no fault active, and with a record that matches the camera."""
        self.evaluation_fault_start_s = None
        """The time since which all active faults have been in `EVALUATION_FAULTS`, or None."""
        self.restore_retry_time_s = 0
        """The time by which the write budget permits another restore after failed ones."""
        self._install_camera(ToyCamera("A0"))
        self._restart_process()

    def run(self, day_count):
        """Simulates `day_count` days and a clean stop. Returns the counts of decisions, faults and journal events."""
        end_time_s = self.clock.now_s + day_count * DAY_S
        fast_decisions_left = FAST_DECISION_COUNT
        while self.clock.now_s < end_time_s:
            retry_delay_s = self._run_decision()
            interval_s = FAST_INTERVAL_S if fast_decisions_left > 0 else SLOW_INTERVAL_S
            self.clock.sleep(max(retry_delay_s, interval_s))
            fast_decisions_left -= 1
            self._remove_expired_faults()
            if fast_decisions_left < 0 and self.rng.random() < LIGHTING_CHANGES_PER_DAY * SLOW_INTERVAL_S / DAY_S:
                self.camera.light = self.rng.choice(list(LIGHTING_LEVELS))
                fast_decisions_left = FAST_DECISION_COUNT
            # Most faults occur during the fast decisions, when writes are in progress and the risk is highest.
            fault_probability = 0.07 if fast_decisions_left >= 0 else FAULTS_PER_DAY / 2 * SLOW_INTERVAL_S / DAY_S
            if self.rng.random() < fault_probability:
                self._inject_fault(self._choose_fault())
                fast_decisions_left = max(fast_decisions_left, 3)
            self.camera.conditions = set(self.active_faults) | self.permanent_conditions
        self._stop_and_check()
        return self.counts

    def _remove_expired_faults(self):
        """Removes each fault whose end time has passed on the simulated clock from `active_faults`."""
        self.active_faults = {
            fault: end_time_s for fault, end_time_s in self.active_faults.items() if end_time_s > self.clock.now_s
        }

    def _choose_fault(self):
        """Returns the name of a random timed or instant fault. External changes are also candidates while
        `is_synchronized` is true.
        """
        candidates = TIMED_FAULTS + INSTANT_FAULTS
        if self.is_synchronized:
            candidates += EXTERNAL_CHANGES
        return self.rng.choice(candidates)

    def _stop_and_check(self):
        """Clears all faults, stops cleanly, and asserts that the baseline is restored and no password has leaked."""
        self.active_faults = {}
        self.camera.conditions = self.permanent_conditions
        self.operations_until_crash = None
        self._run_decision()
        self.session.close()
        self.process_resources.close()
        assert self.camera.values == self.baseline_values
        invariants.check_no_secret("\n".join(self.log_lines), self.state_directory)

    def _run_decision(self):
        """Runs one decision under the active faults, and checks the invariants. A simulated crash restarts the process.
        Returns the minimum delay before the next decision, in seconds.
        """
        self.counts["decisions"] += 1
        if "recorder" in self.active_faults:
            self.camera.values = dict(self.baseline_values)
        if "floodlight" in self.active_faults:
            self.camera.light = self.rng.choice(["night", "day"])
        if "crash loop" in self.active_faults and self.operations_until_crash is None:
            self.operations_until_crash = self.rng.integers(60)
        try:
            retry_delay_s = run_decision(self.session, self.clock, 0)
            self._check_image_safety()
            self.is_synchronized = False
            if not self.active_faults and self.operations_until_crash is None:
                record = self.store.find_record(self.config.name, self.config.url)
                self._resume_indefinite_pause(record)
                self.is_synchronized = self._is_record_current(record)
        except SimulatedCrash:
            self.counts["crashes"] += 1
            self._restart_process()
            retry_delay_s = 10
        self._apply_delayed_write()
        if self.camera.writes:
            self._check_invariants()
        return retry_delay_s

    def _apply_delayed_write(self):
        """Applies and records the write that the "late write" fault has deferred on the camera, if there is one."""
        delayed_values = self.camera.pending_values
        if delayed_values:
            self.camera.values = self.camera.values | delayed_values
            self.camera.pending_values = {}
            self.camera.writes.append(delayed_values)

    def _check_image_safety(self):
        """Asserts that excess clipping ends with the decision that observed it, and that unevaluated tuning is undone.

        The daemon restores the baseline after two minutes without a successful evaluation. This check allows 1000 s.
        """
        fault_names = self.active_faults.keys()
        if fault_names and fault_names <= EVALUATION_FAULTS:
            self.evaluation_fault_start_s = self.evaluation_fault_start_s or self.clock.now_s
        else:
            self.evaluation_fault_start_s = None
        if fault_names & {"ignores writes", "refuses writes"}:
            # Failed restores exhaust the write budget, so the next restore waits until one write is replenished.
            self.restore_retry_time_s = self.clock.now_s + DAY_S / (WRITES_PER_DAY - MAX_BURST_WRITE_COUNT)
        if self.session.failure_count > 2 and self.evaluation_fault_start_s:
            restore_due_time_s = max(self.evaluation_fault_start_s, self.restore_retry_time_s)
            assert self.clock.now_s - restore_due_time_s < 1000 or self.camera.values == self.baseline_values
        elif fault_names <= {"floodlight"} and not self.session.failure_count:
            assert self.camera.measure_added_clipping(self.baseline_values) < 0.12

    def _resume_indefinite_pause(self, record):
        """Sends the `resume` command if `record` has a pause without an end time."""
        if record and record.pause.current and record.pause.current.until_s is None:
            self.counts["resumes"] += 1
            self.session.execute_command(Command(self.config.name, "resume"))

    def _is_record_current(self, record):
        """Returns whether the session is healthy and `record` has the camera's values, with no unconfirmed write."""
        if record is None or self.session.failure_count:
            return False
        ownership = record.ownership
        return ownership.values == self.camera.values and not (ownership.unconfirmed_values or ownership.pending_values)

    def _inject_fault(self, fault):
        """Counts, logs and injects the named `fault`, and then checks the invariants. A timed fault stays active for a
        random duration, from 6 s to 4 h.
        """
        self.counts["faults"] += 1
        self.log_lines.append(f"-- {fault}")
        if fault in INSTANT_FAULTS:
            self._inject_instant_fault(fault)
        elif fault in EXTERNAL_CHANGES:
            self._inject_external_change(fault)
        else:
            duration_s = self.rng.choice([6, 60, 600, 4 * 3600], p=[0.3, 0.3, 0.3, 0.1])
            self.active_faults[fault] = self.clock.now_s + duration_s
        self._check_invariants()

    def _inject_instant_fault(self, fault):
        """Simulates one of `INSTANT_FAULTS`: schedules a crash, restarts the process, shifts the wall clock, changes
        the view, takes the camera offline for 90 s, or corrupts a state file.
        """
        match fault:
            case "crash":
                self.operations_until_crash = self.rng.integers(30)
            case "power cut":
                self.clock.boot_time_s = self.clock.now_s
                self._restart_process()
            case "restart":
                self.operations_until_crash = None
                with suppress(CamtunerError):
                    self.session.close()
                self._restart_process()
            case "clock jump":
                self.clock.wall_offset_s = self.rng.choice([0, -3600, 3600, -DAY_S * 4000, DAY_S * 4000])
            case "view change":
                self.camera.scene = create_scene(self.rng.integers(1000))
            case "camera reboot":
                self.active_faults["offline"] = self.clock.now_s + 90
            case "file corruption":
                self._corrupt_state_file()

    def _inject_external_change(self, fault):
        """Simulates one of `EXTERNAL_CHANGES`: another client's change of the settings, a profile switch, a camera
        replacement, or a restore command, after which it asserts the baseline values.
        """
        match fault:
            case "manual change":
                self._edit_random_control()
            case "manual change while stopped":
                self.session.close()
                self._check_invariants()
                self._restart_process()
                self._edit_random_control()
            case "reset":
                self._apply_external_values(dict.fromkeys(BASELINE_VALUES, 50))
            case "schedule":
                brightness = int(self.rng.choice([43, 56]))
                contrast = int(self.rng.choice([46, 54]))
                self._apply_external_values({"brightness": brightness, "contrast": contrast})
            case "profile switch":
                self._switch_profile()
            case "restore on request":
                self._request_restore()
                self._restart_process()
                self._run_decision()
                assert self.camera.values == self.baseline_values
            case "replacement":
                serial = f"A{self.counts['faults']}"
                self._install_camera(ToyCamera(serial, self.camera.light, BASELINE_VALUES | {"contrast": 41}))

    def _request_restore(self):
        """Sends the `restore` command.

        `IncompleteRestoreError` reports an unrestored inactive profile. It is accepted only after a profile switch, or
        after an edit of all tuned values, which is indistinguishable from a switch.
        """
        try:
            self.session.execute_command(Command(self.config.name, "restore"))
        except IncompleteRestoreError:
            if not (self.counts["profile switches"] or self.counts["edits of all tuned values"]):
                raise

    def _edit_random_control(self):
        """Sets one random image control to a random value as another client would, through `_apply_external_values`."""
        name = self.rng.choice(list(BASELINE_VALUES))
        value = int(self.rng.choice([23, 37, 44, 58, 66]))
        self._apply_external_values({name: value})

    def _apply_external_values(self, values):
        """Sets `values` on the camera as another client would, adds them to the expected baseline, and runs a decision.

        A value that equals the current tuned value is not an observable change, so it does not enter the baseline. The
        change is skipped if it would resemble a switch to an unrestored inactive profile.
        """
        changed_values = {name: value for name, value in values.items() if value != self.camera.values[name]}
        tuned_names = {name for name, value in self.camera.values.items() if value != self.baseline_values[name]}
        self.counts["edits of all tuned values"] += bool(tuned_names) and tuned_names <= changed_values.keys()
        new_values = self.camera.values | changed_values
        record = self.store.find_record(self.config.name, self.config.url)
        for inactive_values in record.ownership.unrestored_inactive_values:
            match_count = len(inactive_values.items() & new_values.items())
            if 2 * match_count >= len(inactive_values):
                return  # The change would be indistinguishable from a switch back to that inactive profile.
        self.camera.values = new_values
        self.baseline_values = self.baseline_values | changed_values
        self._run_decision()

    def _switch_profile(self):
        """Swaps the active and inactive profiles and runs a decision, unless the switch would be undetectable."""
        next_values, next_baseline_values = self.inactive_profile
        for name, value in self.camera.values.items():
            is_tuned = value != self.baseline_values[name] or value != next_baseline_values[name]
            if is_tuned and value == next_values[name]:
                return  # No read can detect the switch if both profiles have a value that is tuned in one of them.
        self.inactive_profile = (self.camera.values, self.baseline_values)
        self.camera.values = next_values
        self.baseline_values = next_baseline_values
        self.counts["profile switches"] += 1
        self._run_decision()

    def _corrupt_state_file(self):
        """Stops the process, overwrites 40 bytes of the database or of one copy of a record, and restarts it."""
        self.process_resources.close()
        record_paths = sorted(self.state_directory.glob("camera-*"))
        if record_paths and "disk full" not in self.active_faults:
            database_paths = [self.state_directory / "camtuner.db"] * len(record_paths)
            # Each seed selects only one of a record's two copies, so both are never corrupt at once.
            path = self.rng.choice(database_paths + record_paths[self.seed % 2 :: 2])
            data = bytearray(path.read_bytes())
            offset = self.rng.integers(len(data)) if path.suffix == ".json" else 4096 * self.rng.integers(6)
            data[offset : offset + 40] = self.rng.bytes(40)
            path.write_bytes(data)
        self._restart_process()

    def _install_camera(self, camera):
        """Makes `camera` the served camera, and resets the expected baseline and the write history."""
        self.camera = camera
        self.server.camera = camera
        self.baseline_values = dict(camera.values)
        self.write_times_s = []
        self.inactive_profile = (dict(DAY_PROFILE), dict(DAY_PROFILE))
        """The current values and the baseline values of the inactive profile."""
        self.permanent_conditions = {"resets omitted"} if self.rng.random() < 0.25 else set()
        camera.conditions = self.permanent_conditions

    def _check_invariants(self):
        """Checks the limits and the budget for each new write, and that the baseline is recoverable.

        Ignored writes cause no wear on the camera, so they are excluded from the budget. A separate test covers them.
        """
        while self.camera.writes:
            invariants.check_limits(self.camera.writes.pop(), self.baseline_values)
            if "ignores writes" not in self.camera.conditions:
                self.write_times_s.append(self.clock.now_s)
                invariants.check_budget(self.write_times_s, WRITES_PER_DAY)
        invariants.check_recoverable(self.state_directory, self.config, self.camera, self.baseline_values)

    def _restart_process(self):
        """Opens a new store, driver and session. The previous session is not closed, so it restores nothing."""
        self.process_resources.close()
        self.operations_until_crash = None
        self.is_synchronized = False
        store = FaultyStore(self.state_directory, self._has_disk_space)
        self.store = self.process_resources.enter_context(closing(store))
        self.process_resources.enter_context(self.store.directory.try_lock())
        http = self.process_resources.enter_context(closing(CameraHttp(self.config, PASSWORD)))
        original_send = http.send

        def send_or_crash(request):
            """Sends the HTTP `request` and returns its response, unless a scheduled `SimulatedCrash` is due and is
            raised first.
            """
            self._count_operation()
            return original_send(request)

        http.send = send_or_crash
        context = CameraContext(
            self.config, VapixCamera(http), self._estimate_quality, self.store, self.clock, self.rng, self._record_entry
        )
        self.session = CameraSession(context)

    def _count_operation(self):
        """Decrements `operations_until_crash`, and raises `SimulatedCrash` when it falls below zero."""
        if self.operations_until_crash is not None:
            self.operations_until_crash -= 1
            if self.operations_until_crash < 0:
                raise SimulatedCrash

    def _has_disk_space(self):
        """Returns false while the "disk full" fault is active. It runs before each store write, which therefore also
        counts towards a scheduled crash and may raise `SimulatedCrash`.
        """
        self._count_operation()
        return "disk full" not in self.active_faults

    def _estimate_quality(self, batch):
        """Returns the toy estimator's results for `batch`. Raises `EstimatorError` while the "estimator down" fault is
        active.
        """
        if "estimator down" in self.active_faults:
            raise EstimatorError("No estimator.")
        return estimate_toy_quality(batch)

    def _record_entry(self, entry):
        """Counts the journal `entry` by its event kind, and appends its formatted text to `log_lines`."""
        self.counts[str(entry.event.kind)] += 1
        self.log_lines.append(format_journal_entry(entry))


def run_fault_soak(seed, day_count):
    """Runs one `FaultSoak` and returns its counts. On failure, prints the last 25 log lines before raising."""
    with TemporaryDirectory() as directory, serve_axis_camera(ToyCamera()) as server:
        soak = FaultSoak(seed, Path(directory) / "state", server)
        try:
            return soak.run(day_count)
        except Exception:
            print(f"Seed {seed} failed after:", *soak.log_lines[-25:], sep="\n")
            raise


def main(day_count=30, seed_count=10):
    """Runs the fault soak for `day_count` simulated days with each of `seed_count` seeds, in a process pool, and prints
    each seed's counts and their total.
    """
    total_counts = Counter()
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        results = pool.map(partial(run_fault_soak, day_count=day_count), range(seed_count))
        for seed, counts in enumerate(results):
            print(f"Seed {seed}: {day_count} days, no invariant violated. {dict(counts)}", flush=True)
            total_counts += counts
    print(f"Total: {dict(total_counts)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
