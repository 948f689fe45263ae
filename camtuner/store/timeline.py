"""The state of each camera over time, and its audit results. The chart and the report are built from them."""

import json
from typing import Any, Literal, NamedTuple

from camtuner.core.conditions import Condition
from camtuner.core.controls.values import Values
from camtuner.store.database import Database
from camtuner.store.estimates import Estimate
from camtuner.store.journal import CHANGE_RETENTION_S

MIN_RETAINED_SPAN_COUNT = 40_000
"""The minimum number of spans that are retained.

Like a change in the journal, a camera's span is deleted only if it is outside both this count and `CHANGE_RETENTION_S`.
"""


class Span(NamedTuple):
    """A period in which the daemon polled a camera and no field after `end_s` changed."""

    start_s: float
    end_s: float
    state: Literal["tuned", "yours", "failing"]
    """Whether the camera had tuned settings, had its baseline ("yours"), or was failing."""
    condition: Condition | None
    estimate: Estimate
    settings: Values
    owner: Values
    """The baseline settings."""

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


class StoredAudit(NamedTuple):
    """The stored result of one audit."""

    at_s: float
    condition: Condition | None
    verdict: str
    summary: str


class Timeline:
    """Reads and writes the `spans` and `audits` tables."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_span(self, camera: str, span: Span) -> int:
        """Inserts `span` for `camera`, deletes spans that are past their retention, and returns the new span's ID."""
        estimate = span.estimate
        row = (
            *(camera, span.start_s, span.end_s, span.state, span.condition, estimate.gain_points),
            *(json.dumps(span.settings), json.dumps(span.owner)),
            *(estimate.gain_interval_points or (None, None)),
            estimate.video_size_ratio,
        )
        sql = "INSERT INTO spans VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        with self._database.open_transaction() as connection:
            span_id = connection.execute(sql, row).lastrowid or 0
            connection.execute(
                "DELETE FROM spans WHERE camera = :camera AND end_s < :before_s AND id <= :number - :kept",
                {
                    "camera": camera,
                    "before_s": span.end_s - CHANGE_RETENTION_S,
                    "number": span_id,
                    "kept": MIN_RETAINED_SPAN_COUNT,
                },
            )
            return span_id

    def extend_span(self, span_id: int, end_s: float) -> None:
        """Sets the end of the span `span_id` to the Unix time `end_s`."""
        self._database.query("UPDATE spans SET end_s = ? WHERE id = ?", end_s, span_id)

    def set_condition(self, camera: str, first_span_id: int, condition: Condition) -> None:
        """Sets the lighting `condition` of each span of `camera` from the ID `first_span_id` on."""
        # The unary plus makes SQLite search by ID, and not through all the spans of the camera.
        self._database.query(
            "UPDATE spans SET condition = ? WHERE id >= ? AND +camera = ?", condition, first_span_id, camera
        )

    def list_spans(self, camera: str, since_s: float) -> list[Span]:
        """Returns the spans of `camera` from the Unix time `since_s` on, oldest first, clipped to start no earlier."""
        sql = (
            "SELECT max(start_s, ?), end_s, state, condition, settings, owner,"
            " gain_points, lower_gain_points, upper_gain_points, video_size_ratio FROM spans"
            " WHERE camera = ? AND end_s >= ? ORDER BY end_s, id"
        )
        with self._database.open_transaction() as connection:
            return list(map(_parse_span, connection.execute(sql, (since_s, camera, since_s))))

    def list_camera_names(self, since_s: float) -> list[str]:
        """Returns the names of the cameras that have a span which ends at or after the Unix time `since_s`."""
        return [name for (name,) in self._database.query("SELECT DISTINCT camera FROM spans WHERE end_s >= ?", since_s)]

    def add_audit(self, camera: str, audit: StoredAudit) -> None:
        """Inserts the result `audit` of the camera named `camera` into the `audits` table."""
        self._database.query("INSERT INTO audits VALUES (?, ?, ?, ?, ?)", camera, *audit)

    def list_audits(self, camera: str, since_s: float = 0) -> list[StoredAudit]:
        """Returns the audit results of `camera` from the Unix time `since_s` on, in insertion order."""
        sql = "SELECT at_s, condition, verdict, summary FROM audits WHERE camera = ? AND at_s >= ? ORDER BY rowid"
        return list(map(StoredAudit._make, self._database.query(sql, camera, since_s)))


def _parse_span(row: tuple[Any, ...]) -> Span:
    """Returns the span for a `row` of the query in `list_spans`."""
    start_s, end_s, state, condition, settings_json, baseline_json, *estimate_fields = row
    gain_points, lower_points, upper_points, size_ratio = estimate_fields
    interval_points = None if lower_points is None else (lower_points, upper_points)
    estimate = Estimate(gain_points, interval_points, size_ratio)
    return Span(start_s, end_s, state, condition, estimate, json.loads(settings_json), json.loads(baseline_json))
