"""Each driver's stored values are described in plain English."""

import pytest

from camtuner.core.controls.formatting import format_change, format_setting_name, format_values

DAHUA_AUTO = "1/3 s (auto, 40 ms)"


@pytest.mark.parametrize(
    ("key", "value", "expected_text"),
    [
        ("shutter", "1/30 s", "shutter 1/30 s"),
        ("shutter", "1/6 s (5 frames)", "shutter limit 1/6 s (5 frames)"),
        ("shutter", DAHUA_AUTO, "shutter limit automatic (ignoring the stored limit 40 ms)"),
        (
            "shutter",
            "1/3 s (auto, 2 to 40 ms, gain from 20)",
            "shutter limit automatic (ignoring the stored range 2 to 40 ms and minimum gain 20)",
        ),
        ("shutter", "1/50 s (gain from 20)", "shutter limit 1/50 s (minimum gain 20)"),
        ("shutter", "1/25 s (mode 8, 40 ms)", "shutter limit 1/25 s (exposure mode Shutter Priority)"),
        ("shutter", "1/25 s (mode 2, 1 to 40 ms)", "shutter limit 1/25 s (exposure mode 2, range 1 to 40 ms)"),
        (
            "shutter",
            "1/3 s (LowNoise, 40 ms)",
            "shutter limit automatic (exposure mode Low Noise, ignoring the stored limit 40 ms)",
        ),
        (
            "shutter",
            "1/50 s (Manual, shortest 5 ms)",
            "shutter limit 1/50 s (exposure mode Manual, shortest exposure 5 ms)",
        ),
        ("wdr", "off (BLC CENTER)", "WDR off (backlight compensation on with area Center)"),
        (
            "wdr",
            "off (BLC CENTER BLCLevel=30 BLCRegionList=<x>1</x>, HLC 50)",
            "WDR off (backlight compensation on with area Center and level 30, "
            "highlight compensation on with level 50)",
        ),
        ("wdr", "off (GlareInhibition)", "WDR off (highlight compensation on)"),
        ("wdr", "off (BackLightControl)", "WDR off (backlight compensation on)"),
        ("wdr", "off (SSA)", "WDR off (mode SSA)"),
        ("defog", "on (level 0.7)", "defog on (level 0.7)"),
        ("gain", 40, "sensor gain 40"),
        ("exposure", 40, "exposure compensation 40"),
        ("denoise", 40, "noise reduction 40"),
    ],
)
def test_value_is_described_in_words(key, value, expected_text):
    assert format_values({key: value}) == expected_text


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ({"shutter": "1/6 s"}, {"shutter": "1/30 s"}, "shutter 1/6 to 1/30 s"),
        (
            {"night.shutter": DAHUA_AUTO, "day.shutter": DAHUA_AUTO, "profile": "night+day"},
            {"night.shutter": "1/30 s", "day.shutter": "1/30 s", "profile": "night+day"},
            "shutter limit from automatic to 1/30 s in the night and day profiles",
        ),
        (
            {"day.contrast": 40, "night.contrast": 50, "profile": "night+day"},
            {"day.contrast": 60, "night.contrast": 70, "profile": "night+day"},
            "contrast 50 to 70 in the night profile; contrast 40 to 60 in the day profile",
        ),
        (
            {"day.contrast": 40, "night.contrast": 50, "profile": "night"},
            {"day.contrast": 60, "night.contrast": 50, "profile": "night"},
            "contrast 40 to 60 in the day profile",
        ),
        ({"profile": "normal"}, {"profile": "night+day"}, "active profile from normal to night or day"),
        ({"manual.gain": 10}, {"manual.gain": 20}, "Manual-mode sensor gain 10 to 20"),
        ({"colour": 1, "denoise": 50}, {"colour": 1}, "noise reduction no longer reported by the camera, last 50"),
        ({"colour": 1}, {"colour": 1, "denoise": 50}, "noise reduction now reported by the camera as 50"),
        (
            {"shutter": DAHUA_AUTO},
            {"shutter": "1/3 s (auto, 20 ms)"},
            "shutter limit from automatic (ignoring the stored limit 40 ms) "
            "to automatic (ignoring the stored limit 20 ms)",
        ),
        ({"wdr": "off (BLC x=1)"}, {"wdr": "off (BLC x=2)"}, "WDR from off (BLC x=1) to off (BLC x=2)"),
    ],
)
def test_change_is_described_in_words(old, new, expected_text):
    assert format_change(old, new) == expected_text


def test_values_of_each_possibly_active_profile_are_listed():
    values = {"day.colour": 50, "day.contrast": 40, "night.colour": 50, "night.contrast": 60, "normal.colour": 1}
    assert format_values(values | {"profile": "night+day"}) == (
        "colour 50 in the night and day profiles; contrast 60 in the night profile; contrast 40 in the day profile"
    )


def test_setting_name_includes_profile():
    assert format_setting_name("night.denoise") == "noise reduction in the night profile"
