"""Computes each camera's totals by lighting condition."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from camtuner.core.conditions import Condition, format_condition
from camtuner.core.controls.formatting import format_change
from camtuner.core.controls.values import Values
from camtuner.core.events import WRITE_KINDS
from camtuner.core.times import HOUR_S, format_duration, format_timestamp
from camtuner.store import Store
from camtuner.store.period_summary import PeriodSummary, summarize_spans
from camtuner.store.timeline import Span, StoredAudit

TABLE_HEADINGS = (
    "Light",
    "Watched",
    "Tuned",
    "Usual change",
    "Evaluated",
    "Estimated gain",
    "Video size",
    "Audits (measured)",
    "Writes",
    "Failures",
)
WRITE_DURATION_S = 6.0
"""The usual maximum time from the journal entry of a write to the start of the span that has its settings."""


@dataclass(frozen=True)
class ConditionTotals:
    """One camera's totals in one lighting condition."""

    condition: Condition | None
    summary: PeriodSummary
    settings: Values
    """The tuned settings that were applied for the longest time."""
    baseline: Values
    """The baseline settings that `settings` replaced."""
    verdict_counts: dict[str, int]
    """The number of audits with each verdict."""
    write_count: int
    failure_count: int
    """The number of periods of failure that began in this condition."""

    def format_cells(self) -> tuple[str, ...]:
        """Returns the text of this condition's row in the report's table, in the order of `TABLE_HEADINGS`."""
        summary = self.summary
        estimate_cells = (
            summary.format_coverage(),
            summary.estimate.format_gain(),
            summary.estimate.format_video_size(),
        )
        failing_text = f", for {format_duration(summary.failing_s)}" if summary.failing_s else ""
        return (
            format_condition(self.condition) if self.condition else "not known",
            format_duration(summary.monitored_s),
            format_duration(summary.tuned_s),
            format_change(self.baseline, self.settings) or "none",
            *(estimate_cells if summary.tuned_s else ("-", "none", "unchanged")),
            _format_verdict_counts(self.verdict_counts) or "none",
            str(self.write_count),
            f"{self.failure_count}{failing_text}",
        )

    def serialize_fields(self) -> dict[str, Any]:
        """Returns this condition's entry in the output of `report --json`."""
        return {
            "condition": self.condition,
            **serialize_summary(self.summary),
            "settings": self.settings,
            "owner": self.baseline,
            "audits": self.verdict_counts,
            "writes": self.write_count,
            "failures": self.failure_count,
        }


@dataclass(frozen=True)
class CameraReport:
    """One camera's section of the report. `report.html` reads the fields and properties by name."""

    camera: str
    summary: PeriodSummary
    conditions: list[ConditionTotals]
    audits: list[StoredAudit]
    spans: list[Span]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The text of the report's table, with one row for each lighting condition."""
        return [totals.format_cells() for totals in self.conditions]

    @property
    def answer(self) -> str:
        """A short statement of whether tuning helped: the time tuned, the estimate and the audits' verdicts."""
        result_text = self.summary.describe_result()
        if not self.summary.tuned_s:
            return result_text
        verdicts_text = _format_verdict_counts(Counter(audit.verdict for audit in self.audits))
        audit_text = f"Measured by audits: {verdicts_text}." if verdicts_text else "No audit has measured it."
        return f"{result_text} {audit_text}"


def build_camera_report(camera_name: str, store: Store | None, since_s: float) -> CameraReport:
    """Summarises the history of `camera_name` since the Unix time `since_s`. Without a `store` the report is empty."""
    if store is None:
        return CameraReport(camera_name, summarize_spans([]), [], [], [])
    spans = store.timeline.list_spans(camera_name, since_s)
    audits = store.timeline.list_audits(camera_name, since_s)

    # A write is attributed to the lighting condition of the span that it starts.
    start_times_s = [span.start_s for span in spans]
    write_counts = Counter[Condition | None]()
    for entry in store.journal.list_changes("camera", camera_name, since_s):
        if entry.event.kind in WRITE_KINDS:
            span_index = bisect_right(start_times_s, entry.at_s + WRITE_DURATION_S) - 1
            write_counts[spans[span_index].condition if span_index >= 0 else None] += 1
    state_change_spans = [next(group) for _, group in groupby(spans, lambda span: span.state)]
    failure_counts = Counter(span.condition for span in state_change_spans if span.state == "failing")

    rows = []
    conditions = {span.condition for span in spans if span.duration_s} | {audit.condition for audit in audits}
    for condition in conditions | set(write_counts) | set(failure_counts):
        condition_spans = [span for span in spans if span.condition == condition]
        tuned_settings, baseline_settings = _find_longest_applied_settings(condition_spans)
        totals = ConditionTotals(
            condition=condition,
            summary=summarize_spans(condition_spans),
            settings=tuned_settings,
            baseline=baseline_settings,
            verdict_counts=dict(Counter(audit.verdict for audit in audits if audit.condition == condition)),
            write_count=write_counts[condition],
            failure_count=failure_counts[condition],
        )
        rows.append(totals)
    rows.sort(key=lambda totals: (-totals.summary.tuned_s, -totals.summary.monitored_s))
    return CameraReport(camera_name, summarize_spans(spans), rows, audits, spans)


def serialize_summary(summary: PeriodSummary) -> dict[str, Any]:
    """Returns the times and the estimate of `summary`, with the keys of `report --json`."""
    return {
        "hours_watched": summary.monitored_s / HOUR_S,
        "hours_tuned": summary.tuned_s / HOUR_S,
        "hours_evaluated": summary.evaluated_s / HOUR_S,
        "hours_failing": summary.failing_s / HOUR_S,
        **summary.estimate.serialize_fields(),
    }


def get_recorded_period(reports: Sequence[CameraReport]) -> tuple[float, float] | None:
    """Returns the Unix times at which the timelines of `reports` start and end, or None if they are all empty."""
    spans = [span for report in reports for span in report.spans if span.duration_s > 0]
    if not spans:
        return None
    return min(span.start_s for span in spans), max(span.end_s for span in spans)


def describe_period(reports: Sequence[CameraReport], since_s: float) -> str:
    """Returns a sentence that names the period which `reports` cover. They were requested from `since_s` on."""
    period_s = get_recorded_period(reports)
    if period_s is None:
        return f"Nothing was recorded since {format_timestamp(since_s, with_date=True, with_year=True)}."
    start_text, end_text = (format_timestamp(time_s, with_date=True, with_year=True) for time_s in period_s)
    return f"Recorded from {start_text} to {end_text}."


def _format_verdict_counts(verdict_counts: dict[str, int]) -> str:
    """Formats the number of audits with each verdict as a comma-separated list, which is empty if there are none."""
    return ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.items())


def _find_longest_applied_settings(spans: list[Span]) -> tuple[Values, Values]:
    """Returns the tuned and baseline settings with the longest total duration in `spans`, or two empty dicts."""
    duration_by_settings: dict[tuple[tuple[tuple[str, int | str], ...], ...], float] = {}
    for span in spans:
        if span.state == "tuned":
            key = (tuple(span.settings.items()), tuple(span.owner.items()))
            duration_by_settings[key] = duration_by_settings.get(key, 0) + span.duration_s
    tuned_items, baseline_items = max(duration_by_settings, key=duration_by_settings.__getitem__, default=((), ()))
    return dict(tuned_items), dict(baseline_items)
