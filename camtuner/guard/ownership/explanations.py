"""Extends the histories by each combination of events that explains a reading."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, product
from typing import NamedTuple

from camtuner.core.controls.values import Value
from camtuner.guard.ownership.causes import Transition
from camtuner.guard.ownership.costs import EXPECTED_CAUSES, RETAINED_EDIT_COST, Cause
from camtuner.guard.ownership.reading import Evidence
from camtuner.guard.ownership.scoring import add_event_costs, add_lighting_cost
from camtuner.store.ownership_state import PLAUSIBLE_COST_MARGIN, ControlState, History, Profile, WriteStatus

MAX_PROFILE_COUNT = 4
MAX_PENDING_COUNT = 4
"""The maximum number of pending values that are retained for each control of a profile."""


class Explanation(NamedTuple):
    """One explanation of a reading: the resulting history, each control's cause, and whether the profile switched."""

    history: History
    causes: dict[str, Cause]
    is_switch: bool


def list_all_explanations(evidence: Evidence) -> list[Explanation]:
    """Returns the continuations of all histories that explain the new reading.

    Changes of one field at a time never prove an additional profile. An edit costs more than a switch, so a user who
    alternates between two values would otherwise make the true history implausible. A plausible history that needs only
    one edit therefore stays plausible if the likeliest explanation is a switch among more profiles than it has.
    """
    continuations = [
        (parent, explanation)
        for parent in evidence.state.histories
        for explanation in list_explanations(parent, evidence)
    ]
    explanations = [explanation for _, explanation in continuations]
    likeliest_explanation = min(explanations, key=lambda explanation: explanation.history.cost)
    if not likeliest_explanation.is_switch:
        return explanations

    likeliest_history = likeliest_explanation.history
    for index, (parent, explanation) in enumerate(continuations):
        is_plausible = parent.cost < PLAUSIBLE_COST_MARGIN
        has_fewer_profiles = len(parent.inactive) < len(likeliest_history.inactive)
        if is_plausible and has_fewer_profiles and _is_isolated_edit(parent, explanation, evidence):
            max_cost = likeliest_history.cost + max(parent.cost, RETAINED_EDIT_COST)
            history = replace(explanation.history, cost=min(explanation.history.cost, max_cost))
            explanations[index] = explanation._replace(history=history)
    return explanations


def _is_isolated_edit(parent: History, explanation: Explanation, evidence: Evidence) -> bool:
    """Returns whether `explanation` continues `parent` with an edit of one field and no other unexpected event.

    It is False if the signature or the infrared mode changed too, which is independent evidence of a switch.
    """
    has_signature_changed = parent.active.signature not in (None, evidence.reading.signature)
    if explanation.is_switch or has_signature_changed or evidence.lighting_changed_at_s is not None:
        return False
    unexpected_causes = {name: cause for name, cause in explanation.causes.items() if cause not in EXPECTED_CAUSES}
    if list(unexpected_causes.values()) != [Cause.EDITED]:
        return False
    (name,) = unexpected_causes
    reading = evidence.reading
    control = reading.get_control(name)
    new_fields = control.split_fields(reading.values[name])
    old_fields = control.split_fields(evidence.state.values.get(name, reading.values[name]))
    return sum(old_fields.get(field_name, value) != value for field_name, value in new_fields.items()) <= 1


def list_explanations(history: History, evidence: Evidence) -> list[Explanation]:
    """Returns the possible continuations of `history` that explain the new reading, with or without a switch."""
    reading = evidence.reading
    explanations = list(_iter_explanations(Transition(history, history.active, reading), evidence))
    if reading.has_addressed_profiles:
        return explanations

    is_expected = any(set(explanation.causes.values()) <= EXPECTED_CAUSES for explanation in explanations)
    is_expected &= history.active.signature in (None, reading.signature)
    targets: list[Profile | None] = list(history.inactive)
    # Even an expected reading may come from an unknown profile, if its baseline equals the tuned values.
    if not is_expected or (evidence.has_lighting_changed and history.active.unrestored_values):
        targets.append(None)
    for target in targets:
        for explanation in _iter_explanations(Transition(history, target, reading), evidence):
            # Without this filter, edits that happen to imitate the expected reading would displace useful histories.
            needless_cause = Cause.EDITED if target else Cause.SHARED
            is_needless = is_expected and needless_cause in explanation.causes.values()
            if not is_needless and len(explanation.history.inactive) < MAX_PROFILE_COUNT:
                explanations.append(explanation)
    return explanations


def _iter_explanations(transition: Transition, evidence: Evidence) -> Iterator[Explanation]:
    """Yields one explanation of the reading under `transition` for each subset of the optional causes.

    An assumed cause applies to all the controls that it can explain.
    """
    alternatives = {name: transition.list_alternatives(name) for name in evidence.reading.settings}
    optional_causes = list(dict.fromkeys(cause for causes in alternatives.values() for cause in list(causes)[:-1]))
    for selection in product((True, False), repeat=len(optional_causes)):
        assumed_causes = set(compress(optional_causes, selection))
        causes = {}
        for name, options in alternatives.items():
            default_cause = next(reversed(options))
            causes[name] = next((cause for cause in options if cause in assumed_causes), default_cause)
        if Cause.OVERWRITTEN in assumed_causes and Cause.MISDIRECTED not in assumed_causes:
            continue
        controls = {name: alternatives[name][cause] for name, cause in causes.items()}
        history = _update_profiles(transition, causes, controls)
        history = add_event_costs(history, transition, causes, evidence)
        history = add_lighting_cost(history, transition, causes, evidence)
        yield Explanation(history, causes, transition.is_switch)


