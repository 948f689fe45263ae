"""Hikvision cameras and recorders, over ISAPI."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element, tostring

from camtuner.cameras.base import (
    CONFLICT_ADVICE,
    CameraError,
    CameraReplacedError,
    DeviceBusyError,
    LoginRefusedError,
    NoControlsError,
    NotFoundError,
    RequestRefusedError,
    SettingRefusedError,
    UnreadableSettingsError,
    sanitize_text,
)
from camtuner.cameras.drivers.expected_settings import ExpectedSettings, Reading
from camtuner.cameras.drivers.hikvision_inputs import INPUT_LIST_PATH, find_camera_serial, read_input_list
from camtuner.cameras.drivers.hikvision_status import (
    BAD_CONTENT_CODE,
    DEVICE_ERROR_CODE,
    FAULT_STATUSES,
    ResponseStatus,
    parse_status,
)
from camtuner.cameras.drivers.hikvision_values import ImageChannelCodec, get_section, is_disabling
from camtuner.cameras.drivers.hikvision_xml import edit_document, get_content, get_text, is_error_page, parse_document
from camtuner.cameras.drivers.menus import create_hikvision_entries
from camtuner.cameras.drivers.transient_errors import (
    TransientResponseError,
    create_snapshot_error,
    retry_transient_errors,
)
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.frames.mjpeg import JPEG_START
from camtuner.cameras.http import Call, CameraHttp
from camtuner.cameras.recorder_ids import ChannelCameraTracker
from camtuner.cameras.serials import format_device_id
from camtuner.core.controls.device import Device
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.values import Values
from camtuner.core.imaging.images import BgrImage

PROXY_PATH = "/ISAPI/ContentMgmt"
"""The path prefix under which a recorder serves its IP channels."""


class _UnsupportedRequestError(SettingRefusedError):
    """The camera answered a PUT with `notSupport`."""


class _NeverServedError(DeviceBusyError):
    """The device repeated `deviceError` for a path that it has never served, so that path may be absent."""


class _ControlsChangedError(RequestRefusedError, UnreadableSettingsError):
    """The camera's settings have other controls than when it was identified, so it must be identified again."""

    def __init__(self) -> None:
        """Sets a fixed message that names the cause, in place of that of `UnreadableSettingsError`."""
        CameraError.__init__(self, "The camera's mode has changed which controls it has. They will be read again.")


