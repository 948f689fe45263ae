"""Tests that a subscriber gets the retained topics after an interrupted connection, or from a broker without retain."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from camtuner.config.servers import MqttConfig
from camtuner.integrations.frigate.movement import FrigateMotionTracker
from camtuner.integrations.mqtt import bridge, retained
from camtuner.integrations.mqtt.access import AccessLog
from camtuner.integrations.mqtt.connection import connect_to_broker
from camtuner.integrations.mqtt.messages import Topics
from camtuner.integrations.mqtt.session import BrokerSession, ConnectionClosedError
from camtuner.store import Store
from tests.mosquitto import Mosquitto
from tests.support import PASSWORD, wait_until

FLEET = SimpleNamespace(cameras=[SimpleNamespace(name="gate")], live_statuses=[])


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "state")) as opened_store:
        yield opened_store


def test_late_subscriber_gets_state_from_broker_without_retain(tmp_path, store, monkeypatch):
    view = SimpleNamespace(
        name="gate",
        live_status=SimpleNamespace(device=None),
        camera_state=SimpleNamespace(is_failing=False),
        get_state_fields=lambda: {"camera": "gate"},
    )
    monkeypatch.setattr(retained, "create_camera_views", lambda *_: [view])
    monkeypatch.setattr(bridge, "PUBLISH_INTERVAL_S", 0.05)
    monkeypatch.setattr(bridge, "VERIFICATION_INTERVAL_S", 0.2)
    with Mosquitto(tmp_path, "retain_available false") as broker, broker.connect_listener() as first_listener:
        config = MqttConfig(**broker.section)
        mqtt_bridge = bridge.MqttBridge(config, PASSWORD, store, FLEET, FrigateMotionTracker(), None, print)
        with mqtt_bridge.run_in_background():
            wait_until(lambda: "camtuner/status" in first_listener.payloads_by_topic)
            with broker.connect_listener() as late_listener:
                assert late_listener.wait_for_json("camtuner/gate/state") == {"camera": "gate"}
                assert wait_until(lambda: late_listener.payloads_by_topic.get("camtuner/gate/availability")) == "online"


def test_removed_camera_is_deleted_after_interrupted_connection(tmp_path, store):
    obsolete_topic = "homeassistant/device/camtuner_shed/config"
    store.save_learnt_state(*retained.RETAINED_TOPICS_KEY, json.dumps([obsolete_topic]).encode())
    broker = Mosquitto(tmp_path)
    topics = Topics(MqttConfig(**broker.section))
    messages = retained.RetainedMessages(topics, store, FLEET, None)

    def open_session():
        return BrokerSession(connect_to_broker(topics.config, PASSWORD), topics, AccessLog())

    with broker:
        closed_session = open_session()
    with pytest.raises(ConnectionClosedError):
        messages.publish_changes(closed_session)

    with broker, broker.connect_listener() as listener:
        wait_until(listener.is_connected)
        messages.invalidate_all_topics()
        messages.publish_changes(open_session())
        wait_until(lambda: "camtuner/status" in listener.payloads_by_topic)
    assert listener.payloads_by_topic.get(obsolete_topic) == ""
