"""The simulated user, whose last values in each profile are the expected result of a restore."""

from virtual_camera.day_night.selection import DAY, NIGHT

LEVELS = ("35", "45", "55", "60", "70")
BYTE_LEVELS = ("90", "115", "140", "153", "179")
GAINS = ("60", "80", "100")
SHUTTER_TIMES_US = ("20000", "33333", "100000", "250000")
SHUTTER_FIELDS = {
    "vapix": "MaxExposureTime",
    "onvif": "Exposure/MaxExposureTime",
    "hikvision": "Shutter/ShutterLevel",
    "dahua": "VideoInExposure.Value2",
    "reolink": "Isp.shutter.max",
}
MANUAL_EDITS = {
    "vapix": {"Brightness": LEVELS, "Contrast": LEVELS, "MaxGain": GAINS, "MaxExposureTime": SHUTTER_TIMES_US},
    "onvif": {
        "Brightness": BYTE_LEVELS,
        "Contrast": BYTE_LEVELS,
        "Exposure/MaxGain": GAINS,
        "Exposure/MaxExposureTime": SHUTTER_TIMES_US,
    },
    "hikvision": {
        "Color/brightnessLevel": LEVELS,
        "Color/contrastLevel": LEVELS,
        "Gain/GainLevel": GAINS,
        "Shutter/ShutterLevel": ("1/50", "1/25", "1/12", "1/3"),
    },
    "dahua": {
        "VideoColor.Brightness": LEVELS,
        "VideoColor.Contrast": LEVELS,
        "VideoInExposure.GainMax": GAINS,
        "VideoInExposure.Value2": ("20", "33.33", "100", "250"),
    },
    "reolink": {
        "Image.bright": BYTE_LEVELS,
        "Image.contrast": BYTE_LEVELS,
        "Isp.gain.max": GAINS,
        "Isp.shutter.max": ("20", "33", "80", "125"),
    },
}
"""The fields that the user edits, with the values to choose from. Some are values that camtuner also chooses."""


class SimulatedUser:
    def __init__(self, scenario, profiles, rng, log):
        """Sets the night profile's initial values for `scenario`, and stores all profiles' values as expected."""
        self._scenario = scenario
        self._profiles = profiles
        self._rng = rng
        self._log = log
        self._set_initial_values()
        self.expected_values = profiles.get_all_values()

    def edit_active_profile(self):
        """Sets one random field from `MANUAL_EDITS` to a different value, and updates `expected_values`."""
        profile = self._profiles.get_active_profile()
        edits = MANUAL_EDITS[self._scenario.protocol]
        name = self._rng.choose_option(list(edits))
        current_value = self._profiles.get_values(profile)[name]
        value = self._rng.choose_option([value for value in edits[name] if not is_same_value(value, current_value)])
        self._profiles.set_values(profile, {name: value})
        self.expected_values[profile][name] = value
        self._log.record_event("manual_edit", f"{profile} profile, {name}: {current_value} -> {value}")

    def find_changed_fields(self, profile):
        """Returns the names of the fields that differ from the last values that the user set."""
        expected_fields = self.expected_values[profile]
        actual_fields = self._profiles.get_values(profile)
        return [name for name, value in actual_fields.items() if not is_same_value(value, expected_fields[name])]

    def _set_initial_values(self):
        """Copies the day profile's fields to the night profile: all of them in an "equal" scenario, all but the shutter
        in "shutter_only", and none in "distinct".
        """
        if self._scenario.initial_values == "distinct":
            return
        night_fields = self._profiles.get_values(DAY)
        if self._scenario.initial_values == "shutter_only":
            del night_fields[SHUTTER_FIELDS[self._scenario.protocol]]
        self._profiles.set_values(NIGHT, night_fields)


def is_same_value(first_text, second_text):
    """Returns whether two texts are equal as numbers, or as text if either is not a number. A Dahua returns `40.000000`
    after a write of `40`.
    """
    try:
        return float(first_text) == float(second_text)
    except ValueError:
        return first_text == second_text
