"""Defines how many cameras, frames and scenes a bench run uses."""

from typing import NamedTuple


class RunSize(NamedTuple):
    """The numbers of cameras, frames and scenes in a bench run. The field names are keys of `bench.json`."""

    days: int
    """The number of simulated days. Each day has its own camera."""
    choosing_frames: int
    """The number of selection frames, which the methods may observe to choose their settings."""
    scored_frames: int
    """The number of frames that are scored in each lighting phase. No method observes them."""
    pretraining_scenes: int
    """The number of scenes on which the published agent is pre-trained, for each camera."""
    clip_frames: int
    """The number of frames in each clip whose H.264 size is measured."""
    max_days_per_camera: int = 2
    """The maximum number of consecutive days for which a method runs on one camera."""
    skipped_cameras: int = 0
    """The index of the first camera in the seeded sequence, so that a run can exclude those that chose a parameter."""


FULL_RUN_SIZE = RunSize(days=6, choosing_frames=10, scored_frames=16, pretraining_scenes=24, clip_frames=20)
RECOGNITION_RUN_SIZE = RunSize(
    days=8, choosing_frames=10, scored_frames=6, pretraining_scenes=24, clip_frames=4, max_days_per_camera=1
)
"""The size for plates and faces. Their scores vary more between sites than between frames or days."""
QUICK_RUN_SIZE = RunSize(days=2, choosing_frames=3, scored_frames=6, pretraining_scenes=4, clip_frames=4)
