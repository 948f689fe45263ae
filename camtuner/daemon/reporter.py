"""Reports one camera's decisions to the log, the journal, the status and the timeline, omitting repetitions."""

from camtuner.core.errors import get_error_origin
from camtuner.core.events import WRITE_KINDS, Event, EventKind, JournalEntry, ReasonCode
from camtuner.daemon.context import CameraContext
from camtuner.daemon.timeline_recorder import TimelineRecorder
from camtuner.store import StoreError
from camtuner.store.camera_state import STATUS_REFRESH_S
from camtuner.store.records import CameraRecord
from camtuner.store.status import Assessment, Status


class DecisionReporter:
    """Writes one camera's decisions to its journal, its saved status and its timeline."""

    def __init__(self, context: CameraContext) -> None:
        self._context = context
        self._last_event: Event | None = None
        self._last_event_key: tuple[object, ...] | None = None
        """The deduplication key of the latest decision other than a wait."""
        self._saved_status_key: tuple[Event, Assessment] | None = None
        self._refreshed_at_s = 0.0
        self._timeline = TimelineRecorder(context.store.timeline, context.config.name)

    def report_decision(
        self,
        event: Event,
        record: CameraRecord | None,
        quality: float | None,
        assessment: Assessment,
        error: Exception | None = None,
    ) -> None:
        """Journals the decision `event`, and updates the camera's saved status and timeline.

        A decision that repeats the previous one is not journalled again. `error` is the cause of a failure event.
        """
        context = self._context
        event_key = _get_deduplication_key(event, assessment, error)
        # One lasting fault can be raised from several source lines, such as two timeouts that race.
        is_same_failure = error is not None and event == self._last_event
        is_new = event_key is None or not (event_key == self._last_event_key or is_same_failure)
        now_s = context.clock.now()
        if is_new and event.kind not in (*WRITE_KINDS, EventKind.WAITING):
            entry = JournalEntry(now_s, context.config.name, event, record.identity.serial if record else "")
            try:
                context.store.journal.append(entry)
            except StoreError:
                if event.kind != EventKind.FAILING:  # A failure is logged even if the disk is full.
                    raise
            context.listener(entry)
        if event.kind != EventKind.WAITING:
            self._last_event = event
            self._last_event_key = event_key

        is_refresh_due = context.clock.monotonic() - self._refreshed_at_s >= STATUS_REFRESH_S
        is_failing = event.kind == EventKind.FAILING
        self._timeline.record_poll(now_s, record, assessment, is_failing=is_failing, is_save_due=is_refresh_due)
        if (event, assessment) != self._saved_status_key or is_refresh_due:
            status = Status(now_s, event, quality, context.clock.monotonic(), assessment, self._timeline.tuned_since_s)
            context.store.save_status(context.config.name, status)
            self._saved_status_key = event, assessment
            if is_refresh_due:
                self._refreshed_at_s = context.clock.monotonic()

    def close(self) -> None:
        """Extends the open span of the timeline to the current time."""
        self._timeline.extend_open_span(self._context.clock.now())


def _get_deduplication_key(event: Event, assessment: Assessment, error: Exception | None) -> tuple[object, ...] | None:
    """Returns a key that is equal for consecutive events that report the same continuing state.

    Returns None for an event that reports a single occurrence, such as the result of a trial, which is never a repeat.
    """
    if event.kind in (EventKind.KEPT, EventKind.FOUND) or event.code == ReasonCode.NO_EFFECT:
        return None
    if error:  # All failures share one reason code.
        return event.kind, event.code, get_error_origin(error)
    if event.kind == EventKind.WOULD_WRITE:  # Each lighting condition has its own proposal.
        return event.kind, event.code, assessment.condition
    return event.kind, event.code
