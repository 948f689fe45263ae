"""The commands that decide who sets a camera's controls, such as `restore`, `keep`, `pause`, `lock` and `settings`."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from camtuner.cameras.connect import open_controls
from camtuner.cli.common import DEFAULT_CONFIG_PATH, CameraOption, ConfigOption, parse_past_timestamp_s
from camtuner.config.camera import CameraConfig
from camtuner.config.loading import load_config
from camtuner.core.clock import SystemClock
from camtuner.core.controls.ids import ALL_CONTROLS
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.core.times import format_duration, parse_duration_s
from camtuner.guard.commands import Guard
from camtuner.guard.decisions import Resolution
from camtuner.guard.recovery import (
    RestoreScope,
    create_restore_command,
    describe_cameras_in_other_directories,
    describe_unconfigured_cameras,
    find_restore_scope,
    has_been_used,
)
from camtuner.store import Store
from camtuner.store.commands import (
    MAX_PAUSE_DURATION_S,
    Command,
    CommandArguments,
    KeepArguments,
    LockArguments,
    PauseArguments,
    RemoteAction,
    execute_commands,
)
from camtuner.store.export import SettingsFile
from camtuner.store.ownership_report import describe_ambiguities

settings_app = typer.Typer(
    help="Export and import your settings, as a backup in case this PC fails.", no_args_is_help=True
)
StateDirectoryOption = Annotated[
    Path | None,
    typer.Option("--state-dir", metavar="DIR", help="The state directory, if there is no usable configuration."),
]
ControlArgument = Annotated[
    str, typer.Argument(metavar="CONTROL", help=f"The control: one of {', '.join(ALL_CONTROLS)}.")
]


def restore_settings(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    use_first_settings: Annotated[
        bool,
        typer.Option("--first", help="Restore the settings that the camera had when camtuner first connected to it."),
    ] = False,
    time_text: Annotated[
        str | None,
        typer.Option(
            "--at", metavar="TIME", help="Restore your settings as they were at this time, such as '2026-03-31 22:15'."
        ),
    ] = None,
    state_directory: StateDirectoryOption = None,
) -> None:
    """Write your saved settings back to the cameras. A running daemon then does not tune those cameras until `resume`,
    even after a restart.
    """
    if use_first_settings and time_text:
        raise InvalidInputError("Give --first or --at, not both.")
    timestamp_s = None if time_text is None else parse_past_timestamp_s(time_text)
    scope = _find_scope(config_path, state_directory)
    with _open_used_store(scope) as store:
        cameras = scope.list_cameras(store, camera_name, current_only=use_first_settings or time_text is not None)
        commands = [create_restore_command(store, camera, use_first_settings, timestamp_s) for camera in cameras]
        failures = _execute_commands(commands, cameras, config_path, store)
        for camera in scope.list_fallback_cameras(store, camera_name, cameras):
            fallback_failures = _execute_commands([Command(camera.name, "restore")], [camera], config_path, store)
            if not (fallback_failures or use_first_settings or time_text):
                failures.pop(camera.name, None)
            failures = fallback_failures | failures
        _raise_failures(failures | _find_state_directory_errors(cameras, scope))
        store.record_files.check_integrity()
        if not camera_name:
            messages = describe_unconfigured_cameras(cameras, store)
            if messages:
                raise CamtunerError("\n".join(messages))


def resolve_ambiguous_settings(
    assignments: Annotated[
        list[str] | None, typer.Argument(metavar="CONTROL=VALUE", help="Your value of a control, such as shutter=1/6.")
    ] = None,
    forget_inactive: Annotated[
        bool,
        typer.Option(
            "--forget-inactive",
            help="Declare that the camera has only one profile, and forget the tuned values of any other.",
        ),
    ] = False,
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    state_directory: StateDirectoryOption = None,
) -> None:
    """State which settings are yours when camtuner cannot tell. Give CONTROL=VALUE or --forget-inactive, for one
    camera. `status` and `restore` print the exact command to run.
    """
    values = {}
    for assignment in assignments or []:
        control_name, _, value = assignment.partition("=")
        if not (control_name.strip() and value.strip()):
            raise InvalidInputError(f"'{assignment}' is not CONTROL=VALUE. Give one like shutter=1/6.")
        values[control_name.strip().lower()] = value.strip()
    if not (values or forget_inactive):
        raise InvalidInputError("Give CONTROL=VALUE or --forget-inactive. `camtuner status` shows what is in doubt.")
    payload = Resolution(values=values, forget_inactive=forget_inactive).model_dump_json().encode()
    scope = _find_scope(config_path, state_directory)
    with _open_used_store(scope) as store:
        cameras = scope.list_cameras(store, camera_name)
        if len(cameras) != 1:
            configured_names = ", ".join(camera.name for camera in scope.list_cameras(store, None))
            raise InvalidInputError(f"Choose one configured camera with --camera: {configured_names}.")
        commands = [Command(cameras[0].name, "resolve", payload)]
        _raise_failures(_execute_commands(commands, cameras, config_path, store))


def pause_tuning(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    duration_text: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="DURATION", help="Resume after this time, such as 30m, 2h or 1d. The maximum is 30 days."
        ),
    ] = None,
) -> None:
    """Stop making changes until `resume`, or for a set time. The pause lasts across a restart. Tuned settings stay on
    the camera until they do harm, the lighting changes or the daemon stops. To make them permanent, use `keep`.
    """
    duration_s = None if duration_text is None else parse_duration_s(duration_text)
    if duration_s is not None and not 1 <= duration_s <= MAX_PAUSE_DURATION_S:
        raise InvalidInputError(
            f"--for must be from 1 s to {format_duration(MAX_PAUSE_DURATION_S)}. Omit it to pause until `resume`."
        )
    _send_action("pause", PauseArguments(duration_s=duration_s), config_path, camera_name)


def resume_tuning(config_path: ConfigOption = DEFAULT_CONFIG_PATH, camera_name: CameraOption = None) -> None:
    """Start tuning again after a pause, a restore or a fault that stopped it. Such faults are a camera that restarts at
    each write, and a recorder that keeps overwriting the settings. The command also clears the record of failed and
    refused writes.
    """
    _send_action("resume", None, config_path, camera_name)


def lock_control(
    control: ControlArgument, config_path: ConfigOption = DEFAULT_CONFIG_PATH, camera_name: CameraOption = None
) -> None:
    """Hold one control at your value until `unlock`. The other controls are tuned again without it."""
    _send_action("lock", LockArguments.from_text(control), config_path, camera_name)


def unlock_control(
    control: ControlArgument, config_path: ConfigOption = DEFAULT_CONFIG_PATH, camera_name: CameraOption = None
) -> None:
    """Tune a control again after `lock`."""
    _send_action("unlock", LockArguments.from_text(control), config_path, camera_name)


def keep_settings(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Keep the settings even if they are unsafe in another lighting condition.")
    ] = False,
) -> None:
    """Make the tuned settings your own, so that they stay when camtuner stops. The daemon must be running. Tuning then
    pauses until `resume`. The command prints the `restore --at` command that undoes it.
    """
    _send_action("keep", KeepArguments(force=force), config_path, camera_name)


@settings_app.command("export")
def export_settings(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to create.")],
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
) -> None:
    """Write each camera's saved settings to a new JSON file. The command fails if no settings are saved, or if camtuner
    cannot tell which values are yours.
    """
    config = load_config(config_path)
    cameras = config.select_cameras(camera_name)
    if file.exists():
        raise InvalidInputError(f"{file} exists already. Delete it, or choose another name.")
    records = []
    if Store.has_state_files(config.state_dir):
        with closing(Store(config.state_dir)) as store:
            records = [
                record for record in store.list_records() if not camera_name or record.identity.name == cameras[0].name
            ]
            store.record_files.check_integrity()
    if not records:
        raise CamtunerError("No settings are saved yet. `camtuner run` saves them when it first reaches a camera.")
    for record in records:
        if ambiguities := describe_ambiguities(record):
            raise CamtunerError(" ".join([f"{record.identity.name}: nothing was exported.", *ambiguities]))
    write_output_file(file, SettingsFile.from_records(records).model_dump_json(indent=2).encode() + b"\n")
    exported_names = ", ".join(record.identity.name for record in records)
    print(f"Wrote the settings of {exported_names} to {file}. Keep it off this PC.")


@settings_app.command("import")
def import_settings(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `settings export`.")],
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
) -> None:
    """Save a file's settings as yours, and write them to the cameras with the same serial numbers."""
    config = load_config(config_path)
    payload = SettingsFile.from_file(file).model_dump_json().encode()
    with closing(Store(config.state_dir)) as store:
        commands = [Command(camera.name, "import settings", payload) for camera in config.select_cameras(camera_name)]
        _raise_failures(_execute_commands(commands, config.cameras, config_path, store))


