"""Tests the PTZ controller on a simulated clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.cameras.base import CameraError
from camtuner.companions.steer.ptz_controller import HEARTBEAT_TIMEOUT_S, MotionLimits, PtzController
from camtuner.core.clock import SimulatedClock
from virtual_camera.mount import FULL_SPEED_DEGREES_PER_S, Mount

DIRECTIONS = st.tuples(st.integers(-1, 1), st.integers(-1, 1))
REQUEST_LATENCY_S = 0.02


class PtzHarness:
    """A `PtzController` and its simulated mount. The harness acts as the controller's driver, and injects faults."""

    def __init__(self, max_speed_fraction=0.5, latency_s=REQUEST_LATENCY_S):
        """Creates a simulated clock, a mount, and a `PtzController` that is limited to `max_speed_fraction`."""
        self.clock = SimulatedClock(0)
        self._latency_s = latency_s
        self.sent_velocities = []
        self.lost_reply_count = 0
        """The number of upcoming velocity commands that take effect but raise `CameraError`."""
        self.ignored_stop_count = 0
        """The number of upcoming stop commands that have no effect."""
        self.mount = Mount(self.clock.now)
        self.controller = PtzController(self, MotionLimits((-90, 90), (-30, 60), max_speed_fraction), self.clock)

    def get_position(self):
        """Advances the simulated clock by the request latency, and returns the mount's (pan, tilt)."""
        self.clock.sleep(self._latency_s)
        return self.mount.position

    def set_velocity(self, velocity):
        """Records `velocity` and applies it to the mount. Then raises `CameraError` if the reply is to be lost."""
        self.clock.sleep(self._latency_s)
        self.sent_velocities.append(velocity)
        self.mount.move(*velocity)
        if self.lost_reply_count:
            self.lost_reply_count -= 1
            raise CameraError("No reply.")

    def stop(self):
        """Decrements `ignored_stop_count`, and stops the mount unless that count was still positive."""
        self.ignored_stop_count -= 1
        if self.ignored_stop_count < 0:
            self.set_velocity((0, 0))

    def run_controller(self, direction, duration_s, turn_classes=(0, 0)):
        """Steps the controller for `duration_s`, requesting `direction` before each step.

        If `direction` is None, nothing is requested, as when no frames arrive. After each step, it asserts that the
        controller does not report a moving mount as being at rest.
        """
        end_s = self.clock.now() + duration_s
        while self.clock.now() < end_s:
            if direction:
                self.controller.request_direction(direction, turn_classes)
            self.clock.sleep(self.controller.step())
            if self.controller.is_at_rest:
                assert self.mount.velocity == (0, 0)


@pytest.mark.parametrize("failed_component", ["camera", "process"])
def test_safety_stop_blocks_motion_until_new_hard_turn(failed_component):
    """After lost camera replies or an input timeout stop the mount, only a new hard head turn moves it again. A
    continuing turn does not, even after a frame without a face.
    """
    harness = PtzHarness(0.05)
    harness.run_controller((1, 0), 0.3, (2, 0))
    harness.run_controller((1, 0), 0.3, (1, 0))
    if failed_component == "camera":
        harness.lost_reply_count = 10
        harness.run_controller((1, 0), 8, (1, 0))
    else:
        harness.run_controller(None, 8, (1, 0))
    harness.run_controller((1, 0), 3, (1, 0))
    assert harness.mount.velocity == (0, 0)
    assert harness.controller.is_move_blocked is True
    assert harness.controller.error_message == ""

    harness.run_controller((1, 0), 0.3, (2, 0))
    assert harness.mount.velocity[0] > 0

    # A hard turn that continues throughout an input timeout does not count as a new one.
    harness.run_controller(None, 1)
    harness.run_controller((1, 0), 1, (2, 0))
    assert harness.mount.velocity == (0, 0)

    # A frame without a detected face does not count as the end of the hard turn.
    harness.run_controller((0, 0), 0.1, None)
    harness.run_controller((1, 0), 1, (2, 0))
    assert harness.mount.velocity == (0, 0)


