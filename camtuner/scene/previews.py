"""Simulates recent frames under other image adjustments, and scores these previews with the quality estimator."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.cached_image import CachedImageField
from camtuner.core.imaging.images import BgrImage, Mask, to_grey
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.measurements import Measurements, measure_colourfulness, measure_image
from camtuner.core.imaging.response import LEVELS, Levels, ResponseModel, count_levels
from camtuner.scene.lighting import ImageSignature
from camtuner.scene.texture import average_tiles, create_band_profile, measure_spatial_noise
from estimators.quality.blend import NO_SCORES, BlendedEstimate
from estimators.quality.views import Views, create_views

Estimator = Callable[[Sequence[Views]], list[BlendedEstimate]]
"""A function that returns the scores of each image in a batch."""
BLACK_LEVEL = 3
"""The grey level, on 0..255, at or below which a pixel counts as clipped to black."""
WHITE_LEVEL = 255 - BLACK_LEVEL
BLACK_FRACTION = 0.02
"""The quantile of an image's grey levels that is used as its black level."""
JPEG_HEADER_BYTES = 600
"""The approximate size of the part of a JPEG file that does not depend on the image."""


class PreviewMetrics(NamedTuple):
    """The estimator's scores of one preview, followed by the fields of its `ImageMetrics`."""

    score: float
    """The estimator's score of the preview, as the weighted mean over the analytics."""
    quality: float
    """The estimator's quality, from 0 to 200."""
    shadows: float
    highlights: float
    level: float
    spread: float
    """The standard deviation of the grey levels, on 0..255."""
    colour: float
    bits_per_pixel: float
    scores: Mapping[str, float] = NO_SCORES
    """The score for each analytic, by name, if there are several."""

    @property
    def tones(self) -> "ToneMetrics":
        """The clipping at both ends, and the mean grey level."""
        return ToneMetrics(self.shadows, self.highlights, self.level)

    @property
    def scalar_values(self) -> tuple[float, ...]:
        """The values of all fields except `scores`, in order."""
        return self[:-1]

    @classmethod
    def from_scalar_values(
        cls, scalar_values: Iterable[float], scores: Mapping[str, float] = NO_SCORES
    ) -> "PreviewMetrics":
        """Creates the metrics from the values of all fields except `scores`, in order."""
        return cls._make([*scalar_values, scores])


class ImageMetrics(NamedTuple):
    """The metrics of an image that are measured directly, without the estimator."""

    shadows: float
    """The fraction of the pixels that are clipped to black."""
    highlights: float
    """The fraction of the pixels that are clipped to white."""
    level: float
    """The mean grey level, on 0..255."""
    spread: float
    """The standard deviation of the grey levels."""
    colour: float
    """The result of `measure_colourfulness`."""
    bits_per_pixel: float
    """The size of the image as a JPEG."""


class ToneMetrics(NamedTuple):
    """The clipping and the mean brightness of an image."""

    shadows: float
    """The fraction of the pixels that are clipped to black."""
    highlights: float
    """The fraction of the pixels that are clipped to white."""
    level: float
    """The mean grey level, on 0..255."""

    def get_added_clipping(self, other: "ToneMetrics") -> float:
        """Returns the increase in clipped shadows plus that in clipped highlights over `other`, as a fraction."""
        return max(self.shadows - other.shadows, 0) + max(self.highlights - other.highlights, 0)


