"""Defines the records of one method's writes and scores on one camera. The field names are keys of `bench.json`."""

from bisect import bisect
from dataclasses import dataclass, field
from typing import NamedTuple

from camtuner.core.controls.ids import ImageAdjustment
from virtual_camera.imaging.sensor import Exposure

DETECTION_SCORE_NAME = "AP50"
RECOGNITION_SCORE_NAMES = {"plate": "Read rate", "face": "Match rate"}
"""The names of the percentages that the fields `ap50` and `mean_ap` hold in a run on plates or faces."""


class CameraSettings(NamedTuple):
    """The values of a camera's image controls and exposure controls."""

    adjustment: ImageAdjustment
    exposure: Exposure


@dataclass(frozen=True)
class Claim:
    """The gain and video size that camtuner's status reports for the current settings, relative to the baseline.

    A field is None if the status reports it as unknown.
    """

    gain_points: float | None = None
    gain_interval_points: tuple[float, float] | None = None
    """The 80% interval of `gain_points`."""
    video_size_ratio: float | None = None


@dataclass(frozen=True)
class MethodRun:
    """The writes, call counts and reported gains of a method in one episode, before any scoring."""

    initial_settings: CameraSettings
    writes: list[tuple[float, CameraSettings]] = field(default_factory=list)
    """The time of each write, in seconds from the first noon, and the settings after it."""
    trials: int = 0
    """The number of exposure trials on the first day."""
    calls: dict[int, int] = field(default_factory=dict)
    """The number of images passed to an estimator, to BRISQUE or to the detector, by phase index."""
    claims: list[tuple[float, Claim]] = field(default_factory=list)
    """The time of each change of the reported gain, and the new claim. It is empty for a method without a status."""

    def get_settings(self, time_s: float) -> CameraSettings:
        """Returns the settings in effect at `time_s`."""
        write_count = bisect(self.writes, time_s, key=lambda write: write[0])
        return self.writes[write_count - 1][1] if write_count else self.initial_settings

    def get_claim(self, time_s: float) -> Claim:
        """Returns the gain and video size that the status reported at `time_s`. They are unknown before the first."""
        claim_count = bisect(self.claims, time_s, key=lambda claim: claim[0])
        return self.claims[claim_count - 1][1] if claim_count else Claim()


@dataclass(frozen=True)
class PhaseResult:
    """The scores and costs of one method in one lighting phase. Scores and clipping are in percent."""

    ap50: float
    first_minute_ap50: float
    mean_ap: float
    f1: float
    found: int
    """The number of true positive detections."""
    false: int
    """The number of false positive detections."""
    shadows: float
    """The percentage of pixels that are clipped to black."""
    highlights: float
    """The percentage of pixels that are clipped to white."""
    h264_bytes: float
    """The encoded size of a clip of moving subjects, at the end of the phase."""
    writes: int
    """The number of writes."""
    write_decisions: list[int]
    """For each write, the number of the latest scheduled decision, counted from 1 at the start of the phase."""
    calls: int
    """The number of images passed to an estimator, to BRISQUE or to the detector."""


@dataclass(frozen=True)
class ClaimSample:
    """The reported (claimed) and the measured (true) gain and video size in one lighting phase.

    Gains are in points of AP50 over the episode's initial settings.
    """

    camera_index: int
    day_index: int
    phase: str
    site_speed: float
    """The subjects' median speed, in subject heights per second."""
    changed_controls: list[str]
    """The controls that differ from the initial settings at any compared time. It is empty for an untuned sample."""
    settings: CameraSettings
    """The settings at the end of the phase, which is also when the size ratios are taken."""
    frame_count: int
    """The number of scored times that the claimed and the true gain cover."""
    claimed_gain: float | None
    claimed_interval: tuple[float, float] | None
    true_gain: float
    claimed_size_ratio: float | None
    true_size_ratio: float


@dataclass(frozen=True)
class CameraResult:
    """All results of one method on one camera."""

    factory_shutter_s: float
    days: list[dict[str, PhaseResult]]
    """For each simulated day, the result of each lighting phase by its name."""
    bad_preset: PhaseResult
    """The result of the separate episode that starts with poor image settings."""
    run: MethodRun
    site_speed: float | None = None
    """The subjects' median speed, in subject heights per second. It is None in the results of earlier releases."""
    claim_samples: list[ClaimSample] = field(default_factory=list)
