"""Loopback stand-ins for the API of Home Assistant's Supervisor and for its ingress proxy."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer, UnixStreamServer

from werkzeug import Request, Response

from camtuner.core.http_server import serve_wsgi

SUPERVISOR_TOKEN = "token-of-the-add-on"
PROXY_ADDRESS = "127.0.0.2"
"""The source address of the proxy's requests. It differs from that of a test's direct requests."""
INGRESS_PREFIX = "/api/hassio_ingress/abc123"
SESSION_COOKIE = "ingress_session"
CONNECTION_HEADERS = {"connection", "content-length", "transfer-encoding"}


class SupervisorHandler(BaseHTTPRequestHandler):
    """Answers `GET /services/mqtt` with `server.mqtt_service`, or with HTTP 400 if that is None."""

    def do_GET(self):
        """Responds in the Supervisor's format. TCP needs the token, whereas a Unix socket identifies its caller."""
        has_token = self.headers["Authorization"] == f"Bearer {SUPERVISOR_TOKEN}"
        if not (has_token or isinstance(self.server, UnixStreamServer)):
            self.send_error(403)
        elif self.path != "/services/mqtt":
            self.send_error(404)
        elif self.server.mqtt_service is None:
            self._send_json(400, {"result": "error", "message": "Service not enabled"})
        else:
            self._send_json(200, {"result": "ok", "data": self.server.mqtt_service})

    def log_message(self, *_):
        """Logs nothing. The default needs a client address, which a Unix socket lacks."""

    def _send_json(self, status, document):
        """Sends a response with `status`, and with `document` as its JSON body."""
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@contextmanager
def serve_supervisor(socket_path=None):
    """Yields a Supervisor without a broker, on a free loopback port or at `socket_path`."""
    if socket_path:
        server = UnixStreamServer(str(socket_path), SupervisorHandler)
    else:
        server = TCPServer(("127.0.0.1", 0), SupervisorHandler)
    server.mqtt_service = None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def send_proxy_request(port, method, path, headers, source_address=PROXY_ADDRESS):
    """Sends a request from `source_address` to the loopback `port`, and returns a werkzeug `Response`."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60, source_address=(source_address, 0))) as connection:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        reply_headers = [(name, value) for name, value in reply.getheaders() if name.lower() not in CONNECTION_HEADERS]
        return Response(reply.read(), reply.status, reply_headers)


@contextmanager
def serve_ingress_proxy(add_on_port):
    """Yields the URL of a page that sets the session cookie, and shows the add-on's page in an iframe.

    Requests under `INGRESS_PREFIX` need that cookie. They are forwarded without the prefix, with the browser's headers.
    """

    @Request.application
    def handle_request(request):
        """Responds with the outer page, the add-on's response, or an error."""
        if request.path == "/":
            html = f'<iframe src="{INGRESS_PREFIX}/" width="1200" height="700"></iframe>'
            response = Response(html, mimetype="text/html")
            response.set_cookie(SESSION_COOKIE, "valid")
            return response
        if not request.path.startswith(f"{INGRESS_PREFIX}/"):
            return Response("404: Not Found", 404)
        if SESSION_COOKIE not in request.cookies:
            return Response("401: Unauthorized", 401)
        headers = {name: value for name, value in request.headers if name.lower() not in CONNECTION_HEADERS}
        headers["X-Ingress-Path"] = INGRESS_PREFIX
        return send_proxy_request(add_on_port, request.method, request.full_path.removeprefix(INGRESS_PREFIX), headers)

    with serve_wsgi(handle_request) as port:
        yield f"http://127.0.0.1:{port}"
