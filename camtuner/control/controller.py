"""The state machine of `policy: dyna`, for all ten controls. Every transition is in this file.

Collecting -> Pending     steady frames, and a candidate: stored settings, a trial, or the baseline
Collecting -> Holding     steady frames, and no candidate justifies a write
Pending    -> Settling    no activity in the scene, or a timeout: the write is sent
Pending    -> Collecting  the lighting or the frame size changes, or the write is no longer allowed
Settling   -> Evaluating  the image is stable after a trial
Settling   -> Collecting  the image is stable after any other write
Settling   -> Settling    a trial is not visible or violates a constraint, or the scene changes: it is undone
Evaluating -> Collecting  the trial is kept
Evaluating -> Settling    the trial is undone
Holding    -> Collecting  the lighting drifts or changes, the subjects or another input change, or a review is due
any        -> Settling    a violation, or settings of another lighting condition: they are replaced at once
any        -> Paused      the guard allows only restores; a trial is finished first
any        -> Faulted     a poll or a write fails, or another client changes the settings
Paused, Faulted -> Collecting  at the next poll without that cause

On a camera for plates or faces, a frame that a passing subject distorts causes no transition.
The session restores the baseline by itself outside `hours` and `conditions`, and after two minutes of faults.
"""

from collections.abc import Sequence
from dataclasses import replace

from camtuner.config.tuning import TUNING
from camtuner.control.context import Candidate, Planner, PlanningContext, Trial, TunedCamera
from camtuner.control.evaluation import Failure, TrialEvaluator
from camtuner.control.frame_checks import FrameChecker, Violation
from camtuner.control.frame_filter import OcclusionFilter
from camtuner.control.interface import SUBJECT_WAIT, Decision, Observation, create_settling_wait, create_wait
from camtuner.control.memory import (
    LIMIT_CONTROLS,
    TrialResult,
    WriteGroup,
    get_action_group,
    has_only_limits,
)
from camtuner.control.planning import (
    SCENE_CHANGED_MESSAGE,
    describe_hold,
    describe_proposals,
    is_shutter_gain_stale,
    iter_trials,
    list_unmeasured_controls,
    propose_recall,
)
from camtuner.control.predictions import store_predictions
from camtuner.control.recall import reject_current_settings
from camtuner.control.rescoring import needs_rescoring, rescore_record
from camtuner.control.response_learning import SceneChangedError, update_response_model
from camtuner.control.scene_tracker import SceneTracker
from camtuner.control.settling import SettlingMonitor
from camtuner.control.states import Collecting, Evaluating, Faulted, Holding, Paused, Pending, Settling, State
from camtuner.core.controls.settings import Settings
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.scene.change_detection import SceneChange
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import FrameStatistics
from camtuner.store.status import Assessment

SETTLING_POLL_DIVISOR = 6
"""While a write settles, the delay between polls grows as the elapsed time divided by this."""


