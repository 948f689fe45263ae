"""Usage: PYTHON scripts/home_assistant.py PORT

Starts a real Home Assistant, connected to the MQTT broker at 127.0.0.1:PORT to which a daemon is publishing. It prints
the discovered entities, and then operates each switch and button of the first camera. PYTHON is the interpreter of a
separate environment that has `homeassistant` and `paho-mqtt`.
"""

import asyncio
import logging
import sys
import tempfile
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component

SERVICE_CALLS = [
    ("switch", "turn_on", "_pause"),
    ("switch", "turn_off", "_pause"),
    ("switch", "turn_off", "_tune"),
    ("switch", "turn_on", "_tune"),
    ("button", "press", "_restore"),
]
"""The domain, the service and the entity ID suffix of each call, in order."""


async def print_entity_states(hass: core.HomeAssistant, heading: str) -> None:
    """Waits 5 s for pending MQTT messages, and then prints `heading` and the state of every entity."""
    await asyncio.sleep(5)
    lines = [f"{entity.entity_id} = {entity.state}" for entity in hass.states.async_all()]
    print(heading, *lines, sep="\n  ")


async def main(config_directory: str) -> None:
    """Starts Home Assistant with the MQTT broker on the command line's port, makes each of `SERVICE_CALLS`, and stops
    it. Prints every entity's state after discovery and after each call.
    """
    Path(config_directory, "configuration.yaml").touch()
    hass = core.HomeAssistant(config_directory)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await async_setup_component(hass, "homeassistant", {})
    await async_setup_component(hass, "http", {"http": {"server_host": ["127.0.0.1"]}})
    mqtt_entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        data={"broker": "127.0.0.1", "port": int(sys.argv[1]), "protocol": "5"},
        options={},
        source="user",
        version=1,
        minor_version=2,
        unique_id=None,
        discovery_keys={},
        subentries_data=None,
    )
    await hass.config_entries.async_add(mqtt_entry)
    await hass.async_start()
    await print_entity_states(hass, "Discovered")
    for domain, service, suffix in SERVICE_CALLS:
        entity_id = next(candidate for candidate in hass.states.async_entity_ids(domain) if candidate.endswith(suffix))
        await hass.services.async_call(domain, service, {"entity_id": entity_id}, blocking=True)
        await print_entity_states(hass, f"After {service} of {entity_id}")
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary_directory:
        asyncio.run(main(temporary_directory))
