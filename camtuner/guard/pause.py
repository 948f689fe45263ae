"""Decides when tuning is suspended. Only this module changes a `PauseRecord`."""

import math
from dataclasses import replace

from camtuner.config.camera import CameraConfig, Mode
from camtuner.core.clock import Clock
from camtuner.core.events import ReasonCode
from camtuner.core.times import DAY_S, format_timestamp
from camtuner.guard.budget import WriteBudget
from camtuner.store.ownership_report import describe_ambiguities
from camtuner.store.records import CameraRecord, Pause, PauseRecord, create_indefinite_pause

REVERT_WINDOW_S = 600.0
"""A return to the baseline within this time after a write counts as a revert.

A video recorder reverts a write within this time, whereas a schedule sets other values or acts hours later.
"""
MAX_DAILY_REVERT_COUNT = 3
"""The number of reverted writes in 24 hours at which tuning pauses indefinitely."""
MAX_DAILY_OUTAGE_COUNT = 2
"""The number of outages after writes in 24 hours at which tuning pauses indefinitely.

With the undo and the restore that may follow, a camera that restarts at each write restarts at most four times.
"""
FAULT_CODES = (ReasonCode.WRITE_CONFLICT, ReasonCode.OUTAGE_AFTER_WRITE, ReasonCode.AMBIGUOUS_BASELINE)
"""The reason codes of the pauses that need the user's attention."""
PAUSE_LIMIT_NOTE = (
    "Stopping or restarting camtuner restores your own settings, as can a change of the light. "
    "`camtuner keep` makes the tuned ones permanent."
)
RESTORE_CAUSES = {
    ReasonCode.STOPPING: "camtuner was stopped, restarted or reloaded",
    ReasonCode.LEFT_OVER: "tuning was interrupted, as by a crash, an audit or another change of the settings",
    ReasonCode.RESTORE_REQUESTED: "a restore was run, as systemd does after a crash",
}
"""The cause of a restore during a pause, for each code whose journalled reason would be misleading later."""


def find_pause(config: CameraConfig, record: CameraRecord, time_s: float) -> Pause | None:
    """Returns the pause that blocks tuning at `time_s`, or None. No pause blocks an undo or a restore.

    An ambiguous baseline and an exhausted write budget also count as pauses.
    """
    if ambiguities := describe_ambiguities(record):
        return Pause(ReasonCode.AMBIGUOUS_BASELINE, " ".join(ambiguities))
    pause = record.pause.current
    # `pause_s` may have been lowered since an automatic pause began.
    max_remaining_s = math.inf if pause and pause.ends_at_s is not None else config.pause_s
    if pause and (pause.until_s is None or 0 < pause.until_s - time_s <= max_remaining_s):
        return pause
    if wait_s := WriteBudget(config.writes_per_day).get_wait_s(record.budget, time_s):
        return Pause(
            ReasonCode.BUDGET,
            f"It has made many writes in a short time, and {config.writes_per_day} a day are spread out to "
            f"spare the camera's flash. The next may come in {math.ceil(wait_s / 60)} min.",
        )
    return None


def start_pause(record: PauseRecord, pause: Pause) -> PauseRecord:
    """Returns `record` with `pause` as its current pause.

    A timed pause does not shorten an indefinite or a requested one, unless the user has requested both.
    """
    current = record.current
    if current is None or pause.until_s is None or pause.code == current.code == ReasonCode.PAUSE_REQUESTED:
        return replace(record, current=pause)
    if current.until_s is None or (current.code == ReasonCode.PAUSE_REQUESTED and current.until_s > pause.until_s):
        return record
    return replace(record, current=pause)


def is_paused_by_keep(record: PauseRecord) -> bool:
    """Returns whether the current pause is the one that `camtuner keep` started."""
    return record.current is not None and record.current.code == ReasonCode.KEEP_REQUESTED


