"""Tabulates the estimator's score of one frame at every image adjustment.

Estimating all 14,641 adjustments would take minutes. The estimator runs on a grid of brightness and contrast, then
along colour and along sharpness from the best of those, and the rest is interpolated.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

import numpy as np

from camtuner.agent.image_actions import GRID_PERCENTS, STEP_PERCENT
from camtuner.config.caps import Caps
from camtuner.control.constraints import get_constrained_score
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.measurements import Measurements, measure_image
from camtuner.scene.previews import Estimator, Frame, PreviewMetrics, Previews

BRIGHTNESS_PERCENTS = (0, 15, 30, 50, 70, 85, 100)
CONTRAST_PERCENTS = (0, 30, 50, 70, 85, 100)
DETAIL_PERCENTS = (0, 25, 50, 75, 100)
"""The values of colour and of sharpness at which the estimator runs."""
TONE_ADJUSTMENTS = tuple(ImageAdjustment(*percents) for percents in product(BRIGHTNESS_PERCENTS, CONTRAST_PERCENTS))
CAPS = Caps()


class RewardTable:
    """The estimated quality and score of one frame at every image adjustment, interpolated from a coarse grid."""

    def __init__(self, frame: Frame, estimate: Estimator, *, with_measurements: bool) -> None:
        """Runs `estimate` on previews of `frame` over a coarse grid of image adjustments, and interpolates the results.

        Previews that are already in `frame.cached_metrics` are not evaluated again.
        `with_measurements` also tabulates the four image measurements, which only the published agent needs.
        """
        previews = Previews([frame], estimate)

        def evaluate_batch(adjustments: Sequence[ImageAdjustment]) -> np.ndarray:
            """Returns a row for each of `adjustments`, with its preview metrics and then any image measurements."""
            previews.evaluate(adjustments)
            rows = []
            for adjustment in adjustments:
                measurements = measure_image(frame.render_preview(adjustment)) if with_measurements else ()
                rows.append((*frame.cached_metrics[adjustment].scalar_values, *measurements))
            return np.array(rows)

        tone_rows = evaluate_batch(TONE_ADJUSTMENTS).reshape(len(BRIGHTNESS_PERCENTS), len(CONTRAST_PERCENTS), -1)
        self._baseline_metrics = frame.cached_metrics[NEUTRAL_ADJUSTMENT]._replace(scores={})
        best_tone = find_best_tone(frame.cached_metrics.__getitem__)
        detail_adjustments = list_detail_adjustments(best_tone)
        detail_offsets = evaluate_batch(detail_adjustments)
        detail_offsets -= detail_offsets[detail_adjustments.index(best_tone)]

        tone_weights = map(_get_interpolation_weights, (BRIGHTNESS_PERCENTS, CONTRAST_PERCENTS))
        self._tone_rows = np.einsum("bi,cj,ijk->bck", *tone_weights, tone_rows, optimize=True)
        self._colour_offsets = _get_interpolation_weights(DETAIL_PERCENTS) @ detail_offsets[0::2]
        self._sharpness_offsets = _get_interpolation_weights(DETAIL_PERCENTS) @ detail_offsets[1::2]
        self._scores: dict[ImageAdjustment, float] = {}
        self.lighting = frame.lighting
        self.evaluation_count = len(frame.cached_metrics)

    def get_metrics(self, adjustment: ImageAdjustment) -> PreviewMetrics:
        """Returns the interpolated preview metrics of the frame at `adjustment`."""
        return PreviewMetrics.from_scalar_values(self._get_row(adjustment)[: len(self._baseline_metrics.scalar_values)])

    def get_measurements(self, adjustment: ImageAdjustment) -> Measurements:
        """Returns the interpolated image measurements at `adjustment`. The table must have `with_measurements`."""
        values = self._get_row(adjustment)[len(self._baseline_metrics.scalar_values) :]
        return Measurements(*(max(value, 0) for value in values))

    def get_score(self, adjustment: ImageAdjustment) -> float:
        """Returns the controller's score of `adjustment`, under the default caps and with a neutral baseline."""
        if adjustment not in self._scores:
            self._scores[adjustment] = get_constrained_score(self.get_metrics(adjustment), self._baseline_metrics, CAPS)
        return self._scores[adjustment]

    def get_gain(self, adjustment: ImageAdjustment) -> float:
        """Returns the score of `adjustment` minus the score of the neutral adjustment, in points."""
        return self.get_score(adjustment) - self.get_score(NEUTRAL_ADJUSTMENT)

    def _get_row(self, adjustment: ImageAdjustment) -> list[float]:
        """Returns the metrics and measurements at `adjustment`: its tone's row plus colour and sharpness offsets."""
        brightness, contrast, colour, sharpness = (percent // STEP_PERCENT for percent in adjustment)
        row = self._tone_rows[brightness, contrast] + self._colour_offsets[colour] + self._sharpness_offsets[sharpness]
        return list(row.tolist())


def find_best_tone(get_metrics: Callable[[ImageAdjustment], PreviewMetrics]) -> ImageAdjustment:
    """Returns the one of `TONE_ADJUSTMENTS` whose metrics have the highest score under the default caps."""
    baseline_metrics = get_metrics(NEUTRAL_ADJUSTMENT)._replace(scores={})
    return max(TONE_ADJUSTMENTS, key=lambda tone: get_constrained_score(get_metrics(tone), baseline_metrics, CAPS))


def list_detail_adjustments(tone: ImageAdjustment) -> list[ImageAdjustment]:
    """Returns `tone` with colour and with sharpness at each of `DETAIL_PERCENTS`, alternating between the two."""
    return [
        tone._replace(**{control: percent}) for percent, control in product(DETAIL_PERCENTS, ("colour", "sharpness"))
    ]


@cache
def _get_interpolation_weights(percents: tuple[int, ...]) -> np.ndarray:
    """Returns the matrix that linearly interpolates from `percents` (columns) to `GRID_PERCENTS` (rows)."""
    return np.array([np.interp(GRID_PERCENTS, percents, unit_vector) for unit_vector in np.eye(len(percents))]).T
