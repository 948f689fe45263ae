"""Keeps a camera's latest new frame, and tells a live feed from a frozen or a delayed one."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from camtuner.cameras.base import CameraError
from camtuner.cameras.frames.liveness import RepeatedFrameDetector
from camtuner.core.clock import Clock
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.cached_image import Decoder, find_decoder
from camtuner.core.imaging.images import BgrImage, shrink_image

MAX_DISPLAY_PIXEL_COUNT = 640 * 360
"""The size to which a frame is downscaled for the page."""
STALL_MISS_COUNT = 2
"""The number of consecutive repeated frames or failed requests that shows a stall.

The first poll after a freeze still gets a new image, so a freeze is detected by the third.
"""
STALL_INTERVAL_COUNT = 1.5
"""The number of polling intervals that those misses must span. Polls after a write can outpace the frame rate."""
MIN_REQUEST_TIMEOUT_S = 3.0
"""A request that is unanswered for two polling intervals, and at least this long, shows a stall."""
FRAME_AGE_MARGIN_S = 30.0
"""The latest frame is not live once its age reaches two polling intervals plus this margin, whatever the cause."""

FeedState = Literal["live", "stalled", "delayed"]
"""A feed is stalled if the camera repeats a frame or does not answer, and delayed if none was requested lately."""


class LatestFrame(NamedTuple):
    """A frame, with the Unix time and the image adjustment of its capture."""

    at_s: float
    source: Decoder | BgrImage
    """The decoder of the camera's JPEG, which the controller holds anyway, or else a downscaled copy of the frame."""
    settings: ImageAdjustment

    @property
    def image(self) -> BgrImage:
        """The frame, downscaled for the page. Each access may decode it."""
        return shrink_image(self.source(), MAX_DISPLAY_PIXEL_COUNT) if callable(self.source) else self.source


class FeedMonitor:
    """Tracks the outcome of one camera's requests. One thread updates it, and any thread may read it."""

    def __init__(self, clock: Clock) -> None:
        self.latest_frame: LatestFrame | None = None
        """The latest frame that was not a repetition of its predecessor."""
        self.captured_at_s = -math.inf
        """The monotonic time of the latest frame, repeated or not."""
        self._clock = clock
        self._repeat_detector = RepeatedFrameDetector()
        self._changed_at_s = -math.inf
        self._miss_count = 0
        self._missed_at_s = -math.inf
        self._unanswered_since_s = math.inf
        """The monotonic start of the pending request, or of the first one that failed since the latest frame."""

    def get_state(self, interval_s: float) -> FeedState:
        """Returns the state of the feed of a camera that is polled every `interval_s`.

        Only the camera's own replies make it "stalled", so the time that the daemon spends on a search does not.
        """
        now_s = self._clock.monotonic()
        is_miss_lasting = self._missed_at_s - self._changed_at_s >= STALL_INTERVAL_COUNT * interval_s
        is_unanswered = now_s - self._unanswered_since_s >= max(2 * interval_s, MIN_REQUEST_TIMEOUT_S)
        if is_unanswered or (self._miss_count >= STALL_MISS_COUNT and is_miss_lasting):
            return "stalled"
        is_recent = now_s - self._changed_at_s < 2 * interval_s + FRAME_AGE_MARGIN_S
        return "live" if self.latest_frame and is_recent else "delayed"

    @contextmanager
    def track_request(self) -> Iterator[None]:
        """Times the camera request in the `with` block, and counts a `CameraError` from it as a miss."""
        earlier_start_s = self._unanswered_since_s
        self._unanswered_since_s = min(earlier_start_s, self._clock.monotonic())
        has_failed = False
        try:
            yield
        except CameraError:
            has_failed = True
            self._count_miss()
            raise
        finally:
            if not has_failed:
                self._unanswered_since_s = earlier_start_s

    def add_frame(self, image: BgrImage, settings: ImageAdjustment | None) -> None:
        """Keeps `image` as `latest_frame`, unless it is a repetition or `settings` is None."""
        self.captured_at_s = self._clock.monotonic()
        self._unanswered_since_s = math.inf
        if settings is None:
            return
        if self._repeat_detector.detect_repeat(image):
            self._count_miss()
            return
        source = find_decoder(image) or shrink_image(image, MAX_DISPLAY_PIXEL_COUNT)
        self.latest_frame = LatestFrame(self._clock.now(), source, settings)
        self._changed_at_s = self.captured_at_s
        self._miss_count = 0

    def _count_miss(self) -> None:
        """Records a request that yielded no new frame."""
        self._miss_count += 1
        self._missed_at_s = self._clock.monotonic()