@dataclass(frozen=True)
class Histogram:
    """An image's grey-level histogram. It predicts the clipping under other settings, but reveals no image content."""

    fractions: Levels
    """The fraction of the whole image at each grey level, excluding overlays."""
    capture_settings: ImageAdjustment
    """The adjustment that the image was captured with."""
    overlay_fractions: Levels | float = 0.0
    """The fraction of the whole image at each grey level that belongs to overlays, which no adjustment affects."""

    def map_levels(self, response: ResponseModel, adjustment: ImageAdjustment) -> Levels:
        """Returns the level, on 0..255, that each of the 256 grey levels would have under `adjustment`."""
        if adjustment[:2] == self.capture_settings[:2]:
            return 255 * LEVELS
        return 255 * response.map_levels(
            LEVELS, self.fractions / self.fractions.sum(), adjustment, self.capture_settings
        )

    def scale_lighting(self, response: ResponseModel, stops: float) -> "Histogram":
        """Returns the histogram at the neutral adjustment, after a small change of the lighting by `stops`."""
        levels = np.rint(self.map_levels(response, NEUTRAL_ADJUSTMENT) * 2**stops).clip(0, 255).astype(int)
        return Histogram(
            np.bincount(levels, self.fractions, 256).astype(float), NEUTRAL_ADJUSTMENT, self.overlay_fractions
        )

    def predict_tones(self, response: ResponseModel, adjustment: ImageAdjustment) -> ToneMetrics:
        """Returns the clipping and the mean level that the image would have under `adjustment`."""
        levels = np.rint(self.map_levels(response, adjustment)).astype(int)
        fractions = np.bincount(levels, self.fractions, 256) + self.overlay_fractions
        return ToneMetrics(
            fractions[: BLACK_LEVEL + 1].sum(), fractions[WHITE_LEVEL:].sum(), float(255 * fractions @ LEVELS)
        )

    @property
    def has_strong_adjustment(self) -> bool:
        """Whether brightness or contrast was so far from neutral at capture that it may be why the image is poor."""
        brightness_offset = abs(self.capture_settings.brightness - NEUTRAL_ADJUSTMENT.brightness)
        contrast_offset = abs(self.capture_settings.contrast - NEUTRAL_ADJUSTMENT.contrast)
        return max(brightness_offset, contrast_offset) > TUNING.preset_offset_percent

    @property
    def is_degraded(self) -> bool:
        """Whether a strong adjustment has left most of the image within three adjacent grey levels.

        These may be mid-grey, in which case the clipping metrics do not show the loss.
        """
        return self.has_strong_adjustment and bool(
            np.convolve(self.fractions, np.ones(3)).max() > self.fractions.sum() / 2
        )

    def is_well_exposed(self, response: ResponseModel, adjustment: ImageAdjustment) -> bool:
        """Returns whether the image under `adjustment` is bright enough, with blacks not lifted by fog or glare."""
        levels = self.map_levels(response, adjustment)
        fractions = self.fractions / self.fractions.sum()
        black_fraction = fractions @ (levels <= TUNING.well_exposed_black_level)
        return bool(fractions @ levels >= TUNING.well_exposed_level and black_fraction >= BLACK_FRACTION)


