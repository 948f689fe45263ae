"""The status that the daemon saves for each camera. The field names are keys of the stored JSON."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from camtuner.core.conditions import Condition
from camtuner.core.events import Event
from camtuner.core.imaging.measurements import Measurements


@dataclass(frozen=True)
class Assessment:
    """The controller's view of the current lighting, and its estimate of the effect of the current settings."""

    condition: Condition | None = None
    gain_points: float | None = None
    """The estimated gain of the current settings over the baseline, or None while it is unknown."""
    uncounted: tuple[str, ...] = ()
    """The tuned controls that were set under earlier lighting, and that `gain_points` therefore excludes."""
    light: Measurements | None = None
    """The image measurements that identified the lighting in the agent's latest search."""
    gain_interval_points: tuple[float, float] | None = None
    """The 80% interval of `gain_points`."""
    video_size_ratio: float | None = None
    """The predicted H.264 size under the current settings divided by that under the baseline, or None."""
    is_trial_running: bool = False
    """Whether the current settings are a trial that has not been evaluated yet."""
    segment_started_at_s: float | None = None
    """The record time at which the current lighting was identified. `condition` can be corrected while it lasts."""

    @property
    def total_gain_points(self) -> float | None:
        """The estimated gain of all tuned controls together, or None if `gain_points` excludes any of them."""
        return None if self.uncounted else self.gain_points


UNASSESSED = Assessment()


@dataclass(frozen=True)
class Status:
    """The daemon's latest decision for one camera, with the assessment at that time."""

    at_s: float
    """The Unix time of the decision."""
    event: Annotated[Event, Field(alias="decision")]
    quality: float | None
    """The controller's estimate of the image quality, or None if it has none."""
    steady_s: float = 0.0
    """The monotonic time of the decision, from which the age of the status is calculated."""
    assessment: Assessment = UNASSESSED
    since_s: float | None = None
    """The Unix time since which the camera has been tuned for the current lighting condition."""
