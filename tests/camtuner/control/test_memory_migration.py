"""Tests the migration of the exposure memory from version 1.

Release ed72abe wrote `released_exposure_memory.json` during a night with flickering lamps, and then under infrared
lighting.
"""

import json
from pathlib import Path

import pytest

from camtuner.agent.policy_file import load_shipped_exposure_weights
from camtuner.agent.policy_store import PolicyStore
from camtuner.control.memory_migration import VERSION_1_STORE_KEY
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.events import EventKind, ReasonCode
from camtuner.daemon.device_state import load_memory
from tests.sensors import create_night_weather

RELEASED_MEMORY = Path(__file__).with_name("released_exposure_memory.json").read_bytes()


@pytest.fixture
def upgraded_installation(start_sensor, store):
    """Returns a camera and its simulation, whose store holds the version 1 memory of release ed72abe."""
    camera, simulation = start_sensor(
        {"locked": IMAGE_CONTROLS}, weather=create_night_weather(0.3, flicker=0.9, mains_hz=50)
    )
    record = simulation.session.guard.get_writer().record
    store.save_learnt_state(record.identity.key, VERSION_1_STORE_KEY, RELEASED_MEMORY)
    return camera, simulation


@pytest.mark.usefixtures("upgraded_installation")
def test_released_memory_loads_completely(store):
    memory = load_memory(store, store.list_records()[0])
    infrared_record, night_record = memory.records
    assert memory.mains_hz == 50
    assert [result.failure for result in night_record.results] == [None, ReasonCode.FLICKER, None]
    assert night_record.kept_results[-1].settings.get_changes(night_record.baseline) == {"shutter": "1/25 s"}
    assert infrared_record.condition == "night"
    assert not infrared_record.kept_results[-1].is_measured


def test_released_result_is_recalled_without_trial(upgraded_installation):
    camera, simulation = upgraded_installation
    simulation.run(8)
    write_codes = [entry.event.code for entry in simulation.entries if entry.event.kind == EventKind.WRITE]
    assert write_codes == [ReasonCode.REMEMBERED]
    assert camera.read_settings()["shutter"] == "1/25 s"


def test_released_weights_are_added_to_policy_once(upgraded_installation, store):
    _, simulation = upgraded_installation
    for _ in range(2):
        simulation.run(8)
        simulation.restart()
    weights = PolicyStore(store, simulation.config).load_policy().agent.exposure_weights
    shipped_weights = load_shipped_exposure_weights("person")
    added_sum = weights.table.rows.sum() - shipped_weights.table.rows.sum()
    expected_sum = sum(json.loads(RELEASED_MEMORY)["weights"]["person"]["by_feature"].values())
    assert abs(expected_sum) > 1
    assert added_sum == pytest.approx(expected_sum, abs=0.01)
