"""Helpers that drive Chromium through Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import require_program

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 720}
NO_BACKGROUND_TRAFFIC_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
SUBMIT_FORM_SCRIPT = """url => {
    const form = Object.assign(document.createElement('form'), {method: 'post', action: url});
    document.body.append(form);
    form.submit();
}"""

expect.set_options(timeout=60_000)


@contextmanager
def open_browser_page(size=LAPTOP):
    """Yields a page with the viewport `size`. Fails if a script throws, or if the page requests a non-loopback URL."""
    chromium_path = require_program("chromium")
    script_errors = []
    external_urls = []

    def record_external_request(request):
        """Appends the URL of the browser's `request` to `external_urls`, unless its host is 127.0.0.1."""
        if "//127.0.0.1:" not in request.url:
            external_urls.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=NO_BACKGROUND_TRAFFIC_FLAGS)
        page = browser.new_page(viewport=size)
        page.on("pageerror", lambda error: script_errors.append(error))
        page.on("request", record_external_request)
        yield page
    assert not script_errors
    assert not external_urls


def is_within_viewport_width(page):
    """Returns whether the document fits in the viewport without horizontal scrolling."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def expect_image(locator):
    """Asserts that the `<img>` element at `locator` becomes visible and that its image loads."""
    expect(locator).to_be_visible()
    expect(locator).not_to_have_js_property("naturalWidth", 0)
