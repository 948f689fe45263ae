"""The HTTP client of one camera: authentication, time and size limits for each call, and error messages."""

import socket
import time
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote, urlencode, urlsplit

import requests
import urllib3

from camtuner.cameras.authentication import Account
from camtuner.cameras.base import (
    CameraError,
    DeviceBusyError,
    LoginRefusedError,
    NotFoundError,
    PasswordRefusedError,
    TlsError,
    UnusableFrameError,
)
from camtuner.cameras.connection import Connection, Deadline, describe_root_cause, fetch_certificate_fingerprint
from camtuner.cameras.device_identity import find_serial_number
from camtuner.cameras.http_call import Call, Query
from camtuner.cameras.http_login import HttpExchange, HttpLoginState, create_password_error
from camtuner.cameras.lockout import Lockout
from camtuner.cameras.login_policy import LATE_RESPONSE_TIMEOUT_S
from camtuner.config.camera import CameraConfig
from camtuner.core.addresses import get_url_host

__all__ = ["MAX_FRAME_MB", "MJPEG_PATH_ALIAS", "Call", "CameraHttp", "Query", "ResponseListener"]

MAX_FRAME_MB = 32
MAX_TEXT_MB = 1
BUSY_STATUSES = (429, 502, 503, 504)
"""The HTTP statuses with which a device, or a proxy in front of it, reports that it cannot serve a request now."""
MJPEG_PATH_ALIAS = "the path in `mjpeg`"
"""The text that replaces the MJPEG path in messages, because that path may contain a password."""

ResponseListener = Callable[[Call, int, bytes], None]
"""A callback that receives the call, the HTTP status and the response body of each exchange."""


