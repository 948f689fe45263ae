"""Updates the ownership state with a reading of the camera."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from camtuner.core.controls.formatting import format_setting_name
from camtuner.core.controls.values import Value, Values
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.guard.ownership.costs import Cause
from camtuner.guard.ownership.explanations import Explanation, list_all_explanations
from camtuner.guard.ownership.reading import LIGHTING_WINDOW_S, CameraReading, Evidence
from camtuner.store.ownership_state import ControlState, History, OwnershipState, Profile

MAX_HISTORY_COUNT = 24
MAX_TUNED_VALUE_COUNT = 8
"""The number of recently tuned values that are retained for each control."""
WRITE_CAUSES = {Cause.WRITTEN, Cause.ROUNDED, Cause.CLAMPED, Cause.RESET}
"""The causes that are the direct result of a write by camtuner."""


def create_ownership_state(reading: CameraReading) -> OwnershipState:
    """Returns the state of a camera that camtuner has never written to."""
    controls = {name: ControlState(value, value) for name, value in reading.settings.items()}
    history = History(Profile(controls, reading.signature, reading.is_monochrome))
    return OwnershipState(reading.values, (history,), reading.settings, is_monochrome=reading.is_monochrome)


def reconcile_ownership(state: OwnershipState, reading: CameraReading) -> tuple[OwnershipState, list[Event]]:
    """Returns `state` updated with `reading`, deciding for each control whether its value is baseline or tuned.

    The second result contains an event if anything other than a write by camtuner changed the settings.
    """
    if _is_uninformative(state, reading):
        return state, []

    evidence = Evidence(state, reading)
    explanations = list_all_explanations(evidence)
    likeliest_explanation = min(explanations, key=lambda explanation: explanation.history.cost)
    unconfirmed_values = {
        name: sent_value
        for name, sent_value in state.unconfirmed_values.items()
        if name in reading.values and sent_value != reading.values[name] == state.values.get(name)
    }
    approximations = {
        name: reading.values[name] for name, cause in likeliest_explanation.causes.items() if cause == Cause.CLAMPED
    }
    written_at_s = state.written_at_s
    if reading.is_monochrome is not None:
        written_at_s = evidence.filter_recent_time(written_at_s)
    new_state = replace(
        state,
        values=reading.values,
        histories=select_histories(explanation.history for explanation in explanations),
        initial_values=reading.settings | state.initial_values,
        tuned_values=add_tuned_values(state.tuned_values, approximations),
        unconfirmed_values=unconfirmed_values,
        is_monochrome=state.is_monochrome if reading.is_monochrome is None else reading.is_monochrome,
        written_at_s=written_at_s,
        lighting_changed_at_s=evidence.lighting_changed_at_s,
    )
    in_flight_until_s = state.in_flight_until_s
    if in_flight_until_s is not None:
        has_deadline_passed = reading.time_s >= in_flight_until_s
        if has_deadline_passed or not _has_tuned_value_in_flight(new_state):
            new_state = replace(new_state, in_flight_until_s=None)
    new_state = replace(new_state, is_stable=new_state == state)
    event = _create_change_event(new_state, likeliest_explanation, evidence)
    return new_state, [event] if event else []


def select_histories(histories: Iterable[History]) -> tuple[History, ...]:
    """Returns up to `MAX_HISTORY_COUNT` distinct histories with the lowest costs, made relative to the lowest."""
    distinct_histories: dict[Hashable, History] = {}
    for history in sorted(histories, key=lambda history: history.cost):
        distinct_histories.setdefault(_get_history_key(history), history)
        if len(distinct_histories) == MAX_HISTORY_COUNT:
            break
    lowest_cost = min(history.cost for history in distinct_histories.values())
    return tuple(replace(history, cost=history.cost - lowest_cost) for history in distinct_histories.values())


def add_tuned_values(tuned_values: dict[str, tuple[Value, ...]], values: Values) -> dict[str, tuple[Value, ...]]:
    """Returns `tuned_values`, the recently written values of each control, with `values` added as the latest.

    Each control keeps its last `MAX_TUNED_VALUE_COUNT` distinct values.
    """
    updated_values = dict(tuned_values)
    for name, value in values.items():
        earlier_values = (earlier for earlier in tuned_values.get(name, ()) if earlier != value)
        updated_values[name] = (*earlier_values, value)[-MAX_TUNED_VALUE_COUNT:]
    return updated_values


def _get_history_key(history: History) -> Hashable:
    """Returns a key for deduplication. Histories with equal keys lead to the same restores, whatever is read later."""
    inactive_keys = frozenset(map(_get_profile_key, history.inactive))
    shared_controls = frozenset(name for name, is_shared in history.is_shared.items() if is_shared)
    return _get_profile_key(history.active), inactive_keys, shared_controls, history.reset_controls


def _get_profile_key(profile: Profile) -> Hashable:
    """Returns a hashable summary of the controls of `profile`, for comparing histories."""
    controls = profile.controls.items()
    return frozenset((name, control.value, control.baseline, control.pending) for name, control in controls)


def _has_tuned_value_in_flight(state: OwnershipState) -> bool:
    """Returns whether a write that is in flight would replace a baseline value."""
    return any(
        pending.deadline_s is not None and pending.value != control.baseline
        for history in state.plausible_histories
        for control in history.active.controls.values()
        for pending in control.pending
    )


def _is_uninformative(state: OwnershipState, reading: CameraReading) -> bool:
    """Returns whether `reading` cannot change the ownership `state`, which is true of most readings.

    That is so if it repeats a reading that changed nothing, and no deadline has passed.
    """
    is_repeated = reading.values == state.values and reading.signature == state.histories[0].active.signature
    if not (state.is_stable and is_repeated and reading.is_monochrome in (None, state.is_monochrome)):
        return False
    deadlines_s = [state.in_flight_until_s, *(pending.deadline_s for pending in state.pending_values)]
    if state.written_at_s is not None and reading.is_monochrome is not None:
        deadlines_s.append(state.written_at_s + LIGHTING_WINDOW_S)
    return all(deadline_s is None or reading.time_s < deadline_s for deadline_s in deadlines_s)


def _create_change_event(state: OwnershipState, likeliest_explanation: Explanation, evidence: Evidence) -> Event | None:
    """Returns the journal event for an edit, a profile switch or a baseline change in the reading, or None.

    `state` is the ownership state after the reading.
    """
    old_state = evidence.state
    reading = evidence.reading
    changed_controls = [
        name
        for name, value in reading.settings.items()
        if value != old_state.values.get(name, value)
        and (likeliest_explanation.is_switch or likeliest_explanation.causes[name] not in WRITE_CAUSES)
    ]
    edited_controls = [name for name in changed_controls if likeliest_explanation.causes[name] == Cause.EDITED]
    baseline = likeliest_explanation.history.active.baseline
    has_tuned_value_returned = any(reading.values[name] != baseline.get(name) for name in changed_controls)
    if not has_tuned_value_returned:
        # Values alone cannot tell a switch from a schedule or a person, and those must pause the tuning.
        edited_controls = changed_controls
    if not reading.is_continuous:
        # A camera that loses power may come back without the latest write, which is not an edit.
        edited_controls = [name for name in edited_controls if reading.values[name] != old_state.baseline[name]]
    has_signature_changed = old_state.histories[0].active.signature not in (None, reading.signature)
    has_switch_evidence = (
        has_signature_changed or evidence.has_lighting_changed or evidence.lighting_changed_at_s is not None
    )

    if state.ambiguous_controls.keys() - old_state.ambiguous_controls.keys():
        kind = EventKind.FOUND
        code = ReasonCode.AMBIGUOUS_BASELINE
        reason = f"The readings do not tell which value of {' and '.join(state.ambiguous_controls)} is yours."
    elif likeliest_explanation.is_switch and has_switch_evidence:
        kind = EventKind.FOUND
        code = ReasonCode.PROFILE_SWITCHED
        reason = "The camera switched to another profile, such as day or night."
    elif edited_controls:
        kind = EventKind.CHANGED_BY_OTHERS
        code = ReasonCode.BASELINE_CHANGED
        names_text = ", ".join(map(format_setting_name, edited_controls))
        reason = f"Somebody else changed {names_text}, which now counts as your choice."
    elif has_tuned_value_returned:
        kind = EventKind.FOUND
        code = ReasonCode.TUNED_VALUES_RETURNED
        reason = "Settings that camtuner wrote earlier are back, as with a night profile or after a power cut."
    elif any(
        value != old_state.baseline.get(name, value) for name, value in state.baseline.items() if name in baseline
    ):
        kind = EventKind.SAVED
        code = ReasonCode.CAMERA_READ
        reason = "A new reading has shown which settings are yours."
    else:
        return None
    return Event(kind, code, reason, old_state.values, state.values)
