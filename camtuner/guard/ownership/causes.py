"""Lists the possible causes of one control's value, each with the resulting state of that control."""

from dataclasses import dataclass
from functools import cached_property

from camtuner.core.controls.device import Control
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.values import Value, Values, get_control_id
from camtuner.guard.ownership.costs import Cause
from camtuner.guard.ownership.reading import CameraReading
from camtuner.store.ownership_state import ControlState, History, PendingValue, Profile, WriteStatus

ROUNDING_TOLERANCE_PERCENT = 2
"""The maximum difference between an acknowledged write and its read-back that counts as rounding."""
UNANSWERED_TOLERANCE_PERCENT = 10
"""The maximum difference at which a read value counts as the camera's approximation of an unanswered write.

After a write that got no response, a person has had time to edit, so a value further away counts as their edit.
"""
DEFAULT_LEVEL_PERCENT = 50
MODE_CONTROLS = ("wdr", "defog")
"""The controls that select another processing mode, so that a write of one may change any other control."""

Alternatives = dict[Cause, ControlState]
"""The possible causes of a control's value, each with the resulting state, in order of precedence.

The last cause applies if no earlier one is assumed.
"""


def is_image_control(name: str) -> bool:
    """Returns whether `name`, with or without a profile prefix, is brightness, contrast, colour or sharpness."""
    return get_control_id(name) in IMAGE_CONTROLS


