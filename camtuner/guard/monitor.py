"""Reads the camera, and applies each reading to the ownership and pause records."""

from contextlib import suppress
from dataclasses import replace

from camtuner.cameras.base import Camera, CameraError, CameraReplacedError, DeviceBusyError, RequestRefusedError
from camtuner.cameras.frames.monochrome import detect_monochrome
from camtuner.config.camera import CameraConfig
from camtuner.core.clock import Clock
from camtuner.core.controls.device import Device
from camtuner.core.controls.values import PROFILE_KEY, Values, get_control_id
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.core.imaging.images import BgrImage
from camtuner.guard import pause
from camtuner.guard.outages import OutageDetector
from camtuner.guard.ownership.reading import CameraReading
from camtuner.guard.ownership.reconcile import reconcile_ownership
from camtuner.guard.write_failures import enable_controls
from camtuner.store import StoreError
from camtuner.store.record_saver import RecordSaver
from camtuner.store.records import CameraRecord, Pause, PauseRecord

MIN_CONCLUSIVE_COLOUR_PERCENT = 10
"""With a lower `colour` setting, a monochrome frame does not imply infrared mode."""
MAX_FRAME_INTERVAL_S = 600.0
"""After a longer time without a frame, a change of the infrared mode counts as having an unknown time."""


