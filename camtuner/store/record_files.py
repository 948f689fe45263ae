"""The files of the camera records, which contain the baseline settings.

Each record is saved in two copies, each with a checksum, and can be read without the database.
"""

import hashlib
import json
from contextlib import suppress

from camtuner.store.directory import StateDirectory, StoreError
from camtuner.store.migrations import RECORD_ADAPTER, RECORD_VERSION, parse_record
from camtuner.store.records import CameraRecord

RECORD_FILE_PREFIX = "camera-"
RECORD_FILE_SUFFIXES = (".json", ".copy.json")


class RecordFiles:
    """Saves and loads the camera records of one state directory."""

    def __init__(self, directory: StateDirectory) -> None:
        self._directory = directory
        self._cache: dict[str, tuple[object, CameraRecord]] = {}
        """The parsed records by key, each with the suffix, inode, size and change time of its source file."""

    def save(self, record: CameraRecord) -> None:
        """Writes `record` as JSON with a version and a checksum, atomically to each of its two files."""
        fields = RECORD_ADAPTER.dump_python(record, mode="json")
        checksum = _compute_checksum(RECORD_VERSION, fields)
        data = json.dumps({"version": RECORD_VERSION, "record": fields, "sha256": checksum}).encode()
        self._cache.pop(record.identity.key, None)
        for suffix in RECORD_FILE_SUFFIXES:
            self._directory.write_file(f"{RECORD_FILE_PREFIX}{record.identity.key}{suffix}", data)

    def list_records(self) -> list[CameraRecord]:
        """Returns all readable records, starting with the most recently identified camera."""
        readable_records = filter(None, map(self._read_record, self.keys()))
        return sorted(readable_records, key=lambda record: -record.identity.contact_index)

    def check_integrity(self) -> None:
        """Raises `StoreError` if both copies of any record are damaged.

        While a record is unreadable, an unknown camera may be the one that it describes, and may still have tuned
        settings.
        """
        if damaged_keys := [key for key in self.keys() if not self._read_record(key)]:
            raise StoreError(
                f"Both of {self.get_file_pattern(damaged_keys[0])} are damaged. Delete them; then, before tuning "
                "again, run `camtuner settings import`, or set that camera by hand to what `camtuner history` shows."
            )

    def keys(self) -> set[str]:
        """Returns the key of every record that has a file, whether or not that file is readable."""
        with self._directory.translate_os_errors():
            names = [path.name for path in self._directory.path.iterdir()]
        record_file_names = [name for name in names if name.startswith(RECORD_FILE_PREFIX) and name.endswith(".json")]
        return {name.removeprefix(RECORD_FILE_PREFIX).split(".")[0] for name in record_file_names}

    def get_modification_time_s(self, key: str) -> float:
        """Returns the Unix time at which the newest file of the record `key` was modified."""
        with self._directory.translate_os_errors():
            return max(path.stat().st_mtime for path in self._directory.path.glob(f"{RECORD_FILE_PREFIX}{key}*"))

    def get_file_pattern(self, key: str) -> str:
        """Returns a shell pattern that matches both files of the record `key`, for use in messages."""
        return f"{self._directory.path / RECORD_FILE_PREFIX}{key}*"

    def _read_record(self, key: str) -> CameraRecord | None:
        """Returns the record `key` from its first intact copy, or None if both copies are missing or damaged.

        The result is cached until the file changes. Raises `StoreError` if permission is denied or the format is newer.
        """
        for suffix in RECORD_FILE_SUFFIXES:
            path = self._directory.path / f"{RECORD_FILE_PREFIX}{key}{suffix}"
            try:
                file_status = path.stat()
                file_version = suffix, file_status.st_ino, file_status.st_size, file_status.st_ctime_ns
                cached_version, cached_record = self._cache.get(key, (None, None))
                if cached_version == file_version:
                    return cached_record
                data = path.read_bytes()
            except PermissionError as error:
                raise self._directory.create_access_error(error.strerror) from error
            except OSError:
                continue
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                document = json.loads(data)
                if document["sha256"] == _compute_checksum(document["version"], document["record"]):
                    if document["version"] > RECORD_VERSION:
                        raise StoreError(f"{path} was written by a newer camtuner. Upgrade this one.")
                    record = parse_record(document["version"], document["record"])
                    self._cache[key] = file_version, record
                    return record
        return None


def _compute_checksum(*parts: object) -> str:
    """Returns the SHA-256 hex digest of `parts`, serialised as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
