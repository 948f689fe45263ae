"""Tests of short-lived commands, which run as real processes and connect over loopback."""

import subprocess
import sys
from importlib.metadata import version

from tests.daemons import run_json
from tests.support import run_camtuner, start_camtuner

LIST_LARGE_IMPORTS_SCRIPT = """
import sys

import camtuner.cli.main as cli
import camtuner.integrations.web.page

cli.create_cli_app("")
print(*{"torch", "matplotlib", "flask", "scipy", "av", "onveef"} & set(sys.modules))
"""
"""Imports every command and the web page, and prints the large libraries that were imported with them."""


def test_check_reads_settings_without_creating_state(write_config, foggy_camera, tmp_path):
    camera_report = run_json("check", *write_config())[0]
    assert camera_report["settings"] == foggy_camera.settings._asdict()
    assert not (tmp_path / "state").exists()


def test_exit_status_distinguishes_invalid_config_from_camera_error(write_config, monkeypatch):
    """An unknown key or a missing password exits with status 2, and a refused login with status 1."""
    assert run_camtuner("run", *write_config(urll="x")).returncode == 2

    monkeypatch.setenv("GATE_PASSWORD", "wrong")
    refused_result = run_camtuner("check", *write_config())
    assert refused_result.returncode == 1
    assert "refused the password" in refused_result.stderr

    monkeypatch.delenv("GATE_PASSWORD")
    assert run_camtuner("run", *write_config()).returncode == 2


def test_check_accepts_served_virtual_camera(write_config, small_footage):
    """The camera's name resembles Rich markup and an emoji code, and must be printed literally."""
    serve_options = ("--footage", small_footage.path, "--port", 0, "--password-env", "GATE_PASSWORD")
    with start_camtuner("vc", "serve", *serve_options) as server_process:
        url = server_process.stdout.readline().split()[-1]
        assert "[b]:x:" in run_camtuner("check", *write_config(url=url, name="[b]:x:")).stdout
        server_process.terminate()
        assert server_process.wait(30) == 0


def test_daemon_imports_no_large_libraries():
    command = [sys.executable, "-c", LIST_LARGE_IMPORTS_SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "\n"


def test_version_option_prints_package_version():
    result = run_camtuner("--version")
    assert result.returncode == 0
    assert result.stdout == f"camtuner {version('camtuner')}\n"
