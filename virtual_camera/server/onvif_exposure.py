"""Converts between `Exposure` and the XML of ONVIF's Imaging service, which has no exposure compensation."""

from typing import Any
from xml.etree.ElementTree import Element

from virtual_camera.imaging.sensor import Exposure
from virtual_camera.server.exposure_parameters import SHUTTER_RANGE_US
from virtual_camera.server.soap import format_element, format_elements

SCHEMA_ORDER = ("Brightness", "ColorSaturation", "Contrast", "Exposure", "Sharpness", "WideDynamicRange", "Extension")
"""The children of `ImagingSettings` and `ImagingOptions`, in the order that ONVIF's schema requires."""
BOOLEAN_MODES = ("OFF", "ON")
"""The values of a `Mode` element for False and True."""


def format_exposure_options() -> dict[str, str]:
    """Returns the XML content that states the allowed exposure values, by child name of `ImagingOptions`."""
    modes = "".join(format_element("tt:Mode", mode) for mode in BOOLEAN_MODES)
    min_shutter_us, max_shutter_us = SHUTTER_RANGE_US
    shutter_range = format_elements("tt", Min=min_shutter_us, Max=max_shutter_us)
    gain_range = format_elements("tt", Min=0, Max=100)
    return {
        "Exposure": format_elements("tt", Mode="AUTO", MaxExposureTime=shutter_range, MaxGain=gain_range),
        "WideDynamicRange": modes,
        "Extension": _format_nested_extension(
            DefoggingOptions=modes + format_element("tt:Level", "false"),
            NoiseReductionOptions=format_element("tt:Level", "true"),
        ),
    }


def format_exposure_settings(exposure: Exposure) -> dict[str, str]:
    """Returns the XML content that states the values of `exposure`, by child name of `ImagingSettings`."""
    shutter_us = round(1e6 * exposure.shutter_s)
    return {
        "Exposure": format_elements("tt", Mode="AUTO", MaxExposureTime=shutter_us, MaxGain=exposure.gain),
        "WideDynamicRange": format_elements("tt", Mode=BOOLEAN_MODES[exposure.wdr]),
        "Extension": _format_nested_extension(
            Defogging=format_elements("tt", Mode=BOOLEAN_MODES[exposure.defog]),
            NoiseReduction=format_elements("tt", Level=exposure.denoise / 100),
        ),
    }


def parse_exposure_changes(element: Element) -> dict[str, Any]:
    """Returns the `Exposure` fields that `element`, a child of `ImagingSettings`, sets.

    Raises `ValueError` if the element is unsupported or has an invalid value.
    """
    changes: dict[str, Any] = {}
    name = element.tag.partition("}")[2]
    match name:
        case "Exposure" if element.findtext("{*}Mode") == "AUTO":
            shutter_us = _read_number(element, "{*}MaxExposureTime", *SHUTTER_RANGE_US)
            gain = _read_number(element, "{*}MaxGain", 0, 100)
            changes["shutter_s"] = None if shutter_us is None else shutter_us / 1e6
            changes["gain"] = None if gain is None else round(gain)
        case "WideDynamicRange":
            changes["wdr"] = _read_boolean_mode(element, "{*}Mode")
        case "Extension":
            path_prefix = "{*}Extension/{*}Extension/{*}"
            denoise_fraction = _read_number(element, path_prefix + "NoiseReduction/{*}Level", 0, 1)
            changes["defog"] = _read_boolean_mode(element, path_prefix + "Defogging/{*}Mode")
            changes["denoise"] = None if denoise_fraction is None else round(100 * denoise_fraction)
        case _:
            raise ValueError(f"The imaging setting {name} is unsupported, or has an unsupported mode.")
    return {field_name: value for field_name, value in changes.items() if value is not None}


def _read_number(element: Element, path: str, minimum: float, maximum: float) -> float | None:
    """Returns the number at `path` in `element`, or None if it is absent. Raises `ValueError` if it is out of range."""
    text = element.findtext(path)
    if text is None:
        return None
    value = float(text)
    if not minimum <= value <= maximum:
        raise ValueError(f"{path} is {value}, outside its range of {minimum} to {maximum}.")
    return value


def _read_boolean_mode(element: Element, path: str) -> bool | None:
    """Returns whether the mode at `path` is "ON", or None if it is absent. Raises `ValueError` for an unknown mode."""
    text = element.findtext(path)
    if text is None:
        return None
    return bool(BOOLEAN_MODES.index(text))


def _format_nested_extension(**contents: str) -> str:
    """Returns an XML element for each keyword argument, inside two nested `Extension` elements."""
    return format_element("tt:Extension", format_element("tt:Extension", format_elements("tt", **contents)))
