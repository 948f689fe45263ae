"""Measures noise, motion and flicker bands in grey images."""

import cv2
import numpy as np

from camtuner.core.imaging.images import Mask

TILE_SIZE_PX = 12
PLAIN_TILE_FRACTION = 0.2
"""The quantile of the tiles at which noise is measured. In these tiles the scene has the least detail or motion."""
MOTION_LEVEL = 8
"""The change of a tile's mean grey level above which the tile has motion."""
MOTION_TILE_FRACTION = 0.002
"""The fraction of tiles with motion above which the image has motion."""
BAND_STRIP_COUNT = 8
BAND_ROW_COUNT = 60
MIN_BAND_COUNT = 2
"""The lowest vertical frequency that counts as flicker, in cycles per image height."""


def average_tiles(plane: np.ndarray) -> np.ndarray:
    """Returns the mean of each square tile of `TILE_SIZE_PX` in the 2D array `plane`. Partial tiles are dropped."""
    row_count, column_count = (size // TILE_SIZE_PX for size in plane.shape)
    cropped = plane[: row_count * TILE_SIZE_PX, : column_count * TILE_SIZE_PX].astype(np.float32, copy=False)
    return np.asarray(cv2.resize(cropped, (column_count, row_count), interpolation=cv2.INTER_AREA))


def measure_spatial_noise(levels: np.ndarray) -> float:
    """Returns the spatial noise of a grey image, in grey levels, as the finest detail of its flattest tiles.

    A strong noise filter lowers it.
    """
    return _get_plain_tile_value(np.abs(cv2.Laplacian(levels, cv2.CV_32F, ksize=1)), levels)


def measure_temporal_noise(earlier_levels: np.ndarray, later_levels: np.ndarray) -> float:
    """Returns the temporal noise, in grey levels, as the mean difference of two frames in their most static tiles.

    Texture does not add to it.
    """
    difference = later_levels.astype(np.float32) - earlier_levels
    # Flicker and a drifting exposure move whole neighbourhoods, and are not noise.
    difference -= cv2.blur(difference, (TILE_SIZE_PX, TILE_SIZE_PX))
    return _get_plain_tile_value(np.abs(difference), later_levels)


def detect_motion(earlier_tiles: np.ndarray, later_tiles: np.ndarray, mask: Mask | None) -> bool:
    """Returns whether anything moved within `mask` between two results of `average_tiles`.

    A change of exposure does not count as motion.
    """
    exposure_ratio = (later_tiles.mean() + 1) / (earlier_tiles.mean() + 1)
    change = np.abs(later_tiles - earlier_tiles * exposure_ratio)
    if mask is not None:
        change *= average_tiles(mask)
    margin = len(change) // 12  # A clock may tick at the top or the bottom.
    return bool((change[margin : len(change) - margin] > MOTION_LEVEL).mean() > MOTION_TILE_FRACTION)


def create_band_profile(levels: np.ndarray) -> np.ndarray:
    """Returns the downscaled logarithm of a grey image, as input for `measure_banding`."""
    small = cv2.resize(levels, (8 * BAND_STRIP_COUNT, BAND_ROW_COUNT), interpolation=cv2.INTER_AREA)
    return np.asarray(np.log(small + 20.0))


def measure_banding(earlier_profile: np.ndarray, later_profile: np.ndarray, *, match_tones: bool = False) -> float:
    """Returns the amplitude of the bands that differ between two frames, as a fraction of the light.

    Flicker adds one vertical wave that is the same across the whole width, which no passing object does. With
    `match_tones`, a change of exposure between the frames is compensated first.
    """
    if match_tones:
        fractions = np.linspace(0, 1, 6)
        earlier_quantiles = np.quantile(earlier_profile, fractions)
        earlier_profile = np.interp(earlier_profile, earlier_quantiles, np.quantile(later_profile, fractions))
    strips = np.median((later_profile - earlier_profile).reshape(BAND_ROW_COUNT, BAND_STRIP_COUNT, -1), 2)
    waves = np.fft.rfft(strips, axis=0)[MIN_BAND_COUNT:] * 2 / BAND_ROW_COUNT
    return max(float((np.abs(waves.mean(1)) - 1.5 * waves.std(1)).max()), 0)


def _get_plain_tile_value(magnitudes: np.ndarray, levels: np.ndarray) -> float:
    """Returns the `PLAIN_TILE_FRACTION` quantile of `magnitudes`, averaged in each tile unclipped in `levels`."""
    tile_levels = average_tiles(levels)
    unclipped_values = average_tiles(magnitudes)[(tile_levels > 5) & (tile_levels < 250)]
    return float(np.quantile(unclipped_values, PLAIN_TILE_FRACTION)) if unclipped_values.size else 0.0
