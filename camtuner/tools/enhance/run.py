"""Enhances a video or a stream, into a file or a stream."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from camtuner.core.imaging.footage import Footage
from camtuner.core.progress import ProgressFactory
from camtuner.tools.enhance.read_ahead import limit_duration, start_decoding
from virtual_camera.footage.encoding import open_video_writer
from virtual_camera.footage.planes import YuvPlanes

if TYPE_CHECKING:
    from camtuner.cameras.frames.rtsp import RtspStream

STREAM_FRAMES_PER_S = 25


def enhance_video(
    source: "Footage | RtspStream",
    target: Path | str,
    analytics: Sequence[str],
    end_s: float,
    start_progress: ProgressFactory,
    print_message: Callable[[str], None],
    stop_context: AbstractContextManager[None],
) -> tuple[int, bool]:
    """Adjusts the first `end_s` seconds of `source` for `analytics`, and writes them to `target`, a path or a URL.

    Returns the number of frames written, and whether it reached the end before `stop_context` interrupted it.
    """
    footage = source if isinstance(source, Footage) else None
    frame_count = 0
    is_complete = False
    with ExitStack() as stack:
        if isinstance(source, Footage):
            frames = stack.enter_context(start_decoding(source, end_s))
        else:
            stream_frames = (
                (YuvPlanes.from_video_frame(frame), time_s) for frame, time_s in source.iter_frames(print_message)
            )
            frames = limit_duration(stream_frames, end_s)
        # The agent and the estimator are imported while the first frames are being decoded.
        from camtuner.tools.enhance.chooser import create_adjustment_chooser
        from camtuner.tools.enhance.enhancer import Enhancer

        enhancer = stack.enter_context(closing(Enhancer(create_adjustment_chooser(analytics), is_live=not footage)))
        write_frame = stack.enter_context(
            open_video_writer(target, footage.frames_per_s if footage else STREAM_FRAMES_PER_S)
        )
        report_progress = stack.enter_context(start_progress("Enhancing")) if footage else None
        stack.enter_context(stop_context)
        printed_adjustment = enhancer.adjustment
        start_time_s = None
        for planes, time_s in enhancer.enhance_frames(frames):
            if footage and isinstance(target, str):  # a file is streamed to a server at its recorded frame rate
                start_time_s = start_time_s or time.monotonic()
                time.sleep(max(start_time_s + time_s - time.monotonic(), 0))
            write_frame(planes, time_s)
            frame_count += 1
            if enhancer.adjustment != printed_adjustment:
                printed_adjustment = enhancer.adjustment
                print_message(f"From {time_s:.1f} s: {printed_adjustment}")
            if report_progress and footage:
                report_progress(time_s, max(min(footage.duration_s, end_s), time_s, 1e-3))
        is_complete = True
    return frame_count, is_complete
