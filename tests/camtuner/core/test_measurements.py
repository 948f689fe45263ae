"""The brightness, contrast, colourfulness and sharpness that `measure_image` returns."""

import cv2
import numpy as np
import pytest

from camtuner.core.imaging.measurements import measure_image


def create_uniform_image(colour):
    """Returns a 160x90 BGR image filled with `colour`, which is a grey level or a BGR tuple."""
    return np.full((90, 160, 3), colour, np.uint8)


def test_white_image_has_published_brightness_and_other_measurements_zero():
    measurements = measure_image(create_uniform_image(255))
    assert measurements == pytest.approx((1.416, 0, 0, 0), abs=0.001)


def test_half_black_half_white_image_has_contrast_of_one_half():
    image = np.zeros((192, 256, 3), np.uint8)
    image[:, 128:] = 255
    assert measure_image(image).contrast == pytest.approx(0.5, abs=0.001)


def test_pure_red_colourfulness_matches_formula():
    red_image = create_uniform_image((0, 0, 255))
    expected_colourfulness = 0.3 * np.hypot(255, 127.5)
    assert measure_image(red_image).colour == pytest.approx(expected_colourfulness, rel=0.001)


def test_blur_reduces_sharpness(street_image):
    blurred_image = cv2.GaussianBlur(street_image, (0, 0), 4)
    assert measure_image(blurred_image).sharpness < 0.6 * measure_image(street_image).sharpness


def test_measurements_are_nearly_independent_of_resolution(street_image):
    upscaled_image = cv2.resize(street_image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert measure_image(upscaled_image) == pytest.approx(measure_image(street_image), rel=0.15)


def test_masked_out_pixels_do_not_affect_measurements(street_image):
    mask = np.ones(street_image.shape[:2], bool)
    mask[:100, :300] = False
    black_patch_image = street_image.copy()
    black_patch_image[~mask] = 0
    magenta_patch_image = street_image.copy()
    magenta_patch_image[~mask] = (255, 0, 255)
    assert measure_image(black_patch_image, mask) == pytest.approx(measure_image(magenta_patch_image, mask), rel=0.01)
    assert measure_image(black_patch_image).brightness < 0.9 * measure_image(black_patch_image, mask).brightness
