"""Decides whether a request with credentials may be sent to a device. It does no I/O.

Any request in flight may turn out to be rejected, so it occupies a slot, as each rejection does for `WINDOW_S`. A
slot is one of the few logins that may fail before the device locks the client out. It is released when the device
accepts that request, or a later one with the same credential.
"""

from dataclasses import dataclass
from enum import Enum, auto

from camtuner.cameras.login_history import CONFIRMATION_MARGIN_S, AttemptRecord, AttemptState, LoginHistory
from camtuner.core.times import DAY_S

WINDOW_S = 35 * 60
"""Seconds for which a rejected login occupies a slot. Devices count over 30 minutes, and the rest is a margin."""
RESTORE_SLOT_COUNT = 4
"""The number of slots that a restore may use. Devices lock the client out at the fifth rejected login."""
PERIODIC_SLOT_COUNT = RESTORE_SLOT_COUNT - 1
"""The number of slots for all other requests. One slot is reserved for restores."""
FAILED_RESTORE_SLOT_COUNT = 2
"""The number of slots for the other channels of a restore whose login was just rejected.

It leaves slots for a later restore.
"""
RESTORE_START_SPREAD_S = 5.0
"""The channels of one restore command, or of one shutdown, start within this many seconds of each other."""
NEW_LOGIN_DELAYS_S = (0.0,)
"""Seconds from the first rejection to each retry, for a credential that has never been accepted."""
ACCEPTED_LOGIN_DELAYS_S = (30.0, 100.0)
"""Seconds from the first of consecutive rejections to each retry, for a credential that was accepted before.

The delays outlast a short period of spurious 401s.
"""
BACKOFF_FACTOR = 4
"""The factor by which the delay grows after those retries, from `WINDOW_S` up to one day."""
LATE_RESPONSE_TIMEOUT_S = 60.0
"""Seconds that a client waits for the response to a login, even after its caller's `timeout_s` has expired."""
RETRY_GRACE_S = 2.0
"""Seconds that other requests wait for a client to retry a `SUSPECTED` or `UNANSWERED` attempt."""
UNCONFIRMED_INTERVAL_S = 1.0
"""Seconds that a process waits for the response to its first login before it sends a second one.

It applies until the process has seen a login accepted.
"""


class LoginAction(Enum):
    SEND = auto()
    CONTACT_FIRST = auto()
    """There is no slot to spare for a speculative attempt. The client first sends a request without credentials."""
    PROBE = auto()
    """Only the last slot is free. A quick request in it releases the slots of the slow requests in flight."""
    WAIT = auto()
    DENY = auto()


@dataclass(frozen=True)
class LoginRequest:
    """A login that a client is about to send, with the client state that `decide_login` needs."""

    candidate: AttemptRecord
    timeout_s: float
    is_confirmed: bool
    """This process has seen the login accepted, and no rejection since."""
    is_queue_head: bool
    is_speculative: bool
    has_probe: bool
    restore_started_at_s: float | None
    retry_of: AttemptRecord | None
    exited_process_ids: frozenset[str]


@dataclass(frozen=True)
class LoginDecision:
    """The result of `decide_login`. `retry_at_s` and `is_due_to_rejection` apply only to `DENY`."""

    action: LoginAction
    retry_at_s: float = 0.0
    is_due_to_rejection: bool = False


