"""Builds a video of a turning head from Pointing'04 photographs, and measures how `camtuner steer` responds."""

import csv
import os
import time

import numpy as np

from camtuner.companions.steer.centre import COUNTDOWN_S
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.footage import Footage, read_image
from tests.support import start_camtuner
from tests.videos import write_video
from virtual_camera.camera import VirtualCamera
from virtual_camera.mount import FULL_SPEED_DEGREES_PER_S, Mount
from virtual_camera.server.apps import create_vapix_app

HELD_OUT_PEOPLE = (5, 10, 15)
FRAME_RATE = 30
SPEED_FRACTION = 0.25
"""The default steering speed, as a fraction of the mount's full speed."""
TURNS = (
    ((0, 0), COUNTDOWN_S + 1.0, (0, 0)),
    ((45, 0), 1.0, (1, 0)),
    ((15, 0), 1.0, (1, 0)),
    ((0, 0), 1.0, (0, 0)),
    ((0, 30), 1.0, (0, 1)),
    ((0, 0), 1.0, (0, 0)),
    ((0, -30), 1.0, (0, -1)),
    ((0, 0), 1.0, (0, 0)),
    ((0, 30), 1.0, (0, 1)),
    ((0, 0), 1.0, (0, 0)),
    ((-15, 0), 1.0, (0, 0)),
    ((-45, 0), 1.0, (-1, 0)),
    ((0, 0), 1.0, (0, 0)),
)
"""Each element has the head's (pan, tilt) in degrees, its duration in seconds, and the expected camera direction."""


def load_head_images(data_directory, person, series):
    """Returns one Pointing'04 photograph for each pose in `TURNS`, from the given person's given series."""
    paths = {}
    for row in csv.DictReader((data_directory / "labels.csv").read_text().splitlines()):
        key = tuple(int(row[column]) for column in ("subject", "series", "pan_deg", "tilt_deg"))
        paths[key] = data_directory / row["file"]
    return [read_image(paths[person, series, *pose]) for pose, *_ in TURNS]


def write_dome_config(port, directory):
    """Writes `camtuner.yaml` for a PTZ camera at `port`. Returns subprocess options that run the CLI in `directory`."""
    (directory / "camtuner.yaml").write_text(f"cameras: [{{name: dome, url: 'http://127.0.0.1:{port}'}}]")
    return {"cwd": directory, "env": os.environ | {"XDG_CONFIG_HOME": str(directory / "home")}}


def run_steering(images, directory):
    """Runs `camtuner steer` on a video of `images`, one for each element of `TURNS`, against a virtual PTZ camera.

    Returns the latency in seconds of each direction change (None if the camera missed it), the mount's final position,
    and its expected final position.
    """
    frames = []
    for image, (_, duration_s, _) in zip(images, TURNS, strict=True):
        frames += [image] * int(duration_s * FRAME_RATE)
    video_path = write_video(directory / "head.mp4", frames, rate=FRAME_RATE)
    mount = Mount()
    direction_samples = _sample_directions(video_path, mount, directory)
    signed_durations_s = sum(np.multiply(direction, duration_s) for _, duration_s, direction in TURNS)
    expected_position = FULL_SPEED_DEGREES_PER_S * SPEED_FRACTION * signed_durations_s
    return _measure_latencies(direction_samples), mount.position, expected_position


def _sample_directions(video_path, mount, directory):
    """Runs `camtuner steer` until the video ends. Returns (time in seconds, direction of `mount`) samples."""
    direction_samples = []
    with serve_wsgi(create_vapix_app(VirtualCamera(Footage(video_path), mount=mount))) as port:
        process_options = write_dome_config(port, directory)
        with start_camtuner("steer", "--config", "camtuner.yaml", "--video", video_path, **process_options) as process:
            assert process.stdout.readline().startswith("Steering")
            start_time_s = time.monotonic()
            while process.poll() is None:
                direction_samples.append((time.monotonic() - start_time_s, tuple(np.sign(mount.velocity))))
                time.sleep(0.005)
    return direction_samples


def _measure_latencies(direction_samples):
    """Returns the delay of the first matching sample after each direction change in `TURNS`, or None if it has none."""
    latencies_s = []
    turn_start_s = 0.0
    previous_direction = (0, 0)
    for _, duration_s, expected_direction in TURNS:
        turn_end_s = turn_start_s + duration_s
        if expected_direction != previous_direction:
            delays_s = (
                time_s - turn_start_s
                for time_s, direction in direction_samples
                if direction == expected_direction and turn_start_s <= time_s < turn_end_s
            )
            latencies_s.append(next(delays_s, None))
        turn_start_s = turn_end_s
        previous_direction = expected_direction
    return latencies_s
