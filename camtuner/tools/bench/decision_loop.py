"""Runs a method's decisions at scheduled times on a simulated clock."""

from collections.abc import Callable, Iterable

from camtuner.core.clock import SimulatedClock
from camtuner.daemon.session import CameraSession
from camtuner.tools.bench.schedule import DECISION_INTERVAL_S

DecisionStep = Callable[[], object]
"""A function that makes one decision of a method: it observes the camera and may write settings."""


def run_decisions(decision_step: DecisionStep, clock: SimulatedClock, times_s: Iterable[float]) -> None:
    """Sets `clock` to each of `times_s` and calls `decision_step`. Skips times that an earlier call has passed."""
    for time_s in times_s:
        if time_s >= clock.now_s:
            clock.now_s = time_s
            decision_step()


def poll_session(session: CameraSession, clock: SimulatedClock, on_poll: Callable[[], None] | None = None) -> None:
    """Polls `session` until its decision is complete, advancing the simulated `clock` by each requested delay.

    `on_poll` is called after each poll.
    """
    while True:
        delay_s = session.run_poll(DECISION_INTERVAL_S)
        if on_poll:
            on_poll()
        if not session.is_decision_in_progress:
            return
        clock.sleep(delay_s)
