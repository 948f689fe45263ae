"""Delivers user commands to the process that holds the lock on the state directory.

Only one process at a time may change the cameras of a state directory. While that process is the daemon, other
processes post their commands to the `requests` table, and the daemon writes its answers there.
"""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from camtuner.core.controls.ids import ALL_CONTROLS
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.times import DAY_S
from camtuner.store import Store

ANSWER_POLL_INTERVAL_S = 0.1
"""The interval at which a caller checks for the daemon's answers."""
ANSWER_TIMEOUT_S = 60.0
MAX_PAUSE_DURATION_S = 30 * DAY_S

MqttAction = Literal["pause", "resume", "restore", "tune", "observe"]
"""The actions that MQTT may request. None of them needs arguments, or changes the baseline."""
RemoteAction = Literal[MqttAction, "lock", "unlock", "keep"]
"""The actions that the web page may request."""


class CommandArguments(BaseModel):
    """The arguments of an action, which are sent as JSON in `Command.data`."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    def serialize_json(self) -> bytes:
        """Returns the value for `Command.data`."""
        return self.model_dump_json().encode()

    @classmethod
    def parse_json(cls, data: bytes, *, is_strict: bool = True) -> Self:
        """Returns the arguments in `data`, or the defaults if it is empty. Raises `InvalidInputError` if invalid.

        Without `is_strict`, a number or a Boolean may be given as a string, as in a URL's query.
        """
        try:
            return cls.model_validate_json(data or b"{}", strict=is_strict)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = ".".join(map(str, first_error["loc"])) or "arguments"
            message = first_error["msg"].removeprefix("Value error, ")
            raise InvalidInputError(f"Invalid {name}: {message}.") from None


class PauseArguments(CommandArguments):
    """The arguments of `pause`."""

    duration_s: float | None = Field(default=None, ge=1, le=MAX_PAUSE_DURATION_S, allow_inf_nan=False)
    """The duration of the pause, or None to pause until `resume`."""


class LockArguments(CommandArguments):
    """The arguments of `lock` and `unlock`."""

    control: str

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Returns the arguments for a control id as the user typed it. Raises `InvalidInputError` if it is unknown."""
        return cls.parse_json(json.dumps({"control": text.strip().lower()}).encode())

    @field_validator("control")
    @classmethod
    def _check_control(cls, control: str) -> str:
        """Returns `control` if it is a control id."""
        if control not in ALL_CONTROLS:
            raise ValueError(f"choose one of {', '.join(ALL_CONTROLS)}")
        return control


class KeepArguments(CommandArguments):
    """The arguments of `keep`."""

    force: bool = False
    """Whether to keep settings that are unsafe in another lighting condition."""


@dataclass(frozen=True)
class Command:
    """A user's request for one action on the camera named `camera`."""

    camera: str
    action: RemoteAction | Literal["restore first", "restore at", "import", "import settings", "resolve", "audit"]
    data: bytes = b""
    """The serialised arguments of the action, if it has any."""


CommandHandler = Callable[[Command], str]
"""Executes a command and returns a message for the user."""
CommandResult = str | CamtunerError


def execute_commands(
    store: Store, commands: Sequence[Command], local_handler: CommandHandler | None
) -> list[CommandResult]:
    """Executes `commands` concurrently, and returns a message or an error for each.

    If the lock on the state directory is free, `local_handler` executes them under that lock. Otherwise they are posted
    to the daemon that holds it. If `local_handler` is None, they are always posted to a daemon, which may be this
    process. A command that is not answered within `ANSWER_TIMEOUT_S` gets a `CamtunerError` as its result.
    """
    deadline_s = time.monotonic() + ANSWER_TIMEOUT_S
    requests: dict[int, Command] = {}
    answers: dict[Command, CommandResult] = {}
    try:
        while True:
            unanswered_commands = [command for command in commands if command not in answers]
            if not (unanswered_commands and time.monotonic() < deadline_s):
                break
            lock_context = store.directory.try_lock() if local_handler else nullcontext(False)
            with lock_context as has_lock:
                if local_handler and has_lock:
                    with ThreadPoolExecutor(len(unanswered_commands)) as executor:
                        results = executor.map(partial(_try_command, local_handler), unanswered_commands)
                        answers |= zip(unanswered_commands, results, strict=True)
                    break
            requests = requests or _post_requests(store, commands)
            time.sleep(ANSWER_POLL_INTERVAL_S)
            answers |= _read_answers(store, requests)
    finally:
        if requests:
            _delete_requests(store, requests)
    timeout_error = CamtunerError("The running daemon did not answer. Reload or stop it, and run this again.")
    return [answers.get(command, timeout_error) for command in commands]


def get_pending_actions(store: Store) -> dict[str, set[str]]:
    """Returns the actions of the unanswered commands, by camera name."""
    sql = "SELECT camera, action FROM requests WHERE answer IS NULL AND expires_s > ?"
    actions: dict[str, set[str]] = {}
    for camera, action in store.database.query(sql, time.time()):
        actions.setdefault(camera, set()).add(action)
    return actions


def process_pending_commands(store: Store, camera: str, handler: CommandHandler) -> None:
    """Executes the unanswered commands for `camera` with `handler`, and stores each result for its sender.

    This is the daemon's side of `execute_commands`.
    """
    sql = "SELECT id, action, data FROM requests WHERE camera = ? AND answer IS NULL AND expires_s > ?"
    for request_id, action, data in store.database.query(sql, camera, time.time()):
        answer = _try_command(handler, Command(camera, action, data))
        sql = "UPDATE requests SET answer = ?, exit_status = ? WHERE id = ?"
        store.database.query(sql, str(answer), getattr(answer, "exit_status", 0), request_id)


def _post_requests(store: Store, commands: Sequence[Command]) -> dict[int, Command]:
    """Inserts `commands` into the `requests` table, and returns them by request ID.

    A single transaction costs one disk sync, and lets the daemon see all the commands at once.
    """
    sql = "INSERT INTO requests (camera, action, data, expires_s) VALUES (?, ?, ?, ?)"
    expires_s = time.time() + ANSWER_TIMEOUT_S
    requests = {}
    with store.database.open_transaction() as connection:
        for command in commands:
            cursor = connection.execute(sql, (command.camera, command.action, command.data, expires_s))
            requests[cursor.lastrowid or 0] = command
    return requests


def _read_answers(store: Store, requests: Mapping[int, Command]) -> dict[Command, CommandResult]:
    """Returns the results that the daemon has stored so far for `requests`."""
    rows = store.database.query("SELECT id, answer, exit_status FROM requests WHERE answer IS NOT NULL")
    return {
        requests[request_id]: CamtunerError(answer) if exit_status else answer
        for request_id, answer, exit_status in rows
        if request_id in requests
    }


def _delete_requests(store: Store, request_ids: Iterable[int]) -> None:
    """Deletes the requests with `request_ids`, and any expired requests that killed processes left behind."""
    with store.database.open_transaction() as connection:
        connection.executemany("DELETE FROM requests WHERE id = ?", [(request_id,) for request_id in request_ids])
        connection.execute("DELETE FROM requests WHERE expires_s < ?", (time.time(),))


def _try_command(handler: CommandHandler, command: Command) -> CommandResult:
    """Returns the message of `handler` for `command`, or the `CamtunerError` that it raised."""
    try:
        return handler(command)
    except CamtunerError as error:
        return error
