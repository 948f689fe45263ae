"""Validates timestamp readings against each other, and interpolates the gaps between them."""

import math
from enum import IntEnum
from itertools import pairwise

import numpy as np

from estimators.companions.scan.digits import UNREADABLE

MAX_FRAME_LOSS_MS = 5000
"""A larger forward jump that also adds a digit is taken for a misreading rather than for lost frames."""
MIN_RUN_FRAMES = 4
"""A shorter run of consistent readings is discarded."""
TRUSTED_RUN_FRAMES = 300
"""A run of this length is accepted even if the clock then goes backwards, as it does after a restart."""


class TimestampFlag(IntEnum):
    """The origin of a frame's timestamp, as written to the `qa_flag` column."""

    READ = 0
    FILLED = 1
    """Interpolated between two valid readings."""
    UNKNOWN = 2


def repair_timestamps(readings_ms: np.ndarray, frames_per_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns each frame's timestamp in milliseconds and its `TimestampFlag`, given the raw `readings_ms`.

    A reading is accepted only as part of a run whose values advance at the frame rate. Gaps within a run are
    interpolated, and all other frames are `UNREADABLE`.
    """
    min_period_ms = math.ceil(1000 / frames_per_s - 1)
    max_period_ms = math.floor(1000 / frames_per_s + 1)

    def measure_jump_ms(earlier_index: int, later_index: int) -> int:
        """Returns the milliseconds by which the later timestamp deviates from the range that the frame rate predicts.

        The result is positive if it is ahead, negative if it is behind, and 0 within the range.
        """
        elapsed_ms = int(readings_ms[later_index] - readings_ms[earlier_index])
        frame_count = later_index - earlier_index
        return elapsed_ms - min(max(elapsed_ms, min_period_ms * frame_count), max_period_ms * frame_count)

    def has_conflict(earlier_run: list[int], later_run: list[int]) -> bool:
        """Returns whether the jump between two runs of frame indices implies that one of them was misread.

        Lost frames advance the clock, but only a misreading moves it backwards, or far ahead by an extra digit.
        """
        jump_ms = measure_jump_ms(earlier_run[-1], later_run[0])
        has_extra_digit = len(str(readings_ms[later_run[0]])) > len(str(readings_ms[earlier_run[-1]]))
        return jump_ms < 0 or (has_extra_digit and jump_ms > MAX_FRAME_LOSS_MS)

    runs: list[list[int]] = []
    for index in np.flatnonzero(readings_ms != UNREADABLE).tolist():
        if runs and measure_jump_ms(runs[-1][-1], index) == 0:
            runs[-1].append(index)
        else:
            runs.append([index])

    valid_runs: list[list[int]] = []
    for run in runs:
        if len(run) < MIN_RUN_FRAMES:
            continue
        # Of two conflicting runs the shorter is dropped, unless it is long enough to be trusted.
        while (
            valid_runs and has_conflict(valid_runs[-1], run) and len(valid_runs[-1]) < min(len(run), TRUSTED_RUN_FRAMES)
        ):
            valid_runs.pop()
        if valid_runs and measure_jump_ms(valid_runs[-1][-1], run[0]) == 0:
            valid_runs[-1] += run
        elif not valid_runs or not has_conflict(valid_runs[-1], run) or len(run) >= TRUSTED_RUN_FRAMES:
            valid_runs.append(run)

    timestamps_ms = np.full(len(readings_ms), UNREADABLE)
    flags = np.full(len(readings_ms), TimestampFlag.UNKNOWN)
    for run in valid_runs:
        for start, end in pairwise(run):
            if end > start + 1:
                interpolated_ms = np.linspace(readings_ms[start], readings_ms[end], end - start, endpoint=False)
                timestamps_ms[start:end] = np.rint(interpolated_ms)
                flags[start:end] = TimestampFlag.FILLED
        timestamps_ms[run] = readings_ms[run]
        flags[run] = TimestampFlag.READ
    return timestamps_ms, flags
