"""Tests the client of the Supervisor's API, and the default `mqtt` section that it provides."""

import tempfile
from pathlib import Path

import pytest

from camtuner.config.loading import load_config
from camtuner.config.secrets import read_login_password
from camtuner.core.http_server import find_free_port
from camtuner.integrations.home_assistant.supervisor import SupervisorApi, SupervisorError, create_mqtt_environment
from tests.home_assistant import SUPERVISOR_TOKEN, serve_supervisor
from tests.support import PASSWORD

SERVICE = {"host": "127.0.0.1", "port": 18830, "ssl": False, "username": "addons", "password": PASSWORD}


def create_api(supervisor, token=SUPERVISOR_TOKEN, socket_path=None):
    """Returns a client of the stand-in `supervisor`."""
    return SupervisorApi(*supervisor.server_address, token, socket_path)


@pytest.fixture
def load_mqtt_section(add_on, monkeypatch):
    """A function that registers `service` with the Supervisor, and returns the `mqtt` section that takes effect."""

    def load_section(service, **top_level_keys):
        """Returns the `MqttConfig` for a file with `top_level_keys`."""
        add_on.supervisor.mqtt_service = service
        for name, value in create_mqtt_environment(create_api(add_on.supervisor).fetch_mqtt_service()).items():
            monkeypatch.setenv(name, value)
        add_on.save_config({"name": "gate", "url": "http://127.0.0.1:9"}, **top_level_keys)
        return load_config(add_on.config_path).mqtt

    return load_section


def test_service_supplies_default_login(add_on, load_mqtt_section):
    section = load_mqtt_section(SERVICE)
    assert section.username == "addons"
    assert read_login_password(section, "`mqtt`", add_on.config_path) == PASSWORD


@pytest.mark.parametrize(
    ("service", "expected_url"),
    [
        ({"host": "127.0.0.1", "port": 18830}, "mqtt://127.0.0.1:18830"),
        (SERVICE | {"port": "18831", "ssl": True}, "mqtts://127.0.0.1:18831"),
        (SERVICE | {"host": "::1"}, "mqtt://[::1]:18830"),
    ],
)
def test_service_supplies_default_url(load_mqtt_section, service, expected_url):
    assert load_mqtt_section(service).url == expected_url


def test_user_section_overrides_service(load_mqtt_section):
    section = load_mqtt_section(SERVICE, mqtt={"url": "mqtt://127.0.0.1:18832"})
    assert section.url == "mqtt://127.0.0.1:18832"
    assert section.username is None


def test_api_prefers_unix_socket(supervisor):
    # The path of `tmp_path` can exceed the maximum length of a socket's address.
    with tempfile.TemporaryDirectory() as directory, serve_supervisor(Path(directory, "api")) as socket_server:
        socket_server.mqtt_service = SERVICE
        service = create_api(supervisor, socket_path=Path(directory, "api")).fetch_mqtt_service()
    assert service.port == SERVICE["port"]


def test_api_uses_tcp_if_socket_is_missing(supervisor, tmp_path):
    supervisor.mqtt_service = SERVICE
    assert create_api(supervisor, socket_path=tmp_path / "api").fetch_mqtt_service().port == SERVICE["port"]


@pytest.mark.parametrize(
    ("service", "token", "expected_message"),
    [
        (None, SUPERVISOR_TOKEN, "No add-on provides"),
        (SERVICE, "expired", "HTTP 403"),
        (SERVICE, None, "SUPERVISOR_TOKEN"),
        ({"password": PASSWORD}, SUPERVISOR_TOKEN, "malformed"),
        (SERVICE | {"host": "two words"}, SUPERVISOR_TOKEN, "invalid host"),
    ],
)
def test_api_error_names_cause_without_password(supervisor, service, token, expected_message):
    supervisor.mqtt_service = service
    with pytest.raises(SupervisorError, match=expected_message) as error_info:
        create_mqtt_environment(create_api(supervisor, token).fetch_mqtt_service())
    assert PASSWORD not in str(error_info.value)


def test_api_reports_refused_connection():
    with pytest.raises(SupervisorError, match="Connection refused"):
        SupervisorApi("127.0.0.1", find_free_port(), SUPERVISOR_TOKEN, None).fetch_mqtt_service()
