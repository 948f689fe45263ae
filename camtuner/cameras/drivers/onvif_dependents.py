"""ONVIF imaging fields that are not controls, and that a write of a control can reset or remove."""

from collections.abc import Mapping

from camtuner.cameras.drivers.onvif_imaging import EXPOSURE_MODE_PATH, EXTENSION_PATH, PATHS, is_exposure_manual
from camtuner.cameras.drivers.switches import LEVEL_GROUP, MAIN_PARAMETER, Parameters, format_switch, parse_groups
from camtuner.core.controls.values import Value, Values

BLC_MODE_PATH = "BacklightCompensation/Mode"
BLC_LEVEL_PATH = "BacklightCompensation/Level"
LEVEL_PATHS = {"wdr": "WideDynamicRange/Level", "defog": f"{EXTENSION_PATH}/Defogging/Level"}
EXPOSURE_PATHS = tuple(
    f"Exposure/{name}"
    for name in ("Priority", "MinExposureTime", "MaxExposureTime", "MinGain", "MaxGain", "MinIris", "MaxIris")
)
MANUAL_EXPOSURE_PATHS = ("Exposure/ExposureTime", "Exposure/Gain", "Exposure/Iris")


def add_annotations(values: Values, fields: Mapping[str, str]) -> Values:
    """Returns `values` with each switch annotated with its level from the imaging `fields`.

    WDR is also annotated with the backlight compensation, which a camera may disable when WDR is enabled.
    """
    result = dict(values)
    for name in values.keys() & LEVEL_PATHS.keys():
        groups = {LEVEL_GROUP: _get_level(fields, LEVEL_PATHS[name])}
        if name == "wdr" and fields.get(BLC_MODE_PATH, "").upper() == "ON":
            groups["BLC"] = _get_level(fields, BLC_LEVEL_PATH)
        result[name] = format_switch(str(values[name]), groups)
    return result


def encode_annotation(name: str, value: Value) -> dict[str, str]:
    """Returns the imaging fields, by path, that the annotation of `value` specifies for control `name`."""
    if name not in LEVEL_PATHS:
        return {}
    groups = parse_groups(value)
    fields = {BLC_MODE_PATH: "ON"} if "BLC" in groups else {}
    for group, path in ((LEVEL_GROUP, LEVEL_PATHS[name]), ("BLC", BLC_LEVEL_PATH)):
        if level := groups.get(group, {}).get(MAIN_PARAMETER):
            fields[path] = level
    return fields


def get_required_fields(name: str, fields: Mapping[str, str]) -> dict[str, str]:
    """Returns the `fields` that every write of control `name` must repeat.

    The schema requires the exposure mode. In manual mode, the fixed values are what the user's image depends on.
    """
    if PATHS[name] not in EXPOSURE_PATHS:
        return {}
    if not is_exposure_manual(fields):
        return {EXPOSURE_MODE_PATH: "AUTO"}
    return {path: fields[path] for path in (EXPOSURE_MODE_PATH, *MANUAL_EXPOSURE_PATHS) if path in fields}


def get_sibling_fields(name: str, fields: Mapping[str, str]) -> dict[str, str]:
    """Returns the `fields` that share a parent element with control `name`.

    A write must include them, because a camera may replace that whole element.
    """
    if name in LEVEL_PATHS:
        paths: tuple[str, ...] = (LEVEL_PATHS[name],)
    else:
        paths = EXPOSURE_PATHS if PATHS[name] in EXPOSURE_PATHS else ()
    return {path: fields[path] for path in paths if path in fields and path != PATHS[name]}


def _get_level(fields: Mapping[str, str], path: str) -> Parameters:
    """Returns the level at `path`, without trailing zeros, as a switch's main parameter. It is empty if absent."""
    if path not in fields:
        return {}
    text = fields[path]
    if "." in text and "e" not in text.lower():
        text = text.rstrip("0").rstrip(".") or "0"
    return {MAIN_PARAMETER: text}
