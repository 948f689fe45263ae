"""What an operator does, as sequences of the poses that were read from fifteen people by models that never saw them."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from camtuner.companions.steer.intent import SteeringIntent
from camtuner.companions.steer.preferences import Preferences

READINGS_PATH = Path(__file__).with_name("head_readings.csv")
"""From `scripts/build_head_models.py`, on Pointing'04 (Gourier, Hall and Crowley, 2004)."""
FRAMES_A_POSE, JITTER_DEGREES = 30, 1.0


def load_sessions(path=READINGS_PATH):
    """For each, the angles that were read, by the true ones."""
    found = defaultdict(dict)
    for sitting, pan, tilt, *read in np.loadtxt(path, delimiter=",").tolist():
        found[int(sitting)][int(pan), int(tilt)] = read
    return dict(found)


def replay_directions(sitting, poses, seed=0):
    """It starts with no saved centre. Returns each frame's direction, by pose; a pose with no face found stops it."""
    intent, rng = SteeringIntent(Preferences()), np.random.default_rng(seed)

    def frame(pose):
        return intent.update_direction(tuple(rng.normal(sitting[pose], JITTER_DEGREES)) if pose in sitting else None)

    return np.array([[frame(pose) for _ in range(FRAMES_A_POSE)] for pose in poses])
