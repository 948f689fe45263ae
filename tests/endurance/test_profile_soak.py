"""Short runs of the profile soak: for each protocol, one day-night cycle and three days in one profile."""

import pytest

from camtuner.core.controls.values import get_active_values
from tests.endurance.profile_soak import HOUR_S, SWITCH_FAULTS, Scenario, run_soak
from tests.endurance.profile_soak.questions import create_resolve_command, read_control_values
from tests.endurance.profile_soak.user import MANUAL_EDITS
from tests.vendors import PROTOCOLS
from virtual_camera.day_night.selection import DAY, NIGHT
from virtual_camera.imaging.weather import WEATHERS as VIRTUAL_WEATHERS

SEEDS = {"vapix": 0, "onvif": 5, "hikvision": 4, "dahua": 3, "reolink": 2}
"""Together they cover each kind of initial values. Odd seeds have manual edits."""
WEATHERS = {
    "vapix": ("clear", "infrared"),
    "onvif": ("clear", "night"),
    "hikvision": ("clear", "night"),
    "dahua": ("fog", "infrared"),
    "reolink": ("clear", "night"),
}
"""Only one protocol has fog, because the search for image settings in fog takes several seconds of CPU."""


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_restore_returns_user_values_to_each_profile(protocol):
    scenario = Scenario(
        protocol,
        SEEDS[protocol],
        day_count=1,
        weathers=WEATHERS[protocol],
        decisions_per_weather=3,
        decisions_per_excursion=1,
        idle_interval_s=72 * HOUR_S,
    )
    counts = run_soak(scenario)
    assert sum(counts[fault] for fault in SWITCH_FAULTS) >= 1
    assert bool(counts["manual_edit"]) == scenario.has_manual_edits


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_true_values_come_from_active_profile(protocol, static_footage):
    """In night weather, `read_control_values` returns the night profile's brightness, not the day profile's."""
    brightness_field = next(iter(MANUAL_EDITS[protocol]))
    profile_fields = {DAY: {brightness_field: "35"}, NIGHT: {brightness_field: "70"}}
    values = read_control_values(protocol, static_footage, VIRTUAL_WEATHERS["night"], profile_fields)
    assert get_active_values(values)["brightness"] == 70


def test_question_without_manual_edit_fails():
    """`create_resolve_command` raises `AssertionError` for an ambiguous control if there was no manual edit."""
    with pytest.raises(AssertionError, match="without a manual edit"):
        create_resolve_command("gate", {"contrast": (45, 60)}, {"contrast": 45}, has_manual_edits=False)


def test_question_without_true_value_fails():
    """`create_resolve_command` raises `AssertionError` if an ambiguous control's candidates omit its true value."""
    with pytest.raises(AssertionError, match="not among the candidates"):
        create_resolve_command("gate", {"contrast": (45, 60)}, {"contrast": 55}, has_manual_edits=True)
