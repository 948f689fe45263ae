"""Calculates each method's summary statistics.

Every difference is paired by camera, and every interval is Student's 95% confidence interval over the cameras.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median_high
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, TypeAdapter
from scipy import stats

from camtuner.tools.bench.calibration import ClaimCalibration, summarize_claims
from camtuner.tools.bench.methods import BEST_METHOD, CAMTUNER_METHOD, FACTORY_METHOD, FIXED_LIMIT_DENOMINATORS, METHODS
from camtuner.tools.bench.results import CameraResult, PhaseResult
from camtuner.tools.bench.schedule import BAD_PRESET, DAYTIME_PHASES, INITIAL_DECISION_COUNT, NIGHT_PHASES, PHASES

SCORED_PHASES = (*PHASES, BAD_PRESET)
MIN_CAMERA_COUNT_FOR_REGRESSIONS = 3
MIN_POSSIBLE_GAIN_POINTS = 0.5
"""The gain that the method `best` must exceed for fractions of it to be reported. Below it, they are mostly noise."""
SHORT_SHUTTER_S = 1.01 / 30
"""The threshold for a factory shutter limit of 1/30 s or shorter, with a tolerance of 1%."""


@dataclass(frozen=True)
class ConfidenceInterval:
    """A 95% confidence interval: `mean` plus or minus `margin`."""

    mean: float
    margin: float

    @classmethod
    def from_samples(cls, samples: np.ndarray) -> "ConfidenceInterval":
        """Returns Student's 95% confidence interval for the mean of `samples`."""
        mean = float(samples.mean())
        critical_value = stats.t.ppf(0.975, len(samples) - 1)
        return cls(mean, float(critical_value * stats.sem(samples)))

    @property
    def is_negative(self) -> bool:
        """Whether the whole interval is below zero."""
        return self.mean + self.margin < 0

    def __str__(self) -> str:
        """Returns the interval as the signed mean and the margin, such as `+1.2 ± 0.4`."""
        return f"{self.mean:+.1f} ± {self.margin:.1f}"


@dataclass(frozen=True)
class WorstCase:
    """The worst value over all cameras and lighting phases, with the phase and the camera at which it occurred."""

    value: float
    phase: str
    camera_index: int


@dataclass(frozen=True)
class MethodSummary:
    """One method's statistics over all cameras. The field names, or their aliases, are keys of `bench.json`.

    They cover the first day, unless stated otherwise. Gains are in points of AP50 over factory settings, and counts are
    per camera and day.
    """

    title: str
    ap50: float
    mean_ap: float
    gain: ConfidenceInterval
    share_of_possible: float | None
    """The gain as a fraction of the gain of the method `best`, or None if that is too small or was not run."""
    camtuner_leads_by: ConfidenceInterval
    """camtuner's AP50 minus this method's."""
    camtuner_leads_at_night_by: ConfidenceInterval
    """The same difference over `NIGHT_PHASES` alone."""
    gain_from_short_shutter: ConfidenceInterval | None
    """The gain on the cameras whose factory shutter limit is 1/30 s, or None if there are fewer than two."""
    first_minute_gain: ConfidenceInterval
    found: float
    """The mean number of true positive detections."""
    false: float
    """The mean number of false positive detections."""
    worst_gain: float
    """The lowest mean gain of any phase."""
    worst_daytime_gain: WorstCase
    harms: list[str] | None
    """The phases in which AP50 or F1 fell significantly, or None if there are too few cameras to tell."""
    gain_by_light: dict[str, ConfidenceInterval]
    """The gain in each of `SCORED_PHASES`."""
    f1_gain_by_light: dict[str, ConfidenceInterval]
    added_clipping_percent: float
    h264_growth_percent: float
    night_h264_growth_percent: float
    writes: float
    """The mean number of writes."""
    max_writes: Annotated[int, Field(serialization_alias="most_writes")]
    late_writes: float
    """The mean number of writes after the first `INITIAL_DECISION_COUNT` decisions of a phase."""
    trials: float
    """The mean number of exposure trials."""
    calls: float
    """The mean number of images passed to an estimator, to BRISQUE or to the detector."""
    decisions_to_settle: int | None
    """The median number of decisions until a phase's last write, over the phases that have a write."""
    max_decisions_to_settle: Annotated[int | None, Field(serialization_alias="most_decisions_to_settle")]
    night_gains: list[ConfidenceInterval]
    """The gain over `NIGHT_PHASES`, for each day that the method ran."""
    night_writes: list[float]
    """The mean number of writes in one of `NIGHT_PHASES`, for each day that the method ran."""
    max_second_night_writes: WorstCase | None
    claims: ClaimCalibration | None
    """The accuracy of the reported gains on all days, without the bad preset. It is None if no sample is tuned."""
    night_claims: ClaimCalibration | None
    """The same accuracy over `NIGHT_PHASES` alone."""


