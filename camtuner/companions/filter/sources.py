"""The sources of frames to filter: recorded footage, an RTSP stream or a camera's snapshots."""

import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from camtuner.core.imaging.footage import Footage, iter_frames_with_progress
from camtuner.core.imaging.images import BgrImage

if TYPE_CHECKING:
    from camtuner.cameras.base import Camera
    from camtuner.cameras.frames.rtsp import RtspStream

SNAPSHOT_INTERVAL_S = 0.2
RETRY_INTERVAL_S = 2.0


class TimedFrame(NamedTuple):
    """A frame with its position in its source."""

    frame_index: int
    """Counted from 0."""
    time_s: float
    """Seconds from the start of recorded footage, or Unix time for a live source."""
    image: BgrImage


def iter_recorded_frames(
    footage: Footage, first_frame_index: int, report_progress: Callable[[float, float], None]
) -> Iterator[TimedFrame]:
    """Returns an iterator of `TimedFrame` (index, time, image) over `footage` from `first_frame_index`, which reports
    its progress.
    """
    frames = iter_frames_with_progress(footage, report_progress, first_frame_index)
    return (TimedFrame(index, time_s, image) for index, (time_s, image) in enumerate(frames, first_frame_index))


def iter_live_frames(
    stream: "RtspStream | None",
    config_path: Path | None,
    camera_name: str | None,
    print_message: Callable[[str], None],
) -> Generator[TimedFrame, None, None]:
    """Yields frames from `stream` or, if that is None, snapshots from the camera configured in `config_path`.

    Neither is opened until the first frame is requested.
    """
    if stream:
        images = (
            np.asarray(frame.to_ndarray(format="bgr24"), np.uint8) for frame, _ in stream.iter_frames(print_message)
        )
        yield from _add_timestamps(images)
    elif config_path:
        # The camera drivers are imported on demand, which shortens the start-up for recorded footage.
        from camtuner.cameras.connect import open_camera
        from camtuner.config.loading import load_config
        from camtuner.config.secrets import Passwords

        camera_config = load_config(config_path).select_single_camera(camera_name)
        with open_camera(camera_config, Passwords.load(camera_config, config_path)) as camera:
            yield from _add_timestamps(iter_snapshots(camera, print_message))


def _add_timestamps(images: Iterator[BgrImage]) -> Iterator[TimedFrame]:
    """Wraps each of `images` with its index and the Unix time at which it arrived."""
    return (TimedFrame(index, time.time(), image) for index, image in enumerate(images))


def iter_snapshots(camera: "Camera", print_message: Callable[[str], None]) -> Iterator[BgrImage]:
    """Yields snapshots from `camera` indefinitely.

    After the first snapshot, any camera error except a refused login is retried, and is printed once for each outage.
    """
    from camtuner.cameras.base import CameraError, LoginRefusedError

    camera.identify_device()
    yield camera.capture_frame()
    is_failing = False
    while True:
        time.sleep(RETRY_INTERVAL_S if is_failing else SNAPSHOT_INTERVAL_S)
        try:
            image = camera.capture_frame()
        except LoginRefusedError:
            raise
        except CameraError as error:
            if not is_failing:
                print_message(f"{error} Filtering resumes when the camera is back.")
            is_failing = True
        else:
            is_failing = False
            yield image
