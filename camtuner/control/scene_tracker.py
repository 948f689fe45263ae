"""Tracks the current lighting condition: identifies its record, and detects when it ends."""

import math
from dataclasses import dataclass, field, replace

from camtuner.config.tuning import TUNING
from camtuner.control.activity import ActivityTimer
from camtuner.control.constraints import get_min_level
from camtuner.control.context import PlanningContext, TunedCamera
from camtuner.control.frame_window import FrameWindow
from camtuner.control.hidden_change import HiddenChangeDetector, measure_still_points
from camtuner.control.interface import Observation
from camtuner.control.memory import (
    BASELINE_ACTION,
    LightingRecord,
    SceneSample,
    TrialResult,
    has_only_limits,
)
from camtuner.control.recent_lighting import RecentLighting
from camtuner.core.conditions import Condition
from camtuner.core.controls.settings import Settings
from camtuner.core.events import ReasonCode
from camtuner.scene.change_detection import ChangeDetector, SceneChange
from camtuner.scene.conditions import classify_frames
from camtuner.scene.overlays import OverlayDetector, create_interest_mask
from camtuner.scene.previews import Frame, Histogram
from camtuner.scene.statistics import FrameStatistics, has_motion


@dataclass
class SceneSegment:
    """An uninterrupted period in one lighting condition."""

    record: LightingRecord
    detector: ChangeDetector
    hidden_detector: HiddenChangeDetector
    histogram: Histogram
    """The latest histogram under the baseline's image controls, or that of the segment's first frame."""
    started_at_s: float
    seen_at_s: float
    """Record time of the latest frame that matched this lighting condition."""
    was_complete: bool
    """Whether the record was complete when the segment began, so that it needs no trials."""
    first_sample: SceneSample | None
    """The sample that the segment added to the record at its start. It is removed again if a recall fails."""
    poll_count: int = 0


@dataclass
class Transition:
    """The state between two segments, while the new lighting condition is not yet identified."""

    previous_record: LightingRecord
    previous_result: TrialResult
    reference: FrameStatistics
    """The statistics that the caps are measured from until the new lighting condition is identified."""
    histogram: Histogram
    """The histogram of the frame that ended the previous segment."""
    is_abrupt: bool
    excluded_record: LightingRecord | None
    """The previous record, if its lighting is known to have ended although the frame statistics may still match."""
    samples: list[SceneSample] = field(default_factory=list)
    """Samples of the new lighting condition, under settings that were chosen for the previous one."""


