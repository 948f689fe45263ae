"""The VAPIX driver, and its handling of authentication, TLS, timeouts and invalid responses."""

import hashlib
import itertools
import socket
import ssl
import time
from types import SimpleNamespace

import flask
import numpy as np
import pytest
import trustme

from camtuner.cameras.base import CameraError, LoginRefusedError
from camtuner.cameras.drivers.vapix import VapixCamera
from camtuner.cameras.drivers.vapix_replies import select_snapshot_resolution
from camtuner.cameras.frames.mjpeg import capture_mjpeg_frame
from camtuner.cameras.http import CameraHttp
from camtuner.core.controls.device import Control
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.support import PASSWORD, create_camera_config

LEGACY_DEFINITIONS = b"""<?xml version="1.0" encoding="iso-8859-1" ?>
<parameterDefinitions xmlns="http://www.axis.com/ParameterDefinitionsSchema"><group name="ImageSource"><group name="I0">
<parameter name="Name" value="Entr\xe9e"><type><string/></type></parameter>
<group name="Sensor">
<parameter name="Brightness" value="0"><type><int min="0" max="100"/></type></parameter>
<parameter name="Sharpness" value="5"><type readonly="true"><int min="0" max="100"/></type></parameter>
</group>
<group name="Video"><parameter name="Contrast" value="128"><type><int min="0" max="255"/></type></parameter></group>
</group></group></parameterDefinitions>"""
LEGACY_PARAMETER_LIST = (
    b"root.Brand.ProdFullName=Entr\xe9e = old\r\nImageSource.I0.Sensor.Brightness=0\r\n"
    b"# Error: Error -1 getting param in group 'Properties.System.SerialNumber'\r\n"
    b"root.ImageSource.I0.Video.Contrast=128\r\n"
)


def create_driver(url, password=PASSWORD, **options):
    """Returns a VAPIX driver that logs in as "operator". `options` are additional `CameraConfig` fields."""
    config = create_camera_config(url=url, username="operator", password_env="X", **options)
    return VapixCamera(CameraHttp(config, password))


def handle_legacy_request():
    """Returns the response of a camera with old firmware to the current `param.cgi` request."""
    responses = {"listdefinitions": LEGACY_DEFINITIONS, "list": LEGACY_PARAMETER_LIST}
    return responses.get(flask.request.args["action"], "OK\r\n")


def handle_basic_auth_request():
    """Returns an old-firmware camera's `param.cgi` response if the request has the right password, or else a 401 Basic
    challenge.
    """
    authorization = flask.request.authorization
    if authorization and authorization.password == PASSWORD:
        return handle_legacy_request()
    return "", 401, {"WWW-Authenticate": 'Basic realm="x"'}


@pytest.fixture
def https_server(serve_view, tmp_path):
    """Serves a camera over HTTPS with a private CA, and returns its `url`, `ca_path` and certificate `fingerprint`."""
    authority = trustme.CA()
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.configure_cert(tls_context)
    ca_path = tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_path)
    certificate_der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    return SimpleNamespace(
        url=serve_view(handle_basic_auth_request, tls_context),
        ca_path=ca_path,
        fingerprint=hashlib.sha256(certificate_der).hexdigest(),
    )


def test_driver_reads_and_writes_virtual_camera(camera_url, foggy_camera):
    driver = create_driver(camera_url)
    expected_controls = dict.fromkeys(("brightness", "contrast", "colour", "sharpness"), Control.from_range(0, 100))
    assert driver.identify_device().controls == expected_controls
    initial_frame = driver.capture_frame()
    driver.write_settings({"brightness": 0, "colour": 100})
    expected_settings = {"brightness": 0, "contrast": 52, "colour": 100, "sharpness": 53}
    assert driver.read_settings() == expected_settings
    assert foggy_camera.settings._asdict() == expected_settings
    assert driver.capture_frame().mean() < initial_frame.mean() - 30


