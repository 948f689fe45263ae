"""Detects a lighting change that auto-exposure compensates, so that the frame statistics do not change.

Such a change appears as temporal noise or, if a noise filter removes that too, as lost detail.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from camtuner.config.tuning import TUNING
from camtuner.control.context import TunedCamera
from camtuner.control.frame_window import FrameWindow
from camtuner.control.memory import LightingRecord
from camtuner.core.controls.settings import Settings
from camtuner.scene.previews import Frame
from camtuner.scene.reward import SubjectReward
from camtuner.scene.signal_comparison import measure_quality_features, measure_signal
from camtuner.scene.subjects.estimate import CARRIERS, get_analytic_subject


class HiddenChangeDetector:
    """Detects changes of noise or detail during one visit of one lighting condition.

    Passing subjects disturb single measurements, so it uses the best of the last `TUNING.frame_count`.
    """

    def __init__(self, camera: TunedCamera, record: LightingRecord) -> None:
        self.has_lost_detail = False
        self._camera = camera
        self._record = record
        self._settings: Settings | None = None
        self._noise_values: list[float] = []
        self._still_scores: list[float] = []

    def detect_change(self, window: FrameWindow, settings: Settings) -> bool:
        """Returns whether the noise or detail in `window` differs from the record's reference values for `settings`.

        The first measurements under kept settings become those reference values.
        """
        if settings != self._settings:
            self._settings = settings
            self._noise_values = []
            self._still_scores = []
        if self._detect_noise_change(window, settings):
            return True
        has_limit = "shutter" in settings.get_changes(self._record.baseline)
        self.has_lost_detail = has_limit and self._detect_lost_detail(window, settings)
        return self.has_lost_detail

    def _detect_noise_change(self, window: FrameWindow, settings: Settings) -> bool:
        """Records the temporal noise of `window`, and returns whether the lowest recent value differs from the noise
        stored for `settings`.

        It returns False until it has enough measurements. If no noise is stored, it stores that value.
        """
        if noise := window.measure_comparable_noise():
            self._noise_values = [*self._noise_values, noise][-TUNING.frame_count :]
        if len(self._noise_values) < TUNING.frame_count:
            return False
        noise_floor = min(self._noise_values)
        result = self._record.find_kept_result(settings)
        if result and result.temporal_noise is None:
            self._record.replace_result(result, replace(result, temporal_noise=noise_floor))
            self._camera.model.has_unsaved_changes = True
        return not self._record.matches_noise(settings, noise_floor)

    def _detect_lost_detail(self, window: FrameWindow, settings: Settings) -> bool:
        """Records a stationary subject's predicted score in `window`, and returns whether the best recent score is
        clearly below the one stored for `settings`.

        It returns False until it has enough measurements, and when it stores the first such score.
        """
        still_points = measure_still_points(window.frames, self._camera)
        self._still_scores = [*self._still_scores, still_points][-TUNING.frame_count :]
        result = self._record.find_kept_result(settings)
        if result is None or len(self._still_scores) < TUNING.frame_count:
            return False
        if result.still_points is None:
            self._record.replace_result(result, replace(result, still_points=min(self._still_scores)))
            self._camera.model.has_unsaved_changes = True
            return False
        return result.still_points - max(self._still_scores) > TUNING.max_slow_loss_points


def measure_still_points(frames: Sequence[Frame], camera: TunedCamera) -> float:
    """Returns the predicted detection score, in points, of a stationary subject in `frames`.

    The subject has the default (prior) height, so that results of different days are comparable. A plate or a face is
    replaced by its carrier, whose score is not sensitive to one grey level more or less.
    """
    frame = frames[-1]
    (features,) = measure_quality_features([measure_signal(frames[-2:])], frame.mask, None)
    weights: defaultdict[str, float] = defaultdict(float)
    for analytic, weight in camera.config.analytic_weights.items():
        subject = get_analytic_subject(analytic)
        weights[CARRIERS.get(subject, subject)] += weight
    return SubjectReward(weights).predict_stationary_points(features, max(frame.shape))
