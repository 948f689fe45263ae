"""Creates the Flask applications that serve a virtual camera through each vendor's HTTP API."""

from functools import partial
from urllib.parse import parse_qsl

import flask

from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.images import resize_image
from camtuner.core.imaging.jpeg import encode_jpeg
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.auto_exposure import NoFrameError
from virtual_camera.server import parameters
from virtual_camera.server.dahua import DahuaDevice
from virtual_camera.server.hikvision import HikvisionDevice
from virtual_camera.server.identity import identity_blueprint
from virtual_camera.server.login import DigestLogin
from virtual_camera.server.onvif import SNAPSHOT_PATH, OnvifDevice
from virtual_camera.server.pan_tilt_api import handle_vapix_ptz_request
from virtual_camera.server.profiles_api import EmulatedDevice
from virtual_camera.server.reolink import ReolinkDevice
from virtual_camera.server.scene_api import create_scene_blueprint

DEFAULT_COMPRESSION = 20
"""The VAPIX compression level of a snapshot, from 0 to 100. The JPEG quality is 100 minus this level."""
VENDOR_DEVICE_TYPES: dict[str, type[HikvisionDevice | DahuaDevice | ReolinkDevice]] = {
    "hikvision": HikvisionDevice,
    "dahua": DahuaDevice,
    "reolink": ReolinkDevice,
}
"""The emulator class of each vendor whose API is neither VAPIX nor ONVIF."""


def create_vendor_app(vendor: str, camera: VirtualCamera, login: DigestLogin | None = None) -> flask.Flask:
    """Returns the application that serves `camera` through the API of `vendor`. See `create_app_and_device`."""
    app, _ = create_app_and_device(vendor, camera, login)
    return app


def create_app_and_device(
    vendor: str, camera: VirtualCamera, login: DigestLogin | None = None
) -> tuple[flask.Flask, EmulatedDevice]:
    """Returns the application that serves `camera` through the API of `vendor`, and the device with its settings.

    `vendor` is a key of `VENDOR_DEVICE_TYPES` or "onvif". Any other value selects VAPIX.
    """
    if vendor in VENDOR_DEVICE_TYPES:
        device = VENDOR_DEVICE_TYPES[vendor](camera, login)
        return _create_device_app(device), device
    if vendor == "onvif":
        onvif_device = OnvifDevice(camera, login)
        return create_onvif_app(onvif_device), onvif_device
    return create_vapix_app(camera, login), camera


def _create_device_app(device: HikvisionDevice | DahuaDevice | ReolinkDevice) -> flask.Flask:
    """Returns a Flask application with `/vc/scene` and the routes of a Hikvision, Dahua or Reolink emulator.

    The device authenticates requests itself, so that it can count failed logins. On a Reolink with a login, the `/vc/`
    routes require HTTP Digest.
    """
    app = _create_base_app(device.camera, None)
    if isinstance(device, ReolinkDevice) and device.login:
        login = device.login

        @app.before_request
        def authenticate_blueprint_request() -> flask.Response | None:
            """Requires HTTP Digest for the `/vc/` routes, which Reolink's session tokens do not cover."""
            return login.authenticate_request() if flask.request.blueprint else None

    device.register_routes(app)
    return app


def create_vapix_app(camera: VirtualCamera, login: DigestLogin | None = None) -> flask.Flask:
    """Returns the application that serves `camera` through VAPIX, the API of Axis cameras."""
    app = _create_base_app(camera, login)
    app.register_blueprint(identity_blueprint)
    if camera.mount:
        app.add_url_rule("/axis-cgi/com/ptz.cgi", "ptz", partial(handle_vapix_ptz_request, camera.mount))

    @app.route("/axis-cgi/param.cgi", methods=["GET", "POST"])
    def handle_parameter_request() -> flask.Response:
        """Handles VAPIX `param.cgi`: lists, describes (as XML) or updates camera parameters, according to `action`.

        Any other action gets an error line.
        """
        # The body is parsed here because some clients send a form with the content type of plain text.
        form_fields = parse_qsl(flask.request.get_data(as_text=True), keep_blank_values=True)
        query = flask.request.args.to_dict() | dict(form_fields)
        query.pop("Axis-Orig-Sw", None)
        action = query.pop("action", "")
        groups = query.get("group", "root")
        if action == "listdefinitions":
            return flask.Response(parameters.format_definitions(camera, groups), content_type="text/xml")
        if action == "list":
            return _create_text_response(parameters.format_parameter_list(camera, groups))
        if action == "update":
            return _create_text_response(parameters.update_parameters(camera, query))
        return _create_text_response("# Error: Invalid action\n")

    @app.get("/axis-cgi/jpg/image.cgi", endpoint="snapshot")
    def serve_snapshot() -> flask.Response:
        """Returns a JPEG at the requested resolution and compression, or HTTP 400 if an argument is unsupported."""
        query = flask.request.args
        resolutions = parameters.list_resolutions(camera)
        resolution = query.get("resolution", resolutions[0])
        compression = query.get("compression", DEFAULT_COMPRESSION, int)
        if resolution not in resolutions or not 0 <= compression <= 100 or query.get("camera", "1") != "1":
            message = f"Use camera 1, a compression of 0 to 100, and a resolution of {' or '.join(resolutions)}.\n"
            return _create_text_response(message, 400)
        width_px, height_px = map(int, resolution.split("x"))
        image = resize_image(camera.capture(), width_px, height_px)
        return flask.Response(encode_jpeg(image, 100 - compression), mimetype="image/jpeg")

    return app


def create_onvif_app(device: OnvifDevice) -> flask.Flask:
    """Returns the application that serves the SOAP services and the snapshots of `device`."""
    app = _create_base_app(device.camera, device.login)
    app.add_url_rule("/onvif/<service>_service", "soap", device.handle_request, methods=["POST"])

    @app.get(SNAPSHOT_PATH, endpoint="snapshot")
    def serve_snapshot() -> flask.Response:
        """Captures the virtual camera's current frame, and returns it as a JPEG response."""
        return flask.Response(encode_jpeg(device.camera.capture(), 100 - DEFAULT_COMPRESSION), mimetype="image/jpeg")

    return app


def _create_base_app(camera: VirtualCamera, login: DigestLogin | None) -> flask.Flask:
    """Returns an application with `/vc/scene`, the error handlers and, if `login` is given, HTTP Digest."""
    app = flask.Flask(__name__)
    app.register_blueprint(create_scene_blueprint(camera))

    @app.before_request
    def authenticate_request() -> flask.Response | None:
        """Returns a Digest challenge, or None to accept. SOAP is exempt, since it may carry a WS-Security token."""
        if login and flask.request.endpoint != "soap":
            return login.authenticate_request()
        return None

    @app.errorhandler(NoFrameError)
    def handle_missing_frame(error: NoFrameError) -> flask.Response:
        """Returns HTTP 503 with the text of the `NoFrameError`, which is raised while the sensor switches WDR."""
        return _create_text_response(f"{error}\n", 503)

    @app.errorhandler(CamtunerError)
    def handle_unreadable_footage(error: CamtunerError) -> flask.Response:
        """Logs a `CamtunerError`, and returns HTTP 503 with the text that the footage cannot be read."""
        app.logger.error("%s", error)
        return _create_text_response("The footage cannot be read.\n", 503)

    return app


def _create_text_response(body: str, status: int = 200) -> flask.Response:
    """Returns a Flask `text/plain` response with `body` and the HTTP `status`."""
    return flask.Response(body, status, mimetype="text/plain")
