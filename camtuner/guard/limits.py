"""Decides which values a change may write, and to which profiles."""

from dataclasses import dataclass
from itertools import product

from camtuner.config.camera import SHUTTER_TOLERANCE_S, CameraConfig
from camtuner.core.controls.device import Device, strip_annotation
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.controls.values import Value, Values, get_active_values, get_control_id, list_active_keys
from camtuner.guard.budget import count_remaining_wdr_switches
from camtuner.guard.ownership.causes import is_image_control
from camtuner.store.records import CameraRecord

COLLISION_OFFSETS = (-1, 1, -2, 2, -3, 3)
"""The offsets, in the camera's units, that are tried in order to keep a value distinct from other profiles.

Each inactive profile can rule out one of them.
"""


def is_in_range(config: CameraConfig, device: Device, name: str, value: Value) -> bool:
    """Returns whether `value` is within the configured range of the control `name`, or it has no such range."""
    magnitude = parse_shutter_s(value) if name == "shutter" else device.controls[name].to_percent(value)
    minimum, maximum = config.ranges.get(name, (magnitude, magnitude))
    return minimum - SHUTTER_TOLERANCE_S <= magnitude <= maximum + SHUTTER_TOLERANCE_S


def is_permitted(config: CameraConfig, device: Device, baseline: Values, name: str, value: Value) -> bool:
    """Returns whether the static limits allow writing `value` to the control `name`.

    These limits do not change with time: the legal values, the camera's mode, `locked`, `ranges`, the baseline's
    shutter time and, for faces, its sharpness.
    """
    if name in config.locked or name in device.untunable_reasons or value not in device.controls[name].values:
        return False
    # The user may have chosen a short shutter time to read plates.
    if name == "shutter" and not device.is_shutter_shorter(value, baseline[name]):
        return False
    if name == "sharpness" and config.recognises_faces:
        # The estimator rates whether a face is found, which survives a blur that prevents its recognition.
        control = device.controls[name]
        if control.to_percent(value) < min(control.to_percent(baseline[name]), NEUTRAL_ADJUSTMENT.sharpness):
            return False
    return is_in_range(config, device, name, value)


