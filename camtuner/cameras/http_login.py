"""Sends the requests of one HTTP call, and keeps their logins within the device's lockout limit (see `lockout`)."""

import io
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import requests
import urllib3

from camtuner.cameras.authentication import Account, DigestAuthenticator
from camtuner.cameras.base import LoginRefusedError, PasswordRefusedError, RequestRefusedError
from camtuner.cameras.connection import Deadline
from camtuner.cameras.http_call import Call, Verdict
from camtuner.cameras.lockout import Lockout, LoginAttempt, LoginTarget
from camtuner.cameras.login_history import CONTROLS, FRAMES
from camtuner.cameras.login_policy import LATE_RESPONSE_TIMEOUT_S

EXPIRING_NONCE_QUIRK = "expires nonces without stale=true"
"""The stored name of the quirk of a device that rejects an old Digest nonce like a wrong password."""
FRESH_NONCE_S = 1.0
"""A rejection of a nonce that is younger than this is attributed to the password."""
PROBE_SPEEDUP = 2
"""The minimum ratio of a request's latency to the probe's latency for the probe to be sent first."""


def create_password_error(url: str, account: Account, length_hint: str, advice: str = "") -> PasswordRefusedError:
    """Returns the error for a password that `url` rejected, with `advice` and `length_hint` after its remedy."""
    # The user name is never quoted, because users may enter the password in that field.
    password = account.password or ""
    hint = ", which begins or ends with a space" if password != password.strip() else ""
    return PasswordRefusedError(
        f"{url} refused the password{hint}. Correct `username` or the password{advice}.{length_hint}"
    )


@dataclass
class HttpLoginState:
    """The authentication state that one HTTP client keeps between calls."""

    server: str
    account: Account
    lockout: Lockout
    timeout_s: float
    authenticators: dict[str, DigestAuthenticator] = field(default_factory=dict)
    """Authenticators by URL without the query, because a camera's services may require different logins."""
    latencies_s: dict[tuple[str, str], float] = field(default_factory=dict)
    """The latency of the latest request, by method and URL without the query. A failure removes the entry."""
    probe: tuple[Call, str] | None = None
    """The fastest accepted read-only call, and its URL. It is resent to confirm the credentials quickly."""


