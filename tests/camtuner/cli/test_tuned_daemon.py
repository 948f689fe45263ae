"""Tests of the read-only commands against a real daemon that has tuned a camera in fog. All tests share the daemon."""

import re
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import cv2
import pytest
import yaml

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.images import to_grey
from tests.daemons import get_camera_status, read_until, run_json
from tests.support import run_camtuner, start_camtuner
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import create_vapix_app

BASELINE_SETTINGS = ImageAdjustment(47, 52, 57, 53)


@pytest.fixture(scope="module")
def tuned_site(tmp_path_factory, static_footage):
    """Runs a daemon until it has tuned a foggy camera. Yields the camera, its baseline contrast and `--config`."""
    directory = tmp_path_factory.mktemp("tuned")
    config_path = directory / "camtuner.yaml"
    camera = VirtualCamera(static_footage, WEATHERS["fog"], BASELINE_SETTINGS)
    baseline_contrast = to_grey(camera.capture()).std()

    def save_config(interval_s):
        """Writes the configuration file for the served camera, with the poll interval `interval_s`."""
        camera_entry = {"name": "gate", "url": f"http://127.0.0.1:{port}", "settle_s": 0.05}
        config = {"state_dir": "state", "interval_s": interval_s, "cameras": [camera_entry]}
        config_path.write_text(yaml.safe_dump(config))

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(directory))
        port = stack.enter_context(serve_wsgi(create_vapix_app(camera)))
        save_config(interval_s=0.1)
        daemon = stack.enter_context(start_camtuner("run", "--config", config_path))
        read_until(daemon, "gate: holding")
        save_config(interval_s=5)  # A longer interval frees the CPU for the commands under test.
        daemon.send_signal(signal.SIGHUP)
        yield SimpleNamespace(
            camera=camera, baseline_contrast=baseline_contrast, config_options=("--config", config_path)
        )


@pytest.fixture(scope="module")
def exported_policy_path(tuned_site, tmp_path_factory):
    """Returns the path of a policy file that was exported from the running daemon."""
    path = tmp_path_factory.mktemp("export") / "fog.policy"
    assert run_camtuner("qtable", "export", path, *tuned_site.config_options).returncode == 0
    return path


def test_tuning_raises_contrast(tuned_site):
    assert to_grey(tuned_site.camera.capture()).std() > 1.5 * tuned_site.baseline_contrast


def test_status_shows_holding_and_baseline(tuned_site):
    status = get_camera_status(tuned_site.config_options)
    assert status["state"] == "holding"
    assert status["owner"] == BASELINE_SETTINGS._asdict()


def test_second_daemon_is_refused(tuned_site):
    assert "Another camtuner" in run_camtuner("run", *tuned_site.config_options).stderr


def test_history_lists_decisions(tuned_site):
    event_kinds = {entry["kind"] for entry in run_json("history", *tuned_site.config_options)}
    assert {"saved", "write", "kept"} <= event_kinds


def test_qtable_show_describes_preference(tuned_site):
    """`qtable show` names the hazy lighting, and a preferred contrast above the baseline."""
    output = run_camtuner("qtable", "show", *tuned_site.config_options).stdout
    assert "hazy" in output
    preferred_contrast = int(re.search(r"contrast 52 to (\d+)", output)[1])
    assert preferred_contrast > 52


def test_qtable_export_refuses_existing_file(tuned_site):
    _, existing_path = tuned_site.config_options
    assert run_camtuner("qtable", "export", existing_path, *tuned_site.config_options).returncode == 2


def test_qtable_plot_draws_exported_policy(exported_policy_path, tmp_path):
    run_camtuner("qtable", "plot", exported_policy_path, "--output", tmp_path / "q.png")
    assert cv2.imread(str(tmp_path / "q.png")).std() > 20


def test_qtable_import_without_daemon_preserves_policy(exported_policy_path, write_config):
    config_options = write_config()
    run_camtuner("qtable", "import", exported_policy_path, *config_options)
    exported_conditions = run_json("qtable", "show", exported_policy_path)[0]["lights"]
    assert exported_conditions
    assert run_json("qtable", "show", *config_options)[0]["lights"] == exported_conditions
