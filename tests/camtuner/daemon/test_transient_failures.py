"""A poll that loses only its frame is skipped, up to a limit."""

import pytest

from camtuner.cameras.base import CameraError, DeviceBusyError, LoginRefusedError
from camtuner.core.events import EventKind
from camtuner.daemon.session import MAX_SKIPPED_FRAME_COUNT
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import Simulation

TRANSIENT_FAILURES = [
    ("capture_frame", CameraError("Timeout.")),
    ("capture_frame", DeviceBusyError("Session limit.")),
    ("read_settings", DeviceBusyError("Busy.")),
]


class FailingCamera(ToyCamera):
    """A toy camera that raises queued errors."""

    def __init__(self):
        super().__init__()
        self.errors = {"capture_frame": [], "read_settings": []}
        """For each method, the errors that its next calls raise."""

    def capture_frame(self):
        """Raises the next queued error, or returns a frame."""
        if self.errors["capture_frame"]:
            raise self.errors["capture_frame"].pop()
        return super().capture_frame()

    def read_settings(self):
        """Raises the next queued error, or returns the control values."""
        if self.errors["read_settings"]:
            raise self.errors["read_settings"].pop()
        return super().read_settings()


@pytest.fixture
def simulation(store, clock):
    """A simulation whose first trial has just been written."""
    simulation = Simulation(FailingCamera(), store, clock, estimate_toy_quality)
    for _ in range(20):
        clock.sleep(simulation.session.run_poll(5))
        if simulation.camera.writes:
            return simulation
    pytest.fail("no trial was written in 20 polls")


@pytest.mark.parametrize(("method", "error"), TRANSIENT_FAILURES)
def test_trial_survives_transient_failures(simulation, method, error):
    simulation.camera.errors[method] = [error] * MAX_SKIPPED_FRAME_COUNT
    simulation.run(1)
    assert EventKind.FAILING not in simulation.list_event_kinds()
    assert EventKind.KEPT in simulation.list_event_kinds()


@pytest.mark.parametrize(("method", "error"), TRANSIENT_FAILURES)
def test_trial_is_undone_when_failures_exceed_limit(simulation, method, error):
    simulation.camera.errors[method] = [error] * (MAX_SKIPPED_FRAME_COUNT + 1)
    assert simulation.run(1).kind == EventKind.FAILING
    assert simulation.camera.values == BASELINE_VALUES


def test_refused_frame_login_is_not_skipped(simulation):
    simulation.camera.errors["capture_frame"] = [LoginRefusedError("Refused.")]
    assert simulation.run(1).kind == EventKind.FAILING
