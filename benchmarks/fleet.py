"""Measures the CPU time and memory of a real daemon, including its estimator, with 1 camera and with 64. Linux only.

The `restore` benchmark measures the latency of `camtuner restore` on 60 cameras that are searching.

Run it on an otherwise idle machine: this process serves the cameras, and so competes with the daemon for the cores.
"""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated

import cv2
import flask
import numpy as np
import psutil
import typer

from benchmarks.memory import read_peak_memory_mb
from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.events import WRITE_KINDS, EventKind
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.store import Store
from camtuner.tools.demo import load_street_footage
from virtual_camera.camera import DEFAULT_RESPONSE, VirtualCamera
from virtual_camera.imaging.weather import WEATHERS
from virtual_camera.server.apps import create_vapix_app

FRAME_SIZE_PX = (1280, 720)
SMALL_FRAME_SIZE_PX = (320, 180)
FRAME_COUNT = 4
"""The number of distinct frames that each camera serves in a cycle."""
CAMERA_COUNT = 64
POLL_INTERVAL_S = 5
WARM_UP_S = 60
STEADY_LIGHTING_S = 40
"""The duration of the measurement in constant lighting."""
WRITE_IDLE_TIMEOUT_S = 20
"""The measurement in fog ends when no camera has had a write for this long."""
DECISION_COUNT = 100_000
DECISIONS_PER_LIGHTING = 2500
RESTORE_CAMERA_COUNT = 60
RESTORE_DELAYS_S = (0, 1, 3, 10, 20, 45)
"""Delays from `resume` to `restore`. After a short one every camera is about to search; after a long one, many are
tuned."""


@cache
def render_scene(weather: str, frame_index: int, size_px: tuple[int, int]) -> BgrImage:
    """Returns a frame of the demo footage at `size_px` in the named `weather`, before any camera settings apply."""
    frame = next(itertools.islice(load_street_footage().iter_frames(), 3 * frame_index, None))
    resized_frame = np.asarray(cv2.resize(frame, size_px), np.uint8)
    return WEATHERS[weather].apply(resized_frame, np.random.default_rng(frame_index))


@cache
def render_jpeg(weather: str, frame_index: int, size_px: tuple[int, int], settings: ImageAdjustment) -> bytes:
    """Returns the JPEG snapshot that a camera with `settings` gives of the frame from `render_scene`."""
    return encode_jpeg(DEFAULT_RESPONSE.render(render_scene(weather, frame_index, size_px), settings))


class CachingCamera:
    """A virtual VAPIX camera that renders each snapshot only once, so that serving it takes little CPU time."""

    def __init__(self, size_px: tuple[int, int]) -> None:
        """Creates a virtual camera in clear weather, and a VAPIX app that serves cached snapshots of `size_px`."""
        self.weather = "clear"
        self.snapshot_times_s: list[float] = []
        """The Unix time of each snapshot request."""
        self._size_px = size_px
        self._camera = VirtualCamera(load_street_footage())
        self.app = create_vapix_app(self._camera)
        self.app.view_functions["snapshot"] = self._serve_snapshot

    @property
    def is_tuned(self) -> bool:
        """Whether the camera's settings differ from the neutral ones."""
        return self._camera.settings != NEUTRAL_ADJUSTMENT

    def _serve_snapshot(self) -> flask.Response:
        """Records the time of the request, and responds with the next frame of the cycle, as a JPEG in the current
        weather and settings.
        """
        self.snapshot_times_s.append(time.time())
        frame_index = len(self.snapshot_times_s) % FRAME_COUNT
        return flask.Response(render_jpeg(self.weather, frame_index, self._size_px, self._camera.settings))


@contextmanager
def run_daemon(
    cameras: Sequence[CachingCamera], interval_s: float, **camera_options: object
) -> Iterator[tuple[psutil.Process, Store]]:
    """Serves `cameras` over HTTP and runs `camtuner run` on them in a subprocess, until the context exits. Yields the
    daemon's `psutil.Process` and its `Store`.
    """
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = [stack.enter_context(serve_wsgi(camera.app)) for camera in cameras]
        camera_configs = [{"name": str(port), "url": f"http://127.0.0.1:{port}", **camera_options} for port in ports]
        config_path = directory / "c.yaml"
        config_path.write_text(json.dumps({"state_dir": "state", "interval_s": interval_s, "cameras": camera_configs}))
        command = [sys.executable, "-m", "camtuner", "run", "--config", str(config_path)]
        daemon = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(daemon.terminate)
        yield psutil.Process(daemon.pid), stack.enter_context(closing(Store(directory / "state")))


