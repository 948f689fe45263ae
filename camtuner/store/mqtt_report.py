"""The state of the daemon's MQTT connection, which it stores for `camtuner status` and `camtuner check`."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from camtuner.config.servers import MqttConfig
from camtuner.store import Store

REPORT_KEY = ("", "mqtt report")
VERIFICATION_REQUEST_KEY = ("", "mqtt verification request")
MAX_LISTED_TOPIC_COUNT = 6


@dataclass(frozen=True)
class Denial:
    """An `operation`, "publish" or "subscribe", that the broker denies on `topic`."""

    operation: str
    topic: str
    reason: str


@dataclass(frozen=True)
class MqttReport:
    """The state of the connection to the broker at `url`, for the topics under `prefix`."""

    url: str
    prefix: str
    is_connected: bool
    connection_error: str | None = None
    denials: tuple[Denial, ...] = ()
    verification_id: str | None = None
    """The latest request from `request_verification` that the daemon has completed."""


REPORT_ADAPTER = TypeAdapter(MqttReport)


def save_mqtt_report(store: Store, report: MqttReport) -> None:
    """Replaces the stored report."""
    store.save_learnt_state(*REPORT_KEY, REPORT_ADAPTER.dump_json(report))


def load_mqtt_report(store: Store, config: MqttConfig) -> MqttReport | None:
    """Returns the stored report, or None if there is no readable one for the `url` and `prefix` of `config`."""
    try:
        report = REPORT_ADAPTER.validate_json(store.load_learnt_state(*REPORT_KEY) or b"")
    except ValidationError:
        return None
    return report if report.url == config.url and report.prefix == config.prefix else None


def request_verification(store: Store) -> str:
    """Asks the daemon to repeat its subscriptions and retained messages, and returns the request's id."""
    verification_id = secrets.token_hex(8)
    store.save_learnt_state(*VERIFICATION_REQUEST_KEY, verification_id.encode())
    return verification_id


def load_verification_request(store: Store) -> str | None:
    """Returns the id of the latest request from `request_verification`, if there has been one."""
    data = store.load_learnt_state(*VERIFICATION_REQUEST_KEY)
    return data.decode(errors="replace") if data else None


def describe_denials(url: str, denials: Sequence[Denial]) -> list[str]:
    """Returns one message for each operation and reason in `denials`, with its topics and the remedy."""
    topics_by_cause: dict[tuple[str, str], list[str]] = {}
    for denial in denials:
        topics_by_cause.setdefault((denial.operation, denial.reason), []).append(denial.topic)
    messages = []
    for (operation, reason), topics in topics_by_cause.items():
        topic_list = ", ".join(sorted(topics)[:MAX_LISTED_TOPIC_COUNT])
        if len(topics) > MAX_LISTED_TOPIC_COUNT:
            topic_list += f" and {len(topics) - MAX_LISTED_TOPIC_COUNT} more topics"
        action = "publishing" if operation == "publish" else "subscribing"
        messages.append(
            f"The MQTT broker at {url} denies {action} to {topic_list} ({reason}). "
            "Correct its ACL or its limits: docs/reference/api.md lists the permissions that camtuner needs."
        )
    return messages
