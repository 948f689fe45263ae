"""Collects one camera's recommendations from the state directory, and renders the printable page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from camtuner.config.camera import CameraConfig
from camtuner.control.evidence import TrialSummary
from camtuner.control.keep_safety import format_unseen_lighting
from camtuner.control.recommendations import CONDITIONS, Basis, list_recommendations, map_baselines_to_profiles
from camtuner.core.conditions import Condition
from camtuner.core.controls.values import get_active_values
from camtuner.core.events import EventKind, JournalEntry, ReasonCode
from camtuner.daemon.device_state import load_device_model, load_memory
from camtuner.store import Store
from camtuner.store.records import CameraRecord
from camtuner.store.status import Status
from camtuner.tools.recommend.keep_verdict import KeepVerdict, create_keep_verdict, format_conditions
from camtuner.tools.recommend.section import ConditionSection

TRIAL_HEADINGS = ("When", "Tried", "Result")
KEEP_QUESTION = "Can one set of settings stay on, without camtuner?"
GAIN_NOTE = (
    "A gain is an estimate, in points out of 100 of a detector's or reader's score, and its range is an 80% interval. "
    "Only an audit measures it with a detector."
)
CLOCK_TOLERANCE_S = 5.0
"""The allowed error of a trial's time after its conversion from record time to Unix time."""


@dataclass(frozen=True)
class CameraSheet:
    """One camera's recommendations. `page.html` reads the fields and properties by name."""

    config: CameraConfig
    model: str | None = None
    sections: tuple[ConditionSection, ...] = ()
    keep_verdict: KeepVerdict = field(default_factory=KeepVerdict)

    @property
    def unseen_conditions(self) -> list[Condition]:
        """The lighting conditions that have no recommendation, because they have not occurred."""
        seen_conditions = {section.recommendation.condition for section in self.sections}
        return [condition for condition in CONDITIONS if condition not in seen_conditions]

    @property
    def coverage_text(self) -> str:
        """Sentences that say which lighting has not been seen, or why there is no recommendation at all."""
        if not self.sections and self.config.policy == "paper":
            return "No recommendation: `policy: paper` stores no results by lighting. Use the default policy."
        if not self.sections:
            return "No recommendation yet. Let camtuner run for a day and a night."
        if not self.unseen_conditions:
            return "Every kind of lighting has been seen."
        text = f"Not seen yet: {format_conditions(self.unseen_conditions)}."
        if unseen_text := format_unseen_lighting([section.recommendation.condition for section in self.sections]):
            text += f" camtuner has seen no {unseen_text} on this camera, so let it run for a day and a night."
        is_untested = any(section.recommendation.basis == Basis.PREDICTED for section in self.sections)
        if is_untested and "night" in self.unseen_conditions:
            text += " Without a trial, a night that auto-exposure keeps bright can count as normal light."
        return text

    def serialize_fields(self) -> dict[str, Any]:
        """Returns this camera's entry in the output of `recommend --json`."""
        return {
            "camera": self.config.name,
            "model": self.model,
            "conditions": [section.serialize_fields() for section in self.sections],
            "keep": self.keep_verdict.serialize_fields(),
            "unseen_conditions": self.unseen_conditions,
        }


def load_camera_sheet(config: CameraConfig, store: Store | None) -> CameraSheet:
    """Returns the recommendations for the camera of `config`. There are none without a `store` or a record in it."""
    record = store.find_record(config.name, config.address) if store else None
    if store is None or record is None:
        return CameraSheet(config)
    name = record.identity.name
    memory = load_memory(store, record)
    status = store.load_status(name)
    poll_time_s = _get_poll_time_s(record, status) if status else None
    profiles = map_baselines_to_profiles(record.ownership)
    baseline, *other_baselines = profiles
    recommendations = list_recommendations(memory, baseline, other_baselines, poll_time_s)

    unix_offset_s = status.at_s - _get_poll_time_s(record, status) if status else None
    trial_writes = [
        entry
        for entry in store.journal.list_changes("camera", name)
        if entry.event.kind == EventKind.WRITE and entry.event.code not in (ReasonCode.REMEMBERED, ReasonCode.AUDIT)
    ]
    spans = store.timeline.list_spans(name, 0)
    audits = store.timeline.list_audits(name)
    sections = []
    for recommendation in recommendations:
        condition = recommendation.condition
        trials = recommendation.evidence.trials
        condition_spans = [span for span in spans if span.condition == condition and span.state != "failing"]
        section = ConditionSection(
            recommendation,
            record.identity.menu_entries,
            profiles[recommendation.baseline],
            record.ownership.baseline,
            trial_times_s=tuple(_find_trial_time_s(trial, trial_writes, unix_offset_s) for trial in trials),
            watched_s=sum(span.duration_s for span in condition_spans),
            last_seen_at_s=max((span.end_s for span in condition_spans), default=None),
            audit=next((audit for audit in reversed(audits) if audit.condition == condition), None),
        )
        sections.append(section)
    verdict = create_keep_verdict(recommendations, memory, load_device_model(store, record), config, record)
    return CameraSheet(config, record.identity.model, tuple(sections), verdict)


def render_recommendation_page(sheets: Sequence[CameraSheet], now_s: float) -> bytes:
    """Returns a self-contained HTML page with `sheets`, dated with the Unix time `now_s`."""
    from camtuner.integrations.documents import render_document  # Only `--html` needs Jinja.

    return render_document(
        Path(__file__).with_name("page.html"),
        sheets=sheets,
        now_s=now_s,
        trial_headings=TRIAL_HEADINGS,
        keep_question=KEEP_QUESTION,
        note=GAIN_NOTE,
    )


def _get_poll_time_s(record: CameraRecord, status: Status) -> float:
    """Returns the record time of the latest poll, whose status is `status`."""
    return status.steady_s + record.clock_offset_s


def _find_trial_time_s(
    trial: TrialSummary, trial_writes: Sequence[JournalEntry], unix_offset_s: float | None
) -> float | None:
    """Returns the Unix time of the write in `trial_writes` that began `trial`, or None if none matches it.

    Record time omits the time for which the PC was off, so adding `unix_offset_s` gives only an upper bound.
    """
    if unix_offset_s is None:
        return None
    max_time_s = trial.time_s + unix_offset_s + CLOCK_TOLERANCE_S
    for entry in reversed(trial_writes):
        if entry.at_s <= max_time_s and trial.changes.items() <= get_active_values(entry.event.new or {}).items():
            return entry.at_s
    return None
