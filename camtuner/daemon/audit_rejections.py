"""Decides whether tuning has finished for an audit, and otherwise explains the cause and the remedy."""

import math
from collections import Counter

from camtuner.config.tuning import TUNING
from camtuner.control.memory import LightingRecord, WriteGroup, get_action_group
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import get_active_values
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.core.times import DAY_S, MINUTE_S, format_duration
from camtuner.guard.budget import WriteBudget
from camtuner.guard.write_failures import DISABLED_DURATIONS_S, list_disabled_controls
from camtuner.guard.writer import SettingsWriter
from camtuner.store.records import Pause, get_locked_controls

FINAL_HOLD_CODES = (ReasonCode.NO_GAIN, ReasonCode.ANALYTIC_CONFLICT, ReasonCode.WRITE_LIMIT, ReasonCode.PAPER_STEP)
"""The codes with which a controller holds after it has planned and found nothing more to write."""
UNFINISHED_PREFIX = "Tuning cannot finish in this light, so nothing was compared."


def format_wait(wait_s: float) -> str:
    """Formats `wait_s`, rounded up so that the wait is over after the displayed time."""
    step_s = MINUTE_S if wait_s <= 60 * MINUTE_S else 6 * MINUTE_S
    if wait_s > 2 * DAY_S:
        step_s = DAY_S
    return format_duration(math.ceil(wait_s / step_s) * step_s)


def find_blocking_pause(writer: SettingsWriter) -> Pause | None:
    """Returns the pause that prevents an audit, or None. The write budget does not limit an audit's switches."""
    pause = writer.find_pause()
    return pause if pause and pause.code != ReasonCode.BUDGET else None


def describe_retry(writer: SettingsWriter) -> str:
    """Returns the sentences that say what must happen before another audit can begin, starting with any pause."""
    pause = find_blocking_pause(writer)
    if pause is None:
        return "Run the audit again."
    if pause.code == ReasonCode.AMBIGUOUS_BASELINE and writer.record.pause.current:
        return f"{pause.reason} Then run `camtuner resume`, and the audit again."
    if pause.until_s is None:  # The reason of each indefinite pause names the command that ends it.
        return f"{pause.reason} Then run the audit again."
    wait_text = format_wait(pause.until_s - writer.saver.time_s)
    return (
        f"{pause.reason} Tuning is paused for another {wait_text}. "
        "Wait, or run `camtuner resume`; then run the audit again."
    )


def describe_tuning_timeout(timeout_s: float, latest_reason: str) -> str:
    """Returns the error message for tuning that has not finished after `timeout_s`."""
    remedy = "The finished trials are saved, so run the audit again, in steady light."
    state_text = f"Its last state: {latest_reason}" if latest_reason else "It made no decision."
    return f"Tuning did not finish in {format_duration(timeout_s)}, so nothing was compared. {state_text} {remedy}"


