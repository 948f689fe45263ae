"""The detection of monochrome frames, which indicate that the camera is in infrared mode."""

import numpy as np
import pytest

from camtuner.cameras.frames.monochrome import detect_monochrome
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from virtual_camera.imaging.weather import WEATHERS


@pytest.mark.parametrize(("weather", "expected"), [("clear", False), ("night", False), ("infrared", True)])
def test_monochrome_detection_ignores_coloured_overlay(street_image, weather, expected):
    image = WEATHERS[weather].apply(street_image, np.random.default_rng(0)).copy()
    image[: len(image) // 10] = (0, 0, 255)
    assert detect_monochrome(decode_jpeg(encode_jpeg(image))) is expected


@pytest.mark.parametrize("pixel", [(0, 0, 0), (255, 255, 255), (150, 151, 152)])
def test_clipped_or_desaturated_frame_is_inconclusive(pixel):
    """`detect_monochrome` returns None for a uniformly black, white or almost grey frame."""
    assert detect_monochrome(np.full((64, 64, 3), pixel, np.uint8)) is None