class Controller:
    """The `CameraController` of `policy: dyna`. The module docstring lists its state transitions."""

    def __init__(self, camera: TunedCamera, planners: Sequence[Planner], evaluator: TrialEvaluator) -> None:
        """Starts in `Collecting`. `planners` are queried in order, and the first proposal is used."""
        self.state: State = Collecting()
        self._camera = camera
        self._planners = planners
        self._evaluator = evaluator
        self._scene = SceneTracker(camera)
        self._filter = OcclusionFilter(camera)
        self._checker = FrameChecker(self._scene, camera)

    @property
    def quality(self) -> float | None:
        """The estimator's quality of a recent frame, or None before the first estimate."""
        return self._evaluator.quality

    def step(self, observation: Observation) -> Decision:
        """Advances the state machine by one poll, and returns whether to wait, hold or write."""
        frame = self._scene.create_frame(observation)
        is_occluded = self._filter.should_skip_frame(frame, observation, self._scene.record)
        if is_occluded and not isinstance(self.state, Evaluating):
            return self._wait_for_clear_view(observation)
        match self.state:
            case Settling():
                return self._step_settling(self.state, frame, observation)
            case Evaluating():
                return self._step_evaluating(self.state, observation)
        if decision := self._monitor_scene(frame, observation):
            return decision
        self._evaluator.sample_quality(frame)
        if observation.pause:
            self.state = Paused()
            return Decision(observation.pause)
        match self.state:
            case Collecting():
                return self._step_collecting(self.state, observation)
            case Pending():
                return self._step_pending(self.state, observation)
            case Holding() if not self._is_review_due(self.state, observation):
                return Decision(self.state.event)
        self.state = Collecting()
        return self._step_collecting(self.state, observation)

    def abort_write(self, *, was_refused: bool = False) -> bool:
        """Enters `Faulted`, and returns whether a trial was in progress and must be undone.

        If the write `was_refused`, the trial no longer counts towards the write limits. Otherwise its undo counts too,
        and the buffered frames are discarded.
        """
        trial = self.state.trial if isinstance(self.state, Settling | Evaluating) else None
        if trial and was_refused:
            del trial.context.record.writes[-1:]
        elif trial:
            trial.context.record.writes.append((trial.context.observation.time_s, get_action_group(trial.action)))
        if not was_refused:
            self._scene.window.trim_frames(0)
        self.state = Faulted()
        return trial is not None

    def resume(self) -> None:
        """Clears the stored trial failures and leaves `Holding`, so that the controller plans again."""
        self._camera.memory.clear_failures()
        self._camera.model.has_unsaved_changes = True
        if isinstance(self.state, Holding):
            self.state = Collecting()

    def get_assessment(self, settings: Settings, baseline: Settings) -> Assessment:
        """Returns the lighting condition and the estimated gain of `settings` over `baseline`, for status output."""
        segment = self._scene.segment
        assessment = Assessment(
            condition=segment.record.condition if segment else None,
            light=self.state.lighting if isinstance(self.state, Holding) else None,
            is_trial_running=isinstance(self.state, Settling | Evaluating) and self.state.trial is not None,
            segment_started_at_s=segment.started_at_s if segment else None,
        )
        if settings == baseline:
            return replace(assessment, gain_points=0, gain_interval_points=(0, 0), video_size_ratio=1)
        result = segment.record.find_kept_result(settings) if segment else None
        if segment is None or result is None or isinstance(self.state, Settling | Evaluating | Faulted):
            return assessment
        if unmeasured_controls := list_unmeasured_controls(segment.record, settings, self._scene.frames):
            return replace(assessment, gain_points=result.gain_points, uncounted=unmeasured_controls)
        if is_shutter_gain_stale(segment.record, result, self._camera.memory, segment.seen_at_s):
            return replace(assessment, gain_points=0, uncounted=("shutter",))
        return replace(
            assessment,
            gain_points=result.claim.reported_points,
            gain_interval_points=result.claim.interval_points,
            video_size_ratio=result.video_size_ratio,
        )

    def _wait_for_clear_view(self, observation: Observation) -> Decision:
        """Returns the decision for a frame that a passing subject makes unusable, which leaves the state unchanged."""
        if isinstance(self.state, Settling):
            return create_settling_wait(self._camera.urgent_poll_s)
        is_change_suspected = not self._scene.is_lighting_steady
        holding_event = self.state.event if isinstance(self.state, Holding) and not is_change_suspected else None
        if event := observation.pause or holding_event:
            return Decision(event)
        # The settings may be wrong meanwhile, so the next gap in the traffic is sought at once. No burst can run then.
        is_measuring = observation.is_measuring_subjects or observation.is_metering_plates
        next_poll_s = None if is_measuring else TUNING.occlusion_poll_s
        return create_wait(ReasonCode.COLLECTING_FRAMES, "Waits for a frame without a passing subject.", next_poll_s)

    def _monitor_scene(self, frame: Frame, observation: Observation) -> Decision | None:
        """Checks `frame` for a lighting change or a cap violation while no write is in progress.

        Returns a decision that overrides the current state, or None to let that state handle the poll.
        """
        scene = self._scene
        remaining_s = self._camera.settle_s - observation.settings_age_s
        if remaining_s > 0:
            return create_settling_wait(remaining_s)

        change = scene.add_frame(frame, observation)
        is_brightening_pending = not isinstance(self.state, Holding) and scene.is_kept_too_dark(observation.settings)
        is_repairing = is_brightening_pending and not observation.pause
        violation = self._checker.check_steady_frame(observation, is_repairing=is_repairing)
        is_violation_confirmed = violation is not None and violation.is_confirmed
        is_change_confirmed = change in (SceneChange.ABRUPT, SceneChange.GRADUAL)
        if is_change_confirmed or (is_violation_confirmed and change != SceneChange.NONE):
            scene.finish_segment(observation, is_abrupt=change != SceneChange.GRADUAL)
            self.state = Collecting()
        elif violation and is_violation_confirmed and is_brightening_pending and observation.pause:
            # The pause blocks the brightening, so the trial is not recorded as failed.
            return self._replace_stale_settings(violation, observation)
        elif violation and is_violation_confirmed and scene.segment:
            return self._revert_failed_settings(_describe_violation(violation), observation)
        elif (violation and not is_violation_confirmed) or change == SceneChange.SUSPECTED_ABRUPT:
            message = "One frame differs from the others. Checks another frame to confirm."
            return create_wait(ReasonCode.CONFIRMING, message, self._camera.urgent_poll_s)
        elif change == SceneChange.SUSPECTED_GRADUAL:
            holding_event = self.state.event if isinstance(self.state, Holding) else None
            if event := observation.pause or holding_event:
                return Decision(event)
            return create_wait(ReasonCode.CONFIRMING, "Waits to see if the light changes.")

        is_urgent = bool(violation) or not has_only_limits(observation.settings, observation.baseline)
        is_ready = scene.window.is_usable and not isinstance(self.state, Pending)
        if scene.segment is None and (is_urgent or is_ready):
            scene.identify_lighting(observation)
            if scene.segment:
                self.state = Collecting()
        is_stale = scene.record is None or scene.record.find_kept_result(observation.settings) is None
        return self._replace_stale_settings(violation, observation) if is_urgent and is_stale else None

    def _step_collecting(self, state: Collecting, observation: Observation) -> Decision:
        """Handles a poll in `Collecting`: returns a wait until the frames are steady, and then plans the next write.

        It queues the stored best settings or a new trial, or reverts settings that are no longer acceptable. It enters
        `Holding` if no write is needed, and in observe mode.
        """
        scene = self._scene
        if not scene.window.is_usable:
            self.state = Collecting(state.poll_count + 1)
            if state.poll_count >= TUNING.activity_timeout_polls:
                return Decision(
                    Event(EventKind.HOLDING, ReasonCode.SCENE_CHANGED, "The light keeps changing too fast to tune.")
                )
            next_poll_s = self._camera.urgent_poll_s if self._scene.is_kept_too_dark(observation.settings) else None
            message = f"Waits for {TUNING.frame_count} frames in steady light."
            return create_wait(ReasonCode.COLLECTING_FRAMES, message, next_poll_s)
        if scene.segment is None:
            return self._queue_write(Candidate(observation.baseline, ReasonCode.SCENE_CHANGED, SCENE_CHANGED_MESSAGE))
        if observation.schedule_block:
            return Decision(observation.schedule_block)

        context = self._create_context(observation)
        is_untried = len(context.record.results) == 1 and bool(observation.allowed_values.get("shutter"))
        is_measuring_speed = is_untried and observation.is_measuring_subjects
        is_metering = observation.is_metering_plates and not context.record.is_complete(observation.time_s)
        if (is_measuring_speed or is_metering) and state.poll_count < TUNING.subject_timeout_polls:
            self.state = Collecting(state.poll_count + 1)
            quantity = "speed of what is moving" if is_measuring_speed else "brightness of the passing plates"
            return create_wait(ReasonCode.COLLECTING_FRAMES, f"Measures the {quantity}.")
        recall = propose_recall(context)
        needs_trials = not (scene.segment.was_complete and context.record.is_complete(observation.time_s))
        context.record.has_deferred_trials |= needs_trials and observation.is_retry_pending
        planners = self._planners if needs_trials else ()
        trials = iter_trials(planners, context)
        if observation.is_observe_mode:
            candidates = [recall] if recall else list(trials)
            store_predictions(candidates if needs_trials and not recall else None, context)
            return self._enter_holding(describe_proposals(candidates, context), context)
        store_predictions(None, context)
        if candidate := recall or next(trials, None):
            return self._queue_write(candidate)
        if failure := self._evaluator.check_current_settings(context):
            # A violation found on previews is marginal, so the previous adjustment may still satisfy the cap.
            is_violation = failure.code != ReasonCode.NO_GAIN
            settings = reject_current_settings(context, failure.code, allow_previous_adjustment=is_violation)
            return self._send_write(Candidate(settings, *failure), observation)
        if needs_trials and not context.recent_histograms:
            context.record.completed_at_s = observation.time_s
            self._camera.model.has_unsaved_changes = True
        return self._enter_holding(describe_hold(context), context)

    def _step_pending(self, state: Pending, observation: Observation) -> Decision:
        """Handles a poll in `Pending`: returns the decision to send the queued write, or a wait while there is activity
        in the scene, up to a timeout. Returns to `Collecting` if the write is now blocked or lacks frames.
        """
        candidate = state.candidate
        is_blocked = candidate.settings != observation.baseline and (
            observation.schedule_block or observation.is_observe_mode
        )
        if is_blocked or len(self._scene.frames) < TUNING.frame_count:
            self.state = Collecting()
            return self._step_collecting(self.state, observation)
        has_timed_out = state.poll_count >= TUNING.activity_timeout_polls
        if not (has_timed_out or self._scene.is_kept_too_dark(observation.settings)):
            self.state = Pending(candidate, state.poll_count + 1)
            if self._scene.subject_activity.should_wait:
                return SUBJECT_WAIT
            if self._should_wait_for_wdr(candidate.settings, observation):
                return create_wait(ReasonCode.MOVING_OBJECT, "Waits until nothing moves, since WDR drops frames.")
        return self._send_write(candidate, observation)

    def _step_settling(self, state: Settling, frame: Frame, observation: Observation) -> Decision:
        """Handles a poll in `Settling`: checks `frame` after a write, and returns a wait until the image is stable.

        It then evaluates a trial, reverts other settings that violate a cap, or returns to `Collecting`, confirming
        rewritten stored settings first.
        """
        monitor = state.monitor
        elapsed_s = min(observation.settings_age_s, observation.time_s - state.sent_at_s)
        monitor.add_frame(frame, elapsed_s)
        violation = None
        # A write that is not a trial may be correcting a violation, which its first frames still show.
        if monitor.is_applied and (state.trial or elapsed_s >= self._camera.settle_s):
            violation = self._checker.check_settling_frame(
                frame, observation, state.trial, is_exposure_write=monitor.is_exposure_write
            )
        if violation and not violation.is_confirmed:
            return create_settling_wait(self._camera.urgent_poll_s)
        if not (violation or monitor.is_finished):
            return create_settling_wait(max(self._camera.urgent_poll_s, elapsed_s / SETTLING_POLL_DIVISOR))

        self._scene.window.set_frames(monitor.frames, observation.settings)
        if state.trial:
            return self._finish_trial(state.trial, monitor, violation, observation)
        if violation:
            return self._revert_failed_settings(_describe_violation(violation), observation)
        self.state = Collecting()
        if state.recalled_result and self._scene.segment:
            self._scene.confirm_recall(state.recalled_result, observation)
        if self._scene.segment is None:
            # A new lighting condition is identified over several regular polls, which outlast a headlight and allow the
            # noise to be measured.
            self._scene.window.trim_frames(0)
            self._scene.add_frame(frame, observation)
            return create_wait(ReasonCode.COLLECTING_FRAMES, "Waits to see if the new light lasts.")
        return create_settling_wait(0)

    def _finish_trial(
        self, trial: Trial, monitor: SettlingMonitor, violation: Violation | None, observation: Observation
    ) -> Decision:
        """Updates the camera response model from a settled `trial`, evaluates the trial, and returns the decision to
        keep or undo it.

        It is undone without evaluation if it had no visible effect, the scene changed, or there is a `violation`.
        """
        frames = monitor.applied_frames
        if not (violation or len(frames) == TUNING.frame_count):
            failure = Failure(ReasonCode.NO_EFFECT, "The write had no visible effect on the image.")
            return self._fail_trial(trial, failure, observation)
        try:
            update_response_model(trial, monitor, self._scene.overlays)
        except SceneChangedError as error:
            if get_action_group(trial.action) == WriteGroup.IMAGE:
                # If the lighting proves to be unchanged, the write caused the mismatch and must not be repeated.
                result = self._create_failed_result(trial, ReasonCode.SCENE_CHANGED, observation)
                trial.context.record.add_result(result, trial.context.observation.settings)
            return self._undo_trial(trial, Failure(ReasonCode.SCENE_CHANGED, str(error)), observation)
        if violation:
            return self._fail_trial(
                trial, Failure(violation.code, f"On fresh frames it {violation.phrase}."), observation
            )
        self.state = Evaluating(trial, frames)
        return self._step_evaluating(self.state, observation)

    def _step_evaluating(self, state: Evaluating, observation: Observation) -> Decision:
        """Evaluates the trial on its frames and records the result. Returns the decision to undo a failed trial, or
        else enters `Collecting` and returns the decision to keep it.
        """
        result, message = self._evaluator.evaluate_trial(state.trial, state.frames, observation)
        self._record_result(state.trial, result)
        if result.failure:
            return self._undo_trial(state.trial, Failure(result.failure, message), observation)
        self.state = Collecting()
        code = ReasonCode.MEASURED_GAIN if result.has_effect else ReasonCode.READY_FOR_DUSK
        return Decision(Event(EventKind.KEPT, code, message), self._camera.urgent_poll_s)

    def _queue_write(self, candidate: Candidate) -> Decision:
        """Enters `Pending` with `candidate`, and returns a decision to poll again at once.

        A search takes seconds, so the write waits for a new poll of the scene and of Frigate.
        """
        self.state = Pending(candidate)
        return create_wait(ReasonCode.COLLECTING_FRAMES, "Checks the scene once more before a write.", 0)

    def _enter_holding(self, event: Event, context: PlanningContext) -> Decision:
        """Enters `Holding`, and returns a decision with `event`, which each poll repeats until it is time to plan
        again.
        """
        observation = context.observation
        inputs = self._get_hold_inputs(observation)
        self.state = Holding(event, inputs, context.statistics, context.lighting, observation.time_s)
        return Decision(event)

    def _send_write(self, candidate: Candidate, observation: Observation) -> Decision:
        """Enters `Settling`, and returns the decision to write `candidate`.

        A trial, or a rewrite of stored settings, is recorded towards this lighting condition's write limits.
        """
        record = self._scene.record
        settings = candidate.settings
        trial = None
        recalled_result = None
        message = candidate.message
        if record and candidate.action:
            trial = Trial(candidate, candidate.action, self._scene.create_context(observation))
            record.writes.append((observation.time_s, get_action_group(candidate.action)))
            message = f"Tries these settings, {candidate.message}."
        elif record and candidate.code == ReasonCode.REMEMBERED:
            recalled_result = record.find_kept_result(settings)
            record.writes.append((observation.time_s, WriteGroup.RECALL))
        changes = settings.get_changes(observation.settings)
        is_restore = trial is None and all(value == observation.baseline[name] for name, value in changes.items())
        monitor = self._create_monitor(settings, observation)
        self.state = Settling(monitor, observation.time_s, trial, recalled_result)
        event = Event(EventKind.RESTORE if is_restore else EventKind.WRITE, candidate.code, message)
        return Decision(event, self._camera.urgent_poll_s, settings)

    def _fail_trial(self, trial: Trial, failure: Failure, observation: Observation) -> Decision:
        """Records `trial` as failed, so that it is not repeated, and returns the decision to undo it."""
        self._record_result(trial, self._create_failed_result(trial, failure.code, observation))
        return self._undo_trial(trial, failure, observation)

    def _create_failed_result(self, trial: Trial, code: ReasonCode, observation: Observation) -> TrialResult:
        """Returns a `TrialResult` for `trial` with the failure `code` and the statistics of the last two frames. It
        stores nothing.
        """
        statistics = FrameStatistics.measure(self._scene.frames[-2:])
        return TrialResult(trial.action, observation.settings, statistics, observation.time_s, failure=code)

    def _undo_trial(self, trial: Trial, failure: Failure, observation: Observation) -> Decision:
        """Enters `Settling`, and returns the decision to undo `trial`.

        The undo counts towards the write limits, and never waits for activity to end.
        """
        trial.context.record.writes.append((observation.time_s, get_action_group(trial.action)))
        monitor = self._create_monitor(trial.context.observation.settings, observation)
        self.state = Settling(monitor, observation.time_s)
        return Decision(Event(EventKind.UNDO, *failure), self._camera.urgent_poll_s)

    def _revert_failed_settings(self, failure: Failure, observation: Observation) -> Decision:
        """Marks the current settings as failed, and returns the decision to write an earlier kept result or the
        baseline immediately.
        """
        settings = observation.baseline
        if self._scene.segment:
            settings = reject_current_settings(self._scene.create_context(observation), failure.code)
        return self._send_write(Candidate(settings, *failure), observation)

    def _replace_stale_settings(self, violation: Violation | None, observation: Observation) -> Decision:
        """Returns the decision to immediately replace settings that were chosen for another lighting condition.

        It writes the stored settings for the current lighting condition if possible, and otherwise the baseline. While
        a subject is present and there is no `violation`, that baseline keeps the current shutter and gain limits.
        """
        scene = self._scene
        can_tune = not (observation.pause or observation.schedule_block or observation.is_observe_mode)
        recall = propose_recall(self._create_context(observation)) if scene.segment and can_tune else None
        is_remembered = recall is not None and recall.code == ReasonCode.REMEMBERED
        if recall and is_remembered and not self._should_wait_for_wdr(recall.settings, observation):
            return self._send_write(recall, observation)
        if violation:
            return self._send_write(Candidate(observation.baseline, *_describe_violation(violation)), observation)
        settings = observation.baseline
        if observation.is_subject_active:  # The shutter limit may be what keeps that subject sharp.
            settings |= {name: value for name, value in observation.settings.items() if name in LIMIT_CONTROLS}
        return self._send_write(Candidate(settings, ReasonCode.SCENE_CHANGED, SCENE_CHANGED_MESSAGE), observation)

    def _create_context(self, observation: Observation) -> PlanningContext:
        """Returns the planning context, after rescoring the record's trials if the subjects' speeds have changed."""
        context = self._scene.create_context(observation)
        if needs_rescoring(context.record, context.reward):
            rescore_record(context)
        return context

    def _record_result(self, trial: Trial, result: TrialResult) -> None:
        """Passes `result` to the planner that proposed `trial`, and stores it in the lighting record."""
        group = get_action_group(trial.action)
        group_planner = next(planner for planner in self._planners if planner.group == group)
        group_planner.record_result(trial, result)
        trial.context.record.add_result(result, trial.context.observation.settings)
        self._camera.model.has_unsaved_changes = True

    def _create_monitor(self, settings: Settings, observation: Observation) -> SettlingMonitor:
        """Returns the settling monitor for a write of `settings`, and resets the frame checker for that write."""
        camera = self._camera
        changes_exposure = settings.exposure_values != observation.settings.exposure_values
        adjustment = None if changes_exposure else camera.device.get_adjustment(settings)
        self._checker.reset()
        return SettlingMonitor(
            self._scene.frames, adjustment, camera.config.settle_s, camera.model.calibration.settled_s
        )

    def _should_wait_for_wdr(self, settings: Settings, observation: Observation) -> bool:
        """Returns whether `settings` switch WDR away from the baseline while there is activity in the scene.

        A WDR switch can drop the frames that contain a subject. A return to the baseline never waits.
        """
        is_switch = settings.get("wdr") not in (observation.settings.get("wdr"), observation.baseline.get("wdr"))
        return is_switch and (self._scene.motion.should_wait or self._scene.subject_activity.should_wait)

    def _get_hold_inputs(self, observation: Observation) -> object:
        """Returns the inputs, other than frames, whose change makes a controller in `Holding` plan again."""
        recent_count = len(self._scene.list_recent_histograms(observation.time_s))
        return (
            observation.settings,
            observation.allowed_values,
            observation.schedule_block,
            observation.is_observe_mode,
            recent_count,
        )

    def _is_review_due(self, state: Holding, observation: Observation) -> bool:
        """Returns whether to leave `Holding` and plan again: the image has drifted, the review interval has expired,
        the subjects' speeds have changed, or another input has changed.
        """
        distances = (FrameStatistics.measure([frame]).get_distance(state.statistics) for frame in self._scene.frames)
        has_drifted = min(distances) >= TUNING.steady_distance
        is_expired = observation.time_s - state.planned_at_s >= TUNING.review_interval_s
        context = self._scene.create_context(observation)
        has_new_subjects = needs_rescoring(context.record, context.reward)
        return has_drifted or is_expired or has_new_subjects or state.inputs != self._get_hold_inputs(observation)


def _describe_violation(violation: Violation) -> Failure:
    """Returns a `Failure` with the code of the cap `violation`, and its phrase expanded to a full sentence."""
    return Failure(violation.code, f"The tuning {violation.phrase} under the current lighting.")
