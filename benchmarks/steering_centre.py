"""Measures how often `steer` accepts an ordinary centre pose, and how often a wrong one moves the camera.

Usage: python -m benchmarks.steering_centre. It replays the recorded head readings of fifteen people, in two sessions
each. The operator starts in one pose, and then faces the screen without intending to steer. A second table
gives the cost of confirming the centre: deliberate first turns that do not move the camera.
"""

from camtuner.cli.common import print_table
from tests.head_sequences import CENTRE_POSE, COUNTDOWN_POSE_COUNT, load_sessions, replay_directions, replay_startup

SCENARIOS = (
    ("Facing the webcam", [], CENTRE_POSE),
    ("The screen is 15 degrees below the webcam", [], (0, -15)),
    ("The screen is 15 degrees to its right", [], (15, 0)),
    ("The screen is 15 degrees to its left", [], (-15, 0)),
    ("Looking 30 degrees down for 2 s", [(0, -30)] * 2, CENTRE_POSE),
    ("Looking 30 degrees down for 10 s", [(0, -30)] * 10, CENTRE_POSE),
    ("Looking 15 degrees down for 10 s", [(0, -15)] * 10, CENTRE_POSE),
    ("Looking 30 degrees right for 10 s", [(30, 0)] * 10, CENTRE_POSE),
    ("Looking 30 degrees left for 10 s", [(-30, 0)] * 10, CENTRE_POSE),
)
"""Each element has a name, the initial poses of one second each, and the pose of a head that faces the screen."""
HARD_TURNS = ((45, 0), (-45, 0), (30, 0), (-30, 0), (0, 30), (0, -30))


def main() -> None:
    """Prints for each scenario the number of sessions in which a centre is set, and in which the camera moves."""
    sessions = load_sessions()
    rows = []
    for name, initial_poses, screen_pose in SCENARIOS:
        poses = initial_poses + [screen_pose] * COUNTDOWN_POSE_COUNT
        results = [replay_startup(session, poses) for session in sessions.values()]
        centred_count = sum(centre_pose is not None for centre_pose, _ in results)
        moved_count = sum(directions.any() for _, directions in results)
        rows.append((name, f"{centred_count} of {len(sessions)}", f"{moved_count} of {len(sessions)}"))
    print_table(("At start-up", "A centre is set", "The camera moves"), rows)

    rows = []
    for pose in HARD_TURNS:
        poses = [pose] + [CENTRE_POSE] * COUNTDOWN_POSE_COUNT + [pose]
        replays = [replay_directions(session, poses) for session in sessions.values()]
        first_count = sum(directions[0].any() for directions in replays)
        second_count = sum(directions[-1].any() for directions in replays)
        rows.append((str(pose), f"{first_count} of {len(sessions)}", f"{second_count} of {len(sessions)}"))
    print_table(("Pan and tilt", "The first turn moves the camera", "The second does"), rows)


if __name__ == "__main__":
    main()