def _send_action(
    action: RemoteAction, arguments: CommandArguments | None, config_path: Path, camera_name: str | None
) -> None:
    """Executes `action` on the camera `camera_name`, or on all for None. Raises `CamtunerError` if any fails."""
    config = load_config(config_path)
    data = arguments.serialize_json() if arguments else b""
    commands = [Command(camera.name, action, data) for camera in config.select_cameras(camera_name)]
    with closing(Store(config.state_dir)) as store:
        _raise_failures(_execute_commands(commands, config.cameras, config_path, store))


def _add_config_option(reply: str, config_path: Path) -> str:
    """Returns the `reply` to `keep` with `--config` in its undo command, which can then be pasted in any directory."""
    if config_path == DEFAULT_CONFIG_PATH:
        return reply
    config_option = shlex.join(["--config", str(config_path.absolute())])
    return reply.replace("`camtuner restore --camera ", f"`camtuner restore {config_option} --camera ")


def _find_scope(config_path: Path, state_directory: Path | None) -> RestoreScope:
    """Returns the state directory and the cameras of a restore, and prints any warning about them to stderr."""
    scope = find_restore_scope(config_path, state_directory)
    if scope.warning:
        print(scope.warning, file=sys.stderr)
    return scope


@contextmanager
def _open_used_store(scope: RestoreScope) -> Iterator[Store]:
    """Yields the open `Store` in the state directory of `scope`, and closes it afterwards.

    Raises `CamtunerError` if camtuner has never run with that directory, because the cameras may have been tuned from
    another one.
    """
    if Store.has_state_files(scope.state_dir):
        with closing(Store(scope.state_dir)) as store:
            if has_been_used(store):
                yield store
                return
    _raise_failures(_find_state_directory_errors(scope.entries, scope))
    raise CamtunerError(
        f"Nothing was restored: camtuner has not run with the state directory {scope.state_dir}. "
        "If it has run with another, correct `state_dir` or name that directory with --state-dir."
    )


