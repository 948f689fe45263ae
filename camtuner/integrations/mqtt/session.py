"""Subscribes and publishes on one connection, and detects each way in which a broker denies that.

A broker may answer with a failure code, close the connection, or discard the message silently. Only one request is
outstanding at a time, so that a closed connection identifies its topic. Where the protocol has no reason code for a
publication, the session subscribes to the topic and expects its own message back: the echo.
"""

import time
from collections.abc import Callable

from paho.mqtt.client import DisconnectFlags, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from camtuner.integrations.mqtt.access import Access, AccessLog
from camtuner.integrations.mqtt.connection import KEEPALIVE_S, LOOP_TIMEOUT_S, BrokerClient, BrokerError
from camtuner.integrations.mqtt.messages import Topics

ECHO_TIMEOUT_S = 2.0
MAX_PUBLISH_OVERHEAD_BYTES = 10
"""The size of a PUBLISH packet without its topic and payload, at most."""
SESSION_TAKEN_OVER_CODE = 142
NO_ECHO_REASON = "the message does not come back; this broker gives no reason, so the user needs read access too"
NO_DELIVERY_REASON = "it accepts a test message, and does not deliver it"


class ConnectionClosedError(BrokerError):
    """Raised if the broker closes an established connection."""


class BrokerSession:
    """Runs the network loop of a connected `client` on the calling thread, and records denials in `access_log`.

    Each method raises `BrokerError` if the connection closes, or if a request has no reply within `reply_timeout_s`.
    """

    def __init__(
        self,
        client: BrokerClient,
        topics: Topics,
        access_log: AccessLog,
        handle_message: Callable[[MQTTMessage], None] = lambda _message: None,
        reply_timeout_s: float = KEEPALIVE_S,
    ) -> None:
        self._client = client
        self._topics = topics
        self._access_log = access_log
        self._handle_message = handle_message
        self._reply_timeout_s = reply_timeout_s
        self._subscribed_topics: set[str] = set()
        self._reply_codes: dict[int, ReasonCode | None] = {}
        self._expected_echoes: dict[str, tuple[Access, float]] = {}
        """The access that an echo confirms and the echo's monotonic deadline, by topic."""
        self._message_count = 0
        self._disconnect_code: ReasonCode | None = None
        client.on_message = lambda _client, _data, message: self._receive_message(message)
        client.on_subscribe = lambda _client, _data, packet_id, codes, _: self._record_reply(packet_id, codes[0])
        client.on_unsubscribe = lambda _client, _data, packet_id, _codes, _: self._record_reply(packet_id, None)
        client.on_publish = lambda _client, _data, packet_id, code, _: self._record_reply(packet_id, code)
        client.on_disconnect = lambda _client, _data, flags, code, _: self._record_disconnect(flags, code)

    @property
    def can_retain(self) -> bool:
        """Whether the broker supports retained messages."""
        return self._client.can_retain

    @property
    def is_awaiting_echo(self) -> bool:
        """Whether the result of an access is still unknown."""
        return bool(self._expected_echoes)

    def subscribe_to_topic(self, topic: str, *, is_optional: bool = False) -> bool:
        """Subscribes to the filter `topic` unless the session already has, and returns whether it is granted."""
        access = Access("subscribe", topic, is_optional)
        if topic in self._subscribed_topics:
            return True
        if self._access_log.should_skip(access):
            return False
        # This option shows whether a live command was published as retained. MQTT 3.1.1 has no equivalent.
        needs_retain_flag = self._client.is_version_5 and topic == self._topics.commands
        options = SubscribeOptions(retainAsPublished=True) if needs_retain_flag else None
        _, packet_id = self._client.subscribe(topic, options=options)
        is_granted = self._wait_for_grant(access, packet_id)
        if is_granted:
            self._subscribed_topics.add(topic)
            has_failed_delivery = NO_DELIVERY_REASON in self._access_log.denial_reasons.get(access, "")
            if not has_failed_delivery:  # The broker granted that subscription too.
                self._access_log.clear_denial(access)
        return is_granted

    def publish_message(self, topic: str, payload: str, *, retain: bool = False) -> None:
        """Publishes `payload`. The result is in the access log on return, or once its echo has arrived or timed out."""
        access = Access("publish", topic)
        if self._access_log.should_skip(access) or not self.check_packet_size(topic, payload):
            return
        needs_echo = not self._client.has_publish_reason_codes and self.subscribe_to_topic(topic, is_optional=True)
        if needs_echo:
            self._expect_echo(topic, access)
        if self._send_message(access, payload, retain=retain) and not needs_echo:
            self._access_log.clear_denial(access)

    def check_packet_size(self, topic: str, payload: str) -> bool:
        """Returns whether the message is within the broker's maximum packet size, and records a denial if not."""
        size = len(topic.encode()) + len(payload.encode()) + MAX_PUBLISH_OVERHEAD_BYTES
        max_size = self._client.max_packet_size
        if max_size is None or size <= max_size:
            return True
        reason = f"the message has {size} bytes, and the broker's maximum packet size is {max_size}"
        self._access_log.denial_reasons[Access("publish", topic)] = reason
        return False

    def verify_command_delivery(self, camera_name: str) -> None:
        """Publishes an empty command, which a daemon ignores, and expects its echo.

        mosquitto grants a subscription that its ACL denies, and then delivers nothing. The test is conclusive only if
        the broker confirms that it has accepted the message, which the user need not be allowed to publish.
        """
        if self._topics.commands not in self._subscribed_topics:
            return
        topic = self._topics.get_camera_topic(camera_name, "command")
        access = Access("publish", topic, is_optional=True)
        subscription = Access("subscribe", self._topics.commands)
        self._expect_echo(topic, subscription)
        is_testable = self._client.has_publish_reason_codes and not self._access_log.should_skip(access)
        if not (is_testable and self._send_message(access, "", retain=False)):
            self._expected_echoes.pop(topic, None)
            self._access_log.clear_denial(subscription)

    def process_packets(self) -> None:
        """Runs one iteration of the network loop, and records each echo that has timed out as a denial."""
        previous_message_count = self._message_count
        self._run_loop_iteration(None)
        if self._message_count != previous_message_count:  # An echo may be queued behind this message.
            return
        for topic, (access, deadline_s) in list(self._expected_echoes.items()):
            if time.monotonic() >= deadline_s:
                del self._expected_echoes[topic]
                reason = NO_ECHO_REASON if access.operation == "publish" else NO_DELIVERY_REASON
                dot_hint = "; RabbitMQ does not support a dot in a prefix" if "." in topic else ""
                self._access_log.denial_reasons[access] = reason + dot_hint

    def wait_for_echoes(self) -> None:
        """Runs the network loop until each expected echo has arrived or timed out."""
        deadline_s = time.monotonic() + self._reply_timeout_s
        while self._expected_echoes and time.monotonic() < deadline_s:
            self.process_packets()

    def _expect_echo(self, topic: str, access: Access) -> None:
        self._expected_echoes.setdefault(topic, (access, time.monotonic() + ECHO_TIMEOUT_S))

    def _send_message(self, access: Access, payload: str, *, retain: bool) -> bool:
        """Publishes `payload`, waits until the broker has processed it, and returns False if it reports a denial."""
        qos = 1 if self._client.has_publish_reason_codes else 0
        packet_id: int | None = self._client.publish(access.topic, payload, qos, retain and self.can_retain).mid
        if qos == 0:
            # QoS 0 has no reply. An UNSUBSCRIBE from an unused filter has one, and changes nothing.
            _, packet_id = self._client.unsubscribe(f"{self._topics.config.prefix}/unused")
        return self._wait_for_grant(access, packet_id)

    def _wait_for_grant(self, access: Access, packet_id: int | None) -> bool:
        """Waits for the reply to `packet_id`. Returns False, and records the denial, if it has a failure code."""
        deadline_s = time.monotonic() + self._reply_timeout_s
        while packet_id is None or packet_id not in self._reply_codes:
            if time.monotonic() >= deadline_s:
                raise BrokerError(
                    f"The MQTT broker at {self._topics.config.url} does not reply within {self._reply_timeout_s:g} s. "
                    "Check its load and the network."
                )
            self._run_loop_iteration(access)
        code = self._reply_codes[packet_id]
        self._reply_codes.clear()
        self._access_log.record_reply(access)
        if code is not None and code.is_failure:
            self._access_log.denial_reasons[access] = str(code)
            return False
        return True

    def _run_loop_iteration(self, pending_access: Access | None) -> None:
        """Raises `ConnectionClosedError` if the connection has closed, which it attributes to `pending_access`."""
        if not self._client.loop(LOOP_TIMEOUT_S) and self._client.socket():
            return
        code = self._disconnect_code
        remedy = "Check that it is running."
        if code is not None and code.value == SESSION_TAKEN_OVER_CODE:
            remedy = "Give each daemon its own `prefix` and `client_id`."
        elif pending_access:
            self._access_log.record_disconnection(pending_access, None if code is None else str(code))
        reason_suffix = "" if code is None else f" ({code})"
        raise ConnectionClosedError(
            f"The MQTT broker at {self._topics.config.url} closed the connection{reason_suffix}. {remedy}"
        )

    def _receive_message(self, message: MQTTMessage) -> None:
        """Passes `message` to the handler. A live message on a topic with an expected echo confirms that access."""
        self._message_count += 1
        if not message.retain and message.topic in self._expected_echoes:
            access, _ = self._expected_echoes.pop(message.topic)
            self._access_log.clear_denial(access)
        self._handle_message(message)

    def _record_reply(self, packet_id: int, code: ReasonCode | None) -> None:
        self._reply_codes[packet_id] = code

    def _record_disconnect(self, flags: DisconnectFlags, code: ReasonCode) -> None:
        if flags.is_disconnect_packet_from_server and code.is_failure:
            self._disconnect_code = code
