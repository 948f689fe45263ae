"""Formats the reply to `/api/camera`: one camera's notes, subjects, decisions and what was learnt."""

import time
from dataclasses import asdict
from typing import Any

from camtuner.agent.known_lighting import KnownLighting, list_known_lighting
from camtuner.agent.value_map import create_value_map
from camtuner.control.recommendations import Basis, Recommendation
from camtuner.core.controls.formatting import format_change
from camtuner.core.times import DAY_S, format_timestamp
from camtuner.integrations.button_text import replace_commands_with_buttons
from camtuner.integrations.camera_view import CameraView
from camtuner.integrations.status_notes import list_control_notes, list_recognition_notes
from camtuner.integrations.web.history import list_current_spans
from camtuner.integrations.web.subjects import describe_subjects
from camtuner.scene.lighting import get_lighting_cell
from camtuner.store import Store
from camtuner.store.camera_state import is_condition_confirmed
from camtuner.store.estimates import format_gain_points

MAX_DECISION_COUNT = 100
MAX_LIGHTING_CONDITION_COUNT = 12
"""The maximum numbers of decisions and of lighting conditions that the page lists."""


def serialize_details(view: CameraView, store: Store, lighting_key: str | None) -> dict[str, Any]:
    """Returns the fields of the page's panels. `lighting_key` selects the entry of `lights` that has a value map."""
    return {
        "notes": _list_notes(view),
        "subjects": describe_subjects(view.live_status.subjects),
        "recommendations": list(map(_describe_recommendation, view.live_status.recommendations)),
        "lights": _list_lighting_entries(view, lighting_key),
        "decisions": _list_decisions(view, store),
    }


def serialize_trend(view: CameraView, store: Store) -> dict[str, Any]:
    """Returns the last day's spans without their settings, with the daemon's Unix time and UTC offset."""
    now_s = time.time()
    trend = [
        {"start_s": span.start_s, "end_s": span.end_s, "state": span.state, "condition": span.condition}
        | span.estimate._asdict()
        for span in list_current_spans(store, view.name, now_s - DAY_S, now_s, view.live_status.interval_s)
    ]
    return {"now_s": now_s, "offset_s": time.localtime(now_s).tm_gmtoff, "trend": trend}


def _list_notes(view: CameraView) -> list[str]:
    """Returns the causes that limit the camera's tuning, as `camtuner status` lists them."""
    record = view.camera_state.record
    has_measured_plate = any(entry["subject"] == "plate" and entry["measured"] for entry in view.live_status.subjects)
    recognition_notes = list_recognition_notes(view.live_status.config, record, lambda _: has_measured_plate)
    return list(map(replace_commands_with_buttons, list_control_notes(record) + recognition_notes))


def _describe_recommendation(recommendation: Recommendation) -> dict[str, str]:
    """Returns the text for the best settings of one lighting condition. `result` is empty if there is no change."""
    estimate = recommendation.estimate
    settings_text = ""
    result_text = ""
    if recommendation.changes:
        settings_text = format_change(dict(recommendation.baseline), dict(recommendation.settings))
        gain_label = "Predicted gain" if recommendation.basis == Basis.PREDICTED else "Estimated gain"
        result_text = f"{gain_label}: {estimate.format_gain()}. Video size: {estimate.format_video_size()}."
    evidence_text = f"{recommendation.statement} Trials: {recommendation.evidence.describe_trials()}."
    evaluated_controls = () if recommendation.basis == Basis.PREDICTED else recommendation.changes
    if not is_condition_confirmed(recommendation.condition, evaluated_controls):
        evidence_text += " Without a shorter shutter, a night that auto-exposure keeps bright can count as this light."
    return {
        "title": recommendation.title,
        "settings": settings_text,
        "result": result_text,
        "evidence": evidence_text,
    }


def _list_lighting_entries(view: CameraView, lighting_key: str | None) -> list[dict[str, Any]]:
    """Returns the agent's known lighting conditions. The one with `lighting_key`, or else the first, has its map."""
    policy = view.live_status.policy
    if not policy:
        return []
    conditions = list_known_lighting(policy.agent, MAX_LIGHTING_CONDITION_COUNT, view.camera_state.assessment.light)
    entries = [_describe_lighting(view, condition) for condition in conditions]
    if entries:
        selected_index = next((index for index, entry in enumerate(entries) if entry["key"] == lighting_key), 0)
        entries[selected_index] |= create_value_map(policy.agent, conditions[selected_index].experience)._asdict()
    return entries


def _describe_lighting(view: CameraView, condition: KnownLighting) -> dict[str, Any]:
    """Returns the agent's experience in one lighting condition as JSON fields, with a key and text for the page."""
    experience = condition.experience
    preference = condition.format_preference(view.camera_state.record)
    result_text = f"The best of its last search: {preference}."
    if experience.previews and experience.gain_points > 0:
        result_text += f" Previews put these alone at {format_gain_points(experience.gain_points)}."
    counts_text = f"Searches: {experience.decisions}; writes: {experience.writes}; undone: {experience.undone}."
    return asdict(experience) | {
        "name": condition.format_title(view.camera_state.assessment.condition),
        "key": str(get_lighting_cell(experience.light)),
        "preference": preference,
        "result": result_text,
        "basis": counts_text if experience.decisions else "From pre-training.",
    }


def _list_decisions(view: CameraView, store: Store) -> list[dict[str, Any]]:
    """Returns the camera's latest journal entries, newest first, with a formatted time and change."""
    return [
        {
            "at_s": entry.at_s,
            "time": format_timestamp(entry.at_s, with_date=True, with_seconds=True),
            "change": format_change(entry.event.old, entry.event.new),
            **asdict(entry.event),
            "reason": replace_commands_with_buttons(entry.event.reason),
        }
        for entry in store.journal.list_latest_entries(view.name, MAX_DECISION_COUNT)[::-1]
    ]