def count_events(store: Store, kind: EventKind) -> int:
    """Returns the number of journal entries of `kind`, over all cameras."""
    return sum(entry.event.kind == kind for entry in store.journal.list_latest_entries(None))


def measure_steady_load(cameras: Sequence[CachingCamera], daemon: psutil.Process) -> None:
    """Sleeps for `STEADY_LIGHTING_S` seconds, then prints the daemon's CPU usage and the cameras' mean and longest poll
    interval during that time, and the daemon's peak memory since it started.
    """
    start_time_s = time.time()
    daemon.cpu_percent()  # The next call returns the usage since this one.
    time.sleep(STEADY_LIGHTING_S)
    poll_intervals_s = np.concatenate(
        [np.diff([time_s for time_s in camera.snapshot_times_s if time_s > start_time_s]) for camera in cameras]
    )
    print(
        f"{len(cameras)} in steady light: {daemon.cpu_percent():.1f}% of a core, "
        f"at most {read_peak_memory_mb(daemon.pid):.0f} MB; "
        f"a poll every {poll_intervals_s.mean():.2f} s, at worst {poll_intervals_s.max():.2f} s."
    )


def measure_fog_response(cameras: Sequence[CachingCamera], daemon: psutil.Process, store: Store) -> None:
    """Switches all `cameras` to fog, and waits until none has had a write for `WRITE_IDLE_TIMEOUT_S` seconds.

    Then prints how many cameras kept a change and by when, the time of the last write, the daemon's peak memory and the
    number of failures.
    """
    for camera in cameras:
        camera.weather = "fog"
    fog_start_s = time.time()
    last_write_s = fog_start_s
    while time.time() - last_write_s < WRITE_IDLE_TIMEOUT_S:
        time.sleep(2)
        entries = [entry for entry in store.journal.list_latest_entries(None) if entry.at_s > fog_start_s]
        write_times_s = [entry.at_s for entry in entries if entry.event.kind in WRITE_KINDS]
        last_write_s = max([fog_start_s, *write_times_s])
    first_kept_delays_s = {
        entry.camera: entry.at_s - fog_start_s for entry in reversed(entries) if entry.event.kind == EventKind.KEPT
    }
    failure_count = sum(entry.event.kind == EventKind.FAILING for entry in entries)
    print(
        f"Then fog: {len(first_kept_delays_s)} had kept a change by {max(first_kept_delays_s.values()):.0f} s, "
        f"and the last write came at {last_write_s - fog_start_s:.0f} s; "
        f"at most {read_peak_memory_mb(daemon.pid):.0f} MB; {failure_count} failures."
    )


def measure_fleet_load(camera_count: int) -> None:
    """Prints the resource usage of a daemon with `camera_count` cameras, in constant lighting and then in fog."""
    cameras = [CachingCamera(FRAME_SIZE_PX) for _ in range(camera_count)]
    # Fill the cache first. Otherwise all the cameras' threads would render the same frame on the daemon's cores.
    for weather, frame_index in itertools.product(("clear", "fog"), range(FRAME_COUNT)):
        render_jpeg(weather, frame_index, FRAME_SIZE_PX, NEUTRAL_ADJUSTMENT)
    with run_daemon(cameras, POLL_INTERVAL_S) as (daemon, store):
        time.sleep(WARM_UP_S)
        measure_steady_load(cameras, daemon)
        measure_fog_response(cameras, daemon, store)


