"""Samples a fixed camera's backgrounds without labels, by motion, SSIM and entropy."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from skimage.measure import shannon_entropy
from skimage.metrics import structural_similarity

from camtuner.core.imaging.images import BgrImage, resize_image, shrink_image, to_grey

MOTION_WINDOW_FRAMES = 5
"""Motion is measured between two frames this far apart."""
GRID_SIZE = (32, 24)
"""Columns and rows of the grid of cells in which motion is measured."""
MOTION_THRESHOLD_LEVELS = 5.0
"""Mean grey-level difference above which a cell is moving. Over a whole frame, noise would hide a distant person."""
PERSISTENT_MOTION_FRACTION = 0.4
"""A cell that moves in more than this fraction of recent frames shows a tree or a flag, not a passing subject."""
PERSISTENT_MOTION_WINDOW_FRAMES = 300
STATIC_SAMPLE_INTERVAL_FRAMES = 100
"""While nothing moves, a background candidate is taken once in this many frames."""
THUMBNAIL_SIZE = (128, 96)
"""Width and height at which backgrounds are compared."""
ENTROPY_WEIGHT = 0.5
MIN_NOVELTY = 0.05
"""A candidate is stored only if its difference from every stored background exceeds this."""
MAX_BACKGROUND_COUNT = 48
MAX_PERIODIC_FRAME_COUNT = 128


@dataclass(frozen=True)
class FrameSample:
    """A sampled frame and its motion mask."""

    image: BgrImage
    motion_mask: np.ndarray
    """For each grid cell, whether it changed over the last few frames."""


@dataclass
class CameraSamples:
    """The frames sampled from one camera's footage. Their number is bounded, however long the footage."""

    backgrounds: list[FrameSample] = field(default_factory=list)
    """Mutually distinct frames that probably show no moving subject."""
    periodic_frames: list[FrameSample] = field(default_factory=list)
    """Frames spaced evenly over the footage, regardless of their content."""


def sample_backgrounds(frames: Iterable[BgrImage]) -> CameraSamples:
    """Returns distinct backgrounds and evenly spaced frames from a fixed camera's `frames`.

    The background candidates are the first frame, each frame just before motion begins, and periodic frames of a long
    static period.
    """
    samples = CameraSamples()
    recent_frames = deque[tuple[BgrImage, np.ndarray]](maxlen=MOTION_WINDOW_FRAMES + 1)
    library = _BackgroundLibrary(samples.backgrounds)
    stride = 1
    static_frame_count = MOTION_WINDOW_FRAMES
    motion_frequency = np.zeros(GRID_SIZE[::-1])
    for index, frame in enumerate(frames):
        image = shrink_image(frame)
        grey = to_grey(resize_image(image, 4 * GRID_SIZE[0], 4 * GRID_SIZE[1])).astype(np.float32)
        recent_frames.append((image, grey))
        if len(recent_frames) <= MOTION_WINDOW_FRAMES:
            continue
        oldest_image, oldest_grey = recent_frames[0]
        cell_differences = cv2.resize(abs(grey - oldest_grey), GRID_SIZE, interpolation=cv2.INTER_AREA)
        motion_mask = cell_differences > MOTION_THRESHOLD_LEVELS
        if index == MOTION_WINDOW_FRAMES:
            library.add_if_novel(FrameSample(oldest_image, motion_mask))

        averaging_frame_count = min(
            index - MOTION_WINDOW_FRAMES + PERSISTENT_MOTION_WINDOW_FRAMES / 10, PERSISTENT_MOTION_WINDOW_FRAMES
        )
        motion_frequency += (motion_mask - motion_frequency) / averaging_frame_count
        persistent_cells = (motion_frequency > PERSISTENT_MOTION_FRACTION).astype(np.uint8)
        persistent_motion_mask = cv2.dilate(persistent_cells, np.ones((3, 3))) > 0
        has_new_motion = bool((motion_mask & ~persistent_motion_mask).any())
        min_static_frame_count = MOTION_WINDOW_FRAMES if has_new_motion else STATIC_SAMPLE_INTERVAL_FRAMES
        if static_frame_count >= min_static_frame_count and index > MOTION_WINDOW_FRAMES:
            library.add_if_novel(FrameSample(oldest_image, persistent_motion_mask))
            static_frame_count = 0
        static_frame_count = 0 if has_new_motion else static_frame_count + 1

        if index % stride == 0:
            samples.periodic_frames.append(FrameSample(image, motion_mask))
        if len(samples.periodic_frames) >= MAX_PERIODIC_FRAME_COUNT:
            samples.periodic_frames = samples.periodic_frames[::2]
            stride = 2 * stride
    return samples


class _Descriptor(NamedTuple):
    """The features by which a stored background is compared with new candidates."""

    thumbnail: np.ndarray
    edge_entropy: float
    novelty: float
    """The background's difference from the nearest other one, at the time when it was stored."""


class _BackgroundLibrary:
    """Maintains `backgrounds`, in place, as a bounded list of mutually distinct frames."""

    def __init__(self, backgrounds: list[FrameSample]) -> None:
        self._backgrounds = backgrounds
        self._descriptors: list[_Descriptor] = []

    def add_if_novel(self, candidate: FrameSample) -> None:
        """Stores the frame `candidate` if it differs enough, by SSIM and edge entropy, from every stored background.

        Above `MAX_BACKGROUND_COUNT` backgrounds, the least novel one is evicted.
        """
        thumbnail = to_grey(resize_image(candidate.image, *THUMBNAIL_SIZE))
        edges = cv2.convertScaleAbs(cv2.Laplacian(thumbnail, cv2.CV_16S))
        edge_entropy = float(shannon_entropy(edges))  # type: ignore[no-untyped-call]
        differences = []
        for stored in self._descriptors:
            similarity = structural_similarity(thumbnail, stored.thumbnail)  # type: ignore[no-untyped-call]
            differences.append(1 - similarity + ENTROPY_WEIGHT * abs(edge_entropy - stored.edge_entropy))
        novelty = min(differences, default=np.inf)
        if novelty > MIN_NOVELTY:
            self._backgrounds.append(candidate)
            self._descriptors.append(_Descriptor(thumbnail, edge_entropy, novelty))
        if len(self._backgrounds) > MAX_BACKGROUND_COUNT:
            evicted_index = int(np.argmin([descriptor.novelty for descriptor in self._descriptors]))
            del self._backgrounds[evicted_index]
            del self._descriptors[evicted_index]
