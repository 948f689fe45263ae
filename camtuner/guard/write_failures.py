"""Disables an exposure control whose writes the camera refuses or ignores, for longer after each repetition.

Cameras list many controls that do not work, but they also refuse a valid write when they are overloaded. One response
cannot distinguish the two.
"""

from collections.abc import Collection
from dataclasses import replace

from camtuner.core.times import DAY_S, HOUR_S, MINUTE_S, format_duration
from camtuner.store.records import BudgetRecord

DISABLED_DURATIONS_S = (MINUTE_S, HOUR_S, DAY_S, 30 * DAY_S)
"""The time for which a control is disabled after each consecutive refusal. The last entry repeats."""


def record_failed_write(record: BudgetRecord, old_record: BudgetRecord, control: str, time_s: float) -> BudgetRecord:
    """Returns `record` with `control` disabled, after a write that the camera refused or ignored at `time_s`.

    The count continues from `old_record`, the record before that write, because a write that only some profiles
    accepted has enabled the control in `record`. A refusal while the control is disabled does not count.
    """
    failure_count = old_record.failure_counts.get(control, 0)
    until_s = old_record.refused_until_s.get(control, 0)
    if time_s >= until_s:
        failure_count = min(failure_count + 1, len(DISABLED_DURATIONS_S))
        until_s = time_s + DISABLED_DURATIONS_S[failure_count - 1]
    return replace(
        record,
        refused_until_s=record.refused_until_s | {control: until_s},
        failure_counts=record.failure_counts | {control: failure_count},
    )


def enable_controls(record: BudgetRecord, controls: Collection[str]) -> BudgetRecord:
    """Returns `record` with `controls` available for tuning again, and their refusal counts reset."""
    return replace(
        record,
        refused_until_s={name: until_s for name, until_s in record.refused_until_s.items() if name not in controls},
        failure_counts={name: count for name, count in record.failure_counts.items() if name not in controls},
    )


def list_disabled_controls(record: BudgetRecord, time_s: float) -> list[str]:
    """Returns the ids of the controls that tuning may not write at `time_s`."""
    return [control for control, until_s in record.refused_until_s.items() if time_s < until_s]


def is_retry_pending(record: BudgetRecord, time_s: float) -> bool:
    """Returns whether any control is disabled at `time_s` for one of the periods before the longest."""
    failure_counts = (record.failure_counts.get(control, 0) for control in list_disabled_controls(record, time_s))
    return any(0 < failure_count < len(DISABLED_DURATIONS_S) for failure_count in failure_counts)


def describe_disabled_control(record: BudgetRecord, control: str, time_s: float) -> str:
    """Returns a sentence that says for how long after `time_s` the disabled `control` is not tuned."""
    duration_text = format_duration(record.refused_until_s[control] - time_s)
    return f"The camera did not take a change of {control}, so that is left alone for {duration_text}."
