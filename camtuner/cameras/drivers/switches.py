"""Switches such as WDR, whose value also records the fields that a change of the switch resets or removes.

The annotation in parentheses lists groups. `level` has the parameters of the feature itself. Any other group is a
feature that is enabled and that the switch may exclude. A group's main parameter has no name:

    on (level 70)        off (BLC)        off (BLC CENTER BLCLevel=30, HLC 50)
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from camtuner.core.controls.device import Control, get_annotation, strip_annotation
from camtuner.core.controls.values import Value, Values

LEVEL_GROUP = "level"
MAIN_PARAMETER = ""
ENABLED_FEATURES_FIELD = "enabled features"

Parameters = Mapping[str, str]


@dataclass(frozen=True)
class Switch(Control):
    """An on/off control whose value is annotated with its level and with the enabled features that it may exclude."""

    exclusive_features: tuple[str, ...] = field(default=(), kw_only=True)
    """The camera features that are not controls, and that may have to be off for this switch to be on."""

    def normalize_value(self, requested_value: Value) -> Value | None:
        """Returns `requested_value` as the camera would report it, or None if its mode or annotation is invalid."""
        value = super().normalize_value(requested_value)
        if value is None:
            return None
        return value if self.join_fields(self.split_fields(value)) == value else None

    def split_fields(self, value: Value) -> Values:
        """Returns the mode, the state of each exclusive feature, and the parameters that `value` specifies.

        The additional field `ENABLED_FEATURES_FIELD` changes whenever a user enables a feature. It tells `join_fields`
        which of two features that exclude each other was chosen last.
        """
        mode = str(strip_annotation(value))
        groups = parse_groups(value)
        fields: Values = {"mode": mode}
        enabled_features = [] if mode == "off" else [mode]
        if groups.get(LEVEL_GROUP):
            fields[f"{mode} parameters"] = _format_parameters(groups[LEVEL_GROUP])
        for feature in self.exclusive_features:
            fields[feature] = "on" if feature in groups else "off"
            if feature in groups:
                enabled_features.append(feature)
            if groups.get(feature):
                fields[f"{feature} parameters"] = _format_parameters(groups[feature])
        if enabled_features:
            fields[ENABLED_FEATURES_FIELD] = " ".join(enabled_features)
        return fields

    def join_fields(self, fields: Values) -> Value:
        """Returns the switch value for `fields`, without features that conflict.

        It is the inverse of `split_fields`.
        """
        mode = str(fields["mode"])
        features = [feature for feature in self.exclusive_features if fields.get(feature) == "on"]
        if ENABLED_FEATURES_FIELD in fields:
            compatible_features = str(fields[ENABLED_FEATURES_FIELD]).split()
            features = [feature for feature in features if feature in compatible_features]
            if set(compatible_features) <= set(self.exclusive_features):
                mode = "off"
        elif mode != "off":
            features = []
        groups = {LEVEL_GROUP: _parse_parameters(str(fields.get(f"{mode} parameters", "")))}
        for feature in features:
            groups[feature] = _parse_parameters(str(fields.get(f"{feature} parameters", "")))
        return format_switch(mode, groups)


def format_switch(mode: str, groups: Mapping[str, Parameters]) -> str:
    """Formats `mode` and its parameter `groups` as a switch value, such as `on (level 70)`.

    The level is omitted while `mode` is off, because a write that switches the feature on preserves the camera's level.
    """
    entries = []
    for name, parameters in groups.items():
        if name == LEVEL_GROUP and (mode == "off" or not parameters):
            continue
        entries.append(f"{name} {_format_parameters(parameters)}".rstrip())
    return f"{mode} ({', '.join(entries)})" if entries else mode


def parse_groups(value: Value) -> dict[str, Parameters]:
    """Returns the parameters of each group in a switch value's annotation, such as `BLC` in `off (BLC CENTER)`."""
    groups = {}
    for entry in filter(None, get_annotation(value).split(", ")):
        name, _, parameters_text = entry.partition(" ")
        groups[name] = _parse_parameters(parameters_text)
    return groups


def _format_parameters(parameters: Parameters) -> str:
    """Formats `parameters` as space-separated, URL-quoted `name=value` tokens. The main parameter has no name."""
    tokens = []
    for name, text in parameters.items():
        quoted_text = quote(text, safe="</>")
        tokens.append(quoted_text if name == MAIN_PARAMETER else f"{name}={quoted_text}")
    return " ".join(tokens)


def _parse_parameters(text: str) -> Parameters:
    """Parses the space-separated `name=value` tokens that `_format_parameters` produces."""
    parameters = {}
    for token in text.split():
        name, _, quoted_text = token.rpartition("=")
        parameters[name] = unquote(quoted_text)
    return parameters
