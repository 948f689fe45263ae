"""Tests the MQTT bridge and Home Assistant discovery against a real Mosquitto broker."""

import hashlib
import signal
import ssl

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import Template

from camtuner.config.servers import MqttConfig
from camtuner.core.http_server import find_free_port
from camtuner.core.identifiers import to_safe_id
from camtuner.integrations.mqtt.connection import BrokerError, connect_to_broker
from tests.frigate import SECRET, FakeFrigate
from tests.mosquitto import Mosquitto
from tests.support import PASSWORD, run_camtuner, start_camtuner, wait_until

CAMERA_NAME = "a/+#{{ 1 }}"
"""A name that contains MQTT's separator and wildcards, and a Jinja expression."""
CAMERA_TOPIC = f"camtuner/{to_safe_id(CAMERA_NAME)}"
DISCOVERY_TOPIC = f"homeassistant/device/camtuner_{to_safe_id(CAMERA_NAME)}/config"


def test_bridge_publishes_state_and_executes_commands_across_restarts(tmp_path, write_config, foggy_camera):
    """The daemon publishes discovery, state and availability over MQTT, executes valid commands, and ignores retained
    ones.

    This holds while Home Assistant, the broker and the daemon each restart, and a hung broker does not block the
    daemon. Renaming the camera clears its old topics.
    """

    def send_command(payload, **expected_state):
        """Publishes a command, and waits for its result and for a state with the fields in `expected_state`.

        Without `expected_state`, the command is expected to be rejected.
        """
        listener.payloads_by_topic.pop(f"{CAMERA_TOPIC}/result", None)
        listener.publish(f"{CAMERA_TOPIC}/command", payload)
        listener.wait_for_json(f"{CAMERA_TOPIC}/result", command=payload.strip().lower(), ok=bool(expected_state))
        listener.wait_for_json(f"{CAMERA_TOPIC}/state", **expected_state)

    def get_state_with_gain():
        """Waits for a tuned state, and returns it if it has an estimated gain. Otherwise returns None."""
        tuned_state = listener.wait_for_json(f"{CAMERA_TOPIC}/state", tuned=True)
        return tuned_state if tuned_state["estimated_gain_points"] else None

    broker = Mosquitto(tmp_path)
    baseline_settings = foggy_camera.settings
    config_arguments = write_config({"mqtt": broker.section}, name=CAMERA_NAME)
    with start_camtuner("run", *config_arguments) as daemon:
        # The daemon tunes the camera although the broker is not running yet.
        wait_until(lambda: foggy_camera.settings != baseline_settings)
        with broker, broker.connect_listener() as listener:
            listener.publish(f"{CAMERA_TOPIC}/command", "restore", retain=True)
            state = wait_until(get_state_with_gain)
            discovery_config = listener.wait_for_json(DISCOVERY_TOPIC)
            entity_values = {
                key: Template(component.get("value_template", "")).render(value_json=state)
                for key, component in discovery_config["components"].items()
            }
            assert entity_values["tune"] == "tune"
            assert entity_values["pause"] == "resume"
            assert entity_values["problem"] == "OFF"
            assert float(entity_values["estimated_gain"]) > 0
            assert discovery_config["device"]["name"] == f"{CAMERA_NAME} tuning"
            assert state["condition"] == "fog"
            availability_topics = ("camtuner/status", f"{CAMERA_TOPIC}/availability")
            wait_until(lambda: all(listener.payloads_by_topic.get(topic) == "online" for topic in availability_topics))
            assert f"{CAMERA_TOPIC}/result" not in listener.payloads_by_topic  # The retained command was not executed.

            send_command(" Pause\n", paused=True, tuned=True)
            send_command("reboot")
            send_command("keep")
            send_command("resume", paused=False)
            send_command("observe", mode="observe", tuned=False)
            assert foggy_camera.settings == baseline_settings

            listener.payloads_by_topic.clear()
            listener.publish("homeassistant/status", "online")
            assert listener.wait_for_json(DISCOVERY_TOPIC) == discovery_config
        with broker, broker.connect_listener() as listener:
            assert listener.wait_for_json(DISCOVERY_TOPIC) == discovery_config
            daemon.kill()
            wait_until(lambda: listener.payloads_by_topic.get("camtuner/status") == "offline")
            daemon_output, _ = daemon.communicate()
            assert daemon_output.count("answers now") == 2

            with start_camtuner("run", *config_arguments) as restarted_daemon:
                wait_until(lambda: listener.payloads_by_topic.get("camtuner/status") == "online")
                listener.wait_for_json(f"{CAMERA_TOPIC}/state", mode="observe")

                broker.process.send_signal(signal.SIGSTOP)
                assert run_camtuner("pause", *config_arguments).returncode == 0
                broker.process.send_signal(signal.SIGCONT)
                send_command("tune", mode="tune", paused=True)

                write_config({"mqtt": broker.section}, name="renamed")
                restarted_daemon.send_signal(signal.SIGHUP)
                listener.wait_for_json("camtuner/renamed/state")
                obsolete_topics = (DISCOVERY_TOPIC, f"{CAMERA_TOPIC}/state")
                wait_until(lambda: all(listener.payloads_by_topic[topic] == "" for topic in obsolete_topics))


