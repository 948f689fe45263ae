"""Tests the web page in Chromium."""

import json
import re
from contextlib import ExitStack

import pytest
import requests
import yaml
from playwright.sync_api import expect
from werkzeug import Response

from camtuner.core.http_server import find_free_port, serve_wsgi
from tests.browser import PHONE, SUBMIT_FORM_SCRIPT, expect_image, is_within_viewport_width, open_browser_page
from tests.daemons import read_until
from tests.support import run_camtuner, start_camtuner
from virtual_camera.camera import VirtualCamera
from virtual_camera.server.apps import create_vapix_app

SPECIAL_CAMERA_NAMES = ["<b>`x`", "a&b/c?#\"'", "w" * 64]
"""Names that need HTML escaping, URL escaping and line wrapping, respectively."""


def fetch_status(config_path):
    """Returns the parsed output of `camtuner status --json`."""
    return json.loads(run_camtuner("status", "--config", config_path, "--json").stdout)


def read_page_url(process):
    """Reads the output of `process` until a line contains an HTTP URL, and returns that URL."""
    matches = (re.search(r"http://\S+", line) for line in process.stdout)
    return next(match[0] for match in matches if match)


def test_demo_page_displays_tuning_and_executes_commands(tmp_path, static_footage):
    """The demo's web page requires its token, shows the tuning state, charts and live image, and its Restore, Resume
    and Pause buttons work.
    """
    options = ("--duration", 3600, "--light", "fog", "--footage", static_footage.path, "--analytics", "car")
    with open_browser_page() as page, start_camtuner("demo", *options, "--output", tmp_path) as demo_process:
        page_url = read_page_url(demo_process)
        config_path = tmp_path / "demo.yaml"
        # Polling `camtuner status` would not suffice: it reports `running` before the web server listens.
        read_until(demo_process, "demo: saved")
        url_without_token = page_url.partition("#")[0]
        page.goto(url_without_token)
        expect(page.get_by_role("alert").first).to_contain_text("needs its token")
        expect(page.locator("#camera")).to_be_hidden()

        page.goto(page_url)
        headline_pattern = re.compile(r"Tuned for fog since \d\d:\d\d: .*Estimated \+\d")
        expect(page.locator("#headline")).to_contain_text(headline_pattern)
        expect(page.locator("#measured")).to_contain_text("Not measured yet")
        expect(page.locator("#decisions")).to_contain_text("On fresh frames the estimate is")
        expect(page.locator("#light option").first).to_contain_text("Now (fog): ")
        expect(page.locator("#lesson")).to_contain_text("contrast 50 to")
        expect(page.locator("#map .best")).to_be_visible()
        expect(page.locator("#gain rect.tuned").first).to_be_attached()
        expect_image(page.locator("#live"))
        assert "#" not in page.url
        # The text has no Markdown backticks, 12-hour times or locale-dependent dates.
        assert not re.search(r"`|\d [AP]M|\d+/\d+/\d+", page.inner_text("body"))

        page.get_by_role("button", name="Restore").press("Enter")
        expect(page.locator("#headline")).to_contain_text("Paused: it has your settings")
        expect(page.get_by_role("button", name="Restore")).to_be_focused()
        assert not fetch_status(config_path)["cameras"][0]["restore_owed"]

        page.reload()
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#badge")).to_have_text("Tuned")
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#badge")).to_have_text("Paused")


@pytest.fixture
def twelve_camera_page_url(tmp_path, small_footage):
    """The page URL, including the token, of a daemon with twelve cameras. The last camera is offline."""
    with ExitStack() as stack:
        ports = [stack.enter_context(serve_wsgi(create_vapix_app(VirtualCamera(small_footage)))) for _ in range(11)]
        names = [*SPECIAL_CAMERA_NAMES, *(f"door {index}" for index in range(8)), "offline"]
        cameras = [
            {"name": name, "url": f"http://127.0.0.1:{port}", "mode": "observe"}
            for name, port in zip(names, [*ports, find_free_port()], strict=True)
        ]
        config_path = tmp_path / "camtuner.yaml"
        config_path.write_text(yaml.safe_dump({"state_dir": "state", "listen": find_free_port(), "cameras": cameras}))
        daemon = stack.enter_context(start_camtuner("run", "--config", config_path))
        assert "The page is at" in daemon.stdout.readline()
        yield fetch_status(config_path)["page"]


def test_camera_grid_fits_phone_viewport_and_escapes_names(twelve_camera_page_url):
    """Also covers the offline camera's tile and health report, and the rejection of a cross-site request."""
    base_url = twelve_camera_page_url.partition("#")[0]
    with open_browser_page(PHONE) as page:
        page.goto(twelve_camera_page_url)
        expect(page.locator(".tile")).to_have_count(12)
        expect(page.locator(".tile").first).to_contain_text("Cannot reach")
        expect(page.locator("#tally")).to_contain_text("1 failing")
        assert is_within_viewport_width(page)

        for tile_index, name in enumerate(SPECIAL_CAMERA_NAMES, start=1):
            expect(page.locator(".tile h2").nth(tile_index)).to_have_text(name)
            expect_image(page.locator(".tile img").nth(tile_index))
            page.locator(".tile").nth(tile_index).click()
            expect(page.locator("h1")).to_have_text(name)
            expect_image(page.locator("#live"))
            assert page.locator("h1 *").count() == 0
            assert is_within_viewport_width(page)
            page.get_by_text("All cameras").click()

        page.locator(".tile").first.click()
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#answer")).to_contain_text("Not paused, since it has never been reached")

        # A page from another origin submits a form, in the same browser that stores the token.
        with serve_wsgi(Response("<p>Elsewhere", mimetype="text/html")) as port:
            page.goto(f"http://127.0.0.1:{port}/")
            with page.expect_response(re.compile("api/pause")) as response_info:
                page.evaluate(SUBMIT_FORM_SCRIPT, f"{base_url}api/pause?name=door+0")
        assert response_info.value.status == 401
    assert requests.get(f"{base_url}healthz").json() == {"healthy": False, "failing": ["offline"]}