class TuningProgress:
    """A snapshot of the tuning of one camera after the controller's decision `event`.

    `lighting_record` is that of the current lighting condition. It is None while that is unidentified, and under
    `policy: paper`.
    """

    def __init__(self, event: Event, writer: SettingsWriter, lighting_record: LightingRecord | None) -> None:
        self._event = event
        self._writer = writer
        self._lighting_record = lighting_record
        self._time_s = writer.saver.time_s
        self._settings = Settings(get_active_values(writer.ownership.values))
        self._is_budget_spent = event.kind == EventKind.PAUSED and event.code == ReasonCode.BUDGET
        self._is_final_hold = event.kind == EventKind.HOLDING and event.code in FINAL_HOLD_CODES

    @property
    def is_conclusive(self) -> bool:
        """Whether the controller will write no more. Tuning has then finished, unless `find_obstacle` finds a cause."""
        is_lighting_pending = self._lighting_record is None and self._writer.config.policy != "paper"
        if self._is_budget_spent:
            return not is_lighting_pending
        is_blocked = self._event.code in (ReasonCode.OUTSIDE_LIMITS, ReasonCode.BLANK)
        return self._is_final_hold or (self._event.kind == EventKind.HOLDING and is_blocked)

    def find_obstacle(self) -> str | None:
        """Returns the cause and the remedy if a conclusive decision leaves tuning unfinished, and otherwise None."""
        event = self._event
        record = self._lighting_record
        if event.code == ReasonCode.OUTSIDE_LIMITS:
            return f"{event.reason} Run the audit then, or remove `hours` and `conditions` from the configuration."
        if event.code == ReasonCode.BLANK:
            return f"{event.reason} Run the audit again when the camera shows the scene."
        if self._is_budget_spent and not (self._is_search_complete and self._has_best_settings):
            return self._describe_budget()
        if record is None:
            return None
        if obstacle := self._find_refused_control() or self._find_write_limit(record):
            return obstacle
        if not record.is_complete(self._time_s):
            wait_text = format_wait(self._writer.config.caps.recent_light_s)
            return (
                "The light changed recently, and only settings that suit the earlier light too were tried. "
                f"Run the audit again after {wait_text} of steady light."
            )
        return None

    def find_early_obstacle(self) -> str | None:
        """Returns the cause and the remedy if a search that has yet to write is unlikely to finish, or else None.

        The budget must allow the trials of one group of controls. Few searches need the writes of both groups.
        """
        if self._lighting_record is None or self._is_search_complete:
            return None
        budget = WriteBudget(self._writer.config.writes_per_day)
        min_write_count = min(TUNING.max_group_write_count, budget.burst_write_count)
        if budget.get_wait_s(self._writer.record.budget, self._time_s, min_write_count):
            return self._describe_budget()
        return self._find_refused_control()

    @property
    def _is_search_complete(self) -> bool:
        """Whether the planners have nothing more to try in the current lighting condition."""
        record = self._lighting_record
        return record is not None and record.is_complete(self._time_s) and not record.has_deferred_trials

    @property
    def _has_best_settings(self) -> bool:
        """Whether the camera has the best settings found for the current lighting condition."""
        return self._lighting_record is not None and self._lighting_record.kept_results[-1].settings == self._settings

    def _describe_budget(self) -> str:
        """Returns the message for a budget that is too low, with the time after which it covers the longest search."""
        writes_per_day = self._writer.config.writes_per_day
        budget = WriteBudget(writes_per_day)
        # One write applies the stored settings, and one must remain, or the controller pauses before it concludes.
        needed_count = 1 if self._is_search_complete else TUNING.max_write_count + 2
        write_count = min(needed_count, budget.burst_write_count)
        wait_s = budget.get_wait_s(self._writer.record.budget, self._time_s, write_count)
        message = (
            f"Too little is left of the write budget, {writes_per_day} a day, which spares the camera's flash. "
            f"Run the audit again in {format_wait(wait_s)}."
        )
        if write_count < needed_count:
            message += f" If it stops here again, raise `writes_per_day` to {2 * needed_count} or more."
        return message

    def _find_refused_control(self) -> str | None:
        """Returns the message for an unlocked control that the camera refused and that tuning will retry, or None."""
        if self._is_search_complete and self._has_best_settings:
            return None
        record = self._writer.record
        locked_controls = get_locked_controls(self._writer.config, record)
        for control in list_disabled_controls(record.budget, self._time_s):
            is_retry_due = 0 < record.budget.failure_counts.get(control, 0) < len(DISABLED_DURATIONS_S)
            if is_retry_due and control not in locked_controls:
                wait_text = format_wait(record.budget.refused_until_s[control] - self._time_s)
                return (
                    f"The camera did not take a change of {control}. "
                    f"Run the audit again in {wait_text}, or add {control} to `locked` to audit without it."
                )
        return None

    def _find_write_limit(self, record: LightingRecord) -> str | None:
        """Returns the message for a daily limit that blocks a trial or the best stored settings, or None.

        A search that has made all the trials it may make is finished, and so is one whose best settings are no longer
        safe.
        """
        if self._event.code != ReasonCode.WRITE_LIMIT:
            return None
        if self._has_best_settings:
            is_limited = not _has_made_all_trials(record)
        else:
            is_limited = record.count_writes(self._time_s, WriteGroup.RECALL) >= TUNING.max_recall_count
        if is_limited:
            return (
                "It has reached its daily limit of writes for this lighting. "
                "Run `camtuner resume`, which resets that limit, and then the audit again."
            )
        needs_wdr_switch = record.kept_results[-1].settings.get("wdr") != self._settings.get("wdr")
        if needs_wdr_switch and self._writer.remaining_wdr_switch_count <= 0:
            wait_s = min(self._writer.record.budget.wdr_switch_times_s) + DAY_S - self._time_s
            return f"It has reached its daily limit of WDR switches. Run the audit again in {format_wait(wait_s)}."
        return None


def _has_made_all_trials(record: LightingRecord) -> bool:
    """Returns whether the trials with a result in `record` reach the limits of one search, which is a normal end.

    If they do not, writes that left no result, such as those of interrupted trials, have ended the search early.
    """
    write_counts: Counter[WriteGroup] = Counter()
    for result in record.results[1:]:
        write_counts[get_action_group(result.action)] += 2 if result.failure else 1
    # As in `PlanningContext.has_write_capacity`: a write, its undo, and the restore of any kept adjustment.
    needed_count = 3 if record.kept_results[-1].is_adjustment else 2
    return (
        len(record.list_failures(WriteGroup.IMAGE)) >= TUNING.max_failure_count
        or write_counts[WriteGroup.IMAGE] + needed_count > TUNING.max_group_write_count
        or write_counts.total() + needed_count > TUNING.max_write_count
    )