def test_move_command_repeats_twice_per_second_until_input_timeout():
    harness = PtzHarness()
    harness.run_controller((0, 0), 1)
    harness.run_controller((1, 0), 1)
    harness.run_controller(None, 0.7)
    assert harness.sent_velocities == [(0, 0), *[(0.5, 0)] * 3, (0, 0)]


@pytest.mark.parametrize("max_speed_fraction", [0.1, 0.25, 1])
def test_slow_camera_stops_within_limit(max_speed_fraction):
    harness = PtzHarness(max_speed_fraction, latency_s=0.9)
    for _ in range(40):
        # Each slow step outlasts the input timeout, so the next one needs a new hard turn.
        for tilt_class in (0, 2, 2):
            harness.controller.request_direction((0, 1), (0, tilt_class))
        harness.clock.sleep(harness.controller.step())
    assert 45 < harness.mount.position[1] < 60


@given(st.lists(st.tuples(DIRECTIONS, st.floats(0.1, 8)), max_size=6), st.sampled_from([0.1, 0.5, 1]))
def test_position_stays_within_limits(direction_requests, max_speed_fraction):
    harness = PtzHarness(max_speed_fraction)
    for direction, duration_s in direction_requests:
        harness.run_controller(direction, duration_s)
        pan, tilt = harness.mount.position
        assert -90 <= pan <= 90
        assert -30 <= tilt <= 60


@pytest.mark.parametrize("max_speed_fraction", [0.25, 1])
def test_stop_after_heartbeat_timeout_stays_within_limits(max_speed_fraction):
    """At every step of an approach, a freeze of the controller would leave time to stop before the limit."""
    harness = PtzHarness(max_speed_fraction)
    while not harness.controller.is_at_limit:
        harness.run_controller((1, 0), 0.01)
        overrun_degrees = harness.mount.velocity[0] * FULL_SPEED_DEGREES_PER_S * (HEARTBEAT_TIMEOUT_S + 0.3)
        assert harness.mount.position[0] + overrun_degrees <= 90


def test_position_is_polled_at_rest():
    harness = PtzHarness()
    harness.run_controller((0, 0), 1)
    harness.mount.move(0.5, 0)
    harness.clock.sleep(1)
    harness.mount.move(0, 0)
    harness.run_controller((0, 0), 0.1)
    assert harness.controller.position == pytest.approx((30, 0))
    assert harness.controller.is_moved_externally is True

    harness.run_controller((0, 0), 1)
    assert harness.controller.is_moved_externally is False
    assert harness.sent_velocities == [(0, 0)]


def test_axis_limit_allows_other_axis_and_reverse_motion():
    harness = PtzHarness()
    harness.run_controller((1, -1), 6)
    assert harness.mount.position == pytest.approx((87, -27), abs=1)
    assert harness.controller.is_at_limit is True

    harness.run_controller((-1, 1), 0.5)
    assert harness.mount.velocity == (-0.5, 0.5)


@pytest.mark.parametrize("fault_counter_name", ["ignored_stop_count", "lost_reply_count"])
def test_stop_command_repeats_until_position_confirms_stop(fault_counter_name):
    harness = PtzHarness()
    harness.run_controller((0, 1), 0.3)
    setattr(harness, fault_counter_name, 4)
    harness.run_controller((0, 0), 5)
    assert harness.mount.velocity == (0, 0)
    assert harness.controller.is_at_rest is True
    assert harness.controller.error_message == ""


def test_controller_stops_moving_camera_at_startup():
    harness = PtzHarness()
    harness.mount.move(1, 0)
    harness.run_controller((0, 0), 0.1)
    assert harness.mount.velocity == (0, 0)


def test_lost_move_reply_triggers_immediate_and_repeated_stop():
    harness = PtzHarness()
    harness.lost_reply_count = 1
    harness.run_controller((1, 0), 1)
    assert harness.mount.velocity == (0, 0)
    assert harness.mount.position[0] < 2

    # The move command reaches the camera late, after the first stop command.
    harness.mount.move(0.5, 0)
    harness.run_controller((0, 0), 0.3)
    assert harness.mount.velocity == (0, 0)
