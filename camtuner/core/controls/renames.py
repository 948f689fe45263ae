"""Converts stored control keys after a driver has given a control id to another field of the device.

Every stored set of values (record, journal entry, export, lighting memory) carries the `Device.renamed_controls` under
which it was read. That mapping is the version of its keys, and is empty in the data of earlier releases.
"""

from collections.abc import Mapping
from typing import TypeVar

UNAVAILABLE_PREFIX = "unavailable."
"""Marks the key of a field that the device no longer reports, while its control id means the original field again."""

_Item = TypeVar("_Item")


def map_renamed_keys(stored_renames: Mapping[str, str], current_renames: Mapping[str, str]) -> dict[str, str]:
    """Returns the key under `current_renames` for each key whose field had another one under `stored_renames`."""
    new_keys = {}
    for name in stored_renames.keys() - current_renames.keys():
        new_keys[stored_renames[name]] = name
        new_keys[name] = UNAVAILABLE_PREFIX + name
    for name in current_renames.keys() - stored_renames.keys():
        new_keys[name] = current_renames[name]
        new_keys[UNAVAILABLE_PREFIX + name] = name
    return new_keys


def rename_keys(items: Mapping[str, _Item], new_keys: Mapping[str, str]) -> dict[str, _Item]:
    """Returns `items` with each key in `new_keys` replaced by its value there."""
    return {new_keys.get(key, key): item for key, item in items.items()}
