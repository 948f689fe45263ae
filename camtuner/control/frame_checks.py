"""Checks every real frame against the caps. It needs no estimator, so it also works while that is unavailable."""

import math
from typing import NamedTuple

from camtuner.config.caps import Caps
from camtuner.config.tuning import TUNING
from camtuner.control.constraints import (
    allow_darkness,
    find_plate_violation,
    find_tone_violation,
    is_banded,
    relax_caps,
)
from camtuner.control.context import Trial, TunedCamera
from camtuner.control.interface import Observation
from camtuner.control.memory import RECOVERY_ACTION, has_only_limits
from camtuner.control.planners.recovery import get_recovery_caps
from camtuner.control.scene_tracker import SceneTracker
from camtuner.core.events import ReasonCode
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import FrameStatistics
from camtuner.scene.texture import measure_banding


class Violation(NamedTuple):
    """A cap violation that was found in a real frame."""

    code: ReasonCode
    phrase: str
    """A description that completes "The tuning ..."."""
    is_confirmed: bool
    """Whether another violating frame shortly preceded this one. A single frame may only show a headlight."""


class FrameChecker:
    """Finds cap violations in real frames, and confirms those that recur within `TUNING.violation_window_s`."""

    def __init__(self, scene: SceneTracker, camera: TunedCamera) -> None:
        self._scene = scene
        self._camera = camera
        self._caps = camera.config.caps
        self._violated_at_s = -math.inf

    def reset(self) -> None:
        """Discards the previous violation. Call it at each write, since that violation belongs to the old settings."""
        self._violated_at_s = -math.inf

    def check_steady_frame(self, observation: Observation, *, is_repairing: bool) -> Violation | None:
        """Returns the cap violation or flicker in the scene's latest frame, or None.

        `is_repairing` disables the darkness cap while the brightening after a kept exposure trial is pending.
        """
        scene = self._scene
        reference = scene.get_reference(observation.settings)
        if reference is None:
            return None
        caps = relax_caps(self._caps)
        if is_repairing:
            caps = allow_darkness(caps)
        if phrase := self._find_violation(scene.frames[-1], observation, reference, caps):
            return self._create_violation(ReasonCode.CONSTRAINT_VIOLATION, phrase, observation)
        is_shutter_tuned = "shutter" in observation.settings.get_changes(observation.baseline)
        if (
            is_shutter_tuned
            and scene.is_lighting_steady
            and not self._camera.should_tolerate_flicker(observation.settings)
        ):
            banding = measure_banding(scene.frames[-2].band_profile, scene.frames[-1].band_profile)
            if is_banded(banding, reference):
                return self._create_violation(ReasonCode.FLICKER, "causes flicker bands", observation)
        return None

    def check_settling_frame(
        self, frame: Frame, observation: Observation, trial: Trial | None, *, is_exposure_write: bool
    ) -> Violation | None:
        """Returns the cap violation in a `frame` captured just after a write, or None.

        The caps are looser for a recovery trial, for an exposure write, and while a brightening is pending.
        """
        settings_before_trial = trial.context.observation.settings if trial else observation.settings
        reference = self._scene.get_reference(settings_before_trial)
        if reference is None:
            return None
        caps = relax_caps(self._caps)
        if trial and trial.action == RECOVERY_ACTION:
            caps = relax_caps(get_recovery_caps(trial.context))
        elif is_exposure_write:
            # Auto-exposure has not converged yet.
            fields = {"added_clipping_percent": self._caps.daylight_clipping_percent}
            caps = allow_darkness(caps).model_copy(update=fields)
        elif self._scene.is_kept_too_dark(settings_before_trial):
            caps = allow_darkness(caps)
        phrase = self._find_violation(frame, observation, reference, caps)
        return self._create_violation(ReasonCode.CONSTRAINT_VIOLATION, phrase, observation) if phrase else None

    def _create_violation(self, code: ReasonCode, phrase: str, observation: Observation) -> Violation:
        """Returns a violation that is confirmed if the previous one was recent, and records its time."""
        is_confirmed = observation.time_s - self._violated_at_s <= TUNING.violation_window_s
        self._violated_at_s = observation.time_s
        return Violation(code, phrase, is_confirmed)

    def _find_violation(
        self, frame: Frame, observation: Observation, reference: FrameStatistics, caps: Caps
    ) -> str | None:
        """Returns a phrase that describes how `frame` is blank, clipped or too dark under tuned settings.

        Returns None if it is none of these, or if the baseline settings are applied.
        """
        if observation.settings == observation.baseline:
            return None
        if frame.signature.is_blank:
            return "leaves the image blank"
        statistics = FrameStatistics.measure([frame])
        if has_only_limits(observation.settings, observation.baseline):
            is_darker = statistics.level < reference.level and statistics.get_distance(reference, ["level"]) > 1
            if not is_darker:
                # A limit can only darken the image, so any clipping comes from headlights or a dark vehicle.
                return None
            if self._camera.config.may_go_dark:
                return find_plate_violation(statistics.level, observation.subjects, TUNING.constraint_margin)
        return find_tone_violation(statistics.tones, reference.tones, caps)
