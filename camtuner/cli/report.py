"""The `camtuner report` command. It reads only the state directory, so it needs no camera and no password."""

import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from camtuner.cli.common import (
    DEFAULT_CONFIG_PATH,
    CameraOption,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    to_local_datetime,
)
from camtuner.config.loading import load_config
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.core.times import DAY_S, format_timestamp
from camtuner.integrations.report.page import ESTIMATED_GAIN_NOTE, render_report_page
from camtuner.integrations.report.summary import (
    TABLE_HEADINGS,
    CameraReport,
    build_camera_report,
    describe_period,
    get_recorded_period,
    serialize_summary,
)
from camtuner.store import Store


def show_report(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    day_count: Annotated[
        int, typer.Option("--days", min=1, max=366, metavar="N", help="The number of past days to cover.")
    ] = 7,
    html_path: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write the report as a self-contained HTML page.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show whether tuning helped: hours tuned, gain, audits, writes and failures, by camera and lighting condition."""
    config = load_config(config_path)
    now_s = time.time()
    if html_path and html_path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError("Give --html a name that ends in .html.")
    since_s = now_s - day_count * DAY_S
    with ExitStack() as stack:
        store = (
            stack.enter_context(closing(Store(config.state_dir))) if Store.has_state_files(config.state_dir) else None
        )
        configured_names = [camera.name for camera in config.cameras]
        timeline_names = store.timeline.list_camera_names(since_s) if store else ()
        known_names = list(dict.fromkeys([*configured_names, *timeline_names]))
        if camera_name and camera_name not in known_names:
            raise InvalidInputError(f"No camera is named '{camera_name}'. Choose from: {', '.join(known_names)}.")
        selected_names = [camera_name] if camera_name else known_names
        reports = [build_camera_report(name, store, since_s) for name in selected_names]
    if as_json:
        period: dict[str, Any] = _serialize_period(since_s, now_s)
        recorded_period_s = get_recorded_period(reports)
        period["recorded"] = recorded_period_s and _serialize_period(*recorded_period_s)
        print_json(period | {"cameras": [_serialize_report(report) for report in reports]})
    else:
        for report in reports:
            print(f"{report.camera}: {report.answer}")
            if report.conditions:
                print_table(TABLE_HEADINGS, report.rows)
            for audit in report.audits:
                print(f"Audit of {format_timestamp(audit.at_s, with_date=True)}: {audit.summary}")
            print()
        print(describe_period(reports, since_s), ESTIMATED_GAIN_NOTE)
    if html_path:
        write_output_file(html_path, render_report_page(reports, since_s, now_s))
        print(f"Wrote {html_path}.", file=sys.stderr)


def _serialize_period(start_s: float, end_s: float) -> dict[str, str]:
    """Returns the Unix times `start_s` and `end_s` as local ISO 8601 times, for `--json`."""
    return {"from": to_local_datetime(start_s).isoformat(), "to": to_local_datetime(end_s).isoformat()}


def _serialize_report(report: CameraReport) -> dict[str, Any]:
    """Returns a camera's report as a dictionary for `--json`: name, summary sentence, totals by lighting and audits."""
    audits = [
        {"time": to_local_datetime(at_s).isoformat(), "condition": condition, "verdict": verdict, "summary": summary}
        for at_s, condition, verdict, summary in report.audits
    ]
    return {
        "camera": report.camera,
        "answer": report.answer,
        **serialize_summary(report.summary),
        "conditions": [totals.serialize_fields() for totals in report.conditions],
        "audits": audits,
    }
