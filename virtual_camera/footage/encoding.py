"""Writes frames as H.264, to a file or to an RTSP server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorRange

from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.imaging.images import BgrImage
from virtual_camera.footage.planes import YuvPlanes

SUFFIXES = (".mp4", ".mkv", ".mov")
TICK_S = Fraction(1, 1000)
"""The resolution of the frames' timestamps."""
ENCODER_QUALITY_OPTIONS = {"crf": "18", "preset": "veryfast"}


@contextmanager
def open_video_writer(
    target: Path | str, frames_per_s: float
) -> Iterator[Callable[[BgrImage | YuvPlanes, float], None]]:
    """Opens `target`, a file path or an RTSP URL, and yields a function that writes an image at a time in seconds.

    The encoder is flushed however the block exits, so the frames written so far are always playable. Raises
    `InvalidInputError` for an unsupported file suffix, and `CamtunerError` if writing fails.
    """
    last_tick = -1

    def write_frame(image: BgrImage | YuvPlanes, time_s: float) -> None:
        """Encodes `image` as H.264 and writes it to the output, with a strictly increasing timestamp from `time_s`.

        The first frame sets the stream's size and colour format.
        """
        nonlocal last_tick
        planes = image if isinstance(image, YuvPlanes) else YuvPlanes.from_image(image)
        if last_tick < 0:  # The first frame determines the stream's format.
            codec.height, codec.width = planes.luma.shape
            codec.colorspace = planes.colour_space
            codec.sample_aspect_ratio = planes.pixel_aspect
            codec.color_primaries = planes.primaries
            codec.color_trc = planes.transfer
            codec.color_range = ColorRange.JPEG if planes.is_full_range else ColorRange.MPEG
        frame = planes.convert_range(is_full=codec.color_range == ColorRange.JPEG).to_video_frame()
        tick = max(round(time_s / TICK_S), last_tick + 1)
        frame.pts = tick
        last_tick = tick
        frame.time_base = TICK_S
        container.mux(stream.encode(frame))

    is_file = isinstance(target, Path)
    if isinstance(target, Path) and target.suffix.lower() not in SUFFIXES:
        raise InvalidInputError(f"Cannot write a video to {target}. End its name with one of {', '.join(SUFFIXES)}.")
    frame_rate = Fraction(frames_per_s).limit_denominator(1001)
    streaming_options = {} if is_file else {"tune": "zerolatency", "g": str(max(round(frames_per_s), 1))}
    try:
        with (
            av.open(str(target.absolute()), "w")
            if isinstance(target, Path)
            else av.open(target, "w", "rtsp", options={"rtsp_transport": "tcp", "timeout": "10000000"})
        ) as container:
            stream = container.add_stream(
                "libx264", frame_rate, options={**ENCODER_QUALITY_OPTIONS, **streaming_options}
            )
            codec = stream.codec_context
            codec.pix_fmt = "yuv420p"
            codec.time_base = TICK_S
            codec.thread_type = "FRAME" if is_file else "SLICE"
            try:
                yield write_frame
            finally:
                if last_tick >= 0:
                    container.mux(stream.encode())
    except av.FFmpegError as error:
        remedy = "Check the free space." if is_file else "Check that an RTSP server there lets anyone publish to it."
        raise CamtunerError(f"Cannot write to {target} ({error.strerror}). {remedy}") from None
