"""Presents a simulated sensor's exposure settings as a driver's control values, for the bench and for pre-training."""

from camtuner.core.controls.device import Control, ShutterControl
from camtuner.core.controls.shutter import format_shutter, parse_shutter_s
from camtuner.core.controls.values import Values
from virtual_camera.imaging.sensor import Exposure

PERCENT_CONTROL = Control.from_range(0, 100)
ON_OFF_CONTROL = Control(("off", "on"))
SENSOR_CONTROLS = {
    "shutter": ShutterControl.from_span(1 / 10_000, 1),
    "gain": PERCENT_CONTROL,
    "exposure": PERCENT_CONTROL,
    "wdr": ON_OFF_CONTROL,
    "defog": ON_OFF_CONTROL,
    "denoise": PERCENT_CONTROL,
}
"""The simulated sensor's controls by name, in the order of its exposure settings' fields."""
FACTORY_SHUTTER_LIMITS_S = (1 / 6, 1 / 30, 1 / 4, 1 / 15, 1 / 8, 1 / 30)
"""The factory shutter limits that the simulated cameras start with."""


def to_control_values(exposure: Exposure) -> Values:
    """Converts a simulated sensor's exposure settings to control values by name, as a camera driver reports them."""
    shutter_s, gain, level, has_wdr, has_defog, denoise = exposure
    wdr = ON_OFF_CONTROL.values[has_wdr]
    defog = ON_OFF_CONTROL.values[has_defog]
    values = (format_shutter(shutter_s), gain, level, wdr, defog, denoise)
    return dict(zip(SENSOR_CONTROLS, values, strict=True))


def to_sensor_exposure(values: Values) -> Exposure:
    """Converts control values by name to a simulated sensor's exposure settings. Other keys in `values` are ignored."""
    shutter, gain, level, wdr, defog, denoise = (values[name] for name in SENSOR_CONTROLS)
    return Exposure(parse_shutter_s(shutter), int(gain), int(level), wdr == "on", defog == "on", int(denoise))
