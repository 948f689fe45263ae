"""Tests the page's access control for ingress, and the page in Chromium behind a stand-in for the proxy."""

from ipaddress import ip_address

import pytest
from playwright.sync_api import expect
from werkzeug import Response

from camtuner.core.http_server import serve_wsgi
from camtuner.integrations.web.ingress import REQUEST_HEADER, IngressApplication
from camtuner.integrations.web.page import INDEX_PATH
from tests.browser import SUBMIT_FORM_SCRIPT, expect_image, open_browser_page
from tests.daemons import read_until
from tests.home_assistant import INGRESS_PREFIX, PROXY_ADDRESS, send_proxy_request, serve_ingress_proxy
from tests.support import start_camtuner

PAGE_HEADERS = {REQUEST_HEADER: "1"}


@pytest.fixture(scope="module")
def ingress_port():
    """The loopback port of an `IngressApplication` whose only route is `POST /api/pause`."""
    routes = {("POST", "/api/pause"): lambda _: Response("Paused.")}
    with serve_wsgi(IngressApplication(INDEX_PATH, routes, ip_address(PROXY_ADDRESS))) as port:
        yield port


@pytest.mark.parametrize(("method", "path"), [("GET", "/"), ("POST", "/api/pause")])
def test_ingress_rejects_other_peer(ingress_port, method, path):
    headers = PAGE_HEADERS | {"X-Forwarded-For": PROXY_ADDRESS}
    assert send_proxy_request(ingress_port, method, path, headers, "127.0.0.1").status_code == 403


@pytest.mark.parametrize(
    ("method", "headers", "expected_status"),
    [
        ("POST", PAGE_HEADERS, 200),
        ("POST", PAGE_HEADERS | {"Sec-Fetch-Site": "same-origin"}, 200),
        ("POST", PAGE_HEADERS | {"Sec-Fetch-Site": "same-site"}, 403),
        ("POST", {}, 403),
        ("OPTIONS", {"Access-Control-Request-Headers": REQUEST_HEADER}, 403),
    ],
)
def test_ingress_accepts_only_same_origin_commands(ingress_port, method, headers, expected_status):
    assert send_proxy_request(ingress_port, method, "/api/pause", headers).status_code == expected_status


def test_ingress_allows_only_same_origin_frames(ingress_port):
    response = send_proxy_request(ingress_port, "GET", "/", {})
    assert response.headers["Content-Security-Policy"].endswith("frame-ancestors 'self'")


def test_page_works_in_iframe_without_token(add_on, camera_entry, foggy_camera):
    """Also covers a command from another origin, which carries the session cookie, and an expired session."""
    baseline_settings = foggy_camera.settings
    add_on.save_config(camera_entry)
    with (
        start_camtuner(*add_on.arguments) as process,
        serve_ingress_proxy(add_on.ingress_port) as home_assistant_url,
        serve_wsgi(Response("<p>Another origin", mimetype="text/html")) as other_port,
        open_browser_page() as page,
    ):
        read_until(process, "gate: kept")
        page.goto(home_assistant_url)
        frame = page.frame_locator("iframe")
        expect(frame.locator("#badge")).to_have_text("Tuned")
        expect_image(frame.locator("#live"))

        page.goto(f"http://127.0.0.1:{other_port}/")
        with page.expect_navigation() as response_info:
            page.evaluate(SUBMIT_FORM_SCRIPT, f"{home_assistant_url}{INGRESS_PREFIX}/api/restore?name=gate")
        assert response_info.value.status == 403

        page.goto(home_assistant_url)
        frame.get_by_role("link", name="camtuner").click()
        frame.get_by_role("button", name="Restore").click()
        expect(frame.locator("#headline")).to_contain_text("Paused: it has your settings")
        assert foggy_camera.settings == baseline_settings

        expect(frame.get_by_role("link", name="Sign out")).to_be_hidden()
        frame.locator("#menu summary").click()
        frame.get_by_role("link", name="Open the report").click()
        expect(frame.locator(".answer")).to_contain_text("Tuned for")
        frame.get_by_role("link", name="Back").click()
        expect(frame.locator("#badge")).to_have_text("Paused")

        page.context.clear_cookies()
        expect(frame.locator("#notice")).to_contain_text("Your login has expired")
        expect(frame.locator("#sign-in")).to_be_hidden()
