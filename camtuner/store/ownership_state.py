"""The stored state that records, for each control in each camera profile, whether its value is baseline or tuned.

Most cameras do not report their active profile, so one sequence of readings can have several explanations. Each
explanation is a `History` with a cost. Only `camtuner.guard.ownership` creates and changes these records.

The baseline is the set of values that anyone other than camtuner set. The field names are keys of the record files.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple

from camtuner.core.controls.values import Value, Values

PLAUSIBLE_COST_MARGIN = 5
"""A history is plausible if its cost exceeds the lowest cost by less than this margin."""


def has_opposite_colour_modes(is_monochrome: bool | None, is_other_monochrome: bool | None) -> bool:
    """Returns whether one frame is monochrome and the other in colour. None is an inconclusive frame."""
    return {is_monochrome, is_other_monochrome} == {True, False}


class WriteStatus(StrEnum):
    """The camera's response to a write request."""

    UNANSWERED = auto()
    ACKNOWLEDGED = auto()
    REFUSED = auto()


class PendingValue(NamedTuple):
    """A value that camtuner sent and has not read back from this profile."""

    value: Value
    deadline_s: float | None
    """The record time by which the value should take effect. None once this profile has been read after that time.

    It stays set while the profile is inactive, because the value may have arrived in time, before the switch.
    """
    status: WriteStatus = WriteStatus.UNANSWERED
    is_unread: bool = True
    """Whether the profile has not been read since the value was sent."""


class ControlState(NamedTuple):
    """The current value, baseline value and pending writes of one control in one profile."""

    value: Value
    """The latest value that was read. If it differs from `baseline`, camtuner caused it."""
    baseline: Value | None
    """The last value that was set by anyone but camtuner. None if a write replaced it before it was ever read."""
    previous_value: Value | None = None
    """The value that the latest write replaced. A camera that loses power may revert to it."""
    pending: tuple[PendingValue, ...] = ()
    approximated_value: Value | None = None
    """The written value that the camera could not take exactly, if `value` is its approximation."""

    @property
    def unrestored_value(self) -> Value | None:
        """The non-baseline value that camtuner left or may have left in this control, or None."""
        possible_values = [self.value]
        for pending in self.pending:
            if pending.is_unread and pending.status == WriteStatus.ACKNOWLEDGED:
                possible_values = [pending.value]
            elif pending.is_unread:
                possible_values.append(pending.value)
        return next((value for value in reversed(possible_values) if value != self.baseline), None)


@dataclass(frozen=True)
class Profile:
    """The state of one set of camera settings, such as the day or the night profile."""

    controls: dict[str, ControlState]
    """The state of each control by id, including controls that the camera no longer reports.

    Controls that all profiles share are stored only in the active profile.
    """
    signature: str | None = None
    """The driver's digest of the fields that camtuner never writes. None if it is unknown."""
    is_monochrome: bool | None = None
    """Whether the latest frame that was seen with this profile active was monochrome. None if unknown."""
    first_values: Values = field(default_factory=dict)
    """The values when this profile was discovered. Empty for the profile that was active at the first reading."""
    is_confirmed: bool = False
    """Whether the camera switched back to a known profile, or switched together with its infrared mode."""
    has_both_modes: bool = False
    """Whether the camera has switched to this profile both in colour and in infrared mode.

    If so, the infrared mode is no evidence of whether this profile is active.
    """
    former_baselines: tuple[Values, ...] = ()
    """The latest baselines that `camtuner keep` replaced. They show which profile an undo of it is meant for."""

    @property
    def values(self) -> Values:
        """The latest value that was read of each control."""
        return {name: control.value for name, control in self.controls.items()}

    @property
    def baseline(self) -> Values:
        """The baseline value of each control for which it is known."""
        return {name: control.baseline for name, control in self.controls.items() if control.baseline is not None}

    @property
    def unrestored_values(self) -> Values:
        """The non-baseline values that camtuner left or may have left in this profile, by control id."""
        values = {name: control.unrestored_value for name, control in self.controls.items()}
        return {name: value for name, value in values.items() if value is not None}

    def has_opposite_lighting(self, other: "Profile") -> bool:
        """Returns whether one of this profile and `other` was last seen in monochrome and the other in colour."""
        return has_opposite_colour_modes(self.is_monochrome, other.is_monochrome)

    def is_distinct_from(self, other: "Profile") -> bool:
        """Returns whether evidence other than a single change of values shows that `other` is a separate profile."""
        return self.has_opposite_lighting(other) or self.is_confirmed or other.is_confirmed


