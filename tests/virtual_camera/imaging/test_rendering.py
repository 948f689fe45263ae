"""Tests of the camera response model and the simulated weather."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.measurements import measure_image
from camtuner.core.imaging.response import ResponseModel, sample_response
from virtual_camera.imaging.weather import WEATHERS, sample_weather

RESPONSE_MODELS = st.integers(0, 1000).map(lambda seed: sample_response(np.random.default_rng(seed)))
MODERATE_VALUES = st.integers(35, 65)
FULL_RANGE_VALUES = st.integers(0, 100)
MODERATE_SETTINGS = st.builds(ImageAdjustment, MODERATE_VALUES, MODERATE_VALUES, MODERATE_VALUES, st.just(50))
TONE_SETTINGS = st.builds(ImageAdjustment, FULL_RANGE_VALUES, FULL_RANGE_VALUES, st.just(50), st.just(50))


@pytest.mark.parametrize("control", IMAGE_CONTROLS)
def test_control_increases_corresponding_measurement(street_image, control):
    def measure_at_value(value):
        """Renders the street image with `control` at `value`, and returns the image measurement of the same name."""
        image = ResponseModel().render(street_image, NEUTRAL_ADJUSTMENT._replace(**{control: value}))
        return getattr(measure_image(image), control)

    assert measure_at_value(20) < measure_at_value(50) < measure_at_value(80)


@given(RESPONSE_MODELS, MODERATE_SETTINGS, MODERATE_SETTINGS)
def test_preview_from_other_settings_matches_direct_render(street_image, response, capture_settings, target_settings):
    scene = street_image // 3 + 85  # The reduced range prevents clipping.
    captured_image = response.render(scene, capture_settings)
    preview_image = response.render(captured_image, target_settings, capture_settings)
    expected_image = response.render(scene, target_settings)
    assert np.abs(preview_image.astype(int) - expected_image).mean() < 1.2


@given(RESPONSE_MODELS, TONE_SETTINGS, TONE_SETTINGS)
def test_tone_curve_is_monotonic(response, capture_settings, target_settings):
    ramp = np.tile(np.arange(256, dtype=np.uint8)[None, :, None], (8, 1, 3))
    rendered_levels = response.render(ramp, target_settings, capture_settings)[0, :, 0].astype(int)
    assert (np.diff(rendered_levels) >= 0).all()


def test_weather_presets_have_expected_effects(street_image):
    """Clear weather changes nothing, fog lowers contrast, night darkens, glare raises the black level, infrared removes
    colour, and backlight darkens one region and brightens another.
    """
    images = {name: weather.apply(street_image, np.random.default_rng(0)) for name, weather in WEATHERS.items()}
    baseline = measure_image(street_image)
    measurements = {name: measure_image(image) for name, image in images.items()}
    assert np.array_equal(images["clear"], street_image)
    assert measurements["fog"].contrast < 0.35 * baseline.contrast
    assert measurements["night"].brightness < 0.3 * baseline.brightness
    assert images["glare"].min() > 100
    assert measurements["infrared"].colour == pytest.approx(0, abs=0.01)
    assert images["backlight"][200:, :200].mean() < 0.5 * street_image[200:, :200].mean()
    assert images["backlight"][:50, 400:500].mean() > street_image[:50, 400:500].mean()


def test_night_noise_has_configured_deviation_and_varies_between_frames(street_image):
    rng = np.random.default_rng(0)
    weather = WEATHERS["night"]
    first_image = weather.apply(street_image, rng)
    second_image = weather.apply(street_image, rng)
    difference = first_image.astype(int) - second_image
    assert difference.std() / np.sqrt(2) == pytest.approx(weather.noise_levels, rel=0.1)


def test_sample_weather_is_determined_by_seed():
    weather = sample_weather("fog", np.random.default_rng(1))
    assert sample_weather("fog", np.random.default_rng(1)) == weather
    assert sample_weather("fog", np.random.default_rng(2)) != weather