def _find_state_directory_errors(cameras: Sequence[CameraConfig], scope: RestoreScope) -> dict[str, CamtunerError]:
    """Returns an error, by camera name, for each camera that is tuned from a state directory other than `scope`'s."""
    messages = describe_cameras_in_other_directories(cameras, scope.state_dir)
    return {name: CamtunerError(message) for name, message in messages.items()}


def _execute_commands(
    commands: Sequence[Command], cameras: Sequence[CameraConfig], config_path: Path, store: Store
) -> dict[str, CamtunerError]:
    """Executes `commands` through the running daemon, or directly on the cameras if no daemon is running.

    Prints the reply of each successful command, and returns the errors by camera name.
    """

    def execute_without_daemon(command: Command) -> str:
        """Connects to the camera that `command` names, executes it through a `Guard`, and returns the reply text."""
        camera = next(candidate for candidate in cameras if candidate.name == command.camera)
        with open_controls(camera, config_path) as controls:
            return Guard(camera, controls, store, SystemClock()).execute_command(command, is_final=True)

    failures = {}
    replies = execute_commands(store, commands, execute_without_daemon)
    for command, reply in zip(commands, replies, strict=True):
        if isinstance(reply, CamtunerError):
            failures[command.camera] = reply
        elif command.action == "keep":
            print(f"{command.camera}: {_add_config_option(reply, config_path)}")
        else:
            print(f"{command.camera}: {reply}")
    return failures


def _raise_failures(failures: dict[str, CamtunerError]) -> None:
    """Raises one `CamtunerError` with a line for each camera in `failures`, unless that is empty."""
    if not failures:
        return
    lines = []
    for camera_name, error in failures.items():
        prefix = f"{camera_name}: "
        lines.append(prefix + str(error).removeprefix(prefix))
    raise CamtunerError("\n".join(lines))