@dataclass(frozen=True)
class History:
    """One hypothesis: the state of the camera's profiles under one explanation of all readings so far."""

    active: Profile
    inactive: tuple[Profile, ...] = ()
    """The inactive profiles, starting with the most recently active one."""
    cost: int = 0
    """The summed costs of the events that this history assumes, relative to the lowest-cost history."""
    is_shared: dict[str, bool] = field(default_factory=dict)
    """Whether all profiles use one value of a control, for the controls where a switch has shown that."""
    reset_controls: tuple[str, ...] = ()
    """The controls that the camera resets when a write omits them."""
    switched_at_s: float | None = None
    """The record time of a recent profile switch, or None."""
    anomaly_at_s: float | None = None
    """The record time of a recent unexpected reading that was explained without a switch, or None."""


@dataclass(frozen=True)
class OwnershipState:
    """Everything that is known about which of a camera's values are baseline and which camtuner wrote."""

    values: Values
    """The values of the latest reading."""
    histories: tuple[History, ...]
    """The hypotheses that explain the readings, in ascending order of cost."""
    initial_values: Values
    """The first value that was ever read of each control."""
    tuned_values: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    """The values that camtuner recently chose for each control. Somebody else is unlikely to choose the same."""
    unconfirmed_values: Values = field(default_factory=dict)
    """The latest value sent to each control, until a reading shows an effect."""
    written_at_s: float | None = None
    """The record time of the latest write. It is reset to None by a frame from well after that time."""
    in_flight_until_s: float | None = None
    """The record time until which a write that got no response may still take effect, or None."""
    is_monochrome: bool | None = None
    """Whether the latest conclusive frame was monochrome. None if there has been no such frame."""
    lighting_changed_at_s: float | None = None
    """The record time of a recent change of `is_monochrome`, or None."""
    is_stable: bool = field(default=False, compare=False)
    """Whether the latest reading changed nothing, so that its repetition needs no evaluation."""

    @cached_property
    def plausible_histories(self) -> tuple[History, ...]:
        """The histories whose cost exceeds the lowest by less than `PLAUSIBLE_COST_MARGIN`."""
        return tuple(history for history in self.histories if history.cost < PLAUSIBLE_COST_MARGIN)

    @cached_property
    def baseline_candidates(self) -> dict[str, tuple[Value | None, ...]]:
        """The plausible baselines of each reported control, the likeliest first."""
        return {
            name: tuple(dict.fromkeys(history.active.controls[name].baseline for history in self.plausible_histories))
            for name in self.values
            if name in self.histories[0].active.controls
        }

    @cached_property
    def ambiguous_controls(self) -> dict[str, tuple[Value | None, ...]]:
        """The baseline candidates of each control that has several, or whose baseline was never read (None)."""
        candidates = self.baseline_candidates
        return {name: values for name, values in candidates.items() if len(values) > 1 or None in values}

    @cached_property
    def baseline(self) -> Values:
        """The values that a restore writes to the active profile.

        A control keeps its current value if somebody else may have set that value.
        """
        baseline = dict(self.values)
        for name, candidates in self.baseline_candidates.items():
            likeliest_value = candidates[0]
            if likeliest_value is not None and None not in candidates and self.values[name] not in candidates:
                baseline[name] = likeliest_value
        return baseline

    @cached_property
    def likeliest_baseline(self) -> Values:
        """The baseline under the lowest-cost history. Unlike `baseline`, it also decides ambiguous controls."""
        profile_baseline = self.histories[0].active.baseline
        return {name: profile_baseline.get(name, value) for name, value in self.values.items()}

    @cached_property
    def first_values(self) -> Values:
        """Those of `all_first_values` whose controls the camera reports at present."""
        return {name: self.all_first_values[name] for name in self.values}

    @cached_property
    def all_first_values(self) -> Values:
        """The values of the active profile before camtuner first wrote to it, including hidden controls."""
        profile = self.histories[0].active
        known_values = self.values | self.initial_values
        if profile.is_confirmed:
            known_values |= profile.first_values
        return {name: known_values[name] for name in (*self.values, *profile.controls) if name in known_values}

    @cached_property
    def inactive_profiles(self) -> tuple[Profile, ...]:
        """The inactive profiles of all plausible histories."""
        return tuple(profile for history in self.plausible_histories for profile in history.inactive)

    @cached_property
    def unrestored_inactive_values(self) -> list[Values]:
        """The distinct sets of tuned values that inactive profiles may still hold."""
        distinct_values: list[Values] = []
        for profile in self.inactive_profiles:
            values = profile.unrestored_values
            if values and values not in distinct_values:
                distinct_values.append(values)
        return distinct_values

    @cached_property
    def unrestored_hidden_values(self) -> Values:
        """The tuned values that may remain in controls which the camera has stopped reporting."""
        return {
            name: value
            for history in self.plausible_histories
            for name, value in history.active.unrestored_values.items()
            if name not in self.values
        }

    @cached_property
    def pending_values(self) -> tuple[PendingValue, ...]:
        """The values sent to the active profile that have not been read back and have not passed their deadline."""
        controls = (control for history in self.plausible_histories for control in history.active.controls.values())
        return tuple(pending for control in controls for pending in control.pending if pending.deadline_s is not None)

    @property
    def has_identical_profiles(self) -> bool:
        """Whether an inactive profile may read exactly like the active one, so that a switch would be undetectable."""
        return any(
            profile.values.items() <= self.values.items()
            and profile.signature == history.active.signature
            and not profile.has_opposite_lighting(history.active)
            for history in self.plausible_histories
            for profile in history.inactive
        )

    @property
    def is_unread(self) -> bool:
        """Whether the camera has not been read since the latest write."""
        return any(pending.is_unread for pending in self.pending_values)

    @property
    def is_tuned(self) -> bool:
        """Whether the latest reading differs from the baseline."""
        return self.values != self.baseline

    @property
    def is_restore_pending(self) -> bool:
        """Whether the active profile needs a restore."""
        return self.is_tuned or bool(self.unconfirmed_values) or self.in_flight_until_s is not None

    @property
    def unreachable_values(self) -> list[Values]:
        """The sets of tuned values that may remain in inactive profiles or unreported controls.

        A restore cannot write to those at present.
        """
        return [values for values in (*self.unrestored_inactive_values, self.unrestored_hidden_values) if values]

    @property
    def is_restored(self) -> bool:
        """Whether every profile holds its baseline, in every plausible history."""
        return not (self.is_restore_pending or self.unreachable_values or self.ambiguous_controls)

    @property
    def may_hold_tuned_values(self) -> bool:
        """Whether a new reading could show a value that camtuner wrote, under any history, even an implausible one."""
        profiles = [profile for history in self.histories for profile in (history.active, *history.inactive)]
        has_tuned_profile = any(profile.unrestored_values for profile in profiles)
        # A write that was never read back counts even after its deadline, since it may still have arrived.
        has_pending_write = any(control.pending for profile in profiles for control in profile.controls.values())
        return has_tuned_profile or has_pending_write or not self.is_restored
