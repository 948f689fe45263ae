"""Sends commands to a Reolink device, which allows only a few concurrent sessions.

One login serves every channel and command until its lease expires. The lease is stored in a file, so that a restore
after a crash reuses the session and then closes it.
"""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError

from camtuner.cameras.base import (
    CameraError,
    DeviceBusyError,
    LoginRefusedError,
    MissingCredentialsError,
    NotFoundError,
    UnreadableSettingsError,
)
from camtuner.cameras.drivers.reolink_errors import (
    LOGIN_DENIED_CODE,
    LOGIN_LIMIT_CODES,
    LOGIN_LOCKED_CODE,
    TOKEN_CODES,
    TRANSIENT_CODES,
    WRONG_CREDENTIAL_CODES,
    CommandRejectedError,
    LoginLimitError,
    MissingResultError,
    describe_transient_code,
)
from camtuner.cameras.drivers.transient_errors import TransientResponseError
from camtuner.cameras.http import CameraHttp
from camtuner.cameras.http_call import BodyLogin, Call, Verdict
from camtuner.cameras.login_store import lock_if_supported
from camtuner.core.addresses import is_loopback
from camtuner.core.files import replace_state_file

API_PATH = "/cgi-bin/api.cgi"
TRANSIENT_STATUSES = (404, 502, 503)
"""The HTTP statuses that a device which has accepted a login returns while its API process restarts."""
LEASE_MARGIN_S = 60
"""Seconds before the camera's expiry time at which a session is renewed."""
LOGIN_LOCK_TIMEOUT_S = 20
MIN_RESET_INTERVAL_S = 60
"""The minimum time between two logouts after a response without a result, which limits the rate of logins."""
MALFORMED_RESPONSE_ERRORS = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""The exceptions that parsing a JSON response with an unexpected structure can raise."""


class Lease(BaseModel):
    """A session token and its expiry time, as stored in the session file."""

    version: int = 1
    token: str = ""
    ends_s: float = 0.0
    """The Unix time from which the token is no longer used."""


@dataclass
class _SharedLease:
    """The lease that the channels of this process share, even when the session file cannot be written."""

    lease: Lease = field(default_factory=Lease)
    login_lock: threading.Lock = field(default_factory=threading.Lock)


_shared_leases: WeakValueDictionary[Path, _SharedLease] = WeakValueDictionary()
_shared_leases_lock = threading.Lock()


class ReolinkSession:
    """One channel's access to the session that all clients of a Reolink device share."""

    def __init__(self, http: CameraHttp) -> None:
        self._http = http
        self._lease = Lease()
        self._next_reset_s = -float("inf")
        self._session_path = http.lockout.session_path
        with _shared_leases_lock:
            self._process_lease = _shared_leases.setdefault(self._session_path, _SharedLease())

    def send_command(self, command: str, parameters: dict[str, Any], action: int) -> dict[str, Any]:
        """Sends `command` and returns its response. If the session has expired, it logs in again and retries once.

        After a `MissingResultError` it does not retry, but the next command may use a new session.
        """
        try:
            return self._post_command(command, parameters, self.get_token(), action)
        except MissingResultError:
            self._reset_session()
            raise
        except CommandRejectedError as error:
            if error.code not in TOKEN_CODES:
                raise
        self.discard_token()
        return self._post_command(command, parameters, self.get_token(), action)

    def get_token(self) -> str:
        """Returns a valid session token. After expiry, it reuses another client's session or logs in."""
        if time.time() >= self._lease.ends_s:
            self.close()
            with self._lock_login():
                now_s = time.time()
                shared_lease = self._load_shared_lease()
                self._lease = shared_lease if now_s < shared_lease.ends_s else self._log_in()
        return self._lease.token

    def discard_token(self) -> None:
        """Discards the current session token from memory and from the session file, without logging out."""
        if self._process_lease.lease == self._lease:
            self._process_lease.lease = Lease()
        if self._lease.token and self._load_shared_lease() == self._lease:
            with suppress(OSError):
                self._session_path.unlink()
        self._lease = Lease()

    def close(self) -> None:
        """Discards the session token and logs out. It ignores a failed logout."""
        token = self._lease.token
        self.discard_token()
        if token:
            with suppress(CameraError):
                self._post_command("Logout", {}, token)

    def _reset_session(self) -> None:
        """Logs out, so that the next command logs in, if the API responds to a request without a token.

        While the whole API is down the token is kept, because a failed logout would leave its session occupied.
        """
        if time.monotonic() < self._next_reset_s:
            return
        with suppress(CameraError):
            with suppress(CommandRejectedError):
                self._post_command("GetDevInfo", {}, "")
            self._next_reset_s = time.monotonic() + MIN_RESET_INTERVAL_S
            self.close()

    @contextmanager
    def _lock_login(self) -> Iterator[None]:
        """Makes other threads and processes wait for this login, so that they reuse its session."""
        with ExitStack() as stack:
            if self._process_lease.login_lock.acquire(timeout=LOGIN_LOCK_TIMEOUT_S):
                stack.callback(self._process_lease.login_lock.release)
                with suppress(OSError):
                    self._session_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    # Read access is enough for the lock, so the file may belong to root.
                    descriptor = os.open(self._session_path.with_suffix(".lock"), os.O_RDONLY | os.O_CREAT, 0o644)
                    stack.callback(os.close, descriptor)
                    lock_if_supported(descriptor, LOGIN_LOCK_TIMEOUT_S)
            yield

    def _load_shared_lease(self) -> Lease:
        """Returns this process's unexpired lease, or else the lease in the session file, or else an empty one."""
        lease = self._process_lease.lease
        if time.time() < lease.ends_s:
            return lease
        with suppress(OSError, ValidationError):
            return Lease.model_validate_json(self._session_path.read_bytes())
        return Lease()

    def _log_in(self) -> Lease:
        """Logs in, and returns the new lease after sharing it with other channels and processes.

        Raises `LoginRefusedError` if credentials are missing or rejected, or would be sent unencrypted without
        permission.
        """
        url = self._http.config.url
        username, password, is_plaintext_allowed = self._http.account
        # The password is sent only to a device that responds like a Reolink.
        with suppress(CommandRejectedError, TransientResponseError):
            self._post_command("GetDevInfo", {}, "")
        if username is None:
            raise MissingCredentialsError(url)
        if not (is_plaintext_allowed or is_loopback(urlsplit(url).hostname or "")):
            raise LoginRefusedError(
                f"{url} is a Reolink, whose login would send the password unencrypted. "
                "Use an https:// `url`, or set `allow_basic_over_http: true`."
            )
        try:
            build_body = partial(_encode_command, "Login", {"User": {"userName": username, "password": password}}, 0)
            response = self._post_command("Login", {}, "", login=BodyLogin(build_body, _get_login_verdict))
            token = response["value"]["Token"]
            duration_s = max(float(token["leaseTime"]) - LEASE_MARGIN_S, 1)
            lease = Lease(token=token["name"], ends_s=time.time() + duration_s)
        except CommandRejectedError as error:
            raise self._create_login_error(error) from None
        except TransientResponseError as error:  # A login is not retried, because the device may count each one.
            raise DeviceBusyError(str(error)) from None
        except MALFORMED_RESPONSE_ERRORS:
            raise UnreadableSettingsError from None
        self._process_lease.lease = lease
        with suppress(OSError):
            replace_state_file(self._session_path, lease.model_dump_json().encode())
        return lease

    def _create_login_error(self, error: CommandRejectedError) -> CameraError:
        """Returns the user-facing error for the code of a rejected `Login` command."""
        url = self._http.config.url
        if error.code in LOGIN_LIMIT_CODES:
            return LoginLimitError(url, error.code)
        if error.code == LOGIN_DENIED_CODE:
            return LoginRefusedError(
                f"{url} denies this login (code {error.code}). "
                "Check on the camera's own page that `username` is an admin account."
            )
        if error.code == LOGIN_LOCKED_CODE:
            return LoginRefusedError(
                f"{url} has locked its login after wrong passwords from a client. Wait until it unlocks."
            )
        if error.code in WRONG_CREDENTIAL_CODES:
            return self._http.create_password_error()
        return LoginRefusedError(str(error))

    def _post_command(
        self, command: str, parameters: dict[str, Any], token: str, action: int = 0, login: BodyLogin | None = None
    ) -> dict[str, Any]:
        """Sends one `command` with `token`, and returns its JSON result.

        Raises `TransientResponseError` or `CommandRejectedError` for an error code, which comes with HTTP 200.
        """
        body = _encode_command(command, parameters, action)
        query = {"cmd": command}
        if token:
            query["token"] = token
        is_write = not command.startswith("Get")
        call = Call(
            API_PATH,
            query,
            "POST",
            body,
            "application/json",
            is_write=is_write,
            handled_statuses=TRANSIENT_STATUSES if token else (),
            login=login,
        )
        response = self._http.send(call)
        try:
            result, code = _parse_result(response)
        except MALFORMED_RESPONSE_ERRORS:
            url = self._http.config.url
            if token:
                message = f"{url} returned no result for {command}. If this lasts, restart it, and check `url`."
                raise MissingResultError(message) from None
            raise NotFoundError(f"{url} did not answer as a Reolink. Check `url` and `protocol`.") from None
        if code in TRANSIENT_CODES:
            raise TransientResponseError(describe_transient_code(command, code))
        if code is not None:
            raise CommandRejectedError(command, code)
        return result


def _parse_result(response_body: bytes) -> tuple[dict[str, Any], int | None]:
    """Returns the only result in `response_body`, and its `rspCode` if the command failed, or else None.

    Raises one of `MALFORMED_RESPONSE_ERRORS` for any other body.
    """
    (result,) = json.loads(response_body.decode(errors="replace"))
    return dict(result), int(result["error"]["rspCode"]) if result["code"] else None


def _encode_command(command: str, parameters: dict[str, Any], action: int) -> bytes:
    """Returns the JSON request body, as bytes, for one Reolink API `command` with `parameters` and `action`."""
    return json.dumps([{"cmd": command, "action": action, "param": parameters}]).encode()


def _get_login_verdict(response_body: bytes) -> Verdict:
    """Returns whether the response to `Login` shows that the credentials were accepted, rejected, or neither.

    Every error except a limit or a transient one counts as a rejection, because the codes vary with the firmware.
    """
    try:
        _, code = _parse_result(response_body)
    except MALFORMED_RESPONSE_ERRORS:
        return Verdict.UNKNOWN
    if code is None:
        return Verdict.ACCEPTED
    return Verdict.NOT_EVALUATED if code in LOGIN_LIMIT_CODES + TRANSIENT_CODES else Verdict.REJECTED
