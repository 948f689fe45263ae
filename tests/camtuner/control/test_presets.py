"""Tests that a baseline that degrades the image is corrected once, and that exposure trials keep the correction."""

import pytest

from camtuner.core.controls.ids import EXPOSURE_CONTROLS, ImageAdjustment
from camtuner.core.events import EventKind
from camtuner.core.imaging.images import to_grey
from tests.sensors import SensorCamera, start_tuning
from virtual_camera.imaging.weather import WEATHERS


@pytest.mark.parametrize("refused_controls", [(), EXPOSURE_CONTROLS], ids=["with exposure", "exposure refused"])
@pytest.mark.parametrize(
    ("weather_name", "preset"),
    [("fog", ImageAdjustment(0, 40, 50, 55)), ("clear", ImageAdjustment(95, 95)), ("clear", ImageAdjustment(0, 90))],
    ids=["dark in fog", "clipped highlights", "clipped shadows"],
)
def test_preset_is_corrected_without_restore(street_image, clock, store, weather_name, preset, refused_controls):
    """A baseline that darkens or clips the image is corrected in at most 10 writes, and restored at shutdown."""
    camera = SensorCamera(street_image, clock, WEATHERS[weather_name])
    camera.settings = preset
    camera.rejected_controls = set(refused_controls)
    simulation = start_tuning(camera, store)
    simulation.run(30)
    assert 70 < to_grey(camera.capture_frame()).mean() < 160
    assert camera.settings != preset
    assert EventKind.RESTORE not in simulation.list_event_kinds()
    assert len(camera.writes) <= 10
    simulation.stop()
    assert camera.settings == preset
