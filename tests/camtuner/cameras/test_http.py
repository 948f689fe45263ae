"""The HTTP client's handling of HTTP and TLS quirks that have been reported for real cameras."""

import hashlib
import socketserver
import ssl
import threading
import time

import flask
import pytest
import trustme
from requests.auth import HTTPDigestAuth

from camtuner.cameras.authentication import Account, DigestAuthenticator
from camtuner.cameras.base import CameraError, LoginRefusedError
from camtuner.cameras.connection import fetch_certificate_fingerprint
from camtuner.cameras.drivers.vapix import VapixCamera
from camtuner.cameras.http import CameraHttp
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.support import PASSWORD, create_camera_config
from virtual_camera.server.login import DigestLogin


def create_http_client(url, **options):
    """Returns a client that logs in as "operator". `options` are additional `CameraConfig` fields."""
    return CameraHttp(create_camera_config(url=url, username="operator", password_env="X", **options), PASSWORD)


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256", "MD5-sess"])
def test_digest_response_matches_requests_library(algorithm, monkeypatch):
    challenge_fields = {"realm": "a, b", "nonce": "n==", "qop": "auth", "algorithm": algorithm}
    reference_authenticator = HTTPDigestAuth("me", PASSWORD)
    reference_authenticator.init_per_thread_state()
    reference_authenticator._thread_local.chal = challenge_fields
    reference_header = reference_authenticator.build_digest_header("GET", "http://gate.invalid/a?b=%20")
    client_nonce = reference_header.split('cnonce="')[1][:16]
    expected_response = reference_header.split('response="')[1][:32]
    monkeypatch.setattr("secrets.token_hex", lambda _: client_nonce)
    formatted_fields = ", ".join(f'{key}="{value}"' for key, value in challenge_fields.items())
    challenges = ['Basic realm="x"', 'Digest realm="x", nonce="n", algorithm=ROT13', f"Digest {formatted_fields}"]
    authenticator = DigestAuthenticator("gate", challenges, Account("me", PASSWORD))
    assert expected_response in authenticator.build_authorization_header("GET", "/a?b=%20")


def test_client_reconnects_after_unannounced_close_without_repeating_write():
    """Every call succeeds on a new connection, but a write whose response is lost must not be sent again."""
    request_lines = []

    class SingleRequestHandler(socketserver.StreamRequestHandler):
        """Closes the connection after one request, without a `Connection: close` header."""

        def handle(self):
            """Records one request line, and responds with "OK" unless the line contains "lost"."""
            header_lines = list(iter(self.rfile.readline, b"\r\n"))
            request_line = header_lines[0]
            request_lines.append(request_line)
            if b"lost" not in request_line:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nOK")
                time.sleep(0.05)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SingleRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = create_http_client(f"http://127.0.0.1:{server.server_address[1]}")
        bodies = [client.get("/", {}, is_write=is_write) for is_write in (False, False, True, True)]
        assert bodies == [b"OK"] * 4
        with pytest.raises(CameraError):
            client.get("/lost", {}, is_write=True)
        server.shutdown()
    assert len(request_lines) == 5


def test_tls_supports_rsa_key_exchange_and_enforces_pin(serve_view):
    certificate = trustme.CA().issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(tls_context)
    tls_context.maximum_version = ssl.TLSVersion.TLSv1_2
    tls_context.set_ciphers("AES128-GCM-SHA256")
    url = serve_view(lambda: "OK", tls_context)
    certificate_der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    fingerprint = hashlib.sha256(certificate_der).hexdigest()
    assert fetch_certificate_fingerprint(url, 5) == fingerprint
    assert create_http_client(url, certificate_sha256=fingerprint).get("/", {}) == b"OK"
    with pytest.raises(CameraError, match="not the pinned one"):
        create_http_client(url, certificate_sha256="0" * 64).get("/", {})


def test_client_supports_different_authentication_scheme_per_path(serve_view):
    digest_login = DigestLogin("operator", PASSWORD)

    def handle_request():
        """Requires a Digest login for /digest and a Basic login elsewhere, and returns "OK" or a 401 challenge."""
        if flask.request.path == "/digest":
            return digest_login.authenticate_request() or "OK"
        authorization = flask.request.authorization
        if authorization and authorization.password == PASSWORD:
            return "OK"
        return "", 401, {"WWW-Authenticate": 'Basic realm="x"'}

    client = create_http_client(serve_view(handle_request), allow_basic_over_http=True)
    bodies = [client.get(path, {}) for path in ("/digest", "/basic") * 2]
    assert bodies == [b"OK"] * 4


def test_http_403_retries_with_companion_query_then_reports_missing_rights(serve_view, street_image):
    """Axis Companion cameras require `Axis-Orig-Sw=true`. Any other 403 must not be reported as a wrong password."""

    def handle_companion_request():
        """Returns a JPEG if the query has `Axis-Orig-Sw=true`, and HTTP 403 otherwise."""
        if flask.request.args.get("Axis-Orig-Sw") == "true":
            return encode_jpeg(street_image)
        return "", 403

    companion_camera = VapixCamera(create_http_client(serve_view(handle_companion_request)))
    assert companion_camera.capture_frame().shape == street_image.shape
    forbidden_camera = VapixCamera(create_http_client(serve_view(lambda: ("", 403))))
    with pytest.raises(LoginRefusedError, match="operator rights") as error:
        forbidden_camera.capture_frame()
    assert "password" not in str(error.value)


def test_multisensor_axis_uses_same_sensor_for_frames_and_writes(serve_view, street_image):
    queries = []

    def handle_request():
        """Records the query, and returns a two-sensor camera's VAPIX response: parameters, "OK" or a JPEG."""
        query = flask.request.args.to_dict()
        queries.append(query)
        action = query.get("action")
        if action == "listdefinitions":
            sensor = '<group name="Sensor"><parameter name="Brightness"><type><int/></type></parameter></group>'
            return f'<p><group name="ImageSource"><group name="I1">{sensor}</group></group></p>'
        if action == "list":
            return "Image.I0.Source=0\nImage.I1.Source=0\nImage.I2.Source=1\nImageSource.NbrOfSources=2"
        if action == "update":
            return "OK"
        return encode_jpeg(street_image)

    camera = VapixCamera(create_http_client(serve_view(handle_request), channel=2))
    assert camera.identify_device().channel_count == 2
    camera.capture_frame()
    camera.write_settings({"brightness": 60})
    assert queries[-2:] == [{"camera": "3"}, {"action": "update", "ImageSource.I1.Sensor.Brightness": "60"}]
