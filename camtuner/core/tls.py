"""TLS client contexts that verify a pinned certificate during the handshake, before a library sends its login."""

import hashlib
import ssl
from pathlib import Path


def create_client_context(ca_file: Path | None, certificate_sha256: str | None) -> ssl.SSLContext:
    """Returns a context that trusts only the certificate with `certificate_sha256`, if that is given.

    Otherwise it trusts the authorities in `ca_file`, or by default those of the system.
    """
    if not certificate_sha256:
        return ssl.create_default_context(cafile=ca_file)

    def check_fingerprint(certificate: bytes | None) -> None:
        """Raises `ssl.SSLCertVerificationError` unless the SHA-256 digest of `certificate` is the pinned one."""
        if hashlib.sha256(certificate or b"").hexdigest() != certificate_sha256:
            raise ssl.SSLCertVerificationError("it is not the pinned one")

    class PinnedObject(ssl.SSLObject):
        def do_handshake(self) -> None:
            """Performs the TLS handshake, and raises `ssl.SSLCertVerificationError` for an unpinned certificate."""
            super().do_handshake()
            check_fingerprint(self.getpeercert(binary_form=True))

    class PinnedSocket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            """Performs the TLS handshake, and raises `ssl.SSLCertVerificationError` for an unpinned certificate."""
            super().do_handshake(block)
            check_fingerprint(self.getpeercert(binary_form=True))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = PinnedObject
    context.sslsocket_class = PinnedSocket
    return context


def describe_tls_failure(failure: Exception) -> str:
    """Returns the most specific reason that OpenSSL gave for `failure`."""
    return str(getattr(failure, "verify_message", None) or getattr(failure, "reason", None) or failure.args[0])
