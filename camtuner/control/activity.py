"""Bounds the time for which a write waits for activity in the scene to end."""


class ActivityTimer:
    """Counts consecutive polls with activity. If the activity never ends, writes stop waiting after `timeout_polls`."""

    def __init__(self, timeout_polls: int) -> None:
        self._timeout_polls = timeout_polls
        self._active_poll_count = 0

    def add_poll(self, *, is_active: bool) -> None:
        """Increments the count of consecutive active polls, or resets it unless `is_active`."""
        self._active_poll_count = self._active_poll_count + 1 if is_active else 0

    @property
    def should_wait(self) -> bool:
        """Whether the latest poll had activity, and the timeout has not expired."""
        return 0 < self._active_poll_count <= self._timeout_polls
