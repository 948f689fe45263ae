"""Keeps text in a CSV file from being run as a formula."""

from collections.abc import Iterable

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formulas(cells: Iterable[object]) -> list[object]:
    """Returns `cells`, with an apostrophe before each string that a spreadsheet would evaluate as a formula."""
    return [f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell for cell in cells]
