"""Compares and describes lighting by a frame's measurements, and computes a cheap signature of its view."""

import math

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage, Mask, to_grey
from camtuner.core.imaging.measurements import Measurements, measure_colourfulness

LOG_OFFSETS = Measurements(brightness=0.04, contrast=0.01, colour=6.0, sharpness=0.01)
"""Offsets added before the logarithm, so that noise in a value near zero does not count as a change of lighting."""
WEIGHTS = Measurements(brightness=1.0, contrast=1.0, colour=0.6, sharpness=0.4)
"""Each measurement's weight in a distance. Colour and sharpness weigh less, since passing subjects affect them more."""
CELL_STOPS = 0.6
"""The size of one cell in the grid that quantizes lighting, in weighted stops."""
NEW_LIGHTING_STOPS = 0.7
"""The distance, in weighted stops, beyond which lighting counts as a different condition."""
MIN_DETAIL_LEVELS = 0.2
"""The amplitude, in grey levels, below which detail may be noise."""

BRIGHTNESS_LABELS = ((0.15, "very dark"), (0.33, "dark"), (0.5, "dim"), (0.85, "well lit"), (math.inf, "very bright"))
"""Each label, after the exclusive upper limit of the brightness (0..1) that it describes."""

Cell = tuple[int, ...]
"""The grid coordinates of a lighting condition, one for each measurement."""


class ImageSignature:
    """A cheap summary of an image, for comparing its lighting and its view and for detecting a blank image."""

    def __init__(self, image: BgrImage, mask: Mask | None = None) -> None:
        """Measures the lighting of `image` where `mask` is true, and its detail at two scales."""
        levels = to_grey(image)
        margin_px = len(levels) // 8  # Overlays are usually at the top or the bottom.
        middle_rows = levels[margin_px : len(levels) - margin_px].astype(np.float32)
        self._fine_detail = _extract_detail(middle_rows, (64, 40))
        self._coarse_detail = _extract_detail(middle_rows, (24, 15))
        mean, deviation = cv2.meanStdDev(levels, mask=None if mask is None else mask.view(np.uint8))
        colour_sample = image[::9, ::9] if mask is None else image[::9, ::9][mask[::9, ::9]]
        colourfulness = measure_colourfulness(colour_sample)
        self.lighting = Measurements(float(mean[0, 0]) / 255, float(deviation[0, 0]) / 255, colourfulness, 0)

    @property
    def is_blank(self) -> bool:
        """Whether the image shows only shading and noise, as with a covered lens.

        Noise, unlike the detail of a scene, is weaker at the coarse scale than at the fine one.
        """
        fine_amplitude = np.quantile(np.abs(self._fine_detail), 0.85)
        coarse_amplitude = np.quantile(np.abs(self._coarse_detail), 0.85)
        return bool(coarse_amplitude < np.clip(0.8 * fine_amplitude, MIN_DETAIL_LEVELS, 1))

    def measure_lighting_distance(self, other: "ImageSignature") -> float:
        """Returns the distance between the lighting of the two images, in weighted stops."""
        return get_lighting_distance(self.lighting, other.lighting)

    def measure_similarity(self, other: "ImageSignature") -> float:
        """Returns the similarity of the two views, from -1 to 1: the mean agreement in the sign of their detail.

        No control changes that sign. Areas that are clipped or flat in either image are excluded, and the result is 1
        if no more than an eighth of the image remains.
        """
        has_detail = np.minimum(np.abs(self._fine_detail), np.abs(other._fine_detail)) > MIN_DETAIL_LEVELS
        if has_detail.mean() > 1 / 8:
            return float(np.sign(self._fine_detail * other._fine_detail)[has_detail].mean())
        return 1.0


def to_weighted_stops(lighting: Measurements) -> list[float]:
    """Returns a list with the base-2 logarithm of each lighting measurement plus its `LOG_OFFSETS` entry, multiplied by
    its `WEIGHTS` entry.
    """
    return [
        weight * math.log2(value + offset) for value, offset, weight in zip(lighting, LOG_OFFSETS, WEIGHTS, strict=True)
    ]


def get_lighting_distance(first: Measurements, second: Measurements) -> float:
    """Returns the maximum difference in any one measurement between two lighting conditions, in weighted stops."""
    stops_pairs = zip(to_weighted_stops(first), to_weighted_stops(second), strict=True)
    return max(abs(first_stops - second_stops) for first_stops, second_stops in stops_pairs)


def get_lighting_cell(lighting: Measurements) -> Cell:
    """Quantizes the `lighting` measurements (brightness, contrast, colour, sharpness) on a logarithmic grid with cells
    of `CELL_STOPS`, and returns the cell's coordinates as a tuple of four integers.
    """
    return tuple(math.floor(stops / CELL_STOPS) for stops in to_weighted_stops(lighting))


def describe_lighting(lighting: Measurements) -> str:
    """Returns comma-separated labels for the `lighting` measurements, such as "dark, hazy, no colour": one for the
    brightness, one for the contrast, and "no colour" if the image is monochrome.
    """
    labels = [next(label for limit, label in BRIGHTNESS_LABELS if lighting.brightness < limit)]
    relative_contrast = lighting.contrast / max(lighting.brightness, LOG_OFFSETS.brightness)
    if relative_contrast < 0.16:
        labels.append("hazy")
    elif relative_contrast > 0.55:
        labels.append("harsh")
    else:
        labels.append("normal contrast")
    if lighting.colour < 2:
        labels.append("no colour")
    return ", ".join(labels)


def _extract_detail(levels: np.ndarray, grid_size: tuple[int, int]) -> np.ndarray:
    """Downscales `levels` to `grid_size` (width, height), and returns it high-pass filtered, without its border."""
    downscaled = cv2.resize(levels, grid_size, interpolation=cv2.INTER_AREA)
    return np.asarray((downscaled - cv2.blur(downscaled, (3, 3)))[1:-1, 1:-1])
