"""The evidence behind a recommendation: the trials of its lighting records, and the subject speeds that scored them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from camtuner.control.memory import LightingRecord, TrialResult
from camtuner.core.controls.values import Values
from camtuner.core.events import ReasonCode
from camtuner.scene.reward import SPEED_DEVIATIONS
from camtuner.scene.subjects.estimate import PRIOR_SPEED_ERRORS_STOPS, Subject

MEASURED_ERROR_FRACTION = 0.75
"""A speed counts as measured once its standard error is below this fraction of the prior's."""
FAILURE_PHRASES = {
    ReasonCode.FLICKER: "lamps caused flicker bands",
    ReasonCode.LOSS: "it did not gain enough",
    ReasonCode.NO_GAIN: "it no longer gained enough",
    ReasonCode.NO_EFFECT: "it had no visible effect",
    ReasonCode.CONSTRAINT_VIOLATION: "it exceeded a cap on clipping, darkness, colour or video size",
    ReasonCode.RECENT_LIGHTING: "it was unsafe in other lighting that had just occurred",
    ReasonCode.SCENE_CHANGED: "the scene changed during the trial",
}


class TrialSummary(NamedTuple):
    """One trial on the camera, and its outcome."""

    changes: Values
    """The values that the trial changed, from the settings that had been kept before it."""
    time_s: float
    """Record time of the trial, or of its later failure."""
    failure: ReasonCode | None
    outcome: str

    def serialize_fields(self) -> dict[str, Any]:
        """Returns the trial as a JSON-serializable dict, without its record time."""
        return {"changes": self.changes, "kept": not self.failure, "failure": self.failure, "outcome": self.outcome}


class SubjectSpeed(NamedTuple):
    """The median speed of one kind of subject, for which the trials were scored."""

    subject: Subject
    heights_per_s: float
    is_measured: bool


@dataclass(frozen=True)
class Evidence:
    """The stored trials of one lighting condition, oldest first, and the speeds that its main record was scored for."""

    trials: tuple[TrialSummary, ...]
    speeds: tuple[SubjectSpeed, ...]
    is_search_complete: bool

    @property
    def kept_count(self) -> int:
        """The number of trials that were not undone."""
        return sum(trial.failure is None for trial in self.trials)

    def describe_trials(self) -> str:
        """Returns text such as "3 made, 2 kept, 1 undone", or "none"."""
        trial_count = len(self.trials)
        if not trial_count:
            return "none"
        return f"{trial_count} made, {self.kept_count} kept, {trial_count - self.kept_count} undone"

    def describe_speeds(self) -> str:
        """Returns text such as "measured (person: 0.40 heights a second)", or "unknown"."""
        descriptions = [
            f"{'measured' if is_measured else 'assumed'} ({subject}: {speed:.2f} heights a second)"
            for subject, speed, is_measured in self.speeds
        ]
        return "; ".join(descriptions) or "unknown"

    def serialize_fields(self) -> dict[str, Any]:
        """Returns the evidence as a JSON-serializable dict."""
        return {
            "trials": [trial.serialize_fields() for trial in self.trials],
            "subject_speeds": [speed._asdict() for speed in self.speeds],
            "is_search_complete": self.is_search_complete,
        }


def collect_evidence(records: Sequence[LightingRecord]) -> Evidence:
    """Returns the trials of all `records`, with the subject speeds of the first."""
    trials = list(_iter_trials(records[0]))
    for record in records[1:]:
        trials += [trial._replace(outcome=f"in similar light, {trial.outcome}") for trial in _iter_trials(record)]
    speeds = []
    for subject, (slow_speed, median_speed) in (records[0].speed_ranges or {}).items():
        error_stops = math.log2(slow_speed / median_speed) / SPEED_DEVIATIONS[0]
        is_measured = bool(error_stops < MEASURED_ERROR_FRACTION * PRIOR_SPEED_ERRORS_STOPS[subject])
        speeds.append(SubjectSpeed(subject, round(median_speed, 2), is_measured))
    trials.sort(key=lambda trial: trial.time_s)
    return Evidence(tuple(trials), tuple(speeds), is_search_complete=records[0].completed_at_s is not None)


def _iter_trials(record: LightingRecord) -> Iterator[TrialSummary]:
    """Yields the trials of `record`. A limit that was carried over from other lighting is not a trial."""
    kept_settings = record.baseline
    for result in record.results[1:]:
        if result.is_measured:
            changes = result.settings.get_changes(kept_settings) or result.settings.get_changes(record.baseline)
            yield TrialSummary(changes, result.time_s, result.failure, _describe_outcome(result))
        if result.failure is None:
            kept_settings = result.settings


def _describe_outcome(result: TrialResult) -> str:
    """Returns whether the trial `result` was kept or undone, with the reason."""
    if result.failure:
        return f"undone: {FAILURE_PHRASES.get(result.failure, 'it could not be evaluated')}"
    return "kept" if result.has_effect else "kept for dusk: it had no visible effect yet"
