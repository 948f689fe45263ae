"""One lighting condition's recommendation, as the terminal, the page and `--json` show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from camtuner.control.recommendations import Basis, Recommendation
from camtuner.core.controls.formatting import (
    format_distinct_values,
    format_profile_suffix,
    format_setting_name,
    format_values,
)
from camtuner.core.controls.menu_entry import MenuEntry
from camtuner.core.controls.menus import create_menu_field, create_menu_setting
from camtuner.core.controls.values import Value, Values
from camtuner.core.times import format_duration, format_timestamp
from camtuner.store.timeline import StoredAudit

MAX_LISTED_TRIAL_COUNT = 8
"""The number of latest trials that the terminal and the page list for one condition. `--json` has all."""
VALUE_HEADINGS = {Basis.PREDICTED: "Untested", Basis.UNMEASURED: "Set for dusk", Basis.OUTDATED: "Earlier best"}


class SettingRow(NamedTuple):
    """One setting to change, in the names and units of the camera's own menu. The field names are JSON keys."""

    menu: str
    present: str
    recommended: str
    note: str
    """The profile to enter the value in, and what to set first, or ""."""


@dataclass(frozen=True)
class ConditionSection:
    """A recommendation, with the parts of its evidence that the journal and the timeline hold."""

    recommendation: Recommendation
    menu_entries: Mapping[str, MenuEntry]
    profile: str
    """The name of the camera's profile that the recommendation is for, or ""."""
    profile_baselines: Values
    """The user's values, with a profile prefix on each key if the camera reports its profiles."""
    trial_times_s: tuple[float | None, ...]
    """The Unix time of each trial in the evidence, or None where the journal lacks it."""
    watched_s: float
    last_seen_at_s: float | None
    audit: StoredAudit | None
    """The latest audit in this lighting."""

    @property
    def setting_headings(self) -> tuple[str, str, str]:
        """The headings of the table of `list_setting_cells`."""
        return "Setting", "Your value", VALUE_HEADINGS.get(self.recommendation.basis, "Recommended")

    def list_setting_rows(self) -> list[SettingRow]:
        """Returns a row for each control whose recommended value differs from the user's."""
        return [self._create_row(name, value) for name, value in self.recommendation.changes.items()]

    def list_setting_cells(self) -> list[tuple[str, str, str]]:
        """Returns the cells of the page's table of settings. A row's note follows its menu."""
        return [
            (f"{row.menu} ({row.note[:-1]})" if row.note else row.menu, row.present, row.recommended)
            for row in self.list_setting_rows()
        ]

    def list_facts(self) -> list[tuple[str, str]]:
        """Returns the label and the text of the gain, the video size, each alternative and each kind of evidence."""
        recommendation = self.recommendation
        evidence = recommendation.evidence
        facts = []
        if recommendation.changes:
            gain_label = "Predicted gain" if recommendation.basis == Basis.PREDICTED else "Estimated gain"
            facts.append((gain_label, recommendation.estimate.format_gain()))
            facts.append(("Video size", recommendation.estimate.format_video_size()))
        if estimate := recommendation.former_estimate:
            facts.append(("Gain over your earlier settings", estimate.format_gain()))
            facts.append(("Video size against them", estimate.format_video_size()))
        for label, changes, other_estimate in recommendation.alternatives:
            text = f"{self._format_changes(changes)}; gain {other_estimate.format_gain()}"
            facts.append((label, text if changes else "your settings were best"))
        if self.last_seen_at_s is not None:
            last_seen_text = format_timestamp(self.last_seen_at_s, with_date=True)
            facts.append(("Watched", f"{format_duration(self.watched_s)}, until {last_seen_text}"))
        facts.append(("Subject speed", evidence.describe_speeds()))
        audit = self.audit
        audit_text = f"{audit.verdict}, {format_timestamp(audit.at_s, with_date=True)}" if audit else "none"
        facts.append(("Audit", audit_text))
        trials_text = evidence.describe_trials()
        if len(evidence.trials) > MAX_LISTED_TRIAL_COUNT:
            trials_text += f". The latest {MAX_LISTED_TRIAL_COUNT} follow."
        return [*facts, ("Trials", trials_text)]

    def list_trial_rows(self) -> list[tuple[str, str, str]]:
        """Returns the time, the changed settings and the outcome of the latest trials, oldest first."""
        rows = []
        for trial, at_s in zip(self.recommendation.evidence.trials, self.trial_times_s, strict=True):
            time_text = "unknown" if at_s is None else format_timestamp(at_s, with_date=True)
            rows.append((time_text, self._format_changes(trial.changes), trial.outcome))
        return rows[-MAX_LISTED_TRIAL_COUNT:]

    def serialize_fields(self) -> dict[str, Any]:
        """Returns this condition's entry in the output of `recommend --json`."""
        fields = self.recommendation.serialize_fields()
        evidence = fields["evidence"]
        for trial, at_s in zip(evidence["trials"], self.trial_times_s, strict=True):
            trial["time"] = _serialize_time(at_s)
        evidence["watched_s"] = round(self.watched_s)
        evidence["last_seen"] = _serialize_time(self.last_seen_at_s)
        audit = self.audit
        evidence["audit"] = audit and {
            "time": _serialize_time(audit.at_s),
            "verdict": audit.verdict,
            "summary": audit.summary,
        }
        return fields | {"menu_settings": [row._asdict() for row in self.list_setting_rows()]}

    def _create_row(self, name: str, value: Value) -> SettingRow:
        """Returns the row for the control `name`. If the user's value differs between profiles, it lists each."""
        entry = self.menu_entries.get(name)
        row = create_setting_row(entry, name, self.recommendation.baseline[name], value, self.profile)
        present_texts = {
            profile: create_setting_row(entry, name, self.profile_baselines[key], value, profile).present
            for profile in self.profile.split("+")
            if (key := f"{profile}.{name}") in self.profile_baselines
        }
        if len(set(present_texts.values())) < 2:
            return row
        present_text = "; ".join(text + format_profile_suffix(profile) for profile, text in present_texts.items())
        return row._replace(present=present_text)

    def _format_changes(self, changes: Values) -> str:
        """Returns the field name and the value of each of `changes`, without its menu path and its requirement."""
        entries = self.menu_entries
        texts = (
            create_menu_field(entries[name], name, value).format_text()
            if name in entries
            else format_values({name: value})
            for name, value in changes.items()
        )
        return ", ".join(texts) or "your settings"


