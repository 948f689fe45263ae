"""Assertions of the invariants that must hold under every fault."""

import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, quote_plus

from camtuner.core.clock import SimulatedClock
from camtuner.guard.commands import Guard
from camtuner.store import Store
from tests.endurance.axis import BASIC_CREDENTIALS
from tests.endurance.toy import ToyCamera
from tests.support import PASSWORD, WRITE_REASON

LIMITS = {"ranges": {"brightness": [20, 90]}, "locked": ["colour"]}
"""The camera options that `check_limits` verifies."""
MAX_WRITES_OVER_BUDGET = 2
"""The undo and the restore of the last change may exceed the write budget."""


def check_limits(written_values, baseline_values):
    """Asserts that each written value either satisfies `LIMITS` or equals its baseline value."""
    allowed_values = {"brightness": range(20, 91), "contrast": range(101), "colour": (), "sharpness": range(101)}
    for name, value in written_values.items():
        assert value in allowed_values[name] or value == baseline_values[name], (written_values, baseline_values)


def check_budget(write_times_s, writes_per_day):
    """Asserts that the 24 hours up to the last write have at most `writes_per_day + MAX_WRITES_OVER_BUDGET` writes."""
    window_start_s = write_times_s[-1] - 86400
    write_count = sum(time_s > window_start_s for time_s in write_times_s)
    assert write_count <= writes_per_day + MAX_WRITES_OVER_BUDGET


def check_recoverable(state_directory, config, camera, baseline_values):
    """Asserts that a new process could restore `baseline_values` from the camera record files alone.

    The restore runs on copies of the files and of `camera`, so the originals are not modified.
    """
    camera_copy = ToyCamera(camera.serial, values=camera.values)
    with TemporaryDirectory(dir=state_directory.parent) as copy_directory:
        for record_path in state_directory.glob("camera-*"):
            shutil.copy(record_path, copy_directory)
        with closing(Store(Path(copy_directory))) as store:
            if any(record.identity.serial == camera.serial for record in store.list_records()):
                Guard(config, camera_copy, store, SimulatedClock(0)).restore_baseline(*WRITE_REASON)
    assert camera_copy.values == baseline_values, (camera_copy.values, baseline_values)


def check_no_secret(output, state_directory):
    """Asserts that neither `output` nor any state file contains `PASSWORD`, whether plain, URL-encoded or in Base64."""
    file_contents = [path.read_bytes() for path in state_directory.iterdir()]
    all_bytes = b"".join([output.encode(), *file_contents])
    for secret in (PASSWORD, quote(PASSWORD), quote(PASSWORD, safe=""), quote_plus(PASSWORD), BASIC_CREDENTIALS):
        assert secret.encode() not in all_bytes
