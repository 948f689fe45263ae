"""Tests which frames count as distorted by a passing subject."""

import cv2
import numpy as np
import pytest

from camtuner.scene.occlusion import Occlusion, OcclusionDetector
from virtual_camera.traffic.street import draw_street

STREET = draw_street(320, 240, np.random.default_rng(0))


def draw_vehicle(left_px, width_px=200):
    """Returns the street with a white rectangle at `left_px`."""
    return cv2.rectangle(STREET.copy(), (left_px, 40, width_px, 180), (250, 250, 250), cv2.FILLED)


def classify_images(images, interval_s=5):
    """Returns the `Occlusion` of each of `images`, after two frames of the empty street."""
    detector = OcclusionDetector()
    occlusions = []
    for index, image in enumerate([STREET, STREET, *images]):
        time_s = 5 * min(index, 2) + interval_s * max(index - 2, 0)
        occlusions.append(detector.add_image(image, time_s))
        if occlusions[-1] == Occlusion.NONE:
            detector.mark_usable()
    return occlusions[2:]


@pytest.mark.parametrize("factor", [0.5, 1.0, 1.25])
def test_change_of_exposure_is_not_occlusion(factor):
    assert classify_images([cv2.convertScaleAbs(STREET, alpha=factor)]) == [Occlusion.NONE]


def test_small_subject_is_local_change():
    assert classify_images([draw_vehicle(100, width_px=30)]) == [Occlusion.LOCAL]


def test_identical_vehicles_stay_occlusions_between_empty_frames():
    occlusions = classify_images([draw_vehicle(0), STREET, draw_vehicle(0)])
    assert occlusions == [Occlusion.WIDE, Occlusion.NONE, Occlusion.WIDE]


def test_slow_vehicle_does_not_match_its_previous_frame():
    assert set(classify_images([draw_vehicle(left_px) for left_px in (0, 5, 10)], 0.4)) == {Occlusion.WIDE}


def test_lasting_change_is_accepted_at_second_frame():
    first, second = classify_images([draw_vehicle(0), draw_vehicle(0)])
    assert first == Occlusion.WIDE
    assert second != Occlusion.WIDE
