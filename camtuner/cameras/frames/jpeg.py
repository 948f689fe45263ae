"""Decodes a camera's JPEG frames, which are untrusted and may be malformed or oversized."""

from functools import partial

from PIL.Image import DecompressionBombError
from PIL.JpegImagePlugin import JpegImageFile

from camtuner.cameras.base import CameraError, UnusableFrameError
from camtuner.core.imaging.cached_image import decode_evictable
from camtuner.core.imaging.images import WORKING_PIXELS, BgrImage, shrink_image
from camtuner.core.imaging.jpeg import decode_opened_jpeg, is_truncated_jpeg, open_jpeg

MAX_MEGAPIXELS = 64
MAX_PROGRESSIVE_MEGAPIXELS = 16
"""The size limit for a progressive JPEG.

Its decoder holds the full image, at up to 6 bytes a pixel, however small the output is.
"""
MIN_SIDE_PX = 32
CORRUPT_FRAME_MESSAGE = "The frame is not a whole JPEG. If this lasts, check the network and the camera's live view."


def decode_snapshot(data: bytes) -> BgrImage:
    """Decodes the JPEG `data` to a BGR image that is shrunk to the working resolution.

    If `data` is smaller than the decoded image, the result may be evicted from memory and decoded again. Raises
    `UnusableFrameError` for a corrupt JPEG, and `CameraError` for an unsupported size.
    """
    is_smaller_than_decoded = len(data) < 3 * WORKING_PIXELS
    return (
        decode_evictable(partial(_decode_untrusted_jpeg, data))
        if is_smaller_than_decoded
        else _decode_untrusted_jpeg(data)
    )


def _decode_untrusted_jpeg(data: bytes) -> BgrImage:
    """Validates the dimensions and the completeness of the JPEG `data`, and returns it as a shrunk BGR image.

    Raises `UnusableFrameError` if it is corrupt or truncated, and `CameraError` for an unsupported size.
    """
    try:
        with open_jpeg(data) as jpeg:
            downscale_factor = _choose_downscale_factor(jpeg)
            image = decode_opened_jpeg(jpeg, downscale_factor)
        is_truncated = is_truncated_jpeg(data, image, downscale_factor)
    except DecompressionBombError:
        raise _create_size_error("far too large") from None
    except (ValueError, KeyError, OSError, SyntaxError):
        raise UnusableFrameError(CORRUPT_FRAME_MESSAGE) from None
    if is_truncated:
        raise UnusableFrameError(CORRUPT_FRAME_MESSAGE)
    return shrink_image(image)


def _choose_downscale_factor(jpeg: JpegImageFile) -> int:
    """Returns the factor by which the decoder should shrink `jpeg`, judging by its header.

    Raises `CameraError` if the dimensions are outside the limits.
    """
    width, height = jpeg.size
    is_progressive = bool(jpeg.info.get("progressive"))
    pixel_count = width * height
    if pixel_count > MAX_MEGAPIXELS * 10**6 or min(width, height) < MIN_SIDE_PX:
        raise _create_size_error(f"{width}x{height}")
    if is_progressive and pixel_count > MAX_PROGRESSIVE_MEGAPIXELS * 10**6:
        raise CameraError(
            f"The frame is a progressive JPEG of {width}x{height}, which takes too much memory to read. "
            f"Set the camera to plain JPEG, or to at most {MAX_PROGRESSIVE_MEGAPIXELS} megapixels."
        )
    # Downscaling in the decoder avoids allocating the full image, which justifies a slightly smaller result.
    return next((factor for factor in (8, 4, 2) if pixel_count / factor**2 >= WORKING_PIXELS / 2), 1)


def _create_size_error(size: str) -> CameraError:
    """Returns the error for a frame whose dimensions, described by `size`, are outside the limits."""
    return CameraError(
        f"The frame is {size}. Set the camera to at least {MIN_SIDE_PX} pixels a side "
        f"and at most {MAX_MEGAPIXELS} megapixels."
    )
