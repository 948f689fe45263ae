"""Scans the videos whose reports are missing or out of date, and writes those reports."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from camtuner.core.errors import require_extra
from camtuner.core.files import create_private_directory
from camtuner.core.progress import ProgressFactory
from estimators.companions.scan.digits import DigitTemplates, Strip
from estimators.companions.scan.reports import ReportWriter
from estimators.companions.scan.runtime import SerialisedModel
from estimators.companions.scan.scanning import Framing, ScanTask
from estimators.companions.scan.subsampling import SAMPLE_INTERVAL_S
from estimators.companions.scan.videos import run_scans


def scan_and_write_reports(
    video_paths: Sequence[Path],
    model: SerialisedModel,
    framing: Framing,
    timestamp_format: tuple[Strip, DigitTemplates] | None,
    report_writer: ReportWriter,
    batch_size: int,
    process_count: int,
    ray_address: str | None,
    start_progress: ProgressFactory,
    print_message: Callable[[str], None],
    *,
    should_subsample: bool,
) -> dict[Path, dict[str, object]]:
    """Scans those of `video_paths` whose reports are not up to date, and writes their reports.

    Returns a row for each video, with its name and `state`, and its totals or error message if it was scanned.
    """
    create_private_directory(report_writer.output_directory)
    timestamp_recipe = None
    if timestamp_format:
        strip, digits = timestamp_format
        timestamp_recipe = (strip, digits.templates.tobytes())
    shared_recipe: tuple[object, ...] = (model.compute_fingerprint(), framing, timestamp_recipe)
    if should_subsample:  # The recipe of a scan of every frame stays unchanged, so existing markers remain valid.
        shared_recipe += (SAMPLE_INTERVAL_S,)
    recipes = {path: (shared_recipe, path.stat().st_size, path.stat().st_mtime_ns) for path in video_paths}
    scans = [
        ScanTask(path, framing, batch_size, timestamp_format, should_subsample)
        for path in video_paths
        if not report_writer.is_up_to_date(path, recipes[path])
    ]
    rows: dict[Path, dict[str, object]] = {path: {"video": path.name, "state": "done before"} for path in video_paths}
    with require_extra("ray"), start_progress("Scanning") as report_progress:
        results = run_scans(scans, model, process_count, ray_address, report_progress) if scans else ()
        for path, result in results:
            if "problem" in result:
                rows[path] |= {"state": "failed", "problem": str(result["problem"])}
                print_message(f"{path.name}: {result['problem']}")
            else:
                summary = report_writer.write(path, result, recipes[path])
                rows[path] |= {"state": "scanned, in doubt" if summary.warnings else "scanned", **asdict(summary)}
                for warning in summary.warnings:
                    print_message(f"{path.name}: {warning}")
    return rows
