"""Tests `camtuner recommend` on the state that a simulated night of tuning leaves."""

import json
import time
from dataclasses import replace
from datetime import datetime

import pytest
import yaml
from werkzeug import Response

from camtuner.control.recommendations import Basis, Recommendation
from camtuner.core.controls.menu_entry import MenuEntry
from camtuner.core.controls.settings import Settings
from camtuner.core.events import EventKind
from camtuner.core.http_server import serve_wsgi
from camtuner.store.estimates import UNKNOWN_ESTIMATE
from camtuner.store.timeline import StoredAudit
from camtuner.tools.recommend.section import ConditionSection, create_setting_row
from camtuner.tools.recommend.sheet import load_camera_sheet
from tests.browser import PHONE, is_within_viewport_width, open_browser_page
from tests.sensors import SensorCamera, create_night_weather, list_controls_except, start_tuning
from tests.support import run_camtuner

CAMERA_NAME = "<i>gate"


class MenuCamera(SensorCamera):
    """A camera whose driver publishes the menu entry of the shutter."""

    def identify_device(self):
        """Returns the `Device` with that entry."""
        entry = MenuEntry("Image > Exposure", "Exposure Time", "fraction")
        return replace(super().identify_device(), menu_entries={"shutter": entry})


@pytest.fixture
def config_path(tmp_path):
    """A configuration with one unreachable camera, whose password variable is not set."""
    camera = {"name": CAMERA_NAME, "url": "http://127.0.0.1:9", "username": "admin", "password_env": "UNSET_PASSWORD"}
    path = tmp_path / "camtuner.yaml"
    path.write_text(yaml.safe_dump({"state_dir": "state", "cameras": [camera]}))
    return path


@pytest.mark.usefixtures("fast_subjects")
def test_recommendation_matches_status_in_every_output(street_image, store, clock, config_path, tmp_path):
    clock.now_s = time.time() - 3600
    camera = MenuCamera(street_image, clock, create_night_weather(1))
    simulation = start_tuning(camera, store, name=CAMERA_NAME, locked=list_controls_except("shutter"))
    simulation.run(12)
    tuned_shutter = camera.read_settings()["shutter"]
    gain_points = store.load_status(CAMERA_NAME).assessment.gain_points
    store.timeline.add_audit(CAMERA_NAME, StoredAudit(clock.now_s, "night", "helped", "More detections."))
    simulation.stop()

    html_path = tmp_path / "settings.html"
    text = run_camtuner("recommend", "--config", config_path, "--html", html_path).stdout
    assert f"Image > Exposure > Exposure Time: {tuned_shutter} (yours: 1/6 s)" in text
    assert "Not seen yet: fog, glare, backlight, normal light." in text

    (sheet,) = json.loads(run_camtuner("recommend", "--config", config_path, "--json").stdout)["cameras"]
    (night,) = sheet["conditions"]
    write_entry = next(entry for entry in simulation.entries if entry.event.kind == EventKind.WRITE)
    trial_time_s = datetime.fromisoformat(night["evidence"]["trials"][0]["time"]).timestamp()
    assert night["estimated_gain_points"] == round(gain_points, 1)
    assert trial_time_s == pytest.approx(write_entry.at_s, abs=1)
    assert night["evidence"]["audit"]["verdict"] == "helped"
    assert sheet["keep"]["has_safe_settings"] is True

    with (
        open_browser_page(PHONE) as page,
        serve_wsgi(Response(html_path.read_bytes(), mimetype="text/html")) as port,
    ):
        page.goto(f"http://127.0.0.1:{port}/")
        assert page.locator("h2").inner_text() == CAMERA_NAME
        assert page.locator(".settings td").last.inner_text() == tuned_shutter
        assert is_within_viewport_width(page)

    camera.set(shutter=tuned_shutter)
    simulation.restart()
    simulation.run(2)
    adopted_sheet = load_camera_sheet(simulation.config, store)
    assert ("Gain over your earlier settings", f"{gain_points:+.0f} points") in [
        (label, text.partition(" (")[0]) for label, text in adopted_sheet.sections[0].list_facts()
    ]
    assert adopted_sheet.keep_verdict.answer == "Yes, in the lighting seen so far: your present settings."


def test_setting_row_has_vendor_unit_profile_and_requirement():
    entry = MenuEntry(
        "Camera > Exposure", "Shutter Range", "millisecond_range", requirement="First set Mode to Manual."
    )
    row = create_setting_row(entry, "shutter", "1/5 s", "1/25 s", "night")
    assert row.menu == "Camera > Exposure > Shutter Range"
    assert row.present == "0 to 200 ms"
    assert row.recommended == "0 to 40 ms"
    assert row.note == "In the night profile. First set Mode to Manual."


def test_setting_row_lists_present_value_of_each_profile():
    settings = Settings({"gain": 80})
    recommendation = Recommendation("night", Basis.TESTED, settings, Settings({"gain": 90}), UNKNOWN_ESTIMATE, None)
    baselines = {"night.gain": 90, "day.gain": 100}
    (row,) = ConditionSection(recommendation, {}, "night+day", baselines, (), 0, None, None).list_setting_rows()
    assert row.present == "90 in the night profile; 100 in the day profile"


def test_missing_state_is_reported_and_not_created(config_path, tmp_path):
    result = run_camtuner("recommend", "--config", config_path)
    assert "No recommendation yet." in result.stdout
    assert not (tmp_path / "state").exists()
