"""The NATS frame source, tested against a real NATS server."""

import hashlib
import ssl

import bson
import pytest
import trustme

from camtuner.cameras.base import CameraError
from camtuner.cameras.frames.nats import NatsFrameSource
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.nats_stream import Broker
from tests.broker import NatsServer
from tests.support import PASSWORD
from tests.videos import create_flat_image


def encode_frame_message(level):
    """Returns a BSON message whose frame is a uniform JPEG with the grey level `level`."""
    return bson.encode({"frame_number": level, "frame": encode_jpeg(create_flat_image(level)), "timestamp": 0.0})


MALFORMED_MESSAGES = [
    b"",
    b"not BSON",
    encode_frame_message(1)[:-20],
    bson.encode({"frame": "text"}),
    bson.encode({"frame": b"not a JPEG"}),
    bson.encode({"frame": encode_jpeg(create_flat_image(1))[:200]}),
    bson.encode({"other": 1}),
]


def create_frame_source(server, timeout_s=20, **broker_options):
    """Returns a source for the subject "gate" on `server`. `broker_options` are credentials or TLS settings."""
    return NatsFrameSource(Broker(server.url, **broker_options), "gate", timeout_s)


def test_capture_ignores_frames_published_before_call(broker):
    messages = [encode_frame_message(50)]
    source = create_frame_source(broker)
    with broker.publish_repeatedly("gate", messages) as wait_for_publication:
        assert source.capture_frame().mean() == 50
        wait_for_publication()
        messages[0] = encode_frame_message(200)
        wait_for_publication()
        assert source.capture_frame().mean() == 200


def test_capture_skips_malformed_messages(broker):
    messages = [*MALFORMED_MESSAGES, encode_frame_message(50), *MALFORMED_MESSAGES * 5]
    with broker.publish_repeatedly("gate", messages):
        assert create_frame_source(broker).capture_frame().mean() == 50


def test_timeout_error_distinguishes_missing_from_malformed_messages(broker):
    with pytest.raises(CameraError, match="No frame came on gate"):
        create_frame_source(broker, timeout_s=1).capture_frame()
    with broker.publish_repeatedly("gate", MALFORMED_MESSAGES) as wait_for_publication:
        wait_for_publication()
        with pytest.raises(CameraError, match="hold no frame"):
            create_frame_source(broker, timeout_s=2).capture_frame()


def test_capture_recovers_after_broker_restart(broker):
    source = create_frame_source(broker)
    with broker.simulate_outage(), pytest.raises(CameraError, match="No NATS server answers"):
        source.capture_frame()
    with broker.publish_repeatedly("gate", [encode_frame_message(50)]):
        assert source.capture_frame().mean() == 50


def test_login_succeeds_only_with_correct_password():
    with NatsServer("--user", "tuner", "--pass", PASSWORD) as server:
        with server.publish_repeatedly("gate", [encode_frame_message(50)], user="tuner", password=PASSWORD):
            assert create_frame_source(server, username="tuner", password=PASSWORD).capture_frame().mean() == 50
        with pytest.raises(CameraError, match="refused the login"):
            create_frame_source(server, username="tuner", password="guess").capture_frame()


def test_capture_reports_non_nats_server(camera_url):
    source = NatsFrameSource(Broker(camera_url.replace("http", "nats")), "gate", 0.5)
    with pytest.raises(CameraError, match="No NATS server answers"):
        source.capture_frame()


def test_tls_options_trust_private_certificate_and_require_tls(broker, tmp_path):
    """A NATS server with a private certificate is trusted only with `ca_file` or the right pin, and `ca_file` requires
    TLS.

    Nothing is published, so the error "No frame came" shows that the connection succeeded.
    """
    authority = trustme.CA()
    ca_path = tmp_path / "ca.pem"
    server_pem_path = tmp_path / "server.pem"
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca_path)
    certificate.private_key_and_cert_chain_pem.write_to_path(server_pem_path)
    certificate_der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    fingerprint = hashlib.sha256(certificate_der).hexdigest()
    with NatsServer("--tls", "--tlscert", server_pem_path, "--tlskey", server_pem_path) as tls_broker:
        for server, tls_options, expected_message in [
            (tls_broker, {}, "ca_file"),
            (tls_broker, {"certificate_sha256": "0" * 64}, "not the pinned one"),
            (tls_broker, {"certificate_sha256": fingerprint}, "No frame came"),
            (tls_broker, {"ca_file": ca_path}, "No frame came"),
            (broker, {"ca_file": ca_path}, "offers no TLS"),
        ]:
            with pytest.raises(CameraError, match=expected_message):
                create_frame_source(server, timeout_s=1, **tls_options).capture_frame()
