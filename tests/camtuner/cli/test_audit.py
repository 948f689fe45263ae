"""Tests of `camtuner audit`, which compares a detector's counts under the baseline and the tuned settings."""

import json
import re
import signal
import subprocess
import time

import pytest
from werkzeug.exceptions import NotFound
from werkzeug.middleware.shared_data import SharedDataMiddleware

from camtuner.core.http_server import serve_wsgi
from tests.browser import PHONE, is_within_viewport_width, open_browser_page
from tests.daemons import read_until, run_json
from tests.frigate import PERSON_NAME, PLATE_TEXT, FakeFrigate
from tests.support import run_camtuner, start_camtuner, wait_until

BASELINE_SETTINGS = (47, 52, 57, 53)
DETECTOR_SOURCE = """
import numpy as np
rng = np.random.default_rng(0)

def find(image):
    '''Returns one stationary box, and a number of randomly placed boxes that increases with the contrast.'''
    positions = rng.uniform(40, 250, (int(image.std() / 2), 2))
    return [(0, 0, 20, 40, 0.9, "person"), *((x, y, x + 9, y + 20, 0.9, "person") for x, y in positions)]
"""


@pytest.fixture
def config_options(write_config):
    """Writes a configuration for the foggy camera in observe mode, and returns the `--config` arguments.

    The camera's name needs HTML escaping.
    """
    return write_config({"interval_s": 5}, name="<b>x", mode="observe")


@pytest.fixture
def audit_command(config_options, tmp_path):
    """Writes `DETECTOR_SOURCE` to a file, and returns the arguments of a short audit that uses it and writes to
    `tmp_path / "audit"`.
    """
    detector_path = tmp_path / "detector.py"
    detector_path.write_text(DETECTOR_SOURCE)
    options = ("--detector", f"{detector_path}:find", "--pairs", 8, "--frames", 1, "--output", tmp_path / "audit")
    return "audit", *config_options, *options


def test_audit_with_daemon_reports_gain_and_restores_baseline(audit_command, config_options, foggy_camera, tmp_path):
    """The audit requires `--yes`. Its result appears in `status`, `history` and an HTML report that fits a phone's
    width.
    """
    unconfirmed_result = run_camtuner(*audit_command, stdin=subprocess.DEVNULL)
    assert unconfirmed_result.stderr.endswith("Agree to that with --yes.\n")
    with start_camtuner("run", *config_options) as daemon:
        daemon.stdout.readline()
        report = run_json(*audit_command, "--yes")
        assert foggy_camera.settings == BASELINE_SETTINGS
    assert report["verdict"] == "gain"
    assert report["pairs"] == 8
    assert report["still"]["difference"] == 0
    interval_lower_bound = report["moving"]["interval"][0]
    assert 0 < interval_lower_bound <= report["moving"]["difference"]

    output_directory = tmp_path / "audit"
    assert "Audit of &lt;b&gt;x: gain" in (output_directory / "index.html").read_text()
    assert len(list(output_directory.glob("pair-*.jpg"))) == 8
    assert "Measured by an audit (fog)" in run_camtuner("status", *config_options).stdout
    assert '"audited"' in run_camtuner("history", *config_options, "--json", "--limit", 200).stdout

    report_app = SharedDataMiddleware(NotFound(), {"/": str(output_directory)})
    with open_browser_page(PHONE) as page, serve_wsgi(report_app) as port:
        page.goto(f"http://127.0.0.1:{port}/index.html")
        assert is_within_viewport_width(page)
        body_text = page.inner_text("body")
        assert time.strftime("%Y") in body_text
        assert "“person”" in body_text
        assert "never moves" in body_text
        assert re.fullmatch(r"Pair 1, moving boxes shown: \d+ on the left.*", page.inner_text("figcaption"))


def test_standalone_audit_restores_baseline_after_repeated_sigint(audit_command, foggy_camera, tmp_path):
    """The interrupted audit exits with status 1 and writes no report."""
    with start_camtuner(*audit_command, "--yes") as process:
        wait_until(lambda: foggy_camera.settings != BASELINE_SETTINGS)
        for _ in range(3):
            process.send_signal(signal.SIGINT)
            time.sleep(0.03)
        assert process.wait(60) == 1
        assert process.stdout.read().splitlines()[-2:] == ["Your settings are back.", "Stopped."]
    assert foggy_camera.settings == BASELINE_SETTINGS
    assert not (tmp_path / "audit").exists()


