"""The trial results of each lighting condition. They are persisted, so that a recurring condition needs no trials.

The field names of these classes are stored keys.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from camtuner.agent.exposure_actions import get_action_control, get_shutter_limit_s
from camtuner.config.caps import Caps
from camtuner.config.tuning import TUNING
from camtuner.control.claim import Claim
from camtuner.control.constraints import find_image_violation, get_min_level
from camtuner.control.shutter_comparison import ShutterComparison
from camtuner.core.conditions import Condition
from camtuner.core.controls.renames import map_renamed_keys
from camtuner.core.controls.settings import Settings
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.images import DISPLAY_GAMMA
from camtuner.core.times import DAY_S
from camtuner.scene.conditions import get_noise_ratio
from camtuner.scene.reward import SpeedRanges
from camtuner.scene.statistics import FrameStatistics
from camtuner.store.records import Rejection

STORE_KEY = "lighting memory"
LIMIT_CONTROLS = frozenset({"shutter", "gain"})
"""The controls that only bound auto-exposure, and have no effect until it reaches them."""

BASELINE_ACTION = "baseline"
"""The action name of a record's first result, which describes the baseline settings."""
RECOVERY_ACTION = "recovery"
"""The action that sets brightness and contrast to neutral, because the baseline values clip too much of the image."""
BRIGHTENING_ACTION = "brightening"
"""The action that uses the image controls to compensate for the darkness caused by an exposure trial."""
ADJUSTMENT_ACTION = "adjustment"
"""Any other write of the image controls. All remaining action names come from `list_exposure_actions`."""


class WriteGroup(Enum):
    """The kinds of writes that have separate daily limits."""

    IMAGE = auto()
    EXPOSURE = auto()
    RECALL = auto()


def get_action_group(action: str) -> WriteGroup:
    """Returns `WriteGroup.IMAGE` if the trial named `action` changes the image controls, and otherwise
    `WriteGroup.EXPOSURE`.
    """
    is_image_action = action in (RECOVERY_ACTION, BRIGHTENING_ACTION, ADJUSTMENT_ACTION)
    return WriteGroup.IMAGE if is_image_action else WriteGroup.EXPOSURE


def has_only_limits(settings: Settings, baseline: Settings) -> bool:
    """Returns whether `settings` differ from `baseline` at most in the shutter limit and the gain limit."""
    return settings.get_changes(baseline).keys() <= LIMIT_CONTROLS


def has_only_shutter_limit(settings: Settings, baseline: Settings) -> bool:
    """Returns whether `settings` differ from `baseline` in the shutter limit, and at most the gain limit besides.

    The gain limit may differ because a shutter action also raises it.
    """
    return "shutter" in settings.get_changes(baseline) and has_only_limits(settings, baseline)


class SceneSample(NamedTuple):
    """Frame statistics, with the settings that the frames were captured under."""

    settings: Settings
    statistics: FrameStatistics


@dataclass(frozen=True)
class TrialResult:
    """The settings of one trial, with what was measured under them and whether they were kept."""

    action: str
    settings: Settings
    statistics: FrameStatistics
    time_s: float = 0.0
    """Record time of the trial, or of its later failure."""
    claim: Claim = field(default_factory=Claim)
    """The reported gain of `settings` over the baseline."""
    video_size_ratio: float = 1.0
    """The ratio of the predicted H.264 size to the baseline's."""
    comparison: ShutterComparison | None = None
    """The measurements of a shutter trial, or of a gain trial for plates. None for other trials."""
    analytic_gains_points: dict[str, float] = field(default_factory=dict)
    """Each analytic's gain from this one trial, if it is an exposure trial without `comparison`."""
    bias_points: float = 0.0
    """The part of the image controls' measured gain that previews did not predict."""
    anchor_scores: dict[str, float] = field(default_factory=dict)
    """With several analytics, the score of each on real frames from before the image controls were searched."""
    temporal_noise: float | None = None
    """The noise in regular polls under `settings`. It reveals a change of sensor gain that scene detail would hide."""
    still_points: float | None = None
    """A stationary subject's predicted score under a shutter limit.

    It reveals sensor gain that a noise filter hides.
    """
    has_effect: bool = True
    """Whether the write visibly changed the image."""
    is_measured: bool = True
    """False for a limit that was already set when the lighting condition began, and was never compared in it."""
    is_reference: bool = False
    """Whether the image is dark on purpose, for plates, so that the caps on later changes are measured from it."""
    failure: ReasonCode | None = None
    """The reason for which the settings were undone or rejected, or None if they are kept."""

    @property
    def gain_points(self) -> float:
        """The reported gain of `settings` over the baseline."""
        return self.claim.points

    @property
    def control(self) -> str:
        """The id of the control that an exposure trial changed, or the action name for other results."""
        return get_action_control(self.action)

    @property
    def is_adjustment(self) -> bool:
        """Whether the trial is a brightening or a search step of the image controls. A recovery is neither."""
        return self.action in (BRIGHTENING_ACTION, ADJUSTMENT_ACTION)


