"""Axis cameras, over VAPIX."""

from xml.etree.ElementTree import Element

from camtuner.cameras.base import (
    CameraReplacedError,
    DeviceBusyError,
    LoginRefusedError,
    NoControlsError,
    PasswordRefusedError,
    UnreadableSettingsError,
)
from camtuner.cameras.drivers.exposure_restrictions import ExposureRestrictions
from camtuner.cameras.drivers.menus import create_axis_entries
from camtuner.cameras.drivers.signature import compute_signature
from camtuner.cameras.drivers.vapix_exposure import RESTRICTION_NAMES, parse_restrictions
from camtuner.cameras.drivers.vapix_parameters import VapixParameter, create_parameter
from camtuner.cameras.drivers.vapix_replies import (
    COMPANION_QUERY,
    MAINS_PARAMETERS,
    PARAMETERS_PATH,
    check_response_is_not_html,
    check_update_response,
    parse_definitions,
    parse_listing,
    parse_mains_hz,
    select_snapshot_resolution,
)
from camtuner.cameras.drivers.vapix_views import find_full_view_number
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.http import Call, CameraHttp
from camtuner.cameras.serials import format_device_id
from camtuner.core.controls.device import Device
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.values import Values
from camtuner.core.imaging.images import BgrImage

SNAPSHOT_PATH = "/axis-cgi/jpg/image.cgi"
SOURCE_COUNT_PARAMETER = "ImageSource.NbrOfSources"
SERIAL_PARAMETER = "Properties.System.SerialNumber"
IDENTIFICATION_GROUPS = (
    f"Brand,Image.I0,Properties.Firmware,Properties.Image,{SOURCE_COUNT_PARAMETER},{SERIAL_PARAMETER}"
)
"""The parameter groups that identify a camera. A full listing would also contain network and account settings."""
PARAMETER_NAMES = {
    "brightness": ("Sensor.Brightness", "Video.Brightness"),
    "contrast": ("Sensor.Contrast", "Video.Contrast"),
    "colour": ("Sensor.ColorLevel", "Video.Saturation"),
    "sharpness": ("Sensor.Sharpness", "Video.Sharpness"),
    "shutter": ("Sensor.MaxExposureTime",),
    "gain": ("Sensor.MaxGain",),
    "exposure": ("Sensor.ExposureValue",),
    "wdr": ("Sensor.WDR",),
    "defog": ("Sensor.Defog",),
    "denoise": ("Sensor.SNF",),
}
"""The candidate parameters of each control, in order of preference, relative to `ImageSource.I<n>`."""
SIGNATURE_NAMES = (
    "Sensor.WhiteBalance",
    "Sensor.WhiteBalanceWindow",
    "Sensor.LocalContrast",
    "Sensor.ToneMapping",
    "Sensor.TNF",
)


