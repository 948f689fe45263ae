"""Writes videos with PyAV, which shares no code with the reader under test."""

from fractions import Fraction

import av
import numpy as np


def create_flat_image(level, size=(64, 48)):
    """Returns a BGR image in which every pixel equals `level`. `size` is (width, height)."""
    width, height = size
    return np.full((height, width, 3), level, np.uint8)


def write_video(path, images, times_s=None, *, rate=10, codec="libx264", pixels="yuv420p", rotation=0):
    """Encodes the BGR `images` to `path`, and returns `path`.

    `times_s` gives each frame's timestamp; without it, the frame rate is `rate`. `pixels` is the FFmpeg pixel format,
    and `rotation` is the display rotation in degrees.
    """
    codec_options = {"preset": "ultrafast", "g": "30"} if codec == "libx264" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options=codec_options)
        stream.codec_context.pix_fmt = pixels
        if times_s:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            if index == 0:
                stream.codec_context.height = image.shape[0]
                stream.codec_context.width = image.shape[1]
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            if times_s:
                frame.pts = round(1000 * times_s[index])
                frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
