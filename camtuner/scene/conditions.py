"""Classifies a lighting condition under the names that the configuration uses."""

from collections.abc import Sequence
from itertools import pairwise

from camtuner.config.tuning import TUNING
from camtuner.core.conditions import Condition
from camtuner.core.imaging.images import to_grey
from camtuner.scene.previews import Frame
from camtuner.scene.statistics import FrameStatistics
from camtuner.scene.texture import measure_temporal_noise

MONOCHROME_COLOURFULNESS = 1
"""The colourfulness below which the camera is assumed to be in its infrared mode."""
GLARE_BLACK_LEVEL = 70
"""The black level, on 0..255, above which an image is classified as glare."""
HAZY_SPREAD_FRACTION = 0.16
"""The ratio of the grey levels' standard deviation to their mean below which an image is classified as fog."""
HARSH_SPREAD_FRACTION = 0.6
"""The same ratio, above which a dim image is classified as backlight."""
BACKLIGHT_HIGHLIGHT_FRACTION = 0.05
"""The fraction of pixels clipped to white above which an image is classified as backlight."""
MIN_DAYLIGHT_NOISE = 0.5
"""The floor of temporal noise, in grey levels. Rounding and compression cause this much on any sensor."""


def measure_frame_noise(frames: Sequence[Frame]) -> float:
    """Returns the temporal noise of two or more `frames`, in grey levels.

    A source may repeat a frame, so this is the maximum over consecutive pairs.
    """
    return max(measure_temporal_noise(*pair) for pair in pairwise(to_grey(frame.image) for frame in frames))


def get_noise_ratio(noise: float, reference_noise: float) -> float:
    """Returns `noise` divided by `reference_noise`, after raising each to at least `MIN_DAYLIGHT_NOISE`."""
    return max(noise, MIN_DAYLIGHT_NOISE) / max(reference_noise, MIN_DAYLIGHT_NOISE)


def has_high_gain(noise: float, daylight_noise: float | None) -> bool:
    """Returns whether temporal `noise` indicates high sensor gain, by itself or relative to `daylight_noise`.

    Auto-exposure can make a night image as bright as a day image, but only with gain, which adds temporal noise.
    """
    if daylight_noise is not None and get_noise_ratio(noise, daylight_noise) >= TUNING.noise_change_ratio:
        return True
    return noise > TUNING.night_noise_level


def classify_frames(frames: Sequence[Frame], daylight_noise: float | None) -> Condition:
    """Returns the lighting condition of `frames`. High sensor gain means night, whatever the brightness."""
    if has_high_gain(measure_frame_noise(frames), daylight_noise):
        return "night"
    return classify_statistics(FrameStatistics.measure(frames))


def classify_statistics(statistics: FrameStatistics) -> Condition:
    """Returns the lighting condition that the brightness, contrast and colour in `statistics` indicate."""
    if statistics.level < TUNING.dark_level:
        return "night"
    if statistics.spread < HAZY_SPREAD_FRACTION * statistics.level:
        return "fog"
    if statistics.colour < MONOCHROME_COLOURFULNESS:  # The camera is in its infrared mode.
        return "night"
    if statistics.black > GLARE_BLACK_LEVEL:
        return "glare"
    is_harsh = statistics.spread > HARSH_SPREAD_FRACTION * statistics.level
    is_dim = statistics.level < TUNING.well_exposed_level
    if statistics.highlights > BACKLIGHT_HIGHLIGHT_FRACTION or (is_dim and is_harsh):
        return "backlight"
    return "normal"
