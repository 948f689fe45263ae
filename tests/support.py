"""Fakes and helper functions that several test modules share."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from camtuner.cameras.base import CameraError
from camtuner.cli.common import format_journal_entry
from camtuner.config.camera import CameraConfig
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.daemon.context import CameraContext
from camtuner.daemon.session import CameraSession
from camtuner.scene.subjects.tracks import Box, Track
from camtuner.store.commands import Command
from estimators.quality import exposure
from estimators.quality.blend import BlendedEstimate
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.quality.runtime import QualityModel
from estimators.training.baseline import score_by_exposure_rule

PASSWORD = "p@ss:w#rd 100%"
"""The password of every test camera. It contains characters that need escaping in a URL."""
WRITE_REASON = ReasonCode.EXPECTED_GAIN, "why"
"""The reason code and message to pass to the guard when a test does not depend on them."""
COMMAND = [sys.executable, "-m", "camtuner"]


def require_program(name):
    """Returns the path of the executable `name`. If it is not installed, the test is skipped, or fails in CI."""
    # Debian installs servers in /usr/sbin, outside a non-root PATH, and .ci/run installs mediamtx under sys.prefix.
    program_path = shutil.which(name) or shutil.which(name, path=f"/usr/sbin:{sys.prefix}/mediamtx/bin")
    if not program_path:
        message = f"needs the program {name}"
        if os.environ.get("CI") == "true":
            pytest.fail(message)
        pytest.skip(message)
    return program_path


def wait_until(condition, timeout_s=90):
    """Polls `condition` and returns its first truthy result. Raises `AssertionError` after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline_s, f"the condition was still false after timeout_s={timeout_s}"
        time.sleep(0.05)


def run_camtuner(*arguments, **options):
    """Runs the CLI in a subprocess and returns the `CompletedProcess`. `options` are passed to `subprocess.run`.

    Fails if stderr contains a traceback, or if either output stream contains `PASSWORD`.
    """
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert PASSWORD not in result.stdout + result.stderr
    return result


@contextmanager
def start_camtuner(*arguments, **options):
    """Starts the CLI with stderr merged into stdout, yields the `Popen` object, and kills the process on exit."""
    pipe_options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **pipe_options, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def estimate_by_exposure_rule(views):
    """Returns a `BlendedEstimate` for each image's `views`, without a model. The optimum is a mean level of 115 and a
    standard deviation of 55.
    """
    scores = score_by_exposure_rule(np.stack(views)).tolist()
    return [BlendedEstimate(score / 5, 200 * np.exp(score / 100)) for score in scores]


class DirectCamera:
    """An in-process driver for a virtual camera, which records writes and can inject failures."""

    def __init__(self, virtual_camera):
        """Wraps `virtual_camera`, with no recorded writes and no failing operations."""
        self.virtual = virtual_camera
        """The wrapped `VirtualCamera`."""
        self.serial = "A1"
        self.writes = []
        """The values of each applied write, oldest first."""
        self.failing = set()
        """The operations that raise `CameraError`: "identify", "snapshot", "read", "write" or "reply to write"."""

    def identify_device(self):
        """Returns a `Device` whose image controls range from 0 to 100. Raises `CameraError` if "identify" is in
        `failing`.
        """
        self._raise_if_failing("identify")
        return Device("Test camera", self.serial, "1.0", dict.fromkeys(IMAGE_CONTROLS, Control.from_range(0, 100)))

    def capture_frame(self):
        """Returns the virtual camera's BGR frame after JPEG compression. Raises `CameraError` if "snapshot" is in
        `failing`.
        """
        self._raise_if_failing("snapshot")
        return decode_jpeg(encode_jpeg(self.virtual.capture()))

    def read_settings(self):
        """Returns the virtual camera's image settings, by name. Raises `CameraError` if "read" is in `failing`."""
        self._raise_if_failing("read")
        return self.virtual.settings._asdict()

    def get_signature(self):
        """Returns an empty string, because this fake camera has no untuned image fields to digest."""
        return ""

    def write_settings(self, values):
        """Records `values` and applies them to the virtual camera. Raises `CameraError` beforehand if "write" is in
        `failing`, or afterwards if "reply to write" is.
        """
        self._raise_if_failing("write")
        self.writes.append(values)
        self.virtual.settings = self.virtual.settings._replace(**values)
        self._raise_if_failing("reply to write")

    def _raise_if_failing(self, operation):
        """Raises `CameraError` if `operation` is in the set `failing`."""
        if operation in self.failing:
            raise CameraError(f"No {operation}.")


