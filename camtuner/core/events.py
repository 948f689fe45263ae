"""The typed events that the log, the journal, the page, the metrics and MQTT all render."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Annotated

from pydantic import Field

from camtuner.core.controls.values import Values


class EventKind(StrEnum):
    """What happened. The values are stored, and are part of the JSON output."""

    SAVED = "saved"
    WAITING = "waiting"
    HOLDING = "holding"
    WOULD_WRITE = "would write"
    WRITE = "write"
    KEPT = "kept"
    UNDO = "undo"
    RESTORE = "restore"
    READ_BACK = "read back"
    FOUND = "found"
    CHANGED_BY_OTHERS = "changed by others"
    PAUSED = "paused"
    FAILING = "failing"
    AUDITED = "audited"


WRITE_KINDS = (EventKind.WRITE, EventKind.UNDO, EventKind.RESTORE)
"""The kinds that write to the camera. The guard journals each of these before it sends the write."""


class ReasonCode(StrEnum):
    """Why an event happened, in machine-readable form. The values are stored, and are part of the JSON output."""

    COLLECTING_FRAMES = auto()
    SETTLING = auto()
    CONFIRMING = "second_look"
    NO_GAIN = auto()
    WRITE_LIMIT = auto()
    BLANK = auto()
    ANALYTIC_CONFLICT = auto()
    EXPECTED_GAIN = auto()
    PROBE = auto()
    PAPER_STEP = auto()
    MEASURED_GAIN = auto()
    EXPOSURE_TRIAL = auto()
    READY_FOR_DUSK = auto()
    REMEMBERED = auto()
    FLICKER = auto()
    RECENT_LIGHTING = auto()
    LOSS = auto()
    NO_EFFECT = auto()
    CONSTRAINT_VIOLATION = "harm"
    SCENE_CHANGED = auto()
    UNCHECKED = auto()
    FAULT = auto()

    CAMERA_READ = auto()
    BASELINE_CHANGED = "owner_changed"
    TUNED_VALUES_RETURNED = "ours_returned"
    TUNED_VALUES_DISPLACED = "ours_displaced"
    PROFILE_SWITCHED = auto()
    AMBIGUOUS_BASELINE = auto()
    OUTAGE_AFTER_WRITE = auto()
    SIDE_EFFECT = auto()
    LEFT_OVER = auto()
    STOPPING = auto()
    AUDIT = auto()
    EXERCISE = auto()
    PAUSE_REQUESTED = auto()
    RESTORE_REQUESTED = auto()
    KEEP_REQUESTED = auto()
    LOCK_CHANGED = auto()
    WRITE_CONFLICT = auto()
    REPLACED = auto()
    BUDGET = auto()
    MOVING_OBJECT = auto()
    OUTSIDE_LIMITS = auto()
    OBSERVE_REQUESTED = auto()
    EXPOSURE_MODE = auto()


@dataclass(frozen=True)
class Event:
    """One decision, write or observation about a camera. `old` and `new` are the settings before and after it."""

    kind: EventKind
    code: Annotated[ReasonCode | None, Field(default=None)]
    """None in events that earlier releases stored."""
    reason: str
    """The explanation for the user."""
    old: Values | None = None
    new: Values | None = None
    baseline: Values | None = None
    """The user's settings of the active profile, in a journalled change. Earlier releases did not store it."""
    renamed_controls: dict[str, str] | None = None
    """The `Device.renamed_controls` that the keys of a journalled change reflect, if there are any."""


@dataclass(frozen=True)
class JournalEntry:
    """An event, with its Unix time, the name of the camera and the serial number of the device."""

    at_s: float
    camera: str
    event: Event
    serial: str = ""


EventListener = Callable[[JournalEntry], None]
