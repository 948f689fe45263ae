"""Reads passwords from their configured sources. Only commands that connect to a camera need them."""

import os
from dataclasses import dataclass
from pathlib import Path

from camtuner.config.camera import CameraConfig
from camtuner.config.servers import Login
from camtuner.core.errors import InvalidInputError

MAX_PASSWORD_FILE_LENGTH = 1024


@dataclass(frozen=True, repr=False)
class Passwords:
    """The passwords of one camera. `repr` is disabled so that they never appear in logs."""

    camera: str | None
    stream: str | None
    """The password of the frame source (NATS, RTSP or Frigate), if it has its own login."""

    @classmethod
    def load(cls, camera: CameraConfig, config_path: Path) -> "Passwords":
        """Reads the passwords of `camera` and its frame source. Raises `InvalidInputError` if one is unreadable."""
        stream_logins = {"nats": camera.nats, "rtsp_login": camera.rtsp_login, "frigate": camera.frigate_frame_source}
        stream_password = None
        for key, login in stream_logins.items():
            if login:
                stream_password = read_login_password(login, f"{camera.name}, `{key}`", config_path)
                break
        return cls(read_login_password(camera, camera.name, config_path), stream_password)


def read_login_password(login: Login, error_prefix: str, config_path: Path) -> str | None:
    """Returns the password of `login`, or None if it has no password source.

    Raises `InvalidInputError` if the source is unreadable. The message starts with `error_prefix`.
    """
    if login.password_env:
        if password := os.environ.get(login.password_env):
            return password
        # The message omits the variable's name, since users sometimes put the password itself in that key.
        raise InvalidInputError(
            f"{error_prefix}: `password_env` names an environment variable that is not set. "
            "Export the password under that name, or use `password_file`."
        )
    if login.password_credential:
        credential_path = config_path.absolute().parent / "credentials" / login.password_credential
        return _read_password_file(error_prefix, resolve_credential_path(credential_path, config_path))
    return _read_password_file(error_prefix, login.password_file) if login.password_file else None


def resolve_credential_path(path: Path, config_path: Path) -> Path:
    """Returns the path of systemd's copy of a file in the `credentials/` directory, or `path` if there is no copy.

    systemd provides the copies only to the running service. A shell, or the restore after the service has stopped,
    reads the original.
    """
    copy_path = Path(os.environ.get("CREDENTIALS_DIRECTORY", os.devnull), f"camtuner_{path.name}")
    is_credential = path.parent == config_path.absolute().parent / "credentials"
    return copy_path if is_credential and copy_path.exists() else path


def _read_password_file(error_prefix: str, path: Path) -> str:
    """Returns the password, which is the only non-blank line of the file at `path`.

    Raises `InvalidInputError`, prefixed with `error_prefix`, if the file is unreadable or has any other content.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line for line in file.read(MAX_PASSWORD_FILE_LENGTH).split("\n") if line.strip()]
    except OSError as error:
        # The message omits the file's name, since users sometimes put the password itself in that key.
        raise InvalidInputError(
            f"{error_prefix}: cannot read the password file that the configuration names, in {path.parent} "
            f"({error.strerror}). Create the file, correct its name, or use sudo."
        ) from None
    except UnicodeError:
        lines = []
    if len(lines) != 1 or not lines[0].isprintable():
        raise InvalidInputError(
            f"{error_prefix}: {path} should hold the password alone, on one line. Save it as UTF-8."
        )
    return lines[0]
