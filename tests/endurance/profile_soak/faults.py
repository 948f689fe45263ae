"""Injects crashes and profile switches between the requests of a session."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain

import flask

SWITCH_FAULTS = ("switch_after_write", "switch_during_trial")
CRASH_FAULTS = ("crash_after_write", "crash_during_trial")
WRITE_REQUEST_PATTERN = re.compile(r"^PUT |action=(update|setConfig)|SetImagingSettings|SetImage|SetIsp")
SNAPSHOT_REQUEST_PATTERN = re.compile(r"image\.cgi|snapshot|/picture|cmd=Snap")


class SimulatedCrash(BaseException):
    """Unwinds the session without running its exception handlers."""


class CrashingDriver:
    """Delegates to a driver. Once `is_crashed` returns true, no call is sent and no reply is returned."""

    def __init__(self, driver, is_crashed: Callable[[], bool]):
        """Stores the `driver` to wrap, and the function that tells whether a crash has been injected."""
        self._driver = driver
        self._is_crashed = is_crashed

    def __getattr__(self, name):
        """Returns the wrapped driver's attribute `name`. A method is wrapped so that it raises `SimulatedCrash` after a
        crash.
        """
        attribute = getattr(self._driver, name)
        return partial(self._call_method, attribute) if callable(attribute) else attribute

    def _call_method(self, method, *arguments, **options):
        """Calls `method` and returns its result. Raises `SimulatedCrash` if `is_crashed` returns true before or after
        the call.
        """
        if self._is_crashed():
            raise SimulatedCrash
        result = method(*arguments, **options)
        if self._is_crashed():
            raise SimulatedCrash
        return result


class FaultInjector:
    """Triggers one scheduled crash or profile switch at a time, at or after a write request."""

    def __init__(self, profiles, user, weather, rng, log):
        """Stores the soak's components, and starts with no fault scheduled and no crash."""
        self.scheduled_fault = None
        self.is_crashed = False
        self.written_profile = None
        """The profile that was active at the latest write of the current decision."""
        self._fault_queue = []
        self._profiles = profiles
        self._user = user
        self._weather = weather
        self._rng = rng
        self._log = log

    def schedule_next_fault(self):
        """Schedules a fault unless one still awaits a write. Switches and crashes alternate, starting with a switch."""
        if self.scheduled_fault is not None:
            return
        if not self._fault_queue:
            fault_pairs = zip(
                self._rng.shuffle_options(SWITCH_FAULTS), self._rng.shuffle_options(CRASH_FAULTS), strict=True
            )
            self._fault_queue = list(chain.from_iterable(fault_pairs))
        self.scheduled_fault = self._fault_queue.pop(0)

    def handle_request(self):
        """Records a write request, or counts any other request towards a scheduled profile switch, and injects the
        scheduled fault if it is due.

        Runs on a server thread before each request, while the session waits for the reply.
        """
        request = flask.request
        request_text = f"{request.method} {request.full_path} {request.get_data(as_text=True)}"
        if WRITE_REQUEST_PATTERN.search(request_text):
            self._handle_write_request()
            return
        if self.written_profile is not None:
            is_snapshot = bool(SNAPSHOT_REQUEST_PATTERN.search(request.full_path))
            self._inject_fault_after_write(is_snapshot)
        self._weather.count_request()

    def _handle_write_request(self):
        """Stores and logs the profile that is active at a write request, and injects the scheduled fault if it is
        "crash_after_write".
        """
        self.written_profile = self._profiles.get_active_profile()
        self._log.record_event("write", f"{self.written_profile} profile is active")
        if self.scheduled_fault == "crash_after_write":
            self._inject_scheduled_fault()

    def _inject_fault_after_write(self, is_snapshot):
        """Injects the scheduled fault if it is due. A snapshot while the profile has tuned values indicates a trial."""
        is_trial = is_snapshot and bool(self._user.find_changed_fields(self.written_profile))
        is_trial_fault = self.scheduled_fault in ("switch_during_trial", "crash_during_trial")
        if self.scheduled_fault == "switch_after_write" or (is_trial_fault and is_trial):
            self._inject_scheduled_fault()

    def _inject_scheduled_fault(self):
        """Clears and logs the scheduled fault, and triggers it: a crash sets `is_crashed`, and any other fault switches
        the camera's day/night profile.
        """
        fault = self.scheduled_fault
        self.scheduled_fault = None
        self._log.record_event(fault)
        if fault.startswith("crash"):
            self.is_crashed = True
        else:
            self._weather.switch_profile()
