"""A real mosquitto broker on a free port, without persistence, and a client that records the messages it receives."""

import getpass
import json
import signal
import subprocess
from contextlib import contextmanager

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from camtuner.core.http_server import find_free_port
from tests.support import PASSWORD, require_program, wait_until


class Mosquitto:
    """A context manager that runs the broker. `extra_config_lines` are added to its configuration file."""

    def __init__(self, directory, *extra_config_lines, acl=None):
        """Chooses a free port, and writes the broker's password file and configuration to `directory`. It does not
        start the broker. `acl` has the rules for camtuner's user, as for `write_acl`.
        """
        self._config_path = directory / "mosquitto.conf"
        self.port = find_free_port()
        password_path = directory / "logins"
        password_command = [require_program("mosquitto_passwd"), "-c", "-b", password_path, "home", PASSWORD]
        subprocess.run(password_command, check=True, capture_output=True)
        listener_command = [require_program("mosquitto_passwd"), "-b", password_path, "listener", PASSWORD]
        subprocess.run(listener_command, check=True, capture_output=True)
        self._acl_path = directory / "acl"
        self.write_acl(acl or ["readwrite #"])
        config_lines = [
            f"user {getpass.getuser()}",
            f"acl_file {self._acl_path}",
            f"password_file {password_path}",
            f"listener {self.port} 127.0.0.1",
            *extra_config_lines,
            "log_type information",
            "connection_messages false",
        ]
        self._config_path.write_text("\n".join(config_lines) + "\n")
        self.section = {"url": f"mqtt://127.0.0.1:{self.port}", "username": "home", "password_env": "GATE_PASSWORD"}
        """The `mqtt` section with which camtuner's configuration connects to this broker."""

    def __enter__(self):
        """Starts mosquitto, waits until it logs that it is running, and returns `self`."""
        command = [require_program("mosquitto"), "-c", self._config_path]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert any("running" in line for line in self.process.stderr)
        return self

    def __exit__(self, *_):
        """Kills the broker process, and waits for it to exit."""
        self.process.kill()
        self.process.communicate()

    def write_acl(self, rules):
        """Writes the ACL file. Each of `rules`, such as "read a/#", applies only to camtuner's user."""
        lines = ["user listener", "topic readwrite #", "user home", *(f"topic {rule}" for rule in rules)]
        self._acl_path.write_text("\n".join(lines) + "\n")

    def reload_acl(self, rules):
        """Replaces the rules of the running broker, and waits until it reloads them. Clients stay connected."""
        self.write_acl(rules)
        self.process.send_signal(signal.SIGHUP)
        assert any("Reloading" in line for line in self.process.stderr)

    @contextmanager
    def connect_listener(self):
        """Yields a connected `Listener` that is subscribed to every topic."""
        listener = Listener()
        listener.username_pw_set("listener", PASSWORD)
        listener.connect("127.0.0.1", self.port)
        listener.subscribe("#")
        listener.loop_start()
        try:
            yield listener
        finally:
            listener.disconnect()
            listener.loop_stop()


class Listener(Client):
    """An MQTT client that records the latest payload of each topic."""

    def __init__(self):
        """Creates an unconnected MQTT client that records each topic's latest payload."""
        super().__init__(CallbackAPIVersion.VERSION2)
        self.payloads_by_topic = {}
        """The latest payload of each topic, as text."""
        self.messages = []
        """The topic and payload of every message, in order."""
        self.on_message = self._record_message

    def wait_for_json(self, topic, **expected_fields):
        """Waits until the latest payload of `topic` is a JSON object with `expected_fields`, and returns it."""

        def get_matching_message():
            """Returns the topic's latest payload, parsed from JSON, if it is not empty and has `expected_fields`.
            Otherwise returns None.
            """
            message = json.loads(self.payloads_by_topic.get(topic) or "{}")
            if message and all(message[key] == value for key, value in expected_fields.items()):
                return message
            return None

        return wait_until(get_matching_message)

    def _record_message(self, _client, _user_data, message):
        """Stores an MQTT message's payload, as text, under its topic in `payloads_by_topic`."""
        self.messages.append((message.topic, message.payload.decode()))
        self.payloads_by_topic[message.topic] = message.payload.decode()
