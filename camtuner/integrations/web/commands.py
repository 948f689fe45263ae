"""The HTTP handlers that send commands to the daemon, for one camera or for all."""

import json
import time
from collections.abc import Mapping, Sequence

from werkzeug.wrappers import Request, Response

from camtuner.core.errors import CamtunerError
from camtuner.core.events import ReasonCode
from camtuner.core.times import format_timestamp
from camtuner.guard.keep import UNSAFE_REASON, KeepRefusedError, parse_hazards
from camtuner.integrations.button_text import replace_commands_with_buttons
from camtuner.integrations.camera_view import CameraView
from camtuner.integrations.web.site import create_json_response
from camtuner.store import Store
from camtuner.store.commands import (
    Command,
    CommandArguments,
    KeepArguments,
    LockArguments,
    PauseArguments,
    RemoteAction,
    execute_commands,
)
from camtuner.store.records import Pause

ARGUMENT_MODELS: Mapping[RemoteAction, type[CommandArguments]] = {
    "pause": PauseArguments,
    "lock": LockArguments,
    "unlock": LockArguments,
    "keep": KeepArguments,
}


def execute_camera_command(store: Store, view: CameraView, action: RemoteAction, request: Request) -> Response:
    """Sends `action` for the camera of `view`, and responds with its answer as JSON, or raises its error.

    A `keep` that `force` would override gets status 409, with its `hazards`.
    """
    (result,) = execute_commands(store, [Command(view.name, action, _parse_arguments(action, request))], None)
    message = replace_commands_with_buttons(str(result))
    if not isinstance(result, CamtunerError):
        return create_json_response({"answer": message})
    if action == "keep" and (hazards := parse_hazards(message)):
        error_message = str(KeepRefusedError(" ".join([UNSAFE_REASON, *hazards])))
        return create_json_response({"error": error_message, "hazards": hazards}, 409)
    raise CamtunerError(message)


def pause_all_cameras(store: Store, views: Sequence[CameraView], request: Request) -> Response:
    """Pauses each camera of `views`, except those whose pause already lasts as long, which keep its end and reason."""
    data = _parse_arguments("pause", request)
    duration_s = PauseArguments.parse_json(data).duration_s
    commands = []
    skip_messages = []
    for view in views:
        pause = _get_pause(view)
        if pause and pause.until_s is None:
            skip_messages.append(f"{view.name} was already paused, until you resume it.")
        elif pause and pause.ends_at_s and duration_s and pause.ends_at_s > time.time() + duration_s:
            end_text = format_timestamp(pause.ends_at_s, with_date=True)
            skip_messages.append(f"{view.name} was already paused, until {end_text}.")
        else:
            commands.append(Command(view.name, "pause", data))
    return _execute_for_all(store, commands, "Paused", len(views), skip_messages)


def resume_all_cameras(store: Store, views: Sequence[CameraView]) -> Response:
    """Resumes each camera of `views` that was paused on request. A restore or a fault needs a resume of its own."""
    commands = []
    skip_messages = []
    for view in views:
        pause = _get_pause(view)
        if pause and pause.code == ReasonCode.PAUSE_REQUESTED:
            commands.append(Command(view.name, "resume"))
        elif pause:
            skip_messages.append(f"{view.name} stays paused for another reason. Open it to see why, and to resume it.")
    return _execute_for_all(store, commands, "Resumed", len(views), skip_messages)


def _execute_for_all(
    store: Store, commands: Sequence[Command], past_verb: str, camera_count: int, skip_messages: Sequence[str]
) -> Response:
    """Executes `commands`, and responds with a line for the successes, and one for each failure and skipped camera."""
    results = execute_commands(store, commands, None)
    error_messages = [
        f"{command.camera}: {replace_commands_with_buttons(str(result))}"
        for command, result in zip(commands, results, strict=True)
        if isinstance(result, CamtunerError)
    ]
    count_message = f"{past_verb} {len(commands) - len(error_messages)} of {camera_count} cameras."
    answer = "\n".join([count_message, *error_messages, *skip_messages])
    return create_json_response({"answer": answer, "ok": not error_messages})


def _get_pause(view: CameraView) -> Pause | None:
    record = view.camera_state.record
    return record.pause.current if record else None


def _parse_arguments(action: RemoteAction, request: Request) -> bytes:
    """Returns the `Command.data` for the query of `request`. Raises `InvalidInputError` for an invalid argument."""
    model = ARGUMENT_MODELS.get(action)
    if model is None:
        return b""
    values = {name: request.args[name] for name in model.model_fields if name in request.args}
    return model.parse_json(json.dumps(values).encode(), is_strict=False).serialize_json()
