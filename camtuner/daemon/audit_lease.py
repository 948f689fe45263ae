"""Leases a camera to an audit, which compares the baseline and the tuned settings with a real detector.

The audit only sends requests. The guard still makes every write, and the session ends a lease that expires.
"""

from typing import Literal

from pydantic import BaseModel

from camtuner.core.clock import Clock
from camtuner.core.conditions import Condition
from camtuner.core.controls.device import get_exposure_changes
from camtuner.core.controls.formatting import format_change
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.values import Values, get_control_id
from camtuner.core.errors import CamtunerError
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.daemon.audit_rejections import UNFINISHED_PREFIX, TuningProgress, describe_retry, find_blocking_pause
from camtuner.daemon.learning import LearningState
from camtuner.guard.writer import SettingsWriter
from camtuner.store.status import Assessment

LEASE_TIMEOUT_S = 120.0
"""A lease expires after this time without a request from its audit."""
SETTLED_DECISION_COUNT = 3
"""The number of consecutive conclusive decisions after which tuning counts as finished or as blocked."""

AuditStepName = Literal["begin", "tune", "hold", "owner", "tuned", "end", "return", "query"]
"""The requests of an audit.

"owner" and "tuned" apply the baseline and the tuned settings. "end" ends the lease with the baseline applied. "return"
ends it with the tuned settings applied, unless the daemon only observes or audits. "query" needs no lease, and is
answered with a message that says which settings the camera has and what the daemon does next.
"""


class AuditStep(BaseModel):
    """The data of an `audit` command: one request of an audit. It is sent between processes as JSON."""

    audit: str
    """The ID of the audit that sends the request."""
    name: AuditStepName


class AuditState(BaseModel):
    """The daemon's answer to an `AuditStep`. It is sent between processes as JSON."""

    owner: ImageAdjustment
    """The baseline values of the image controls."""
    tuned: ImageAdjustment
    """The tuned values of the image controls."""
    owner_exposure: Values
    """The baseline values of the exposure controls that the comparison switches."""
    tuned_exposure: Values
    """The tuned values of the exposure controls that the comparison switches."""
    change: str
    """A description of the difference between the two sets of settings that are compared."""
    condition: Condition | None
    is_left_tuned: bool
    """Whether the camera's settings differ from the baseline after this step."""
    settled: bool
    """Whether tuning has finished in the current lighting condition."""
    reason: str
    """The reason for the controller's latest decision, followed by the latest failure of a poll, if any."""


