"""The `camtuner status` command. It reads only stored state, so it needs no camera and no password."""

import math
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from camtuner.cli.common import (
    DEFAULT_CONFIG_PATH,
    CameraOption,
    ConfigOption,
    JsonOption,
    print_json,
    to_local_datetime,
)
from camtuner.cli.status_mqtt import MqttStatus
from camtuner.config.loading import load_config
from camtuner.core.controls.formatting import format_values
from camtuner.core.errors import CamtunerError
from camtuner.daemon.subject_state import has_measured_plate
from camtuner.guard.recovery import describe_cameras_in_other_directories, describe_unconfigured_cameras
from camtuner.integrations.status_notes import list_control_notes, list_recognition_notes
from camtuner.integrations.web.link import format_certificate_note, get_page_link
from camtuner.store import Store
from camtuner.store.camera_state import RESTORE_PENDING_STATE, STATUS_REFRESH_S, CameraState
from camtuner.store.ownership_report import describe_unresolved


def show_status(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH, camera_name: CameraOption = None, as_json: JsonOption = False
) -> None:
    """Show what each camera is doing, why, and with what estimated gain. While the daemon runs, the command also prints
    the link to the web page.
    """
    config = load_config(config_path)
    states = []
    notes_by_camera = {}
    with ExitStack() as stack:
        store = (
            stack.enter_context(closing(Store(config.state_dir))) if Store.has_state_files(config.state_dir) else None
        )
        is_daemon_running = bool(store and store.directory.is_in_use())
        for camera in config.select_cameras(camera_name):
            record = store.find_record(camera.name, camera.address) if store else None
            if record:  # Messages must use the currently configured name, in case the camera was renamed.
                record = replace(record, identity=replace(record.identity, name=camera.name))
            recognition_notes = list_recognition_notes(
                camera, record, lambda record: store is not None and has_measured_plate(store, record)
            )
            notes_by_camera[camera.name] = list_control_notes(record) + recognition_notes
            states.append(
                CameraState.from_store(camera, record, store, config.interval_s if is_daemon_running else None)
            )
        error_messages = [f"{state.config.name}: {state.state}" for state in states if state.is_failing]
        error_messages += [
            f"{state.config.name}: {RESTORE_PENDING_STATE}"
            for state in states
            if state.is_restore_incomplete and not state.is_failing
        ]
        directory_messages = describe_cameras_in_other_directories(config.select_cameras(camera_name), config.state_dir)
        error_messages += [f"{name}: {message}" for name, message in directory_messages.items()]
        if store:
            if not camera_name:
                error_messages += describe_unconfigured_cameras(config.cameras, store)
            try:
                store.record_files.check_integrity()
            except CamtunerError as error:
                error_messages.append(str(error))
        mqtt_status = MqttStatus.from_store(config.mqtt, store, is_daemon_running=is_daemon_running)
        error_messages += mqtt_status.list_errors()
    page_url = get_page_link(config) if is_daemon_running else None
    if as_json:
        rows = [
            _serialize_state(state, notes_by_camera[state.config.name], is_daemon_running=is_daemon_running)
            for state in states
        ]
        print_json(
            {"running": is_daemon_running, "page": page_url, "cameras": rows, "mqtt": mqtt_status.serialize_report()}
        )
    else:
        failing_first_states = sorted(states, key=lambda state: not state.is_failing)
        for state in failing_first_states:
            _print_state(
                state, notes_by_camera[state.config.name], config.interval_s if is_daemon_running else math.inf
            )
        print(
            f"The daemon is {'running' if is_daemon_running else 'not running'}.", *mqtt_status.list_lines(), sep="\n"
        )
        if page_url:
            print(f"The page, for whoever has this link: {page_url}\n{format_certificate_note(config)}".strip())
    if error_messages:
        raise CamtunerError("\n".join(error_messages))


def _print_state(state: CameraState, notes: list[str], interval_s: float) -> None:
    """Prints one camera's headline, reason, `notes`, audit result and baseline settings, where it has them.

    It adds a warning if the status is stale for a daemon that polls every `interval_s`.
    """
    lines = [f"{state.config.name}: {state.headline}", state.reason, *notes]
    if state.status:
        age_s = time.monotonic() - state.status.steady_s
        if age_s > 2 * interval_s + STATUS_REFRESH_S:
            lines.append(f"That was {age_s:.0f} s ago, and the daemon has said nothing since.")
    if state.is_tuned or state.latest_audit:
        lines.append(state.audit_text)
    if state.record:
        ownership = state.record.ownership
        if state.is_restore_incomplete:
            lines += [message for message in describe_unresolved(state.record) if message not in state.reason]
        if not ownership.ambiguous_controls:
            lines.append(f"Your settings: {format_values(ownership.baseline, state.record.identity.scales)}")
    print(*lines, sep="\n  ", end="\n\n")


def _serialize_state(state: CameraState, notes: list[str], *, is_daemon_running: bool) -> dict[str, Any]:
    """Returns one camera's state, reason, `notes`, quality, gain, latest audit and settings for `--json`."""
    record = state.record
    latest_status = state.status
    quality = None
    if is_daemon_running and latest_status and latest_status.quality is not None:
        quality = round(latest_status.quality)
    audit_fields = None
    if audit := state.latest_audit:
        audit_time = to_local_datetime(audit.at_s).isoformat()
        audit_fields = {"time": audit_time, "verdict": audit.verdict, "summary": audit.summary}
    return {
        "camera": state.config.name,
        "mode": state.mode,
        "state": state.state,
        "headline": state.headline,
        "code": state.reason_code,
        "reason": state.reason,
        "notes": notes,
        "time": latest_status and to_local_datetime(latest_status.at_s).isoformat(),
        "quality": quality,
        "condition": state.assessment.condition,
        **state.estimate.serialize_fields(),
        "audit": audit_fields,
        "settings": record and record.ownership.values,
        "owner": record and record.ownership.baseline,
        "first": record and record.ownership.first_values,
        "restore_owed": bool(record and not record.ownership.is_restored),
        "unreachable": record.ownership.unreachable_values if record else [],
        "ambiguous": record.ownership.ambiguous_controls if record else {},
    }
