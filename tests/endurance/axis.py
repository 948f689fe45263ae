"""Serves a `ToyCamera` on loopback with the Axis VAPIX API, and injects the faults named in its `conditions`."""

import base64
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from camtuner.cameras.base import CameraError
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.support import PASSWORD

SENSOR_PREFIX = "ImageSource.I0.Sensor."
PARAMETER_NAMES = {"brightness": "Brightness", "contrast": "Contrast", "colour": "ColorLevel", "sharpness": "Sharpness"}
BASIC_CREDENTIALS = base64.b64encode(f"operator:{PASSWORD}".encode()).decode()
AUTHENTICATION_OPTIONS = {"username": "operator", "password_env": "GATE_PASSWORD", "allow_basic_over_http": True}
"""The authentication keys of a camera's configuration entry for this server."""
DEFINITIONS_XML = (
    '<p><group name="ImageSource"><group name="I0"><group name="Sensor">'
    + "".join(f'<parameter name="{name}"><type><int/></type></parameter>' for name in PARAMETER_NAMES.values())
    + "</group></group></group></p>"
)
BAD_FRAMES = {
    "busy": lambda jpeg: (503, b"<error/>"),
    "html": lambda jpeg: (200, b"<html>Please wait</html>"),
    "cut": lambda jpeg: (200, jpeg[: len(jpeg) * 3 // 4] + b"\xff\xd9"),
}
"""For each snapshot fault, a function from the valid JPEG to the faulty (status code, body)."""


class VapixHandler(BaseHTTPRequestHandler):
    """Handles snapshot and parameter requests. A `CameraError` closes the connection without a response."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        """Waits while the camera is "hung", then sends the response to a VAPIX request. On `CameraError`, it closes the
        connection without a response.
        """
        camera = self.server.camera
        while "hung" in camera.conditions:
            time.sleep(0.05)
        query = dict(parse_qsl(urlsplit(self.path).query))
        try:
            status_code, body = self._route_request(camera, query)
        except CameraError:
            self.close_connection = True
            return
        with suppress(OSError):
            self.send_response(status_code)
            self.send_header("WWW-Authenticate", 'Basic realm="toy"')
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        """Suppresses the access log."""

    def _route_request(self, camera, query):
        """Dispatches a request to the snapshot, update or list handler, and returns the status code and body. Returns
        401 for a wrong login, and 404 for the video stream under the "no stream" fault.
        """
        if self.headers["Authorization"] != f"Basic {BASIC_CREDENTIALS}" or "new password" in camera.conditions:
            return 401, b""
        if "no stream" in camera.conditions and "video.cgi" in self.path:
            return 404, b""
        if "action" not in query:
            return self._handle_snapshot(camera)
        if query["action"] == "update":
            return self._handle_update(camera, query)
        return self._handle_list(camera, query["action"])

    def _handle_snapshot(self, camera):
        """Returns the status code and body for a snapshot request: 200 and a JPEG, unless the camera's conditions
        select a 403 or one of `BAD_FRAMES`.
        """
        if "forbids frames" in camera.conditions:
            return 403, b""
        jpeg = self.server.encode(camera)
        for fault_name, create_faulty_response in BAD_FRAMES.items():
            if fault_name in camera.conditions:
                return create_faulty_response(jpeg)
        return 200, jpeg

    def _handle_update(self, camera, query):
        """Writes the image settings in `query` to the camera, and returns (200, b"OK").

        Under the injected faults, it returns an error body without writing, or raises `CameraError` after deferring or
        applying the write.
        """
        if "refuses writes" in camera.conditions:
            return 200, b"# Error: Error setting it!"
        values = {
            control: int(query[SENSOR_PREFIX + name])
            for control, name in PARAMETER_NAMES.items()
            if SENSOR_PREFIX + name in query
        }
        if "late write" in camera.conditions and not camera.pending_values:
            camera.pending_values = values
            raise CameraError
        camera.write_settings(values)
        if "loses replies" in camera.conditions:
            raise CameraError
        return 200, b"OK"

    def _handle_list(self, camera, action):
        """Returns status 200 and a body with the parameter values if `action` is "list", and otherwise with the
        parameter definitions as XML.
        """
        settings = camera.read_settings()
        if action != "list":
            return 200, DEFINITIONS_XML.encode()
        lines = [f"{SENSOR_PREFIX}{PARAMETER_NAMES[control]}={value}" for control, value in settings.items()]
        lines += ["Brand.ProdFullName=Toy", f"Properties.System.SerialNumber={camera.serial}"]
        return 200, "\n".join(lines).encode()


def capture_jpeg(camera):
    """Captures a frame from `camera`, and returns it as JPEG bytes at quality 92."""
    return encode_jpeg(camera.capture_frame(), 92)


@contextmanager
def serve_axis_camera(camera, encode=capture_jpeg):
    """Serves `camera` with the VAPIX API on a background thread, and yields the server, which listens at `server.url`.
    Assigning to `server.camera` simulates a replaced camera.

    `encode` takes the camera and returns the body of a snapshot response.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), VapixHandler) as server:
        server.camera = camera
        server.encode = encode
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # Connection resets are expected when a test kills the daemon.
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield server
        finally:
            server.camera.conditions.discard("hung")
            server.shutdown()