@dataclass
class Frame:
    """A captured image with the adjustment that it was captured under. Its measurements are computed on demand."""

    image: BgrImage
    adjustment: ImageAdjustment
    response: ResponseModel
    """The response model that renders this frame's previews."""
    overlay_mask: Mask | None = None
    """True on privacy masks and text, which the controls do not affect."""
    interest_mask: Mask | None = None
    """False in the regions that the configuration ignores. The camera still records them, so the caps apply to them."""
    cached_metrics: dict[ImageAdjustment, PreviewMetrics] = field(default_factory=dict)
    """The metrics of the previews that have been evaluated so far, by adjustment."""

    if not TYPE_CHECKING:  # mypy would treat the descriptor as the field's default value.
        image = CachedImageField()

    @cached_property
    def mask(self) -> Mask | None:
        """The pixels used for measuring and for fitting the response: those of interest that are not overlays.

        None stands for the whole image.
        """
        if self.overlay_mask is None:
            return self.interest_mask
        usable_mask = ~self.overlay_mask if self.interest_mask is None else self.interest_mask & ~self.overlay_mask
        return usable_mask if usable_mask.mean() > 0.02 else None

    @cached_property
    def lighting(self) -> Measurements:
        """The image's measurements as they would be at the neutral adjustment, so that no agent action changes them."""
        return measure_image(self.response.render(self.image, NEUTRAL_ADJUSTMENT, self.adjustment), self.mask)

    @cached_property
    def signature(self) -> ImageSignature:
        """The cached `ImageSignature` of this frame: a cheap summary for comparing its lighting and view, and for
        detecting a blank image.
        """
        return ImageSignature(self.image, self.interest_mask)

    @cached_property
    def histogram(self) -> Histogram:
        """The cached grey level `Histogram` of this frame, as fractions of the image, with overlay pixels counted
        separately.
        """
        levels = to_grey(self.image)
        counts = np.bincount(sample_pixels(levels, None), minlength=256)
        if self.overlay_mask is None:
            overlay_counts = np.zeros_like(counts)
        else:
            overlay_counts = np.bincount(sample_pixels(levels, self.overlay_mask), minlength=256)
        return Histogram((counts - overlay_counts) / counts.sum(), self.adjustment, overlay_counts / counts.sum())

    @cached_property
    def image_metrics(self) -> ImageMetrics:
        """The cached `ImageMetrics` of this frame: clipping, mean grey level, spread, colourfulness and JPEG bits per
        pixel.
        """
        return self._measure_metrics(self.image, encode_jpeg(self.image))

    @cached_property
    def noise(self) -> float:
        """The spatial noise, in grey levels."""
        return measure_spatial_noise(to_grey(self.image))

    @cached_property
    def tile_levels(self) -> np.ndarray:
        """The mean grey level of each tile, for `detect_motion`."""
        return average_tiles(to_grey(self.image))

    @cached_property
    def band_profile(self) -> np.ndarray:
        """The downscaled logarithmic image that `measure_banding` compares to detect flicker."""
        return create_band_profile(to_grey(self.image))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The cached shape of the frame's image array: (height, width, channels)."""
        return tuple(self.image.shape)

    def prepare_preview(self, adjustment: ImageAdjustment) -> tuple[Views, ImageMetrics]:
        """Renders and compresses the preview under `adjustment`. Returns the estimator's input and its metrics."""
        # A camera compresses after applying its controls, and compression is where a low-contrast image loses detail.
        jpeg = encode_jpeg(self.render_preview(adjustment))
        image = decode_jpeg(jpeg)
        return create_views(image), self._measure_metrics(image, jpeg)

    def _measure_metrics(self, image: BgrImage, jpeg: bytes) -> ImageMetrics:
        """Returns the clipping, mean grey level, spread, colourfulness and bits per pixel of `image`, which is this
        frame or a preview of it. `jpeg` is its encoded form.
        """
        sample_mask = None if self.mask is None else self.mask[::4, ::4]
        bits_per_pixel = 8 * len(jpeg) / image[..., 0].size
        return _measure_image_metrics(np.ascontiguousarray(image[::4, ::4]), sample_mask, bits_per_pixel)

    def with_response(self, response: ResponseModel) -> "Frame":
        """Returns a copy of the frame that renders its previews with `response`, and has no cached metrics."""
        return replace(self, response=response, cached_metrics={})

    def render_preview(self, adjustment: ImageAdjustment) -> BgrImage:
        """Returns the image as the camera would produce it under `adjustment`. Overlays are left unchanged."""
        rendered = self.response.render(self.image, adjustment, self.adjustment)
        if self.overlay_mask is not None and rendered is not self.image:
            rendered[self.overlay_mask] = self.image[self.overlay_mask]
        return rendered


class QuickFrame(Frame):
    """A frame whose previews render only the parts that are measured: a tenth of the work, for a similar result."""

    def prepare_preview(self, adjustment: ImageAdjustment) -> tuple[Views, ImageMetrics]:
        """Returns the estimator's input and approximate image metrics under `adjustment`, by rendering only a
        downscaled copy, crops and a pixel sample instead of the whole frame.
        """
        (downscaled, crops), sample, level_counts = self._preview_inputs
        transform = self.response.create_transform(level_counts, adjustment, self.adjustment)
        crops_jpeg = encode_jpeg(transform.apply(crops))
        unsharpened_transform = transform._replace(sharpness=1)  # Sharpening is invisible after downscaling.
        bits_per_pixel = (
            self.image_metrics.bits_per_pixel * (len(crops_jpeg) - JPEG_HEADER_BYTES) / self._crops_size_bytes
        )
        metrics = _measure_image_metrics(unsharpened_transform.apply(sample), None, bits_per_pixel)
        return np.stack([unsharpened_transform.apply(downscaled), decode_jpeg(crops_jpeg)]), metrics

    @cached_property
    def _preview_inputs(self) -> tuple[Views, BgrImage, np.ndarray]:
        """The estimator's views, a subsample of the pixels, and the pixel count at each level."""
        return create_views(self.image), np.ascontiguousarray(self.image[::6, ::6]), count_levels(self.image)

    @cached_property
    def _crops_size_bytes(self) -> int:
        """The size of the unadjusted crops as a JPEG, without its header."""
        views = self._preview_inputs[0]
        return len(encode_jpeg(views[1])) - JPEG_HEADER_BYTES


