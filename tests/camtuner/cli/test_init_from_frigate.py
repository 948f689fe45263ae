"""Tests the outcome that `init --from-frigate` reports, and the connection keys that `init` uses."""

import os
import re
import subprocess
import time
from base64 import b64encode

import pytest
from flask import Flask, request

from camtuner.cameras.base import CameraError
from camtuner.config.loading import load_config
from camtuner.core.errors import CamtunerError
from camtuner.core.http_server import find_free_port, serve_wsgi
from camtuner.tools.init.config_editor import ConfigFile
from camtuner.tools.init.frigate_import import CameraSkippedError, FrigateCameraImporter
from camtuner.tools.init.probe import probe_camera
from tests.frigate import FakeFrigate, parse_frigate_config
from tests.support import PASSWORD, run_camtuner
from tests.vendors import count_login_failures, serve_vendor_camera
from virtual_camera.server.apps import create_vapix_app
from virtual_camera.server.login import DigestLogin


@pytest.fixture
def config_path(tmp_path):
    """The path of a configuration file that does not exist yet."""
    return tmp_path / "c.yaml"


def run_init(config_path, *arguments):
    """Runs `camtuner init` without a terminal, with the login of the test cameras."""
    options = ("--config", config_path, "--username", "operator", "--password-env", "SECRET")
    return run_camtuner("init", *options, *arguments, stdin=subprocess.DEVNULL, env=os.environ | {"SECRET": PASSWORD})


def probe_frigate_camera(config_path, stream_url, onvif=None, username=None, password=PASSWORD):
    """Returns the entry that is detected for a camera of a Frigate on loopback."""
    config = {"cameras": {"gate": {"ffmpeg": {"inputs": [{"path": stream_url}]}, "onvif": onvif}}}
    (camera,) = parse_frigate_config(config, "http://127.0.0.1:5000").cameras
    importer = FrigateCameraImporter(ConfigFile(config_path, "state"), username, lambda _: password, print)
    result, _ = importer.probe_camera(camera, {})
    return result.entry


def create_device_info_hook(model_name, channel_count):
    """Returns a Flask hook that answers Reolink's `GetDevInfo` with `model_name` and `channel_count`."""
    device_info = {"model": model_name, "serial": "12345", "channelNum": channel_count}
    response = [{"cmd": "GetDevInfo", "code": 0, "value": {"DevInfo": device_info}}]
    return lambda: response if request.args.get("cmd") == "GetDevInfo" else None


def test_skipped_cameras_are_listed_with_exit_status_zero(camera_url, config_path):
    with FakeFrigate() as frigate:
        frigate.config["mqtt"] = {"host": "{FRIGATE_BROKER}"}
        frigate.add("gate", f"{camera_url}/axis-media/media.amp")
        frigate.add("gate_sub", f"{camera_url}/axis-media/media.amp?resolution=640x360")
        frigate.add("gate_alias", f"{camera_url.replace('127.0.0.1', 'localhost')}/axis-media/media.amp")
        frigate.add("off", f"{camera_url}/axis-media/media.amp", enabled=False)
        frigate.add("_replay_gate", "/media/replay.mp4")
        frigate.add("yard", "rtsp://{FRIGATE_YARD}/live")
        result = run_init(config_path, "--from-frigate", frigate.url)
    assert result.returncode == 0
    assert len(load_config(config_path).cameras) == 1
    assert "variable FRIGATE_BROKER" in result.stderr
    assert "gate_alias: not added. This is the camera" in result.stderr
    assert "gate_sub: not added." in result.stderr
    assert "off: not added. It is disabled" in result.stderr
    assert "_replay_gate: not added. It is Frigate's replay" in result.stderr
    assert "variable FRIGATE_YARD" in result.stderr


def test_service_command_repeats_selected_mode(camera_url, config_path):
    with FakeFrigate() as frigate:
        frigate.add("gate", f"{camera_url}/axis-media/media.amp")
        result = run_init(config_path, "--from-frigate", frigate.url, "--tune")
    assert f"camtuner init --from-frigate={frigate.url} --tune" in result.stdout


def test_failed_camera_gives_exit_status_one_and_keeps_others(camera_url, config_path):
    with FakeFrigate() as frigate:
        frigate.add("down", f"http://127.0.0.1:{find_free_port()}/axis-media/media.amp")
        frigate.add("gate", f"{camera_url}/axis-media/media.amp")
        result = run_init(config_path, "--from-frigate", frigate.url, "--timeout", 12)
    assert result.returncode == 1
    assert "down: not added. Cannot reach" in result.stderr
    assert load_config(config_path).select_single_camera(None).timeout_s == 12


def test_onvif_camera_with_unknown_path_and_port_is_added(foggy_camera, config_path):
    with serve_vendor_camera("onvif", foggy_camera) as server:
        stream_url = f"http://*:*@127.0.0.1:{server.port}/video.mjpg"
        entry = probe_frigate_camera(config_path, stream_url, username="operator")
    assert entry["protocol"] == "onvif"


@pytest.mark.parametrize("response", [("", 404), ("<html/>", 200)])
def test_relay_without_login_receives_no_credentials(config_path, response):
    request_texts = []

    def record_request():
        """Records the request's headers and body, and returns `response`."""
        request_texts.append(f"{request.url} {request.headers} {request.get_data(as_text=True)}")
        return response

    app = Flask("relay")
    app.before_request(record_request)
    with serve_wsgi(app) as port, pytest.raises(CamtunerError, match="is a relay and not the camera"):
        probe_frigate_camera(config_path, f"http://*:*@127.0.0.1:{port}/gate/index.m3u8")
    assert not re.search("authorization|password", " ".join(request_texts), re.IGNORECASE)


