"""Chooses the single shutter limit that has the best mean score over all cameras of a run (the fleet)."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from camtuner.core.controls.shutter import ALL_FLICKER_FREE_S
from camtuner.tools.bench.results import CameraSettings
from camtuner.tools.bench.schedule import PHASES
from camtuner.tools.bench.scoring import Scorer

CANDIDATE_LIMITS_S = tuple(sorted(ALL_FLICKER_FREE_S, reverse=True))
"""The flicker-free shutter limits to compare. They are in descending order, so that the longest wins a tie."""


def limit_shutter(settings: CameraSettings, limit_s: float) -> CameraSettings:
    """Returns `settings` with a shutter limit of at most `limit_s`. A limit that is already shorter is kept."""
    exposure = settings.exposure
    return settings._replace(exposure=exposure._replace(shutter_s=min(limit_s, exposure.shutter_s)))


def score_shutter_limits(
    scorer: Scorer, factory_settings: CameraSettings, extra_limits_s: Sequence[float] = ()
) -> list[float]:
    """Returns one camera's mean selection score over the phases, for `CANDIDATE_LIMITS_S` and then `extra_limits_s`."""
    candidates = [limit_shutter(factory_settings, limit_s) for limit_s in (*CANDIDATE_LIMITS_S, *extra_limits_s)]
    return [fmean(scorer.calculate_selection_score(phase, settings) for phase in PHASES) for settings in candidates]


def choose_fleet_shutter(scores_by_camera: Sequence[Sequence[float]], extra_limits_s: Sequence[float] = ()) -> float:
    """Returns the shutter limit, in seconds, that has the highest mean score over all cameras.

    `scores_by_camera` holds the result of `score_shutter_limits` for each camera, with the same `extra_limits_s`.
    """
    mean_scores = np.mean(scores_by_camera, axis=0)
    return (*CANDIDATE_LIMITS_S, *extra_limits_s)[int(mean_scores.argmax())]
