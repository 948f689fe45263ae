"""The write budget, which limits the wear of the camera's flash memory."""

from collections.abc import Iterable
from dataclasses import replace

from camtuner.core.controls.values import get_control_id
from camtuner.core.times import DAY_S
from camtuner.store.records import BudgetRecord

MAX_BURST_WRITE_COUNT = 12
"""The capacity of the leaky bucket: the maximum number of writes in quick succession."""
MAX_DAILY_WDR_SWITCH_COUNT = 2
"""The maximum number of WDR changes in 24 hours. It is low because each may drop seconds of video."""


class WriteBudget:
    """Limits the rate of writes with a leaky bucket.

    The bucket's level is saved in the camera's record, so a crash does not reset it.
    """

    def __init__(self, writes_per_day: int) -> None:
        """Derives the burst size and the refill rate from `writes_per_day`, so that no 24-hour period exceeds it."""
        self.burst_write_count = min(MAX_BURST_WRITE_COUNT, writes_per_day // 2)
        # The burst counts towards the day, so that no 24-hour period exceeds `writes_per_day`.
        self._refill_per_s = (writes_per_day - self.burst_write_count) / DAY_S

    def get_remaining_writes(self, record: BudgetRecord, time_s: float) -> float:
        """Returns the fractional number of writes available at `time_s`. It is negative if the limit was exceeded."""
        return self.burst_write_count - self._get_spent_writes(record, time_s)

    def get_wait_s(self, record: BudgetRecord, time_s: float, write_count: int = 1) -> float:
        """Returns the seconds from `time_s` until `write_count` writes are available, or 0 if they are already."""
        return max(write_count - self.get_remaining_writes(record, time_s), 0) / self._refill_per_s

    def can_retry_restore(self, record: BudgetRecord, time_s: float) -> bool:
        """Returns whether the write rate limit allows another attempt of a failed restore at `time_s`.

        That is so if the budget in `record` is exceeded by at most one write, or if one write has been refilled since
        the latest write. The margin ensures that the last change, its undo and one restore are always allowed.
        """
        refilled_writes = (time_s - record.written_at_s) * self._refill_per_s
        return self.get_remaining_writes(record, time_s) >= -1 or refilled_writes >= 1

    def charge_writes(self, record: BudgetRecord, time_s: float, write_count: int = 1) -> BudgetRecord:
        """Returns a copy of `record` with `write_count` more spent writes, and `time_s` as the latest write time.

        The limit is not checked, because an undo or a restore may exceed it.
        """
        spent_writes = self._get_spent_writes(record, time_s) + write_count
        return replace(record, spent_writes=spent_writes, written_at_s=time_s)

    def refund_write(self, record: BudgetRecord, old_record: BudgetRecord) -> BudgetRecord:
        """Returns `record` without the charge and the WDR switch of a write that the camera refused entirely.

        `old_record` is the record from before that write.
        """
        spent_writes = self._get_spent_writes(old_record, record.written_at_s)
        return replace(record, spent_writes=spent_writes, wdr_switch_times_s=old_record.wdr_switch_times_s)

    def _get_spent_writes(self, record: BudgetRecord, time_s: float) -> float:
        """Returns the writes charged in `record` minus those refilled by `time_s`, and at least 0."""
        elapsed_s = max(time_s - record.written_at_s, 0)
        return max(record.spent_writes - self._refill_per_s * elapsed_s, 0)


def record_wdr_switch(record: BudgetRecord, changed_controls: Iterable[str], time_s: float) -> BudgetRecord:
    """Returns `record` with a WDR switch added at `time_s`, if `changed_controls` includes WDR."""
    if "wdr" not in map(get_control_id, changed_controls):
        return record
    switch_times_s = (*record.wdr_switch_times_s, time_s)
    return replace(record, wdr_switch_times_s=switch_times_s[-MAX_DAILY_WDR_SWITCH_COUNT:])


def count_remaining_wdr_switches(record: BudgetRecord, time_s: float) -> int:
    """Returns the daily limit of WDR switches minus the switches in the 24 hours before `time_s`."""
    recent_count = sum(time_s - switched_at_s < DAY_S for switched_at_s in record.wdr_switch_times_s)
    return MAX_DAILY_WDR_SWITCH_COUNT - recent_count
