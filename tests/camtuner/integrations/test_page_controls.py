"""Tests the page's sign-in, history, report and commands for all cameras in Chromium.

The tests run in order, and share one browser and one daemon with two cameras. "gate" sees clear weather, then fog.
"""

import re
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from camtuner.core.times import DAY_S, HOUR_S
from camtuner.integrations.button_text import replace_commands_with_buttons, replace_resume_with_switch
from camtuner.store import Store
from camtuner.store.estimates import UNKNOWN_ESTIMATE, Estimate
from camtuner.store.timeline import Span
from tests.browser import expect_image, open_browser_page
from tests.daemons import read_until
from tests.pages import click_button, click_menu_button, serve_cameras
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.weather import WEATHERS

ESCAPED_CAMERA_NAME = "<b>yard</b>"
LIST_MARK_POSITIONS_SCRIPT = "marks => marks.map((mark) => mark.getAttribute('x'))"


def store_past_days(state_directory):
    """Stores 5 days of history for "gate", which end 36 h ago. Each has an evaluated half and an unevaluated night."""
    tuned_settings = {"contrast": 70}
    baseline_settings = {"contrast": 50}
    first_start_s = time.time() - 6.5 * DAY_S
    halves = [("fog", Estimate(12.0, (6.0, 18.0), 1.4)), ("night", UNKNOWN_ESTIMATE)] * 5
    with closing(Store(state_directory)) as store:
        for index, (condition, estimate) in enumerate(halves):
            start_s = first_start_s + index * 12 * HOUR_S
            span = Span(start_s, start_s + 12 * HOUR_S, "tuned", condition, estimate, tuned_settings, baseline_settings)
            store.timeline.add_span("gate", span)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, static_footage):
    """The daemon, a browser page, and the URLs and console errors of that page."""
    directory = tmp_path_factory.mktemp("controls")
    cameras = {name: VirtualCamera(static_footage) for name in ("gate", ESCAPED_CAMERA_NAME)}
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        serve_cameras(directory, cameras, caps={"recent_light_s": 0}) as daemon,
        open_browser_page() as page,
    ):
        monkeypatch.setenv("XDG_STATE_HOME", str(directory))
        store_past_days(daemon.state_directory)
        daemon.start()
        read_until(daemon.process, "gate: holding")
        cameras["gate"].weather = WEATHERS["fog"]
        urls = []
        console_messages = []
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: console_messages.append(message.text))
        yield SimpleNamespace(daemon=daemon, page=page, urls=urls, console_messages=console_messages)


@pytest.fixture
def overview_page(deployment):
    """The signed-in page that lists both cameras."""
    deployment.page.goto(deployment.daemon.page_url)
    expect(deployment.page.locator(".tile")).to_have_count(2)
    return deployment.page


@pytest.fixture
def gate_page(overview_page):
    overview_page.locator(".tile", has_text="gate").click()
    expect(overview_page.locator("#name")).to_have_text("gate")
    return overview_page


def sign_in(page, text):
    page.get_by_label("The link, or only its token").fill(text)
    click_button(page, "Sign in")


@pytest.mark.parametrize("attribute", ["token", "page_url"])
def test_pasted_token_or_link_signs_in_until_sign_out(deployment, attribute):
    page = deployment.page
    page.goto(deployment.daemon.base_url)
    sign_in(page, "x" * 32)
    expect(page.locator("#sign-in-error")).to_contain_text("not this daemon's token")

    sign_in(page, f" {getattr(deployment.daemon, attribute)} ")
    expect(page.locator(".tile")).to_have_count(2)
    expect(page.locator("#sign-in")).to_be_hidden()

    page.get_by_role("link", name="Sign out").click()
    expect(page.locator("#sign-in")).to_be_visible()
    expect(page.locator(".tile")).to_have_count(0)
    assert page.evaluate("localStorage.length") == 0


def test_week_draws_unknown_time_as_gap_and_is_requested_once(deployment, gate_page):
    gate_page.get_by_label("Week").check()
    expect(gate_page.locator("#period-result")).to_contain_text("The gain is unknown for 2.5 days, mostly at night.")
    expect(gate_page.locator("#period-result")).to_contain_text("+12 points (probably +6 to +18)")
    unknown_positions, estimate_positions, interval_positions = (
        set(gate_page.locator(f"#gain .{name}").evaluate_all(LIST_MARK_POSITIONS_SCRIPT))
        for name in ("unknown", "estimate", "interval")
    )
    assert len(unknown_positions) > 80
    assert len(estimate_positions) > 80
    assert unknown_positions.isdisjoint(estimate_positions)
    assert interval_positions == estimate_positions

    click_button(gate_page, "Pause")  # A change of the camera's state would request the chart again.
    expect(gate_page.locator("#badge")).to_have_text("Paused")
    with gate_page.expect_request("**/api/cameras*"):
        pass
    deployment.urls.clear()
    for _ in range(4):
        with gate_page.expect_request("**/api/cameras*"):
            pass
    assert not [url for url in deployment.urls if "api/history" in url]
    click_button(gate_page, "Resume")
    expect(gate_page.locator("#badge")).not_to_have_text("Paused")


def test_report_opens_styled_without_token_in_any_url(deployment, overview_page):
    page = overview_page
    deployment.urls.clear()
    page.get_by_role("link", name="Open the report").click()
    expect(page.locator("h2")).to_have_text(["gate", ESCAPED_CAMERA_NAME])
    expect(page.locator(".answer").first).to_contain_text("The gain is unknown for 2.5 days")
    expect(page.locator(".answer").first).to_have_css("font-weight", "600")
    assert not [url for url in deployment.urls if deployment.daemon.token in url]
    assert not [message for message in deployment.console_messages if "Content Security Policy" in message]

    with page.expect_download() as download_info:
        click_button(page, "Save")
    assert "<h2>gate</h2>" in Path(download_info.value.path()).read_text()


