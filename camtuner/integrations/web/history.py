"""Reduces a camera's timeline of one or more days to the page's chart, whose size does not grow with the period."""

from collections.abc import Sequence
from typing import Any

from camtuner.core.conditions import format_condition
from camtuner.core.times import DAY_S, MINUTE_S, format_timestamp
from camtuner.integrations.report.chart import AXIS_STEP_POINTS, SLOT_COUNT, compute_bars, get_axis_bounds
from camtuner.store import Store
from camtuner.store.camera_state import STATUS_REFRESH_S
from camtuner.store.period_summary import summarize_spans
from camtuner.store.timeline import Span

MAX_DAY_COUNT = 7
MIN_CHART_DURATION_S = MINUTE_S
MAX_DURATION_WITH_SECONDS_S = 10 * MINUTE_S
"""The longest chart whose time labels include seconds."""
MIN_REFRESH_S = 3.0
MAX_REFRESH_S = 5.0 * MINUTE_S
"""The page requests the chart again after the duration of one slot, within these bounds."""


def list_current_spans(store: Store, camera_name: str, since_s: float, now_s: float, interval_s: float) -> list[Span]:
    """Returns the camera's spans since the Unix time `since_s`. One that is still in progress ends at `now_s`.

    `interval_s` is the daemon's poll interval.
    """
    spans = store.timeline.list_spans(camera_name, since_s)
    if spans and 0 < now_s - spans[-1].end_s < interval_s + 2 * STATUS_REFRESH_S:
        spans[-1] = spans[-1]._replace(end_s=now_s)  # The end of the current span is stored only periodically.
    return spans


def serialize_history(spans: Sequence[Span], now_s: float) -> dict[str, Any]:
    """Returns the reply to `/api/history`: the result of `spans` in words, and their chart up to `now_s`."""
    start_s = min([now_s - MIN_CHART_DURATION_S, *(span.start_s for span in spans)])
    duration_s = now_s - start_s
    bars = compute_bars(spans, start_s, now_s)
    min_points, max_points = get_axis_bounds(bars)
    tick_points = sorted({min_points, 0, max_points // (2 * AXIS_STEP_POINTS) * AXIS_STEP_POINTS, max_points})
    has_date = duration_s > DAY_S / 2
    has_seconds = duration_s < MAX_DURATION_WITH_SECONDS_S
    tick_times_s = (start_s, start_s + duration_s / 2, now_s)
    return {
        "result": summarize_spans(spans).describe_result(),
        "refresh_s": min(max(duration_s / SLOT_COUNT, MIN_REFRESH_S), MAX_REFRESH_S),
        "slot_count": SLOT_COUNT,
        "bars": [{"slot_index": bar.slot_index, "state": bar.state, **bar.estimate._asdict()} for bar in bars],
        "bands": _list_condition_bands(spans, start_s, duration_s),
        "gain_ticks": [(points, f"{points:+}" if points else "0") for points in tick_points],
        "time_ticks": [format_timestamp(at_s, with_date=has_date, with_seconds=has_seconds) for at_s in tick_times_s],
    }


def _list_condition_bands(spans: Sequence[Span], start_s: float, duration_s: float) -> list[dict[str, Any]]:
    """Returns each period of one lighting condition, in fractions of the chart. A gap under one slot is bridged."""
    bands: list[dict[str, Any]] = []
    for span in spans:
        if not (span.condition and span.duration_s):
            continue
        name = format_condition(span.condition)
        start_fraction = round((span.start_s - start_s) / duration_s, 4)
        end_fraction = round((span.end_s - start_s) / duration_s, 4)
        if bands and bands[-1]["name"] == name and start_fraction - bands[-1]["end_fraction"] < 1 / SLOT_COUNT:
            bands[-1]["end_fraction"] = end_fraction
        else:
            bands.append({"name": name, "start_fraction": start_fraction, "end_fraction": end_fraction})
    return bands
