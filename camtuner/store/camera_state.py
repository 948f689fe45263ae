"""Describes a camera's state, its cause and the gain from tuning, for `camtuner status`, the web page and MQTT."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from camtuner.config.camera import CameraConfig, Mode
from camtuner.core.conditions import Condition, format_condition, format_condition_phrase
from camtuner.core.controls.device import get_exposure_changes
from camtuner.core.controls.formatting import format_change
from camtuner.core.events import EventKind, ReasonCode
from camtuner.core.times import format_timestamp
from camtuner.store import Store
from camtuner.store.estimates import UNKNOWN_ESTIMATE, Estimate, get_estimate
from camtuner.store.ownership_report import describe_unresolved
from camtuner.store.records import CameraRecord, get_mode
from camtuner.store.status import UNASSESSED, Assessment, Status
from camtuner.store.timeline import StoredAudit

STATUS_REFRESH_S = 30
"""The interval at which the daemon saves a status that has not changed."""
STATUS_TIMEOUT_S = 180
"""A status that is older than the poll interval plus this time shows that the daemon has stopped reporting."""
RESTORE_PENDING_STATE = "restore owed"
"""The state of a camera that is not fully restored while no daemon is running."""
SILENT_STATE = "silent"
"""The state of a camera on which the running daemon is not reporting."""
FAILING_STATES = (EventKind.FAILING, RESTORE_PENDING_STATE, SILENT_STATE)


@dataclass(frozen=True)
class CameraState:
    """The state of one camera as it is presented to the user, derived from its record and its saved status."""

    config: CameraConfig
    record: CameraRecord | None
    status: Status | None
    """The daemon's latest saved status, which may be stale."""
    state: str
    """The kind of the latest event, or one of "new", "stopped", "restore owed" and "silent"."""
    reason: str
    latest_audit: StoredAudit | None = None
    """The most recent audit of the camera, or None if there has been none."""

    @classmethod
    def from_store(
        cls, config: CameraConfig, record: CameraRecord | None, store: Store | None, interval_s: float | None
    ) -> "CameraState":
        """Returns the camera's state, using the status and the audits that are saved in `store`.

        `interval_s` is the daemon's poll interval, or None if no daemon is running.
        """
        status = store.load_status(config.name) if store else None
        audits = store.timeline.list_audits(config.name) if store else []
        state, reason = _get_state_and_reason(record, status, interval_s)
        return cls(config, record, status, state, reason, audits[-1] if audits else None)

    @property
    def is_failing(self) -> bool:
        """Whether the camera is failing, is left unrestored with no daemon running, or is not being reported on."""
        return self.state in FAILING_STATES

    @property
    def is_restore_incomplete(self) -> bool:
        """Whether a value is ambiguous, or the user asked for a restore that cannot reach every profile yet."""
        if self.record is None:
            return False
        pause = self.record.pause.current
        is_restore_requested = self.mode == "observe" or bool(pause and pause.code == ReasonCode.RESTORE_REQUESTED)
        ownership = self.record.ownership
        return bool(ownership.ambiguous_controls or (is_restore_requested and ownership.unreachable_values))

    @property
    def is_tuned(self) -> bool:
        """Whether the camera's latest read settings differ from its baseline. It is False without a record."""
        return bool(self.record and self.record.ownership.is_tuned)

    @property
    def is_paused(self) -> bool:
        """Whether a pause is on record. Waiting for the write budget does not count as a pause."""
        return bool(self.record and self.record.pause.current)

    @property
    def mode(self) -> Mode:
        """The effective mode, "tune" or "observe", including any override by a command."""
        return get_mode(self.config, self.record)

    @property
    def reason_code(self) -> ReasonCode | None:
        """The reason code of the latest event, or None if `reason` does not come from that event."""
        return self.status.event.code if self.status and self.status.event.reason == self.reason else None

    @property
    def assessment(self) -> Assessment:
        """The controller's latest assessment, or `UNASSESSED` if the status is stale or the camera is failing."""
        return self.status.assessment if self.status and self._is_status_current else UNASSESSED

    @property
    def estimate(self) -> Estimate:
        """The estimated effect of the current settings. It is unknown unless the daemon is polling the camera."""
        if not (self.record and self._is_status_current):
            return UNKNOWN_ESTIMATE
        return get_estimate(self.assessment, is_tuned=self.is_tuned)

    @property
    def changes_text(self) -> str:
        """A description of how the current settings differ from the baseline. It is empty if they do not."""
        if self.record and self.is_tuned:
            return format_change(self.record.ownership.baseline, self.record.ownership.values)
        return ""

    @property
    def label(self) -> str:
        """A short label for the state, such as "Tuned" or "Needs attention"."""
        if self.is_failing:
            return "Needs attention"
        if self.state in ("new", "stopped"):
            return "Not running"
        if self.reason_code == ReasonCode.AUDIT:
            return "Being audited"
        if self.is_paused:
            return "Paused"
        if self.is_tuned:
            return "Trying a change" if self.assessment.is_trial_running else "Tuned"
        return "Observing" if self.mode == "observe" else "Your settings"

    @property
    def headline(self) -> str:
        """A summary of the state in one or two sentences, with the tuned controls and the estimated gain."""
        changes_text = self.changes_text
        condition = self._confirmed_condition
        if self.is_failing or self.state in ("new", "stopped"):
            paused_text = ", and paused" if self.is_paused else ""
            return f"Not being tuned{paused_text}. {self._describe_last_known_settings()}".strip()
        if self.reason_code == ReasonCode.AUDIT:
            return "An audit has the camera, so it is not being tuned."

        lighting_text = format_condition_phrase(condition) if condition else ""
        if not changes_text:
            return self._describe_untuned_camera(lighting_text)
        if self.assessment.is_trial_running:
            return f"Trying a change: {changes_text}."

        is_tuned_for_earlier_lighting = self.assessment.uncounted and not self.assessment.gain_points
        if is_tuned_for_earlier_lighting:
            period_text = f" earlier, and now {lighting_text}" if lighting_text else " earlier"
        else:
            period_text = f" for {format_condition(condition)}" if condition else ""
            if self.status and self.status.since_s:
                period_text += f" since {format_timestamp(self.status.since_s)}"
        prefix = "Paused, and tuned" if self.is_paused else "Tuned"
        return f"{prefix}{period_text}: {changes_text}. {self._describe_estimate()}"

    @property
    def audit_text(self) -> str:
        """A sentence that gives the latest audit's result. Only an audit measures the gain with a real detector."""
        audit = self.latest_audit
        if not audit:
            return "Not measured yet: `camtuner audit` does that with a real detector."
        lighting_text = f" ({format_condition(audit.condition)})" if audit.condition else ""
        return f"Measured by an audit{lighting_text}, {format_timestamp(audit.at_s, with_date=True)}: {audit.summary}"

    @property
    def _confirmed_condition(self) -> Condition | None:
        """The current lighting condition, or None if it is unknown or unconfirmed."""
        evaluated_controls: Collection[str] = ()
        if self.record and self.estimate.gain_points is not None:
            evaluated_controls = get_exposure_changes(self.record.ownership.values, self.record.ownership.baseline)
        condition = self.assessment.condition
        return condition if is_condition_confirmed(condition, evaluated_controls) else None

    @property
    def _is_status_current(self) -> bool:
        """Whether `status` comes from a running daemon that has polled the camera successfully."""
        return self.status is not None and self.status.event.kind == self.state and not self.is_failing

    def _describe_estimate(self) -> str:
        """Returns sentences that give the estimated gain and video size, or the reason why the gain is unknown."""
        assert self.record
        estimate = self.estimate
        if self.config.policy == "paper":
            return "This policy estimates no gain."
        if uncounted_text := " and ".join(self.assessment.uncounted):
            return f"The gain is unknown: the {uncounted_text} limit has not been compared with yours in this light."
        if estimate.gain_points is None:
            return "The gain is unknown until these settings have been evaluated in this light."
        ownership = self.record.ownership
        if not estimate.gain_points and "shutter" in get_exposure_changes(ownership.values, ownership.baseline):
            return "The image looks the same, so no gain is estimated; the shutter limit reduces blur in low light."
        return f"Estimated {estimate.format_gain()}. Video is {estimate.format_video_size()}."

    def _describe_last_known_settings(self) -> str:
        """Returns a sentence on the settings that the camera had when last read, or "" if it has no record."""
        if not self.record:
            return ""
        ownership = self.record.ownership
        if ownership.ambiguous_controls:
            return "It needs to know which settings are yours."
        if self.changes_text:
            return f"When last seen it had tuned settings: {self.changes_text}."
        if ownership.unreachable_values:
            return "It may not be fully restored."
        return "It last had your settings."

    def _describe_untuned_camera(self, lighting_text: str) -> str:
        """Returns the headline of a camera that has its baseline. `lighting_text` is empty or like "at night"."""
        if self.is_paused:
            prefix = "Paused"
        elif self.mode == "observe":
            prefix = "Only observing"
        else:
            prefix = "Not changed"
        suffix = f", {lighting_text}" if lighting_text else ""
        return f"{prefix}: it has your settings{suffix}."


