"""Locks out a client's address after repeated failed logins, as Hikvision, Dahua and Reolink cameras do."""

import time
from collections import defaultdict

import flask

from virtual_camera.server.login import DigestLogin

MAX_FAILURE_COUNT = 5
FAILURE_WINDOW_S = 1800
"""An address is locked out while it has `MAX_FAILURE_COUNT` failed logins within this many seconds."""


class Lockout:
    """Counts the failed logins of each client address."""

    def __init__(self) -> None:
        self.failure_times_s: defaultdict[str | None, list[float]] = defaultdict(list)
        """The monotonic time of each failed login, in seconds, by client address."""

    @property
    def is_locked(self) -> bool:
        """Whether the current request's client address has at least `MAX_FAILURE_COUNT` recent failed logins."""
        times_s = self.failure_times_s[flask.request.remote_addr]
        recent_times_s = [time_s for time_s in times_s if time.monotonic() - time_s < FAILURE_WINDOW_S]
        return len(recent_times_s) >= MAX_FAILURE_COUNT

    def record_failure(self) -> None:
        """Records a failed login for the client address of the current request."""
        self.failure_times_s[flask.request.remote_addr].append(time.monotonic())

    def authenticate_request(self, login: DigestLogin | None) -> flask.Response | None:
        """Returns HTTP 401 if the client is locked out or fails to authenticate with `login`, and otherwise None.

        Wrong credentials count as a failed login. A request without credentials does not.
        """
        if self.is_locked:
            headers = {"WWW-Authenticate": 'Digest realm="locked", nonce="0"'}
            return flask.Response("The address is locked.\n", 401, headers)
        challenge = login.authenticate_request() if login else None
        if challenge and flask.request.authorization:
            self.record_failure()
        return challenge
