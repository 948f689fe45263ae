"""The per-camera data that the page displays and the store does not keep. It stays in memory, so no image is stored."""

import math
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from camtuner.agent.policy_file import Policy
from camtuner.cameras.base import Camera, CameraError
from camtuner.config.camera import CameraConfig
from camtuner.control.memory import LightingMemory
from camtuner.control.recommendations import Recommendation, list_recommendations, map_baselines_to_profiles
from camtuner.core.clock import Clock, SystemClock
from camtuner.core.controls.device import Device
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import Values, get_active_values
from camtuner.core.events import EventKind, EventListener, JournalEntry
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.response import ResponseModel
from camtuner.integrations.comparison import BaselineScope, Comparison
from camtuner.integrations.comparison_recorder import ComparisonRecorder
from camtuner.integrations.live_feed import FeedMonitor, FeedState, LatestFrame
from camtuner.store.records import CameraRecord

VIEWER_TIMEOUT_S = 30.0
"""The time after the last image request for which the page is assumed to be open."""


class LiveStatus:
    """A proxy for one camera and its event listener, which records what passes through for the integrations.

    Any thread may read its attributes.
    """

    def __init__(
        self, config: CameraConfig, interval_s: float, record: CameraRecord | None, clock: Clock | None = None
    ) -> None:
        """`clock` must not be a worker's, because a read of that by another thread would count as its heartbeat."""
        self.config = config
        self.interval_s = interval_s
        self.record = record
        self.policy: Policy | None = None
        self.response = ResponseModel()
        self.device: Device | None = None
        self.settings: ImageAdjustment | None = None
        self.subjects: list[dict[str, Any]] = []
        """The result of `serialize_subjects` for the kinds that the camera is tuned for. Empty until a poll."""
        self.recommendations: tuple[Recommendation, ...] = ()
        """The best settings of each lighting condition seen, as of the latest poll or command."""
        self.comparison_recorder = ComparisonRecorder(config.ignore)
        self.event_counts = Counter[EventKind]()
        """The number of journal entries of each kind since this object was created."""
        self.viewed_at_s = -math.inf
        """The monotonic time at which the page last requested an image."""
        self._clock = clock or SystemClock()
        self._feed = FeedMonitor(self._clock)

    @property
    def latest_frame(self) -> LatestFrame | None:
        """The latest new frame, or None if there is none yet. A repetition does not change its `at_s`."""
        return self._feed.latest_frame

    @property
    def feed_state(self) -> FeedState:
        """Whether new frames arrive and, if not, whether the camera or the daemon is the cause."""
        return self._feed.get_state(self.interval_s)

    @property
    def is_live(self) -> bool:
        """Whether `latest_frame` is recent, and the camera still delivers new frames."""
        return self.feed_state == "live"

    @property
    def comparison(self) -> Comparison | None:
        """Real frames under the current baseline and the current tuned settings, or None if there is no such pair."""
        record = self.record
        if record is None:
            return None
        settings = Settings(get_active_values(record.ownership.values))
        return self.comparison_recorder.find_comparison(BaselineScope.from_record(record), settings)

    def wrap_camera(self, camera: Camera, listener: EventListener) -> tuple[Camera, EventListener]:
        """Stores `camera` and `listener`, and returns a pair of proxies that forward to them and update this status
        with each call. The camera's proxy is this object.
        """
        self._camera = camera
        self._listener = listener
        return self, self._forward_entry

    def identify_device(self) -> Device:
        """Queries the wrapped camera for its `Device` (model and controls), caches it as `device`, and returns it."""
        with self._feed.track_request():
            self.device = self._camera.identify_device()
        return self.device

    def read_settings(self) -> Values:
        """Reads and returns the wrapped camera's control values, and caches those of the image controls as `settings`,
        or None if the device is not identified yet.
        """
        with self._feed.track_request():
            values = self._camera.read_settings()
        self.settings = self.device.get_adjustment(values) if self.device else None
        return values

    def get_signature(self) -> str:
        """Returns the wrapped camera's digest of the image fields that camtuner never writes, which reveals a profile
        switch.
        """
        return self._camera.get_signature()

    def write_settings(self, values: Values) -> None:
        """Writes the control `values` to the wrapped camera. The cached `settings` change only at the next read."""
        self._camera.write_settings(values)

    def capture_frame(self) -> BgrImage:
        """Returns a camera frame, and keeps it as `latest_frame` if it is new."""
        with self._feed.track_request():
            image = self._camera.capture_frame()
        self._feed.add_frame(image, self.settings)
        return image

    def finish_poll(self, poll_started_s: float, policy: Policy | None, response: ResponseModel) -> None:
        """Stores the session's `policy` and `response` after a poll, and refreshes the frame if the page needs one.

        A frame is captured only if the page is open and none was captured since the monotonic time `poll_started_s`.
        """
        self.policy = policy
        self.response = response
        # During an audit, the session captures no frames of its own.
        if self._feed.captured_at_s < poll_started_s and time.monotonic() - self.viewed_at_s < VIEWER_TIMEOUT_S:
            with suppress(CameraError):  # The session reports camera errors in its decisions.
                self.capture_frame()

    def update_record(self, record: CameraRecord | None) -> None:
        """Replaces the cached camera record with `record`, unless that is None."""
        self.record = record or self.record

    def update_recommendations(self, memory: LightingMemory) -> None:
        """Replaces `recommendations` with those of `memory`. Only the thread that changes `memory` may call it."""
        record = self.record
        if record:
            baseline, *other_baselines = map_baselines_to_profiles(record.ownership)
            time_s = record.get_time_s(self._clock.monotonic())
            self.recommendations = tuple(list_recommendations(memory, baseline, other_baselines, time_s))

    def _forward_entry(self, entry: JournalEntry) -> None:
        """Counts the journal `entry` by its kind, and passes it to the wrapped listener."""
        self.event_counts[entry.event.kind] += 1
        self._listener(entry)
