"""Moves the camera in the requested direction within its limits, and stops it on any error or input timeout."""

import math
from dataclasses import dataclass

from camtuner.cameras.base import CameraError, LoginRefusedError
from camtuner.cameras.ptz.base import PanTilt, PanTiltPair
from camtuner.companions.steer.intent import DEBOUNCE_FRAME_COUNT, STOPPED, Direction
from camtuner.core.clock import Clock
from estimators.companions.head_pose.runtime import HARD_TURN_CLASS

INPUT_TIMEOUT_S = 0.5
"""The camera is stopped if no direction has been requested for this long."""
MOVE_RENEWAL_INTERVAL_S = 0.5
"""Interval at which a move command is repeated. A camera may end a move by itself after as little as one second."""
HEARTBEAT_TIMEOUT_S = 0.4
"""The main process stops the camera if the controller's process has sent no status for this long."""
POLL_INTERVAL_S = 0.05
REST_POLL_INTERVAL_S = 0.5
"""Interval at which the position is read at rest, to detect an outage or a move by another client."""
RETRY_INTERVAL_S = 0.25
LOGIN_RETRY_INTERVAL_S = 5.0
STOP_CONFIRMATION_S = 0.2
"""A stop is confirmed once the position has stayed within `STOP_TOLERANCE_DEGREES` for this long."""
STOP_TOLERANCE_DEGREES = 0.1
MAX_COMMAND_LATENCY_S = 3.0
"""Time after an error for which a stop is monitored, because a move whose reply was lost may still reach the camera."""
BRAKING_TIME_S = 0.3
BRAKING_CALL_COUNT = 3
"""Number of call latencies from one position reading to the stop after the next: a move, a reading and the stop."""
MIN_LIMIT_MARGIN_DEGREES = 2.0
DEFAULT_FULL_SPEED_DEGREES_PER_S = 100.0
REDUCED_SPEED_FRACTIONS = (0.4, 0.25, 0.15, 0.1, 0.05)
"""The successively lower speeds at which the camera approaches a limit, as fractions of its full speed."""


@dataclass(frozen=True)
class MotionLimits:
    """The allowed (min, max) range of each axis in degrees, and the maximum speed."""

    pan: PanTiltPair
    tilt: PanTiltPair
    max_speed_fraction: float
    """The maximum speed, as a fraction of the camera's full speed."""


