"""Upgrades the database and the camera records of every released version to the current format."""

import sqlite3
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from camtuner.core.controls.values import PROFILE_KEY, Values
from camtuner.core.events import ReasonCode
from camtuner.core.times import DAY_S
from camtuner.store.ownership_state import ControlState, History, OwnershipState, PendingValue, Profile
from camtuner.store.records import CameraRecord, Pause, create_indefinite_pause

DATABASE_VERSION = 4
FIRST_RELEASED_DATABASE_VERSION = 2
# Version 3 only added tables, so one script creates a new database and upgrades an older one.
VERSION_3_SCRIPT = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS learnt (camera TEXT, subject TEXT, data BLOB NOT NULL, PRIMARY KEY (camera, subject));
CREATE TABLE IF NOT EXISTS status (camera TEXT PRIMARY KEY, status TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS journal (
    id INTEGER PRIMARY KEY, at_s REAL NOT NULL, camera TEXT NOT NULL, decision TEXT NOT NULL,
    serial TEXT NOT NULL DEFAULT '', is_change INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS changes ON journal (camera, id) WHERE is_change;
CREATE INDEX IF NOT EXISTS remarks ON journal (id) WHERE NOT is_change;
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT, camera TEXT NOT NULL, action TEXT NOT NULL, data BLOB NOT NULL,
    expires_s REAL NOT NULL, answer TEXT, exit_status INTEGER
);
CREATE TABLE IF NOT EXISTS spans (
    id INTEGER PRIMARY KEY, camera TEXT NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL, state TEXT NOT NULL,
    condition TEXT, gain_points REAL, settings TEXT NOT NULL, owner TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS span_ends ON spans (camera, end_s);
CREATE TABLE IF NOT EXISTS audits (
    camera TEXT NOT NULL, at_s REAL NOT NULL, condition TEXT, verdict TEXT NOT NULL, summary TEXT NOT NULL
);
COMMIT;
"""
VERSION_4_SPAN_COLUMNS = ("lower_gain_points", "upper_gain_points", "video_size_ratio")

RECORD_VERSION = 3
RECORD_ADAPTER = TypeAdapter(CameraRecord)
VERSION_2_WRITE_LATENCY_S = 600.0
VERSION_2_DISPLACED_COST = 2
"""The cost of a migrated history in which displaced values are held by an inactive profile.

Version 2 did not record whether values that disappeared were in another profile, so the cost is low enough to leave
both histories plausible.
"""

RecordFields = dict[str, Any]


def upgrade_database(connection: sqlite3.Connection) -> None:
    """Creates the tables, or upgrades those of a released version. Several processes may call it at the same time."""
    connection.executescript(VERSION_3_SCRIPT)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        column_names = {name for (name,) in connection.execute("SELECT name FROM pragma_table_info('spans')")}
        for name in VERSION_4_SPAN_COLUMNS:
            if name not in column_names:
                connection.execute(f"ALTER TABLE spans ADD COLUMN {name} REAL")
        connection.execute(f"PRAGMA user_version = {DATABASE_VERSION}")


def parse_record(version: int, fields: RecordFields) -> CameraRecord:
    """Returns the camera record for the stored JSON `fields`, upgrading them from the format `version`."""
    if version < 2:
        fields = _upgrade_from_version_1(fields)
    if version < 3:
        fields = _upgrade_from_version_2(fields)
    return RECORD_ADAPTER.validate_python(fields)


def _upgrade_from_version_1(fields: RecordFields) -> RecordFields:
    """Converts the record `fields` from format version 1 to version 2.

    Version 1 had a flag for each kind of pause, and kept a rejection only until the lighting changed.
    """
    pause = None
    if fields["contested"]:
        pause = create_indefinite_pause(ReasonCode.WRITE_CONFLICT)
    elif fields["held"]:
        pause = create_indefinite_pause(ReasonCode.PAUSE_REQUESTED)
    elif fields["pause_reason"]:
        pause = Pause(ReasonCode.BASELINE_CHANGED, fields["pause_reason"], fields["paused_until_s"])
    until_s = fields["saved_at_s"] + DAY_S / 2
    added_fields: RecordFields = {
        "pause": pause,
        "rejections": [rejection | {"until_s": until_s} for rejection in fields["bars"]],
        "access": {},
        "scales": {},
        "always_sent": [],
        "refused_until_s": {},
        "unanswered_until_s": 0.0,
        "displaced": [],
        "switched_from": None,
        "wdr_switched_at_s": [],
        "resumed": False,
    }
    return added_fields | fields


def _upgrade_from_version_2(fields: RecordFields) -> RecordFields:
    """Converts the record `fields` from format version 2 to version 3.

    Version 2 was one flat record, with a list of displaced values instead of profiles.
    """
    identity = {name: fields[name] for name in ("key", "name", "url", "model", "serial", "access", "scales")}
    return {
        "identity": identity | {"contact_index": fields["meeting"]},
        "ownership": _upgrade_ownership(fields),
        "pause": {
            "current": fields["pause"],
            "overridden_mode": fields["switched_from"],
            "revert_times_s": fields["reverted_at_s"],
            "is_resume_pending": fields["resumed"],
        },
        "budget": {
            "spent_writes": fields["writes_spent"],
            "written_at_s": fields["spent_at_s"],
            "wdr_switch_times_s": fields["wdr_switched_at_s"],
            "refused_until_s": fields["refused_until_s"],
        },
        "rejections": fields["rejections"],
        "saved_at_s": fields["saved_at_s"],
    }


def _upgrade_ownership(fields: RecordFields) -> OwnershipState:
    """Builds the `OwnershipState` from the flat `fields` of a version 2 record."""
    controls = _create_controls(fields["last"], fields["owner"])
    initial_values = {name: value for name, value in fields["first"].items() if name != PROFILE_KEY}
    for name, (first_value, baseline, value) in fields["absent"].items():
        if name != PROFILE_KEY:
            controls[name] = ControlState(value, baseline)
            initial_values[name] = first_value

    deadline_s = fields["spent_at_s"] + VERSION_2_WRITE_LATENCY_S
    for name, control in controls.items():
        superseded_values = [PendingValue(value, deadline_s, is_unread=False) for value in fields["late"].get(name, [])]
        sent_values = [
            PendingValue(value, deadline_s, is_unread=fields["unread"]) for value in fields["pending"].get(name, [])
        ]
        controls[name] = control._replace(
            previous_value=fields["earlier"].get(name), pending=(*superseded_values, *sent_values)
        )

    history = History(Profile(controls), reset_controls=tuple(fields["always_sent"]))
    displaced_profiles = [Profile(_create_controls(entry["values"], entry["owner"])) for entry in fields["displaced"]]
    alternative_histories = [
        replace(history, inactive=(profile,), cost=VERSION_2_DISPLACED_COST) for profile in displaced_profiles
    ]

    tuned_values: dict[str, tuple[Any, ...]] = {}
    for profile in (*displaced_profiles, history.active):
        for name, value in profile.unrestored_values.items():
            tuned_values[name] = (*tuned_values.get(name, ()), value)
    is_in_flight = bool(fields["pending"] or fields["late"]) and fields["unanswered_until_s"] > fields["saved_at_s"]
    return OwnershipState(
        values=fields["last"],
        histories=(history, *alternative_histories),
        initial_values=initial_values,
        tuned_values=tuned_values,
        unconfirmed_values={name: values[-1] for name, values in fields["pending"].items()},
        in_flight_until_s=fields["unanswered_until_s"] if is_in_flight else None,
    )


def _create_controls(values: Values, baseline: Values) -> dict[str, ControlState]:
    """Returns a `ControlState` for each control in `values`, paired with its value in `baseline`."""
    return {name: ControlState(value, baseline[name]) for name, value in values.items() if name != PROFILE_KEY}
