"""Prepares the output directory of a bench run, and writes the results, the report and the chart to it."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.tools.bench.cache import CACHE_FILE_NAME
from camtuner.tools.bench.plots import encode_png, plot_gains
from camtuner.tools.bench.report import ExampleImage, render_report
from camtuner.tools.bench.results import CameraResult
from camtuner.tools.bench.summary import MethodSummary, serialize_summaries

FORMAT_VERSION = 2


class OutputFileNames(NamedTuple):
    """The names of a run's output files: the JSON results, the HTML report and the PNG chart."""

    results: str
    report: str
    chart: str


BENCH_FILE_NAMES = OutputFileNames("bench.json", "bench.html", "bench.png")
SENSOR_FILE_NAMES = OutputFileNames("sensor.json", "sensor.html", "sensor.png")


def prepare_output_directory(directory: Path) -> None:
    """Creates `directory` if it does not exist.

    Raises `InvalidInputError` if it cannot be created or written, or if it has unrelated files and no bench cache.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        existing_names = {path.name for path in directory.iterdir()}
    except OSError as error:
        raise InvalidInputError(
            f"Cannot create the directory {directory} ({error.strerror}). Choose another."
        ) from error
    if CACHE_FILE_NAME not in existing_names and existing_names - {*BENCH_FILE_NAMES, *SENSOR_FILE_NAMES}:
        raise InvalidInputError(f"{directory} holds other files. Choose a new directory for --output.")
    if not os.access(directory, os.W_OK):
        raise InvalidInputError(f"Cannot write in {directory}. Choose another --output.")


def write_outputs(
    directory: Path,
    file_names: OutputFileNames,
    metadata: Mapping[str, object],
    summaries: Mapping[str, MethodSummary],
    results: Mapping[str, Sequence[CameraResult]],
    examples: Sequence[ExampleImage],
) -> None:
    """Writes the JSON results, the HTML report and the PNG chart of the gains to `directory`."""
    document = {
        "version": FORMAT_VERSION,
        "run": metadata,
        "standings": serialize_summaries(summaries),
        "days": results,
    }
    chart_png = encode_png(plot_gains(summaries, str(metadata["score"])))
    write_output_file(directory / file_names.results, json.dumps(document, default=asdict).encode())
    report_html = render_report(metadata, summaries, results, chart_png, examples)
    write_output_file(directory / file_names.report, report_html.encode())
    write_output_file(directory / file_names.chart, chart_png)
