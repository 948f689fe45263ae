"""Sums the timeline over a period, for the report and the page. No estimate is extended to unevaluated time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from camtuner.core.conditions import Condition, format_condition_phrase
from camtuner.core.times import format_duration
from camtuner.store.estimates import UNKNOWN_ESTIMATE, Estimate
from camtuner.store.timeline import Span

MIN_HEADLINE_COVERAGE = 0.8
"""Below this coverage a summary starts with the unknown time, because that is often the night, which matters most."""


@dataclass(frozen=True)
class PeriodSummary:
    """The totals of some spans of one camera's timeline."""

    monitored_s: float
    """The time for which the daemon polled the camera successfully."""
    tuned_s: float
    """The part of `monitored_s` in which the settings differed from the baseline."""
    evaluated_s: float
    """The part of `tuned_s` that has an estimate."""
    failing_s: float
    estimate: Estimate
    """The time-weighted mean over `evaluated_s`."""
    evaluated_condition: Condition | None
    """The lighting condition of most of `evaluated_s`, if there is such a condition."""
    unevaluated_condition: Condition | None
    """The same for the rest of `tuned_s`."""

    @property
    def coverage_fraction(self) -> float | None:
        """The fraction of the tuned time that `estimate` covers, or None if the camera was not tuned."""
        return self.evaluated_s / self.tuned_s if self.tuned_s else None

    def format_coverage(self) -> str:
        """Returns the evaluated time and its share of the tuned time, such as "4 min (40%)"."""
        return f"{format_duration(self.evaluated_s)} ({self.coverage_fraction or 0:.0%})"

    def describe_result(self) -> str:
        """Returns sentences that give the time tuned, the estimate with its coverage, and the time that is unknown."""
        if not self.monitored_s:
            return "It was failing throughout." if self.failing_s else "camtuner did not watch it in this time."
        monitored_text = format_duration(self.monitored_s)
        if not self.tuned_s:
            return f"It had your settings for all of the {monitored_text} that it was watched."
        tuned_text = f"Tuned for {format_duration(self.tuned_s)} of {monitored_text}"
        if not self.evaluated_s:
            return f"{tuned_text}. The gain is unknown: none of that time was evaluated."

        unevaluated_s = self.tuned_s - self.evaluated_s
        unknown_text = format_duration(unevaluated_s) + _format_majority(self.unevaluated_condition)
        gain_text = self.estimate.format_gain()
        has_size = self.estimate.video_size_ratio is not None
        size_text = f" Video was then {self.estimate.format_video_size()}." if has_size else ""
        if self.evaluated_s < MIN_HEADLINE_COVERAGE * self.tuned_s:
            return (
                f"{tuned_text}. The gain is unknown for {unknown_text}. "
                f"In the other {self.format_coverage()}{_format_majority(self.evaluated_condition)}, "
                f"it was an estimated {gain_text}.{size_text}"
            )
        result = f"{tuned_text}, for an estimated {gain_text} in the {self.format_coverage()} evaluated.{size_text}"
        is_fully_evaluated = round(self.evaluated_s / self.tuned_s, 2) == 1
        return result if is_fully_evaluated else f"{result} The gain is unknown for the other {unknown_text}."


def summarize_spans(spans: Sequence[Span]) -> PeriodSummary:
    """Returns the totals of `spans`, which may be any subset of one camera's timeline."""
    tuned_spans = [span for span in spans if span.state == "tuned" and span.duration_s > 0]
    evaluated_spans = [span for span in tuned_spans if span.estimate.gain_points is not None]
    unevaluated_spans = [span for span in tuned_spans if span.estimate.gain_points is None]
    return PeriodSummary(
        monitored_s=_sum_duration_s(span for span in spans if span.state != "failing"),
        tuned_s=_sum_duration_s(tuned_spans),
        evaluated_s=_sum_duration_s(evaluated_spans),
        failing_s=_sum_duration_s(span for span in spans if span.state == "failing"),
        estimate=_average_estimates(evaluated_spans),
        evaluated_condition=_find_majority_condition(evaluated_spans),
        unevaluated_condition=_find_majority_condition(unevaluated_spans),
    )


def _format_majority(condition: Condition | None) -> str:
    """Returns text such as ", mostly at night", or "" for None."""
    return f", mostly {format_condition_phrase(condition)}" if condition else ""


def _sum_duration_s(spans: Iterable[Span]) -> float:
    return sum(span.duration_s for span in spans)


def _average_estimates(spans: Sequence[Span]) -> Estimate:
    """Returns the time-weighted mean estimate of `spans`, which all have a gain.

    The spans share the errors of the model, so the bounds are averaged too, and the interval does not shrink with time.
    The interval and the size ratio are unknown if any span lacks them, as those of database version 3 do.
    """
    durations_s = [span.duration_s for span in spans]

    def average_values(values: Sequence[float | None]) -> float | None:
        known_values = [value for value in values if value is not None]
        return fmean(known_values, durations_s) if known_values and len(known_values) == len(values) else None

    estimates = [span.estimate for span in spans]
    gain_points = average_values([estimate.gain_points for estimate in estimates])
    if gain_points is None:
        return UNKNOWN_ESTIMATE
    intervals = [estimate.gain_interval_points or (None, None) for estimate in estimates]
    lower_points = average_values([interval[0] for interval in intervals])
    upper_points = average_values([interval[1] for interval in intervals])
    interval_points = None if lower_points is None or upper_points is None else (lower_points, upper_points)
    size_ratio = average_values([estimate.video_size_ratio for estimate in estimates])
    return Estimate.from_values(gain_points, interval_points, size_ratio)


def _find_majority_condition(spans: Sequence[Span]) -> Condition | None:
    """Returns the lighting condition that has more than half of the duration of `spans`, or None."""
    durations_s = defaultdict[Condition | None, float](float)
    for span in spans:
        durations_s[span.condition] += span.duration_s
    half_duration_s = _sum_duration_s(spans) / 2
    return next((condition for condition, duration_s in durations_s.items() if duration_s > half_duration_s), None)
