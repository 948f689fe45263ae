"""Conversion between ONVIF imaging settings and control values."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from camtuner.cameras.drivers.exposure_restrictions import ExposureRestrictions, find_restrictions
from camtuner.cameras.drivers.signature import compute_signature
from camtuner.cameras.drivers.switches import Switch
from camtuner.cameras.drivers.xml_paths import add_namespace_wildcards
from camtuner.core.controls.device import Control, ShutterControl, strip_annotation
from camtuner.core.controls.shutter import format_shutter, parse_shutter_s
from camtuner.core.controls.values import Value

EXTENSION_PATH = "Extension/Extension/Extension"
PATHS = {
    "brightness": "Brightness",
    "colour": "ColorSaturation",
    "contrast": "Contrast",
    "shutter": "Exposure/MaxExposureTime",
    "gain": "Exposure/MaxGain",
    "sharpness": "Sharpness",
    "wdr": "WideDynamicRange/Mode",
    "defog": f"{EXTENSION_PATH}/Defogging/Mode",
    "denoise": f"{EXTENSION_PATH}/NoiseReduction/Level",
}
EXPOSURE_MODE_PATH = "Exposure/Mode"
MINIMUM_PATHS = {"shutter": "Exposure/MinExposureTime", "gain": "Exposure/MinGain"}
FIELD_PATHS = (
    "BacklightCompensation/Mode",
    "BacklightCompensation/Level",
    "Brightness",
    "ColorSaturation",
    "Contrast",
    EXPOSURE_MODE_PATH,
    "Exposure/Priority",
    "Exposure/MinExposureTime",
    "Exposure/MaxExposureTime",
    "Exposure/MinGain",
    "Exposure/MaxGain",
    "Exposure/MinIris",
    "Exposure/MaxIris",
    "Exposure/ExposureTime",
    "Exposure/Gain",
    "Exposure/Iris",
    "Sharpness",
    "WideDynamicRange/Mode",
    "WideDynamicRange/Level",
    f"{EXTENSION_PATH}/Defogging/Mode",
    f"{EXTENSION_PATH}/Defogging/Level",
    f"{EXTENSION_PATH}/NoiseReduction/Level",
)
"""Every field that a request may contain, in the schema's order."""
SIGNATURE_PATHS = ("WhiteBalance/Mode", EXPOSURE_MODE_PATH)
MANUAL_WHITE_BALANCE_PATHS = ("WhiteBalance/CrGain", "WhiteBalance/CbGain")
"""Signature fields for manual white balance only. In automatic mode they vary with the lighting."""
FRACTIONAL_SCALE = 1000
"""Control steps per ONVIF unit for a range that is fractional, or narrower than `MIN_INTEGER_RANGE`."""
MIN_INTEGER_RANGE = 3
LONGEST_EXPOSURE_BOUNDS_S = (0.016, 16.0)
"""The bounds of a plausible upper end of the `MaxExposureTime` range, when that is read as microseconds.

The specification gives a unit only for `ExposureTime`. A video sensor can expose for at least one frame at 60 fps, so a
range in milliseconds ends below these bounds, and a range in nanoseconds ends above them.
"""


class ImagingSetting(NamedTuple):
    """One ONVIF imaging setting: its control, and the conversion between its XML text and control values.

    ONVIF's levels are floats, but most cameras accept only integers. A range such as 0..1 is represented in
    thousandths.
    """

    control: Control
    scale: int = 1
    """Control steps per ONVIF unit, or 0 for a setting whose values are mode names."""

    def decode(self, text: str) -> Value:
        """Converts the setting's XML `text` to a control value. ONVIF's exposure times are in microseconds."""
        if isinstance(self.control, ShutterControl):
            return format_shutter(float(text) / 1e6)
        if self.scale:
            return round(float(text) * self.scale)
        return text.strip().lower()

    def encode(self, value: Value) -> str:
        """Converts a control `value` to the setting's XML text."""
        if isinstance(self.control, ShutterControl):
            return str(round(1e6 * parse_shutter_s(value)))
        if self.scale:
            return str(int(value) / self.scale).removesuffix(".0")
        return str(strip_annotation(value)).upper()


def parse_control_texts(response: str) -> dict[str, str]:
    """Returns the XML text of each control in a GetImagingSettings response, by control name.

    The shutter and gain limits are included only if there is an exposure mode, which a write of them must repeat.
    """
    fields = parse_fields(response)
    has_mode = EXPOSURE_MODE_PATH in fields
    return {
        name: fields[path] for name, path in PATHS.items() if path in fields and (has_mode or name not in MINIMUM_PATHS)
    }


def find_exposure_restrictions(
    fields: Mapping[str, str], settings: Mapping[str, ImagingSetting]
) -> ExposureRestrictions:
    """Returns the restrictions that the time unit, and the mode and lower limits in `fields`, put on `settings`."""
    reasons = _describe_unknown_time_unit(settings)
    if is_exposure_manual(fields):
        reason = (
            "The camera's exposure mode is MANUAL, which ignores the shutter and gain limits. "
            "Select automatic exposure on the camera's own page to have them tuned."
        )
        reasons = dict.fromkeys(MINIMUM_PATHS, reason) | reasons
    minimums = {}
    maximums = {}
    for name in MINIMUM_PATHS.keys() & settings.keys():
        with suppress(KeyError, ValueError, OverflowError):  # The minimums are optional.
            texts = (fields[MINIMUM_PATHS[name]], fields[PATHS[name]])
            if name != "shutter" or min(map(float, texts)) >= 0:  # A negative time is not a limit.
                minimums[name], maximums[name] = map(settings[name].decode, texts)
    controls = {name: setting.control for name, setting in settings.items()}
    return find_restrictions(controls, reasons, minimums, maximums)


