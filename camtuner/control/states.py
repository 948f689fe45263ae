"""The states of `Controller`. Each holds only its own data."""

from collections.abc import Sequence
from dataclasses import dataclass

from camtuner.control.context import Candidate, Trial
from camtuner.control.memory import TrialResult
from camtuner.control.settling import SettlingMonitor
from camtuner.core.events import Event
from camtuner.core.imaging.measurements import Measurements
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import FrameStatistics


@dataclass(frozen=True)
class Collecting:
    """The controller is collecting steady frames to plan on."""

    poll_count: int = 0


@dataclass(frozen=True)
class Pending:
    """A write has been chosen, and is waiting for activity in the scene to end."""

    candidate: Candidate
    poll_count: int = 0


@dataclass(frozen=True)
class Settling:
    """A write has been sent, and the image is not stable yet. `trial` or `recalled_result` is set if it is one."""

    monitor: SettlingMonitor
    sent_at_s: float
    trial: Trial | None = None
    recalled_result: TrialResult | None = None


@dataclass(frozen=True)
class Evaluating:
    """A trial's frames are complete. The state outlasts one step only if a user's command pre-empts the estimator."""

    trial: Trial
    frames: Sequence[Frame]


@dataclass(frozen=True)
class Holding:
    """No write is justified until one of the inputs of that decision changes."""

    event: Event
    """The event that is reported at each poll."""
    inputs: object
    """The result of `Controller._get_hold_inputs` when the decision was made."""
    statistics: FrameStatistics
    lighting: Measurements
    planned_at_s: float


@dataclass(frozen=True)
class Paused:
    """The guard allows only restores."""


@dataclass(frozen=True)
class Faulted:
    """The latest poll or write failed or was interrupted, so the current image is unknown."""


State = Collecting | Pending | Settling | Evaluating | Holding | Paused | Faulted
