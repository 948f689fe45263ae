"""Emulates the image settings of Hikvision's ISAPI on a virtual camera, including those that exclude each other."""

import re
from typing import Any
from xml.etree import ElementTree

import flask

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.imaging.jpeg import encode_jpeg
from virtual_camera.camera import VirtualCamera
from virtual_camera.server.identity import FIRMWARE_VERSION, MODEL_NAME, get_serial_number
from virtual_camera.server.lockout import Lockout
from virtual_camera.server.login import DigestLogin

XML_PROLOG = '<?xml version="1.0" encoding="UTF-8"?>\n'
ROOT_ATTRIBUTES = 'version="2.0" xmlns="http://www.hikvision.com/ver20/XMLSchema"'
SHUTTER_VALUES = ("1/3", "1/6", "1/12", "1/25", "1/50", "1/100", "1/250", "1/500", "1/1000", "1/2000")
LEVEL_VALUES = range(101)
BOOLEAN_VALUES = ("true", "false")
MODE_VALUES = ("close", "open", "auto")
"""ISAPI's terms for off, on and automatic."""
FIELDS: dict[str, tuple[range | tuple[str, ...], str]] = {
    "WDR/mode": (MODE_VALUES, "close"),
    "WDR/WDRLevel": (LEVEL_VALUES, "41"),
    "BLC/enabled": (BOOLEAN_VALUES, "true"),
    "HLC/enabled": (BOOLEAN_VALUES, "false"),
    "Shutter/ShutterLevel": (SHUTTER_VALUES, "1/6"),
    "Gain/GainLevel": (LEVEL_VALUES, "100"),
    "NoiseReduce/GeneralMode/generalLevel": (LEVEL_VALUES, "50"),
    "Dehaze/DehazeMode": (MODE_VALUES, "close"),
    "Color/brightnessLevel": (LEVEL_VALUES, "50"),
    "Color/contrastLevel": (LEVEL_VALUES, "50"),
    "Color/saturationLevel": (LEVEL_VALUES, "50"),
    "Sharpness/SharpnessLevel": (LEVEL_VALUES, "50"),
}
"""The allowed values and the factory value of each setting, by its element path under `ImageChannel`."""
IMAGE_CONTROL_PATHS = [path for path in FIELDS if path.startswith(("Color", "Sharpness"))]
"""The element paths of the image controls, in the order of the fields of `ImageAdjustment`."""