def create_camera_config(**options):
    """Returns a `CameraConfig` named "gate" with an unused loopback URL. `options` override any field."""
    return CameraConfig(**{"name": "gate", "url": "http://127.0.0.1:9", **options})


def run_decision(session, clock, interval_s=5):
    """Polls `session` until one decision is complete. Returns the delay before the next decision, in seconds."""
    delay_s = session.run_poll(interval_s)
    while session.is_decision_in_progress:
        clock.sleep(delay_s)
        delay_s = session.run_poll(interval_s)
    return delay_s


class Simulation:
    """Runs a real `CameraSession`, with its controller, guard and store, on a simulated clock."""

    def __init__(self, camera, store, clock, estimate=estimate_by_exposure_rule, estimate_exposure=None, **options):
        """Starts the session. `options` are fields of the `CameraConfig`."""
        self.camera = camera
        self.store = store
        self.clock = clock
        self.estimate = estimate
        """The quality estimator for image settings. A test may replace it between decisions."""
        self.estimate_exposure = estimate_exposure
        """The quality estimator for exposure settings. A replacement takes effect at the next `restart`."""
        # The default names a custom model, because the shipped policy was pre-trained with a different estimator.
        self.config = create_camera_config(**{"analytics": ["exposure.onnx"]} | options)
        self.entries = []
        """The journal entries that the session has emitted, oldest first."""
        self.estimate_count = 0
        """The number of images that have been passed to `estimate`."""
        self.is_subject_active = False
        """Whether the simulated Frigate reports a moving subject."""
        self._tracks = []
        self.restart()

    def restart(self):
        """Creates a new session without closing the previous one, as after a crash."""
        rng = np.random.default_rng(0)
        context = CameraContext(
            self.config,
            self.camera,
            self._estimate_and_count,
            self.store,
            self.clock,
            rng,
            self._record_entry,
            self.estimate_exposure,
        )
        context = replace(context, has_movement=lambda: self.is_subject_active, pop_frigate_tracks=self._pop_tracks)
        self.session = CameraSession(context)

    def report_walkers(self, heights_per_s, walker_count=12):
        """Queues `walker_count` person tracks at the given speed, which the next poll receives as if from Frigate."""
        boxes = (Box(0.4, 0.3, 0.5, 0.7),)
        self._tracks = [
            Track("person", heights_per_s, 0.17, boxes, object_id=str(index)) for index in range(walker_count)
        ]

    def run(self, decisions):
        """Runs the given number of decisions, and returns the event in the camera's stored status."""
        for _ in range(decisions):
            delay_s = run_decision(self.session, self.clock)
            self.clock.sleep(delay_s)
        return self.store.load_status(self.config.name).event

    def run_for(self, seconds):
        """Runs decisions until `seconds` of simulated time have elapsed, and returns the last status event."""
        end_time_s = self.clock.now_s + seconds
        while self.clock.now_s < end_time_s:
            event = self.run(1)
        return event

    def send_command(self, action, arguments=None):
        """Executes a user command, such as "pause", with its `CommandArguments`, and returns the session's reply."""
        data = arguments.serialize_json() if arguments else b""
        return self.session.execute_command(Command(self.config.name, action, data))

    def stop(self):
        """Closes the session as a clean shutdown does, which restores the baseline settings."""
        self.session.close()

    def list_event_kinds(self):
        """Returns the `EventKind` of each journal entry emitted so far, oldest first."""
        return [entry.event.kind for entry in self.entries]

    def _pop_tracks(self):
        """Returns the queued simulated Frigate tracks, and empties the queue."""
        tracks = self._tracks
        self._tracks = []
        return tracks

    def _record_entry(self, entry):
        """Prints the journal `entry`, and appends it to `entries`."""
        print(format_journal_entry(entry))  # pytest displays this output when a test fails.
        self.entries.append(entry)

    def _estimate_and_count(self, views):
        """Adds the number of images in `views` to `estimate_count`, and returns the estimator's results for them."""
        self.estimate_count += len(views)
        return self.estimate(views)


def load_shipped_estimator(name="person"):
    """Returns an estimator function for a shipped model. `name` is "exposure" or a key of `SHIPPED_MODEL_PATHS`."""
    model_path = exposure.MODEL_PATH if name == "exposure" else SHIPPED_MODEL_PATHS[name]
    model = QualityModel(model_path)
    return lambda batch: [BlendedEstimate(*estimate) for estimate in model.estimate(batch)]
