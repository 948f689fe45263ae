"""Identifies a camera again when a change of the camera's exposure mode may add, remove or exclude controls."""

from collections.abc import Mapping

from camtuner.core.clock import Clock
from camtuner.core.controls.device import get_exposure_changes
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.guard.commands import Guard
from camtuner.guard.writer import SettingsWriter

IDENTIFICATION_INTERVAL_S = 600.0
"""The time after which a device is identified again, since a change of its mode may not show in its settings."""


class DeviceChangeDetector:
    """Identifies the device of a guard again when that is due, and reports changes of its `untunable_reasons`."""

    def __init__(self, guard: Guard, clock: Clock) -> None:
        self._guard = guard
        self._clock = clock
        self._writer: SettingsWriter | None = None
        self._identified_at_s = 0.0
        self._change_key: object = None
        """Identifies the external changes that had been read at `_identified_at_s`."""
        self._reported_reasons: Mapping[str, str] = {}

    def get_writer(self, *, may_identify: bool) -> SettingsWriter:
        """Returns the writer for the device that answers. It is a new object if the device or its controls changed.

        If `may_identify` is set, a device whose mode may have changed is first identified again.
        """
        now_s = self._clock.monotonic()
        if self._writer and may_identify and self._should_identify_device(self._writer, now_s):
            self._guard.expire_identification()
            self._record_identification(self._writer, now_s)
        writer = self._guard.get_writer()
        if writer is not self._writer:
            self._writer = writer
            self._record_identification(writer, now_s)
        return writer

    def create_mode_event(self, writer: SettingsWriter) -> Event | None:
        """Returns an event if the reasons that exclude controls from tuning differ from those last returned."""
        device = writer.device
        reasons = device.untunable_reasons
        if reasons == self._reported_reasons:
            return None
        messages = list(dict.fromkeys(reasons.values()))
        if names := [name for name in self._reported_reasons if name in device.controls and name not in reasons]:
            messages.append(f"The camera's mode no longer prevents the tuning of {' and '.join(names)}.")
        self._reported_reasons = reasons
        return Event(EventKind.FOUND, ReasonCode.EXPOSURE_MODE, " ".join(messages)) if messages else None

    def _should_identify_device(self, writer: SettingsWriter, now_s: float) -> bool:
        """Returns whether an external change, or `IDENTIFICATION_INTERVAL_S`, has followed the last identification.

        The interval does not apply under tuned exposure settings, unless a tuned control is missing. Writing those can
        itself select another mode, whose detection would restart the tuning at every interval.
        """
        ownership = writer.ownership
        is_exposure_tuned = bool(get_exposure_changes(ownership.values, ownership.baseline))
        has_interval = not is_exposure_tuned or bool(ownership.unrestored_hidden_values)
        is_expired = has_interval and now_s - self._identified_at_s >= IDENTIFICATION_INTERVAL_S
        return is_expired or _get_change_key(writer) != self._change_key

    def _record_identification(self, writer: SettingsWriter, now_s: float) -> None:
        """Records that the device of `writer` is identified at the monotonic time `now_s`."""
        self._identified_at_s = now_s
        self._change_key = _get_change_key(writer)


def _get_change_key(writer: SettingsWriter) -> object:
    """Returns a value that changes with each external change of a control, or of a field that is never tuned."""
    return writer.monitor.external_change_count, writer.ownership.histories[0].active.signature
