"""Captures frames during an audit. The daemon reads none meanwhile, so this module detects lighting changes itself."""

import math
from typing import Literal

from camtuner.cameras.base import Camera, CameraError, LoginRefusedError
from camtuner.core.clock import Clock
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.lighting import ImageSignature
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import has_motion
from camtuner.tools.audit.lease_client import StepRequester

FRAME_INTERVAL_S = 0.5
LEASE_RENEWAL_INTERVAL_S = 5.0
MAX_OUTAGE_S = 30.0
"""The time for which a failed snapshot is retried."""
LIGHTING_CHANGE_STOPS = 1.0
"""The difference from the reference lighting, in stops, above which the lighting counts as changed."""
LIGHTING_CHANGE_DELAY_S = 15.0
"""How long a lighting change must last to end an audit that waits for motion, since a subject may have headlights."""


class LightingChangedError(Exception):
    """The lighting changed during the audit, so later blocks would not be comparable with earlier ones."""


class AuditTimeoutError(Exception):
    """The audit reached its time limit while it was waiting for motion."""


class LeasedCamera:
    """Switches a leased camera's settings and captures its frames, while renewing the lease and checking the lighting.

    `timeout_s` is the time limit of an audit that waits for motion, and None for one that does not.
    """

    def __init__(self, camera: Camera, request_step: StepRequester, clock: Clock, timeout_s: float | None) -> None:
        self._camera = camera
        self._request_step = request_step
        self.clock = clock
        self._is_long_running = bool(timeout_s)
        self._deadline_s = clock.monotonic() + (timeout_s or math.inf)
        self._reference_lighting_by_arm: dict[str, ImageSignature] = {}
        """The lighting signature of the first frame under each arm's settings."""
        self._current_arm = ""
        self._recent_frames: list[Frame] = []
        """The last two frames of the same size since the latest switch, for motion detection."""
        now_s = clock.monotonic()
        self._lease_renewed_at_s = now_s
        self._lighting_matched_at_s = now_s

    def switch_settings(self, arm: Literal["owner", "tuned"], settle_s: float) -> None:
        """Has the daemon apply the baseline (`owner`) or `tuned` settings, and discards the frames kept for motion
        detection.

        It sleeps so that the next frame is captured at least `settle_s` later.
        """
        self._request_step(arm)
        self.clock.sleep(max(settle_s - FRAME_INTERVAL_S, 0))
        self._current_arm = arm
        self._recent_frames = []

    def capture_frames(self, count: int) -> list[BgrImage]:
        """Captures and returns `count` images.

        In an audit without a time limit, raises `LightingChangedError` if none of them has the initial lighting.
        """
        start_s = self.clock.monotonic()
        images = [self.capture_frame() for _ in range(count)]
        if not self._is_long_running and self._lighting_matched_at_s <= start_s:
            raise LightingChangedError
        return images

    def wait_for_motion_state(self, *, is_moving: bool, timeout_s: float = math.inf) -> None:
        """Captures frames until the scene has motion (`is_moving`) or has none, or until `timeout_s` elapses.

        Raises `AuditTimeoutError` if the audit's time limit passes while this waits for motion to start.
        """
        deadline_s = self.clock.monotonic() + timeout_s
        while self.clock.monotonic() < deadline_s:
            self.capture_frame()
            if len(self._recent_frames) == 2 and has_motion(self._recent_frames) == is_moving:
                return
            if is_moving and self.clock.monotonic() > self._deadline_s:
                raise AuditTimeoutError

    def capture_frame(self) -> BgrImage:
        """Waits one frame interval and returns a snapshot, which it also keeps for motion detection.

        In an audit with a time limit, raises `LightingChangedError` once the lighting has differed for
        `LIGHTING_CHANGE_DELAY_S` from that of the first frame under the same settings.
        """
        frame = Frame(self._fetch_snapshot(), NEUTRAL_ADJUSTMENT, ResponseModel())
        comparable_frames = [
            previous for previous in self._recent_frames[-1:] if previous.image.shape == frame.image.shape
        ]
        self._recent_frames = [*comparable_frames, frame]
        reference_lighting = self._reference_lighting_by_arm.setdefault(self._current_arm, frame.signature)
        if frame.signature.measure_lighting_distance(reference_lighting) <= LIGHTING_CHANGE_STOPS:
            self._lighting_matched_at_s = self.clock.monotonic()
        elif self._is_long_running and self.clock.monotonic() - self._lighting_matched_at_s > LIGHTING_CHANGE_DELAY_S:
            raise LightingChangedError
        return frame.image

    def _fetch_snapshot(self) -> BgrImage:
        """Sleeps for one frame interval, renews the lease if that is due, and returns a snapshot from the camera.

        A camera error other than a rejected login is retried for up to `MAX_OUTAGE_S`.
        """
        deadline_s = self.clock.monotonic() + MAX_OUTAGE_S
        while True:
            self.clock.sleep(FRAME_INTERVAL_S)
            if self.clock.monotonic() - self._lease_renewed_at_s > LEASE_RENEWAL_INTERVAL_S:
                self._lease_renewed_at_s = self.clock.monotonic()
                self._request_step("hold")
            try:
                return self._camera.capture_frame()
            except CameraError as error:
                if isinstance(error, LoginRefusedError) or self.clock.monotonic() > deadline_s:
                    raise
