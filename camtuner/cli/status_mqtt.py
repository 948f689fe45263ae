"""The MQTT part of `camtuner status`."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from camtuner.config.servers import MqttConfig
from camtuner.store import Store
from camtuner.store.mqtt_report import MqttReport, describe_denials, load_mqtt_report


@dataclass(frozen=True)
class MqttStatus:
    """The daemon's latest MQTT report. That is None if MQTT is not configured, or if the daemon has stored none."""

    report: MqttReport | None
    is_daemon_running: bool

    @classmethod
    def from_store(cls, config: MqttConfig | None, store: Store | None, *, is_daemon_running: bool) -> Self:
        """Loads the report for the broker in `config`."""
        return cls(load_mqtt_report(store, config) if config and store else None, is_daemon_running)

    def list_errors(self) -> list[str]:
        """Returns an error while the broker denies the running daemon a topic, which takes the user's action to end."""
        has_denials = self.is_daemon_running and self.report and self.report.denials
        return ["MQTT: the broker denies access to topics"] if has_denials else []

    def list_lines(self) -> list[str]:
        """Returns the lines of the text output."""
        if not self.report:
            return []
        denial_messages = describe_denials(self.report.url, self.report.denials)
        if not self.is_daemon_running:
            return [f"When it last ran: {message}" for message in denial_messages]
        if self.report.connection_error:
            return [self.report.connection_error, *denial_messages]
        if self.report.is_connected and not denial_messages:
            return [f"It is connected to the MQTT broker at {self.report.url}."]
        return denial_messages

    def serialize_report(self) -> dict[str, Any] | None:
        """Returns the `mqtt` field of `--json`."""
        if not self.report:
            return None
        return {
            "url": self.report.url,
            "connected": self.is_daemon_running and self.report.is_connected,
            "error": self.report.connection_error if self.is_daemon_running else None,
            "denied": [asdict(denial) for denial in self.report.denials],
        }