class SceneTracker:
    """Holds one camera's latest frames, and the segment (current lighting condition) that they belong to."""

    def __init__(self, camera: TunedCamera) -> None:
        self.overlays = OverlayDetector()
        self.window = FrameWindow(camera.urgent_poll_s)
        self.segment: SceneSegment | None = None
        self.transition: Transition | None = None
        self.subject_activity = ActivityTimer(TUNING.activity_timeout_polls)
        self.motion = ActivityTimer(TUNING.motion_timeout_polls)
        self._camera = camera
        self._recent_lighting = RecentLighting(camera.config.caps.recent_light_s)
        self._scheduled_at_s = -math.inf
        """Record time at which a night was last assumed from the time of day alone."""
        self._mismatched_record: LightingRecord | None = None
        """The record of the latest recall, if the frames did not confirm it."""

    @property
    def record(self) -> LightingRecord | None:
        """The record of the current lighting condition, or None while that is not identified."""
        return self.segment.record if self.segment else None

    @property
    def frames(self) -> list[Frame]:
        """The camera's latest frames in the sliding window, oldest first."""
        return self.window.frames

    @property
    def is_lighting_steady(self) -> bool:
        """Whether the lighting condition is identified, the latest frame matches it, and there are at least two frames
        to compare.
        """
        return self.segment is not None and not self.segment.detector.outlier_count and len(self.frames) > 1

    def get_reference(self, settings: Settings) -> FrameStatistics | None:
        """Returns the frame statistics that the caps (image quality limits) on `settings` are measured from, or None if
        none are known.

        During a lighting change, they are those of the previous lighting condition.
        """
        if self.segment:
            return self.segment.record.get_reference(settings).statistics
        return self.transition.reference if self.transition else None

    def is_kept_too_dark(self, settings: Settings) -> bool:
        """Returns whether `settings` are a kept trial that is below the minimum grey level, and awaits brightening."""
        result = self.record.find_kept_result(settings) if self.record else None
        reference = self.get_reference(settings)
        if result is None or reference is None:
            return False
        return result.statistics.level < get_min_level(reference.level, self._camera.config.caps)

    def create_frame(self, observation: Observation) -> Frame:
        """Returns a `Frame` of the observed image with its image control values, the camera's response model and the
        masks of overlays and ignored regions.
        """
        camera = self._camera
        image = observation.image
        adjustment = camera.device.get_adjustment(observation.settings)
        overlay_mask = self.overlays.find_mask(image)
        return Frame(
            image, adjustment, camera.response, overlay_mask, create_interest_mask(camera.config.ignore, image)
        )

    def create_context(self, observation: Observation) -> PlanningContext:
        """Returns the planning context for the latest frames. The lighting condition must be identified."""
        assert self.segment
        histograms = self.list_recent_histograms(observation.time_s)
        return PlanningContext(self._camera, observation, tuple(self.frames), self.segment.record, histograms)

    def list_recent_histograms(self, time_s: float) -> list[Histogram]:
        """Returns the histograms of other lighting conditions that ended recently, and may return."""
        return self._recent_lighting.list_histograms(self.record, time_s)

    def add_frame(self, frame: Frame, observation: Observation) -> SceneChange:
        """Adds `frame` to the window, updates the activity timers, and returns the `SceneChange` (kind of lighting
        change) that it indicates.

        The result is `NONE` if it matches the current lighting condition, or none is identified yet.
        """
        self.window.add_frame(frame, observation.settings, observation.time_s)
        self._update_timers(observation)

        segment = self.segment
        if segment is None:
            if self.transition and self.window.variation >= TUNING.change_distance:
                self._discard_transition_samples(observation.time_s)
            return SceneChange.NONE
        is_same_baseline = segment.record.baseline == observation.baseline
        references = segment.record.list_statistics(observation.settings) if is_same_baseline else []
        is_dark = segment.record.get_reference(observation.settings).is_reference
        change = segment.detector.add_frame(frame, references, is_view_visible=not is_dark)
        if change != SceneChange.NONE:
            return change
        segment.poll_count += 1
        is_check_due = segment.poll_count % TUNING.gradual_change_polls == 0
        if is_check_due and self.window.is_usable and self._detect_hidden_change(segment, observation):
            return SceneChange.GRADUAL
        segment.seen_at_s = observation.time_s
        if observation.settings.image_values == observation.baseline.image_values:
            segment.histogram = frame.histogram
        return SceneChange.NONE

    def finish_segment(self, observation: Observation, *, is_abrupt: bool, is_refuted: bool = False) -> None:
        """Ends the current segment (period in one lighting condition), if any: records its time span, trims the frame
        window, and starts a transition to unidentified lighting.

        Failures since the last matching frame are removed. `is_refuted` means that the segment's record was
        misidentified, which excludes it from the next identification.
        """
        segment = self.segment
        if segment is None:
            return
        record = segment.record
        # These failures followed the last matching frame, so the lighting change may be their real cause.
        record.remove_failures([result for result in record.list_failures() if result.time_s >= segment.seen_at_s])
        if segment.seen_at_s - segment.started_at_s >= TUNING.schedule_lead_s:
            record.add_visit(segment.started_at_s, segment.seen_at_s)
        self._recent_lighting.add_visit(record, segment.histogram, segment.seen_at_s)
        matches_noise = record.matches_noise(observation.settings, self.window.measure_comparable_noise())
        is_excluded = is_refuted or segment.hidden_detector.has_lost_detail or not (matches_noise or is_abrupt)
        self.window.trim_frames(segment.detector.outlier_count or TUNING.frame_count)
        self.transition = Transition(
            record,
            record.list_chain(observation.settings)[-1],
            record.get_reference(observation.settings).statistics,
            self.frames[-1].histogram,
            is_abrupt,
            record if is_excluded else None,
        )
        self.segment = None

    def identify_lighting(self, observation: Observation) -> None:
        """Finds or creates the lighting record that matches the latest frames, and makes it the current lighting
        condition (`segment`).

        If that is impossible under the current settings, no segment starts until frames under the baseline arrive.
        """
        memory = self._camera.memory
        sample = SceneSample(observation.settings, FrameStatistics.measure(self.frames))
        had_shutter_gain = self.transition is not None and self.transition.previous_record.has_shutter_gain
        record = None if had_shutter_gain else self._find_hidden_night(observation)
        if record:
            self._scheduled_at_s = observation.time_s
        elif observation.settings == observation.baseline:
            record = self._find_or_create_record(sample, observation)
        else:
            noise = self.window.measure_comparable_noise()
            excluded_record = self.transition.excluded_record if self.transition else None
            record = memory.find_record(observation.baseline, [sample], observation.time_s, noise, excluded_record)
            record = (
                record
                or self._find_scheduled_successor(observation)
                or self._create_idle_limit_record(sample, observation)
            )
        if record is None:
            if self.transition:
                other_samples = [other for other in self.transition.samples if other.settings != sample.settings]
                self.transition.samples = [*other_samples, sample]
            return
        earlier_samples = self.transition.samples if self.transition else []
        for earlier_sample in earlier_samples:
            record.add_sample(earlier_sample)
        distance = record.get_distance(sample)
        is_new_sample = distance is None or distance >= TUNING.match_distance
        if is_new_sample:
            record.add_sample(sample)
        if not observation.is_retry_pending:
            record.resume_deferred_trials()
        self._start_segment(record, observation.time_s, sample if is_new_sample else None)

    def confirm_recall(self, result: TrialResult, observation: Observation) -> None:
        """Compares the latest frames with the stored trial `result`, whose settings have just been written again.

        On a mismatch it ends the current lighting condition. Otherwise it updates the record with the settings that the
        camera reports.
        """
        assert self.segment
        record = self.segment.record
        statistics = FrameStatistics.measure(self.frames)
        distance = statistics.get_distance(result.statistics)
        if distance >= TUNING.mismatch_distance:
            # Usually the lighting has changed again. If the recall fails twice, this is a separate lighting condition,
            # which auto-exposure makes indistinguishable under the baseline.
            is_refuted = record is self._mismatched_record
            self._mismatched_record = record
            record.samples = [sample for sample in record.samples if sample is not self.segment.first_sample]
            self.finish_segment(observation, is_abrupt=not is_refuted, is_refuted=is_refuted)
            return
        self._mismatched_record = None
        if result in record.results:
            # The guard or the camera may have rounded a value.
            record.replace_result(result, replace(result, settings=observation.settings))
        if distance >= TUNING.match_distance:
            record.add_sample(SceneSample(observation.settings, statistics))
        self._camera.model.has_unsaved_changes = True

    def _update_timers(self, observation: Observation) -> None:
        """Adds this poll to the timers of Frigate activity and of motion. Motion matters only if the camera has WDR."""
        is_moving = len(self.frames) > 1 and "wdr" in observation.settings and has_motion(self.frames)
        self.subject_activity.add_poll(is_active=observation.is_subject_active)
        self.motion.add_poll(is_active=is_moving)

    def _detect_hidden_change(self, segment: SceneSegment, observation: Observation) -> bool:
        """Returns whether the noise, the detail or the time of day indicates a change hidden by auto-exposure."""
        if segment.hidden_detector.detect_change(self.window, observation.settings):
            return True
        if observation.settings == observation.baseline:
            self._update_extremes()
        return not segment.record.has_shutter_gain and self._find_hidden_night(observation) is not None

    def _find_hidden_night(self, observation: Observation) -> LightingRecord | None:
        """Returns a record with an effective shutter limit that is due at this time of day, or None.

        Auto-exposure can compensate a night completely. Unless a shutter limit is already set, only the time of day
        reveals it. A night is assumed at most once per `TUNING.review_interval_s`.
        """
        has_limit = "shutter" in observation.settings.get_changes(observation.baseline)
        if has_limit or observation.time_s - self._scheduled_at_s < TUNING.review_interval_s:
            return None
        return next((record for record in self._list_due_records(observation) if record.has_shutter_gain), None)

    def _list_due_records(self, observation: Observation) -> list[LightingRecord]:
        """Returns the lighting records that occurred at about this time of day before and are consistent with the
        latest frames, the soonest first. The list is empty while paused or in observe mode.
        """
        if observation.pause or observation.is_observe_mode:
            # Only a recall can confirm such a record, and no write is allowed now.
            return []
        sample = SceneSample(observation.settings, FrameStatistics.measure(self.frames))
        return self._camera.memory.list_due_records(observation.baseline, sample, observation.time_s)

    def _find_scheduled_successor(self, observation: Observation) -> LightingRecord | None:
        """Returns the next lighting record expected at this time of day, if its best settings differ from both the
        baseline and the current ones. Otherwise returns None.

        Writing those settings directly saves a restore of the baseline.
        """
        previous_record = self.transition.previous_record if self.transition else None
        for record in self._list_due_records(observation):
            if record is not previous_record and record is not self._mismatched_record:
                is_tuned = record.kept_results[-1].settings not in (observation.baseline, observation.settings)
                return record if is_tuned else None
        return None

    def _classify_frames(self, observation: Observation) -> Condition:
        """Returns the kind of lighting in `frames`, such as night or fog."""
        return classify_frames(self.frames, self._camera.memory.get_daylight_noise(observation.baseline))

    def _update_extremes(self) -> None:
        """Updates the camera's known extremes of lighting from the latest frame, unless that frame is unusable."""
        frame = self.frames[-1]
        model = self._camera.model
        if not (frame.signature.is_blank or frame.histogram.is_degraded):
            model.has_unsaved_changes |= model.extremes.add_frame(frame)

    def _find_or_create_record(self, sample: SceneSample, observation: Observation) -> LightingRecord:
        """Returns the stored lighting record that matches the frame `sample`, or a new one, and updates the known
        extremes of lighting. `sample` must be measured under the baseline.
        """
        memory = self._camera.memory
        transition = self.transition
        noise = self.window.measure_comparable_noise()
        self._update_extremes()
        if transition and transition.is_abrupt:
            record = memory.find_record(observation.baseline, [sample], observation.time_s, noise)
            if record is transition.previous_record:  # The change was brief, as from a floodlight.
                self._discard_transition_samples(observation.time_s)
        samples = [sample, *transition.samples] if transition else [sample]
        excluded_record = transition.excluded_record if transition else None
        record = memory.find_record(observation.baseline, samples, observation.time_s, noise, excluded_record)
        if record is None:
            result = TrialResult(BASELINE_ACTION, *sample, observation.time_s, temporal_noise=noise)
            return LightingRecord([result], self._classify_frames(observation))
        return record

    def _create_idle_limit_record(self, sample: SceneSample, observation: Observation) -> LightingRecord | None:
        """Returns a new record that keeps the current shutter and gain limits if they still have no effect, or None.

        This saves a restore and a new trial at each change of daylight. A limit that auto-exposure has reached would
        darken the image or change its noise.
        """
        transition = self.transition
        if not (transition and self.window.is_usable and has_only_limits(observation.settings, observation.baseline)):
            return None
        previous_result = transition.previous_result
        had_no_effect = previous_result.settings == sample.settings and not previous_result.has_effect
        is_same_baseline = transition.previous_record.baseline == observation.baseline
        is_idle = had_no_effect and is_same_baseline
        has_same_noise = sample.statistics.get_distance(transition.reference, ["noise"]) < TUNING.steady_distance
        is_bright = sample.statistics.level >= min(transition.reference.level, TUNING.well_exposed_level)
        condition = self._classify_frames(observation)
        if not (is_idle and has_same_noise and is_bright) or condition == "night":
            return None
        still_points = previous_result.still_points
        if (
            still_points
            and still_points - measure_still_points(self.frames, self._camera) > TUNING.max_slow_loss_points
        ):
            return None
        # The noise is copied from the original reference, so that it cannot drift upwards from record to record.
        baseline_statistics = sample.statistics._replace(noise=transition.reference.noise)
        limit_result = TrialResult(previous_result.action, *sample, observation.time_s)
        results = [
            replace(transition.previous_record.results[0], statistics=baseline_statistics),
            replace(limit_result, still_points=still_points, has_effect=False, is_measured=False),
        ]
        return LightingRecord(results, condition)

    def _start_segment(self, record: LightingRecord, time_s: float, first_sample: SceneSample | None) -> None:
        """Makes `record` the current lighting condition.

        It first discards the record's expired adjustments, and rejects an anticipatory shutter limit that is now known
        to be unsafe.
        """
        camera = self._camera
        if record.completed_at_s is not None and not record.is_complete(time_s):
            record.discard_adjustments()
        for result in record.kept_results:
            is_anticipatory = result.control == "shutter" and not (result.has_effect and record.condition == "night")
            if is_anticipatory and camera.is_limit_unsafe(result.settings, record.baseline):
                record.reject_result(result, ReasonCode.CONSTRAINT_VIOLATION, time_s)
                break
        camera.memory.mark_used(record)
        camera.model.has_unsaved_changes = True
        histogram = self.frames[-1].histogram
        detector = ChangeDetector(self.frames)
        was_complete = record.is_complete(time_s)
        hidden_detector = HiddenChangeDetector(camera, record)
        self.segment = SceneSegment(
            record, detector, hidden_detector, histogram, time_s, time_s, was_complete, first_sample
        )
        self.transition = None

    def _discard_transition_samples(self, time_s: float) -> None:
        """Discards the samples of a brief lighting condition that has ended. It may return, so it counts as recent."""
        assert self.transition
        if self.transition.samples:
            self._recent_lighting.add_visit(None, self.transition.histogram, time_s)
        self.transition.samples = []
