"""Pairs a method's claims (the gain and video size that its status reports) with the measured values."""

from collections.abc import Sequence
from statistics import fmean

from camtuner.tools.bench.results import CameraSettings, Claim, ClaimSample, MethodRun
from camtuner.tools.bench.schedule import PHASE_DURATION_S, PHASES, get_phase_end_s, list_sample_times
from camtuner.tools.bench.scoring import Scorer
from camtuner.tools.bench.site import Site
from camtuner.tools.sensor_controls import to_control_values

MIN_KNOWN_FRACTION = 0.5
"""The minimum fraction of a phase's scored times that must have a reported gain. Below it, the claim is unknown."""


def create_claim_sample(site: Site, scorer: Scorer, run: MethodRun, phase_index: int) -> ClaimSample:
    """Returns a `ClaimSample`: the gain and video size that `run` reported in one lighting phase, and the measured
    ones.

    The claimed gain is the mean over the scored times that have one, and the true gain is measured at the same times.
    If fewer than `MIN_KNOWN_FRACTION` of the times have one, the claimed gain is None.
    """
    frames = site.scenario.scored_frames
    times_s = list_sample_times(phase_index * PHASE_DURATION_S, PHASE_DURATION_S, len(frames))
    known_gains = {}
    for index, time_s in enumerate(times_s):
        gain_points = run.get_claim(time_s).gain_points
        if gain_points is not None:
            known_gains[index] = gain_points
    is_known = len(known_gains) >= MIN_KNOWN_FRACTION * len(frames)
    if is_known:
        frames = [frames[index] for index in known_gains]
        times_s = [times_s[index] for index in known_gains]

    baseline_run = MethodRun(run.initial_settings)
    true_gain = scorer.calculate_ap50(run, frames, times_s) - scorer.calculate_ap50(baseline_run, frames, times_s)
    end_s = get_phase_end_s(phase_index)
    day_index, index_in_day = divmod(phase_index, len(PHASES))
    return ClaimSample(
        camera_index=site.scenario.camera_index,
        day_index=day_index,
        phase=PHASES[index_in_day],
        site_speed=site.speeds.median,
        changed_controls=_list_changed_controls(run.initial_settings, [run.get_settings(time_s) for time_s in times_s]),
        settings=run.get_settings(end_s),
        frame_count=len(frames),
        claimed_gain=fmean(known_gains.values()) if is_known else None,
        claimed_interval=_average_intervals([run.get_claim(time_s) for time_s in times_s]) if is_known else None,
        true_gain=true_gain,
        claimed_size_ratio=run.get_claim(end_s).video_size_ratio,
        true_size_ratio=scorer.measure_clip_bytes(run, end_s) / scorer.measure_clip_bytes(baseline_run, end_s),
    )


def _list_changed_controls(baseline: CameraSettings, history: Sequence[CameraSettings]) -> list[str]:
    """Returns the names of the controls whose value differs from `baseline` in any settings of `history`."""
    value_maps = [
        to_control_values(settings.exposure) | settings.adjustment._asdict() for settings in (baseline, *history)
    ]
    changed_controls = []
    for control in value_maps[0]:
        distinct_values = {values[control] for values in value_maps}
        if len(distinct_values) > 1:
            changed_controls.append(control)
    return changed_controls


def _average_intervals(claims: Sequence[Claim]) -> tuple[float, float] | None:
    """Returns the mean lower and upper bounds of the gain intervals in `claims`.

    The bounds are averaged because the claims of one phase have the same error. A claim for unchanged settings is
    exactly 0, and counts as (0, 0). Returns None if no claim has an interval, or if a nonzero gain has none.
    """
    intervals = [claim.gain_interval_points for claim in claims if claim.gain_interval_points]
    if not intervals or any(claim.gain_points and not claim.gain_interval_points for claim in claims):
        return None
    lower_bounds, upper_bounds = zip(*intervals, strict=True)
    return sum(lower_bounds) / len(claims), sum(upper_bounds) / len(claims)
