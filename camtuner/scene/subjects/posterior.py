"""Combines the measured subjects with the prior. Speeds are lognormal, so the arithmetic is in stops."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from camtuner.scene.subjects.estimate import (
    PRIOR_ESTIMATES,
    PRIOR_SPEED_SPREAD_STOPS,
    QUANTILE_COUNT,
    Subject,
    SubjectEstimate,
)

Samples = NDArray[np.float64]

SYSTEMATIC_ERROR_STOPS = 0.25
"""The error of the measured speed that does not average out.

Shadows and groups add to a measured height, and low contrast reduces it.
"""
PRIOR_SPREAD_SUBJECT_COUNT = 5.0
"""The weight of the prior's spread of speeds, as an equivalent number of measured subjects."""
PRIOR_HEIGHT_SUBJECT_COUNT = 0.5
"""The weight of the prior's height, as an equivalent number of measured subjects."""
MAX_DEVIATION_STOPS = 2.5
"""Limits the influence of one mistaken track on the spread."""
HEIGHT_KERNEL_STOPS = 1.0
"""A quantile's height comes from the subjects within about this distance of its speed."""
CARRIER_HEIGHT_RATIOS: dict[Subject, float] = {"plate": 14.0, "face": 8.0}
"""The height of a car or a person, as a multiple of that of its plate or face."""
CARRIER_RATIO_ERRORS_STOPS: dict[Subject, float] = {"plate": 0.7, "face": 0.3}
"""The standard errors of `CARRIER_HEIGHT_RATIOS`. A plate's depends on its format and on the angle of view."""


def derive_prior(subject: Subject, carrier: SubjectEstimate) -> SubjectEstimate:
    """Returns the prior of the plates or faces `subject`, given the estimate of the cars or people that carry them."""
    prior = PRIOR_ESTIMATES[subject]
    if not carrier.track_count:
        return replace(prior, position_weights=carrier.position_weights)
    ratio = CARRIER_HEIGHT_RATIOS[subject]
    return replace(
        prior,
        speeds=carrier.speeds * ratio,
        heights=carrier.heights / ratio,
        speed_error_stops=math.hypot(carrier.speed_error_stops, CARRIER_RATIO_ERRORS_STOPS[subject]),
        position_weights=carrier.position_weights,
    )


def compute_posterior(prior: SubjectEstimate, speeds: Samples, heights: Samples, weights: Samples) -> SubjectEstimate:
    """Returns the estimate that combines `prior` with the measured `speeds` and `heights`.

    Each array has one entry for each distinct subject. Each of `weights` is at most 1.
    """
    subject_count = float(weights.sum())
    if subject_count <= 0:
        return prior
    stops = np.log2(speeds)
    fractions = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    sample_quantiles = _compute_quantiles(stops, weights, fractions)
    sample_median = sample_quantiles[QUANTILE_COUNT // 2]
    prior_median = math.log2(prior.median_speed)

    # The deviations from a sample's own median have one degree of freedom fewer than it has subjects.
    degrees_of_freedom = max(subject_count - 1, 0)
    spread_fraction = degrees_of_freedom / (degrees_of_freedom + PRIOR_SPREAD_SUBJECT_COUNT)
    deviations = np.clip(stops - sample_median, -MAX_DEVIATION_STOPS, MAX_DEVIATION_STOPS)
    sample_variance = float(weights @ deviations**2) / max(degrees_of_freedom, 1)
    variance = spread_fraction * sample_variance + (1 - spread_fraction) * PRIOR_SPEED_SPREAD_STOPS**2

    reducible_variance = prior.speed_error_stops**2 - SYSTEMATIC_ERROR_STOPS**2
    prior_fraction = variance / (variance + subject_count * reducible_variance)
    median = prior_fraction * prior_median + (1 - prior_fraction) * sample_median
    error_stops = math.sqrt(prior_fraction * reducible_variance + SYSTEMATIC_ERROR_STOPS**2)
    prior_offsets = np.log2(prior.speeds) - prior_median
    offsets = spread_fraction * (sample_quantiles - sample_median) + (1 - spread_fraction) * prior_offsets

    distances = (stops - sample_median - offsets[:, None]) / HEIGHT_KERNEL_STOPS
    kernels = weights * np.exp(-(distances**2) / 2) + 1e-12
    sample_log_heights = kernels @ np.log(heights) / kernels.sum(1)
    height_fraction = subject_count / (subject_count + PRIOR_HEIGHT_SUBJECT_COUNT)
    log_heights = height_fraction * sample_log_heights + (1 - height_fraction) * np.log(prior.heights)
    return SubjectEstimate(2 ** (median + offsets), np.exp(log_heights), error_stops, track_count=subject_count)


def _compute_quantiles(values: Samples, weights: Samples, fractions: Samples) -> Samples:
    """Returns the weighted quantiles of `values` at each of `fractions`."""
    order = np.argsort(values)
    cumulative_fractions = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return np.asarray(np.interp(fractions, cumulative_fractions, values[order]))
