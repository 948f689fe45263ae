"""Video frames in YUV 4:2:0, as codecs hold them.

Converting through RGB would take most of the time, and darken the image.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.imaging.response import RenderTransform

LEVELS = np.arange(256.0)
LIMITED_BLACK = 16
LIMITED_WHITE = 235
LIMITED_CHROMA_SPAN = 224
"""The levels of limited-range video. Full-range video uses 0..255 for both luma and chroma."""
UNSPECIFIED = 2
BT709 = 1
"""FFmpeg's codes for a colour space, its primaries or its transfer function."""
SQUARE_PIXEL_ASPECT = Fraction(1)
BT709_TO_601 = np.array([[1, 0.1016, 0.1961], [0, 0.9899, -0.1107], [0, -0.0725, 0.9834]])


@dataclass(frozen=True)
class YuvPlanes:
    """One video frame as YUV 4:2:0 planes, with its colour metadata."""

    luma: BgrImage
    chroma: tuple[BgrImage, ...]
    """The blue-difference and red-difference planes, at half the width and height of `luma`."""
    is_full_range: bool = False
    colour_space: int = UNSPECIFIED
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    pixel_aspect: Fraction = SQUARE_PIXEL_ASPECT

    @classmethod
    def from_video_frame(cls, frame: av.VideoFrame, pixel_aspect: Fraction = SQUARE_PIXEL_ASPECT) -> "YuvPlanes":
        """Converts a decoded `frame`, rotating it upright and cropping it to the even size that H.264 requires."""
        quarter_turns = frame.rotation // 90
        is_full_range = frame.color_range == ColorRange.JPEG or "yuvj" in frame.format.name
        if quarter_turns % 2:
            pixel_aspect = 1 / pixel_aspect
        if frame.format.is_rgb or frame.format.has_palette or min(frame.width, frame.height) == 1:
            image = np.rot90(np.asarray(frame.to_ndarray(format="bgr24"), np.uint8), quarter_turns)
            return replace(cls.from_image(image), pixel_aspect=pixel_aspect)
        colour_metadata = frame.colorspace, frame.color_primaries, frame.color_trc
        if frame.format.name not in ("yuv420p", "yuvj420p"):
            frame = frame.reformat(format="yuvj420p" if is_full_range else "yuv420p")
        chroma_height = frame.height // 2
        chroma_width = frame.width // 2
        luma, *chroma = (
            np.rot90(plane[: scale * chroma_height, : scale * chroma_width], quarter_turns)
            for plane, scale in zip(_get_plane_arrays(frame), (2, 1, 1), strict=True)
        )
        return cls(luma, tuple(chroma), is_full_range, *colour_metadata, pixel_aspect)

    @classmethod
    def from_image(cls, image: BgrImage) -> "YuvPlanes":
        """Converts a BGR `image` to limited-range planes.

        An odd side is cropped, and a side of one pixel is enlarged.
        """
        chroma_height, chroma_width = (max(side // 2, 1) for side in image.shape[:2])
        if min(image.shape[:2]) > 1:
            even_image = image[: 2 * chroma_height, : 2 * chroma_width]
        else:
            even_image = resize_image(image, 2 * chroma_width, 2 * chroma_height)
        packed = np.asarray(cv2.cvtColor(np.ascontiguousarray(even_image), cv2.COLOR_BGR2YUV_I420), np.uint8)
        luma = packed[: 2 * chroma_height]
        chroma = packed[2 * chroma_height :].reshape(2, chroma_height, chroma_width)
        return cls(luma, tuple(chroma))

    def to_image(self, max_pixel_count: int) -> BgrImage:
        """Converts the planes to a BGR image, downscaled to at most `max_pixel_count` pixels."""
        scale = min((max_pixel_count / self.luma.size) ** 0.5, 1)
        height, width = (max(int(scale * side), 1) for side in self.luma.shape)
        stride = max(int(0.25 / scale), 1)  # For a tiny output, a subsample of the pixels is sufficient.
        planes = (self.luma, *self.chroma)
        yuv_image = cv2.merge([resize_image(plane[::stride, ::stride], width, height) for plane in planes])
        black_level, luma_span = self._get_luma_range()
        chroma_span = 255 if self.is_full_range else LIMITED_CHROMA_SPAN
        yuv_to_bgr = np.array([[1, 1.772, 0], [1, -0.3441, -0.7141], [1, 0, 1.402]])
        if self.colour_space == BT709:
            yuv_to_bgr = yuv_to_bgr @ BT709_TO_601
        yuv_to_bgr = yuv_to_bgr * 255 / (luma_span, chroma_span, chroma_span)
        offsets = -yuv_to_bgr @ (black_level, 128, 128)
        return np.asarray(cv2.transform(yuv_image, np.column_stack([yuv_to_bgr, offsets])), np.uint8)

    def apply_transform(self, transform: RenderTransform, stretch: float) -> "YuvPlanes":
        """Returns the planes with the tone table, colour and sharpness of `transform` applied.

        `stretch` is the factor by which the table spreads this image's levels. The chroma is scaled by it too, as it
        would be if the table were applied to RGB.
        """
        black_level, luma_span = self._get_luma_range()
        full_range_levels = (LEVELS - black_level) * 255 / luma_span
        luma_table = black_level + luma_span / 255 * np.interp(full_range_levels, LEVELS, transform.table)
        chroma_table = 128 + stretch * transform.colour * (LEVELS - 128)
        planes = self._apply_tables(luma_table, chroma_table)
        return replace(planes, luma=transform.sharpen(planes.luma))

    def convert_range(self, *, is_full: bool) -> "YuvPlanes":
        """Returns the planes converted to full range (0..255) if `is_full` is true, and otherwise to limited range."""
        if is_full == self.is_full_range:
            return self
        limited_range = ((LIMITED_BLACK, LIMITED_WHITE), LIMITED_CHROMA_SPAN)
        full_range = ((0, 255), 255)
        old_luma_bounds, old_chroma_span = limited_range if is_full else full_range
        new_luma_bounds, new_chroma_span = full_range if is_full else limited_range
        luma_table = np.interp(LEVELS, old_luma_bounds, new_luma_bounds)
        chroma_table = 128 + (LEVELS - 128) * new_chroma_span / old_chroma_span
        return replace(self._apply_tables(luma_table, chroma_table), is_full_range=is_full)

    def _get_luma_range(self) -> tuple[int, int]:
        """Returns the luma level of black, and the number of levels from there to white."""
        return (0, 255) if self.is_full_range else (LIMITED_BLACK, LIMITED_WHITE - LIMITED_BLACK)

    def _apply_tables(self, luma_table: np.ndarray, chroma_table: np.ndarray) -> "YuvPlanes":
        """Returns the planes with each level replaced by its entry in the lookup table for that plane."""
        tables = (luma_table, chroma_table, chroma_table)
        luma, *chroma = (
            np.asarray(cv2.LUT(plane, np.rint(table).clip(0, 255).astype(np.uint8)), np.uint8)
            for plane, table in zip((self.luma, *self.chroma), tables, strict=True)
        )
        return replace(self, luma=luma, chroma=tuple(chroma))

    def to_video_frame(self) -> av.VideoFrame:
        """Copies the planes into a new PyAV frame, for encoding."""
        frame = av.VideoFrame(self.luma.shape[1], self.luma.shape[0], "yuv420p")
        for destination, source in zip(_get_plane_arrays(frame), (self.luma, *self.chroma), strict=True):
            destination[:, : source.shape[1]] = source
        return frame


def iter_planes(footage: Footage) -> Iterator[tuple[YuvPlanes, float]]:
    """Yields each frame of `footage`, with its time in seconds since the first frame.

    For a video, it skips damaged frames, and reports the time of the last frame to `footage.record_end`.
    """
    if footage.files:
        yield from (
            (YuvPlanes.from_image(lazy_frame.read()), lazy_frame.at_s) for lazy_frame in footage.iter_lazy_frames()
        )
        return
    first_timestamp_s = None
    time_s = -1 / footage.frames_per_s
    with av.open(str(footage.path.absolute())) as container, suppress(av.FFmpegError):
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        aspect = stream.sample_aspect_ratio or SQUARE_PIXEL_ASPECT
        for packet in container.demux(video=0):
            with suppress(av.InvalidDataError):  # Skips a damaged frame, as a video player does.
                for frame in packet.decode():
                    assert isinstance(frame, av.VideoFrame)
                    if first_timestamp_s is None:
                        first_timestamp_s = frame.time
                    timestamp_s = (frame.time or 0) - (first_timestamp_s or 0)
                    time_s = timestamp_s if timestamp_s > time_s else time_s + 1 / footage.frames_per_s
                    yield YuvPlanes.from_video_frame(frame, Fraction(aspect.numerator, aspect.denominator)), time_s
    footage.record_end(time_s)


def _get_plane_arrays(frame: av.VideoFrame) -> list[BgrImage]:
    """Returns an array view of each plane of `frame`, including the padding at the end of each row."""
    return [
        np.frombuffer(cast(bytes, plane), np.uint8)[: plane.height * plane.line_size].reshape(plane.height, -1)
        for plane in frame.planes
    ]
