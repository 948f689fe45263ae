"""Collects an audit's measurements in pairs of blocks.

A block is one measurement under constant settings: a few frames, or Frigate's counts. A pair has one block under
the baseline settings and one under the tuned settings, in random order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, TypeVar

import numpy as np

from camtuner.config.camera import CameraConfig
from camtuner.core.clock import Clock, StopRequested
from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.daemon.audit_lease import AuditState
from camtuner.daemon.audit_rejections import describe_tuning_timeout
from camtuner.tools.audit.lease_client import StepRequester
from camtuner.tools.audit.leased_camera import FRAME_INTERVAL_S, AuditTimeoutError, LeasedCamera, LightingChangedError

TUNING_TIMEOUT_S = 180.0
TUNING_POLL_INTERVAL_S = 1.0
EXPOSURE_SETTLE_S = 5.0
"""The minimum settle time when exposure controls are switched.

Auto-exposure takes longer to follow a change of its limits than an image control takes to have an effect.
"""
MOTION_END_TIMEOUT_S = 30.0
"""The maximum time for which a switch of settings waits for a moving subject to leave the view."""

Arm = Literal["owner", "tuned"]
"""One side of the comparison: the baseline settings (`owner`) or the tuned settings."""
ARMS: tuple[Arm, Arm] = ("owner", "tuned")
FramePair = dict[Arm, list[bytes]]
"""One block of JPEG frames for each arm. The keys are in capture order."""
BlockT = TypeVar("BlockT")


@dataclass(frozen=True)
class AuditDesign:
    """The size and timing of one camera's audit."""

    pair_count: int
    """The planned number of pairs of blocks."""
    frames_per_block: int
    """The number of frames in each block."""
    settle_s: float
    """The delay between a switch of settings and the first frame."""
    is_placebo: bool = False
    """Whether both blocks of a pair use the baseline settings."""
    timeout_s: float | None = None
    """The time limit of the whole audit. If it is set, each block waits for motion."""

    def with_exposure_settling(self) -> "AuditDesign":
        """Returns a copy with a `settle_s` that is long enough for a switch of exposure controls."""
        return replace(self, settle_s=max(self.settle_s, EXPOSURE_SETTLE_S))

    @property
    def max_write_count(self) -> int:
        """The maximum number of writes to the camera: one for each block, and one at the end."""
        return 2 * self.pair_count + 1

    @property
    def duration_s(self) -> float:
        """The time limit if there is one, or else the estimated duration, with a small allowance for each write."""
        return self.timeout_s or 2 * self.pair_count * (self.settle_s + self.frames_per_block * FRAME_INTERVAL_S)


@dataclass
class CollectedPairs(Generic[BlockT]):
    """The complete pairs of blocks that an audit has collected."""

    pairs: list[dict[Arm, BlockT]] = field(default_factory=list)
    stop_cause: Exception | None = None
    """The exception that ended the collection early, if any."""


def tune_until_settled(request_step: StepRequester, config: CameraConfig, clock: Clock) -> AuditState:
    """Lets the controller tune until it has finished, then holds the tuned settings, and returns the state with them.

    Raises `CamtunerError` if tuning cannot finish, or has not finished after `TUNING_TIMEOUT_S`.
    """
    deadline_s = clock.monotonic() + TUNING_TIMEOUT_S
    while True:
        state = request_step("tune")
        if state.settled:
            state = request_step("hold")  # A poll between the two requests may have found a change of lighting.
        if state.settled:
            return state
        if clock.monotonic() >= deadline_s:
            if config.policy == "paper":  # It never finishes, so its latest held settings are its result.
                return request_step("hold")
            raise CamtunerError(describe_tuning_timeout(TUNING_TIMEOUT_S, state.reason))
        clock.sleep(TUNING_POLL_INTERVAL_S)


def collect_pairs(
    design: AuditDesign,
    leased_camera: LeasedCamera,
    collect_block: Callable[[], BlockT],
    rng: np.random.Generator,
    report_progress: Callable[[int, int], None],
) -> CollectedPairs[BlockT]:
    """Returns the `CollectedPairs` of an audit. Each pair is one call of `collect_block` under the baseline settings
    and one under the tuned settings, in random order.

    If a lighting change, timeout, stop request or `CamtunerError` ends the collection early, it is stored as
    `stop_cause`. The complete pairs are still returned, because they may have taken hours.
    """
    collected = CollectedPairs[BlockT]()
    try:
        for _ in range(design.pair_count):
            pair: dict[Arm, BlockT] = {}
            arm_order = ARMS if rng.random() < 0.5 else ARMS[::-1]
            for arm in arm_order:
                leased_camera.switch_settings("owner" if design.is_placebo else arm, design.settle_s)
                pair[arm] = collect_block()
            collected.pairs.append(pair)
            report_progress(len(collected.pairs), design.pair_count)
    except (LightingChangedError, AuditTimeoutError, StopRequested, CamtunerError) as error:
        collected.stop_cause = error
    return collected


def capture_frame_block(leased_camera: LeasedCamera, design: AuditDesign) -> list[bytes]:
    """Captures one block of frames, and returns them as JPEG data.

    If `design` has a time limit, this first waits for motion. It then also waits for the motion to end, so that the
    settings are not switched while a subject is in view.
    """
    if design.timeout_s:
        leased_camera.wait_for_motion_state(is_moving=True)
    images = leased_camera.capture_frames(design.frames_per_block)
    if design.timeout_s:
        leased_camera.wait_for_motion_state(is_moving=False, timeout_s=MOTION_END_TIMEOUT_S)
    return [encode_jpeg(image, 95) for image in images]
