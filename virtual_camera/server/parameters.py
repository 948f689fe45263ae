"""Implements the actions of VAPIX's `param.cgi` for a virtual camera: `list`, `listdefinitions` and `update`."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any
from xml.etree import ElementTree

from virtual_camera.camera import VirtualCamera
from virtual_camera.server import exposure_parameters
from virtual_camera.server.identity import (
    BRAND_PROPERTIES,
    BUILD_DATE,
    FIRMWARE_VERSION,
    MODEL_NAME,
    get_serial_number,
)

DEFINITIONS_NAMESPACE = "http://www.axis.com/ParameterDefinitionsSchema"
CONTROL_BY_PARAMETER = {
    "root.ImageSource.I0.Sensor.Brightness": "brightness",
    "root.ImageSource.I0.Sensor.Contrast": "contrast",
    "root.ImageSource.I0.Sensor.ColorLevel": "colour",
    "root.ImageSource.I0.Sensor.Sharpness": "sharpness",
}
"""The image control that each VAPIX parameter sets."""


def list_resolutions(camera: VirtualCamera) -> list[str]:
    """Returns the snapshot resolutions as "WIDTHxHEIGHT": the footage's own, a half of it and a quarter of it."""
    width_px = camera.footage.width
    height_px = camera.footage.height
    divisors = [divisor for divisor in (1, 2, 4) if divisor <= min(width_px, height_px)]
    return [f"{width_px // divisor}x{height_px // divisor}" for divisor in divisors]


def format_parameter_list(camera: VirtualCamera, groups: str) -> str:
    """Returns a `name=value` line for each parameter in the comma-separated `groups`.

    A group that has no parameters gives an error line.
    """
    lines = []
    for group in groups.split(","):
        group_lines = [f"{name}={value}" for name, value in _get_group_parameters(camera, group).items()]
        lines += group_lines or [f"# Error: Error -1 getting param in group '{group}'"]
    return "\n".join(lines) + "\n"


def format_definitions(camera: VirtualCamera, groups: str) -> bytes:
    """Returns the XML document with the value and the type of each parameter in the comma-separated `groups`."""
    root = ElementTree.Element("parameterDefinitions", xmlns=DEFINITIONS_NAMESPACE, version="1.0")
    ElementTree.SubElement(root, "model").text = MODEL_NAME
    ElementTree.SubElement(root, "firmwareVersion").text = FIRMWARE_VERSION
    for group in groups.split(","):
        for name, value in _get_group_parameters(camera, group).items():
            _add_definition(root, name, value)
    return bytes(ElementTree.tostring(root, "iso-8859-1"))


def update_parameters(camera: VirtualCamera, changes: Mapping[str, str]) -> str:
    """Applies the valid values in `changes` to `camera`. Returns "OK", or an error line for each invalid value."""
    image_changes = {}
    exposure_changes: dict[str, Any] = {}
    error_lines = []
    for name, value in changes.items():
        full_name = _add_root_prefix(name)
        control = CONTROL_BY_PARAMETER.get(full_name)
        if control and re.fullmatch(r"[0-9]{1,3}", value) and int(value) <= 100:
            image_changes[control] = int(value)
            continue
        exposure_change = {}
        if camera.exposure and full_name in exposure_parameters.FIELD_BY_PARAMETER:
            exposure_change = exposure_parameters.parse_exposure_change(full_name, value)
        if exposure_change:
            exposure_changes |= exposure_change
        else:
            error_lines.append(f"# Error: Error setting '{full_name}' to '{value}'!")
    camera.settings = camera.settings._replace(**image_changes)
    if camera.exposure:
        camera.set_exposure(camera.exposure._replace(**exposure_changes))
    return "\n".join(error_lines) or "OK"


def _add_definition(root: ElementTree.Element, name: str, value: str) -> None:
    """Adds the definition of the parameter `name` to `root`, in a nested `group` element for each part of its name."""
    *group_names, leaf_name = name.split(".")
    parent = root
    for group_name in group_names:
        group = parent.find(f"group[@name='{group_name}']")
        if group is None:
            group = ElementTree.SubElement(parent, "group", name=group_name)
        parent = group
    parameter = ElementTree.SubElement(parent, "parameter", name=leaf_name, value=value, securityLevel="7714")
    if name in CONTROL_BY_PARAMETER:
        _add_writable_type(parameter, (0, 100))
    elif name in exposure_parameters.FIELD_BY_PARAMETER:
        _add_writable_type(parameter, exposure_parameters.get_parameter_range(name))
    else:
        type_element = ElementTree.SubElement(parameter, "type", readonly="true")
        ElementTree.SubElement(type_element, "string")


def _add_writable_type(parameter: ElementTree.Element, value_range: tuple[int, int] | None) -> None:
    """Adds a `type` element to `parameter`: an integer in `value_range`, or an off/on enumeration if that is None."""
    type_element = ElementTree.SubElement(parameter, "type")
    if value_range:
        minimum, maximum = value_range
        ElementTree.SubElement(type_element, "int", min=str(minimum), max=str(maximum))
        return
    enum_element = ElementTree.SubElement(type_element, "enum")
    for value in exposure_parameters.BOOLEAN_VALUES:
        ElementTree.SubElement(enum_element, "entry", value=value, niceValue=value.title())


def _get_group_parameters(camera: VirtualCamera, group: str) -> dict[str, str]:
    """Returns the current value of each parameter in `group`, by full name. `group` may contain wildcards."""
    resolutions = list_resolutions(camera)
    parameters = {
        **{f"root.Brand.{name}": value for name, value in BRAND_PROPERTIES.items()},
        "root.Image.I0.Enabled": "yes",
        "root.Image.I0.Name": "View Area 1",
        "root.Image.I0.Source": "0",
        "root.Image.I0.Appearance.Resolution": resolutions[0],
        "root.Image.I0.Stream.FPS": str(round(camera.footage.frames_per_s)),
        "root.ImageSource.NbrOfSources": "1",
        **{name: str(getattr(camera.settings, control)) for name, control in CONTROL_BY_PARAMETER.items()},
        **(exposure_parameters.format_exposure_parameters(camera.exposure) if camera.exposure else {}),
        "root.Properties.API.HTTP.Version": "3",
        "root.Properties.API.Metadata.Metadata": "no",
        "root.Properties.API.Metadata.Version": "1.0",
        "root.Properties.Firmware.BuildDate": BUILD_DATE,
        "root.Properties.Firmware.BuildNumber": "1",
        "root.Properties.Firmware.Version": FIRMWARE_VERSION,
        "root.Properties.Image.Format": "jpeg",
        "root.Properties.Image.NbrOfViews": "1",
        "root.Properties.Image.Resolution": ",".join(resolutions),
        "root.Properties.System.SerialNumber": get_serial_number(),
    }
    pattern = f"{_add_root_prefix(group)}.*"
    return {name: value for name, value in parameters.items() if fnmatchcase(f"{name}.", pattern)}


def _add_root_prefix(name: str) -> str:
    """Returns the parameter or group `name` with the prefix "root.", which a client may omit."""
    return name if name.split(".", maxsplit=1)[0] == "root" else f"root.{name}"
