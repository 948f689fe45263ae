"""Adds the costs of one reading's explanation to a history."""

from collections import Counter
from dataclasses import replace

from camtuner.guard.ownership import costs
from camtuner.guard.ownership.causes import Transition, is_image_control
from camtuner.guard.ownership.costs import EXPECTED_CAUSES, Cause
from camtuner.guard.ownership.reading import Evidence
from camtuner.store.ownership_state import History, has_opposite_colour_modes


def add_event_costs(history: History, transition: Transition, causes: dict[str, Cause], evidence: Evidence) -> History:
    """Returns `history` with the costs added of the controls' `causes` and of any profile switch in `transition`.

    It also updates the history's list of controls that the camera resets when a write omits them.
    """
    reading = evidence.reading
    cause_counts = Counter(causes.values())
    # A camera that resets omitted controls may also reset the fields of the signature.
    if _has_signature_changed(transition) and not cause_counts[Cause.RESET]:
        cause_counts[Cause.EDITED] += 1

    cost = 0
    reset_controls = history.reset_controls
    if cause_counts[Cause.RESET]:
        if reset_controls:
            del cause_counts[Cause.RESET]  # The camera is known to do this.
        reset_names = (name for name, cause in causes.items() if cause == Cause.COUPLED or is_image_control(name))
        reset_controls = tuple(sorted({*reset_controls, *reset_names}))
    elif reset_controls and transition.is_reset_ruled_out:
        cost += costs.MISSING_RESET_COST
        reset_controls = ()
    cost += costs.calculate_event_cost(cause_counts)

    tuned_values = evidence.state.tuned_values
    coinciding_causes = [cause for name, cause in causes.items() if reading.values[name] in tuned_values.get(name, ())]
    if Cause.EDITED in coinciding_causes:
        cost += costs.COINCIDENCE_COST
    cost += costs.COINCIDENCE_COST * coinciding_causes.count(Cause.DISCOVERED)
    if transition.target is None:
        cost += costs.NEW_PROFILE_COST
        if transition.history.inactive:
            cost += costs.EXTRA_PROFILE_COST
    elif transition.is_switch and not _is_switch_undetectable(transition, causes):
        cost += costs.SWITCH_COST
    return replace(history, cost=history.cost + cost, reset_controls=reset_controls)


def add_lighting_cost(
    history: History, transition: Transition, causes: dict[str, Cause], evidence: Evidence
) -> History:
    """Returns `history` with a cost added if the camera's infrared mode contradicts its explanation.

    A change of that mode and a change of settings within `LIGHTING_WINDOW_S` of each other, in either order, most
    probably have one cause, which is a profile switch. A history that explains them separately gets a higher cost.
    """
    if transition.is_switch:
        history = _score_switch(history, transition, evidence)
    else:
        history = _score_reading_without_switch(history, transition, causes, evidence)
    if evidence.lighting_changed_at_s is not None and history.switched_at_s is not None:
        return replace(history, active=replace(history.active, is_confirmed=True))
    return history


def _score_switch(history: History, transition: Transition, evidence: Evidence) -> History:
    """Returns `history` with its assumed profile switch recorded and scored against the infrared mode.

    It adds `LIGHTING_MISMATCH_COST` if the target profile was last seen in the other mode.
    """
    reading = evidence.reading
    have_values_changed = reading.values != evidence.state.values
    has_signature_changed = reading.signature != transition.history.active.signature
    is_observable = have_values_changed or has_signature_changed or evidence.has_lighting_changed
    switched_at_s = reading.time_s if is_observable else evidence.filter_recent_time(history.switched_at_s)
    history = replace(
        history, switched_at_s=switched_at_s, anomaly_at_s=evidence.filter_recent_time(history.anomaly_at_s)
    )

    is_monochrome = reading.is_monochrome
    if is_monochrome is None and not have_values_changed:
        is_monochrome = evidence.state.is_monochrome
    target = transition.target
    if target is None or target.has_both_modes or not has_opposite_colour_modes(target.is_monochrome, is_monochrome):
        return history
    active = replace(history.active, has_both_modes=reading.is_monochrome is not None)
    return replace(history, active=active, cost=history.cost + costs.LIGHTING_MISMATCH_COST)


def _score_reading_without_switch(
    history: History, transition: Transition, causes: dict[str, Cause], evidence: Evidence
) -> History:
    """Returns `history`, which assumes no profile switch, with a cost added if the infrared mode suggests one."""
    reading = evidence.reading
    is_edit = _has_signature_changed(transition) or Cause.EDITED in causes.values()
    is_anomaly = is_edit or not set(causes.values()) <= EXPECTED_CAUSES
    anomaly_at_s = reading.time_s if is_anomaly else evidence.filter_recent_time(history.anomaly_at_s)

    # An earlier switch explains one change of lighting, and not one that arrives together with other changes.
    switched_at_s = evidence.filter_recent_time(history.switched_at_s)
    is_second_change = evidence.filter_recent_time(evidence.state.lighting_changed_at_s) is not None
    if evidence.has_lighting_changed and (is_anomaly or is_second_change):
        switched_at_s = None
    history = replace(history, switched_at_s=switched_at_s, anomaly_at_s=anomaly_at_s)
    if evidence.lighting_changed_at_s is not None and switched_at_s is not None:
        return history

    # Tuning reacts to a change of lighting, so the effect of a write often follows one without any switch.
    is_lighting_related = evidence.has_lighting_changed or (evidence.lighting_changed_at_s is not None and is_edit)
    if is_lighting_related and anomaly_at_s is not None:
        cost = costs.UNEXPLAINED_LIGHTING_COST if reading.is_watched else costs.UNWATCHED_LIGHTING_COST
        return replace(history, cost=history.cost + cost, anomaly_at_s=None)

    # A recent write may have replaced the other profile's values, which would hide the switch.
    has_recent_write = evidence.state.written_at_s is not None
    has_matching_profile = any(profile.is_monochrome == reading.is_monochrome for profile in history.inactive)
    if evidence.has_lighting_changed and has_recent_write and has_matching_profile:
        return replace(history, cost=history.cost + costs.MISSING_SWITCH_COST)
    return history


def _is_switch_undetectable(transition: Transition, causes: dict[str, Cause]) -> bool:
    """Returns whether the reading is unchanged for both the previously active profile and the target of the switch."""
    source = transition.history.active
    reading = transition.reading
    matches_source = reading.settings.items() <= source.values.items() and reading.signature == source.signature
    return matches_source and set(causes.values()) == {Cause.UNCHANGED}


def _has_signature_changed(transition: Transition) -> bool:
    """Returns whether the fields that camtuner never writes differ from those last read in the target profile."""
    return transition.target is not None and transition.target.signature not in (None, transition.reading.signature)
