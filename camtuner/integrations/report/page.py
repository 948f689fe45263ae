"""Renders the report as one HTML file, which contains no camera images, scripts or network addresses."""

from collections.abc import Sequence
from pathlib import Path

from camtuner.core.times import format_timestamp
from camtuner.integrations.documents import render_document
from camtuner.integrations.report.chart import SLOT_COUNT, compute_bars, get_axis_bounds
from camtuner.integrations.report.summary import TABLE_HEADINGS, CameraReport, describe_period, get_recorded_period

ESTIMATED_GAIN_NOTE = (
    "An estimated gain is a neural network's prediction, in points of a detector's or recogniser's score "
    'from 0 to 100, over the camera\'s own settings. "Probably" gives its 80% interval. It covers only the time that '
    "was evaluated. Only an audit measures, with a real detector."
)


def render_report_page(reports: Sequence[CameraReport], since_s: float, now_s: float) -> bytes:
    """Returns the HTML page for `reports`, which were requested for the Unix times from `since_s` to `now_s`.

    All charts share their axes. The time axis is the part of that period in which any camera was monitored.
    """
    start_s, end_s = get_recorded_period(reports) or (since_s, now_s)
    charts = [compute_bars(report.spans, start_s, end_s) for report in reports]
    axis_min_points, axis_max_points = get_axis_bounds([bar for bars in charts for bar in bars])
    return render_document(
        Path(__file__).with_name("report.html"),
        cameras=list(zip(reports, charts, strict=True)),
        period=describe_period(reports, since_s),
        ticks=[format_timestamp(time_s, with_date=True) for time_s in (start_s, (start_s + end_s) / 2, end_s)],
        axis_min_points=axis_min_points,
        axis_max_points=axis_max_points,
        slot_count=SLOT_COUNT,
        headings=TABLE_HEADINGS,
        note=ESTIMATED_GAIN_NOTE,
    )
