"""A camera's controls, as its driver publishes them. Nothing outside the drivers knows a vendor's names."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self

from camtuner.core.controls.ids import IMAGE_CONTROLS, ImageAdjustment
from camtuner.core.controls.menu_entry import MenuEntry
from camtuner.core.controls.shutter import SETTABLE_TIMES_S, format_shutter, parse_shutter_s
from camtuner.core.controls.values import Value, Values, get_active_values, get_control_id

SHUTTER_RANGE_STOPS = 14
"""The range of shutter times, up to one second, that maps to 0 to 100 percent."""
SHUTTER_ROUNDING_FACTOR = 1.01
"""Shutter times within this ratio count as equal, because cameras round them."""
AUTO_SHUTTER = "1/3 s"
"""The longest time that a camera is assumed to use in an automatic mode that applies no limit."""
SHORTEST_AUTO_S = 1 / 30
"""The time that a camera is certain to reach in such a mode, which is the duration of one frame."""


@dataclass(frozen=True)
class Control:
    """The legal values of one control."""

    values: Sequence[Value]
    """Either integers in ascending order, or strings that include "off" and "on"."""
    excludes: str | None = field(default=None, kw_only=True)
    """The id of another control that must be off while this one is on."""
    may_be_fixed: bool = field(default=False, kw_only=True)
    """Whether the camera may apply this shutter or gain value in any lighting, instead of treating it as a limit."""
    requires_shutter_limit: bool = field(default=False, kw_only=True)
    """Whether the camera stores this control, but ignores it, while its shutter is `ShutterMode.UNLIMITED`."""

    @classmethod
    def from_range(cls, minimum: int, maximum: int) -> "Control":
        """Returns a control that accepts every integer from `minimum` to `maximum`, inclusive."""
        return cls(range(minimum, maximum + 1))

    @property
    def bounds(self) -> tuple[Value, ...]:
        """The first and the last legal value."""
        return self.values[0], self.values[-1]

    def list_steps(self) -> list[Value]:
        """Returns the legal values; for a fine-grained level, the nearest to each percentage."""
        if isinstance(self.values[0], str):
            return list(self.values)
        return list(dict.fromkeys(map(self.find_nearest_value, range(101))))

    def normalize_value(self, requested_value: Value) -> Value | None:
        """Returns `requested_value` as the driver would read it back, or None if the control does not accept it."""
        if isinstance(requested_value, str) and strip_annotation(requested_value) != requested_value:
            return requested_value if strip_annotation(requested_value) in self.values else None
        value = requested_value.lower() if isinstance(requested_value, str) else requested_value
        return value if value in self.values else None

    def predict_value(self, requested_value: Value, current_value: Value) -> Value:
        """Returns the value that the driver reads after the unannotated `requested_value` replaces `current_value`.

        A control whose writes also select a mode overrides this. The guard writes the result, so that a pending write
        does not match a user's selection of another mode.
        """
        return requested_value

    def split_fields(self, value: Value) -> Values:
        """Returns the device fields that `value` encodes, which a user can edit independently of each other.

        A field that `value` does not specify is omitted. Most controls have one field.
        """
        return {"value": value}

    def join_fields(self, fields: Values) -> Value:
        """Returns the value that the driver reads when the device has `fields`. It is the inverse of `split_fields`."""
        return fields["value"]

    def to_percent(self, value: Value) -> int:
        """Returns the position of `value` in the control's range, from 0 to 100. A switch gives 0 or 100."""
        if isinstance(value, str):
            return 0 if strip_annotation(value) == "off" else 100
        minimum = int(self.values[0])
        maximum = int(self.values[-1])
        return min(max(round(100 * (value - minimum) / (maximum - minimum)), 0), 100)

    def find_nearest_value(self, percent: int) -> Value:
        """Returns the legal value that is nearest to `percent` of the control's range."""
        minimum = int(self.values[0])
        maximum = int(self.values[-1])
        target = minimum + percent * (maximum - minimum) / 100
        upper_index = bisect_left(self.values, target, key=int)
        neighbours = self.values[max(upper_index - 1, 0) : upper_index + 1]
        return min(neighbours, key=lambda value: abs(int(value) - target))


class ShutterMode(Enum):
    """How the time in a shutter value limits the camera's exposure time."""

    TIME_LIMIT = auto()
    """The camera never exceeds the time."""
    FRAME_LIMIT = auto()
    """The limit is a number of frames, so the time is halved if the sensor runs at twice the assumed frame rate."""
    UNLIMITED = auto()
    """An automatic mode ignores the stored limit, and the time is `AUTO_SHUTTER`."""
    UNKNOWN = auto()
    """The user has chosen an exposure mode whose effect is not documented."""


