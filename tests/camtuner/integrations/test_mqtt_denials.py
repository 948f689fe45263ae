"""Tests that `check`, `status` and the daemon report the topics that a broker denies, against a real mosquitto."""

import json
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from camtuner.config.loading import load_config
from camtuner.integrations.frigate.movement import FrigateMotionTracker
from camtuner.integrations.mqtt import bridge, session
from camtuner.store import Store
from camtuner.store.mqtt_report import load_mqtt_report
from camtuner.tools.check.mqtt import check_mqtt
from tests.frigate import FakeFrigate
from tests.mosquitto import Mosquitto
from tests.mqtt_proxy import UNSUPPORTED_VERSION_REPLY, run_mqtt_proxy
from tests.support import PASSWORD, run_camtuner, start_camtuner, wait_until

DISCOVERY_TOPIC = "homeassistant/device/camtuner_gate/config"
RETAINED_TOPICS = (DISCOVERY_TOPIC, "camtuner/gate/state", "camtuner/gate/availability", "camtuner/status")
PUBLISHED_TOPICS = (*RETAINED_TOPICS, "camtuner/gate/result")
READ_RULES = ["read camtuner/+/command", "read homeassistant/status"]
MINIMAL_ACL = [*READ_RULES, *(f"write {topic}" for topic in PUBLISHED_TOPICS)]
MINIMAL_VERSION_3_ACL = [*READ_RULES, *(f"readwrite {topic}" for topic in PUBLISHED_TOPICS)]
EXAMPLE_ACL = ["readwrite camtuner/#", "readwrite homeassistant/device/+/config", "read homeassistant/status"]
parametrize_version = pytest.mark.parametrize("version_5_reply", [None, UNSUPPORTED_VERSION_REPLY], ids=["5", "3.1.1"])


@pytest.fixture(autouse=True)
def shorten_intervals(monkeypatch):
    monkeypatch.setattr(session, "ECHO_TIMEOUT_S", 0.3)
    monkeypatch.setattr(bridge, "PUBLISH_INTERVAL_S", 0.05)
    monkeypatch.setattr(bridge, "RETRY_DELAY_S", 0.02)
    monkeypatch.setattr(bridge, "DENIAL_RETRY_INTERVAL_S", 0.2)
    monkeypatch.setattr(bridge, "VERIFICATION_INTERVAL_S", 0.3)


@pytest.fixture
def run_check(write_config):
    """A function that checks MQTT for the camera "gate", and returns the notes and the errors, each as one string."""

    def check_broker(mqtt_section, **sections):
        _, config_path = write_config({"mqtt": mqtt_section, **sections})
        config = load_config(config_path)
        notes, errors = check_mqtt(config, config_path, config.cameras)
        return SimpleNamespace(notes="\n".join(notes), errors="\n".join(errors))

    return check_broker


@pytest.fixture
def run_bridge(write_config):
    """A context manager that runs a bridge for the camera "gate", which has no state to publish."""

    @contextmanager
    def run_bridge_for_section(mqtt_section):
        _, config_path = write_config({"mqtt": mqtt_section})
        config = load_config(config_path)
        fleet = SimpleNamespace(cameras=config.cameras, live_statuses=[])
        log_lines = []
        with closing(Store(config.state_dir)) as store:

            def list_denied_topics():
                return [denial.topic for denial in load_mqtt_report(store, config.mqtt).denials]

            tracker = FrigateMotionTracker()
            mqtt_bridge = bridge.MqttBridge(config.mqtt, PASSWORD, store, fleet, tracker, None, log_lines.append)
            with mqtt_bridge.run_in_background():
                yield SimpleNamespace(log_lines=log_lines, list_denied_topics=list_denied_topics)

    return run_bridge_for_section


def wait_for_status(listener, expected_payload):
    return wait_until(lambda: listener.payloads_by_topic.get("camtuner/status") == expected_payload)


@pytest.mark.parametrize(
    ("acl", "version_5_reply"),
    [
        (MINIMAL_ACL, None),
        (EXAMPLE_ACL, None),
        (MINIMAL_VERSION_3_ACL, UNSUPPORTED_VERSION_REPLY),
        (EXAMPLE_ACL, UNSUPPORTED_VERSION_REPLY),
    ],
)
def test_check_accepts_documented_acl(tmp_path, run_check, acl, version_5_reply):
    with Mosquitto(tmp_path, acl=acl) as broker, run_mqtt_proxy(broker, version_5_reply) as proxy:
        assert run_check(broker.section | {"url": proxy.url}).errors == ""


