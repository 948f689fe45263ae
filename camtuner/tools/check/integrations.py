"""Tests the connections to the MQTT broker and Frigate, if the configuration names them."""

from collections.abc import Sequence
from pathlib import Path

from camtuner.config.camera import CameraConfig
from camtuner.config.schema import Config
from camtuner.tools.check.frigate import check_frigate
from camtuner.tools.check.mqtt import check_mqtt


def check_integrations(
    config: Config, config_path: Path, cameras: Sequence[CameraConfig]
) -> tuple[list[str], list[str]]:
    """Connects to the MQTT broker and the Frigate server, if configured, and checks that Frigate has each of `cameras`.

    Returns a list of informational messages and a list of error messages. A connection error is not raised.
    """
    mqtt_notes, mqtt_errors = check_mqtt(config, config_path, cameras)
    frigate_notes, frigate_errors = check_frigate(config, config_path, cameras)
    return mqtt_notes + frigate_notes, mqtt_errors + frigate_errors
