"""The `camtuner recommend` command. It reads only the state directory, so it needs no camera and no password."""

import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import DEFAULT_CONFIG_PATH, CameraOption, ConfigOption, JsonOption, print_json
from camtuner.config.loading import load_config
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.store import Store
from camtuner.tools.recommend.sheet import (
    GAIN_NOTE,
    KEEP_QUESTION,
    CameraSheet,
    load_camera_sheet,
    render_recommendation_page,
)


def show_recommendations(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    html_path: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", help="Also write the recommendations as a printable HTML page."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the best settings for each lighting condition seen, with their estimated gain, video size and evidence. The
    settings have the names that the camera's own menus use. No camera or password is needed.
    """
    config = load_config(config_path)
    if html_path and html_path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError("Give --html a name that ends in .html.")
    cameras = config.select_cameras(camera_name)
    with ExitStack() as stack:
        has_state = Store.has_state_files(config.state_dir)
        store = stack.enter_context(closing(Store(config.state_dir))) if has_state else None
        sheets = [load_camera_sheet(camera, store) for camera in cameras]
    if as_json:
        print_json({"cameras": [sheet.serialize_fields() for sheet in sheets]})
    else:
        for sheet in sheets:
            _print_sheet(sheet)
        if any(sheet.sections for sheet in sheets):
            print(GAIN_NOTE)
    if html_path:
        write_output_file(html_path, render_recommendation_page(sheets, time.time()))
        print(f"Wrote {html_path}.", file=sys.stderr)


def _print_sheet(sheet: CameraSheet) -> None:
    """Prints one camera's recommendations, the verdict on keeping them, and the lighting that has not been seen."""
    print(f"{sheet.config.name} ({sheet.model})" if sheet.model else sheet.config.name)
    for section in sheet.sections:
        print(f"\n{section.recommendation.title}: {section.recommendation.statement}")
        for row in section.list_setting_rows():
            print(f"  {row.menu}: {row.recommended} (yours: {row.present}) {row.note}".rstrip())
        for label, text in section.list_facts():
            print(f"  {label}: {text}")
        for time_text, changes_text, outcome in section.list_trial_rows():
            print(f"    {time_text}  {changes_text} ({outcome})")
    if sheet.sections:
        print(f"\n{KEEP_QUESTION} {sheet.keep_verdict.answer}")
        for check in sheet.keep_verdict.checks:
            print(f"  {check.format_text()}")
    print(f"{sheet.coverage_text}\n")
