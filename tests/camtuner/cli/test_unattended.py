"""Tests of a real daemon with several cameras, of its signal handling, and of the commands that administer it."""

import csv
import json
import os
import pty
import resource
import signal
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from tests.daemons import get_camera_status, read_until, run_json
from tests.endurance.axis import serve_axis_camera
from tests.endurance.toy import BASELINE_VALUES, ToyCamera
from tests.support import COMMAND, run_camtuner, start_camtuner, wait_until

OUT_OF_RANGE_SETTINGS = {
    "version": 1,
    "cameras": [{"name": "", "model": "", "serial": "A1", "owner": {"contrast": 101}, "first": {}}],
}
"""The content of a well-formed settings file whose contrast exceeds the toy camera's maximum."""


def wait_until_tuned(*cameras):
    """Waits until the settings of all `cameras` differ from the baseline, and fails the test on a timeout."""
    wait_until(lambda: all(camera.values != BASELINE_VALUES for camera in cameras))


def wait_until_restored(*cameras):
    """Waits until the settings of all `cameras` equal the baseline, and fails the test on a timeout."""
    wait_until(lambda: all(camera.values == BASELINE_VALUES for camera in cameras))


def test_hung_camera_does_not_delay_other_cameras(site):
    """The other eleven cameras are still polled, and are restored at shutdown.

    The daemon exits with status 1, and a later `restore` restores the hung camera.
    """
    hung_camera, *other_cameras = [site.add_camera(f"c{index:02}", timeout_s=20) for index in range(12)]
    # Nothing reads the log until the end, and twelve cameras would fill a default pipe and block in a few seconds.
    with start_camtuner("run", *site.config_options, pipesize=2**20) as daemon:
        wait_until_tuned(hung_camera, *other_cameras)
        hung_camera.conditions.add("hung")
        initial_frame_counts = {camera: camera.frames for camera in other_cameras}
        wait_until(lambda: all(camera.frames > initial_frame_counts[camera] + 2 for camera in other_cameras))
        daemon.terminate()
        wait_until_restored(*other_cameras)
        assert daemon.poll() is None  # The daemon is still waiting for the hung camera.
        hung_camera.conditions = {"offline"}
        output, _ = daemon.communicate(timeout=60)
        assert "camtuner restore" in output
        assert daemon.returncode == 1
    status_result = run_camtuner("status", *site.config_options)
    assert status_result.returncode == 1
    assert status_result.stderr == "c00: restore owed\n"

    hung_camera.conditions.clear()
    assert run_camtuner("restore", *site.config_options).returncode == 0
    assert run_camtuner("status", *site.config_options).returncode == 0
    assert hung_camera.values == BASELINE_VALUES


def test_reload_affects_only_changed_cameras(site):
    """An invalid configuration affects no camera, and a removed camera that is offline is restored at shutdown."""
    kept_camera = site.add_camera("kept")
    removed_camera = site.add_camera("removed")
    edited_camera = site.add_camera("edited")
    with start_camtuner("run", *site.config_options) as daemon:
        wait_until_tuned(kept_camera, removed_camera, edited_camera)
        for invalid_options in (
            {"cameras": 3},
            {"state_dir": "other"},
            {"cameras": [site.camera_entries["kept"] | {"password_env": "NONE"}]},
        ):
            site.save_config(**invalid_options)
            daemon.send_signal(signal.SIGHUP)
            read_until(daemon, "Not reloaded")
        wait_until_tuned(kept_camera, removed_camera, edited_camera)

        del site.camera_entries["removed"]
        site.camera_entries["edited"]["mode"] = "observe"
        added_camera = site.add_camera("added", analytics=["car"])
        daemon.send_signal(signal.SIGHUP)
        wait_until(
            lambda: (
                removed_camera.values == BASELINE_VALUES
                and edited_camera.values == BASELINE_VALUES
                and added_camera.values != BASELINE_VALUES
            )
        )
        assert run_camtuner("status", *site.config_options).returncode == 0
        assert {"contrast": BASELINE_VALUES["contrast"]} not in kept_camera.writes

        # Frame capture is made to fail first, so that the outage cannot interrupt a write. An interrupted write might
        # still take effect, and the shutdown would correctly report that.
        kept_camera.conditions.add("forbids frames")
        read_until(daemon, "kept: failing")
        kept_camera.conditions.add("offline")
        assert run_camtuner("status", *site.config_options).returncode == 1
        del site.camera_entries["kept"]
        site.save_config()
        daemon.send_signal(signal.SIGHUP)
        read_until(daemon, "the restore stays owed")
        assert "'kept'" in run_camtuner("status", *site.config_options).stderr

        kept_camera.conditions.clear()
        daemon.terminate()
        output, _ = daemon.communicate(timeout=60)
        assert daemon.returncode == 0, output
        assert kept_camera.values == BASELINE_VALUES, output


