"""Measures the size of a clip in H.264 at constant quality, as a camera with a variable bit rate records it."""

from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np

from camtuner.core.imaging.images import BgrImage

CLIP_FRAME_RATE_HZ = 10
ENCODER_OPTIONS = {"crf": "28", "preset": "veryfast"}
NAL_START_CODE = b"\x00\x00\x01"
ENCODER_BANNER = b"x264 - core"
"""The start of the text in which x264 lists its options. A recording has that once, so a clip's size excludes it."""


def measure_h264_bytes(images: Sequence[BgrImage]) -> int:
    """Returns the byte count of `images` encoded as one constant-quality H.264 clip, without x264's options text."""
    height, width = (side // 2 * 2 for side in images[0].shape[:2])
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height = height
    encoder.width = width
    encoder.pix_fmt = "yuv420p"
    encoder.thread_count = 1
    encoder.framerate = Fraction(CLIP_FRAME_RATE_HZ)
    encoder.time_base = Fraction(1, CLIP_FRAME_RATE_HZ)
    encoder.options = dict(ENCODER_OPTIONS)
    frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(image[:height, :width]), "bgr24") for image in images]
    for index, frame in enumerate(frames):
        frame.pts = index
    stream = b"".join(bytes(packet) for frame in (*frames, None) for packet in encoder.encode(frame))
    return sum(len(unit) for unit in stream.split(NAL_START_CODE) if ENCODER_BANNER not in unit)
