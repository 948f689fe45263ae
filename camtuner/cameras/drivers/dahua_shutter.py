"""Dahua's exposure mode, its two shutter limits and the minimum gain that the mode activates, as one control value.

1/50 s                          mode 4, the only one that is known to apply the limits
1/50 s (shortest 2 ms)          mode 4, with a shortest limit above the default
1/3 s (auto, 2 to 20 ms)        mode 0, which stores the limits and ignores them
1/50 s (mode 8, 20 ms)          any other mode
1/50 s (gain from 20)           a minimum gain above 0, which is the last part of the annotation in any mode
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from camtuner.core.controls.annotations import NUMBERED_MODE_NAMES
from camtuner.core.controls.device import (
    AUTO_SHUTTER,
    SHUTTER_ROUNDING_FACTOR,
    ShutterControl,
    ShutterMode,
    get_annotation,
    strip_annotation,
)
from camtuner.core.controls.shutter import SETTABLE_TIMES_S, format_shutter, parse_shutter_s
from camtuner.core.controls.values import Value, Values

AUTOMATIC_MODE = 0
LIMITED_MODE = 4
"""The mode that tuning selects. It leaves no mode but `AUTOMATIC_MODE` for it.

The others let the gain or the shutter time exceed its stored limit, so a switch to this mode could darken the image.
"""
DEFAULT_SHORTEST_MS = 0.1
"""The default shortest limit. A limit up to this value does not restrict the exposure, so control values omit it."""
NUMBER_PATTERN = r"\d[\d.e+-]*"
OTHER_MODE_ANNOTATION = re.compile(rf"(?:auto|mode (\d+)), (?:({NUMBER_PATTERN}) to )?({NUMBER_PATTERN}) ms")
LIMITED_MODE_ANNOTATION = re.compile(rf"shortest ({NUMBER_PATTERN}) ms")
MIN_GAIN_ANNOTATION = re.compile(r"(?:, )?gain from (\d+)$")


@dataclass(frozen=True)
class ShutterSettings:
    """The exposure mode, the shortest and longest exposure time, and the minimum gain of one Dahua profile."""

    mode: int
    shortest_ms: float
    longest_ms: float
    min_gain: int = 0


@dataclass(frozen=True)
class DahuaShutter(ShutterControl):
    """A shutter control whose value combines Dahua's exposure mode, both shutter limits and the minimum gain."""

    def get_mode(self, value: Value) -> ShutterMode:
        """Returns the `ShutterMode` of `value`, which is `UNKNOWN` if `describe_untunable_shutter` gives a cause."""
        settings = _parse_shutter_value(value)
        if describe_untunable_shutter(settings):
            return ShutterMode.UNKNOWN
        return ShutterMode.UNLIMITED if settings.mode == AUTOMATIC_MODE else ShutterMode.TIME_LIMIT

    def split_fields(self, value: Value) -> Values:
        """Splits a Dahua shutter `value` into the fields `mode`, `shortest_ms`, `longest_ms`, `min_gain` and `limits`.

        The additional field `limits` changes whenever a user edits either limit. `join_fields` uses that pair, which
        the camera has accepted, if the separate limits would be in the wrong order.
        """
        settings = _parse_shutter_value(value)
        shortest_text = f"{settings.shortest_ms:g}"
        longest_text = f"{settings.longest_ms:g}"
        return {
            "mode": settings.mode,
            "shortest_ms": shortest_text,
            "longest_ms": longest_text,
            "min_gain": settings.min_gain,
            "limits": f"{shortest_text} {longest_text}",
        }

    def join_fields(self, fields: Values) -> Value:
        """Returns the control value for the mode and the limits in `fields`. It is the inverse of `split_fields`."""
        shortest_ms = float(fields["shortest_ms"])
        longest_ms = float(fields["longest_ms"])
        if shortest_ms > max(longest_ms, DEFAULT_SHORTEST_MS):
            shortest_ms, longest_ms = map(float, str(fields["limits"]).split())
        settings = ShutterSettings(int(fields["mode"]), shortest_ms, longest_ms, int(fields["min_gain"]))
        return format_shutter_value(settings)


def get_mode_name(mode: int) -> str:
    """Returns the name of an exposure `mode` other than Auto and Manual, or its number if the name is unknown."""
    return NUMBERED_MODE_NAMES.get(mode, str(mode))


def describe_untunable_shutter(settings: ShutterSettings) -> str | None:
    """Returns why the shutter of a profile with `settings` is not tuned, as a verb phrase, or None if it is tuned."""
    if settings.mode == AUTOMATIC_MODE:
        return None
    if settings.mode != LIMITED_MODE:
        return f"is in the exposure mode {get_mode_name(settings.mode)}, which camtuner does not change"
    if settings.shortest_ms >= settings.longest_ms:
        return f"has a fixed shutter of {_format_time(settings.longest_ms)} in the exposure mode Manual"
    if SHUTTER_ROUNDING_FACTOR * settings.shortest_ms / 1000 > max(SETTABLE_TIMES_S):
        return f"has a shutter range that starts at {settings.shortest_ms:g} ms, above every time that camtuner sets"
    return None


