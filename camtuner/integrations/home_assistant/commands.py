"""Runs camtuner's commands for a user who has no shell: `init` at the first start, and the option `command`."""

import json
import os
import shlex
import subprocess
import sys
from typing import NoReturn

from camtuner.core.errors import InvalidInputError
from camtuner.integrations.home_assistant.files import AddOnFiles
from camtuner.integrations.home_assistant.options import AddOnOptions
from camtuner.store.directory import StateDirectory

PROGRAM = (sys.executable, "-P", "-m", "camtuner")
"""`-P` keeps the working directory, which the user can edit, out of the import path."""
REPEATABLE_COMMANDS = ("check", "history", "init", "recommend", "report", "restore", "status")
"""The commands that cannot overwrite a value that the user has set since their last run, unless given one of
`UNREPEATABLE_OPTIONS`.
"""
ALLOWED_COMMANDS = (*REPEATABLE_COMMANDS, "audit", "lock", "pause", "resolve", "resume", "settings", "unlock")
UNREPEATABLE_OPTIONS = ("--at", "--exercise", "--first")
LAST_COMMAND_FILE = "last-command.json"
CAMERA_PASSWORD_VARIABLE = "CAMERA_PASSWORD"


def parse_command(text: str) -> list[str]:
    """Returns the arguments in `text`, the option `command`, which may be pasted from a message with its backticks.

    Raises `InvalidInputError` if its quotes are unbalanced, or if it is not one of `ALLOWED_COMMANDS`.
    """
    try:
        arguments = shlex.split(text.strip().strip("`"))
    except ValueError:
        raise InvalidInputError(
            "The option `command` has an unclosed quote or a final backslash. Correct it."
        ) from None
    if arguments[:1] == ["camtuner"]:
        del arguments[0]
    if arguments[:1] == ["keep"]:
        raise InvalidInputError(
            "`keep` needs the running daemon, and restarting the add-on has restored your settings. Clear the option "
            "`command`, start the add-on, and use Keep on its page once the camera is tuned."
        )
    if text.strip() and not (arguments and arguments[0] in ALLOWED_COMMANDS):
        raise InvalidInputError(
            f"The option `command` must start with one of: {', '.join(sorted(ALLOWED_COMMANDS))}. Clear it to tune."
        )
    return arguments


def record_command(arguments: list[str], files: AddOnFiles) -> None:
    """Stores `arguments`, which are empty for the daemon, as the command of the latest start.

    Raises `InvalidInputError` if the previous start ran the same command, and it is not repeatable. The option keeps
    its value, so a reboot or the watchdog would otherwise run `restore --first` over the user's later changes.
    """
    directory = StateDirectory(files.data_directory)
    path = directory.path / LAST_COMMAND_FILE
    data = json.dumps(arguments).encode()
    with directory.translate_os_errors():
        previous_data = path.read_bytes() if path.exists() else b"[]"
    if data != previous_data:
        directory.write_file(LAST_COMMAND_FILE, data)
    elif arguments and not _is_repeatable(arguments):
        raise InvalidInputError(
            "The previous start already ran the option `command`, so it was not repeated. Clear it to tune. "
            "To repeat it, start the add-on once with the command `status` first."
        )


def _is_repeatable(arguments: list[str]) -> bool:
    """Returns whether the command in `arguments` may run at consecutive starts."""
    has_unrepeatable_option = any(argument.startswith(UNREPEATABLE_OPTIONS) for argument in arguments)
    return arguments[0] in REPEATABLE_COMMANDS and not has_unrepeatable_option


def import_frigate_cameras(options: AddOnOptions, files: AddOnFiles) -> bool:
    """Runs `camtuner init --from-frigate`, which prints its own results, and returns whether it succeeded.

    Raises `InvalidInputError` if the options that it needs are not set.
    """
    arguments = _add_init_options(["init"], options)
    environment = _create_environment(options, files)
    return subprocess.run([*PROGRAM, *arguments], env=environment, stdin=subprocess.DEVNULL).returncode == 0


def execute_command(arguments: list[str], options: AddOnOptions, files: AddOnFiles) -> NoReturn:
    """Replaces this process with `camtuner arguments`, so that it receives the signals and sets the exit status.

    Relative paths refer to the directory of the configuration file.
    """
    if arguments[0] == "init":
        arguments = _add_init_options(arguments, options)
    os.chdir(files.config_path.parent)
    os.execve(sys.executable, [*PROGRAM, *arguments], _create_environment(options, files))


def _add_init_options(arguments: list[str], options: AddOnOptions) -> list[str]:
    """Returns the `init` command in `arguments` with defaults from `options`, which its own options override.

    Unless an address follows `init`, it imports Frigate's cameras. Raises `InvalidInputError` if that lacks an option.
    """
    user_arguments = arguments[1:]
    has_address = bool(user_arguments) and not user_arguments[0].startswith("-")
    user_option_names = {argument.partition("=")[0] for argument in user_arguments}
    has_username = bool(options.camera_username) or "--username" in user_option_names
    has_password = bool(options.camera_password.get_secret_value())
    defaults = ["--no-input", "--add-on", f"--{options.new_camera_mode}"]
    if not (has_address or "--from-frigate" in user_option_names):
        if not options.frigate_url.strip():
            raise InvalidInputError(
                "There is no camera to add. In the add-on's Configuration tab, set `frigate_url` and "
                "`camera_password`, or set `command` to `init ADDRESS`. Then start the add-on."
            )
        defaults.append(f"--from-frigate={options.frigate_url.strip()}")
    if has_password:
        defaults.append(f"--password-env={CAMERA_PASSWORD_VARIABLE}")
    elif has_username or not has_address:
        raise InvalidInputError(
            "The camera's password is missing. Set `camera_password` in the add-on's Configuration tab."
        )
    if options.camera_username:
        defaults.append(f"--username={options.camera_username}")
    elif has_address and has_password and not has_username:
        raise InvalidInputError("`init ADDRESS` needs the option `camera_username` with `camera_password`. Set it.")
    if options.frigate_username:
        defaults.append(f"--frigate-username={options.frigate_username}")
    return ["init", *defaults, *user_arguments]


def _create_environment(options: AddOnOptions, files: AddOnFiles) -> dict[str, str]:
    """Returns this process's environment with the configuration's path and the passwords of `options`."""
    return {
        **os.environ,
        "CAMTUNER_CONFIG": str(files.config_path),
        "PYTHONUNBUFFERED": "1",  # The log merges stdout and stderr, which must stay in order.
        CAMERA_PASSWORD_VARIABLE: options.camera_password.get_secret_value(),
        "FRIGATE_PASSWORD": options.frigate_password.get_secret_value(),
        "MQTT_PASSWORD": options.mqtt_password.get_secret_value(),
    }
