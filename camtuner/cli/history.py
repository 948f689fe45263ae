"""The `camtuner history` command. It reads only the state directory, so it needs no camera and no password."""

import csv
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import product
from typing import Annotated

import typer

from camtuner.cli.common import (
    DEFAULT_CONFIG_PATH,
    CameraOption,
    ConfigOption,
    JsonOption,
    parse_past_timestamp_s,
    print_json,
    print_table,
    to_local_datetime,
)
from camtuner.config.loading import load_config
from camtuner.core.controls.formatting import format_change, format_values
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.csv_escaping import escape_formulas
from camtuner.core.errors import InvalidInputError
from camtuner.core.events import JournalEntry
from camtuner.store import Store
from camtuner.store.journal import RETAINED_ENTRY_COUNT
from camtuner.store.past_settings import PastSettings, find_settings_at, format_utc_time

DEFAULT_ENTRY_LIMIT = 50


def show_history(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=RETAINED_ENTRY_COUNT,
            help=f"The number of latest entries to show. [default: {DEFAULT_ENTRY_LIMIT}, or all for CSV]",
        ),
    ] = None,
    time_text: Annotated[
        str | None,
        typer.Option(
            "--at",
            metavar="TIME",
            help="Show the settings that the camera had at this time, such as '2026-03-31 22:15'.",
        ),
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with times in UTC.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the journal of changes and decisions, or the settings that a camera had at a given time."""
    config = load_config(config_path)
    timestamp_s = None if time_text is None else parse_past_timestamp_s(time_text)
    if as_csv and as_json:
        raise InvalidInputError("Give --csv or --json, not both.")
    with ExitStack() as stack:
        store = (
            stack.enter_context(closing(Store(config.state_dir))) if Store.has_state_files(config.state_dir) else None
        )
        # The journal keeps the entries of cameras that have been removed from the configuration.
        configured_names = [camera.name for camera in config.cameras]
        journal_names = store.journal.list_camera_names() if store else ()
        known_names = list(dict.fromkeys([*configured_names, *journal_names]))
        if camera_name and camera_name not in known_names:
            raise InvalidInputError(f"No camera is named '{camera_name}'. Choose from: {', '.join(known_names)}.")
        if timestamp_s is None and as_csv and store and not limit:
            _print_entries_csv(store.journal.iter_entries(camera_name), store.journal.get_control_ids(camera_name))
        elif timestamp_s is None:
            entries = store.journal.list_latest_entries(camera_name, limit or DEFAULT_ENTRY_LIMIT) if store else []
            _print_entries(entries, as_csv=as_csv, as_json=as_json)
        else:
            selected_names = [camera_name] if camera_name else known_names
            snapshots = [
                find_settings_at(store, name, timestamp_s, time.time()) if store else PastSettings(name)
                for name in selected_names
            ]
            _print_settings_at_time(snapshots, format_utc_time(timestamp_s), as_csv=as_csv, as_json=as_json)


def _print_entries_csv(entries: Iterable[JournalEntry], control_names: set[str]) -> None:
    """Prints journal entries as CSV, with an old and a new column for each image control and each `control_names`."""
    image_columns = list(product(("old", "new"), IMAGE_CONTROLS))
    other_columns = list(product(("old", "new"), sorted(control_names - set(IMAGE_CONTROLS))))
    image_headings = ["_".join(column) for column in image_columns]
    other_headings = ["_".join(column) for column in other_columns]
    writer = csv.writer(sys.stdout)
    writer.writerow(["time_utc", "camera", "serial", "kind", *image_headings, "reason", "code", *other_headings])
    for entry in entries:
        event = entry.event
        settings_by_side = {"old": event.old or {}, "new": event.new or {}}
        image_values = [settings_by_side[side].get(name) for side, name in image_columns]
        other_values = [settings_by_side[side].get(name) for side, name in other_columns]
        row = (
            format_utc_time(entry.at_s),
            entry.camera,
            entry.serial,
            event.kind,
            *image_values,
            event.reason,
            event.code,
            *other_values,
        )
        writer.writerow(escape_formulas(row))


def _print_entries(entries: Sequence[JournalEntry], *, as_csv: bool, as_json: bool) -> None:
    """Prints journal entries as CSV, as JSON or as a table."""
    if as_csv:
        control_names = {name for entry in entries for name in entry.event.new or ()}
        _print_entries_csv(entries, control_names)
    elif as_json:
        print_json([_serialize_entry(entry) for entry in entries])
    elif entries:
        print_table(("Time", "Camera", "Event", "Settings", "Why"), map(_format_entry_row, entries))
    else:
        print("The journal is empty. `camtuner run` fills it.")


def _serialize_entry(entry: JournalEntry) -> dict[str, object]:
    """Returns a journal entry as a dictionary for `--json`: local ISO time, camera, serial and the event's fields."""
    time_text = to_local_datetime(entry.at_s).isoformat()
    return {"time": time_text, "camera": entry.camera, "serial": entry.serial} | asdict(entry.event)


def _format_entry_row(entry: JournalEntry) -> tuple[str, ...]:
    """Returns a journal entry's table cells: local time, camera, event kind, changed settings and reason."""
    event = entry.event
    time_text = f"{to_local_datetime(entry.at_s):%F %T}"
    return time_text, entry.camera, event.kind, format_change(event.old, event.new), event.reason


def _print_settings_at_time(snapshots: Sequence[PastSettings], time_utc: str, *, as_csv: bool, as_json: bool) -> None:
    """Prints the settings that each camera had at `time_utc`, as CSV, as JSON or as a table."""
    if as_csv:
        control_names = {name for snapshot in snapshots for name in snapshot.settings or ()}
        other_names = sorted(control_names - set(IMAGE_CONTROLS))
        _print_csv_row("time_utc", "camera", "serial", *IMAGE_CONTROLS, "since_utc", "why", *other_names)
        for snapshot in snapshots:
            settings = snapshot.settings or {}
            image_values = [settings.get(name) for name in IMAGE_CONTROLS]
            other_values = [settings.get(name) for name in other_names]
            _print_csv_row(
                time_utc, snapshot.camera, snapshot.serial, *image_values, snapshot.since, snapshot.why, *other_values
            )
    elif as_json:
        print_json([{"time": time_utc} | asdict(snapshot) for snapshot in snapshots])
    else:
        print(f"In force at {time_utc}.")
        rows = (
            (snapshot.camera, snapshot.serial, format_values(snapshot.settings), snapshot.since or "", snapshot.why)
            for snapshot in snapshots
        )
        print_table(("Camera", "Serial", "Settings", "Since", "Why"), rows)


def _print_csv_row(*cells: object) -> None:
    """Prints `cells` to stdout as one CSV row, escaping any that a spreadsheet would evaluate as a formula."""
    csv.writer(sys.stdout).writerow(escape_formulas(cells))