def test_driver_writes_legacy_controls_in_one_request(serve_view):
    """The driver also parses the model, control ranges and values that old Axis firmware reports."""
    update_queries = []

    def handle_request():
        """Records the query of each update request, and returns the old-firmware camera's response."""
        if flask.request.args["action"] == "update":
            update_queries.append(flask.request.args.to_dict())
        return handle_legacy_request()

    driver = create_driver(serve_view(handle_request))
    device = driver.identify_device()
    assert device.model == "Entrée = old"
    assert device.controls == {"brightness": Control.from_range(0, 100), "contrast": Control.from_range(0, 255)}
    assert device.get_adjustment(driver.read_settings()) == (0, 50, 50, 50)
    driver.write_settings({"brightness": 0, "contrast": 255})
    assert update_queries == [
        {"action": "update", "ImageSource.I0.Sensor.Brightness": "0", "ImageSource.I0.Video.Contrast": "255"}
    ]


def test_write_rejected_with_http_200_raises_error(camera_url):
    driver = create_driver(camera_url)
    driver.identify_device()
    with pytest.raises(CameraError, match="refused a setting"):
        driver.write_settings({"brightness": 500})


def test_wrong_password_error_omits_password(camera_url):
    with pytest.raises(LoginRefusedError, match="refused the password") as error:
        create_driver(camera_url, "hunter2").identify_device()
    assert "hunter2" not in str(error.value)


def test_digest_login_reports_non_ascii_username_and_unsupported_challenge(camera_url, serve_view):
    config = create_camera_config(url=camera_url, username="Michał", password_env="X")
    with pytest.raises(LoginRefusedError, match="ASCII"):
        VapixCamera(CameraHttp(config, PASSWORD)).identify_device()
    for challenge_fields in ("", ', nonce="n", qop="auth-int"', ', nonce="n", algorithm=ROT13'):
        headers = {"WWW-Authenticate": f'Digest realm="x"{challenge_fields}'}
        url = serve_view(lambda headers=headers: ("", 401, headers))
        with pytest.raises(LoginRefusedError, match="Digest challenge"):
            create_driver(url).identify_device()


def test_digest_login_without_qop_renews_stale_nonce(serve_view):
    nonces = ["first=="]

    def compute_md5(*fields):
        """Returns the hexadecimal MD5 of `fields` joined by colons, as in Digest authentication."""
        return hashlib.md5(":".join(fields).encode()).hexdigest()

    def handle_request():
        """Returns the old-firmware camera's response for a valid Digest login with the latest nonce, or else a 401
        challenge.
        """
        authorization = flask.request.authorization
        nonce = nonces[-1]
        if authorization:
            credentials_hash = compute_md5("operator", "r", PASSWORD)
            request_hash = compute_md5("GET", authorization["uri"])
            if authorization["response"] == compute_md5(credentials_hash, nonce, request_hash):
                return handle_legacy_request()
        headers = [("WWW-Authenticate", 'Basic realm="r"'), ("WWW-Authenticate", f'Digest realm="r", nonce="{nonce}"')]
        return "", 401, headers

    driver = create_driver(serve_view(handle_request))
    driver.identify_device()
    nonces.append("second==")
    assert driver.read_settings()["contrast"] == 128


def test_basic_login_over_plain_http_requires_opt_in(serve_view):
    authorizations = []

    def handle_request():
        """Records the request's authorization, and returns the response of a camera that requires a Basic login."""
        authorizations.append(flask.request.authorization)
        return handle_basic_auth_request()

    url = serve_view(handle_request)
    with pytest.raises(LoginRefusedError, match="allow_basic_over_http"):
        create_driver(url).identify_device()
    assert authorizations == [None]
    assert create_driver(url, allow_basic_over_http=True).identify_device().controls


def test_untrusted_certificate_error_suggests_valid_pin(https_server):
    with pytest.raises(CameraError, match=f"certificate_sha256: {https_server.fingerprint}"):
        create_driver(https_server.url).identify_device()
    driver = create_driver(https_server.url, certificate_sha256=https_server.fingerprint.upper())
    assert driver.identify_device().controls


@pytest.mark.parametrize(
    "send_request",
    [
        lambda client: VapixCamera(client).identify_device(),
        lambda client: VapixCamera(client).capture_frame(),
        lambda client: VapixCamera(client).write_settings({}),
        lambda client: capture_mjpeg_frame(client, "/video"),
    ],
    ids=["identify", "snapshot", "write", "mjpeg"],
)
def test_pin_mismatch_fails_every_request(https_server, send_request):
    client = CameraHttp(create_camera_config(url=https_server.url, certificate_sha256="0" * 64), None)
    for _ in range(2):
        with pytest.raises(CameraError, match="not the pinned one"):
            send_request(client)


