"""Determines which profile of a Dahua channel is active.

A row of a configuration table is a profile on a camera. On a recorder, a row of `VideoColor` is a time period instead.
Periods have the names of the profiles with the same index.
"""

import re
from collections.abc import Mapping

DAY = 0
NIGHT = 1
NORMAL = 2
PROFILE_NAMES = {DAY: "day", NIGHT: "night", NORMAL: "normal"}
MODE_TABLE = "VideoInMode"
LEGACY_MODE_TABLE = "VideoInOptions"
"""The table that selects the profile on firmware without `MODE_TABLE`."""
SCHEDULE_MODE = "1"
SWITCH_BY_BRIGHTNESS_MODE = "2"
CONFIG_EX_MODE = "4"
CONFIG_EX_PROFILES = {"Day": DAY, "Night": NIGHT}
LEGACY_MODE_PROFILES = {"0": [DAY], "1": [NIGHT, DAY], "2": [NIGHT, DAY], "3": [NIGHT], "4": [NORMAL]}
"""The profiles that may be active for each value of `NightOptions.SwitchMode`."""


def get_profile_name(profile_index: int) -> str:
    """Returns "day", "night" or "normal" for Dahua's `profile_index` 0, 1 or 2, or else a name like "profile3"."""
    return PROFILE_NAMES.get(profile_index, f"profile{profile_index}")


def get_active_profiles(config: Mapping[str, str], channel_index: int) -> list[int]:
    """Returns a list with the index of the active Dahua profile, or of each candidate if `config` is ambiguous."""
    selected_profiles = get_selected_profiles(config, channel_index)
    enabled_periods = _list_enabled_periods(config, channel_index)
    # A camera's `VideoColor` has the same `TimeSection` fields, and ignores them: its night row is marked as disabled.
    has_night_rows = any(re.match(rf"(?!VideoColor\[)\w+\[{channel_index}]\[{NIGHT}]\.", key) for key in config)
    has_normal_row = any(key.startswith(f"VideoColor[{channel_index}][{NORMAL}].") for key in config)
    has_profiles = has_normal_row or (has_night_rows and bool(selected_profiles))
    if enabled_periods and not has_profiles:
        return enabled_periods
    return selected_profiles or [NIGHT, DAY, NORMAL]


def get_selected_profiles(config: Mapping[str, str], channel_index: int) -> list[int]:
    """Returns the indexes of the profiles that the channel's mode table may select, or [] if it has no such table."""
    # Some firmware nests the channel's entry in arrays of one element.
    matches = (re.fullmatch(rf"{MODE_TABLE}\[{channel_index}](?:\[0])*\.(.+)", key) for key in config)
    fields = {match[1]: config[match[0]] for match in matches if match}
    mode = fields.get("Mode")
    selected_profile = fields.get("Config[0]", "")
    extended_selection = fields.get("ConfigEx", "")
    if selected_profile == str(NORMAL):  # `ConfigEx` may be present, and selects nothing.
        return [NORMAL]
    if mode == CONFIG_EX_MODE and extended_selection in CONFIG_EX_PROFILES:
        return [CONFIG_EX_PROFILES[extended_selection]]
    if mode == SWITCH_BY_BRIGHTNESS_MODE:
        return [NIGHT, DAY]
    if not selected_profile.isdecimal():
        legacy_mode = config.get(f"{LEGACY_MODE_TABLE}[{channel_index}].NightOptions.SwitchMode", "")
        return LEGACY_MODE_PROFILES.get(legacy_mode, [])
    if mode == SCHEDULE_MODE:  # `Config` lists every profile of the schedule, and does not change at a switch.
        indexes = {int(text) for name, text in fields.items() if name.startswith("Config[") and text.isdecimal()}
        return sorted(indexes, key=lambda index: (index != NIGHT, index))
    return [int(selected_profile)]


def _list_enabled_periods(config: Mapping[str, str], channel_index: int) -> list[int]:
    """Returns the indexes of the `VideoColor` rows whose `TimeSection`, such as `1 00:00:00-24:00:00`, has a mask."""
    matches = (re.fullmatch(rf"VideoColor\[{channel_index}]\[(\d+)]\.TimeSection", key) for key in config)
    return sorted(int(match[1]) for match in matches if match and not config[match[0]].startswith("0 "))
