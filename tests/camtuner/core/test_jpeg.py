"""Detection of a JPEG that was truncated and then given its end marker."""

import time

import cv2
import numpy as np
import pytest
from PIL import Image

from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.jpeg import (
    EXIF_ORIENTATION_TAG,
    MISSING_BLOCK_LEVEL,
    decode_jpeg,
    encode_jpeg,
    is_truncated_jpeg,
)

ENCODER_OPTIONS = {
    "default": [],
    "restart markers": [cv2.IMWRITE_JPEG_RST_INTERVAL, 2],
    "optimised tables": [cv2.IMWRITE_JPEG_OPTIMIZE, 1],
}
END_OF_IMAGE = b"\xff\xd9"
START_OF_SCAN = b"\xff\xda"
SCAN_HEADER_BYTES = 14


def create_noise_image():
    """Returns a dark 64x64 BGR image of random noise, which is the same on every call."""
    return np.random.default_rng(0).integers(0, 90, (64, 64, 3), np.uint8)


def encode_with_options(image, options_name):
    """Returns the JPEG bytes of `image`, encoded with `ENCODER_OPTIONS[options_name]`."""
    _, buffer = cv2.imencode(".jpg", image, ENCODER_OPTIONS[options_name])
    return buffer.tobytes()


@pytest.mark.parametrize("options_name", ENCODER_OPTIONS)
def test_truncation_is_detected_at_every_offset(options_name):
    data = encode_with_options(create_noise_image(), options_name)
    scan_offset = data.index(START_OF_SCAN) + SCAN_HEADER_BYTES
    for length in range(scan_offset, int(0.8 * len(data))):
        truncated_data = data[:length] + END_OF_IMAGE
        assert is_truncated_jpeg(truncated_data, decode_jpeg(truncated_data)), length


@pytest.mark.parametrize("options_name", ENCODER_OPTIONS)
@pytest.mark.parametrize("padding_bytes", [0, 20])
def test_grey_privacy_mask_is_not_truncation(options_name, padding_bytes):
    image = create_noise_image()
    image[32:] = MISSING_BLOCK_LEVEL
    unterminated_data = encode_with_options(image, options_name).removesuffix(END_OF_IMAGE)
    data = unterminated_data + bytes(padding_bytes) + END_OF_IMAGE
    decoded_image = decode_jpeg(data)
    assert (decoded_image[-1] == MISSING_BLOCK_LEVEL).all()
    assert not is_truncated_jpeg(data, decoded_image)


@pytest.mark.parametrize("trailer", [END_OF_IMAGE, b"stale buffer" + END_OF_IMAGE])
def test_truncation_is_detected_before_second_end_marker(trailer):
    data = encode_jpeg(create_noise_image())
    truncated_data = data[: len(data) // 2] + END_OF_IMAGE + trailer
    assert is_truncated_jpeg(truncated_data, decode_jpeg(truncated_data))


@pytest.mark.parametrize("terminator", [b"", b"\x00"], ids=["end marker", "stuffed byte"])
def test_truncation_is_detected_quickly_before_long_run_of_fill_bytes(terminator):
    """A search that restarts at each fill byte takes several seconds for this input."""
    data = encode_jpeg(create_noise_image())
    truncated_data = data[: len(data) // 2] + b"\xff" * 50_000 + terminator + END_OF_IMAGE
    image = decode_jpeg(truncated_data)
    start_time_s = time.thread_time()
    assert is_truncated_jpeg(truncated_data, image)
    assert time.thread_time() - start_time_s < 0.5


def test_progressive_grey_image_is_not_truncation():
    image = create_noise_image()
    image[32:] = MISSING_BLOCK_LEVEL
    _, buffer = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])
    data = buffer.tobytes()
    assert not is_truncated_jpeg(data, decode_jpeg(data))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_applies_exif_orientation_like_opencv(tmp_path, orientation):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = orientation
    path = tmp_path / "frame.jpg"
    Image.fromarray(create_noise_image()[:48]).save(path, exif=exif)
    assert np.array_equal(read_image(path), cv2.imread(str(path)))


def test_read_image_ignores_corrupt_exif(tmp_path):
    data = encode_jpeg(create_noise_image())
    exif_segment = b"\xff\xe1\x00\x14Exif\x00\x00not TIFF data"[:22]
    path = tmp_path / "frame.jpg"
    path.write_bytes(data[:2] + exif_segment + data[2:])
    assert np.array_equal(read_image(path), decode_jpeg(data))
