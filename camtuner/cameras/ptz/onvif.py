"""A pan/tilt mount, over ONVIF."""

from functools import partial
from itertools import chain

from onveef import envelopes, parsers

from camtuner.cameras.base import CameraError
from camtuner.cameras.drivers.onvif_channels import ChannelMap, get_device_key
from camtuner.cameras.drivers.onvif_faults import OnvifFaultError
from camtuner.cameras.drivers.onvif_identity import fetch_device_info, resolve_hardware_id
from camtuner.cameras.drivers.onvif_profiles import Profile, group_profiles_by_source
from camtuner.cameras.drivers.onvif_session import OnvifSession
from camtuner.cameras.ptz.base import PanTiltPair
from camtuner.cameras.ptz.vapix import parse_position


class OnvifPanTilt:
    def __init__(self, session: OnvifSession, reach_degrees: PanTiltPair) -> None:
        """Creates the ONVIF pan/tilt driver without contacting the camera.

        ONVIF reports positions from -1 to 1. `reach_degrees` is the pan and tilt angle that 1 corresponds to.
        """
        self._session = session
        self._reach_degrees = reach_degrees
        self._profile_token = ""

    def get_position(self) -> PanTiltPair:
        """Requests the ONVIF PTZ status, and returns the pan and tilt angles in degrees.

        A failed request is not retried, because the delay would postpone the stop of a moving mount.
        """
        request = envelopes.ptz_get_status(profile_token=self._get_profile_token())
        status = parsers.parse_ptz_status(self._session.call_service("ptz", request, may_retry=False))
        pan, tilt = parse_position(status.get("pan"), status.get("tilt"))
        return pan * self._reach_degrees[0], tilt * self._reach_degrees[1]

    def set_velocity(self, velocity: PanTiltPair) -> None:
        """Starts a continuous move at `velocity`, in fractions of full speed.

        The request has no ONVIF timeout, because some cameras reject one and others ignore it.
        """
        request = envelopes.ptz_continuous_move(
            profile_token=self._get_profile_token(), pan=velocity[0], tilt=velocity[1], zoom=None
        )
        self._session.call_service("ptz", request)

    def stop(self) -> None:
        """Sends both a zero velocity and `Stop`, and raises `OnvifFaultError` if both are rejected.

        Some cameras lack `Stop`, and others reject a zero velocity.
        """
        errors = []
        for send_request in (partial(self.set_velocity, (0, 0)), self._send_stop):
            try:
                send_request()
            except OnvifFaultError as error:
                errors.append(error)
        if len(errors) == 2:
            raise errors[0]

    def _send_stop(self) -> None:
        """Sends ONVIF's PTZ `Stop` request for pan and tilt, but not for zoom."""
        self._session.call_service(
            "ptz", envelopes.ptz_stop(profile_token=self._get_profile_token(), pan_tilt=True, zoom=False)
        )

    def _get_profile_token(self) -> str:
        """Returns the token of the channel's first media profile with PTZ. It is fetched once and cached.

        Raises `CameraError` if no profile has PTZ.
        """
        if not self._profile_token:
            self._session.discover_services()
            ptz_profiles = [profile for profile in self._fetch_channel_profiles() if "ptz" in profile]
            if not ptz_profiles:
                raise CameraError("The camera shows no ONVIF profile that can pan and tilt. Choose one that can.")
            self._profile_token = ptz_profiles[0]["token"]
        return self._profile_token

    def _fetch_channel_profiles(self) -> list[Profile]:
        """Returns the media profiles of the video source of `channel`, or those of all sources if it is not set."""
        config = self._session.config
        sources = group_profiles_by_source(self._session.call_media_service(envelopes.media_get_profiles))
        if config.channel is None:
            return list(chain(*sources.values()))
        device_info = fetch_device_info(self._session)
        device_key = get_device_key(resolve_hardware_id(self._session, device_info), config.url, device_info)
        return sources[ChannelMap(device_key).select_source(list(sources), config.channel)]
