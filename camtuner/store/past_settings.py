"""Reconstructs from the journal which settings a camera had at a given time."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from camtuner.core.controls.renames import map_renamed_keys, rename_keys
from camtuner.core.controls.values import Values
from camtuner.core.events import WRITE_KINDS, EventKind, ReasonCode
from camtuner.store import Store
from camtuner.store.records import CameraRecord


@dataclass(frozen=True)
class PastSettings:
    """The settings that a camera had at some time. The field names are keys of `camtuner history --json`."""

    camera: str
    serial: str = ""
    settings: Values | None = None
    """The settings at that time, or None if the journal has no entry that early."""
    since: str | None = None
    """The time at which the settings were journalled, in ISO 8601 format and UTC."""
    why: str = "The journal does not reach back so far."
    """The reason for the settings, followed by any warnings about the reliability of the result."""


def find_settings_at(store: Store, name: str, at_s: float, now_s: float) -> PastSettings:
    """Returns the journalled settings of the camera `name` at the Unix time `at_s`, as a `PastSettings`.

    The result includes their reason and any reliability warnings, and has no settings if the journal starts later.
    `now_s` is the current Unix time.
    """
    record = store.find_record(name, "")
    change_times = store.journal.list_change_times("camera", name)
    if record and record.identity.serial and all(change_s > at_s for _, change_s in change_times):
        # The camera may have had another name at that time.
        change_times = store.journal.list_change_times("serial", record.identity.serial)

    # An interval is a pair of consecutive (entry ID, time) tuples. The last one ends at infinity, with the ID 0.
    all_intervals = pairwise([*change_times, (0, math.inf)])
    intervals = [(start, end) for start, end in all_intervals if start[1] <= at_s < end[1]]
    if not intervals:
        return PastSettings(name)

    def get_duration_s(interval: tuple[tuple[int, float], tuple[int, float]]) -> float:
        """Returns the seconds between the two journal entries of `interval`, counting no further than `now_s`."""
        (_, start_s), (_, end_s) = interval
        return min(end_s, now_s) - start_s

    # A wrong system clock produces a long interval that overlaps the correct ones, so the shortest is used.
    (entry_id, _), (next_entry_id, _) = min(intervals, key=get_duration_s)
    entry = store.journal.get_entry(entry_id)
    settings = entry.event.new
    reason = f"{entry.event.kind.capitalize()}: {entry.event.reason}"
    if next_entry_id:
        next_entry = store.journal.get_entry(next_entry_id)
        if next_entry.event.kind == EventKind.READ_BACK:
            settings = next_entry.event.new
            reason += f" These were read back at {format_utc_time(next_entry.at_s)}, and are not what was sent."
        elif next_entry.event.kind not in WRITE_KINDS and next_entry.event.code != ReasonCode.KEEP_REQUESTED:
            next_time_text = format_utc_time(next_entry.at_s)
            reason += f" Others were found at {next_time_text}; if nothing was watching, they may have come sooner."
    elif record and record.ownership.is_unread:
        reason += " It was sent, but has not been read back."

    is_past_flags = [change_s <= at_s for _, change_s in change_times]
    is_out_of_order = is_past_flags != sorted(is_past_flags, reverse=True)
    _, last_change_s = change_times[-1]
    if is_out_of_order or last_change_s > max(now_s, at_s):
        reason += (
            " The PC's clock has jumped across this time, so this may be wrong; `history` shows the order of events."
        )
    return PastSettings(name, entry.serial, settings, format_utc_time(entry.at_s), reason)


def find_baseline_at(store: Store, record: CameraRecord, at_s: float) -> Values:
    """Returns the baseline (the user's own settings) of the camera of `record` at the Unix time `at_s`.

    The result has the control keys of `record`. It excludes tuned values, and is empty if the journal has no entry that
    early.
    """
    identity = record.identity
    if identity.serial:
        serials = filter(None, (identity.former_serial, identity.serial))
        entries = [entry for serial in serials for entry in store.journal.list_changes("serial", serial)]
    else:
        entries = store.journal.list_changes("camera", identity.name)
    baseline: Values = {}
    for event in (entry.event for entry in entries if entry.at_s <= at_s):
        new_keys = map_renamed_keys(event.renamed_controls or {}, identity.renamed_controls)
        old_values = rename_keys(event.old or {}, new_keys)
        new_values = rename_keys(event.new or {}, new_keys)
        if event.baseline:
            baseline = rename_keys(event.baseline, new_keys)
        elif event.kind in (EventKind.SAVED, EventKind.RESTORE):
            baseline = new_values
        elif event.kind == EventKind.CHANGED_BY_OTHERS:
            edited_values = {name: value for name, value in new_values.items() if value != old_values.get(name)}
            baseline = (baseline or old_values) | edited_values
    return baseline


def format_utc_time(at_s: float) -> str:
    """Formats the Unix time `at_s` as ISO 8601 in UTC, with milliseconds and a "Z" suffix."""
    return datetime.fromtimestamp(at_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