class CameraMonitor:
    """Reads one camera's settings, detects changes that camtuner did not make, and updates the camera's record."""

    def __init__(self, config: CameraConfig, camera: Camera, device: Device, saver: RecordSaver, clock: Clock) -> None:
        """Creates the monitor without contacting the camera. `is_restore_due` is initially True."""
        self._config = config
        self._camera = camera
        self._device = device
        self._saver = saver
        self._clock = clock
        self._is_monochrome: bool | None = None
        """Whether the latest frame was infrared. None if that is unknown, or once a reading has used it."""
        self._frame_at_s = -float("inf")
        self._was_frame_recent = False
        """Whether the latest frame followed its predecessor within `MAX_FRAME_INTERVAL_S`."""
        self.outages = OutageDetector()
        self.is_continuous = False
        """False if the camera may have restarted since the latest reading."""
        self.is_restore_due = True
        """Whether any tuned values on the camera must be restored, as the current controller did not choose them."""
        self.external_change_count = 0
        """The number of readings that showed a change which camtuner did not write."""
        self.changed_at_s = -float("inf")
        """The value of `Clock.monotonic` when any setting last changed."""

    def observe_frame(self, image: BgrImage) -> None:
        """Records whether `image` is infrared, which the next reading uses as evidence of the active profile."""
        self._is_monochrome = self._detect_infrared(image, self._saver.record.ownership.values)
        self._was_frame_recent = self._clock.monotonic() - self._frame_at_s <= MAX_FRAME_INTERVAL_S
        self._frame_at_s = self._clock.monotonic()

    def read_infrared_mode(self, values: Values) -> bool | None:
        """Takes a snapshot, and returns whether it is infrared, or None if that cannot be determined.

        `values` are the camera's current settings.
        """
        with suppress(CameraError):
            return self._detect_infrared(self._camera.capture_frame(), values)
        return None

    def poll_camera(self, sent_values: Values | None = None, *, may_pause: bool = True) -> None:
        """Reads the camera's settings, classifies each value as the user's or camtuner's, and saves the record.

        A change that camtuner did not write is journalled, increments `external_change_count` and sets
        `is_restore_due`. An edit by somebody else also pauses tuning, unless `may_pause` is False. An expired pause is
        cleared, and a disabled control is enabled again if it shows a new non-baseline value. `sent_values` are any
        values that were written immediately before this reading. Raises `CameraError` or `StoreError` if reading or
        saving fails.
        """
        old_record = self._saver.record
        reading = self._read_camera(sent_values or {})
        ownership, events = reconcile_ownership(old_record.ownership, reading)
        self.is_continuous = True
        if reading.values != old_record.ownership.values:
            self.changed_at_s = self._clock.monotonic()
            self.is_restore_due |= sent_values is None
        if events or reading.values.get(PROFILE_KEY) != old_record.ownership.values.get(PROFILE_KEY):
            self.external_change_count += 1
            self.is_restore_due = True

        pause_record = pause.clear_expired_pause(old_record.pause, reading.time_s, self._clock.now())
        event = next(iter(events), None)
        if event and event.kind == EventKind.CHANGED_BY_OTHERS:
            if may_pause:
                pause_record = self._pause_after_edit(old_record, event, reading)
            else:
                event = replace(event, kind=EventKind.SAVED, reason="Your settings changed while the daemon was off.")
        # A write that seemed to be ignored may have gone to the other profile. If it appears, the control works.
        arrived_items = reading.settings.items() - old_record.ownership.values.items() - ownership.baseline.items()
        budget_record = enable_controls(old_record.budget, {get_control_id(name) for name, _ in arrived_items})
        self._saver.record = replace(old_record, ownership=ownership, pause=pause_record, budget=budget_record)
        self._saver.save(event)
        self._saver.flush()

    def record_failure(self, error: CameraError) -> None:
        """Records that a request to the camera failed with `error`, so the camera may have restarted.

        If the failure confirms an outage after a write, it counts and saves that outage, and pauses tuning indefinitely
        at the daily limit. A refusal or a replaced camera shows that the device is online, so it does not count as an
        outage.
        """
        self.is_continuous = False
        time_s = self._saver.time_s
        if isinstance(error, RequestRefusedError | CameraReplacedError):
            return
        if not self.outages.record_failure(time_s, is_busy=isinstance(error, DeviceBusyError)):
            return
        record = self._saver.record
        self._saver.record = replace(record, pause=pause.record_outage(record.pause, time_s))
        self.is_restore_due |= self._saver.record.pause.current != record.pause.current
        with suppress(StoreError):  # The next reading saves it, or reports the fault.
            self._saver.save()

    def _read_camera(self, sent_values: Values) -> CameraReading:
        """Returns a reading of the camera's settings, with the evidence of which profile is active.

        It takes a new snapshot if the settings are unexpected, or if a profile switch could otherwise go unnoticed.
        """
        ownership = self._saver.record.ownership
        is_monochrome = self._is_monochrome
        self._is_monochrome = None
        is_watched = self._clock.monotonic() - self._frame_at_s <= MAX_FRAME_INTERVAL_S
        if is_monochrome is not None and is_monochrome != ownership.is_monochrome:
            is_watched &= self._was_frame_recent
        values, signature = self._read_settings()
        active_profile = ownership.histories[0].active
        is_unexpected = values != ownership.values | sent_values or active_profile.signature not in (None, signature)
        # A write or a gap in the readings can hide a switch, which then shows only in the infrared mode.
        has_opposite_lighting = any(
            profile.has_opposite_lighting(active_profile) for profile in ownership.inactive_profiles
        )
        may_hide_switch = has_opposite_lighting and (bool(sent_values) or not self.is_continuous)
        if (is_unexpected or may_hide_switch) and PROFILE_KEY not in values:
            # An earlier frame may show the other profile. A new one takes time, so the settings are read again.
            earlier_settings = values, signature
            is_monochrome = self.read_infrared_mode(values)
            values, signature = self._read_settings()
            if (values, signature) != earlier_settings:
                is_monochrome = self.read_infrared_mode(values)
        return CameraReading(
            values, self._device.controls, self._saver.time_s, signature, is_monochrome, self.is_continuous, is_watched
        )

    def _read_settings(self) -> tuple[Values, str]:
        """Reads the camera, and returns its control values and a digest of the fields that camtuner never writes.

        It records the success or failure for outage detection, and re-raises a `CameraError`.
        """
        try:
            values = self._camera.read_settings()
        except CameraError as error:
            self.record_failure(error)
            raise
        self.outages.record_success()
        return values, self._camera.get_signature()

    def _detect_infrared(self, image: BgrImage, values: Values) -> bool | None:
        """Returns whether `image` is infrared, or None if inconclusive, as when `values` have a very low `colour`."""
        is_monochrome = detect_monochrome(image)
        control = self._device.controls.get("colour")
        if is_monochrome and control and control.to_percent(values.get("colour", 0)) < MIN_CONCLUSIVE_COLOUR_PERCENT:
            return None
        return is_monochrome

    def _pause_after_edit(self, old_record: CameraRecord, event: Event, reading: CameraReading) -> PauseRecord:
        """Returns the pause record with a timed pause for the external edit that `reading` shows.

        An edit that reverts a recent write also counts towards a write conflict.
        """
        time_s = reading.time_s
        timed_pause = Pause(ReasonCode.BASELINE_CHANGED, event.reason, time_s + self._config.pause_s)
        pause_record = pause.start_pause(old_record.pause, timed_pause)
        changed_items = reading.settings.items() - old_record.ownership.values.items()
        is_revert = changed_items <= old_record.ownership.baseline.items()
        if is_revert and time_s - old_record.budget.written_at_s < pause.REVERT_WINDOW_S:
            return pause.record_revert(pause_record, time_s)
        return pause_record
