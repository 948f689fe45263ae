"""Tests of the commands that set up a new camera: `discover`, `init`, and `check` with `--exercise` or `--bundle`."""

import json
import signal
import socket
import subprocess
import sys
import threading
from copy import deepcopy

import pytest

from camtuner.config.loading import load_config
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.footage import Footage
from tests.daemons import kill_after_first_kept_change, run_json
from tests.replay import create_replay_app
from tests.support import PASSWORD, run_camtuner
from tests.vendors import count_login_failures, open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Sensor
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import VENDOR_DEVICE_TYPES, create_vendor_app
from virtual_camera.server.login import DigestLogin

CONFIG_OPTIONS = ("--config", "c.yaml")
LOGIN_OPTIONS = ("--username", "operator", "--password-env", "SECRET")


@pytest.fixture(autouse=True)
def _empty_working_directory(tmp_path, monkeypatch):
    """Runs each test in `tmp_path`, with the camera's password in the environment variable `SECRET`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", PASSWORD)


@pytest.fixture
def night_camera(small_footage):
    """Returns a virtual camera with a static night scene, whose exposure settings take effect immediately."""
    return VirtualCamera(Footage(small_footage.files[0]), WEATHERS["night"], sensor=Sensor(delay_s=0, settle_s=0))


def write_camera_config(directory, camera_entry):
    """Writes `c.yaml` in `directory`, with one camera named `gate` that has the keys in `camera_entry`."""
    camera = {"name": "gate", "settle_s": 0.1, **camera_entry}
    (directory / "c.yaml").write_text(json.dumps({"state_dir": "state", "interval_s": 0.1, "cameras": [camera]}))


def test_discover_lists_camera_without_control_characters():
    scopes = "onvif://www.onvif.org/name/Gate%20%1B[2J onvif://www.onvif.org/hardware/IPC-1"
    addresses = "http://[fe80::1]/onvif http://192.0.2.10:80/onvif/device_service"
    probe_match = f"<Scopes>{scopes}</Scopes><XAddrs>{addresses}</XAddrs>"
    reply = f"<Envelope><Body><ProbeMatch>{probe_match}</ProbeMatch></Body></Envelope>".encode()

    def handle_probe(camera_socket):
        """Waits for one WS-Discovery probe, and sends `reply` to its sender."""
        _, sender_address = camera_socket.recvfrom(9999)
        camera_socket.sendto(reply, sender_address)

    with socket.socket(type=socket.SOCK_DGRAM) as camera_socket:
        camera_socket.bind(("127.0.0.1", 0))
        port = camera_socket.getsockname()[1]
        threading.Thread(target=handle_probe, args=(camera_socket,), daemon=True).start()
        discovered_cameras = run_json("discover", f"127.0.0.1:{port}", "--timeout", 1)
    assert discovered_cameras == [{"address": "192.0.2.10", "name": "Gate [2J", "model": "IPC-1"}]


@pytest.mark.parametrize("vendor", VENDOR_DEVICE_TYPES)
def test_init_detects_vendor_and_tries_wrong_password_once(night_camera, tmp_path, monkeypatch, vendor):
    with serve_vendor_camera(vendor, night_camera) as server:
        init_command = ("init", server.entry["url"], *CONFIG_OPTIONS, *LOGIN_OPTIONS)
        monkeypatch.setenv("SECRET", "typo")
        assert "refused the password" in run_camtuner(*init_command, stdin=subprocess.DEVNULL).stderr
        monkeypatch.setenv("SECRET", PASSWORD)
        assert run_camtuner(*init_command, stdin=subprocess.DEVNULL).returncode == 0
    camera_config = load_config(tmp_path / "c.yaml").select_single_camera(None)
    assert camera_config.protocol == vendor
    assert count_login_failures(server.device) == 1


def test_profiles_are_reported_exported_and_restored_after_kill(night_camera, tmp_path):
    """`status`, `restore` and `settings export` and `import` cover a Dahua camera's profiles after the daemon is
    killed.

    Also, `init` recognises the configured camera under another address.
    """
    with serve_vendor_camera("dahua", night_camera) as server:
        write_camera_config(tmp_path, server.entry)
        kill_after_first_kept_change(night_camera, tmp_path / "state", *CONFIG_OPTIONS)
        status_output = run_camtuner("status", *CONFIG_OPTIONS).stdout
        assert "shutter limit from automatic to 1/30 s in the night and day profiles" in status_output
        assert run_camtuner("settings", "export", "exported.json", *CONFIG_OPTIONS).returncode == 0
        assert run_camtuner("restore", *CONFIG_OPTIONS).returncode == 0
        exposure_modes = {
            value for key, value in server.device.current_settings.items() if "Exposure" in key and key.endswith("Mode")
        }
        assert exposure_modes == {"0"}

        server.device.apply_settings({"VideoColor[0][2].Contrast": "9"})
        assert run_camtuner("settings", "import", "exported.json", *CONFIG_OPTIONS).returncode == 0
        assert server.device.current_settings["VideoColor[0][2].Contrast"] == "50"

        init_command = ("init", f"http://localhost:{server.port}", *CONFIG_OPTIONS, *LOGIN_OPTIONS)
        assert "under another address" in run_camtuner(*init_command, stdin=subprocess.DEVNULL).stderr


def test_exercise_reports_control_effects_and_restores_baseline(night_camera, tmp_path):
    """The exercise needs confirmation. This sensor stores a shutter value, but does not apply it."""
    night_camera.auto_exposure.sensor = Sensor(delay_s=0, settle_s=0, ignored_controls=("shutter_s",))
    with serve_vendor_camera("hikvision", night_camera) as server:
        write_camera_config(tmp_path, server.entry | {"locked": ["gain", "defog", "denoise"]})
        baseline_settings = deepcopy(server.device.current_settings)
        assert "Add --yes" in run_camtuner("check", "--exercise", *CONFIG_OPTIONS, stdin=subprocess.DEVNULL).stderr
        (camera_report,) = run_json("check", "--exercise", "--yes", *CONFIG_OPTIONS)
    # Each result starts with the outcome. Any details follow a colon or a comma.
    outcomes = {row["control"]: row["result"].split(":")[0].split(",")[0] for row in camera_report["exercise"]}
    for control in ("brightness", "colour", "wdr"):
        assert outcomes[control] == "the picture followed"
    assert outcomes["shutter"] == "stored"
    assert outcomes["gain"] == "not tried"
    assert server.device.current_settings == baseline_settings


def test_interrupted_exercise_restores_and_writes_bundle(night_camera, tmp_path):
    command = [sys.executable, "-m", "camtuner", "check", "--exercise", "--yes", "--bundle", "b.json", *CONFIG_OPTIONS]
    with serve_vendor_camera("hikvision", night_camera) as server:
        write_camera_config(tmp_path, server.entry)
        baseline_settings = deepcopy(server.device.current_settings)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            process.stdout.readline()  # The first control's result.
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate()
    (camera_bundle,) = json.loads((tmp_path / "b.json").read_text())["cameras"]
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert camera_bundle["exercise"][0]["result"] == "the picture followed"
    assert camera_bundle["exercise"][-1]["result"] == "not tested: the exercise ended early"
    assert "PUT" in [exchange["method"] for exchange in camera_bundle["exchanges"]]
    assert server.device.current_settings == baseline_settings


@pytest.mark.parametrize("protocol", ["vapix", "onvif", *VENDOR_DEVICE_TYPES])
def test_bundle_omits_private_data_and_is_replayable(night_camera, street_image, tmp_path, protocol):
    camera_entry = {"protocol": protocol, "username": "operator", "password_env": "SECRET"}
    with serve_wsgi(create_vendor_app(protocol, night_camera, DigestLogin("operator", PASSWORD))) as port:
        write_camera_config(tmp_path, camera_entry | {"url": f"http://127.0.0.1:{port}"})
        (camera_report,) = run_json("check", "--bundle", "bundle.json", *CONFIG_OPTIONS)
    bundle_text = (tmp_path / "bundle.json").read_text()
    for private_text in (PASSWORD, "operator", camera_report["serial"], "127.0.0.1", "JFIF", "UsernameToken"):
        assert private_text not in bundle_text

    recorded_camera = json.loads(bundle_text)["cameras"][0]
    with (
        serve_wsgi(create_replay_app(recorded_camera, street_image)) as port,
        open_driver(camera_entry, url=f"http://127.0.0.1:{port}") as driver,
    ):
        assert driver.identify_device().model == camera_report["model"]
        assert driver.read_settings() == camera_report["settings"]
        assert driver.capture_frame().shape == street_image.shape


def test_check_shows_sun_hours_without_location(night_camera, tmp_path):
    location = {"latitude": 48.1234, "longitude": 11.5678}
    camera_entry = {"username": "operator", "password_env": "SECRET", "hours": "sunset-sunrise", "location": location}
    with serve_wsgi(create_vendor_app("vapix", night_camera, DigestLogin("operator", PASSWORD))) as port:
        write_camera_config(tmp_path, camera_entry | {"url": f"http://127.0.0.1:{port}"})
        output = run_camtuner("check", "--bundle", "bundle.json", *CONFIG_OPTIONS).stdout
    assert "gate: Today sunrise is at " in output
    assert "gate: `hours` allows tuning from " in output
    bundle_text = (tmp_path / "bundle.json").read_text()
    assert "sunrise" not in bundle_text
    for coordinate in location.values():
        assert str(coordinate) not in output + bundle_text