def is_exposure_manual(fields: Mapping[str, str]) -> bool:
    """Returns whether the imaging `fields` have an exposure mode other than AUTO."""
    return fields.get(EXPOSURE_MODE_PATH, "AUTO").upper() != "AUTO"


def parse_fields(response: str) -> dict[str, str]:
    """Returns the text of each of `FIELD_PATHS` that is present in a GetImagingSettings response, by path."""
    settings = _find_element(response, "ImagingSettings")
    return {path: text for path in FIELD_PATHS if (text := _get_text(settings, path))}


def parse_signature(response: str) -> str:
    """Returns a digest of the white balance and the exposure mode in a GetImagingSettings response."""
    settings = _find_element(response, "ImagingSettings")
    paths = list(SIGNATURE_PATHS)
    if _get_text(settings, "WhiteBalance/Mode").upper() == "MANUAL":
        paths += MANUAL_WHITE_BALANCE_PATHS
    return compute_signature({path: _get_text(settings, path) for path in paths})


def parse_options(response: str) -> dict[str, ImagingSetting]:
    """Returns the settings that a GetOptions response allows a client to change, by control name."""
    options = _find_element(response, "ImagingOptions")
    paths = {name: re.sub("(Defogging|NoiseReduction)", r"\1Options", path) for name, path in PATHS.items()}
    settings = {}
    for name, path in paths.items():
        setting = _create_setting(name, options.findall(add_namespace_wildcards(path)))
        if setting:
            settings[name] = setting
    return settings


def build_set_request(source_token: str, fields: Mapping[str, str]) -> str:
    """Returns a SetImagingSettings request that contains only `fields` (text by path).

    Other fields are omitted, because some cameras reject their own complete settings.
    """
    request = Element("timg:SetImagingSettings")
    ElementTree.SubElement(request, "timg:VideoSourceToken").text = source_token
    settings = ElementTree.SubElement(request, "timg:ImagingSettings")
    for path in sorted(fields, key=FIELD_PATHS.index):
        parent = settings
        for part in path.split("/"):
            existing_children = [child for child in parent if child.tag == f"tt:{part}"]
            parent = existing_children[0] if existing_children else ElementTree.SubElement(parent, f"tt:{part}")
        parent.text = fields[path]
    ElementTree.SubElement(request, "timg:ForcePersistence").text = "true"
    return ElementTree.tostring(request, "unicode")


def _describe_unknown_time_unit(settings: Mapping[str, ImagingSetting]) -> dict[str, str]:
    """Returns a reason for the shutter in `settings` if its published range is implausible in microseconds."""
    shutter = settings["shutter"].control if "shutter" in settings else None
    if not isinstance(shutter, ShutterControl) or shutter.span_s is None:
        return {}
    shortest_s, longest_s = shutter.span_s
    if LONGEST_EXPOSURE_BOUNDS_S[0] <= longest_s <= LONGEST_EXPOSURE_BOUNDS_S[1]:
        return {}
    reason = (
        f"The camera's range for MaxExposureTime ({1e6 * shortest_s:.10g} to {1e6 * longest_s:.10g}) is implausible "
        "in microseconds, so the unit of its shutter is unknown. Use the maker's `protocol` to have it tuned."
    )
    return {"shutter": reason}


def _create_setting(name: str, options: list[Element]) -> ImagingSetting | None:
    """Builds the setting for control `name` from its GetOptions elements. Returns None if they offer no choice."""
    option_texts = tuple((option.text or "").strip().lower() for option in options)
    if name in ("wdr", "defog"):
        switch = Switch(option_texts, exclusive_features=("BLC",) if name == "wdr" else ())
        return ImagingSetting(switch, 0) if {"off", "on"} <= set(option_texts) else None
    if name == "denoise":  # The option reports only whether there is a level. Its range is always 0 to 1.
        has_level = option_texts in (("true",), ("1",))
        return ImagingSetting(Control.from_range(0, FRACTIONAL_SCALE), FRACTIONAL_SCALE) if has_level else None
    with suppress(IndexError, ValueError, OverflowError):
        minimum = float(options[0].findtext(add_namespace_wildcards("Min"), ""))
        maximum = float(options[0].findtext(add_namespace_wildcards("Max"), ""))
        if name == "shutter":
            shutter = ShutterControl.from_span(minimum / 1e6, maximum / 1e6)
            return ImagingSetting(shutter) if shutter.values else None
        is_integer_range = minimum.is_integer() and maximum.is_integer() and maximum - minimum >= MIN_INTEGER_RANGE
        scale = 1 if is_integer_range else FRACTIONAL_SCALE
        min_value = math.ceil(minimum * scale)
        max_value = math.floor(maximum * scale)
        return ImagingSetting(Control.from_range(min_value, max_value), scale) if min_value < max_value else None
    return None


def _get_text(settings: Element, path: str) -> str:
    """Returns the stripped text of the element at `path` in any namespace, or "" if it is absent."""
    return settings.findtext(add_namespace_wildcards(path), "").strip()


def _find_element(response: str, name: str) -> Element:
    """Returns the first element called `name` in the XML `response`, or an empty element if there is none."""
    return next(ElementTree.fromstring(response).iterfind(f".//{{*}}{name}"), Element(name))
