"""The measured subjects of one camera, for display."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from camtuner.scene.subjects.estimate import SUBJECTS, Subject, SubjectEstimates
from camtuner.scene.subjects.model import Source, SubjectHistory, SubjectModel


@dataclass(frozen=True)
class SubjectSummary:
    """The estimate for one kind of subject, with its speed in heights per second. The field names are JSON keys."""

    subject: Subject
    median_speed: float
    speed_error_stops: float
    subject_count: int
    sources: list[Source]

    def format_text(self) -> str:
        """Returns one sentence with the kind of subject, its median speed and error, the number measured, and the
        sources of the measurements.
        """
        return (
            f"Subjects ({self.subject}): median speed {self.median_speed:.2f} heights/s, "
            f"error {self.speed_error_stops:.1f} stops, {self.subject_count} measured by {' and '.join(self.sources)}."
        )


def summarize_subjects(history: SubjectHistory) -> list[SubjectSummary]:
    """Returns a summary for each kind of subject in `history`, as estimated at the time of the latest record."""
    time_s = max((record.time_s for record in history.records), default=0.0)
    summaries = []
    for subject, estimate in SubjectModel(history).get_estimates(time_s).items():
        sources = [record.source for record in history.records if record.subject == subject]
        if sources:
            median_speed = round(estimate.median_speed, 3)
            error_stops = round(estimate.speed_error_stops, 2)
            summaries.append(SubjectSummary(subject, median_speed, error_stops, len(sources), sorted(set(sources))))
    return summaries


def serialize_subjects(
    subjects: Iterable[Subject], estimates: SubjectEstimates, history: SubjectHistory, frame_size_px: tuple[int, int]
) -> list[dict[str, Any]]:
    """Returns JSON fields for the estimate of each of `subjects`, which is what the tuning uses.

    Without `measured`, the speed and the height are assumptions. Pixels are those of the analysed frames, whose width
    and height are `frame_size_px`. `position_grid` has rows of cells over the whole view, from 0 where no subject
    passes to 1 where most do, and is None unless measured.
    """
    entries = []
    for subject in sorted(subjects, key=SUBJECTS.index):
        estimate = estimates[subject]
        is_measured = estimate.track_count > 0
        sources = [record.source for record in history.records if is_measured and record.subject == subject]
        height_px = float(np.median(estimate.heights)) * max(frame_size_px)
        weights = estimate.position_weights
        position_grid = None
        if is_measured and weights is not None and weights.any():
            position_grid = (weights.astype(float) / weights.max()).round(2).tolist()
        entries.append(
            {
                "subject": subject,
                "measured": is_measured,
                "subject_count": len(sources),
                "sources": sorted(set(sources)),
                "median_speed": round(estimate.median_speed, 3),
                "speed_error_stops": round(estimate.speed_error_stops, 2),
                "speed_px_per_s": round(estimate.median_speed * height_px),
                "height_px": round(height_px),
                "frame_size_px": list(frame_size_px),
                "position_grid": position_grid,
            }
        )
    return entries