class CameraHttp:
    """Sends authenticated HTTP calls to one camera, and converts each failure to a `CameraError`."""

    def __init__(
        self,
        config: CameraConfig,
        password: str | None,
        on_response: ResponseListener | None = None,
        *,
        is_protocol_guessed: bool = False,
    ) -> None:
        """Creates the client without connecting.

        Axis cameras have no login lockout, so VAPIX logins are not limited. If `is_protocol_guessed`, the camera may be
        from any vendor, so the limit applies to VAPIX too.
        """
        self.config = config
        self._on_response = on_response
        allow_basic = config.allow_basic_over_http or "https:" in config.url
        self.account = Account(config.username, password, allow_basic)
        self.lockout = Lockout(
            config.url,
            self.account,
            timeout_s=config.timeout_s,
            protocol=config.protocol,
            is_protocol_guessed=is_protocol_guessed,
            channel=config.channel,
            is_enforced=self.account.username is not None and (is_protocol_guessed or config.protocol != "vapix"),
        )
        self.query_if_forbidden: Query = {}
        """Query parameters to retry with after a 403. If that helps, every later call includes them."""
        self._extra_query: Query = {}
        self._served_endpoints: set[tuple[str, str]] = set()
        """The method and the path of each call that has succeeded."""
        self._login_state = HttpLoginState(config.url, self.account, self.lockout, config.timeout_s)
        self._connection: Connection | None = None

    def get(self, path: str, query: Query, *, is_write: bool = False) -> bytes:
        """Sends a GET request and returns the response body. `is_write` marks a request that changes the camera."""
        return self.send(Call(path, query, is_write=is_write))

    def send(self, call: Call) -> bytes:
        """Sends `call` and returns the response body. Raises `CameraError` on failure, or after `timeout_s`."""

        def fetch_body() -> bytes:
            """Sends `call` on the connection's thread, checks the HTTP status, and returns the response body.

            It passes the response to the listener, and records any serial number in the body for the login limiter.
            """
            exchange = HttpExchange(self._login_state, connection.session, deadline, partial(_read_late_body, call))
            with self._send_with_query_fallback(exchange, call) as response:
                status = response.status_code
                body = b""
                try:
                    if status not in call.handled_statuses:
                        self._check_status(response, call)
                    content_type = response.headers.get("Content-Type", "")
                    body = call.read_body(content_type, _iter_body_chunks(response, call, deadline.has_expired))
                except urllib3.exceptions.ProtocolError:
                    raise _get_error_type(call)(
                        f"{url} closed the connection during its reply to {call.display_path}. "
                        "If this lasts, check the network."
                    ) from None
                finally:
                    if self._on_response:
                        self._on_response(call, status, body)
            if response.ok:
                self._served_endpoints.add((call.method, call.path))
            if not call.is_frame and (serial_number := find_serial_number(self.config.protocol, body)):
                self.lockout.record_serial_number(serial_number)
            return body

        url = self.config.url
        timeout_s = self.config.timeout_s
        connection = self._connection or Connection(self.config, self.config.name)
        self._connection = connection
        deadline = Deadline(timeout_s)
        try:
            return deadline.wait_for_result(connection.submit(fetch_body))
        except (TimeoutError, requests.Timeout, urllib3.exceptions.TimeoutError):
            self.close()
            expected_reply = " with a new, complete frame" if call.alias == MJPEG_PATH_ALIAS else ""
            raise _get_error_type(call)(
                f"{url} did not answer{expected_reply} in {timeout_s:g} s. "
                "Check the camera and the network, or raise `timeout_s`."
            ) from None
        except requests.exceptions.SSLError as error:
            raise TlsError(self._describe_tls_error(error)) from None
        except (OSError, UnicodeError, urllib3.exceptions.HTTPError) as error:
            raise CameraError(
                f"Cannot reach {url} ({describe_root_cause(error)}). Check `url`, and that the camera is on."
            ) from None

    def has_served(self, method: str, path: str) -> bool:
        """Returns whether a call of this client with `method` and `path` has had a successful HTTP status."""
        return (method, path) in self._served_endpoints

    def create_password_error(self, advice: str = "") -> PasswordRefusedError:
        """Returns the error for a rejected password, with `advice` appended to its remedy."""
        return create_password_error(self.config.url, self.account, self.lockout.length_hint, advice)

    def close(self) -> None:
        """Closes the HTTP connection, if there is one, without blocking. The next call opens a new one."""
        if self._connection:
            self._connection.close()
        self._connection = None

    def _build_url(self, call: Call) -> str:
        """Returns the full URL for `call`, always on the configured host.

        A camera may report its private address behind a router, or even an external host. The credentials must go
        only to the host in `config.url`.
        """
        base_url = self.config.url
        configured_url = urlsplit(self.config.url)
        try:
            requested_url = urlsplit(call.path)
            # Many cameras serve snapshots on another port than ONVIF. With HTTPS, only the configured port is known
            # to be encrypted, so the port changes only for plain HTTP.
            is_plain_http = requested_url.scheme == configured_url.scheme == "http"
            if is_plain_http and _is_same_host(requested_url.hostname, configured_url.hostname):
                base_url = f"http://{get_url_host(base_url)}:{requested_url.port or 80}"
        except ValueError:
            raise CameraError(f"{base_url} gave an address that cannot be read. Restart the camera.") from None
        query = urlencode({**call.query, **self._extra_query}, quote_via=quote)
        query = "&".join(filter(None, [requested_url.query, query]))
        url = f"{base_url}/{requested_url.path.removeprefix('/')}"
        return f"{url}?{query}" if query else url

    def _send_with_query_fallback(self, exchange: HttpExchange, call: Call) -> requests.Response:
        """Sends `call`, and retries a 403 once with `query_if_forbidden`. Returns the open response."""
        response = exchange.send_call(call, self._build_url(call))
        if response.status_code == 403 and self.query_if_forbidden and not self._extra_query:
            response.close()
            self._extra_query = self.query_if_forbidden
            response = exchange.send_call(call, self._build_url(call))
            if response.status_code == 403:
                self._extra_query = {}
        return response

    def _check_status(self, response: requests.Response, call: Call) -> None:
        """Raises a `CameraError` that suggests a remedy, unless the HTTP status is 200 or 204."""
        url = self.config.url
        status = response.status_code
        path = call.display_path
        if status == 403:
            raise LoginRefusedError(f"{url} forbids this account to use {path}. Give it operator rights.")
        if response.is_redirect:
            raise CameraError(f"{url} redirects elsewhere. Set `url` to the final address; it may need https://.")
        if status == 404 and path == MJPEG_PATH_ALIAS:
            raise NotFoundError(f"{url} does not have {path}. Correct that, or remove it to use snapshots.")
        if status == 404 and path.endswith("ptz.cgi"):
            raise NotFoundError(f"{url} cannot pan and tilt. Choose a camera that can, or turn its PTZ on.")
        if status == 404:
            raise NotFoundError(
                f"{url} has no {path}. Check `url`, `protocol` and `channel`; `camtuner init` finds them."
            )
        if status in (200, 204):
            return
        # Some devices always answer 500 for an API that they lack, so it is transient only where a call has succeeded.
        is_busy = status in BUSY_STATUSES or (status == 500 and self.has_served(call.method, call.path))
        description = f"{url} answered {path} with HTTP {status}"
        remedy = "If this lasts, check the camera's own log."
        if is_busy and not call.is_frame:
            raise DeviceBusyError(f"{description}: it cannot serve the request now. {remedy}")
        raise _get_error_type(call)(f"{description}. {remedy}")

    def _describe_tls_error(self, error: Exception) -> str:
        """Returns the message for a TLS failure. It reconnects to get the certificate's fingerprint."""
        url = self.config.url
        fingerprint = fetch_certificate_fingerprint(url, self.config.timeout_s)
        if not fingerprint:
            return (
                f"HTTPS to {url} failed ({describe_root_cause(error)}). Check the scheme and port in `url`, "
                "and that the camera has TLS 1.2 or later."
            )
        reason = (
            "is not the pinned one"
            if self.config.certificate_sha256
            else f"is not trusted ({describe_root_cause(error)})"
        )
        return (
            f"The certificate of {url} {reason}. If the camera's own page shows the same fingerprint, set "
            f"`certificate_sha256: {fingerprint}`; or set `ca_file`."
        )


