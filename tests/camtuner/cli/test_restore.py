"""Tests that the baseline can be restored even if the configuration is invalid, and that no secret is printed."""

import json
import re
import shlex
import threading
import time
from datetime import UTC, datetime

import pytest

from camtuner.config.loading import load_config
from camtuner.core.clock import SystemClock
from camtuner.guard.commands import Guard
from camtuner.store.registry import register_state_directory
from tests.endurance.toy import BASELINE_VALUES
from tests.support import WRITE_REASON, run_camtuner, start_camtuner, wait_until

SECRET = "Hunter2Secret"
INVALID_CONFIG_EDITS = {
    "misspelt key": lambda text: text + "writes_per_dya: 50\n",
    "misspelt login key": lambda text: text.replace("password_env", "pasword_env"),
    "invalid YAML syntax": lambda text: text.replace("cameras:", "cameras: [\n\t"),
    "invalid tagged value": lambda text: text.replace("interval_s: 0.2", "interval_s: !!int x"),
}
"""Functions that turn the text of a valid configuration file into an invalid one."""


def set_wrong_state_directory(config_path):
    """Changes `state_dir` in the configuration file from `state` to `stat`, which does not exist."""
    config_path.write_text(config_path.read_text().replace("state_dir: state", "state_dir: stat"))


@pytest.mark.parametrize("edit_name", INVALID_CONFIG_EDITS)
def test_restore_succeeds_with_invalid_config(site, unrestored_camera, edit_name):
    edit_config = INVALID_CONFIG_EDITS[edit_name]
    site.config_path.write_text(edit_config(site.config_path.read_text()))
    assert run_camtuner("run", *site.config_options).returncode == 2
    result = run_camtuner("restore", *site.config_options)
    assert result.returncode == 0
    assert unrestored_camera.values == BASELINE_VALUES
    assert site.config_path.name in result.stderr


def test_restore_requires_only_state_directory(site, unrestored_camera, tmp_path):
    site.config_path.unlink()
    missing_config_result = run_camtuner("restore", *site.config_options)
    assert missing_config_result.returncode == 2
    assert "--state-dir" in missing_config_result.stderr
    assert run_camtuner("restore", "--state-dir", tmp_path / "stat").returncode == 2
    assert run_camtuner("restore", "--state-dir", tmp_path / "state").returncode == 0
    assert unrestored_camera.values == BASELINE_VALUES


def test_restore_includes_camera_removed_from_config(site, unrestored_camera):
    site.camera_entries.clear()
    site.add_camera("other")
    unrestored_camera.conditions.add("offline")
    assert run_camtuner("restore", *site.config_options).returncode == 1
    unrestored_camera.conditions.clear()
    assert run_camtuner("restore", *site.config_options).returncode == 0
    assert unrestored_camera.values == BASELINE_VALUES


@pytest.mark.parametrize("wrong_options", [{"password_env": "GATE_PASWORD"}, {"url": "http://127.0.0.1:9"}])
def test_restore_succeeds_with_wrong_connection_options(site, unrestored_camera, wrong_options):
    """These options pass validation, but the camera cannot be accessed with them."""
    site.camera_entries["=gate"] |= wrong_options
    site.save_config()
    assert run_camtuner("restore", *site.config_options).returncode == 0
    assert unrestored_camera.values == BASELINE_VALUES


def test_mistyped_state_directory_error_suggests_registered_directory(site, unrestored_camera, tmp_path):
    register_state_directory(tmp_path / "state")
    tuned_values = dict(unrestored_camera.values)
    set_wrong_state_directory(site.config_path)
    for command in ("pause", "restore", "status"):
        result = run_camtuner(command, *site.config_options)
        assert result.returncode == 1
        assert f"--state-dir {tmp_path / 'state'}" in result.stderr
    assert unrestored_camera.values == tuned_values
    assert not list((tmp_path / "stat").glob("camera-*"))


def test_restore_fails_in_unused_state_directory_without_registry(site, unrestored_camera, tmp_path, monkeypatch):
    """With a mistyped `state_dir` and no list of known state directories, `restore` exits with 1 and suggests
    `--state-dir`.
    """
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other user"))
    set_wrong_state_directory(site.config_path)
    assert run_camtuner("pause", *site.config_options).returncode == 0
    result = run_camtuner("restore", *site.config_options)
    assert result.returncode == 1
    assert "--state-dir" in result.stderr


