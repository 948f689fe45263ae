"""Measures how accurate camtuner's claims (the gains and video sizes that its status reports) are."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from camtuner.tools.bench.results import ClaimSample


@dataclass(frozen=True)
class ClaimCalibration:
    """The accuracy of the reported gains and video sizes, over the samples in which a control was changed.

    Errors are in points of AP50. A statistic is None if no sample has the claim that it needs. The field names are keys
    of `bench.json`.
    """

    sample_count: int
    unknown_share: float
    """The fraction of the samples that have no claimed gain."""
    mean_claim_error: float | None
    """The mean absolute difference between the claimed and the true gain."""
    max_overstatement: float | None
    """The maximum of the claimed gain minus the true gain."""
    interval_count: int
    """The number of samples that have a claimed 80% interval."""
    interval_coverage: float | None
    """The fraction of those samples whose true gain is inside the claimed interval."""
    claimed_size_ratio: float | None
    """The geometric mean of the claimed video size ratios."""
    true_size_ratio: float
    """The geometric mean of the true size ratios of the same samples, or of all if none has a claimed size."""
    max_size_claim_factor: float | None
    """The maximum factor between a claimed and a true size ratio, in either direction."""


def summarize_claims(samples: Sequence[ClaimSample]) -> ClaimCalibration | None:
    """Returns the accuracy of the reported gains and video sizes in `samples`, or None if none changed a control.

    A sample with unchanged controls is excluded: its claimed and true gains are both 0, which would dilute the errors.
    """
    tuned_samples = [sample for sample in samples if sample.changed_controls]
    if not tuned_samples:
        return None
    errors = []
    coverage_flags = []
    size_pairs = []
    for sample in tuned_samples:
        if sample.claimed_gain is not None:
            errors.append(sample.claimed_gain - sample.true_gain)
        if sample.claimed_interval:
            lower_bound, upper_bound = sample.claimed_interval
            coverage_flags.append(lower_bound <= sample.true_gain <= upper_bound)
        if sample.claimed_size_ratio:
            size_pairs.append((sample.claimed_size_ratio, sample.true_size_ratio))
    claimed_sizes = [claimed_size for claimed_size, _ in size_pairs]
    true_sizes = [true_size for _, true_size in size_pairs]
    if not true_sizes:
        true_sizes = [sample.true_size_ratio for sample in tuned_samples]
    return ClaimCalibration(
        sample_count=len(tuned_samples),
        unknown_share=1 - len(errors) / len(tuned_samples),
        mean_claim_error=fmean(map(abs, errors)) if errors else None,
        max_overstatement=max(errors, default=None),
        interval_count=len(coverage_flags),
        interval_coverage=fmean(coverage_flags) if coverage_flags else None,
        claimed_size_ratio=geometric_mean(claimed_sizes) if claimed_sizes else None,
        true_size_ratio=geometric_mean(true_sizes),
        max_size_claim_factor=max((max(pair) / min(pair) for pair in size_pairs), default=None),
    )
