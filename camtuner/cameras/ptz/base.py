"""The pan/tilt interface that `camtuner steer` uses. Right and up are positive."""

from typing import Protocol

NO_POSITION_MESSAGE = (
    "The camera does not report its position, so travel limits cannot be enforced. Check that it can pan and tilt."
)

PanTiltPair = tuple[float, float]
"""A pan value and a tilt value, in that order."""


class PanTilt(Protocol):
    """A pan/tilt mount. Every method has a timeout, and raises `CameraError`."""

    def get_position(self) -> PanTiltPair:
        """Returns the current pan and tilt angles, in degrees."""

    def set_velocity(self, velocity: PanTiltPair) -> None:
        """Starts a continuous move at `velocity`, in fractions of full speed. It may continue until `stop`."""

    def stop(self) -> None:
        """Requests a stop. A normal return does not prove that the mount has stopped."""
