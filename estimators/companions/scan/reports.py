"""Writes a video's CSV reports, with SNVA's columns and directory layout."""

import csv
import hashlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.csv_escaping import escape_formulas
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import create_private_directory, write_output_file
from estimators.companions.scan.events import ClassRun, find_class_runs, find_work_zones, smooth_probabilities
from estimators.companions.scan.timestamps import TimestampFlag, repair_timestamps

EVENT_RANGE_COLUMNS = ["start_frame_number", "end_frame_number", "start_timestamp", "end_timestamp"]
EVENT_DIRECTORY = "event_reports"
FRAME_DIRECTORY = "inference_reports"
MARKER_DIRECTORY = ".done"
"""Holds a completion marker for each video, by which a rerun skips the videos whose reports are up to date."""


@dataclass(frozen=True)
class ScanSummary:
    """The totals of one scanned video. The field names are `--json` keys."""

    frames: int
    """Number of frames scanned."""
    events: int
    """Number of events found."""
    unknown_timestamps: int | None
    """Number of frames whose timestamp is unknown, or None if timestamps were not read."""
    missing_s: float
    """Total duration of the gaps that have no frames."""

    @property
    def warnings(self) -> list[str]:
        """Messages about missing frames or unreadable timestamps, which make the reports less reliable."""
        messages = []
        if self.missing_s > 0:
            messages.append(
                f"{self.missing_s:.1f} s have no frames, from damage or pauses. Frame numbers count only the others."
            )
        if (self.unknown_timestamps or 0) > self.frames / 2:
            messages.append(
                "Most timestamps are unknown. Check the strip's position, and that --digits is of this font."
            )
        return messages


