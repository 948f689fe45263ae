"""Tests the conversion of head poses to camera directions."""

import numpy as np
import pytest

from camtuner.companions.steer.intent import SteeringIntent
from camtuner.companions.steer.preferences import Preferences
from camtuner.core.errors import CamtunerError
from tests.head_sequences import CENTRE_POSE, COUNTDOWN_POSE_COUNT, load_sessions, replay_directions, replay_startup

RECORDED_SESSIONS = load_sessions()
DEGREES_PER_TURN_CLASS = 15.0


def send_pose(intent, pose, start_s, end_s):
    """Feeds `pose` to `intent` ten times a second from `start_s` to `end_s`. Returns the set of directions."""
    return {intent.update_direction(pose, time_s) for time_s in np.arange(start_s, end_s, 0.1)}


def compute_pan_directions(turn_classes, **preferences):
    """Feeds one frame per turn class to a `SteeringIntent` after its countdown, and returns each pan direction.

    A turn class of 1 is a slight turn, 2 is a hard turn, and None is a frame without a face.
    """
    intent = SteeringIntent(Preferences(**preferences))
    send_pose(intent, intent.preferences.neutral, 0, 4)
    pan_directions = []
    for turn_class in turn_classes:
        pose = None if turn_class is None else (DEGREES_PER_TURN_CLASS * turn_class, 0)
        pan_direction, _ = intent.update_direction(pose, 4)
        pan_directions.append(pan_direction)
    return pan_directions


def test_direction_starts_on_hard_turn_and_persists_on_slight_turn():
    """Only a turn in the same direction continues a move. Any other pose, or a missing face, stops it."""
    assert compute_pan_directions([1, 2, 1, 2, 2, 1, 1, 0, 1], neutral=(0, 0)) == [0, 0, 0, 0, 1, 1, 1, 0, 0]
    assert compute_pan_directions([2, 2, -1, -1, 1], neutral=(0, 0)) == [0, 1, 0, 0, 0]
    assert compute_pan_directions([-2, -2, None, -1, -2, -2], neutral=(0, 0)) == [0, -1, 0, 0, 0, -1]
    assert compute_pan_directions([2, 2, 0], mirrored=True, neutral=(0, 0)) == [0, -1, 0]
    assert compute_pan_directions([2, 2, -1, -1, 1], neutral=(15, 0)) == [0, 0, 0, -1, 0]


def test_countdown_announces_each_second_before_setting_centre():
    intent = SteeringIntent(Preferences())
    for second_index, remaining_s in enumerate((3, 2, 1)):
        send_pose(intent, (15, -10), second_index, second_index + 0.95)
        assert intent.centre_prompt.endswith(f": {remaining_s}")
        assert intent.centre_pose is None
    send_pose(intent, (15, -10), 3, 3.2)
    assert intent.centre_pose == (15, -10)
    assert intent.centre_prompt == ""
    assert intent.update_direction((45, -10), 3.2) == (0, 0)
    assert intent.update_direction((45, -10), 3.3) == (1, 0)


def test_facing_screen_replaces_centre_taken_while_looking_down():
    intent = SteeringIntent(Preferences())
    send_pose(intent, (0, -20), 0, 10)
    assert send_pose(intent, (0, 10), 10, 11) == {(0, 0)}
    assert "set the centre" in intent.centre_prompt
    assert send_pose(intent, (0, 10), 11, 14) == {(0, 0)}
    assert intent.centre_pose == (0, 10)


@pytest.mark.parametrize("confirming_poses", [[(0, -15), (0, 15)], [(40, 15)], [(0, -15), (0, -30)]])
def test_confirmed_centre_allows_turn_to_plausible_pose(confirming_poses):
    """A second countdown at the centre confirms it, and so does a move, which also ends a running countdown."""
    intent = SteeringIntent(Preferences())
    send_pose(intent, (0, 15), 0, 4)
    for index, pose in enumerate(confirming_poses):
        send_pose(intent, pose, 4 + index, 5 + index)
    send_pose(intent, (0, 15), 4 + len(confirming_poses), 10)
    assert (0, -1) in send_pose(intent, (0, -15), 10, 11)
    assert intent.centre_prompt == ""