class AuditLease:
    """One audit's exclusive use of a camera. It switches between the baseline and the tuned settings on request."""

    def __init__(
        self, audit_id: str, writer: SettingsWriter, learning: LearningState, clock: Clock, *, is_daemon_tuning: bool
    ) -> None:
        """Starts the lease of the audit `audit_id`, and stores the camera's baseline and current values for comparison.

        `is_daemon_tuning` says whether the daemon tunes the camera without an audit too. Raises `CamtunerError` if
        tuning is paused for any reason other than the write budget.
        """
        if find_blocking_pause(writer):
            raise CamtunerError(f"The camera cannot be audited now. {describe_retry(writer)}")
        self.audit_id = audit_id
        self.is_tuning = False
        """Whether the audit's latest request lets the controller tune the camera."""
        self.writer = writer
        self._learning = learning
        self._may_refuse_early = not is_daemon_tuning
        """Whether a refusal can still prevent every write of the tuning."""
        self._obstacle: str | None = None
        """The reason why tuning cannot finish, with its remedy."""
        self._has_switched = False
        """Whether the audit has applied either side of the comparison."""
        self._clock = clock
        self._baseline_values = dict(writer.ownership.baseline)
        self._tuned_values = dict(writer.ownership.values)
        self._external_change_count = writer.monitor.external_change_count
        self._requested_at_s = clock.monotonic()
        self._conclusive_count = 0
        self._latest_reason = ""
        self._failure_note = ""
        self._condition: Condition | None = None

    @property
    def has_expired(self) -> bool:
        """Whether the audit has sent no request for more than `LEASE_TIMEOUT_S`."""
        return self._clock.monotonic() - self._requested_at_s > LEASE_TIMEOUT_S

    def record_failure(self, error: CamtunerError) -> None:
        """Restarts the count of conclusive decisions after a failed poll, and stores its `error` for the audit."""
        self._conclusive_count = 0
        self._failure_note = f" A poll failed during the tuning: {error}"

    def record_decision(self, event: Event, assessment: Assessment) -> None:
        """Stores the reason of the controller's latest decision `event`, and the lighting condition, for the audit.

        It counts consecutive conclusive decisions, and stops the tuning if that cannot finish. It takes the camera's
        current values as the tuned ones unless `event` is a write or a wait.
        """
        self._condition = assessment.condition or self._condition
        lighting_record = self._learning.memory.records[0] if assessment.condition else None
        progress = TuningProgress(event, self.writer, lighting_record)
        self._conclusive_count = self._conclusive_count + 1 if progress.is_conclusive else 0
        self._may_refuse_early &= event.kind != EventKind.WRITE
        if self._conclusive_count >= SETTLED_DECISION_COUNT:
            self._obstacle = progress.find_obstacle()
        elif self._may_refuse_early and event.kind == EventKind.WAITING:  # A wait precedes each planned write.
            self._obstacle = progress.find_early_obstacle()
        if self._obstacle:
            self.is_tuning = False
            if lighting_record and event.code == ReasonCode.WRITE_LIMIT:
                # The write counts are not saved, so a new controller would take this search for a finished one.
                lighting_record.has_deferred_trials = True
                self._learning.model.has_unsaved_changes = True
        self._latest_reason = event.reason
        if event.kind not in (EventKind.WRITE, EventKind.WAITING):  # Settings on trial are not accepted yet.
            self._tuned_values = dict(self.writer.ownership.values)

    def execute_step(self, step: AuditStepName) -> AuditState:
        """Renews the audit's lease, writes the settings that `step` requests, and returns the resulting `AuditState`.

        Raises `CamtunerError` after an external edit, a profile switch or a new pause, or if tuning cannot finish.
        """
        writer = self.writer
        self._requested_at_s = self._clock.monotonic()
        self.is_tuning = step == "tune" and not self._obstacle
        writer.poll_camera()
        self._check_no_external_change()
        if self._obstacle and step not in ("end", "return"):
            raise CamtunerError(f"{UNFINISHED_PREFIX} {self._obstacle}{self._failure_note}")
        self._has_switched |= step in ("owner", "tuned")
        # WDR may be switched only twice a day, so it keeps its tuned value on both sides of the comparison.
        wdr_values = {name: value for name, value in self._tuned_values.items() if get_control_id(name) == "wdr"}
        comparison_baseline = self._baseline_values | wdr_values
        if step == "tuned":
            writer.write_for_audit(self._tuned_values, "An audit looks at the tuned settings.")
        elif step == "owner":
            writer.write_for_audit(comparison_baseline, "An audit looks at your settings.")
        elif step == "return" and self._has_switched:
            writer.write_for_audit(self._tuned_values, "The audit is over, and tuning goes on.")
        elif step == "end":
            writer.write_for_audit(self._baseline_values, "The audit is over.")
        self._check_no_external_change()
        return AuditState(
            owner=writer.device.get_adjustment(self._baseline_values),
            tuned=writer.device.get_adjustment(self._tuned_values),
            owner_exposure=get_exposure_changes(comparison_baseline, self._tuned_values),
            tuned_exposure=get_exposure_changes(self._tuned_values, comparison_baseline),
            change=format_change(comparison_baseline, self._tuned_values),
            condition=self._condition,
            is_left_tuned=writer.ownership.values != self._baseline_values,
            settled=self._conclusive_count >= SETTLED_DECISION_COUNT,
            reason=self._latest_reason + self._failure_note,
        )

    def _check_no_external_change(self) -> None:
        """Raises `CamtunerError` if an edit, a profile switch or a new pause has occurred since the lease began.

        After an edit or a switch, the audit's two sets of values no longer belong to the active profile.
        """
        writer = self.writer
        if find_blocking_pause(writer):
            raise CamtunerError(f"The audit was cut short. {describe_retry(writer)}")
        if writer.monitor.external_change_count != self._external_change_count:
            raise CamtunerError(
                "Somebody else changed the camera's settings during the audit, or it switched profiles. Run it again."
            )
