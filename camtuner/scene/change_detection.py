"""Detects a change of lighting condition or of view. All tuning code uses this one detector."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from itertools import combinations

from camtuner.config.tuning import TUNING
from camtuner.scene.lighting import ImageSignature
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import FrameStatistics


class SceneChange(Enum):
    """The result of comparing a frame with the current lighting condition. A suspected change needs more frames."""

    NONE = auto()
    SUSPECTED_GRADUAL = auto()
    SUSPECTED_ABRUPT = auto()
    GRADUAL = auto()
    ABRUPT = auto()


class ChangeDetector:
    """Detects when frames stop matching one lighting condition and view.

    A larger difference is confirmed in fewer frames, but never in a single one.
    """

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._recent_signatures = [frame.signature for frame in frames]
        self._outlier_distances: list[float] = []

    @property
    def outlier_count(self) -> int:
        """The number of consecutive frames, ending with the latest, that did not match the references."""
        return len(self._outlier_distances)

    def add_frame(
        self, frame: Frame, references: Sequence[FrameStatistics], *, is_view_visible: bool = True
    ) -> SceneChange:
        """Compares `frame` with the nearest of `references`, and returns the kind of change detected so far.

        `references` must have been captured under the same settings as `frame`, so that camtuner's own write does not
        count as a change. `is_view_visible` is false for an image that shows little but plates and headlights.
        """
        statistics = FrameStatistics.measure([frame])
        distance = min(map(statistics.get_distance, references), default=math.inf)
        if is_view_visible and has_view_changed(frame.signature, self._recent_signatures):
            distance = math.inf
        if distance < TUNING.change_distance:
            self._outlier_distances = []
            self._recent_signatures = [*self._recent_signatures, frame.signature][-TUNING.frame_count :]
            return SceneChange.NONE

        self._outlier_distances.append(distance)
        if self.outlier_count > 1 and min(self._outlier_distances[-2:]) >= TUNING.abrupt_distance:
            return SceneChange.ABRUPT
        if self.outlier_count >= TUNING.gradual_change_polls:
            return SceneChange.GRADUAL
        return SceneChange.SUSPECTED_ABRUPT if distance >= TUNING.abrupt_distance else SceneChange.SUSPECTED_GRADUAL


def has_view_changed(signature: ImageSignature, earlier_signatures: Sequence[ImageSignature]) -> bool:
    """Returns whether `signature` shows a different view from all of `earlier_signatures`.

    Returns false if those are too few, or do not show one stable view. Camera settings do not affect the result.
    """
    if len(earlier_signatures) < TUNING.frame_count:
        return False
    if any(signature.measure_similarity(earlier) >= TUNING.same_view_similarity / 2 for earlier in earlier_signatures):
        return False
    pairs = combinations(earlier_signatures, 2)
    return all(first.measure_similarity(second) > TUNING.same_view_similarity for first, second in pairs)