@dataclass(frozen=True)
class Transition:
    """The hypothesis that `reading` follows `history` and shows the profile `target`.

    `target` is None for a profile that has never been read.
    """

    history: History
    target: Profile | None
    reading: CameraReading

    @property
    def is_switch(self) -> bool:
        """Whether this hypothesis assumes that the camera switched to another profile."""
        return self.target is not self.history.active

    def list_alternatives(self, name: str) -> Alternatives:
        """Returns each possible cause of the value that was read for the control `name`, with the resulting state."""
        value = self.reading.values[name]
        source = self.history.active.controls.get(name)
        if not self.is_switch or self.history.is_shared.get(name):
            return self._list_causes_within_profile(name, source)

        known_state = self.target.controls.get(name) if self.target else None
        alternatives: Alternatives = {}
        if source and not (known_state and known_state.value == value):
            baseline = known_state.baseline if known_state else None
            pending_values = known_state.pending if known_state else ()
            displaced_state = ControlState(value, baseline, None, pending_values)
            if name in self._misdirected_controls:
                alternatives[Cause.MISDIRECTED] = displaced_state
            elif any(pending.value == value != source.baseline for pending in source.pending):
                alternatives[Cause.LATE] = displaced_state
            if self._misdirected_controls - {name} and (value == source.value or self._is_at_default(name)):
                alternatives[Cause.OVERWRITTEN] = displaced_state
            is_carried_over = value == source.value or name in self._misdirected_controls
            if is_carried_over and name not in self.history.is_shared and (known_state or value != source.baseline):
                alternatives[Cause.SHARED] = source._replace(value=value)
        if source and known_state and value == source.value and not _is_from_other_write(source):
            # The user may have set this value in both profiles, so an unanswered write is not its only explanation.
            known_state = _expire_writes(known_state, WriteStatus.UNANSWERED, value)
        return alternatives | self._list_causes_within_profile(name, known_state)

    @cached_property
    def written_controls(self) -> list[str]:
        """The controls of the latest write, if this reading is the first to show its effect. Otherwise it is empty."""
        if self.target is None:
            return []
        names = []
        has_effect = False
        for name, value in self.reading.settings.items():
            known_state = self.target.controls.get(name)
            if known_state is None:
                continue
            unread_write = _find_unread_write(known_state)
            expected_values = [pending.value for pending in known_state.pending if pending.deadline_s is not None]
            if expected_values:
                names.append(name)
            if value in expected_values:
                has_unrefused_write = unread_write is not None and unread_write.status != WriteStatus.REFUSED
                has_effect |= value != known_state.value or has_unrefused_write
            else:
                has_effect |= _classify_approximation(self.reading.get_control(name), known_state, value) is not None
        return names if has_effect else []

    @cached_property
    def _omitted_levels_percent(self) -> dict[str, int]:
        """The level of each image control that the latest write omitted, if there are `written_controls`."""
        if not self.written_controls:
            return {}
        return {
            name: self.reading.get_control(name).to_percent(value)
            for name, value in self.reading.settings.items()
            if is_image_control(name) and name not in self.written_controls
        }

    @cached_property
    def is_reset_detected(self) -> bool:
        """Whether the camera appears to have reset the image controls that the latest write omitted.

        They must all be at one level, and at least two must have changed, or one if that level is
        `DEFAULT_LEVEL_PERCENT`.
        """
        known_values = self.target.values if self.target else {}
        levels = set(self._omitted_levels_percent.values())
        moved_count = sum(known_values.get(name) != self.reading.values[name] for name in self._omitted_levels_percent)
        required_count = 1 if levels == {DEFAULT_LEVEL_PERCENT} else 2
        return len(levels) == 1 and moved_count >= required_count

    @property
    def is_reset_ruled_out(self) -> bool:
        """Whether the reading shows that the camera does not reset the controls which a write omits.

        That is so if an image control is not at its default level although an acknowledged write has just omitted it.
        """
        pending_values = (pending for state in self.history.active.controls.values() for pending in state.pending)
        is_acknowledged = any(
            pending.is_unread and pending.status == WriteStatus.ACKNOWLEDGED for pending in pending_values
        )
        levels = set(self._omitted_levels_percent.values())
        return is_acknowledged and not self.is_switch and not levels <= {DEFAULT_LEVEL_PERCENT}

    @cached_property
    def _is_rollback_detected(self) -> bool:
        """Whether the camera lost the whole latest write in an outage, and returned to an earlier tuned value."""
        if self.reading.is_continuous or self.target is None:
            return False
        states = {name: state for name, state in self.target.controls.items() if state.previous_value is not None}
        is_reverted = all(state.previous_value == self.reading.values.get(name) for name, state in states.items())
        return is_reverted and any(state.previous_value != state.baseline for state in states.values())

    @cached_property
    def _misdirected_controls(self) -> set[str]:
        """The controls whose read value equals a pending write that was meant for the previously active profile."""
        return {
            name
            for name, source in self.history.active.controls.items()
            for pending in source.pending
            if pending.deadline_s is not None and pending.value == self.reading.values.get(name)
            if pending.is_unread or pending.value != source.value
        }

    def _can_be_side_effect(self, name: str) -> bool:
        """Returns whether the latest write may have changed the control `name` as a side effect.

        It is always False after a profile switch, because an edit is likelier in a profile that was inactive.
        """
        written_names = () if self.is_switch else self.written_controls
        has_mode_changed = any(get_control_id(written_name) in MODE_CONTROLS for written_name in written_names)
        has_exposure_changed = not all(map(is_image_control, written_names))
        return has_mode_changed or (has_exposure_changed and not is_image_control(name))

    def _is_at_default(self, name: str) -> bool:
        """Returns whether `name` is an image control that was read at `DEFAULT_LEVEL_PERCENT`."""
        level_percent = self.reading.get_control(name).to_percent(self.reading.values[name])
        return is_image_control(name) and level_percent == DEFAULT_LEVEL_PERCENT

    def _list_causes_within_profile(self, name: str, known_state: ControlState | None) -> Alternatives:
        """Returns the possible causes of the value of the control `name` that do not involve another profile.

        `known_state` is the control's previous state in the target profile, or None if it was never read there.
        """
        value = self.reading.values[name]
        if known_state is None:
            return {Cause.DISCOVERED: ControlState(value, value)}
        unread_write = _find_unread_write(known_state)
        other_pending = tuple(pending for pending in known_state.pending if pending is not unread_write)
        if value == known_state.value:
            if unread_write and unread_write.value == known_state.approximated_value:
                return {Cause.UNCHANGED: known_state._replace(pending=other_pending)}
            is_ignored = (
                unread_write and unread_write.status == WriteStatus.ACKNOWLEDGED and unread_write.value != value
            )
            return {Cause.IGNORED if is_ignored else Cause.UNCHANGED: known_state}

        control = self.reading.get_control(name)
        baseline, is_edited = _merge_edited_fields(control, known_state, value)
        written_state = ControlState(value, known_state.baseline, known_state.value, known_state.pending)
        if not is_edited:
            cause = Cause.UNCLAMPED if value == known_state.approximated_value else Cause.WRITTEN
            return {cause: written_state._replace(baseline=baseline)}

        alternatives: Alternatives = {}
        approximation = _classify_approximation(control, known_state, value)
        if unread_write and approximation:
            alternatives[approximation] = written_state._replace(
                pending=other_pending, approximated_value=unread_write.value
            )
        if any(pending.value == value for pending in known_state.pending):
            alternatives[Cause.LATE] = written_state
        if self._is_rollback_detected and value == known_state.previous_value:
            alternatives[Cause.ROLLED_BACK] = written_state._replace(previous_value=None)
        if self.written_controls and name not in self.written_controls:
            if self.is_reset_detected and is_image_control(name):
                alternatives[Cause.RESET] = written_state
            elif self.is_reset_detected or self._can_be_side_effect(name):
                alternatives[Cause.COUPLED] = written_state
        # An acknowledged write has probably arrived and been replaced by the edit, so it is no longer expected.
        edited_state = ControlState(value, baseline, None, known_state.pending)
        alternatives[Cause.EDITED] = _expire_writes(edited_state, WriteStatus.ACKNOWLEDGED)
        return alternatives


