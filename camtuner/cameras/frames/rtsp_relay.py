"""A local proxy between FFmpeg and an RTSP server, which performs the authentication.

FFmpeg lacks SHA-256 Digest, answers any Basic challenge, follows a redirect to any host with the password, and fails on
a nonstandard `Transport` header. The relay handles these cases, and FFmpeg never receives the password.
"""

import contextvars
import http.client
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import urljoin, urlsplit

from camtuner.cameras.authentication import Account, DigestAuthenticator
from camtuner.cameras.base import CameraError, DeviceBusyError, LoginRefusedError, PasswordRefusedError
from camtuner.cameras.connection import Deadline
from camtuner.cameras.frames.rtsp_messages import (
    RtspMessage,
    find_interleaved_parameter,
    is_media_packet,
    iter_messages,
)
from camtuner.cameras.lockout import Lockout, LoginTarget
from camtuner.cameras.login_policy import LATE_RESPONSE_TIMEOUT_S

SERVICE = "rtsp"
TEARDOWN_WAIT_S = 0.2
"""Seconds that the caller waits for the response to a session's last login. A background thread waits longer."""
BUSY_STATUSES = (429, 453, 500, 502, 503, 504)
"""The statuses with which servers report a session limit, a bandwidth limit or an overload."""
SESSION_ERROR_STATUSES = range(451, 463)
"""RTSP's own errors about a session, its parameters or its transport."""


class StreamRedirectError(CameraError):
    """The server redirected the stream to `url`, which is on the same host."""

    def __init__(self, url: str) -> None:
        """Stores the redirect target `url`. The message applies only if the redirect is not followed."""
        super().__init__("The stream redirects too many times. Give its final address.")
        self.url = url


class StreamForbiddenError(LoginRefusedError):
    """The RTSP server responded with status 403."""


