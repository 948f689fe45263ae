"""Derives the best settings of each lighting condition from the lighting memory. It does no I/O."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple, get_args

from camtuner.control.claim import Claim
from camtuner.control.evidence import Evidence, collect_evidence
from camtuner.control.memory import LIMIT_CONTROLS, LightingMemory, LightingRecord, Prediction
from camtuner.control.planning import list_unmeasured_controls
from camtuner.core.conditions import Condition, format_condition_phrase
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import PROFILE_KEY, Values, get_active_values
from camtuner.store.estimates import BASELINE_ESTIMATE, UNKNOWN_ESTIMATE, Estimate
from camtuner.store.ownership_state import OwnershipState

CONDITIONS: tuple[Condition, ...] = get_args(Condition)
MAX_ALTERNATIVE_COUNT = 3


class Basis(StrEnum):
    """What a recommendation rests on. The values are part of the JSON output."""

    TESTED = auto()
    BASELINE = auto()
    KEPT = auto()
    UNMEASURED = auto()
    PREDICTED = auto()
    OUTDATED = auto()
    UNFINISHED = auto()


STATEMENTS = {
    Basis.TESTED: "These settings did best in trials on the camera.",
    Basis.BASELINE: "Your settings are the best found. Change nothing.",
    Basis.KEPT: "Your present settings are the tuned ones, which did best in trials on the camera.",
    Basis.UNMEASURED: "This light needs no change. A limit was set for dusk, and no gain from it was measured here.",
    Basis.PREDICTED: "Untested prediction: observe mode has not tried these settings on the camera.",
    Basis.OUTDATED: "These were best before your settings changed. They have not been compared with the present ones.",
    Basis.UNFINISHED: "No recommendation yet: the search in this light has not finished.",
}
NO_CHANGE_STATEMENTS = {
    Basis.PREDICTED: "Untested prediction: no change promises a clear gain over your settings.",
    Basis.UNMEASURED: "Your present settings have a limit that was set for dusk. No gain from it was measured here.",
    Basis.OUTDATED: "This light has not been evaluated since your settings changed.",
}
"""The statements that replace those in `STATEMENTS` if the recommended settings are the user's own."""


class Alternative(NamedTuple):
    """Other settings for the same lighting condition: the best in a shorter part of it, or a further prediction."""

    label: str
    changes: Values
    estimate: Estimate


@dataclass(frozen=True)
class Recommendation:
    """The best settings known for one lighting condition."""

    condition: Condition
    basis: Basis
    settings: Settings
    baseline: Settings
    """The user's present settings."""
    estimate: Estimate
    """The effect of `settings` relative to `baseline`."""
    evidence: Evidence
    former_baseline: Settings | None = None
    """The earlier baseline that `settings` were tuned from, if the user's settings have changed since."""
    former_estimate: Estimate | None = None
    """The effect of `settings` relative to `former_baseline`."""
    alternatives: tuple[Alternative, ...] = ()

    @property
    def changes(self) -> Values:
        """The recommended values that differ from the user's present ones."""
        return self.settings.get_changes(self.baseline)

    @property
    def title(self) -> str:
        """The lighting condition as a heading, such as "At night"."""
        return format_condition_phrase(self.condition).capitalize()

    @property
    def statement(self) -> str:
        """One or two sentences that say what the recommendation is, and what it rests on."""
        if not self.changes and self.basis in NO_CHANGE_STATEMENTS:
            return NO_CHANGE_STATEMENTS[self.basis]
        if self.basis == Basis.TESTED and not self.evidence.is_search_complete:
            return "These settings did best in trials so far. The search has not finished."
        return STATEMENTS[self.basis]

    def serialize_fields(self) -> dict[str, Any]:
        """Returns the recommendation as a JSON-serializable dict."""
        alternatives = [
            {"label": label, "changes": changes, **estimate.serialize_fields()}
            for label, changes, estimate in self.alternatives
        ]
        return {
            "condition": self.condition,
            "title": self.title,
            "basis": self.basis.value,
            "statement": self.statement,
            "is_prediction": self.basis == Basis.PREDICTED,
            "settings": dict(self.settings),
            "baseline": dict(self.baseline),
            "changes": self.changes,
            **self.estimate.serialize_fields(),
            "over_former_settings": self.former_estimate and self.former_estimate.serialize_fields(),
            "alternatives": alternatives,
            "evidence": self.evidence.serialize_fields(),
        }