class _Comparison(NamedTuple):
    """Compares a method's results with the first day of a reference method on the same cameras.

    Each table has one row per camera and one column per phase. `field_name` names a field of `PhaseResult`.
    """

    results: Sequence[CameraResult]
    reference_results: Sequence[CameraResult]

    def get_values(self, field_name: str, phases: Sequence[str] = PHASES, day_index: int = 0) -> np.ndarray:
        """Returns the method's value of the `PhaseResult` field `field_name`, by camera (row) and phase (column)."""
        return _create_table(self.results, field_name, phases, day_index)

    def get_reference_values(self, field_name: str, phases: Sequence[str] = PHASES) -> np.ndarray:
        """Returns the reference's first-day value of `field_name`, by camera (row) and phase (column)."""
        return _create_table(self.reference_results, field_name, phases, 0)

    def get_differences(self, field_name: str, phases: Sequence[str] = PHASES, day_index: int = 0) -> np.ndarray:
        """Returns the method's value of `field_name` minus the reference's, by camera (row) and phase (column)."""
        return np.asarray(
            self.get_values(field_name, phases, day_index) - self.get_reference_values(field_name, phases)
        )

    def get_phase_intervals(self, field_name: str) -> dict[str, ConfidenceInterval]:
        """Returns the confidence interval of the difference in `field_name` from the reference, by phase name."""
        columns = self.get_differences(field_name, SCORED_PHASES).T
        return dict(zip(SCORED_PHASES, map(ConfidenceInterval.from_samples, columns), strict=True))


def summarize_results(results: Mapping[str, Sequence[CameraResult]]) -> dict[str, MethodSummary]:
    """Returns the summary of each method by name. `results` has each method's result on every camera."""
    return {name: _summarize_method(name, results) for name in results}


def find_best_fixed_limit(summaries: Mapping[str, MethodSummary]) -> str | None:
    """Returns the name of the fixed shutter limit with the highest mean gain, or None if `summaries` has none."""
    names = [name for name in FIXED_LIMIT_DENOMINATORS if name in summaries]
    return max(names, key=lambda name: summaries[name].gain.mean, default=None)


def serialize_summaries(summaries: Mapping[str, MethodSummary]) -> dict[str, Any]:
    """Returns `summaries` as JSON-compatible dictionaries, with the keys of `bench.json`."""
    adapter = TypeAdapter(MethodSummary)
    return {name: adapter.dump_python(summary, mode="json", by_alias=True) for name, summary in summaries.items()}


