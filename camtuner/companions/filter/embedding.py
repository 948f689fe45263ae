"""Embeds the frames that pass the filter's gate, in worker threads, while the following frames are decoded."""

import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from camtuner.companions.filter.sources import TimedFrame
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage
from estimators.companions.filter.gate import create_thumbnail
from estimators.companions.filter.runtime import FrameFilter

WORKER_COUNT = min(os.cpu_count() or 1, 4)
MAX_LOOKAHEAD_FRAMES = 12
MAX_LOOKAHEAD_PIXELS = 12 * 1920 * 1080


class GatedFrame(NamedTuple):
    """A frame with the gate's result for it."""

    frame: TimedFrame
    embedding: Future[np.ndarray] | None
    """None if the gate dropped the frame."""
    gate_thumbnail: BgrImage
    """The gate's reference after this frame. A checkpoint stores it, because the gate itself is some frames ahead."""


def get_lookahead_count(width: int, height: int) -> int:
    """Returns how many frames of `width` x `height` pixels may be read ahead, which bounds the memory used."""
    return min(MAX_LOOKAHEAD_PIXELS // (width * height), MAX_LOOKAHEAD_FRAMES)


def iter_gated_frames(
    frames: Iterable[TimedFrame], frame_filter: FrameFilter, lookahead_count: int
) -> Generator[GatedFrame, None, None]:
    """Yields each of `frames` in order, after starting to embed up to `lookahead_count` following ones.

    If a frame is unreadable, all earlier frames are yielded before its `InvalidInputError` is raised.
    """
    pending_frames = deque[GatedFrame]()
    with ThreadPoolExecutor(WORKER_COUNT) as executor:
        try:
            for frame in frames:
                has_changed = frame_filter.gate.should_pass(create_thumbnail(frame.image))
                embedding = executor.submit(frame_filter.embed_image, frame.image) if has_changed else None
                pending_frames.append(GatedFrame(frame, embedding, frame_filter.gate.reference_thumbnail))
                if len(pending_frames) > lookahead_count:
                    yield pending_frames.popleft()
        except InvalidInputError:
            yield from pending_frames
            raise
        yield from pending_frames
