"""Updates the ownership state with camtuner's writes and with the user's explicit decisions."""

from collections.abc import Callable
from dataclasses import replace

from camtuner.core.controls.values import Value, Values
from camtuner.guard.ownership.causes import is_image_control
from camtuner.guard.ownership.reconcile import add_tuned_values, select_histories
from camtuner.store.ownership_state import (
    PLAUSIBLE_COST_MARGIN,
    ControlState,
    History,
    OwnershipState,
    PendingValue,
    Profile,
    WriteStatus,
)

MAX_WRITE_LATENCY_S = 600.0
"""Time within which a write that got no response is expected to arrive, if it arrives at all."""
INTERRUPTED_WRITE_LATENCY_S = 30.0
"""Time for which a write counts as in flight if the process ends before it gets a response."""
MAX_FORMER_BASELINE_COUNT = 8

ControlUpdate = Callable[[str, ControlState], ControlState]


def record_write(state: OwnershipState, values: Values, time_s: float) -> OwnershipState:
    """Returns `state` with `values` added as pending writes at `time_s`. Save it before they are sent."""

    def add_pending(name: str, control: ControlState) -> ControlState:
        """Returns `control` with its value from `values`, if any, recorded as a pending write."""
        if name not in values:
            return control
        pending = PendingValue(values[name], time_s + MAX_WRITE_LATENCY_S)
        return control._replace(pending=(*control.pending, pending))

    chosen_values = {name: value for name, value in values.items() if value != state.baseline[name]}
    return replace(
        _update_active_controls(state, add_pending),
        tuned_values=add_tuned_values(state.tuned_values, chosen_values),
        unconfirmed_values=state.unconfirmed_values | values,
        written_at_s=time_s,
        in_flight_until_s=max(state.in_flight_until_s or 0, time_s + INTERRUPTED_WRITE_LATENCY_S),
    )


def record_response(
    state: OwnershipState, state_before_write: OwnershipState, status: WriteStatus, time_s: float
) -> OwnershipState:
    """Returns `state` updated with the camera's response `status` to the write that `record_write` added."""
    if status == WriteStatus.UNANSWERED:
        return replace(state, in_flight_until_s=time_s + MAX_WRITE_LATENCY_S)

    def set_status(_: str, control: ControlState) -> ControlState:
        """Returns `control` with the camera's response `status` set on its latest pending write, if that is unread."""
        if not (control.pending and control.pending[-1].is_unread):
            return control
        return control._replace(pending=(*control.pending[:-1], control.pending[-1]._replace(status=status)))

    unconfirmed_values = state.unconfirmed_values
    if status == WriteStatus.REFUSED:
        # A refused restore stays unconfirmed, which limits the rate of its retries.
        refused_baseline = dict(unconfirmed_values.items() & state.baseline.items())
        unconfirmed_values = state_before_write.unconfirmed_values | refused_baseline
    return replace(
        _update_active_controls(state, set_status),
        unconfirmed_values=unconfirmed_values,
        in_flight_until_s=state_before_write.in_flight_until_s,
    )


def record_unsaved_restore(state: OwnershipState, time_s: float) -> OwnershipState:
    """Returns `state` with a restore added that an earlier process sent while it could not save its record."""
    restored_values = dict(state.baseline.items() - state.values.items())
    return record_response(record_write(state, restored_values, time_s), state, WriteStatus.ACKNOWLEDGED, time_s)


def plan_probe(state: OwnershipState, sent_values: Values) -> Values:
    """Returns a test write that distinguishes a side effect of `sent_values` from a simultaneous external edit.

    The result is empty if no write can do so. Both candidate baselines of each control stay on record, so the test
    cannot lose a value that the user set.
    """
    history = state.histories[0]
    names = state.ambiguous_controls.keys()
    # A camera that resets omitted controls resets the tuned ones when only another control is sent, unchanged.
    if names and history.reset_controls and names.isdisjoint(sent_values):
        tuned_names = set(filter(is_image_control, sent_values))
        for name in filter(is_image_control, state.baseline_candidates):
            if name not in names and tuned_names - {name}:
                return {name: state.values[name]}
    # A camera that clamps a value does so again.
    if all(name in sent_values and history.active.controls[name].approximated_value is not None for name in names):
        return sent_values if names else {}
    return {}


def clear_previous_values(state: OwnershipState) -> OwnershipState:
    """Returns `state` without the values that the latest write replaced.

    If those values return, that then counts as an external edit, and not as a rollback after a power loss.
    """
    return _update_active_controls(state, lambda _, control: control._replace(previous_value=None))


def set_baseline(state: OwnershipState, baseline: Values, first_values: Values) -> OwnershipState:
    """Returns `state` with `baseline` as the baseline of the active profile, on the user's request.

    The request implies that an inactive profile with this baseline is in fact the active one, as after a factory reset.
    A history in which it is another profile becomes implausible, and keeps both baselines in case it proves correct.
    """

    def set_control(name: str, control: ControlState) -> ControlState:
        """Returns `control` with its baseline replaced by the value of `name` in `baseline`, if that has one."""
        return control._replace(baseline=baseline.get(name, control.baseline))

    histories = []
    updated_histories = _update_active_controls(state, set_control).histories
    for old_history, history in zip(state.histories, updated_histories, strict=True):
        active = history.active
        inactive = tuple(
            profile
            for profile in history.inactive
            if profile.is_distinct_from(active) or not profile.baseline.items() <= active.baseline.items()
        )
        if active.first_values:
            active = replace(active, first_values=active.first_values | first_values)
        histories.append(replace(history, active=active, inactive=inactive))
        if inactive != history.inactive:
            histories.append(_make_implausible(old_history))
    initial_values = state.initial_values
    likeliest_profile = state.histories[0].active
    if not (likeliest_profile.is_confirmed and likeliest_profile.first_values):
        initial_values = initial_values | first_values
    return replace(state, histories=select_histories(histories), initial_values=initial_values, is_stable=False)