def list_recommendations(
    memory: LightingMemory, baseline: Settings, other_baselines: Sequence[Settings] = (), time_s: float | None = None
) -> list[Recommendation]:
    """Returns one recommendation for each lighting condition in `memory`, in the order of `CONDITIONS`.

    `baseline` has the plain control ids of the active profile, and `other_baselines` those of the camera's other
    profiles. `time_s` is the record time of the latest poll, until which the latest lighting has lasted.
    """
    baselines = [baseline, *other_baselines]
    ranked_records = sorted(
        memory.records,
        key=lambda record: (_has_conclusion(record), _get_duration_s(record, memory, time_s)),
        reverse=True,
    )
    recommendations = []
    for condition in CONDITIONS:
        records = [record for record in ranked_records if record.condition == condition]
        if records:
            recommendations.append(_merge_condition_records(records, baselines))
    return recommendations


def map_baselines_to_profiles(ownership: OwnershipState) -> dict[Settings, str]:
    """Maps the baseline of each of a camera's profiles, the active one first, to its name, or to "" if it has none."""
    values = ownership.baseline
    profiles = {Settings(get_active_values(values)): str(values.get(PROFILE_KEY, ""))}
    if PROFILE_KEY in values:
        for name in dict.fromkeys(key.rpartition(".")[0] for key in values if "." in key):
            profiles.setdefault(Settings(get_active_values(values | {PROFILE_KEY: name})), name)
    for profile in ownership.histories[0].inactive:
        profile_values = values | profile.baseline
        profiles.setdefault(Settings(get_active_values(profile_values)), str(profile_values.get(PROFILE_KEY, "")))
    return profiles


def _merge_condition_records(records: Sequence[LightingRecord], baselines: Sequence[Settings]) -> Recommendation:
    """Merges the ranked `records` of one condition, which may stem from the present `baselines` or from former ones."""
    present_records = [record for record in records if record.baseline in baselines]
    former_records = [record for record in records if record.baseline not in baselines and _has_conclusion(record)]
    present = _merge_records(present_records) if present_records else None
    adopted_records = [record for record in former_records if record.kept_results[-1].settings in baselines]
    is_baseline_best = present is None or not present.changes
    if adopted_records and is_baseline_best:
        adopted = _create_record_recommendation(adopted_records[0])
        return replace(
            adopted,
            basis=Basis.KEPT if adopted.basis == Basis.TESTED else adopted.basis,
            baseline=adopted.settings,
            estimate=BASELINE_ESTIMATE,
            former_baseline=adopted.baseline,
            former_estimate=adopted.estimate,
            evidence=collect_evidence([adopted_records[0], *present_records]),
        )
    if present and (present.basis != Basis.UNFINISHED or not former_records):
        return present

    former = _create_record_recommendation((former_records or records)[0])
    baseline = min(baselines, key=lambda other: len(former.settings.get_changes(other)))
    outdated = replace(former, basis=Basis.OUTDATED, baseline=baseline, estimate=UNKNOWN_ESTIMATE, alternatives=())
    if former.basis != Basis.TESTED:
        return replace(outdated, settings=baseline)
    settings = baseline | {name: value for name, value in former.settings.items() if name in baseline}
    return replace(outdated, settings=settings, former_baseline=former.baseline, former_estimate=former.estimate)


