"""Tests of a real daemon's start-up, state-changing commands and shutdown. Each test starts its own daemon."""

import os
import re
import signal
import socket
import subprocess

import pytest

from camtuner.agent.policy_file import SHIPPED_DIRECTORY
from tests.daemons import get_camera_status, read_until, run_json
from tests.support import run_camtuner, start_camtuner, wait_until


def test_daemon_notifies_systemd(write_config, tmp_path):
    """The daemon sends `READY=1` and then repeated `WATCHDOG=1` messages to `NOTIFY_SOCKET`."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{tmp_path}")
        notify_socket.settimeout(60)
        with start_camtuner("run", *write_config(), env=os.environ | {"NOTIFY_SOCKET": f"@{tmp_path}"}):
            messages = [notify_socket.recv(99) for _ in range(3)]
    assert messages == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]


def test_qtable_import_replaces_running_policy(write_config):
    """The command also warns about the number of decisions that the replaced policy had learnt from."""
    config_options = write_config()
    with start_camtuner("run", *config_options) as daemon:
        read_until(daemon, "gate: write")
        result = run_camtuner(
            "qtable", "import", SHIPPED_DIRECTORY / "person.policy", *config_options, stdin=subprocess.DEVNULL
        )
    assert re.search(r"gate has learnt from \d+ decisions on its camera, and .* from 0", result.stderr)
    assert "now uses it" in result.stdout


def test_restore_pauses_running_daemon(write_config, foggy_camera):
    """`restore` writes the baseline, and the daemon stays paused and exits cleanly with the baseline in place."""
    config_options = write_config()
    baseline_settings = foggy_camera.settings
    with start_camtuner("run", *config_options) as daemon:
        read_until(daemon, "gate: kept")
        assert run_camtuner("restore", *config_options).returncode == 0
        assert foggy_camera.settings == baseline_settings
        wait_until(lambda: get_camera_status(config_options)["state"] == "paused")
        daemon.terminate()
        assert daemon.wait(30) == 0
    assert foggy_camera.settings == baseline_settings


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_graceful_shutdown_restores_baseline(write_config, foggy_camera, stop_signal):
    baseline_settings = foggy_camera.settings
    with start_camtuner("run", *write_config()) as daemon:
        wait_until(lambda: foggy_camera.settings != baseline_settings)
        daemon.send_signal(stop_signal)
        assert daemon.wait(30) == 0
    assert foggy_camera.settings == baseline_settings


def test_restore_succeeds_after_kill_during_change(write_config, foggy_camera):
    """`status` reports a pending restore until `restore` has run, and the learnt policy survives the kill."""
    config_options = write_config()
    baseline_settings = foggy_camera.settings
    with start_camtuner("run", *config_options):
        wait_until(lambda: foggy_camera.settings != baseline_settings)
    assert get_camera_status(config_options)["state"] == "restore owed"
    assert run_camtuner("restore", *config_options).returncode == 0
    assert foggy_camera.settings == baseline_settings
    assert not get_camera_status(config_options)["restore_owed"]
    assert run_json("qtable", "show", *config_options)[0]["lights"]


def test_daemon_waits_for_late_estimator(write_config, foggy_camera, tmp_path):
    """The daemon reports the missing estimator service and changes nothing, and tunes once the service starts."""
    estimator_address = f"ipc://@{tmp_path.name}-{os.getpid()}"
    baseline_settings = foggy_camera.settings
    config_options = write_config({"estimator": estimator_address})
    with start_camtuner("run", *config_options) as daemon:
        read_until(daemon, "estimator serve")
        wait_until(lambda: "estimator serve" in get_camera_status(config_options)["reason"])
        assert foggy_camera.settings == baseline_settings
        with start_camtuner("estimator", "serve", "--listen", estimator_address):
            wait_until(lambda: foggy_camera.settings != baseline_settings)
