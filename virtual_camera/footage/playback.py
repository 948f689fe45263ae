"""Plays footage in a loop, showing each frame for its recorded duration."""

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage, LazyFrame
from camtuner.core.imaging.images import BgrImage

MAX_SKIP_S = 1.0
"""The maximum footage skipped between two reads. Skipped frames must be decoded, so playback pauses after this."""
MAX_FRAME_DURATION_S = 2.0
"""The maximum duration of one frame. A recorder that saves only motion leaves hours between two frames."""


class Playback:
    """Returns the frame of looping footage that is current at a given clock time."""

    def __init__(self, footage: Footage) -> None:
        """Opens `footage` and decodes its first frame. Playback starts at the first call of `get_frame`."""
        self._footage = footage
        self._lazy_frames = footage.iter_lazy_frames()
        self._next_frame = next(self._lazy_frames)
        self._frame = self._next_frame.read()
        self.previous_frame = self._frame
        """The frame before the one last returned."""
        self.interval_s = 1 / footage.frames_per_s
        """The time between `previous_frame` and the frame last returned."""
        self._frame_duration_s = 0.0
        self._has_rewound = False
        self.frame_index = -1
        """The index of the frame last returned, counted from 0 through every loop."""
        self.next_frame_at_s: float | None = None
        """The clock time at which the next frame becomes current. None until playback starts."""

    def get_frame(self, now_s: float) -> BgrImage:
        """Advances the playback to the clock time `now_s`, and returns the current frame. The first call starts it."""
        self.next_frame_at_s = now_s if self.next_frame_at_s is None else max(self.next_frame_at_s, now_s - MAX_SKIP_S)
        while self.next_frame_at_s <= now_s:
            try:
                new_frame = self._next_frame.read()
                self.previous_frame = new_frame if self._has_rewound else self._frame
                self._frame = new_frame
                self.interval_s = self._frame_duration_s or self.interval_s
            finally:  # An unreadable image raises once, and the next call continues after it.
                self.frame_index += 1
                self._frame_duration_s = self._advance()
                self.next_frame_at_s += self._frame_duration_s
        return self._frame

    def _advance(self) -> float:
        """Queues the next frame, restarting at the end. Returns the current frame's duration, in seconds."""
        current_at_s = self._next_frame.at_s
        self._next_frame = next(self._lazy_frames, None) or self._restart_footage()
        duration_s = self._next_frame.at_s - current_at_s
        self._has_rewound = duration_s <= 0
        return min(duration_s if duration_s > 0 else 1 / self._footage.frames_per_s, MAX_FRAME_DURATION_S)

    def _restart_footage(self) -> LazyFrame:
        """Reopens the footage and returns its first frame. Raises `InvalidInputError` if it has none any more."""
        self._lazy_frames = self._footage.iter_lazy_frames()
        if first_frame := next(self._lazy_frames, None):
            return first_frame
        raise InvalidInputError(f"{self._footage.path} can no longer be read. Restore it at that path.")
