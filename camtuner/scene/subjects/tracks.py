"""Defines `Track`, one measurement of one subject, from either a burst of frames or Frigate."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from camtuner.scene.subjects.estimate import Subject

MAX_TRACK_SPEED = 2000.0
"""The maximum speed that is recorded, in heights per second. A plate on a motorway has about 400."""


class Box(NamedTuple):
    """A bounding box, in fractions of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> tuple[float, float]:
        """The (x, y) midpoint of the bounding box, in fractions of the image's width and height."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2


@dataclass(frozen=True)
class Track:
    """One measurement of one subject's speed, size and position."""

    subject: Subject
    speed: float
    """The speed, in the subject's own heights per second."""
    height: float
    """The height, as a fraction of the image's long side."""
    boxes: tuple[Box, ...]
    """The subject's bounding boxes, in chronological order."""
    velocity: tuple[float, float] = (0.0, 0.0)
    """The velocity, in image widths and image heights per second. It matches the subject in the next burst."""
    object_id: str | None = None
    """Frigate's identifier. None for a burst's track."""

    def measure_mismatch(self, later: "Track", elapsed_s: float) -> float:
        """Returns the distance of `later` from this track's predicted position after `elapsed_s`, over its tolerance.

        Below 1, both tracks may be of the same subject.
        """
        box = self.boxes[-1]
        x, y = box.centre
        later_x, later_y = later.boxes[-1].centre
        shift_x, shift_y = (component * elapsed_s for component in self.velocity)
        # A subject may slow down or turn, so the tolerance grows with the predicted distance.
        tolerance = 0.5 * math.hypot(shift_x, shift_y)
        error_x = (later_x - x - shift_x) / (box.right - box.left + tolerance)
        error_y = (later_y - y - shift_y) / ((box.bottom - box.top) / 2 + tolerance)
        return math.hypot(error_x, error_y)