@dataclass(frozen=True)
class Prediction:
    """Settings that observe mode has proposed, and that no trial has tested."""

    settings: Settings
    claim: Claim | None = None
    """The predicted gain of `settings` over the baseline, or None if only a trial can estimate it."""


@dataclass(eq=False)
class LightingRecord:
    """The trials in one lighting condition, under one baseline."""

    results: list[TrialResult]
    """The baseline's result, followed by the trials. Each kept result was tried from the previous kept result."""
    classified_condition: Condition
    """The condition as classified from the frames alone. `condition` also uses the trial results."""
    samples: list[SceneSample] = field(default_factory=list)
    """Samples under other settings, such as the preceding condition's, to identify this one without a restore."""
    visit_spans_s: list[tuple[float, float]] = field(default_factory=list)
    """The (start, end) record times of each visit in the latest day that had any. Dusk and dawn are two visits."""
    completed_at_s: float | None = None
    """Record time at which the planners last had nothing more to try."""
    speed_ranges: SpeedRanges | None = None
    """The subjects' speed ranges for which the trials were last scored."""
    plate_luminance_stops: float | None = None
    """The plates' luminance for which the trials were last scored, or None if the camera reads none."""
    has_deferred_trials: bool = False
    """Whether a control was briefly disabled during the search, which a later visit must therefore repeat."""
    predictions: tuple[Prediction, ...] | None = None
    """The latest proposals of observe mode. It is None unless the latest search ran in that mode."""
    has_night_evidence: bool = False
    """Whether `condition` was "night" when trials were discarded. Those trials may have been the only evidence."""
    writes: Annotated[list[tuple[float, WriteGroup]], Field(exclude=True)] = field(default_factory=list)
    """The record time and group of each recent write, for the daily limits. It is not persisted."""

    @property
    def baseline(self) -> Settings:
        """The user's own settings, which this record's trials started from."""
        return self.results[0].settings

    @property
    def kept_results(self) -> list[TrialResult]:
        """The results without a failure, in order from the baseline to the best."""
        return [result for result in self.results if result.failure is None]

    @property
    def has_shutter_gain(self) -> bool:
        """Whether a kept shutter limit has a visible effect in this lighting condition."""
        return any(result.control == "shutter" and result.has_effect for result in self.kept_results)

    @property
    def is_darkened_by_limit(self) -> bool:
        """Whether any sample with only a tuned shutter limit is clearly darker than the baseline."""
        reference = self.results[0].statistics
        return any(
            sample.statistics.level < reference.level
            and sample.statistics.get_distance(reference, ["level"]) > TUNING.match_distance
            for sample in self.iter_samples()
            if has_only_shutter_limit(sample.settings, self.baseline)
        )

    @property
    def condition(self) -> Condition:
        """`classified_condition`, with "normal" corrected to "night" if a shutter limit has had an effect.

        Auto-exposure uses a long shutter only at night, so only then can a limit yield a gain or darken the image.
        """
        if self.classified_condition != "normal":
            return self.classified_condition
        return "night" if self.has_night_evidence or self.has_shutter_gain or self.is_darkened_by_limit else "normal"

    def is_complete(self, time_s: float) -> bool:
        """Returns whether the planners finished their trials less than `TUNING.result_lifetime_s` before `time_s`."""
        return self.completed_at_s is not None and time_s - self.completed_at_s < TUNING.result_lifetime_s

    def resume_deferred_trials(self) -> None:
        """Marks the search as expired if it ran while a control was briefly disabled, so that it is repeated."""
        if self.has_deferred_trials:
            self.has_deferred_trials = False
            self.completed_at_s = -TUNING.result_lifetime_s

    def add_visit(self, start_s: float, end_s: float) -> None:
        """Records that this lighting condition lasted from `start_s` to `end_s`, and drops visits that ended a day or
        more before `end_s`.
        """
        recent_spans_s = [span_s for span_s in self.visit_spans_s if end_s - span_s[1] < DAY_S]
        self.visit_spans_s = [*recent_spans_s, (start_s, end_s)]

    def get_wait_time_s(self, time_s: float) -> float:
        """Returns the seconds from `time_s` until the time of day at which this lighting occurred on an earlier day.

        The result is 0 within the span of such a visit, and infinity if there is none.
        """
        wait_times_s = []
        for start_s, end_s in self.visit_spans_s:
            if time_s - start_s >= DAY_S - TUNING.schedule_lead_s:
                elapsed_s = (time_s - start_s) % DAY_S
                wait_times_s.append(0 if elapsed_s <= end_s - start_s else DAY_S - elapsed_s)
        return min(wait_times_s, default=math.inf)

    def is_due(self, time_s: float) -> bool:
        """Returns whether this lighting condition occurred at about this time of day on an earlier day."""
        return self.get_wait_time_s(time_s) <= TUNING.schedule_lead_s

    def find_kept_result(self, settings: Settings) -> TrialResult | None:
        """Returns the latest kept result with exactly these `settings`, or None."""
        return next((result for result in reversed(self.kept_results) if result.settings == settings), None)

    def list_chain(self, settings: Settings) -> list[TrialResult]:
        """Returns the kept results from the baseline up to `settings`, or only the baseline for unknown settings."""
        kept_results = self.kept_results
        result = self.find_kept_result(settings)
        return kept_results[: kept_results.index(result) + 1] if result else kept_results[:1]

    def get_reference(self, settings: Settings) -> TrialResult:
        """Returns the trial result that the caps (image quality limits) on `settings` are measured from: the last one
        that darkened the image for plates, or else that of `get_size_reference`.
        """
        dark_results = [result for result in self.list_chain(settings) if result.is_reference]
        return dark_results[-1] if dark_results else self.get_size_reference(settings)

    def get_size_reference(self, settings: Settings) -> TrialResult:
        """Returns the trial result that the video size of `settings` is measured from: a kept recovery trial (neutral
        brightness and contrast), or else the baseline's.

        A baseline that needed a recovery clipped so much of the image that the caps do not protect it.
        """
        chain = self.list_chain(settings)
        return next((result for result in chain if result.action == RECOVERY_ACTION), chain[0])

    def get_anchor(self, settings: Settings) -> TrialResult:
        """Returns the trial result that the search of the image controls starts from.

        That is the last baseline, recovery or exposure result among the kept results that lead to `settings`.
        """
        return next(result for result in reversed(self.list_chain(settings)) if not result.is_adjustment)

    def iter_samples(self) -> Iterator[SceneSample]:
        """Yields the settings and frame statistics of every result, and then the additional `samples`."""
        yield from (SceneSample(result.settings, result.statistics) for result in self.results)
        yield from self.samples

    def list_statistics(self, settings: Settings) -> list[FrameStatistics]:
        """Returns all frame statistics of this lighting condition that were measured under `settings`."""
        return [sample.statistics for sample in self.iter_samples() if sample.settings == settings]

    def get_distance(self, sample: SceneSample) -> float | None:
        """Returns the distance from `sample` to the nearest stored sample with the same settings, or None if none."""
        return min(map(sample.statistics.get_distance, self.list_statistics(sample.settings)), default=None)

    def is_limit_unsafe(self, settings: Settings, caps: Caps) -> bool:
        """Returns whether the shutter limit in `settings` is known to violate `caps` in this lighting condition."""
        limit_s = get_shutter_limit_s(settings)
        flickering_results = (result for result in self.results if result.failure == ReasonCode.FLICKER)
        if any(get_shutter_limit_s(result.settings) == limit_s for result in flickering_results):
            return True
        reference = self.results[0].statistics.metrics
        for sample in self.iter_samples():
            metrics = sample.statistics.metrics
            is_limit_only = has_only_shutter_limit(sample.settings, self.baseline)
            if not (is_limit_only and find_image_violation(metrics, reference, caps)):
                continue
            # An even shorter limit violates the caps too. A longer one collects light in proportion to its time.
            light_ratio = limit_s / get_shutter_limit_s(sample.settings)
            predicted_level = metrics.level * light_ratio ** (1 / DISPLAY_GAMMA)
            if light_ratio <= 1 or predicted_level < get_min_level(reference.level, caps):
                return True
        return False

    def matches_noise(self, settings: Settings, temporal_noise: float | None) -> bool:
        """Returns whether `temporal_noise` is close to the noise stored for `settings`, or either is unknown."""
        result = self.find_kept_result(settings)
        if temporal_noise is None or result is None or result.temporal_noise is None:
            return True
        ratio = get_noise_ratio(temporal_noise, result.temporal_noise)
        return max(ratio, 1 / ratio) < TUNING.noise_change_ratio

    def add_sample(self, sample: SceneSample) -> None:
        """Stores `sample` in place of any with the same settings, and keeps the latest `TUNING.max_sample_count`."""
        other_samples = [other for other in self.samples if other.settings != sample.settings]
        self.samples = [*other_samples, sample][-TUNING.max_sample_count :]

    def add_result(self, result: TrialResult, previous_settings: Settings) -> None:
        """Appends the `result` of a trial from `previous_settings`. If kept, it replaces all later kept results."""
        if result.failure is None:
            chain = self.list_chain(previous_settings)
            self.results = [other for other in self.results if other.failure or other in chain]
        self.results.append(result)

    def replace_result(self, old_result: TrialResult, new_result: TrialResult) -> None:
        """Replaces the trial result `old_result` with `new_result` in `results`. Raises `ValueError` if absent."""
        self.results[self.results.index(old_result)] = new_result

    def reject_result(self, result: TrialResult, failure: ReasonCode, time_s: float) -> None:
        """Marks the kept trial `result` as failed, and removes the later kept results, which depend on it.

        This lighting condition's search then counts as incomplete.
        """
        dependent_results = self.kept_results[self.kept_results.index(result) + 1 :]
        self.results = [other for other in self.results if other not in dependent_results]
        self.replace_result(result, replace(result, failure=failure, time_s=time_s))
        self.completed_at_s = None

    def remove_failures(self, failures: Sequence[TrialResult]) -> None:
        """Removes the given failed trial results from this lighting record's `results`."""
        self.results = [result for result in self.results if result not in failures]

    def remove_expired_failures(self, time_s: float) -> None:
        """Removes failures older than `TUNING.result_lifetime_s`.

        A failure may have been caused by a headlight or by the season, so none is permanent.
        """
        failures = self.list_failures()
        self.remove_failures([result for result in failures if time_s - result.time_s >= TUNING.result_lifetime_s])

    def discard_results(self, results: Sequence[TrialResult]) -> None:
        """Removes the trial `results` and marks the search as incomplete, so that they can be tried again.

        Their frame statistics are kept as samples to identify the lighting.
        """
        self.has_night_evidence = self.condition == "night"
        for result in results:
            self.add_sample(SceneSample(result.settings, result.statistics))
        self.results = [result for result in self.results if result not in results]
        self.completed_at_s = None

    def discard_adjustments(self) -> None:
        """Discards the kept adjustments of the image controls.

        That also re-enables exposure trials, which come first.
        """
        self.discard_results([result for result in self.kept_results if result.is_adjustment])

    def list_failures(self, group: WriteGroup | None = None) -> list[TrialResult]:
        """Returns the failed results of `group`, or of all groups for None."""
        failures = (result for result in self.results if result.failure)
        return [result for result in failures if group in (None, get_action_group(result.action))]

    def count_writes(self, time_s: float, *groups: WriteGroup) -> int:
        """Returns the number of writes of `groups` in the 24 hours before `time_s`, and deletes older entries from
        `writes`.
        """
        self.writes = [(written_at_s, group) for written_at_s, group in self.writes if time_s - written_at_s < DAY_S]
        return sum(group in groups for _, group in self.writes)


