"""Migration of the state in `released_ed72abe/`.

Release ed72abe wrote that state. Its process was killed with five toy cameras in five states.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from camtuner.core.events import ReasonCode
from camtuner.guard.commands import Guard
from camtuner.store import Store
from camtuner.store.estimates import Estimate
from camtuner.store.export import SettingsFile
from camtuner.store.records import get_mode
from camtuner.store.timeline import Span
from tests.endurance.toy import BASELINE_VALUES, ToyCamera
from tests.support import WRITE_REASON, create_camera_config

RELEASED_DIRECTORY = Path(__file__).with_name("released_ed72abe")
TUNED_VALUES = BASELINE_VALUES | {"brightness": 30, "contrast": 80}
CAMERA_NUMBERS = {"tuned": 1, "unanswered": 2, "displaced": 3, "resetting": 4, "hidden": 5}
"""The number in each camera's serial and IP address, by camera name."""


@pytest.fixture
def store(tmp_path):
    """A `Store` on a temporary copy of the released state."""
    with closing(Store(shutil.copytree(RELEASED_DIRECTORY / "state", tmp_path / "state"))) as opened_store:
        yield opened_store


def test_migration_preserves_version_2_record_fields(store):
    records = {record.identity.name: record for record in store.list_records()}
    assert list(records) == ["hidden", "resetting", "displaced", "unanswered", "tuned"]
    assert records["tuned"].identity.access["url"] == "http://127.0.0.1:9"
    assert records["tuned"].identity.scales["contrast"] == (0, 100)
    assert records["tuned"].pause.current.code == ReasonCode.PAUSE_REQUESTED
    assert records["resetting"].budget.spent_writes == 2
    assert records["unanswered"].ownership.in_flight_until_s == 1600
    assert records["displaced"].pause.current.until_s == 2800
    assert records["displaced"].ownership.first_values == BASELINE_VALUES
    assert records["displaced"].ownership.unreachable_values == [{"brightness": 30, "contrast": 80}]
    assert records["hidden"].ownership.unreachable_values == [{"contrast": 80}]
    assert get_mode(create_camera_config(), records["hidden"]) == "observe"


def test_exported_settings_equal_migrated_records(store):
    exported_settings = SettingsFile.from_file(RELEASED_DIRECTORY / "settings.json")
    assert exported_settings == SettingsFile.from_records(store.list_records())


@pytest.mark.parametrize("name", CAMERA_NUMBERS)
def test_pending_restore_completes_after_migration(store, clock, name):
    camera = ToyCamera(f"A{CAMERA_NUMBERS[name]}", values=TUNED_VALUES)
    if name == "hidden":
        camera.values["brightness"] = BASELINE_VALUES["brightness"]
    if name == "resetting":
        camera.conditions.add("resets omitted")
    config = create_camera_config(name=name, url=f"http://127.0.0.{CAMERA_NUMBERS[name]}:9")
    Guard(config, camera, store, clock).restore_baseline(*WRITE_REASON)
    assert camera.values == BASELINE_VALUES
    assert len(camera.writes) == 1
    assert store.find_record(name, "").ownership.is_restored


def test_version_3_span_opens_without_interval(tmp_path):
    state_directory = shutil.copytree(RELEASED_DIRECTORY / "state", tmp_path / "state")
    with closing(sqlite3.connect(state_directory / "camtuner.db")) as connection, connection:
        connection.execute(
            "INSERT INTO spans VALUES (1, 'gate', 10, 20, 'tuned', 'fog', 4.5, '{\"contrast\": 80}', '{}')"
        )
    old_span = Span(10, 20, "tuned", "fog", Estimate(4.5), {"contrast": 80}, {})
    new_span = Span(20, 30, "tuned", "fog", Estimate(5.0, (1.0, 9.0), 1.2), {"contrast": 80}, {})
    with closing(Store(state_directory)) as upgraded_store:
        upgraded_store.timeline.add_span("gate", new_span)
        assert upgraded_store.timeline.list_spans("gate", 0) == [old_span, new_span]
