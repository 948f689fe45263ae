"""Detects outages of the camera's API that follow a write, as when each write restarts the camera."""

OUTAGE_WINDOW_S = 30.0
"""An outage that starts within this time after a write is attributed to it."""
MIN_OUTAGE_DURATION_S = 3.0
"""The minimum duration of an outage. A shorter failure is a lost request, as no camera restarts so quickly."""
MIN_BUSY_OUTAGE_DURATION_S = 20.0
"""The minimum duration if the device answers that it is busy, as a recorder does while one of its cameras restarts."""
OUTAGE_POLL_INTERVAL_S = 4.0
"""Maximum time between requests while the duration of an outage is being measured."""


class OutageDetector:
    """Detects a run of failed requests to the camera that starts shortly after a write."""

    def __init__(self) -> None:
        self._written_at_s: float | None = None
        self._failing_since_s: float | None = None

    @property
    def is_measuring(self) -> bool:
        """Whether requests began to fail after a write, and the outage has not been counted yet."""
        if self._written_at_s is None or self._failing_since_s is None:
            return False
        return self._failing_since_s - self._written_at_s <= OUTAGE_WINDOW_S

    def record_write(self, time_s: float) -> None:
        """Stores `time_s` as the time of the latest write. An outage that starts shortly after is attributed to it."""
        self._written_at_s = time_s

    def record_success(self) -> None:
        """Records a successful request, which ends the current run of failures."""
        self._failing_since_s = None

    def record_failure(self, time_s: float, *, is_busy: bool = False) -> bool:
        """Records a failed request at `time_s`, and returns whether it confirms an outage after a write.

        It returns True at most once for each write. `is_busy` means that the device answered that it is busy.
        """
        if self._failing_since_s is None:
            self._failing_since_s = time_s
        min_duration_s = MIN_BUSY_OUTAGE_DURATION_S if is_busy else MIN_OUTAGE_DURATION_S
        if not self.is_measuring or time_s - self._failing_since_s < min_duration_s:
            return False
        self._written_at_s = None
        return True
