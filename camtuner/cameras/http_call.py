"""Describes one HTTP call to a camera."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from camtuner.cameras.lockout import LoginAttempt

Query = Mapping[str, str | int]
BodyReader = Callable[[str, Iterable[bytes]], bytes]
"""A function that takes a response's content type and body chunks, and returns the part that it needs."""


class Verdict(Enum):
    """What a response shows about the credentials in its request."""

    ACCEPTED = auto()
    REJECTED = auto()
    UNKNOWN = auto()
    """The device answered with an error that says nothing about the credentials."""
    NOT_EVALUATED = auto()
    """The device has no service at that path, so nothing read the credentials in the body."""


@dataclass
class BodyLogin:
    """Credentials in the body of one call: an ONVIF token, or Reolink's `Login` command."""

    build_body: Callable[[], bytes]
    """Builds the request body. It is called just before each send, because a token has a timestamp."""
    get_verdict: Callable[[bytes], Verdict]
    """Classifies a response body, including one that arrives after `timeout_s`."""
    ping: "Call | None" = None
    """A call without credentials, which checks that the device responds before a login slot is used."""
    retry_of: LoginAttempt | None = None
    """The rejected attempt that this call retries, if any."""
    may_retry: bool = False
    """If True, the driver must either retry `rejected_attempt` or call its `record_rejection`."""
    rejected_attempt: LoginAttempt | None = None
    """Set by the HTTP client when the device rejects these credentials."""


def _read_entire_body(_content_type: str, chunks: Iterable[bytes]) -> bytes:
    """Returns all `chunks` of an HTTP response body joined as bytes, whatever the content type."""
    return b"".join(chunks)


@dataclass(frozen=True)
class Call:
    """One HTTP request to a camera, with the options that control how it is sent and how its response is read."""

    path: str
    """A URL path, or a full URL that the camera reported."""
    query: Query = field(default_factory=dict)
    method: str = "GET"
    body: bytes | None = None
    """The request body. It must not contain credentials: use `login` for those."""
    content_type: str | None = None
    alias: str = ""
    """The text that replaces `path` in messages, for a path that may contain a password."""
    is_write: bool = False
    """Whether the call changes the camera. Such a call is never resent, unless the camera has rejected it."""
    is_query: bool = False
    """Whether the call is a POST that changes nothing, so that it may serve as a login probe."""
    is_frame: bool = False
    """Whether the response is an image or a stream, which has a larger size limit and a separate login backoff."""
    may_lack_rights: bool = False
    """Whether a 401 means missing rights, like a 403, because the preceding calls have confirmed the password."""
    handled_statuses: Collection[int] = ()
    """HTTP error statuses for which the body, which describes the error, is returned to the driver."""
    login: BodyLogin | None = None
    read_body: BodyReader = _read_entire_body

    @property
    def display_path(self) -> str:
        """The text that identifies this call in messages."""
        return self.alias or self.path
