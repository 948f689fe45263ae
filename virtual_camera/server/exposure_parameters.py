"""Converts between the fields of `Exposure` and VAPIX parameters."""

import re
from typing import Any

from virtual_camera.imaging.sensor import Exposure

PARAMETER_PREFIX = "root.ImageSource.I0.Sensor."
FIELD_BY_PARAMETER = {
    f"{PARAMETER_PREFIX}MaxExposureTime": "shutter_s",
    f"{PARAMETER_PREFIX}MaxGain": "gain",
    f"{PARAMETER_PREFIX}ExposureValue": "exposure",
    f"{PARAMETER_PREFIX}WDR": "wdr",
    f"{PARAMETER_PREFIX}Defog": "defog",
    f"{PARAMETER_PREFIX}SNF": "denoise",
}
"""The `Exposure` field that each VAPIX parameter sets."""
BOOLEAN_FIELDS = ("wdr", "defog")
BOOLEAN_VALUES = ("off", "on")
"""The parameter values for False and True."""
SHUTTER_RANGE_US = (100, 2_000_000)


def format_exposure_parameters(exposure: Exposure) -> dict[str, str]:
    """Returns the values of `exposure` as text, by VAPIX parameter name. The shutter limit is in microseconds."""
    text_by_field = {}
    for field_name, value in exposure._asdict().items():
        text_by_field[field_name] = BOOLEAN_VALUES[value] if field_name in BOOLEAN_FIELDS else str(value)
    text_by_field["shutter_s"] = str(round(1e6 * exposure.shutter_s))
    return {parameter_name: text_by_field[field_name] for parameter_name, field_name in FIELD_BY_PARAMETER.items()}


def get_parameter_range(parameter_name: str) -> tuple[int, int] | None:
    """Returns the minimum and the maximum of an integer parameter, or None for an on/off parameter."""
    field_name = FIELD_BY_PARAMETER[parameter_name]
    if field_name in BOOLEAN_FIELDS:
        return None
    if field_name == "shutter_s":
        return SHUTTER_RANGE_US
    return (0, 100)


def parse_exposure_change(parameter_name: str, text: str) -> dict[str, Any]:
    """Returns `{field name: value}` for the `Exposure` field that the parameter sets, or `{}` if `text` is invalid."""
    field_name = FIELD_BY_PARAMETER[parameter_name]
    value_range = get_parameter_range(parameter_name)
    if value_range is None:
        if text not in BOOLEAN_VALUES:
            return {}
        return {field_name: bool(BOOLEAN_VALUES.index(text))}
    if not re.fullmatch(r"[0-9]{1,7}", text):
        return {}
    value = int(text)
    minimum, maximum = value_range
    if not minimum <= value <= maximum:
        return {}
    return {field_name: value / 1e6 if field_name == "shutter_s" else value}