class HikvisionCamera:
    _image_path: str
    _snapshot_paths: list[str]
    """The direct path and the proxy path, starting with the one that returned the latest image."""

    def __init__(self, http: CameraHttp) -> None:
        self._http = http
        self._channel = http.config.channel or 1
        self._reset_paths()
        self._codec = ImageChannelCodec(Element("ImageChannel"), Element("ImageChannel"))
        self._expected_settings = ExpectedSettings({}, Reading())
        self._channel_id = ""
        self._serial = ""
        self._camera_tracker = ChannelCameraTracker(self._fetch_camera_serial)

    def identify_device(self) -> Device:
        """Queries the Hikvision camera over ISAPI, through a recorder's proxy if necessary, and returns its `Device`.

        Raises `NotFoundError` for a wrong channel, and `NoControlsError` if it has no image control.
        """
        device_info = self._fetch_device_info()
        self._reset_paths()  # A proxy may have been tried only because the camera was starting.
        capabilities = self._fetch_capabilities()
        settings = self._fetch_xml_tree(self._image_path)
        channel_ids = self._fetch_channel_ids(settings)
        self._verify_channel(settings, channel_ids)
        codec = ImageChannelCodec(capabilities, settings)
        if codec.controls.keys().isdisjoint(IMAGE_CONTROLS):
            raise NoControlsError
        channel_id = self._get_channel_id(device_info)
        has_other_channels = self._channel > 1 or len(channel_ids) > 1
        is_recorder = (
            has_other_channels or PROXY_PATH in self._image_path or "VR" in get_text(device_info, "deviceType")
        )
        serial, former_serial = self._camera_tracker.resolve_device_ids(channel_id, is_recorder=is_recorder)
        if serial != self._serial or codec.controls != self._codec.controls:
            self._expected_settings = ExpectedSettings(codec.controls, codec.decode_reading(settings))
        self._codec = codec
        self._channel_id = channel_id
        self._serial = serial
        mains_match = re.search("50|60", get_text(settings, "powerLineFrequency/powerLineFrequencyMode"))
        return Device(
            model=f"Hikvision {sanitize_text(get_text(device_info, 'model'))}",
            serial=serial,
            firmware=sanitize_text(get_text(device_info, "firmwareVersion")),
            controls=codec.controls,
            mains_hz=int(mains_match[0]) if mains_match else None,
            channel_count=max(len(channel_ids), 1),
            former_serial=former_serial,
            renamed_controls=codec.level_keys,
            untunable_reasons=codec.untunable_reasons,
            menu_entries=create_hikvision_entries(codec.controls),
        )

    def capture_frame(self) -> BgrImage:
        """Returns a snapshot from the direct path, or else from a recorder's proxy path."""
        try:
            return retry_transient_errors(self._request_snapshot)
        except DeviceBusyError as error:
            raise create_snapshot_error(str(error)) from None

    def read_settings(self) -> Values:
        """Returns the current value of each control over ISAPI, and stores them as the precondition of the next write.

        Raises `UnreadableSettingsError` if one is malformed, `CameraReplacedError` if the serial number has changed,
        and `RequestRefusedError` if a control has appeared or disappeared.
        """
        settings = self._fetch_xml_tree(self._image_path)
        if self._get_channel_id(self._fetch_device_info()) != self._channel_id:
            raise CameraReplacedError
        self._camera_tracker.verify_camera()
        reading = self._codec.decode_reading(settings)
        if reading.values and not self._codec.has_same_controls(settings):
            raise _ControlsChangedError
        if reading.values.keys() != self._codec.value_keys:
            raise UnreadableSettingsError
        self._expected_settings = ExpectedSettings(self._codec.controls, reading)
        return reading.values

    def get_signature(self) -> str:
        """Returns a digest of the untuned image fields in the latest reading, to detect a profile switch."""
        return self._expected_settings.signature

    def write_settings(self, values: Values) -> None:
        """Writes `values` over ISAPI with a read-modify-write, first disabling features in a separate request.

        Raises `StaleReadingError` if the settings changed since the latest reading, and `SettingRefusedError` on a
        rejection.
        """
        contents = self._codec.encode_values(values)
        disabling_contents = {path: content for path, content in contents.items() if is_disabling(path, content)}
        default_blc_mode = self._codec.get_default_blc_mode()
        with self._expected_settings.track_write():
            # The camera refuses a request that disables one feature and enables another that it excludes.
            if disabling_contents:
                self._update_settings(disabling_contents)
            if default_blc_mode and contents.get("BLC/enabled") == "true" and "BLC/BLCMode" not in contents:
                self._enable_blc_without_mode(contents, default_blc_mode)
            else:
                self._update_settings(contents)

    def close(self) -> None:
        """Does nothing, because this driver keeps no session on the camera."""

    def _request_snapshot(self) -> BgrImage:
        """Returns a snapshot. If one path is rejected it tries the other, and prefers that if it returns an image."""
        statuses: list[ResponseStatus] = []
        for path in self._snapshot_paths:
            try:
                response = self._fetch_snapshot_response(path)
            except (NotFoundError, LoginRefusedError):
                if not statuses:
                    raise
                break  # A device that is not a recorder has no proxy path, so the first error is the cause.
            status = parse_status(response)
            if status is None:
                image = decode_snapshot(response)
                if statuses:
                    self._snapshot_paths.reverse()
                return image
            if status.is_transient:
                raise TransientResponseError(str(status))
            statuses.append(status)
            if status.code != BAD_CONTENT_CODE:
                break
        raise create_snapshot_error(str(statuses[0]))

    def _fetch_snapshot_response(self, path: str) -> bytes:
        """Returns the image or the `ResponseStatus` at `path`. Raises `LoginRefusedError` for missing rights."""
        response = self._http.send(Call(path, is_frame=True, handled_statuses=FAULT_STATUSES))
        if not response.startswith(JPEG_START) and parse_status(response) is None:
            # Only the HTTP status gives the cause, so the client must report a 403.
            response = self._http.send(Call(path, is_frame=True, handled_statuses=(400, 500, 503)))
        if status := parse_status(response):
            status.check_privilege(path)
        return response

    def _enable_blc_without_mode(self, contents: dict[str, str], default_mode: str) -> None:
        """Writes `contents` that enable backlight compensation (BLC) but specify no BLC mode, as `off (BLC)` does.

        The camera may remember its previous mode, so `default_mode` is sent only if the camera requires a mode.
        """
        try:
            self._update_settings(contents)
            is_enabled = get_text(self._fetch_xml_tree(self._image_path), "BLC/enabled") == "true"
        except SettingRefusedError:
            is_enabled = False
        if not is_enabled:
            self._update_settings(contents | {"BLC/BLCMode": default_mode})

    def _update_settings(self, contents: Mapping[str, str]) -> None:
        """Writes `contents` (inner XML by path). After a transient error, it resends only what was not applied."""
        retry_transient_errors(partial(self._update_document, contents))

    def _update_document(self, contents: Mapping[str, str]) -> None:
        """Fetches the channel's settings, verifies them, and sends them back with `contents`."""
        document = self._fetch_document(self._image_path)
        changes = self._verify_and_select_changes(document, contents)
        try:
            self._put_changes(self._image_path, document, document, changes)
        except _UnsupportedRequestError:  # Some models accept only one section at a time.
            for section in dict.fromkeys(map(get_section, changes)):
                self._update_section(section, {path: changes[path] for path in changes if get_section(path) == section})

    def _update_section(self, section: str, contents: Mapping[str, str]) -> None:
        """Writes `contents` through the endpoint of one `section`, for models that reject the whole document."""
        path = f"{self._image_path}/{section}"
        section_document = self._fetch_document(path)
        # A section alone may not reveal a profile switch. This fetch comes last, so it also validates the section.
        channel_document = self._fetch_document(self._image_path)
        changes = self._verify_and_select_changes(channel_document, contents)
        self._put_changes(path, section_document, channel_document, changes)

    def _verify_and_select_changes(self, channel_document: bytes, contents: Mapping[str, str]) -> dict[str, str]:
        """Returns the `contents` that differ from `channel_document`, within the sections that it has.

        Raises `CameraError` if the document does not match the expected settings.
        """
        settings = parse_document(channel_document)
        self._expected_settings.verify_reading(self._codec.decode_reading(settings))
        return {
            path: content
            for path, content in contents.items()
            if get_content(settings, get_section(path)) and get_content(settings, path) != content
        }

    def _put_changes(self, path: str, document: bytes, channel_document: bytes, changes: Mapping[str, str]) -> None:
        """Applies `changes` to `document`, and sends it back with a PUT to the `path` that it was fetched from.

        Raises `SettingRefusedError` if the camera rejects the values, and other errors as `check_general_errors`.
        """
        if not changes:
            return
        old_reading = self._codec.decode_reading(parse_document(channel_document))
        new_reading = self._codec.decode_reading(parse_document(edit_document(channel_document, changes)))
        call = Call(
            path,
            {},
            "PUT",
            edit_document(document, changes),
            "application/xml",
            is_write=True,
            handled_statuses=FAULT_STATUSES,
        )
        with self._expected_settings.track_request(old_reading.values, new_reading.values):
            status = parse_status(self._http.send(call))
            if status and not status.is_success:
                status.check_general_errors(path)
                error_type = _UnsupportedRequestError if status.is_unsupported else SettingRefusedError
                raise error_type(f"The camera refused a setting ({status}). {CONFLICT_ADVICE}")
        # Some firmware acknowledges without a status, but an HTTP error may have none either.
        if status is None and self._fetch_document(self._image_path) == channel_document:
            raise TransientResponseError(
                f"The camera returned no status for a write to {path}, and did not apply it. "
                "If this lasts, check the account's rights, or restart the camera."
            )

    def _reset_paths(self) -> None:
        """Sets the settings and snapshot paths to the direct ones, without a recorder's proxy."""
        self._image_path = f"/ISAPI/Image/channels/{self._channel}"
        suffix = f"channels/{self._channel}01/picture"
        self._snapshot_paths = [f"/ISAPI/Streaming/{suffix}", f"{PROXY_PATH}/StreamingProxy/{suffix}"]

    def _fetch_capabilities(self) -> Element:
        """Returns the channel's capabilities. If the direct path has none, it selects a recorder's proxy path."""
        proxy_path = self._image_path.replace("/ISAPI/Image", f"{PROXY_PATH}/ImageProxy")
        try:
            return self._fetch_xml_tree(f"{self._image_path}/capabilities")
        except (NotFoundError, UnreadableSettingsError):
            pass
        except _NeverServedError:
            if not self._is_proxy_channel(proxy_path):
                raise
        self._image_path = proxy_path
        return self._fetch_xml_tree(f"{proxy_path}/capabilities")

    def _is_proxy_channel(self, proxy_path: str) -> bool:
        """Returns whether `proxy_path` serves settings, and the direct path serves either the same ones or none."""
        documents = {}
        for path in (proxy_path, self._image_path):
            with suppress(NotFoundError, UnreadableSettingsError, _NeverServedError):
                documents[path] = tostring(self._fetch_xml_tree(path))
        return proxy_path in documents and len(set(documents.values())) == 1

    def _fetch_channel_ids(self, settings: Element) -> list[str]:
        """Returns the IDs of the device's image channels, or an empty list if it does not report them.

        Raises `DeviceBusyError` if the list fails, and only it can show that `settings` belong to this channel.
        """
        try:
            channel_list = self._fetch_xml_tree(self._image_path.rpartition("/")[0])
        except (NotFoundError, UnreadableSettingsError):
            return []
        except _NeverServedError:
            if self._channel > 1 and PROXY_PATH not in self._image_path and not get_text(settings, "id"):
                raise
            return []
        return [get_text(channel, "id") for channel in channel_list.findall("{*}ImageChannel")]

    def _verify_channel(self, settings: Element, channel_ids: list[str]) -> None:
        """Raises `NotFoundError` if `settings` belong to a channel other than the configured one.

        A device may answer a request for a nonexistent channel with the settings of another.
        """
        if PROXY_PATH in self._image_path:  # The response comes from the IP camera, with that camera's channel ID.
            return
        response_id = get_text(settings, "id")
        id_texts = [response_id] if response_id else channel_ids
        reported_ids = [int(text) for text in id_texts if text.isdecimal()]
        if reported_ids and self._channel not in reported_ids:
            raise NotFoundError(
                f"The camera has no channel {self._channel}: it answers for channel "
                f"{', '.join(map(str, reported_ids))}. Correct `channel`."
            )

    def _fetch_device_info(self) -> Element:
        """Requests ISAPI's `deviceInfo`, and returns the XML element with the model, serial number and firmware."""
        return self._fetch_xml_tree("/ISAPI/System/deviceInfo")

    def _fetch_camera_serial(self, is_required: bool) -> str:
        """Returns the serial number of the camera on this channel of a recorder, or "" if the recorder lists none."""
        call = Call(INPUT_LIST_PATH, may_lack_rights=not is_required, read_body=read_input_list)
        try:
            return find_camera_serial(self._fetch_call_document(call), self._channel)
        except NotFoundError:
            return ""

    def _get_channel_id(self, device_info: Element) -> str:
        """Returns the channel's ID from the serial number, or from the MAC address if that is a placeholder."""
        serial = format_device_id(sanitize_text(get_text(device_info, "serialNumber")), self._channel)
        return serial or format_device_id(sanitize_text(get_text(device_info, "macAddress")), self._channel)

    def _fetch_xml_tree(self, path: str) -> Element:
        """Returns the parsed XML document at `path`. Raises `CameraError` if the camera returns an ISAPI fault."""
        return parse_document(self._fetch_document(path))

    def _fetch_document(self, path: str) -> bytes:
        """Returns the document at `path`. Raises `CameraError` for an ISAPI fault."""
        return self._fetch_call_document(Call(path))

    def _fetch_call_document(self, call: Call) -> bytes:
        """Returns the response to the GET `call`, retrying transient errors. Raises `CameraError` for a fault."""
        path = call.path
        device_error_count = 0

        def request_document() -> bytes:
            """Sends the GET, and returns its body unless that is a `ResponseStatus`."""
            nonlocal device_error_count
            response = self._http.send(replace(call, handled_statuses=FAULT_STATUSES))
            if is_error_page(response):  # Only the HTTP status gives the cause, so the client must report a 5xx.
                response = self._http.send(replace(call, handled_statuses=(400, 403)))
            if status := parse_status(response):
                device_error_count += status.code == DEVICE_ERROR_CODE
                status.check_general_errors(path)
                raise NotFoundError(f"The camera does not serve {path} ({status}). Check `channel`.")
            return response

        try:
            return retry_transient_errors(request_document)
        except DeviceBusyError as error:
            if device_error_count > 1 and not self._http.has_served("GET", path):
                raise _NeverServedError(str(error)) from None
            raise
