"""Tests of the plate renderer, and of compositing in linear light."""

import numpy as np
import pytest

from camtuner.core.errors import InvalidInputError
from estimators.analytics.plate_reader import PlateReader
from virtual_camera.imaging.compositing import composite_subject
from virtual_camera.imaging.plates import PLATE_FORMATS, composite_plate, render_plate
from virtual_camera.imaging.sensor import Exposure, Metering, Sensor
from virtual_camera.imaging.weather import Weather


@pytest.mark.parametrize("region", PLATE_FORMATS)
def test_rendered_plates_show_their_text(region):
    rng = np.random.default_rng(0)
    plates = [render_plate(rng, 140, region) for _ in range(10)]
    texts = PlateReader().read_texts([plate.image for plate in plates])
    assert {plate.image.shape[1] for plate in plates} == {140}
    assert sum(text == plate.text for text, plate in zip(texts, plates, strict=True)) >= 7


def test_unknown_region_lists_choices():
    with pytest.raises(InvalidInputError, match="Choose from: eu, "):
        render_plate(np.random.default_rng(0), 100, "mars")


def test_motion_blur_conserves_light():
    radiance = np.zeros((60, 200, 3), np.float32)
    composite_subject(radiance, np.full((10, 20, 3), 50, np.float32), (100, 30), (80, 6))
    assert radiance.sum() == pytest.approx(10 * 20 * 3 * 50, rel=1e-3)
    assert radiance.max() == pytest.approx(50 * 20 / 80, rel=0.05)


@pytest.mark.parametrize(("centre_px", "pixel_count"), [((0, 0), 50), ((40, 15), 100), ((-90, 5), 0), ((20, 99), 0)])
def test_subject_is_cropped_at_frame_border(centre_px, pixel_count):
    radiance = np.zeros((30, 40, 3), np.float32)
    composite_subject(radiance, np.ones((10, 20, 3), np.float32), centre_px)
    assert (radiance[..., 0] > 0.5).sum() == pixel_count


@pytest.mark.parametrize(("level", "is_readable"), [(0.7, True), (60, False)])
def test_overexposed_plate_is_unreadable(level, is_readable):
    rng = np.random.default_rng(1)
    plate = render_plate(rng, 150, "uk")
    radiance = np.full((44, 160, 3), 0.05, np.float32)
    composite_plate(radiance, plate, (80, 22), level, (2, 0), is_infrared=True)
    crop = Sensor().capture_radiance(radiance, Weather(is_infrared=True), Exposure(), Metering(0.001, 1), rng)
    assert (PlateReader().read_texts([crop]) == [plate.text]) == is_readable
