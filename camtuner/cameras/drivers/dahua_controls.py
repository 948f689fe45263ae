"""Maps the configuration keys of a Dahua channel to controls, and determines what its exposure modes allow."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from camtuner.cameras.drivers.dahua_profiles import get_profile_name
from camtuner.cameras.drivers.dahua_shutter import (
    LIMITED_MODE,
    DahuaShutter,
    ShutterSettings,
    decode_shutter,
    describe_untunable_shutter,
    encode_shutter,
    format_shutter_value,
    get_mode_name,
    parse_shutter_settings,
)
from camtuner.cameras.drivers.exposure_restrictions import RestrictedLevel
from camtuner.core.controls.device import SHUTTER_ROUNDING_FACTOR, Control, get_annotation
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.controls.values import Value

CONTROL_KEYS = {
    "brightness": ("VideoColor.Brightness", "VideoInColor.Brightness"),
    "contrast": ("VideoColor.Contrast", "VideoInColor.Contrast"),
    "colour": ("VideoColor.Saturation", "VideoInColor.Saturation"),
    "sharpness": ("VideoInSharpness.Sharpness",),
    "shutter": ("VideoInExposure.Value2",),
    "gain": ("VideoInExposure.GainMax",),
    "exposure": ("VideoInExposure.Compensation",),
    "wdr": ("VideoInBacklight.Mode",),
    "defog": ("VideoInDefog.Mode",),
    "denoise": ("VideoInDenoise.3DAutoType.AutoLevel",),
}
"""The candidate configuration keys of each control, in order of preference, without channel and profile indexes."""
SWITCH_MODES = {"wdr": {"Off": "off", "WideDynamic": "on"}, "defog": {"Off": "off", "Manul": "on", "Auto": "auto"}}
"""For each on/off control, the control value that each device mode corresponds to."""
AUTOMATIC_GAIN_MODES = (5, 8)
"""The exposure modes in which the camera chooses the gain, and which tuning never leaves."""
MAX_LEVEL = 100
FULL_LEVEL = Control.from_range(0, MAX_LEVEL)


def find_config_keys(config: Mapping[str, str], channel_index: int) -> dict[str, str]:
    """Returns the key in `config` for each control of each profile of the channel, by an ID such as `night.gain`.

    Inactive profiles are included, because any of them may have been tuned or may become active.
    """
    profile_matches = (re.match(rf"\w+\[{channel_index}]\[(\d+)]", key) for key in config)
    profile_indexes = {int(match[1]) for match in profile_matches if match}
    keys: dict[str, str] = {}
    for profile_index in sorted(profile_indexes):
        for control, templates in CONTROL_KEYS.items():
            for template in templates:
                key = template.replace(".", f"[{channel_index}][{profile_index}].", 1)
                if key in config and (control != "shutter" or f"{get_key_prefix(key)}Mode" in config):
                    keys.setdefault(f"{get_profile_name(profile_index)}.{control}", key)
    return keys


def create_controls(
    config: Mapping[str, str], config_keys: Mapping[str, str], active_profiles: Sequence[str]
) -> tuple[dict[str, Control], dict[str, str]]:
    """Returns the controls of `active_profiles`, and the reason for each that cannot be tuned, both by control ID."""
    exposures = _parse_exposures(config, config_keys, active_profiles)
    reasons = _find_exposure_reasons(exposures)
    controls: dict[str, Control] = {}
    for name in CONTROL_KEYS:
        missing_profiles = [profile for profile in active_profiles if f"{profile}.{name}" not in config_keys]
        if missing_profiles and any(key.endswith(f".{name}") for key in config_keys):
            reasons[name] = (
                f"The camera has no {name} setting for its {missing_profiles[0]} profile or time period, which may be "
                "active. To tune it, make the camera use only its first profile or period."
            )
        is_level = name != "shutter" and name not in SWITCH_MODES
        if len(missing_profiles) == len(active_profiles) or (missing_profiles and not is_level):
            continue
        if name in SWITCH_MODES:
            controls[name] = Control(tuple(SWITCH_MODES[name].values()), excludes="defog" if name == "wdr" else "wdr")
        elif name == "shutter":
            controls[name] = _create_shutter_control(exposures)
        else:
            controls[name] = _create_gain_control(exposures) if name == "gain" else FULL_LEVEL
    return controls, reasons


def decode_value(control: str, key: str, config: Mapping[str, str]) -> Value:
    """Returns the value of `control`, which the camera stores at `key` in `config`."""
    if control == "shutter":
        return decode_shutter(config, get_key_prefix(key))
    if control in SWITCH_MODES:
        return SWITCH_MODES[control].get(config[key], f"off ({config[key]})")
    return int(config[key])


def encode_value(control: str, key: str, value: Value, config: Mapping[str, str]) -> dict[str, str]:
    """Returns the configuration entries that set `control` to `value`."""
    if control == "shutter":
        return encode_shutter(value, config, get_key_prefix(key))
    if control in SWITCH_MODES:
        device_modes = {mode: device_mode for device_mode, mode in SWITCH_MODES[control].items()}
        return {key: get_annotation(value) or device_modes[str(value)]}
    return {key: str(value)}


def get_key_prefix(key: str) -> str:
    """Returns a configuration key without its last field name, such as `VideoInExposure[0][1].`."""
    return f"{key.rpartition('.')[0]}."


def _parse_exposures(
    config: Mapping[str, str], config_keys: Mapping[str, str], profiles: Sequence[str]
) -> dict[str, ShutterSettings]:
    """Returns the exposure mode and limits of each of `profiles` that has well-formed ones, by profile name."""
    exposures = {}
    for profile in profiles:
        with suppress(KeyError, ValueError, OverflowError):
            settings = parse_shutter_settings(config, get_key_prefix(config_keys[f"{profile}.shutter"]))
            parse_shutter_s(format_shutter_value(settings))
            exposures[profile] = settings
    return exposures


def _find_exposure_reasons(exposures: Mapping[str, ShutterSettings]) -> dict[str, str]:
    """Returns the reason for each of `shutter` and `gain` that the modes of the active profiles exclude from tuning."""
    if not exposures:
        return {}
    reasons = {}
    # Of several candidate profiles, the one with the longest shutter time decides what may be proposed.
    profile = max(exposures, key=lambda name: parse_shutter_s(format_shutter_value(exposures[name])))
    if cause := describe_untunable_shutter(exposures[profile]):
        reasons["shutter"] = (
            f"The {profile} profile {cause}. To tune the shutter, set its exposure mode to Auto, or to Manual with a "
            "shutter range that starts at 0 ms."
        )
    if all(settings.mode in AUTOMATIC_GAIN_MODES for settings in exposures.values()):
        reasons["gain"] = (
            f"The {profile} profile is in the exposure mode {get_mode_name(exposures[profile].mode)}, in which the "
            "camera chooses the gain. To tune the gain, set its exposure mode to Auto or Manual."
        )
    return reasons


def _create_shutter_control(exposures: Mapping[str, ShutterSettings]) -> Control:
    """Returns a shutter control whose times exceed the shortest limit of each active profile that can be tuned."""
    shortest_limits_ms = [
        settings.shortest_ms
        for settings in exposures.values()
        if settings.mode == LIMITED_MODE and not describe_untunable_shutter(settings)
    ]
    # A time that equals the shortest limit would fix the shutter.
    return DahuaShutter.from_span(SHUTTER_ROUNDING_FACTOR * max(shortest_limits_ms, default=0) / 1000, 1)


def _create_gain_control(exposures: Mapping[str, ShutterSettings]) -> Control:
    """Returns a control for the gain limit that stays at or above the minimum gain of each active profile."""
    min_gain = max((settings.min_gain for settings in exposures.values()), default=0)
    control = RestrictedLevel(range(min_gain, MAX_LEVEL + 1), FULL_LEVEL) if 0 < min_gain <= MAX_LEVEL else FULL_LEVEL
    return replace(control, requires_shutter_limit=True)