class HttpExchange:
    """Sends the requests of one call: the challenge, the login and any retry.

    It runs on the connection's thread, and may continue after `deadline` to record whether the login was accepted.
    """

    def __init__(
        self,
        state: HttpLoginState,
        session: requests.Session,
        deadline: Deadline,
        read_body: Callable[[requests.Response], bytes],
    ) -> None:
        self._state = state
        self._lockout = state.lockout
        self._session = session
        self._deadline = deadline
        self._read_body = read_body

    def send_call(self, call: Call, url: str) -> requests.Response:
        """Sends `call` to `url`, logging in as required, and returns a response whose status is not 401.

        If the camera closes the connection, a read-only call is resent once.
        """
        try:
            return self._authenticate(call, url, self._get_probe(call, url))
        except requests.ConnectionError as error:
            # A camera may close a connection with no notice. Only a read can be sent again.
            if call.is_write or not isinstance(error.args[0], urllib3.exceptions.ProtocolError):
                raise
        self._session.close()
        return self._authenticate(call, url, None)

    def _authenticate(self, call: Call, url: str, probe: Callable[[], bool] | None) -> requests.Response:
        """Sends `call` with authentication, and returns the response.

        The credentials are sent immediately if the lockout limit permits. Otherwise a request without credentials is
        sent first.
        """
        target = _get_login_target(call, url)
        authenticator = self._state.authenticators.pop(target.path, None)
        retry_of = call.login.retry_of if call.login else None
        is_body_only = (
            bool(call.login) and not authenticator and not self._lockout.has_quirk(_get_challenge_quirk(call))
        )
        can_skip_challenge = is_body_only or (
            authenticator is not None and not self._lockout.has_quirk(EXPIRING_NONCE_QUIRK)
        )
        if can_skip_challenge and retry_of is None:
            with self._deadline.pause_timer():
                attempt = self._lockout.start_speculative_attempt(target, probe=probe)
            if attempt:
                return self._complete_login(call, url, authenticator, attempt, is_nonce_old=True)

        if is_body_only:
            self._send_ping(call)
        else:
            response = self._send_request(call, url, call.body, None)
            if response.status_code == 401:
                authenticator = self._create_authenticator(response, authenticator)
            elif call.login and not response.ok:
                response.close()
                self._lockout.set_quirk(_get_challenge_quirk(call), is_present=False)
                authenticator = None
            else:
                return response
        challenged_at_s = time.monotonic()
        with self._deadline.pause_timer():
            attempt = self._lockout.start_attempt(target, retry_of=retry_of, probe=probe)
        is_nonce_old = time.monotonic() - challenged_at_s > FRESH_NONCE_S
        return self._complete_login(call, url, authenticator, attempt, is_nonce_old=is_nonce_old)

    def _complete_login(
        self,
        call: Call,
        url: str,
        authenticator: DigestAuthenticator | None,
        attempt: LoginAttempt,
        *,
        is_nonce_old: bool,
    ) -> requests.Response:
        """Sends `call` with credentials, and returns the response. Raises `PasswordRefusedError` if they are rejected.

        It retries a 401 once if the cause may be an expired nonce or a missing HTTP login, and not the password.
        """
        retry_of = call.login.retry_of if call.login else None
        response = self._send_login(call, url, authenticator, attempt, retry_of)
        if response.status_code != 401:
            return response
        new_authenticator = None
        with suppress(LoginRefusedError):  # A challenge that cannot be answered leaves the 401 as the verdict.
            new_authenticator = self._create_authenticator(response, authenticator)
        # Few cameras say that a nonce is stale, so a new nonce after an old one also justifies a retry.
        has_expired = bool(
            authenticator and new_authenticator and is_nonce_old and new_authenticator.nonce != authenticator.nonce
        )
        if new_authenticator and (authenticator is None or has_expired or new_authenticator.is_previous_nonce_stale):
            response = self._retry_login(call, url, new_authenticator, attempt, is_nonce_old=is_nonce_old)
            if authenticator is None:
                self._lockout.set_quirk(_get_challenge_quirk(call))
            elif not new_authenticator.is_previous_nonce_stale:
                self._lockout.set_quirk(EXPIRING_NONCE_QUIRK)
            return response
        _record_rejection(call, attempt)
        if authenticator is None and "WWW-Authenticate" in response.headers:
            self._create_authenticator(response, None)  # Raises the error that names the unsupported scheme.
        raise create_password_error(self._state.server, self._state.account, self._lockout.length_hint)

    def _retry_login(
        self,
        call: Call,
        url: str,
        authenticator: DigestAuthenticator,
        first_attempt: LoginAttempt,
        *,
        is_nonce_old: bool,
    ) -> requests.Response:
        """Resends `call` with a new `authenticator` after a 401, and records the result of `first_attempt`.

        Returns the response, or raises `PasswordRefusedError` after a second 401.
        """
        first_attempt.record_rejection(may_retry=True)
        try:
            with self._deadline.pause_timer():
                attempt = self._lockout.start_attempt(_get_login_target(call, url), retry_of=first_attempt)
            response = self._send_login(call, url, authenticator, attempt, first_attempt)
            if response.status_code == 401:
                _record_rejection(call, attempt)
                raise create_password_error(self._state.server, self._state.account, self._lockout.length_hint)
        except RequestRefusedError:
            if call.may_lack_rights:
                first_attempt.record_no_response()
            else:
                first_attempt.record_rejection()
            raise
        except Exception:
            first_attempt.record_inconclusive_retry(is_nonce_old=is_nonce_old)
            raise
        first_attempt.record_inconclusive_retry(is_nonce_old=is_nonce_old)
        return response

    def _send_ping(self, call: Call) -> None:
        """Sends the login's request without credentials, if it has one, to check that the device responds."""
        if call.login and (ping := call.login.ping):
            self._send_request(ping, f"{self._state.server}{ping.path}", ping.body, None).close()

    def _send_login(
        self,
        call: Call,
        url: str,
        authenticator: DigestAuthenticator | None,
        attempt: LoginAttempt,
        retry_of: LoginAttempt | None,
    ) -> requests.Response:
        """Sends one request with credentials, and returns the response.

        Unless the status is 401, it records the result of the login `attempt`, and caches the authenticator for later
        calls.
        """
        path = _get_login_target(call, url).path
        self._state.latencies_s.pop((call.method, path), None)
        started_at_s = time.monotonic()
        try:
            body = call.login.build_body() if call.login else call.body
            response = self._send_request(call, url, body, authenticator, is_counted=self._lockout.is_enforced)
            if response.status_code == 401:
                return response
            verdict = self._get_verdict(call, response)
        except Exception as error:
            if _is_unsent(error):
                attempt.cancel_attempt()
            else:
                attempt.record_no_response()
            raise
        if authenticator:
            self._state.authenticators[path] = authenticator
        if verdict == Verdict.ACCEPTED:
            attempt.record_acceptance(retry_of=retry_of)
            self._record_latency(call, url, time.monotonic() - started_at_s)
        elif verdict == Verdict.REJECTED:
            _record_rejection(call, attempt)
        elif verdict == Verdict.NOT_EVALUATED:
            attempt.cancel_attempt()
        else:
            attempt.record_no_response()
        return response

    def _get_verdict(self, call: Call, response: requests.Response) -> Verdict:
        """Returns whether `response` shows that the credentials were accepted, rejected, or neither."""
        if not call.login:
            # This path gave a 401 without credentials, so a 404 shows that the request passed authentication.
            is_accepted = response.status_code < 300 or response.status_code == 404
            return Verdict.ACCEPTED if is_accepted else Verdict.UNKNOWN
        if response.is_redirect:
            return Verdict.UNKNOWN
        with response:
            body = self._read_body(response)
        response.raw = urllib3.HTTPResponse(io.BytesIO(body), preload_content=False)
        verdict = call.login.get_verdict(body)
        return Verdict.NOT_EVALUATED if verdict == Verdict.UNKNOWN and response.status_code == 404 else verdict

    def _send_request(
        self,
        call: Call,
        url: str,
        body: bytes | None,
        authenticator: DigestAuthenticator | None,
        *,
        is_counted: bool = False,
    ) -> requests.Response:
        """Sends one HTTP request, and returns the response with its body unread.

        `is_counted` marks a login that counts towards the lockout, whose response is awaited for
        `LATE_RESPONSE_TIMEOUT_S`. Raises `TimeoutError` without sending if the call's deadline has expired.
        """
        if self._deadline.has_expired():
            raise _CallAbandonedError
        headers = {"Content-Type": call.content_type} if call.content_type else {}
        request = self._session.prepare_request(requests.Request(call.method, url, headers, data=body))
        if authenticator:
            request.headers["Authorization"] = authenticator.build_authorization_header(call.method, request.path_url)
        if call.is_write:
            self._session.close()  # A write cannot be repeated, so it needs a connection that is certainly open.
        timeout_s = self._state.timeout_s
        timeouts_s = (timeout_s, LATE_RESPONSE_TIMEOUT_S if is_counted else timeout_s)
        verify = self._session.verify
        return self._session.send(request, timeout=timeouts_s, stream=True, allow_redirects=False, verify=verify)

    def _create_authenticator(
        self, challenge: requests.Response, previous_authenticator: DigestAuthenticator | None
    ) -> DigestAuthenticator:
        """Returns an authenticator for the 401 `challenge`, or the previous one if it has no `WWW-Authenticate`."""
        challenge_header = challenge.headers.get("WWW-Authenticate", "")
        if previous_authenticator and not challenge_header:
            return previous_authenticator
        return DigestAuthenticator(self._state.server, [challenge_header], self._state.account)

    def _record_latency(self, call: Call, url: str, latency_s: float) -> None:
        """Stores the latency of an accepted call, and makes it the probe if it is the fastest read-only call."""
        self._state.latencies_s[call.method, _get_login_target(call, url).path] = latency_s
        if call.is_write or call.is_frame or not (call.method == "GET" or call.is_query):
            return
        probe_latency_s = self._get_latency_s(*self._state.probe) if self._state.probe else None
        if probe_latency_s is None or latency_s < probe_latency_s:
            self._state.probe = (call, url)

    def _get_latency_s(self, call: Call, url: str) -> float | None:
        """Returns the latency of the latest such request, or None if it failed or none was sent."""
        return self._state.latencies_s.get((call.method, _get_login_target(call, url).path))

    def _get_probe(self, call: Call, url: str) -> Callable[[], bool] | None:
        """Returns a function that confirms the credentials with a faster call, and returns whether that succeeded.

        Returns None if no faster call with the same login mechanism is known. `call` then serves as its own probe.
        """
        if self._state.probe is None:
            return None
        probe_call, probe_url = self._state.probe
        probe_latency_s = self._get_latency_s(probe_call, probe_url)
        latency_s = self._get_latency_s(call, url)
        if probe_latency_s is None or bool(probe_call.login) != bool(call.login):
            return None
        if latency_s is not None and latency_s < PROBE_SPEEDUP * probe_latency_s:
            return None

        def send_probe() -> bool:
            """Resends the fastest known read-only call, and returns whether its credentials were accepted."""
            login = probe_call.login and replace(probe_call.login, retry_of=None, may_retry=False)
            with self._deadline.pause_timer(is_paused=False):
                self._authenticate(replace(probe_call, login=login), probe_url, None).close()
            return self._get_latency_s(probe_call, probe_url) is not None

        return send_probe


