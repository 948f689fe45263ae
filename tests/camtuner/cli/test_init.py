"""Tests of `camtuner init`, which probes a camera and adds it to the configuration file."""

import hashlib
import os
import pty
import select
import ssl
import subprocess
import termios

import pytest
import trustme

from camtuner.config.loading import load_config
from camtuner.core.http_server import find_free_port, serve_wsgi
from camtuner.tools.init.config_editor import ConfigFile
from camtuner.tools.init.probe import list_candidate_origins
from tests.support import COMMAND, PASSWORD, run_camtuner, wait_until
from virtual_camera.server.apps import create_onvif_app
from virtual_camera.server.login import DigestLogin
from virtual_camera.server.onvif import OnvifDevice

LOGIN_OPTIONS = ("--username", "operator", "--password-env", "SECRET")


@pytest.fixture(autouse=True)
def _empty_working_directory(tmp_path, monkeypatch):
    """Runs each test in `tmp_path`, with the camera's password in the environment variable `SECRET`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", PASSWORD)


def run_init(*arguments):
    """Runs `camtuner init` on `c.yaml` without stdin, so that it cannot prompt, and returns the completed process."""
    return run_camtuner("init", "--config", "c.yaml", *arguments, stdin=subprocess.DEVNULL)


def format_existing_entry(indent):
    """Returns the YAML list item, with comments, of a camera named `old`. Each line starts with `indent`."""
    return f"{indent}- name: old\n{indent}  url: http://127.0.0.1:9  # mine\n{indent}  # locked: [colour]"


def is_echo_enabled(terminal_fd):
    """Returns whether the terminal echoes its input."""
    local_mode_flags = termios.tcgetattr(terminal_fd)[3]
    return bool(local_mode_flags & termios.ECHO)


def test_init_writes_working_config_for_vapix_and_onvif(camera_url, foggy_camera, tmp_path, monkeypatch):
    """Passwords are stored only in files with mode 0600, the camera's settings are unchanged, and a duplicate is
    rejected.
    """
    browser_address = f"{camera_url.removeprefix('http://')}/camera/index.html#/status"
    vapix_result = run_init(browser_address, *LOGIN_OPTIONS, "--name", "Gate: north")
    assert "over VAPIX" in vapix_result.stdout
    assert "systemctl enable --now camtuner" in vapix_result.stdout
    with serve_wsgi(create_onvif_app(OnvifDevice(foggy_camera, DigestLogin("operator", PASSWORD)))) as port:
        onvif_result = run_init(f"127.0.0.1:{port}", *LOGIN_OPTIONS, "--tune")
        assert "brightness: 120, of 0 to 255" in onvif_result.stdout
        monkeypatch.delenv("SECRET")
        assert run_camtuner("check", "--config", "c.yaml").returncode == 0

    config_path = tmp_path / "c.yaml"
    camera_configs = load_config(config_path).cameras
    assert [camera.protocol for camera in camera_configs] == ["vapix", "onvif"]
    assert [camera.mode for camera in camera_configs] == ["observe", "tune"]
    assert PASSWORD not in config_path.read_text()
    credential_permissions = {path.stat().st_mode & 0o777 for path in (tmp_path / "credentials").iterdir()}
    assert credential_permissions == {0o600}
    assert foggy_camera.settings == (47, 52, 57, 53)
    assert "already has 'Gate: north'" in run_init(camera_url).stderr


def test_init_writes_no_files_when_probe_fails(camera_url, tmp_path, monkeypatch):
    """A wrong password and an unreachable address are reported, and a password in the address is not printed."""
    monkeypatch.setenv("SECRET", "wrong")
    assert "refused the password" in run_init(camera_url, *LOGIN_OPTIONS).stderr
    assert "Cannot reach" in run_init(f"127.0.0.1:{find_free_port()}").stderr
    assert "hunter2" not in run_init("admin:hunter2@127.0.0.1").stderr
    assert list(tmp_path.iterdir()) == []


def test_init_confirms_certificate_before_login(foggy_camera, tmp_path):
    """`init` also asks before it enables tuning, and the default answer leaves the camera in observe mode."""
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate_der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    fingerprint = hashlib.sha256(certificate_der).hexdigest()
    app = create_onvif_app(OnvifDevice(foggy_camera, DigestLogin("operator", PASSWORD)))
    with (
        certificate.private_key_and_cert_chain_pem.tempfile() as pem_path,
        serve_wsgi(app, tls=(pem_path, pem_path)) as port,
    ):
        address = f"127.0.0.1:{port}"
        assert f"add --certificate-sha256 {fingerprint}" in run_init(address, *LOGIN_OPTIONS).stderr
        assert "not the pinned one" in run_init(address, *LOGIN_OPTIONS, "--certificate-sha256", "0" * 64).stderr

        answers_by_prompt = {
            "address: ": address,
            "the same? [y/N]": "y",
            "A name for it": "yard",
            "user name": "operator",
            "Its password": PASSWORD,
            "would do. [y/N]": "",
        }
        parent_fd, child_fd = pty.openpty()
        command = [*COMMAND, "init", "--config", "c.yaml"]
        with subprocess.Popen(
            command, stdin=child_fd, stdout=child_fd, stderr=child_fd, start_new_session=True
        ) as process:
            os.close(child_fd)
            output = ""
            for prompt, answer in answers_by_prompt.items():
                while prompt not in output:
                    readable_fds, _, _ = select.select([parent_fd], [], [], 60)
                    if not readable_fds:
                        process.kill()
                    assert readable_fds, output
                    output += os.read(parent_fd, 4096).decode()
                if answer == PASSWORD:
                    # The terminal discards any input that arrives before echo is disabled.
                    wait_until(lambda: not is_echo_enabled(parent_fd))
                os.write(parent_fd, f"{answer}\n".encode())
            assert process.wait(60) == 0
        os.close(parent_fd)
    (camera_config,) = load_config(tmp_path / "c.yaml").cameras
    assert camera_config.name == "yard"
    assert camera_config.certificate_sha256 == fingerprint
    assert camera_config.mode == "observe"
    assert PASSWORD not in output


@pytest.mark.parametrize(
    ("original_text", "encoding"),
    [
        (f"cameras:\n{format_existing_entry('  ')}", "utf-8"),
        (
            f"# Entrée\nCameras:\n{format_existing_entry('')}\n\n# the directory\nstate_dir: s\n".replace("\n", "\r\n"),
            "utf-8-sig",
        ),
        (f"---\ncameras:\n{format_existing_entry('    ')}\n...\n", "utf-16"),
        (f"cameras: &all\n{format_existing_entry('  ')}\n", "utf-8"),
        ("cameras: [{name: old, url: 'http://127.0.0.1:9'},]  # mine\n", "utf-8-sig"),
    ],
)
def test_add_entries_preserves_existing_text(tmp_path, original_text, encoding):
    config_path = tmp_path / "c.yaml"
    config_path.write_bytes(original_text.encode(encoding))
    ConfigFile(config_path, "state").add_entries({"name": "no # 007 é", "url": "http://127.0.0.1:10"}, None)
    assert [camera.name for camera in load_config(config_path).cameras] == ["old", "no # 007 é"]
    # `in` consumes the iterator, so this checks that `original_text` is a subsequence of the edited text.
    edited_characters = iter(config_path.read_bytes().decode(encoding))
    assert all(character in edited_characters for character in original_text)


@pytest.mark.parametrize("last_option", ["mode: tune", "analytics: [person]  # mine", "locked:\n      - colour"])
def test_add_entries_keeps_comments_adjacent_to_keys(tmp_path, last_option):
    text_before = f"# site\n---\n# all\ncameras:\n  - name: old\n    url: http://127.0.0.1:9\n    {last_option}\n"
    text_after = "\n# the poll interval\ninterval_s: 2\n"
    config_path = tmp_path / "c.yaml"
    config_path.write_text(text_before + text_after)
    ConfigFile(config_path, "state").add_entries({"name": "gate", "url": "http://127.0.0.1:10"}, None)
    assert config_path.read_text() == f"{text_before}  - name: gate\n    url: http://127.0.0.1:10\n{text_after}"


@pytest.mark.parametrize(
    "original_text", ["", "# mine", "---\n", "state_dir: s", "cameras:\nstate_dir: s\n", "Cameras: []  # none\r\n"]
)
def test_add_entries_adds_first_camera(tmp_path, original_text):
    config_path = tmp_path / "c.yaml"
    config_path.write_bytes(original_text.encode("utf-8-sig"))
    ConfigFile(config_path, "s").add_entries({"name": "gate", "url": "http://127.0.0.1:10"}, None)
    config = load_config(config_path)
    assert config.select_single_camera("gate").url == "http://127.0.0.1:10"
    assert config.state_dir.name in ("s", "camtuner")


def test_candidate_origins_list_https_first():
    assert list_candidate_origins(" Gate.Example ") == ["https://gate.example", "http://gate.example"]
    assert list_candidate_origins("HTTP://[::1]:81/onvif/device_service") == ["http://[::1]:81"]
