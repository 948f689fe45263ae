"""The ID of a camera on a recorder's channel, for recorders that report which camera is connected."""

from collections.abc import Callable

from camtuner.cameras.base import CameraError, CameraReplacedError, DeviceBusyError
from camtuner.cameras.serials import is_placeholder_serial


class ChannelCameraTracker:
    """Tracks the camera on a recorder's channel, by a table that may be absent or need more rights."""

    def __init__(self, fetch_uid: Callable[[bool], str]) -> None:
        """`fetch_uid` returns the camera's serial number or "". Its argument is whether it has returned one before."""
        self._fetch_uid = fetch_uid
        self._channel_id = ""
        self._uid = ""

    def resolve_device_ids(self, channel_id: str, *, is_recorder: bool) -> tuple[str, str]:
        """Returns the `serial` and the `former_serial` of the `Device` on the channel `channel_id`.

        An error is raised only if the recorder has identified a camera on that channel before.
        """
        if self._uid and channel_id == self._channel_id:
            self._uid = self._fetch_required_uid()
        else:
            self._uid = self._fetch_optional_uid() if channel_id and is_recorder else ""
        self._channel_id = channel_id
        return (format_channel_camera_id(channel_id, self._uid), channel_id) if self._uid else (channel_id, "")

    def verify_camera(self) -> None:
        """Raises `CameraReplacedError` if the channel has another camera than at `resolve_device_ids`."""
        if self._uid and self._fetch_required_uid() != self._uid:
            raise CameraReplacedError

    def _fetch_optional_uid(self) -> str:
        """Returns the camera's serial number, or "" if it is a placeholder or the request fails."""
        try:
            uid = self._fetch_uid(False)
        except CameraError:
            return ""
        return "" if is_placeholder_serial(uid) else uid

    def _fetch_required_uid(self) -> str:
        """Returns the camera's serial number. Raises `DeviceBusyError` if the recorder reports none."""
        uid = self._fetch_uid(True)
        if is_placeholder_serial(uid):
            raise DeviceBusyError(
                "The recorder no longer reports the serial number of this channel's camera, which may be offline or "
                "starting. If you replaced that camera, restart camtuner."
            )
        return uid


def format_channel_camera_id(channel_id: str, uid: str) -> str:
    """Returns the ID of the camera with `uid` on the channel `channel_id`."""
    return f"{channel_id} camera {uid}"


def is_channel_camera_id(device_id: str, channel_id: str) -> bool:
    """Returns whether `device_id` is the ID of any camera on the channel `channel_id`."""
    return device_id.startswith(format_channel_camera_id(channel_id, ""))
