"""Records which subscriptions and publications the broker denies, across connections."""

from dataclasses import dataclass
from typing import Literal

from camtuner.store.mqtt_report import Denial

CLOSED_CONNECTION_REASON = "it closes the connection"


@dataclass(frozen=True)
class Access:
    """One operation on one topic or topic filter."""

    operation: Literal["publish", "subscribe"]
    topic: str
    is_optional: bool = False
    """Whether camtuner works without it, as for a subscription that only verifies delivery. Its denial is no error."""


class AccessLog:
    """The latest result of each access. Some brokers deny one by closing the connection, so it outlives a session."""

    def __init__(self) -> None:
        self.denial_reasons: dict[Access, str] = {}
        self.disconnecting_accesses: list[Access] = []
        """The accesses at which the broker closes the connection. A session does not attempt them."""
        self._suspected_access: Access | None = None

    def list_denials(self) -> tuple[Denial, ...]:
        """Returns the denials of the accesses that camtuner needs."""
        return tuple(
            Denial(access.operation, access.topic, reason)
            for access, reason in self.denial_reasons.items()
            if not access.is_optional
        )

    def should_skip(self, access: Access) -> bool:
        """Returns whether `access` would close the connection. One optional access that does excludes all of them."""
        if access.is_optional:
            return any(other_access.is_optional for other_access in self.disconnecting_accesses)
        return access in self.disconnecting_accesses

    def record_reply(self, access: Access) -> None:
        """Records that the connection has survived `access`."""
        if access == self._suspected_access:
            self._suspected_access = None

    def record_disconnection(self, access: Access, broker_reason: str | None) -> None:
        """Records that the connection closed during `access`.

        Only the second time in succession counts as a denial, since a broker may also restart at that moment.
        """
        if access != self._suspected_access:
            self._suspected_access = access
            return
        self._suspected_access = None
        self.disconnecting_accesses.append(access)
        reason_suffix = f": {broker_reason}" if broker_reason else ""
        self.denial_reasons[access] = CLOSED_CONNECTION_REASON + reason_suffix

    def clear_denial(self, access: Access) -> None:
        """Forgets any denial of `access`, because it has succeeded or is no longer needed."""
        self.denial_reasons.pop(access, None)
        if access in self.disconnecting_accesses:
            self.disconnecting_accesses.remove(access)
