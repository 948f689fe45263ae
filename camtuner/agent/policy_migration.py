"""Converts the weights that were stored with version 1 of the policy format."""

import re
from collections.abc import Mapping

import numpy as np

from camtuner.agent.exposure_values import AXIS_GROUPS, BIAS_KEY, EXPOSURE_COLUMNS, create_history_key
from camtuner.agent.image_actions import IMAGE_ACTIONS
from camtuner.agent.image_values import HASH_BIT_COUNT
from camtuner.agent.tile_coding import WeightTable, create_key, pack_tile
from camtuner.core.archives import validate_array


def migrate_image_weights(dense_rows: np.ndarray) -> WeightTable:
    """Converts version 1's dense array, with a row for every hash value, to a table of its non-zero rows."""
    rows = validate_array(dense_rows, (1 << HASH_BIT_COUNT, len(IMAGE_ACTIONS)))
    keys = np.flatnonzero(rows.any(1))
    return WeightTable(keys, rows[keys])


def add_named_exposure_weights(table: WeightTable, weights: Mapping[str, float]) -> None:
    """Adds version 1 exposure `weights`, with names such as `shorter blur: 1 score 4 noise 2`, to `table`."""
    for name, weight in weights.items():
        column, tile_name = name.split(": ")
        row_delta = np.zeros((1, len(EXPOSURE_COLUMNS)))
        row_delta[0, EXPOSURE_COLUMNS.index(column)] = weight
        table.add_to_rows(np.array([_parse_tile_name(tile_name)], np.int64), row_delta)


def _parse_tile_name(tile_name: str) -> int:
    """Converts a version 1 tile name, such as `1 score 4 noise 2`, to its weight table key."""
    if tile_name == "any":
        return BIAS_KEY
    if match := re.fullmatch(r"showed (None|False|True), failures (\d)", tile_name):
        has_effect = {"None": None, "False": False, "True": True}[match[1]]
        return create_history_key(has_effect, int(match[2]))
    tiling_index, *fields = tile_name.split()
    tile = pack_tile(int(tiling_index), [int(index) for index in fields[1::2]])
    return create_key(tile, [AXIS_GROUPS.index(tuple(fields[::2]))])
