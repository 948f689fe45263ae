"""Captures the frames that Frigate's detector receives."""

import time
from functools import partial
from urllib.parse import quote

from camtuner.cameras.base import CameraError
from camtuner.cameras.frames.bursts import BurstReader, read_snapshot_burst
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.frigate_api import FrigateApi
from camtuner.core.clock import Clock
from camtuner.core.imaging.images import BgrImage

POLL_INTERVAL_S = 0.2
"""Seconds between requests for the latest frame. Frigate detects at five frames a second."""


class FrigateFrameSource:
    """Captures the live frames of one camera from Frigate's `latest.jpg`.

    For an offline camera, Frigate serves its last frame and then a placeholder image, and marks neither reliably.
    Neither image changes, so a frame counts as live only if it replaces one image and is then replaced by another.
    """

    def __init__(self, api: FrigateApi, camera: str, timeout_s: float) -> None:
        """Takes over `api`. The camera's `timeout_s` limits both its requests and the wait for a live frame."""
        self._api = api
        self._api.timeout_s = timeout_s
        self._camera_name = camera
        self._timeout_s = timeout_s

    def capture_frame(self) -> BgrImage:
        """Polls until Frigate has served three different images, and returns the second.

        Raises `CameraError` if that takes longer than `timeout_s`.
        """
        deadline_s = time.monotonic() + self._timeout_s
        distinct_jpegs = [self._fetch_latest_jpeg()]
        while time.monotonic() < deadline_s:
            time.sleep(POLL_INTERVAL_S)
            jpeg = self._fetch_latest_jpeg()
            if jpeg != distinct_jpegs[-1]:
                distinct_jpegs.append(jpeg)
            if len(distinct_jpegs) == 3:
                return decode_snapshot(distinct_jpegs[1])
        raise self._create_offline_error()

    def get_burst_reader(self, clock: Clock) -> BurstReader:
        """Returns a burst reader that polls Frigate without the liveness check of `capture_frame`.

        A burst skips repeated frames, so a placeholder image yields nothing.
        """
        return partial(read_snapshot_burst, lambda: decode_snapshot(self._fetch_latest_jpeg()), clock)

    def _fetch_latest_jpeg(self) -> bytes:
        """Returns the bytes of the camera's `latest.jpg` from Frigate. Raises `CameraError` if it is marked offline."""
        # The default JPEG quality would remove the sensor noise that is used to evaluate the exposure.
        jpeg, headers = self._api.get(f"{quote(self._camera_name, safe='')}/latest.jpg", {"quality": 100})
        if headers.get("X-Frigate-Offline"):
            raise self._create_offline_error()
        return jpeg

    def _create_offline_error(self) -> CameraError:
        """Returns a `CameraError` that says that Frigate has no live image of this camera."""
        return CameraError(
            f"Frigate has no live image of '{self._camera_name}'. Check that camera's stream in Frigate. "
            "If its `detect.fps` is low, raise `timeout_s`."
        )
