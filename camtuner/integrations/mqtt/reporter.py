"""Reports the state of the daemon's MQTT connection: in the log when it changes, and in the store."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from camtuner.config.servers import MqttConfig
from camtuner.store import Store, StoreError
from camtuner.store.mqtt_report import Denial, MqttReport, describe_denials, save_mqtt_report


class ConnectionReporter:
    """Announces each error once, and its end. It writes to the store only if the report has changed."""

    def __init__(self, config: MqttConfig, store: Store, announce: Callable[[str], None]) -> None:
        self._store = store
        self._announce = announce
        self._report = MqttReport(config.url, config.prefix, is_connected=False)
        self._saved_report: MqttReport | None = None
        self._announced_error: str | None = None

    def report_disconnection(self, error_message: str | None) -> None:
        """Reports that there is no connection. `error_message` is None at the daemon's start and end."""
        if error_message and error_message != self._announced_error:
            self._announced_error = error_message
            self._announce(f"{error_message} Tuning goes on meanwhile.")
        self._update_report(replace(self._report, is_connected=False, connection_error=error_message))

    def report_connection(self) -> None:
        """Reports that the broker has accepted a connection."""
        self._update_report(replace(self._report, is_connected=True, connection_error=None))

    def announce_recovery(self) -> None:
        """Announces the end of the latest connection error, if there is one."""
        if self._announced_error:
            self._announced_error = None
            self._announce(f"The MQTT broker at {self._report.url} answers now.")

    def report_denials(self, denials: tuple[Denial, ...]) -> None:
        """Reports the present `denials`."""
        new_denials = [denial for denial in denials if denial not in self._report.denials]
        for message in describe_denials(self._report.url, new_denials):
            self._announce(message)
        if self._report.denials and not denials:
            self._announce(f"The MQTT broker at {self._report.url} allows every topic now.")
        self._update_report(replace(self._report, denials=denials))

    def report_verification(self, verification_id: str | None) -> None:
        """Reports that the denials reflect the request `verification_id`."""
        self._update_report(replace(self._report, verification_id=verification_id))

    def _update_report(self, report: MqttReport) -> None:
        self._report = report
        if report != self._saved_report:
            with suppress(StoreError):  # Each camera's worker reports it, and the next update tries again.
                save_mqtt_report(self._store, report)
                self._saved_report = report
