"""Decides when the operator has held a plausible centre pose for a whole countdown."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from estimators.companions.head_pose.runtime import HARD_TURN_CLASS, Pose, classify_turn

COUNTDOWN_S = 3
"""Time for which the pose must be held. It lets the operator read the announcement and look at the screen."""
SMOOTHING_FRAME_COUNT = 5
"""Number of poses whose median is checked, so that a misread frame does not restart the countdown."""
MAX_HELD_POSE_COUNT = 300
MAX_POSE_GAP_S = 1.0
"""The countdown restarts after this long without a face or a frame."""
WEBCAM_POSE: Pose = (0, 0)
"""The pose of a head that faces the webcam."""
NO_FACE_PROMPT = "No face is in view. Face the screen, to set the centre."


def is_plausible_centre(pose: Pose, reference_pose: Pose = WEBCAM_POSE) -> bool:
    """Returns whether `pose` is less than a hard turn from `reference_pose` on both axes.

    From any other centre, an operator who returns to `reference_pose` would start the camera.
    """
    return compute_turn_magnitude(pose, reference_pose) < HARD_TURN_CLASS


class CentreCountdown:
    """Counts down while the head is steady and plausibly at the centre, and restarts whenever it is not."""

    def __init__(self, saved_pose: Pose | None = None) -> None:
        """With `saved_pose`, the countdown confirms that centre. Without it, the held pose becomes the centre."""
        self._saved_pose = saved_pose
        self._recent_poses: deque[Pose] = deque(maxlen=SMOOTHING_FRAME_COUNT)
        self._held_poses: deque[Pose] = deque(maxlen=MAX_HELD_POSE_COUNT)
        """The poses since the head last moved. Their median is the candidate centre."""
        self._start_time_s = 0.0
        self._last_pose_time_s = -math.inf
        self.prompt = NO_FACE_PROMPT
        """The current instruction to the operator, for the terminal and the page."""

    def add_pose(self, pose: Pose | None, time_s: float) -> Pose | None:
        """Records the `pose` of the frame at `time_s`. Returns the centre if the countdown has ended, or else None."""
        if time_s - self._last_pose_time_s > MAX_POSE_GAP_S:
            self._recent_poses.clear()
            self._held_poses.clear()
            self.prompt = NO_FACE_PROMPT
        if pose is None:
            return None
        self._last_pose_time_s = time_s
        self._recent_poses.append(pose)
        smoothed_pose = _compute_median_pose(self._recent_poses)
        if not self._held_poses or compute_turn_magnitude(smoothed_pose, _compute_median_pose(self._held_poses)):
            self._held_poses.clear()
            self._start_time_s = time_s
        self._held_poses.append(pose)
        held_pose = _compute_median_pose(self._held_poses)
        if not is_plausible_centre(held_pose, self._saved_pose or WEBCAM_POSE):
            self._start_time_s = time_s
            self.prompt = self._describe_rejection(held_pose)
            return None
        remaining_s = math.ceil(self._start_time_s + COUNTDOWN_S - time_s)
        self.prompt = f"Face the screen and hold your pose, to set the centre: {max(remaining_s, 1)}"
        # The smoothed pose lags, so the latest frame shows whether the head is just leaving the held pose.
        if remaining_s > 0 or compute_turn_magnitude(pose, held_pose):
            return None
        return self._saved_pose or held_pose

    def _describe_rejection(self, pose: Pose) -> str:
        """Returns the cause and the remedy for an implausible `pose`."""
        if self._saved_pose:
            return "Your head is turned away from your saved centre. Face the screen, or set a new centre on the page."
        pan, tilt = pose
        tilt_name = "up" if tilt > 0 else "down"
        direction_name = "to one side" if abs(pan) > abs(tilt) else tilt_name
        return (
            f"Your head is turned too far {direction_name} to be the centre. "
            "Face the screen. If you already do, move the webcam in front of your face."
        )


def compute_turn_magnitude(pose: Pose, reference_pose: Pose) -> int:
    """Returns the larger absolute turn class (0, 1 or 2) of the two axes of `pose`, relative to `reference_pose`."""
    return int(abs(classify_turn(np.subtract(pose, reference_pose))).max())


def _compute_median_pose(poses: Sequence[Pose]) -> Pose:
    """Returns the median of `poses` on each axis."""
    pan, tilt = np.median(poses, axis=0).tolist()
    return pan, tilt
