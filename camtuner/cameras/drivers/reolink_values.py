"""Conversion between Reolink's `Image` and `Isp` objects and control values."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from camtuner.cameras.base import sanitize_text
from camtuner.cameras.drivers.expected_settings import Reading
from camtuner.cameras.drivers.reolink_exposure import EXPOSURE_MODES, SHUTTER_LIMIT_MODES, select_exposure_mode
from camtuner.cameras.drivers.signature import compute_signature
from camtuner.core.controls.device import AUTO_SHUTTER, Control, ShutterControl, ShutterMode, get_annotation
from camtuner.core.controls.shutter import SETTABLE_TIMES_S, format_shutter, parse_shutter_s
from camtuner.core.controls.values import Value, Values

JsonObject = dict[str, Any]

IMAGE_KEYS = {"brightness": "bright", "contrast": "contrast", "colour": "saturation", "sharpness": "sharpen"}
"""The key of each image control in the `Image` object."""
BACKLIGHT_MODES = {"Off": "off", "DynamicRangeControl": "on"}
DEVICE_BACKLIGHT_MODES = {mode: device_mode for device_mode, mode in BACKLIGHT_MODES.items()}
SIGNATURE_KEYS = ("whiteBalance", "nr3d", "blc", "drc")
MANUAL_WHITE_BALANCE_KEYS = ("redGain", "blueGain")
"""Signature fields for manual white balance only. In automatic mode they may vary with the lighting."""
EXACT_TIMES_S = {round(1000 * time_s): time_s for time_s in SETTABLE_TIMES_S if time_s >= 0.001}
"""The exposure times that can be set, by the whole milliseconds that the camera stores: 33 means 1/30 s."""
UNNAMED_LIMITED_MODE = "Anti-Smearing"
"""The exposure mode of a shutter value that names none."""
UNSPECIFIED_AUTO_MODE = "auto"
"""The name under which earlier releases stored both Auto and LowNoise."""


@dataclass(frozen=True)
class ReolinkShutter(ShutterControl):
    """A shutter control whose value holds the limits and the exposure mode.

    Examples are `1/50 s`, `1/50 s (Manual)` and `1/3 s (Auto, 20 ms)`, whose limit is stored but ignored. A lower limit
    is part of the value if it is above the camera's minimum: `1/50 s (shortest 5 ms)`, `1/3 s (Auto, 5 to 20 ms)`. A
    tuned value has none, so that the camera can shorten the exposure in daylight.
    """

    def get_mode(self, value: Value) -> ShutterMode:
        """Returns `TIME_LIMIT` if the exposure mode in the shutter `value` applies its limit, or else `UNLIMITED`."""
        is_limited = _parse_shutter(value)["mode"] == "limited"
        return ShutterMode.TIME_LIMIT if is_limited else ShutterMode.UNLIMITED

    def predict_value(self, requested_value: Value, current_value: Value) -> Value:
        """Returns the time `requested_value` in the mode that applies the gain limit if `current_value`'s mode does."""
        current_fields = _parse_shutter(current_value)
        current_mode = next((name for name in current_fields if name in EXPOSURE_MODES), UNSPECIFIED_AUTO_MODE)
        limit_ms = int(_parse_shutter(requested_value)["limit_ms"])
        return _format_shutter(select_exposure_mode(current_mode, is_limited=True), limit_ms)

    def split_fields(self, value: Value) -> Values:
        """Splits a Reolink shutter `value` into the fields `mode` (`auto` or `limited`), `limit_ms` and any `min_ms`.

        The name of the exposure mode is a further field, so that a mode which an older record omits is not an edit.
        A `min_ms` of 0 is unspecified, because records from earlier releases omit the lower limit whatever it is.
        """
        fields = _parse_shutter(value)
        if not fields["min_ms"]:
            del fields["min_ms"]
        return fields

    def join_fields(self, fields: Values) -> Value:
        """Returns the Reolink shutter value, such as `1/50 s`, for `fields`, without a `min_ms` above the limit.

        After a merge, `fields` has the baseline's exposure mode and then the observed one. The latter is the user's
        choice, unless tuning selects it from the former.
        """
        modes = [name for name in fields if name in EXPOSURE_MODES] or [UNSPECIFIED_AUTO_MODE]
        mode = modes[-1]
        if fields["mode"] == "auto" and mode in SHUTTER_LIMIT_MODES:
            if len(modes) == 1:
                mode = UNSPECIFIED_AUTO_MODE
            elif mode == select_exposure_mode(modes[0], is_limited=True):
                mode = modes[0]
        limit_ms = int(fields["limit_ms"])
        min_ms = int(fields.get("min_ms", 0))
        return _format_shutter(mode, limit_ms, min_ms if min_ms <= limit_ms else 0)


def create_controls(image_ranges: JsonObject, isp: JsonObject, isp_ranges: JsonObject) -> dict[str, Control]:
    """Returns the controls that the camera offers, given its value ranges and its current `Isp` object.

    A limit that the exposure mode ignores is included, so that it can be restored after the user changes the mode.
    """
    controls = {
        name: _create_range_control(image_ranges[key]) for name, key in IMAGE_KEYS.items() if key in image_ranges
    }
    if isp.get("exposure") in EXPOSURE_MODES and "shutter" in isp and "shutter" in isp_ranges:
        maximum_ms = isp_ranges["shutter"]["max"]
        shortest_ms = isp_ranges["shutter"].get("min", 0)
        limits_ms = sorted(limit for limit in EXACT_TIMES_S if shortest_ms < limit <= maximum_ms)
        if times := tuple(_format_shutter(UNNAMED_LIMITED_MODE, limit_ms) for limit_ms in limits_ms):
            controls["shutter"] = ReolinkShutter(times, (0, maximum_ms / 1000))
    if "gain" in isp and "gain" in isp_ranges:
        controls["gain"] = _create_range_control(isp_ranges["gain"])
    if "backLight" in isp and BACKLIGHT_MODES.keys() <= set(isp_ranges.get("backLight", ())):
        controls["wdr"] = Control(("off", "on"))
    return controls