class _CallAbandonedError(TimeoutError):
    """The caller's timeout expired before the request was sent."""


def _get_login_target(call: Call, url: str) -> LoginTarget:
    """Returns the service, the login mechanism and the URL under which the lockout records `call`."""
    service = FRAMES if call.is_frame else CONTROLS
    mechanism = "body" if call.login else "header"
    return LoginTarget(service, mechanism, url.partition("?")[0])


def _get_challenge_quirk(call: Call) -> str:
    """Returns the name of the quirk of a service that requires an HTTP login besides the credentials in the body."""
    return f"requires an HTTP login for {call.alias or call.path}"


def _record_rejection(call: Call, attempt: LoginAttempt) -> None:
    """Records `attempt` as rejected. For a login in the body, it also exposes `attempt` to the driver.

    If `call.may_lack_rights`, it records no verdict, as for a 403.
    """
    if call.may_lack_rights:
        attempt.record_no_response()
        return
    attempt.record_rejection(may_retry=call.login is not None and call.login.may_retry)
    if call.login:
        call.login.rejected_attempt = attempt


def _is_unsent(error: Exception) -> bool:
    """Returns whether `error` occurred before the request was sent, so that the device cannot have counted it."""
    if isinstance(error, _CallAbandonedError | UnicodeError):
        return True
    # Without retries, urllib3 wraps only the errors of connecting and of TLS in a `MaxRetryError`.
    return isinstance(error, requests.ConnectionError) and isinstance(error.args[0], urllib3.exceptions.MaxRetryError)
