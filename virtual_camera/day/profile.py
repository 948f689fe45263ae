"""A camera's lighting profile, which consists of the time table and the difference table, and its file format."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from camtuner.core.archives import ArchiveFormat, ArchiveHeader, validate_array
from camtuner.core.times import DAY_S
from virtual_camera.day.tables import REGION_COUNT, TRANSFORMATIONS, Stops

SLOT_COUNT = 96
"""The number of quarter-hour time slots in a day."""
SLOT_S = DAY_S // SLOT_COUNT
SLOT_CENTRES_S = (np.arange(SLOT_COUNT) + 0.5) * SLOT_S


class _ProfileHeader(ArchiveHeader):
    format: Literal["camtuner profile"]


FORMAT = ArchiveFormat(
    "profile", _ProfileHeader, version=1, max_size_mb=8, remedy="Give one from `camtuner vc profile`."
)


@dataclass(frozen=True)
class LightingProfile:
    """A camera's lighting at each time of day, and the effect of each transformation.

    The field names are stored keys.
    """

    light: Stops
    """The time table: measurements in stops, with the shape (slot, region, measurement)."""
    frames: NDArray[np.int64]
    """The number of frames measured in each slot. A slot with none is interpolated."""
    changes: Stops
    """The difference table: the median change of each measurement that each of `TRANSFORMATIONS` causes."""

    @classmethod
    def from_measurements(cls, times_s: NDArray[np.float64], measured: Stops, changes: Stops) -> "LightingProfile":
        """Creates a profile from frames at the times of day `times_s`.

        `measured` holds `measure_regions` of each frame, and `changes` holds `measure_transformation_changes` of one
        frame in each slot.
        """
        frame_slots = (times_s // SLOT_S).astype(int)
        measured_slots = np.unique(frame_slots)
        slot_means = np.array([measured[frame_slots == slot].mean(0) for slot in measured_slots])
        # At dusk a few minutes matter, so each mean is assigned its frames' mean time, and not the slot's centre.
        mean_times_s = np.array([times_s[frame_slots == slot].mean() for slot in measured_slots])
        lighting = _interpolate_over_day(SLOT_CENTRES_S, mean_times_s, slot_means)
        frame_counts = np.bincount(frame_slots, minlength=SLOT_COUNT)
        return cls(lighting, frame_counts, np.median(changes, axis=0).astype(np.float32))

    def get_lighting(self, time_s: float) -> Stops:
        """Returns each region's log2 brightness, contrast, colour and sharpness, interpolated at a time of day."""
        return np.asarray(_interpolate_over_day(np.array([time_s]), SLOT_CENTRES_S, self.light)[0])

    def list_gaps(self) -> list[tuple[int, int]]:
        """Returns the start and duration, in seconds, of each run of quarter-hours with no measured frame.

        A run may span midnight.
        """
        measured_slots = np.flatnonzero(self.frames).tolist()
        return [
            ((slot + 1) % SLOT_COUNT * SLOT_S, (next_slot - slot - 1) * SLOT_S)
            for slot, next_slot in itertools.pairwise([*measured_slots, measured_slots[0] + SLOT_COUNT])
            if next_slot > slot + 1
        ]

    def encode(self) -> bytes:
        """Returns the lighting profile as the bytes of a versioned array archive, which `read_profile` reads."""
        return FORMAT.pack(_ProfileHeader(version=FORMAT.version, format="camtuner profile"), vars(self))


def read_profile(path: Path) -> LightingProfile:
    """Returns the lighting profile in the file `path`.

    Raises `InvalidInputError` if it is unreadable or damaged, or has implausible values.
    """
    with FORMAT.unpack(FORMAT.read(path), str(path)) as (_, arrays):
        lighting = validate_array(arrays["light"], (SLOT_COUNT, REGION_COUNT, 4))
        frame_counts = validate_array(arrays["frames"], (SLOT_COUNT,))
        if not frame_counts.max() >= 1 or np.abs(lighting).max() > 20:
            raise ValueError("The profile has no measured slot, or a measurement beyond 20 stops.")
        changes = validate_array(arrays["changes"], TRANSFORMATIONS.shape)
        return LightingProfile(lighting, frame_counts.astype(np.int64), changes)


def _interpolate_over_day(
    target_times_s: NDArray[np.float64], known_times_s: NDArray[np.float64], values: Stops
) -> Stops:
    """Linearly interpolates `values`, one for each of `known_times_s`, at `target_times_s`. Times wrap at midnight."""
    known_columns = values.reshape(len(values), -1).T
    columns = [np.interp(target_times_s, known_times_s, column, period=DAY_S) for column in known_columns]
    return np.array(columns, np.float32).T.reshape(len(target_times_s), *values.shape[1:])
