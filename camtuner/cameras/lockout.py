"""Keeps the rejected logins to a device below its lockout threshold, across channels, protocols and processes.

A lockout blocks the client's address, so it would also disconnect a recorder on the same PC. Every request with
credentials is sent inside a `LoginAttempt`. `login_policy` has the rules.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from camtuner.cameras.authentication import Account
from camtuner.cameras.base import PasswordRefusedError, RequestRefusedError
from camtuner.cameras.device_identity import resolve_host
from camtuner.cameras.login_history import AttemptRecord, AttemptState, PortIdentity
from camtuner.cameras.login_policy import LoginAction, LoginDecision, LoginRequest, decide_login
from camtuner.cameras.login_processes import PROCESS_ID, process_registry
from camtuner.cameras.login_store import LoginStore, get_login_store, get_shared_state_directory
from camtuner.cameras.password_hints import describe_length_limits

DEFAULT_PORTS = {"http": 80, "https": 443, "rtsp": 554}
ADDRESS_TTL_S = 60.0
"""Seconds for which the resolved IP address of a host is cached."""
MAX_QUEUE_WAIT_S = 30.0

_restore_started_at_s: ContextVar[float | None] = ContextVar("restore_started_at_s", default=None)


class LoginDeferredError(RequestRefusedError):
    """The request was not sent, because earlier logins that may have been rejected are still unanswered."""


@contextmanager
def use_restore_reserve(*, is_enabled: bool = True) -> Iterator[None]:
    """Lets this thread's camera calls skip the login backoff, and use the login slot that is reserved for restores.

    Use it for a restore that the user or a shutdown requests. A periodic retry passes `is_enabled=False`.
    """
    token = _restore_started_at_s.set(time.time() if is_enabled else None)
    try:
        yield
    finally:
        _restore_started_at_s.reset(token)


@dataclass(frozen=True)
class LoginTarget:
    """The service, the login mechanism and the path that a login is sent to."""

    service: str
    mechanism: str = "header"
    path: str = ""


class LoginAttempt:
    """One request with credentials. It counts as rejected until one of these methods records another result."""

    def __init__(self, store: LoginStore | None, record: AttemptRecord) -> None:
        """Wraps `record`. `store` is None for a device without a lockout, and then no result is recorded."""
        self.record = record
        self._store = store

    def record_acceptance(self, *, retry_of: "LoginAttempt | None" = None) -> None:
        """Records that the device accepted this login.

        The earlier attempt `retry_of` then failed for its nonce or its timestamp, not for the password, so it no longer
        counts.
        """
        if not self._store:
            return
        with self._store.edit_history() as history:
            if retry_of:
                history.attempts.pop(retry_of.record.id, None)
            history.record_acceptance(self.record)
            self._store.confirmed_keys.add(self.record.login_key)
        self._store.queues.notify_queue_heads()

    def record_rejection(self, *, may_retry: bool = False) -> None:
        """Records that the device rejected this login.

        With `may_retry`, other requests wait for the retry. If the retry is not accepted, call this again without
        `may_retry`.
        """
        if not self._store:
            return
        state = AttemptState.SUSPECTED if may_retry else AttemptState.REJECTED
        with self._store.edit_history(is_urgent=True) as history:
            history.record_failure(self.record, state, time.time())
        self._store.queues.notify_queue_heads()

    def record_no_response(self) -> None:
        """Records that no response showed whether the device accepted this login.

        The attempt counts towards the limit until a later acceptance, unless `LoginHistory.is_outage` applies.
        """
        if not self._store:
            return
        with self._store.edit_history(is_urgent=True) as history:
            was_counted = history.attempts.pop(self.record.id, None) is not None
            if was_counted and not history.is_outage(self.record):
                history.record_failure(self.record, AttemptState.UNANSWERED, time.time())
        self._store.queues.notify_queue_heads()

    def record_inconclusive_retry(self, *, is_nonce_old: bool) -> None:
        """Records the final state of this attempt, which got a 401 and was then retried.

        It still counts towards the limit, unless the retry was accepted. If `is_nonce_old`, a later acceptance releases
        it.
        """
        if not self._store:
            return
        state = AttemptState.UNANSWERED if is_nonce_old else AttemptState.REJECTED
        with self._store.edit_history(is_urgent=True) as history:
            if self.record.id in history.attempts:
                history.record_failure(self.record, state, time.time())
        self._store.queues.notify_queue_heads()

    def cancel_attempt(self) -> None:
        """Removes this attempt from the count, because it was not sent or the device cannot have counted it."""
        if not self._store:
            return
        with self._store.edit_history() as history:
            history.attempts.pop(self.record.id, None)
        self._store.queues.notify_queue_heads()


class Lockout:
    """Limits one client's logins to a device. All instances for that device share one count of rejected logins.

    Each login needs a slot: one of the few attempts that may fail before the device locks the client out.
    """

    def __init__(
        self,
        server: str,
        account: Account,
        *,
        timeout_s: float = 5.0,
        protocol: str = "rtsp",
        is_protocol_guessed: bool = False,
        channel: int | None = None,
        is_enforced: bool = True,
    ) -> None:
        """Creates the limiter for the URL `server`. `is_enforced` is False for a vendor without a login lockout."""
        url = urlsplit(server)
        self.is_enforced = is_enforced
        self.length_hint = describe_length_limits(account.password, None if is_protocol_guessed else protocol)
        """The text to append to the error for a rejected password, if its length may be the cause."""
        self._server = server
        self._account = account
        self._timeout_s = timeout_s
        self._channel = channel
        self._host = url.hostname or server
        self._port = url.port or DEFAULT_PORTS.get(url.scheme, 0)
        self._api = f"{protocol} {url.scheme}"
        self._client_id = secrets.token_hex(4)
        self._directory = get_shared_state_directory()
        self._store: LoginStore | None = None
        self._resolved_at_s = 0.0
        self._url_hash = _hash_text(server)[:16]
        self._url_credential = _hash_text(f"{server} {account.username} {account.password}")[:4]
        self.session_path = self._directory / f"session-{self._url_hash}-{self._url_credential}.json"
        """The file in which a driver stores its session token, if its camera allows few sessions."""

    def start_attempt(
        self, target: LoginTarget, *, retry_of: LoginAttempt | None = None, probe: Callable[[], bool] | None = None
    ) -> LoginAttempt:
        """Waits for a free login slot, and returns the attempt that occupies it.

        Raises `PasswordRefusedError` or `LoginDeferredError` if no slot is available. `probe` sends a quick request
        with the same credential, to release the slots of slow requests in flight, and returns whether the device
        accepted it.
        """
        attempt = self._acquire_slot(target, retry_of, probe, is_speculative=False)
        assert attempt
        return attempt

    def start_speculative_attempt(
        self, target: LoginTarget, *, probe: Callable[[], bool] | None = None
    ) -> LoginAttempt | None:
        """Reserves a slot for a login that may fail despite a correct password.

        Possible causes are an old nonce and a device that hangs. Returns None if no slot can be spared for that. The
        caller then contacts the device without credentials, and calls `start_attempt`.
        """
        return self._acquire_slot(target, None, probe, is_speculative=True)

    def record_serial_number(self, serial_number: str) -> None:
        """Stores a hash of the serial number at this port, to distinguish devices that share a host address."""
        if self.is_enforced:
            with self._get_store().edit_history() as history:
                history.identities[self._port] = PortIdentity(self._api, _hash_text(serial_number)[:16])

    def has_quirk(self, name: str) -> bool:
        """Returns whether any client has recorded the login behaviour `name` for this device."""
        if not self.is_enforced:
            return False
        with self._get_store().edit_history() as history:
            return history.quirks.get(f"{self._port} {name}", False)

    def set_quirk(self, name: str, *, is_present: bool = True) -> None:
        """Records the device's login behaviour `name`, so that other clients need no failed login to detect it."""
        if self.is_enforced:
            with self._get_store().edit_history(is_urgent=True) as history:
                history.quirks[f"{self._port} {name}"] = is_present

    def _acquire_slot(
        self,
        target: LoginTarget,
        retry_of: LoginAttempt | None,
        probe: Callable[[], bool] | None,
        *,
        is_speculative: bool,
    ) -> LoginAttempt | None:
        """Applies `decide_login` repeatedly until the login may be sent, and returns its attempt.

        Returns None if the caller must first contact the device without credentials. Raises if the login is denied, or
        after `MAX_QUEUE_WAIT_S`.
        """
        if not self.is_enforced:
            return LoginAttempt(None, self._create_record(target))
        store = self._get_store()
        record = self._create_record(target)
        deadline_s = time.monotonic() + MAX_QUEUE_WAIT_S
        # A retry has a queue of its own, because the other requests wait for its verdict.
        queue_key = record.id if retry_of else (record.login_key, record.is_restore)
        with store.queues.join_queue(queue_key) as waiter:
            is_urgent = False
            while True:
                was_accepted_in_process = record.login_key in store.confirmed_keys
                with store.edit_history(is_urgent=is_urgent) as history:
                    now_s = time.time()
                    record = replace(record, started_at_s=now_s, updated_at_s=now_s)
                    process_registry.register_process(self._directory)
                    process_ids = history.get_pending_process_ids()
                    request = LoginRequest(
                        record,
                        self._timeout_s,
                        is_confirmed=was_accepted_in_process and history.is_trusted(record),
                        is_queue_head=waiter.is_head,
                        is_speculative=is_speculative,
                        has_probe=probe is not None,
                        restore_started_at_s=_restore_started_at_s.get(),
                        retry_of=retry_of.record if retry_of else None,
                        exited_process_ids=process_registry.find_exited_processes(process_ids),
                    )
                    decision = decide_login(history, request, now_s)
                    # Another process may have changed the file since the last sync. Only routine logins skip it.
                    is_routine = decision.action == LoginAction.SEND and history.is_trusted(record)
                    is_urgent = (
                        not is_urgent and not is_routine and decision.action in (LoginAction.SEND, LoginAction.DENY)
                    )
                    if is_urgent:
                        continue
                    if decision.action == LoginAction.SEND:
                        history.attempts[record.id] = record
                        return LoginAttempt(store, record)
                if decision.action == LoginAction.CONTACT_FIRST:
                    return None
                if decision.action == LoginAction.DENY or time.monotonic() > deadline_s:
                    raise self._create_denial_error(decision, store)
                if decision.action == LoginAction.PROBE and probe:
                    if not probe():
                        probe = None
                else:
                    waiter.wait_for_change()

    def _create_record(self, target: LoginTarget) -> AttemptRecord:
        """Returns a new pending history entry for a login to `target`."""
        now_s = time.time()
        salt = self._store.path.name if self._store else ""
        return AttemptRecord(
            id=secrets.token_hex(8),
            port=self._port,
            credential=_hash_text(f"{salt} {self._account.username} {self._account.password}")[:4],
            service=target.service,
            started_at_s=now_s,
            updated_at_s=now_s,
            api=self._api,
            mechanism=target.mechanism,
            resource=_hash_text(f"{self._channel} {target.path}")[:4],
            process_id=PROCESS_ID,
            client_id=self._client_id,
            is_restore=_restore_started_at_s.get() is not None,
        )

    def _get_store(self) -> LoginStore:
        """Returns the login store for the host's IP address. It may block on a DNS lookup."""
        if self._store and time.monotonic() - self._resolved_at_s < ADDRESS_TTL_S:
            return self._store
        address = resolve_host(self._host)
        if address is None and self._store:
            return self._store
        store = get_login_store(self._directory / f"logins-{_hash_text(address or self._host)[:16]}.json")
        self._store = store
        self._resolved_at_s = time.monotonic() if address else -ADDRESS_TTL_S
        if address:
            record = self._create_record(LoginTarget(""))
            template = replace(record, state=AttemptState.REJECTED, resource="", is_restore=False)
            store.import_legacy_file(self._directory / f"refused-{self._url_hash}.json", self._url_credential, template)
        return store

    def _create_denial_error(self, decision: LoginDecision, store: LoginStore) -> RequestRefusedError:
        """Returns the error for a login that was denied, or that timed out in the queue."""
        if decision.action != LoginAction.DENY:
            return LoginDeferredError(
                f"{self._server} is overloaded: a request waited {MAX_QUEUE_WAIT_S:g} s for its other channels. "
                "Raise `interval_s`."
            )
        retry_time = time.strftime("%H:%M", time.localtime(decision.retry_at_s + 59))
        if not decision.is_due_to_rejection:
            return LoginDeferredError(
                f"{self._server} did not answer the last logins, or answered with errors such as HTTP 403 or 503, and "
                "more could lock this PC out. Check the login, the camera and the network, or raise `timeout_s`. "
                f"If you are sure of the login, delete {store.path}."
            )
        return PasswordRefusedError(
            f"{self._server} refused the password earlier, and more tries could lock this PC out. Correct "
            f"`username` or the password. The next try is at {retry_time}; "
            f"if you are sure of the login now, delete {store.path}.{self.length_hint}"
        )


def _hash_text(text: str) -> str:
    """Returns the SHA-256 hex digest of `text`."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