def decide_login(history: LoginHistory, request: LoginRequest, now_s: float) -> LoginDecision:
    """Returns whether to send the login in `request` now, wait, probe, contact the device first, or deny it."""
    candidate = request.candidate
    counted_attempts = [
        attempt for attempt in history.get_device_attempts(candidate) if now_s - attempt.updated_at_s < WINDOW_S
    ]
    if request.retry_of is None and any(_is_awaiting_retry(attempt, candidate, now_s) for attempt in counted_attempts):
        return LoginDecision(LoginAction.WAIT)

    backoff_end_s = _get_backoff_end_s(history, request)
    if now_s < backoff_end_s:
        failures = history.get_consecutive_failures(candidate)
        is_due_to_rejection = not failures or any(failure.is_rejected for failure in failures)
        return LoginDecision(LoginAction.DENY, backoff_end_s, is_due_to_rejection)

    pending_attempts = [attempt for attempt in counted_attempts if _is_pending(attempt, now_s, LATE_RESPONSE_TIMEOUT_S)]
    active_attempts = [attempt for attempt in pending_attempts if _is_pending(attempt, now_s, request.timeout_s)]
    slot_count = _get_slot_count(history, request, counted_attempts)
    is_full = len(counted_attempts) >= slot_count
    awaited_attempts = active_attempts if candidate.is_restore else pending_attempts
    is_blocked = is_full or _should_await_verdict(history, request, awaited_attempts, now_s)
    if is_blocked and not active_attempts:
        if pending_attempts:
            retry_at_s = now_s + LATE_RESPONSE_TIMEOUT_S
        else:
            retry_at_s = counted_attempts[-slot_count].updated_at_s + WINDOW_S
        is_due_to_rejection = not pending_attempts and any(attempt.is_rejected for attempt in counted_attempts)
        return LoginDecision(LoginAction.DENY, retry_at_s, is_due_to_rejection)
    if request.is_speculative and (len(active_attempts) < len(counted_attempts) or not request.is_confirmed):
        return LoginDecision(LoginAction.CONTACT_FIRST)
    if is_blocked or (active_attempts and not request.is_queue_head):
        return LoginDecision(LoginAction.WAIT)

    is_last_slot = len(counted_attempts) == slot_count - 1
    needs_contact = request.is_speculative and len(counted_attempts) >= _get_speculative_slot_count(history, request)
    is_recent = any(now_s - attempt.started_at_s < CONFIRMATION_MARGIN_S for attempt in pending_attempts)
    if is_recent and (is_last_slot or needs_contact):
        # A quick response frees a slot sooner, and an acceptance this early would not release the others.
        return LoginDecision(LoginAction.WAIT)
    can_probe = is_last_slot and request.has_probe and request.is_queue_head
    if can_probe and any(history.can_confirm(candidate, attempt) for attempt in pending_attempts):
        return LoginDecision(LoginAction.PROBE)
    if needs_contact:
        return LoginDecision(LoginAction.CONTACT_FIRST)
    return LoginDecision(LoginAction.SEND)


def _is_pending(attempt: AttemptRecord, now_s: float, timeout_s: float) -> bool:
    """Returns whether `attempt` has no response yet, and started less than `timeout_s` ago."""
    return attempt.state == AttemptState.PENDING and now_s - attempt.started_at_s < timeout_s


def _is_awaiting_retry(attempt: AttemptRecord, candidate: AttemptRecord, now_s: float) -> bool:
    """Returns whether `candidate` must wait, because `attempt` has just failed and its client may retry it."""
    if now_s - attempt.updated_at_s >= RETRY_GRACE_S:
        return False
    if attempt.state == AttemptState.UNANSWERED:
        # Its client may have a fallback request that proves the login. Other channels would repeat the failed one.
        return attempt.login_key == candidate.login_key and attempt.client_id != candidate.client_id
    return attempt.state == AttemptState.SUSPECTED


def _get_backoff_end_s(history: LoginHistory, request: LoginRequest) -> float:
    """Returns the Unix time until which earlier failures block `request`, or 0 if they do not."""
    candidate = request.candidate
    failures = history.get_consecutive_failures(candidate)
    if request.retry_of:
        # A definite rejection in the meantime shows that the nonce or the clock was not the cause.
        failures = [failure for failure in failures if failure.state == AttemptState.REJECTED]
        if all(failure.updated_at_s < request.retry_of.started_at_s for failure in failures):
            return 0.0
        return failures[-1].updated_at_s + ACCEPTED_LOGIN_DELAYS_S[0]
    if candidate.is_restore:
        return 0.0
    if history.is_trusted(candidate):
        failures = []
    # Only rejections make the delay grow beyond `WINDOW_S`, or delay another protocol that `init` tries.
    failures = [
        failure
        for failure in failures
        if failure.is_rejected
        or (failure.api == candidate.api and failures[-1].updated_at_s - failure.updated_at_s < WINDOW_S)
    ]
    was_accepted = candidate.login_key in history.accepted_at_s
    delays_s = ACCEPTED_LOGIN_DELAYS_S if was_accepted else NEW_LOGIN_DELAYS_S
    end_s = _compute_retry_time_s(failures, delays_s)
    rejections = history.get_resource_rejections(candidate)
    if any(rejection.is_resource_specific for rejection in rejections):
        return max(end_s, _compute_retry_time_s(rejections, NEW_LOGIN_DELAYS_S))
    return end_s


