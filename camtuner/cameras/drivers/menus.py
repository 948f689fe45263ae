"""The location of each control on each vendor's web page. docs/reference/cameras.md lists the unverified names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from camtuner.cameras.drivers.onvif_imaging import FRACTIONAL_SCALE, PATHS, ImagingSetting
from camtuner.core.controls.device import Control
from camtuner.core.controls.menu_entry import MenuEntry

IMAGE_FIELD_NAMES = {
    "brightness": "Brightness",
    "contrast": "Contrast",
    "colour": "Saturation",
    "sharpness": "Sharpness",
}
AXIS_SETTINGS_PAGE_VERSION = 7
"""The first major firmware version whose page has `Settings` instead of `Setup`."""
AXIS_VIDEO_PAGE_VERSION = 11
"""The first major firmware version whose page has `Video` instead of `Settings` on every model."""
HIKVISION_ROOT = "Configuration > Image > Display Settings"
DAHUA_ROOT = "Setting > Camera > Conditions"
REOLINK_ROOT = "Device Settings > Display > Advanced"
ONVIF_ROOT = "ONVIF imaging settings (names from the standard, not from the camera's page)"


def create_axis_entries(control_ids: Iterable[str], firmware: str, sensor: str) -> dict[str, MenuEntry]:
    """Returns the entries of `control_ids` on the page of `firmware`, for a `sensor` such as `ImageSource.I0`.

    The image page shows the gain in decibels, whose relation to the parameter's percentage depends on the sensor. It
    has no field for the spatial noise filter. Plain config shows both parameters as the driver reads them.
    """
    major_text = firmware.partition(".")[0]
    major_version = int(major_text) if major_text.isdecimal() else AXIS_VIDEO_PAGE_VERSION
    if major_version < AXIS_SETTINGS_PAGE_VERSION:
        system_path = "Setup > System Options > Advanced"
        entries = _create_axis_setup_entries()
    elif major_version < AXIS_VIDEO_PAGE_VERSION:
        system_path = "Settings > System"
        entries = _create_axis_image_entries("Settings > Image")
    else:
        system_path = "System"
        entries = _create_axis_image_entries("Video > Image")
    plain_config_path = f"{system_path} > Plain config > {sensor.replace('.', ' > ')} > Sensor"
    entries["gain"] = MenuEntry(plain_config_path, "Max gain")
    entries["denoise"] = MenuEntry(plain_config_path, "SNF")
    return _select_entries(entries, control_ids)


def create_hikvision_entries(controls: Mapping[str, Control]) -> dict[str, MenuEntry]:
    """Returns the entries of `controls`. A shutter or gain that cannot be a fixed value is a limit of the Auto mode."""
    exposure_path = f"{HIKVISION_ROOT} > Exposure Settings"
    enhancement_path = f"{HIKVISION_ROOT} > Image Enhancement"
    entries = _create_image_entries(f"{HIKVISION_ROOT} > Image Adjustment") | {
        "shutter": MenuEntry(exposure_path, "Exposure Time", "fraction"),
        "gain": MenuEntry(exposure_path, "Gain"),
        "wdr": MenuEntry(f"{HIKVISION_ROOT} > Backlight Settings", "WDR", requirement="First turn BLC and HLC off."),
        "defog": MenuEntry(enhancement_path, "Defog Mode"),
        "denoise": MenuEntry(
            enhancement_path, "Noise Reduction Level", requirement="First set Digital Noise Reduction to Normal."
        ),
    }
    for name, field_name in (("shutter", "Max Shutter Limit"), ("gain", "Limit Gain")):
        if name in controls and not controls[name].may_be_fixed:
            requirement = "First set Exposure Mode to Auto."
            entries[name] = replace(entries[name], field_name=field_name, requirement=requirement)
    return _select_entries(entries, controls)


def create_dahua_entries(control_ids: Iterable[str]) -> dict[str, MenuEntry]:
    """Returns the entries of `control_ids`, each of which exists once for each profile."""
    exposure_path = f"{DAHUA_ROOT} > Exposure"
    shutter_requirement = (
        "First set Mode to Manual and Shutter to Customized Range; exposure stays automatic within the range. "
        "If Mode was Auto, also start the Gain range at 0."
    )
    entries = _create_image_entries(f"{DAHUA_ROOT} > Picture") | {
        "shutter": MenuEntry(
            exposure_path, "Shutter Range", "millisecond_range", requirement=shutter_requirement, mode_field_name="Mode"
        ),
        "gain": MenuEntry(exposure_path, "Gain", "upper_limit", requirement="It has no effect while Mode is Auto."),
        "exposure": MenuEntry(exposure_path, "Exposure Comp"),
        "wdr": MenuEntry(
            f"{DAHUA_ROOT} > Backlight",
            "Mode",
            value_labels={"on": "WDR", "off (Backlight)": "BLC", "off (GlareInhibition)": "HLC", "off (SSA)": "SSA"},
            requirement="First turn Defog off.",
        ),
        "defog": MenuEntry(
            f"{DAHUA_ROOT} > Defog", "Mode", value_labels={"on": "Manual"}, requirement="First turn Backlight off."
        ),
        "denoise": MenuEntry(exposure_path, "Grade", requirement="First turn 3D NR on."),
    }
    return {name: replace(entry, has_profiles=True) for name, entry in _select_entries(entries, control_ids).items()}


def create_reolink_entries(control_ids: Iterable[str], limited_mode: str) -> dict[str, MenuEntry]:
    """Returns the entries of `control_ids`. `limited_mode` is the exposure mode that a write of the shutter selects."""
    entries = _create_image_entries(REOLINK_ROOT) | {
        "shutter": MenuEntry(
            REOLINK_ROOT,
            "Shutter",
            "whole_millisecond_range",
            requirement=f"First set Exposure to {limited_mode}.",
            mode_field_name="Exposure",
        ),
        "gain": MenuEntry(
            REOLINK_ROOT, "Gain", "upper_limit", requirement="It applies only while Exposure is Low Noise or Manual."
        ),
        "wdr": MenuEntry(
            REOLINK_ROOT,
            "Backlight",
            value_labels={"on": "Dynamic Range Control", "off (BackLightControl)": "Backlight Control"},
        ),
    }
    return _select_entries(entries, control_ids)


def create_onvif_entries(settings: Mapping[str, ImagingSetting]) -> dict[str, MenuEntry]:
    """Returns the entries of `settings`. ONVIF defines no web page, so they have the element names of its schema."""
    entries = {}
    for name, setting in settings.items():
        *parents, field_name = (element for element in PATHS[name].split("/") if element != "Extension")
        entry = MenuEntry(" > ".join([ONVIF_ROOT, *parents]), field_name)
        if name == "shutter":
            entry = replace(entry, unit="microseconds")
        elif setting.scale == FRACTIONAL_SCALE:
            entry = replace(entry, unit="thousandths")
        if parents == ["Exposure"]:
            entry = replace(entry, requirement="First set the exposure Mode to Auto.")
        entries[name] = entry
    return entries


def _create_axis_setup_entries() -> dict[str, MenuEntry]:
    """Returns the entries on the Camera Settings page of Axis firmware 5 and 6."""
    path = "Setup > Video & Audio > Camera Settings"
    return _create_image_entries(path) | {
        "colour": MenuEntry(path, "Color level"),
        "shutter": MenuEntry(path, "Max shutter (or Max exposure time)", "fraction"),
        "exposure": MenuEntry(path, "Exposure value"),
        "wdr": MenuEntry(path, "Wide Dynamic Range"),
        "defog": MenuEntry(path, "Defog"),
    }


def _create_axis_image_entries(root: str) -> dict[str, MenuEntry]:
    """Returns the entries on the image page at `root` of Axis firmware 7 or later."""
    exposure_path = f"{root} > Exposure"
    return _create_image_entries(f"{root} > Appearance") | {
        "shutter": MenuEntry(exposure_path, "Max shutter", "fraction"),
        "exposure": MenuEntry(exposure_path, "Exposure level"),
        "wdr": MenuEntry(f"{root} > Wide dynamic range", "WDR"),
        "defog": MenuEntry(exposure_path, "Defog"),
    }


def _create_image_entries(path: str) -> dict[str, MenuEntry]:
    """Returns the entries of the four image controls, which are all in the menu at `path`."""
    return {name: MenuEntry(path, field_name) for name, field_name in IMAGE_FIELD_NAMES.items()}


def _select_entries(entries: Mapping[str, MenuEntry], control_ids: Iterable[str]) -> dict[str, MenuEntry]:
    """Returns the `entries` of the controls that the camera has."""
    return {name: entries[name] for name in control_ids}
