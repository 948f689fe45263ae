"""Learnt state that cannot be parsed is set aside and reported, and tuning continues."""

import pytest

from camtuner.control.memory import STORE_KEY as MEMORY_STORE_KEY
from camtuner.core.events import EventKind
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import Simulation

DEVICE_STATE_KEYS = ["response", "lights", MEMORY_STORE_KEY, "subjects"]
POLICY_KEY = "dyna policy for exposure"


@pytest.mark.parametrize("data", [b'{"version": 99}', b"\xff\x00{"], ids=["newer version", "corrupt"])
@pytest.mark.parametrize("key", [*DEVICE_STATE_KEYS, POLICY_KEY])
def test_invalid_state_is_set_aside_and_reported_once(store, clock, capsys, key, data):
    camera = ToyCamera()
    simulation = Simulation(camera, store, clock, estimate_toy_quality)
    simulation.run(1)
    simulation.stop()
    state_owner = "gate" if key == POLICY_KEY else simulation.session.record.identity.key
    store.save_learnt_state(state_owner, key, data)

    for _ in range(2):
        simulation.restart()
        simulation.run(8)

    assert store.load_learnt_state(state_owner, f"unreadable {key}") == data
    assert capsys.readouterr().err.count(f"'unreadable {key}'") == 1
    events = [entry.event for entry in store.journal.list_latest_entries("gate", 100)]
    failure_reasons = [event.reason for event in events if event.kind == EventKind.FAILING]
    assert len(failure_reasons) == 1
    assert f"'{key}' of 'gate'" in failure_reasons[0]
    assert camera.values != BASELINE_VALUES
