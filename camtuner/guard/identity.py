"""Finds the record of the device that answers at a camera's address. Only this module changes an `IdentityRecord`."""

import uuid
from dataclasses import replace

from camtuner.cameras.base import Camera, CameraError, DeviceBusyError
from camtuner.cameras.recorder_ids import is_channel_camera_id
from camtuner.cameras.serials import is_placeholder_serial
from camtuner.cameras.source_binding import bind_sources
from camtuner.config.camera import CameraConfig
from camtuner.core.controls.device import Device
from camtuner.core.controls.renames import map_renamed_keys
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.guard.ownership.reading import CameraReading
from camtuner.guard.ownership.reconcile import create_ownership_state
from camtuner.guard.ownership.renaming import rename_controls
from camtuner.guard.pause import start_pause
from camtuner.guard.write_failures import enable_controls
from camtuner.store import Store
from camtuner.store.records import CameraRecord, IdentityRecord, Pause, find_record
from camtuner.store.registry import describe_other_directory, list_unrestored_elsewhere


def identify_bound_device(camera: Camera, store: Store) -> Device:
    """Identifies `camera`. A channel whose record is not restored keeps the video source in that record."""
    token_by_device = {
        record.identity.serial or record.identity.url: record.identity.source_token
        for record in store.list_records()
        if record.identity.source_token and not record.ownership.is_restored
    }
    with bind_sources(token_by_device):
        return camera.identify_device()


def load_record(
    config: CameraConfig, camera: Camera, device: Device, store: Store, monotonic_s: float
) -> tuple[CameraRecord, Event | None]:
    """Finds or creates the record of `device`, and returns it, not yet saved, with its identity updated.

    The second result is an event for the journal if the record is new, and otherwise None. If `device` has replaced
    another camera, the record includes a pause.
    """
    records = store.list_records()
    device_records = [record for record in records if _matches_device(record.identity, device, config)]
    device_records.sort(key=lambda record: record.identity.serial != device.serial)
    record = _select_by_protocol(device_records, config.protocol)
    if record and is_channel_camera_id(record.identity.serial, device.serial) and not record.ownership.is_restored:
        raise DeviceBusyError(
            "The recorder does not report the `uid` or serial number of this channel's camera. That camera may be "
            "starting, or the account may lack the right to list the recorder's cameras. The camera that was tuned on "
            "this channel is not restored: if you replaced it, reconnect it and run `camtuner restore`."
        )

    event = None
    if record is None:
        store.record_files.check_integrity()
        reading = CameraReading(camera.read_settings(), device.controls, monotonic_s, camera.get_signature())
        identity = IdentityRecord(uuid.uuid4().hex, config.name, config.address, device.model, device.serial)
        identity = replace(identity, renamed_controls=dict(device.renamed_controls))
        record = CameraRecord(identity, create_ownership_state(reading))
        event = Event(
            EventKind.SAVED, ReasonCode.CAMERA_READ, f"Saved your settings of this {device.model}.", new=reading.values
        )

    bounds_by_control = {name: control.bounds for name, control in device.controls.items()}
    scales = {
        name: (minimum, int(maximum))
        for name, (minimum, maximum) in bounds_by_control.items()
        if isinstance(minimum, int)
    }
    identity = replace(
        record.identity,
        name=config.name,
        url=config.address,
        serial=device.serial or record.identity.serial,
        access=config.access_entry,
        scales=scales,
        renamed_controls=dict(device.renamed_controls),
        source_token=device.source_token,
        contact_index=max((other.identity.contact_index for other in records), default=0) + 1,
        untunable_reasons=dict(device.untunable_reasons),
        menu_entries=dict(device.menu_entries),
    )
    if record.identity.serial == device.former_serial != "":
        identity = replace(identity, former_serial=device.former_serial)
    record = update_identity(record, identity)

    predecessor = find_record(records, config.name, config.address)
    if predecessor and predecessor not in device_records:
        reason = "The camera was replaced. Its predecessor's saved settings are kept, and not applied."
        pause = Pause(ReasonCode.REPLACED, reason, record.get_time_s(monotonic_s) + config.pause_s)
        record = replace(record, pause=start_pause(record.pause, pause))
    return record, event


def update_identity(record: CameraRecord, identity: IdentityRecord) -> CameraRecord:
    """Returns `record` with `identity`, and with its values under the control keys that `identity` implies."""
    new_keys = map_renamed_keys(record.identity.renamed_controls, identity.renamed_controls)
    ownership = rename_controls(record.ownership, new_keys)
    budget = enable_controls(record.budget, new_keys)  # A refusal concerned the field that the id meant before.
    return replace(record, identity=identity, ownership=ownership, budget=budget)


def _select_by_protocol(device_records: list[CameraRecord], protocol: str) -> CameraRecord | None:
    """Returns the first of `device_records` that was created with `protocol`, or None.

    Each protocol has its own control ids and units, and so its own record. Raises `CameraError` if the record of
    another protocol is not restored.
    """
    selected_record = None
    for record in device_records:
        access = record.identity.access
        # A record of format 1 has no `access`, and belongs to any protocol.
        record_protocol = access.get("protocol", "vapix") if access else protocol
        if record_protocol == protocol:
            selected_record = selected_record or record
        elif not record.ownership.is_restored:
            raise CameraError(
                f"It still has settings that camtuner wrote with `protocol: {record_protocol}`. "
                "Stop the daemon, and run `camtuner restore`."
            )
    return selected_record


def check_other_state_directories(config: CameraConfig, device: Device, store: Store) -> None:
    """Raises `CameraError` if the baseline of `device` is in another state directory, and is not restored."""
    for directory, record in list_unrestored_elsewhere(store.directory.path):
        if record.identity.url == config.address and _matches_device(record.identity, device, config):
            raise CameraError(describe_other_directory(directory))


def _matches_device(identity: IdentityRecord, device: Device, config: CameraConfig) -> bool:
    """Returns whether the stored `identity` describes `device`.

    It compares the serial numbers if both have a real one, and otherwise the model and either the name or the URL.
    A recorder's channel whose camera is not reported matches every camera that has been on that channel.
    """
    if device.serial and not is_placeholder_serial(identity.serial):
        has_same_serial = identity.serial in (device.serial, device.former_serial)
        return has_same_serial or is_channel_camera_id(identity.serial, device.serial)
    return identity.model == device.model and (identity.name == config.name or identity.url == config.address)