def decode_reading(names: Iterable[str], objects: Mapping[str, JsonObject], shortest_ms: int = 0) -> Reading:
    """Returns the values of the controls in `names`, and the signature, from the `Image` and `Isp` `objects`.

    `shortest_ms` is the lowest `shutter.min` that the camera accepts.
    """
    image = objects["Image"]
    isp = objects["Isp"]
    values = {
        name: int(image[IMAGE_KEYS[name]]) if name in IMAGE_KEYS else _decode_isp_value(name, isp, shortest_ms)
        for name in names
    }
    signature_keys = list(SIGNATURE_KEYS)
    if isp.get("whiteBalance") == "Manual":
        signature_keys += MANUAL_WHITE_BALANCE_KEYS
    signature_fields = {key: isp.get(key) for key in signature_keys}
    return Reading(values, compute_signature(signature_fields | {"hue": image.get("hue")}))


def get_object_name(control_name: str) -> str:
    """Returns the name of the settings object that holds the control: `Image` or `Isp`."""
    return "Image" if control_name in IMAGE_KEYS else "Isp"


def apply_values(device_object: JsonObject, values: Values, shortest_ms: int = 0) -> JsonObject:
    """Returns a copy of `device_object` with `values`, which must all belong to that object.

    `shortest_ms` is the lowest `shutter.min` that the camera accepts. The gain is raised to the user's `gain.min`.
    """
    result = deepcopy(device_object)
    for name, value in values.items():
        if name in IMAGE_KEYS:
            result[IMAGE_KEYS[name]] = value
        elif name == "gain":
            result["gain"]["max"] = max(value, result["gain"].get("min", value))
        elif name == "wdr":
            result["backLight"] = get_annotation(value) or DEVICE_BACKLIGHT_MODES[str(value)]
        else:
            fields = _parse_shutter(value)
            result["shutter"]["min"] = max(int(fields["min_ms"]), shortest_ms)
            result["shutter"]["max"] = fields["limit_ms"]
            # A value that names no mode must not change whether the mode applies the gain limit.
            mode = select_exposure_mode(result["exposure"], is_limited=fields["mode"] == "limited")
            named_modes = fields.keys() & set(EXPOSURE_MODES) - {UNNAMED_LIMITED_MODE}
            result["exposure"] = next(iter(named_modes), mode)
    return result


def _decode_isp_value(name: str, isp: JsonObject, shortest_ms: int) -> Value:
    """Returns the value of the gain, WDR or shutter control `name` in the `Isp` object."""
    if name == "gain":
        return int(isp["gain"]["max"])
    if name == "wdr":
        return BACKLIGHT_MODES.get(isp["backLight"], f"off ({sanitize_text(isp['backLight'])})")
    if isp["exposure"] not in EXPOSURE_MODES:
        raise ValueError("Isp.exposure is not a known mode")
    min_ms = int(isp["shutter"]["min"])
    return _format_shutter(isp["exposure"], int(isp["shutter"]["max"]), min_ms if min_ms > shortest_ms else 0)


def _format_shutter(mode: str, limit_ms: int, min_ms: int = 0) -> str:
    """Formats the exposure `mode` and the shutter limits as a control value."""
    if mode not in SHUTTER_LIMIT_MODES:
        range_text = f"{min_ms} to {limit_ms}" if min_ms else str(limit_ms)
        return f"{AUTO_SHUTTER} ({mode}, {range_text} ms)"
    time_text = format_shutter(EXACT_TIMES_S.get(limit_ms, limit_ms / 1000))
    parts = [] if mode == UNNAMED_LIMITED_MODE else [mode]
    if min_ms:
        parts.append(f"shortest {min_ms} ms")
    return f"{time_text} ({', '.join(parts)})" if parts else time_text


def _parse_shutter(value: Value) -> Values:
    """Splits a shutter control value into the fields of `ReolinkShutter.split_fields`, including a `min_ms` of 0."""
    annotation = get_annotation(value)
    if match := re.fullmatch(r"(auto|Auto|LowNoise), (?:(\d+) to )?(\d+) ms", annotation):
        fields: Values = {"mode": "auto", "min_ms": int(match[2] or 0), "limit_ms": int(match[3])}
        return fields if match[1] == UNSPECIFIED_AUTO_MODE else fields | {match[1]: 1}
    match = re.fullmatch(r"(Manual)?(?:(?:, )?shortest (\d+) ms)?", annotation)
    if not match:
        raise ValueError(f"{value} is not a Reolink shutter value")
    return {
        "mode": "limited",
        match[1] or UNNAMED_LIMITED_MODE: 1,
        "min_ms": int(match[2] or 0),
        "limit_ms": round(1000 * parse_shutter_s(value)),
    }


def _create_range_control(limits: Mapping[str, int]) -> Control:
    """Returns a control for the integers from `limits["min"]` to `limits["max"]`.

    Raises `ValueError` unless the minimum is below the maximum.
    """
    minimum = int(limits["min"])
    maximum = int(limits["max"])
    if minimum >= maximum:
        raise ValueError(f"the range {minimum} to {maximum} is empty")
    return Control.from_range(minimum, maximum)