class HikvisionDevice:
    """Serves ISAPI for `camera`. If `login` is None, requests need no authentication."""

    def __init__(self, camera: VirtualCamera, login: DigestLogin | None = None) -> None:
        """Creates the Hikvision emulator for `camera`, with factory settings and no failed logins."""
        self.camera = camera
        self.login = login
        self.lockout = Lockout()
        self.requires_section_writes = False
        """Whether a PUT is accepted only at the URL of one section, such as `.../Color`, as on some models."""
        self.current_settings = {path: factory_value for path, (_, factory_value) in FIELDS.items()}
        """The value of each setting, by its path in `FIELDS`."""

    def register_routes(self, app: flask.Flask) -> None:
        """Adds the ISAPI routes to `app`, and authenticates all of its requests."""
        image_path = "/ISAPI/Image/channels/1"
        app.before_request(lambda: self.lockout.authenticate_request(self.login))
        app.add_url_rule("/ISAPI/System/deviceInfo", "information", self._serve_device_information)
        app.add_url_rule("/ISAPI/Streaming/channels/101/picture", "snapshot", self._serve_snapshot)
        app.add_url_rule(f"{image_path}/capabilities", "capabilities", self._serve_capabilities)
        app.add_url_rule(image_path, "image", self._handle_settings_request, methods=["GET", "PUT"])
        app.add_url_rule(f"{image_path}/<section>", "image", self._handle_settings_request, methods=["GET", "PUT"])

    def apply_settings(self, changes: dict[str, str]) -> None:
        """Stores `changes` without validation, and applies all settings to the camera."""
        settings = self.current_settings | changes
        self.current_settings = settings
        self.camera.settings = ImageAdjustment._make(int(settings[path]) for path in IMAGE_CONTROL_PATHS)
        exposure_changes: dict[str, Any] = {
            "shutter_s": parse_shutter_s(settings["Shutter/ShutterLevel"]),
            "gain": int(settings["Gain/GainLevel"]),
            "wdr": settings["WDR/mode"] == "open",
            "defog": settings["Dehaze/DehazeMode"] == "open",
            "denoise": int(settings["NoiseReduce/GeneralMode/generalLevel"]),
        }
        if self.camera.exposure:
            self.camera.set_exposure(self.camera.exposure._replace(**exposure_changes))

    def _serve_snapshot(self) -> flask.Response:
        """Captures the virtual camera's current frame, and returns it as a JPEG response."""
        return flask.Response(encode_jpeg(self.camera.capture(), 80), mimetype="image/jpeg")

    def _serve_device_information(self) -> flask.Response:
        """Returns ISAPI's `DeviceInfo` XML response: the model, serial number, firmware version and device type."""
        fields = {
            "model": MODEL_NAME,
            "serialNumber": get_serial_number(),
            "firmwareVersion": FIRMWARE_VERSION,
            "deviceType": "IPCamera",
        }
        return _create_xml_response("DeviceInfo", "".join(f"<{name}>{text}</{name}>" for name, text in fields.items()))

    def _serve_capabilities(self) -> flask.Response:
        """Returns all image settings, with the allowed values of each as XML attributes."""
        return _create_xml_response("ImageChannel", self._format_settings("", with_limits=True))

    def _format_settings(self, prefix: str, with_limits: bool = False) -> str:
        """Returns the XML elements of the settings whose path starts with `prefix`, or "" if there are none.

        If `with_limits` is true, each setting has attributes that state its allowed values.
        """
        relative_paths = [path.removeprefix(prefix) for path in FIELDS if path.startswith(prefix)]
        child_names = dict.fromkeys(path.split("/")[0] for path in relative_paths)
        xml = ""
        for name in child_names:
            path = prefix + name
            attributes = ""
            if path in FIELDS:
                content = self.current_settings[path]
                if with_limits:
                    attributes = _format_limit_attributes(path)
            else:
                content = "\n" + self._format_settings(f"{path}/", with_limits)
            xml += f"<{name}{attributes}>{content}</{name}>\n"
        return xml

    def _handle_settings_request(self, section: str = "") -> flask.Response:
        """Reads (GET) or writes (PUT) the ISAPI image settings of `section`, such as "Color", or all if it is empty.

        An unsupported section, invalid XML or values, or a WDR conflict gets an error status document and changes
        nothing.
        """
        prefix = f"{section}/" if section else ""
        if not self._format_settings(prefix):
            return _create_status_response(4, "notSupport", 403)
        if flask.request.method == "GET":
            return _create_xml_response(section or "ImageChannel", self._format_settings(prefix))

        body = flask.request.get_data(as_text=True)
        if self.requires_section_writes and not section:
            return _create_status_response(4, "notSupport", 403)
        try:
            root = ElementTree.fromstring(body)
        except ElementTree.ParseError:
            return _create_status_response(5, "badXmlFormat", 400)
        requested_settings = dict(self.current_settings)
        for path in FIELDS:
            if path.startswith(prefix):
                any_namespace_path = re.sub(r"(\w+)", r"{*}\1", path.removeprefix(prefix))
                requested_settings[path] = root.findtext(any_namespace_path, requested_settings[path])
        if "<ns0:" in body or not all(_is_allowed_value(path, text) for path, text in requested_settings.items()):
            return _create_status_response(6, "badXmlContent", 400)
        if conflict_code := self._find_wdr_conflict(requested_settings):
            return _create_status_response(4, conflict_code, 403)
        self.apply_settings(requested_settings)
        return _create_status_response(1, "ok", 200)

    def _find_wdr_conflict(self, requested_settings: dict[str, str]) -> str | None:
        """Returns the `subStatusCode` of a conflict between WDR and BLC or HLC, or None if there is no conflict.

        WDR excludes backlight compensation (BLC) and highlight compensation (HLC). One request cannot turn one off
        and the other on: an earlier request must have turned off the conflicting feature.
        """
        was_wdr_on = self.current_settings["WDR/mode"] != "close"
        is_wdr_requested = requested_settings["WDR/mode"] != "close"
        for feature in ("BLC", "HLC"):
            was_feature_on = self.current_settings[f"{feature}/enabled"] == "true"
            is_feature_requested = requested_settings[f"{feature}/enabled"] == "true"
            is_wdr_blocked = is_wdr_requested and (was_feature_on or is_feature_requested)
            is_feature_blocked = is_feature_requested and was_wdr_on
            if is_wdr_blocked or is_feature_blocked:
                return "WDRNotDisable" if was_wdr_on else f"{feature}NotDisable"
        return None


def _is_allowed_value(path: str, text: str) -> bool:
    """Returns whether the setting at `path` in `FIELDS` accepts the value `text`."""
    allowed_values, _ = FIELDS[path]
    return text in map(str, allowed_values)


def _format_limit_attributes(path: str) -> str:
    """Returns the XML attributes that state the range or the options of the setting at `path` in `FIELDS`."""
    allowed_values, _ = FIELDS[path]
    if isinstance(allowed_values, range):
        return ' min="0" max="100"'
    return f' opt="{",".join(allowed_values)}"'


def _create_xml_response(root_name: str, content: str, http_status: int = 200) -> flask.Response:
    """Returns a Flask XML response with `content` inside the root element `root_name`, in Hikvision's namespace."""
    document = f"{XML_PROLOG}<{root_name} {ROOT_ATTRIBUTES}>\n{content}</{root_name}>\n"
    return flask.Response(document, http_status, mimetype="application/xml")


def _create_status_response(status_code: int, sub_status_code: str, http_status: int) -> flask.Response:
    """Returns ISAPI's `ResponseStatus` document, which reports the success or the failure of a request."""
    content = f"<statusCode>{status_code}</statusCode><subStatusCode>{sub_status_code}</subStatusCode>"
    return _create_xml_response("ResponseStatus", content, http_status)
