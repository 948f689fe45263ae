"""The actions of the exposure group. Each is one real write, and its name starts with the id of its control."""

import math
from collections.abc import Mapping, Sequence

from camtuner.core.controls.device import Control, strip_annotation
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.shutter import FLICKER_FREE_S, PLATE_TIMES_S, parse_shutter_s
from camtuner.core.controls.values import Value, Values

SHUTTER_ACTIONS = ("shutter 1/10", "shutter 1/15", "shutter 1/20", "shutter 1/30", "shutter 1/60", "shutter 1/120")
"""The shutter actions, named by their times on 60 Hz mains. Each sets its time directly, since steps cost writes."""
SHUTTER_TIMES_S = dict(zip(SHUTTER_ACTIONS, FLICKER_FREE_S[60], strict=True))
PLATE_SHUTTER_TIMES_S = {f"shutter 1/{round(1 / time_s)}": time_s for time_s in PLATE_TIMES_S}
"""The further shutter actions of a camera that reads plates."""
ALL_SHUTTER_TIMES_S = SHUTTER_TIMES_S | PLATE_SHUTTER_TIMES_S
PLATE_LEVEL_ACTIONS = {"gain down": -30}
"""The further actions on numeric controls of a camera that reads plates, for those that no shutter time unclips."""
LEVEL_ACTIONS = {"gain up": 100, "exposure up": 20, "exposure down": -20, "denoise up": 30, "denoise down": -30}
"""The actions on numeric controls, with the step of each in percent of the control's range."""
SWITCH_ACTIONS = ("wdr on", "wdr off", "defog on", "defog off")
SHUTTER_TOLERANCE_STOPS = 0.35
"""Maximum difference from an action's time, on a camera that supports only a fixed list of shutter times."""

AllowedValues = Mapping[str, Sequence[Value]]
"""For each control, the values that may be written."""


def get_action_control(action: str) -> str:
    """Returns the id of the control that `action` changes, such as "shutter" for "shutter 1/30"."""
    return action.partition(" ")[0]


def get_shutter_limit_s(settings: Mapping[str, Value]) -> float:
    """Returns the maximum shutter time in `settings`, in seconds, or 0 if the camera has no shutter control."""
    return parse_shutter_s(settings.get("shutter", 0))


def get_shutter_times_s(mains_hz: int, *, reads_plates: bool) -> dict[str, float]:
    """Maps each of a camera's shutter actions to its time on `mains_hz`."""
    times_s = dict(zip(SHUTTER_ACTIONS, FLICKER_FREE_S[mains_hz], strict=True))
    return times_s | PLATE_SHUTTER_TIMES_S if reads_plates else times_s


def list_exposure_actions(
    settings: Settings,
    baseline: Settings,
    controls: Mapping[str, Control],
    allowed: AllowedValues,
    mains_hz: int,
    *,
    reads_plates: bool = False,
) -> dict[str, Settings]:
    """Maps each exposure action that is possible from `settings` to the settings that it results in."""
    changes: dict[str, Values] = {}
    level_actions = LEVEL_ACTIONS | PLATE_LEVEL_ACTIONS if reads_plates else LEVEL_ACTIONS
    for action, step_percent in level_actions.items():
        name = get_action_control(action)
        if name in settings:
            value = _find_stepped_value(controls[name], settings[name], step_percent, allowed[name])
            if value is not None:
                changes[action] = {name: value}

    for action in SWITCH_ACTIONS:
        name, value = action.split()
        if name in settings and settings[name] == baseline[name] and value in allowed[name]:
            is_excluded = value == "on" and settings.get(controls[name].excludes or "", "off") != "off"
            opposite_value = "off" if value == "on" else "on"
            if strip_annotation(settings[name]) == opposite_value and not is_excluded:
                changes[action] = {name: value}

    if "shutter" in settings:
        for action, time_s in get_shutter_times_s(mains_hz, reads_plates=reads_plates).items():
            value = _find_shutter_value(controls["shutter"], time_s, baseline["shutter"], allowed["shutter"])
            if value is not None and value != settings["shutter"]:
                # A shorter shutter needs more gain, or the image only gets darker.
                gain_change = {} if value == baseline["shutter"] else changes.get("gain up", {})
                changes[action] = {"shutter": value} | gain_change
    return {action: settings | changes[action] for action in sorted(changes)}


def _find_stepped_value(
    control: Control, value: Value, step_percent: int, allowed_values: Sequence[Value]
) -> Value | None:
    """Returns the allowed control value nearest to `value` plus the signed `step_percent` of the control's range.

    Only values beyond `value` in the step's direction count. Returns None if there is none.
    """
    percent = control.to_percent(value)
    candidates = [allowed for allowed in allowed_values if (control.to_percent(allowed) - percent) * step_percent > 0]
    return min(candidates, key=lambda allowed: abs(control.to_percent(allowed) - percent - step_percent), default=None)


def _find_shutter_value(
    control: Control, time_s: float, baseline: Value, allowed_values: Sequence[Value]
) -> Value | None:
    """Returns the camera's shutter value for the time `time_s`, or None if no value is within the tolerance.

    It prefers `baseline`, the user's own value, and otherwise takes the nearest of `allowed_values`.
    """

    def get_error_stops(value: Value) -> float:
        """Returns the distance of the shutter value `value` from `time_s`, in stops."""
        return abs(math.log2((parse_shutter_s(value) + 1e-9) / time_s))

    if get_error_stops(baseline) < SHUTTER_TOLERANCE_STOPS:
        return baseline
    # A camera that accepts arbitrary times must get exactly the flicker-free time.
    tolerance_stops = 0.01 if getattr(control, "span_s", None) else SHUTTER_TOLERANCE_STOPS
    candidates = [value for value in allowed_values if get_error_stops(value) < tolerance_stops]
    return min(candidates, key=get_error_stops, default=None)
