"""Kills a real daemon at random times while it writes at its maximum rate, and checks that no state is lost.

python -m tests.endurance.kills [COUNT]
"""

import os
import random
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from camtuner.agent.policy_store import PolicyStore
from camtuner.config.loading import load_config
from camtuner.core.events import WRITE_KINDS
from camtuner.store import Store
from tests.endurance import invariants
from tests.endurance.axis import AUTHENTICATION_OPTIONS, serve_axis_camera
from tests.endurance.toy import BASELINE_VALUES, ToyCamera
from tests.support import PASSWORD, run_camtuner, start_camtuner, wait_until

# The published policy writes at nearly every step.
FAST_WRITE_OPTIONS = {"policy": "paper", "writes_per_day": 100_000, "settle_s": 0}


def kill_repeatedly(kill_count, directory):
    """Starts and kills a daemon `kill_count` times, checks the state after each kill, and finally restores the camera.

    Returns the number of kills that left a restore pending, and the number that occurred between a write's journal
    entry and its read-back.
    """
    camera = ToyCamera()
    rng = random.Random(0)
    write_event = threading.Event()
    camera.after_write = write_event.set
    environment = os.environ | {"GATE_PASSWORD": PASSWORD}
    output = ""
    pending_restore_count = 0
    interrupted_write_count = 0
    with serve_axis_camera(camera) as server:
        entry = {"name": "gate", "url": server.url, **AUTHENTICATION_OPTIONS, **FAST_WRITE_OPTIONS, **invariants.LIMITS}
        config_path = directory / "camtuner.yaml"
        config_path.write_text(yaml.safe_dump({"state_dir": "state", "interval_s": 0.05, "cameras": [entry]}))
        config = load_config(config_path)
        for kill_index in range(kill_count):
            with start_camtuner("run", "--config", config_path, env=environment) as daemon:
                # Every fourth kill occurs during start-up. The others follow a write, half of them within 4 ms.
                if kill_index % 4 == 0:
                    request_event = threading.Event()
                    camera.before_call = request_event.set
                    assert request_event.wait(90)
                else:
                    write_event.clear()
                    assert write_event.wait(90)
                max_delay_s = rng.choice([0.004, 0.15])
                time.sleep(rng.uniform(0, max_delay_s))
                daemon.kill()
                output += daemon.communicate()[0]
            with closing(Store(config.state_dir)) as store:
                records = store.list_records()
                pending_restore_count += sum(record.ownership.is_restore_pending for record in records)
                interrupted_write_count += sum(record.ownership.is_unread for record in records)
                _check_state_integrity(store, config.cameras[0], camera)
        assert run_camtuner("restore", "--config", config_path, env=environment).returncode == 0
        wait_until(lambda: camera.values == BASELINE_VALUES)
    invariants.check_no_secret(output, config.state_dir)
    return pending_restore_count, interrupted_write_count


def _check_state_integrity(store, config, camera):
    """Asserts that the database, the baseline, the journal of writes and the stored policy all survived a kill."""
    assert store.database.query("PRAGMA integrity_check") == [("ok",)]
    for record in store.list_records():
        assert record.ownership.first_values == BASELINE_VALUES
        assert record.ownership.baseline == BASELINE_VALUES
    invariants.check_recoverable(store.directory.path, config, camera, BASELINE_VALUES)
    events = [entry.event for entry in store.journal.list_latest_entries(None)]
    # All searches consume one iterator, so the camera's writes must be a subsequence of the journalled writes.
    journalled_writes = (event.new for event in events if event.kind in WRITE_KINDS)
    for written_values in list(camera.writes):
        assert any(written_values.items() <= journalled_values.items() for journalled_values in journalled_writes)
    PolicyStore(store, config).load_policy()


def main(kill_count=200):
    """Kills a daemon `kill_count` times, asserting that no state is lost, and prints how many kills left a restore
    pending or interrupted a write.
    """
    with TemporaryDirectory() as directory:
        pending_restore_count, interrupted_write_count = kill_repeatedly(kill_count, Path(directory))
    print(
        f"No state was lost in {kill_count} kills. {pending_restore_count} left a restore pending, "
        f"and {interrupted_write_count} interrupted a write."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
