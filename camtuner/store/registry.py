"""A registry of the state directories that are in use on this PC.

Without it, a mistyped `state_dir` would make camtuner save the tuned values that it finds as the user's baseline.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from camtuner.cameras.login_store import get_shared_state_directory
from camtuner.config.schema import DEFAULT_STATE_DIR
from camtuner.core.files import replace_state_file
from camtuner.store.directory import StateDirectory, StoreError
from camtuner.store.record_files import RecordFiles
from camtuner.store.records import CameraRecord

FILE_PREFIX = "state-directory-"


class RegistryEntry(BaseModel):
    """The contents of one registry file: the path of a state directory."""

    version: Literal[1] = 1
    path: Path


def register_state_directory(state_directory: Path) -> None:
    """Adds `state_directory` to the registry, and removes the entries of deleted directories.

    It ignores a failure to write.
    """
    entry = RegistryEntry(path=state_directory.resolve())
    digest = hashlib.sha256(bytes(entry.path)).hexdigest()[:16]
    registry_directory = get_shared_state_directory()
    with suppress(OSError):
        registry_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_state_file(registry_directory / f"{FILE_PREFIX}{digest}.json", entry.model_dump_json().encode())
        for entry_path, registered_directory in _list_entries():
            if not registered_directory.exists():
                entry_path.unlink()


def list_unrestored_elsewhere(state_directory: Path) -> list[tuple[Path, CameraRecord]]:
    """Returns the records in other state directories of cameras that are not restored, each with its directory.

    It omits a record if `state_directory` has a newer one for the same address, as after `settings import`.
    """
    directories = {DEFAULT_STATE_DIR, *(directory for _, directory in _list_entries())}
    unrestored_records = []
    for directory in sorted(directories):
        with suppress(OSError, StoreError):  # It may belong to another user.
            if directory.resolve() != state_directory.resolve():
                records = _list_records(directory)
                for record, saved_at_s in records:
                    if not record.ownership.is_restored:
                        unrestored_records.append((directory, record, saved_at_s))
    if not unrestored_records:
        return []
    local_save_times_s = {
        record.identity.url: saved_at_s for record, saved_at_s in reversed(_list_records(state_directory))
    }
    return [
        (directory, record)
        for directory, record, saved_at_s in unrestored_records
        if saved_at_s > local_save_times_s.get(record.identity.url, 0)
    ]


def describe_other_directory(directory: Path) -> str:
    """Returns a message that tells the user that an unrestored camera's baseline is saved in `directory`."""
    return (
        f"Your settings for this camera are saved in {directory}, and it is not restored. "
        f"Correct `state_dir`, or run `camtuner restore --state-dir {directory}`."
    )


def _list_records(directory: Path) -> list[tuple[CameraRecord, float]]:
    """Returns each camera record in `directory` with the Unix time of its last save, or none if that does not exist."""
    if not directory.is_dir():
        return []
    record_files = RecordFiles(StateDirectory(directory))
    return [
        (record, record_files.get_modification_time_s(record.identity.key)) for record in record_files.list_records()
    ]


def _list_entries() -> Iterator[tuple[Path, Path]]:
    """Yields each registry file with the state directory that it names."""
    with suppress(OSError):
        for entry_path in sorted(get_shared_state_directory().glob(f"{FILE_PREFIX}*.json")):
            with suppress(OSError, ValidationError):
                yield entry_path, RegistryEntry.model_validate_json(entry_path.read_bytes()).path
