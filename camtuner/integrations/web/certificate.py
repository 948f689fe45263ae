"""Creates the page's self-signed certificate, for a non-loopback `listen` address with no configured certificate."""

import hashlib
import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from camtuner.store.directory import StateDirectory

FILE_NAME = "page.pem"
PEM_END_MARKER = "-----END CERTIFICATE-----"
VALIDITY_DAYS = 825
"""The certificate's lifetime. Apple's devices reject one that is longer."""
RENEWAL_AGE_DAYS = 730


def ensure_certificate(state_directory: StateDirectory) -> Path:
    """Returns the path of the PEM file that holds the self-signed certificate and its private key.

    The file is created if it is missing, unreadable, or older than `RENEWAL_AGE_DAYS`.
    """
    path = state_directory.path / FILE_NAME
    now = datetime.now(UTC)
    if not read_fingerprint(state_directory.path) or now.timestamp() - path.stat().st_mtime > RENEWAL_AGE_DAYS * 86400:
        state_directory.write_file(FILE_NAME, _create_self_signed_pem(now))
    return path


def read_fingerprint(state_dir: Path) -> str | None:
    """Returns the certificate's SHA-256 as a browser displays it (`AB:CD:...`), or None if it cannot be read."""
    try:
        pem_text = (state_dir / FILE_NAME).read_text()
        certificate_pem = pem_text[: pem_text.index(PEM_END_MARKER)] + PEM_END_MARKER
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_pem)).digest().hex(":").upper()
    except (OSError, ValueError):
        return None


def _create_self_signed_pem(now: datetime) -> bytes:
    """Returns a new self-signed certificate for this host and localhost, followed by its private key, as PEM."""
    # These imports are needed once in two years, so the daemon does not load them at start-up.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=camtuner")
    valid_from = now - timedelta(days=1)
    valid_until = now + timedelta(days=VALIDITY_DAYS - 1)
    hosts = [x509.DNSName(host) for host in (socket.gethostname(), "localhost") if host.isascii()]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), valid_from, valid_until)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
