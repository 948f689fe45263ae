"""Tests the add-on's start: the first configuration, the state directory, and the option `command`."""

import re
from contextlib import closing

import pytest

from camtuner.config.loading import load_config, read_restore_config
from camtuner.config.secrets import read_login_password
from camtuner.core.clock import SystemClock
from camtuner.core.errors import InvalidInputError
from camtuner.core.http_server import find_free_port
from camtuner.guard.commands import Guard
from camtuner.integrations.home_assistant.commands import parse_command, record_command
from camtuner.integrations.home_assistant.files import AddOnFiles
from camtuner.store import Store
from tests.daemons import read_until
from tests.endurance.axis import AUTHENTICATION_OPTIONS, serve_axis_camera
from tests.endurance.toy import BASELINE_VALUES, ToyCamera
from tests.frigate import FakeFrigate
from tests.mosquitto import Mosquitto
from tests.support import PASSWORD, WRITE_REASON, run_camtuner, start_camtuner, wait_until


def add_frigate_camera(frigate, name, port):
    """Adds a camera to `frigate` whose only known address is the loopback `port`."""
    frigate.add(name, "/dev/video0", onvif={"host": "127.0.0.1", "port": port})


def test_first_start_imports_cameras_and_uses_supervisor_broker(add_on, camera_url, tmp_path):
    """One of Frigate's cameras is unreachable, which must not keep the other from starting."""
    with FakeFrigate(PASSWORD) as frigate, Mosquitto(tmp_path) as broker, broker.connect_listener() as listener:
        add_frigate_camera(frigate, "gate", camera_url.rpartition(":")[2])
        add_frigate_camera(frigate, "offline", find_free_port())
        login = {"username": "home", "password": PASSWORD}
        add_on.supervisor.mqtt_service = {"host": "127.0.0.1", "port": broker.port, "protocol": "3.1.1", **login}
        passwords = {"frigate_password": PASSWORD, "camera_password": PASSWORD}
        add_on.save_options(frigate_url=frigate.url, camera_username="operator", **passwords)
        with start_camtuner(*add_on.arguments) as process:
            wait_until(lambda: process.poll() is not None or "camtuner/gate/state" in listener.payloads_by_topic)
            process.terminate()
            output = process.stdout.read()
            assert process.wait() == 0, output
    config = load_config(add_on.config_path)
    assert [camera.name for camera in config.cameras] == ["gate"]
    assert config.cameras[0].mode == "observe"
    assert config.state_dir == add_on.data_directory / "state"
    assert config.mqtt is None
    assert "offline" in output
    assert "To retry the others" in output
    assert PASSWORD not in output
    assert "the page's link" not in output


def test_sigterm_restores_camera_without_broker(add_on, camera_entry, foggy_camera):
    baseline_settings = foggy_camera.settings
    add_on.save_config(camera_entry)
    with start_camtuner(*add_on.arguments) as process:
        read_until(process, "No add-on provides an MQTT broker")
        wait_until(lambda: foggy_camera.settings != baseline_settings)
        process.terminate()
        assert process.wait() == 0
    assert foggy_camera.settings == baseline_settings


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, "set `frigate_url`"),
        ({"frigate_url": "http://127.0.0.1:9"}, "Set `camera_password`"),
        ({"command": "init 127.0.0.1:9", "camera_password": PASSWORD}, "`camera_username`"),
        ({"command": "init 127.0.0.1:9", "camera_username": "operator"}, "Set `camera_password`"),
    ],
)
def test_first_start_names_missing_option(add_on, options, expected_message):
    add_on.save_options(**options)
    result = run_camtuner(*add_on.arguments)
    assert result.returncode == 2
    assert expected_message in result.stderr


def test_first_start_names_option_for_frigate_login(add_on):
    with FakeFrigate(PASSWORD) as frigate:
        add_on.save_options(frigate_url=f" {frigate.url} ", camera_password=PASSWORD)
        result = run_camtuner(*add_on.arguments)
    assert "Frigate asks for a login" in result.stderr
    assert "`frigate_password`" in result.stderr


def test_init_command_names_option_for_frigate_login(add_on):
    with FakeFrigate(PASSWORD) as frigate:
        add_on.save_options(command="init", frigate_url=frigate.url, camera_password=PASSWORD)
        result = run_camtuner(*add_on.arguments)
    assert "`frigate_password`" in result.stderr
    assert "FRIGATE_PASSWORD" not in result.stderr


def test_init_command_names_options_for_camera_login(add_on, camera_url):
    add_on.save_options(command=f"init {camera_url} --protocol vapix")
    assert "`camera_username` and `camera_password`" in run_camtuner(*add_on.arguments).stderr


