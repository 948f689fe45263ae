"""A fake camera with day and night profiles that tracks the user's values, as the oracle of the ownership tests."""

from dataclasses import dataclass, field

import numpy as np

from camtuner.cameras.base import CameraError
from camtuner.core.controls.device import Control, Device, ShutterControl
from camtuner.core.controls.values import PROFILE_KEY

SHUTTER_TIMES = ("1/3 s", "1/6 s", "1/12 s", "1/25 s", "1/50 s", "1/100 s")
CONTROLS = {
    "brightness": Control.from_range(0, 100),
    "contrast": Control.from_range(0, 100),
    "colour": Control.from_range(0, 100),
    "shutter": ShutterControl.from_times(SHUTTER_TIMES),
}
LEVEL_CONTROLS = ("brightness", "contrast", "colour")
DAY_VALUES = {"brightness": 45, "contrast": 55, "colour": 60, "shutter": "1/12 s"}
NIGHT_VALUES = {"brightness": 62, "contrast": 35, "colour": 40, "shutter": "1/6 s"}
COLOUR_FRAME = np.full((32, 32, 3), (60, 100, 140), np.uint8)
MONOCHROME_FRAME = np.full((32, 32, 3), 100, np.uint8)


@dataclass
class ModelCamera:
    """A camera that keeps the user's values (`user_values`) separate from its actual values (`values`)."""

    user_values: dict
    """The latest values that were not written by camtuner, by profile name."""
    has_addressed_profiles: bool = False
    """Whether control IDs have a profile prefix, such as `night.contrast`, so that all profiles are accessible."""
    has_infrared: bool = False
    """Whether frames are monochrome at night."""
    has_signature: bool = False
    """Whether `get_signature` identifies the active profile."""
    resets_omitted_controls: bool = False
    shared_controls: tuple = ()
    """The names of the controls that have one value for all profiles."""
    serial: str = "A1"
    active_profile: str = "day"
    is_night: bool = False
    write_fault: str | None = None
    """The fault to inject into the next write: `lost`, `late` or `lost response`."""
    late_write: dict | None = None
    """The values of a delayed write that the test has not yet applied."""
    unanswered_write: dict = field(default_factory=dict)
    unanswered_values: list = field(default_factory=list)
    """The (id, value) pairs of writes that got no response, until the test collects them."""
    read_profiles: set = field(default_factory=set)
    applied_writes: list = field(default_factory=list)
    """A (profile, control, old value, new value) tuple for each written value."""

    def __post_init__(self):
        """Copies `user_values`, gives shared controls their day value in all profiles, and initializes `values` from
        them.
        """
        self.user_values = {profile: dict(values) for profile, values in self.user_values.items()}
        for values in self.user_values.values():
            values |= {name: self.user_values["day"][name] for name in self.shared_controls}
        self.values = {profile: dict(values) for profile, values in self.user_values.items()}
        self.before_call = lambda call: None

    @property
    def active_values(self):
        """The dictionary of the active profile's actual values, by control name."""
        return self.values[self.active_profile]

    def identify_device(self):
        """Calls the `before_call` hook, and returns a `Device` with `CONTROLS`."""
        self.before_call("identify")
        return Device("Model", self.serial, "1", CONTROLS)

    def read_settings(self):
        """Calls the `before_call` hook, records the reading, and returns the active profile's values.

        With `has_addressed_profiles`, it returns all profiles' values under prefixed IDs, and the active profile's
        name.
        """
        self.before_call("read")
        self.read_values = dict(self.active_values)
        self.read_profiles.add(self.active_profile)
        if not self.has_addressed_profiles:
            self._signature = self.active_profile if self.has_signature else ""
            return dict(self.active_values)
        values = {f"{profile}.{name}": value for profile in self.values for name, value in self.values[profile].items()}
        return values | {PROFILE_KEY: self.active_profile}

    def get_signature(self):
        """Returns the profile that was active at the last read, or "" without `has_signature` or with addressed
        profiles.
        """
        return "" if self.has_addressed_profiles else self._signature

    def capture_frame(self):
        """Calls the `before_call` hook, and returns a uniform frame, monochrome at night with `has_infrared`."""
        self.before_call("snapshot")
        return MONOCHROME_FRAME if self.has_infrared and self.is_night else COLOUR_FRAME

    def write_settings(self, values):
        """Applies `values`. If `write_fault` is set, drops, delays or applies them, and then raises `CameraError`."""
        self.unanswered_values += values.items()
        self.before_call("write")
        fault = self.write_fault
        self.write_fault = None
        if fault == "late":
            self.late_write = values
        elif fault != "lost":
            self.apply_write(values)
        self.unanswered_write = values if fault else {}
        if fault:
            raise CameraError("No response.")
        del self.unanswered_values[-len(values) :]

    def apply_write(self, values):
        """Stores `values`, keyed by control ID, in the profiles that they affect, and logs them in `applied_writes`."""
        if self.resets_omitted_controls:
            values = dict.fromkeys(LEVEL_CONTROLS, 50) | values
        for control_id, value in values.items():
            profile, _, name = control_id.rpartition(".")
            profile = profile or self.active_profile
            self.applied_writes.append((profile, name, self.values[profile][name], value))
            for affected_profile in self._list_affected_profiles(profile, name):
                self.values[affected_profile][name] = value

    def toggle_lighting(self):
        """Toggles between day and night. A camera with two profiles also activates the matching profile."""
        self.is_night = not self.is_night
        self.active_profile = "night" if self.is_night and "night" in self.values else "day"

    def switch_if_observable(self, next_call=None):
        """Calls `toggle_lighting`, unless a camera with one profile would commonly produce the same readings.

        Without infrared, that is the case if the profiles differ only in controls that camtuner writes, and either a
        write is in progress or some tuned controls are shared. With infrared, a switch can still be indistinguishable
        from an unanswered write. `next_call` names the camera call that is about to run, if any.
        """
        if len(self.values) > 1 and not self.has_addressed_profiles:
            day_values, night_values = self.user_values.values()
            # A camera that resets omitted controls is sent all of them, which erases their differences.
            is_colour_overwritten = self.resets_omitted_controls and (next_call == "write" or bool(self.late_write))
            has_distinct_colour = day_values["colour"] != night_values["colour"] and not is_colour_overwritten
            is_write_in_progress = next_call or self.late_write
            is_other_profile_unread = next_call == "write" and len(self.read_profiles) == 1
            has_infrared_evidence = self.has_infrared and not is_other_profile_unread
            is_hidden_by_write = is_write_in_progress and not (has_distinct_colour or has_infrared_evidence)
            is_hidden_by_sharing = self.shared_controls and not (
                self.has_infrared or self.has_signature or has_distinct_colour
            )
            if is_hidden_by_write or is_hidden_by_sharing or self._is_switch_indistinguishable_from_write():
                return
        self.toggle_lighting()

    def edit_value(self, name, value, profile=None):
        """Simulates a manual edit of the control `name` in `profile`, which defaults to the active profile."""
        for affected_profile in self._list_affected_profiles(profile or self.active_profile, name):
            self.values[affected_profile][name] = value
            self.user_values[affected_profile][name] = value

    def _list_affected_profiles(self, profile, name):
        """Returns the profiles that change when the control `name` is set in `profile`."""
        return list(self.values) if name in self.shared_controls else [profile]

    def _is_switch_indistinguishable_from_write(self):
        """Returns whether a profile switch would produce the same reading as the arrival of an unanswered write."""
        unanswered_write = self.late_write or self.unanswered_write
        inactive_values = next(values for profile, values in self.values.items() if profile != self.active_profile)
        expected_values = self.active_values | unanswered_write
        return bool(unanswered_write) and expected_values in (inactive_values, inactive_values | unanswered_write)
