"""Encodes and decodes JPEG.

Pillow is the project's only JPEG decoder. It accepts the padded headers that some cameras send, which TurboJPEG
rejects, and it does not print a warning for each such frame, as OpenCV does.
"""

import io
import re
import struct

import cv2
import numpy as np
from PIL.Image import Exif, Image, Transpose
from PIL.JpegImagePlugin import JpegImageFile

from camtuner.core.imaging.images import BgrImage

EXIF_ORIENTATION_TAG = 0x0112
TRANSPOSE_BY_ORIENTATION = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
MISSING_BLOCK_LEVEL = 128
"""The decoder fills the blocks that a truncated file lacks with this grey level."""
_END_OF_SCAN_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
"""Any marker other than a restart marker ends a scan.

The 0xFF fill bytes that may precede a marker are not matched, because that takes quadratic time on a long run of them.
"""
_PROBE_BYTES = b"\xa5\x5a" * 32
_PROBE_SCAN_DATA = _PROBE_BYTES + b"".join(bytes([0xFF, marker]) + _PROBE_BYTES for marker in range(0xD0, 0xD8))
"""Arbitrary scan data. It includes each restart marker, because the decoder may be waiting for any of them."""


def encode_jpeg(image: BgrImage, quality: int = 80) -> bytes:
    """Returns the BGR `image` as JPEG bytes, at a `quality` from 0 to 100."""
    _, buffer = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return buffer.tobytes()


def open_jpeg(data: bytes) -> JpegImageFile:
    """Returns a Pillow image for the JPEG `data`, with its header parsed and its pixels not yet decoded."""
    return JpegImageFile(io.BytesIO(data))


def decode_jpeg(data: bytes, downscale_factor: int = 1) -> BgrImage:
    """Returns the image in `data`, with each side divided by `downscale_factor`: 1, 2, 4 or 8.

    It does not limit the size, so check the header of an untrusted file with `open_jpeg` first.
    """
    with open_jpeg(data) as jpeg:
        return decode_opened_jpeg(jpeg, downscale_factor)


def decode_opened_jpeg(jpeg: JpegImageFile, downscale_factor: int = 1) -> BgrImage:
    """Returns the image of `jpeg` from `open_jpeg`, with each side divided by `downscale_factor`: 1, 2, 4 or 8."""
    jpeg.draft("RGB", (jpeg.width // downscale_factor, jpeg.height // downscale_factor))
    return to_bgr_image(jpeg)


def to_bgr_image(pillow_image: Image) -> BgrImage:
    """Decodes an 8-bit Pillow image to an array in OpenCV's channel order."""
    if pillow_image.mode != "RGB":
        pillow_image = pillow_image.convert("RGB")
    pixels = np.frombuffer(pillow_image.tobytes("raw", "BGR"), np.uint8)
    return pixels.reshape(pillow_image.height, pillow_image.width, 3).copy()  # The copy is writable.


def apply_exif_orientation(jpeg: JpegImageFile) -> Image:
    """Returns `jpeg` rotated upright by its EXIF orientation, or unchanged if that is absent or corrupt.

    Pillow's `exif_transpose` is not used, because it serializes all tags again and fails on a malformed one.
    """
    exif = Exif()
    try:
        exif.load(jpeg.info.get("exif", b""))
        transpose = TRANSPOSE_BY_ORIENTATION.get(exif.get(EXIF_ORIENTATION_TAG, 1))
    except (SyntaxError, ValueError, struct.error):
        return jpeg
    return jpeg if transpose is None else jpeg.transpose(transpose)


def is_truncated_jpeg(data: bytes, image: BgrImage, downscale_factor: int = 1) -> bool:
    """Returns whether `data`, which decoded to `image`, lacks scan data although it has its end marker.

    Such an image ends in grey, but so does one with a privacy mask. To distinguish them, it is decoded again with extra
    scan data, which the decoder reads only if blocks were missing.
    """
    if not (image[-1, -4:] == MISSING_BLOCK_LEVEL).all():
        return False
    stream = io.BytesIO(data)
    JpegImageFile(stream)  # Parsing the header leaves the stream at the start of the first scan.
    marker = _END_OF_SCAN_PATTERN.search(data, stream.tell())
    marker_offset = marker.start() if marker else len(data)
    scan_end = len(data[:marker_offset].rstrip(b"\xff"))  # Fill bytes belong to the marker.
    extended_data = data[:scan_end] + _PROBE_SCAN_DATA + data[scan_end:]
    return not np.array_equal(decode_jpeg(extended_data, downscale_factor), image)
