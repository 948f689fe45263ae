"""How a moving subject is located in single polls, and what is not taken for one."""

import pytest

from camtuner.scene.subjects.poll_motion import PollMotionDetector
from tests.moving_scenes import MovingScene, create_movers, draw_flicker, draw_foliage, draw_light_change, draw_rain
from tests.support import create_camera_config


def locate_subjects(scene, ignored_regions=()):
    """Returns the detector's result for each of 12 polls of `scene`, except the first two."""
    detector = PollMotionDetector(ignored_regions)
    return [detector.locate_subject(scene.render_image(4.3 * index)) for index in range(12)][2:]


def test_box_covers_latest_subject():
    detector = PollMotionDetector(())
    scene = MovingScene()
    images = [scene.render_image(0) for _ in range(3)]
    images[2][100:180, 240:270] = 250
    *_, box = map(detector.locate_subject, images)
    assert box == pytest.approx((240 / 480, 100 / 270, 270 / 480, 180 / 270), abs=0.03)


def test_detector_ignores_departed_subject():
    detector = PollMotionDetector(())
    scene = MovingScene()
    images = [scene.render_image(0) for _ in range(3)]
    images[1][100:180, 240:270] = 250
    *_, box = map(detector.locate_subject, images)
    assert box is None


def test_blurred_walker_is_located_in_most_polls():
    boxes = locate_subjects(MovingScene(create_movers(1, 1.0), noise_level=6, shutter_s=1 / 6))
    assert sum(box is not None for box in boxes) >= 7


@pytest.mark.parametrize("disturbance", [None, draw_rain, draw_foliage, draw_flicker, draw_light_change])
def test_detector_ignores_disturbance(disturbance):
    assert not any(locate_subjects(MovingScene(disturbance=disturbance, noise_level=6)))


def test_ignored_region_has_no_subject():
    config = create_camera_config(ignore=[{"left": 0, "top": 0, "right": 100, "bottom": 80}])
    assert not any(locate_subjects(MovingScene(create_movers(1, 1.0, height_px=40, seed=1)), config.ignore))
