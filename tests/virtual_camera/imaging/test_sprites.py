"""Tests of moving sprites, whose displacement and motion blur are both derived from one velocity."""

import cv2
import numpy as np
import pytest

from camtuner.core.clock import SimulatedClock
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import to_grey
from tests.sensors import SensorCamera
from tests.videos import write_video
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.cutouts import estimate_background, extract_boxes, extract_silhouettes
from virtual_camera.imaging.pedestrians import create_pedestrians
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.sprites import Sprite, draw_sprites
from virtual_camera.imaging.weather import Weather

BLACK_IMAGE = np.zeros((100, 200, 3), np.uint8)
GREY_IMAGE = np.full_like(BLACK_IMAGE, 100)
TEXTURED_BACKGROUND = np.random.default_rng(0).integers(60, 90, BLACK_IMAGE.shape, np.uint8)
SUBJECT_BOXES = np.array([[40.0, 20, 20, 60]])
NIGHT_WEATHER = Weather(required_exposure_s=0.5)
NOISELESS_OPTIONS = {"full_well_e": 1e9, "read_noise_e": 0, "smoothing": 0}


def create_bar_sprite(velocity_px_per_s, width_px=4):
    """Returns a sprite of a bright vertical bar that starts at column 100 and moves horizontally."""
    image = np.full((40, width_px, 3), 240, np.uint8)
    return Sprite.create(image, np.full(image.shape[:2], 255, np.uint8), 100, 30, velocity_px_per_s)


def create_subject_image(left_px=40):
    """Returns the textured background with a bright subject of 20x60 pixels whose left edge is at `left_px`."""
    image = TEXTURED_BACKGROUND.copy()
    image[20:80, left_px : left_px + 20] = 220
    return image


def measure_centre_px(image):
    """Returns the column of the brightness centroid of row 50, which crosses the bar."""
    return np.average(np.arange(image.shape[1]), weights=image[50, :, 0])


def measure_bar_width_px(image):
    """Returns the number of pixels in row 50 that are brighter than the background, including the bar's blur."""
    return np.count_nonzero(image[50, :, 0] > image[5, 0, 0] + 5)


def measure_sharpness(image):
    """Returns the largest grey level difference between horizontally adjacent pixels."""
    return np.abs(np.diff(to_grey(image).astype(int), axis=1)).max()


def create_camera(directory, sensor, velocity_px_per_s):
    """Returns a virtual camera that shows a moving bar at night with a 1/100 s shutter, and its simulated clock."""
    cv2.imwrite(str(directory / "still.png"), GREY_IMAGE)
    clock = SimulatedClock(0)
    sprites = [create_bar_sprite(velocity_px_per_s, width_px=20)]
    camera = VirtualCamera(Footage(directory), NIGHT_WEATHER, clock=clock.monotonic, sensor=sensor, sprites=sprites)
    camera.set_exposure(Exposure(1 / 100))
    camera.auto_exposure.finish_transition()
    return camera, clock


@pytest.mark.parametrize("velocity_px_per_s", [-130, 1.5, 47])
@pytest.mark.parametrize("blur_time_s", [0, 0.1])
def test_displacement_is_velocity_times_time(velocity_px_per_s, blur_time_s):
    image = draw_sprites(BLACK_IMAGE, [create_bar_sprite(velocity_px_per_s)], 0.2, blur_time_s)
    assert measure_centre_px(image) == pytest.approx(101.5 + 0.2 * velocity_px_per_s, abs=0.02)


def test_blur_length_is_velocity_times_blur_time():
    image = draw_sprites(BLACK_IMAGE, [create_bar_sprite(-60, width_px=1)], 0, 0.25)
    assert np.count_nonzero(image[50, :, 0]) == 15
    assert image[50, :, 0].sum() == 240


def test_blurred_sprite_blends_with_background():
    image = draw_sprites(GREY_IMAGE, [create_bar_sprite(8)], 0, 1)
    assert image[50, 101, 0] == pytest.approx((240 + 100) / 2, abs=1)


def test_sprite_reenters_on_other_side():
    image = draw_sprites(BLACK_IMAGE, [create_bar_sprite(124)], 1, 0)
    assert measure_centre_px(image) == pytest.approx(21.5)


@pytest.mark.parametrize("background", [TEXTURED_BACKGROUND, None])
def test_boxes_reproduce_source_image_at_time_zero(background):
    """Sprites that are cut from boxes, including overlapping, partly outside and empty ones, redraw the source image
    exactly at time 0. The extracted background has no subject.
    """
    boxes = np.vstack([SUBJECT_BOXES, [50, 30, 30, 40], [190, 90, 30, 30], [5, 5, 0, 0]])
    layers = extract_boxes(create_subject_image(), boxes, np.ones(4), background)
    assert np.array_equal(draw_sprites(*layers, 0, 0), create_subject_image())
    assert layers.background.max() < 100


def test_silhouette_moves_with_parts_outside_box():
    layers = extract_silhouettes(
        create_subject_image(), SUBJECT_BOXES - [0, 0, 6, 0], np.array([0.5]), TEXTURED_BACKGROUND
    )
    assert np.array_equal(draw_sprites(*layers, 2, 0) > 150, create_subject_image(left_px=100) > 150)


