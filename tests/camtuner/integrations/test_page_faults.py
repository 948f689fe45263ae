"""Tests the web page during failures. The tests run in order, and share one daemon and one browser."""

import json
import re
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests
import yaml
from playwright.sync_api import expect
from werkzeug import Response

from camtuner.core.http_server import find_free_port, serve_wsgi
from tests.browser import PHONE, expect_image, open_browser_page
from tests.support import run_camtuner, start_camtuner
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import create_vapix_app


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, static_footage):
    """A daemon with one virtual camera, and a browser for its page.

    Setting `failing_path` makes the camera fail each request whose path contains that text.
    """
    config_path = tmp_path_factory.mktemp("page") / "camtuner.yaml"
    listen_port = find_free_port()
    camera_app = create_vapix_app(VirtualCamera(static_footage, WEATHERS["fog"]))

    def handle_camera_request(environ, start_response):
        """Responds with HTTP 503 if the path contains `failing_path`, and otherwise as the virtual camera."""
        should_fail = deployment.failing_path and deployment.failing_path in environ["PATH_INFO"]
        app = Response(status=503) if should_fail else camera_app
        return app(environ, start_response)

    def write_config(*camera_names):
        """Writes the daemon's configuration file, with only the cameras in `camera_names`."""
        cameras = [
            {"name": name, "url": f"http://127.0.0.1:{camera_ports[name]}", "settle_s": 0.05} for name in camera_names
        ]
        config = {
            "state_dir": "state",
            "interval_s": 0.3,
            "listen": listen_port,
            "defaults": {"writes_per_day": 2000},
            "cameras": cameras,
        }
        config_path.write_text(yaml.safe_dump(config))

    deployment = SimpleNamespace(failing_path="", write_config=write_config)
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(config_path.parent))
        camera_ports = {"gate": stack.enter_context(serve_wsgi(handle_camera_request)), "yard": find_free_port()}
        write_config("gate")
        deployment.daemon = stack.enter_context(start_camtuner("run", "--config", config_path))
        deployment.daemon.stdout.readline()
        deployment.page_url = json.loads(run_camtuner("status", "--config", config_path, "--json").stdout)["page"]
        deployment.base_url = deployment.page_url.partition("#")[0]
        deployment.page = stack.enter_context(open_browser_page(PHONE))
        yield deployment


@pytest.fixture
def page(deployment):
    """The shared browser page, showing a live image from a camera that has no injected fault."""
    deployment.failing_path = ""
    deployment.page.goto(deployment.page_url)
    expect(deployment.page.locator("#live-caption")).to_contain_text("Live")
    return deployment.page


def click_button(page, button_name, expected_message):
    """Clicks the button `button_name`, and waits until the page displays `expected_message` as the result."""
    page.get_by_role("button", name=button_name).click()
    expect(page.locator("#answer")).to_contain_text(expected_message)


def test_offline_restore_displays_pending_message_until_camera_recovers(deployment, page):
    expect(page.locator("#headline")).to_contain_text("Estimated +")
    deployment.failing_path = "cgi"
    expect(page.locator("#badge")).to_have_text("Needs attention")
    click_button(page, "Pause", "It keeps its present settings")
    click_button(page, "Restore", "gives your settings back as soon as it can")

    deployment.failing_path = ""
    expect(page.locator("#headline")).to_contain_text("Paused: it has your settings")
    expect(page.locator("#answer")).to_be_hidden()


def test_snapshot_failure_marks_restored_camera_not_live_and_unhealthy(deployment, page):
    click_button(page, "Restore", "leaves this camera alone until you resume")
    deployment.failing_path = "image.cgi"
    expect(page.locator("#live-caption")).to_contain_text("Not live")
    assert requests.get(f"{deployment.base_url}healthz").status_code == 503
    assert 'camtuner_camera_up{camera="gate"} 0' in requests.get(f"{deployment.base_url}metrics").text


def test_failed_image_fetch_preserves_caption_timestamp(page):
    page.route("**/api/live*", lambda route: route.abort())
    expect(page.locator("#live-caption")).to_contain_text("Not live")
    caption = page.inner_text("#live-caption")
    with page.expect_request("**/api/live*"):
        page.wait_for_timeout(1500)
    assert page.inner_text("#live-caption") == caption
    page.unroute("**/api/live*")


def test_page_ignores_stale_url_token_and_hides_data_after_revocation(deployment, page):
    """A wrong token in the URL does not replace the valid stored one. Once the stored token is invalid, the page hides
    its data and image, and refers to `camtuner status`.
    """
    page.goto("about:blank")
    page.goto(f"{deployment.base_url}#{'x' * 32}")
    expect_image(page.locator("#live"))

    page.evaluate("localStorage.setItem('camtuner token', 'revoked')")
    expect(page.locator("#notice code")).to_have_text("camtuner status")
    expect(page.locator("main")).to_be_hidden()
    assert page.locator("#live").get_attribute("src") is None


def test_unresponsive_daemon_displays_notice_and_marks_data_stale(deployment, page):
    """While the daemon is suspended, the page shows a notice, marks the state and image as stale, and disables Restore.
    The notice is visible even if the page is scrolled down on a phone, and disappears when the daemon resumes.
    """
    page.locator("#decisions").scroll_into_view_if_needed()
    deployment.daemon.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#notice")).to_be_in_viewport()
        expect(page.locator("#badge")).to_have_text("Not known")
        expect(page.locator("#live-caption")).to_contain_text(re.compile(r"Not live: last picture, \d\d:\d\d:\d\d$"))
        expect(page.get_by_role("button", name="Restore")).to_be_disabled()
    finally:
        deployment.daemon.send_signal(signal.SIGCONT)
    expect(page.locator("#notice")).to_be_hidden()


def test_removed_camera_page_has_no_buttons(deployment, page):
    """After a reload removes a camera, its page says so and has no buttons. The page must not switch to the remaining
    camera, since a click would then control the wrong one.
    """
    deployment.write_config("yard")
    deployment.daemon.send_signal(signal.SIGHUP)
    expect(page.locator("#gone")).to_contain_text("no camera “gate”")
    expect(page.get_by_role("button")).to_have_count(0)
