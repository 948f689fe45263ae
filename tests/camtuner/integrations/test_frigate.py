"""Tests the Frigate integration against a fake of Frigate's HTTP API."""

import itertools
import json
import os
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from flask import request

from camtuner.cameras.base import CameraError, DeviceBusyError, LoginRefusedError
from camtuner.cameras.connect import open_camera
from camtuner.cameras.frames.frigate import FrigateFrameSource
from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.loading import load_config
from camtuner.config.secrets import Passwords
from camtuner.config.servers import FrigateConfig
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.integrations.frigate import movement
from camtuner.integrations.frigate.movement import STATIONARY_TIMEOUT_S, FrigateMotionTracker
from camtuner.integrations.frigate.setup import fetch_frigate_setup
from camtuner.tools.check.frigate import check_frigate
from tests.frigate import SECRET, FakeFrigate, parse_frigate_config
from tests.mosquitto import Mosquitto
from tests.support import PASSWORD, run_camtuner, start_camtuner, wait_until


@pytest.fixture
def frigate():
    """Yields a running fake Frigate HTTP server that requires a login with `PASSWORD`."""
    with FakeFrigate(PASSWORD) as server:
        yield server


@pytest.fixture
def frigate_api(frigate):
    """Yields a `FrigateApi` client for the fake Frigate server, and closes it after the test."""
    config = FrigateConfig(url=frigate.url, username="admin", password_env="X")
    with closing(FrigateApi(config, PASSWORD)) as api:
        yield api


def test_api_repeats_login_only_after_token_expires(frigate, frigate_api):
    """The client reuses its token, logs in again when Frigate rejects the token, and raises `LoginRefusedError` if the
    password has changed too.
    """
    assert frigate_api.get_json("events") == []
    assert frigate_api.get_json("events") == []

    frigate.token = "second"
    assert frigate_api.get_json("events") == []
    assert frigate.logins == 2

    frigate.token = "third"
    frigate.password = "third"
    with pytest.raises(LoginRefusedError, match="refused the login"):
        frigate_api.get_json("events")


def test_setup_resolves_camera_addresses_from_masked_urls_and_restreams(frigate, frigate_api):
    """Each camera's addresses, user name and channel are derived from Frigate's stream URLs, ONVIF section and go2rtc
    restreams. A USB camera has no address.
    """
    frigate.add("direct", "rtsp://*:*@192.0.2.1:554/Streaming/Channels/302", onvif={"host": "192.0.2.1", "port": 8000})
    frigate.add("restream", "rtsp://127.0.0.1:8554/yard?video", onvif={"host": "", "user": None})
    frigate.add("unmasked", "rtsp://a.b:p@ss/w#rd@192.0.2.3/axis-media/media.amp")
    frigate.add("usb", "/dev/video0")
    frigate.config["go2rtc"] = {"streams": {"yard": ["ffmpeg:http://192.0.2.2:81/flv?stream=channel1_main.bcs&user=*"]}}
    cameras = fetch_frigate_setup(frigate_api).cameras
    connection_details = {
        camera.name: [(endpoint.address, endpoint.username, endpoint.channel) for endpoint in camera.endpoints]
        for camera in cameras
    }
    assert connection_details == {
        "direct": [("192.0.2.1", "admin", 3), ("192.0.2.1:8000", "admin", 3)],
        "restream": [("192.0.2.2:81", "admin", 2)],
        "unmasked": [("192.0.2.3", "root", None)],
        "usb": [],
    }


def test_api_bypasses_cache_in_every_request(frigate, frigate_api):
    header_values = []
    frigate.before_request = lambda: header_values.append(request.headers.get("X-Cache-Bypass"))
    frigate_api.get_json("events")
    assert header_values == ["1", "1", "1"]


@pytest.mark.parametrize(
    ("path", "status", "expected_type", "expected_message"),
    [
        ("/api/login", 400, LoginRefusedError, "Correct the user's name or password"),
        ("/api/login", 404, LoginRefusedError, "authentication is off"),
        ("/api/login", 429, DeviceBusyError, "HTTP 429"),
        ("/api/login", 502, CameraError, "HTTP 502"),
        ("/api/events", 401, LoginRefusedError, "Authorization header"),
        ("/api/events", 403, LoginRefusedError, "role"),
    ],
)
def test_api_error_names_cause_of_status(frigate, frigate_api, path, status, expected_type, expected_message):
    frigate.before_request = lambda: ("", status) if request.path == path else None
    with pytest.raises(CameraError, match=expected_message) as error_info:
        frigate_api.get_json("events")
    assert error_info.type is expected_type