def test_unknown_host_without_login_in_frigate_is_not_contacted(config_path):
    request_paths = []
    app = Flask("relay")
    app.before_request(lambda: request_paths.append(request.path))
    with serve_wsgi(app) as port, pytest.raises(CameraSkippedError, match="sends no login"):
        probe_frigate_camera(config_path, f"http://127.0.0.1:{port}/gate/index.m3u8")
    assert request_paths == []


def test_axis_view_area_is_added_as_its_sensor(foggy_camera, config_path):
    def list_views():
        """Answers the query for the views with two of the same sensor."""
        is_view_query = request.args.get("group", "").startswith("Image.*")
        return "root.Image.I0.Source=0\nroot.Image.I1.Source=0\n" if is_view_query else None

    with serve_vendor_camera("vapix", foggy_camera, list_views) as server:
        stream_url = f"{server.entry['url']}/axis-media/media.amp?camera=2"
        assert probe_frigate_camera(config_path, stream_url, username="operator")["channel"] == 1


@pytest.mark.parametrize(
    ("model_name", "channel_count"), [("Reolink TrackMix PoE", 1), ("Unlisted model", 1), ("Reolink Duo PoE", 2)]
)
def test_reolink_second_lens_is_first_channel(foggy_camera, config_path, model_name, channel_count):
    with serve_vendor_camera("reolink", foggy_camera, create_device_info_hook(model_name, channel_count)) as server:
        stream_url = f"{server.entry['url']}/flv?stream=channel1_main.bcs"
        assert probe_frigate_camera(config_path, stream_url, username="operator")["channel"] == 1


def test_reolink_recorder_second_channel_is_not_first_channel(foggy_camera, config_path):
    """The simulated device has settings only for channel 1, so a probe of channel 2 fails."""
    hook = create_device_info_hook("RLN8-410", 8)
    with serve_vendor_camera("reolink", foggy_camera, hook) as server, pytest.raises(CamtunerError, match="channel"):
        probe_frigate_camera(config_path, f"{server.entry['url']}/flv?stream=channel1_main.bcs", username="operator")


def test_reolink_second_lens_is_skipped_even_if_listed_first(foggy_camera, config_path):
    with serve_vendor_camera("reolink", foggy_camera) as server, FakeFrigate() as frigate:
        frigate.add("telephoto", f"{server.entry['url']}/flv?stream=channel1_main.bcs")
        frigate.add("wide", f"{server.entry['url']}/flv?stream=channel0_main.bcs")
        result = run_init(config_path, "--from-frigate", frigate.url, "--allow-basic-over-http")
    assert result.returncode == 0
    assert [camera.name for camera in load_config(config_path).cameras] == ["wide"]


def test_onvif_account_is_tried_over_onvif_after_one_rejection(foggy_camera, config_path):
    app = create_vapix_app(foggy_camera, DigestLogin("root", "another password"))
    with serve_wsgi(app) as vendor_port, serve_vendor_camera("onvif", foggy_camera) as server:
        onvif = {"host": "127.0.0.1", "port": server.port, "user": "operator"}
        entry = probe_frigate_camera(config_path, f"http://127.0.0.1:{vendor_port}/axis-media/media.amp", onvif)
    assert entry["protocol"] == "onvif"


def test_wrong_password_is_sent_once_to_vendor_api(foggy_camera, config_path):
    with serve_vendor_camera("hikvision", foggy_camera) as server:
        stream_url = f"{server.entry['url']}/Streaming/Channels/101"
        with pytest.raises(CamtunerError, match="refused the password"):
            probe_frigate_camera(config_path, stream_url, username="operator", password="typo")
    assert count_login_failures(server.device) == 1


def test_probe_uses_timeout_from_defaults(foggy_camera, config_path):
    config_path.write_text("defaults: {timeout_s: 0.1}\n")
    inherited_keys = ConfigFile(config_path, "state").inherited_connection_keys
    with (
        serve_vendor_camera("vapix", foggy_camera, lambda: time.sleep(0.4)) as server,
        pytest.raises(CameraError, match=r"did not answer in 0\.1 s.*--timeout"),
    ):
        probe_camera(server.entry | {"name": "gate"}, PASSWORD, inherited_keys)


def test_basic_login_names_option_and_honours_defaults(foggy_camera, config_path):
    def require_basic_login():
        """Responds with a Basic challenge, unless the request has the right login."""
        is_accepted = (
            request.headers.get("Authorization") == f"Basic {b64encode(f'operator:{PASSWORD}'.encode()).decode()}"
        )
        return None if is_accepted else ("", 401, {"WWW-Authenticate": 'Basic realm="camera"'})

    app = create_vapix_app(foggy_camera)
    app.before_request(require_basic_login)
    with serve_wsgi(app) as port:
        stream_url = f"http://127.0.0.1:{port}/axis-media/media.amp"
        with pytest.raises(CamtunerError, match="--allow-basic-over-http"):
            probe_frigate_camera(config_path, stream_url, username="operator")
        config_path.write_text("defaults: {allow_basic_over_http: true}\n")
        entry = probe_frigate_camera(config_path, stream_url, username="operator")
    assert entry["protocol"] == "vapix"
    assert "allow_basic_over_http" not in entry
