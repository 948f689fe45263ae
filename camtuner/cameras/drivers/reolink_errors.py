"""Classifies the `rspCode` values with which a Reolink device reports a failed command."""

from camtuner.cameras.base import DeviceBusyError, LoginRefusedError, RequestRefusedError
from camtuner.cameras.drivers.transient_errors import TransientResponseError

TOKEN_CODES = (-6, -21)
"""The session has expired, or its token is invalid."""
WRONG_CREDENTIAL_CODES = (-7, -27, -501, -502)
LOGIN_LIMIT_CODES = (-5, -105, -500, -507)
"""Too many sessions, logins or client addresses. They say nothing about the credentials."""
LOGIN_DENIED_CODE = -503
LOGIN_LOCKED_CODE = -506
UNSUPPORTED_CODES = (-9, -26)
INVALID_VALUE_CODE = -4
INVALID_CHANNEL_CODE = -49
OFFLINE_CODE = -99
TRANSIENT_CODES = (-8, -11, -12, -13, -16, -17, -25, -48, OFFLINE_CODE)
"""Timeouts and internal failures. The device may have executed the command."""


class CommandRejectedError(RequestRefusedError):
    """The camera declined a command for a reason that is not transient. `code` is its `rspCode`."""

    def __init__(self, command: str, code: int) -> None:
        """Stores the Reolink error `code`, and sets a message that names it and the rejected `command`."""
        remedy = "Correct `channel`." if code == INVALID_CHANNEL_CODE else "Use an admin account, and check `channel`."
        super().__init__(f"The camera declined {command} (code {code}). {remedy}")
        self.code = code


class MissingResultError(TransientResponseError):
    """The response to a command with a session token has no result, as with HTTP 404 or 502."""


class LoginLimitError(DeviceBusyError, LoginRefusedError):
    """The device accepts no further login at present. An early retry would not help."""

    def __init__(self, url: str, code: int) -> None:
        """Sets a message that names the device's `url` and its error `code`."""
        super().__init__(
            f"{url} has no session left (code {code}). Close its app or web page, or wait for a session to end."
        )


def describe_transient_code(command: str, code: int) -> str:
    """Returns the error message for a `command` that failed with one of `TRANSIENT_CODES`."""
    if code == OFFLINE_CODE:
        return f"The channel is offline (code {code} for {command}). Check its camera's power and cable."
    return f"The camera cannot serve {command} at present (code {code}). If this lasts, restart it."
