"""Converts per-frame class probabilities to events, by SNVA's rules. Frames are numbered from 1."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

WORK_ZONE_CLASSES = frozenset({"regulatory_sign", "warning_sign", "work_zone"})
GAP_FRAMES_PER_EVENT_FRAME = 20
"""Number of background frames that an event may bridge for each of its work-zone frames."""
MIN_EVENT_LENGTH_FRAMES = 100


class ClassRun(NamedTuple):
    """A range of consecutive frames of one class. Both ends are inclusive."""

    class_name: str
    first_frame: int
    last_frame: int

    @property
    def length(self) -> int:
        """The length in frames as SNVA counts it, by which a single frame has length 0."""
        return self.last_frame - self.first_frame


def smooth_probabilities(probabilities: np.ndarray, smoothing_factor: int) -> np.ndarray:
    """Smooths each class's `probabilities` over time, with a Gaussian window of `2 * smoothing_factor - 1` frames.

    A video that is no longer than the window is returned unchanged.
    """
    window_length = 2 * smoothing_factor - 1
    if smoothing_factor <= 1 or len(probabilities) <= window_length:
        return probabilities
    weights = np.exp(-((4 * np.arange(1 - smoothing_factor, smoothing_factor) / window_length) ** 2))
    kernel = weights / weights.sum()
    interior = np.column_stack([np.convolve(column, kernel, "valid")[:-1] for column in probabilities.T])
    return np.pad(interior, ((smoothing_factor - 1, smoothing_factor), (0, 0)), "edge")


def find_class_runs(probabilities: np.ndarray, classes: Sequence[str]) -> list[ClassRun]:
    """Splits a video's frames into runs that have the same most probable class."""
    runs = []
    last_frame = 0
    for class_index, frames in groupby(probabilities.argmax(1).tolist()):
        first_frame = last_frame + 1
        last_frame += sum(1 for _ in frames)
        runs.append(ClassRun(classes[class_index], first_frame, last_frame))
    return runs


def find_work_zones(runs: Sequence[ClassRun]) -> list[ClassRun]:
    """Merges the work-zone `runs` into events, and drops those shorter than `MIN_EVENT_LENGTH_FRAMES`.

    Each work-zone frame allows its event to bridge `GAP_FRAMES_PER_EVENT_FRAME` frames of background.
    """
    events: list[ClassRun] = []
    gap_budget_frames = 0
    is_event_open = False
    for run in runs:
        if run.class_name not in WORK_ZONE_CLASSES:
            gap_budget_frames -= run.length
            is_event_open = is_event_open and gap_budget_frames > 0
        elif is_event_open:
            gap_budget_frames += GAP_FRAMES_PER_EVENT_FRAME * run.length
            events[-1] = ClassRun(events[-1].class_name, events[-1].first_frame, run.last_frame)
        else:
            gap_budget_frames = GAP_FRAMES_PER_EVENT_FRAME * run.length
            is_event_open = True
            events.append(ClassRun("work_zone", run.first_frame, run.last_frame))
    return [event for event in events if event.length >= MIN_EVENT_LENGTH_FRAMES]
