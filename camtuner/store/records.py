"""The immutable records of one physical camera. Each record is changed by one module, which its docstring names.

Times are in record time: monotonic seconds that continue from the last saved value when the PC restarts. See
`CameraRecord.get_time_s`. The field names are keys of the record files.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from camtuner.config.camera import CameraConfig, Mode
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.menu_entry import MenuEntry
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.measurements import Measurements
from camtuner.store.ownership_state import OwnershipState


@dataclass(frozen=True)
class IdentityRecord:
    """The identity of a device and how to connect to it. Only `camtuner.guard.identity` changes it."""

    key: str
    """A random unique ID, which names the record's files."""
    name: str
    url: str
    model: str
    serial: str
    access: dict[str, Any] = field(default_factory=dict)
    """The configuration keys of the last successful connection. They locate the password and do not contain it."""
    scales: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The minimum and maximum of each numeric control."""
    renamed_controls: dict[str, str] = field(default_factory=dict)
    """The `Device.renamed_controls` that the ownership state already reflects."""
    contact_index: int = 0
    """A sequence number that is higher for a more recently identified device."""
    untunable_reasons: dict[str, str] = field(default_factory=dict)
    """The `Device.untunable_reasons` of the latest identification."""
    former_serial: str = ""
    """The less specific `serial` that this record had before, under which its older journal entries are stored."""
    source_token: str = ""
    """The `Device.source_token` of the latest identification."""
    menu_entries: dict[str, MenuEntry] = field(default_factory=dict)
    """The `Device.menu_entries` of the latest identification."""


@dataclass(frozen=True)
class Pause:
    """A suspension of tuning, with its cause."""

    code: ReasonCode
    reason: str
    until_s: float | None = None
    """The record time at which the pause expires, or None if it lasts until `camtuner resume`."""
    ends_at_s: float | None = None
    """The Unix time at which a pause for a requested duration ends. Record time omits the time that the PC is off."""
    restore_note: str = ""
    """The part of `reason` that says when and why tuned settings were restored during a requested pause."""


@dataclass(frozen=True)
class PauseRecord:
    """Why tuning is suspended, and the faults that count towards a pause. `camtuner.guard.pause` changes it."""

    current: Pause | None = None
    overridden_mode: Mode | None = None
    """The configured mode, if a command selected the other one. An edit of the configured mode ends the override."""
    revert_times_s: tuple[float, ...] = ()
    """The times at which another client recently reverted a write."""
    outage_times_s: tuple[float, ...] = ()
    """The times of recent camera outages that followed a write."""
    is_resume_pending: bool = False
    """Whether the controller has yet to handle a `resume`, which may have come while no daemon ran."""


@dataclass(frozen=True)
class BudgetRecord:
    """The counters that limit further writes to a camera. The guard's `budget` and `write_failures` change them."""

    spent_writes: float = 0.0
    """The level of the leaky bucket at `written_at_s`."""
    written_at_s: float = 0.0
    """The time of the latest write."""
    wdr_switch_times_s: tuple[float, ...] = ()
    """The times of the latest writes that changed WDR (wide dynamic range)."""
    refused_until_s: dict[str, float] = field(default_factory=dict)
    """For each exposure control that the camera lists but did not accept, the time at which it may be retried."""
    failure_counts: dict[str, int] = field(default_factory=dict)
    """For each exposure control, the number of consecutive writes that the camera did not accept."""


@dataclass(frozen=True)
class Rejection:
    """Image settings that gave no gain in a trial on the camera. `camtuner.daemon.learning` imports them."""

    settings: ImageAdjustment
    light: Measurements
    """The image measurements that identify the lighting of the trial."""
    until_s: float
    """The record time at which the rejection expires."""


@dataclass(frozen=True)
class CameraRecord:
    """The records of one device, which are saved together in one file. A replacement camera gets a new one."""

    identity: IdentityRecord
    ownership: OwnershipState
    pause: PauseRecord = field(default_factory=PauseRecord)
    budget: BudgetRecord = field(default_factory=BudgetRecord)
    rejections: tuple[Rejection, ...] = ()
    saved_at_s: float = 0.0
    """The value of `Clock.monotonic` at the latest save."""
    clock_offset_s: float = 0.0
    """Record time minus `Clock.monotonic`."""
    locked_controls: tuple[str, ...] = ()
    """The controls that `camtuner lock` has locked, in addition to the configured ones."""
    is_lock_change_pending: bool = False
    """Whether the stored trials predate the latest change of `locked_controls`."""

    def get_time_s(self, monotonic_s: float) -> float:
        """Converts `monotonic_s` to record time, which continues across restarts of the PC.

        The time for which the PC was off is unknown, and counts as zero.
        """
        has_pc_restarted = monotonic_s < self.saved_at_s
        restart_offset_s = self.saved_at_s if has_pc_restarted else 0.0
        return monotonic_s + self.clock_offset_s + restart_offset_s


def find_record(records: Iterable[CameraRecord], name: str, url: str) -> CameraRecord | None:
    """Returns the record that best matches a configured camera's `name` and `url`, or None if none matches either.

    One of the two is enough, so the record is still found after the camera is renamed or its address changes.
    """

    def list_mismatches(record: CameraRecord) -> tuple[bool, bool]:
        """Returns whether the name, and whether the URL, of `record` differs from the requested one."""
        return record.identity.name != name, record.identity.url != url

    matching_records = (record for record in records if not all(list_mismatches(record)))
    return min(matching_records, key=list_mismatches, default=None)


def get_mode(config: CameraConfig, record: CameraRecord | None) -> Mode:
    """Returns the camera's effective mode: the configured one, unless a command has overridden it."""
    if record and record.pause.overridden_mode == config.mode:
        return "tune" if config.mode == "observe" else "observe"
    return config.mode


def get_locked_controls(config: CameraConfig, record: CameraRecord | None) -> tuple[str, ...]:
    """Returns the ids of the controls that tuning may not change: the configured ones, then those locked by command."""
    command_locks = record.locked_controls if record else ()
    return tuple(dict.fromkeys((*config.locked, *command_locks)))


def apply_command_locks(config: CameraConfig, record: CameraRecord | None) -> CameraConfig:
    """Returns the effective configuration: `config`, with the controls that are locked by command added to `locked`."""
    if not (record and record.locked_controls):
        return config
    return config.model_copy(update={"locked": get_locked_controls(config, record)})


INDEFINITE_PAUSE_REASONS = {
    ReasonCode.PAUSE_REQUESTED: (
        "It was paused on request, and only takes back settings that come to do harm. `camtuner resume` ends that."
    ),
    ReasonCode.RESTORE_REQUESTED: "The settings were restored on request. Run `camtuner resume` to tune again.",
    ReasonCode.KEEP_REQUESTED: "The tuned settings were kept as yours. Run `camtuner resume` to tune on from them.",
    ReasonCode.WRITE_CONFLICT: (
        "Something keeps putting its own settings back, as some recorders do, so tuning has stopped. "
        "Turn that off, then run `camtuner resume`."
    ),
    ReasonCode.OUTAGE_AFTER_WRITE: (
        "The camera went offline after two writes in 24 hours, so tuning has stopped. It may restart whenever a "
        "setting changes: add that control to `locked`, or set `mode: observe`. Then run `camtuner resume`."
    ),
}


def create_indefinite_pause(code: ReasonCode) -> Pause:
    """Returns a pause for the reason `code` that lasts until `camtuner resume`."""
    return Pause(code, INDEFINITE_PAUSE_REASONS[code])
