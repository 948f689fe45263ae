"""Records one camera's state, lighting condition and estimate over time, as spans of the timeline."""

from camtuner.core.conditions import Condition
from camtuner.store.camera_state import STATUS_TIMEOUT_S
from camtuner.store.estimates import UNKNOWN_ESTIMATE, get_estimate
from camtuner.store.records import CameraRecord
from camtuner.store.status import Assessment
from camtuner.store.timeline import Span, Timeline

MAX_POLL_GAP_S = 300 + STATUS_TIMEOUT_S
"""The longest normal time between two polls, given the maximum poll interval of 300 s.

After a longer gap, the PC has slept or its clock has jumped, so the timeline records nothing for the gap.
"""
MAX_IDENTIFICATION_S = 120.0
"""The longest period of unidentified lighting that is attributed to the condition which is identified at its end.

Identification takes a few polls. A longer period had changing light, and its condition stays unknown.
"""


class TimelineRecorder:
    """Adds and extends the spans of one camera."""

    def __init__(self, timeline: Timeline, camera_name: str) -> None:
        self.tuned_since_s: float | None = None
        """The Unix time since which the camera has been tuned for the current lighting condition, or untuned."""
        self._timeline = timeline
        self._camera_name = camera_name
        self._open_span: tuple[int, Span] | None = None
        """The ID and the saved contents of the latest span."""
        self._period_key: str | None = "yours"
        """The lighting condition that the camera has been tuned for since `tuned_since_s`, or "yours" if untuned."""
        self._segment_key: float | None = None
        """The `Assessment.segment_started_at_s` of the latest poll that did not fail."""
        self._segment_start: tuple[int, float] | None = None
        """The ID and the start time of the first span in the current lighting, whether or not that is identified."""

    def record_poll(
        self, now_s: float, record: CameraRecord | None, assessment: Assessment, *, is_failing: bool, is_save_due: bool
    ) -> None:
        """Records the camera's state at the Unix time `now_s`. It starts a span unless the open one has that state.

        The end of the open span is saved only when it is closed, or if `is_save_due` is set.
        """
        span = self._create_span(now_s, None if is_failing else record, assessment)
        segment_key = self._segment_key if span.state == "failing" else assessment.segment_started_at_s
        previous_span = self._open_span[1] if self._open_span else None
        is_contiguous = self._is_contiguous(now_s)
        is_same_segment = is_contiguous and segment_key == self._segment_key
        # The slice omits `start_s` and `end_s`.
        if previous_span and is_same_segment and previous_span[2:] == span[2:]:
            if is_save_due:
                self.extend_open_span(now_s)
            return

        self.extend_open_span(now_s)
        span_id = self._timeline.add_span(self._camera_name, span)
        self._open_span = span_id, span
        first_span_id, started_at_s = self._segment_start or (span_id, now_s)
        is_identified = is_contiguous and self._segment_key is None and now_s - started_at_s <= MAX_IDENTIFICATION_S
        if not (is_same_segment or is_identified):
            self._segment_start = span_id, now_s
        elif previous_span and span.condition and span.condition != previous_span.condition:
            # The lighting was identified just now, or a trial has shown that what looked like daylight is a lit night.
            self._timeline.set_condition(self._camera_name, first_span_id, span.condition)
        self._segment_key = segment_key
        self._update_period(span)

    def extend_open_span(self, now_s: float) -> None:
        """Saves the Unix time `now_s` as the end of the open span, unless there was a gap in the polls."""
        if self._open_span and self._is_contiguous(now_s):
            span_id, span = self._open_span
            self._timeline.extend_span(span_id, now_s)
            self._open_span = span_id, span._replace(end_s=now_s)

    def _is_contiguous(self, now_s: float) -> bool:
        """Returns whether the Unix time `now_s` follows the open span without a gap in the polls."""
        return self._open_span is not None and 0 <= now_s - self._open_span[1].end_s <= MAX_POLL_GAP_S

    def _create_span(self, now_s: float, record: CameraRecord | None, assessment: Assessment) -> Span:
        """Returns a span of zero length at `now_s`. Without a `record` it is a failure, in the last known lighting."""
        if record is None:
            last_condition: Condition | None = self._open_span[1].condition if self._open_span else None
            return Span(now_s, now_s, "failing", last_condition, UNKNOWN_ESTIMATE, {}, {})
        ownership = record.ownership
        estimate = get_estimate(assessment, is_tuned=ownership.is_tuned)
        if not ownership.is_tuned:
            return Span(now_s, now_s, "yours", assessment.condition, estimate, {}, {})
        settings = dict(ownership.values)
        return Span(now_s, now_s, "tuned", assessment.condition, estimate, settings, dict(ownership.baseline))

    def _update_period(self, span: Span) -> None:
        """Moves `tuned_since_s` to the start of `span` if that is tuned for another lighting condition, or untuned."""
        period_key = span.condition if span.state == "tuned" else "yours"
        # Neither an outage nor unidentified lighting changes a setting.
        if span.state == "failing" or period_key in (None, self._period_key):
            return
        self.tuned_since_s = span.start_s
        self._period_key = period_key
