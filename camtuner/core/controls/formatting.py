"""Formats settings for users: each control by its standard term, with its mode and its profile in words."""

from collections.abc import Iterable, Mapping, Sequence

from camtuner.core.controls.annotations import list_shutter_details, list_switch_details, parse_shutter_annotation
from camtuner.core.controls.device import get_annotation, strip_annotation
from camtuner.core.controls.renames import UNAVAILABLE_PREFIX
from camtuner.core.controls.values import PROFILE_KEY, Value, Values, get_control_id

PERCENT_BOUNDS = (0, 100)
CONTROL_NAMES = {
    "gain": "sensor gain",
    "exposure": "exposure compensation",
    "wdr": "WDR",
    "denoise": "noise reduction",
    PROFILE_KEY: "active profile",
}
"""The term for each key whose id is not one."""
MODE_PREFIX_NAMES = {"manual.": "Manual-mode", UNAVAILABLE_PREFIX: "Auto-mode"}
"""The term for each key prefix that is not a profile. It marks a field of an exposure mode, which is only restored."""


def format_values(values: Values | None, scales: Mapping[str, tuple[int, int]] | None = None) -> str:
    """Returns the values of each profile that may be active, such as `brightness 50, shutter 1/30 s`.

    `scales` gives the bounds of each control. Those other than 0 to 100 are shown: `brightness 128 (0 to 255)`.
    """
    values = values or {}
    scales = scales or {}
    descriptions = {}
    for key in _list_active_keys(values, values):
        minimum, maximum = scales.get(get_control_id(key), PERCENT_BOUNDS)
        bounds_text = "" if (minimum, maximum) == PERCENT_BOUNDS else f" ({minimum} to {maximum})"
        descriptions[key] = f"{_format_name(key, values[key])} {format_value(key, values[key])}{bounds_text}"
    return _join_by_profile(descriptions, values)


def format_change(old: Values | None, new: Values | None) -> str:
    """Returns the values that differ, such as `brightness 50 to 60, shutter 1/6 to 1/30 s in the night profile`.

    If a value of the active profile differs, the other profiles are omitted.
    """
    if not (old and new):
        return format_values(old or new)
    keys = [key for key in old | new if old.get(key) != new.get(key)]
    if PROFILE_KEY not in keys:
        keys = _list_active_keys(keys, new) or keys
    return _join_by_profile({key: _format_difference(key, old.get(key), new.get(key)) for key in keys}, new)


def format_setting_name(key: str) -> str:
    """Returns the term for the control at `key`, with its profile: `noise reduction in the night profile`."""
    return _format_name(key) + format_profile_suffix(_get_profile(key))


def format_value(key: str, value: Value, *, include_ignored: bool = True) -> str:
    """Returns the `value` of the control at `key` in words, such as `off (highlight compensation on with level 70)`.

    `include_ignored` adds the stored limits that an automatic exposure mode ignores.
    """
    if key == PROFILE_KEY:
        return " or ".join(_list_profile_names(str(value)))
    text = str(strip_annotation(value))
    if get_control_id(key) == "shutter":
        annotation = parse_shutter_annotation(value)
        details = list_shutter_details(annotation, include_ignored=include_ignored)
        return append_details("automatic" if annotation.is_automatic else text, details)
    return append_details(text, list_switch_details(value))


def format_distinct_values(key: str, values: Sequence[Value]) -> list[str]:
    """Returns each of the different `values` of the control at `key`, in the shortest form that distinguishes them."""
    for include_ignored in (False, True):
        texts = [format_value(key, value, include_ignored=include_ignored) for value in values]
        if len(set(texts)) == len(texts):
            return texts
    return list(map(str, values))


def format_profile_suffix(profile: str) -> str:
    """Returns ` in the night and day profiles` for the `profile` value `night+day`, and "" for an empty one."""
    if not profile:
        return ""
    *first_names, last_name = _list_profile_names(profile)
    if not first_names:
        return f" in the {last_name} profile"
    return f" in the {', '.join(first_names)} and {last_name} profiles"


def append_details(text: str, details: Sequence[str]) -> str:
    """Returns `text`, followed by any `details` in parentheses."""
    return f"{text} ({', '.join(details)})" if details else text


def _format_name(key: str, *values: Value) -> str:
    """Returns the term for the control at `key`, without its profile.

    A shutter is called a limit only if one of its `values` has an annotation. A plain time may be a fixed shutter.
    """
    control_id = get_control_id(key)
    if control_id == "shutter" and any(map(get_annotation, values)):
        return "shutter limit"
    mode_name = MODE_PREFIX_NAMES.get(key.removesuffix(control_id), "")
    return f"{mode_name} {CONTROL_NAMES.get(control_id, control_id)}".lstrip()


def _format_difference(key: str, old_value: Value | None, new_value: Value | None) -> str:
    """Returns the change of the control at `key`. A value is None if the camera does not report that control."""
    values = [value for value in (old_value, new_value) if value is not None]
    name = _format_name(key, *values)
    texts = format_distinct_values(key, values)
    if old_value is None:
        return f"{name} now reported by the camera as {texts[0]}"
    if new_value is None:
        return f"{name} no longer reported by the camera, last {texts[0]}"
    old_text, new_text = texts
    if key == PROFILE_KEY or any(map(get_annotation, values)):
        return f"{name} from {old_text} to {new_text}"
    return f"{name} {old_text.removesuffix(' s')} to {new_text}"


def _list_active_keys(keys: Iterable[str], values: Values) -> list[str]:
    """Returns those of `keys` that are tunable controls in a profile that may be active according to `values`."""
    control_keys = [key for key in keys if key != PROFILE_KEY and not key.startswith(tuple(MODE_PREFIX_NAMES))]
    if PROFILE_KEY not in values:
        return control_keys
    active_profiles = str(values[PROFILE_KEY]).split("+")
    return [key for key in control_keys if _get_profile(key) in active_profiles]


def _join_by_profile(descriptions: Mapping[str, str], values: Values) -> str:
    """Joins the `descriptions` of keys. One that several profiles share is listed once, with all those profiles.

    The active profiles of `values` come first, in their order there.
    """
    active_profiles = str(values.get(PROFILE_KEY, "")).split("+")
    profiles = list(dict.fromkeys(["", *active_profiles, *map(_get_profile, descriptions)]))
    profiles_by_description: dict[str, list[str]] = {}
    for key in sorted(descriptions, key=lambda key: profiles.index(_get_profile(key))):
        profiles_by_description.setdefault(descriptions[key], []).append(_get_profile(key))
    descriptions_by_suffix: dict[str, list[str]] = {}
    for description, shared_profiles in profiles_by_description.items():
        suffix = format_profile_suffix("+".join(filter(None, shared_profiles)))
        descriptions_by_suffix.setdefault(suffix, []).append(description)
    return "; ".join(", ".join(group) + suffix for suffix, group in descriptions_by_suffix.items())


def _get_profile(key: str) -> str:
    """Returns the profile prefix of `key`, such as `night`, or "" if it has none."""
    return "" if key.startswith(tuple(MODE_PREFIX_NAMES)) else key.rpartition(".")[0]


def _list_profile_names(profile: str) -> list[str]:
    """Returns the names in a `profile` value such as `night+day`. The unnamed `profile3` becomes `number 3`."""
    return [name.replace("profile", "number ") for name in profile.split("+")]
