"""Emulates the parts of ONVIF's Device, Media and Imaging services that a tuner needs, on a virtual camera."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import flask

from virtual_camera.camera import VirtualCamera
from virtual_camera.server import onvif_exposure
from virtual_camera.server.identity import FIRMWARE_VERSION, MODEL_NAME, get_serial_number
from virtual_camera.server.login import DigestLogin
from virtual_camera.server.pan_tilt_api import create_onvif_ptz_operations
from virtual_camera.server.soap import (
    NAMESPACES,
    OperationHandler,
    SoapFault,
    create_fault_response,
    create_soap_response,
    format_element,
    format_elements,
    parse_request,
)

SNAPSHOT_PATH = "/onvif/snapshot.jpg"
VIDEO_SOURCE_TOKEN = "000"
MEDIA_PROFILE_TOKEN = "main"
CONTROL_BY_ELEMENT = {
    "Brightness": "brightness",
    "ColorSaturation": "colour",
    "Contrast": "contrast",
    "Sharpness": "sharpness",
}
"""The image control that each child element of `ImagingSettings` sets."""
DEFAULT_CONTROL_RANGES = {"brightness": (0, 255), "contrast": (0, 255), "colour": (0, 100), "sharpness": (-50, 50)}
"""The default minimum and maximum of each image control. The ranges differ, so that a client must query them."""
MAX_TOKEN_AGE_S = 5
"""The maximum difference, in either direction, between a username token's timestamp and the device's clock."""


class OnvifDevice:
    """Serves ONVIF for `camera`. `ranges` gives the minimum and the maximum of each image control that it has.

    To imitate a vendor's quirks, assign to `clock_offset_s`, `snapshot_url` and `stream_url`, or change `operations`.
    """

    def __init__(
        self,
        camera: VirtualCamera,
        login: DigestLogin | None = None,
        ranges: Mapping[str, tuple[int, int]] = DEFAULT_CONTROL_RANGES,
    ) -> None:
        """Creates the ONVIF emulator with its services and operation handlers, including PTZ if there is a mount."""
        self.camera = camera
        self.login = login
        self._ranges = ranges
        self.clock_offset_s = 0.0
        """The device's time minus the system's time."""
        self.snapshot_url = ""
        """The URL that `GetSnapshotUri` returns. If it is empty, the URL is `SNAPSHOT_PATH` on this server."""
        self.stream_url = ""
        """The URL that `GetStreamUri` returns. If it is empty, that operation fails."""
        self._last_writes: dict[str, tuple[int, float]] = {}
        """The last write of each control: the percentage that it was rounded to, and the exact value in its range."""
        self.services = {"device": "tds", "media": "trt", "imaging": "timg"}
        """The namespace prefix of each service, by the service's name in its URL."""
        self.operations: dict[str, OperationHandler] = {
            "tds:GetSystemDateAndTime": self._handle_get_date_and_time,
            "tds:GetDeviceInformation": self._handle_get_device_information,
            "tds:GetServices": self._handle_get_services,
            "tds:GetCapabilities": self._handle_get_capabilities,
            "trt:GetVideoSources": self._handle_get_video_sources,
            "trt:GetProfiles": self._handle_get_profiles,
            "trt:GetSnapshotUri": self._handle_get_snapshot_uri,
            "trt:GetStreamUri": self._handle_get_stream_uri,
            "timg:GetOptions": self._handle_get_imaging_options,
            "timg:GetImagingSettings": self._handle_get_imaging_settings,
            "timg:SetImagingSettings": self._handle_set_imaging_settings,
        }
        if camera.mount:
            self.services["ptz"] = "tptz"
            self.operations |= create_onvif_ptz_operations(camera.mount)

    def handle_request(self, service: str) -> flask.Response:
        """Authenticates the current SOAP request to `service`, and returns its operation's response or a fault.

        A request may authenticate with a username token or with HTTP Digest. `GetSystemDateAndTime` needs neither.
        """
        try:
            operation_name, request, username_token = parse_request(flask.request.get_data())
            if self.login and operation_name != "tds:GetSystemDateAndTime":
                if username_token is not None:
                    self._verify_username_token(self.login, username_token)
                elif challenge := self.login.authenticate_request():
                    return challenge
            prefix = operation_name.partition(":")[0]
            if operation_name not in self.operations or self.services.get(service) != prefix:
                raise SoapFault("ActionNotSupported", "Action not implemented")
            content = self.operations[operation_name](request)
            return create_soap_response(format_element(f"{operation_name}Response", content))
        except SoapFault as fault:
            return create_fault_response(fault)

    def get_control_value(self, control: str) -> float:
        """Returns the value of the image control `control` in the device's own range.

        The camera stores only whole percentages, so the last written value is returned while its percentage is current.
        """
        minimum, maximum = self._ranges[control]
        percent = getattr(self.camera.settings, control)
        written_percent, written_value = self._last_writes.get(control, (None, 0.0))
        if written_percent == percent:
            return written_value
        scaled_value: float = minimum + percent * (maximum - minimum) / 100
        decimal_count = 0 if maximum - minimum > 1 else 2
        return round(scaled_value, decimal_count)

    def get_image_controls(self) -> dict[str, str]:
        """Returns the image controls that the device has, by their ONVIF element names."""
        return {name: control for name, control in CONTROL_BY_ELEMENT.items() if control in self._ranges}

    def set_control_values(self, values: Mapping[str, float]) -> None:
        """Sets the camera's image controls to `values`, converted from the ONVIF device's ranges to whole percentages.

        It records the exact values for later reads, and skips fixed controls.
        """
        percentages = {}
        for control, value in values.items():
            minimum, maximum = self._ranges[control]
            if minimum == maximum:  # The control is fixed.
                continue
            percentages[control] = round(100 * (value - minimum) / (maximum - minimum))
            self._last_writes[control] = (percentages[control], value)
        self.camera.settings = self.camera.settings._replace(**percentages)

    def _verify_username_token(self, login: DigestLogin, token: Element) -> None:
        """Raises `SoapFault` unless the WS-Security `token` matches `login` and is within `MAX_TOKEN_AGE_S` of now."""
        username = token.findtext("{*}Username", "")
        nonce = token.findtext("{*}Nonce", "")
        created = token.findtext("{*}Created", "")
        password_digest = token.findtext("{*}Password", "")
        try:
            age_s = time.time() + self.clock_offset_s - datetime.fromisoformat(created).timestamp()
            if abs(age_s) <= MAX_TOKEN_AGE_S and login.is_valid_token(username, nonce, created, password_digest):
                return
        except ValueError:
            pass  # The timestamp or the Base64 is malformed.
        raise SoapFault("NotAuthorized", "Sender not authorized")

    def _handle_get_date_and_time(self, _: Element) -> str:
        """Returns the XML of the device's UTC time, which includes `clock_offset_s`."""
        now = datetime.fromtimestamp(time.time() + self.clock_offset_s, UTC)
        utc_time = format_elements(
            "tt",
            Time=format_elements("tt", Hour=now.hour, Minute=now.minute, Second=now.second),
            Date=format_elements("tt", Year=now.year, Month=now.month, Day=now.day),
        )
        date_and_time = format_elements("tt", DateTimeType="NTP", DaylightSavings="false", UTCDateTime=utc_time)
        return format_elements("tds", SystemDateAndTime=date_and_time)

    def _handle_get_device_information(self, _: Element) -> str:
        """Returns the XML of the manufacturer, the model, the firmware version and the serial number."""
        return format_elements(
            "tds",
            Manufacturer="camtuner",
            Model=MODEL_NAME,
            FirmwareVersion=FIRMWARE_VERSION,
            SerialNumber=get_serial_number(),
            HardwareId=0,
        )

    def _handle_get_services(self, _: Element) -> str:
        """Returns the XML of the namespace, the URL and the version of each of `services`."""
        version = format_elements("tt", Major=2, Minor=60)
        xml = ""
        for service, prefix in self.services.items():
            url = _format_service_url(service)
            description = format_elements("tds", Namespace=NAMESPACES[prefix], XAddr=url, Version=version)
            xml += format_elements("tds", Service=description)
        return xml

    def _handle_get_capabilities(self, _: Element) -> str:
        """Returns the XML of the capabilities, which give the URLs of the Imaging and Media services."""
        streaming = format_elements("tt", RTP_RTSP_TCP="true")
        media = format_elements("tt", XAddr=_format_service_url("media"), StreamingCapabilities=streaming)
        imaging = format_elements("tt", XAddr=_format_service_url("imaging"))
        return format_elements("tds", Capabilities=format_elements("tt", Imaging=imaging, Media=media))

    def _handle_get_video_sources(self, _: Element) -> str:
        """Returns the XML of the only video source, which has the footage's frame rate and resolution."""
        footage = self.camera.footage
        resolution = format_elements("tt", Width=footage.width, Height=footage.height)
        source = format_elements("tt", Framerate=footage.frames_per_s, Resolution=resolution)
        return format_element("trt:VideoSources", source, token=VIDEO_SOURCE_TOKEN)

    def _handle_get_profiles(self, _: Element) -> str:
        """Returns the XML of the only media profile, which has a PTZ configuration if the camera has a mount."""
        footage = self.camera.footage
        bounds = format_element("tt:Bounds", x=0, y=0, width=footage.width, height=footage.height)
        source = format_elements("tt", Name="source", UseCount=1, SourceToken=VIDEO_SOURCE_TOKEN) + bounds
        profile = format_elements("tt", Name=MEDIA_PROFILE_TOKEN)
        profile += format_element("tt:VideoSourceConfiguration", source, token="source")
        if self.camera.mount:
            ptz_configuration = format_elements("tt", Name="mount", UseCount=1, NodeToken="mount")
            profile += format_element("tt:PTZConfiguration", ptz_configuration, token="mount")
        return format_element("trt:Profiles", profile, token=MEDIA_PROFILE_TOKEN, fixed="true")

    def _handle_get_snapshot_uri(self, _: Element) -> str:
        """Returns ONVIF's `MediaUri` XML for `snapshot_url`, or for this server's snapshot path if that is empty."""
        return _format_media_uri(self.snapshot_url or flask.request.host_url[:-1] + SNAPSHOT_PATH)

    def _handle_get_stream_uri(self, _: Element) -> str:
        """Returns ONVIF's `MediaUri` XML for `stream_url`. Raises `SoapFault` if that is empty."""
        return _format_media_uri(self.stream_url)

    def _handle_get_imaging_options(self, request: Element) -> str:
        """Returns the XML of the allowed values of the image controls and, with a sensor, the exposure controls."""
        _validate_video_source(request)
        image_options = {}
        for name, control in self.get_image_controls().items():
            minimum, maximum = self._ranges[control]
            image_options[name] = format_elements("tt", Min=minimum, Max=maximum)
        exposure_options = onvif_exposure.format_exposure_options() if self.camera.exposure else {}
        return format_elements("timg", ImagingOptions=_format_in_schema_order(image_options | exposure_options))

    def _handle_get_imaging_settings(self, request: Element) -> str:
        """Returns the XML of the current values of the image controls and, with a sensor, the exposure controls."""
        _validate_video_source(request)
        image_values = {name: self.get_control_value(control) for name, control in self.get_image_controls().items()}
        exposure = self.camera.exposure
        exposure_values = onvif_exposure.format_exposure_settings(exposure) if exposure else {}
        return format_elements("timg", ImagingSettings=_format_in_schema_order(image_values | exposure_values))

    def _handle_set_imaging_settings(self, request: Element) -> str:
        """Applies all image and exposure settings in the ONVIF `request`, and returns an empty response body.

        If any is invalid, it applies none and raises `SoapFault`.
        """
        _validate_video_source(request)
        image_controls = self.get_image_controls()
        image_values = {}
        exposure = self.camera.exposure
        for element in request.findall("{*}ImagingSettings/*"):
            name = element.tag.partition("}")[2]
            try:
                if exposure and name not in image_controls:
                    exposure = exposure._replace(**onvif_exposure.parse_exposure_changes(element))
                else:
                    control = image_controls[name]
                    image_values[control] = self._parse_control_value(control, element.text or "")
            except (KeyError, ValueError):
                raise SoapFault("SettingsInvalid", "The settings are invalid") from None
        if exposure:
            self.camera.set_exposure(exposure)
        self.set_control_values(image_values)
        return ""

    def _parse_control_value(self, control: str, text: str) -> float:
        """Returns the number in `text`. Raises `ValueError` if `control` is fixed or the number is out of its range."""
        value = float(text)
        minimum, maximum = self._ranges[control]
        if minimum == maximum or not minimum <= value <= maximum:
            raise ValueError(f"Cannot set {control} to {value}: its range is {minimum} to {maximum}.")
        return value


def _validate_video_source(request: Element) -> None:
    """Raises `SoapFault` unless the Imaging `request` names the device's only video source."""
    if request.findtext("{*}VideoSourceToken") != VIDEO_SOURCE_TOKEN:
        raise SoapFault("NoSource", "There is no such video source")


def _format_in_schema_order(contents: Mapping[str, object]) -> str:
    """Returns an XML element for each name in `contents`, in the order that ONVIF's Imaging schema requires."""
    ordered_contents = {name: contents[name] for name in onvif_exposure.SCHEMA_ORDER if name in contents}
    return format_elements("tt", **ordered_contents)


def _format_service_url(service: str) -> str:
    """Returns the XML-escaped URL of `service` on the host of the current request."""
    return escape(f"{flask.request.host_url}onvif/{service}_service")


def _format_media_uri(url: str) -> str:
    """Returns the `MediaUri` element for `url`. Raises `SoapFault` if `url` is empty."""
    if not url:
        raise SoapFault("ActionNotSupported", "There is no stream")
    fields = format_elements(
        "tt", Uri=escape(url), InvalidAfterConnect="false", InvalidAfterReboot="false", Timeout="PT0S"
    )
    return format_elements("trt", MediaUri=fields)
