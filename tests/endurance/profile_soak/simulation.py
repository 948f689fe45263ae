"""Runs the days of one scenario, then the final restores and the checks."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from camtuner.core.clock import SimulatedClock
from camtuner.core.errors import CamtunerError
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import resize_image
from camtuner.guard.commands import Guard
from camtuner.store import Store
from camtuner.tools.demo import load_street_footage
from tests.endurance.profile_soak.event_log import EventLog
from tests.endurance.profile_soak.faults import CrashingDriver, FaultInjector, SimulatedCrash
from tests.endurance.profile_soak.questions import create_resolve_command, read_control_values
from tests.endurance.profile_soak.scenario import HOUR_S, PROFILE_WEATHERS, ScenarioGenerator
from tests.endurance.profile_soak.user import SimulatedUser
from tests.endurance.profile_soak.weather import WeatherScheduler
from tests.support import Simulation, load_shipped_estimator
from tests.vendors import open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.day_night.selection import DAY, NIGHT
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS

START_TIME_S = 1_800_000_000.0
HALF_DAY_S = 12 * HOUR_S
LONG_DWELL_DURATION_S = 72 * HOUR_S
"""The time for which one profile stays active, once in every `LONG_DWELL_PERIOD_DAYS`."""
LONG_DWELL_PERIOD_DAYS = 5
EXTRA_DECISIONS_PER_HOUR = 4
MAX_EXTRA_DECISIONS = 12
"""A half-day is extended by at most this many decisions if its profile has not yet been tuned."""
FRAME_SIZE = (352, 152)


class ProfileSoak:
    """Runs one `Scenario`. `exit_stack` takes ownership of the store, the camera server and the driver."""

    def __init__(self, scenario, footage, state_directory, exit_stack):
        """Opens the store, serves a virtual camera with day and night profiles, and starts a session on it with the
        shipped models, a simulated user and a fault injector.
        """
        self.scenario = scenario
        self._footage = footage
        self._rng = ScenarioGenerator(scenario)
        self._clock = SimulatedClock(START_TIME_S)
        self._log = EventLog(self._clock)
        self.counts = self._log.counts
        self._store = exit_stack.enter_context(closing(Store(state_directory)))
        self._camera = VirtualCamera(footage, clock=self._clock.now, sensor=Sensor())
        server = serve_vendor_camera(
            scenario.protocol, self._camera, lambda: self._faults.handle_request(), day_night=True
        )
        self._server = exit_stack.enter_context(server)
        self._profiles = self._server.profiles
        self._user = SimulatedUser(scenario, self._profiles, self._rng, self._log)
        self._weather = WeatherScheduler(self._camera, self._profiles, self._rng, self._log)
        self._faults = FaultInjector(self._profiles, self._user, self._weather, self._rng, self._log)
        self._incident_queue = []

        self._driver_stack = exit_stack.enter_context(ExitStack())
        image_estimator = load_shipped_estimator()
        exposure_estimator = load_shipped_estimator("exposure")
        # With fast pedestrians and a high video size cap, a shorter shutter time is an improvement in every night.
        options = {"analytics": ["person"], "caps": {"video_size_ratio": 20}}
        self._simulation = Simulation(
            self._open_driver(), self._store, self._clock, image_estimator, exposure_estimator, **options
        )
        self._simulation.report_walkers(heights_per_s=1.2)

    def run_days(self, show_progress):
        """Runs each day-night cycle, and calls `show_progress` with the number of completed days after each."""
        profile_order = self._rng.shuffle_options([DAY, NIGHT])
        long_dwell_day = self._rng.integers(min(LONG_DWELL_PERIOD_DAYS, self.scenario.day_count))
        for day_index in range(self.scenario.day_count):
            has_long_dwell = day_index % LONG_DWELL_PERIOD_DAYS == long_dwell_day
            long_dwell_profile = self._rng.choose_option([DAY, NIGHT]) if has_long_dwell else None
            for profile in profile_order:
                self._run_half_day(profile)
                if profile == long_dwell_profile:
                    self._log.record_event("long_dwell", profile)
                    self._advance_time(LONG_DWELL_DURATION_S)
            show_progress(day_index + 1)

    def stop_and_restore(self):
        """Stops the session, then activates each profile in turn, restores it and resolves any ambiguous controls.
        Returns the error of the last restore, or None.
        """
        self._faults.scheduled_fault = None
        self._stop_session()
        error = None
        for profile in self._rng.shuffle_options([DAY, NIGHT]):
            self._clock.sleep(HOUR_S)
            self._weather.set_weather(self._rng.choose_option(PROFILE_WEATHERS[profile]))
            error = self._restore_settings()
            self._resolve_ambiguities()
        return error

    def find_failures(self, restore_error):
        """Returns a message for each unrestored field, each profile never tuned, and an unjustified `restore_error`."""
        failures = []
        for profile, expected_fields in self._user.expected_values.items():
            actual_fields = self._profiles.get_values(profile)
            failures.extend(
                f"{profile} profile: {name} is {actual_fields[name]}, expected {expected_fields[name]}"
                for name in self._user.find_changed_fields(profile)
            )
        if restore_error and not self.counts["manual_edit"]:
            failures.append(f"the last restore failed without a manual edit: {restore_error}")
        untuned_profiles = [profile for profile in (DAY, NIGHT) if not self.counts[f"tuned_{profile}"]]
        failures.extend(f"the {profile} profile was never tuned" for profile in untuned_profiles)
        return failures

    def _run_half_day(self, profile):
        """Simulates 12 hours in the day or night `profile`. For each of its weathers, in random order, it schedules a
        fault, runs decisions and one incident, and advances the clock. Then it runs extra decisions if the profile is
        still untuned.
        """
        weathers = self._rng.shuffle_options(self.scenario.get_weathers(profile))
        for weather in weathers:
            self._faults.schedule_next_fault()
            self._weather.schedule_weather(weather)
            self._run_decisions(weather, self.scenario.decisions_per_weather)
            self._run_incident()
            self._advance_time(HALF_DAY_S // len(weathers))
        self._extend_until_tuned(profile)

    def _extend_until_tuned(self, profile):
        """Runs extra decisions if faults and pauses left `profile` untuned. `find_failures` reports it if they fail."""
        weather = PROFILE_WEATHERS[profile][0]
        for decision_index in range(MAX_EXTRA_DECISIONS):
            if self.counts[f"tuned_{profile}"]:
                return
            if decision_index % EXTRA_DECISIONS_PER_HOUR == 0:
                self._clock.sleep(HOUR_S)  # Longer than the pause that follows a manual edit.
                self._weather.set_weather(weather)
            self._run_decisions(weather, 1)

    def _run_decisions(self, weather, decision_count):
        """Runs decisions in `weather`. After a fault switches the profile, `weather` returns, as after headlights."""
        for _ in range(decision_count):
            self._run_decision()
            if self._weather.pending_weather is None and self._camera.weather != WEATHERS[weather]:
                for _ in range(self.scenario.decisions_per_excursion):
                    self._run_decision()
                self._weather.schedule_weather(weather)
        self._weather.apply_pending_weather()

    def _run_decision(self):
        """Runs and counts one decision, and counts the active profile as tuned if it differs from the user's values.
        After a `SimulatedCrash`, it restarts the session instead.
        """
        self._faults.written_profile = None
        try:
            self._simulation.run(1)
        except SimulatedCrash:
            self._restart_session()
            return
        self.counts["decision"] += 1
        profile = self._profiles.get_active_profile()
        if self._user.find_changed_fields(profile):
            self.counts[f"tuned_{profile}"] += 1

    def _advance_time(self, duration_s):
        """Advances the clock by `duration_s`, with one decision in each of the scenario's idle intervals."""
        decision_count, remainder_s = divmod(duration_s, self.scenario.idle_interval_s)
        for _ in range(decision_count):
            self._clock.sleep(self.scenario.idle_interval_s)
            self._run_decision()
        self._clock.sleep(remainder_s)

    def _run_incident(self):
        """Simulates the next queued incident: a crash or a clean stop followed by a restart, a manual edit, or nothing.

        Each pair of incidents has a crash or a clean stop, and a manual edit if `has_manual_edits`.
        """
        if not self._incident_queue:
            other_incident = "manual_edit" if self.scenario.has_manual_edits else "none"
            for interruption in self._rng.shuffle_options(["crash", "clean_stop"]):
                self._incident_queue += self._rng.shuffle_options([interruption, other_incident])
        match self._incident_queue.pop():
            case "crash":
                self._log.record_event("crash")
                self._simulate_downtime()
            case "clean_stop":
                self._stop_session()
                self._simulate_downtime()
            case "manual_edit":
                self._user.edit_active_profile()
                if self._rng.random() < 0.5:  # Otherwise the profile may switch before the session reads the edit.
                    self._run_decision()

    def _simulate_downtime(self):
        """Advances the clock with no session running, switches the profile with probability 0.3, and restarts."""
        self._clock.sleep(self._rng.choose_option([5, HOUR_S]))
        if self._rng.random() < 0.3:
            self._weather.switch_profile()
        self._restart_session()

    def _open_driver(self):
        """Closes the previous camera driver, and returns a new one wrapped in a `CrashingDriver`.

        Each simulated process gets a new driver, so that a driver's cache cannot hide a lost value.
        """
        self._driver_stack.close()
        driver = self._driver_stack.enter_context(open_driver(self._server.entry))
        return CrashingDriver(driver, lambda: self._faults.is_crashed)

    def _restart_session(self):
        """Clears the injected crash, and starts a new session with a new driver, without closing the old one."""
        self._faults.is_crashed = False
        self._faults.written_profile = None
        self._simulation.camera = self._open_driver()
        self._simulation.restart()

    def _stop_session(self):
        """Stops cleanly, with fault injection disabled. An error, such as an unrestored inactive profile, is logged."""
        self._log.record_event("clean_stop")
        scheduled_fault = self._faults.scheduled_fault
        self._faults.scheduled_fault = None
        try:
            self._simulation.stop()
        except CamtunerError as error:
            self._log.record_event("stop_error", error)
        self._faults.scheduled_fault = scheduled_fault

    def _restore_settings(self):
        """Restores the baseline through a new guard. Returns the `CamtunerError` if it fails, and otherwise None."""
        guard = self._create_guard()
        try:
            message = guard.restore_baseline(ReasonCode.RESTORE_REQUESTED, "Restored on request.")
        except CamtunerError as error:
            self._log.record_event("restore_error", error)
            return error
        self._log.record_event("restore", message)
        return None

    def _resolve_ambiguities(self):
        """Runs `resolve` if a control of the active profile is ambiguous. An error of that command fails the run."""
        config = self._simulation.config
        ambiguous_controls = self._store.find_record(config.name, config.address).ownership.ambiguous_controls
        if not ambiguous_controls:
            return
        self._log.record_event("question", ambiguous_controls)
        true_values = read_control_values(
            self.scenario.protocol, self._footage, self._camera.weather, self._user.expected_values
        )
        command = create_resolve_command(
            config.name, ambiguous_controls, true_values, has_manual_edits=self.counts["manual_edit"] > 0
        )
        self._log.record_event("resolve", self._create_guard().execute_command(command))

    def _create_guard(self):
        """Returns a new `Guard` for the simulated camera, with a new driver, which replaces the previous one."""
        return Guard(self._simulation.config, self._open_driver(), self._store, self._clock)


def create_footage(directory):
    """Writes single-frame footage to `directory` and returns it. It has no motion that could interrupt a trial."""
    image_path = directory / "street.png"
    frame = next(load_street_footage().iter_frames())
    cv2.imwrite(str(image_path), resize_image(frame, *FRAME_SIZE))
    return Footage(image_path)


def run_soak(scenario, show_progress=lambda day_count: None):
    """Runs the day/night profile `scenario`, stops the session and restores both profiles. Prints the log of events,
    and returns their counts.

    Raises `AssertionError` if a profile was never tuned or was not restored, or if the last restore failed without a
    manual edit.
    """
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(TemporaryDirectory()))
        soak = ProfileSoak(scenario, create_footage(directory), directory / "state", exit_stack)
        soak.run_days(show_progress)
        restore_error = soak.stop_and_restore()
        failures = soak.find_failures(restore_error)
    assert not failures, f"{scenario}: {'; '.join(failures)}"
    return soak.counts
