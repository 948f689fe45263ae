"""The page's in-memory data of a real session, with the shipped models and a simulated sensor."""

import json

import numpy as np
import pytest

from camtuner.core.events import EventKind
from camtuner.core.imaging.images import to_grey
from camtuner.core.imaging.jpeg import decode_jpeg
from tests.live_sessions import LiveSession
from tests.sensors import SensorCamera, create_night_weather, list_controls_except
from virtual_camera.imaging.weather import WEATHERS


def measure_subject_sharpness(frame):
    """Returns a high percentile of the horizontal gradient in the subject's box, which motion blur reduces."""
    levels = to_grey(decode_jpeg(frame.jpeg)).astype(float)
    left, top, right, bottom = (np.array(frame.subject_box) * np.tile(levels.shape[::-1], 2)).astype(int)
    return np.percentile(np.abs(np.diff(levels[top:bottom, left:right])), 95)


@pytest.fixture
def night_session(street_image, store, clock):
    """A session at night with walkers, which has tuned only the shutter, and has a walker in its "after"."""
    camera = SensorCamera(street_image, clock, create_night_weather(1 / 6), subject_speed=1.0)
    live = LiveSession(camera, store, locked=list_controls_except("shutter"))
    live.poll_until(lambda: live.status.comparison and live.status.comparison.after.has_subject)
    return live


def test_comparison_shows_reduced_motion_blur(night_session):
    status = night_session.status
    before = status.comparison.before
    after = status.comparison.after
    written_at_s = next(entry.at_s for entry in night_session.entries if entry.event.kind == EventKind.WRITE)
    assert before.at_s <= written_at_s < after.at_s
    assert before.settings == night_session.camera.baseline_values
    assert after.settings == night_session.camera.read_settings()
    assert measure_subject_sharpness(after) > 1.3 * measure_subject_sharpness(before)
    assert status.comparison.condition == "night"

    (people,) = json.loads(json.dumps(status.subjects))
    assert people["measured"]
    assert people["subject_count"] > 0
    assert people["median_speed"] == pytest.approx(1.0, rel=0.25)
    assert people["height_px"] == pytest.approx(60, rel=0.3)
    assert np.max(people["position_grid"]) == 1

    (recommendation,) = status.recommendations
    assert recommendation.changes == {"shutter": after.settings["shutter"]}

    night_session.send_command("restore")
    assert status.comparison is None


def test_camera_replacement_clears_live_data(night_session):
    night_session.camera.serial = "S2"
    night_session.camera.set_subject_speed(None)
    night_session.session.guard.mark_contact_lost()
    night_session.run_poll()
    assert night_session.status.comparison is None
    assert night_session.status.recommendations == ()
    assert not night_session.status.subjects[0]["measured"]


def test_daytime_limit_keeps_daytime_pair(street_image, store, clock):
    camera = SensorCamera(street_image, clock, WEATHERS["clear"])
    live = LiveSession(camera, store, locked=list_controls_except("shutter"))
    day_pair = live.poll_until(lambda: live.status.comparison)
    (people,) = live.status.subjects
    assert not people["measured"]
    assert people["position_grid"] is None

    for _ in range(6):
        live.run_poll(interval_s=300)
    camera.weather = create_night_weather(1 / 20)
    camera.set_subject_speed(1.0)
    for _ in range(6):
        live.run_poll()
    assert live.status.comparison is day_pair
