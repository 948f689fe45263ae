"""Reolink's exposure modes, and the limits that each of them applies."""

from collections.abc import Mapping
from typing import Any

from camtuner.cameras.base import sanitize_text
from camtuner.cameras.drivers.exposure_restrictions import ExposureRestrictions, find_restrictions
from camtuner.core.controls.device import Control

SHUTTER_LIMIT_MODES = ("Anti-Smearing", "Manual")
GAIN_LIMIT_MODES = ("LowNoise", "Manual")
EXPOSURE_MODES = ("Auto", "Anti-Smearing", "LowNoise", "Manual")


def select_exposure_mode(current_mode: str, *, is_limited: bool) -> str:
    """Returns the exposure mode that applies the shutter limit if `is_limited`, and otherwise ignores it.

    The result applies the gain limit exactly if `current_mode` does.
    """
    if current_mode in GAIN_LIMIT_MODES:
        return "Manual" if is_limited else "LowNoise"
    return "Anti-Smearing" if is_limited else "Auto"


def find_exposure_restrictions(
    controls: Mapping[str, Control], isp: Mapping[str, Any], isp_ranges: Mapping[str, Any]
) -> ExposureRestrictions:
    """Returns how the exposure mode and the minimum gain in the `Isp` object `isp` restrict `controls`."""
    reasons = describe_untunable_controls(isp, isp_ranges)
    if "gain" not in controls:
        return ExposureRestrictions(reasons)
    gain = isp["gain"]
    return find_restrictions(controls, reasons, {"gain": int(gain.get("min", 0))}, {"gain": int(gain["max"])})


def describe_untunable_controls(isp: Mapping[str, Any], isp_ranges: Mapping[str, Any]) -> dict[str, str]:
    """Returns the reason for each of the shutter and the gain that cannot be tuned with the `Isp` object `isp`."""
    mode = sanitize_text(str(isp.get("exposure", "not reported")))
    limited_mode = select_exposure_mode(mode, is_limited=True)
    reasons = {}
    if mode not in EXPOSURE_MODES:
        reasons["shutter"] = f"The camera's exposure mode is {mode}: select Auto or Manual to tune the shutter."
    elif limited_mode not in (mode, *isp_ranges.get("exposure", EXPOSURE_MODES)):
        reasons["shutter"] = (
            f"The camera's exposure mode {mode} ignores the shutter limit, and it does not offer {limited_mode}: "
            "select a mode with a shutter range to tune it."
        )
    if mode not in GAIN_LIMIT_MODES:
        reasons["gain"] = f"The camera's exposure mode {mode} ignores the gain limit: select Manual to tune it."
    if mode in SHUTTER_LIMIT_MODES and "shutter" in isp and isp["shutter"].get("min") == isp["shutter"]["max"]:
        reasons["shutter"] = (
            f"The camera's {mode} mode has a fixed shutter. "
            "To have it tuned, lower the start of the shutter range on the camera's own page."
        )
    return {name: reason for name, reason in reasons.items() if name in isp and name in isp_ranges}