@dataclass(frozen=True)
class ReportWriter:
    """Writes the event report, the per-frame report and the completion marker of each scanned video."""

    output_directory: Path
    mode: str
    """`workzone` reports merged work-zone events, and `weather` reports every run of a class."""
    classes: tuple[str, ...]
    smoothing_factor: int
    """Half the smoothing window, in frames. 1 disables smoothing."""
    should_binarize: bool
    should_write_events: bool
    should_write_frames: bool

    def write(self, video_path: Path, scan_result: Arrays, recipe: object) -> ScanSummary:
        """Writes the event and per-frame CSV reports of `video_path` from `scan_result`, and returns its `ScanSummary`.

        Existing reports are replaced, or deleted if they are disabled or there are no events. The completion marker is
        deleted first and written last, so an interrupted write does not count as complete.
        """
        video_name = video_path.stem
        self._get_path(MARKER_DIRECTORY, video_name).unlink(missing_ok=True)
        probabilities = scan_result["chances"]
        has_timestamps = bool(len(scan_result["readings"]))
        smoothed_probabilities = smooth_probabilities(probabilities, self.smoothing_factor)
        timestamps_ms, flags = repair_timestamps(scan_result["readings"], float(scan_result["frames_per_s"]))
        runs = find_class_runs(smoothed_probabilities, self.classes)
        events = find_work_zones(runs) if self.mode == "workzone" else runs

        event_rows = (
            self._iter_event_rows(video_name, events, timestamps_ms) if events and self.should_write_events else None
        )
        self._write_or_delete_csv(EVENT_DIRECTORY, video_name, event_rows)
        frame_rows = None
        if self.should_write_frames:
            frame_rows = self._iter_frame_rows(video_name, probabilities, smoothed_probabilities, timestamps_ms, flags)
        self._write_or_delete_csv(FRAME_DIRECTORY, video_name, frame_rows)
        marker_row = [self._hash_options(video_name, recipe), _hash_video_identity(video_path)]
        self._write_or_delete_csv(MARKER_DIRECTORY, video_name, [marker_row])
        return ScanSummary(
            len(probabilities),
            len(events),
            int((flags == TimestampFlag.UNKNOWN).sum()) if has_timestamps else None,
            round(float(scan_result["missing_s"]), 1),
        )

    def is_up_to_date(self, video_path: Path, recipe: object) -> bool:
        """Returns whether the reports of `video_path` were completed with the current options and `recipe`.

        `recipe` holds every other input that affects the reports. Raises `InvalidInputError` if the existing reports
        belong to a different video with the same name.
        """
        marker_path = self._get_path(MARKER_DIRECTORY, video_path.stem)
        if not marker_path.is_file():
            return False
        options_hash = self._hash_options(video_path.stem, recipe)
        identity_hashes = _hash_video_identity(video_path).split()
        if not any(identity_hash in marker_path.read_text() for identity_hash in identity_hashes):
            raise InvalidInputError(
                f"{self.output_directory} has the reports of another video named '{video_path.stem}'. "
                f"Choose another --output, or delete {marker_path} to replace them."
            )
        return options_hash in marker_path.read_text()

    def _iter_event_rows(
        self, video_name: str, events: Sequence[ClassRun], timestamps_ms: np.ndarray
    ) -> Iterable[Sequence[object]]:
        """Yields the header of the event report, and then one row for each of `events`."""
        is_weather_mode = self.mode == "weather"
        class_heading = ["classification"] if is_weather_mode else []
        yield ["file_name", "sequence_number", *class_heading, *EVENT_RANGE_COLUMNS]
        for sequence_number, (class_name, *frame_range) in enumerate(events, start=0 if is_weather_mode else 1):
            class_cell = [class_name] if is_weather_mode else []
            time_range = [timestamps_ms[frame_number - 1] if len(timestamps_ms) else "" for frame_number in frame_range]
            yield [video_name, sequence_number, *class_cell, *frame_range, *time_range]

    def _iter_frame_rows(
        self,
        video_name: str,
        probabilities: np.ndarray,
        smoothed_probabilities: np.ndarray,
        timestamps_ms: np.ndarray,
        flags: np.ndarray,
    ) -> Iterable[Sequence[object]]:
        """Yields the header of the per-frame report, and then one row of class probabilities for each frame."""
        headings = [f"{class_name}_probability" for class_name in self.classes]
        values = probabilities
        if self.smoothing_factor > 1:
            headings += [f"{heading}_smoothed" for heading in headings]
            values = np.hstack([probabilities, smoothed_probabilities])
        if self.should_binarize:
            headings += [f"{heading}_binarized" for heading in headings]
            values = np.hstack([values, values >= 0.5])
        has_timestamps = bool(len(timestamps_ms))
        timestamp_headings = ["frame_timestamp", "qa_flag"] if has_timestamps else []
        yield ["file_name", "frame_number", *timestamp_headings, *headings]
        for index, row in enumerate(values):
            timestamp_cells = [timestamps_ms[index], flags[index]] if has_timestamps else []
            yield [video_name, index + 1, *timestamp_cells, *(f"{value:.4f}" for value in row)]

    def _write_or_delete_csv(self, subdirectory: str, video_name: str, rows: Iterable[Sequence[object]] | None) -> None:
        """Writes `rows` to the video's CSV file in `subdirectory`, or deletes that file if `rows` is None."""
        path = self._get_path(subdirectory, video_name)
        if rows is None:
            path.unlink(missing_ok=True)
            return
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(escape_formulas, rows))
        create_private_directory(path.parent)
        write_output_file(path, buffer.getvalue().encode(errors="replace"))

    def _get_path(self, subdirectory: str, video_name: str) -> Path:
        """Returns the path of a video's CSV report or marker file: `output_directory/mode/subdirectory/NAME.csv`."""
        return self.output_directory / self.mode / subdirectory / f"{video_name}.csv"

    def _hash_options(self, video_name: str, recipe: object) -> str:
        """Returns a SHA-256 hex digest of the report options, the other inputs in `recipe`, and which reports exist.

        Deleting one of the video's reports therefore changes it.
        """
        existing = [self._get_path(directory, video_name).exists() for directory in (EVENT_DIRECTORY, FRAME_DIRECTORY)]
        options = (
            self.classes,
            self.smoothing_factor,
            self.should_binarize,
            self.should_write_events,
            self.should_write_frames,
        )
        return hashlib.sha256(repr((options, recipe, existing)).encode()).hexdigest()


def _hash_video_identity(video_path: Path) -> str:
    """Returns the hashes of the video's path and of its file size, separated by a space.

    A video that matches either hash counts as the same video, repaired or moved.
    """
    identifiers = (video_path, video_path.stat().st_size)
    return " ".join(hashlib.sha256(repr(identifier).encode()).hexdigest() for identifier in identifiers)
