"""Locks and unlocks controls by command. `apply_command_locks` makes the result part of the configuration."""

from dataclasses import replace

from camtuner.config.camera import CameraConfig
from camtuner.core.controls.ids import ALL_CONTROLS
from camtuner.core.controls.values import get_control_id
from camtuner.core.errors import InvalidInputError
from camtuner.store.records import CameraRecord, get_locked_controls


def lock_control(config: CameraConfig, record: CameraRecord, control: str) -> CameraRecord:
    """Returns `record` with `control` locked, or unchanged if it already is.

    Raises `InvalidInputError` if the camera has never reported `control`.
    """
    if control in get_locked_controls(config, record):
        return record
    known_controls = set(map(get_control_id, record.ownership.initial_values))
    if control not in known_controls:
        control_list = ", ".join(name for name in ALL_CONTROLS if name in known_controls)
        raise InvalidInputError(f"This camera has no {control} control. Choose from: {control_list}.")
    return replace(record, locked_controls=(*record.locked_controls, control), is_lock_change_pending=True)


def unlock_control(config: CameraConfig, record: CameraRecord, control: str) -> CameraRecord:
    """Returns `record` with `control` unlocked, or unchanged if it is not locked.

    Raises `InvalidInputError` if `config` locks it.
    """
    if control in config.locked:
        raise InvalidInputError(
            f"The configuration locks {control}. Remove it from this camera's `locked`, and reload or restart camtuner."
        )
    if control not in record.locked_controls:
        return record
    locked_controls = tuple(name for name in record.locked_controls if name != control)
    return replace(record, locked_controls=locked_controls, is_lock_change_pending=True)
