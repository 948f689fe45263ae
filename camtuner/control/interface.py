"""The input and the output of a controller, for either policy."""

from dataclasses import dataclass, field
from typing import Protocol

from camtuner.agent.exposure_actions import AllowedValues
from camtuner.core.controls.settings import Settings
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.core.imaging.images import BgrImage
from camtuner.scene.subjects.estimate import PRIOR_ESTIMATES, SubjectEstimates
from camtuner.store.status import Assessment


@dataclass(frozen=True)
class Observation:
    """The input of one controller step: the frame, the settings and the constraints at one poll."""

    image: BgrImage
    time_s: float
    """The time of the poll in record time, a clock that continues across restarts."""
    settings: Settings
    baseline: Settings
    """The user's own settings."""
    settings_age_s: float
    """Time since any setting last changed, for any reason."""
    allowed_values: AllowedValues
    """The values of each control that the guard would write now. It always accepts the baseline too."""
    remaining_wdr_switch_count: int = 0
    """The number of WDR switches that the daily limit still allows."""
    pause: Event | None = None
    """The event that explains why only a restore may be written, or None if tuning is not paused."""
    schedule_block: Event | None = None
    """The event that explains why `hours` or `conditions` forbid tuning now, or None if they allow it."""
    is_observe_mode: bool = False
    is_subject_active: bool = False
    """Whether Frigate is tracking an object, which a write could make it lose."""
    subjects: SubjectEstimates = field(default_factory=lambda: PRIOR_ESTIMATES)
    """The estimated speeds and sizes of the subjects that this camera sees."""
    is_measuring_subjects: bool = False
    """Whether a subject of uncertain speed is moving, so that the next polls will improve `subjects`."""
    is_metering_plates: bool = False
    """Whether vehicles are passing, and their plates' brightness in this kind of light is still unknown."""
    is_retry_pending: bool = False
    """Whether `allowed_values` briefly excludes a control, because the camera has just refused it."""


@dataclass(frozen=True)
class Decision:
    """The output of one controller step."""

    event: Event
    """The event to report. The kinds `WRITE`, `UNDO` and `RESTORE` also request that action from the guard."""
    next_poll_s: float | None = None
    """The delay until the next poll, or None for the configured interval."""
    settings: Settings | None = None
    """The target of a write or a restore. A restore sets controls only to their baseline values."""


class CameraController(Protocol):
    """The interface through which a camera's session runs either policy."""

    @property
    def quality(self) -> float | None:
        """The estimator's quality of a recent frame."""

    def step(self, observation: Observation) -> Decision:
        """Processes one poll, and returns whether to wait, hold or write."""

    def get_assessment(self, settings: Settings, baseline: Settings) -> Assessment:
        """Returns the lighting condition and the estimated gain of `settings` over `baseline`, for status output."""

    def abort_write(self, *, was_refused: bool = False) -> bool:
        """Abandons the write in progress. Call it when a poll or write fails, or another client changes settings.

        Returns whether the latest write was a trial, which can no longer be evaluated and must be undone. `was_refused`
        means that the write was not applied.
        """

    def resume(self) -> None:
        """Resets the state that blocks tuning. Call it when the user runs `camtuner resume`."""


def create_wait(code: ReasonCode, message: str, next_poll_s: float | None = None) -> Decision:
    """Returns a decision to write nothing, and to poll again after `next_poll_s` or the configured interval."""
    return Decision(Event(EventKind.WAITING, code, message), next_poll_s)


def create_settling_wait(next_poll_s: float) -> Decision:
    """Returns a decision to wait `next_poll_s` for new settings to take effect."""
    return create_wait(ReasonCode.SETTLING, "Waits for the image to show its new settings.", next_poll_s)


SUBJECT_WAIT = create_wait(
    ReasonCode.MOVING_OBJECT, "Frigate is following an object, and a write could interrupt that."
)
