"""Tests the page in Chromium while a daemon tunes a camera at night, with pedestrians.

The tests run in order, and share one daemon and one browser.
"""

import re
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import cv2
import pytest
from playwright.sync_api import expect

from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.core.times import HOUR_S, format_timestamp
from tests.browser import LAPTOP, PHONE, expect_image, is_within_viewport_width, open_browser_page
from tests.pages import click_button, click_menu_button, create_night_camera, serve_cameras

TIME_PATTERN = r"\d\d:\d\d:\d\d"
SHUTTER_CHANGE_PATTERN = re.compile(r"shutter 1/6 to 1/\d+ s")
BASELINE_SHUTTER_S = pytest.approx(1 / 6, rel=1e-3)
FREEZE_TIMEOUT_MS = 6000
"""Three polls and a refresh of the page take 2 s. The rest is a margin for a busy machine."""


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, static_footage):
    """A daemon that starts in observe mode and may change only the shutter, its camera, and a browser on its page."""
    directory = tmp_path_factory.mktemp("night")
    camera = create_night_camera(static_footage)
    original_capture = camera.capture
    captures = []

    def record_capture():
        image = original_capture()
        captures.append(SimpleNamespace(thumbnail=create_thumbnail(image), exposure=camera.exposure))
        return image

    camera.capture = record_capture
    locked_controls = ["brightness", "contrast", "colour", "sharpness", "gain", "exposure", "wdr", "defog", "denoise"]
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        serve_cameras(directory, {"gate": camera}, mode="observe", locked=locked_controls) as daemon,
        open_browser_page() as page,
    ):
        monkeypatch.setenv("XDG_STATE_HOME", str(directory))
        daemon.start()
        page.goto(daemon.page_url)
        yield SimpleNamespace(daemon=daemon, camera=camera, captures=captures, page=page)


@pytest.fixture
def page(deployment):
    return deployment.page


@pytest.fixture
def tuned_page(page):
    """The page, once it shows the tuned shutter with its gain."""
    expect(page.locator("#headline")).to_contain_text(re.compile(r"^Tuned for night.*Estimated \+\d"))
    return page


def save_frame(page, side):
    """Clicks Save under the frame of `side`, which is "before" or "after", and returns the download."""
    expect_image(page.locator(f"#{side}"))
    with page.expect_download() as download_info:
        click_button(page, f"Save the frame from {side}")
    return download_info.value


def create_thumbnail(image):
    return cv2.resize(image, (80, 34), interpolation=cv2.INTER_AREA)


def find_source_capture(captures, download):
    """Returns the capture that differs least from the saved frame `download`. The pedestrians' positions decide it."""
    thumbnail = create_thumbnail(decode_jpeg(Path(download.path()).read_bytes()))
    return min(captures, key=lambda capture: cv2.norm(capture.thumbnail, thumbnail))


def test_observe_mode_labels_shutter_as_untested_prediction(page):
    expect(page.locator("#badge")).to_have_text("Observing")
    expect(page.locator("#recommendations")).to_contain_text("Untested prediction")
    expect(page.locator("#comparison")).to_be_hidden()


def test_untuned_camera_claims_no_normal_light_and_asks_for_no_audit(page):
    expect(page.locator("#reason")).to_contain_text("Would try")
    assert "normal light" not in page.inner_text("#headline")
    expect(page.locator("#measured")).to_be_hidden()


def test_start_tuning_shows_trial_only_until_it_is_evaluated(deployment, page):
    camera = deployment.camera
    original_capture = camera.capture
    is_trial_released = threading.Event()

    def capture_after_release():
        if camera.exposure.shutter_s != BASELINE_SHUTTER_S:
            is_trial_released.wait(timeout=60)
        return original_capture()

    with patch.object(camera, "capture", capture_after_release):
        click_button(page, "Start tuning")
        try:
            expect(page.locator("#badge")).to_have_text("Trying a change")
            expect(page.locator("#headline")).not_to_contain_text("Estimated")
        finally:
            is_trial_released.set()
    expect(page.locator("#badge")).to_have_text("Tuned")
    expect(page.get_by_role("button", name="Start tuning")).to_be_hidden()


