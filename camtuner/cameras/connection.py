"""The transport layer of a camera's HTTP client: the worker thread, the call deadline and the TLS settings."""

import contextvars
import hashlib
import io
import queue
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context

from camtuner.config.servers import ServerConfig

CIPHERS = "DEFAULT:!aNULL:!eNULL"
"""OpenSSL's default cipher list. Python's default omits RSA key exchange, the only kind that some cameras have."""

PAUSE_POLL_S = 0.25
"""Seconds between checks of a paused deadline."""

T = TypeVar("T")


class Deadline:
    """The time limit of one call, shared by the caller and the connection's thread."""

    def __init__(self, timeout_s: float) -> None:
        self._expires_at_s = time.monotonic() + timeout_s
        self._paused_at_s: float | None = None
        self._lock = threading.Lock()

    def has_expired(self) -> bool:
        """Returns whether the call's time limit has been reached. Paused time does not count."""
        return self._get_remaining_s() <= 0

    def wait_for_result(self, future: Future[T]) -> T:
        """Returns the result of `future`. Raises `TimeoutError` if the deadline expires first."""
        while not wait([future], self._get_wait_s()).done:
            if self.has_expired():
                raise TimeoutError
        return future.result()

    @contextmanager
    def pause_timer(self, *, is_paused: bool = True) -> Iterator[None]:
        """Stops the countdown for the duration of the block, which must have its own timeout.

        With `is_paused=False`, it resumes the countdown inside an enclosing pause.
        """
        was_paused = self._set_paused(is_paused)
        try:
            yield
        finally:
            self._set_paused(was_paused)

    def _set_paused(self, is_paused: bool) -> bool:
        """Pauses or resumes the countdown, and returns whether it was paused before."""
        with self._lock:
            now_s = time.monotonic()
            paused_at_s = self._paused_at_s
            if paused_at_s is not None:
                self._expires_at_s += now_s - paused_at_s
            self._paused_at_s = now_s if is_paused else None
            return paused_at_s is not None

    def _get_remaining_s(self) -> float:
        """Returns the seconds until the deadline, which are constant during a pause and negative after expiry."""
        with self._lock:
            return self._expires_at_s - (self._paused_at_s or time.monotonic())

    def _get_wait_s(self) -> float:
        """Returns the seconds to block before the deadline is checked again."""
        return PAUSE_POLL_S if self._paused_at_s else self._get_remaining_s()


class Connection:
    """A `requests` session with a dedicated worker thread, so that a caller can stop waiting at a deadline.

    Socket timeouts are not sufficient: they limit neither a DNS lookup nor a response that arrives slowly.
    """

    def __init__(self, config: ServerConfig, name: str) -> None:
        """Creates a session with the TLS settings of `config` and no proxy, and starts its worker thread."""
        self.session = requests.Session()
        # A proxy or .netrc that is meant for other programs must not see the camera's credentials.
        self.session.trust_env = False
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, _TlsAdapter(config.certificate_sha256))
        if config.certificate_sha256:
            self.session.verify = False
        elif config.ca_file:
            self.session.verify = str(config.ca_file)
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._run_calls, name=f"http {name}", daemon=True).start()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        """Queues `call` for the worker thread, and returns a `Future` of its result.

        It runs with the context variables of the submitting thread.
        """
        result: Future[T] = Future()
        self._calls.put((partial(contextvars.copy_context().run, call), result))
        return result

    def close(self) -> None:
        """Makes the worker thread close the session and exit after the queued calls. It does not block."""
        self._calls.put(None)

    def _run_calls(self) -> None:
        """Runs the queued calls in order on the worker thread, until `close` is called.

        Each result or exception is stored in the call's `Future`.
        """
        with self.session:
            for call, result in iter(self._calls.get, None):
                try:
                    result.set_result(call())
                except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
                    result.set_exception(error)


class _TlsAdapter(HTTPAdapter):
    """A transport adapter that enables `CIPHERS`, and pins the certificate if `fingerprint` is given."""

    def __init__(self, fingerprint: str | None) -> None:
        self._fingerprint = fingerprint
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        """Creates urllib3's pool manager with `CIPHERS`. A pinned fingerprint replaces the certificate chain check."""
        context = create_urllib3_context(cert_reqs=ssl.CERT_NONE if self._fingerprint else None, ciphers=CIPHERS)
        super().init_poolmanager(*args, assert_fingerprint=self._fingerprint, ssl_context=context, **options)

    def build_response(self, *args: Any) -> requests.Response:
        """Returns the response, without its body if it is a 401 or a redirect.

        `requests` would otherwise read that body with no size limit.
        """
        response = super().build_response(*args)
        if response.status_code == 401 or response.is_redirect:
            response.close()
            response.raw = io.BytesIO()
        return response


def fetch_certificate_fingerprint(url: str, timeout_s: float) -> str | None:
    """Returns the SHA-256 hex digest of the TLS certificate at `url`, trusted or not, or None on failure."""
    address = urlsplit(url)
    context = create_urllib3_context(cert_reqs=ssl.CERT_NONE, ciphers=CIPHERS)
    try:
        with (
            socket.create_connection((address.hostname, address.port or 443), timeout_s) as tcp_socket,
            context.wrap_socket(tcp_socket, server_hostname=address.hostname) as tls_socket,
        ):
            return hashlib.sha256(tls_socket.getpeercert(binary_form=True) or b"").hexdigest()
    except (OSError, UnicodeError):
        return None


def describe_root_cause(error: BaseException) -> str:
    """Returns a short description of the innermost exception in the chain of `error`."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(getattr(error, "verify_message", None) or getattr(error, "strerror", None) or type(error).__name__)
