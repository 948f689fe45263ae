"""Tracks the lighting conditions that have recently ended, and may return at any moment."""

from typing import NamedTuple

from camtuner.control.memory import LightingRecord
from camtuner.scene.previews import Histogram


class _Visit(NamedTuple):
    """The latest occurrence of a lighting condition."""

    record: LightingRecord | None
    histogram: Histogram
    seen_at_s: float


class RecentLighting:
    """Holds the histogram of each lighting condition that was seen within the last `max_age_s`."""

    def __init__(self, max_age_s: float) -> None:
        self._max_age_s = max_age_s
        self._visits: list[_Visit] = []

    def add_visit(self, record: LightingRecord | None, histogram: Histogram, seen_at_s: float) -> None:
        """Stores `histogram` and `seen_at_s` as the latest occurrence of the lighting condition `record`, replacing its
        earlier one. `record` is None if the lighting ended before it was identified.
        """
        other_visits = [visit for visit in self._visits if visit.record is not record]
        self._visits = [*other_visits, _Visit(record, histogram, seen_at_s)]

    def list_histograms(self, current_record: LightingRecord | None, time_s: float) -> list[Histogram]:
        """Drops expired entries, and returns the histograms of the recent lighting conditions other than
        `current_record`.

        If the trials of `current_record` are complete, it has outlasted its predecessor before. The list is then empty,
        unless the lighting conditions are alternating.
        """
        self._visits = [visit for visit in self._visits if time_s - visit.seen_at_s <= self._max_age_s]
        other_visits = [visit for visit in self._visits if visit.record is not current_record]
        is_alternating = len(other_visits) < len(self._visits)
        if current_record and current_record.is_complete(time_s) and not is_alternating:
            return []
        return [visit.histogram for visit in other_visits]