@pytest.mark.parametrize("viewport", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_first_screen_shows_change_gain_cost_and_before_frame(tuned_page, viewport):
    tuned_page.set_viewport_size(viewport)
    headline = tuned_page.locator("#headline")
    expect(headline).to_contain_text(SHUTTER_CHANGE_PATTERN)
    expect(headline).to_contain_text(re.compile(r"\(probably [+-]\d+ to \+\d+\)\. Video is about"))
    expect(tuned_page.locator("#measured")).to_be_in_viewport()
    expect(tuned_page.locator("#before")).to_be_in_viewport()
    assert is_within_viewport_width(tuned_page)


def test_shutter_only_change_has_labelled_real_frames_and_no_simulation(tuned_page):
    before_pattern = rf"Before, {TIME_PATTERN}\. A real frame at night, with your settings: shutter 1/6 s\."
    after_pattern = rf"After, {TIME_PATTERN}\. A real frame at night, tuned: shutter 1/\d+ s\."
    expect(tuned_page.locator("[data-side=before]")).to_contain_text(re.compile(before_pattern))
    expect(tuned_page.locator("[data-side=after]")).to_contain_text(re.compile(after_pattern))
    expect(tuned_page.locator("#simulation")).to_be_hidden()


def test_saved_frames_were_captured_before_and_after_write(deployment, tuned_page):
    """An image that is computed from the tuned frame would have the pedestrians where that frame has them."""
    before_download = save_frame(tuned_page, "before")
    after_download = save_frame(tuned_page, "after")
    assert re.fullmatch(r"gate before \d\d-\d\d-\d\d\.jpg", before_download.suggested_filename)
    assert find_source_capture(deployment.captures, before_download).exposure.shutter_s == BASELINE_SHUTTER_S
    assert find_source_capture(deployment.captures, after_download).exposure.shutter_s != BASELINE_SHUTTER_S
    state_files = [path for path in deployment.daemon.state_directory.rglob("*") if path.is_file()]
    assert not any(b"JFIF" in path.read_bytes() for path in state_files)


def test_enlarged_frame_fills_viewport_until_escape(tuned_page):
    click_button(tuned_page, "Enlarge the frame from before")
    assert tuned_page.locator("#before").bounding_box()["width"] > 0.9 * LAPTOP["width"]
    expect(tuned_page.get_by_role("dialog")).to_contain_text("with your settings")

    tuned_page.keyboard.press("Escape")
    expect(tuned_page.locator("#comparison #before")).to_be_visible()
    expect(tuned_page.get_by_label("Enlarge the frame from before")).to_be_focused()


def test_enlarged_frame_is_larger_on_phone(tuned_page):
    tuned_page.set_viewport_size(PHONE)
    click_button(tuned_page, "Enlarge the frame from before")
    frame_width_px = tuned_page.locator("#before").bounding_box()["width"]
    click_button(tuned_page, "Close")
    tuned_page.set_viewport_size(LAPTOP)
    assert frame_width_px > 2 * PHONE["width"]


def test_learning_panel_includes_shutter(tuned_page):
    night_entry = tuned_page.locator("#recommendations li", has_text="At night")
    expect(night_entry).to_contain_text(SHUTTER_CHANGE_PATTERN)
    expect(night_entry).to_contain_text(re.compile(r"Estimated gain: \+\d.*Video size: about"))


def test_subjects_panel_shows_measurements_and_shades_paths(tuned_page):
    expect(tuned_page.locator("#subjects")).to_contain_text("People: measured")
    expect(tuned_page.locator("#subjects")).to_contain_text(re.compile(r"Typical speed: (0\.9\d?|1(\.[1-5])?) times"))
    expect(tuned_page.locator("#subjects")).to_contain_text(re.compile(r"Typical size: \d+ pixels tall"))
    expect(tuned_page.locator("#paths rect").first).to_be_visible()

    tuned_page.get_by_label("Shade where they pass").uncheck()
    expect(tuned_page.locator("#paths")).to_be_hidden()


def test_frozen_feed_is_not_called_live(deployment, page):
    expect(page.locator("#live-caption")).to_contain_text("Live")
    frozen_image = deployment.camera.capture()
    with patch.object(deployment.camera, "capture", lambda: frozen_image):
        expect(page.locator("#live-caption")).to_contain_text("Not live", timeout=FREEZE_TIMEOUT_MS)
        expect(page.locator("#feed-warning")).to_contain_text("no new picture since", timeout=FREEZE_TIMEOUT_MS)
    expect(page.locator("#live-caption")).to_contain_text("Live")
    expect(page.locator("#feed-warning")).to_be_hidden()


def test_timed_pause_shows_its_end_until_resume(deployment, tuned_page):
    with tuned_page.expect_response("**/api/pause*"):
        click_menu_button(tuned_page, "Pause for")
    now_s = deployment.daemon.send_request("GET", "camera", name="gate").json()["now_s"]
    end_times = [format_timestamp(now_s + HOUR_S - delay_s, with_date=True) for delay_s in (0, 30)]
    expect(tuned_page.locator("#reason")).to_contain_text(re.compile(f"until ({'|'.join(end_times)})"))
    expect(tuned_page.locator("#reason code")).to_have_count(0)
    assert tuned_page.locator("#answer").is_hidden()  # It would repeat the reason.

    click_button(tuned_page, "Resume")
    expect(tuned_page.locator("#badge")).not_to_have_text("Paused")
    assert "paused" not in tuned_page.inner_text("#reason")


def test_restart_during_pause_announces_restored_settings(deployment, tuned_page):
    click_button(tuned_page, "Pause")
    expect(tuned_page.locator("#headline")).to_contain_text("Paused, and tuned")

    deployment.daemon.restart()
    expect(tuned_page.locator("#headline")).to_contain_text("Paused: it has your settings")
    expect(tuned_page.locator("#reason")).to_contain_text(re.compile(r"went back to yours on .* restarted"))
    expect(tuned_page.locator("#comparison")).to_be_hidden()
    click_button(tuned_page, "Resume")


def test_lock_restores_shutter_until_unlock(deployment, tuned_page):
    expect(tuned_page.locator("#controls tr", has_text="gain")).to_contain_text("Locked in the configuration")
    expect(tuned_page.get_by_role("button", name="lock sensor gain")).to_have_count(0)

    click_button(tuned_page, "Lock shutter")
    expect(tuned_page.locator("#badge")).to_have_text("Your settings")
    expect(tuned_page.locator("#notes")).to_contain_text("shutter")
    expect(tuned_page.locator("#notes code")).to_have_count(0)
    assert deployment.camera.exposure.shutter_s == BASELINE_SHUTTER_S

    click_button(tuned_page, "Unlock shutter")
    expect(tuned_page.locator("#notes")).to_be_empty()


def test_observe_restores_baseline(deployment, tuned_page):
    click_menu_button(tuned_page, "Only observe")
    expect(tuned_page.locator("#badge")).to_have_text("Observing")
    assert deployment.camera.exposure.shutter_s == BASELINE_SHUTTER_S
    click_button(tuned_page, "Start tuning")


def test_keep_changes_baseline_only_after_confirmation(deployment, tuned_page):
    baseline_cell = tuned_page.locator("#controls tr", has_text="shutter").locator("td").nth(1)
    click_menu_button(tuned_page, "Keep these settings…")
    expect(tuned_page.get_by_role("dialog")).to_contain_text(SHUTTER_CHANGE_PATTERN)
    click_button(tuned_page, "Cancel")
    assert deployment.daemon.send_request("GET", "cameras").json()[0]["owner"]["shutter"] == "1/6 s"

    click_menu_button(tuned_page, "Keep these settings…")
    click_button(tuned_page, "Keep them")
    expect(tuned_page.locator("#answer")).to_contain_text("Kept as your settings")
    expect(baseline_cell).not_to_have_text("1/6 s")
    expect(tuned_page.get_by_role("dialog")).to_be_hidden()
    assert deployment.camera.exposure.shutter_s != BASELINE_SHUTTER_S
