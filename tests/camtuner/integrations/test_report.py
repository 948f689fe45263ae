"""Tests the output of `camtuner status` and `camtuner report` for a simulated day."""

import json
import re
import time

import pytest
import yaml
from werkzeug import Response

from camtuner.agent.experience import Experience, ExperienceLog
from camtuner.agent.known_lighting import list_known_lighting
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT
from camtuner.core.events import WRITE_KINDS
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.measurements import Measurements
from camtuner.integrations.report.summary import build_camera_report
from camtuner.store.camera_state import CameraState
from tests.browser import PHONE, is_within_viewport_width, open_browser_page
from tests.endurance.toy import ToyCamera, estimate_toy_quality
from tests.sensors import SensorCamera, create_night_weather, start_tuning
from tests.support import Simulation, run_camtuner
from virtual_camera.imaging.weather import WEATHERS


def load_camera_state(simulation):
    """Returns the `CameraState` that `camtuner status` would display for the simulation's camera."""
    record = simulation.store.find_record(simulation.config.name, "")
    return CameraState.from_store(simulation.config, record, simulation.store, 10**10)


def test_headline_includes_lighting_time_change_and_estimate(street_image, store, clock):
    """The status headline first says that the camera is unchanged. After tuning at night, it gives the lighting, the
    start time, the shutter change, the estimated gain and the video size ratio.
    """
    simulation = start_tuning(SensorCamera(street_image, clock, create_night_weather(1)), store)
    simulation.run(1)
    assert load_camera_state(simulation).headline.startswith("Not changed: it has your settings")

    simulation.run(25)
    camera_state = load_camera_state(simulation)
    assert re.fullmatch(
        r"Tuned for night since .*\d\d:\d\d: .*shutter 1/6 to 1/\d+ s.*\. "
        r"Estimated \+[\d.]+ points \(probably [-+]\d+ to \+\d+\)\. Video is about \d\.\d times as large\.",
        camera_state.headline,
    )
    assert camera_state.audit_text.startswith("Not measured")


def test_headline_omits_normal_light_without_shutter_trial(street_image, store, clock):
    simulation = start_tuning(SensorCamera(street_image, clock), store, locked=["shutter"])
    simulation.run(10)
    camera_state = load_camera_state(simulation)
    assert camera_state.assessment.condition == "normal"
    assert "normal light" not in camera_state.headline


def test_observe_mode_reports_proposal_in_camera_units(camera, store, clock):
    camera.virtual.weather = WEATHERS["fog"]
    controls = dict.fromkeys(IMAGE_CONTROLS, Control.from_range(0, 255))
    camera.identify_device = lambda: Device("Wide", "A1", "1", controls)
    camera.read_settings = lambda: dict.fromkeys(IMAGE_CONTROLS, 128)
    reason = Simulation(camera, store, clock, mode="observe").run(5).reason
    proposed_contrast = int(re.search(r"Would set .*contrast 128 to (\d+)", reason)[1])
    assert proposed_contrast > 128


def test_exhausted_write_budget_reports_delay_in_status_and_resume_reply(store, clock):
    simulation = Simulation(ToyCamera(), store, clock, estimate_toy_quality, writes_per_day=2)
    assert re.search(r"The next may come in \d+ min", simulation.run(10).reason)
    resume_reply = simulation.send_command("resume")
    assert re.fullmatch(r"Tuning may go on in \d+ min, when the write budget allows\.", resume_reply)
    assert load_camera_state(simulation).label == "Tuned"


def test_report_totals_span_restart_and_outage(store, clock, tmp_path):
    """The report totals hours, failures, writes and gain by lighting condition across a camera outage and a daemon
    restart. Also checks its text, JSON and HTML output, including name escaping and phone width.
    """
    clock.now_s = time.time() - 86400
    camera = ToyCamera(light="day")
    simulation = Simulation(camera, store, clock, estimate_toy_quality, name="<i>gate", caps={"recent_light_s": 0})
    simulation.run_for(600)
    camera.conditions.add("offline")
    simulation.run_for(300)
    camera.conditions.clear()
    simulation.stop()
    clock.sleep(7200)
    camera.light = "fog"
    simulation.restart()
    simulation.run_for(900)
    simulation.stop()

    fog_totals, normal_totals = build_camera_report("<i>gate", store, 0).conditions
    assert fog_totals.condition == "fog"
    assert normal_totals.condition == "normal"
    assert normal_totals.failure_count == 1
    assert fog_totals.summary.tuned_s / 60 == pytest.approx(15, abs=0.7)
    assert normal_totals.summary.monitored_s / 60 == pytest.approx(10, abs=0.7)
    assert normal_totals.summary.failing_s / 60 == pytest.approx(5, abs=0.7)
    assert normal_totals.summary.tuned_s / 60 == pytest.approx(0, abs=0.7)
    write_event_count = sum(kind in WRITE_KINDS for kind in simulation.list_event_kinds())
    assert fog_totals.write_count == write_event_count
    assert write_event_count == len(camera.writes)
    assert fog_totals.summary.estimate.gain_points > 0
    assert fog_totals.settings["contrast"] > fog_totals.baseline["contrast"]

    config = {"state_dir": "state", "cameras": [{"name": "other", "url": "http://127.0.0.1:9"}]}
    config_path = tmp_path / "camtuner.yaml"
    config_path.write_text(yaml.safe_dump(config))
    arguments = ("report", "--config", config_path, "--days", 2)
    assert "<i>gate: Tuned for 15 min of 25 min, for an estimated +" in run_camtuner(*arguments).stdout

    html_path = tmp_path / "report.html"
    camera_reports = json.loads(run_camtuner(*arguments, "--json", "--html", html_path).stdout)["cameras"]
    assert [len(camera_report["conditions"]) for camera_report in camera_reports] == [0, 2]
    with (
        open_browser_page(PHONE) as page,
        serve_wsgi(Response(html_path.read_bytes(), mimetype="text/html")) as port,
    ):
        page.goto(f"http://127.0.0.1:{port}/")
        assert page.locator("h2").all_inner_texts() == ["other", "<i>gate"]
        assert is_within_viewport_width(page)
        assert page.locator("rect.failing").count() > 0


def test_known_lighting_has_unique_names_and_lists_current_first():
    lightings = [Measurements(0.6, 0.2, colour, sharpness) for colour in (10, 90) for sharpness in (0.01, 0.5)]
    current_lighting = lightings[2]
    preferred_adjustment = NEUTRAL_ADJUSTMENT._replace(contrast=70)
    experience_log = ExperienceLog(
        Experience(lighting, NEUTRAL_ADJUSTMENT, preferred_adjustment, decisions=1) for lighting in lightings
    )
    entries = list_known_lighting(experience_log, 12, current_lighting)
    assert len({entry.name for entry in entries}) == 4
    assert entries[0].experience.light == current_lighting
    assert entries[0].format_title(None).startswith("Now: ")
    assert entries[0].format_preference(None) == "contrast 50% to 70%"
