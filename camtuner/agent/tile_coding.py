"""Tile coding (Sutton and Barto 2018, section 9.5.4), and the table that holds a row of weights for each tile.

The layout of a key is part of the policy format.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

COORDINATE_BIT_COUNT = 6
CATEGORY_FIELD_BIT_COUNT = 4
CATEGORY_BIT_COUNT = 20

Keys = NDArray[np.int64]
WeightRows = NDArray[np.float32]


@dataclass(frozen=True)
class TileCoder:
    """Maps a continuous point to one tile in each of `tiling_count` offset grids."""

    tiling_count: int

    def find_tiles(self, coordinates: Sequence[float]) -> list[int]:
        """Returns the tile that contains a point, for each tiling. `coordinates` are in tile widths."""
        tiles = []
        for tiling_index in range(self.tiling_count):
            # Each axis is displaced by another odd multiple, to avoid diagonal artefacts (Miller and Glanz 1996).
            indices = [
                math.floor(coordinate + tiling_index * (2 * axis + 1) / self.tiling_count % 1)
                for axis, coordinate in enumerate(coordinates)
            ]
            tiles.append(pack_tile(tiling_index, indices))
        return tiles


def pack_tile(tiling_index: int, indices: Sequence[int]) -> int:
    """Packs `tiling_index` and a tile's `indices` on each axis, which are from -32 to 31, into one integer."""
    offset = 1 << (COORDINATE_BIT_COUNT - 1)
    return _pack_fields([tiling_index, *(index + offset for index in indices)], COORDINATE_BIT_COUNT)


def create_key(tile: int, category: Sequence[int]) -> int:
    """Returns a weight table key for `tile` and `category`, the discrete part of a state: up to five numbers 0-15."""
    return (tile << CATEGORY_BIT_COUNT) + _pack_fields(category, CATEGORY_FIELD_BIT_COUNT)


def _pack_fields(fields: Sequence[int], bit_count: int) -> int:
    """Packs `fields` into one integer with `bit_count` bits each. The first field gets the lowest bits."""
    return sum(field << (bit_count * index) for index, field in enumerate(fields))


class WeightTable:
    """A sparse table with a row of weights for each key.

    Only updated rows are stored, which saves memory in a daemon that has tables for each camera.
    """

    def __init__(self, keys: Keys, rows: WeightRows) -> None:
        """`keys` are distinct and in ascending order."""
        self.keys = keys
        self.rows = rows

    @classmethod
    def create_empty(cls, column_count: int) -> "WeightTable":
        """Returns a `WeightTable` with `column_count` columns and no rows."""
        return cls(np.zeros(0, np.int64), np.zeros((0, column_count), np.float32))

    def sum_rows(self, keys: Keys) -> NDArray[np.float32]:
        """Returns the column sums of the rows for `keys`. A key without a row counts as zeros."""
        # The web page reads from its own thread while rows are inserted, so the arrays may briefly differ in length.
        stored_keys = self.keys
        stored_rows = self.rows
        if not len(stored_keys):
            return np.zeros(stored_rows.shape[1], np.float32)
        indices = np.minimum(np.searchsorted(stored_keys, keys), len(stored_keys) - 1)
        return np.asarray(stored_rows[indices[stored_keys[indices] == keys]].sum(0))

    def add_to_rows(self, keys: Keys, deltas: NDArray[np.floating]) -> None:
        """Adds each row of `deltas` to the row of the corresponding key, and inserts missing rows first."""
        indices = np.searchsorted(self.keys, keys)
        if indices.max() == len(self.keys) or (self.keys[indices] != keys).any():
            new_keys = np.setdiff1d(keys, self.keys)
            insertion_indices = np.searchsorted(self.keys, new_keys)
            self.rows = np.insert(self.rows, insertion_indices, 0, axis=0)
            self.keys = np.insert(self.keys, insertion_indices, new_keys)
            indices = np.searchsorted(self.keys, keys)
        np.add.at(self.rows, indices, deltas.astype(np.float32))
