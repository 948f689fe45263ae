"""Tests the measurement of plates in bursts of frames, with the shipped locator."""

from functools import partial

import numpy as np
import pytest

from camtuner.config.camera import Region
from camtuner.core.plates import PLATE_ASPECT_RATIO
from camtuner.scene.subjects.frames import TimedFrame, reduce_image
from camtuner.scene.subjects.plate_tracks import PlateFinder
from camtuner.scene.subjects.regions import create_analysis_mask
from tests.plate_scenes import HEIGHT_PX, WIDTH_PX, MovingPlate, render_frame


def add_image(finder, image, time_s, time_error_s):
    finder.add_frame(image, TimedFrame(reduce_image(image), time_s, time_error_s))


def find_plates(plates, interval_s=0.1, *, time_error_s=0.0, create_mask=None, **frame_options):
    """Returns the tracks and measurements in seven frames of `plates`, whose timestamps are off by `time_error_s`."""
    finder = PlateFinder(create_mask)
    errors_s = np.random.default_rng(1).normal(0, time_error_s, 7)
    for index, error_s in enumerate(errors_s):
        time_s = index * interval_s
        add_image(finder, render_frame(plates, time_s, **frame_options), time_s + error_s, time_error_s)
    return finder.find_plates()


@pytest.mark.parametrize(
    ("speed_widths_per_s", "interval_s"), [(0.3, 0.1), (0.3, 0.45), (4, 0.2), (25, 0.04), (25, 0.2)]
)
def test_finder_measures_speed_and_height(speed_widths_per_s, interval_s):
    (track,), (measurement,) = find_plates([MovingPlate((100, 200), (80 * speed_widths_per_s, 0))], interval_s)
    assert track.subject == "plate"
    assert track.speed == pytest.approx(speed_widths_per_s * PLATE_ASPECT_RATIO, rel=0.2)
    assert track.height == pytest.approx(80 / PLATE_ASPECT_RATIO / WIDTH_PX, rel=0.12)
    assert track.velocity[0] == pytest.approx(80 * speed_widths_per_s / WIDTH_PX, rel=0.2)
    assert measurement.height == track.height


def test_finder_tolerates_timestamp_errors():
    (track,), _ = find_plates([MovingPlate((80, 100), (800, 0))], time_error_s=0.025)
    assert len(track.boxes) == 7
    assert track.speed == pytest.approx(10 * PLATE_ASPECT_RATIO, rel=0.2)


def test_finder_omits_speed_if_timestamp_error_exceeds_baseline():
    finder = PlateFinder()
    for time_s in (0.0, 0.1):
        add_image(finder, render_frame([MovingPlate((100, 200), (2000, 0))], time_s), time_s, 0.1)
    tracks, measurements = finder.find_plates()
    assert tracks == []
    assert len(measurements) == 1


def test_finder_tracks_approaching_plate():
    (track,), _ = find_plates([MovingPlate((150, 80), (250, 150), width_px=50, approach_rate_per_s=0.8)])
    assert len(track.boxes) == 7


def test_finder_separates_opposite_lanes():
    plates = [MovingPlate((80, 120), (600, 0)), MovingPlate((560, 220), (-300, 0), seed=1)]
    tracks, measurements = find_plates(plates)
    assert sorted(track.velocity[0] * WIDTH_PX for track in tracks) == pytest.approx([-300, 600], rel=0.1)
    assert len(measurements) == 2


def test_finder_does_not_join_consecutive_vehicles():
    # Each plate is in one frame only, and the two positions fit one plate at less than half of the speed.
    plates = [MovingPlate((120, 200), (2000, 0)), MovingPlate((-300, 200), (2000, 0), seed=1)]
    tracks, measurements = find_plates(plates, 0.4)
    assert tracks == []
    assert len(measurements) == 2


def test_finder_reports_plate_in_single_frame():
    tracks, (measurement,) = find_plates([MovingPlate((-1300, 200), (2000, 0))], 0.4)
    assert tracks == []
    assert measurement.box.centre == pytest.approx((300 / WIDTH_PX, 200 / HEIGHT_PX), abs=0.02)


@pytest.mark.parametrize("interval_s", [0.04, 0.45])
def test_finder_ignores_static_plate(interval_s):
    assert find_plates([MovingPlate((300, 200))], interval_s, noise_level=12) == ([], [])


def test_finder_tracks_plate_beside_static_one():
    (track,), (measurement,) = find_plates([MovingPlate((300, 100)), MovingPlate((80, 220), (600, 0), seed=1)])
    assert len(track.boxes) == 7
    assert measurement.box.centre[1] == pytest.approx(220 / HEIGHT_PX, abs=0.02)


def test_finder_ignores_truncated_plate():
    assert find_plates([MovingPlate((WIDTH_PX - 25, 60), (0, 400))]) == ([], [])


def test_finder_respects_mask():
    create_mask = partial(create_analysis_mask, ignored_regions=[Region(left=0, top=0, right=100, bottom=45)])
    plates = [MovingPlate((80, 100), (600, 0)), MovingPlate((80, 260), (300, 0), seed=1)]
    (track,), _ = find_plates(plates, create_mask=create_mask)
    assert track.boxes[0].top > 0.45


@pytest.mark.parametrize(("plate_level", "expected_level"), [(0.05, 65), (0.5, 186), (60, 255)])
def test_finder_measures_white_level(plate_level, expected_level):
    plate = MovingPlate((80, 200), (600, 0), level=plate_level)
    _, (measurement,) = find_plates([plate], scene_level=0.005, noise_level=5)
    assert measurement.white_level == pytest.approx(expected_level, rel=0.12)


def test_resolution_change_discards_earlier_frames():
    finder = PlateFinder()
    add_image(finder, render_frame([MovingPlate((300, 200))]), 0.0, 0.0)
    add_image(finder, render_frame([MovingPlate((300, 200))], size_px=(800, 600)), 0.3, 0.0)
    assert finder.find_plates() == ([], [])