def create_requested_pause(record: CameraRecord, duration_s: float | None, clock: Clock) -> Pause:
    """Returns the pause for a `pause` command. It lasts for `duration_s` or, for None, until `camtuner resume`."""
    pause = create_indefinite_pause(ReasonCode.PAUSE_REQUESTED)
    if duration_s is not None:
        ends_at_s = clock.now() + duration_s
        reason = (
            f"It was paused on request until {format_timestamp(ends_at_s, with_date=True)}, and only takes back "
            "settings that come to do harm. `camtuner resume` ends that sooner."
        )
        pause = Pause(pause.code, reason, record.get_time_s(clock.monotonic()) + duration_s, ends_at_s)
    if record.ownership.is_tuned:
        return replace(pause, reason=f"{pause.reason} {PAUSE_LIMIT_NOTE}")
    return pause


def record_restore(record: PauseRecord, code: ReasonCode, reason: str, now_s: float) -> PauseRecord:
    """Returns `record` with a note on the first restore during a requested pause, which the user does not expect.

    `code` and `reason` are those of the restore, and `now_s` is its Unix time.
    """
    pause = record.current
    if pause is None or pause.code != ReasonCode.PAUSE_REQUESTED or pause.restore_note:
        return record
    cause_text = f", because {RESTORE_CAUSES[code]}." if code in RESTORE_CAUSES else f". {reason}"
    note = f"The tuned settings went back to yours on {format_timestamp(now_s, with_date=True)}{cause_text}"
    pause_reason = f"{pause.reason.removesuffix(PAUSE_LIMIT_NOTE).rstrip()} {note}"
    return replace(record, current=replace(pause, reason=pause_reason, restore_note=note))


def clear_expired_pause(record: PauseRecord, time_s: float, now_s: float) -> PauseRecord:
    """Returns `record` without its current pause if that has expired by record time `time_s` or Unix time `now_s`."""
    pause = record.current
    if pause is None or pause.until_s is None:
        return record
    has_expired = time_s >= pause.until_s or (pause.ends_at_s is not None and now_s >= pause.ends_at_s)
    return replace(record, current=None) if has_expired else record


def resume_tuning(record: PauseRecord) -> PauseRecord:
    """Returns a record with no pause and no fault counts, marked so that the controller handles the resume."""
    return PauseRecord(overridden_mode=record.overridden_mode, is_resume_pending=True)


def acknowledge_resume(record: PauseRecord) -> PauseRecord:
    """Returns `record`, marked to show that the controller has handled the latest `camtuner resume`."""
    return replace(record, is_resume_pending=False)


def select_mode(record: PauseRecord, mode: Mode, configured_mode: Mode) -> PauseRecord:
    """Returns `record` updated so that `mode` is in effect.

    If `mode` differs from `configured_mode`, `overridden_mode` stores `configured_mode`. Otherwise it is None.
    """
    return replace(record, overridden_mode=None if mode == configured_mode else configured_mode)


def clear_stale_mode_override(record: PauseRecord, configured_mode: Mode) -> PauseRecord:
    """Returns `record` without its mode override if the configured mode has changed since that was set."""
    if record.overridden_mode == configured_mode:
        return record
    return replace(record, overridden_mode=None)


def record_revert(record: PauseRecord, time_s: float) -> PauseRecord:
    """Returns `record` with one more reverted write, or with an indefinite pause if the daily limit is reached."""
    revert_times_s = _append_recent_time(record.revert_times_s, time_s)
    if len(revert_times_s) < MAX_DAILY_REVERT_COUNT:
        return replace(record, revert_times_s=revert_times_s)
    return replace(record, current=create_indefinite_pause(ReasonCode.WRITE_CONFLICT), revert_times_s=())


def record_outage(record: PauseRecord, time_s: float) -> PauseRecord:
    """Returns `record` with one more outage after a write, or with an indefinite pause at the daily limit."""
    outage_times_s = _append_recent_time(record.outage_times_s, time_s)
    if len(outage_times_s) < MAX_DAILY_OUTAGE_COUNT:
        return replace(record, outage_times_s=outage_times_s)
    return replace(record, current=create_indefinite_pause(ReasonCode.OUTAGE_AFTER_WRITE), outage_times_s=())


def _append_recent_time(times_s: tuple[float, ...], time_s: float) -> tuple[float, ...]:
    """Returns the entries of `times_s` from the 24 hours before `time_s`, followed by `time_s`."""
    recent_times_s = (earlier_s for earlier_s in times_s if time_s - earlier_s < DAY_S)
    return (*recent_times_s, time_s)
