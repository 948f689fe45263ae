"""Converts version 1 of the lighting memory, which covered only the exposure controls.

The field names of the version 1 models are stored keys.
"""

from typing import Literal

from pydantic import BaseModel

from camtuner.config.tuning import TUNING
from camtuner.control.claim import Claim
from camtuner.control.memory import BASELINE_ACTION, LightingMemory, LightingRecord, SceneSample, TrialResult
from camtuner.core.controls.device import Control
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import Values, get_active_values
from camtuner.core.events import ReasonCode
from camtuner.scene.conditions import classify_statistics
from camtuner.scene.statistics import FrameStatistics
from camtuner.store.records import CameraRecord

VERSION_1_STORE_KEY = "exposure"


class _Result(BaseModel):
    """The version 1 form of `TrialResult`."""

    move: str
    """The action's name. It is empty for the settings that the lighting condition started under."""
    values: Values
    """The values that override the baseline."""
    appearance: FrameStatistics
    """The frame statistics under `values`."""
    gain_points: float
    showed: bool
    """Whether the write had a visible effect."""
    failure: ReasonCode | None


class _Episode(BaseModel):
    """The version 1 form of `LightingRecord`."""

    owner: Values
    """The baseline settings, with the image controls in percent."""
    reference: FrameStatistics
    """The frame statistics under the baseline."""
    results: list[_Result]
    sightings: list[tuple[Values, FrameStatistics]]
    """The version 1 form of `LightingRecord.samples`."""


class _Weights(BaseModel):
    by_feature: dict[str, float]


class Version1Memory(BaseModel):
    """The version 1 form of `LightingMemory`."""

    version: Literal[1]
    episodes: list[_Episode]
    weights: dict[str, _Weights]
    """The weights that the agent added to its pre-trained ones, by subject. They are now part of the policy."""
    mains_hz: int | None
    silences: dict[str, int | None]
    """The version 1 form of `LightingMemory.ineffective_trial_counts`."""


def migrate_memory(old_memory: Version1Memory, camera_record: CameraRecord) -> LightingMemory:
    """Converts `old_memory` to the current format, except its weights. `camera_record` supplies the control ranges."""
    records = [_migrate_episode(episode, camera_record) for episode in old_memory.episodes]
    return LightingMemory(records=records, mains_hz=old_memory.mains_hz, ineffective_trial_counts=old_memory.silences)


def _convert_baseline(percent_values: Values, camera_record: CameraRecord) -> Settings:
    """Returns a version 1 baseline with its image controls converted from percent to the camera's units."""
    current_baseline = get_active_values(camera_record.ownership.baseline)
    values = {name: value for name, value in percent_values.items() if name not in IMAGE_CONTROLS}
    for name in current_baseline.keys() & IMAGE_CONTROLS:
        control = Control.from_range(*camera_record.identity.scales.get(name, (0, 100)))
        percent = int(percent_values[name])
        is_unchanged = control.to_percent(current_baseline[name]) == percent
        values[name] = current_baseline[name] if is_unchanged else control.find_nearest_value(percent)
    return Settings(values)


def _migrate_episode(episode: _Episode, camera_record: CameraRecord) -> LightingRecord:
    """Converts one version 1 lighting condition, with its trial results and samples, to a `LightingRecord`."""
    baseline = _convert_baseline(episode.owner, camera_record)
    record = LightingRecord(
        [TrialResult(BASELINE_ACTION, baseline, episode.reference)],
        classify_statistics(episode.results[0].appearance),
        [SceneSample(baseline | values, statistics) for values, statistics in episode.sightings],
    )
    for old_result in episode.results:
        settings = baseline | old_result.values
        is_trial = bool(old_result.move)
        if is_trial or settings != baseline:
            result = TrialResult(
                old_result.move or "shutter",
                settings,
                old_result.appearance,
                claim=Claim().add_gain(old_result.gain_points, TUNING.detector_error_fraction * old_result.gain_points),
                has_effect=old_result.showed and is_trial,
                is_measured=is_trial,
                failure=old_result.failure,
            )
            record.add_result(result, record.kept_results[-1].settings)
    return record
