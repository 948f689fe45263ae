"""Tests that the MQTT broker accepts the login, and allows each topic that the daemon uses.

It must not alter what Home Assistant shows, so it retains nothing, and first uses the topics of a camera that does not
exist. Only where the broker denies those, as an ACL that names each camera does, do the real topics decide. A running
daemon tests its retained topics itself.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.camera import CameraConfig
from camtuner.config.schema import Config
from camtuner.config.secrets import read_login_password
from camtuner.config.servers import MqttConfig
from camtuner.core.errors import CamtunerError
from camtuner.integrations.frigate.movement import FrigateMotionTracker
from camtuner.integrations.frigate.setup import fetch_frigate_setup
from camtuner.integrations.mqtt.access import Access, AccessLog
from camtuner.integrations.mqtt.connection import TIMEOUT_S, connect_to_broker
from camtuner.integrations.mqtt.messages import Topics, create_discovery_payload
from camtuner.integrations.mqtt.session import BrokerSession, ConnectionClosedError
from camtuner.store import Store, StoreError
from camtuner.store.mqtt_report import Denial, describe_denials, load_mqtt_report, request_verification

DAEMON_TIMEOUT_S = 10.0
DAEMON_POLL_INTERVAL_S = 0.1
MAX_UNEXPLAINED_DISCONNECTION_COUNT = 3


def check_mqtt(config: Config, config_path: Path, cameras: Sequence[CameraConfig]) -> tuple[list[str], list[str]]:
    """Tests the MQTT broker, if configured, for `cameras`.

    Returns a list of informational messages and a list of error messages. A connection error is not raised.
    """
    if not config.mqtt:
        return [], []
    frigate_topics = _fetch_frigate_topics(config, config_path)
    daemon_denials = _request_daemon_denials(config.mqtt, config.state_dir)
    try:
        password = read_login_password(config.mqtt, "`mqtt`", config_path)
        probe = AccessProbe(config.mqtt, password, [camera.name for camera in cameras], config.page_url)
        probe_denials = probe.find_denials(frigate_topics, is_daemon_connected=daemon_denials is not None)
    except CamtunerError as error:
        return [], [str(error)]
    denials = {(denial.operation, denial.topic): denial for denial in (*(daemon_denials or ()), *probe_denials)}
    if denials:
        return [], describe_denials(config.mqtt.url, list(denials.values()))
    notes = [f"The MQTT broker at {config.mqtt.url} answers."]
    if frigate_topics and not probe.received_topics & frigate_topics:
        notes.append(
            "The MQTT broker delivers no message from Frigate, although Frigate retains its availability there. Check "
            f"that Frigate uses this broker, and that the ACL lets this user read {', '.join(sorted(frigate_topics))}."
        )
    return notes, []


class AccessProbe:
    """Attempts the daemon's accesses on connections of its own."""

    def __init__(self, config: MqttConfig, password: str | None, camera_names: list[str], page_url: str | None) -> None:
        self._config = config
        self._password = password
        self._camera_names = camera_names
        self._page_url = page_url
        self._topics = Topics(config)
        self._access_log = AccessLog()
        self._placeholder_name = f"check_{secrets.token_hex(4)}"
        self.received_topics: set[str] = set()

    def find_denials(self, frigate_topics: set[str], *, is_daemon_connected: bool) -> list[Denial]:
        """Returns the denials on real topics. With `is_daemon_connected`, it publishes to no retained topic."""

        def attempt_accesses(session: BrokerSession) -> None:
            for topic in (self._topics.commands, self._topics.home_assistant, *sorted(frigate_topics)):
                session.subscribe_to_topic(topic)
            for topic in placeholder_topics:
                session.publish_message(topic, "")
            if not is_daemon_connected:
                session.verify_command_delivery(self._camera_names[0])
                session.publish_message(self._topics.daemon, "")  # Home Assistant ignores an empty availability.
            session.wait_for_echoes()
            for camera_name in self._camera_names:
                self._attempt_camera_topics(session, camera_name, is_daemon_connected=is_daemon_connected)
            session.wait_for_echoes()

        placeholder_topics = self._list_published_topics(self._placeholder_name)
        self._run_with_reconnection(attempt_accesses)
        return [denial for denial in self._access_log.list_denials() if denial.topic not in placeholder_topics]

    def _list_published_topics(self, camera_name: str) -> tuple[str, ...]:
        """Returns the camera's discovery, state, availability and result topics, in that order."""
        return *self._topics.get_retained_topics(camera_name), self._topics.get_camera_topic(camera_name, "result")

    def _attempt_camera_topics(self, session: BrokerSession, camera_name: str, *, is_daemon_connected: bool) -> None:
        """Publishes to each of the camera's topics whose placeholder equivalent is denied."""
        retained_topics = self._topics.get_retained_topics(camera_name)
        discovery_topic = retained_topics[0]
        # Any other payload on this topic could remove the device from Home Assistant.
        discovery_payload = create_discovery_payload(camera_name, None, self._topics, self._page_url)
        if not is_daemon_connected:
            session.check_packet_size(discovery_topic, discovery_payload)
        placeholder_topics = self._list_published_topics(self._placeholder_name)
        for topic, placeholder_topic in zip(self._list_published_topics(camera_name), placeholder_topics, strict=True):
            is_placeholder_denied = Access("publish", placeholder_topic) in self._access_log.denial_reasons
            if is_placeholder_denied and not (is_daemon_connected and topic in retained_topics):
                session.publish_message(topic, discovery_payload if topic == discovery_topic else "")

    def _run_with_reconnection(self, attempt_accesses: Callable[[BrokerSession], None]) -> None:
        """Calls `attempt_accesses` on a new connection until it completes.

        The access log makes each session skip the accesses that have closed earlier ones. Raises `BrokerError` if the
        broker keeps closing connections for another reason.
        """
        disconnection_count = 0
        while True:
            client = connect_to_broker(self._config, self._password)
            session = BrokerSession(
                client,
                self._topics,
                self._access_log,
                lambda message: self.received_topics.add(message.topic),
                TIMEOUT_S,
            )
            try:
                attempt_accesses(session)
            except ConnectionClosedError:
                disconnection_count += 1
                explained_count = 2 * len(self._access_log.disconnecting_accesses)
                if disconnection_count - explained_count >= MAX_UNEXPLAINED_DISCONNECTION_COUNT:
                    raise
            else:
                return
            finally:
                client.disconnect()