def parse_shutter_settings(config: Mapping[str, str], prefix: str) -> ShutterSettings:
    """Returns the exposure mode and the shutter limits of one profile in `config`.

    `prefix` selects the profile, such as `VideoInExposure[0][1].`.
    """
    return ShutterSettings(
        mode=int(config[f"{prefix}Mode"]),
        shortest_ms=float(config.get(f"{prefix}Value1", 0)),
        longest_ms=float(config[f"{prefix}Value2"]),
        min_gain=int(config.get(f"{prefix}GainMin", 0)),
    )


def decode_shutter(config: Mapping[str, str], prefix: str) -> str:
    """Returns the shutter control value of the profile whose keys in `config` start with `prefix`."""
    return format_shutter_value(parse_shutter_settings(config, prefix))


def encode_shutter(value: Value, config: Mapping[str, str], prefix: str) -> dict[str, str]:
    """Returns the configuration entries that set the shutter of the profile at `prefix` to `value`.

    `config` holds the camera's current entries.
    """
    settings = _parse_shutter_value(value)
    current_settings = parse_shutter_settings(config, prefix)
    changes = {f"{prefix}Mode": str(settings.mode), f"{prefix}Value2": f"{settings.longest_ms:g}"}
    # Entering the limited mode activates the stored shortest limit and minimum gain, which could overexpose by day.
    is_activating = settings.mode == LIMITED_MODE and current_settings.mode != LIMITED_MODE
    would_invert_limits = current_settings.shortest_ms > settings.longest_ms
    needs_reset = (is_activating or would_invert_limits) and current_settings.shortest_ms > DEFAULT_SHORTEST_MS
    if needs_reset or settings.shortest_ms > DEFAULT_SHORTEST_MS:
        changes[f"{prefix}Value1"] = f"{settings.shortest_ms:g}"
    if settings.min_gain or (is_activating and current_settings.min_gain):
        changes[f"{prefix}GainMin"] = str(settings.min_gain)
    return changes


def format_shutter_value(settings: ShutterSettings) -> str:
    """Formats `settings` as a control value, such as `1/50 s (shortest 2 ms)`."""
    longest_text = f"{settings.longest_ms:g}"
    time_text = AUTO_SHUTTER if settings.mode == AUTOMATIC_MODE else _format_time(float(longest_text))
    has_shortest_limit = settings.shortest_ms > DEFAULT_SHORTEST_MS
    if settings.mode == LIMITED_MODE:
        parts = [f"shortest {settings.shortest_ms:g} ms"] if has_shortest_limit else []
    else:
        mode_text = "auto" if settings.mode == AUTOMATIC_MODE else f"mode {settings.mode}"
        limits = f"{settings.shortest_ms:g} to {longest_text}" if has_shortest_limit else longest_text
        parts = [mode_text, f"{limits} ms"]
    if settings.min_gain:
        parts.append(f"gain from {settings.min_gain}")
    return f"{time_text} ({', '.join(parts)})" if parts else time_text


def _parse_shutter_value(value: Value) -> ShutterSettings:
    """Parses a control value, such as `1/50 s (shortest 2 ms)`, into the exposure mode and the limits."""
    annotation = get_annotation(value)
    if match := MIN_GAIN_ANNOTATION.search(annotation):
        return replace(_parse_mode_and_times(value, annotation[: match.start()]), min_gain=int(match[1]))
    return _parse_mode_and_times(value, annotation)


def _parse_mode_and_times(value: Value, annotation: str) -> ShutterSettings:
    """Parses the time in the control value `value`, and its `annotation` without the minimum gain."""
    if match := OTHER_MODE_ANNOTATION.fullmatch(annotation):
        return ShutterSettings(int(match[1] or AUTOMATIC_MODE), float(match[2] or DEFAULT_SHORTEST_MS), float(match[3]))
    match = LIMITED_MODE_ANNOTATION.fullmatch(annotation)
    shortest_ms = float(match[1]) if match else DEFAULT_SHORTEST_MS
    exact_ms = round(1000 * parse_shutter_s(value), 3)
    rounded_ms = round(1000 * parse_shutter_s(value), 2)
    is_rounding_reversible = _format_time(rounded_ms) == strip_annotation(value)
    return ShutterSettings(LIMITED_MODE, shortest_ms, rounded_ms if is_rounding_reversible else exact_ms)


def _format_time(time_ms: float) -> str:
    """Formats `time_ms` as a shutter time. The camera stores two decimals, so 33.33 becomes `1/30 s`."""
    if time_ms:
        denominator = max(round(1000 / time_ms), 1)
        if round(1000 / denominator, 2) == time_ms:
            return f"1/{denominator} s"
    return format_shutter(time_ms / 1000)
