"""Finds the cameras to restore. This needs the state directory and the passwords, but no valid configuration file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from camtuner.config.camera import CameraConfig
from camtuner.config.loading import describe_validation_error, load_config, read_restore_config
from camtuner.config.schema import DEFAULT_STATE_DIR
from camtuner.core.controls.formatting import format_values
from camtuner.core.errors import InvalidInputError
from camtuner.guard.decisions import EarlierBaseline
from camtuner.store import Store
from camtuner.store.commands import Command
from camtuner.store.past_settings import find_baseline_at
from camtuner.store.records import CameraRecord, find_record
from camtuner.store.registry import describe_other_directory, list_unrestored_elsewhere


@dataclass(frozen=True)
class RestoreScope:
    """The state directory and the configured cameras that a restore works with."""

    state_dir: Path
    entries: Sequence[CameraConfig]
    """The cameras of the configuration or, if it is invalid, those of its entries that could be parsed."""
    is_valid: bool
    """Whether the configuration is valid and refers to `state_dir`."""
    warning: str = ""
    """A message for the user if the restore proceeds despite an invalid configuration."""

    def list_cameras(self, store: Store, name: str | None, *, current_only: bool = False) -> list[CameraConfig]:
        """Returns the cameras to restore: all of them, or only the one called `name`.

        They come from the configuration or, if that is not valid, from the connection details in the stored records.
        `current_only` omits cameras that were removed from the configuration, since somebody else may now be using
        them. Raises `InvalidInputError` if `name` is unknown, or if `current_only` leaves no camera.
        """
        records = store.list_records()
        cameras = {entry.name: entry for entry in self.entries if self.is_valid}
        current_names = {name, *(entry.name for entry in self.entries)}
        fallback_records = [] if self.is_valid else records
        for record in fallback_records:
            record_name = record.identity.name
            is_included = not current_only or len(records) == 1 or record_name in current_names
            if not is_included or record_name in cameras:
                continue
            if entry := self._create_camera_config(record):
                cameras[record_name] = entry
        if name is not None and name not in cameras and all(record.identity.name != name for record in records):
            raise InvalidInputError(f"No camera is named '{name}'. Choose from: {', '.join(cameras)}.")
        selected_cameras = [camera for camera in cameras.values() if name in (None, camera.name)]
        if current_only and not selected_cameras:
            raise InvalidInputError(
                "The configuration does not say which camera is meant. "
                "Correct it, or name one of its cameras with --camera."
            )
        return selected_cameras

    def list_fallback_cameras(
        self, store: Store, name: str | None, tried_cameras: Sequence[CameraConfig]
    ) -> list[CameraConfig]:
        """Returns the stored configurations of unrestored cameras whose entry was removed or has changed.

        It omits those with the same connection details as one of `tried_cameras` and, if `name` is given, those of
        another name.
        """
        tried_accesses = [camera.access_entry for camera in tried_cameras]
        cameras = []
        for record in store.list_records():
            identity = record.identity
            is_untried = name in (None, identity.name) and identity.access and identity.access not in tried_accesses
            is_unrestored = record.ownership.pending_values or not record.ownership.is_restored
            if not (is_untried and is_unrestored):
                continue
            if entry := self._create_camera_config(record):
                cameras.append(entry)
        return cameras

    def _create_camera_config(self, record: CameraRecord) -> CameraConfig | None:
        """Returns a camera configuration built from the connection details in `record`, or None if none are known.

        Without stored details, it uses the configured entry of the same name. Raises `InvalidInputError` for invalid
        details.
        """
        if not record.identity.access:  # A record of format 1 has none.
            return next((entry for entry in self.entries if entry.name == record.identity.name), None)
        try:
            return CameraConfig.model_validate(record.identity.access)
        except ValidationError as error:
            raise InvalidInputError(f"{record.identity.name}: {describe_validation_error(error)}.") from None


def find_restore_scope(config_path: Path, state_dir: Path | None) -> RestoreScope:
    """Returns the state directory and the cameras for a restore, even if the file at `config_path` is invalid.

    `state_dir` is the value of `--state-dir`, which overrides the configured directory. Raises `InvalidInputError` if
    that directory has no state files, or if the file is invalid and no directory with state files is found.
    """
    try:
        config = load_config(config_path)
    except InvalidInputError as error:
        configured_directory, entries = read_restore_config(config_path)
        default_directory = DEFAULT_STATE_DIR if config_path.exists() else None
        directory = state_dir or configured_directory or default_directory
        if directory is None or not (state_dir or Store.has_state_files(directory)):
            message = f"{error} To restore without it, name the state directory with --state-dir."
            raise InvalidInputError(message) from None
        warning = "" if state_dir else f"{error} The restore goes on without it."
        scope = RestoreScope(directory, entries, is_valid=False, warning=warning)
    else:
        is_configured_directory = state_dir is None or state_dir.resolve() == config.state_dir.resolve()
        scope = RestoreScope(state_dir or config.state_dir, config.cameras, is_valid=is_configured_directory)
    if state_dir and not Store.has_state_files(state_dir):
        raise InvalidInputError(f"{state_dir} holds no state of camtuner's. Give the directory that `state_dir` named.")
    return scope


def create_restore_command(store: Store, camera: CameraConfig, use_first_values: bool, at_s: float | None) -> Command:
    """Returns the command that restores `camera` to its current baseline, or to an earlier one.

    If `at_s` is given, that is the baseline at that Unix time, and `InvalidInputError` is raised if the journal starts
    later. Otherwise `use_first_values` selects the first values ever read.
    """
    if at_s is None:
        return Command(camera.name, "restore first" if use_first_values else "restore")
    record = store.find_record(camera.name, camera.address)
    baseline = find_baseline_at(store, record, at_s) if record else None
    if not (record and baseline):
        raise InvalidInputError(
            f"{camera.name}: the journal does not reach back so far. Give a later time, or another --camera."
        )
    earlier_baseline = EarlierBaseline(values=baseline, renamed_controls=record.identity.renamed_controls)
    return Command(camera.name, "restore at", earlier_baseline.model_dump_json().encode())


def describe_unconfigured_cameras(cameras: Sequence[CameraConfig], store: Store) -> list[str]:
    """Returns a message for each unrestored camera in `store` that matches none of the configured `cameras`."""
    records = store.list_records()
    configured_records = (find_record(records, camera.name, camera.address) for camera in cameras)
    configured_keys = {record.identity.key for record in configured_records if record}
    return [
        f"The {record.identity.model} last seen as '{record.identity.name}', at {record.identity.url}, is still to be"
        " restored. Run `camtuner restore` with it in reach, or add it to the configuration; or, if it is gone or you"
        f" have set it to {format_values(record.ownership.baseline)},"
        f" delete {store.record_files.get_file_pattern(record.identity.key)}"
        for record in records
        if not record.ownership.is_restored and record.identity.key not in configured_keys
    ]


def describe_cameras_in_other_directories(cameras: Sequence[CameraConfig], state_dir: Path) -> dict[str, str]:
    """Returns a message, by camera name, for each of `cameras` with a pending restore in another state directory."""
    directories = {record.identity.url: directory for directory, record in list_unrestored_elsewhere(state_dir)}
    return {
        camera.name: describe_other_directory(directories[camera.address])
        for camera in cameras
        if camera.address in directories
    }


def has_been_used(store: Store) -> bool:
    """Returns whether a daemon has run with `store`, or a command has written to a camera.

    Other commands also create a state directory, so its existence does not show that `state_dir` is right.
    """
    records = store.list_records()
    has_damaged_record = len(records) < len(store.record_files.keys())
    if has_damaged_record or any(record.budget.written_at_s for record in records):
        return True
    return bool(store.database.query("SELECT 1 FROM status LIMIT 1"))
