"""The driver for cameras of any vendor, over ONVIF's Imaging service."""

from onveef import envelopes

from camtuner.cameras.base import (
    CameraError,
    CameraReplacedError,
    DeviceBusyError,
    SettingRefusedError,
    UnreadableSettingsError,
    sanitize_text,
)
from camtuner.cameras.drivers.exposure_restrictions import ExposureRestrictions
from camtuner.cameras.drivers.menus import create_onvif_entries
from camtuner.cameras.drivers.onvif_channels import ChannelMap, get_device_key
from camtuner.cameras.drivers.onvif_dependents import (
    add_annotations,
    encode_annotation,
    get_required_fields,
    get_sibling_fields,
)
from camtuner.cameras.drivers.onvif_faults import OnvifBusyError, OnvifRejectionError
from camtuner.cameras.drivers.onvif_frames import OnvifFrameSource
from camtuner.cameras.drivers.onvif_identity import fetch_device_info, parse_serial, resolve_hardware_id
from camtuner.cameras.drivers.onvif_imaging import (
    PATHS,
    ImagingSetting,
    build_set_request,
    find_exposure_restrictions,
    parse_control_texts,
    parse_fields,
    parse_options,
    parse_signature,
)
from camtuner.cameras.drivers.onvif_profiles import group_profiles_by_source, select_full_view_profile
from camtuner.cameras.drivers.onvif_session import OnvifSession
from camtuner.cameras.frames.bursts import BurstReader
from camtuner.cameras.http import CameraHttp
from camtuner.cameras.serials import format_device_id
from camtuner.cameras.source_binding import get_bound_source
from camtuner.core.clock import Clock
from camtuner.core.controls.device import Device, strip_annotation
from camtuner.core.controls.ids import ALL_CONTROLS, IMAGE_CONTROLS
from camtuner.core.controls.values import Value, Values
from camtuner.core.imaging.images import BgrImage


