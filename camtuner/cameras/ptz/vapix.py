"""A pan/tilt mount, over VAPIX."""

import math

from camtuner.cameras.base import CameraError
from camtuner.cameras.drivers.vapix_replies import COMPANION_QUERY, parse_listing
from camtuner.cameras.http import CameraHttp
from camtuner.cameras.ptz.base import NO_POSITION_MESSAGE, PanTiltPair

PTZ_PATH = "/axis-cgi/com/ptz.cgi"


class VapixPanTilt:
    def __init__(self, http: CameraHttp) -> None:
        self._http = http
        http.query_if_forbidden = COMPANION_QUERY
        self._channel_query = {"camera": http.config.channel} if http.config.channel else {}

    def get_position(self) -> PanTiltPair:
        """Requests the position over VAPIX, and returns the pan and tilt angles in degrees."""
        listing = parse_listing(self._http.get(PTZ_PATH, {"query": "position", **self._channel_query}))
        return parse_position(listing.get("pan"), listing.get("tilt"))

    def set_velocity(self, velocity: PanTiltPair) -> None:
        """Starts a continuous VAPIX move at `velocity`, in fractions of full speed. Raises `CameraError` if refused."""
        speeds = ",".join(str(round(100 * fraction)) for fraction in velocity)
        response = self._http.get(PTZ_PATH, {"continuouspantiltmove": speeds, **self._channel_query})
        if response.strip().startswith(b"Error"):
            raise CameraError("The camera refused to move. Check that its account has the PTZ right.")

    def stop(self) -> None:
        """Stops the pan/tilt mount by setting its velocity to zero."""
        self.set_velocity((0, 0))


def parse_position(pan: str | float | None, tilt: str | float | None) -> PanTiltPair:
    """Converts `pan` and `tilt` to floats. Raises `CameraError` if either is missing or not a finite number."""
    try:
        position = float(pan if pan is not None else "nan"), float(tilt if tilt is not None else "nan")
    except ValueError:
        raise CameraError(NO_POSITION_MESSAGE) from None
    if not math.isfinite(sum(position)):
        raise CameraError(NO_POSITION_MESSAGE)
    return position
