"""Opens a connection to the MQTT broker, and translates failures into error messages with a remedy."""

import hashlib
import secrets
import socket
import ssl
import struct
import time
from contextlib import suppress
from urllib.parse import urlsplit

from paho.mqtt import MQTTException
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from camtuner.cameras.connection import describe_root_cause, fetch_certificate_fingerprint
from camtuner.config.servers import MqttConfig
from camtuner.core.errors import CamtunerError
from camtuner.core.tls import create_client_context, describe_tls_failure

TIMEOUT_S = 5.0
KEEPALIVE_S = 30
LOOP_TIMEOUT_S = 0.1
"""The maximum time for which one iteration of the client's network loop blocks."""
MAX_PORTABLE_CLIENT_ID_LENGTH = 23
"""The length of the longest client id that every broker must accept."""

# MQTT 5 reason codes of a CONNACK. paho converts the return codes of 3.1.1 to these.
UNSUPPORTED_VERSION_CODE = 132
INVALID_CLIENT_ID_CODE = 133
BAD_LOGIN_CODE = 134
NOT_AUTHORIZED_CODE = 135
RETAIN_UNSUPPORTED_CODE = 154
VERSION_FALLBACK_CODES = (128, 129, 130, UNSUPPORTED_VERSION_CODE, INVALID_CLIENT_ID_CODE)
"""The codes with which a broker may reject a CONNECT packet of a version that it cannot parse."""


class BrokerError(CamtunerError):
    """Raised if the MQTT broker is unreachable or untrusted, rejects the login, or closes the connection."""


class BrokerUnreachableError(BrokerError):
    """Raised if no connection to the broker's port can be opened."""


class BrokerClient(Client):
    """A client for one connection. It records the broker's CONNACK, and the limits that this states."""

    def __init__(self, client_id: str, version: MQTTProtocolVersion, *, can_retain: bool) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False)
        self.is_version_5 = version == MQTTProtocolVersion.MQTTv5
        self.can_retain = can_retain
        self.connack_code: ReasonCode | None = None
        self.has_publish_reason_codes = False
        """Whether the broker states in a PUBACK that it denies a message. That takes MQTT 5 and QoS 1."""
        self.max_packet_size: int | None = None
        self.on_connect = lambda _client, _data, _flags, code, properties: self._record_connack(code, properties)

    def _record_connack(self, code: ReasonCode, properties: Properties | None) -> None:
        self.connack_code = code
        self.can_retain &= bool(getattr(properties, "RetainAvailable", True))
        self.has_publish_reason_codes = self.is_version_5 and getattr(properties, "MaximumQoS", 1) > 0
        self.max_packet_size = getattr(properties, "MaximumPacketSize", None)


def connect_to_broker(config: MqttConfig, password: str | None, will: tuple[str, str] | None = None) -> BrokerClient:
    """Returns a client that is connected and logged in to the broker, or raises `BrokerError`.

    It tries MQTT 5 and then 3.1.1. `will` is the topic and payload of the last-will message, which is retained if the
    broker supports that. A connection with a `will` is the daemon's: its client id is constant, so that it replaces a
    half-open predecessor. Any other has a random id, and so never displaces the daemon.
    """
    client = _negotiate_connection(config, password, will)
    if client.is_version_5:
        return client
    # A broker that is starting or stalled fails the first attempts, like one without MQTT 5 or retained messages.
    # It answers now, so a second negotiation shows what it supports.
    client.disconnect()
    return _negotiate_connection(config, password, will)


def _negotiate_connection(config: MqttConfig, password: str | None, will: tuple[str, str] | None) -> BrokerClient:
    """Returns a client with the first protocol version and retain flag of `will` that the broker accepts."""
    client_id = _get_daemon_client_id(config) if will else _create_temporary_client_id(config)
    for version in (MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311):
        for can_retain in (True, False):
            client = BrokerClient(client_id, version, can_retain=can_retain)
            client.username_pw_set(config.username, password)
            if will:
                client.will_set(*will, retain=can_retain)
            _send_connect_packet(client, config)
            code = client.connack_code
            if code is not None and not code.is_failure:
                return client
            client.disconnect()
            # MQTT 3.1.1 has no code for a retained will that is unsupported: the broker closes the connection.
            may_lack_retain = not client.is_version_5 if code is None else code.value == RETAIN_UNSUPPORTED_CODE
            if not (will and may_lack_retain):
                break
        if code is not None and code.value not in VERSION_FALLBACK_CODES:
            break
    rejection = _describe_rejection(code, config, client_id if will else None)
    raise BrokerError(f"The MQTT broker at {config.url} {rejection}")


