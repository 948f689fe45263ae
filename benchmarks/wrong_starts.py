"""Measures how often `steer` starts an unintended camera movement or misses an intended one, for fifteen people.

Usage: python -m benchmarks.wrong_starts [READINGS]. Each pose lasts one second. To simulate an operator who does not
intend to steer, the head alternates between the centre of the screen and a small glance in each direction.
"""

import sys
from pathlib import Path

import numpy as np

from camtuner.cli.common import print_table
from tests.head_sequences import CENTRE_POSE, READINGS_PATH, load_sessions, replay_directions

GLANCE_POSES = [(pan, tilt) for pan in (-15, 0, 15) for tilt in (-15, 0, 15) if pan or tilt]
"""The pan and tilt, in degrees, of the head poses that should not move the camera."""
TURN_POSES = [(-45, 0), (45, 0), (0, -30), (0, 30)]
"""The pan and tilt, in degrees, of the head poses that should move the camera. There are two for each axis."""
HEADINGS = (
    "Axis",
    "Wrong starts a minute",
    "Turns followed",
    "Started by a turn on the other",
    "Not stopped by the centre",
)


def main() -> None:
    """Replays recorded head poses, and prints for each axis the unintended camera movements per minute, the turns
    followed, the starts caused by a turn on the other axis, and the missed stops.
    """
    sessions = load_sessions(Path(sys.argv[1]) if sys.argv[1:] else READINGS_PATH)
    # Each array has a count for the horizontal axis and for the vertical axis.
    false_start_counts = np.zeros(2)
    followed_counts = np.zeros(2)
    cross_axis_counts = np.zeros(2)
    missed_stop_counts = np.zeros(2)
    glance_duration_s = 0
    for session in sessions.values():
        poses = [pose for glance_pose in GLANCE_POSES for pose in (CENTRE_POSE, glance_pose)]
        directions = replay_directions(session, poses).reshape(-1, 2)
        glance_duration_s += len(poses)
        is_start = (directions[1:] != 0) & (directions[1:] != directions[:-1])
        false_start_counts += is_start.sum(0)
        for turn_pose in TURN_POSES:
            _, turn_directions, return_directions = replay_directions(session, [CENTRE_POSE, turn_pose, CENTRE_POSE])
            axis = int(turn_pose[1] != 0)
            other_axis = 1 - axis
            if turn_directions[-1, axis] == np.sign(turn_pose[axis]):
                followed_counts[axis] += 1
            if turn_directions[:, other_axis].any():
                cross_axis_counts[other_axis] += 1
            if return_directions[-1, axis] != 0:
                missed_stop_counts[axis] += 1

    turns_per_axis = 2 * len(sessions)
    print(f"{len(sessions)} sessions, and {glance_duration_s / 60:.0f} minutes of glances.")
    rows = []
    for axis, axis_name in enumerate(("Horizontal", "Vertical")):
        false_starts_per_minute = 60 * false_start_counts[axis] / glance_duration_s
        turn_cells = [
            f"{counts[axis]:.0f} of {turns_per_axis}"
            for counts in (followed_counts, cross_axis_counts, missed_stop_counts)
        ]
        rows.append((axis_name, f"{false_starts_per_minute:.2f}", *turn_cells))
    print_table(HEADINGS, rows)


if __name__ == "__main__":
    main()
