"""The action values of the image group: a linear function of tile codes of the lighting and the adjustment.

A plain table would have 14,641 x 8 entries for each lighting condition, and learn each one separately. With tiles, a
step at one adjustment informs its neighbours. Keys are hashed to `HASH_BIT_COUNT` bits, which bounds the memory.

Pre-training has its own table, the prior, because its many lighting conditions would fill the hashed one with
collisions. What the agent learns on a camera is added to the prior's values.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from camtuner.agent.image_actions import GRID_PERCENTS, IMAGE_ACTIONS, STEP_PERCENT, round_to_grid
from camtuner.agent.tile_coding import Keys, TileCoder, WeightTable, create_key
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.measurements import Measurements
from camtuner.scene.lighting import CELL_STOPS, to_weighted_stops

# These define the policy format: a change to any of them needs a new version.
LIGHTING_CODER = TileCoder(tiling_count=4)
TILE_WIDTH_STOPS = 2 * CELL_STOPS
HASH_BIT_COUNT = 16
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
PRIOR_ROW_LENGTH = 4 * len(GRID_PERCENTS) ** 2 + 4 * len(GRID_PERCENTS)

UPDATE_FRACTIONS = np.tile([0.2, 0.05, 0.05, 0.7], LIGHTING_CODER.tiling_count) / LIGHTING_CODER.tiling_count
"""The fraction of an update that each key gets. The exact adjustment gets the largest, so that one replay converges."""
MIN_COVERAGE_SCENE_COUNT = 8
"""Minimum mean number of pre-training scenes per tile at which a search trusts the prior to skip actions."""

PriorRow = NDArray[np.float32]
"""The prior's value of every action at every adjustment, in one lighting condition."""


def find_lighting_tiles(lighting: Measurements) -> list[int]:
    """Returns a list with the integer id of the tile that contains the `lighting` measurements in each tiling."""
    return LIGHTING_CODER.find_tiles([stops / TILE_WIDTH_STOPS for stops in to_weighted_stops(lighting)])


def get_prior_indices(adjustment: ImageAdjustment) -> list[int]:
    """Returns the index in a `PriorRow` of each action at `adjustment`.

    Brightness and contrast interact, so they are indexed jointly. Colour and sharpness are indexed separately.
    """
    brightness, contrast, colour, sharpness = _get_grid_indices(adjustment)
    tone_index = 4 * (brightness * len(GRID_PERCENTS) + contrast)
    colour_index = 4 * len(GRID_PERCENTS) ** 2 + 2 * colour
    sharpness_index = 4 * len(GRID_PERCENTS) ** 2 + 2 * (len(GRID_PERCENTS) + sharpness)
    return [*range(tone_index, tone_index + 4), colour_index, colour_index + 1, sharpness_index, sharpness_index + 1]


class Prior:
    """The pre-trained action values: a row for each lighting tile, averaged over the scenes in that tile."""

    def __init__(
        self, tiles: Sequence[int] = (), scene_counts: Sequence[int] = (), rows: Sequence[PriorRow] = ()
    ) -> None:
        self.scene_counts = dict(zip(tiles, scene_counts, strict=True))
        self.rows = dict(zip(tiles, rows, strict=True))

    def get_row(self, tiles: Sequence[int]) -> PriorRow:
        """Returns the pre-trained action values for the lighting `tiles`: the mean of their rows, weighted by scene
        count, or zeros if none has a row.
        """
        subset = self.select_tiles(tiles)
        if not subset.rows:
            return np.zeros(PRIOR_ROW_LENGTH, np.float32)
        row = np.average(list(subset.rows.values()), axis=0, weights=list(subset.scene_counts.values()))
        return np.asarray(row, np.float32)

    def select_tiles(self, tiles: Sequence[int]) -> "Prior":
        """Returns a new `Prior` with only the rows and scene counts of `tiles`. Unknown tiles are skipped."""
        known_tiles = [tile for tile in tiles if tile in self.rows]
        scene_counts = [self.scene_counts[tile] for tile in known_tiles]
        return Prior(known_tiles, scene_counts, [self.rows[tile] for tile in known_tiles])

    def is_covered(self, tiles: Sequence[int]) -> bool:
        """Returns whether pre-training had enough scenes in `tiles` for a search to rely on the prior's values."""
        return sum(self.scene_counts.get(tile, 0) for tile in tiles) >= MIN_COVERAGE_SCENE_COUNT * len(tiles)

    def add_scene(self, tiles: Sequence[int], row: PriorRow) -> None:
        """Adds the action values `row` of one pre-training scene to the running mean of each of `tiles`."""
        for tile in tiles:
            self.scene_counts[tile] = self.scene_counts.get(tile, 0) + 1
            old_row = self.rows.get(tile, row)
            self.rows[tile] = old_row + (row - old_row) / np.float32(self.scene_counts[tile])


class ImageValues:
    """The Q function (`ActionValues`) of the image actions in one lighting condition. A state is an adjustment."""

    def __init__(self, weights: WeightTable, prior: Prior, lighting: Measurements) -> None:
        self._weights = weights
        self._tiles = find_lighting_tiles(lighting)
        self._prior_row = prior.get_row(self._tiles)
        self._cached_keys: dict[ImageAdjustment, Keys] = {}

    def get_values(self, state: ImageAdjustment, actions: Sequence[int]) -> list[float]:
        """Returns Q(state, action) for each of `actions`: the prior's value plus the weights learnt on the camera."""
        values = self._prior_row[get_prior_indices(state)] + self._weights.sum_rows(self._get_keys(state))
        return [float(values[action]) for action in actions]

    def add_to_value(self, state: ImageAdjustment, action: int, delta: float) -> None:
        """Changes Q(state, action) by `delta`, spread over the active keys by `UPDATE_FRACTIONS`."""
        deltas = np.zeros((len(UPDATE_FRACTIONS), len(IMAGE_ACTIONS)))
        deltas[:, action] = delta * UPDATE_FRACTIONS
        self._weights.add_to_rows(self._get_keys(state), deltas)

    def _get_keys(self, adjustment: ImageAdjustment) -> Keys:
        """Returns the hashed keys of the weight table rows that are active for `adjustment` in this lighting."""
        if adjustment not in self._cached_keys:
            brightness, contrast, colour, sharpness = _get_grid_indices(adjustment)
            categories = [
                (0, brightness, contrast),
                (1, colour),
                (2, sharpness),
                (3, brightness, contrast, colour, sharpness),
            ]
            keys = np.array([create_key(tile, category) for tile in self._tiles for category in categories], np.uint64)
            self._cached_keys[adjustment] = _hash_keys(keys)
        return self._cached_keys[adjustment]


def _hash_keys(keys: NDArray[np.uint64]) -> Keys:
    """Hashes each of the 64-bit `keys` to `HASH_BIT_COUNT` bits."""
    mixed_keys = keys * HASH_MULTIPLIER
    mixed_keys = (mixed_keys ^ (mixed_keys >> np.uint64(32))) * HASH_MULTIPLIER
    return np.asarray(mixed_keys >> np.uint64(64 - HASH_BIT_COUNT), np.int64)


def _get_grid_indices(adjustment: ImageAdjustment) -> list[int]:
    """Returns the index in `GRID_PERCENTS` that is nearest to the value of each control."""
    return [round_to_grid(percent) // STEP_PERCENT for percent in adjustment]