def _merge_records(records: Sequence[LightingRecord]) -> Recommendation:
    """Returns the recommendation of the first of `records`, with the others' different results as alternatives."""
    main = _create_record_recommendation(records[0])
    alternatives = list(main.alternatives)
    listed_settings = {main.settings}
    for record in records[1:]:
        other = _create_record_recommendation(record)
        if other.basis in (Basis.TESTED, Basis.BASELINE) and other.settings not in listed_settings:
            is_idle = main.basis == Basis.UNMEASURED and other.basis == Basis.BASELINE
            listed_settings.add(other.settings)
            if not is_idle:
                alternatives.append(
                    Alternative(_describe_difference(record, records[0]), other.changes, other.estimate)
                )
    return replace(main, evidence=collect_evidence(records), alternatives=tuple(alternatives[:MAX_ALTERNATIVE_COUNT]))


def _create_record_recommendation(record: LightingRecord) -> Recommendation:
    """Returns the recommendation of one lighting record, relative to its own baseline."""
    baseline = record.baseline
    best_result = record.kept_results[-1]
    recommendation = Recommendation(
        record.condition, Basis.UNFINISHED, best_result.settings, baseline, UNKNOWN_ESTIMATE, collect_evidence([record])
    )
    if best_result.settings != baseline:
        is_idle = all(result.control in LIMIT_CONTROLS and not result.has_effect for result in record.kept_results[1:])
        if is_idle:
            return replace(recommendation, basis=Basis.UNMEASURED)
        if list_unmeasured_controls(record, best_result.settings, ()):
            return replace(recommendation, basis=Basis.TESTED)
        estimate = _create_estimate(best_result.claim, best_result.video_size_ratio)
        return replace(recommendation, basis=Basis.TESTED, estimate=estimate)
    if record.predictions is not None:
        predictions = sorted(record.predictions, key=lambda other: -other.claim.points if other.claim else math.inf)
        best_prediction = predictions[0] if predictions else Prediction(baseline)
        alternatives = tuple(
            Alternative("Also worth a trial", other.settings.get_changes(baseline), _create_estimate(other.claim))
            for other in predictions[1:]
        )
        return replace(
            recommendation,
            basis=Basis.PREDICTED,
            settings=best_prediction.settings,
            estimate=_create_estimate(best_prediction.claim),
            alternatives=alternatives,
        )
    if record.completed_at_s is not None:
        return replace(recommendation, basis=Basis.BASELINE, estimate=BASELINE_ESTIMATE)
    return recommendation


def _create_estimate(claim: Claim | None, video_size_ratio: float | None = None) -> Estimate:
    """Returns the published form of `claim`, which is unknown for None."""
    if claim is None:
        return UNKNOWN_ESTIMATE
    return Estimate.from_values(claim.reported_points, claim.interval_points, video_size_ratio)


def _has_conclusion(record: LightingRecord) -> bool:
    """Returns whether `record` has a kept trial, a prediction or a finished search."""
    return len(record.kept_results) > 1 or record.predictions is not None or record.completed_at_s is not None


def _get_duration_s(record: LightingRecord, memory: LightingMemory, time_s: float | None) -> float:
    """Returns how long the lighting of `record` lasted on its latest day, including a visit that has not ended.

    Without `time_s`, such a visit outranks all others.
    """
    duration_s = sum(end_s - start_s for start_s, end_s in record.visit_spans_s)
    if record is not memory.records[0]:
        return duration_s
    if time_s is None:
        return math.inf
    end_times_s = [end_s for other in memory.records for _, end_s in other.visit_spans_s]
    return duration_s + max(time_s - max([record.results[0].time_s, *end_times_s]), 0)


def _describe_difference(record: LightingRecord, main_record: LightingRecord) -> str:
    """Returns a label for how the lighting of `record` differs from that of `main_record`."""
    statistics = record.results[0].statistics
    main_statistics = main_record.results[0].statistics
    if statistics.get_distance(main_statistics, ["level"]) > 1:
        return "When it was darker" if statistics.level < main_statistics.level else "When it was brighter"
    if statistics.get_distance(main_statistics, ["noise"]) > 1:
        return (
            "When the image was noisier" if statistics.noise > main_statistics.noise else "When the image was cleaner"
        )
    return "At another time"
