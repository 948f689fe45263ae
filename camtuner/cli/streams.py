"""The options of the commands that read an RTSP stream."""

from typing import TYPE_CHECKING, Annotated

import typer

from camtuner.cli.common import read_password_variable
from camtuner.core.addresses import normalize_rtsp_url
from camtuner.core.errors import InvalidInputError, require_extra

if TYPE_CHECKING:
    from camtuner.cameras.frames.rtsp import RtspStream

RTSP_TIMEOUT_S = 15.0

UsernameOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The user name for a stream, with --password-env.")
]
PasswordVariableOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The environment variable that holds the password.")
]
AllowBasicAuthOption = Annotated[
    bool, typer.Option("--allow-basic-over-http", help="Send the password unencrypted if the camera requires that.")
]


def create_rtsp_stream(
    source: str, username: str | None, password_env: str | None, allow_basic_auth: bool
) -> "RtspStream | None":
    """Returns an `RtspStream` for the URL `source`, or None if `source` is a file system path.

    The password is read from the environment variable `password_env`. Raises `InvalidInputError` if only one of
    `username` and `password_env` is given.
    """
    if "://" not in source:
        return None
    if bool(username) != bool(password_env):
        raise InvalidInputError("Give --username and --password-env together.")
    with require_extra("video"):
        from camtuner.cameras.authentication import Account
        from camtuner.cameras.frames.rtsp import RtspStream

    password = read_password_variable(password_env, "--password-env") if password_env else None
    account = Account(username, password, allow_basic_auth)
    return RtspStream(normalize_rtsp_url(source), RTSP_TIMEOUT_S, account, is_timeout_configurable=False)