def test_reload_handles_new_camera_name_and_address(site):
    """Also, a reload does not resume tuning on a camera that `restore` has paused."""
    camera = ToyCamera()
    with serve_axis_camera(camera) as old_server:
        site.add_camera("yard", camera, url=old_server.url)
        with start_camtuner("run", *site.config_options) as daemon:
            wait_until_tuned(camera)
            old_server.camera = ToyCamera()
            old_server.camera.conditions.add("offline")
            site.camera_entries.clear()
            site.add_camera("back yard", camera)
            daemon.send_signal(signal.SIGHUP)
            read_until(daemon, "back yard: write")

            assert run_camtuner("restore", *site.config_options).returncode == 0
            read_until(daemon, "back yard: paused")
            site.camera_entries["back yard"]["timeout_s"] = 7
            site.save_config()
            daemon.send_signal(signal.SIGHUP)
            assert "paused" in read_until(daemon, "back yard: ")
            assert camera.values == BASELINE_VALUES
            assert run_camtuner("resume", *site.config_options).returncode == 0
            wait_until_tuned(camera)


def test_status_and_restore_fail_with_corrupt_record(site, unrestored_camera, tmp_path):
    for record_path in tmp_path.glob("state/camera-*"):
        record_path.write_text("")
    for command in ("status", "restore"):
        result = run_camtuner(command, *site.config_options)
        assert result.returncode == 1
        assert "are damaged" in result.stderr


@pytest.mark.filterwarnings("ignore:This process")
def test_terminal_hangup_stops_daemon(site):
    """Closing the terminal makes the daemon restore the baseline and exit, although SIGHUP usually reloads."""
    camera = site.add_camera("gate")
    child_pid, terminal_fd = pty.fork()
    if child_pid == 0:
        os.execv(COMMAND[0], [*COMMAND, "run", "--duration", "100", *map(str, site.config_options)])
    wait_until_tuned(camera)
    os.close(terminal_fd)
    wait_until(lambda: camera.values == BASELINE_VALUES, timeout_s=60)
    os.waitpid(child_pid, 0)


def test_duplicate_serial_number_is_rejected(site):
    """`check` and the daemon both report two configured cameras that have the same serial number."""
    camera = site.add_camera("gate")
    site.add_camera("twin", camera)
    assert "same serial number as 'gate'" in run_camtuner("check", *site.config_options).stderr
    with start_camtuner("run", *site.config_options) as daemon:
        assert "failing" in read_until(daemon, "same serial number")


@pytest.mark.parametrize("command", [("restore",), ("run", "--duration", 3)])
def test_new_process_restores_baseline_with_full_disk(site, unrestored_camera, command):
    def disable_file_writes():
        """Simulates a full disk, by limiting the size of the files that this process writes to 0 bytes."""
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    result = run_camtuner(*command, *site.config_options, preexec_fn=disable_file_writes)
    assert unrestored_camera.values == BASELINE_VALUES
    assert "free space" in result.stderr
    assert run_camtuner("restore", *site.config_options).returncode == 0
    assert unrestored_camera.values == BASELINE_VALUES


