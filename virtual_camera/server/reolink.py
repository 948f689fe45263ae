"""Emulates Reolink's JSON API on a virtual camera.

A login takes one of a few sessions. A write replaces a whole settings object, and the shutter and gain limits apply
only in certain exposure modes.
"""

import json
import secrets
import time
from copy import deepcopy
from typing import Any

import flask

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.jpeg import encode_jpeg
from virtual_camera.camera import VirtualCamera
from virtual_camera.server.identity import FIRMWARE_VERSION, MODEL_NAME, get_serial_number
from virtual_camera.server.lockout import Lockout
from virtual_camera.server.login import DigestLogin

JsonObject = dict[str, Any]

IMAGE_CONTROL_KEYS = ("bright", "contrast", "saturation", "sharpen")
"""The keys of the image controls in the `Image` object, in the order of the fields of `ImageAdjustment`."""
BYTE_RANGE = {"min": 0, "max": 255}
FACTORY_SETTINGS: JsonObject = {
    "Image": {"channel": 0, "hue": 128} | dict.fromkeys(IMAGE_CONTROL_KEYS, 128),
    "Isp": {
        "channel": 0,
        "antiFlicker": "Off",
        "backLight": "Off",
        "dayNight": "Auto",
        "mirroring": 0,
        "exposure": "Auto",
        "gain": {"min": 1, "max": 62},
        "shutter": {"min": 0, "max": 125},
    },
}
"""The initial content of each settings object. Shutter times are in milliseconds."""
ALLOWED_VALUES: JsonObject = {
    "Image": dict.fromkeys((*IMAGE_CONTROL_KEYS, "hue"), BYTE_RANGE),
    "Isp": {
        "backLight": ["Off", "BackLightControl", "DynamicRangeControl"],
        "exposure": ["Auto", "LowNoise", "Anti-Smearing", "Manual"],
        "gain": {"min": 1, "max": 100},
        "shutter": {"min": 0, "max": 125},
    },
}
"""The options or the range of each validated setting, by object name and key."""

# Values of `rspCode` in the reply to a failed command.
INVALID_VALUE_CODE = -4
TOO_MANY_SESSIONS_CODE = -5
LOGIN_REQUIRED_CODE = -6
LOGIN_FAILED_CODE = -7
UNSUPPORTED_COMMAND_CODE = -9
LOCKED_OUT_CODE = -506

MAX_SESSION_COUNT = 4
SESSION_LEASE_S = 3600
AUTOMATIC_SHUTTER_LIMIT_S = 1 / 6
"""The shutter limit in the exposure modes that ignore the configured one."""


class _CommandError(Exception):
    """A command failed. The only argument is the `rspCode` to reply with."""


