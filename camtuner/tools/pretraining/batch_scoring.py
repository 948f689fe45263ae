"""Scores the previews of a batch of scenes on one device, for their reward tables.

The network reads reduced views, with a third of the pixels. On their own, these overrate added contrast by about one
point. Each scene is therefore also rendered with full-size views at three anchor adjustments. The difference between
the two sets of features is interpolated over brightness and contrast, and added to the features of every preview.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import cv2
import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import resize_image
from camtuner.core.imaging.response import count_levels
from camtuner.scene.previews import Frame, PreviewMetrics
from camtuner.tools.pretraining.batch_rendering import BatchRenderer, TransformBatch
from camtuner.tools.pretraining.reward_table import TONE_ADJUSTMENTS, find_best_tone, list_detail_adjustments
from estimators.quality.blend import BlendedEstimate, blend_estimates
from estimators.quality.views import TILE_COLUMN_COUNT, TILE_ROW_COUNT, TILE_SIZE_PX, Views, create_views
from estimators.training.devices import Array, BatchNetwork

REDUCED_TILE_SIZE_PX = 32
REDUCED_TILE_COLUMNS = (0, 1, 3)
SAMPLE_SIZE_PX = (64, 64)
"""The width and height of the grid of pixels on which clipping, level, spread and colourfulness are measured."""
ANCHOR_ADJUSTMENTS = (NEUTRAL_ADJUSTMENT, ImageAdjustment(15, 85), ImageAdjustment(85, 85))
"""The adjustments that are also scored at full size. Each is one of `TONE_ADJUSTMENTS`."""


class BatchScorer:
    """Scores previews with `network`, whose models are those of `analytics`, and weights the models equally."""

    def __init__(self, network: BatchNetwork, analytics: Sequence[str]) -> None:
        self.network = network
        self.renderer = BatchRenderer(network.xp, network.device)
        self._weights = dict.fromkeys(analytics, 1.0)

    def estimate(self, batch: Sequence[Views]) -> list[BlendedEstimate]:
        """Returns the estimate of each image in `batch`, from views that are already rendered. It is an `Estimator`."""
        views = self.network.xp.asarray(np.stack(batch), device=self.network.device)
        return self.estimate_features(self.network.extract_features(views))

    def estimate_features(self, features: Array) -> list[BlendedEstimate]:
        """Returns the blended estimate for each row of the backbone's `features`."""
        return [blend_estimates(estimates, self._weights) for estimates in self.network.estimate_features(features)]

    def evaluate_frames(self, frames: Sequence[Frame]) -> None:
        """Stores the metrics of every preview that a `RewardTable` needs in the `cached_metrics` of each of `frames`.

        The frames must have the neutral adjustment, and no masks.
        """
        _SceneBatch(frames, self).evaluate_previews()