@pytest.mark.parametrize("denied_topic", PUBLISHED_TOPICS)
def test_check_names_only_denied_topic(tmp_path, run_check, denied_topic):
    acl = [rule for rule in MINIMAL_ACL if rule != f"write {denied_topic}"]
    with Mosquitto(tmp_path, acl=acl) as broker:
        assert f"denies publishing to {denied_topic} (Not authorized)" in run_check(broker.section).errors


@pytest.mark.parametrize(("broker_option", "version_5_reply"), [("max_qos 0", None), ("", UNSUPPORTED_VERSION_REPLY)])
def test_check_detects_denial_without_reason_code(tmp_path, run_check, broker_option, version_5_reply):
    with (
        Mosquitto(tmp_path, broker_option, acl=["readwrite camtuner/#"]) as broker,
        run_mqtt_proxy(broker, version_5_reply) as proxy,
    ):
        assert f"denies publishing to {DISCOVERY_TOPIC} (" in run_check(broker.section | {"url": proxy.url}).errors


def test_check_detects_undelivered_commands(tmp_path, run_check):
    with Mosquitto(tmp_path, acl=["write #"]) as broker:
        assert "denies subscribing to camtuner/+/command" in run_check(broker.section).errors


def test_check_names_packet_size_limit(tmp_path, run_check):
    with Mosquitto(tmp_path, "max_packet_size 1000") as broker:
        assert "maximum packet size is 1000" in run_check(broker.section).errors


def test_check_names_refused_frigate_filter(tmp_path, run_check):
    with (
        Mosquitto(tmp_path) as broker,
        run_mqtt_proxy(broker, UNSUPPORTED_VERSION_REPLY) as proxy,
        FakeFrigate() as frigate,
    ):
        frigate.config["mqtt"]["topic_prefix"] = "nvr"
        proxy.refused_filter = "nvr/events"
        result = run_check(broker.section | {"url": proxy.url}, frigate={"url": frigate.url})
        assert "denies subscribing to nvr/events" in result.errors


def test_check_notes_withheld_frigate_messages(tmp_path, run_check):
    with (
        Mosquitto(tmp_path, acl=EXAMPLE_ACL) as broker,
        broker.connect_listener() as listener,
        FakeFrigate() as frigate,
    ):
        listener.publish("frigate/available", "online", qos=1, retain=True).wait_for_publish()
        assert "no message from Frigate" in run_check(broker.section, frigate={"url": frigate.url}).notes
        broker.reload_acl([*EXAMPLE_ACL, "read frigate/#"])
        assert "no message from Frigate" not in run_check(broker.section, frigate={"url": frigate.url}).notes


@parametrize_version
def test_check_names_topic_that_closes_connection(tmp_path, run_check, version_5_reply):
    with Mosquitto(tmp_path) as broker, run_mqtt_proxy(broker, version_5_reply) as proxy:
        proxy.closing_topic = "homeassistant/status"
        errors = run_check(broker.section | {"url": proxy.url}).errors
        assert "denies subscribing to homeassistant/status (it closes the connection)" in errors


@parametrize_version
def test_bridge_reports_denial_until_acl_allows_topic(tmp_path, run_bridge, version_5_reply):
    with (
        Mosquitto(tmp_path) as broker,
        broker.connect_listener() as listener,
        run_mqtt_proxy(broker, version_5_reply) as proxy,
        run_bridge(broker.section | {"url": proxy.url}) as daemon,
    ):
        wait_for_status(listener, "online")
        broker.reload_acl(["read #"])
        assert wait_until(daemon.list_denied_topics) == ["camtuner/status"]
        broker.reload_acl(EXAMPLE_ACL)
        wait_until(lambda: not daemon.list_denied_topics())
        assert len(daemon.log_lines) == 2
        assert "allows every topic now" in daemon.log_lines[1]


def test_bridge_reports_undelivered_commands_until_acl_allows_them(tmp_path, run_bridge):
    with Mosquitto(tmp_path, acl=["write #"]) as broker, run_bridge(broker.section) as daemon:
        assert wait_until(daemon.list_denied_topics) == ["camtuner/+/command"]
        broker.reload_acl(EXAMPLE_ACL)
        assert wait_until(lambda: not daemon.list_denied_topics())


@parametrize_version
def test_bridge_omits_topic_that_closes_connection(tmp_path, run_bridge, version_5_reply):
    with (
        Mosquitto(tmp_path) as broker,
        broker.connect_listener() as listener,
        run_mqtt_proxy(broker, version_5_reply) as proxy,
    ):
        proxy.closing_topic = "homeassistant/status"
        with run_bridge(broker.section | {"url": proxy.url}) as daemon:
            wait_for_status(listener, "online")
            assert daemon.list_denied_topics() == ["homeassistant/status"]
            listener.messages.clear()
            proxy.closing_topic = None
            wait_until(lambda: not daemon.list_denied_topics())
            assert ("camtuner/status", "offline") not in listener.messages


