"""Renders and measures batches of previews, in the array API standard: with NumPy on a CPU, or PyTorch on a GPU.

It is the batched form of `QuickFrame.prepare_preview`, whose OpenCV operations take one image in host memory.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.images import LUMA_WEIGHTS
from camtuner.core.imaging.measurements import BGR_TO_OPPONENTS
from camtuner.core.imaging.response import RenderTransform
from camtuner.scene.previews import BLACK_LEVEL, WHITE_LEVEL
from camtuner.tools.pretraining.batch_jpeg import BatchJpegCodec
from estimators.training.devices import Array

BLUR_KERNEL_SIZE_PX = 5
LEVEL_COUNT = 256


class TransformBatch(NamedTuple):
    """The `RenderTransform` of each preview in a batch, with the index of the scene to which it applies."""

    scene_indices: Sequence[int]
    transforms: Sequence[RenderTransform]


class BatchRenderer:
    """Renders previews in the array namespace `xp` on `device`. Images are float32 BGR arrays in 0..255."""

    def __init__(self, xp: ModuleType, device: str) -> None:
        self._xp = xp
        self._device = device
        self._codecs: dict[tuple[int, int], BatchJpegCodec] = {}
        self._to_grey_and_opponents = self._to_device(np.vstack([LUMA_WEIGHTS, BGR_TO_OPPONENTS]))

    def upload_images(self, images: Sequence[np.ndarray]) -> Array:
        """Returns the 8-bit `images`, one for each scene, as an array of lookup table indices on the device."""
        xp = self._xp
        return xp.asarray(xp.asarray(np.stack(images), device=self._device), dtype=xp.int64)

    def render_views(self, scene_views: Array, batch: TransformBatch) -> tuple[Array, Array]:
        """Returns the 8-bit views of each preview in `batch`, and the estimated JPEG size of its crops, in bits.

        `scene_views` is the result of `upload_images` for each scene's unadjusted views.
        """
        xp = self._xp
        views = self._apply_tone_and_colour(scene_views, batch)
        # Sharpening and compression are invisible after downscaling, so the thumbnail gets neither.
        crops = self._apply_unsharp_mask(views[:, 1, ...], batch.transforms)
        view_size = (crops.shape[1], crops.shape[2])
        if view_size not in self._codecs:
            self._codecs[view_size] = BatchJpegCodec(*view_size, xp, self._device)
        decoded_crops, bit_counts = self._codecs[view_size].compress(crops)
        views[:, 1, ...] = decoded_crops
        return xp.asarray(views, dtype=xp.uint8), bit_counts

    def measure_samples(self, scene_samples: Array, batch: TransformBatch) -> Array:
        """Returns a row for each preview in `batch`, with the fields of `ImageMetrics` except `bits_per_pixel`.

        `scene_samples` is the result of `upload_images` for a sample of each scene's pixels.
        """
        xp = self._xp
        samples = self._apply_tone_and_colour(scene_samples, batch)
        channels = self._to_grey_and_opponents @ xp.reshape(samples, (samples.shape[0], -1, 3)).mT
        grey_levels = xp.round(channels[:, 0, :])
        channels[:, 0, :] = grey_levels
        shadows = xp.mean(xp.asarray(grey_levels <= BLACK_LEVEL, dtype=xp.float32), axis=1)
        highlights = xp.mean(xp.asarray(grey_levels >= WHITE_LEVEL, dtype=xp.float32), axis=1)
        means = xp.mean(channels, axis=2)
        variances = xp.var(channels, axis=2, correction=0)
        colour_deviation = xp.sqrt(xp.sum(variances[:, 1:], axis=1))
        colour_offset = xp.sqrt(xp.sum(means[:, 1:] ** 2, axis=1))
        colourfulness = colour_deviation + 0.3 * colour_offset
        return xp.stack([shadows, highlights, means[:, 0], xp.sqrt(variances[:, 0]), colourfulness], axis=1)

    def _apply_tone_and_colour(self, scene_images: Array, batch: TransformBatch) -> Array:
        """Returns each preview's entry of `scene_images` after its lookup table and its saturation factor."""
        xp = self._xp
        preview_count = len(batch.transforms)
        tables = self._to_device(np.concatenate([transform.table for transform in batch.transforms]))
        scene_indices = xp.asarray(batch.scene_indices, device=self._device)
        table_indices = xp.reshape(scene_images, (scene_images.shape[0], -1))[scene_indices]
        table_indices += LEVEL_COUNT * xp.arange(preview_count, device=self._device)[:, None]
        pixels = xp.reshape(xp.take(tables, xp.reshape(table_indices, (-1,))), (preview_count, -1, 3))
        factors = np.array([transform.colour for transform in batch.transforms])[:, None, None]
        if (factors != 1).any():
            colour_matrices = self._to_device(factors * np.eye(3) + (1 - factors) * LUMA_WEIGHTS)
            pixels = xp.clip(xp.round(pixels @ colour_matrices.mT), 0, 255)
        return xp.reshape(pixels, (preview_count, *scene_images.shape[1:]))

    def _apply_unsharp_mask(self, images: Array, transforms: Sequence[RenderTransform]) -> Array:
        """Returns each of `images` after the unsharp mask of its entry in `transforms`."""
        if all(transform.sharpness == 1 for transform in transforms):
            return images
        xp = self._xp
        kernels = [cv2.getGaussianKernel(BLUR_KERNEL_SIZE_PX, transform.radius_px) for transform in transforms]
        kernel_array = self._to_device(np.array(kernels)[..., None, None])
        blurred_rows = self._blur_axis(images, kernel_array, axis=1)
        blurred_images = xp.round(self._blur_axis(blurred_rows, kernel_array, axis=2))
        weights = self._to_device(np.array([transform.sharpness for transform in transforms])[:, None, None, None])
        return xp.clip(xp.round(blurred_images + weights * (images - blurred_images)), 0, 255)

    def _blur_axis(self, images: Array, kernels: Array, axis: int) -> Array:
        """Convolves each of `images` with its entry of `kernels` along `axis`, and reflects it at the borders."""
        length_px = images.shape[axis]
        padded_indices = np.pad(np.arange(length_px), BLUR_KERNEL_SIZE_PX // 2, "reflect")
        leading_slices = (slice(None),) * axis
        padded_images = images[(*leading_slices, self._xp.asarray(padded_indices, device=self._device))]
        return sum(
            kernels[:, offset, ...] * padded_images[(*leading_slices, slice(offset, offset + length_px), ...)]
            for offset in range(BLUR_KERNEL_SIZE_PX)
        )

    def _to_device(self, array: np.ndarray) -> Array:
        """Returns `array` as float32 on the device."""
        return self._xp.asarray(array, dtype=self._xp.float32, device=self._device)
