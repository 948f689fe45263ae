"""Lists the causes that limit the tuning of a camera, for `camtuner status` and the page."""

import time
from collections.abc import Callable

from camtuner.config.camera import CameraConfig
from camtuner.core.controls.device import get_exposure_values
from camtuner.guard.write_failures import describe_disabled_control, list_disabled_controls
from camtuner.store.records import CameraRecord, apply_command_locks

RECOGNITION_ANALYTICS = ("plate", "face")
NO_PLATE_NOTE = "No plate has been seen yet, so the tuning and its estimated gain assume the plates' speed and size."


def list_control_notes(record: CameraRecord | None) -> list[str]:
    """Returns the notes on controls that the camera's mode excludes from tuning, that it has refused, or that a
    command has locked.
    """
    if record is None:
        return []
    time_s = record.get_time_s(time.monotonic())
    disabled_controls = list_disabled_controls(record.budget, time_s)
    notes = list(dict.fromkeys(record.identity.untunable_reasons.values()))
    notes += [describe_disabled_control(record.budget, control, time_s) for control in disabled_controls]
    if disabled_controls:
        notes[-1] += " `camtuner resume` ends the wait."
    if record.locked_controls:
        notes.append(f"Locked by command: {', '.join(record.locked_controls)}. `camtuner unlock CONTROL` ends that.")
    return notes


def list_recognition_notes(
    config: CameraConfig, record: CameraRecord | None, has_measured_plate: Callable[[CameraRecord], bool]
) -> list[str]:
    """Returns a note if the shutter cannot be tuned for the camera's plates or faces, and one if no plate was measured.

    `record` is None until the camera has been reached. Its controls are then unknown.
    """
    analytics = [name for name in map(str.lower, config.analytic_weights) if name in RECOGNITION_ANALYTICS]
    if not analytics:
        return []
    notes = []
    controls = get_exposure_values(record.ownership.baseline) if record else {}
    consequence = f"so camtuner cannot reduce the motion blur of {' and '.join(f'{name}s' for name in analytics)}"
    if record and "shutter" in record.identity.untunable_reasons:
        notes.append(f"The camera's mode excludes the shutter from tuning, {consequence}.")
    elif record and "shutter" not in controls:
        notes.append(f"The camera reports no shutter control, {consequence}. Set a short shutter limit by hand.")
    elif config.policy == "paper":
        notes.append(f"`policy: paper` leaves the shutter alone, {consequence}. Remove `policy` to have it tuned.")
    elif "shutter" in config.locked:
        notes.append(f"The shutter is locked, {consequence}. Remove it from `locked` to have it tuned.")
    elif record and "shutter" in record.locked_controls:
        notes.append(f"The shutter is locked, {consequence}. Run `camtuner unlock shutter` to have it tuned.")
    needs_plates = config.reads_plates and apply_command_locks(config, record).can_tune_for_subjects(controls)
    if record and needs_plates and not has_measured_plate(record):
        notes.append(NO_PLATE_NOTE)
    return notes
