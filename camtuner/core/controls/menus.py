"""Describes a setting as the camera's own web page shows it, so that a user can enter it there."""

from dataclasses import replace
from typing import NamedTuple

from camtuner.core.controls.annotations import list_shutter_details, list_switch_details, parse_shutter_annotation
from camtuner.core.controls.device import strip_annotation
from camtuner.core.controls.formatting import append_details, format_profile_suffix
from camtuner.core.controls.menu_entry import MenuEntry, MenuUnit
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.controls.values import Value, get_control_id

SWITCH_LABELS = {"off": "Off", "on": "On", "auto": "Auto"}


class MenuField(NamedTuple):
    """A field on the camera's page, and its value in the page's notation."""

    name: str
    value_text: str

    def format_text(self) -> str:
        """Returns the name and the value, such as `Contrast: 60`."""
        return f"{self.name}: {self.value_text}"


class MenuSetting(NamedTuple):
    """The parts of an instruction to enter one value on the camera's page."""

    field: MenuField
    profile_suffix: str
    """A phrase such as " in the night profile", or ""."""
    requirement: str
    """Sentences that say what to set first, or ""."""


def create_menu_setting(entry: MenuEntry, control_id: str, value: Value, profile: str) -> MenuSetting:
    """Returns the parts of the instruction to enter `value`. `profile` is the value of `PROFILE_KEY`, or ""."""
    profile_suffix = format_profile_suffix(profile)
    if entry.has_profiles and not profile_suffix:
        profile_suffix = " in the profile that the camera uses in this lighting"
    has_requirement = strip_annotation(value) != "off" and not _is_mode_selection(entry, value)
    field = create_menu_field(entry, control_id, value)
    return MenuSetting(field, profile_suffix, entry.requirement if has_requirement else "")


def create_menu_field(entry: MenuEntry, control_id: str, value: Value) -> MenuField:
    """Returns the field in which `value` is entered. For a shutter, that can be the exposure mode."""
    if get_control_id(control_id) != "shutter":
        return MenuField(entry.field_name, _format_level_or_switch(entry, value))
    if not _is_mode_selection(entry, value):
        return MenuField(entry.field_name, _format_shutter_limit(entry.unit, value))
    annotation = parse_shutter_annotation(value)
    details = [] if annotation.is_automatic else [f"shutter {annotation.stored_limits}"]
    return MenuField(entry.mode_field_name, append_details(annotation.mode_name, details))


def _is_mode_selection(entry: MenuEntry, value: Value) -> bool:
    """Returns whether `value` is a shutter in an exposure mode that tuning does not select, such as Auto."""
    return bool(entry.mode_field_name and parse_shutter_annotation(value).stored_limits)


def _format_level_or_switch(entry: MenuEntry, value: Value) -> str:
    """Returns a level on the page's scale, or the page's label of a switch with the features in its annotation."""
    if isinstance(value, int):
        if entry.unit == "thousandths":
            return f"{value / 1000:g}"
        return f"upper limit {value}" if entry.unit == "upper_limit" else str(value)
    labels = SWITCH_LABELS | entry.value_labels
    if value in labels:
        return labels[value]
    mode = str(strip_annotation(value))
    return append_details(labels.get(mode, mode), list_switch_details(value))


def _format_shutter_limit(unit: MenuUnit, value: Value) -> str:
    """Returns the shutter `value` in `unit`, with the parts of its annotation that this notation does not include."""
    annotation = parse_shutter_annotation(value)
    time_s = parse_shutter_s(value)
    if unit in ("millisecond_range", "whole_millisecond_range"):
        decimal_count = 2 if unit == "millisecond_range" else 0
        text = f"{annotation.shortest_ms or 0} to {round(1000 * time_s, decimal_count):g} ms"
        annotation = replace(annotation, shortest_ms="")
    elif unit == "microseconds":
        text = f"{round(1e6 * time_s)} microseconds"
    else:
        text = str(strip_annotation(value))
    return append_details(text, list_shutter_details(annotation, include_ignored=False))
