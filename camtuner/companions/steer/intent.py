"""Converts a sequence of head poses to the direction in which the camera should move."""

from collections import deque

import numpy as np

from camtuner.companions.steer.centre import CentreCountdown, compute_turn_magnitude, is_plausible_centre
from camtuner.companions.steer.preferences import Preferences
from estimators.companions.head_pose.runtime import HARD_TURN_CLASS, Pose, classify_turn

DEBOUNCE_FRAME_COUNT = 2
"""Number of consecutive frames that must show a hard turn for a move to start."""

Direction = tuple[int, int]
"""The sign of the motion on the pan and tilt axes: -1, 0 or 1."""
STOPPED: Direction = (0, 0)


class SteeringIntent:
    """A state machine that derives the camera's direction from the head's turn away from a centre pose.

    On each axis a hard turn starts a move, a slight turn in the same direction continues it, and anything else stops
    it.

    The centre may have been taken while the operator looked at the keyboard. A hard turn to a pose that is itself a
    plausible centre is then only a look at the screen. So until the centre is confirmed, such a turn starts another
    countdown instead of a move. A centre is confirmed by being saved, by two countdowns that agree, or by a move.
    """

    def __init__(self, preferences: Preferences) -> None:
        self.preferences = preferences
        self.direction = STOPPED
        self.turn_classes: tuple[int, int] | None = None
        """The latest turn class, from -2 to 2, on the pan and tilt axes. None if there is no face or no centre."""
        self.centre_pose: Pose | None = None
        """The pose from which turns are measured. It is None until a countdown has ended."""
        self._is_centre_confirmed = False
        self._countdown: CentreCountdown | None = CentreCountdown(preferences.neutral)
        self._recent_turn_classes: deque[tuple[int, int]] = deque(maxlen=DEBOUNCE_FRAME_COUNT)

    @property
    def centre_prompt(self) -> str:
        """The countdown's instruction to the operator, or an empty string if no countdown is running."""
        countdown = self._countdown
        return countdown.prompt if countdown else ""

    def start_countdown(self, saved_pose: Pose | None) -> None:
        """Stops, and discards the centre pose until a countdown confirms `saved_pose` or, if None, finds a new one."""
        self.centre_pose = None
        self.turn_classes = None
        self._is_centre_confirmed = False
        self._countdown = CentreCountdown(saved_pose)
        self.stop()

    def update_direction(self, pose: Pose | None, time_s: float) -> Direction:
        """Records the `pose` of the frame at `time_s`, which is None without a face, and returns the direction.

        A single misread frame cannot start a move. With no face or no centre pose, the result is `STOPPED`.
        """
        self._advance_countdown(pose, time_s)
        centre_pose = self.centre_pose
        if pose is None or centre_pose is None:
            self.turn_classes = None
            return self.stop()
        pan_class, tilt_class = classify_turn(np.subtract(pose, centre_pose)).tolist()
        self.turn_classes = (-pan_class if self.preferences.mirrored else pan_class, tilt_class)
        if self._is_turn_ambiguous(pose, centre_pose):
            if self._countdown is None:
                self._countdown = CentreCountdown()
                self._advance_countdown(pose, time_s)
            return self.stop()
        self._recent_turn_classes.append(self.turn_classes)
        self.direction = (self._compute_axis_direction(0), self._compute_axis_direction(1))
        if self.direction != STOPPED:
            self._is_centre_confirmed = True
            self._countdown = None
        return self.direction

    def stop(self) -> Direction:
        """Resets the direction to `STOPPED`, clears the recent head turns, and returns `STOPPED`. Only a new hard turn
        of the head starts another move.
        """
        self.direction = STOPPED
        self._recent_turn_classes.clear()
        return STOPPED

    def set_preferences(self, preferences: Preferences) -> None:
        """Applies `preferences` and stops. A change of the saved centre to another pose starts a new countdown."""
        is_current_centre = self.centre_pose is not None and preferences.neutral == self.centre_pose
        if preferences.neutral != self.preferences.neutral and not is_current_centre:
            self.start_countdown(preferences.neutral)
        self.preferences = preferences
        self.stop()

    def _advance_countdown(self, pose: Pose | None, time_s: float) -> None:
        """Passes `pose` to the running countdown, if there is one. When that ends, its result becomes the centre."""
        held_pose = self._countdown.add_pose(pose, time_s) if self._countdown else None
        if held_pose is None:
            return
        if self.centre_pose:
            self._is_centre_confirmed = compute_turn_magnitude(held_pose, self.centre_pose) == 0
        self.centre_pose = held_pose
        self._countdown = None

    def _is_turn_ambiguous(self, pose: Pose, centre_pose: Pose) -> bool:
        """Returns whether `pose` is a hard turn from an unconfirmed `centre_pose`, and is a plausible centre too."""
        if self._is_centre_confirmed or centre_pose == self.preferences.neutral:
            return False
        return is_plausible_centre(pose) and compute_turn_magnitude(pose, centre_pose) == HARD_TURN_CLASS

    def _compute_axis_direction(self, axis: int) -> int:
        """Returns the camera's next direction (-1, 0 or 1) on `axis`, which is 0 for pan and 1 for tilt.

        A hard head turn in `DEBOUNCE_FRAME_COUNT` consecutive frames sets it, any turn to the same side keeps it, and
        anything else gives 0.
        """
        recent_classes = [turn_classes[axis] for turn_classes in self._recent_turn_classes]
        current_sign = self.direction[axis]
        if abs(sum(recent_classes)) == HARD_TURN_CLASS * DEBOUNCE_FRAME_COUNT:
            return recent_classes[-1] // HARD_TURN_CLASS
        is_still_turned = current_sign * recent_classes[-1] > 0
        return current_sign if is_still_turned else 0