def test_preview_is_labelled_as_simulation_and_loaded_on_request(gate_page):
    expect(gate_page.locator("#simulation")).to_be_visible()
    assert gate_page.locator("#preview").get_attribute("src") is None

    gate_page.locator("#simulation summary").click()
    expect_image(gate_page.locator("#preview"))
    expect(gate_page.locator("#preview-caption")).to_contain_text("A simulation, not a real frame")


def test_unmeasured_subjects_are_labelled_as_assumed(gate_page):
    expect(gate_page.locator("#subjects")).to_contain_text("Assumed speed")
    expect(gate_page.locator("#paths rect")).to_have_count(0)


def test_pause_all_does_not_shorten_longer_pause(deployment):
    daemon = deployment.daemon
    daemon.send_request("POST", "pause", name="gate", duration_s=DAY_S)
    answer = daemon.send_request("POST", "pause-all", duration_s=HOUR_S).json()["answer"]
    daemon.send_request("POST", "resume-all")
    assert answer.startswith("Paused 1 of 2 cameras.\ngate was already paused, until ")


def test_pause_all_and_resume_all_preserve_restored_camera(deployment, overview_page):
    page = overview_page
    page.get_by_label("How long to pause all cameras").select_option(label="for 8 hours")
    click_button(page, "Pause all")
    expect(page.locator(".tile .badge")).to_have_text(["Paused", "Paused"])
    gate_reason = deployment.daemon.send_request("GET", "cameras").json()[0]["reason"]
    assert re.search(r"until .*\d\d:\d\d", gate_reason)

    deployment.daemon.send_request("POST", "restore", name=ESCAPED_CAMERA_NAME)
    click_button(page, "Pause all")
    expect(page.locator("#all-answer")).to_contain_text(f"{ESCAPED_CAMERA_NAME} was already paused")
    click_button(page, "Resume all")
    expect(page.locator("#all-answer")).to_contain_text(f"Resumed 1 of 2 cameras. {ESCAPED_CAMERA_NAME} stays paused")
    expect(page.locator(".tile .badge")).to_have_text(["Tuned", "Paused"])


def test_unsafe_keep_lists_hazards_and_needs_override(deployment, gate_page):
    """The contrast that suits fog is predicted to clip the image in clear weather."""
    expect(gate_page.locator("#headline")).to_contain_text(re.compile(r"^Tuned.*contrast.*Estimated"))
    click_button(gate_page, "Pause")
    expect(gate_page.locator("#headline")).to_contain_text("Paused, and tuned")
    click_menu_button(gate_page, "Keep these settings…")
    click_button(gate_page, "Keep them")
    expect(gate_page.locator("#keep-hazards li").first).to_contain_text("clip")
    expect(gate_page.get_by_role("button", name="Keep anyway")).to_be_disabled()
    assert "--force" not in gate_page.inner_text("body")

    gate_page.get_by_label("I accept a worse picture").check()
    click_button(gate_page, "Keep anyway")
    expect(gate_page.locator("#answer")).to_contain_text("Kept as your settings")
    expect(gate_page.locator("#controls .changed")).to_have_count(0)


@pytest.mark.parametrize(
    ("method", "path", "query", "expected_text"),
    [
        ("POST", "pause", {"duration_s": "soon"}, "duration_s"),
        ("POST", "pause-all", {"duration_s": "-1"}, "duration_s"),
        ("POST", "lock", {"control": "zoom"}, "choose one of"),
        ("POST", "lock", {}, "control"),
        ("POST", "keep", {"force": "maybe"}, "force"),
        ("GET", "history", {"days": "8"}, "from 1 to 7"),
        ("GET", "report", {"days": "week"}, "from 1 to 7"),
    ],
)
def test_invalid_argument_gets_status_400(deployment, method, path, query, expected_text):
    response = deployment.daemon.send_request(method, path, name="gate", **query)
    assert response.status_code == 400
    assert expected_text in response.json()["error"]


def test_camera_details_include_trend_by_default(deployment):
    trend = deployment.daemon.send_request("GET", "camera", name="gate").json()["trend"]
    assert {"start_s", "end_s", "state", "condition", "gain_points"} <= trend[-1].keys()


@pytest.mark.parametrize(
    ("message", "expected_message"),
    [
        ("It waits until `camtuner resume`.", "It waits until you resume."),
        ("Turn that off, then run `camtuner resume`.", "Turn that off, then press Resume."),
        ("Run `camtuner unlock shutter` to have it tuned.", "Press Unlock to have it tuned."),
        ("`camtuner keep` makes them permanent.", "Keep (under More) makes them permanent."),
        ("To undo this, run `camtuner restore --at 12:00`.", "To undo this, run `camtuner restore --at 12:00`."),
    ],
)
def test_messages_name_buttons_only_where_one_exists(message, expected_message):
    assert replace_commands_with_buttons(message) == expected_message


@pytest.mark.parametrize(
    ("message", "expected_message"),
    [
        ("Run `camtuner resume` to tune again.", "Turn Pause off to tune again."),
        ("It waits until `camtuner resume`.", "It waits until you turn Pause off."),
        ("`camtuner resume` ends that.", "Turning Pause off ends that."),
        ("`camtuner keep` makes them permanent.", "`camtuner keep` makes them permanent."),
    ],
)
def test_mqtt_reason_names_only_entities_of_home_assistant(message, expected_message):
    assert replace_resume_with_switch(message) == expected_message
