"""Fixtures that serve toy cameras and configure a real daemon for them."""

from contextlib import ExitStack, closing

import pytest
import yaml

from camtuner.store import Store
from tests.endurance.axis import AUTHENTICATION_OPTIONS, serve_axis_camera
from tests.endurance.kills import FAST_WRITE_OPTIONS
from tests.endurance.toy import ToyCamera
from tests.support import PASSWORD, start_camtuner, wait_until


class CameraSite:
    """A configuration file in `directory`, and the toy cameras that it lists, which are served over loopback."""

    def __init__(self, exit_stack, directory):
        """Creates a site without cameras, whose configuration file is in `directory`. `exit_stack` will own its
        servers.
        """
        self._exit_stack = exit_stack
        self.config_path = directory / "camtuner.yaml"
        self.config_options = ("--config", self.config_path)
        self.camera_entries = {}
        """Each camera's configuration entry, by name. `save_config` writes them to the file."""

    def add_camera(self, name, camera=None, **options):
        """Serves `camera`, or a new toy camera, adds it to the configuration file with `options`, and returns it."""
        camera = camera or ToyCamera(f"serial of {name}")
        url = self._exit_stack.enter_context(serve_axis_camera(camera)).url
        # Only contrast is tuned, and its range excludes the baseline, so no action returns the camera to its baseline.
        tuning_options = FAST_WRITE_OPTIONS | {
            "locked": ["brightness", "colour", "sharpness"],
            "ranges": {"contrast": [60, 70]},
        }
        self.camera_entries[name] = {"name": name, "url": url, **AUTHENTICATION_OPTIONS, **tuning_options, **options}
        self.save_config()
        return camera

    def save_config(self, **top_level_options):
        """Rewrites the configuration file from `camera_entries`. `top_level_options` apply to this write only."""
        config = {"state_dir": "state", "interval_s": 0.2, "cameras": list(self.camera_entries.values())}
        self.config_path.write_text(yaml.safe_dump(config | top_level_options))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Sets `GATE_PASSWORD`, and yields a `CameraSite` in `tmp_path` that has no cameras yet."""
    monkeypatch.setenv("GATE_PASSWORD", PASSWORD)
    with ExitStack() as exit_stack:
        yield CameraSite(exit_stack, tmp_path)


@pytest.fixture
def unrestored_camera(site):
    """Runs a daemon until it has tuned a toy camera named `=gate`, kills it, and returns the still tuned camera."""
    camera = site.add_camera("=gate")
    state_directory = site.config_path.parent / "state"
    with start_camtuner("run", *site.config_options), closing(Store(state_directory)) as store:
        # A kill before the read-back would make some restores wait for a write in flight. The kill test covers that.
        wait_until(lambda: any(record.ownership.is_tuned for record in store.list_records()))
    return camera