def test_interrupted_audit_reports_daemon_retuning(write_config, audit_command, foggy_camera):
    with start_camtuner("run", *write_config(mode="tune")) as daemon:
        daemon.stdout.readline()
        with start_camtuner(*audit_command, "--yes") as process:
            read_until(process, "Comparing:")
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate()
        # The daemon may tune again before the audit asks for the camera's state.
        assert re.search("the running daemon resumes tuning at once|The daemon goes on with its tuned settings", output)
        assert "Your settings are back" not in output
        wait_until(lambda: foggy_camera.settings != BASELINE_SETTINGS)


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_audit_ends_with_baseline_restored_when_daemon_exits(audit_command, config_options, foggy_camera, stop_signal):
    with start_camtuner("run", *config_options) as daemon:
        daemon.stdout.readline()
        with start_camtuner(*audit_command, "--yes") as process:
            wait_until(lambda: foggy_camera.settings != BASELINE_SETTINGS)
            daemon.send_signal(stop_signal)
            output, _ = process.communicate()
    assert output.endswith("Your settings are back.\nThe daemon was stopped, which ends the audit. Run it again.\n")
    assert foggy_camera.settings == BASELINE_SETTINGS


def test_placebo_audit_is_labelled_and_writes_no_settings(audit_command, config_options, tmp_path):
    """Also, an audit with a misspelt `--category` does not start."""
    misspelt_result = run_camtuner(*audit_command, "--yes", "--category", "persn")
    assert "looks like a typo for person" in misspelt_result.stderr

    placebo_result = run_camtuner(*audit_command, "--yes", "--placebo", "--seed", 1)
    report_text = placebo_result.stdout + (tmp_path / "audit/index.html").read_text()
    assert report_text.startswith("No evidence yet, as there should not be")
    assert "Placebo audit" in report_text
    assert "Tuned" not in report_text
    event_kinds = {entry["kind"] for entry in run_json("history", *config_options)}
    assert "write" not in event_kinds


def test_frigate_audit_counts_objects_per_camera_within_switch_limit(site, tmp_path):
    drive_events = []

    def list_events(query):
        """Returns Frigate's events for `query`. Only the camera `drive` has any, and it gains one at every query."""
        if query.get("cameras") != "drive":
            return []
        drive_events.append({"id": str(len(drive_events))})
        return list(drive_events)

    drive_camera = site.add_camera("drive", mode="observe", settle_s=0)
    site.add_camera("back/yard", mode="observe", settle_s=0)
    with FakeFrigate() as frigate:
        frigate.events = list_events
        frigate.add("drive")
        frigate.add("back/yard")
        site.save_config(frigate={"url": frigate.url})
        options = ("--all", "--detector", "frigate", "--hours", 0.001, "--switches", 18, "--placebo", "--yes")
        command = ("audit", *site.config_options, *options)
        assert "tracks only person" in run_camtuner(*command, "--json", "--category", "cat").stderr
        drive_report, yard_report = run_json(*command, "--output", tmp_path / "all")
    assert drive_report["pairs"] == 8
    assert drive_report["moving"]["owner"] > 0
    assert yard_report["moving"]["owner"] == 0
    assert "Frigate records" in yard_report["summary"]
    assert len(list((tmp_path / "all").glob("*/index.html"))) == 2
    assert drive_camera.writes == []


def test_plate_audit_reports_share_of_vehicles_and_keeps_no_plate_text(write_config, foggy_camera, tmp_path):
    """The stand-in reads a quarter of the plates under the baseline, and all of them under the tuned settings."""
    events = []

    def list_events(query):
        """Returns the events for `query`, after adding four cars if it asks for the camera's recent ones."""
        if "after" not in query:
            return []
        read_count = 1 if foggy_camera.settings == BASELINE_SETTINGS else 4
        for car_index in range(4):
            data = {"recognized_license_plate": PLATE_TEXT} if car_index < read_count else {}
            events.append({"id": str(len(events)), "label": "car", "sub_label": PERSON_NAME, "data": data})
        return list(events)

    with FakeFrigate() as frigate:
        frigate.events = list_events
        frigate.config["lpr"] = {"enabled": True}
        frigate.add("gate", objects={"track": ["car"]})
        config_options = write_config({"frigate": {"url": frigate.url}}, mode="observe")
        options = ("--detector", "frigate", "--category", "plate", "--hours", 0.001, "--pairs", 8, "--yes", "--json")
        result = run_camtuner("audit", *config_options, *options, "--output", tmp_path / "audit")
    report = json.loads(result.stdout)
    assert report["verdict"] == "gain"
    assert report["summary"] == "The tuned settings give 75.00 more plates read per 100 vehicles: a gain."
    assert report["recognition"]["percent"]["owner"] == 25
    assert "Plates read an hour" in (tmp_path / "audit/index.html").read_text()
    assert foggy_camera.settings == BASELINE_SETTINGS

    stored_bytes = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert stored_bytes.count(report["summary"].encode()) >= 2  # The search covers the report and the database.
    for private_text in (PLATE_TEXT, PERSON_NAME):
        assert private_text.encode() not in stored_bytes
        assert private_text not in result.stdout + result.stderr


def test_audit_of_plate_camera_without_frigate_names_remedy(write_config):
    result = run_camtuner("audit", *write_config(analytics="plate"), "--yes")
    assert result.returncode == 2
    assert "Add the section `frigate` to the configuration, and give --detector frigate" in result.stderr
