"""Tests the detection of subjects, and the measurement of their speed, in bursts of frames."""

import numpy as np
import pytest

from camtuner.config.camera import Region
from camtuner.scene.subjects.burst_analysis import BurstAnalyzer
from camtuner.scene.subjects.frames import TimedFrame, has_local_change, reduce_image
from camtuner.scene.subjects.regions import create_analysis_mask
from tests import moving_scenes
from tests.moving_scenes import BURST_TIMES_S, HEIGHT_PX, WIDTH_PX, Mover, MovingScene, create_movers


def find_tracks(scene, burst_count=2):
    """Returns the tracks that one analyzer finds in `burst_count` bursts of `scene`, which start 2.3 s apart."""
    analyzer = BurstAnalyzer()
    return [track for index in range(burst_count) for track in analyzer.find_tracks(scene.capture_burst(2.3 * index))]


def get_median_speed(tracks, subject="person"):
    """Returns the median speed of the `tracks` of class `subject`, in subject heights per second."""
    return np.median([track.speed for track in tracks if track.subject == subject])


@pytest.mark.parametrize("speed", [0.03, 0.4, 4.0])
@pytest.mark.parametrize(("noise_level", "shutter_s"), [(2, 0), (8, 1 / 10)], ids=["day", "night"])
def test_analyzer_measures_person_speed(speed, noise_level, shutter_s):
    scene = MovingScene(create_movers(4, speed, seed=7), noise_level=noise_level, shutter_s=shutter_s, seed=7)
    assert get_median_speed(find_tracks(scene)) == pytest.approx(speed, rel=0.25)


@pytest.mark.parametrize("speed", [0.03, 0.4])
def test_analyzer_measures_crowd_speed(speed):
    scene = MovingScene(create_movers(12, speed, height_px=120, seed=7), seed=7)
    assert get_median_speed(find_tracks(scene)) == pytest.approx(speed, rel=0.25)


def test_car_is_classified_and_measured():
    tracks = find_tracks(MovingScene([Mover(100, 150, 36, 4.0, is_car=True)]), burst_count=1)
    assert [track.subject for track in tracks] == ["car"]
    assert tracks[0].speed == pytest.approx(4.0, rel=0.25)


def test_track_reports_height_and_position():
    (track,) = find_tracks(MovingScene([Mover(100, 180, 80, 0.5)]), burst_count=1)
    assert track.height == pytest.approx(80 / WIDTH_PX, rel=0.1)
    assert track.boxes[0].centre == pytest.approx((100 / WIDTH_PX, 180 / HEIGHT_PX), abs=0.03)


@pytest.mark.parametrize(
    "disturbance_name", ["rain", "insects", "foliage", "headlight_beam", "flicker", "light_change"]
)
def test_disturbance_yields_no_track(disturbance_name):
    scene = MovingScene(disturbance=getattr(moving_scenes, f"draw_{disturbance_name}"), seed=7)
    assert find_tracks(scene, burst_count=4) == []


def test_person_is_measured_in_rain():
    scene = MovingScene(create_movers(3, 0.5, seed=7), disturbance=moving_scenes.draw_rain)
    assert get_median_speed(find_tracks(scene)) == pytest.approx(0.5, rel=0.25)


@pytest.mark.parametrize(
    "still_indexes", [(0, 1, 2, 3, 4, 5, 6), (0, 1, 1, 2, 2, 2, 3)], ids=["new image per request", "repeated images"]
)
def test_sequence_of_stills_yields_no_track(still_indexes):
    """A burst of images that were taken whole seconds apart, as in a slide show, gives no track."""
    scene = MovingScene(create_movers(5, 0.5, seed=7))
    images = [reduce_image(scene.render_image(index)) for index in still_indexes]
    frames = list(map(TimedFrame, images, BURST_TIMES_S))
    assert BurstAnalyzer().find_tracks(frames) == []


def test_ignored_region_yields_no_track():
    scene = MovingScene([Mover(100, 150, 60, 0.5), Mover(350, 150, 60, 0.5)])
    analysis_mask = create_analysis_mask((HEIGHT_PX, WIDTH_PX), [Region(left=0, top=0, right=50, bottom=100)])
    (track,) = BurstAnalyzer().find_tracks(scene.capture_burst(0), analysis_mask)
    assert track.boxes[0].left > 0.5


@pytest.mark.parametrize(
    ("scene_options", "is_change_expected"),
    [
        ({"movers": [Mover(100, 150, 60, 0.03)]}, True),
        ({"noise_level": 10}, False),
        ({"disturbance": moving_scenes.draw_flicker}, False),
    ],
    ids=["loiterer", "noise", "flicker"],
)
def test_local_change_detects_only_subject_motion(scene_options, is_change_expected):
    scene = MovingScene(**scene_options)
    earlier_image = reduce_image(scene.render_image(0))
    later_image = reduce_image(scene.render_image(1))
    assert has_local_change(earlier_image, later_image, None) == is_change_expected
