"""Reolink cameras and recorders, over their JSON API."""

import re
import secrets
from functools import partial
from typing import Any

from camtuner.cameras.base import (
    CONFLICT_ADVICE,
    CameraReplacedError,
    DeviceBusyError,
    NoControlsError,
    NotFoundError,
    SettingRefusedError,
    UnreadableSettingsError,
    sanitize_text,
)
from camtuner.cameras.drivers.expected_settings import ExpectedSettings, Reading
from camtuner.cameras.drivers.exposure_restrictions import ExposureRestrictions, RestrictionsChangedError
from camtuner.cameras.drivers.menus import create_reolink_entries
from camtuner.cameras.drivers.reolink_errors import (
    INVALID_CHANNEL_CODE,
    INVALID_VALUE_CODE,
    LOGIN_LIMIT_CODES,
    TOKEN_CODES,
    TRANSIENT_CODES,
    UNSUPPORTED_CODES,
    CommandRejectedError,
    LoginLimitError,
    describe_transient_code,
)
from camtuner.cameras.drivers.reolink_exposure import find_exposure_restrictions, select_exposure_mode
from camtuner.cameras.drivers.reolink_session import (
    API_PATH,
    MALFORMED_RESPONSE_ERRORS,
    ReolinkSession,
)
from camtuner.cameras.drivers.reolink_values import (
    JsonObject,
    apply_values,
    create_controls,
    decode_reading,
    get_object_name,
)
from camtuner.cameras.drivers.transient_errors import (
    TransientResponseError,
    create_snapshot_error,
    retry_transient_errors,
)
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.http import Call, CameraHttp, Query
from camtuner.cameras.recorder_ids import format_channel_camera_id
from camtuner.cameras.serials import format_device_id
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.values import Values
from camtuner.core.imaging.images import BgrImage

MAX_ERROR_SIZE_BYTES = 2000


