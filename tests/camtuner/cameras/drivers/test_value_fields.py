"""The `split_fields` and `join_fields` methods of controls whose values encode several device fields."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camtuner.cameras.drivers.dahua_shutter import DahuaShutter, decode_shutter, encode_shutter
from camtuner.cameras.drivers.reolink_exposure import EXPOSURE_MODES
from camtuner.cameras.drivers.reolink_values import ReolinkShutter, apply_values, decode_reading
from camtuner.cameras.drivers.switches import Switch, format_switch, parse_groups

DAHUA_SHUTTER = DahuaShutter.from_span(0, 1)
REOLINK_SHUTTER = ReolinkShutter(("1/50 s", "1/30 s"))
WDR = Switch(("off", "on", "auto"), exclusive_features=("BLC", "HLC"))

TIMES_MS = st.decimals(0, 2000, places=2) | st.decimals(0, 1, places=2) | st.decimals(0, 30, places=3)
PARAMETERS = st.dictionaries(st.sampled_from(["", "BLCLevel", "Region"]), st.text(min_size=1))


@settings(max_examples=500)
@given(st.sampled_from("04578"), TIMES_MS, TIMES_MS)
def test_dahua_shutter_round_trip(mode, min_time_ms, max_time_ms):
    """Any Dahua shutter value is unchanged by a split and join, and can be written back after a change to 1/30 s."""
    config = {"Mode": mode, "Value1": str(min_time_ms), "Value2": str(max_time_ms)}
    value = decode_shutter(config, "")
    assert DAHUA_SHUTTER.join_fields(DAHUA_SHUTTER.split_fields(value)) == value
    tuned_config = config | encode_shutter("1/30 s", config, "")
    restored_config = tuned_config | encode_shutter(value, tuned_config, "")
    assert decode_shutter(restored_config, "") == value


@pytest.mark.parametrize("control", [DAHUA_SHUTTER, REOLINK_SHUTTER, WDR])
def test_writable_values_round_trip(control):
    """`join_fields` inverts `split_fields` for every value that the control lists."""
    joined_values = tuple(control.join_fields(control.split_fields(value)) for value in control.values)
    assert joined_values == control.values


@settings(max_examples=200)
@given(st.sampled_from(EXPOSURE_MODES), st.integers(0, 125))
def test_reolink_shutter_round_trip(mode, limit_ms):
    """Any Reolink shutter value is unchanged by a split and join, and can be written back after a change."""
    isp = {"exposure": mode, "shutter": {"min": 0, "max": limit_ms}}
    value = decode_reading(["shutter"], {"Image": {}, "Isp": isp}).values["shutter"]
    assert REOLINK_SHUTTER.join_fields(REOLINK_SHUTTER.split_fields(value)) == value
    tuned_isp = apply_values(isp, {"shutter": "1/30 s"})
    assert apply_values(tuned_isp, {"shutter": value}) == isp


@settings(max_examples=200)
@given(st.sampled_from(WDR.values), st.dictionaries(st.sampled_from(["level", "BLC", "HLC"]), PARAMETERS))
def test_switch_round_trip(mode, groups):
    """A formatted WDR value with arbitrary parameters is unchanged by a split and join, and its BLC parameters parse
    back.
    """
    value = format_switch(mode, {name: groups[name] for name in ("level", "BLC", "HLC") if name in groups})
    assert WDR.join_fields(WDR.split_fields(value)) == value
    assert parse_groups(value).get("BLC") == groups.get("BLC")


@pytest.mark.parametrize(
    ("control", "baseline", "tuned_value", "observed_value", "expected_baseline"),
    [
        (DAHUA_SHUTTER, "1/3 s (auto, 40 ms)", "1/30 s", "1/50 s", "1/3 s (auto, 20 ms)"),
        (DAHUA_SHUTTER, "1/3 s (auto, 2 to 40 ms)", "1/30 s", "1/3 s (auto, 33.33 ms)", "1/3 s (auto, 2 to 40 ms)"),
        (DAHUA_SHUTTER, "1/3 s (auto, 10 ms)", "1/30 s", "1/30 s (shortest 20 ms)", "1/3 s (auto, 20 to 33.33 ms)"),
        (DAHUA_SHUTTER, "1/25 s", "1/50 s", "1/50 s (mode 8, 20 ms)", "1/25 s (mode 8, 40 ms)"),
        (REOLINK_SHUTTER, "1/3 s (auto, 125 ms)", "1/30 s", "1/50 s", "1/3 s (auto, 20 ms)"),
        (REOLINK_SHUTTER, "1/3 s (auto, 125 ms)", "1/30 s", "1/3 s (auto, 33 ms)", "1/3 s (auto, 125 ms)"),
        (WDR, "off (BLC CENTER)", "on", "off", "off (BLC CENTER)"),
        (WDR, "off (BLC CENTER)", "on", "auto", "auto"),
        (WDR, "off (BLC CENTER)", "on", "off (BLC UP)", "off (BLC UP)"),
        (WDR, "off (BLC CENTER)", "on", "off (HLC 70)", "off (HLC 70)"),
        (WDR, "off (BLC CENTER)", "on (level 50)", "on (level 70)", "off (BLC CENTER)"),
        (WDR, "on (level 70)", "off", "off (BLC UP)", "off (BLC UP)"),
        (WDR, "on (level 70)", "off", "auto", "auto"),
        (WDR, "auto", "on", "on (BLC)", "auto (BLC)"),
    ],
)
def test_join_applies_only_edited_fields(control, baseline, tuned_value, observed_value, expected_baseline):
    """Only the fields that differ between the observed and tuned values are merged into the baseline."""
    edited_fields = dict(control.split_fields(observed_value).items() - control.split_fields(tuned_value).items())
    assert control.join_fields(control.split_fields(baseline) | edited_fields) == expected_baseline


def test_split_omits_unspecified_parameters():
    """The fields of "off (BLC)" are a strict subset of those of "off (BLC CENTER)"."""
    assert WDR.split_fields("off (BLC)").items() < WDR.split_fields("off (BLC CENTER)").items()


def test_import_rejects_unknown_suffix():
    """`normalize_value` keeps "off (BLC)" unchanged, and returns None for "off (other)"."""
    assert WDR.normalize_value("off (BLC)") == "off (BLC)"
    assert WDR.normalize_value("off (other)") is None