@dataclass(frozen=True)
class WriteLimits:
    """The limits on the values that tuning may write to one camera at the record time `time_s`."""

    config: CameraConfig
    device: Device
    record: CameraRecord
    time_s: float
    is_budget_suspended: bool = False
    """Whether disabled controls and WDR switches beyond the daily limit are allowed."""

    def is_allowed(self, name: str, value: Value) -> bool:
        """Returns whether the controller may propose `value` for the control `name`, which has no profile prefix.

        The value must be within the configured and the rate limits. For an exposure control, it must also keep the
        active profile distinct from the inactive ones.
        """
        if not self._is_within_limits(name, strip_annotation(value)):
            return False
        # An image control has steps that are fine enough for `plan_change` to avoid a collision.
        return is_image_control(name) or name not in self._find_colliding_controls({name: value})

    def list_allowed_values(self) -> dict[str, tuple[Value, ...]]:
        """Returns the values that the controller may propose for each control."""
        controls = self.device.controls.items()
        return {
            name: tuple(value for value in control.list_steps() if self.is_allowed(name, value))
            for name, control in controls
        }

    def plan_change(self, proposed_values: Values) -> Values | None:
        """Converts `proposed_values` to the values to write, keyed by the driver's ids.

        Returns None if they would make two profiles identical. Raises `ValueError` if one is outside the limits.
        """
        ownership = self.record.ownership
        baseline = get_active_values(ownership.baseline)
        current_values = get_active_values(ownership.values)
        changes = {}
        for control, proposed_value in proposed_values.items():
            if proposed_value == current_values[control]:
                continue
            # The annotation in a value that was read back describes fields that only a restore may write.
            value = proposed_value if proposed_value == baseline[control] else strip_annotation(proposed_value)
            if value != baseline[control]:
                if not self._is_within_limits(control, value):
                    raise ValueError(f"{control} {value} is outside the configured ranges")
                value = self.device.controls[control].predict_value(value, current_values[control])
            for name in list_active_keys(control, ownership.values):
                changes[name] = self._adapt_to_profile(name, value)

        return self._resolve_collision(changes)

    def _resolve_collision(self, changes: Values) -> Values | None:
        """Returns `changes`, adjusted if necessary so that the active profile stays distinct from the inactive ones.

        It shifts one numeric value by the smallest sufficient offset, and returns None if no offset works.
        """
        colliding_controls = self._find_colliding_controls(changes)
        if not colliding_controls:
            return changes
        current_values = self.record.ownership.values
        for offset, name in product(COLLISION_OFFSETS, colliding_controls):
            value = changes[name]
            if isinstance(value, int) and value + offset != current_values[name]:
                shifted_changes = changes | {name: value + offset}
                if self._is_within_limits(name, value + offset) and not self._find_colliding_controls(shifted_changes):
                    return shifted_changes
        return None

    def _is_within_limits(self, name: str, value: Value) -> bool:
        """Returns whether `value` passes the static limits, and the control `name` is not disabled or rate-limited."""
        budget = self.record.budget
        is_refused = not self.is_budget_suspended and self.time_s < budget.refused_until_s.get(name, 0)
        can_switch_wdr = self.is_budget_suspended or count_remaining_wdr_switches(budget, self.time_s) > 0
        if is_refused or (name == "wdr" and not can_switch_wdr):
            return False
        return is_permitted(self.config, self.device, get_active_values(self.record.ownership.baseline), name, value)

    def _find_colliding_controls(self, changes: Values) -> list[str]:
        """Returns the controls in `changes` that could make the active profile identical to an inactive one.

        No reading would reveal a switch between such profiles. An inactive profile is compared both with its current
        values and with its baseline. In the active profile, any control may later return to its baseline.
        """
        ownership = self.record.ownership
        if not ownership.inactive_profiles:  # There are none if the driver addresses each profile.
            return []
        baseline = ownership.baseline
        planned_values = ownership.values | changes
        tuned_changes = {name: strip_annotation(value) for name, value in changes.items() if value != baseline[name]}
        signature = ownership.histories[0].active.signature
        colliding_controls = []
        for profile in ownership.inactive_profiles:
            if profile.signature not in (None, signature):
                continue
            for values in (profile.values | profile.unrestored_values, profile.baseline):
                other_values = {
                    name: strip_annotation(value) for name, value in values.items() if name in planned_values
                }
                can_match = all(
                    value in (strip_annotation(planned_values[name]), strip_annotation(baseline[name]))
                    for name, value in other_values.items()
                )
                if can_match:
                    colliding_controls += [
                        name for name, value in tuned_changes.items() if value == other_values.get(name)
                    ]
        return colliding_controls

    def _adapt_to_profile(self, name: str, value: Value) -> Value:
        """Returns the value to write to `name`, a control of one addressed profile, for the proposed `value`.

        When several addressed profiles may be active, each is shifted relative to its own baseline, and none gets a
        longer shutter time than its own baseline.
        """
        ownership = self.record.ownership
        control = get_control_id(name)
        profile_baseline = ownership.baseline[name]
        visible_baseline = get_active_values(ownership.baseline)[control]
        if value == visible_baseline:
            return profile_baseline
        excluded_name = name.removesuffix(control) + (self.device.controls[control].excludes or "")
        if value == "on" and ownership.values.get(excluded_name, "off") != "off":
            return profile_baseline
        if profile_baseline == visible_baseline:
            return value
        if control == "shutter":
            return value if self.device.is_shutter_shorter(value, profile_baseline) else profile_baseline
        if isinstance(profile_baseline, int) and isinstance(value, int) and isinstance(visible_baseline, int):
            minimum, maximum = map(int, self.device.controls[control].bounds)
            shifted_value = min(max(profile_baseline + value - visible_baseline, minimum), maximum)
            return shifted_value if self._is_within_limits(control, shifted_value) else profile_baseline
        return profile_baseline