class OnvifCamera:
    """Controls the video source of the camera's first profile, or the source that `channel` selects."""

    def __init__(self, http: CameraHttp) -> None:
        self._config = http.config
        self._http = http
        self._session = OnvifSession(http)
        self._frames = OnvifFrameSource(http, self._session, "")
        self._channel_maps: dict[str, ChannelMap] = {}
        self._source_token = ""
        self._has_write_failed = False
        self._hardware_id = ""
        self._model = ""
        self._settings: dict[str, ImagingSetting] = {}
        self._original_texts: dict[tuple[str, Value], str] = {}
        """The camera's unrounded text for each control and value, so that a restore sends back exactly that text."""
        self._fields: dict[str, str] = {}
        """The camera's imaging fields by path, as last read or written."""
        self._signature = ""
        self._restrictions = ExposureRestrictions()

    def identify_device(self) -> Device:
        """Discovers the ONVIF services, selects the video source and media profile, and returns the camera's `Device`.

        Raises `CameraError` if ONVIF can change no image control.
        """
        self._session.discover_services()
        device_info = self._fetch_device_info()
        model = device_info.get("Model", "unknown model")
        hardware_id = resolve_hardware_id(self._session, device_info)
        if model == self._model:
            self._check_id_is_present(hardware_id)
        self._hardware_id = hardware_id
        self._model = model
        channel_map = self._select_source(device_info)
        self._select_settings()
        self._restrictions = find_exposure_restrictions(self._fields, self._settings)
        controls = {name: setting.control for name, setting in self._settings.items()}
        vendor = device_info.get("Manufacturer", "")
        return Device(
            model=sanitize_text(model if model.lower().startswith(vendor.lower()) else f"{vendor} {model}"),
            serial=format_device_id(hardware_id, self._config.channel),
            firmware=sanitize_text(device_info.get("FirmwareVersion", "unknown")),
            controls=self._restrictions.restrict_controls(controls),
            channel_count=len(channel_map.tokens),
            source_token=self._source_token if self._config.channel or len(channel_map.tokens) > 1 else "",
            untunable_reasons={**self._restrictions.untunable_reasons, **self._describe_unclear_channel(channel_map)},
            menu_entries=create_onvif_entries(self._settings),
        )

    def capture_frame(self) -> BgrImage:
        """Returns a frame from the snapshot URL, or else from the RTSP stream. Later calls use the one that worked."""
        return self._frames.capture_frame()

    def get_burst_reader(self, clock: Clock) -> BurstReader | None:
        """Returns the RTSP stream's burst reader if frames come from that stream, and otherwise None."""
        return self._frames.burst_reader

    def read_settings(self) -> Values:
        """Returns the current value of each control over ONVIF, and stores the raw fields and signature for later use.

        Raises `UnreadableSettingsError` for a malformed value or a new exposure mode, and `CameraReplacedError` if the
        serial number has changed.
        """
        response = self._fetch_settings()
        self._verify_identity()
        texts = parse_control_texts(response)
        fields = parse_fields(response)
        if fields:
            self._restrictions.verify_current(find_exposure_restrictions(fields, self._settings))
        try:
            values = {name: setting.decode(texts[name]) for name, setting in self._settings.items()}
        except (KeyError, ValueError, OverflowError) as error:
            raise UnreadableSettingsError from error
        for name, value in values.items():
            self._original_texts.setdefault((name, value), texts[name])
        self._fields = fields
        self._signature = parse_signature(response)
        return add_annotations(values, self._fields)

    def get_signature(self) -> str:
        """Returns a digest of the white balance and exposure mode in the latest reading, to detect a profile switch."""
        return self._signature

    def write_settings(self, values: Values) -> None:
        """Sends `values`, with the related fields that the camera might otherwise reset.

        If the camera rejects that request, it sends the controls alone, and then any annotated fields that still
        differ.
        """
        control_fields = {}
        annotation_fields: dict[str, str] = {}
        sibling_fields: dict[str, str] = {}
        for name, value in values.items():
            original_text = self._original_texts.get((name, strip_annotation(value)))
            control_fields[PATHS[name]] = original_text or self._settings[name].encode(value)
            control_fields |= get_required_fields(name, self._fields)
            annotation_fields |= encode_annotation(name, value)
            sibling_fields |= get_sibling_fields(name, self._fields)
        all_fields = sibling_fields | annotation_fields | control_fields
        try:
            self._send_fields(all_fields)
            self._has_write_failed = False
        except (SettingRefusedError, OnvifBusyError) as error:
            # Some cameras reject a field with a generic fault, which only its recurrence tells from a transient one.
            is_rejection = isinstance(error, SettingRefusedError) or self._has_write_failed
            self._has_write_failed = True
            if all_fields == control_fields or not is_rejection:
                raise
            # A camera may refuse values that it reports itself, or BLC in the request that disables WDR.
            self._send_fields(control_fields)
            if annotation_fields and not self._has_annotated_fields(values):
                self._send_fields(annotation_fields | control_fields)

    def close(self) -> None:
        """Does nothing, because this driver keeps no session on the camera."""

    def _select_source(self, device_info: dict[str, str]) -> ChannelMap:
        """Selects the video source of `channel` and its frame source, and returns the device's channel map."""
        sources = group_profiles_by_source(self._session.call_media_service(envelopes.media_get_profiles))
        device_key = get_device_key(self._hardware_id, self._config.url, device_info)
        channel_map = self._channel_maps.setdefault(device_key, ChannelMap(device_key))
        device_id = format_device_id(self._hardware_id, self._config.channel)
        bound_token = get_bound_source(device_id or self._config.address)
        self._source_token = channel_map.select_source(list(sources), self._config.channel, bound_token)
        profile_token = select_full_view_profile(sources[self._source_token])
        self._frames = OnvifFrameSource(self._http, self._session, profile_token)
        return channel_map

    def _select_settings(self) -> None:
        """Stores the source's fields, and the settings that it both reports and allows a client to change."""
        options_request = envelopes.imaging_get_options(video_source_token=self._source_token)
        offered_settings = parse_options(self._session.call_service("imaging", options_request))
        response = self._fetch_settings()
        available_names = offered_settings.keys() & parse_control_texts(response)
        if self._settings and not available_names:
            raise DeviceBusyError("The camera reported none of its imaging settings. If this lasts, restart it.")
        if available_names.isdisjoint(IMAGE_CONTROLS):
            raise CameraError(
                "The camera lets ONVIF change none of the four image controls (brightness, contrast, colour, "
                "sharpness). Use the maker's `protocol`, or see `camtuner enhance`, which processes its video instead."
            )
        self._settings = {name: offered_settings[name] for name in ALL_CONTROLS if name in available_names}
        self._fields = parse_fields(response)

    def _describe_unclear_channel(self, channel_map: ChannelMap) -> dict[str, str]:
        """Returns a reason for every control if a configured frame source may show another camera than `channel`."""
        config = self._config
        numbered_channel = channel_map.find_numbered_channel(self._source_token)
        if numbered_channel is None or not (config.rtsp or config.mjpeg or config.nats or config.frigate_frame_source):
            return {}
        reason = (
            f"`channel: {config.channel or 1}` selects the ONVIF source that the device numbers {numbered_channel}, so "
            "the configured frame source may show another camera. Remove the frame source to use that ONVIF source's "
            "own frames, or use the maker's `protocol`."
        )
        return dict.fromkeys(self._settings, reason)

    def _verify_identity(self) -> None:
        """Raises `CameraReplacedError` if the device has another ID, or `DeviceBusyError` if it reports none now."""
        device_info = self._fetch_device_info()
        if self._hardware_id:
            hardware_id = resolve_hardware_id(self._session, device_info)
        else:  # A MAC address that was unreadable during the identification is no evidence of a replacement.
            hardware_id = parse_serial(device_info)
        self._check_id_is_present(hardware_id)
        if hardware_id != self._hardware_id:
            raise CameraReplacedError

    def _check_id_is_present(self, hardware_id: str) -> None:
        """Raises `DeviceBusyError` if `hardware_id` is empty, although the device has reported one."""
        if self._hardware_id and not hardware_id:
            raise DeviceBusyError("The camera did not report its serial number. If this lasts, restart it.")

    def _fetch_device_info(self) -> dict[str, str]:
        """Returns the device's information by field name. Raises `DeviceBusyError` if a known device reports none."""
        device_info = fetch_device_info(self._session)
        if self._hardware_id and not any(device_info.values()):
            raise DeviceBusyError("The camera's reply to GetDeviceInformation was empty. If this lasts, restart it.")
        return device_info

    def _fetch_settings(self) -> str:
        """Returns the XML response to GetImagingSettings."""
        return self._session.call_service(
            "imaging", envelopes.imaging_get_settings(video_source_token=self._source_token)
        )

    def _send_fields(self, fields: dict[str, str]) -> None:
        """Sends SetImagingSettings with `fields` (text by path). Raises `SettingRefusedError` if they are invalid."""
        try:
            self._session.call_service("imaging", build_set_request(self._source_token, fields))
        except OnvifRejectionError as fault:
            raise SettingRefusedError(str(fault)) from None
        self._fields |= fields

    def _has_annotated_fields(self, values: Values) -> bool:
        """Reads the camera, and returns whether its fields match the annotations of the switches in `values`."""
        modes = {name: strip_annotation(value) for name, value in values.items()}
        return add_annotations(modes, parse_fields(self._fetch_settings())) == values
