"""Publishes the cameras' state to the broker and executes commands from it, on threads that never block a camera."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from paho.mqtt.client import MQTTMessage, topic_matches_sub

from camtuner.config.servers import MqttConfig
from camtuner.core.errors import as_camtuner_error
from camtuner.integrations.camera_view import CameraFleet
from camtuner.integrations.frigate.movement import FrigateMotionTracker
from camtuner.integrations.mqtt.access import Access, AccessLog
from camtuner.integrations.mqtt.commands import CommandDispatcher
from camtuner.integrations.mqtt.connection import TIMEOUT_S, BrokerError, BrokerUnreachableError, connect_to_broker
from camtuner.integrations.mqtt.messages import OFFLINE, Topics
from camtuner.integrations.mqtt.reporter import ConnectionReporter
from camtuner.integrations.mqtt.retained import RetainedMessages
from camtuner.integrations.mqtt.session import BrokerSession
from camtuner.store import Store, StoreError
from camtuner.store.mqtt_report import load_verification_request

PUBLISH_INTERVAL_S = 1.0
DENIAL_RETRY_INTERVAL_S = 5.0
VERIFICATION_INTERVAL_S = 30.0
"""The interval at which the status is republished, so that a new denial shows although no state changes."""
RETRY_DELAY_S = 2.0
MAX_RETRY_DELAY_S = 30.0
STABLE_CONNECTION_S = 30.0
"""The age at which a connection resets the retry delay."""
SHUTDOWN_TIMEOUT_S = 2.0


class MqttBridge:
    """Connects the daemon to an MQTT broker: it publishes state, executes commands and relays Frigate's messages."""

    def __init__(
        self,
        config: MqttConfig,
        password: str | None,
        store: Store,
        cameras: CameraFleet,
        movement: FrigateMotionTracker,
        page_url: str | None,
        announce: Callable[[str], None],
    ) -> None:
        self._config = config
        self._password = password
        self._topics = Topics(config)
        self._store = store
        self._cameras = cameras
        self._movement = movement
        self._stop_event = threading.Event()
        self._access_log = AccessLog()
        self._retained = RetainedMessages(self._topics, store, cameras, page_url)
        self._commands = CommandDispatcher(self._topics, store, announce)
        self._reporter = ConnectionReporter(config, store, announce)
        self._retry_delay_s = RETRY_DELAY_S
        self._verification_id: str | None = None
        self._attempted_subscriptions: set[Access] = set()
        self._has_tested_delivery = False

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Runs the MQTT bridge on a daemon thread for the duration of the `with` block.

        On exit it stops the thread, and waits up to `SHUTDOWN_TIMEOUT_S` for it.
        """
        self._reporter.report_disconnection(None)
        thread = threading.Thread(target=self._run_until_stopped, name="mqtt", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop_event.set()
            thread.join(SHUTDOWN_TIMEOUT_S)

    @property
    def _camera_names(self) -> list[str]:
        """The list of the names of the daemon's cameras. It is empty until the daemon has started."""
        return [camera.name for camera in self._cameras.cameras]

    def _run_until_stopped(self) -> None:
        """Connects to the MQTT broker and serves the connection until the bridge stops, reconnecting after any error.

        The delay doubles while the broker refuses or closes connections, since brokers ban clients that reconnect
        often. After each connection it discards the moving objects that were reported over MQTT.
        """
        wait_s = 0.0
        while not self._stop_event.wait(wait_s):
            known_access_count = len(self._access_log.disconnecting_accesses)
            try:
                self._serve_connection()
            except Exception as error:  # noqa: BLE001 (no input from the broker may terminate this thread)
                self._reporter.report_disconnection(str(as_camtuner_error(error)))
                self._reporter.report_denials(self._access_log.list_denials())
                has_found_cause = len(self._access_log.disconnecting_accesses) > known_access_count
                if has_found_cause or isinstance(error, BrokerUnreachableError):
                    wait_s = RETRY_DELAY_S
                else:
                    wait_s = self._retry_delay_s
                    self._retry_delay_s = min(2 * self._retry_delay_s, MAX_RETRY_DELAY_S)
            self._movement.clear_mqtt_objects()

    def _serve_connection(self) -> None:
        """Connects, and serves the connection until the bridge stops. Raises `BrokerError` if it fails.

        On exit it publishes the daemon as offline, and disconnects.
        """
        client = connect_to_broker(self._config, self._password, (self._topics.daemon, OFFLINE))
        try:
            self._reporter.report_connection()
            has_failed_repeatedly = self._retry_delay_s > 2 * RETRY_DELAY_S
            if not has_failed_repeatedly:  # Otherwise only a stable connection is a recovery.
                self._reporter.announce_recovery()
            self._run_session(BrokerSession(client, self._topics, self._access_log, self._handle_message))
        finally:
            client.publish(self._topics.daemon, OFFLINE, retain=client.can_retain)
            client.disconnect()

    def _run_session(self, session: BrokerSession) -> None:
        """Subscribes, handles messages, publishes state and command results, and retries denied accesses, until the
        bridge stops.
        """
        self._invalidate_broker_state()
        start_s = time.monotonic()
        next_publish_s = start_s
        next_retry_s = start_s + DENIAL_RETRY_INTERVAL_S
        next_verification_s = start_s + VERIFICATION_INTERVAL_S
        while not self._stop_event.is_set():
            now_s = time.monotonic()
            if now_s >= start_s + STABLE_CONNECTION_S:
                self._retry_delay_s = RETRY_DELAY_S
                self._reporter.announce_recovery()
            if now_s >= next_verification_s:
                if session.can_retain:
                    self._retained.invalidate_topic(self._topics.daemon)
                else:  # Home Assistant subscribes only after the discovery message, so it has missed the state.
                    self._retained.invalidate_all_topics()
                self._retry_disconnecting_accesses()
                next_verification_s = now_s + VERIFICATION_INTERVAL_S
            if now_s >= next_retry_s:
                self._retry_denied_accesses(session)
                next_retry_s = now_s + DENIAL_RETRY_INTERVAL_S
            if now_s >= next_publish_s:
                self._accept_verification_request(session)
                self._update_subscriptions(session)
                self._retained.publish_changes(session)
                next_publish_s = time.monotonic() + PUBLISH_INTERVAL_S
            while not self._commands.results.empty():
                session.publish_message(*self._commands.results.get())
            session.process_packets()
            self._reporter.report_denials(self._access_log.list_denials())
            if not session.is_awaiting_echo:
                self._reporter.report_verification(self._verification_id)
        self._retained.publish_changes(session)

    def _invalidate_broker_state(self) -> None:
        """Causes every subscription and retained message to be attempted again."""
        self._attempted_subscriptions.clear()
        self._has_tested_delivery = False
        self._retained.invalidate_all_topics()

    def _accept_verification_request(self, session: BrokerSession) -> None:
        """Repeats every access if `camtuner check` has asked for that since the previous call."""
        with suppress(StoreError):  # Each camera's worker reports it.
            verification_id = load_verification_request(self._store)
            if verification_id != self._verification_id:
                self._verification_id = verification_id
                self._retry_disconnecting_accesses()
                self._retry_denied_accesses(session)
                self._invalidate_broker_state()

    def _update_subscriptions(self, session: BrokerSession) -> None:
        """Subscribes to the command, Home Assistant, Frigate and status topics, and tests that commands arrive."""
        required_topics = (self._topics.commands, self._topics.home_assistant, *sorted(self._movement.topics))
        subscriptions = [Access("subscribe", topic) for topic in required_topics]
        subscriptions.append(Access("subscribe", self._topics.daemon, is_optional=True))
        for access in subscriptions:
            if access not in self._attempted_subscriptions:
                self._attempted_subscriptions.add(access)
                session.subscribe_to_topic(access.topic, is_optional=access.is_optional)
        if (camera_names := self._camera_names) and not self._has_tested_delivery:
            self._has_tested_delivery = True
            session.verify_command_delivery(camera_names[0])

    def _retry_denied_accesses(self, session: BrokerSession) -> None:
        """Repeats each denied access that camtuner still needs, so that its denial clears once the broker allows it."""
        result_topics = {self._topics.get_camera_topic(name, "result") for name in self._camera_names}
        for access in list(self._access_log.denial_reasons):
            if access.is_optional:
                continue
            if access.operation == "subscribe":
                self._attempted_subscriptions.discard(access)
                if access.topic == self._topics.commands:
                    self._has_tested_delivery = False
            elif access.topic in self._retained.payloads:
                self._retained.invalidate_topic(access.topic)
            elif access.topic in result_topics:
                session.publish_message(access.topic, "")  # The result itself is out of date.
            else:
                self._access_log.clear_denial(access)

    def _retry_disconnecting_accesses(self) -> None:
        """Repeats the accesses at which the broker closes the connection, until one of them still does.

        It uses a second connection without a will, so that Home Assistant's entities stay available.
        """
        accesses = self._access_log.disconnecting_accesses
        required_accesses = [access for access in accesses if not access.is_optional]
        if not required_accesses:
            return
        with suppress(BrokerError):
            client = connect_to_broker(self._config, self._password)
            try:
                session = BrokerSession(client, self._topics, AccessLog(), reply_timeout_s=TIMEOUT_S)
                for access in required_accesses:
                    accesses.append(accesses.pop(accesses.index(access)))  # If it fails, another is first next time.
                    if access.operation == "subscribe":
                        session.subscribe_to_topic(access.topic)
                    else:
                        session.publish_message(access.topic, self._retained.payloads.get(access.topic, ""))
                    accesses.remove(access)
                    self._invalidate_broker_state()
            finally:
                client.disconnect()

    def _handle_message(self, message: MQTTMessage) -> None:
        """Dispatches a received MQTT message: queues a command unless it is empty or retained, and passes Frigate's
        messages to the motion tracker.

        Home Assistant's status message causes all state to be republished.
        """
        if message.topic == self._topics.home_assistant:
            self._retained.invalidate_all_topics()
        elif message.topic == self._topics.daemon:
            if message.payload == OFFLINE.encode():  # The will of an earlier connection has arrived late.
                self._retained.invalidate_topic(self._topics.daemon)
        elif topic_matches_sub(self._topics.commands, message.topic):
            if message.payload and not message.retain:  # A retained command would run at every connection.
                action = message.payload[:40].decode(errors="replace").strip().lower()
                self._commands.enqueue_command(message.topic, action, self._camera_names)
        elif any(topic_matches_sub(topic, message.topic) for topic in self._movement.topics):
            self._movement.handle_message(message.topic, bytes(message.payload))