def is_condition_confirmed(condition: Condition | None, evaluated_controls: Collection[str]) -> bool:
    """Returns whether `condition` may be stated as fact, after a trial of `evaluated_controls` in it.

    Auto-exposure can make a night look like normal light, and only a trial of a shutter limit distinguishes them.
    """
    return condition is not None and (condition != "normal" or "shutter" in evaluated_controls)


def _get_state_and_reason(
    record: CameraRecord | None, status: Status | None, interval_s: float | None
) -> tuple[str, str]:
    """Returns a camera's state name and its explanation. `interval_s` is None if no daemon is running."""
    if interval_s is not None:
        if status is None or time.monotonic() - status.steady_s > interval_s + STATUS_TIMEOUT_S:
            reason = "The daemon is not reporting on it. Reload the daemon, or check its log and the free space."
            return SILENT_STATE, reason
        return status.event.kind, status.event.reason
    if record is None:
        return "new", "It has not been reached yet."
    if record.ownership.is_restore_pending:
        messages = ["It still has camtuner's settings. Run `camtuner restore`.", *describe_unresolved(record)]
        return RESTORE_PENDING_STATE, " ".join(messages)
    if not record.ownership.is_restored:
        return RESTORE_PENDING_STATE, " ".join(describe_unresolved(record))
    pause = record.pause.current
    if pause and pause.until_s is None:
        return "stopped", pause.reason
    return "stopped", "It was left with your settings."