class _SceneBatch:
    """The pixels of several frames on the device. Its arrays of results have the axes scene, preview and value."""

    def __init__(self, frames: Sequence[Frame], scorer: BatchScorer) -> None:
        """Uploads the full-size views, the reduced views and a pixel sample of each of `frames`."""
        self._frames = frames
        self._scorer = scorer
        self._xp = scorer.network.xp
        self._level_counts = [count_levels(frame.image) for frame in frames]
        views = [create_views(frame.image) for frame in frames]
        samples = [cv2.resize(frame.image, SAMPLE_SIZE_PX, interpolation=cv2.INTER_NEAREST_EXACT) for frame in frames]
        self._full_views = scorer.renderer.upload_images(views)
        self._reduced_views = scorer.renderer.upload_images([reduce_views(scene_views) for scene_views in views])
        self._samples = scorer.renderer.upload_images(samples)

    def evaluate_previews(self) -> None:
        """Evaluates the grid of brightness and contrast, and then colour and sharpness from each scene's best tone."""
        xp = self._xp
        tones = [TONE_ADJUSTMENTS] * len(self._frames)
        tone_features, tone_metrics = self._render_previews(self._reduced_views, tones)
        anchor_features, _ = self._render_previews(self._full_views, [ANCHOR_ADJUSTMENTS] * len(self._frames))
        reduced_features = [tone_features[:, TONE_ADJUSTMENTS.index(anchor), :] for anchor in ANCHOR_ADJUSTMENTS]
        anchor_errors = anchor_features - xp.stack(reduced_features, axis=1)
        neutral_bit_counts = tone_metrics[:, TONE_ADJUSTMENTS.index(NEUTRAL_ADJUSTMENT), -1].tolist()
        self._store_metrics(tones, tone_features, tone_metrics, anchor_errors, neutral_bit_counts)

        details = []
        for frame in self._frames:
            best_tone = find_best_tone(frame.cached_metrics.__getitem__)
            details.append([adjustment for adjustment in list_detail_adjustments(best_tone) if adjustment != best_tone])
        detail_features, detail_metrics = self._render_previews(self._reduced_views, details)
        self._store_metrics(details, detail_features, detail_metrics, anchor_errors, neutral_bit_counts)

    def _render_previews(self, views: Array, adjustments: Sequence[Sequence[ImageAdjustment]]) -> tuple[Array, Array]:
        """Renders each scene's `views` at its `adjustments`. Returns the backbone's features, and the image metrics.

        The last metric is the size of the crops in bits, instead of `bits_per_pixel`.
        """
        xp = self._xp
        renderer = self._scorer.renderer
        features = []
        metrics = []
        for batch in self._iter_batches(adjustments):
            rendered_views, bit_counts = renderer.render_views(views, batch)
            features.append(self._scorer.network.extract_features(rendered_views))
            metrics.append(xp.concat([renderer.measure_samples(self._samples, batch), bit_counts[:, None]], axis=1))
        shape = (len(adjustments), len(adjustments[0]), -1)
        return xp.reshape(xp.concat(features), shape), xp.reshape(xp.concat(metrics), shape)

    def _iter_batches(self, adjustments: Sequence[Sequence[ImageAdjustment]]) -> Iterator[TransformBatch]:
        """Yields the transforms for each scene's `adjustments`, in batches of the network's `batch_size`."""
        scene_indices = []
        transforms = []
        for index, frame in enumerate(self._frames):
            for adjustment in adjustments[index]:
                scene_indices.append(index)
                transforms.append(frame.response.create_transform(self._level_counts[index], adjustment))
        batch_size = self._scorer.network.batch_size
        for start in range(0, len(transforms), batch_size):
            yield TransformBatch(scene_indices[start : start + batch_size], transforms[start : start + batch_size])

    def _store_metrics(
        self,
        adjustments: Sequence[Sequence[ImageAdjustment]],
        features: Array,
        metrics: Array,
        anchor_errors: Array,
        neutral_bit_counts: Sequence[float],
    ) -> None:
        """Corrects `features` by the interpolated `anchor_errors`, scores them, and fills each frame's cache.

        A preview's `bits_per_pixel` is the frame's own, scaled by the size of its crops over `neutral_bit_counts`.
        """
        xp = self._xp
        weights = np.array([[_get_anchor_weights(adjustment) for adjustment in row] for row in adjustments])
        corrections = xp.asarray(weights, dtype=xp.float32, device=self._scorer.network.device) @ anchor_errors
        estimates = self._scorer.estimate_features(xp.reshape(features + corrections, (-1, features.shape[-1])))
        metric_rows = metrics.tolist()
        indices = product(range(len(adjustments)), range(len(adjustments[0])))
        for (scene_index, preview_index), estimate in zip(indices, estimates, strict=True):
            frame = self._frames[scene_index]
            *image_metrics, bit_count = metric_rows[scene_index][preview_index]
            bits_per_pixel = frame.image_metrics.bits_per_pixel * bit_count / neutral_bit_counts[scene_index]
            values = (estimate.score, estimate.quality, *image_metrics, bits_per_pixel)
            adjustment = adjustments[scene_index][preview_index]
            frame.cached_metrics[adjustment] = PreviewMetrics.from_scalar_values(values, estimate.scores)


def reduce_views(views: Views) -> Views:
    """Returns 96 x 96 pixel views: the thumbnail downscaled, and a mosaic of the corners of nine of the crops."""
    thumbnail, mosaic = views
    tiles = mosaic.reshape(TILE_ROW_COUNT, TILE_SIZE_PX, TILE_COLUMN_COUNT, TILE_SIZE_PX, 3)
    corners = tiles[:, -REDUCED_TILE_SIZE_PX:, REDUCED_TILE_COLUMNS, -REDUCED_TILE_SIZE_PX:]
    height = TILE_ROW_COUNT * REDUCED_TILE_SIZE_PX
    width = len(REDUCED_TILE_COLUMNS) * REDUCED_TILE_SIZE_PX
    return np.stack([resize_image(thumbnail, width, height), corners.reshape(height, width, 3)])


@cache
def _get_anchor_weights(adjustment: ImageAdjustment) -> np.ndarray:
    """Returns the weight of each of `ANCHOR_ADJUSTMENTS` at the brightness and contrast of `adjustment`.

    This is ordinary kriging with a linear variogram: exact at each anchor, and bounded far from all of them.
    """
    anchors = np.array(ANCHOR_ADJUSTMENTS)[:, :2]
    system = np.pad(np.linalg.norm(anchors[:, None] - anchors, axis=-1), (0, 1), constant_values=1)
    system[-1, -1] = 0
    distances = np.linalg.norm(anchors - adjustment[:2], axis=-1)
    return np.asarray(np.linalg.solve(system, np.append(distances, 1))[:-1])