@dataclass
class RtspRelay:
    """Proxies one RTSP session between FFmpeg and the server at `url`."""

    url: str
    account: Account
    lockout: Lockout
    timeout_s: float
    error: Exception | None = None
    """The error that made the relay disconnect FFmpeg, if any."""
    last_method: str = "OPTIONS"
    """The method of the latest request to the server."""
    is_playing: bool = False
    """Whether the server has accepted PLAY."""
    has_video: bool = False
    """Whether any video packet has arrived."""
    has_server_closed: bool = False
    """Whether the connection to the server has ended."""
    silence_deadline: Deadline = field(init=False)
    """It expires `timeout_s` after connecting, after the response to PLAY, or after the latest video packet."""
    _client_socket: socket.socket | None = None
    _authenticator: DigestAuthenticator | None = None
    _pending_requests: dict[str, tuple[RtspMessage, str]] = field(default_factory=dict)
    """Each request that awaits its response, with FFmpeg's CSeq number for it, by the relay's CSeq number."""
    _is_closing: bool = False
    _server_thread: threading.Thread | None = None
    _reader_finished: threading.Event = field(default_factory=threading.Event)
    """Set when the relay has stopped reading the server's responses."""

    @property
    def server(self) -> str:
        """The URL without its path, for messages."""
        return f"rtsp://{urlsplit(self.url).netloc}"

    @contextmanager
    def open_session(self) -> Iterator[str]:
        """Connects to the server, starts the relay, and yields the local URL for FFmpeg to open.

        The relay accepts one connection, and forwards its requests only if the client knows the random path of that
        URL.
        """
        address = urlsplit(self.url)
        self._cseq_counter = count(1)
        self._send_lock = threading.Lock()
        self._camera_socket = socket.create_connection((address.hostname, address.port), self.timeout_s)
        self.silence_deadline = Deadline(self.timeout_s)
        with ExitStack() as stack:
            stack.callback(self._close_camera)
            self._camera_socket.settimeout(None)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.settimeout(self.timeout_s)
            self._local_url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/{secrets.token_hex(16)}"
            self._server_thread = _start_thread(self._forward_requests, listener)
            yield self._local_url

    def abort_session(self, error: Exception) -> None:
        """Stores `error`, unless there is an earlier one, and ends FFmpeg's input. FFmpeg can still send TEARDOWN."""
        self.error = self.error or error
        if self._client_socket:
            with suppress(OSError):
                self._client_socket.shutdown(socket.SHUT_WR)

    def _close_camera(self) -> None:
        """Closes the connection to the server.

        If a login is in flight, a background thread keeps the connection open, so that a late rejection is counted.
        """
        if self._server_thread:
            self._server_thread.join(TEARDOWN_WAIT_S)
        with self._send_lock:
            self._is_closing = True
        if self._has_login_in_flight() and not self._reader_finished.wait(TEARDOWN_WAIT_S):
            threading.Thread(target=self._await_late_verdict, daemon=True).start()
        else:
            self._disconnect_camera()

    def _await_late_verdict(self) -> None:
        """Waits up to `LATE_RESPONSE_TIMEOUT_S` for the response to a login in flight, and then disconnects."""
        if not self._reader_finished.wait(self.timeout_s):
            with suppress(OSError):  # The server can end the session, and still send its reply.
                self._camera_socket.shutdown(socket.SHUT_WR)
            self._reader_finished.wait(LATE_RESPONSE_TIMEOUT_S - self.timeout_s)
        self._disconnect_camera()

    def _disconnect_camera(self) -> None:
        """Shuts down and closes the socket to the RTSP server immediately."""
        _shutdown_socket(self._camera_socket)
        self._camera_socket.close()

    def _has_login_in_flight(self) -> bool:
        """Returns whether a request with credentials still awaits its response."""
        return any(request.attempt for request, _ in list(self._pending_requests.values()))

    def _forward_requests(self, listener: socket.socket) -> None:
        """Accepts FFmpeg's connection, and forwards its requests and packets to the server until it closes."""
        with suppress(OSError, ValueError, http.client.HTTPException), listener.accept()[0] as client:
            self._client_socket = client
            if self.error:
                return
            _start_thread(self._forward_responses, client)
            is_client_verified = False
            for message in iter_messages(client):
                if isinstance(message, bytes):
                    if is_client_verified:
                        with self._send_lock:
                            self._camera_socket.sendall(message)
                    continue
                is_client_verified = is_client_verified or message.start_line[1] == self._local_url
                if is_client_verified:
                    message.start_line[1] = message.start_line[1].replace(self._local_url, self.url)
                    try:
                        self._send_request(message, message.headers.get("CSeq", ""))
                    except CameraError as error:
                        self.abort_session(error)
                        _shutdown_socket(client)
                        return

    def _send_request(self, request: RtspMessage, client_cseq: str) -> None:
        """Sends `request` to the server with the relay's own CSeq number, and with credentials after a challenge.

        `client_cseq` is FFmpeg's number for the request, which is restored in the response. With credentials, it first
        waits for a login slot. Raises `ConnectionAbortedError` if the session is ending.
        """
        authenticator = self._authenticator
        target = LoginTarget(SERVICE, SERVICE)
        attempt = self.lockout.start_attempt(target, retry_of=request.retry_of) if authenticator else None
        with self._send_lock:
            if self._reader_finished.is_set() or (self._is_closing and not request.retry_of):
                if attempt:
                    attempt.cancel_attempt()
                raise ConnectionAbortedError
            request.attempt = attempt
            self.last_method = request.start_line[0]
            relay_cseq = str(next(self._cseq_counter))
            request.set_header("CSeq", relay_cseq)
            if authenticator:
                request.set_header("Authorization", authenticator.build_authorization_header(*request.start_line[:2]))
            self._pending_requests[relay_cseq] = request, client_cseq
            self._camera_socket.sendall(bytes(request))

    def _forward_responses(self, client: socket.socket) -> None:
        """Forwards the server's responses and media packets to FFmpeg until the session ends.

        Logins that are still unanswered then are recorded as having no response.
        """
        try:
            for message in iter_messages(self._camera_socket, is_server=True):
                if isinstance(message, bytes) and is_media_packet(message):
                    self.has_video = True
                    self.silence_deadline = Deadline(self.timeout_s)
                if isinstance(message, bytes) or self._dispatch_response(message):
                    # FFmpeg may read slowly, which is not the server's silence, or disconnect before a login's verdict.
                    with self.silence_deadline.pause_timer(), suppress(OSError):
                        client.sendall(bytes(message))
                if self._is_closing and not self._has_login_in_flight():
                    break
        except CameraError as error:
            self.abort_session(error)
        except (ValueError, http.client.HTTPException):
            self.abort_session(CameraError(f"{self.server} sent data that is not RTSP. Check its address and port."))
        except OSError:
            pass
        finally:
            self.has_server_closed = True
            _shutdown_socket(client)
            with self._send_lock:
                while self._pending_requests:
                    _, (request, _) = self._pending_requests.popitem()
                    _record_verdict(request, None)
                self._reader_finished.set()

    def _dispatch_response(self, response: RtspMessage) -> bool:
        """Matches `response` to its pending request and handles it. Returns whether to forward it to FFmpeg."""
        if not response.start_line[0].startswith("RTSP/"):
            return False  # Requests from the server are dropped, because one might be a redirect.
        relay_cseq = response.headers.get("CSeq", "").strip() or next(iter(self._pending_requests), "")
        if relay_cseq not in self._pending_requests:
            return False
        status = int(response.start_line[1])
        try:
            return self._handle_response(response, status, *self._pending_requests[relay_cseq])
        finally:  # Not earlier, so that a login stays in flight until its retry is sent.
            del self._pending_requests[relay_cseq]

    def _handle_response(self, response: RtspMessage, status: int, request: RtspMessage, client_cseq: str) -> bool:
        """Handles a challenge, redirect or error in `response`, and rewrites its headers for FFmpeg.

        Returns whether to forward `response` to FFmpeg. A 401 is answered by resending the request. A redirect, a 403
        or any error before the stream plays raises `CameraError`.
        """
        method = request.start_line[0]
        if status == 401:
            self._handle_challenge(request, client_cseq, response)
            return False
        _record_verdict(request, status)
        if 300 <= status < 400:
            self._raise_redirect_error(urljoin(self.url, response.headers.get("Location", "")))
        if status == 403:
            raise StreamForbiddenError(f"{self.server} forbids this account to see the stream. Give it viewer rights.")
        if method == "SETUP" and status in (200, 461):
            channels = find_interleaved_parameter(response)
            if not channels:
                raise CameraError(
                    f"{self.server} does not offer its stream over TCP. Turn that transport on there, "
                    "or use a restream of the camera, such as go2rtc's."
                )
            response.set_header("Transport", f"RTP/AVP/TCP;unicast;{channels}")
        if status >= 400 and not self.is_playing:  # A later error only rejects a keep-alive request.
            raise self._create_status_error(method, status)
        if method == "PLAY":
            self.silence_deadline = Deadline(self.timeout_s)
            self.is_playing = True
        response.set_header("CSeq", client_cseq)
        return True

    def _create_status_error(self, method: str, status: int) -> CameraError:
        """Returns the error for a request with `method` that the server answered with the error `status`."""
        if status in (400, 404):
            return CameraError(f"{self.server} has no such stream. Start it, or correct its address.")
        description = f"{self.server} answered {method} with RTSP {status}"
        if status in BUSY_STATUSES:
            return DeviceBusyError(
                f"{description}: it may be at its limit of sessions or bandwidth. "
                "If this lasts, close other viewers, or use a restream or `frigate_frames`."
            )
        return CameraError(f"{description}. Check the stream's address, and the camera's own log.")

    def _handle_challenge(self, request: RtspMessage, client_cseq: str, challenge: RtspMessage) -> None:
        """Resends `request` with credentials after the 401 response `challenge`.

        Raises `PasswordRefusedError` if `request` already had credentials, unless their nonce had expired.
        """
        if self.account.username is None:
            raise LoginRefusedError(
                f"{self.server} asks for a login. Give the stream its own login; "
                "the camera's login goes only to the host in `url`."
            )
        rejected_attempt = request.attempt
        previous_authenticator = self._authenticator
        try:
            challenge_headers = challenge.headers.get_all("WWW-Authenticate", [])
            if challenge_headers or not self._authenticator:
                self._authenticator = DigestAuthenticator(self.server, challenge_headers, self.account)
            if rejected_attempt:
                has_new_nonce = (
                    previous_authenticator is not None and self._authenticator.nonce != previous_authenticator.nonce
                )
                has_expired = self._authenticator.is_previous_nonce_stale or (
                    has_new_nonce and not request.is_challenged
                )
                if request.retry_of or not has_expired:
                    raise PasswordRefusedError(
                        f"{self.server} refused the password. Correct the user's name or the password."
                        f"{self.lockout.length_hint}"
                    )
                rejected_attempt.record_rejection(may_retry=True)
                request.retry_of = rejected_attempt
                request.was_nonce_old = not request.is_challenged
            request.is_challenged = True
            self._send_request(request, client_cseq)
        except Exception:
            for attempt in filter(None, {rejected_attempt, request.retry_of}):
                attempt.record_rejection()
            raise

    def _raise_redirect_error(self, url: str) -> None:
        """Raises `StreamRedirectError` if `url` is plain RTSP on the same host, and otherwise `CameraError`."""
        redirect_url = urlsplit(url)
        is_same_host = redirect_url.hostname == urlsplit(self.url).hostname
        if redirect_url.scheme == "rtsp" and is_same_host and "@" not in redirect_url.netloc:
            raise StreamRedirectError(url)
        raise CameraError(
            f"{self.server} redirects to another host, which is not contacted. Set `rtsp` to that stream."
        )


def _start_thread(target: Callable[[socket.socket], None], connection: socket.socket) -> threading.Thread:
    """Starts `target(connection)` on a daemon thread, and returns the thread.

    The thread inherits the context variables, which record whether its logins are part of a restore.
    """
    thread = threading.Thread(target=contextvars.copy_context().run, args=(target, connection), daemon=True)
    thread.start()
    return thread


def _record_verdict(request: RtspMessage, status: int | None) -> None:
    """Records the result of the login in `request`, if it has one. `status` is None if no response came."""
    if not request.attempt:
        return
    if status is not None and _is_login_accepted(status):
        request.attempt.record_acceptance(retry_of=request.retry_of)
        return
    request.attempt.record_no_response()
    if request.retry_of:
        request.retry_of.record_inconclusive_retry(is_nonce_old=request.was_nonce_old)


def _is_login_accepted(status: int) -> bool:
    """Returns whether `status` shows that a request passed authentication.

    A server may answer a wrong password with 400, 403, 429 or 5xx, so those show nothing.
    """
    return status < 400 or status == 404 or status in SESSION_ERROR_STATUSES


def _shutdown_socket(connection: socket.socket) -> None:
    """Shuts down `connection` in both directions, and ignores the error if it is already closed."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