@dataclass(frozen=True)
class ShutterControl(Control):
    """The shutter limit. Its `values` are times as text, from the shortest to the longest."""

    span_s: tuple[float, float] | None = None
    """The bounds of a control that accepts any time between them. `values` then lists only `SETTABLE_TIMES_S`."""

    @classmethod
    def from_span(cls, shortest_s: float, longest_s: float) -> Self:
        """Returns a control that accepts any time from `shortest_s` to `longest_s`."""
        times_s = (time_s for time_s in SETTABLE_TIMES_S if shortest_s <= time_s <= longest_s)
        return cls(tuple(map(format_shutter, times_s)), (shortest_s, longest_s))

    @classmethod
    def from_times(cls, times: Iterable[str]) -> Self:
        """Returns a control that accepts only the listed `times`."""
        return cls(tuple(sorted(times, key=parse_shutter_s)))

    @property
    def bounds(self) -> tuple[Value, ...]:
        """The shortest and the longest legal shutter time, as text such as `1/30 s`."""
        return tuple(map(format_shutter, self.span_s)) if self.span_s else super().bounds

    def normalize_value(self, requested_value: Value) -> Value | None:
        """Returns the shutter time `requested_value` as the driver would read it back, or None if it is not accepted.

        A parsable time with an annotation is returned unchanged.
        """
        try:
            seconds = parse_shutter_s(requested_value)
        except ValueError:
            return None
        if strip_annotation(requested_value) != requested_value:  # Only the driver can validate an annotation.
            return requested_value
        if self.span_s is None:
            return super().normalize_value(format_shutter(seconds))
        return format_shutter(seconds) if self.span_s[0] <= seconds <= self.span_s[1] else None

    def get_mode(self, value: Value) -> ShutterMode:
        """Returns how `value` limits the exposure time. A driver that annotates its values overrides this."""
        return ShutterMode.TIME_LIMIT

    def to_percent(self, value: Value) -> int:
        """Returns the position of the time `value` on a logarithmic scale that ends at one second."""
        stops = math.log2(parse_shutter_s(value) + 1e-6)
        return min(max(round(100 + 100 * stops / SHUTTER_RANGE_STOPS), 0), 100)


def strip_annotation(value: Value) -> Value:
    """Returns `value` without its annotation: `off (BLC CENTER)` gives `off`."""
    return value.partition(" (")[0] if isinstance(value, str) else value


def get_annotation(value: Value) -> str:
    """Returns the text in parentheses at the end of `value`, or "" if it has none."""
    return str(value).partition(" (")[2].removesuffix(")")


@dataclass(frozen=True)
class Device:
    """The identity and the controls of a camera, as its driver reports them."""

    model: str
    serial: str
    """Empty if the camera does not report a serial number."""
    firmware: str
    controls: Mapping[str, Control]
    mains_hz: int | None = None
    """The mains frequency that is configured on the camera, or None if it is unknown."""
    channel_count: int = 1
    """The number of channels of the recorder or multi-sensor camera that this channel belongs to."""
    source_token: str = field(default="", kw_only=True)
    """The device's own name for this channel's video source, if the channel number does not identify that source."""
    former_serial: str = ""
    """The `serial` under which earlier releases stored this device, if that was less specific."""
    renamed_controls: Mapping[str, str] = field(default_factory=dict)
    """For each control id that meant another field in earlier releases, the key under which that field is now read."""
    untunable_reasons: Mapping[str, str] = field(default_factory=dict)
    """For each control that the camera's current mode excludes from tuning, a sentence with the mode and the remedy."""
    menu_entries: Mapping[str, MenuEntry] = field(default_factory=dict, compare=False, kw_only=True)
    """The location of each control on the camera's web page, by control id. It is not part of the device's identity."""

    @property
    def image_controls(self) -> dict[str, Control]:
        """The controls whose effect can be previewed on a frame, by id."""
        return {name: control for name, control in self.controls.items() if name in IMAGE_CONTROLS}

    def get_shutter_mode(self, value: Value) -> ShutterMode:
        """Returns how the shutter value `value` limits the exposure time on this device."""
        control = self.controls.get("shutter")
        return control.get_mode(value) if isinstance(control, ShutterControl) else ShutterMode.TIME_LIMIT

    def is_control_ignored(self, name: str, settings: Mapping[str, Value]) -> bool:
        """Returns whether the shutter mode in `settings` makes the camera ignore the control `name`."""
        if not (self.controls[name].requires_shutter_limit and "shutter" in settings):
            return False
        return self.get_shutter_mode(settings["shutter"]) == ShutterMode.UNLIMITED

    def is_shutter_shorter(self, value: Value, baseline_value: Value) -> bool:
        """Returns whether the shutter limit `value` is certain to be shorter than what `baseline_value` allows."""
        time_s = parse_shutter_s(value)
        match self.get_shutter_mode(baseline_value):
            case ShutterMode.TIME_LIMIT:
                return time_s * SHUTTER_ROUNDING_FACTOR <= parse_shutter_s(baseline_value)
            case ShutterMode.FRAME_LIMIT:
                return time_s * 2 <= parse_shutter_s(baseline_value)
            case ShutterMode.UNLIMITED:
                return time_s <= SHUTTER_ROUNDING_FACTOR * SHORTEST_AUTO_S
            case ShutterMode.UNKNOWN:
                return False

    def get_adjustment(self, values: Mapping[str, Value]) -> ImageAdjustment:
        """Returns the image controls of the active profile in `values` as percentages."""
        visible_values = get_active_values(dict(values))
        percents = {name: control.to_percent(visible_values[name]) for name, control in self.image_controls.items()}
        return ImageAdjustment(**percents)

    def get_image_values(self, adjustment: ImageAdjustment, baseline: Mapping[str, Value]) -> Values:
        """Converts the percentages of `adjustment` to the camera's own units.

        A percentage is coarser than some ranges, so one that equals that of `baseline` gives its exact value.
        """
        visible_baseline = get_active_values(dict(baseline))
        values = {}
        for name, control in self.image_controls.items():
            percent = getattr(adjustment, name)
            is_baseline = control.to_percent(visible_baseline[name]) == percent
            values[name] = visible_baseline[name] if is_baseline else control.find_nearest_value(percent)
        return values


def get_exposure_values(values: Values) -> Values:
    """Returns the exposure controls of the active profile in `values`."""
    return {
        name: value for name, value in get_active_values(values).items() if get_control_id(name) not in IMAGE_CONTROLS
    }


def get_exposure_changes(values: Values, other: Values) -> Values:
    """Returns the active exposure values in `values` that differ from those in `other`."""
    return {
        name: value
        for name, value in get_exposure_values(values).items()
        if value != get_active_values(other).get(name)
    }
