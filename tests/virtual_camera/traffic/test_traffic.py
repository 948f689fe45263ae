"""Tests the simulated vehicles and people: their motion, their blur and their light."""

import cv2
import numpy as np
import pytest

from camtuner.core.plates import PLATE_ASPECT_RATIO
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import TO_LINEAR, WEATHERS, Weather
from virtual_camera.mount import Mount
from virtual_camera.traffic.people import HeadPhotograph, PersonSource
from virtual_camera.traffic.speeds import SpeedDistribution
from virtual_camera.traffic.stream import CYCLE_CROSSING_COUNT, Traffic
from virtual_camera.traffic.street import FOOTAGE_SIZE_PX, create_street_footage
from virtual_camera.traffic.vehicles import VehicleSource

BACKGROUND_LEVEL = 100
BACKGROUND = np.full((180, 480, 3), BACKGROUND_LEVEL, np.uint8)
SPEEDS = SpeedDistribution(median=16, spread_stops=0.5)
INFRARED = WEATHERS["infrared"]


@pytest.fixture(scope="module")
def traffic():
    """Vehicles with plates of about 50 px, in a view of the size of `BACKGROUND`."""
    return Traffic(VehicleSource("eu", retroreflection=100), BACKGROUND.shape[1::-1], 50, SPEEDS)


def crop_subject(image, traffic, time_s):
    """Returns the part of `image` that shows the plate or the face at `time_s`."""
    left, top, width, height = traffic.get_subject_box(traffic.find_crossing(time_s), time_s)
    return image[top : top + height, round(left) : round(left) + width]


def measure_light_moments(traffic, time_s, blur_time_s):
    """Returns the sum, the mean column and the column variance of the light that infrared adds to the scene."""
    visible_scene = traffic.render_scene(BACKGROUND, time_s, blur_time_s, Weather(required_exposure_s=0))
    infrared_weather = Weather(is_infrared=True, required_exposure_s=0)
    profile = (traffic.render_scene(BACKGROUND, time_s, blur_time_s, infrared_weather) - visible_scene).sum((0, 2))
    columns = np.arange(len(profile))
    mean_column = np.average(columns, weights=profile)
    return profile.sum(), mean_column, np.average((columns - mean_column) ** 2, weights=profile)


def test_one_velocity_gives_displacement_and_blur(traffic):
    crossing = traffic.get_crossing(0)
    path_length_px = 0.2 * crossing.velocity_px_per_s
    _, start_column, sharp_variance = measure_light_moments(traffic, crossing.centre_time_s, 0)
    _, end_column, blurred_variance = measure_light_moments(traffic, crossing.centre_time_s + 0.2, 0.2)
    assert end_column - start_column == pytest.approx(path_length_px, abs=0.1)
    assert blurred_variance - sharp_variance == pytest.approx(path_length_px**2 / 12, rel=0.05)


def test_blur_conserves_light_above_white(traffic):
    time_s = traffic.get_crossing(0).centre_time_s
    sharp_sum, _, _ = measure_light_moments(traffic, time_s, 0)
    blurred_sum, _, _ = measure_light_moments(traffic, time_s, 0.5)
    assert blurred_sum == pytest.approx(sharp_sum, rel=0.01)


def test_speeds_vary_around_median(traffic):
    crossings = [traffic.get_crossing(number) for number in range(CYCLE_CROSSING_COUNT)]
    speeds = [abs(crossing.velocity_px_per_s) * PLATE_ASPECT_RATIO / crossing.size_px for crossing in crossings]
    assert np.median(speeds) == pytest.approx(SPEEDS.median, rel=0.1)
    assert np.log2(speeds).std() == pytest.approx(SPEEDS.spread_stops, rel=0.15)


@pytest.mark.parametrize("number", [0, CYCLE_CROSSING_COUNT - 1, 10**6])
def test_view_is_empty_between_vehicles(traffic, number):
    times_s = np.linspace(
        traffic.get_crossing(number).centre_time_s, traffic.get_crossing(number + 1).centre_time_s, 30
    )
    is_empty = [np.ptp(traffic.render_scene(BACKGROUND, time_s, 0, INFRARED)) == 0 for time_s in times_s]
    assert not is_empty[0]
    assert any(is_empty)
    assert not is_empty[-1]


def test_plate_text_does_not_repeat_with_timetable(traffic):
    labels = {traffic.get_carrier(traffic.get_crossing(number)).label for number in (0, CYCLE_CROSSING_COUNT)}
    assert len(labels) == 2


def test_plate_is_retroreflective_only_in_infrared(traffic):
    time_s = traffic.get_crossing(1).centre_time_s
    infrared_plate = crop_subject(traffic.render_scene(BACKGROUND, time_s, 0, INFRARED), traffic, time_s)
    daylight_plate = crop_subject(traffic.render_scene(BACKGROUND, time_s, 0, Weather()), traffic, time_s)
    assert 40 < np.quantile(infrared_plate, 0.9) / TO_LINEAR[BACKGROUND_LEVEL] < 250
    assert daylight_plate.max() < 1


def test_headlights_glare_only_at_night(traffic):
    time_s = traffic.get_crossing(1).centre_time_s
    assert traffic.render_scene(BACKGROUND, time_s, 0, WEATHERS["night"]).max() > 15
    assert traffic.render_scene(BACKGROUND, time_s, 0, Weather()).max() < 1


def test_short_shutter_recovers_overexposed_plate(tmp_path):
    traffic = Traffic(VehicleSource("eu"), FOOTAGE_SIZE_PX, 120, SPEEDS)
    time_s = traffic.get_crossing(0).centre_time_s
    footage = create_street_footage(tmp_path)
    camera = VirtualCamera(footage, INFRARED, clock=lambda: time_s, sensor=Sensor(), traffic=traffic)
    images = camera.capture_variants((camera.settings, Exposure(1 / 30)), (camera.settings, Exposure(1 / 2000)))
    long_crop, short_crop = (crop_subject(image, traffic, time_s) for image in images)
    assert np.mean(long_crop == 255) > 0.7
    assert short_crop.std() > 40
    camera.mount = Mount()
    assert camera.capture().shape == images[0].shape


def test_person_has_identity_photograph_as_face(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), np.full((112, 92, 3), 222, np.uint8))
    source = PersonSource((HeadPhotograph("anna", tmp_path / "1.png"),))
    traffic = Traffic(source, BACKGROUND.shape[1::-1], 18, SPEEDS)
    crossing = traffic.get_crossing(0)
    scene = traffic.render_scene(BACKGROUND, crossing.centre_time_s, 0, INFRARED)
    assert traffic.get_carrier(crossing).label == "anna"
    assert np.median(crop_subject(scene, traffic, crossing.centre_time_s)) == pytest.approx(TO_LINEAR[222], rel=0.01)
