"""Prints and counts the events of a run."""

from collections import Counter

from tests.endurance.profile_soak.scenario import HOUR_S


class EventLog:
    def __init__(self, clock):
        """Starts with no event counts, and takes the current time of `clock` as the start of the run."""
        self.counts = Counter()
        self._clock = clock
        self._start_time_s = clock.now_s

    def record_event(self, name, detail=""):
        """Increments the count of `name`, and prints it with `detail` and the elapsed simulated time."""
        self.counts[name] += 1
        elapsed_hours = (self._clock.now_s - self._start_time_s) / HOUR_S
        print(f"[soak {elapsed_hours:.3f} h] {name} {detail}")
