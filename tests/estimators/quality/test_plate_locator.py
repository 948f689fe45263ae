"""Tests the shipped plate locator on rendered plates."""

import cv2
import numpy as np
import pytest

from estimators.quality.plate_locator import locate_plates
from tests.plate_scenes import MovingPlate, render_frame


@pytest.mark.parametrize("region", ["eu", "us", "brazil"])
@pytest.mark.parametrize("width_px", [32, 85, 170, 300])
def test_locator_measures_plate_box(region, width_px):
    (detection,) = locate_plates(render_frame([MovingPlate((300, 190), width_px=width_px, region=region)]))
    left, top, width, height = detection.box_px
    assert width == pytest.approx(width_px, rel=0.15)
    assert (left + width / 2, top + height / 2) == pytest.approx((300, 190), abs=0.1 * width_px)


@pytest.mark.parametrize(
    ("plate_level", "scene_level", "noise_level", "shutter_s"),
    [(0.05, 0.01, 10, 0), (60, 0.1, 3, 0), (0.4, 0.0005, 3, 0), (0.6, 0.15, 3, 0.04)],
    ids=["night", "clipped", "black_scene", "blur"],
)
def test_locator_measures_degraded_plate_width(plate_level, scene_level, noise_level, shutter_s):
    plate = MovingPlate((300, 190), (1000, 0), level=plate_level)
    frame = render_frame([plate], scene_level=scene_level, noise_level=noise_level, shutter_s=shutter_s)
    (detection,) = locate_plates(frame)
    assert detection.box_px[2] == pytest.approx(plate.width_px, rel=0.2)


def test_locator_scales_box_to_large_frame():
    (detection,) = locate_plates(render_frame([MovingPlate((1500, 800), width_px=150)], size_px=(1920, 1080)))
    assert detection.box_px[:3] == pytest.approx((1425, 783, 150), abs=15)


def test_locator_rejects_headlights_and_overlay():
    frame = render_frame([], scene_level=0.005)
    for x in (200, 420):
        cv2.ellipse(frame, (x, 200), (30, 20), 0, 0, 360, (255, 255, 255), cv2.FILLED)
    cv2.putText(frame, "2031-04-17 22:10:45", (20, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    assert locate_plates(frame) == []


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (360, 640)])
@pytest.mark.parametrize("level", [0, 255])
def test_locator_returns_nothing_for_uniform_frame(shape, level):
    assert locate_plates(np.full((*shape, 3), level, np.uint8)) == []