class ReolinkCamera:
    def __init__(self, http: CameraHttp) -> None:
        self._http = http
        self._channel = (http.config.channel or 1) - 1
        self._session = ReolinkSession(http)
        self._serial = ""
        self._former_serial = ""
        """The channel's ID without its camera's `uid`, or "" if the recorder has reported no `uid`."""
        self._is_asleep = False
        """Whether the recorder's latest status of this channel reported a sleeping battery camera."""
        self.close = self._session.close
        self._controls: dict[str, Control] = {}
        self._shortest_shutter_ms = 0
        """The lowest `shutter.min` that the camera accepts."""
        self._isp_ranges: JsonObject = {}
        self._restrictions = ExposureRestrictions()
        self._expected_settings = ExpectedSettings({}, Reading())

    def identify_device(self) -> Device:
        """Queries the Reolink camera's device information and value ranges, and returns its `Device`.

        Raises `CameraError` for a wrong channel, a malformed response, or a camera without image controls.
        """
        try:
            device_info = self._send_command("GetDevInfo")["value"]["DevInfo"]
            channel_count = int(device_info.get("channelNum", 0))
            if 0 < channel_count <= self._channel:
                raise NotFoundError(
                    f"The camera has no channel {self._channel + 1}: its channel count is {channel_count}. "
                    "Correct `channel`. The second lens of a dual-lens camera has a stream but no settings of its "
                    "own: do not add it."
                )
            # This comes first, because only the channel's status says that it is offline.
            serial, former_serial = self._resolve_device_ids(device_info)
            responses = {name: self._send_command(f"Get{name}", action=1) for name in ("Image", "Isp")}
            objects = {name: self._extract_object(name, response) for name, response in responses.items()}
            isp_ranges = responses["Isp"].get("range", {}).get("Isp", {})
            controls = create_controls(responses["Image"]["range"]["Image"], objects["Isp"], isp_ranges)
            if controls.keys().isdisjoint(IMAGE_CONTROLS):
                raise NoControlsError
            restrictions = find_exposure_restrictions(controls, objects["Isp"], isp_ranges)
            shortest_shutter_ms = int(isp_ranges.get("shutter", {}).get("min", 0))
            if serial != self._serial or controls != self._controls:
                reading = decode_reading(controls, objects, shortest_shutter_ms)
                self._expected_settings = ExpectedSettings(controls, reading, is_exact=True)
        except MALFORMED_RESPONSE_ERRORS:
            raise UnreadableSettingsError from None
        self._controls = controls
        self._shortest_shutter_ms = shortest_shutter_ms
        self._isp_ranges = isp_ranges
        self._restrictions = restrictions
        self._serial = serial
        self._former_serial = former_serial
        mains_match = re.search("50|60", str(objects["Isp"].get("antiFlicker")))
        limited_mode = select_exposure_mode(str(objects["Isp"].get("exposure")), is_limited=True)
        return Device(
            model=f"Reolink {sanitize_text(str(device_info.get('model', 'unknown')))}",
            serial=serial,
            firmware=sanitize_text(str(device_info.get("firmVer", "unknown"))),
            controls=restrictions.restrict_controls(controls),
            mains_hz=int(mains_match[0]) if mains_match else None,
            channel_count=max(channel_count, 1),
            former_serial=former_serial,
            untunable_reasons=restrictions.untunable_reasons,
            menu_entries=create_reolink_entries(controls, limited_mode),
        )

    def capture_frame(self) -> BgrImage:
        """Returns a snapshot, retrying transient errors. Raises `UnusableFrameError` with any code that remains."""
        self._session.get_token()  # A failed login is not a failed snapshot.
        try:
            return retry_transient_errors(self._request_snapshot)
        except DeviceBusyError as error:
            raise create_snapshot_error(str(error)) from None

    def read_settings(self) -> Values:
        """Returns each control's current value on a Reolink, and stores them as the precondition of the next write.

        Raises `UnreadableSettingsError` for a malformed response, `CameraReplacedError` if the serial number has
        changed, and `RestrictionsChangedError` if a control has become tunable or untunable.
        """
        try:
            first_image_object = self._fetch_object("Image")
            objects = {name: self._fetch_object(name) for name in ("Isp", "Image")}
            if (
                objects["Image"] != first_image_object
            ):  # After a profile switch, `Isp` may be that of the previous profile.
                objects["Isp"] = self._fetch_object("Isp")
            reading = decode_reading(self._controls, objects, self._shortest_shutter_ms)
            serial, _ = self._resolve_device_ids(self._send_command("GetDevInfo")["value"]["DevInfo"])
            if serial != self._serial:
                raise CameraReplacedError
            self._verify_restrictions(objects["Isp"])
        except MALFORMED_RESPONSE_ERRORS:
            raise UnreadableSettingsError from None
        self._expected_settings = ExpectedSettings(self._controls, reading, is_exact=True)
        return reading.values

    def get_signature(self) -> str:
        """Returns a digest of the untuned image fields in the latest reading, to detect a profile switch."""
        return self._expected_settings.signature

    def write_settings(self, values: Values) -> None:
        """Writes `values` with a read-modify-write of Reolink's `Isp` object and then its `Image` object, as needed.

        Raises `StaleReadingError` if the settings changed since the latest reading, and `SettingRefusedError` on a
        rejection.
        """
        isp_values = {name: value for name, value in values.items() if get_object_name(name) == "Isp"}
        image_values = {name: value for name, value in values.items() if get_object_name(name) == "Image"}
        try:
            with self._expected_settings.track_write():
                if isp_values:
                    self._write_object("Isp", isp_values)
                if image_values or not values:
                    self._write_object("Image", image_values)
        except MALFORMED_RESPONSE_ERRORS:
            raise UnreadableSettingsError from None

    def _verify_restrictions(self, isp: JsonObject) -> None:
        """Raises `RestrictionsChangedError` if `isp` restricts the controls differently than at the identification."""
        restrictions = find_exposure_restrictions(self._controls, isp, self._isp_ranges)
        # The texts of the reasons may differ, because they name the mode, which a write of the shutter changes.
        has_same_names = restrictions.untunable_reasons.keys() == self._restrictions.untunable_reasons.keys()
        if not has_same_names or restrictions.minimums != self._restrictions.minimums:
            raise RestrictionsChangedError

    def _request_snapshot(self) -> BgrImage:
        """Returns a snapshot. If the session has expired, it logs in again and retries once."""
        for _ in range(2):
            query: Query = {
                "cmd": "Snap",
                "channel": self._channel,
                "rs": secrets.token_hex(8),
                "token": self._session.get_token(),
            }
            try:
                response = self._http.send(Call(API_PATH, query, is_frame=True))
            except NotFoundError:  # This path has accepted the login, so the API process is restarting.
                raise TransientResponseError("HTTP 404") from None
            code_match = re.search(rb'"rspCode"\s*:\s*(-\d{1,9})', response[:MAX_ERROR_SIZE_BYTES])
            if not code_match:
                return decode_snapshot(response)
            code = int(code_match[1])
            if code not in TOKEN_CODES:
                break
            self._session.discard_token()
        if code in TRANSIENT_CODES:
            raise TransientResponseError(f"code {code}")
        raise create_snapshot_error(f"code {code}")

    def _write_object(self, object_name: str, values: Values) -> None:
        """Writes `values` to the `Image` or `Isp` object. After a transient error, it resends them if needed."""
        sent_objects: list[JsonObject] = []
        retry_transient_errors(partial(self._update_object, object_name, values, sent_objects))

    def _update_object(self, object_name: str, values: Values, sent_objects: list[JsonObject]) -> None:
        """Fetches the `Image` or `Isp` settings object, verifies it, and sends it back with `values` applied.

        The whole object is sent, because the camera resets the fields that a request omits. It is appended to
        `sent_objects`, which holds the earlier attempts of this write.
        """
        # A profile switch may show in either object. The one to be sent is fetched last, to minimise its age.
        fetch_order = ("Image", "Isp") if object_name == "Isp" else ("Isp", "Image")
        objects = {name: self._fetch_object(name) for name in fetch_order}
        old_reading = decode_reading(self._controls, objects, self._shortest_shutter_ms)
        self._expected_settings.verify_reading(old_reading)
        new_object = apply_values(objects[object_name], values, self._shortest_shutter_ms)
        if sent_objects and new_object == objects[object_name]:
            return
        sent_objects.append(new_object)
        new_reading = decode_reading(self._controls, objects | {object_name: new_object}, self._shortest_shutter_ms)
        with self._expected_settings.track_request(old_reading.values, new_reading.values):
            try:
                self._session.send_command(f"Set{object_name}", {object_name: new_object}, 0)
            except CommandRejectedError as error:
                if error.code in (*TOKEN_CODES, *LOGIN_LIMIT_CODES, INVALID_CHANNEL_CODE):
                    raise
                is_invalid = error.code == INVALID_VALUE_CODE
                advice = CONFLICT_ADVICE if is_invalid else "Use an admin account."
                raise SettingRefusedError(f"The camera refused a setting (code {error.code}). {advice}") from None

    def _resolve_device_ids(self, device_info: JsonObject) -> tuple[str, str]:
        """Returns the ID of the channel's camera and, if that includes a recorder's `uid` for it, the ID without it.

        Raises `DeviceBusyError` if the recorder omits a `uid` that it has reported before.
        """
        channel_id = self._resolve_channel_id(device_info)
        is_recorder = int(device_info.get("channelNum", 0)) > 1
        if channel_id and is_recorder and (uid := self._fetch_camera_uid()):
            return format_channel_camera_id(channel_id, uid), channel_id
        if channel_id and channel_id == self._former_serial:
            raise DeviceBusyError(
                "The recorder no longer reports the `uid` of this channel's camera, which may be starting. "
                "If you replaced that camera, restart camtuner."
            )
        return channel_id, ""

    def _fetch_camera_uid(self) -> str:
        """Returns the `uid` of the camera on this channel of a recorder, or "" if the recorder reports none.

        Raises `DeviceBusyError` if the channel is offline, because the recorder then omits the `uid`.
        """
        try:
            statuses = self._send_command("GetChannelstatus")["value"].get("status", [])
        except CommandRejectedError as error:
            if error.code not in UNSUPPORTED_CODES:
                raise
            return ""
        status: JsonObject = next((status for status in statuses if status["channel"] == self._channel), {})
        self._is_asleep = status.get("sleep") == 1
        if status.get("online") == 0:
            raise DeviceBusyError("The channel is offline. Check its camera's power and cable, and `channel`.")
        return sanitize_text(str(status.get("uid") or ""))

    def _resolve_channel_id(self, device_info: dict[str, Any]) -> str:
        """Returns the channel's ID from the serial number, or else from the MAC address, or else "".

        Raises `DeviceBusyError` if the device does not return a MAC address that it has returned before.
        """
        if serial := format_device_id(sanitize_text(str(device_info.get("serial", ""))), self._channel + 1):
            return serial
        try:
            mac_address = self._send_command("GetLocalLink")["value"]["LocalLink"]["mac"]
        except CommandRejectedError as error:
            if self._serial and error.code not in UNSUPPORTED_CODES:
                raise DeviceBusyError(describe_transient_code("GetLocalLink", error.code)) from None
            return ""
        except KeyError:
            return ""
        return format_device_id(sanitize_text(str(mac_address)), self._channel + 1)

    def _fetch_object(self, name: str) -> JsonObject:
        """Returns the channel's current settings object `name`, which is `Image` or `Isp`."""
        return self._extract_object(name, self._send_command(f"Get{name}"))

    def _extract_object(self, name: str, response: JsonObject) -> JsonObject:
        """Returns a copy of the settings object `name` in `response`.

        Raises `NotFoundError` if it belongs to another channel, because sending it back would write to that channel.
        """
        device_object = dict(response["value"][name])
        response_channel = int(device_object.get("channel", self._channel))
        if response_channel != self._channel:
            raise NotFoundError(
                f"The camera has no channel {self._channel + 1}: it answers for channel {response_channel + 1}. "
                "Correct `channel`."
            )
        return device_object

    def _send_command(self, command: str, action: int = 0) -> JsonObject:
        """Sends a read-only API `command` for the channel, retrying transient errors, and returns its response.

        `action=1` also requests the ranges of the values. A sleeping camera is queried too, because that may wake it.
        """
        send_command = partial(self._session.send_command, command, {"channel": self._channel}, action)
        try:
            return retry_transient_errors(send_command)
        except DeviceBusyError as error:
            if self._is_asleep and command in ("GetImage", "GetIsp") and not isinstance(error, LoginLimitError):
                raise DeviceBusyError(
                    f"The channel's battery camera is asleep: open its live view to wake it. {error}"
                ) from None
            raise