class LightingMemory(BaseModel):
    """The persisted lighting records of one camera, and what its trials have shown about its controls."""

    version: Literal[2] = 2
    records: list[LightingRecord] = []
    """The records, with the most recently used first."""
    objective_digest: int | None = None
    """A digest of the configuration that the trials were made under, or None if that is unknown."""
    mains_hz: int | None = None
    """The mains frequency inferred from flicker bands, or None while the assumed one has caused none."""
    ineffective_trial_counts: dict[str, int | None] = {}
    """For each exposure control, the number of trials that lacked the expected effect, or None once one had it."""
    renamed_controls: dict[str, str] = {}
    """The `Device.renamed_controls` under which the trials were made."""
    imported_rejections: list[Rejection] = Field([], exclude=True)
    """The failed image trials that are stored in the camera record. They expire within a week."""

    def find_record(
        self,
        baseline: Settings,
        samples: Sequence[SceneSample],
        time_s: float,
        temporal_noise: float | None = None,
        excluded_record: LightingRecord | None = None,
    ) -> LightingRecord | None:
        """Returns the stored lighting record for `baseline` that one of the frame `samples` matches and none
        contradicts, or None.

        A record that occurred at this time of day before is preferred, and then the nearest. `excluded_record` is
        skipped. `temporal_noise` was measured with the first sample, and must match too.
        """
        ranks = {}
        for record in self.records:
            if record is excluded_record:
                continue
            if record.baseline != baseline or not record.matches_noise(samples[0].settings, temporal_noise):
                continue
            distances = [distance for distance in map(record.get_distance, samples) if distance is not None]
            if min(distances, default=math.inf) < TUNING.match_distance and max(distances) < TUNING.change_distance:
                ranks[record] = (not record.is_due(time_s), min(distances))
        return min(ranks, key=ranks.__getitem__, default=None)

    def list_due_records(self, baseline: Settings, sample: SceneSample, time_s: float) -> list[LightingRecord]:
        """Returns the lighting records for `baseline` that occurred at about this time of day on an earlier day and are
        consistent with the frame `sample`, the soonest first.
        """
        records = [record for record in self.records if record.baseline == baseline and record.is_due(time_s)]
        records = [record for record in records if (record.get_distance(sample) or 0) < TUNING.mismatch_distance]
        return sorted(records, key=lambda record: record.get_wait_time_s(time_s))

    def get_daylight_noise(self, baseline: Settings) -> float | None:
        """Returns the lowest temporal noise recorded under `baseline` in normal lighting, or None if there is none."""
        records = (record for record in self.records if record.baseline == baseline and record.condition == "normal")
        return min(filter(None, (record.results[0].temporal_noise for record in records)), default=None)

    def mark_used(self, record: LightingRecord) -> None:
        """Moves or inserts the lighting `record` at the front of `records`, and evicts the least recently used ones
        beyond the maximum count.
        """
        other_records = (other for other in self.records if other is not record)
        self.records = [record, *other_records][: TUNING.max_lighting_count]

    def expire_searches(self) -> None:
        """Marks every record's search as expired, so that it is repeated at the next visit."""
        for record in self.records:
            record.completed_at_s = -TUNING.result_lifetime_s

    def discard_trials(self) -> None:
        """Discards every record's trial results, except the baseline's, and its predictions."""
        for record in self.records:
            record.predictions = None
            record.discard_results(record.results[1:])

    def discard_renamed_controls(self, renamed_controls: Mapping[str, str]) -> None:
        """Discards what was learnt about each control id that means another device field under `renamed_controls`."""
        names = map_renamed_keys(self.renamed_controls, renamed_controls).keys()
        trial_counts = self.ineffective_trial_counts
        self.records = [record for record in self.records if names.isdisjoint(record.baseline)]
        self.ineffective_trial_counts = {name: count for name, count in trial_counts.items() if name not in names}
        self.renamed_controls = dict(renamed_controls)

    def clear_failures(self) -> None:
        """Clears all failed trials, write counts and ineffective controls, and expires every search."""
        self.expire_searches()
        for record in self.records:
            if record.list_failures(WriteGroup.EXPOSURE):
                record.discard_adjustments()
            record.remove_failures(record.list_failures())
            record.writes.clear()
        self.ineffective_trial_counts = {}
        self.imported_rejections = []

    def is_limit_unsafe(self, settings: Settings, baseline: Settings, caps: Caps) -> bool:
        """Returns whether the shutter limit in `settings` is known to violate `caps` in some lighting condition."""
        return any(record.is_limit_unsafe(settings, caps) for record in self.records if record.baseline == baseline)

    def record_effect(self, control: str, *, has_effect: bool) -> None:
        """Increments the count of trials of `control` that had no visible effect. If `has_effect`, it instead sets the
        count to None permanently, which marks the control as working.
        """
        trial_count = self.ineffective_trial_counts.get(control, 0)
        self.ineffective_trial_counts[control] = None if has_effect or trial_count is None else trial_count + 1

    def is_ineffective(self, control: str) -> bool:
        """Returns whether `control` has had no effect in `TUNING.max_failure_count` trials, and never had one."""
        return (self.ineffective_trial_counts.get(control) or 0) >= TUNING.max_failure_count