def adopt_tuned_values(state: OwnershipState) -> OwnershipState:
    """Returns `state` with the latest reading as the baseline of the active profile, on the user's request.

    Unlike `set_baseline`, it implies nothing about which profile is active. The adopted values no longer count as
    camtuner's choices.
    """
    histories = []
    for history in state.histories:
        profile = history.active
        controls = {
            name: control._replace(baseline=control.value) if name in state.values else control
            for name, control in profile.controls.items()
        }
        former_baselines = (*profile.former_baselines, profile.baseline)[-MAX_FORMER_BASELINE_COUNT:]
        active = replace(profile, controls=controls, former_baselines=former_baselines)
        histories.append(replace(history, active=active))
    tuned_values = {
        name: tuple(value for value in values if value != state.values.get(name))
        for name, values in state.tuned_values.items()
    }
    return replace(state, histories=select_histories(histories), tuned_values=tuned_values, is_stable=False)


def choose_baseline(state: OwnershipState, name: str, value: Value) -> OwnershipState:
    """Returns `state` with `value` as the baseline of the ambiguous control `name`, on the user's request.

    It keeps only the histories that agree with `value` or, if no plausible one does, sets `value` in all of them.
    """
    agreeing_values = (value, None)
    histories = list(state.histories)
    if any(candidate in agreeing_values for candidate in state.baseline_candidates[name]):
        histories = [history for history in histories if history.active.controls[name].baseline in agreeing_values]

    def set_control(control_name: str, control: ControlState) -> ControlState:
        """Returns `control` with `value` as its baseline if it is the control `name`, and otherwise unchanged."""
        return control._replace(baseline=value) if control_name == name else control

    updated_state = _update_active_controls(replace(state, histories=tuple(histories)), set_control)
    return replace(updated_state, histories=select_histories(updated_state.histories))


def discard_unreachable_values(state: OwnershipState) -> OwnershipState:
    """Returns `state` without its inactive profiles and unreported controls, on the user's request.

    Their histories become implausible and are kept, so that tuned values which do return are still recognised.
    """
    single_profile_histories = [history for history in state.plausible_histories if not history.inactive]
    histories = []
    for history in single_profile_histories or state.plausible_histories:
        controls = {name: control for name, control in history.active.controls.items() if name in state.values}
        active = Profile(controls, history.active.signature, history.active.is_monochrome)
        histories.append(History(active, cost=history.cost, reset_controls=history.reset_controls))
    lowest_cost = histories[0].cost
    histories = [replace(history, cost=history.cost - lowest_cost) for history in histories]
    histories += map(_make_implausible, state.histories)
    return replace(state, histories=select_histories(histories), is_stable=False)


def find_conflicting_profile(state: OwnershipState, baseline: Values, *, has_default_levels: bool) -> Profile | None:
    """Returns an inactive profile whose baseline is nearer to `baseline` than that of the active profile is.

    If the active profile `has_default_levels`, a factory reset is assumed unless other evidence shows two profiles.
    The baselines that `keep` replaced count too.
    """
    history = state.histories[0]
    active_difference_count = _count_differences(baseline, history.active, history.active)
    for profile in history.inactive:
        difference_count = _count_differences(baseline, profile, history.active)
        is_other_profile = profile.is_distinct_from(history.active) or not has_default_levels
        if difference_count < active_difference_count and is_other_profile:
            return profile
    return None


def has_inactive_keep(state: OwnershipState, baseline: Values) -> bool:
    """Returns whether `keep` replaced `baseline` in an inactive profile only, and has not been undone there."""
    history = state.histories[0]
    kept_profiles = (profile for profile in history.inactive if baseline in profile.former_baselines)
    is_kept_elsewhere = any(not profile.baseline.items() <= baseline.items() for profile in kept_profiles)
    return is_kept_elsewhere and baseline not in history.active.former_baselines


def _count_differences(baseline: Values, profile: Profile, active_profile: Profile) -> int:
    """Returns the number of values in `baseline` that differ from the nearest current or former baseline of `profile`.

    `active_profile` supplies the shared controls.
    """
    known_baselines = (active_profile.baseline | known for known in (profile.baseline, *profile.former_baselines))
    return min(len(baseline.items() - known.items()) for known in known_baselines)


def _make_implausible(history: History) -> History:
    """Returns `history` with its cost raised enough to exclude it from the plausible histories."""
    return replace(history, cost=history.cost + PLAUSIBLE_COST_MARGIN)


def _update_active_controls(state: OwnershipState, update: ControlUpdate) -> OwnershipState:
    """Returns `state` with `update` applied to each control of the active profile, in every history."""
    histories = []
    for history in state.histories:
        controls = {name: update(name, control) for name, control in history.active.controls.items()}
        histories.append(replace(history, active=replace(history.active, controls=controls)))
    return replace(state, histories=tuple(histories), is_stable=False)
