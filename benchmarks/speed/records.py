"""Times the commands that read a camera's history."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.speed.timing import Row, Workspace, create_command_row, create_command_timer
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.events import Event, EventKind, JournalEntry, ReasonCode
from camtuner.store import Store
from camtuner.store.estimates import Estimate
from camtuner.store.timeline import Span

TABLE_DUMP_SCRIPT = """import csv, sqlite3, sys
csv.writer(sys.stdout).writerows(sqlite3.connect(sys.argv[1]).execute('SELECT * FROM ' + sys.argv[2]))"""
WRITES_PER_DAY = 100
WRITE_INTERVAL_S = 864
"""The interval between the writes in the synthetic history, which uses the full budget of `WRITES_PER_DAY`."""


def write_synthetic_history(state_directory: Path, camera_name: str, write_count: int) -> None:
    """Stores `write_count` past writes for `camera_name`, each with a journal entry and a timeline span."""
    baseline_settings = NEUTRAL_ADJUSTMENT._asdict()
    tuned_settings = NEUTRAL_ADJUSTMENT._replace(contrast=70)._asdict()
    estimate = Estimate(5.0, (2.0, 8.0), 1.2)
    with closing(Store(state_directory)) as store:
        store.database.query("PRAGMA synchronous = OFF")
        for intervals_ago in range(write_count, 0, -1):
            time_s = time.time() - WRITE_INTERVAL_S * intervals_ago
            event = Event(EventKind.WRITE, ReasonCode.EXPECTED_GAIN, "Tries.", baseline_settings, tuned_settings)
            store.journal.append(JournalEntry(time_s, camera_name, event))
            span = Span(
                time_s, time_s + WRITE_INTERVAL_S, "tuned", "night", estimate, tuned_settings, baseline_settings
            )
            store.timeline.add_span(camera_name, span)


def iter_record_rows(workspace: Workspace, scale: int) -> Iterator[Row]:
    """Yields the rows of `history` and `report`, on a synthetic history of `35 * scale` days."""
    directory = workspace.create_directory()
    config_path = directory / "c.yaml"
    config_path.write_text("state_dir: .\ncameras: [{name: gate, url: 'http://127.0.0.1:9'}]")
    write_count = 3_500 * scale
    write_synthetic_history(directory, "gate", write_count)
    description = f"{write_count // WRITES_PER_DAY} days at the full budget"
    for name, arguments, table_name in (
        ("history-csv", ("history", "--csv"), "journal"),
        ("report", ("report", "--days", 366), "spans"),
    ):
        dump_command = (sys.executable, "-c", TABLE_DUMP_SCRIPT, directory / "camtuner.db", table_name)
        dump_baseline = create_command_timer("a dump of its table", *dump_command)
        yield create_command_row(name, description, (*arguments, "-c", config_path), dump_baseline)
    report_arguments = ("report", "--days", 366, "--html", workspace.allocate_path(".html"), "-c", config_path)
    yield create_command_row("report-html", description, report_arguments)
    yield create_command_row("history-at", description, ("history", "--at", time.strftime("%F %R"), "-c", config_path))