class VapixCamera:
    """Controls the sensor of the camera's first view, or the sensor that `channel` selects."""

    def __init__(self, http: CameraHttp) -> None:
        self._http = http
        self._channel = http.config.channel
        http.query_if_forbidden = COMPANION_QUERY
        self._snapshot_query: dict[str, str | int] = {}
        self._parameters: dict[str, VapixParameter] = {}
        self._serial = ""
        self._signature_names: list[str] = []
        self._signature = ""
        self._sensor = ""
        self._restriction_names: list[str] = []
        self._restrictions = ExposureRestrictions()

    def identify_device(self) -> Device:
        """Queries the Axis camera's parameters, selects the sensor and the snapshot options, and returns its `Device`.

        Raises `NotFoundError` for a wrong channel, and `NoControlsError` if it has no image control.
        """
        listing = self._fetch_parameters(IDENTIFICATION_GROUPS)
        self._check_serial_is_present(listing)
        first_view_source = listing.get("Image.I0.Source", "0")
        source = str(self._channel - 1) if self._channel else first_view_source
        if source == first_view_source:
            resolution = select_snapshot_resolution(listing)
            self._snapshot_query = {"resolution": resolution} if resolution else {}
        else:
            self._snapshot_query = {"camera": find_full_view_number(self._http, int(source) + 1)}
        sensor = f"ImageSource.I{source}"
        query = {"action": "listdefinitions", "listformat": "xmlschema", "group": sensor}
        definitions = parse_definitions(self._http.get(PARAMETERS_PATH, query))
        sensor_listing = self._fetch_parameters(sensor)
        if self._parameters and not sensor_listing:
            raise DeviceBusyError(f"The camera listed no parameter of {sensor}. If this lasts, restart it.")
        self._parameters = _select_parameters(sensor, definitions, sensor_listing)
        if self._parameters.keys().isdisjoint(IMAGE_CONTROLS):
            raise NoControlsError
        self._sensor = sensor
        self._signature_names = _list_present_names(sensor, SIGNATURE_NAMES, sensor_listing)
        self._restriction_names = _list_present_names(sensor, RESTRICTION_NAMES, sensor_listing)
        self._restrictions = parse_restrictions(sensor_listing, sensor, self._parameters)
        controls = {control: parameter.control for control, parameter in self._parameters.items()}
        self._serial = listing.get(SERIAL_PARAMETER, "")
        source_count = listing.get(SOURCE_COUNT_PARAMETER, "")
        firmware = listing.get("Properties.Firmware.Version", "unknown")
        return Device(
            model=listing.get("Brand.ProdFullName", "unknown model"),
            serial=format_device_id(self._serial, self._channel),
            firmware=firmware,
            controls=self._restrictions.restrict_controls(controls),
            mains_hz=parse_mains_hz(sensor_listing, sensor),
            channel_count=int(source_count) if source_count.isdecimal() else 1,
            untunable_reasons=self._restrictions.untunable_reasons,
            menu_entries=create_axis_entries(controls, firmware, sensor),
        )

    def capture_frame(self) -> BgrImage:
        """Requests a JPEG snapshot over VAPIX, and returns it as a BGR image at the working resolution."""
        return decode_snapshot(self._http.send(Call(SNAPSHOT_PATH, self._snapshot_query, is_frame=True)))

    def read_settings(self) -> Values:
        """Returns the current value of each control over VAPIX, and updates the digest that `get_signature` returns.

        Raises `UnreadableSettingsError` for a malformed value or a new exposure mode, and `CameraReplacedError` if the
        serial number has changed.
        """
        control_names = [parameter.name for parameter in self._parameters.values()]
        names = [*control_names, *self._signature_names, *self._restriction_names, SERIAL_PARAMETER]
        listing = self._fetch_parameters(",".join(names))
        try:
            values = {
                control: parameter.decode(listing[parameter.name]) for control, parameter in self._parameters.items()
            }
        except (KeyError, ValueError) as error:
            raise UnreadableSettingsError from error
        self._check_serial_is_present(listing)
        if listing.get(SERIAL_PARAMETER, "") != self._serial:
            raise CameraReplacedError
        self._restrictions.verify_current(parse_restrictions(listing, self._sensor, self._parameters))
        self._signature = compute_signature({name: listing.get(name) for name in self._signature_names})
        return values

    def get_signature(self) -> str:
        """Returns a digest of the untuned image fields in the latest reading, to detect a profile switch."""
        return self._signature

    def write_settings(self, values: Values) -> None:
        """Sends `values` in one VAPIX `param.cgi` update. Raises `SettingRefusedError` if one is invalid."""
        changes = {self._parameters[name].name: self._parameters[name].encode(value) for name, value in values.items()}
        try:
            response = self._http.get(PARAMETERS_PATH, {"action": "update", **changes}, is_write=True)
        except PasswordRefusedError:
            # A 401 may also mean missing rights. This read raises the same error if the password is the cause.
            self._fetch_parameters(",".join(changes))
            raise LoginRefusedError(
                f"{self._http.config.url} lets this account read its settings, but not change them. "
                "Give it operator rights."
            ) from None
        check_update_response(response)

    def close(self) -> None:
        """Does nothing, because this driver keeps no session on the camera."""

    def _check_serial_is_present(self, listing: dict[str, str]) -> None:
        """Raises `DeviceBusyError` if `listing` lacks the serial number, although the camera has reported one."""
        if self._serial and not listing.get(SERIAL_PARAMETER):
            raise DeviceBusyError("The camera did not report its serial number. If this lasts, restart it.")

    def _fetch_parameters(self, groups: str) -> dict[str, str]:
        """Returns the current value of each parameter in the comma-separated `groups`, by name."""
        response = self._http.get(PARAMETERS_PATH, {"action": "list", "group": groups})
        if not self._sensor:  # An identified camera has the API, so its HTML page is a transient fault.
            check_response_is_not_html(response)
        return parse_listing(response)


def _list_present_names(sensor: str, relative_names: tuple[str, ...], listing: dict[str, str]) -> list[str]:
    """Returns the full name of each of the `relative_names` of `sensor` that is in `listing`."""
    return [f"{sensor}.{name}" for name in relative_names if f"{sensor}.{name}" in listing]


def _select_parameters(
    sensor: str, definitions: dict[str, Element], sensor_listing: dict[str, str]
) -> dict[str, VapixParameter]:
    """Returns the preferred writable VAPIX parameter of each control that `sensor` has, by control name."""
    frames_per_s = 25 if "50" in sensor_listing.get(f"{sensor}.{MAINS_PARAMETERS[1]}", "") else 30
    parameters = {}
    for control, relative_names in PARAMETER_NAMES.items():
        for relative_name in reversed(relative_names):  # The preferred name comes last, and overwrites the others.
            name = f"{sensor}.{relative_name}"
            if name in definitions and (name in sensor_listing or control in IMAGE_CONTROLS):
                parameter = create_parameter(control, name, definitions[name], frames_per_s)
                if parameter:
                    parameters[control] = parameter
    return parameters
