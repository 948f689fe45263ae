"""The values of a camera's controls, as a driver reads and writes them.

Some cameras expose a set of values for each of several profiles, such as day and night. Their keys have a prefix, as in
`night.brightness`, so that the guard saves and restores each profile separately. The key `profile` names the active
profile; if the camera does not report it, the candidates are joined by `+`. The controller sees only plain control ids.
"""

from camtuner.core.controls.shutter import parse_shutter_s

PROFILE_KEY = "profile"

Value = int | str
"""A level is an integer in the camera's own units. A shutter time or a switch is text that the driver can convert back
to the camera's own fields, so that a restore is exact. If that needs more fields, such as a mode, the text ends in an
annotation: `1/6 s (5 frames)`, `off (BLC CENTER)`. Only the driver that wrote an annotation acts on it."""

Values = dict[str, Value]
"""Maps a control id, with or without a profile prefix, to its value. A control that the camera lacks is absent."""


def get_control_id(key: str) -> str:
    """Returns `key` without its profile prefix: `night.gain` gives `gain`."""
    return key.rpartition(".")[2]


def list_active_keys(control: str, values: Values) -> list[str]:
    """Returns the key of `control` in each profile of `values` that may be active. A write must set all of them."""
    if PROFILE_KEY not in values:
        return [control]
    keys = [f"{profile}.{control}" for profile in str(values[PROFILE_KEY]).split("+")]
    return [key for key in keys if key in values]  # A recorder's time periods may share one field.


def get_active_values(values: Values) -> Values:
    """Returns the values of the active profile, keyed by plain control id.

    If several profiles may be active, it returns the values of the first, and the longest of their shutter times.
    """
    if PROFILE_KEY not in values:  # A prefixed key is then a field that is only restored, such as `manual.gain`.
        return {key: value for key, value in values.items() if "." not in key}
    active_values = {}
    for control in dict.fromkeys(get_control_id(key) for key in values if key != PROFILE_KEY):
        candidates = [values[key] for key in list_active_keys(control, values)]
        if candidates:
            active_values[control] = max(candidates, key=parse_shutter_s) if control == "shutter" else candidates[0]
    return active_values
