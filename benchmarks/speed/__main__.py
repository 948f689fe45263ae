"""Times the commands and the daemon's interfaces against baselines, on a small input and on one ten times as large.

Usage: python -m benchmarks.speed VIDEO DETECTOR [NAME...]. VIDEO shows a street with people for at least 30 s, and
DETECTOR is a model file with a class name for people. Each NAME selects a row or a group; the default is all. It needs
ffmpeg, and mosquitto for the daemon's rows. Run it on an idle machine.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.speed import daemon, learning, records, video
from benchmarks.speed.timing import Row, Workspace
from camtuner.cli.common import print_table


class Group(NamedTuple):
    """Rows that share their input. It is prepared only if one of them is selected."""

    iter_rows: Callable[[Workspace, int], Iterator[Row]]
    row_names: tuple[str, ...]


class RowLabel(NamedTuple):
    """The text columns of one row of the table."""

    name: str
    input_description: str
    baseline_description: str


GROUPS = {
    "daemon": Group(
        daemon.iter_daemon_rows,
        (
            "init",
            "check",
            "status",
            "recommend",
            "keep",
            "qtable-show",
            "qtable-plot",
            "qtable-export",
            "qtable-import",
            "settings-export",
            "settings-import",
            "lock",
            "unlock",
            "pause",
            "resume",
            "restore",
            *daemon.HTTP_REQUESTS,
            "mqtt-pause",
        ),
    ),
    "records": Group(records.iter_record_rows, ("history-csv", "report", "report-html", "history-at")),
    "learning": Group(learning.iter_learning_rows, ("estimator-score", "pretrain", "estimator-try", "estimator-label")),
    "video": Group(video.iter_video_rows, ("filter", "scan", "scan-sample")),
    "filter-motion": Group(video.iter_motion_rows, ("filter-motion",)),
    "enhance": Group(video.iter_enhance_rows, ("enhance",)),
}
ROW_NAMES = [name for group in GROUPS.values() for name in group.row_names]
MAX_RATIOS = {"filter": 3.0, "scan": 4.0, "enhance": 1.2}
"""The target for a row's duration, as a multiple of its baseline's."""


def parse_arguments() -> argparse.Namespace:
    """Returns the command line's arguments. It exits with the valid names if a NAME is unknown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("detector")
    valid_names = list(dict.fromkeys([*GROUPS, *ROW_NAMES]))
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(valid_names))
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="Print the median of N runs.")
    parser.add_argument("--small", action="store_true", help="Use only the small inputs.")
    arguments = parser.parse_intermixed_args()
    if unknown_names := sorted(set(arguments.names) - set(valid_names)):
        parser.error(f"unknown NAME {', '.join(unknown_names)}. Choose from {', '.join(valid_names)}.")
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1.")
    return arguments


def measure_rows(arguments: argparse.Namespace, workspace: Workspace) -> dict[RowLabel, list[tuple[float, float]]]:
    """Returns the durations of each selected row and of its baseline, as one pair for each run."""
    selected_names = set(arguments.names or GROUPS)
    scales = (1,) if arguments.small else (1, 10)
    durations_by_label = defaultdict[RowLabel, list[tuple[float, float]]](list)
    for group_name, group in GROUPS.items():
        row_names = set(group.row_names) if group_name in selected_names else selected_names & set(group.row_names)
        if not row_names:
            continue
        for scale, _ in product(scales, range(arguments.repeat)):
            for name, timer, baseline in group.iter_rows(workspace, scale):
                assert name in group.row_names, f"GROUPS lacks the row {name}."
                if name in row_names:
                    print(f"Timing {name} on {timer.description}.", file=sys.stderr)
                    label = RowLabel(name, timer.description, baseline.description)
                    durations_by_label[label].append((timer.measure_duration_s(), baseline.measure_duration_s()))
    return durations_by_label


def main() -> None:
    """Prints the duration of each selected row beside its baseline's, with their ratio and any target for it."""
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as directory:
        durations_by_label = measure_rows(arguments, Workspace(arguments.video, arguments.detector, Path(directory)))

    table_rows = []
    for label in sorted(durations_by_label, key=lambda label: ROW_NAMES.index(label.name)):
        duration_s, baseline_s = map(median, zip(*durations_by_label[label], strict=True))
        ratio = duration_s / baseline_s
        verdict = ""
        if max_ratio := MAX_RATIOS.get(label.name):
            verdict = f"{max_ratio:g}: {'met' if ratio <= max_ratio else 'missed'}"
        baseline_cells = (label.baseline_description, f"{baseline_s:.3g}", f"{ratio:.2f}", verdict)
        table_rows.append((label.name, label.input_description, f"{duration_s:.3g}", *baseline_cells))
    print_table(("Row", "Input", "Seconds", "Baseline", "Seconds", "Ratio", "Target"), table_rows)


if __name__ == "__main__":
    main()
