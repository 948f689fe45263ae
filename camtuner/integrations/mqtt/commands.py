"""Executes the commands that arrive over MQTT, on one thread for each camera."""

import json
import queue
import threading
from collections.abc import Callable
from typing import cast, get_args

from camtuner.core.errors import CamtunerError
from camtuner.core.identifiers import to_safe_id
from camtuner.integrations.mqtt.messages import Topics
from camtuner.store import Store, StoreError
from camtuner.store.commands import Command, MqttAction, execute_commands

MAX_PENDING_COMMAND_COUNT = 8
"""The maximum number of queued commands for each camera."""


class CommandDispatcher:
    """Validates and queues commands, and collects their results."""

    def __init__(self, topics: Topics, store: Store, announce: Callable[[str], None]) -> None:
        self._topics = topics
        self._store = store
        self._announce = announce
        self._command_queues: dict[str, queue.Queue[MqttAction]] = {}
        self.results: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        """The topic and payload of each result that is still to be published."""

    def enqueue_command(self, topic: str, action: str, camera_names: list[str]) -> None:
        """Queues `action` for the camera whose MQTT command topic is `topic`, and starts that camera's command thread
        on first use.

        It queues an error reply instead if the camera or the action is unknown, or the queue is full.
        """
        names_by_topic = {self._topics.get_camera_topic(name, "command"): name for name in camera_names}
        camera_name = names_by_topic.get(topic)
        if not camera_name:
            camera_ids = ", ".join(map(to_safe_id, names_by_topic.values()))
            self._enqueue_result(topic, action, CamtunerError(f"No camera has this topic. Use one of: {camera_ids}."))
            return
        if action not in get_args(MqttAction):
            self._enqueue_result(topic, action, CamtunerError(f"Send one of: {', '.join(get_args(MqttAction))}."))
            return
        if camera_name not in self._command_queues:
            self._command_queues[camera_name] = queue.Queue(MAX_PENDING_COMMAND_COUNT)
            threading.Thread(
                target=self._execute_commands, args=(camera_name,), name=f"mqtt {camera_name}", daemon=True
            ).start()
        if self._command_queues[camera_name].full():
            self._enqueue_result(topic, action, CamtunerError("Too many commands are waiting. Send it again later."))
            return
        self._command_queues[camera_name].put(cast(MqttAction, action))

    def _execute_commands(self, camera_name: str) -> None:
        """Executes one camera's queued MQTT commands in order, forever, on its own thread. It announces each result and
        queues it for publishing.
        """
        for action in iter(self._command_queues[camera_name].get, None):
            try:
                (answer,) = execute_commands(self._store, [Command(camera_name, action)], None)
            except StoreError as error:
                answer = error
            self._announce(f"{camera_name}: {action}, asked over MQTT. {answer}")
            self._enqueue_result(self._topics.get_camera_topic(camera_name, "command"), action, answer)

    def _enqueue_result(self, topic: str, action: str, answer: str | CamtunerError) -> None:
        """Queues a JSON reply (`command`, `ok`, `answer`) for publishing on the MQTT result topic beside the command
        `topic`. A string `answer` means success, and an error means failure.
        """
        result = {"command": action, "ok": isinstance(answer, str), "answer": str(answer)}
        self.results.put((f"{topic.removesuffix('command')}result", json.dumps(result)))
