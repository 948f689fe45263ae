"""Detects when a write has become visible in the frames, and auto-exposure has converged."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.scene.calibration import LEVEL_ERROR, Vector, measure_level_bands
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import FrameStatistics, measure_variation

CLEAR_EFFECT_MULTIPLE = 3
"""Multiple of the noise above which a predicted effect must be visible, so that the write is never assumed applied."""


class _Sample(NamedTuple):
    """The measurements of one frame, captured `elapsed_s` after the write."""

    elapsed_s: float
    tones: Vector
    statistics: FrameStatistics


class SettlingMonitor:
    """Observes the frames after one write, until the image has changed and is stable again.

    A write of the image controls is detected in the tones, where a preview predicts its effect. Auto-exposure
    compensates a write of the exposure controls in the tones, so that is detected in all frame statistics.
    """

    def __init__(
        self,
        earlier_frames: Sequence[Frame],
        adjustment: ImageAdjustment | None,
        settle_s: float,
        measured_settle_s: float | None,
    ) -> None:
        """`earlier_frames` precede the write. `adjustment` is the written one, or None for an exposure write.

        `settle_s` is the configured settling time, and `measured_settle_s` is that of an earlier write, if known.
        """
        self.frames: list[Frame] = []
        """The latest frames since the write, at most `TUNING.frame_count`."""
        self.peak_frame = earlier_frames[-1]
        """The frame in which the effect was strongest."""
        self.is_exposure_write = adjustment is None
        self._samples: list[_Sample] = []
        self._shifts: list[float] = []
        """The difference between each sample and the frames before the write."""
        self._onset_index: int | None = None
        """Index of the first of `TUNING.frame_count` consecutive samples in which the write was visible."""

        earlier_tones = np.array([_measure_tones(frame) for frame in earlier_frames])
        self._origin = _Sample(0, earlier_tones.mean(0), FrameStatistics.measure(earlier_frames))
        self._timeout_s = settle_s + TUNING.max_write_latency_s
        self._earliest_s = max(settle_s, measured_settle_s or 0)
        is_latency_known = measured_settle_s is not None and not self.is_exposure_write
        self._min_observation_s = 0 if is_latency_known else TUNING.min_observation_multiple * settle_s

        if adjustment is None:
            self._noise = max(measure_variation(earlier_frames), 1)
            self._min_shift = self._noise
            self._assume_applied_s = min(TUNING.exposure_timeout_multiple * settle_s, TUNING.max_write_latency_s)
            return
        variation = max(_get_tone_difference(tones, self._origin.tones) for tones in earlier_tones)
        self._noise = TUNING.effect_noise_multiple * max(variation, LEVEL_ERROR / 4)
        predicted_tones = np.array(
            measure_level_bands(self.peak_frame.render_preview(adjustment), self.peak_frame.mask)
        )
        predicted_shift = _get_tone_difference(predicted_tones, earlier_tones[-1])
        self._min_shift = max(self._noise, TUNING.min_effect_fraction * predicted_shift)
        if predicted_shift > CLEAR_EFFECT_MULTIPLE * self._noise:
            self._assume_applied_s = math.inf
        else:
            # The effect may be too small to detect, so it is assumed after the time that earlier writes needed.
            self._assume_applied_s = TUNING.max_write_latency_s if measured_settle_s is None else measured_settle_s

    def add_frame(self, frame: Frame, elapsed_s: float) -> None:
        """Adds a `frame` captured `elapsed_s` after the write, and checks whether the write has become visible."""
        sample = _Sample(elapsed_s, _measure_tones(frame), FrameStatistics.measure([frame]))
        shift = self._get_difference(sample, self._origin)
        if shift > max(self._shifts, default=-1):
            self.peak_frame = frame
        self._samples.append(sample)
        self._shifts.append(shift)
        same_size_frames = (other for other in self.frames if other.shape == frame.shape)
        self.frames = [*same_size_frames, frame][-TUNING.frame_count :]
        # A passing subject changes only one or two frames. The onset is latched, because auto-exposure may compensate
        # the change afterwards.
        latest_shifts = self._shifts[-TUNING.frame_count :]
        shifted_count = sum(latest_shift > self._min_shift for latest_shift in latest_shifts)
        if self._onset_index is None and shifted_count == TUNING.frame_count:
            self._onset_index = len(self._samples) - TUNING.frame_count

    @property
    def is_applied(self) -> bool:
        """Whether the write is visible in the frames, or enough time has passed to assume that it is applied."""
        is_visible = self._onset_index is not None or self._shifts[-1] > self._min_shift
        return is_visible or self._elapsed_s >= self._assume_applied_s

    @property
    def applied_frames(self) -> list[Frame]:
        """The subset of `frames` that is known or assumed to have been captured under the new settings."""
        if self._onset_index is not None or self._elapsed_s >= self._assume_applied_s:
            return self.frames
        shifts = self._shifts[-len(self.frames) :]
        return [frame for frame, shift in zip(self.frames, shifts, strict=True) if shift > self._min_shift]

    @property
    def is_finished(self) -> bool:
        """Whether the image is stable after the write, or the wait has timed out."""
        if len(self.frames) < TUNING.frame_count:
            return self._elapsed_s > 2 * self._timeout_s
        if self._elapsed_s > self._timeout_s:
            return True
        first_frame_s = self._samples[-TUNING.frame_count].elapsed_s
        if first_frame_s < self._earliest_s or self._elapsed_s < self._min_observation_s:
            return False
        if self._onset_index is None:
            return self._elapsed_s >= self._assume_applied_s
        # The image must be stable for the second half of the time since the onset, so that a slow drift is detected
        # too.
        halfway_s = (self._samples[self._onset_index].elapsed_s + self._elapsed_s) / 2
        return self._find_settle_time_s(self._onset_index) <= min(first_frame_s, halfway_s)

    @property
    def measured_settle_s(self) -> float | None:
        """The time from the write until the image was stable, or None if the write was not visible."""
        return None if self._onset_index is None else self._find_settle_time_s(self._onset_index)

    @property
    def _elapsed_s(self) -> float:
        """The seconds from the write to the latest frame that was added."""
        return self._samples[-1].elapsed_s

    def _find_settle_time_s(self, onset_index: int) -> float:
        """Returns the elapsed time of the first sample, from `onset_index` on, that matches the latest within noise."""
        final_sample = self._samples[-1]
        tolerance = self._noise
        if not self.is_exposure_write:  # Contrast magnifies the noise too.
            tolerance *= max(float(final_sample.tones.std() / (self._origin.tones.std() + LEVEL_ERROR)), 1)
        samples = self._samples[onset_index:]
        return next(sample.elapsed_s for sample in samples if self._get_difference(sample, final_sample) <= tolerance)

    def _get_difference(self, first: _Sample, second: _Sample) -> float:
        """Returns the distance of all statistics for an exposure write, and otherwise the mean tone difference."""
        if self.is_exposure_write:
            return first.statistics.get_distance(second.statistics)
        return _get_tone_difference(first.tones, second.tones)


def _measure_tones(frame: Frame) -> Vector:
    """Returns the mean level (0 to 1) of each sixteenth of the pixels of `frame`, from darkest to brightest."""
    return np.array(measure_level_bands(frame.image, frame.mask))


def _get_tone_difference(first_tones: Vector, second_tones: Vector) -> float:
    """Returns the mean absolute difference between two vectors of grey levels from `_measure_tones`."""
    return float(np.abs(first_tones - second_tones).mean())