class Previews:
    """Evaluates previews of frames that were all captured under the same settings.

    Each frame is evaluated at most once for each adjustment.
    """

    def __init__(self, frames: Sequence[Frame], estimator: Estimator) -> None:
        self.frames = frames
        self._estimator = estimator
        self.adjustment = frames[0].adjustment

    @cached_property
    def lighting(self) -> Measurements:
        """The cached median brightness, contrast, colour and sharpness of the frames, as they would be at neutral
        settings.
        """
        return measure_lighting(self.frames)

    @property
    def is_blank(self) -> bool:
        """Whether every frame shows only shading and noise, as with a covered lens."""
        return all(frame.signature.is_blank for frame in self.frames)

    def with_frames(self, frames: Sequence[Frame]) -> "Previews":
        """Returns previews of other frames, with the same estimator."""
        return Previews(frames, self._estimator)

    def with_latest_frames(self, count: int) -> "Previews":
        """Returns previews of only the last `count` frames."""
        return Previews(self.frames[-count:], self._estimator)

    def with_response(self, response: ResponseModel) -> "Previews":
        """Returns previews of the same frames that are rendered with `response`."""
        return Previews([frame.with_response(response) for frame in self.frames], self._estimator)

    def evaluate(self, adjustments: Sequence[ImageAdjustment]) -> None:
        """Computes and caches each frame's missing metrics for `adjustments`, in one call of the estimator."""
        pending_previews = [
            (frame, adjustment)
            for adjustment in adjustments
            for frame in self.frames
            if adjustment not in frame.cached_metrics
        ]
        if not pending_previews:
            return
        prepared_previews = [frame.prepare_preview(adjustment) for frame, adjustment in pending_previews]
        views, image_metrics = zip(*prepared_previews, strict=True)
        blends = self._estimator(views)
        for (frame, adjustment), blend, metrics in zip(pending_previews, blends, image_metrics, strict=True):
            frame.cached_metrics[adjustment] = PreviewMetrics.from_scalar_values((*blend[:2], *metrics), blend.scores)

    def list_metrics(self, adjustment: ImageAdjustment) -> list[PreviewMetrics]:
        """Returns the metrics of each frame's preview under `adjustment`, evaluating it if necessary."""
        self.evaluate([adjustment])
        return [frame.cached_metrics[adjustment] for frame in self.frames]

    def get_mean_metrics(self, adjustment: ImageAdjustment) -> PreviewMetrics:
        """Returns the metrics of the previews under `adjustment`, averaged over the frames."""
        frame_metrics = self.list_metrics(adjustment)
        frame_count = len(frame_metrics)
        columns = zip(*(metrics.scalar_values for metrics in frame_metrics), strict=True)
        mean_values = [sum(column) / frame_count for column in columns]
        mean_scores = {
            analytic: sum(metrics.scores[analytic] for metrics in frame_metrics) / frame_count
            for analytic in frame_metrics[0].scores
        }
        return PreviewMetrics.from_scalar_values(mean_values, mean_scores)

    def get_scores(self, adjustment: ImageAdjustment) -> Levels:
        """Returns the estimator's score of each frame's preview under `adjustment`."""
        return np.array([metrics.score for metrics in self.list_metrics(adjustment)])


def measure_lighting(frames: Sequence[Frame]) -> Measurements:
    """Returns the median over `frames` of each lighting measurement."""
    return Measurements(*np.median([frame.lighting for frame in frames], 0).tolist())


def sample_pixels(image: np.ndarray, mask: Mask | None) -> np.ndarray:
    """Returns the pixels of every third row and column where `mask` is true, with one pixel in each entry."""
    # An odd stride avoids aliasing with JPEG's blocks.
    sample = image[::3, ::3]
    return sample.reshape(-1, *image.shape[2:]) if mask is None else sample[mask[::3, ::3]]


def _measure_image_metrics(sample: BgrImage, colour_mask: Mask | None, bits_per_pixel: float) -> ImageMetrics:
    """Returns the `ImageMetrics` of a subsampled image: its clipped fractions, mean grey level, spread and
    colourfulness, with the given `bits_per_pixel`. `colour_mask` restricts only the colourfulness.
    """
    # Clipping includes overlays: they add the same amount under every adjustment, however late they are detected.
    levels = to_grey(sample)
    fractions = np.bincount(levels.ravel(), minlength=256) / levels.size
    mean, deviation = cv2.meanStdDev(levels)
    return ImageMetrics(
        shadows=float(fractions[: BLACK_LEVEL + 1].sum()),
        highlights=float(fractions[WHITE_LEVEL:].sum()),
        level=float(mean[0, 0]),
        spread=float(deviation[0, 0]),
        colour=measure_colourfulness(sample if colour_mask is None else sample[colour_mask]),
        bits_per_pixel=bits_per_pixel,
    )
