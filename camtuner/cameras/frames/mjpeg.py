"""Frames from a camera's MJPEG stream."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from email.message import Message
from itertools import chain

from camtuner.cameras.base import CameraError
from camtuner.cameras.frames.bursts import BurstFrame, FrameSelector
from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.cameras.http import MJPEG_PATH_ALIAS, Call, CameraHttp
from camtuner.core.imaging.images import BgrImage

BACKLOG_DURATION_S = 0.2
"""Seconds after connecting in which frames may be stale. A relay may first send a new client its buffered frames."""
JPEG_START = b"\xff\xd8"
JPEG_END = b"\xff\xd9"
MAX_PART_HEADER_BYTES = 1024
BURST_TIMEOUT_FRACTION = 0.7
"""The fraction of `timeout_s` after which a burst ends, so that a slow stream is not reported as a fault."""
MAX_BURST_BYTES = 24 << 20
"""The number of bytes after which a burst ends.

It is below the size limit of a response, so that a stream with a high bit rate is not reported as a fault.
"""
ARRIVAL_ERROR_S = 0.02
"""The standard deviation of a frame's arrival time, in seconds, due to encoder and network jitter."""


def capture_mjpeg_frame(http: CameraHttp, path: str) -> BgrImage:
    """Returns one current frame of the MJPEG stream at `path`.

    It opens a new connection for each frame, so the frame cannot be a stale one from a queue.
    """
    return decode_snapshot(http.send(Call(path, alias=MJPEG_PATH_ALIAS, is_frame=True, read_body=_read_live_jpeg)))


def read_mjpeg_burst(
    http: CameraHttp, path: str, intervals_s: Sequence[float], should_stop: Callable[[], bool]
) -> Iterator[BurstFrame]:
    """Yields frames at least `intervals_s` apart from one connection to the MJPEG stream at `path`.

    Each frame is timestamped on arrival. Only the selected frames are decoded.
    """
    deadline_s = time.monotonic() + BURST_TIMEOUT_FRACTION * http.config.timeout_s
    timed_jpegs: list[tuple[bytes, float]] = []

    def collect_frames(content_type: str, chunks: Iterable[bytes]) -> bytes:
        """Reads the MJPEG `chunks`, and appends each JPEG that is due, with its arrival time, to `timed_jpegs`.

        It returns empty bytes once the burst is complete, at the time or size limit, or when `should_stop` returns
        True.
        """
        live_from_s = time.monotonic() + BACKLOG_DURATION_S
        delimiter, chunks = _find_delimiter(content_type, chunks)
        selector = FrameSelector(intervals_s)
        buffer = bytearray()
        previous_jpeg = b""
        byte_count = 0
        for chunk in chunks:
            now_s = time.monotonic()
            search_start = max(len(buffer) - len(delimiter), 0)
            buffer += chunk
            byte_count += len(chunk)
            if buffer.find(delimiter, search_start) >= 0:
                *_, part, buffer = buffer.split(delimiter)
                jpeg = bytes(part[part.find(JPEG_START) :]) if JPEG_START in part else previous_jpeg
                if now_s >= live_from_s and jpeg != previous_jpeg and selector.select_frame(now_s):
                    timed_jpegs.append((jpeg, now_s))
                previous_jpeg = jpeg
            if selector.is_complete or now_s >= deadline_s or byte_count >= MAX_BURST_BYTES or should_stop():
                break
        return b""

    http.send(Call(path, alias=MJPEG_PATH_ALIAS, is_frame=True, read_body=collect_frames))
    for jpeg, time_s in timed_jpegs:
        yield BurstFrame(decode_snapshot(jpeg), time_s, ARRIVAL_ERROR_S)


def _find_delimiter(content_type: str, chunks: Iterable[bytes]) -> tuple[bytes, Iterable[bytes]]:
    """Returns the multipart delimiter, and all chunks of the body. Raises `CameraError` if there is no delimiter.

    If a multipart `content_type` names no boundary, the delimiter is the first line of the body.
    """
    header = Message()
    header["Content-Type"] = content_type
    # Some cameras put the delimiter's own dashes in the header too.
    boundary = header.get_boundary("").lstrip("-").encode("latin-1")
    if boundary or header.get_content_maintype() == "multipart":
        first_line, chunks = _peek_first_line(chunks)
        if boundary:
            # Without dashes, the line ending is needed to distinguish a short boundary from JPEG data.
            return first_line if first_line.rstrip() == boundary else b"--" + boundary, chunks
        if match := re.fullmatch(rb"(--[ -~]+)\r?\n", first_line):
            return match[1], chunks
    raise CameraError("The path in `mjpeg` is not an MJPEG stream. Correct it, or remove it to use snapshots.")


def _peek_first_line(chunks: Iterable[bytes]) -> tuple[bytes, Iterable[bytes]]:
    """Returns the first non-blank line with its line ending, and all chunks of the body.

    The line is empty if it has not ended after `MAX_PART_HEADER_BYTES`.
    """
    remaining_chunks = iter(chunks)
    body_start = b""
    for chunk in remaining_chunks:
        body_start += chunk
        if b"\n" in body_start.lstrip() or len(body_start) >= MAX_PART_HEADER_BYTES:
            break
    line, line_ending, _ = body_start.lstrip().partition(b"\n")
    return line + line_ending if line_ending else b"", chain([body_start], remaining_chunks)


def _find_complete_jpeg(part: bytearray) -> bytes | None:
    """Returns the JPEG in `part` if its `Content-Length` shows that it is complete, and otherwise None."""
    jpeg_start = part.find(JPEG_START, 0, MAX_PART_HEADER_BYTES)
    length_match = re.search(rb"(?i)content-length: *(\d+)", part[: max(jpeg_start, 0)])
    if length_match is None:
        return None
    jpeg_end = jpeg_start + int(length_match[1])
    is_complete = jpeg_end <= len(part) and part.endswith(JPEG_END, jpeg_start, jpeg_end)
    return bytes(part[jpeg_start:jpeg_end]) if is_complete else None


def _read_live_jpeg(content_type: str, chunks: Iterable[bytes]) -> bytes:
    """Reads a multipart stream until it has a JPEG that started after `BACKLOG_DURATION_S`, and returns that.

    If the stream ends first, it returns the newest JPEG, which may be incomplete.
    """
    live_from_s = time.monotonic() + BACKLOG_DURATION_S
    delimiter, chunks = _find_delimiter(content_type, chunks)
    buffer = bytearray()
    newest_jpeg = b""
    is_part_live = False
    for chunk in chunks:
        search_start = max(len(buffer) - len(delimiter), 0)
        buffer += chunk
        if buffer.find(delimiter, search_start) >= 0:
            *parts, buffer = buffer.split(delimiter)
            jpegs = [part[part.find(JPEG_START) :] for part in parts if JPEG_START in part]
            if jpegs:
                newest_jpeg = bytes(jpegs[-1])
                if is_part_live:
                    return newest_jpeg
            is_part_live = time.monotonic() >= live_from_s
        # On a slow stream, the next delimiter comes a whole frame period after the end of the JPEG.
        if is_part_live and (complete_jpeg := _find_complete_jpeg(buffer)):
            return complete_jpeg
    return newest_jpeg or bytes(buffer[buffer.find(JPEG_START) :])
