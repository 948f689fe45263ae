"""Emulates Dahua's CGI API on a virtual camera.

Each profile has its own settings, and the shutter and gain limits apply only in one exposure mode.
"""

import re

import flask

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.jpeg import encode_jpeg
from virtual_camera.camera import VirtualCamera
from virtual_camera.day_night.selection import NIGHT_EXPOSURE_TIME_S
from virtual_camera.imaging.sensor import Exposure
from virtual_camera.server.identity import FIRMWARE_VERSION, MODEL_NAME, get_serial_number
from virtual_camera.server.lockout import Lockout
from virtual_camera.server.login import DigestLogin

FACTORY_SETTINGS = {
    "VideoColor": {"Brightness": "50", "Contrast": "50", "Saturation": "50"},
    "VideoInSharpness": {"Sharpness": "50"},
    "VideoInExposure": {
        "Mode": "0",
        "Value1": "0",
        "Value2": "40",
        "GainMin": "0",
        "GainMax": "100",
        "Compensation": "50",
        "AntiFlicker": "0",
    },
    "VideoInBacklight": {"Mode": "Off"},
    "VideoInDefog": {"Mode": "Off"},
    "VideoInDenoise": {"3DAutoType.AutoLevel": "50"},
}
"""The initial values of each profile, by configuration table and field name."""
DAY_PROFILE_INDEX = 0
NIGHT_PROFILE_INDEX = 1
PROFILE_COUNT = 3
FIXED_PROFILE_MODE = "0"
"""The value of `VideoInMode[0].Mode` in which the profile in `Config[0]` is always active."""
AUTOMATIC_PROFILE_MODE = "2"
"""The value of `VideoInMode[0].Mode` in which the lighting selects the day or the night profile."""
LIMITED_EXPOSURE_MODE = "4"
"""The `Mode` of `VideoInExposure` in which `Value2` (the shutter limit, in milliseconds) and `GainMax` apply."""
AUTOMATIC_SHUTTER_LIMIT_S = 1 / 6
"""The shutter limit in every other exposure mode."""