@pytest.mark.parametrize("is_recentring", [False, True])
@pytest.mark.parametrize(
    ("pose", "expected_cause"), [((0, -25), "down"), ((0, 25), "up"), ((25, 0), "to one side"), ((-45, 0), "one side")]
)
def test_implausible_pose_never_becomes_centre(pose, expected_cause, is_recentring):
    intent = SteeringIntent(Preferences())
    if is_recentring:
        send_pose(intent, (0, 0), -4, 0)
        intent.start_countdown(None)
    assert send_pose(intent, pose, 0, 10) == {(0, 0)}
    assert expected_cause in intent.centre_prompt
    assert send_pose(intent, (0, 0), 10, 14) == {(0, 0)}
    assert intent.centre_pose == (0, 0)


@pytest.mark.parametrize("interrupting_pose", [None, (0, -15), (40, 0)])
def test_countdown_restarts_after_movement_or_lost_face(interrupting_pose):
    intent = SteeringIntent(Preferences())
    send_pose(intent, (0, 0), 0, 2)
    send_pose(intent, interrupting_pose, 2, 3.5)
    send_pose(intent, (0, 0), 3.5, 6.4)
    assert intent.centre_pose is None


@pytest.mark.parametrize("misread_pose", [None, (40, 0)])
def test_countdown_tolerates_one_misread_frame(misread_pose):
    intent = SteeringIntent(Preferences())
    send_pose(intent, (0, 0), 0, 2)
    intent.update_direction(misread_pose, 2)
    send_pose(intent, (0, 0), 2.1, 3.2)
    assert intent.centre_pose == (0, 0)


def test_countdown_rejects_pose_after_last_moment_movement():
    intent = SteeringIntent(Preferences())
    send_pose(intent, (0, -20), 0, 2.95)
    assert send_pose(intent, (0, 10), 3, 7) == {(0, 0)}
    assert intent.centre_pose == (0, 10)


def test_saved_centre_applies_only_after_matching_countdown():
    intent = SteeringIntent(Preferences(neutral=(5, 5)))
    assert send_pose(intent, (0, -30), 0, 10) == {(0, 0)}
    assert "saved centre" in intent.centre_prompt
    send_pose(intent, (0, 0), 10, 14)
    assert intent.centre_pose == (5, 5)


def test_forgetting_saved_centre_starts_countdown():
    intent = SteeringIntent(Preferences(neutral=(5, 5)))
    send_pose(intent, (0, 0), 0, 4)
    intent.set_preferences(Preferences())
    assert send_pose(intent, (40, 0), 4, 5) == {(0, 0)}


def test_looking_down_at_startup_moves_nothing_in_recorded_sessions():
    poses = [(0, -30)] * 2 + [CENTRE_POSE] * COUNTDOWN_POSE_COUNT
    for session in RECORDED_SESSIONS.values():
        centre_pose, directions = replay_startup(session, poses)
        assert not directions.any()
        assert centre_pose == pytest.approx(session[CENTRE_POSE], abs=1)


def test_looking_down_throughout_countdown_moves_nothing_in_recorded_sessions():
    """It covers each session whose frontal pose is a plausible centre despite the jitter, which is all but two."""
    poses = [(0, -30)] * COUNTDOWN_POSE_COUNT + [CENTRE_POSE]
    sessions = [session for session in RECORDED_SESSIONS.values() if max(map(abs, session[CENTRE_POSE])) < 20]
    assert len(sessions) == 28
    for session in sessions:
        _, directions = replay_startup(session, poses)
        assert not directions.any()


def test_recorded_sessions_cover_fifteen_people():
    person_ids = {session_id // 2 for session_id in RECORDED_SESSIONS}
    assert len(person_ids) == 15


@pytest.mark.parametrize("pan_sign", [1, -1])
def test_slight_opposite_turn_ends_move_in_all_recorded_sessions(pan_sign):
    poses = [(0, 0), (45 * pan_sign, 0), (-15 * pan_sign, 0)]
    for session in RECORDED_SESSIONS.values():
        frontal_directions, hard_turn_directions, opposite_turn_directions = replay_directions(session, poses)
        assert not frontal_directions.any()
        assert hard_turn_directions[-1, 0] == pan_sign
        assert pan_sign not in opposite_turn_directions[:, 0]


def test_preferences_save_error_names_cause_and_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CamtunerError, match=r"cannot be saved in .* XDG_CONFIG_HOME"):
        Preferences(neutral=(np.float64(1), 2)).save(tmp_path / "file/camtuner/steering.json")
