"""A period's estimate covers only its evaluated time, and the rest is reported as unknown."""

import numpy as np
import pytest

from camtuner.integrations.report.chart import compute_bars
from camtuner.store.estimates import BASELINE_ESTIMATE, UNKNOWN_ESTIMATE, Estimate
from camtuner.store.period_summary import summarize_spans
from camtuner.store.timeline import Span

NIGHT_ESTIMATE = Estimate(31.0, (20.0, 42.0), 1.6)


def create_spans(*rows):
    """Returns consecutive spans from `rows` of (duration in minutes, state, condition, estimate)."""
    spans = []
    start_s = 0.0
    for duration_min, state, condition, estimate in rows:
        end_s = start_s + 60 * duration_min
        spans.append(Span(start_s, end_s, state, condition, estimate, {}, {}))
        start_s = end_s
    return spans


def test_estimate_of_four_minutes_is_not_given_for_ten():
    spans = create_spans((4, "tuned", "night", NIGHT_ESTIMATE), (6, "tuned", "night", UNKNOWN_ESTIMATE))
    assert summarize_spans(spans).describe_result() == (
        "Tuned for 10 min of 10 min. The gain is unknown for 6 min, mostly at night. In the other 4 min (40%), "
        "mostly at night, it was an estimated +31 points (probably +20 to +42). "
        "Video was then about 1.6 times as large."
    )


def test_mostly_evaluated_period_leads_with_estimate():
    spans = create_spans((9, "tuned", "night", NIGHT_ESTIMATE), (1, "tuned", None, UNKNOWN_ESTIMATE))
    assert summarize_spans(spans).describe_result() == (
        "Tuned for 10 min of 10 min, for an estimated +31 points (probably +20 to +42) in the 9 min (90%) evaluated. "
        "Video was then about 1.6 times as large. The gain is unknown for the other 1 min."
    )


def test_unevaluated_period_has_no_estimate():
    spans = create_spans((5, "yours", "normal", BASELINE_ESTIMATE), (5, "tuned", "night", UNKNOWN_ESTIMATE))
    summary = summarize_spans(spans)
    assert summary.estimate == UNKNOWN_ESTIMATE
    assert "none of that time was evaluated" in summary.describe_result()


def test_span_without_interval_makes_interval_unknown():
    spans = create_spans((1, "tuned", "night", NIGHT_ESTIMATE), (1, "tuned", "night", Estimate(11.0)))
    assert summarize_spans(spans).estimate == Estimate(21.0)


def test_chart_draws_no_gain_for_unevaluated_time():
    spans = create_spans((4, "tuned", "night", NIGHT_ESTIMATE), (6, "tuned", "night", UNKNOWN_ESTIMATE))
    bars = compute_bars(spans, 0, 600)
    assert [bar.estimate for bar in bars] == 96 * [NIGHT_ESTIMATE] + 144 * [UNKNOWN_ESTIMATE]
    assert bars[-1].state == "unknown"


@pytest.mark.parametrize("seed", range(10))
def test_other_time_never_changes_estimate(seed):
    rng = np.random.default_rng(seed)
    evaluated_rows = [(rng.uniform(1, 60), "tuned", "fog", Estimate(rng.uniform(-5, 40))) for _ in range(5)]
    other_rows = [
        (rng.uniform(1, 600), "tuned", "night", UNKNOWN_ESTIMATE),
        (rng.uniform(1, 600), "yours", "normal", BASELINE_ESTIMATE),
        (rng.uniform(1, 600), "failing", "normal", UNKNOWN_ESTIMATE),
    ]
    evaluated_summary = summarize_spans(create_spans(*evaluated_rows))
    mixed_summary = summarize_spans(create_spans(*evaluated_rows, *other_rows))
    assert mixed_summary.estimate == evaluated_summary.estimate
    assert mixed_summary.evaluated_s == pytest.approx(evaluated_summary.tuned_s)