def _compute_retry_time_s(failures: list[AttemptRecord], delays_s: tuple[float, ...]) -> float:
    """Returns the earliest Unix time of the next periodic login after `failures`, or 0 if there is no delay.

    The first retries follow `delays_s`, and later ones back off exponentially. Failed restores do not postpone the
    time.
    """
    times_s = [failure.updated_at_s for failure in failures if not failure.is_restore]
    if not times_s:
        return 0.0
    if len(times_s) <= len(delays_s):
        return times_s[0] + delays_s[len(times_s) - 1]
    exponent = len(times_s) - len(delays_s) - 1
    return times_s[-1] + float(min(WINDOW_S * BACKOFF_FACTOR**exponent, DAY_S))


def _get_slot_count(history: LoginHistory, request: LoginRequest, counted_attempts: list[AttemptRecord]) -> int:
    """Returns the maximum number of rejected or unresolved logins that the device may have, including `request`."""
    candidate = request.candidate
    orphans = [
        attempt
        for attempt in counted_attempts
        if attempt.state == AttemptState.PENDING and attempt.process_id in request.exited_process_ids
    ]
    if request.restore_started_at_s is None:
        # A process that exited with all slots in flight left no verdicts. One acceptance releases them all.
        is_inherited = len(orphans) == len(counted_attempts) >= PERIODIC_SLOT_COUNT
        return RESTORE_SLOT_COUNT if is_inherited else PERIODIC_SLOT_COUNT
    if history.is_possible_port_alias(candidate) and not history.get_latest_acceptance_s(candidate):
        # The identified port may be another camera behind a router, whose restore needs the reserved slot.
        return PERIODIC_SLOT_COUNT
    has_failed = any(
        failure.is_restore
        and failure.state == AttemptState.REJECTED
        and failure.process_id == candidate.process_id
        and failure.updated_at_s > request.restore_started_at_s - RESTORE_START_SPREAD_S
        for failure in history.get_consecutive_failures(candidate)
    )
    if has_failed:
        return FAILED_RESTORE_SLOT_COUNT
    in_flight_attempts = [
        attempt for attempt in counted_attempts if attempt.state == AttemptState.PENDING and attempt not in orphans
    ]
    own_restore_count = sum(
        attempt.is_restore and attempt.process_id == candidate.process_id for attempt in in_flight_attempts
    )
    if not request.is_confirmed and own_restore_count >= PERIODIC_SLOT_COUNT:
        # The last slot stays free for the next restore, in case this process is killed.
        return PERIODIC_SLOT_COUNT
    # For an accepted login, an exit is an outage like any other closed connection. The restore may exceed the limit
    # by one request at a time: an acceptance releases the orphans, and a rejection ends this exception.
    settled_count = len(counted_attempts) - len(in_flight_attempts)
    outage_count = sum(history.is_outage(orphan) for orphan in orphans)
    if history.is_trusted(candidate) and settled_count - outage_count < RESTORE_SLOT_COUNT:
        return max(RESTORE_SLOT_COUNT, settled_count + 1)
    return RESTORE_SLOT_COUNT


def _get_speculative_slot_count(history: LoginHistory, request: LoginRequest) -> int:
    """Returns the number of slots that logins may occupy without contacting the device first.

    One slot stays free for a retry. So does the reserved slot, until the device has accepted a login of this restore.
    """
    accepted_at_s = history.accepted_at_s.get(request.candidate.login_key, 0.0)
    if request.restore_started_at_s is not None and accepted_at_s >= request.restore_started_at_s:
        return RESTORE_SLOT_COUNT - 1
    return PERIODIC_SLOT_COUNT - 1


def _should_await_verdict(
    history: LoginHistory, request: LoginRequest, pending_attempts: list[AttemptRecord], now_s: float
) -> bool:
    """Returns whether `request` must wait for `pending_attempts`, whose responses will also test its credential."""
    candidate = request.candidate
    if sum(attempt.client_id == candidate.client_id for attempt in pending_attempts) >= 2:
        return True
    if request.is_confirmed:
        return False
    start_times_s = [
        attempt.started_at_s
        for attempt in pending_attempts
        if attempt.login_key == candidate.login_key and attempt.process_id == candidate.process_id
    ]
    if len(start_times_s) != 1:
        return len(start_times_s) > 1
    return bool(history.get_consecutive_failures(candidate)) or now_s - start_times_s[0] < UNCONFIRMED_INTERVAL_S