def test_frigate_frames_use_timeout_of_camera(frigate, write_config):
    frigate.before_request = lambda: time.sleep(0.5)
    _, config_path = write_config({"frigate": {"url": frigate.url}}, frigate_frames=True, timeout_s=0.1)
    with (
        open_camera(load_config(config_path).cameras[0], Passwords(PASSWORD, None)) as camera,
        pytest.raises(CameraError, match=r"did not answer in 0\.1 s"),
    ):
        camera.capture_frame()


def test_setup_finds_model_by_file_name_or_default_scene():
    models = [{"scene": "thermal", "path": "/config/heat.onnx"}, {"scene": "default", "path": "plus://abc"}]
    setup = parse_frigate_config({"cameras": {}, "models": models})
    assert setup.find_model("heat.onnx") == models[0]
    assert setup.find_model("abc.onnx") == models[1]
    assert setup.find_model("other.onnx") is None
    assert setup.model == models[1]


def test_check_warns_of_camera_without_events(write_config):
    with FakeFrigate() as frigate:
        frigate.add("gate", detect={"enabled": False})
        _, config_path = write_config({"frigate": {"url": frigate.url}})
        config = load_config(config_path)
        notes, errors = check_frigate(config, config_path, config.cameras)
    assert "`detect.enabled: true`" in notes[-1]
    assert errors == []


def test_motion_without_path_or_further_message_expires(frigate, frigate_api, clock, monkeypatch):
    monkeypatch.setattr(movement, "time", clock)
    tracker = FrigateMotionTracker()
    tracker.topic_prefix = "frigate"
    tracker.handle_message("frigate/yard/person/active", b"1")
    frigate.events = [{"id": "1", "camera": "gate", "data": {}}]
    tracker.poll_events(frigate_api)

    clock.sleep(STATIONARY_TIMEOUT_S + 1)
    tracker.poll_events(frigate_api)
    assert tracker.has_motion("gate")
    assert tracker.has_motion("yard")

    clock.sleep(movement.PATHLESS_TIMEOUT_S)
    tracker.poll_events(frigate_api)
    assert not tracker.has_motion("gate")
    assert not tracker.has_motion("yard")