def _get_daemon_client_id(config: MqttConfig) -> str:
    """Returns `client_id`, or a default within the 23 letters and digits that every broker must accept."""
    digest = hashlib.sha256(f"{socket.gethostname()}/{config.prefix}".encode()).hexdigest()
    return config.client_id or f"camtuner{digest[:12]}"


def _create_temporary_client_id(config: MqttConfig) -> str:
    """Returns a random client id that differs from `client_id`, and exceeds the portable length only if that does.

    It starts with as much of `client_id` as possible, since a broker may require a prefix.
    """
    prefix = config.client_id or "camtuner"
    if len(prefix) > MAX_PORTABLE_CLIENT_ID_LENGTH:
        return prefix + secrets.token_hex(3)
    while True:
        untruncated_id = prefix[: MAX_PORTABLE_CLIENT_ID_LENGTH - 1] + secrets.token_hex(3)
        client_id = untruncated_id[:MAX_PORTABLE_CLIENT_ID_LENGTH]
        if client_id != config.client_id:
            return client_id


def _send_connect_packet(client: BrokerClient, config: MqttConfig) -> None:
    """Opens the socket, sends CONNECT, and waits up to `TIMEOUT_S` for the CONNACK, which `client` records."""
    address = urlsplit(config.url)
    broker = f"The MQTT broker at {config.url}"
    client.connect_timeout = TIMEOUT_S
    try:
        if address.scheme == "mqtts":
            client.tls_set_context(_create_tls_context(config))
        client.connect(address.hostname or "", address.port or 0, KEEPALIVE_S)
    except ssl.SSLCertVerificationError as error:
        raise BrokerError(
            f"{broker} is not trusted ({describe_tls_failure(error)}). Under `mqtt`, set `ca_file`; or, if this is "
            f"its own fingerprint, `certificate_sha256: {fetch_certificate_fingerprint(config.url, TIMEOUT_S)}`."
        ) from None
    except ssl.SSLError as error:
        raise BrokerError(
            f"{broker} fails the TLS handshake ({describe_tls_failure(error)}). Check that this port uses TLS, and "
            "whether it requires a `client_certificate`."
        ) from None
    except (OSError, UnicodeError) as error:
        raise BrokerUnreachableError(
            f"{broker} cannot be reached ({describe_root_cause(error)}). Start it, or correct the scheme, host or port."
        ) from None
    if isinstance(connection := client.socket(), socket.socket):
        # Nagle's algorithm would delay each request that follows an unacknowledged QoS 0 message.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    deadline_s = time.monotonic() + TIMEOUT_S
    with suppress(LookupError, ValueError, struct.error, MQTTException):  # The reply is of another protocol or version.
        while client.connack_code is None and time.monotonic() < deadline_s and not client.loop(LOOP_TIMEOUT_S):
            pass


def _create_tls_context(config: MqttConfig) -> ssl.SSLContext:
    """Returns the TLS context with the configured trust and client certificate."""
    context = create_client_context(config.ca_file, config.certificate_sha256)
    if config.client_certificate:
        try:
            # Without a password, OpenSSL would prompt on the terminal for an encrypted key.
            context.load_cert_chain(config.client_certificate, config.client_key, password="")
        except OSError as error:
            raise BrokerError(
                f"Cannot load `client_certificate` {config.client_certificate} and its key ({error.strerror}). "
                "Under `mqtt`, give a PEM certificate, and its unencrypted key in that file or in `client_key`."
            ) from None
    return context


def _describe_rejection(code: ReasonCode | None, config: MqttConfig, daemon_client_id: str | None) -> str:
    """Returns the predicate of the error message for the CONNACK `code`, which is None if no valid one arrived."""
    if code is None or code.value == UNSUPPORTED_VERSION_CODE:
        requirement = "a `client_certificate`" if config.url.startswith("mqtts:") else "mqtts://"
        return f"does not answer as an MQTT 5 or 3.1.1 broker. Check the port, and whether it requires {requirement}."
    if code.value == INVALID_CLIENT_ID_CODE:
        client_id_text = f" {daemon_client_id}" if daemon_client_id else ""
        return f"refused the client id{client_id_text}. Under `mqtt`, set a `client_id` that it accepts."
    if code.value == BAD_LOGIN_CODE:
        return "refused the login. Correct the user's name or password."
    if code.value == NOT_AUTHORIZED_CODE:
        return (
            "refused the login. Correct the user's name or password. If they are right, check whether the broker "
            f"requires a certain `client_id`, and that its ACL lets this user publish to {config.prefix}/status."
        )
    return f"refused the connection ({code}). Its log has the cause."
