"""Each driver reports where its controls are on the vendor's page, and values are given in that page's notation."""

from dataclasses import replace

import pytest

from camtuner.cameras.drivers.menus import (
    create_axis_entries,
    create_dahua_entries,
    create_hikvision_entries,
    create_onvif_entries,
    create_reolink_entries,
)
from camtuner.cameras.drivers.onvif_imaging import FRACTIONAL_SCALE, ImagingSetting
from camtuner.core.controls.device import Control, Device, ShutterControl
from camtuner.core.controls.ids import ALL_CONTROLS
from camtuner.core.controls.menus import create_menu_setting
from camtuner.guard.commands import Guard
from camtuner.tools.recommend.section import create_setting_row
from tests.support import create_camera_config
from tests.vendors import PROTOCOLS, open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS

SHUTTER = ShutterControl.from_span(0.001, 1)
AXIS = create_axis_entries(ALL_CONTROLS, "12.11.77", "ImageSource.I1")
OLD_AXIS = create_axis_entries(ALL_CONTROLS, "5.51.7", "ImageSource.I0")
DAHUA = create_dahua_entries(ALL_CONTROLS)
REOLINK = create_reolink_entries(("shutter", "gain", "wdr"), "Manual")
HIKVISION = create_hikvision_entries({"shutter": replace(SHUTTER, may_be_fixed=True), "wdr": Control(("off", "on"))})
HIKVISION_PTZ = create_hikvision_entries({"shutter": SHUTTER})
ONVIF = create_onvif_entries(
    {"shutter": ImagingSetting(SHUTTER), "denoise": ImagingSetting(Control.from_range(0, 1000), FRACTIONAL_SCALE)}
)


def describe_menu_setting(entry, control_id, value, profile=""):
    """Returns the menu path of `entry` and the parts from `create_menu_setting` as one string."""
    field, profile_suffix, requirement = create_menu_setting(entry, control_id, value, profile)
    return ". ".join(filter(None, [f"{entry.path} > {field.format_text()}{profile_suffix}", requirement]))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_record_stores_menu_entry_of_every_control(protocol, small_footage, clock, store):
    virtual_camera = VirtualCamera(small_footage, WEATHERS["night"], clock=clock.now, sensor=Sensor())
    with serve_vendor_camera(protocol, virtual_camera) as environment, open_driver(environment.entry) as driver:
        device = Guard(create_camera_config(**environment.entry), driver, store, clock).get_writer().device
        assert driver.identify_device() == device
    (record,) = store.list_records()
    assert record.identity.menu_entries.keys() == device.controls.keys()
    assert record.identity.menu_entries == device.menu_entries


def test_menu_entries_do_not_affect_device_equality():
    assert Device("Camera", "", "", {}, menu_entries=AXIS) == Device("Camera", "", "", {})


@pytest.mark.parametrize(
    ("entries", "control_id", "value", "expected_ending"),
    [
        (AXIS, "shutter", "1/30 s", "Video > Image > Exposure > Max shutter: 1/30 s"),
        (AXIS, "gain", 60, "System > Plain config > ImageSource > I1 > Sensor > Max gain: 60"),
        (OLD_AXIS, "colour", 60, "Camera Settings > Color level: 60"),
        (HIKVISION, "shutter", "1/50 s", "Exposure Settings > Exposure Time: 1/50 s"),
        (HIKVISION_PTZ, "shutter", "1/50 s", "Max Shutter Limit: 1/50 s. First set Exposure Mode to Auto."),
        (HIKVISION, "wdr", "on (level 70)", "WDR: On (level 70). First turn BLC and HLC off."),
        (HIKVISION, "wdr", "off (BLC CENTER)", "WDR: Off (backlight compensation on with area Center)"),
        (REOLINK, "shutter", "1/30 s", "Shutter: 0 to 33 ms. First set Exposure to Manual."),
        (REOLINK, "shutter", "1/3 s (LowNoise, 40 ms)", "Advanced > Exposure: Low Noise"),
        (REOLINK, "gain", 40, "Gain: upper limit 40. It applies only while Exposure is Low Noise or Manual."),
        (DAHUA, "contrast", 70, "Picture > Contrast: 70 in the profile that the camera uses in this lighting"),
        (ONVIF, "shutter", "1/50 s", "MaxExposureTime: 20000 microseconds. First set the exposure Mode to Auto."),
        (ONVIF, "denoise", 250, "not from the camera's page) > NoiseReduction > Level: 0.25"),
    ],
)
def test_value_uses_notation_of_page(entries, control_id, value, expected_ending):
    assert describe_menu_setting(entries[control_id], control_id, value).endswith(expected_ending)


@pytest.mark.parametrize(
    ("control_id", "value", "expected_text"),
    [
        ("shutter", "1/30 s", "Shutter Range: 0 to 33.33 ms in the night and day profiles. First set Mode to Manual"),
        ("shutter", "1/50 s (shortest 2 ms)", "Shutter Range: 2 to 20 ms in the night"),
        ("shutter", "1/3 s (auto, 40 ms)", "Exposure > Mode: Auto in the night"),
        ("shutter", "1/25 s (mode 8, 40 ms)", "Exposure > Mode: Shutter Priority (shutter 40 ms) in the night"),
        ("wdr", "on", "Backlight > Mode: WDR in the night"),
        ("wdr", "off (GlareInhibition)", "Backlight > Mode: HLC in the night"),
    ],
)
def test_dahua_setting_names_mode_and_profiles(control_id, value, expected_text):
    assert expected_text in describe_menu_setting(DAHUA[control_id], control_id, value, "night+day")


def test_control_without_menu_entry_uses_standard_term():
    row = create_setting_row(None, "denoise", 50, 40, "night")
    assert row.menu == "noise reduction"
    assert row.recommended == "40"
    assert row.note == "In the night profile."
