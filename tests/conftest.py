import signal
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from cheroot.server import HTTPServer
from hypothesis import settings

from camtuner.control.controller import Controller
from camtuner.core.clock import SimulatedClock
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import resize_image
from camtuner.scene.subjects.estimate import PRIOR_ESTIMATES, PRIOR_MEDIAN_HEIGHTS, SubjectEstimate
from camtuner.store import Store
from camtuner.tools.demo import load_street_footage
from tests.broker import NatsServer
from tests.support import PASSWORD, DirectCamera, run_camtuner
from virtual_camera.camera import VirtualCamera
from virtual_camera.day.profile import read_profile
from virtual_camera.imaging.weather import WEATHERS, Weather
from virtual_camera.server import apps
from virtual_camera.server.login import DigestLogin

SLOWEST_MODULES = {"test_bench", "test_estimator", "test_detector", "test_scan", "test_audit", "test_endurance"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Stopping a server blocks for up to this polling interval, which is 0.5 s by default.
HTTPServer.expiration_interval = 0.05


def pytest_collection_modifyitems(items):
    """Schedules `SLOWEST_MODULES` first, so that a parallel run does not end with one of them running alone."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST_MODULES)


@pytest.fixture(autouse=True)
def _isolate_login_state(tmp_path_factory, monkeypatch):
    """Gives each test its own `XDG_STATE_HOME`, where the drivers count rejected logins."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def street_image():
    """The first frame of the demo's street footage, in BGR order."""
    return next(load_street_footage().iter_frames())


@pytest.fixture(scope="session")
def small_footage(tmp_path_factory):
    """Every eighth frame of the street footage, resized to 352x152."""
    directory = tmp_path_factory.mktemp("footage")
    frames = list(load_street_footage().iter_frames())[::8]
    for index, frame in enumerate(frames):
        cv2.imwrite(str(directory / f"{index}.png"), resize_image(frame, 352, 152))
    return Footage(directory)


@pytest.fixture
def clock():
    """A simulated clock, which advances only when `sleep` is called."""
    return SimulatedClock(1_800_000_000.0)


@pytest.fixture
def store(tmp_path):
    """An empty `Store` in `tmp_path / "state"`."""
    with closing(Store(tmp_path / "state")) as open_store:
        yield open_store


@pytest.fixture
def camera(small_footage, clock):
    """An in-process virtual camera that plays `small_footage` on the simulated clock."""
    return DirectCamera(VirtualCamera(small_footage, clock=clock.now))


@pytest.fixture
def foggy_camera(static_footage):
    """A virtual camera with a static view in fog, and image settings that are not the defaults."""
    return VirtualCamera(static_footage, WEATHERS["fog"], ImageAdjustment(47, 52, 57, 53))


@pytest.fixture(scope="session")
def static_footage(tmp_path_factory, street_image):
    """Single-frame footage, for every test that runs a real daemon.

    The view in the street footage drifts with the wall clock. A daemon detects a view change every few seconds,
    restores the camera and tunes again until its write budget is exhausted, so test results would depend on timing.
    """
    directory = tmp_path_factory.mktemp("still")
    cv2.imwrite(str(directory / "0.png"), street_image)
    return Footage(directory)


@pytest.fixture
def camera_url(foggy_camera):
    """The loopback URL at which `foggy_camera` is served over VAPIX, with digest authentication."""
    with serve_wsgi(apps.create_vapix_app(foggy_camera, DigestLogin("operator", PASSWORD))) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def write_config(tmp_path, camera_url, monkeypatch):
    """A function that writes a configuration file for the camera at `camera_url`, and returns the `--config PATH`
    arguments. The fixture also sets `GATE_PASSWORD`.
    """
    monkeypatch.setenv("GATE_PASSWORD", PASSWORD)

    def write_config_file(top=None, **camera_options):
        """Writes camtuner.yaml for the camera "gate", and returns the `--config PATH` arguments. `top` overrides
        top-level keys, and `camera_options` the camera's.
        """
        camera_entry = {
            "name": "gate",
            "url": camera_url,
            "username": "operator",
            "password_env": "GATE_PASSWORD",
            "settle_s": 0.05,
            **camera_options,
        }
        config = {"state_dir": "state", "interval_s": 0.1, "cameras": [camera_entry]}
        config_path = tmp_path / "camtuner.yaml"
        config_path.write_text(yaml.safe_dump(config | (top or {})))
        return "--config", config_path

    return write_config_file


@pytest.fixture(scope="session")
def day_directory(tmp_path_factory, street_image):
    """A directory of three images, at noon, dusk and night. Each timestamp is the midpoint of a 15-minute interval."""
    directory = tmp_path_factory.mktemp("day")
    for hour, exposure_stops in ((12, 0), (18, -2.5), (22, -5)):
        weather = Weather(exposure_stops=exposure_stops, noise_levels=1)
        image = weather.apply(street_image, np.random.default_rng(0))
        cv2.imwrite(str(directory / f"2026-03-31_{hour}-07-30.png"), image)
    return directory


@pytest.fixture(scope="session")
def day_profile_path(tmp_path_factory, day_directory):
    """The file that `camtuner vc profile` builds from `day_directory`."""
    profile_path = tmp_path_factory.mktemp("profile") / "day.profile"
    result = run_camtuner("vc", "profile", "--footage", day_directory, "--output", profile_path)
    assert "3 of 96" in result.stdout
    return profile_path


@pytest.fixture(scope="session")
def day_profile(day_profile_path):
    """The parsed contents of `day_profile_path`."""
    return read_profile(day_profile_path)


@pytest.fixture
def broker():
    """A running `nats-server` on a loopback port."""
    with NatsServer() as server:
        yield server


@pytest.fixture
def set_speed(monkeypatch):
    """A function that overrides the subject speed estimate in every observation that the controller receives."""
    estimates = dict(PRIOR_ESTIMATES)
    original_step = Controller.step

    def step_with_estimates(controller, observation):
        """Calls the original `Controller.step` with the observation's subject estimates replaced by `estimates`, and
        returns its result.
        """
        return original_step(controller, replace(observation, subjects=dict(estimates)))

    def set_estimate(heights_per_s, error_stops=0.3, subject="person"):
        """Sets a log-normal speed estimate for the class `subject`, in subject heights per second."""
        median_height = PRIOR_MEDIAN_HEIGHTS[subject]
        estimates[subject] = SubjectEstimate.create_lognormal(heights_per_s, median_height, error_stops)

    monkeypatch.setattr(Controller, "step", step_with_estimates)
    return set_estimate


@pytest.fixture
def fast_subjects(set_speed):
    """Sets the speeds of fast pedestrians and urban traffic, so that motion blur makes a long shutter time costly."""
    set_speed(1.2)
    set_speed(5.5, subject="car")
