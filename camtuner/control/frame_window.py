"""A sliding window of one camera's latest frames, with measurements of their variation and noise."""

from collections.abc import Sequence
from itertools import pairwise

from camtuner.config.tuning import TUNING
from camtuner.core.controls.settings import Settings
from camtuner.scene.conditions import measure_frame_noise
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import measure_variation


class FrameWindow:
    """Holds up to `TUNING.frame_count` frames, which all have the same size and capture settings."""

    def __init__(self, urgent_poll_s: float) -> None:
        self.frames: list[Frame] = []
        self.variation = 0.0
        """The largest distance between two of `frames`."""
        self._urgent_poll_s = urgent_poll_s
        self._settings: Settings | None = None
        self._poll_times_s: list[float] = []
        """The poll times of the latest `frames`, excluding frames that were captured while a write settled."""
        self._unsteady_poll_count = 0

    @property
    def is_usable(self) -> bool:
        """Whether the window is full and its frames are steady. The threshold is looser after a timeout."""
        if len(self.frames) < TUNING.frame_count:
            return False
        has_timed_out = self._unsteady_poll_count > TUNING.steady_timeout_polls
        return self.variation < (TUNING.mismatch_distance if has_timed_out else TUNING.steady_distance)

    def set_frames(self, frames: Sequence[Frame], settings: Settings) -> None:
        """Replaces the window with `frames`, which were captured under `settings`, and clears the poll times."""
        self.frames = list(frames)
        self.variation = measure_variation(frames)
        self._settings = settings
        self._poll_times_s = []

    def add_frame(self, frame: Frame, settings: Settings, time_s: float) -> None:
        """Appends `frame` to the sliding window, and drops the oldest frame and any whose size or capture settings
        differ.

        It updates `variation`, the poll times and the count of consecutive unsteady polls.
        """
        has_same_settings = settings == self._settings
        earlier_frames = [earlier for earlier in self.frames if has_same_settings and earlier.shape == frame.shape]
        earlier_times_s = self._poll_times_s if earlier_frames else []
        self.set_frames([*earlier_frames, frame][-TUNING.frame_count :], settings)
        self._poll_times_s = [*earlier_times_s, time_s][-TUNING.frame_count :]
        is_steady = self.variation < TUNING.steady_distance
        self._unsteady_poll_count = 0 if is_steady else self._unsteady_poll_count + 1

    def trim_frames(self, frame_count: int) -> None:
        """Discards all but the latest `frame_count` frames, and recalculates `variation`."""
        self.frames = self.frames[max(len(self.frames) - frame_count, 0) :]
        self.variation = measure_variation(self.frames)

    def measure_comparable_noise(self) -> float | None:
        """Returns the temporal noise of the frames, or None unless they are steady and come from regular polls.

        Frames from urgent polls are so close in time that a codec or a noise filter hides the noise.
        """
        gaps_s = [later_s - earlier_s for earlier_s, later_s in pairwise(self._poll_times_s)]
        is_regular = len(gaps_s) == TUNING.frame_count - 1 and min(gaps_s) > 2 * self._urgent_poll_s
        if not (is_regular and self.is_usable):
            return None
        # Duplicate frames have zero noise, which says nothing about the sensor gain.
        return measure_frame_noise(self.frames) or None
