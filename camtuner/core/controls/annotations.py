"""Translates the annotations of control values, such as `(BLC CENTER)`, into plain English.

The journal and the records are read without a driver, so this module knows the notation of every driver. Its results
are only displayed. An annotation that it does not know is shown unchanged.
"""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from camtuner.core.controls.device import get_annotation
from camtuner.core.controls.values import Value

NUMBERED_MODE_NAMES = {5: "Iris Priority", 7: "Gain Priority", 8: "Shutter Priority"}
"""The names that Dahua's page gives to the exposure modes that an annotation identifies by number."""
AUTO_MODE_NAME = "Auto"
AUTOMATIC_MODE_NAMES = {"auto": AUTO_MODE_NAME, "Auto": AUTO_MODE_NAME, "LowNoise": "Low Noise"}
"""The names of the exposure modes that store a shutter limit and ignore it."""
FEATURE_NAMES = {
    "BLC": "backlight compensation",
    "Backlight": "backlight compensation",
    "BackLightControl": "backlight compensation",
    "HLC": "highlight compensation",
    "GlareInhibition": "highlight compensation",
}
"""The standard term for each vendor's name of a feature that excludes WDR."""
_SHUTTER_PATTERN = re.compile(
    r"(?:(?:(?P<automatic_mode>auto|Auto|LowNoise)|mode (?P<mode_number>\d{1,9})), (?P<stored_limits>[^,]+ ms)"
    r"|(?P<manual_mode>Manual))?"
    r"(?:(?:, )?shortest (?P<shortest_ms>\S+) ms)?"
    r"(?:(?:, )?gain from (?P<min_gain>\d+))?"
)


@dataclass(frozen=True)
class ShutterAnnotation:
    """The parts of a shutter value's annotation, as text. A part that it lacks is empty."""

    mode_name: str = ""
    is_automatic: bool = False
    """Whether the mode ignores `stored_limits`. The time in the value is then an assumption, not a setting."""
    stored_limits: str = ""
    """The limit or the range of a mode that tuning does not select, such as `2 to 40 ms`."""
    shortest_ms: str = ""
    min_gain: str = ""
    other_text: str = ""
    """An annotation that needs no translation, such as `5 frames`, or that is unknown."""


def parse_shutter_annotation(value: Value) -> ShutterAnnotation:
    """Returns the parts of the annotation of the shutter `value`."""
    annotation = get_annotation(value)
    match = _SHUTTER_PATTERN.fullmatch(annotation)
    if match is None:
        return ShutterAnnotation(other_text=annotation)
    parts = match.groupdict("")
    mode_name = AUTOMATIC_MODE_NAMES.get(parts["automatic_mode"], parts["manual_mode"])
    if parts["mode_number"]:
        mode_name = NUMBERED_MODE_NAMES.get(int(parts["mode_number"]), parts["mode_number"])
    return ShutterAnnotation(
        mode_name=mode_name,
        is_automatic=bool(parts["automatic_mode"]),
        stored_limits=parts["stored_limits"],
        shortest_ms=parts["shortest_ms"],
        min_gain=parts["min_gain"],
    )


def list_shutter_details(annotation: ShutterAnnotation, *, include_ignored: bool) -> list[str]:
    """Returns a phrase for each part of `annotation`. Those that the mode ignores need `include_ignored`."""
    details = []
    if annotation.mode_name not in ("", AUTO_MODE_NAME):
        details.append(f"exposure mode {annotation.mode_name}")
    limits = []
    if " to " in annotation.stored_limits:
        limits.append(f"range {annotation.stored_limits}")
    elif annotation.is_automatic:  # In any other mode, the time in the value is this limit.
        limits.append(f"limit {annotation.stored_limits}")
    if annotation.shortest_ms:
        limits.append(f"shortest exposure {annotation.shortest_ms} ms")
    if annotation.min_gain:
        limits.append(f"minimum gain {annotation.min_gain}")
    if not annotation.is_automatic:
        details += limits
    elif include_ignored:
        details.append(f"ignoring the stored {' and '.join(limits)}")
    if annotation.other_text:
        details.append(annotation.other_text)
    return details


def list_switch_details(value: Value) -> list[str]:
    """Returns a phrase for each group in the annotation of the switch `value`, such as `level 70`."""
    details = []
    for group in filter(None, get_annotation(value).split(", ")):
        name, *tokens = group.split(" ")
        parameters = [text for text in map(_describe_parameter, tokens) if text]
        if name == "level":
            details += parameters
        elif name in FEATURE_NAMES:
            parameters_text = f" with {' and '.join(parameters)}" if parameters else ""
            details.append(f"{FEATURE_NAMES[name]} on{parameters_text}")
        else:
            details.append(f"mode {group}")
    return details


def _describe_parameter(token: str) -> str:
    """Returns a level or an area as a phrase, and "" for any other parameter, such as the XML of a region."""
    name, _, quoted_text = token.rpartition("=")
    text = unquote(quoted_text)
    if (not name or name.endswith("Level")) and re.fullmatch(r"-?[\d.]+", text):
        return f"level {text}"
    return f"area {text.capitalize()}" if not name and text.isalnum() else ""
