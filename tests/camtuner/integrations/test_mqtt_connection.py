"""Tests that camtuner connects to brokers with other versions and requirements, and names the cause of an error."""

import pytest
import trustme
from pydantic import ValidationError

from camtuner.config.servers import MqttConfig
from camtuner.integrations.mqtt.connection import BrokerError, _create_temporary_client_id, connect_to_broker
from tests.mosquitto import Mosquitto
from tests.mqtt_proxy import UNSUPPORTED_VERSION_REPLY, run_mqtt_proxy
from tests.support import PASSWORD, wait_until

WILL = ("camtuner/status", "offline")


def connect_with_options(broker, will=None, **options):
    return connect_to_broker(MqttConfig(**broker.section | options), PASSWORD, will)


@pytest.mark.parametrize("reply", [UNSUPPORTED_VERSION_REPLY, b"", b"\x20\x02\x00\x02", b"\x20\x03\x00\x84\x00"])
def test_connection_falls_back_to_version_3(tmp_path, reply):
    with Mosquitto(tmp_path) as broker, run_mqtt_proxy(broker, reply) as proxy:
        client = connect_with_options(broker, WILL, url=proxy.url)
        assert client.is_connected()
        assert not client.is_version_5


@pytest.mark.parametrize("dropped_connection_count", [1, 2])
def test_starting_broker_causes_no_fallback(tmp_path, dropped_connection_count):
    with Mosquitto(tmp_path) as broker, run_mqtt_proxy(broker) as proxy:
        proxy.dropped_connection_count = dropped_connection_count
        client = connect_with_options(broker, WILL, url=proxy.url)
        assert client.is_version_5
        assert client.can_retain


@pytest.mark.parametrize("will", [None, WILL])
def test_client_id_is_never_empty(tmp_path, will):
    with Mosquitto(tmp_path, "allow_zero_length_clientid false") as broker:
        assert connect_with_options(broker, will).is_version_5


def test_configured_client_id_satisfies_required_prefix(tmp_path):
    with Mosquitto(tmp_path, "clientid_prefixes home-") as broker:
        with pytest.raises(BrokerError, match="`client_id`"):
            connect_with_options(broker)
        assert connect_with_options(broker, client_id="home-tuner").is_connected()
        assert connect_with_options(broker, WILL, client_id="home-tuner").is_connected()


@pytest.mark.parametrize(("length", "expected_length"), [(5, 11), (18, 23), (22, 23), (23, 23), (24, 30)])
def test_temporary_client_id_stays_within_portable_length(length, expected_length):
    config = MqttConfig(url="broker.example", client_id="a" * length)
    client_ids = {_create_temporary_client_id(config) for _ in range(200)}
    assert set(map(len, client_ids)) == {expected_length}
    assert config.client_id not in client_ids
    assert all(client_id.startswith(config.client_id[:22]) for client_id in client_ids)


def test_daemon_connection_replaces_its_predecessor(tmp_path):
    with Mosquitto(tmp_path) as broker:
        first_client = connect_with_options(broker, WILL)
        second_client = connect_with_options(broker, WILL)
        assert wait_until(lambda: first_client.loop(0.05), timeout_s=10)
        assert not second_client.loop(0.05)


def test_temporary_connection_leaves_daemon_connected(tmp_path):
    with Mosquitto(tmp_path) as broker:
        daemon_client = connect_with_options(broker, WILL, client_id="tuner")
        connect_with_options(broker, client_id="tuner").disconnect()
        daemon_client.loop(0.1)
        assert daemon_client.socket()


@pytest.mark.parametrize("version_5_reply", [None, UNSUPPORTED_VERSION_REPLY])
def test_will_is_not_retained_on_broker_without_retain(tmp_path, version_5_reply):
    with Mosquitto(tmp_path, "retain_available false") as broker, run_mqtt_proxy(broker, version_5_reply) as proxy:
        assert not connect_with_options(broker, WILL, url=proxy.url).can_retain


def test_rejection_names_reason_code(tmp_path):
    banned_reply = b"\x20\x03\x00\x8a\x00"
    with (
        Mosquitto(tmp_path) as broker,
        run_mqtt_proxy(broker, banned_reply) as proxy,
        pytest.raises(BrokerError, match=r"refused the connection \(Banned\)"),
    ):
        connect_with_options(broker, url=proxy.url)


def test_client_certificate_is_presented(tmp_path):
    authority = trustme.CA()
    ca_path = tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_path)
    broker_path = tmp_path / "broker.pem"
    client_path = tmp_path / "client.pem"
    for path in (broker_path, client_path):
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    tls_lines = (f"cafile {ca_path}", f"certfile {broker_path}", f"keyfile {broker_path}", "require_certificate true")
    with Mosquitto(tmp_path, *tls_lines) as broker:
        options = {"url": f"mqtts://127.0.0.1:{broker.port}", "ca_file": ca_path}
        assert connect_with_options(broker, **options, client_certificate=client_path).is_connected()
        with pytest.raises(BrokerError, match="requires a `client_certificate`"):
            connect_with_options(broker, **options)
        with pytest.raises(BrokerError, match="Cannot load `client_certificate`"):
            connect_with_options(broker, **options, client_certificate=ca_path)


def test_invalid_client_id_error_names_allowed_characters():
    with pytest.raises(ValidationError, match="ASCII letters, digits and punctuation, without spaces"):
        MqttConfig(url="broker.example", client_id="my tuner")


def test_prefix_must_differ_from_discovery_prefix():
    with pytest.raises(ValidationError, match="Home Assistant's own topic homeassistant/status"):
        MqttConfig(url="broker.example", prefix="homeassistant")


def test_client_certificate_requires_tls(tmp_path):
    with pytest.raises(ValidationError, match="only over TLS"):
        MqttConfig(url="broker.example", client_certificate=tmp_path / "client.pem")


@pytest.mark.parametrize(
    ("url", "expected_url"),
    [("a.example:8883", "mqtts://a.example:8883"), ("mqtt://a.example:8883", "mqtt://a.example:8883")],
)
def test_tls_port_implies_tls_without_scheme(url, expected_url):
    assert MqttConfig(url=url).url == expected_url
