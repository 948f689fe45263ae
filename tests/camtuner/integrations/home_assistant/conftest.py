"""Fixtures that start `camtuner add-on` as the Supervisor would, with loopback addresses."""

import json

import pytest

from camtuner.core.http_server import find_free_port
from tests.home_assistant import PROXY_ADDRESS, SUPERVISOR_TOKEN, serve_supervisor
from tests.support import PASSWORD


class AddOn:
    """The directories, options and command line of an installed add-on."""

    def __init__(self, directory, supervisor):
        """Creates empty data and configuration directories in `directory`, and saves the default options."""
        self.supervisor = supervisor
        self.data_directory = directory / "data"
        self.config_path = directory / "config/camtuner.yaml"
        self.ingress_port = find_free_port()
        self.data_directory.mkdir()
        self.config_path.parent.mkdir()
        self.save_options()
        self.arguments = (
            "add-on",
            f"--config={self.config_path}",
            f"--data-dir={self.data_directory}",
            f"--supervisor=127.0.0.1:{supervisor.server_address[1]}",
            f"--ingress-listen=127.0.0.1:{self.ingress_port}",
            f"--ingress-proxy={PROXY_ADDRESS}",
        )

    def save_options(self, **options):
        """Replaces `options.json` by `options`."""
        (self.data_directory / "options.json").write_text(json.dumps(options))

    def save_config(self, *cameras, **top_level_keys):
        """Writes a configuration file with the entries `cameras`, and a state directory in the data directory."""
        config = {"state_dir": str(self.data_directory / "state"), "interval_s": 0.1, "cameras": cameras}
        self.config_path.write_text(json.dumps(config | top_level_keys))


@pytest.fixture
def supervisor():
    """A stand-in for the Supervisor's API on a loopback port. It has no broker until `mqtt_service` is set."""
    with serve_supervisor() as server:
        yield server


@pytest.fixture
def add_on(tmp_path, supervisor, monkeypatch):
    """A newly installed add-on."""
    monkeypatch.setenv("SUPERVISOR_TOKEN", SUPERVISOR_TOKEN)
    monkeypatch.delenv("SUPERVISOR_SOCKET", raising=False)
    return AddOn(tmp_path, supervisor)


@pytest.fixture
def camera_entry(camera_url, monkeypatch):
    """The configuration entry of `foggy_camera`."""
    monkeypatch.setenv("GATE_PASSWORD", PASSWORD)
    login_keys = {"username": "operator", "password_env": "GATE_PASSWORD"}
    return {"name": "gate", "url": camera_url, "settle_s": 0.05, **login_keys}
