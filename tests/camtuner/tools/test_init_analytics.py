"""Tests the choice of `analytics` from Frigate's configuration."""

import pytest

from camtuner.tools.init.analytics import choose_analytics
from tests.frigate import parse_frigate_config

ENABLED = {"enabled": True}
DISABLED = {"enabled": False}
TRUCK_MODEL = {"attributes_map": {"truck": ["license_plate"]}}


def choose_for_camera(global_options, tracked_labels, **camera_options):
    """Returns the choice for a Frigate with `global_options` and one camera, which tracks `tracked_labels`."""
    camera_config = {"objects": {"track": tracked_labels}, **camera_options}
    (camera,) = parse_frigate_config({"cameras": {"gate": camera_config}, **global_options}).cameras
    return choose_analytics(camera)


@pytest.mark.parametrize(
    ("global_options", "tracked_labels", "camera_options", "expected_analytics"),
    [
        ({}, ["person", "car", "dog"], {}, ["person", "car"]),
        ({}, ["dog"], {}, ["person"]),
        ({"lpr": ENABLED}, ["person", "car"], {}, ["person", "car", "plate"]),
        ({"lpr": ENABLED}, ["motorcycle"], {"lpr": ENABLED}, ["car", "plate"]),
        ({"lpr": ENABLED}, ["car"], {"lpr": DISABLED}, ["car"]),
        ({"lpr": DISABLED}, ["car"], {"lpr": ENABLED}, ["car"]),
        ({"lpr": ENABLED}, ["person", "truck"], {}, ["person"]),
        ({"lpr": ENABLED, "model": TRUCK_MODEL}, ["truck"], {}, ["car", "plate"]),
        ({"lpr": ENABLED, "models": [{}, TRUCK_MODEL]}, ["truck"], {}, ["car", "plate"]),
        ({"lpr": ENABLED}, [], {"type": "lpr"}, ["plate"]),
        ({"lpr": ENABLED, "face_recognition": ENABLED}, ["person"], {"type": "lpr"}, ["plate"]),
        ({"face_recognition": ENABLED}, ["person"], {}, ["person", "face"]),
        ({"face_recognition": ENABLED}, ["person"], {"face_recognition": DISABLED}, ["person"]),
        ({"face_recognition": ENABLED}, ["car"], {}, ["car"]),
        ({}, ["person", "face", "car", "license_plate"], {}, ["person", "car", "plate", "face"]),
        ({}, ["person", "license_plate"], {}, ["person"]),
    ],
    ids=str,
)
def test_analytics_follow_frigate_conditions(global_options, tracked_labels, camera_options, expected_analytics):
    assert choose_for_camera(global_options, tracked_labels, **camera_options).analytics == expected_analytics


def test_reasons_explain_chosen_and_omitted_analytics():
    choice = choose_for_camera({"face_recognition": ENABLED}, ["car", "license_plate"])
    assert choice.reasons == [
        "car: Frigate tracks car.",
        "plate: Frigate detects license_plate, and tracks car.",
        "Not face: Frigate has `face_recognition` enabled, but tracks no person on this camera.",
    ]