def test_suggested_resolve_command_clears_ambiguous_status(site, store):
    """`restore` and `status` fail for an ambiguous baseline, until the suggested `resolve` command is run."""
    camera = site.add_camera("=gate")
    baseline_contrast = BASELINE_VALUES["contrast"]
    tuned_contrast = 60
    writer = Guard(load_config(site.config_path).cameras[0], camera, store, SystemClock()).get_writer()
    writer.apply_change({"contrast": tuned_contrast}, *WRITE_REASON)
    camera.values = dict(BASELINE_VALUES)
    assert run_camtuner("restore", *site.config_options).returncode == 1

    camera.values["contrast"] = tuned_contrast
    restore_result = run_camtuner("restore", *site.config_options)
    assert restore_result.returncode == 1
    assert camera.values["contrast"] == tuned_contrast
    status_result = run_camtuner("status", "--json", *site.config_options)
    assert status_result.returncode == 1
    ambiguous_values = json.loads(status_result.stdout)["cameras"][0]["ambiguous"]
    assert set(ambiguous_values["contrast"]) == {baseline_contrast, tuned_contrast}

    resolve_command = re.search(rf"`camtuner (resolve [^`]*contrast={baseline_contrast}'?)`", restore_result.stderr)[1]
    assert run_camtuner(*shlex.split(resolve_command), *site.config_options).returncode == 0
    assert camera.values == BASELINE_VALUES
    assert run_camtuner("status", *site.config_options).returncode == 0


def test_shutdown_waits_for_write_in_flight(site):
    """The daemon exits with status 0 and the baseline restored, even if a write takes effect after its timeout."""
    camera = site.add_camera("gate", timeout_s=1)
    write_received_event = threading.Event()

    def write_with_delay(values):
        """Signals the write, and applies `values` after 4 s, when the request has timed out. Later writes are not
        delayed.
        """
        del camera.write_settings
        write_received_event.set()
        time.sleep(4)
        camera.write_settings(values)

    camera.write_settings = write_with_delay
    with start_camtuner("run", *site.config_options) as daemon:
        assert write_received_event.wait(60)
        daemon.terminate()
        assert daemon.wait(60) == 0
    wait_until(lambda: {"contrast": 60} in camera.writes)
    assert camera.values == BASELINE_VALUES


def test_restore_after_crash_does_not_pause_next_daemon(site, unrestored_camera):
    assert run_camtuner("restore", *site.config_options).returncode == 0
    with start_camtuner("run", *site.config_options):
        assert wait_until(lambda: unrestored_camera.values != BASELINE_VALUES)


def test_restore_at_timestamp_applies_earlier_baseline(site, unrestored_camera):
    """After a factory reset, a plain `restore` fails, and `restore --at` writes the baseline from before the reset.

    A time before the journal's first entry is rejected.
    """
    timestamp_before_reset = datetime.now(UTC).isoformat()
    unrestored_camera.values = dict.fromkeys(BASELINE_VALUES, 50)
    result = run_camtuner("restore", *site.config_options)
    assert unrestored_camera.values["colour"] == 50
    assert result.returncode == 1  # A factory reset is indistinguishable from a switch to an unmodified profile.
    assert "--forget-inactive" in result.stderr
    assert "does not reach back" in run_camtuner("restore", *site.config_options, "--at", "2020-01-01 12:00").stderr
    assert run_camtuner("restore", *site.config_options, "--at", timestamp_before_reset).returncode == 0
    assert unrestored_camera.values == BASELINE_VALUES


@pytest.mark.parametrize(
    "camera_options",
    [
        {"mjpeg": f"/video.cgi?user=admin&pwd={SECRET}"},
        {"mjpeg": f"/admin/{SECRET}/video.cgi"},
        {"username": f"admin:{SECRET}"},
        {"username": f"é€{SECRET}"},
        {"rtsp": f"rtsp://127.0.0.1:9/user=admin&password={SECRET}"},
        {"nats": {"url": "nats://127.0.0.1:9", "subject": "a", "username": SECRET, "password_env": "GATE_PASSWORD"}},
    ],
    ids=["query", "path", "username", "non-ASCII username", "rtsp", "nats"],
)
def test_output_omits_secret_in_non_password_key(site, camera_options):
    """A secret in a stream URL or a user name appears neither in the daemon's failure line nor in `check`, `status` or
    `history`.
    """
    camera = site.add_camera("gate", **camera_options)
    camera.conditions.add("no stream")
    with start_camtuner("run", *site.config_options) as daemon:
        failure_line = next(line for line in daemon.stdout if "failing" in line)
        check_result = run_camtuner("check", *site.config_options)
        status_result = run_camtuner("status", "--json", *site.config_options)
        history_result = run_camtuner("history", "--csv", *site.config_options)
    assert json.loads(status_result.stdout)["cameras"][0]["state"] == "failing"
    assert SECRET not in failure_line
    for result in (check_result, status_result, history_result):
        assert SECRET not in result.stdout + result.stderr
