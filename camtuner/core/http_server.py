"""Runs a web application on background threads."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from wsgiref.types import WSGIApplication

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from camtuner.core.errors import CamtunerError, InvalidInputError

MAX_REQUEST_BYTES = 64 * 1024


class _QuietServer(wsgi.Server):
    def error_log(self, msg: str = "", level: int = 20, traceback: bool = False) -> None:
        """Logs only errors with a traceback, and not each browser that rejects the certificate or disconnects."""
        if traceback:
            super().error_log(msg, level, traceback)


@contextmanager
def serve_wsgi(
    app: WSGIApplication, host: str = "127.0.0.1", port: int = 0, tls: tuple[Path, Path] | None = None
) -> Iterator[int]:
    """Serves `app` during the `with` block, and yields the bound port. `tls` is a certificate file and a key file.

    Raises `InvalidInputError` if those files are unusable, and `CamtunerError` if the address cannot be bound.
    """
    server = _QuietServer(
        (host, port), app, numthreads=4, request_queue_size=64, shutdown_timeout=1, server_name="camtuner"
    )
    server.max_request_body_size = MAX_REQUEST_BYTES
    server.max_request_header_size = MAX_REQUEST_BYTES
    if tls:
        certificate_path, key_path = tls
        try:
            # With an empty password, OpenSSL does not stop to ask for one.
            server.ssl_adapter = BuiltinSSLAdapter(str(certificate_path), str(key_path), private_key_password="")
        except OSError as error:
            raise InvalidInputError(
                f"Cannot use {certificate_path} and {key_path} ({error.strerror}). "
                "Give a PEM certificate and its key, with no passphrase, that camtuner may read."
            ) from None
    try:
        server.prepare()
    except OSError as error:
        raise CamtunerError(f"Cannot listen on {host}:{port} ({error}). Choose another address or port.") from error
    threading.Thread(target=server.serve, daemon=True).start()
    try:
        yield int(server.bind_addr[1])
    finally:
        server.stop()


def find_free_port() -> int:
    """Returns a TCP port on 127.0.0.1 that is currently unused. The port is not reserved."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
