"""Creates directories, and writes files atomically."""

import os
from pathlib import Path

from camtuner.core.errors import InvalidInputError


def check_creatable(path: Path, option: str = "--output") -> None:
    """Raises `InvalidInputError`, which names `option`, if `path` exists or its directory is not writable."""
    if os.path.lexists(path):
        raise InvalidInputError(f"{path} exists already. Delete it, or choose another {option}.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InvalidInputError(f"Cannot write in {path.parent}. Create the directory, or choose another {option}.")


def create_private_directory(path: Path) -> None:
    """Creates a directory that only its owner can read, as images from a security camera require.

    An existing directory is left unchanged. Raises `InvalidInputError` on failure.
    """
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot create the directory {path} ({error.strerror}). Choose another --output."
        ) from error


def write_output_file(path: Path, data: bytes, *, private: bool = False) -> None:
    """Atomically writes the output file of a command. Raises `InvalidInputError` if that fails."""
    try:
        replace_file(path, data, private=private)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {path} ({error.strerror}). Correct that, or choose another path."
        ) from error


def replace_state_file(path: Path, data: bytes) -> None:
    """Atomically writes a private file of the state directory.

    Under sudo, the file gets the directory's owner, so that the service's user can still read it.
    """
    directory_status = path.parent.stat()
    owner = (directory_status.st_uid, directory_status.st_gid) if os.geteuid() == 0 else None
    replace_file(path, data, private=True, owner=owner)


def replace_file(path: Path, data: bytes, *, private: bool = False, owner: tuple[int, int] | None = None) -> None:
    """Atomically replaces `path` with `data`, and flushes it to disk. `owner` is a user id and a group id."""
    temporary_path = path.with_name(f".{path.name}.part")
    temporary_path.unlink(missing_ok=True)
    with temporary_path.open("xb") as file:
        if private:
            os.fchmod(file.fileno(), 0o600)
        if owner:
            os.fchown(file.fileno(), *owner)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)