def _expire_writes(state: ControlState, status: WriteStatus, value: Value | None = None) -> ControlState:
    """Returns `state` with its pending writes of `status` past their deadline, so that an arrival of one is `LATE`.

    If `value` is given, only the writes of that value expire.
    """
    pending_values = []
    for pending in state.pending:
        should_expire = pending.status == status and value in (None, pending.value)
        pending_values.append(pending._replace(deadline_s=None, is_unread=False) if should_expire else pending)
    return state._replace(pending=tuple(pending_values))


def _is_from_other_write(state: ControlState) -> bool:
    """Returns whether `state.value` is camtuner's, and a separate write of the same value is still pending.

    Such a value is no evidence of an edit, and does not account for the pending write.
    """
    return state.value != state.baseline and any(pending.value == state.value for pending in state.pending)


def _find_unread_write(known_state: ControlState) -> PendingValue | None:
    """Returns the latest `PendingValue` that was sent to the control since its profile was last read, or None."""
    return next((pending for pending in reversed(known_state.pending) if pending.is_unread), None)


def _classify_approximation(control: Control, known_state: ControlState, value: Value) -> Cause | None:
    """Returns `ROUNDED` or `CLAMPED` if `value` may be the camera's approximation of the latest write, else None.

    A baseline value was read from the camera, so a write of one is never approximated.
    """
    pending = _find_unread_write(known_state)
    if pending is None or pending.value == known_state.baseline or value == known_state.value:
        return None
    read_percent = control.to_percent(value)
    sent_percent = control.to_percent(pending.value)
    old_percent = control.to_percent(known_state.value)
    error_percent = abs(read_percent - sent_percent)
    is_near = error_percent <= UNANSWERED_TOLERANCE_PERCENT and error_percent < abs(read_percent - old_percent)
    if pending.status != WriteStatus.ACKNOWLEDGED:
        return Cause.ROUNDED if is_near else None
    if error_percent <= ROUNDING_TOLERANCE_PERCENT:
        return Cause.ROUNDED
    is_between = min(sent_percent, old_percent) <= read_percent <= max(sent_percent, old_percent)
    return Cause.CLAMPED if is_near or is_between else None


def _merge_edited_fields(control: Control, known_state: ControlState, value: Value) -> tuple[Value | None, bool]:
    """Returns the control's new baseline after `value` was read, and whether somebody else edited the control.

    A value can consist of several fields. Only those that somebody else set enter the baseline. The others are
    unchanged or were written by camtuner.
    """
    own_values = [
        known_state.value,
        *(pending.value for pending in known_state.pending if pending.deadline_s is not None),
    ]
    if value in own_values:
        return known_state.baseline, False
    if known_state.baseline is None:
        return value, True

    own_fields = [control.split_fields(own_value) for own_value in own_values]
    baseline_fields = control.split_fields(known_state.baseline)
    external_fields: Values = {
        field_name: field_value
        for field_name, field_value in control.split_fields(value).items()
        if all(fields.get(field_name) != field_value for fields in own_fields)
    }
    # A field that no earlier value specified is new information, not an edit.
    is_edited = any(field_name in fields for field_name in external_fields for fields in (*own_fields, baseline_fields))
    if known_state.value == known_state.baseline and not known_state.pending:
        return value, is_edited
    if not external_fields:
        return known_state.baseline, False
    return control.join_fields(baseline_fields | external_fields), is_edited
