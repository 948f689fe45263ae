"""Finds configured `ranges` that contain no value which tuning could write."""

from camtuner.agent.exposure_actions import list_exposure_actions
from camtuner.config.camera import CameraConfig
from camtuner.core.controls.device import Device
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.shutter import FLICKER_FREE_S
from camtuner.guard.limits import is_in_range, is_permitted

CAUSE_TEXTS = {
    "shutter": "camtuner sets only flicker-free times that the camera offers and that are shorter than yours",
    "gain": "camtuner only raises the gain",
}
"""The explanation of an unreachable range, by control id."""
DEFAULT_CAUSE_TEXT = "the camera offers no value in it"


def describe_unreachable_ranges(config: CameraConfig, device: Device, baseline: Settings) -> list[str]:
    """Returns a message for each range that excludes both the baseline and every value that tuning could write."""
    names = [name for name in config.ranges if name in device.controls and name not in config.locked]
    names = [name for name in names if name not in device.untunable_reasons]
    names = [name for name in names if not is_in_range(config, device, name, baseline[name])]
    if not names:
        return []
    allowed_values = {
        name: [value for value in control.list_steps() if is_permitted(config, device, dict(baseline), name, value)]
        for name, control in device.controls.items()
    }
    reachable_names = {name for name in IMAGE_CONTROLS if allowed_values.get(name)}
    mains_frequencies_hz = [device.mains_hz] if device.mains_hz else FLICKER_FREE_S
    for mains_hz in mains_frequencies_hz:
        actions = list_exposure_actions(
            baseline, baseline, device.controls, allowed_values, mains_hz, reads_plates=config.reads_plates
        )
        for settings in actions.values():
            reachable_names.update(settings.get_changes(baseline))
    return [
        f"The range of {name} cannot be reached from your {baseline[name]}, "
        f"because {CAUSE_TEXTS.get(name, DEFAULT_CAUSE_TEXT)}. "
        f"Widen the range, or replace it with `locked: [{name}]`."
        for name in names
        if name not in reachable_names
    ]