class ReolinkDevice:
    """Serves Reolink's JSON API for `camera`. If `login` is None, it accepts any username and password."""

    def __init__(self, camera: VirtualCamera, login: DigestLogin | None = None) -> None:
        """Creates the Reolink emulator for `camera`, with factory settings, no sessions and no failed logins."""
        self.camera = camera
        self.login = login
        self.lockout = Lockout()
        self.current_settings = deepcopy(FACTORY_SETTINGS)
        """The settings objects `Image` and `Isp`, by name."""
        self.sessions: dict[str, float] = {}
        """The monotonic time at which each session's lease expires, in seconds, by token."""

    def register_routes(self, app: flask.Flask) -> None:
        """Adds `api.cgi` to `app`: POST runs commands, and GET returns a snapshot."""
        app.add_url_rule("/cgi-bin/api.cgi", "api", self._handle_command_request, methods=["POST"])
        app.add_url_rule("/cgi-bin/api.cgi", "snapshot", self._serve_snapshot)

    def apply_settings(self, changes: JsonObject) -> None:
        """Stores the whole settings objects in `changes` without validation, and applies all settings to the camera."""
        self.current_settings |= changes
        image_settings = self.current_settings["Image"]
        isp_settings = self.current_settings["Isp"]
        self.camera.settings = ImageAdjustment._make(round(image_settings[key] / 2.55) for key in IMAGE_CONTROL_KEYS)
        exposure_mode = isp_settings["exposure"]
        shutter_s = AUTOMATIC_SHUTTER_LIMIT_S
        if exposure_mode in ("Anti-Smearing", "Manual"):
            shutter_s = max(isp_settings["shutter"]["max"], 0.1) / 1000
        gain = 100
        if exposure_mode in ("LowNoise", "Manual"):
            gain = isp_settings["gain"]["max"]
        if exposure := self.camera.exposure:
            is_wdr_on = isp_settings["backLight"] == "DynamicRangeControl"
            self.camera.set_exposure(exposure._replace(shutter_s=shutter_s, gain=gain, wdr=is_wdr_on))

    def _serve_snapshot(self) -> flask.Response:
        """Returns the current frame as a JPEG, or a JSON login error if the request has no valid session token."""
        if not self._has_valid_session():
            return _create_response([_create_error_reply("Snap", LOGIN_REQUIRED_CODE)])
        return flask.Response(encode_jpeg(self.camera.capture(), 80), mimetype="image/jpeg")

    def _handle_command_request(self) -> flask.Response:
        """Runs each command in the request's JSON list, and returns a list with a result or an error for each."""
        request_body = flask.request.get_json(force=True, silent=True)
        calls = request_body if isinstance(request_body, list) else [{}]
        replies = []
        for call in calls:
            command = str(call.get("cmd")) if isinstance(call, dict) else "Unknown"
            try:
                result = self._execute_command(command, call.get("param", {}), call.get("action"))
                replies.append({"cmd": command, "code": 0, **result})
            except _CommandError as error:
                replies.append(_create_error_reply(command, error.args[0]))
            except (KeyError, TypeError, AttributeError):
                replies.append(_create_error_reply(command, INVALID_VALUE_CODE))
        return _create_response(replies)

    def _execute_command(self, command: str, parameters: JsonObject, action: object) -> JsonObject:
        """Runs one API command and returns the fields of its reply. Raises `_CommandError` if it fails.

        If `action` is truthy, the reply to a read of settings also has their allowed and factory values.
        """
        if command == "Login":
            token = self._create_session(parameters["User"])
            return {"value": {"Token": {"name": token, "leaseTime": SESSION_LEASE_S}}}
        if not self._has_valid_session():
            raise _CommandError(LOGIN_REQUIRED_CODE)
        if command == "GetDevInfo":
            device_information = {
                "model": MODEL_NAME,
                "firmVer": FIRMWARE_VERSION,
                "serial": "0" * 14,
                "channelNum": 1,
                "type": "IPC",
            }
            return {"value": {"DevInfo": device_information}}
        if command == "GetLocalLink":
            mac_address = bytes.fromhex(get_serial_number()).hex(":")
            return {"value": {"LocalLink": {"mac": mac_address}}}

        object_name = command[3:]
        if object_name in FACTORY_SETTINGS and command.startswith("Get"):
            if parameters["channel"] != 0:
                raise _CommandError(INVALID_VALUE_CODE)
            result = {"value": {object_name: self.current_settings[object_name]}}
            if action:
                result["range"] = {object_name: ALLOWED_VALUES[object_name]}
                result["initial"] = {object_name: FACTORY_SETTINGS[object_name]}
            return result
        if object_name in FACTORY_SETTINGS and command.startswith("Set"):
            self._write_settings_object(object_name, parameters[object_name])
        elif command == "Logout":
            del self.sessions[flask.request.args["token"]]
        else:
            raise _CommandError(UNSUPPORTED_COMMAND_CODE)
        return {"value": {"rspCode": 200}}

    def _write_settings_object(self, object_name: str, values: JsonObject) -> None:
        """Replaces the `Image` or `Isp` settings with `values`. A key that is omitted returns to its factory value.

        Raises `_CommandError` if a value is not allowed.
        """
        requested_settings = deepcopy(FACTORY_SETTINGS[object_name]) | values
        for key, allowed_values in ALLOWED_VALUES[object_name].items():
            value = requested_settings[key]
            has_expected_type = isinstance(value, type(FACTORY_SETTINGS[object_name][key]))
            if not (has_expected_type and _is_allowed_value(value, allowed_values)):
                raise _CommandError(INVALID_VALUE_CODE)
        self.apply_settings({object_name: requested_settings})

    def _create_session(self, credentials: JsonObject) -> str:
        """Logs a client in, and returns the token of a new session. Expired sessions are removed.

        Raises `_CommandError` if the client is locked out, `credentials` are wrong (which counts as a failed login), or
        all sessions are in use.
        """
        if self.lockout.is_locked:
            raise _CommandError(LOCKED_OUT_CODE)
        if self.login and not self.login.matches_credentials(credentials["userName"], credentials["password"]):
            self.lockout.record_failure()
            raise _CommandError(LOGIN_FAILED_CODE)
        self.sessions = {token: expiry_s for token, expiry_s in self.sessions.items() if time.monotonic() < expiry_s}
        if len(self.sessions) >= MAX_SESSION_COUNT:
            raise _CommandError(TOO_MANY_SESSIONS_CODE)
        new_token = secrets.token_hex(8)
        self.sessions[new_token] = time.monotonic() + SESSION_LEASE_S
        return new_token

    def _has_valid_session(self) -> bool:
        """Returns whether the `token` of the current request belongs to a session that has not expired."""
        token = flask.request.args.get("token", "")
        return time.monotonic() < self.sessions.get(token, 0)


def _is_allowed_value(value: Any, allowed_values: Any) -> bool:
    """Returns whether `value` is in `allowed_values`, which is a list of options or a `min`/`max` range.

    If `value` is an object, such as the shutter's limits, it must have an ordered `min` and `max` in the range.
    """
    if isinstance(allowed_values, list):
        return value in allowed_values
    allowed_range = range(allowed_values["min"], allowed_values["max"] + 1)
    if not isinstance(value, dict):
        return value in allowed_range
    return value.get("min") in allowed_range and value.get("max") in range(int(value["min"]), allowed_range.stop)


def _create_error_reply(command: str, error_code: int) -> JsonObject:
    """Returns the JSON object in which Reolink's API reports that `command` failed with `error_code`."""
    detail = "please login first" if error_code == LOGIN_REQUIRED_CODE else "failed"
    return {"cmd": command, "code": 1, "error": {"detail": detail, "rspCode": error_code}}


def _create_response(replies: list[JsonObject]) -> flask.Response:
    """Returns `replies` as JSON with the content type of HTML. "<" is escaped, so that a browser finds no markup."""
    return flask.Response(json.dumps(replies).replace("<", "\\u003c"), mimetype="text/html")
