"""Makes a camera's tuned settings its baseline, for `camtuner keep`."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from camtuner.core.controls.formatting import format_change
from camtuner.core.errors import CamtunerError
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.guard.ownership.updates import adopt_tuned_values
from camtuner.guard.pause import is_paused_by_keep, start_pause
from camtuner.guard.writer import SettingsWriter
from camtuner.store import StoreError
from camtuner.store.ownership_report import describe_ambiguities
from camtuner.store.past_settings import format_utc_time
from camtuner.store.records import CameraRecord, create_indefinite_pause, get_mode

UNDO_MARGIN_S = 0.001
"""How long before the journal entry of a keep its undo time is. It is the resolution of `format_utc_time`."""
ALREADY_KEPT_REASON = "`keep` has already run, so there is nothing to keep. `camtuner history` has its undo command."
UNSAFE_REASON = "these settings are unsafe in other lighting."
HAZARD_PREFIX = "  - "
"""Starts the line of each hazard in a refusal, which reaches other processes only as text."""


class KeepRefusedError(CamtunerError):
    """A `keep` command left the baseline unchanged."""

    def __init__(self, reason: str) -> None:
        """Prefixes `reason` with "Not kept:"."""
        super().__init__(f"Not kept: {reason}")


def create_hazard_error(hazards: Sequence[str]) -> KeepRefusedError:
    """Returns the refusal that `--force` overrides, with one line for each of `hazards`."""
    hazard_lines = [HAZARD_PREFIX + hazard for hazard in hazards]
    remedy = "Lock the control at fault and let it tune again, or add --force to keep them anyway."
    return KeepRefusedError("\n".join([UNSAFE_REASON, *hazard_lines, remedy]))


def parse_hazards(message: str) -> list[str]:
    """Returns the hazards in a `message` from `create_hazard_error`. Any other refusal has none."""
    return [line.removeprefix(HAZARD_PREFIX) for line in message.splitlines() if line.startswith(HAZARD_PREFIX)]


def describe_stopped_daemon(record: CameraRecord | None) -> str:
    """Returns the reason, with the remedy, for which nothing can be kept while no daemon runs."""
    start_text = "Run `camtuner resume`, start" if record and record.pause.current else "Start"
    remedy = f"{start_text} `camtuner run`, and run this again when `camtuner status` shows tuned settings."
    if record is None:
        return f"the daemon is not running, and has not tuned this camera yet. {remedy}"
    if record.ownership.is_restore_pending:
        return (
            "the daemon is not running, and left settings on the camera that may be an unfinished trial. "
            f"{remedy} Or run `camtuner restore` to get your own settings back."
        )
    if is_paused_by_keep(record.pause):
        return ALREADY_KEPT_REASON
    return f"the daemon is not running, and it restores your settings when it stops. {remedy}"


def check_keepable(writer: SettingsWriter) -> None:
    """Raises `KeepRefusedError` unless the latest reading has confirmed tuned values over an unambiguous baseline."""
    ownership = writer.ownership
    if ambiguities := describe_ambiguities(writer.record):
        raise KeepRefusedError(" ".join(["it is not certain which settings are yours.", *ambiguities]))
    if ownership.unconfirmed_values or ownership.in_flight_until_s is not None:
        raise KeepRefusedError("the camera has not confirmed the latest write. Try again in a few minutes.")
    if ownership.is_tuned:
        return
    if is_paused_by_keep(writer.record.pause):
        raise KeepRefusedError(ALREADY_KEPT_REASON)
    if get_mode(writer.config, writer.record) == "observe":
        raise KeepRefusedError(
            "this camera is only observed, so there is nothing to keep. Set `mode: tune`, or enter the settings "
            "from `camtuner recommend` by hand."
        )
    raise KeepRefusedError(
        "the camera has your own settings now, so there is nothing to keep. `camtuner status` says why."
    )


def keep_tuned_values(writer: SettingsWriter, now_s: float, evidence: str = "") -> str:
    """Makes the latest reading the baseline of the active profile, pauses tuning, and returns a user message.

    The caller must poll immediately before. Nothing is sent to the camera. The pause prevents a new trial, whose values
    would stay on the camera if the PC were then unplugged. `now_s` is the Unix time, and `evidence` is a sentence for
    the message and the journal. Raises `KeepRefusedError` if the values cannot be kept or saved.
    """
    check_keepable(writer)
    old_record = writer.record
    ownership = old_record.ownership
    undo_time_text = format_utc_time(now_s - UNDO_MARGIN_S)
    undo_command = shlex.join(["camtuner", "restore", "--camera", old_record.identity.name, "--at", undo_time_text])
    sentences = [
        f"Kept as your settings: {format_change(ownership.baseline, ownership.values)}.",
        evidence,
        f"To undo this, run `{undo_command}`.",
    ]
    message = " ".join(filter(None, sentences))
    pause_record = start_pause(old_record.pause, create_indefinite_pause(ReasonCode.KEEP_REQUESTED))
    writer.saver.record = replace(old_record, ownership=adopt_tuned_values(ownership), pause=pause_record)
    event = Event(EventKind.SAVED, ReasonCode.KEEP_REQUESTED, message, ownership.values, ownership.values)
    try:
        writer.saver.save(event)
    except StoreError as error:
        writer.saver.record = old_record
        with suppress(StoreError):  # The record is on disk if only the journal failed.
            writer.saver.save()
        raise KeepRefusedError(f"the state cannot be saved. {error}") from None
    writer.monitor.external_change_count += 1  # An undo must not write the values from before the keep.
    return message