def test_bridge_corrects_late_will(tmp_path, run_bridge, monkeypatch):
    monkeypatch.setattr(bridge, "VERIFICATION_INTERVAL_S", 1000)
    with Mosquitto(tmp_path) as broker, broker.connect_listener() as listener, run_bridge(broker.section):
        wait_for_status(listener, "online")
        listener.publish("camtuner/status", "offline", retain=True)
        wait_until(lambda: ("camtuner/status", "offline") in listener.messages)
        assert wait_for_status(listener, "online")


@pytest.mark.parametrize(
    ("version_5_reply", "expected_commands"),
    [(None, ["first", "second"]), (UNSUPPORTED_VERSION_REPLY, ["live", "first", "second"])],
    ids=["5", "3.1.1"],
)
def test_bridge_ignores_retained_command_at_each_connection(tmp_path, run_bridge, version_5_reply, expected_commands):
    """Each payload is an unknown command, whose result shows that the bridge has handled it."""
    command_topic = "camtuner/gate/command"
    with (
        Mosquitto(tmp_path) as broker,
        run_mqtt_proxy(broker, version_5_reply) as proxy,
        broker.connect_listener() as listener,
    ):
        listener.publish(command_topic, "stored", qos=1, retain=True).wait_for_publish()
        with run_bridge(broker.section | {"url": proxy.url}):
            wait_for_status(listener, "online")
            listener.publish(command_topic, "live", qos=1, retain=True).wait_for_publish()
            listener.publish(command_topic, "first")
            listener.wait_for_json("camtuner/gate/result", command="first")
            proxy.closing_topic = "camtuner/status"
            wait_for_status(listener, "offline")
            proxy.closing_topic = None
            wait_for_status(listener, "online")
            listener.publish(command_topic, "second")
            listener.wait_for_json("camtuner/gate/result", command="second")
        results = [json.loads(payload) for topic, payload in listener.messages if topic.endswith("/result") and payload]
        assert [result["command"] for result in results] == expected_commands


def test_status_and_check_follow_acl_of_running_daemon(tmp_path, write_config, run_check):
    """The ACL names each topic, so `check` cannot use a placeholder camera, and must leave the real one intact."""
    acl_without_discovery = [rule for rule in MINIMAL_ACL if DISCOVERY_TOPIC not in rule]
    with Mosquitto(tmp_path, acl=acl_without_discovery) as broker, broker.connect_listener() as listener:
        config_arguments = write_config({"mqtt": broker.section}, mode="observe")
        with start_camtuner("run", *config_arguments):
            listener.wait_for_json("camtuner/gate/state")
            assert f"denies publishing to {DISCOVERY_TOPIC} (" in run_check(broker.section).errors
            text_result = run_camtuner("status", *config_arguments)
            assert text_result.returncode == 1
            assert f"denies publishing to {DISCOVERY_TOPIC} (" in text_result.stdout
            mqtt_fields = json.loads(run_camtuner("status", "--json", *config_arguments).stdout)["mqtt"]
            assert mqtt_fields["connected"]
            assert mqtt_fields["denied"] == [
                {"operation": "publish", "topic": DISCOVERY_TOPIC, "reason": "Not authorized"}
            ]

            broker.reload_acl(MINIMAL_ACL)
            assert run_check(broker.section).errors == ""
            cleared_result = run_camtuner("status", "--json", *config_arguments)
            assert cleared_result.returncode == 0
            assert json.loads(cleared_result.stdout)["mqtt"]["denied"] == []
            assert ("camtuner/status", "offline") not in listener.messages
            assert all(payload for topic, payload in listener.messages if topic in RETAINED_TOPICS)


def test_check_without_daemon_preserves_retained_messages(tmp_path, run_check):
    with Mosquitto(tmp_path, acl=MINIMAL_ACL) as broker:
        with broker.connect_listener() as listener:
            for topic in RETAINED_TOPICS:
                listener.publish(topic, "original", qos=1, retain=True).wait_for_publish()
            run_check(broker.section)
            assert (DISCOVERY_TOPIC, "") not in listener.messages
        with broker.connect_listener() as listener:
            wait_until(lambda: len(listener.messages) >= len(RETAINED_TOPICS))
            assert listener.payloads_by_topic == dict.fromkeys(RETAINED_TOPICS, "original")
