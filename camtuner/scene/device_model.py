"""Per-device state that is valid in all lighting conditions: the response, and the extremes of the lighting."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.response import LEVELS
from camtuner.scene.calibration import Calibration
from camtuner.scene.previews import Frame, Histogram

DAYLIGHT_LEVEL = 115
"""The mean grey level of a typical daylight image, on 0..255."""
DAYLIGHT_SPREAD = 55
"""The standard deviation of the grey levels in that image."""


class _HistogramSample(BaseModel):
    """The stored form of a `Histogram`. The field names are stored keys."""

    shares: list[float]
    """The fraction of the pixels at each grey level."""
    taken_at: ImageAdjustment
    """The adjustment that the frame was captured with."""
    level: float
    """The mean grey level, on 0..255."""

    def to_histogram(self) -> Histogram:
        """Returns this stored sample as a `Histogram` with its grey level fractions and capture adjustment."""
        return Histogram(np.array(self.shares), self.taken_at)


class LightingExtremes(BaseModel):
    """The stored histograms of the darkest frame, and of the brightest well-exposed frame, seen on one camera."""

    version: Literal[1] = 1
    darkest: _HistogramSample | None = None
    brightest_clear: _HistogramSample | None = None

    def add_frame(self, frame: Frame) -> bool:
        """Stores the histogram of `frame` if it is a new extreme, and returns whether it is.

        `frame` must show steady lighting under the baseline adjustment.
        """
        histogram = frame.histogram
        level = round(histogram.predict_tones(frame.response, frame.adjustment).level)
        is_darkest = self.darkest is None or level < self.darkest.level
        is_brightest = self.brightest_clear is None or level > self.brightest_clear.level
        is_brightest_clear = is_brightest and histogram.is_well_exposed(frame.response, frame.adjustment)
        if not (is_darkest or is_brightest_clear):
            return False
        sample = _HistogramSample(shares=histogram.fractions.tolist(), taken_at=frame.adjustment, level=level)
        if is_darkest:
            self.darkest = sample
        if is_brightest_clear:
            self.brightest_clear = sample
        return True

    def get_daylight_histogram(self) -> Histogram:
        """Returns the camera's brightest well-exposed histogram, or a typical daylight one if there is none yet."""
        if self.brightest_clear:
            return self.brightest_clear.to_histogram()
        return create_normal_histogram(DAYLIGHT_LEVEL, DAYLIGHT_SPREAD, NEUTRAL_ADJUSTMENT)


def create_normal_histogram(level: float, spread: float, adjustment: ImageAdjustment) -> Histogram:
    """Returns a normal distribution of grey levels around `level`, as if captured under `adjustment`."""
    density = np.exp(-(((255 * LEVELS - level) / max(spread, 1)) ** 2) / 2)
    return Histogram(density / density.sum(), adjustment)


@dataclass
class DeviceModel:
    """The learnt state of one device that does not depend on the lighting condition."""

    calibration: Calibration = field(default_factory=Calibration)
    extremes: LightingExtremes = field(default_factory=LightingExtremes)
    has_unsaved_changes: bool = False