def test_init_command_adds_frigate_broker_with_password_option(add_on, camera_url, tmp_path):
    with FakeFrigate() as frigate, Mosquitto(tmp_path) as broker:
        add_frigate_camera(frigate, "gate", camera_url.rpartition(":")[2])
        frigate.config["mqtt"] = {"host": "localhost", "port": broker.port, "user": "home"}
        login = {"camera_username": "operator", "camera_password": PASSWORD}
        add_on.save_options(command="init", frigate_url=frigate.url, **login)
        result = run_camtuner(*add_on.arguments)
        assert "`mqtt_password`, and set the option `command` to `init`" in result.stderr
        assert "MQTT_PASSWORD" not in result.stderr

        add_on.save_options(command="init", frigate_url=frigate.url, mqtt_password=PASSWORD, **login)
        assert run_camtuner(*add_on.arguments).returncode == 0
    mqtt_config = load_config(add_on.config_path).mqtt
    assert read_login_password(mqtt_config, "`mqtt`", add_on.config_path) == PASSWORD


def test_blank_config_gets_add_on_state_directory(tmp_path):
    files = AddOnFiles(tmp_path / "camtuner.yaml", tmp_path / "data")
    files.config_path.write_text("\n")
    files.create_missing_files()
    assert read_restore_config(files.config_path)[0] == files.state_directory


def test_start_rejects_state_directory_outside_volumes(add_on, camera_entry, tmp_path):
    add_on.save_config(camera_entry, state_dir=str(tmp_path / "container"))
    result = run_camtuner(*add_on.arguments)
    assert result.returncode == 2
    assert f"Set `state_dir: {add_on.data_directory}/state`" in result.stderr


def test_init_command_adds_camera_with_login_from_options(add_on, camera_url):
    login = {"camera_username": "operator", "camera_password": PASSWORD}
    add_on.save_options(command=f"init {camera_url} --name gate", new_camera_mode="tune", **login)
    result = run_camtuner(*add_on.arguments)
    assert result.returncode == 0
    assert "listen" not in result.stdout
    assert "the page's link" not in result.stdout
    (camera,) = load_config(add_on.config_path).cameras
    assert camera.name == "gate"
    assert camera.mode == "tune"


def test_pasted_resolve_command_completes_restore(add_on, monkeypatch):
    """The configuration is invalid too, so the daemon and its page could not start."""
    monkeypatch.setenv("GATE_PASSWORD", PASSWORD)
    camera = ToyCamera()
    with serve_axis_camera(camera) as server, closing(Store(add_on.data_directory / "state")) as store:
        entry = {"name": "front gate", "url": server.url, **AUTHENTICATION_OPTIONS}
        add_on.save_config(entry)
        writer = Guard(load_config(add_on.config_path).cameras[0], camera, store, SystemClock()).get_writer()
        writer.apply_change({"contrast": 60}, *WRITE_REASON)
        add_on.save_config(entry, misspelt_key=1)
        add_on.save_options(command="restore")
        camera.values = dict(BASELINE_VALUES)
        run_camtuner(*add_on.arguments)
        camera.values["contrast"] = 60
        restore_result = run_camtuner(*add_on.arguments)
        assert restore_result.returncode == 1

        command_pattern = rf"`camtuner resolve [^`]*contrast={BASELINE_VALUES['contrast']}`"
        add_on.save_options(command=re.search(command_pattern, restore_result.stderr)[0])
        assert run_camtuner(*add_on.arguments).returncode == 0
    assert camera.values == BASELINE_VALUES


@pytest.mark.parametrize("text", ["restore --first", "audit --detector frigate --hours 4 --yes"])
def test_restart_does_not_repeat_overwriting_command(tmp_path, text):
    files = AddOnFiles(tmp_path / "camtuner.yaml", tmp_path)
    arguments = parse_command(text)
    record_command(arguments, files)
    record_command(["status"], files)
    record_command(arguments, files)
    with pytest.raises(InvalidInputError, match="not repeated"):
        record_command(arguments, files)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("run", "must start with"),
        ("camtuner", "must start with"),
        ("restore --camera 'gate", "unclosed quote"),
        ("`camtuner keep`", "use Keep on its page"),
    ],
)
def test_parse_command_rejects_invalid_text(text, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        parse_command(text)


@pytest.mark.parametrize("text", ["lock shutter", "unlock shutter", "pause --for 2h", "recommend"])
def test_parse_command_accepts_commands_that_need_no_daemon(text):
    assert parse_command(text) == text.split()