class DahuaDevice:
    """Serves Dahua's CGI API for `camera`. If `login` is None, requests need no authentication."""

    def __init__(self, camera: VirtualCamera, login: DigestLogin | None = None) -> None:
        """Creates the Dahua emulator for `camera`, with factory settings and no failed logins."""
        self.camera = camera
        self.login = login
        self.lockout = Lockout()
        self.current_settings = _create_factory_settings()
        """The value of each configuration key, such as `VideoColor[0][1].Brightness`."""
        self.lighting_profile_index: int | None = None
        """The profile that `DayNightProfiles` selected. If None, each write and snapshot selects one by the weather."""

    def register_routes(self, app: flask.Flask) -> None:
        """Adds the CGI routes to `app`, and authenticates all of its requests."""
        app.before_request(lambda: self.lockout.authenticate_request(self.login))
        app.add_url_rule("/cgi-bin/magicBox.cgi", "information", self._serve_device_information)
        app.add_url_rule("/cgi-bin/configManager.cgi", "settings", self._handle_config_request)
        app.add_url_rule("/cgi-bin/snapshot.cgi", "snapshot", self._serve_snapshot)

    def get_active_profile_index(self) -> int:
        """Returns the index of the profile in effect. The API does not report it while the lighting selects it."""
        if self.current_settings["VideoInMode[0].Mode"] == FIXED_PROFILE_MODE:
            return int(self.current_settings["VideoInMode[0].Config[0]"])
        if self.lighting_profile_index is not None:
            return self.lighting_profile_index
        is_night = self.camera.weather.required_exposure_s > NIGHT_EXPOSURE_TIME_S
        return NIGHT_PROFILE_INDEX if is_night else DAY_PROFILE_INDEX

    def apply_settings(self, changes: dict[str, str]) -> None:
        """Stores `changes` without validation, and applies the active profile's settings to the camera."""
        settings = self.current_settings | changes
        self.current_settings = settings
        profile_index = self.get_active_profile_index()

        def read_table(table: str) -> dict[str, str]:
            """Returns the active profile's values in the configuration table named `table`, by field name."""
            return {name: settings[f"{table}[0][{profile_index}].{name}"] for name in FACTORY_SETTINGS[table]}

        image_fields = read_table("VideoColor") | read_table("VideoInSharpness")
        self.camera.settings = ImageAdjustment._make(map(int, image_fields.values()))

        exposure_fields = read_table("VideoInExposure")
        if exposure_fields["Mode"] == LIMITED_EXPOSURE_MODE:
            shutter_s = max(float(exposure_fields["Value2"]), 0.1) / 1000
            gain = int(exposure_fields["GainMax"])
        else:
            shutter_s = AUTOMATIC_SHUTTER_LIMIT_S
            gain = 100
        compensation = int(exposure_fields["Compensation"])
        defog_mode = read_table("VideoInDefog")["Mode"]
        is_wdr_on = read_table("VideoInBacklight")["Mode"] == "WideDynamic" and defog_mode == "Off"
        is_defog_on = defog_mode == "Manul"  # This is the spelling in Dahua's API.
        if self.camera.exposure:
            denoise = int(read_table("VideoInDenoise")["3DAutoType.AutoLevel"])
            self.camera.set_exposure(Exposure(shutter_s, gain, compensation, is_wdr_on, is_defog_on, denoise))

    def _serve_snapshot(self) -> flask.Response:
        """Applies the active profile and returns the current frame as a JPEG, or HTTP 400 unless `channel` is 1."""
        if flask.request.args.get("channel", "1") != "1":
            return _create_text_response(["Error", "Bad Request!"], 400)
        self.apply_settings({})  # The weather may have selected another profile since the last write.
        return flask.Response(encode_jpeg(self.camera.capture(), 80), mimetype="image/jpeg")

    def _serve_device_information(self) -> flask.Response:
        """Returns the serial number, model or firmware version as text, by the request's `action`, or else HTTP 501."""
        lines_by_action = {
            "getSerialNo": f"sn={get_serial_number()}",
            "getDeviceType": f"type={MODEL_NAME}",
            "getSoftwareVersion": f"version={FIRMWARE_VERSION}",
        }
        line = lines_by_action.get(flask.request.args.get("action", ""))
        if not line:
            return _create_text_response(["Error", "Not Implemented!"], 501)
        return _create_text_response([line])

    def _handle_config_request(self) -> flask.Response:
        """Lists a Dahua configuration table if `action` is `getConfig`, and otherwise writes the query's values.

        A write replies "OK", or changes nothing and replies HTTP 400 if any key or value is invalid.
        """
        query = flask.request.args.to_dict()
        if query.pop("action", "") == "getConfig":
            table = query.get("name", "")
            lines = [
                f"table.{key}={value}" for key, value in self.current_settings.items() if key.startswith(f"{table}[")
            ]
            return _create_text_response(lines or [f"Error: Error -1 getting param in name={table}"])
        if not all(key in self.current_settings and self._is_valid_value(key, value) for key, value in query.items()):
            return _create_text_response(["Error", "Bad Request!"], 400)
        changes = {key: f"{float(value):.6f}" if ".Value" in key else value for key, value in query.items()}
        self.apply_settings(changes)
        return _create_text_response(["OK"])

    def _is_valid_value(self, key: str, value: str) -> bool:
        """Returns whether `key` accepts `value`. A text field accepts any alphabetic value, even an unknown mode."""
        if ".Value" in key:
            return bool(re.fullmatch(r"\d{1,4}(\.\d{1,6})?", value))
        if "Config" in key:
            return value in map(str, range(PROFILE_COUNT))
        if self.current_settings[key].isdecimal():
            return value in map(str, range(101))
        return value.isalpha()


def _create_factory_settings() -> dict[str, str]:
    """Returns the initial value of every configuration key, for all profiles."""
    settings = {}
    for table, fields in FACTORY_SETTINGS.items():
        for profile_index in range(PROFILE_COUNT):
            for name, value in fields.items():
                settings[f"{table}[0][{profile_index}].{name}"] = value
    settings["VideoInMode[0].Mode"] = AUTOMATIC_PROFILE_MODE
    settings["VideoInMode[0].Config[0]"] = "0"
    settings["VideoInMode[0].Config[1]"] = "1"
    return settings


def _create_text_response(lines: list[str], status: int = 200) -> flask.Response:
    """Returns a Flask `text/plain` response with the HTTP `status`, in which each of `lines` ends with CRLF."""
    return flask.Response("".join(f"{line}\r\n" for line in lines), status, mimetype="text/plain")
