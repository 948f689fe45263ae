"""How the user's exposure mode and lower limits restrict the tuning of the shutter and gain limits.

A restricted control keeps its field and its scale, so that its baseline can still be restored.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from camtuner.cameras.base import CameraError, RequestRefusedError, UnreadableSettingsError
from camtuner.core.controls.device import SHUTTER_ROUNDING_FACTOR, Control, ShutterControl
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.controls.values import Value, Values


class RestrictionsChangedError(RequestRefusedError, UnreadableSettingsError):
    """The exposure mode or a lower limit has changed, so the device must be identified again."""

    def __init__(self) -> None:
        """Sets a fixed message that names the change."""
        CameraError.__init__(
            self, "The camera's exposure mode or a lower limit changed. Its controls will be read again."
        )


@dataclass(frozen=True)
class RestrictedLevel(Control):
    """A level whose `values` are only the upper part of the camera's range. Percentages refer to the whole range."""

    whole_range: Control

    @property
    def bounds(self) -> tuple[Value, ...]:
        """The first and the last value of the whole range."""
        return self.whole_range.bounds

    def normalize_value(self, requested_value: Value) -> Value | None:
        """Returns `requested_value`, or None if it is outside the whole range."""
        return self.whole_range.normalize_value(requested_value)

    def to_percent(self, value: Value) -> int:
        """Returns the position of `value` in the whole range, from 0 to 100."""
        return self.whole_range.to_percent(value)

    def find_nearest_value(self, percent: int) -> Value:
        """Returns the member of `values` that is nearest to `percent` of the whole range."""
        return max(self.whole_range.find_nearest_value(percent), self.values[0], key=int)


@dataclass(frozen=True)
class ExposureRestrictions:
    """The controls that cannot be tuned, and the lower limits of the others."""

    untunable_reasons: Mapping[str, str] = field(default_factory=dict)
    minimums: Values = field(default_factory=dict)

    def verify_current(self, current: "ExposureRestrictions") -> None:
        """Raises `RestrictionsChangedError` if `current` has other reasons, or a minimum that this object lacks."""
        if current.untunable_reasons != self.untunable_reasons or current.minimums.items() - self.minimums.items():
            raise RestrictionsChangedError

    def restrict_controls(self, controls: Mapping[str, Control]) -> dict[str, Control]:
        """Returns `controls`, each offering only the values above its minimum."""
        restricted_controls = dict(controls)
        for name, minimum in self.minimums.items():
            control = controls[name]
            values = _list_values_above(control, minimum)
            if isinstance(control, ShutterControl):
                restricted_controls[name] = replace(control, values=values)
            else:
                restricted_controls[name] = RestrictedLevel(values, control)
        return restricted_controls


def find_restrictions(
    controls: Mapping[str, Control], mode_reasons: Mapping[str, str], minimums: Values, maximums: Values
) -> ExposureRestrictions:
    """Combines `mode_reasons` with the effect of the camera's `minimums` and current `maximums`, all by control id.

    A maximum that equals its minimum is a fixed value, which is neither tuned nor produced by tuning. The exception is
    a minimum at the bottom of a level's range, which is the factory default.
    """
    reasons = dict(mode_reasons)
    effective_minimums = {}
    for name, minimum in minimums.items():
        control = controls[name]
        is_default = isinstance(minimum, int) and minimum <= int(control.values[0])
        if name in reasons or is_default:
            continue
        values = _list_values_above(control, minimum)
        if not _is_above(maximums[name], minimum):
            reasons[name] = (
                f"The camera's minimum {name} ({minimum}) is not below its maximum, so the {name} is fixed. "
                "Lower the minimum on the camera's own page to have it tuned."
            )
        elif not values:
            reasons[name] = (
                f"The camera's minimum {name} ({minimum}) excludes every value that camtuner uses. "
                "Lower it on the camera's own page to have it tuned."
            )
        elif len(values) < len(control.values):
            effective_minimums[name] = minimum
    return ExposureRestrictions(reasons, effective_minimums)


def _list_values_above(control: Control, minimum: Value) -> Sequence[Value]:
    """Returns the values of `control` that exceed `minimum`. A `range` stays a `range`, because it may be long."""
    first_index = bisect_left(control.values, True, key=lambda value: _is_above(value, minimum))
    return control.values[first_index:]


def _is_above(value: Value, minimum: Value) -> bool:
    """Returns whether the level or shutter time `value` exceeds `minimum` by more than a camera's rounding."""
    if isinstance(value, int):
        return value > int(minimum)
    return parse_shutter_s(value) > parse_shutter_s(minimum) * SHUTTER_ROUNDING_FACTOR