def test_mostly_occluded_subject_is_removed():
    boxes = np.vstack([SUBJECT_BOXES, [45, 30, 20, 40]])
    layers = extract_silhouettes(create_subject_image(), boxes, np.ones(2), TEXTURED_BACKGROUND)
    assert [sprite.velocity_px_per_s for sprite in layers.sprites] == [60]


def test_background_excludes_stationary_subject():
    images = [create_subject_image(), create_subject_image(), create_subject_image(left_px=100)]
    boxes_by_image = [SUBJECT_BOXES, SUBJECT_BOXES, SUBJECT_BOXES + np.array([60, 0, 0, 0])]
    assert np.array_equal(estimate_background(images, boxes_by_image), TEXTURED_BACKGROUND)


def test_pedestrians_move_at_requested_speed():
    sprites = create_pedestrians(480, 204, 0.7)
    velocities_heights_per_s = [sprite.velocity_px_per_s / len(sprite.pixels) for sprite in sprites]
    assert velocities_heights_per_s == pytest.approx([0.7, -0.7, 0.7])


def test_pedestrians_fit_in_tiny_frame():
    assert draw_sprites(BLACK_IMAGE[:3, :3], create_pedestrians(3, 3, 20), 0, 1).shape == (3, 3, 3)


def test_virtual_camera_moves_sprites_with_clock(tmp_path):
    camera, clock = create_camera(tmp_path, Sensor(**NOISELESS_OPTIONS), 50)
    first_image = camera.capture_sensor_image()
    clock.sleep(0.2)
    assert cv2.absdiff(camera.capture_sensor_image(), np.roll(first_image, 10, axis=1)).max() <= 2


def test_temporal_filter_lengthens_sprite_blur(tmp_path):
    sensors = [Sensor(temporal_frame_count=frame_count, **NOISELESS_OPTIONS) for frame_count in (1, 6)]
    widths_px = []
    for sensor in sensors:
        camera, _ = create_camera(tmp_path, sensor, 600)
        widths_px.append(measure_bar_width_px(camera.capture_sensor_image()))
    filtering_sensor = sensors[1]
    metering = filtering_sensor.compute_metering(GREY_IMAGE, NIGHT_WEATHER, Exposure(1 / 100))
    blur_time_s = filtering_sensor.get_blur_time_s(Exposure(), metering)
    assert widths_px == pytest.approx([20 + 600 / 100, 20 + 600 * blur_time_s], abs=1.5)


def test_spatial_filter_smooths_sprites_and_can_preserve_edges(tmp_path):
    def measure_edge_sharpness(**sensor_options):
        """Returns the largest horizontal grey level step in a frame of a moving bar, from a noiseless sensor with
        `sensor_options`.
        """
        camera, _ = create_camera(tmp_path, Sensor(**NOISELESS_OPTIONS, **sensor_options), 10)
        return measure_sharpness(camera.capture_sensor_image())

    assert measure_edge_sharpness(gain_smoothing_px=2) < measure_edge_sharpness() / 3
    assert measure_edge_sharpness(gain_smoothing_px=2, edge_preservation=0.8) > 0.7 * measure_edge_sharpness()


def test_temporal_filter_lengthens_video_blur(tmp_path, street_image):
    frames = [np.roll(street_image[:128, :256], 12 * index, axis=1) for index in range(3)]
    footage = Footage(write_video(tmp_path / "pan.mp4", frames, rate=25))

    def measure_detail(frame_count):
        """Returns the mean horizontal gradient of a frame whose temporal filter spans `frame_count` frames."""
        clock = SimulatedClock(0)
        sensor = Sensor(temporal_frame_count=frame_count, **NOISELESS_OPTIONS)
        camera = VirtualCamera(footage, NIGHT_WEATHER, clock=clock.monotonic, sensor=sensor)
        camera.set_exposure(Exposure(1 / 100))
        camera.auto_exposure.finish_transition()
        camera.capture_sensor_image()
        clock.sleep(0.05)
        return np.abs(np.diff(to_grey(camera.capture_sensor_image()).astype(int), axis=1)).mean()

    assert measure_detail(6) < 0.8 * measure_detail(1)


@pytest.mark.parametrize(
    ("seed", "field_name", "expected_value"),
    [
        (4, "smoothing", 1.1),
        (28, "gain_smoothing_px", 2.6),
        (3, "edge_preservation", 0.7),
        (13, "temporal_frame_count", 5.1),
    ],
)
def test_documented_seed_selects_noise_filter(seed, field_name, expected_value):
    """`Sensor.create_random` gives the expected noise filter parameter for each of four documented seeds."""
    sensor = Sensor.create_random(np.random.default_rng(seed))
    assert getattr(sensor, field_name) == pytest.approx(expected_value, abs=0.05)


@pytest.mark.parametrize(("subject_speed", "is_motion_expected"), [(None, False), (0.8, True)])
def test_sensor_camera_shows_motion_only_with_subject_speed(subject_speed, is_motion_expected):
    clock = SimulatedClock(0)
    camera = SensorCamera(GREY_IMAGE, clock, Weather(), subject_speed=subject_speed)
    first_image = camera.capture_frame()
    clock.sleep(0.2)
    assert (cv2.absdiff(first_image, camera.capture_frame()).max() > 30) == is_motion_expected
