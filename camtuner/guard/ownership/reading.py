"""The input of `reconcile_ownership`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from camtuner.core.controls.device import Control
from camtuner.core.controls.values import PROFILE_KEY, Values, get_control_id
from camtuner.store.ownership_state import OwnershipState, has_opposite_colour_modes

LIGHTING_WINDOW_S = 30.0
"""Maximum time between a profile switch and the change of infrared mode that belongs to it."""


@dataclass(frozen=True)
class CameraReading:
    """The settings that were read from a camera at one time, with the evidence of which profile is active."""

    values: Values
    controls: Mapping[str, Control]
    time_s: float
    """The record time of the reading."""
    signature: str = ""
    """The driver's digest of the fields that camtuner never writes."""
    is_monochrome: bool | None = None
    """Whether a frame taken since the previous reading was monochrome. None if there is no conclusive frame."""
    is_continuous: bool = True
    """False if the camera may have restarted since the previous reading."""
    is_watched: bool = True
    """Whether a frame was seen shortly before. If not, the infrared mode may have changed at any time since."""

    @cached_property
    def settings(self) -> Values:
        """The entries of `values` except the name of the active profile, which is not a setting."""
        return {name: value for name, value in self.values.items() if name != PROFILE_KEY}

    @property
    def has_addressed_profiles(self) -> bool:
        """Whether the driver includes the profile in each control id, so that no undetected switch is possible."""
        return PROFILE_KEY in self.values

    def get_control(self, name: str) -> Control:
        """Returns the `Control`, with its legal values, for `name`, which may have a profile prefix."""
        return self.controls[get_control_id(name)]


@dataclass(frozen=True)
class Evidence:
    """A new reading, together with the ownership state that preceded it."""

    state: OwnershipState
    reading: CameraReading

    @property
    def has_lighting_changed(self) -> bool:
        """Whether this reading shows a change between colour and monochrome."""
        return has_opposite_colour_modes(self.state.is_monochrome, self.reading.is_monochrome)

    @property
    def lighting_changed_at_s(self) -> float | None:
        """The time of a recent change between colour and monochrome, if it was observed as it happened."""
        if not self.reading.is_watched:
            return None
        if self.has_lighting_changed:
            return self.reading.time_s
        return self.filter_recent_time(self.state.lighting_changed_at_s)

    def filter_recent_time(self, time_s: float | None) -> float | None:
        """Returns `time_s` if it is at most `LIGHTING_WINDOW_S` before this reading, and otherwise None."""
        is_recent = time_s is not None and self.reading.time_s - time_s <= LIGHTING_WINDOW_S
        return time_s if is_recent else None