def _summarize_method(name: str, results: Mapping[str, Sequence[CameraResult]]) -> MethodSummary:
    """Returns the statistics of the method `name`, compared with factory settings and with camtuner in `results`."""
    cameras = results[name]
    comparison = _Comparison(cameras, results[FACTORY_METHOD])
    day_indices = range(len(cameras[0].days))
    gains = comparison.get_differences("ap50").mean(1)
    lead_comparison = _Comparison(results[CAMTUNER_METHOD], cameras)
    leads = lead_comparison.get_differences("ap50").mean(1)
    night_leads = lead_comparison.get_differences("ap50", NIGHT_PHASES).mean(1)
    claim_samples = [sample for camera in cameras for sample in camera.claim_samples]
    possible_gain = _calculate_possible_gain(results)
    short_shutter_gains = gains[[camera.factory_shutter_s <= SHORT_SHUTTER_S for camera in cameras]]
    phase_gains = comparison.get_phase_intervals("ap50")
    phase_f1_gains = comparison.get_phase_intervals("f1")
    regressed_phases = [
        phase for phase in SCORED_PHASES if phase_gains[phase].is_negative or phase_f1_gains[phase].is_negative
    ]
    daytime_gains = comparison.get_differences("ap50", DAYTIME_PHASES)

    added_clipping = comparison.get_differences("shadows").clip(0) + comparison.get_differences("highlights").clip(0)
    h264_growth = comparison.get_differences("h264_bytes").sum() / comparison.get_reference_values("h264_bytes").sum()
    night_h264_changes = comparison.get_differences("h264_bytes", NIGHT_PHASES)
    night_h264_growths = night_h264_changes / comparison.get_reference_values("h264_bytes", NIGHT_PHASES)

    write_counts = comparison.get_values("writes").sum(1)
    write_decisions = [
        number for camera in cameras for phase in PHASES for number in camera.days[0][phase].write_decisions
    ]
    phase_results = [_get_phase_result(camera, phase, 0) for camera in cameras for phase in SCORED_PHASES]
    last_decisions = [result.write_decisions[-1] for result in phase_results if result.write_decisions]
    night_gains = [comparison.get_differences("ap50", NIGHT_PHASES, day_index).mean(1) for day_index in day_indices]
    night_writes = [comparison.get_values("writes", NIGHT_PHASES, day_index) for day_index in day_indices]
    max_second_night_writes = None
    if len(night_writes) > 1:
        max_second_night_writes = _get_worst_case(night_writes[1], night_writes[1].argmax(), NIGHT_PHASES)

    return MethodSummary(
        title=METHODS[name].title,
        ap50=float(comparison.get_values("ap50").mean()),
        mean_ap=float(comparison.get_values("mean_ap").mean()),
        gain=ConfidenceInterval.from_samples(gains),
        share_of_possible=float(gains.mean() / possible_gain) if possible_gain > MIN_POSSIBLE_GAIN_POINTS else None,
        camtuner_leads_by=ConfidenceInterval.from_samples(leads),
        camtuner_leads_at_night_by=ConfidenceInterval.from_samples(night_leads),
        gain_from_short_shutter=ConfidenceInterval.from_samples(short_shutter_gains)
        if len(short_shutter_gains) > 1
        else None,
        first_minute_gain=ConfidenceInterval.from_samples(comparison.get_differences("first_minute_ap50").mean(1)),
        found=float(comparison.get_values("found").sum(1).mean()),
        false=float(comparison.get_values("false").sum(1).mean()),
        worst_gain=min(interval.mean for interval in phase_gains.values()),
        worst_daytime_gain=_get_worst_case(daytime_gains, daytime_gains.argmin(), DAYTIME_PHASES),
        harms=regressed_phases if len(cameras) >= MIN_CAMERA_COUNT_FOR_REGRESSIONS else None,
        gain_by_light=phase_gains,
        f1_gain_by_light=phase_f1_gains,
        added_clipping_percent=float(added_clipping.mean()),
        h264_growth_percent=float(100 * h264_growth),
        night_h264_growth_percent=float(100 * night_h264_growths.mean()),
        writes=float(write_counts.mean()),
        max_writes=int(write_counts.max()),
        late_writes=sum(number > INITIAL_DECISION_COUNT for number in write_decisions) / len(cameras),
        trials=fmean(camera.run.trials for camera in cameras),
        calls=float(comparison.get_values("calls").sum(1).mean()),
        decisions_to_settle=median_high(last_decisions) if last_decisions else None,
        max_decisions_to_settle=max(last_decisions, default=None),
        night_gains=[ConfidenceInterval.from_samples(samples) for samples in night_gains],
        night_writes=[float(table.mean()) for table in night_writes],
        max_second_night_writes=max_second_night_writes,
        claims=summarize_claims([sample for sample in claim_samples if sample.phase in PHASES]),
        night_claims=summarize_claims([sample for sample in claim_samples if sample.phase in NIGHT_PHASES]),
    )


def _calculate_possible_gain(results: Mapping[str, Sequence[CameraResult]]) -> float:
    """Returns the mean AP50 gain of the method `best` over factory settings, or 0 if it was not run.

    A phase in which `best` did worse than factory settings, by chance, counts as 0.
    """
    if BEST_METHOD not in results:
        return 0
    phase_gains = _Comparison(results[BEST_METHOD], results[FACTORY_METHOD]).get_differences("ap50").mean(0)
    return float(phase_gains.clip(0).mean())


def _get_worst_case(table: np.ndarray, flat_index: np.intp, phases: Sequence[str]) -> WorstCase:
    """Returns the value at `flat_index` in `table`, with its camera (row) and its phase (column)."""
    camera_index, phase_index = divmod(int(flat_index), len(phases))
    return WorstCase(float(table[camera_index, phase_index]), phases[phase_index], camera_index)


def _create_table(
    cameras: Sequence[CameraResult], field_name: str, phases: Sequence[str], day_index: int
) -> np.ndarray:
    """Returns the `PhaseResult` field `field_name` on one day, with a row per camera and a column per phase."""
    rows = []
    for camera in cameras:
        phase_results = [_get_phase_result(camera, phase, day_index) for phase in phases]
        rows.append([getattr(result, field_name) for result in phase_results])
    return np.array(rows)


def _get_phase_result(camera: CameraResult, phase: str, day_index: int) -> PhaseResult:
    """Returns the result of `camera` in the lighting `phase` of one day, or that of the bad preset's episode."""
    return camera.bad_preset if phase == BAD_PRESET else camera.days[day_index][phase]