def test_poller_follows_configuration_and_clears_motion_in_outage(frigate, frigate_api, monkeypatch):
    monkeypatch.setattr(movement, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(movement, "SETUP_REFRESH_INTERVAL_S", 0.05)
    tracker = FrigateMotionTracker()
    with movement.run_frigate_poller(frigate_api, tracker, tuple, print):
        wait_until(lambda: tracker.topic_prefix == "frigate")
        frigate.config["mqtt"] = {"topic_prefix": "nvr"}
        wait_until(lambda: tracker.topic_prefix == "nvr")
        tracker.handle_message("nvr/gate/person/active", b"1")
        assert tracker.has_motion("gate")
        frigate.before_request = lambda: ("", 502)
        wait_until(lambda: not tracker.has_motion("gate"), timeout_s=30)


def test_setup_reads_first_of_several_models(frigate, frigate_api):
    """Frigate 0.19 replaces `model` and `detectors` with the list `models`."""
    frigate.config["models"] = [{"width": 320}, {"width": 640}]
    assert fetch_frigate_setup(frigate_api).model == {"width": 320}


def test_frame_source_rejects_offline_placeholder_image(frigate, frigate_api, street_image):
    """Capture raises `CameraError` if Frigate's image never changes or has the offline header. It succeeds if live
    images follow the placeholder.
    """
    frigate.add("gate")
    placeholder_jpeg = encode_jpeg(street_image * 0)
    frigate.frame = lambda: placeholder_jpeg
    with pytest.raises(CameraError, match="no live image of 'gate'"):
        FrigateFrameSource(frigate_api, "gate", 0.5).capture_frame()

    frame_source = FrigateFrameSource(frigate_api, "gate", 30)
    live_jpegs = (encode_jpeg(street_image, quality) for quality in range(50, 99))
    served_jpegs = itertools.chain([placeholder_jpeg], live_jpegs)
    frigate.frame = lambda: next(served_jpegs)
    assert frame_source.capture_frame().mean() > 50

    frigate.headers = {"X-Frigate-Offline": "true"}
    with pytest.raises(CameraError, match="no live image"):
        frame_source.capture_frame()


def test_motion_tracker_ignores_stationary_and_ended_objects(frigate, frigate_api, monkeypatch):
    """A camera has motion only while an object on it moves, according to MQTT events or to a polled event whose path is
    growing. A malformed message is ignored.
    """
    tracker = FrigateMotionTracker()
    tracker.topic_prefix = "frigate"

    def send_event(event_type, *, is_stationary):
        """Passes one MQTT event to the tracker, and returns whether it then reports motion on the camera."""
        object_fields = {"id": "1", "camera": "gate", "stationary": is_stationary}
        tracker.handle_message("frigate/events", json.dumps({"type": event_type, "after": object_fields}).encode())
        return tracker.has_motion("gate")

    assert send_event("new", is_stationary=False) is True
    assert send_event("update", is_stationary=True) is False
    assert send_event("update", is_stationary=False) is True
    assert send_event("end", is_stationary=False) is False
    tracker.handle_message("frigate/events", b"[]")  # A malformed message must not raise.

    frigate.events = [{"id": "2", "camera": "gate", "data": {"path_data": [1]}}]
    tracker.poll_events(frigate_api)
    assert tracker.has_motion("gate") is True
    assert tracker.has_motion("yard") is False

    # A polled object counts as stationary once its path has not grown for `STATIONARY_TIMEOUT_S`.
    after_timeout_s = time.monotonic() + STATIONARY_TIMEOUT_S + 1
    fake_time_module = SimpleNamespace(monotonic=lambda: after_timeout_s)
    monkeypatch.setattr("camtuner.integrations.frigate.movement.time", fake_time_module)
    tracker.poll_events(frigate_api)
    assert not tracker.has_motion("gate")

    frigate.events[0]["data"]["path_data"].append(2)
    tracker.poll_events(frigate_api)
    assert tracker.has_motion("gate")


def test_init_from_frigate_writes_working_config(frigate, camera_url, foggy_camera, tmp_path, monkeypatch):
    """`init --from-frigate` writes a configuration without secrets, with which the daemon tunes the camera on the
    frames that Frigate serves. It skips a camera without an address, and adds MQTT only if the broker accepts the
    login.
    """
    for variable_name in ("GATE_PASSWORD", "FRIGATE_PASSWORD", "MQTT_PASSWORD"):
        monkeypatch.setenv(variable_name, PASSWORD)
    config_path = tmp_path / "camtuner.yaml"
    monkeypatch.setenv("CAMTUNER_CONFIG", str(config_path))
    onvif_section = {"host": "127.0.0.1", "port": camera_url.rpartition(":")[2], "user": "operator"}
    frigate.add("gate", "rtsp://127.0.0.1:8554/gate", onvif=onvif_section, objects={"track": ["dog", "person"]})
    frigate.config["lpr"] = {"enabled": True}
    frigate.add("usb", "/dev/video0")
    frigate.frame = lambda: encode_jpeg(foggy_camera.capture(), 100)
    baseline_settings = foggy_camera.settings

    with Mosquitto(tmp_path) as broker:
        frigate.config["mqtt"] = {"host": "localhost", "port": broker.port, "user": "home"}
        arguments = ("init", "--from-frigate", frigate.url, "--password-env", "GATE_PASSWORD", "--tune")
        result = run_camtuner(*arguments, env=os.environ | {"MQTT_PASSWORD": "wrong password"})
        assert "MQTT is not added" in result.stderr
        assert "Adding failed for the MQTT broker" in result.stderr
        assert result.returncode == 1
        assert "Added the section mqtt" in run_camtuner(*arguments).stdout
    assert "dog, person" in result.stdout
    assert "for person.\n  person: Frigate tracks person.\n  Not plate: Frigate has `lpr` enabled" in result.stdout
    assert "usb: not added. Frigate does not show its address" in result.stderr

    config = load_config(config_path)
    config_text = config_path.read_text()
    assert config.mqtt.url == broker.section["url"]
    assert config.frigate.username == "admin"
    for secret in (SECRET, PASSWORD):
        assert secret not in config_text + result.stdout

    # The trailing "#" comments out the value of `listen`, so that the daemon opens no port.
    replacement_lines = "interval_s: 0.1\ndefaults: {frigate_frames: true, settle_s: 0.05}\n#"
    config_path.write_text(config_text.replace("listen:", replacement_lines))
    with start_camtuner("run"):
        wait_until(lambda: foggy_camera.settings != baseline_settings)
