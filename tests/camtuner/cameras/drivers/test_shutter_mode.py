"""Each driver reports how its annotated shutter values limit the exposure time."""

import pytest

from camtuner.cameras.drivers.dahua_shutter import DahuaShutter
from camtuner.cameras.drivers.reolink_values import ReolinkShutter
from camtuner.cameras.drivers.vapix_parameters import VapixShutter
from camtuner.core.controls.device import Device, ShutterMode


@pytest.mark.parametrize(
    ("control_type", "baseline_value", "expected_mode", "expected_shorter_values"),
    [
        (VapixShutter, "1/6 s", ShutterMode.TIME_LIMIT, ["1/10 s", "1/20 s", "1/30 s"]),
        (VapixShutter, "1/6 s (5 frames)", ShutterMode.FRAME_LIMIT, ["1/20 s", "1/30 s"]),
        (DahuaShutter, "1/10 s (shortest 2 ms)", ShutterMode.TIME_LIMIT, ["1/20 s", "1/30 s"]),
        (DahuaShutter, "1/3 s (auto, 2 to 20 ms)", ShutterMode.UNLIMITED, ["1/30 s"]),
        (DahuaShutter, "1/5 s (mode 8, 200 ms)", ShutterMode.UNKNOWN, []),
        (ReolinkShutter, "1/20 s", ShutterMode.TIME_LIMIT, ["1/30 s"]),
        (ReolinkShutter, "1/3 s (auto, 20 ms)", ShutterMode.UNLIMITED, ["1/30 s"]),
    ],
)
def test_shutter_mode_decides_shorter_limits(control_type, baseline_value, expected_mode, expected_shorter_values):
    """Each vendor's baseline shutter value gives the expected `ShutterMode`, and the expected set of shorter limits."""
    device = Device("Camera", "", "", {"shutter": control_type.from_span(0.001, 1)})
    candidates = ["1/10 s", "1/20 s", "1/30 s"]
    shorter_values = [value for value in candidates if device.is_shutter_shorter(value, baseline_value)]
    assert device.get_shutter_mode(baseline_value) == expected_mode
    assert shorter_values == expected_shorter_values
