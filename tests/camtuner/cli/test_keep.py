"""An installer's session on the command line: tune, keep, stop the daemon, and undo."""

import re
import shlex

from tests.daemons import get_camera_status, read_until
from tests.support import run_camtuner, start_camtuner


def test_kept_settings_survive_stop_until_printed_undo(foggy_camera, write_config):
    baseline_settings = foggy_camera.settings
    config_arguments = write_config()
    with start_camtuner("run", *config_arguments) as daemon:
        read_until(daemon, "gate: holding")
        assert "`camtuner keep`" in run_camtuner("pause", "--for", "2h", *config_arguments).stdout
        tuned_settings = foggy_camera.settings
        keep_result = run_camtuner("keep", "--force", *config_arguments)
        assert keep_result.returncode == 0, keep_result.stderr
        daemon.terminate()
        assert daemon.wait(30) == 0
    assert tuned_settings != baseline_settings
    assert foggy_camera.settings == tuned_settings

    stopped_result = run_camtuner("keep", *config_arguments)
    assert stopped_result.returncode == 1
    assert "gate: Not kept: `keep` has already run" in stopped_result.stderr

    undo_arguments = shlex.split(re.search("`camtuner (restore .*?)`", keep_result.stdout)[1])
    assert run_camtuner(*undo_arguments).returncode == 0
    assert foggy_camera.settings == baseline_settings
    assert "gate: Not kept: the daemon is not running" in run_camtuner("keep", *config_arguments).stderr


def test_lock_is_stored_without_daemon(write_config):
    config_arguments = write_config()

    assert run_camtuner("lock", "Contrast", *config_arguments).returncode == 0

    assert "Locked by command: contrast." in " ".join(get_camera_status(config_arguments)["notes"])