class PtzController:
    """Drives a pan/tilt `mount`. The caller passes input to `request_direction`, and calls `step` repeatedly."""

    def __init__(self, mount: PanTilt, limits: MotionLimits, clock: Clock) -> None:
        self._mount = mount
        self._limits = limits
        self._clock = clock
        self.position = mount.get_position()
        self.position_time_s = clock.monotonic()
        """The monotonic time at which `position` was read."""
        self.is_position_valid = True
        """Whether no call to the camera has failed since `position` was read."""
        self.is_at_limit = False
        self.is_moved_externally = False
        """Whether the position changed between the last two readings at rest, as when another client moves it."""
        self.has_unconfirmed_move = True
        """Whether a move of this run, or of an earlier one, may be in effect because no stop has been confirmed."""
        self.error_message = ""
        """The message of the last camera error. It is cleared when a stop has been confirmed."""
        self._target_direction = STOPPED
        self._last_request_time_s = math.inf
        self._last_move_time_s = -math.inf
        self._is_axis_locked = [False, False]
        """For each axis, whether a safety stop blocks its motion."""
        self._has_left_hard_turn = [False, False]
        """For each axis, whether the head has been seen outside a hard turn since the last safety stop."""
        self._hard_turn_frame_counts = [0, 0]
        self.is_move_blocked = False
        """Whether a safety stop is blocking a move that the operator requests."""
        self._velocity: PanTiltPair = (0, 0)
        self._full_speeds_degrees_per_s = [DEFAULT_FULL_SPEED_DEGREES_PER_S] * 2
        """The estimated full speed of each axis. It is raised whenever the camera is measured to be faster."""
        self._stationary_since: tuple[PanTiltPair, float] | None = None
        """The position at which, and the time since which, the camera has appeared stationary after a stop command."""
        self._is_stop_pending = True  # an earlier run may have left the camera moving
        self._monitor_stop_until_s = 0.0
        self._call_latency_s = 0.0
        """The duration of the latest position reading."""

    def request_direction(self, direction: Direction, turn_classes: tuple[int, int] | None = None) -> None:
        """Sets the direction to move in. It must be called for every frame, or `INPUT_TIMEOUT_S` stops the camera.

        After a safety stop, an axis stays locked until `turn_classes` (the head's, or None if it was not seen) show a
        new hard turn on it. That rule is enforced here because only this process is certain to know of every stop.
        """
        if self.error_message or self._has_input_timed_out():
            self._lock_axes()
        if turn_classes is None:
            self._hard_turn_frame_counts = [0, 0]
        for axis, turn_class in enumerate(turn_classes or ()):
            if abs(turn_class) < HARD_TURN_CLASS and not self.error_message:
                self._has_left_hard_turn[axis] = True
            if self._has_left_hard_turn[axis] and abs(turn_class) == HARD_TURN_CLASS:
                self._hard_turn_frame_counts[axis] += 1
            else:
                self._hard_turn_frame_counts[axis] = 0
            self._is_axis_locked[axis] &= self._hard_turn_frame_counts[axis] < DEBOUNCE_FRAME_COUNT
        pan, tilt = (0 if is_locked else sign for sign, is_locked in zip(direction, self._is_axis_locked, strict=True))
        self._target_direction = (pan, tilt)
        self._last_request_time_s = self._clock.monotonic()
        self.is_move_blocked = self._target_direction != direction

    @property
    def current_direction(self) -> Direction:
        """The direction in which the camera is currently commanded to move."""
        return _to_direction(self._velocity)

    @property
    def is_at_rest(self) -> bool:
        """Whether the camera is stopped, as confirmed by reading its position."""
        return self.current_direction == STOPPED and not self._is_stop_pending

    def request_stop(self, *, is_move_in_flight: bool = False) -> None:
        """Discards the requested direction, and makes `step` send a stop and confirm it, even if at rest.

        If `is_move_in_flight`, a move may still reach the camera, so the confirmation takes `MAX_COMMAND_LATENCY_S`.
        """
        self._velocity = (0, 0)
        self._is_stop_pending = True
        self._stationary_since = None
        self._target_direction = STOPPED
        self._lock_axes()
        if is_move_in_flight:
            self.has_unconfirmed_move = True
            self._monitor_stop_until_s = self._clock.monotonic() + MAX_COMMAND_LATENCY_S

    def step(self) -> float:
        """Runs one pan/tilt control cycle, and returns the seconds to wait before the next unless a new request
        arrives.

        It moves the camera in the requested direction within its limits, or stops it if the input has timed out. A
        `CameraError` is stored in `error_message`, not raised, and blocks motion until a stop is confirmed.
        """
        try:
            # After an error, nothing moves until a stop has been confirmed.
            direction = STOPPED if self.error_message or self._has_input_timed_out() else self._target_direction
            if direction != STOPPED:
                self._read_position()
            pan, tilt = (sign * self._compute_safe_speed(axis, sign) for axis, sign in enumerate(direction))
            self.is_at_limit = _to_direction((pan, tilt)) != direction
            if pan or tilt:
                self._send_move((pan, tilt))
            elif not self.is_at_rest:
                self._stop_and_confirm()
            elif self._clock.monotonic() - self.position_time_s >= REST_POLL_INTERVAL_S:
                rest_position = self.position
                self._read_position()
                self.is_moved_externally = math.dist(rest_position, self.position) > STOP_TOLERANCE_DEGREES
        except CameraError as error:
            self.error_message = str(error)
            self.is_position_valid = False
            self.request_stop(is_move_in_flight=self.has_unconfirmed_move)
            if isinstance(error, LoginRefusedError):
                return LOGIN_RETRY_INTERVAL_S
            # After a failed move, the stop is sent without delay.
            return RETRY_INTERVAL_S if direction == STOPPED else 0
        return POLL_INTERVAL_S

    def _has_input_timed_out(self) -> bool:
        """Returns whether the last direction request is over `INPUT_TIMEOUT_S` old. False before the first."""
        return self._clock.monotonic() - self._last_request_time_s > INPUT_TIMEOUT_S

    def _lock_axes(self) -> None:
        """Blocks motion on each axis until the head makes a new hard turn on it."""
        self._is_axis_locked = [True, True]
        self._has_left_hard_turn = [False, False]

    def _send_move(self, velocity: PanTiltPair) -> None:
        """Sends `velocity` to the camera if it has changed, or if the last move command is due for renewal."""
        if velocity != self._velocity or self._clock.monotonic() - self._last_move_time_s >= MOVE_RENEWAL_INTERVAL_S:
            self.has_unconfirmed_move = True
            self.is_moved_externally = False
            self._mount.set_velocity(velocity)
            self._velocity = velocity
            self._stationary_since = None
            self._last_move_time_s = self._clock.monotonic()

    def _stop_and_confirm(self) -> None:
        """Sends a stop unless the camera already appears stationary, and reads its position once, without waiting.

        Once repeated calls have seen a steady position for long enough, it clears the pending stop and `error_message`.
        """
        self._velocity = (0, 0)
        self._is_stop_pending = True
        if self._stationary_since is None:
            self._mount.stop()
        self._read_position()
        if self._stationary_since is None:
            self._stationary_since = (self.position, self.position_time_s)
        rest_position, rest_start_s = self._stationary_since
        if math.dist(rest_position, self.position) > STOP_TOLERANCE_DEGREES:
            self._stationary_since = None
        elif self.position_time_s >= max(rest_start_s + STOP_CONFIRMATION_S, self._monitor_stop_until_s):
            self._is_stop_pending = False
            self.has_unconfirmed_move = False
            self.is_moved_externally = False
            self.error_message = ""

    def _read_position(self) -> None:
        """Updates `position` from the camera, and increases an axis's estimated full speed if it moved faster than
        that.
        """
        previous_position = self.position
        previous_time_s = self.position_time_s
        request_time_s = self._clock.monotonic()
        self.position = self._mount.get_position()
        self.position_time_s = self._clock.monotonic()
        self._call_latency_s = self.position_time_s - request_time_s
        self.is_position_valid = True
        elapsed_s = max(self.position_time_s - previous_time_s, POLL_INTERVAL_S)
        for axis, speed_fraction in enumerate(self._velocity):
            # At a reduced speed the camera may still be decelerating, which would overestimate its full speed.
            if abs(speed_fraction) == self._limits.max_speed_fraction:
                travel_degrees = abs((self.position[axis] - previous_position[axis] + 180) % 360 - 180)
                full_speed = travel_degrees / elapsed_s / abs(speed_fraction)
                self._full_speeds_degrees_per_s[axis] = max(self._full_speeds_degrees_per_s[axis], full_speed)

    def _compute_safe_speed(self, axis: int, sign: int) -> float:
        """Returns the highest speed fraction at which `axis` can stop before its limit in direction `sign`, or 0.

        If this process freezes, the stop comes `HEARTBEAT_TIMEOUT_S` later. Only that case may use up the margin.
        """
        min_degrees, max_degrees = (self._limits.pan, self._limits.tilt)[axis]
        distance_degrees = max_degrees - self.position[axis] if sign > 0 else self.position[axis] - min_degrees
        braking_time_s = max(BRAKING_TIME_S, BRAKING_CALL_COUNT * self._call_latency_s)
        for candidate_fraction in (1, *REDUCED_SPEED_FRACTIONS):
            speed_fraction = min(candidate_fraction, self._limits.max_speed_fraction)
            speed_degrees_per_s = speed_fraction * self._full_speeds_degrees_per_s[axis]
            margin_degrees = max(MIN_LIMIT_MARGIN_DEGREES, HEARTBEAT_TIMEOUT_S * speed_degrees_per_s)
            if braking_time_s * speed_degrees_per_s + margin_degrees < distance_degrees:
                return speed_fraction
        return 0.0


def _to_direction(velocity: PanTiltPair) -> Direction:
    """Returns the sign (-1, 0 or 1) of each component of `velocity`."""
    pan, tilt = (int(math.copysign(1, speed)) if speed else 0 for speed in velocity)
    return pan, tilt
