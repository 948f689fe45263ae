"""The RTSP client's handling of server quirks, which a proxy injects in front of a real RTSP server."""

import hashlib
import re
import socket
import socketserver
import threading
from contextlib import ExitStack, suppress

import pytest
from werkzeug.http import parse_dict_header

from camtuner.cameras.base import CameraError
from camtuner.cameras.connect import open_camera
from camtuner.config.secrets import Passwords
from tests.relay import RtspServer
from tests.support import PASSWORD, create_camera_config


@pytest.fixture(scope="module")
def upstream_server(street_image):
    """Yields the real RTSP server behind the proxy. It streams `street_image` at /gate without authentication."""
    with RtspServer() as server, server.publish_stream("gate", lambda: street_image):
        yield server


@pytest.fixture
def capture_via_proxy(upstream_server):
    """Returns a function that captures one frame through a new proxy for `upstream_server`."""
    with ExitStack() as stack:

        def capture_frame(
            intercept_request=lambda request: None,
            rewrite_response=lambda data: data,
            passwords=(PASSWORD, None),
            **options,
        ):
            """Starts a proxy and returns one frame that was captured through it.

            `intercept_request` returns the status and headers of the proxy's own response, or None to forward the
            request. `rewrite_response` transforms the bytes from the upstream server. `passwords` holds the camera's
            password and the stream's password. `options` are additional `CameraConfig` fields.
            """

            class ProxyHandler(socketserver.BaseRequestHandler):
                def handle(self):
                    """Relays one client connection to the upstream RTSP server, until the client disconnects."""
                    with suppress(OSError), socket.create_connection(("127.0.0.1", upstream_server.port)) as upstream:
                        threading.Thread(target=self.forward_responses, args=(upstream,), daemon=True).start()
                        while data := self.request.recv(1 << 16):
                            self.handle_client_data(data, upstream)
                        upstream.shutdown(socket.SHUT_RDWR)

                def handle_client_data(self, data, upstream):
                    """Sends the intercepted response, or forwards `data` without its `Authorization` header."""
                    is_interleaved_packet = data.startswith(b"$")
                    response = None if is_interleaved_packet else intercept_request(data.decode())
                    if response:
                        sequence_header = re.search(r"CSeq: \d+", data.decode())[0]
                        self.request.sendall(f"RTSP/1.0 {response}\r\n{sequence_header}\r\n\r\n".encode())
                    else:
                        upstream.sendall(re.sub(rb"Authorization: .*\r\n", b"", data))

                def forward_responses(self, upstream):
                    """Sends the bytes from `upstream` to the client through `rewrite_response`, until either
                    disconnects.
                    """
                    with suppress(OSError):
                        while data := upstream.recv(1 << 16):
                            self.request.sendall(rewrite_response(data))

            proxy = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), ProxyHandler))
            proxy.daemon_threads = True
            threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(proxy.shutdown)
            url = f"rtsp://127.0.0.1:{proxy.server_address[1]}/gate"
            config = create_camera_config(rtsp=url, username="operator", password_env="X", **options)
            with open_camera(config, Passwords(*passwords)) as camera:
                return camera.capture_frame()

        yield capture_frame


def compute_sha256(*fields):
    """Returns the hexadecimal SHA-256 of `fields` joined by colons, as in Digest authentication."""
    return hashlib.sha256(":".join(fields).encode()).hexdigest()


def create_digest_interceptor(method, username="operator", password=PASSWORD):
    """Returns an `intercept_request` function that requires a SHA-256 Digest login for the RTSP method `method`."""

    def check_authorization(request):
        """Returns a 401 challenge, or None if `request` may be forwarded."""
        fields = parse_dict_header("".join(re.findall(r"Authorization: Digest (.*)\r", request)))
        credentials_hash = compute_sha256(username, "r", password)
        request_hash = compute_sha256(*request.split()[:2])
        expected_response = compute_sha256(credentials_hash, "n", request_hash)
        if request.startswith(method) and fields.get("response") != expected_response:
            return '401 No\r\nWWW-Authenticate: Digest realm="r", nonce="n", algorithm=SHA-256'
        return None

    return check_authorization


@pytest.mark.parametrize("method", ["OPTIONS", "DESCRIBE", "SETUP", "PLAY"])
def test_client_answers_sha256_challenge_for_any_method(capture_via_proxy, street_image, method):
    assert capture_via_proxy(create_digest_interceptor(method)).shape == street_image.shape


def test_client_uses_separate_stream_credentials(capture_via_proxy):
    frame = capture_via_proxy(
        create_digest_interceptor("DESCRIBE", "viewer", "other"),
        passwords=(PASSWORD, "other"),
        rtsp_login={"username": "viewer", "password_env": "Y"},
    )
    assert frame.any()


def test_client_accepts_imprecise_transport_header_and_reports_unsupported_tcp(capture_via_proxy):
    def reject_setup(request):
        """Returns the status "461 Unsupported Transport" for a SETUP request, and None for any other."""
        return "461 Unsupported Transport" if request.startswith("SETUP") else None

    assert capture_via_proxy(rewrite_response=lambda data: data.replace(b"RTP/AVP/TCP", b"RTP/AVP")).any()
    with pytest.raises(CameraError, match="over TCP"):
        capture_via_proxy(reject_setup)


def test_client_follows_redirect_only_on_same_host(capture_via_proxy, upstream_server):
    assert capture_via_proxy(lambda _: f"302 Moved\r\nLocation: {upstream_server.url}/gate").any()
    with pytest.raises(CameraError, match="another host"):
        capture_via_proxy(lambda _: f"302 Moved\r\nLocation: rtsp://localhost:{upstream_server.port}/gate")


def test_companion_query_is_retried_after_403_to_login(capture_via_proxy):
    """The 403 leaves the login unproven, and the retry with the query must still be sent."""
    check_authorization = create_digest_interceptor("DESCRIBE")

    def require_login_and_query(request):
        """Returns a challenge without a login, a 403 status without `Orig-Sw=true`, and otherwise None."""
        lacks_query = request.startswith("DESCRIBE") and "Orig-Sw=true" not in request
        return check_authorization(request) or ("403 No" if lacks_query else None)

    assert capture_via_proxy(require_login_and_query).any()


def test_rtsp_403_retries_with_companion_query_then_reports_missing_rights(capture_via_proxy):
    """Axis Companion cameras require `Axis-Orig-Sw=true`. Any other 403 must not be reported as a wrong password."""

    def require_companion_query(request):
        """Returns a 403 status for a DESCRIBE request without `Orig-Sw=true`, and None for any other request."""
        if request.startswith("DESCRIBE") and "Orig-Sw=true" not in request:
            return "403 No"
        return None

    assert capture_via_proxy(require_companion_query).any()
    with pytest.raises(CameraError, match="viewer rights"):
        capture_via_proxy(lambda _: "403 No")
