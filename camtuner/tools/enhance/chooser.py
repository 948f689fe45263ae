"""Chooses an image adjustment for frames that have already been captured."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from camtuner.agent.image_actions import UNRESTRICTED_ACTION_SPACE
from camtuner.agent.policy_store import load_shipped_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.config.camera import DEFAULT_MIN_GAIN_POINTS
from camtuner.config.caps import Caps
from camtuner.control.acceptance import estimate_previewed_gain
from camtuner.control.constraints import ClippingLimit, ClippingLimits, find_image_violation, relax_caps
from camtuner.control.planners.image import AdjustmentSearch
from camtuner.control.rating import AdjustmentRating
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.lighting import get_lighting_cell
from camtuner.scene.previews import Estimator, Frame, Previews
from camtuner.scene.statistics import FrameStatistics
from estimators.quality.blend import BlendedEstimate, blend_estimates
from estimators.quality.catalogue import resolve_model_paths
from estimators.quality.runtime import QualityModel, estimate_with_models
from estimators.quality.views import Views

RESPONSE_MODEL = ResponseModel()
DEFAULT_CAPS = Caps()
SEARCH_INTERVAL_CALLS = 120
"""While the lighting and the adjustment stay the same, the search is repeated only once in this many calls."""


class AdjustmentChooser:
    """Chooses adjustments with the same search and acceptance rule as the controller.

    A software adjustment yields exactly its preview, so unlike a camera write it needs no verification afterwards.
    """

    def __init__(self, agent: SarsaAgent, estimator: Estimator) -> None:
        self._agent = agent
        self._estimator = estimator
        self._rng = np.random.default_rng(0)
        self._call_count = 0
        self._last_search_key: object = None

    def choose_adjustment(self, images: Sequence[BgrImage], current_adjustment: ImageAdjustment) -> ImageAdjustment:
        """Returns the adjustment to apply, given two or more unadjusted `images` of one lighting condition.

        `current_adjustment` is kept unless it violates the caps, or another adjustment is better by enough.
        """
        previews = Previews([Frame(image, NEUTRAL_ADJUSTMENT, RESPONSE_MODEL) for image in images], self._estimator)
        if previews.is_blank:
            return NEUTRAL_ADJUSTMENT
        limit = ClippingLimit("this light", previews.frames[-1].histogram, DEFAULT_CAPS.added_clipping_percent)
        statistics = FrameStatistics.measure(previews.frames[-1:])
        limits = ClippingLimits([limit], NEUTRAL_ADJUSTMENT)
        rating = AdjustmentRating(
            previews, NEUTRAL_ADJUSTMENT, statistics, limits, DEFAULT_CAPS, DEFAULT_MIN_GAIN_POINTS
        )
        adjustment = current_adjustment
        violation = find_image_violation(
            previews.get_mean_metrics(adjustment),
            previews.get_mean_metrics(NEUTRAL_ADJUSTMENT),
            relax_caps(DEFAULT_CAPS),
        )
        if violation or estimate_previewed_gain(previews, NEUTRAL_ADJUSTMENT, adjustment).exceeds(rating.costs.restore):
            adjustment = NEUTRAL_ADJUSTMENT

        self._call_count += 1
        lighting_cell = get_lighting_cell(previews.lighting)
        search_period = self._call_count // SEARCH_INTERVAL_CALLS
        if self._last_search_key == (lighting_cell, adjustment, search_period):
            return adjustment
        proposal = AdjustmentSearch(rating, UNRESTRICTED_ACTION_SPACE).find_proposal(self._agent, self._rng)
        if proposal and (
            adjustment == NEUTRAL_ADJUSTMENT
            or estimate_previewed_gain(previews, proposal.adjustment, adjustment).exceeds(rating.costs.further_write)
        ):
            adjustment = proposal.adjustment
        self._last_search_key = (lighting_cell, adjustment, search_period)
        return adjustment


def create_adjustment_chooser(analytics: Sequence[str]) -> AdjustmentChooser:
    """Returns a chooser that weights the estimators of `analytics` equally, with their shipped policy if one exists."""

    def estimate_image_quality(views: Views) -> BlendedEstimate:
        """Returns the quality estimate of one image, with equal weight for each analytic's model."""
        return blend_estimates(estimate_with_models(list(models.values()), views), dict.fromkeys(models, 1.0))

    def estimate_quality(batch: Sequence[Views]) -> list[BlendedEstimate]:
        """Estimates the images of `batch` concurrently, because the encoder is idle until the first choice."""
        with ThreadPoolExecutor() as executor:
            return list(executor.map(estimate_image_quality, batch))

    model_paths = resolve_model_paths(name.strip() for name in analytics)
    models = {name: QualityModel(path) for name, path in model_paths.items()}
    agent = load_shipped_policy(list(model_paths.values()), "dyna").agent
    assert isinstance(agent, SarsaAgent)
    return AdjustmentChooser(agent, estimate_quality)
