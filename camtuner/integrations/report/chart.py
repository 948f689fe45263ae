"""Reduces a camera's timeline to the bars of the charts of the report and the page."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from camtuner.store.estimates import UNKNOWN_ESTIMATE, Estimate
from camtuner.store.period_summary import summarize_spans
from camtuner.store.timeline import Span

SLOT_COUNT = 240
"""The number of equal time slots in a chart."""
AXIS_STEP_POINTS = 5

BarState = Literal["yours", "tuned", "unknown", "failing"]
"""The state of a span, where "unknown" means tuned without an estimate."""


class ChartBar(NamedTuple):
    """One time slot of a camera's chart. `report.html` reads the fields by name."""

    slot_index: int
    state: BarState
    """The state that lasted longest in the slot."""
    estimate: Estimate
    """The mean over the slot's evaluated time if `state` is "tuned". Any other bar draws no gain."""


def compute_bars(spans: Sequence[Span], start_s: float, end_s: float) -> list[ChartBar]:
    """Returns a bar for each slot between the Unix times `start_s` and `end_s` that one of `spans` overlaps."""
    slot_duration_s = (end_s - start_s) / SLOT_COUNT
    spans_by_slot = defaultdict[int, list[Span]](list)
    for span in spans:
        first_index = int((span.start_s - start_s) / slot_duration_s)
        last_index = min(int((span.end_s - start_s) / slot_duration_s), SLOT_COUNT - 1)
        for index in range(first_index, last_index + 1):
            slot_start_s = start_s + index * slot_duration_s
            clipped_start_s = max(span.start_s, slot_start_s)
            clipped_end_s = min(span.end_s, slot_start_s + slot_duration_s)
            if clipped_end_s > clipped_start_s:
                spans_by_slot[index].append(span._replace(start_s=clipped_start_s, end_s=clipped_end_s))
    return [_create_bar(index, slot_spans) for index, slot_spans in sorted(spans_by_slot.items())]


def get_axis_bounds(bars: Sequence[ChartBar]) -> tuple[int, int]:
    """Returns the multiples of `AXIS_STEP_POINTS` that enclose 0 and each gain and interval of `bars`."""
    values_points = [0.0, 1.0]
    for bar in bars:
        values_points += [bar.estimate.gain_points or 0, *(bar.estimate.gain_interval_points or ())]
    min_step_count = math.floor(min(values_points) / AXIS_STEP_POINTS)
    max_step_count = math.ceil(max(values_points) / AXIS_STEP_POINTS)
    return AXIS_STEP_POINTS * min_step_count, AXIS_STEP_POINTS * max_step_count


def _create_bar(slot_index: int, spans: Sequence[Span]) -> ChartBar:
    summary = summarize_spans(spans)
    durations_s: dict[BarState, float] = {
        "yours": summary.monitored_s - summary.tuned_s,
        "tuned": summary.evaluated_s,
        "unknown": summary.tuned_s - summary.evaluated_s,
        "failing": summary.failing_s,
    }
    state = max(durations_s, key=durations_s.__getitem__)
    return ChartBar(slot_index, state, summary.estimate if state == "tuned" else UNKNOWN_ESTIMATE)