def test_trial_is_deferred_while_frigate_reports_motion(tmp_path, write_config, foggy_camera):
    """The daemon changes no setting while Frigate reports an active person over MQTT, and tunes once the count is 0.
    Its output contains no secret from Frigate's configuration.
    """
    baseline_settings = foggy_camera.settings
    with Mosquitto(tmp_path) as broker, broker.connect_listener() as listener, FakeFrigate() as frigate:
        frigate.add("front")
        frigate.config["mqtt"]["topic_prefix"] = "nvr"
        listener.publish("nvr/front/person/active", 1, retain=True)
        sections = {"mqtt": broker.section, "frigate": {"url": frigate.url}}
        config_arguments = write_config(sections, frigate_name="front", mode="observe")
        with start_camtuner("run", *config_arguments) as daemon:
            listener.wait_for_json("camtuner/gate/state", state="would write")
            listener.publish("camtuner/gate/command", "tune")
            wait_until(lambda: "Frigate is following" in listener.wait_for_json("camtuner/gate/state")["reason"])
            assert foggy_camera.settings == baseline_settings

            listener.publish("nvr/front/person/active", 0)
            wait_until(lambda: foggy_camera.settings != baseline_settings)
            daemon.terminate()
            daemon_output, _ = daemon.communicate()
            assert SECRET not in daemon_output


def test_check_reports_each_misconfigured_integration(tmp_path, write_config):
    """`camtuner check` reports a refused MQTT login and an unknown Frigate camera. Connecting to a closed port or to an
    HTTP server as the broker raises `BrokerError`.
    """
    with Mosquitto(tmp_path) as broker, FakeFrigate() as frigate:
        frigate.add("front")
        sections = {"mqtt": broker.section | {"username": "other"}, "frigate": {"url": frigate.url}}
        result = run_camtuner("check", *write_config(sections, frigate_name="back"))
        assert "refused the login" in result.stderr
        assert "Frigate has no camera 'back'" in result.stderr

        closed_port = find_free_port()
        http_port = frigate.url.rpartition(":")[2]
        for port, expected_message in ((closed_port, "cannot be reached"), (http_port, "does not answer as")):
            with pytest.raises(BrokerError, match=expected_message):
                connect_to_broker(MqttConfig(url=f"127.0.0.1:{port}"), None)


def test_broker_certificate_is_verified_by_authority_or_fingerprint(tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate_path = tmp_path / "broker.pem"
    certificate.private_key_and_cert_chain_pem.write_to_path(certificate_path)
    ca_path = tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_path)
    certificate_der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    fingerprint = hashlib.sha256(certificate_der).hexdigest()
    with Mosquitto(tmp_path, f"certfile {certificate_path}", f"keyfile {certificate_path}") as broker:
        section = broker.section | {"url": f"mqtts://127.0.0.1:{broker.port}"}
        for trust_options in ({"ca_file": ca_path}, {"certificate_sha256": fingerprint}):
            assert connect_to_broker(MqttConfig(**section, **trust_options), PASSWORD).is_connected()
        for trust_options in ({}, {"certificate_sha256": "0" * 64}):
            with pytest.raises(BrokerError, match=f"not trusted.*{fingerprint}"):
                connect_to_broker(MqttConfig(**section, **trust_options), PASSWORD)


@given(st.lists(st.text(min_size=1, max_size=64), min_size=2, max_size=2, unique=True))
def test_safe_ids_are_distinct_and_ascii(camera_names):
    """An ID consists of ASCII letters, digits, underscores and hyphens."""
    safe_ids = set(map(to_safe_id, camera_names))
    assert len(safe_ids) == 2
    for safe_id in safe_ids:
        assert safe_id.replace("_", "a").replace("-", "a").isalnum()
        assert safe_id.isascii()