def test_settings_import_restores_baseline_on_new_host(site, unrestored_camera, tmp_path):
    """The file is accepted with a BOM and CRLF line endings. A camera that it does not list is not written to."""
    settings_path = tmp_path / "settings.json"
    assert run_camtuner("settings", "export", settings_path, *site.config_options).returncode == 0
    settings_path.write_bytes(settings_path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    unlisted_camera = site.add_camera("unlisted", ToyCamera("other", values=BASELINE_VALUES | {"sharpness": 1}))
    site.save_config(state_dir="new pc")
    result = run_camtuner("settings", "import", settings_path, *site.config_options)
    assert unrestored_camera.values == BASELINE_VALUES
    assert unlisted_camera.writes == []
    assert result.returncode == 1
    assert "unlisted: The file has no camera" in result.stderr
    assert get_camera_status(site.config_options)["first"] == BASELINE_VALUES


@pytest.mark.parametrize(
    ("file_content", "expected_message"),
    [
        ("[", "not whole JSON"),
        ('{"version": 2}', "newer camtuner"),
        ('{"version": 1, "cameras": [{}]}', "cameras.0.name is missing"),
        (" " * 300_000, "over 256 kB"),
        (json.dumps(OUT_OF_RANGE_SETTINGS), "cannot take"),
    ],
    ids=range(5),
)
def test_settings_import_rejects_invalid_file_without_writing(site, tmp_path, file_content, expected_message):
    camera = site.add_camera("gate", ToyCamera())
    settings_path = tmp_path / "invalid.json"
    settings_path.write_text(file_content)
    assert expected_message in run_camtuner("settings", "import", settings_path, *site.config_options).stderr
    assert camera.writes == []


def test_history_reports_past_settings_and_exports_csv(site, unrestored_camera):
    """`history --at` also reads a time in the local time zone, and rejects an ambiguous, unparsable or future one."""
    run_camtuner("status", *site.config_options)
    time_before_restore = datetime.now(UTC)
    tuned_values = dict(unrestored_camera.values)
    run_camtuner("restore", *site.config_options)
    history_command = ("history", *site.config_options)
    (past_state,) = run_json(*history_command, "--at", time_before_restore.isoformat())
    assert past_state["settings"] == tuned_values
    assert past_state["serial"] == "serial of =gate"

    *_, last_row = csv.DictReader(run_camtuner(*history_command, "--csv").stdout.splitlines())
    assert last_row["camera"] == "'=gate"
    assert last_row["kind"] == "restore"
    assert last_row["new_colour"] == "0"
    assert last_row["new_contrast"] == "52"
    assert last_row["old_contrast"] == str(tuned_values["contrast"])
    assert last_row["time_utc"].endswith("Z")

    berlin_environment = os.environ | {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    expected_errors = {
        "2026-10-25 02:30": "ambiguous",
        "3/4/2026 10:00": "not a date",
        "2999-01-01 0000": "is in the future",
    }
    for invalid_time, expected_message in expected_errors.items():
        assert expected_message in run_camtuner(*history_command, "--at", invalid_time, env=berlin_environment).stderr
    local_time_result = run_camtuner(*history_command, "--at", "2020-07-01 12:00", env=berlin_environment)
    assert "2020-07-01T10:00:00" in local_time_result.stdout


def test_daemons_share_authenticated_estimator_service(site, tmp_path):
    run_camtuner("estimator", "keys", tmp_path / "keys")
    service_options = ("--listen", "tcp://127.0.0.1:*", "--key", tmp_path / "keys/server.key")
    with start_camtuner("estimator", "serve", *service_options) as service, ExitStack() as daemon_stack:
        startup_line = service.stdout.readline()
        service_address = startup_line.split("estimator: ")[1].split("`")[0]
        cameras = []
        for name in ("north", "south"):
            site.camera_entries.clear()
            cameras.append(site.add_camera(name))
            site.save_config(state_dir=name, estimator_key="keys/client.key", estimator=service_address)
            daemon_stack.enter_context(start_camtuner("run", *site.config_options))
            wait_until_tuned(*cameras)
