"""Loopback devices that count rejected logins, and whose responses a test can delay."""

import hashlib
import itertools
import json
import re
import socketserver
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from werkzeug.http import parse_dict_header

from tests.support import PASSWORD
from virtual_camera.server.login import DigestLogin

IDENTITY_PATH = "/ISAPI/System/deviceInfo"
GATE_TIMEOUT_S = 60
DROP_CONNECTION = 0
"""A pseudo-status with which the device closes the connection without a response."""
SOAP_ENVELOPE = '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"><s:Body>{}</s:Body></s:Envelope>'


class LoginDevice:
    """Serves Digest over HTTP and RTSP, ONVIF tokens and Reolink's `Login`, with one count for all of them."""

    def __init__(self, serial_number="SN-73"):
        """Creates a device with `serial_number` that accepts `PASSWORD`. Its first server starts in `__enter__`."""
        self.serial_number = serial_number
        self.password = PASSWORD
        self.rejected_paths = []
        self.accepted_paths = []
        self.anonymous_paths = []
        self.forbidden_paths = set()
        self.rejection_statuses = itertools.repeat(401)
        """The HTTP statuses for successive rejected Digest logins."""
        self.outage_status = None
        """If set, it is the HTTP status for each valid Digest login."""
        self.nonce = "first"
        self.has_rotating_nonce = False
        self.reports_stale = False
        self.is_onvif_digest_only = False
        self.rejection_gate = create_open_gate()
        """While this event is clear, it blocks the responses to rejected logins."""
        self.slow_path_gate = create_open_gate()
        """While this event is clear, it blocks the responses for paths that start with /slow."""
        self.response_gate = create_open_gate()
        """While this event is clear, it blocks every HTTP request before its login is checked."""
        self._nonce_numbers = itertools.count()
        self._stack = ExitStack()

    def __enter__(self):
        """Starts the device's first HTTP server, stores its address in `url`, and returns the device."""
        self.url = self.add_http_port()
        return self

    def __exit__(self, *_):
        """Unblocks all delayed responses, and stops the device's servers."""
        for gate in (self.rejection_gate, self.slow_path_gate, self.response_gate):
            gate.set()
        self._stack.close()

    def add_http_port(self):
        """Starts an additional HTTP server for this device, and returns its URL."""
        device = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                """Sends the response from `handle_http`, with a Digest challenge for a 401, or drops the connection."""
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, content = device.handle_http(self.command, self.path, self.headers.get("Authorization"), body)
                if status == DROP_CONNECTION:
                    self.close_connection = True
                    return
                self.send_response(status)
                if status == 401:
                    self.send_header("WWW-Authenticate", device.create_challenge())
                self.send_header("Content-Length", len(content))
                self.end_headers()
                self.wfile.write(content.encode())

            def do_POST(self):
                """Handles a POST request exactly as `do_GET` does."""
                self.do_GET()

            def log_message(self, *_):
                """Does nothing, which suppresses the HTTP server's request log."""

        return f"http://127.0.0.1:{self._stack.enter_context(serve_handler(Handler))}"

    def add_rtsp_port(self):
        """Starts an RTSP server and returns its URL. It has no stream, so an accepted DESCRIBE gets 404."""
        device = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                """Answers each RTSP request: a rejection without a valid login, 200 for OPTIONS, or else 404."""
                while request_line := self.rfile.readline().decode():
                    lines = itertools.takewhile(bytes.strip, iter(self.rfile.readline, b""))
                    headers = dict(line.decode().strip().split(": ", 1) for line in lines)
                    method, target, _ = request_line.split()
                    if not device.check_digest(method, target, headers.get("Authorization")):
                        code = next(device.rejection_statuses) if "Authorization" in headers else 401
                        status = f"{code} Unauthorized\r\nWWW-Authenticate: {device.create_challenge()}"
                    else:
                        status = "200 OK" if method == "OPTIONS" else "404 Not Found"
                    self.wfile.write(f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n\r\n".encode())

        return f"rtsp://127.0.0.1:{self._stack.enter_context(serve_handler(Handler))}/stream"

    def create_challenge(self):
        """Returns the value of the `WWW-Authenticate` header for a Digest challenge."""
        suffix = next(self._nonce_numbers) if self.has_rotating_nonce else 0
        return f'Digest realm="device", nonce="{self.nonce}-{suffix}", stale={self.reports_stale}'

    def handle_http(self, method, target, authorization, body):
        """Checks the login of a Reolink, ONVIF or Digest request, and returns the response's status and body.

        It blocks while the applicable `threading.Event`, such as `response_gate`, is clear.
        """
        self.response_gate.wait(GATE_TIMEOUT_S)
        if "api.cgi" in target:
            return 200, json.dumps([self._handle_reolink(json.loads(body)[0])])
        if "onvif" in target and ("GetSystemDateAndTime" in body or not self.is_onvif_digest_only):
            return self._handle_onvif(target, body)
        if not self.check_digest(method, target, authorization):
            status = next(self.rejection_statuses) if authorization else 401
            return status, ""
        if self.outage_status is not None:
            return self.outage_status, ""
        if target.startswith("/slow"):
            self.slow_path_gate.wait(GATE_TIMEOUT_S)
        if target == IDENTITY_PATH:
            return 200, f"<DeviceInfo><serialNumber>{self.serial_number}</serialNumber></DeviceInfo>"
        return 200, SOAP_ENVELOPE.format("")

    def check_digest(self, method, target, authorization):
        """Records the request as anonymous, accepted or rejected, and returns whether its Digest login is accepted."""
        if not authorization:
            self.anonymous_paths.append(target)
            return False
        fields = parse_dict_header(authorization.removeprefix("Digest "))
        credentials_hash = hash_parts("operator", "device", self.password)
        is_valid = fields["response"] == hash_parts(credentials_hash, fields["nonce"], hash_parts(method, target))
        is_current = fields["nonce"].startswith(self.nonce)
        return self._record_login(target, is_valid and is_current and target not in self.forbidden_paths)

    def _handle_onvif(self, target, body):
        """Checks any WS-Security token in the SOAP `body`, and returns the response's status and body."""
        field_names = ("Username", "Nonce", "Created", "Password")
        field_matches = [re.search(rf":{name}\b[^>]*>([^<]*)<", body) for name in field_names]
        if not all(field_matches):
            return 200, SOAP_ENVELOPE.format("")
        if "Unsupported" in body:
            return 400, SOAP_ENVELOPE.format("<s:Fault>ActionNotSupported</s:Fault>")
        token_fields = [match[1] for match in field_matches]
        is_valid = DigestLogin("operator", self.password).is_valid_token(*token_fields)
        if self._record_login(target, is_valid):
            return 200, SOAP_ENVELOPE.format("")
        return 400, SOAP_ENVELOPE.format("<s:Fault>NotAuthorized</s:Fault>")

    def _handle_reolink(self, command):
        """Returns the result dictionary for the Reolink `command`: a token or a wrong-password error for `Login`, which
        is recorded, and the error for a missing login for any other command.
        """
        if command["cmd"] != "Login":
            return {"code": 1, "error": {"rspCode": -6}}
        if self._record_login("Login", command["param"]["User"]["password"] == self.password):
            return {"code": 0, "value": {"Token": {"name": "token", "leaseTime": 3600}}}
        return {"code": 1, "error": {"rspCode": -7}}

    def _record_login(self, target, is_accepted):
        """Appends `target` to `accepted_paths` or `rejected_paths`, and returns `is_accepted`.

        After a rejection, it blocks until the event `rejection_gate` is set.
        """
        if is_accepted:
            self.accepted_paths.append(target)
        else:
            self.rejected_paths.append(target)
            self.rejection_gate.wait(GATE_TIMEOUT_S)
        return is_accepted


def create_open_gate():
    """Returns a `threading.Event` that is set, so that it blocks no response until a test clears it."""
    gate = threading.Event()
    gate.set()
    return gate


def hash_parts(*parts):
    """Returns the hexadecimal MD5 of `parts` joined by colons, as in Digest authentication."""
    return hashlib.md5(":".join(parts).encode()).hexdigest()


@contextmanager
def serve_handler(handler_class):
    """Runs a threaded loopback server with `handler_class`, and yields its port."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def finish_request(self, request, client_address):
            """Handles one connection, and ignores any `OSError`, such as a client's disconnect."""
            with suppress(OSError):
                super().finish_request(request, client_address)

    with Server(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
