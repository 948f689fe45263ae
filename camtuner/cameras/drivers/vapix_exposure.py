"""Finds the Axis sensor parameters that override or bound the shutter and gain limits."""

from collections.abc import Mapping
from contextlib import suppress

from camtuner.cameras.drivers.exposure_restrictions import ExposureRestrictions, find_restrictions
from camtuner.cameras.drivers.vapix_parameters import VapixParameter

MODE_PARAMETER = "Sensor.Exposure"
FIXED_MODE_LABELS = {"hold": "Hold current", "manual": "Manual"}
"""The label on the camera's page of each value of `MODE_PARAMETER` that stops auto-exposure."""
MANUAL_SWITCHES = {"shutter": "Sensor.ManualShutterControl", "gain": "Sensor.ManualGainControl"}
MINIMUM_PARAMETERS = {"shutter": "Sensor.MinExposureTime", "gain": "Sensor.MinGain"}
RESTRICTION_NAMES = (MODE_PARAMETER, *MANUAL_SWITCHES.values(), *MINIMUM_PARAMETERS.values())
"""The parameters that `parse_restrictions` reads, relative to `ImageSource.I<n>`."""


def parse_restrictions(
    listing: Mapping[str, str], sensor: str, parameters: Mapping[str, VapixParameter]
) -> ExposureRestrictions:
    """Returns the restrictions that the `listing` of `sensor` puts on the controls in `parameters`."""
    minimums = {}
    maximums = {}
    for control in MINIMUM_PARAMETERS.keys() & parameters.keys():
        parameter = parameters[control]
        with suppress(KeyError, ValueError):  # Old firmware has no minimums.
            maximums[control] = parameter.decode(listing[parameter.name])
            minimums[control] = parameter.decode(listing[f"{sensor}.{MINIMUM_PARAMETERS[control]}"])
    controls = {control: parameter.control for control, parameter in parameters.items()}
    reasons = {control: reason for control, reason in _describe_modes(listing, sensor).items() if control in controls}
    return find_restrictions(controls, reasons, minimums, maximums)


def _describe_modes(listing: Mapping[str, str], sensor: str) -> dict[str, str]:
    """Returns the reason for each control that a manual mode of `sensor` overrides, by control id."""
    if label := FIXED_MODE_LABELS.get(listing.get(f"{sensor}.{MODE_PARAMETER}", "")):
        reason = (
            f'The camera\'s exposure mode is "{label}", which stops auto-exposure. '
            'Select "Automatic" on the camera\'s own page to have it tuned.'
        )
        return dict.fromkeys(("shutter", "gain", "exposure"), reason)
    reasons = {
        control: f'"Manual {control} control" is on, so the {control} is fixed. '
        "Turn it off on the camera's own page to have it tuned."
        for control, name in MANUAL_SWITCHES.items()
        if listing.get(f"{sensor}.{name}") == "yes"
    }
    if len(reasons) == len(MANUAL_SWITCHES):
        reasons["exposure"] = (
            '"Manual shutter control" and "Manual gain control" are on, which stops auto-exposure. '
            "Turn one off on the camera's own page to have it tuned."
        )
    return reasons