def measure_memory_growth() -> None:
    """Prints the daemon's resident memory after each tenth of `DECISION_COUNT` decisions.

    Eight low-resolution cameras are polled at the minimum interval, while the lighting changes.
    """
    cameras = [CachingCamera(SMALL_FRAME_SIZE_PX) for _ in range(8)]
    lighting_conditions = itertools.cycle(("fog", "clear", "night", "glare"))
    with run_daemon(cameras, 0.05, settle_s=0, writes_per_day=100_000) as (daemon, store):
        for target_count in range(DECISIONS_PER_LIGHTING, DECISION_COUNT + 1, DECISIONS_PER_LIGHTING):
            lighting = next(lighting_conditions)
            for camera in cameras:
                camera.weather = lighting
            write_count = count_events(store, EventKind.WRITE)
            # Each write is followed by three snapshots that are not decisions.
            while sum(len(camera.snapshot_times_s) for camera in cameras) - 3 * write_count < target_count:
                time.sleep(0.2)
            if target_count % (DECISION_COUNT // 10) == 0:
                memory_mb = daemon.memory_info().rss / 1e6
                print(f"After {target_count} decisions and {write_count} writes: {memory_mb:.1f} MB", flush=True)


def run_command(name: str, store: Store) -> None:
    """Runs the camtuner command `name` in a subprocess, with the configuration of the daemon that uses `store`.
    Discards its standard output, and raises `CalledProcessError` if it fails.
    """
    config_path = store.directory.path.parent / "c.yaml"
    command = [sys.executable, "-m", "camtuner", name, "--config", str(config_path)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def get_cpu_time_s(daemon: psutil.Process) -> float:
    """Returns the total CPU time of `daemon`, the finished commands and this process, which serves the cameras."""
    usages = [resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    daemon_times = daemon.cpu_times()
    return float(daemon_times.user + daemon_times.system) + sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure_restore_latency() -> None:
    """Runs a daemon on `RESTORE_CAMERA_COUNT` cameras in fog, and times `camtuner restore` at each of
    `RESTORE_DELAYS_S` after `resume`.

    Prints each duration, including start-up, with its CPU time and the number of cameras left tuned.
    """
    cameras = [CachingCamera(FRAME_SIZE_PX) for _ in range(RESTORE_CAMERA_COUNT)]
    for camera in cameras:
        camera.weather = "fog"
    for frame_index in range(FRAME_COUNT):
        render_jpeg("fog", frame_index, FRAME_SIZE_PX, NEUTRAL_ADJUSTMENT)
    latencies_s = []
    with run_daemon(cameras, POLL_INTERVAL_S) as (daemon, store):
        while not all(camera.snapshot_times_s for camera in cameras):
            time.sleep(0.2)
        run_command("restore", store)
        for delay_s in RESTORE_DELAYS_S:
            # Paused cameras still collect frames, so after this wait all of them can search at `resume`.
            time.sleep(TUNING.frame_count * POLL_INTERVAL_S)
            run_command("resume", store)
            time.sleep(delay_s)
            tuned_count = sum(camera.is_tuned for camera in cameras)
            start_cpu_time_s = get_cpu_time_s(daemon)
            start_time_s = time.monotonic()
            run_command("restore", store)
            latencies_s.append(time.monotonic() - start_time_s)
            cpu_time_s = get_cpu_time_s(daemon) - start_cpu_time_s
            unrestored_count = sum(camera.is_tuned for camera in cameras)
            print(
                f"{delay_s} s after resume, {tuned_count} of {len(cameras)} tuned: "
                f"restore took {latencies_s[-1]:.1f} s and {cpu_time_s:.1f} s of CPU time; "
                f"{unrestored_count} left tuned.",
                flush=True,
            )
        failure_count = count_events(store, EventKind.FAILING)
    print(f"Slowest restore: {max(latencies_s):.1f} s; {failure_count} failures.")


def main(parts: Annotated[list[str], typer.Argument(help="Any of: one, many, long, restore.")]) -> None:
    """Runs the named daemon benchmarks in order, and prints their results."""
    benchmarks = {
        "one": lambda: measure_fleet_load(1),
        "many": lambda: measure_fleet_load(CAMERA_COUNT),
        "long": measure_memory_growth,
        "restore": measure_restore_latency,
    }
    for name in parts:
        benchmarks[name]()


if __name__ == "__main__":
    typer.run(main)
