"""A pan/tilt mount, which moves the virtual camera's view over its footage."""

import threading
import time
from collections.abc import Callable

import numpy as np

from camtuner.core.imaging.images import BgrImage

MIN_POSITION_DEGREES = np.array([-180.0, -90])
MAX_POSITION_DEGREES = np.array([180.0, 90])
"""The upper limits of pan and tilt."""
FULL_SPEED_DEGREES_PER_S = 60.0
VIEW_FRACTION = 0.5
"""The size of the view, as a fraction of the footage's width and height.

At its limits, it shows the footage's edges.
"""


class Mount:
    """A simulated pan/tilt mount. Right and up are positive. Like many real mounts, it moves until it is stopped."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        """Creates a stationary simulated mount at pan 0 and tilt 0, whose motion is timed by `clock`."""
        self._clock = clock
        self._lock = threading.RLock()
        self._start_position_degrees = np.zeros(2)
        self._start_time_s = clock()
        self.velocity = (0.0, 0.0)
        """The pan and tilt speeds, as signed fractions of full speed."""

    @property
    def position(self) -> tuple[float, float]:
        """The current pan and tilt, in degrees."""
        with self._lock:
            elapsed_s = self._clock() - self._start_time_s
            travel_degrees = FULL_SPEED_DEGREES_PER_S * elapsed_s * np.array(self.velocity)
            pan, tilt = (self._start_position_degrees + travel_degrees).clip(MIN_POSITION_DEGREES, MAX_POSITION_DEGREES)
            return float(pan), float(tilt)

    def move(self, pan: float, tilt: float) -> None:
        """Sets the pan and tilt speeds, as fractions of full speed. Raises `ValueError` if either is outside -1..1."""
        if not (abs(pan) <= 1 and abs(tilt) <= 1):
            raise ValueError(f"The pan and tilt speeds must be from -1 to 1, but are {pan} and {tilt}.")
        with self._lock:
            self._start_position_degrees = np.array(self.position)
            self._start_time_s = self._clock()
            self.velocity = (pan, tilt)

    def crop_view(self, scene: BgrImage) -> BgrImage:
        """Returns the part of `scene` that is in view at the current position."""
        scene_size_px = np.array(scene.shape[1::-1])
        view_size_px = np.maximum(VIEW_FRACTION * scene_size_px, 1).astype(int)
        # From -1 to 1 on each axis. Tilt is inverted, since image rows count downwards.
        relative_position = np.array(self.position) / MAX_POSITION_DEGREES * (1, -1)
        left, top = np.rint((scene_size_px - view_size_px) * (1 + relative_position) / 2).astype(int)
        width, height = view_size_px
        return scene[top : top + height, left : left + width]
