"""Builds a lighting profile from footage."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage, LazyFrame, read_image
from camtuner.core.times import DAY_S, parse_file_name_time, read_exif_time
from virtual_camera.day.profile import SLOT_S, LightingProfile
from virtual_camera.day.tables import measure_regions, measure_transformation_changes

SAMPLE_INTERVAL_S = SLOT_S / 3
"""The interval between measured frames. Lighting changes slowly, so three frames represent a quarter of an hour."""
MAX_FRAMES_PER_INTERVAL = 7
"""The maximum number of images measured in one interval, which may have many from several days or one burst."""
TIMING_REMEDY = "Name images like 2026-03-31_18-30-00.jpg, or add --start and --hours if they are evenly spaced."


@dataclass(frozen=True)
class Recording:
    """Footage, and the time of day at which it was recorded."""

    footage: Footage
    start_s: int | None = None
    """The time of day of the first frame, in seconds since midnight. If None, it is read from file names or EXIF."""
    hours: float | None = None
    """The real duration that a time-lapse covers."""

    def sample_frames(self) -> tuple[int, Iterator[LazyFrame]]:
        """Returns the approximate number of frames to measure, and those frames, with their time of day as `at_s`.

        Raises `InvalidInputError` if the times of day cannot be determined.
        """
        footage = self.footage
        if footage.files and self.start_s is None and self.hours is None:
            timestamped_frames = self._sample_timestamped_images()
            return len(timestamped_frames), iter(timestamped_frames)
        start_s = self.start_s if self.start_s is not None else parse_file_name_time(footage.path)
        if start_s is None:
            raise InvalidInputError(f"The name of {footage.path} contains no start time. Add --start, such as 06:00.")
        if footage.files and not self.hours:
            raise InvalidInputError(
                "With --start, images are assumed to be evenly spaced. Add --hours, the duration that they cover."
            )
        if self.hours and not footage.duration_s:
            raise InvalidInputError(
                f"{footage.path} does not state its length, which --hours needs. Convert it to MP4."
            )
        speed_factor = 3600 * self.hours / footage.duration_s if self.hours else 1.0
        footage_interval_s = SAMPLE_INTERVAL_S / speed_factor
        frames = (
            LazyFrame((start_s + speed_factor * offset_s) % DAY_S, read_frame)
            for offset_s, read_frame in footage.iter_lazy_frames(footage_interval_s)
        )
        frame_count = math.ceil(footage.duration_s / max(footage_interval_s, 1 / footage.frames_per_s))
        return frame_count, frames

    def _sample_timestamped_images(self) -> list[LazyFrame]:
        """Returns lazily read images with their times of day, at most `MAX_FRAMES_PER_INTERVAL` in each interval.

        Times come from EXIF data or file names. Raises `InvalidInputError` if one is missing, or if the names seem to
        end in a counter.
        """
        frames = [LazyFrame(_read_time_of_day_s(path), partial(read_image, path)) for path in self.footage.files]
        times_s = [frame.at_s for frame in frames]
        # A counter in the file names parses as a time up to 59. `_read_time_of_day_s` rejects any higher value.
        if 1 < len(frames) < 60 and times_s[0] <= 60 and set(np.diff(times_s)) in ({1}, {60}):
            raise InvalidInputError(
                f"The names in {self.footage.path} seem to end in a counter, and not a time. {TIMING_REMEDY}"
            )
        frames_by_interval: dict[float, list[LazyFrame]] = {}
        for frame in frames:
            frames_by_interval.setdefault(frame.at_s // SAMPLE_INTERVAL_S, []).append(frame)
        sampled_frames = []
        for interval_frames in frames_by_interval.values():
            stride = math.ceil(len(interval_frames) / MAX_FRAMES_PER_INTERVAL)
            sampled_frames.extend(interval_frames[::stride])
        return sampled_frames


def _read_time_of_day_s(image_path: Path) -> int:
    """Returns seconds since midnight from an image's EXIF data or else its name, or raises `InvalidInputError`."""
    for read_time_s in (read_exif_time, parse_file_name_time):
        if (time_s := read_time_s(image_path)) is not None:
            return time_s
    raise InvalidInputError(f"{image_path} has no time in its EXIF or its name. {TIMING_REMEDY}")


def build_profile(
    recording: Recording, checkpoint: Checkpoint, report_progress: Callable[[int, int], None]
) -> LightingProfile:
    """Measures the sampled frames of `recording`, resuming from `checkpoint`, and returns their lighting profile.

    `report_progress` is called with the number of completed frames and the approximate total.
    """
    saved_state = checkpoint.load()
    times_s = list(saved_state.get("times_s", ()))
    measurements = list(saved_state.get("measured", ()))
    changes = list(saved_state.get("changes", ()))
    completed_slots = {time_s // SLOT_S for time_s in times_s}

    def get_state() -> Arrays:
        """Returns the arrays collected so far: each frame's time and measurements, and the transformation changes."""
        return {"times_s": np.array(times_s, float), "measured": np.array(measurements), "changes": np.array(changes)}

    if recording.footage.files and not saved_state:
        for frame in recording.sample_frames()[1]:
            frame.read()  # Reports an unreadable image before the slow measuring starts.
    frame_count, frames = recording.sample_frames()
    for index, frame in enumerate(frames):
        if index == len(times_s):  # Earlier frames were restored from the checkpoint.
            image = frame.read()
            times_s.append(frame.at_s)
            measurements.append(measure_regions(image))
            slot = frame.at_s // SLOT_S
            if slot not in completed_slots:
                completed_slots.add(slot)
                changes.append(measure_transformation_changes(image).astype(np.float16))
            checkpoint.save_if_due(get_state)
        report_progress(index + 1, max(frame_count, index + 1))
    return LightingProfile.from_measurements(**get_state())