def create_setting_row(
    entry: MenuEntry | None, name: str, present_value: Value, value: Value, profile: str
) -> SettingRow:
    """Returns the row that changes the control `name` from `present_value` to `value`, in the notation of `entry`."""
    if entry is None:
        present_text, recommended_text = format_distinct_values(name, [present_value, value])
        note = _format_note(format_profile_suffix(profile))
        return SettingRow(format_setting_name(name), present_text, recommended_text, note)
    field, profile_suffix, requirement = create_menu_setting(entry, name, value, profile)
    present_field = create_menu_field(entry, name, present_value)
    # The present value may be in another field, such as the exposure mode.
    present_text = present_field.value_text if present_field.name == field.name else present_field.format_text()
    note = _format_note(profile_suffix, requirement)
    return SettingRow(f"{entry.path} > {field.name}", present_text, field.value_text, note)


def _format_note(profile_suffix: str, requirement: str = "") -> str:
    """Returns `profile_suffix` as a sentence, followed by `requirement`. Either may be empty."""
    profile_text = f"{profile_suffix.strip().capitalize()}." if profile_suffix else ""
    return f"{profile_text} {requirement}".strip()


def _serialize_time(at_s: float | None) -> str | None:
    """Returns the Unix time `at_s` as a local ISO 8601 time, or None for None."""
    return None if at_s is None else datetime.fromtimestamp(round(at_s)).astimezone().isoformat()
