"""The record of the logins that were sent to one host, and the format of its file."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Literal, TypeVar

from pydantic import BaseModel

from camtuner.core.times import DAY_S

CONTROLS = "controls"
FRAMES = "frames"
"""The service name for HTTP frames. Each service has its own backoff, so rejected snapshots do not delay `CONTROLS`."""
RETENTION_S = 7 * DAY_S
CONFIRMATION_MARGIN_S = 0.02
"""An attempt that starts this many seconds after another one is assumed to be authenticated after it."""

Key = TypeVar("Key")
Entry = TypeVar("Entry")


class AttemptState(StrEnum):
    PENDING = auto()
    """The request is in flight, or its process exited before the response arrived."""
    UNANSWERED = auto()
    """There is no verdict: the connection ended, or the response neither accepted nor rejected the login."""
    SUSPECTED = auto()
    """The device rejected the login, possibly for an expired nonce or a clock offset. A retry shows which."""
    REJECTED = auto()


@dataclass(frozen=True)
class AttemptRecord:
    """One request with credentials that the device has not accepted."""

    id: str
    port: int
    credential: str
    """A hash of the user name and the password, too short to reveal them."""
    service: str
    started_at_s: float
    updated_at_s: float
    state: AttemptState = AttemptState.PENDING
    api: str = ""
    """The configured protocol and the URL scheme, such as `dahua http`."""
    mechanism: str = ""
    """Where the request carries the credentials. A device may keep separate accounts for each mechanism."""
    resource: str = ""
    """A hash of the channel and the path. It is cleared when the device accepts a login for that resource."""
    process_id: str = ""
    client_id: str = ""
    is_restore: bool = False
    is_resource_specific: bool = False
    """The resource was rejected again although the device accepted the credential for another one in between."""

    @property
    def login_key(self) -> str:
        """The port, the credential and the service. Attempts with the same key share one backoff."""
        return f"{self.port} {self.credential} {self.service}"

    @property
    def is_rejected(self) -> bool:
        """Whether the device rejected this login attempt, either definitely or possibly for a stale nonce or clock."""
        return self.state in (AttemptState.SUSPECTED, AttemptState.REJECTED)

    def has_same_credential(self, other: "AttemptRecord") -> bool:
        """Returns whether `other` was sent to the same port with the same credential."""
        return self.port == other.port and self.credential == other.credential


@dataclass(frozen=True)
class PortIdentity:
    """The API and the hashed serial number of the device that answers at one port."""

    api: str
    serial_hash: str


class LoginHistory(BaseModel):
    """The unaccepted login attempts, the latest acceptances and the known quirks of one host."""

    version: Literal[2] = 2
    """The file format version. Version 1 listed the rejections for one URL, and `login_store` imports it."""
    attempts: dict[str, AttemptRecord] = {}
    """The attempts that have not been accepted, by `AttemptRecord.id`."""
    accepted_at_s: dict[str, float] = {}
    """The start time of the latest accepted attempt, by `AttemptRecord.login_key`."""
    identities: dict[int, PortIdentity] = {}
    """The identity of the device at each port."""
    quirks: dict[str, bool] = {}
    """Device behaviours that only a rejected login can reveal, by port and name."""

    def get_device_attempts(self, candidate: AttemptRecord) -> list[AttemptRecord]:
        """Returns the attempts that may have reached the device of `candidate`, in order of `updated_at_s`."""
        attempts = [attempt for attempt in self.attempts.values() if self._is_possibly_same_device(candidate, attempt)]
        return sorted(attempts, key=lambda attempt: attempt.updated_at_s)

    def get_consecutive_failures(self, candidate: AttemptRecord) -> list[AttemptRecord]:
        """Returns the failed attempts with the `login_key` of `candidate` since its latest acceptance."""
        accepted_at_s = self.accepted_at_s.get(candidate.login_key, 0.0)
        return [
            attempt
            for attempt in self.get_device_attempts(candidate)
            if attempt.login_key == candidate.login_key
            and attempt.state != AttemptState.PENDING
            and attempt.updated_at_s >= accepted_at_s
        ]

    def get_resource_rejections(self, candidate: AttemptRecord) -> list[AttemptRecord]:
        """Returns the rejections for the resource of `candidate` since the latest acceptance for that resource."""
        return [
            attempt
            for attempt in self.get_device_attempts(candidate)
            if attempt.is_rejected
            and attempt.login_key == candidate.login_key
            and attempt.resource == candidate.resource != ""
        ]

    def get_latest_acceptance_s(self, candidate: AttemptRecord) -> float:
        """Returns when any service last accepted the credential of `candidate` on its port, or 0."""
        prefix = f"{candidate.port} {candidate.credential} "
        return max((time_s for key, time_s in self.accepted_at_s.items() if key.startswith(prefix)), default=0.0)

    def get_pending_process_ids(self) -> set[str]:
        """Returns the IDs of the processes that have a pending login attempt."""
        return {attempt.process_id for attempt in self.attempts.values() if attempt.state == AttemptState.PENDING}

    def is_trusted(self, attempt: AttemptRecord) -> bool:
        """Returns whether the device accepted the `login_key` of `attempt`, and has not rejected it since."""
        if attempt.login_key not in self.accepted_at_s:
            return False
        return not any(failure.is_rejected for failure in self.get_consecutive_failures(attempt))

    def is_possible_port_alias(self, candidate: AttemptRecord) -> bool:
        """Returns whether the port of `candidate` may be a second port of an already identified device.

        That is the case if the port has no known serial number, and another port with the same API has one.
        """
        if candidate.port in self.identities:
            return False
        return any(identity.api == candidate.api for identity in self.identities.values())

    def is_outage(self, unanswered: AttemptRecord) -> bool:
        """Returns whether the attempt `unanswered` is attributed to an outage, and so does not count as a rejection.

        That requires an earlier acceptance of the credential. A definite rejection since then invalidates that evidence
        for periodic attempts. It does not for a restore, which would otherwise spend its reserved slot on an outage
        that follows a spurious 401.
        """
        failures = self.get_consecutive_failures(unanswered)
        if not unanswered.is_restore and any(failure.state == AttemptState.REJECTED for failure in failures):
            return False
        if unanswered.service == FRAMES and self.is_trusted(replace(unanswered, service=CONTROLS)):
            return True
        return unanswered.login_key in self.accepted_at_s

    def can_confirm(self, later: AttemptRecord, earlier: AttemptRecord) -> bool:
        """Returns whether an acceptance of `later` shows that the credential of `earlier` was valid too."""
        if earlier.is_rejected or not later.has_same_credential(earlier):
            return False
        if earlier.state == AttemptState.PENDING and later.started_at_s < earlier.started_at_s + CONFIRMATION_MARGIN_S:
            return False
        return later.mechanism == earlier.mechanism and (later.service == earlier.service or self.is_trusted(earlier))

    def record_acceptance(self, accepted: AttemptRecord) -> None:
        """Records that `accepted` succeeded, and removes the unresolved attempts that this confirms.

        Earlier rejections stay in the history, because not every device resets its count after a login.
        """
        self.attempts.pop(accepted.id, None)
        for attempt in list(self.attempts.values()):
            if self.can_confirm(accepted, attempt):
                del self.attempts[attempt.id]
        for rejection in self.get_resource_rejections(accepted):
            self.attempts[rejection.id] = replace(rejection, resource="")
        previous_s = self.accepted_at_s.get(accepted.login_key, 0.0)
        self.accepted_at_s[accepted.login_key] = max(previous_s, accepted.started_at_s)

    def record_failure(self, attempt: AttemptRecord, state: AttemptState, now_s: float) -> None:
        """Stores `attempt` with the failure `state`, and marks whether the failure is specific to its resource."""
        self.attempts.pop(attempt.id, None)
        rejections = self.get_resource_rejections(attempt)
        is_specific = bool(rejections) and rejections[0].updated_at_s < self.get_latest_acceptance_s(attempt)
        self.attempts[attempt.id] = replace(attempt, state=state, updated_at_s=now_s, is_resource_specific=is_specific)

    def remove_expired(self, now_s: float) -> None:
        """Removes the entries that are older than `RETENTION_S`.

        It also clamps future timestamps to `now_s`, so that a clock that was set back does not prolong a delay.
        """
        for attempt in list(self.attempts.values()):
            if abs(now_s - attempt.updated_at_s) >= RETENTION_S:
                del self.attempts[attempt.id]
            elif attempt.updated_at_s > now_s:
                self.attempts[attempt.id] = replace(attempt, started_at_s=now_s, updated_at_s=now_s)
        self.accepted_at_s = {
            key: min(time_s, now_s) for key, time_s in self.accepted_at_s.items() if now_s - time_s < RETENTION_S
        }

    def merge_changes(self, base: "LoginHistory", stored: "LoginHistory") -> "LoginHistory":
        """Returns a copy of `stored` with the changes that this history has relative to `base`."""
        return LoginHistory.model_construct(
            attempts=_merge_entries(base.attempts, self.attempts, stored.attempts),
            accepted_at_s=_merge_entries(base.accepted_at_s, self.accepted_at_s, stored.accepted_at_s),
            identities=_merge_entries(base.identities, self.identities, stored.identities),
            quirks=_merge_entries(base.quirks, self.quirks, stored.quirks),
        )

    def _is_possibly_same_device(self, candidate: AttemptRecord, attempt: AttemptRecord) -> bool:
        """Returns whether `candidate` and `attempt` may be addressed to the same physical device.

        All ports of a host count as one device, unless the serial numbers show that a router forwards them to several.
        """
        if attempt.port == candidate.port:
            return True
        identity = self.identities.get(candidate.port)
        other_identity = self.identities.get(attempt.port)
        if identity is None:
            # The requests in flight to many identified cameras would otherwise prevent this port's first login.
            return other_identity is None or attempt.state != AttemptState.PENDING
        if other_identity is None:
            return True
        protocols = {identity.api.split()[0], other_identity.api.split()[0]}
        # ONVIF and the vendor's API may report different serial numbers for one device.
        is_comparable = len(protocols) == 1 or "onvif" not in protocols
        return identity.serial_hash == other_identity.serial_hash or not is_comparable


def _merge_entries(base: dict[Key, Entry], local: dict[Key, Entry], stored: dict[Key, Entry]) -> dict[Key, Entry]:
    """Merges three ways: returns `stored` with the removals and changes that `local` has relative to `base`."""
    removed_keys = base.keys() - local.keys()
    retained = {key: entry for key, entry in stored.items() if key not in removed_keys}
    return retained | {key: entry for key, entry in local.items() if entry != base.get(key)}
