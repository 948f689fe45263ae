"""Rejects the frames that a passing subject distorts, on a camera for plates or faces."""

from dataclasses import replace

from camtuner.config.tuning import TUNING
from camtuner.control.activity import ActivityTimer
from camtuner.control.context import TunedCamera
from camtuner.control.interface import Observation
from camtuner.control.memory import LightingRecord, SceneSample
from camtuner.core.controls.settings import Settings
from camtuner.scene.occlusion import Occlusion, OcclusionDetector
from camtuner.scene.previews import Frame
from camtuner.scene.reward import SubjectReward
from camtuner.scene.statistics import FrameStatistics


class OcclusionFilter:
    """Decides which frames the controller skips. A camera that only detects people or cars skips none."""

    def __init__(self, camera: TunedCamera) -> None:
        self._camera = camera
        self._is_enabled = SubjectReward(camera.config.analytic_weights).has_recognition
        self._detector = OcclusionDetector()
        self._timer = ActivityTimer(TUNING.occlusion_timeout_polls)

    def should_skip_frame(self, frame: Frame, observation: Observation, record: LightingRecord | None) -> bool:
        """Returns whether a passing subject makes `frame` unusable, up to a timeout. Call it once for each poll.

        `record` is that of the current lighting condition, or None while that is not identified.
        """
        if not self._is_enabled:
            return False
        occlusion = self._detector.add_image(frame.image, observation.time_s)
        is_occluded = occlusion == Occlusion.WIDE
        if occlusion == Occlusion.LOCAL and record:
            is_occluded = not self._reconcile_frame(frame, observation.settings, record)
        self._timer.add_poll(is_active=is_occluded)
        if not self._timer.should_wait:
            self._detector.mark_usable()
        return self._timer.should_wait

    def _reconcile_frame(self, frame: Frame, settings: Settings, record: LightingRecord) -> bool:
        """Returns whether `frame`, which has changed only locally, matches `record` or has been stored in it.

        In an image that is dark on purpose, a vehicle can only add light. A darker frame there is nearer to the empty
        view than the trial's frames were, so it replaces their statistics.
        """
        statistics = FrameStatistics.measure([frame])
        distance = record.get_distance(SceneSample(settings, statistics))
        if distance is None or distance < TUNING.steady_distance:
            return True
        result = record.find_kept_result(settings)
        if result and result.is_reference and statistics.level < result.statistics.level:
            record.replace_result(result, replace(result, statistics=statistics))
            self._camera.model.has_unsaved_changes = True
            return True
        return False