def _fetch_frigate_topics(config: Config, config_path: Path) -> set[str]:
    """Returns the filters of Frigate's topics that the daemon subscribes to. It is empty if Frigate is unavailable."""
    tracker = FrigateMotionTracker()
    if config.frigate:
        with suppress(CamtunerError):  # The check of Frigate reports it.
            password = read_login_password(config.frigate, "`frigate`", config_path)
            with closing(FrigateApi(config.frigate, password)) as api:
                tracker.topic_prefix = fetch_frigate_setup(api).topic_prefix
    return tracker.topics


def _request_daemon_denials(config: MqttConfig, state_dir: Path) -> tuple[Denial, ...] | None:
    """Has the daemon repeat its accesses, and returns its denials. Returns None if no daemon is connected.

    After `DAEMON_TIMEOUT_S` it returns the denials that the daemon last reported.
    """
    with suppress(StoreError):
        if not Store.has_state_files(state_dir):
            return None
        with closing(Store(state_dir)) as store:
            report = load_mqtt_report(store, config)
            if not (report and report.is_connected and store.directory.is_in_use()):
                return None
            verification_id = request_verification(store)
            deadline_s = time.monotonic() + DAEMON_TIMEOUT_S
            while report.verification_id != verification_id and time.monotonic() < deadline_s:
                time.sleep(DAEMON_POLL_INTERVAL_S)
                report = load_mqtt_report(store, config) or report
            return report.denials
    return None