def test_driver_trusts_ca_file(https_server):
    assert create_driver(https_server.url, ca_file=https_server.ca_path).identify_device().controls


@pytest.mark.parametrize("channel_options", [{}, {"channel": 2}])
@pytest.mark.parametrize("page", ["<html><body>Welcome</body></html>", "<!DOCTYPE html>\n<meta charset=utf-8>"])
def test_html_response_is_reported_as_other_api(serve_view, page, channel_options):
    with pytest.raises(CameraError, match="web page, not with Axis's API"):
        create_driver(serve_view(lambda: page), **channel_options).identify_device()


def test_driver_rejects_redirect(serve_view, camera_url):
    driver = create_driver(serve_view(lambda: flask.redirect(camera_url)))
    with pytest.raises(CameraError, match="redirects"):
        driver.identify_device()


def test_error_distinguishes_timeout_from_closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        driver = create_driver(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout_s=0.3)
        with pytest.raises(CameraError, match=r"did not answer in 0\.3 s"):
            driver.identify_device()
    with pytest.raises(CameraError, match="Connection refused"):
        driver.identify_device()


def test_capture_times_out_on_slow_response_body(serve_view):
    def generate_slow_body():
        """Yields bytes at intervals below the timeout, so that only a deadline for the whole response can expire."""
        for _ in range(100):
            time.sleep(0.05)
            yield b"x"

    driver = create_driver(serve_view(lambda: flask.Response(generate_slow_body())), timeout_s=0.3)
    with pytest.raises(CameraError, match="did not answer"):
        driver.capture_frame()


@pytest.mark.parametrize(
    ("create_response", "expected_message"),
    [
        (lambda jpeg: ("<error/>", 503), "HTTP 503"),
        (lambda jpeg: "<html>Please wait</html>", "not a whole JPEG"),
        (lambda jpeg: jpeg[: len(jpeg) // 2], "not a whole JPEG"),
        (lambda jpeg: jpeg[: len(jpeg) // 2] + b"\xff\xd9", "not a whole JPEG"),
        (lambda jpeg: bytes(33 << 20), "over 32 MB"),
        (lambda jpeg: encode_jpeg(np.zeros((8, 8, 3), np.uint8)), "8x8"),
    ],
)
def test_capture_rejects_invalid_snapshot(serve_view, street_image, create_response, expected_message):
    driver = create_driver(serve_view(lambda: create_response(encode_jpeg(street_image))))
    with pytest.raises(CameraError, match=expected_message):
        driver.capture_frame()


def test_capture_downscales_large_snapshot_and_preserves_colours(serve_view):
    """The snapshot also has trailing bytes after the JPEG's end marker."""
    bgr_colour = (200, 100, 20)
    snapshot = encode_jpeg(np.full((2160, 3840, 3), bgr_colour, np.uint8)) + b"\0\r\n"
    image = create_driver(serve_view(lambda: snapshot)).capture_frame()
    assert image.shape == (540, 960, 3)
    assert image[0, 0] == pytest.approx(bgr_colour, abs=3)


@pytest.mark.parametrize(
    ("stream_resolution", "expected_resolution"), [("1920x1080", "1280x720"), ("1280x720", None), ("4CIF", None)]
)
def test_snapshot_resolution_is_no_larger_than_needed(stream_resolution, expected_resolution):
    parameters = {
        "Image.I0.Appearance.Resolution": stream_resolution,
        "Properties.Image.Resolution": "1920x1080,1280x720,1024x768,640x360",
    }
    assert select_snapshot_resolution(parameters) == expected_resolution


@pytest.mark.parametrize(
    ("status", "expected_message"), [(200, "over 1 MB"), (401, "refused the password"), (302, "redirects")]
)
def test_driver_aborts_unbounded_response(serve_view, status, expected_message):
    headers = {"WWW-Authenticate": 'Digest realm="r", nonce="n"', "Location": "/"}
    url = serve_view(lambda: flask.Response(itertools.repeat(bytes(1 << 16)), status, headers))
    with pytest.raises(CameraError, match=expected_message):
        create_driver(url).identify_device()
