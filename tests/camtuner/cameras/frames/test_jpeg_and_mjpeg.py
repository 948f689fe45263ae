"""The decoding of JPEG snapshots and MJPEG streams, including the irregular ones that real cameras send."""

import struct
import threading
import time
from contextlib import suppress

import cv2
import flask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.cameras.base import CameraError, UnusableFrameError
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.frames.mjpeg import capture_mjpeg_frame
from camtuner.cameras.http import CameraHttp
from camtuner.core.imaging.jpeg import encode_jpeg
from tests.support import create_camera_config
from tests.videos import create_flat_image

NOISE_IMAGE = np.random.default_rng(0).integers(0, 60, (96, 128, 3), np.uint8)
JPEG_VARIANTS = {
    "plain": encode_jpeg(NOISE_IMAGE),
    "grey": encode_jpeg(NOISE_IMAGE[..., 0]),
    "restart markers": cv2.imencode(".jpg", NOISE_IMAGE, [cv2.IMWRITE_JPEG_RST_INTERVAL, 2])[1].tobytes(),
    "padded": encode_jpeg(NOISE_IMAGE)[:-2] + bytes(20) + b"\xff\xd9",
    "padded header": encode_jpeg(NOISE_IMAGE).replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
}


@pytest.mark.parametrize("variant", JPEG_VARIANTS)
@given(kept_fraction=st.floats(0.05, 0.8))
def test_decode_accepts_complete_jpeg_and_rejects_truncated_jpeg(variant, kept_fraction):
    jpeg = JPEG_VARIANTS[variant]
    assert decode_snapshot(jpeg).mean() == pytest.approx(NOISE_IMAGE.mean(), abs=1.5)
    truncated_jpeg = jpeg[: int(kept_fraction * len(jpeg))] + b"\xff\xd9"
    with pytest.raises(UnusableFrameError):
        decode_snapshot(truncated_jpeg)


def test_decode_accepts_grey_mask_at_bottom():
    """A decoder fills the missing rows of a truncated JPEG with the same grey level, 128."""
    masked_image = np.vstack([NOISE_IMAGE, np.full_like(NOISE_IMAGE, 128)])
    bottom_row = decode_snapshot(encode_jpeg(masked_image))[-1]
    assert bottom_row.mean() == 128


@given(st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_decode_of_corrupt_jpeg_raises_only_camera_error(offset, replacement_bytes):
    jpeg = JPEG_VARIANTS["plain"]
    corrupt_jpeg = jpeg[:offset] + replacement_bytes + jpeg[offset + len(replacement_bytes) :]
    with suppress(CameraError):
        assert decode_snapshot(corrupt_jpeg).shape[2] == 3


@pytest.mark.parametrize(("side_px", "expected_message"), [(9000, "9000x9000"), (60000, "at most 64 megapixels")])
def test_decode_rejects_oversized_dimensions_in_header(side_px, expected_message):
    jpeg = JPEG_VARIANTS["plain"].replace(struct.pack(">HH", 96, 128), struct.pack(">HH", side_px, side_px))
    with pytest.raises(CameraError, match=expected_message):
        decode_snapshot(jpeg)


def capture_served_frame(serve_view, create_body, content_type):
    """Serves the result of `create_body()` on loopback, and captures one frame from it as an MJPEG stream."""
    url = serve_view(lambda: flask.Response(create_body(), content_type=content_type))
    client = CameraHttp(create_camera_config(url=url), None)
    return capture_mjpeg_frame(client, "/video?fps=25")


@pytest.mark.parametrize(
    ("declared_boundary", "delimiter"),
    [
        ("b", b"--b"),
        ("--edge", b"--edge"),
        ("--edge", b"----edge"),
        ('"an edge"', b"--an edge"),
        ("edge", b"edge"),
        ("b", b"b"),
    ],
)
def test_mjpeg_capture_skips_backlog_with_any_boundary_format(serve_view, declared_boundary, delimiter):
    def encode_part(level):
        """Returns one multipart section with a uniform JPEG of the grey level `level`."""
        return delimiter + b"\r\nContent-Type: image/jpeg\r\n\r\n" + encode_jpeg(create_flat_image(level)) + b"\r\n"

    def generate_parts():
        """Yields a backlog of 30 dark frames at once, and then bright frames in real time."""
        yield encode_part(50) * 30
        while True:
            time.sleep(0.04)
            yield encode_part(200)

    content_type = f"multipart/x-mixed-replace;boundary={declared_boundary}"
    assert capture_served_frame(serve_view, generate_parts, content_type).mean() == 200


def test_mjpeg_capture_reads_undeclared_boundary_from_body(serve_view):
    part = b"--edge\r\n\r\n" + encode_jpeg(create_flat_image(200)) + b"\r\n"
    assert capture_served_frame(serve_view, lambda: part * 2, "multipart/x-mixed-replace").mean() == 200


def test_mjpeg_capture_ends_at_content_length_without_next_delimiter(serve_view):
    finished_event = threading.Event()

    def generate_parts():
        """Yields a dark frame at once and a bright one later, and then keeps the connection open."""
        for level, delay_s in ((50, 0.5), (200, 10)):
            jpeg = encode_jpeg(create_flat_image(level))
            yield b"--edge\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
            finished_event.wait(delay_s)

    image = capture_served_frame(serve_view, generate_parts, "multipart/x-mixed-replace;boundary=edge")
    finished_event.set()
    assert image.mean() == 200


def test_mjpeg_capture_reports_non_mjpeg_response(serve_view):
    with pytest.raises(CameraError, match="not an MJPEG stream"):
        capture_served_frame(serve_view, lambda: "<html/>", "text/html")


def test_decode_accepts_progressive_jpeg_only_within_memory_limit():
    def create_progressive_jpeg(side_px):
        """Returns the bytes of a uniform grey progressive JPEG that is `side_px` pixels square."""
        image = np.full((side_px, side_px), 90, np.uint8)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1].tobytes()

    assert decode_snapshot(create_progressive_jpeg(500)).mean() == pytest.approx(90, abs=1)
    with pytest.raises(CameraError, match="progressive JPEG of 4100x4100"):
        decode_snapshot(create_progressive_jpeg(4100))