def _get_error_type(call: Call) -> type[CameraError]:
    """Returns the exception class for a `call` that got no usable reply. One missing frame can be skipped."""
    return UnusableFrameError if call.is_frame else CameraError


def _is_same_host(reported_host: str | None, configured_host: str | None) -> bool:
    """Returns whether `reported_host` is `configured_host` or one of its IP addresses.

    Only the configured name is resolved, never a name that the camera supplied.
    """
    if reported_host == configured_host:
        return True
    return any(address_info[4][0] == reported_host for address_info in socket.getaddrinfo(configured_host, None))


def _read_late_body(call: Call, response: requests.Response) -> bytes:
    """Reads the response body that shows whether a login was accepted, even after the caller's timeout."""
    deadline_s = time.monotonic() + LATE_RESPONSE_TIMEOUT_S
    return b"".join(_iter_body_chunks(response, call, lambda: time.monotonic() > deadline_s))


def _iter_body_chunks(response: requests.Response, call: Call, has_expired: Callable[[], bool]) -> Iterator[bytes]:
    """Yields the response body in chunks.

    Raises `TimeoutError` once `has_expired` returns True, and `CameraError` if the body exceeds the size limit for
    `call`.
    """
    received_byte_count = 0
    max_size_mb = MAX_FRAME_MB if call.is_frame else MAX_TEXT_MB
    while received_byte_count + (response.raw.length_remaining or 0) <= max_size_mb << 20:
        chunk = response.raw.read1(1 << 16, decode_content=True)
        if not chunk:
            return
        if has_expired():
            raise TimeoutError
        received_byte_count += len(chunk)
        yield chunk
    raise CameraError(f"The reply to {call.display_path} is over {max_size_mb} MB. Check that `url` is a camera.")
