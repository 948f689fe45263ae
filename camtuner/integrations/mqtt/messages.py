"""Defines the MQTT topics and their payloads. A camera's raw name appears only as a JSON value, never in a topic."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from camtuner.config.servers import MqttConfig
from camtuner.core.identifiers import to_safe_id
from camtuner.integrations.camera_view import CameraView

ONLINE = "online"
OFFLINE = "offline"
MAX_STATE_LENGTH = 255
"""The maximum length of a sensor's state that Home Assistant accepts, in characters."""
ORIGIN = {"name": "camtuner", "sw_version": version("camtuner")}


@dataclass(frozen=True)
class Topics:
    """Builds the MQTT topic names from the prefixes in `config`."""

    config: MqttConfig

    @property
    def daemon(self) -> str:
        """The topic on which the daemon publishes whether it is online."""
        return f"{self.config.prefix}/status"

    @property
    def home_assistant(self) -> str:
        """The topic on which Home Assistant announces that it has started or stopped."""
        return f"{self.config.discovery_prefix}/status"

    @property
    def commands(self) -> str:
        """The topic filter that matches every camera's command topic."""
        return f"{self.config.prefix}/+/command"

    def get_camera_topic(self, camera_name: str, suffix: str) -> str:
        """Returns the topic of one camera that ends in `suffix`, such as "state" or "command"."""
        return f"{self.config.prefix}/{to_safe_id(camera_name)}/{suffix}"

    def get_device_id(self, camera_name: str) -> str:
        """Returns the identifier of the camera's device in Home Assistant."""
        return f"{to_safe_id(self.config.prefix)}_{to_safe_id(camera_name)}"

    def get_retained_topics(self, camera_name: str) -> tuple[str, str, str]:
        """Returns the camera's discovery, state and availability topics, in that order."""
        discovery_topic = f"{self.config.discovery_prefix}/device/{self.get_device_id(camera_name)}/config"
        return (
            discovery_topic,
            self.get_camera_topic(camera_name, "state"),
            self.get_camera_topic(camera_name, "availability"),
        )


def create_retained_messages(view: CameraView, topics: Topics, page_url: str | None) -> dict[str, str]:
    """Returns the payloads of one camera's discovery, state and availability messages, by topic."""
    device = view.live_status.device
    payloads = (
        create_discovery_payload(view.name, device.model if device else None, topics, page_url),
        json.dumps(view.get_state_fields()),
        OFFLINE if view.camera_state.is_failing else ONLINE,
    )
    return dict(zip(topics.get_retained_topics(view.name), payloads, strict=True))


def create_discovery_payload(camera_name: str, model: str | None, topics: Topics, page_url: str | None) -> str:
    """Returns the Home Assistant discovery message that defines one camera's device and all its entities."""
    command_topic = topics.get_camera_topic(camera_name, "command")
    device_id = topics.get_device_id(camera_name)
    daemon_availability = {"topic": topics.daemon}

    def create_text_sensor(field: str) -> dict[str, str]:
        """Returns the Home Assistant discovery dict of a sensor that displays `field` of the state message, truncated
        to `MAX_STATE_LENGTH`.
        """
        return {"platform": "sensor", "value_template": f"{{{{ value_json.{field}[:{MAX_STATE_LENGTH}] }}}}"}

    def create_switch(is_on_expression: str, on_command: str, off_command: str) -> dict[str, str]:
        """Returns the Home Assistant discovery dict of a switch that sends `on_command` or `off_command`, and is on
        while the Jinja `is_on_expression` is true.
        """
        return {
            "platform": "switch",
            "command_topic": command_topic,
            "payload_on": on_command,
            "payload_off": off_command,
            "value_template": f"{{{{ '{on_command}' if {is_on_expression} else '{off_command}' }}}}",
        }

    # Only the entities that are read from the camera become unavailable with it. The others must remain available,
    # to explain the failure or to restore the settings.
    camera_availability = {
        "availability": [daemon_availability, {"topic": topics.get_camera_topic(camera_name, "availability")}],
        "availability_mode": "all",
    }
    entities: dict[str, dict[str, Any]] = {
        "State": create_text_sensor("label"),
        "Summary": create_text_sensor("headline"),
        "Reason": create_text_sensor("reason") | {"entity_category": "diagnostic"},
        "Estimated gain": {
            "platform": "sensor",
            "state_class": "measurement",
            "value_template": "{{ value_json.estimated_gain_points }}",
            "unit_of_measurement": "points",
            **camera_availability,
        },
        "Settings": create_text_sensor("settings_text") | camera_availability,
        "Problem": {
            "platform": "binary_sensor",
            "device_class": "problem",
            "value_template": "{{ 'ON' if value_json.failing else 'OFF' }}",
        },
        "Tune": create_switch("value_json.mode == 'tune'", "tune", "observe"),
        "Pause": create_switch("value_json.paused", "pause", "resume"),
        "Restore": {"platform": "button", "command_topic": command_topic, "payload_press": "restore"},
    }
    components = {}
    for name, entity in entities.items():
        key = name.lower().replace(" ", "_")
        defaults = {"name": name, "unique_id": f"{device_id}_{key}", "availability": [daemon_availability]}
        components[key] = defaults | entity

    optional_fields = {"model": model, "configuration_url": page_url}
    known_fields = {key: value for key, value in optional_fields.items() if value}
    message = {
        "device": {"identifiers": [device_id], "name": f"{camera_name} tuning"} | known_fields,
        "origin": ORIGIN,
        "state_topic": topics.get_camera_topic(camera_name, "state"),
        "components": components,
    }
    return json.dumps(message)
