"""Combines several analytics' estimates for one image into a weighted mean."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from estimators.quality.catalogue import Estimate

NO_SCORES: Mapping[str, float] = MappingProxyType({})


class BlendedEstimate(NamedTuple):
    """The weighted mean of several analytics' `Estimate` values for one image."""

    score: float
    quality: float
    scores: Mapping[str, float] = NO_SCORES
    """The score of each analytic, by name. It is empty if there is only one analytic."""


def blend_estimates(estimates: Sequence[Estimate], weights: Mapping[str, float]) -> BlendedEstimate:
    """Returns the weighted mean of `estimates`, which has one element for each entry of `weights`, in that order."""
    scores, qualities = zip(*estimates, strict=True)
    scores_by_analytic = dict(zip(weights, scores, strict=True)) if len(weights) > 1 else NO_SCORES
    total_weight = sum(weights.values())
    fractions = [weight / total_weight for weight in weights.values()]
    return BlendedEstimate(float(np.dot(scores, fractions)), float(np.dot(qualities, fractions)), scores_by_analytic)