def _update_profiles(transition: Transition, causes: dict[str, Cause], controls: dict[str, ControlState]) -> History:
    """Returns the history of `transition`, with its profiles updated to the new reading and its cost unchanged.

    `causes` and `controls` give each control's assumed cause and new state.
    """
    history = transition.history
    reading = transition.reading
    source = history.active
    target = transition.target or Profile({}, first_values=Profile(controls).baseline)

    changed_controls = {name for name, cause in causes.items() if cause not in (Cause.UNCHANGED, Cause.IGNORED)}
    active_controls = dict(target.controls)
    for name, control in controls.items():
        if transition.is_switch and name in source.controls and causes[name] != Cause.SHARED:
            control = _copy_unanswered_writes(control, source.controls[name])
        if changed_controls and name not in changed_controls:
            control = control._replace(previous_value=None)  # Only the latest change can be rolled back.
        active_controls[name] = _mark_as_read(control, name in changed_controls, reading.time_s)
    is_monochrome = target.is_monochrome if reading.is_monochrome is None else reading.is_monochrome
    active = replace(target, controls=active_controls, signature=reading.signature, is_monochrome=is_monochrome)
    if not transition.is_switch:
        return replace(history, active=active)

    is_shared = dict(history.is_shared)
    source_controls = dict(source.controls)
    for name in causes.keys() & source.controls.keys():
        control = source.controls[name]
        if causes[name] == Cause.SHARED:
            is_shared[name] = True
        elif causes[name] in (Cause.MISDIRECTED, Cause.LATE):
            source_controls[name] = _mark_in_flight_as_unread(_remove_one_request(control, reading.values[name]))
        else:
            source_controls[name] = _mark_in_flight_as_unread(control)
            if (control.value, control.baseline) != (controls[name].value, controls[name].baseline):
                is_shared.setdefault(name, False)
    # A shared control has one state, which moves with the active profile.
    active_controls |= {
        name: control for name, control in source.controls.items() if is_shared.get(name) and name not in controls
    }
    is_return = transition.target is not None
    source = replace(source, controls=source_controls, is_confirmed=source.is_confirmed or is_return)
    active = replace(active, controls=active_controls, is_confirmed=is_return)
    other_profiles = (profile for profile in history.inactive if profile is not transition.target)
    inactive = [_remove_shared_controls(profile, is_shared) for profile in (source, *other_profiles)]
    restored_indices = [index for index, profile in enumerate(inactive) if not profile.unrestored_values]
    if len(inactive) >= MAX_PROFILE_COUNT and restored_indices:
        del inactive[restored_indices[-1]]
    return replace(history, active=active, inactive=tuple(inactive), is_shared=is_shared)


def _remove_shared_controls(profile: Profile, is_shared: dict[str, bool]) -> Profile:
    """Returns `profile` without the controls that all profiles share, which only the active profile stores."""
    controls = {name: control for name, control in profile.controls.items() if not is_shared.get(name)}
    return replace(profile, controls=controls)


def _copy_unanswered_writes(control: ControlState, source: ControlState) -> ControlState:
    """Returns `control` with the unanswered writes of `source`, its state in the previously active profile.

    A write that is still in flight takes effect in whichever profile is active when it arrives.
    """
    known_values = {pending.value for pending in control.pending}
    copied_values = tuple(
        pending
        for pending in source.pending
        if pending.status == WriteStatus.UNANSWERED and pending.deadline_s is not None
        if pending.value not in known_values
    )
    return control._replace(pending=control.pending + copied_values)


def _remove_one_request(control: ControlState, value: Value) -> ControlState:
    """Returns `control` without its oldest pending write of `value`.

    Later writes of that value are kept, because one may still have reached this profile.
    """
    pending_values = list(control.pending)
    if arrived_request := next((pending for pending in pending_values if pending.value == value), None):
        pending_values.remove(arrived_request)
    return control._replace(pending=tuple(pending_values))


def _mark_in_flight_as_unread(control: ControlState) -> ControlState:
    """Returns `control` with its unanswered writes marked as unread, for a profile that has become inactive.

    Such a write may have arrived between the latest reading and the switch.
    """
    pending_values = []
    for pending in control.pending:
        is_in_flight = pending.status == WriteStatus.UNANSWERED and pending.deadline_s is not None
        pending_values.append(pending._replace(is_unread=pending.is_unread or is_in_flight))
    return control._replace(pending=tuple(pending_values))


def _mark_as_read(control: ControlState, has_changed: bool, time_s: float) -> ControlState:
    """Returns `control` after a reading at `time_s`, without the pending writes that can no longer change it.

    `has_changed` is whether that reading showed a new value. The remaining writes are marked as read, and at most
    `MAX_PENDING_COUNT` are kept.
    """
    if not control.pending:
        return control
    remaining_values = []
    is_arrival_unexplained = has_changed
    for pending in reversed(control.pending):
        is_expired = pending.deadline_s is None or time_s >= pending.deadline_s
        is_value_read = pending.value == control.value
        # One arrival accounts for one request. An unanswered request with the same value may still follow.
        has_arrived = is_value_read and (is_arrival_unexplained or pending.status == WriteStatus.ACKNOWLEDGED)
        is_arrival_unexplained &= not is_value_read
        # An unanswered restore is kept, because the user may change the baseline before it arrives.
        is_harmless = is_expired and pending.value == control.baseline and pending.status != WriteStatus.UNANSWERED
        if not (has_arrived or is_harmless or pending.status == WriteStatus.REFUSED):
            remaining_values.append(
                pending._replace(deadline_s=None if is_expired else pending.deadline_s, is_unread=False)
            )
    return control._replace(pending=tuple(reversed(remaining_values[:MAX_PENDING_COUNT])))
