"""Tests that the simulated sensor follows the physics on which the reward and the benchmark depend."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.core.controls.shutter import format_shutter, parse_shutter_s
from camtuner.core.imaging.images import to_grey
from virtual_camera.imaging.auto_exposure import AutoExposure, NoFrameError
from virtual_camera.imaging.motion import blur_frame, blur_subjects
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import WEATHERS, Weather

GREY_CARD = np.full((120, 160, 3), 118, np.uint8)
PHOTON_NOISE_SENSOR = Sensor(read_noise_e=0, smoothing=0)
"""A sensor without read noise or smoothing, so that the noise in its images is photon noise."""


def capture_image(scene=GREY_CARD, weather=None, sensor=PHOTON_NOISE_SENSOR, **exposure_fields):
    """Returns one auto-exposed image of `scene` at `Exposure(**exposure_fields)`. The default weather is low light."""
    weather = weather or Weather(required_exposure_s=0.5)
    exposure = Exposure(**exposure_fields)
    metering = sensor.compute_metering(scene, weather, exposure)
    return sensor.capture(scene, weather, exposure, metering, np.random.default_rng(0))


def measure_gradients(image, axis):
    """Returns the absolute grey level differences between adjacent pixels: vertical for `axis` 0, horizontal for 1."""
    return np.abs(np.diff(to_grey(image).astype(int), axis=axis))


def test_quarter_shutter_time_keeps_level_and_doubles_photon_noise():
    """Auto-exposure compensates for the shorter shutter time with gain."""
    long_shutter_image = capture_image(shutter_s=1 / 10)
    short_shutter_image = capture_image(shutter_s=1 / 40)
    assert long_shutter_image.mean() == pytest.approx(118, abs=1)
    assert short_shutter_image.mean() == pytest.approx(118, abs=1)
    assert short_shutter_image.std() / long_shutter_image.std() == pytest.approx(2, rel=0.05)


def test_half_shutter_time_halves_linear_level_without_gain():
    long_shutter_level = capture_image(shutter_s=1 / 5, gain=0).mean()
    short_shutter_level = capture_image(shutter_s=1 / 10, gain=0).mean()
    linear_ratio = (short_shutter_level / long_shutter_level) ** 2.2
    assert linear_ratio == pytest.approx(0.5, abs=0.02)


@given(st.integers(0, 999), st.floats(1e-4, 30), st.floats(1e-3, 0.5), st.integers(0, 100))
def test_auto_exposure_respects_shutter_and_gain_limits(seed, required_exposure_s, max_shutter_s, max_gain_percent):
    sensor = Sensor.create_random(np.random.default_rng(seed))
    weather = Weather(required_exposure_s=required_exposure_s)
    metering = sensor.compute_metering(GREY_CARD, weather, Exposure(max_shutter_s, max_gain_percent))
    assert 0 < metering.shutter_s <= max_shutter_s
    assert 1 <= metering.gain <= 2 ** (sensor.max_gain_stops * max_gain_percent / 100)


def test_smoothing_reduces_noise_and_detail(street_image):
    smoothing_sensor = replace(PHOTON_NOISE_SENSOR, smoothing=1)
    smoothed_noise = capture_image(sensor=smoothing_sensor, shutter_s=1 / 100).std()
    unsmoothed_noise = capture_image(shutter_s=1 / 100).std()
    assert smoothed_noise < unsmoothed_noise / 3
    smoothed_image = capture_image(street_image, sensor=smoothing_sensor, shutter_s=0.01)
    assert measure_gradients(smoothed_image, axis=1).max() < measure_gradients(street_image, axis=1).max() / 2


def test_wdr_brightens_shadows_and_defog_increases_contrast(street_image):
    backlit_image = to_grey(capture_image(street_image, WEATHERS["backlight"], wdr=False))
    wdr_image = to_grey(capture_image(street_image, WEATHERS["backlight"], wdr=True))
    assert np.quantile(wdr_image, 0.2) > 1.3 * np.quantile(backlit_image, 0.2)
    foggy_image = to_grey(capture_image(street_image, WEATHERS["fog"], defog=False))
    defogged_image = to_grey(capture_image(street_image, WEATHERS["fog"], defog=True))
    assert defogged_image.std() > 1.5 * foggy_image.std()


@pytest.mark.parametrize(
    ("mains_hz", "matched_shutter_s", "mismatched_shutter_s"), [(50, 1 / 50, 1 / 60), (60, 1 / 60, 1 / 50)]
)
def test_flicker_causes_banding_unless_shutter_spans_whole_periods(mains_hz, matched_shutter_s, mismatched_shutter_s):
    weather = Weather(required_exposure_s=0.05, flicker=0.8, mains_hz=mains_hz)

    def measure_banding(shutter_s):
        """Returns the standard deviation of the mean levels of the image's rows."""
        return capture_image(weather=weather, shutter_s=shutter_s).mean((1, 2)).std()

    assert measure_banding(matched_shutter_s) < 0.5
    assert measure_banding(mismatched_shutter_s) > 3


def test_auto_exposure_applies_write_after_delay_then_settles_gain():
    """Switching WDR also interrupts the frames for `wdr_gap_s`."""
    auto_exposure = AutoExposure(Sensor(delay_s=1, settle_s=2, wdr_gap_s=3), Exposure(0.1))
    weather = Weather(required_exposure_s=0.4)
    auto_exposure.set_exposure(Exposure(0.025), 0)
    meterings = [auto_exposure.get_exposure_state(time_s, GREY_CARD, weather)[1] for time_s in (0.5, 2, 3)]
    assert [metering.shutter_s for metering in meterings] == pytest.approx([0.1, 0.025, 0.025], rel=0.02)
    assert [metering.gain for metering in meterings] == pytest.approx([4, 8, 16], rel=0.02)
    auto_exposure.set_exposure(Exposure(wdr=True), 10)
    with pytest.raises(NoFrameError):
        auto_exposure.get_exposure_state(12, GREY_CARD, weather)


def test_blur_subjects_blurs_only_subject_by_distance_moved():
    scene = np.zeros((100, 200, 3), np.uint8)
    scene[20:80, 50] = 240
    scene[20:80, 150] = 240
    blurred_image = blur_subjects(scene, np.array([[45, 20, 10, 60]]), blur_heights=0.25)
    moving_line_width_px = np.count_nonzero(blurred_image[50, :100, 0])
    static_line_width_px = np.count_nonzero(blurred_image[50, 100:, 0])
    assert moving_line_width_px == 15
    assert static_line_width_px == 1


def test_blur_frame_blurs_along_motion_direction(street_image):
    static_image = blur_frame(street_image, street_image.copy(), 4)
    panned_image = blur_frame(street_image, np.roll(street_image, 4, 1), 4)
    assert np.array_equal(static_image, street_image)

    def measure_retained_detail(axis):
        """Returns the mean gradient of the motion-blurred image along `axis`, as a fraction of the original's."""
        return measure_gradients(panned_image, axis).mean() / measure_gradients(street_image, axis).mean()

    horizontal_fraction = measure_retained_detail(axis=1)
    vertical_fraction = measure_retained_detail(axis=0)
    assert horizontal_fraction < 0.8 * vertical_fraction


@given(st.integers(0, 2_000_000))
def test_shutter_text_round_trips_with_microsecond_precision(shutter_us):
    text = format_shutter(shutter_us / 1e6)
    assert round(1e6 * parse_shutter_s(text)) == shutter_us
