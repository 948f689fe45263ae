"""Builds lighting records for the tests of recommendations and keep hazards."""

from camtuner.control.claim import Claim
from camtuner.control.memory import BASELINE_ACTION, LightingRecord, TrialResult
from camtuner.core.controls.settings import Settings
from camtuner.scene.statistics import FrameStatistics

IMAGE_VALUES = {"brightness": 50, "contrast": 50, "colour": 50, "sharpness": 50}
BASELINE = Settings(IMAGE_VALUES | {"shutter": "1/6 s", "gain": 50, "exposure": 50, "wdr": "off", "defog": "off"})
STATISTICS = FrameStatistics(
    shadows=0, highlights=0, level=115, spread=50, colour=30, bits_per_pixel=1.5, black=10, noise=2, banding=0
)


def create_trial(action, changes, gain_points=0.0, statistics=STATISTICS, **fields):
    """Returns the `TrialResult` of `BASELINE` with `changes`. `fields` are its further fields."""
    return TrialResult(action, BASELINE | changes, statistics, claim=Claim().add_gain(gain_points, 2), **fields)


def create_record(condition, *trials, baseline=BASELINE, statistics=STATISTICS, **fields):
    """Returns a `LightingRecord` with `trials`, whose search is complete unless `fields` say otherwise."""
    results = [TrialResult(BASELINE_ACTION, baseline, statistics), *trials]
    return LightingRecord(results, condition, **{"completed_at_s": 0.0} | fields)
