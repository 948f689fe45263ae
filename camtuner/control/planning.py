"""Chooses the next write in a known lighting condition, or explains why there is none."""

from collections.abc import Iterator, Sequence

from camtuner.config.tuning import TUNING
from camtuner.control.advice import describe_plate_conflict, get_shutter_advice
from camtuner.control.context import Candidate, Planner, PlanningContext
from camtuner.control.memory import LIMIT_CONTROLS, LightingMemory, LightingRecord, TrialResult, WriteGroup
from camtuner.control.recall import find_recall_target
from camtuner.core.controls.formatting import format_change
from camtuner.core.controls.settings import Settings
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.scene.conditions import has_high_gain
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import FrameStatistics

SCENE_CHANGED_MESSAGE = "The settings were chosen for another light or view."


def propose_recall(context: PlanningContext) -> Candidate | None:
    """Returns a `Candidate` that writes the best stored settings for this lighting condition, which may be the
    baseline, or None if they are already applied.
    """
    settings = find_recall_target(context).settings
    if settings == context.observation.settings:
        return None
    if settings == context.observation.baseline:
        return Candidate(settings, ReasonCode.SCENE_CHANGED, SCENE_CHANGED_MESSAGE)
    return Candidate(settings, ReasonCode.REMEMBERED, "These settings scored best when this lighting last occurred.")


def iter_trials(planners: Sequence[Planner], context: PlanningContext) -> Iterator[Candidate]:
    """Removes obsolete failures from the record, and then yields each planner's proposal. Planners run lazily."""
    record = context.record
    record.remove_expired_failures(context.observation.time_s)
    if not context.recent_histograms:
        record.remove_failures([result for result in record.results if result.failure == ReasonCode.RECENT_LIGHTING])
    for planner in planners:
        if candidate := planner.propose_candidate(context):
            yield candidate


def list_unmeasured_controls(record: LightingRecord, settings: Settings, frames: Sequence[Frame]) -> tuple[str, ...]:
    """Returns the names of the shutter and gain limits in `settings` whose effect is unmeasured in this lighting.

    A limit is unmeasured if it had no trial here, or had no effect at its trial and `frames` are now noisier.
    """
    chain = record.list_chain(settings)
    has_more_noise = False
    if frames:  # A limit that had no effect at its trial may have been reached since.
        statistics = FrameStatistics.measure(frames)
        trial_statistics = chain[-1].statistics
        is_noisier = statistics.noise > trial_statistics.noise
        has_more_noise = is_noisier and statistics.get_distance(trial_statistics, ["noise"]) > 1
    results = (result for result in chain if not result.is_measured or (has_more_noise and not result.has_effect))
    names = (name for result in results for name in result.settings.get_changes(record.baseline))
    return tuple(dict.fromkeys(name for name in names if name in LIMIT_CONTROLS))


def is_shutter_gain_stale(record: LightingRecord, result: TrialResult, memory: LightingMemory, time_s: float) -> bool:
    """Returns whether the night may have begun or ended undetected since the shutter limit of `result` was tried.

    With a low-noise sensor or a strong noise filter, the frames of a well lit night look like those of the day.
    """
    comparisons = [trial for trial in record.list_chain(result.settings) if trial.comparison]
    trials = [trial for trial in comparisons if trial.has_effect] or comparisons
    if not trials or time_s - trials[-1].time_s < TUNING.review_interval_s:
        return False
    if not trials[-1].has_effect:  # Its gain of 0 holds only until dusk.
        return not any(other.classified_condition == "night" for other in memory.records)
    daylight_noise = memory.get_daylight_noise(record.baseline)
    is_noisy = result.temporal_noise is not None and has_high_gain(result.temporal_noise, daylight_noise)
    is_limit_visible = trials[-1].statistics.get_distance(record.results[0].statistics) > TUNING.change_distance
    return not (is_noisy or is_limit_visible or record.classified_condition == "night")


def describe_hold(context: PlanningContext) -> Event:
    """Returns the event that explains why the controller keeps the current settings."""
    if all(frame.signature.is_blank for frame in context.frames):
        return Event(EventKind.HOLDING, ReasonCode.BLANK, "The image shows nothing. The lens may be covered.")
    if message := describe_plate_conflict(context):
        return Event(EventKind.HOLDING, ReasonCode.ANALYTIC_CONFLICT, message)
    is_recall_blocked = context.current_result is not context.record.kept_results[-1]
    if is_recall_blocked or not context.has_write_capacity(WriteGroup.IMAGE):
        return Event(
            EventKind.HOLDING, ReasonCode.WRITE_LIMIT, "The trial or write limit for this lighting is reached."
        )
    if context.observation.settings == context.observation.baseline:
        message = "No safe change promises a clear gain."
        failures = [result.failure for result in context.record.list_failures(WriteGroup.EXPOSURE)]
        if context.reward.has_recognition and ReasonCode.CONSTRAINT_VIOLATION in failures:
            message += " A trial in this light exceeded one of the `caps`, and `camtuner history` says which."
        return Event(EventKind.HOLDING, ReasonCode.NO_GAIN, message)
    return Event(EventKind.HOLDING, ReasonCode.NO_GAIN, "These are the best safe settings found so far.")


def describe_proposals(candidates: Sequence[Candidate], context: PlanningContext) -> Event:
    """Returns the observe mode event that reports the `candidates` that would be written and any shutter advice."""
    settings = context.observation.settings
    advice = get_shutter_advice(context.camera.device, settings, context.reward)
    sentences = [advice] if advice else []
    if not candidates:
        event = describe_hold(context)
        return Event(event.kind, event.code, " ".join([*sentences, event.reason]))
    for candidate in candidates:
        change = format_change(dict(settings), dict(candidate.settings))
        if candidate.code == ReasonCode.EXPOSURE_TRIAL:
            sentences.append(f"Would try {change}.")
        elif candidate.action:
            sentences.append(f"Would set {change}, {candidate.message}.")
        else:
            sentences.append(f"Would set {change}. {candidate.message}")
    return Event(EventKind.WOULD_WRITE, candidates[0].code, " ".join(sentences))
