"""Tests the counting and the comparison of Frigate's plate reads and face recognitions."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from flask import request

from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.servers import FrigateConfig
from camtuner.core.errors import InvalidInputError
from camtuner.integrations.frigate.events import fetch_events
from camtuner.tools.audit.frigate_counts import BlockCounts, count_block_events, resolve_count_target
from camtuner.tools.audit.recognition import RecognitionComparison
from tests.frigate import PERSON_NAME, PLATE_TEXT, FakeFrigate, parse_frigate_config


def create_camera(*tracked_labels, **camera_options):
    """Returns a camera of a Frigate that has both recognisers enabled."""
    config = {"lpr": {"enabled": True}, "face_recognition": {"enabled": True}}
    config["cameras"] = {"gate": {"objects": {"track": tracked_labels}, **camera_options}}
    return parse_frigate_config(config).cameras[0]


def compare_counts(count_pairs, *, has_carriers=True):
    """Compares blocks of one hour. Each of `count_pairs` is the baseline and the tuned (objects, reads)."""
    pairs = [{"owner": BlockCounts(*owner, 3600), "tuned": BlockCounts(*tuned, 3600)} for owner, tuned in count_pairs]
    return RecognitionComparison.from_pairs("plate", pairs, has_carriers=has_carriers)


def test_percentage_shows_gain_that_varying_traffic_hides():
    comparison = compare_counts([((20, 10), (5, 4)), ((4, 2), (20, 16))] * 4)
    assert comparison.per_hour.verdict == "no evidence yet"
    assert comparison.decisive_difference.verdict == "gain"
    assert comparison.decisive_difference.difference == pytest.approx(30)


def test_higher_percentage_of_fewer_vehicles_is_loss():
    comparison = compare_counts([((10, 5), (2, 2))] * 8)
    assert comparison.percent.verdict == "gain"
    assert comparison.decisive_difference.verdict == "loss"
    assert comparison.unit == "plates read an hour"


def test_pairs_without_vehicles_count_only_in_rate():
    comparison = compare_counts([((10, 5), (0, 0))] * 7 + [((10, 5), (10, 1))])
    assert comparison.percent.tuned == 10
    assert comparison.verdict_basis == "per_hour"
    assert comparison.decisive_difference.verdict == "loss"


def test_lpr_camera_has_rate_and_no_percentage():
    target = resolve_count_target(create_camera(type="lpr"), ["plate"])
    comparison = compare_counts([((1, 1), (3, 3))] * 8, has_carriers=target.has_carriers)
    assert target.labels == ("license_plate",)
    assert comparison.percent is None
    assert comparison.decisive_difference.verdict == "gain"


@pytest.mark.parametrize(
    ("camera", "categories", "expected_message"),
    [
        (create_camera("car", lpr={"enabled": False}), ["plate"], "Enable `lpr`"),
        (create_camera("person"), ["plate"], "Add car to its `objects.track`"),
        (create_camera("car"), ["face"], "Add person to its `objects.track`"),
        (create_camera("car"), ["car", "plate"], "Give it alone"),
        (create_camera(), ["person"], "tracks no objects. Add person"),
        (create_camera(type="lpr", detect={"enabled": False}), ["person"], "Give --category plate"),
        (create_camera("person", enabled=False), ["person"], "Enable that camera"),
        (create_camera("person", detect={"enabled": False}), ["person"], "`detect.enabled: true`"),
        (create_camera("car", record={"enabled": False}, snapshots={"enabled": False}), ["car"], "Enable `record`"),
    ],
)
def test_uncountable_category_is_rejected(camera, categories, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        resolve_count_target(camera, categories)


def test_sub_label_counts_as_face_only_if_it_names_person():
    """A delivery logo and the name of a known plate are sub labels too."""
    replies = [
        {"id": "1", "label": "person", "sub_label": PERSON_NAME},
        {"id": "2", "label": "person", "sub_label": "amazon"},
        {"id": "3", "label": "person", "sub_label": None},
        {"id": "4", "label": "car", "sub_label": PERSON_NAME, "data": {"recognized_license_plate": PLATE_TEXT}},
    ]
    api = SimpleNamespace(get_json=lambda *_: replies)
    events = fetch_events(api, create_camera("person", "car"), ("person", "car"), {})
    assert [event.recognized_subjects for event in events] == [{"face"}, set(), set(), {"plate"}]
    assert PERSON_NAME not in repr(events)
    assert PLATE_TEXT not in repr(events)


@pytest.mark.parametrize(("library_status", "expected_count"), [(200, 1), (403, 2)])
def test_block_counts_only_faces_in_readable_library(clock, library_status, expected_count):
    people = [{"id": name, "label": "person", "sub_label": name} for name in (PERSON_NAME, "delivery")]
    start_s = clock.monotonic()
    leased_camera = SimpleNamespace(clock=clock, capture_frame=lambda: clock.sleep(1))
    target = resolve_count_target(create_camera("person"), ["face"])
    with FakeFrigate() as frigate, closing(FrigateApi(FrigateConfig(url=frigate.url), None)) as api:
        frigate.events = lambda query: people if "after" in query and clock.monotonic() > start_s else []
        library_response = ({PERSON_NAME: ["1.webp"]}, library_status)
        frigate.before_request = lambda: library_response if request.path == "/api/faces" else None
        counts = count_block_events(api, target, leased_camera, 10)
    assert counts.recognition_count == expected_count


def test_block_counts_late_read_of_its_own_vehicles_only(clock):
    """Car 2 arrives in the block and is read after it. Cars 1 and 3 arrive before and after the block."""
    read_cars = [{"id": str(number), "data": {"recognized_license_plate": PLATE_TEXT}} for number in (1, 2, 3)]
    replies = iter([[{"id": "1"}], [read_cars[0], {"id": "2"}], read_cars])
    api = SimpleNamespace(get_json=lambda _, query: next(replies) if "after" in query else [])
    leased_camera = SimpleNamespace(clock=clock, capture_frame=lambda: clock.sleep(1))
    target = resolve_count_target(create_camera("car"), ["plate"])
    assert count_block_events(api, target, leased_camera, 10) == BlockCounts(1, 1, 10)
