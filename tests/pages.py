"""Runs a real daemon with its page, for the tests that drive that page in Chromium."""

import signal
from contextlib import ExitStack, contextmanager

import requests
import yaml
from playwright.sync_api import expect

from camtuner.core.http_server import find_free_port, serve_wsgi
from camtuner.integrations.web.link import ensure_token
from camtuner.store.directory import StateDirectory
from camtuner.tools.demo import DEMO_SENSOR
from tests.daemons import read_until
from tests.support import start_camtuner
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.pedestrians import create_pedestrians
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import create_vapix_app

POLL_INTERVAL_S = 0.3
WALKING_SPEED_HEIGHTS_PER_S = 1.2


class PageDaemon:
    """A `camtuner run` process with the shipped models, which can be restarted with the same state and page link."""

    def __init__(self, directory, camera_entries, stack):
        """Writes the configuration for `camera_entries` in `directory`. Closing `stack` kills the process."""
        listen_port = find_free_port()
        config = {
            "state_dir": "state",
            "interval_s": POLL_INTERVAL_S,
            "listen": listen_port,
            "defaults": {"writes_per_day": 2000, "settle_s": 0.2},
            "cameras": camera_entries,
        }
        self.config_path = directory / "camtuner.yaml"
        self.config_path.write_text(yaml.safe_dump(config))
        self.state_directory = directory / "state"
        self.state_directory.mkdir(exist_ok=True)
        self.token = ensure_token(StateDirectory(self.state_directory))
        self.base_url = f"http://127.0.0.1:{listen_port}/"
        self.page_url = f"{self.base_url}#{self.token}"
        self.process = None
        self._stack = stack

    def start(self):
        """Starts the process, and waits until it serves the page."""
        self.process = self._stack.enter_context(start_camtuner("run", "--config", self.config_path))
        read_until(self.process, "The page is at")

    def restart(self):
        """Stops the process cleanly, which restores the cameras, and starts another."""
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=60)
        self.start()

    def send_request(self, method, path, **query):
        """Returns the response to an authorized request for `api/<path>`."""
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.request(method, f"{self.base_url}api/{path}", params=query, headers=headers, timeout=70)


@contextmanager
def serve_cameras(directory, cameras_by_name, **camera_options):
    """Serves each virtual camera over VAPIX, and yields a `PageDaemon` for them that is not started yet."""
    with ExitStack() as stack:
        entries = []
        for name, camera in cameras_by_name.items():
            port = stack.enter_context(serve_wsgi(create_vapix_app(camera)))
            entries.append({"name": name, "url": f"http://127.0.0.1:{port}", **camera_options})
        yield PageDaemon(directory, entries, stack)


def create_night_camera(footage):
    """Returns a virtual camera at night, whose long shutter time blurs three pedestrians."""
    pedestrians = create_pedestrians(footage.width, footage.height, WALKING_SPEED_HEIGHTS_PER_S)
    return VirtualCamera(footage, WEATHERS["night"], sensor=DEMO_SENSOR, sprites=pedestrians)


def click_button(page, name):
    """Clicks the button whose accessible name is exactly `name`, once it is enabled."""
    button = page.get_by_role("button", name=name, exact=True)
    expect(button).to_be_enabled()
    button.click()


def click_menu_button(page, name):
    """Opens the menu "More", and clicks its button `name`."""
    page.locator("#menu summary").click()
    click_button(page, name)
