"""Simulates JPEG compression of a batch of images, in the array API standard, so that it runs on any device.

It applies the lossy steps of `encode_jpeg`: 4:2:0 chroma subsampling, and quantization of each block's discrete cosine
transform (DCT). The lossless entropy coding is replaced by an estimate of its size.
"""

from types import ModuleType

import numpy as np

from camtuner.core.imaging.images import LUMA_WEIGHTS
from camtuner.core.imaging.jpeg import encode_jpeg, open_jpeg
from estimators.quality.views import JPEG_BLOCK_SIZE_PX
from estimators.training.devices import Array

BLUE_DIFFERENCE = ((1, 0, 0) - LUMA_WEIGHTS) / (2 - 2 * LUMA_WEIGHTS[0])
RED_DIFFERENCE = ((0, 0, 1) - LUMA_WEIGHTS) / (2 - 2 * LUMA_WEIGHTS[2])
BGR_TO_YCC = np.array([LUMA_WEIGHTS, BLUE_DIFFERENCE, RED_DIFFERENCE])
LEVEL_SHIFT = 128
CODE_BITS_PER_MAGNITUDE_BIT = 3.1
"""The file's bits for each significant bit of a coefficient. It and `BITS_PER_BLOCK` were fitted to libjpeg's sizes."""
BITS_PER_BLOCK = 5.9
"""The approximate length of a block without any nonzero coefficient."""


class BatchJpegCodec:
    """Compresses and decompresses batches of one image size, whose height and width are multiples of 16."""

    def __init__(self, height: int, width: int, xp: ModuleType, device: str) -> None:
        """Creates the transform matrices and quantization tables in the array namespace `xp`, on `device`."""
        self._xp = xp
        self._to_ycc = xp.asarray(BGR_TO_YCC, dtype=xp.float32, device=device)
        self._to_bgr = xp.asarray(np.linalg.inv(BGR_TO_YCC), dtype=xp.float32, device=device)
        tables = open_jpeg(encode_jpeg(np.zeros((1, 1, 3), np.uint8))).quantization
        self._luma_codec = _PlaneCodec(height, width, 1, np.array(tables[0]), xp, device)
        self._chroma_codec = _PlaneCodec(height, width, 2, np.array(tables[1]), xp, device)

    def compress(self, images: Array) -> tuple[Array, Array]:
        """Returns the decoded form of the float32 BGR `images`, in 0..255, and each one's estimated size in bits."""
        xp = self._xp
        image_count, height, width, _ = images.shape
        pixels = xp.reshape(images, (image_count, -1, 3)) - LEVEL_SHIFT
        planes = xp.reshape(xp.round(self._to_ycc @ pixels.mT), (image_count, 3, height, width))
        luma, luma_bit_counts = self._luma_codec.compress(planes[:, :1, ...])
        chroma, chroma_bit_counts = self._chroma_codec.compress(planes[:, 1:, ...])
        decoded_planes = xp.reshape(xp.round(xp.concat([luma, chroma], axis=1)), (image_count, 3, -1))
        decoded_pixels = xp.clip(xp.round(decoded_planes.mT @ self._to_bgr.mT) + LEVEL_SHIFT, 0, 255)
        return xp.reshape(decoded_pixels, images.shape), luma_bit_counts + chroma_bit_counts


class _PlaneCodec:
    """Quantizes the DCT of image planes. Resampling and the DCT together are one matrix product for each axis."""

    def __init__(self, height: int, width: int, stride: int, table: np.ndarray, xp: ModuleType, device: str) -> None:
        """`stride` is the subsampling factor, and `table` has the 64 quantization steps of a block."""
        self._xp = xp
        block_shape = (JPEG_BLOCK_SIZE_PX, JPEG_BLOCK_SIZE_PX)
        row_count = height // stride // JPEG_BLOCK_SIZE_PX
        column_count = width // stride // JPEG_BLOCK_SIZE_PX
        steps = np.tile(table.reshape(block_shape), (row_count, column_count))
        self._block_count = row_count * column_count
        self._steps = xp.asarray(steps, dtype=xp.float32, device=device)
        self._row_encoder, self._row_decoder = (
            xp.asarray(matrix, dtype=xp.float32, device=device) for matrix in _create_axis_transforms(height, stride)
        )
        self._column_encoder, self._column_decoder = (
            xp.asarray(matrix, dtype=xp.float32, device=device) for matrix in _create_axis_transforms(width, stride)
        )

    def compress(self, planes: Array) -> tuple[Array, Array]:
        """Returns the decoded `planes`, whose axes are image, plane, row and column, and each image's size in bits."""
        xp = self._xp
        coefficients = xp.round(self._row_encoder @ planes @ self._column_encoder.mT / self._steps)
        decoded_planes = self._row_decoder @ (coefficients * self._steps) @ self._column_decoder.mT
        # JPEG stores each block's mean as the difference from the previous block's.
        block_means = coefficients[..., ::JPEG_BLOCK_SIZE_PX, ::JPEG_BLOCK_SIZE_PX]
        mean_differences = block_means[..., 1:] - block_means[..., :-1]
        magnitude_bits = (
            self._sum_magnitude_bits(coefficients)
            - self._sum_magnitude_bits(block_means)
            + self._sum_magnitude_bits(mean_differences)
        )
        block_bits = BITS_PER_BLOCK * self._block_count * planes.shape[1]
        return decoded_planes, CODE_BITS_PER_MAGNITUDE_BIT * magnitude_bits + block_bits

    def _sum_magnitude_bits(self, coefficients: Array) -> Array:
        """Returns the total number of significant bits in each image's `coefficients`."""
        xp = self._xp
        return xp.sum(xp.log2(xp.abs(coefficients) + 1), axis=(1, 2, 3))


def _create_axis_transforms(length_px: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrix that subsamples an axis by `stride` and applies the DCT, and the matrix that decodes it.

    Subsampling averages, and decoding interpolates linearly, as libjpeg does.
    """
    indices = np.arange(JPEG_BLOCK_SIZE_PX)
    block_dct = np.cos(np.pi * np.outer(indices, indices + 0.5) / JPEG_BLOCK_SIZE_PX)
    block_dct /= np.linalg.norm(block_dct, axis=1, keepdims=True)
    sample_count = length_px // stride
    dct = np.kron(np.eye(sample_count // JPEG_BLOCK_SIZE_PX), block_dct)
    subsampling = np.kron(np.eye(sample_count), np.full(stride, 1 / stride))
    pixel_positions = np.arange(length_px)
    sample_positions = subsampling @ pixel_positions
    interpolation = np.array([np.interp(pixel_positions, sample_positions, unit) for unit in np.eye(sample_count)]).T
    return dct @ subsampling, interpolation @ dct.T
